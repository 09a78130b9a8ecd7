"""Finding text in a session, and following it through a timeline. Case is ignored, and nothing else."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.faults import fault_causes
from ctxviz.facts.needs import uses_of
from ctxviz.model import Block, Flags, Form, Ints, Reason, Session, Thread, Timeline, memoized, natural_ends
from ctxviz.model.arrays import read_only, sum_between

_PHRASES_KEPT = 32


class Hit(NamedTuple):
    thread: Thread
    block: Block
    source: int
    """Its recorded span, or -1 for a reply that no prompt held, such as the last."""
    call: int
    """The call at which it entered, or whose reply it is."""


class _Found(NamedTuple):
    holders: Ints
    written_at: Ints
    hits: list[Hit]


def search(session: Session, phrase: str) -> list[Hit]:
    """One hit for each block, by thread and then by call."""
    return [hit for thread in session.threads for hit in _finder(thread)(phrase.casefold()).hits]


def holders_of(thread: Thread, phrase: str) -> Ints:
    """The recorded spans that hold it."""
    return _finder(thread)(phrase.casefold()).holders


@memoized
def _finder(thread: Thread) -> Callable[[str], _Found]:
    sent = {span.block.text for span in thread.spans}
    replies = [(index, block) for index, call in enumerate(thread.calls) for block in call.reply]
    texts = sent.union(block.text for _, block in replies)

    @lru_cache(_PHRASES_KEPT)
    def find(phrase: str) -> _Found:
        matching = {text for text in texts if phrase in text.casefold()}
        spans = [span for span in thread.spans if span.block.text in matching]
        written = [(call, block) for call, block in replies if block.text in matching]
        hits = [Hit(thread, span.block, span.source, span.start) for span in spans]
        hits += [Hit(thread, block, -1, call) for call, block in written if block.text not in sent]
        return _Found(
            read_only(np.array([span.source for span in spans], np.int64)),
            np.unique(np.array([call for call, _ in written], np.int64)),
            sorted(hits, key=lambda hit: hit.call),
        )

    return find


def place_of(phrase: str, text: str) -> tuple[int, int]:
    """Where its first match starts and ends, or (0, 0)."""
    folded, wanted = text.casefold(), phrase.casefold()
    if (start := folded.find(wanted)) < 0:
        return 0, 0
    if len(folded) == len(text):
        return start, start + len(wanted)
    # Some letters fold into two, as ß does.
    ends = list(accumulate(len(letter.casefold()) for letter in text[: start + len(wanted)]))
    return bisect_right(ends, start), bisect_left(ends, start + len(wanted)) + 1


class Presence(NamedTuple):
    is_held: Flags
    """Per call: whether the prompt holds the phrase."""
    written_at: Ints
    """The calls whose reply holds it."""
    missed_at: Ints
    """Those of them whose prompt lacked it because of an eviction."""


def presence_of(timeline: Timeline, phrase: str) -> Presence:
    thread, wanted = timeline.thread, phrase.casefold()
    found, recorded = _finder(thread)(wanted), Timeline.recorded(thread)
    is_holder = np.zeros(len(thread.spans) + 1, np.bool_)
    is_holder[found.holders] = True
    holds = is_holder[timeline.source] & (timeline.form == Form.WHOLE)
    for index in np.flatnonzero((timeline.form == Form.EXCERPT) | (timeline.form == Form.TRAILER)).tolist():
        holds[index] = wanted in timeline.spans[index].block.text.casefold()
    is_held = timeline.sum_live(holds) > 0
    given = found.holders[~recorded.stand_in[found.holders]]
    never_evicted = sum_between(
        recorded.start[given], natural_ends(thread)[given], np.ones(len(given)), timeline.n_calls
    )
    is_missing = (never_evicted > 0) & ~is_held
    return Presence(is_held, found.written_at, found.written_at[is_missing[found.written_at]])


class Stay(NamedTuple):
    start: int
    end: int
    reason: Reason


def stays_of(timeline: Timeline, source: int) -> list[Stay]:
    """When a recorded span was in the prompt whole. A replay may leave it out, or fetch it again."""
    spans = np.flatnonzero((timeline.source == source) & (timeline.form == Form.WHOLE)).tolist()
    return sorted(Stay(int(timeline.start[i]), int(timeline.end[i]), timeline.why_left(i)) for i in spans)


def needed_at(thread: Thread, source: int) -> list[int]:
    """The calls whose reply drew on a recorded span."""
    uses = uses_of(thread)
    return list(uses.call[slice(*np.searchsorted(uses.source, (source, source + 1)))].tolist())


def missed_at(timeline: Timeline, source: int) -> list[int]:
    """The calls with a fault whose subject that recorded span held last."""
    causes = fault_causes(timeline)
    return sorted(set(causes.call[timeline.source[causes.span] == source].tolist()))
