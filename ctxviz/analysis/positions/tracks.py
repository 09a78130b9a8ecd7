"""Follows each thing that matters through a timeline's prompts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.positions.curve import MIDDLE_BAND, exposure_at
from ctxviz.analysis.positions.places import outermost, places_of
from ctxviz.analysis.positions.subjects import Category, Subject, block_subject, phrase_subject, subjects_of
from ctxviz.model import CtxvizError, Flags, Floats, Form, Ints, Timeline

_OPENING = 40
"""Characters. A reminder may be cut short, and still restates what it starts with."""


class Track(NamedTuple):
    """The arrays run over `calls`. Where the thing is absent they are NaN, and `is_buried` is False."""

    label: str
    public_label: str
    """With no transcript text."""
    category: Category
    source: int
    """Its recorded span; for a phrase, the first that holds it, or -1."""
    text: str
    """The words that a restatement must hold."""
    calls: Ints
    position: Floats
    """Of its midpoint, from 0 to 1. For a phrase, of the last block that holds it."""
    tokens_from_end: Floats
    is_buried: Flags
    """In the middle band, with no restatement near either end."""
    exposure: Floats
    """How deep its best-placed copy lies in the cited curve's dip, from 0 to 1."""

    @property
    def calls_buried(self) -> int:
        return int(self.is_buried.sum())

    @property
    def longest_run(self) -> int:
        """The most calls in a row, of those in `calls`, at which it was buried."""
        edges = np.flatnonzero(np.diff(self.is_buried, prepend=False, append=False))
        return int((edges[1::2] - edges[::2]).max(initial=0))


def tracked(
    timeline: Timeline,
    phrases: Sequence[str] = (),
    sources: Sequence[int] = (),
    calls: Ints | Sequence[int] | None = None,
) -> list[Track]:
    """The thread's own subjects, then the recorded spans and the phrases asked for."""
    thread = timeline.thread
    if not all(0 <= source < len(thread.spans) for source in sources):
        raise CtxvizError(f"thread {thread.name!r} has no such block to track")
    subjects = list(subjects_of(thread))
    known = {subject.source for subject in subjects}
    subjects += [block_subject(thread, source) for source in dict.fromkeys(sources) if source not in known]
    subjects += [phrase_subject(thread, text) for text in dict.fromkeys(map(str.strip, phrases)) if text]
    return follow(timeline, subjects, calls)


def follow(
    timeline: Timeline, subjects: Sequence[Subject], calls: Ints | Sequence[int] | None = None
) -> list[Track]:
    if not subjects:
        return []
    chosen = np.arange(timeline.n_calls) if calls is None else np.asarray(calls, dtype=np.int64)
    made = np.flatnonzero(
        (timeline.source < 0) & (timeline.has_text | (timeline.form == Form.TRAILER))
    ).tolist()
    sources = np.where(timeline.has_text, timeline.source, -1)
    holders = np.array([_holders(timeline, subject, sources, made)[:, chosen] for subject in subjects])
    rows = zip(subjects, *places_of(timeline, chosen, holders), strict=True)
    return [_track(subject, chosen, position, from_end) for subject, position, from_end in rows]


def _track(subject: Subject, calls: Ints, position: Floats, from_end: Floats) -> Track:
    """`position` and `from_end` have the rows of `_holders`."""
    low, high = MIDDLE_BAND
    is_buried = np.asarray(((low <= position) & (position <= high)).all(axis=0))
    exposure = exposure_at(position).min(axis=0)
    return Track(*subject[:5], calls, position[0].copy(), from_end[0].copy(), is_buried, exposure)


def _holders(timeline: Timeline, subject: Subject, sources: Ints, made: list[int]) -> Ints:
    """Per call, in three rows: the thing itself or else its last copy, its first copy, and its last."""
    standing = np.zeros(len(timeline.thread.spans) + 1, dtype=np.int8)
    standing[subject.copies] = 1
    standing[subject.own] = 2
    standing = standing[sources]
    standing[[index for index in made if _restates(timeline.spans[index].block.text, subject)]] = 1
    if subject.category == "phrase":
        for index in np.flatnonzero((standing > 0) & (timeline.form == Form.EXCERPT)):
            standing[index] *= _restates(timeline.spans[index].block.text, subject)
    every = np.flatnonzero(standing)
    last = outermost(timeline, every, last=True)
    if len(every) == 1:
        return np.array([last, last, last])
    own = outermost(timeline, every[standing[every] == 2], last=True)
    return np.array([np.where(own >= 0, own, last), outermost(timeline, every, last=False), last])


def _restates(text: str, subject: Subject) -> bool:
    key = subject.key if subject.category == "phrase" else subject.key[:_OPENING]
    return bool(key) and key.casefold() in text.casefold()
