"""What each call's reply needed, and which recorded spans held it. This looks at the whole recording."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ctxviz.facts.file_history import edits_of, file_history
from ctxviz.facts.strings import form_words, is_distinctive, is_library_member, quoted_names, spellings
from ctxviz.facts.words import candidate_words, words
from ctxviz.model import Block, Flags, Ints, Kind, Thread, Timeline, memoized, natural_ends
from ctxviz.model.arrays import Intervals, by_group_and_start

BY_THE_MODEL = (Kind.ASSISTANT, Kind.TOOL_CALL, Kind.THINKING)
_OUTPUTS = (Kind.ASSISTANT, Kind.TOOL_CALL)


class Reuse(NamedTuple):
    subject: str
    calls: list[int]
    """Those whose reply holds it."""
    holders: list[int]
    """The recorded spans that hold it, in any of its spellings."""


@dataclass(eq=False)
class Needs:
    """A need is a call and a subject: a string that it reused, or the last view of a file that it edited."""

    subjects: list[str]
    """The strings, then the files' paths."""
    n_strings: int
    call: Ints
    """Per need. Needs are sorted by subject, then by call."""
    subject: Ints
    newest: Ints
    """Per need: the holder that would last longest with nothing evicted, and of those the newest."""
    holders: Ints
    """The recorded spans that hold each subject, oldest first, one subject after another."""
    offsets: Ints
    """Where each subject's holders start, and where the last one's end."""
    _excerpts: dict[str, Ints] = field(default_factory=dict, repr=False)

    @property
    def is_edit(self) -> Flags:
        return self.subject >= self.n_strings

    @property
    def held(self) -> Ints:
        """Per holder: the subject that it holds."""
        return np.repeat(np.arange(len(self.subjects)), np.diff(self.offsets))

    def held_in(self, text: str) -> Ints:
        """The subjects in text that a policy made."""
        if text not in self._excerpts:
            found = (self._by_spelling[word] for word in self._by_spelling.keys() & words(text))
            self._excerpts[text] = np.array(sorted(set().union(*found)), dtype=np.int64)
        return self._excerpts[text]

    @cached_property
    def _by_spelling(self) -> dict[bytes, list[int]]:
        subjects = defaultdict(list)
        for subject, string in enumerate(self.subjects[: self.n_strings]):
            for spelling in spellings(string):
                subjects[spelling.encode()].append(subject)
        return subjects


@dataclass(eq=False)
class Uses:
    """Pairs of a recorded span and a call that drew on it, sorted by span, then by call."""

    source: Ints
    call: Ints
    last_use: Ints
    """Per recorded span: the last call that drew on it, or -1."""


def knows_reads(thread: Thread) -> bool:
    """Whether any read or write of a file was recognised. If not, blind edits are unknown."""
    return any(use.access.action != "edit" for use in file_history(thread).uses)


@memoized
def needs_of(thread: Thread) -> Needs:
    reuses = find_reuses(thread)
    edits: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for edit in edits_of(thread):
        edits[edit.path, edit.views].append(edit.call)
    rows = [*reuses, *(Reuse(path, calls, list(views)) for (path, views), calls in edits.items())]
    subject, call = _flatten([calls for _, calls, _ in rows])
    held, holders = _flatten([sources for _, _, sources in rows])

    start = Timeline.recorded(thread).start
    # What is left of a block after an unexplained drop is numbered after all that was logged.
    holders = holders[by_group_and_start(held, start[holders])]
    newest = Intervals(held, start[holders], subject, call).covering(natural_ends(thread)[holders])
    # A string that no block on its branch held when it was first written is the model's own.
    is_need = (newest >= 0) & (newest[np.searchsorted(subject, subject)] >= 0)
    return Needs(
        subjects=[name for name, _, _ in rows],
        n_strings=len(reuses),
        call=call[is_need],
        subject=subject[is_need],
        newest=holders[newest[is_need]],
        holders=holders,
        offsets=np.searchsorted(held, np.arange(len(rows) + 1)),
    )


@memoized
def uses_of(thread: Thread) -> Uses:
    """A need draws on the span that first brought its subject in, and on the latest that the model was given.

    Crediting every holder would let one much-repeated name make every block look used.
    """
    needs, recorded = needs_of(thread), Timeline.recorded(thread)
    ends = natural_ends(thread)[needs.holders]
    is_given = ~np.isin(recorded.kind[needs.holders], BY_THE_MODEL)
    intervals = Intervals(needs.held, recorded.start[needs.holders], needs.subject, needs.call)
    first, latest = needs.offsets[needs.subject], intervals.covering(ends * is_given)

    keys = needs.holders[np.concatenate([first, latest])] * (recorded.n_calls + 1) + np.tile(needs.call, 2)
    drawn = np.sort(keys[np.concatenate([ends[first] > needs.call, latest >= 0])])
    pairs = drawn[np.diff(drawn, prepend=-1) > 0]  # np.unique hashes, which is far slower
    source, call = np.divmod(pairs, recorded.n_calls + 1)
    last_use = np.full(len(thread.spans), -1, dtype=np.int64)
    np.maximum.at(last_use, source, call)
    return Uses(source, call, last_use)


def find_reuses(thread: Thread) -> list[Reuse]:
    outputs = [
        (index, block)
        for index, call in enumerate(thread.calls)
        for block in call.reply
        if block.kind in _OUTPUTS
    ]
    # A reply is also a span of the next prompt, so `_holders` reuses these words.
    texts = dict.fromkeys([block.text for _, block in outputs])
    quoted = {name.encode() for text in texts for name in quoted_names(text)}
    held = {
        text: (*filter(is_distinctive, found), *(quoted & found))
        for text, found in zip(texts, candidate_words(texts, quoted, unusual=True), strict=True)
    }
    written: dict[bytes, list[int]] = defaultdict(list)
    for index, block in outputs:
        for word in _used(block, held[block.text], quoted):
            written[word].append(index)

    variants = {word: list(map(str.encode, spellings(word.decode()))) for word in written}
    holders = _holders(thread, set().union(*variants.values()), held)
    reuses = []
    for word in sorted(written.keys() & holders.keys()):
        string, calls, first = word.decode(), written[word], thread.spans[min(holders[word])]
        if first.block.kind in BY_THE_MODEL or first.start > calls[0]:
            continue
        if not any(is_library_member(string, block.text) for block in thread.calls[calls[0]].reply):
            sources = set().union(*filter(None, map(holders.get, variants[word])))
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
    """By word: the spans that hold it, in no order. `held` has the words of some texts already."""
    sources: dict[str, list[int]] = defaultdict(list)
    for span in thread.spans:
        sources[span.block.text].append(span.source)
    found = candidate_words([text for text in sources if text not in held], wanted)
    holders: dict[bytes, list[int]] = defaultdict(list)
    for text, of_text in sources.items():
        for word in wanted.intersection(held[text] if text in held else next(found)):
            holders[word] += of_text
    return holders


def _flatten(rows: list[list[int]]) -> tuple[Ints, Ints]:
    """Each value's row number, and the values."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.repeat(np.arange(len(rows)), lengths), np.fromiter(chain.from_iterable(rows), np.int64)
