"""The agent's part in a replay: after a fault, it fetches the missing block again.

This reads the recorded needs. The policy learns of one only as a block that arrives at the next call.
"""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from ctxviz.engine.feed import Feed
from ctxviz.engine.recall import RECALLABLE
from ctxviz.engine.window import Window
from ctxviz.facts.file_history import file_history
from ctxviz.facts.needs import needs_of
from ctxviz.model import Block, Form, Kind, Reason, Recovery, Span, Thread, Timeline, memoized, natural_ends

_FETCHABLE = frozenset((Kind.TOOL_RESULT, Kind.DOCUMENT, Kind.MEMORY, Kind.INSTRUCTION_FILE))
_WHOLE, _EXCERPT = Form.WHOLE, Form.EXCERPT


class Recoverer:
    """Follows one replay, and lists the blocks that its faults make the agent fetch."""

    def __init__(self, thread: Thread, window: Window) -> None:
        self._thread, self._window = thread, window
        self.recoveries: list[Recovery] = []

    def missed(self, call: int) -> list[int]:
        """The keys of the blocks that the call's reply needed, its prompt lacks and a tool can fetch."""
        window = self._window
        if not window.why_left:
            return []
        live, shown = window.live, window.shown
        fetched: list[int] = []
        for key, source, subjects in self._needs[call]:
            if key >= 0 and live[key] and (span := shown[key]).form is _WHOLE and span.source == source:
                continue
            for subject in subjects:
                if (lost := self._to_fetch(subject, call, fetched)) >= 0:
                    fetched.append(lost)
                    was_summarised = window.why_left[lost] is Reason.SUMMARISED
                    self.recoveries.append(Recovery(call, shown[lost].source, was_summarised))
        return fetched

    @cached_property
    def _needs(self) -> list[list[tuple[int, int, list[int]]]]:
        feed = self._window.feed
        return feed.remember("needs by call", lambda: _needs_by_call(self._thread, feed))

    @cached_property
    def _facts(self) -> "FetchFacts":
        return fetch_facts(self._thread)

    def _to_fetch(self, subject: int, call: int, fetched: list[int]) -> int:
        """The key of the newest lost block that would supply the subject; -1 if none is to be fetched."""
        window, facts = self._window, self._facts
        key_of, live, shown = window.feed.key_of, window.live, window.shown
        lost, excerpts = [], list(window.own.values())
        for source in facts.holders(subject, call):
            if (key := key_of.get(source, -1)) < 0 or (span := shown[key]).source != source:
                continue
            if key in fetched or (live[key] and span.form is _WHOLE):
                return -1
            if live[key] and span.form is _EXCERPT:
                excerpts.append(span)
            if key in window.originals and window.originals[key].is_live:
                excerpts.append(window.originals[key].shown)
            # What the agent removed itself, it went without in the recording too.
            if window.items[key] and window.why_left.get(key, Reason.NOT_LOADED) is not Reason.NOT_LOADED:
                lost.append(source)
        if any(subject in facts.needs.held_in(span.block.text) for span in excerpts if span.block.text):
            return -1
        source = facts.fetchable(subject, lost, RECALLABLE if window.has_recall else _FETCHABLE)
        return -1 if source < 0 or facts.is_refetched(call, lost) else key_of[source]


class FetchFacts:
    """What a thread's recording says about fetching its blocks, whatever the policy."""

    def __init__(self, thread: Thread) -> None:
        self._thread, self.needs = thread, needs_of(thread)
        self._starts, self._ends = Timeline.recorded(thread).start, natural_ends(thread)
        self._holders: dict[tuple[int, int], list[int]] = {}
        self._origins: dict[int, set[Hashable]] = {}
        self._fetched_by: dict[int, set[Hashable]] = {}

    def holders(self, subject: int, call: int) -> list[int]:
        """The recorded spans that would hold a subject at that call with nothing evicted, newest first."""
        if (subject, call) not in self._holders:
            sources = self.needs.holders[self.needs.offsets[subject] : self.needs.offsets[subject + 1]]
            is_there = (self._starts[sources] <= call) & (self._ends[sources] > call)
            self._holders[subject, call] = sources[is_there][::-1].tolist()
        return self._holders[subject, call]

    def fetchable(self, subject: int, lost: list[int], kinds: frozenset[Kind] = _FETCHABLE) -> int:
        """The first of a subject's lost holders that a tool can fetch, or -1."""
        spans = self._thread.spans
        # A file that the model wrote can be read back, unlike the rest of its own words.
        is_file = subject >= self.needs.n_strings
        return next((source for source in lost if is_file or spans[source].block.kind in kinds), -1)

    def is_refetched(self, call: int, lost: list[int]) -> bool:
        """Whether the recording itself fetches one of these blocks again, in answer to that call."""
        return any(self._origins_of(source) & self._fetches(call) for source in lost)

    def _fetches(self, call: int) -> set[Hashable]:
        """The origins of what the recording fetches in answer to a call."""
        if call not in self._fetched_by:
            calls, spans = self._thread.calls, self._thread.spans
            found = [self._asked_for(block) for block in calls[call].reply if block.kind is Kind.TOOL_CALL]
            arrived = [spans[index] for later in calls[call + 1 : call + 2] for index in later.arrivals]
            found += [self._origins_of(span.source) for span in arrived if _is_fetched(span)]
            self._fetched_by[call] = set().union(*found)
        return self._fetched_by[call]

    def _origins_of(self, source: int) -> set[Hashable]:
        """Two blocks are the same fetch if they share one of these: their text, tool call or file."""
        if source not in self._origins:
            span = self._thread.spans[source]
            request = self._thread.spans[span.answers].block if span.answers >= 0 else span.block
            asked = self._asked_for(request) if request.kind is Kind.TOOL_CALL else set()
            self._origins[source] = asked | {span.block.text} - {""}
        return self._origins[source]

    def _asked_for(self, request: Block) -> set[Hashable]:
        accesses = file_history(self._thread).accesses_of(request)
        if reads := [access.path for access in accesses if access.action == "read"]:
            return {("file", path) for path in reads}
        return set() if accesses else {(request.name, request.text)}


@memoized
def fetch_facts(thread: Thread) -> FetchFacts:
    return FetchFacts(thread)


def _is_fetched(span: Span) -> bool:
    return span.block.kind in _FETCHABLE and not span.stand_in and span.replaces < 0


def _needs_by_call(thread: Thread, feed: Feed) -> list[list[tuple[int, int, list[int]]]]:
    """Per call: the key and source of each newest holder, with its subjects. It usually meets them all."""
    needs = needs_of(thread)
    grouped: dict[tuple[int, int], list[int]] = defaultdict(list)
    # Edited files come first, since a file that is read again often supplies the strings too.
    rows = np.stack([needs.call, needs.newest, needs.subject], axis=1)[::-1].tolist()
    for call, source, subject in rows:
        grouped[call, source].append(subject)
    by_call: list[list[tuple[int, int, list[int]]]] = [[] for _ in thread.calls]
    for (call, source), subjects in grouped.items():
        by_call[call].append((feed.key_of.get(source, -1), source, subjects))
    return by_call
