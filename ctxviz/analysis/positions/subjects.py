"""The things in a thread whose place matters. No policy changes them, so they are found once."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.analysis.positions.directives import is_standing, typed_directives
from ctxviz.analysis.search import holders_of
from ctxviz.analysis.wording import public_name
from ctxviz.facts.labels import label_block, label_of, typed_words
from ctxviz.model import Block, Ints, Kind, Span, Thread, Timeline, memoized

_MOST_DIRECTIVES, _MOST_OF_A_KIND, _MOST_SUBJECTS = 5, 3, 12
_MESSAGES_SEARCHED = 100
"""Only this many messages at each end of a thread are searched for instructions."""
_OPENING_LENGTH, _SHORTEST_KEY = 120, 8
_RESTATING = (Kind.SYSTEM, Kind.INSTRUCTION_FILE, Kind.MEMORY, Kind.USER, Kind.REMINDER, Kind.SUMMARY)


Category = Literal[
    "task", "prohibition", "instruction", "instruction file", "pinned", "document", "phrase", "block"
]


class Subject(NamedTuple):
    label: str
    public_label: str
    category: Category
    source: int
    key: str
    """Its words in full. A restatement must hold their opening, or all of a phrase."""
    own: Ints
    """The recorded spans that are this thing, in any of its versions."""
    copies: Ints
    """Other recorded spans that restate it."""


@memoized
def subjects_of(thread: Thread) -> list[Subject]:
    found: dict[int, Subject] = {}
    for subject in (*_said_by_user(thread), *_loaded(thread)):
        found.setdefault(subject.source, subject)
    return list(found.values())[:_MOST_SUBJECTS]


def block_subject(thread: Thread, source: int, category: Category = "block", sentence: str = "") -> Subject:
    block = thread.spans[source].block
    key = sentence or (typed_words(block.text) if block.kind is Kind.USER else block.text).strip()
    own = [source]
    if block.kind is Kind.INSTRUCTION_FILE and block.name:
        own = [s.source for s in _spans(thread, Kind.INSTRUCTION_FILE) if s.block.name == block.name]
    texts = _restating(thread).items() if len(key) >= _SHORTEST_KEY else ()
    opening = key[:_OPENING_LENGTH]
    copies = {other for text, sources in texts if opening in text for other in sources}.difference(own)
    label, public = label_of(thread, source).title, public_name(thread, source)
    if category in ("task", "prohibition", "instruction"):
        label = category.capitalize() + label_block(Block(Kind.USER, key)).title.removeprefix("User")
        public = "task" if category == "task" else f"{category} of call {thread.spans[source].start + 1}"
    return Subject(label, public, category, source, key, np.array(own), np.array(sorted(copies), np.int64))


def phrase_subject(thread: Thread, phrase: str) -> Subject:
    holders = holders_of(thread, phrase)
    source = int(holders[0]) if len(holders) else -1
    return Subject(f"“{phrase}”", "phrase", "phrase", source, phrase, holders, holders)


def _spans(thread: Thread, *kinds: Kind) -> list[Span]:
    return Timeline.recorded(thread).of_kind(*kinds)


@memoized
def _restating(thread: Thread) -> dict[str, list[int]]:
    by_text: dict[str, list[int]] = {}
    for span in _spans(thread, *_RESTATING):
        by_text.setdefault(span.block.text, []).append(span.source)
    return by_text


def _said_by_user(thread: Thread) -> Iterator[Subject]:
    messages: dict[str, Span] = {}
    for span in _spans(thread, Kind.USER):
        if not span.stand_in and span.block.text.strip():
            messages.setdefault(span.block.text, span)
    if not messages:
        return
    task, *later = messages.values()
    yield block_subject(thread, task.source, "task")
    said = [
        (max(found, key=lambda one: (is_standing(one.sentence), one.kind == "prohibition")), span.source)
        for span in later[:_MESSAGES_SEARCHED] + later[_MESSAGES_SEARCHED:][-_MESSAGES_SEARCHED:]
        if (found := typed_directives(span.block.text))
    ]
    said.sort(key=lambda pair: (not is_standing(pair[0].sentence), pair[0].kind != "prohibition"))
    for directive, source in sorted(said[:_MOST_DIRECTIVES], key=lambda pair: pair[1]):
        yield block_subject(thread, source, directive.kind, directive.sentence)


def _loaded(thread: Thread) -> Iterator[Subject]:
    scored = [span for span in _spans(thread, Kind.DOCUMENT, Kind.MEMORY) if span.block.score is not None]
    groups: dict[Category, list[Span]] = {
        "instruction file": _spans(thread, Kind.INSTRUCTION_FILE),
        "pinned": [span for span in thread.spans if span.block.pinned],
        "document": sorted(scored, key=lambda span: -(span.block.score or 0)),
    }
    for category, spans in groups.items():
        distinct: dict[str, int] = {}
        for span in spans:
            is_file = category == "instruction file" and span.block.name
            distinct.setdefault(span.block.name if is_file else span.block.text, span.source)
        for source in islice(distinct.values(), _MOST_OF_A_KIND):
            yield block_subject(thread, source, category)
