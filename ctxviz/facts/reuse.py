"""The strings that a model was given and then wrote, found in one pass over a thread's text."""

from collections import defaultdict
from typing import NamedTuple

from ctxviz.facts.common_words import is_library_member
from ctxviz.facts.strings import form_words, is_distinctive, quoted_names, spellings
from ctxviz.facts.word_search import candidate_words
from ctxviz.model import Block, Kind, Thread

BY_THE_MODEL = (Kind.ASSISTANT, Kind.TOOL_CALL, Kind.THINKING)


class Reuse(NamedTuple):
    subject: str
    calls: list[int]
    """Those whose reply holds it."""
    holders: list[int]
    """The recorded spans that hold it, in any of its spellings."""


def find_reuses(thread: Thread) -> list[Reuse]:
    outputs = [
        (index, block)
        for index, call in enumerate(thread.calls)
        for block in call.reply
        if block.kind is Kind.ASSISTANT or block.kind is Kind.TOOL_CALL
    ]
    quoted = {name.encode() for _, block in outputs for name in quoted_names(block.text)}
    # Replies come back as spans: keep their words for `_holders`.
    texts = dict.fromkeys(block.text for _, block in outputs)
    held = {
        text: (*filter(is_distinctive, found), *(quoted & found))
        for text, found in zip(texts, candidate_words(texts, quoted, unusual=True), strict=True)
    }
    written: dict[bytes, list[int]] = defaultdict(list)
    for index, block in outputs:
        for word in _used(block, held[block.text], quoted):
            written[word].append(index)

    variants = {word: [spelling.encode() for spelling in spellings(word.decode())] for word in written}
    holders = _holders(thread, set().union(*variants.values()), held)
    reuses = []
    for word in sorted(written.keys() & holders.keys()):
        string, calls, first = word.decode(), written[word], thread.spans[holders[word][0]]
        if first.block.kind in BY_THE_MODEL or first.start > calls[0]:
            continue
        if not any(is_library_member(string, block.text) for block in thread.calls[calls[0]].reply):
            sources = set().union(*(holders.get(variant, ()) for variant in variants[word]))
            reuses.append(Reuse(string, sorted(set(calls)), sorted(sources)))
    return reuses


def _used(output: Block, held: tuple[bytes, ...], quoted: set[bytes]) -> set[bytes]:
    used = set(held)
    if not used.isdisjoint(quoted):
        used = set(filter(is_distinctive, used)).union(map(str.encode, quoted_names(output.text)))
    if used and output.kind is Kind.TOOL_CALL:
        used.difference_update(form_words(output))
    return used


def _holders(
    thread: Thread, wanted: set[bytes], held: dict[str, tuple[bytes, ...]]
) -> dict[bytes, list[int]]:
    texts = dict.fromkeys(span.block.text for span in thread.spans if span.block.text not in held)
    for text, found in zip(texts, candidate_words(texts, wanted), strict=True):
        held[text] = tuple(found & wanted)
    holders: dict[bytes, list[int]] = defaultdict(list)
    for span in thread.spans:
        for word in held[span.block.text]:
            holders[word].append(span.source)
    return holders
