"""A timeline: which blocks are in the prompt at each call. The same type for a recording and a replay."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxviz.model.arrays import Flags, Floats, Ints, read_only, sum_between
from ctxviz.model.block import INPUT_SLOTS, Block, Kind
from ctxviz.model.columns import departures
from ctxviz.model.memo import memoized, per_span
from ctxviz.model.prefix_sums import sums_before
from ctxviz.model.record import Form, Reason, Span, Thread


class ExtraCall(NamedTuple):
    before_call: int
    input_tokens: int
    cached_tokens: int
    """Read from the cache, on top of `input_tokens`."""
    output_tokens: int


class Recovery(NamedTuple):
    """A block that the agent is taken to fetch again after a fault."""

    call: int
    """The call with the fault. The block is back in the next prompt."""
    source: int
    was_summarised: bool
    """Whether a summary with no text took its place, which may have spared the agent the fetch."""


def _column(field: str, dtype: type = np.int64) -> "cached_property[Any]":
    """One field of every span, as an array that is made on first use."""

    def rows_for(spans: Sequence[Span]) -> NDArray[Any]:
        return read_only(np.fromiter(map(attrgetter(field), spans), dtype, len(spans)))

    recorded = per_span(rows_for)
    return cached_property(
        lambda self: recorded(self.thread) if self.spans is self.thread.spans else rows_for(self.spans)
    )


class Timeline:
    """Spans over a thread's calls, with one array per field, indexed like `spans`.

    A span with `start == end` was evicted on arrival and was never sent. A timeline cannot be changed.
    """

    start: "cached_property[Ints]" = _column("start")
    tokens: "cached_property[Ints]" = _column("tokens")
    slot: "cached_property[Ints]" = _column("slot")
    kind: "cached_property[Ints]" = _column("block.kind")
    form: "cached_property[Ints]" = _column("form")
    message: "cached_property[Ints]" = _column("message")
    source: "cached_property[Ints]" = _column("source")
    replaces: "cached_property[Ints]" = _column("replaces")
    stand_in: "cached_property[Flags]" = _column("stand_in", np.bool_)
    order: "cached_property[Floats]" = _column("order", np.float64)
    """Comparable between all timelines of one thread."""

    def __init__(
        self,
        thread: Thread,
        spans: Sequence[Span],
        ends: ArrayLike | None = None,
        reasons: ArrayLike | None = None,
        *,
        overflows: Sequence[int] = (),
        extra_calls: Sequence[ExtraCall] = (),
        recoveries: Sequence[Recovery] = (),
        is_recording: bool = False,
    ) -> None:
        """Without `ends` and `reasons`, the spans leave as they did in the recording."""
        self.thread = thread
        self.spans = tuple(spans)
        self.n_calls = len(thread.calls)
        if ends is not None:
            self.end = read_only(np.minimum(np.asarray(ends, np.int64), self.n_calls))
        if reasons is not None:
            self.reason = read_only(np.array(reasons, np.int64))
        self.is_recording = is_recording
        """If so, `spans` is indexed like `thread.spans`."""
        self.overflows = tuple(overflows)
        """Calls that the policy could not bring within the window less the reserve."""
        self.extra_calls = tuple(extra_calls)
        """Requests that the policy adds: summaries and loads."""
        self.recoveries = tuple(recoveries)
        self.memo: dict[Any, Any] = {}

    def __setattr__(self, name: str, value: object) -> None:
        if "memo" in self.__dict__:  # which __init__ sets last
            raise AttributeError(f"cannot set {name!r}: a timeline cannot be changed")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name!r}: a timeline cannot be changed")

    @staticmethod
    @memoized
    def recorded(thread: Thread) -> "Timeline":
        """The prompts as they were."""
        return Timeline(thread, thread.spans, is_recording=True)

    @cached_property
    def end(self) -> Ints:
        """Per span: the first call without it; `n_calls` if it never leaves."""
        left, ends = departures(self.thread), np.full(len(self.spans), self.n_calls)
        ends[left.spans] = left.calls
        return read_only(ends)

    @cached_property
    def reason(self) -> Ints:
        """Per span: the `Reason` for which it left."""
        left, reasons = departures(self.thread), np.zeros(len(self.spans), np.int64)
        reasons[left.spans] = left.values
        return read_only(reasons)

    def why_left(self, index: int) -> Reason:
        return Reason(self.reason[index])

    @cached_property
    def by_order(self) -> Ints:
        """Every span's index, first in the prompt to last."""
        return read_only(np.argsort(self.order, kind="stable"))

    @cached_property
    def rank(self) -> Ints:
        """Each span's place in `by_order`."""
        rank = np.empty(len(self.spans), dtype=np.int64)
        rank[self.by_order] = np.arange(len(self.spans))
        return read_only(rank)

    @cached_property
    def evicted(self) -> Flags:
        """Per span: whether it left to save room."""
        return read_only(self.reason >= Reason.COMPACTED)

    @cached_property
    def fetched_again(self) -> Flags:
        """Per span: whether it is a copy that came back after a fault, away from its recorded place."""
        if not self.recoveries:
            return read_only(np.zeros(len(self.spans), np.bool_))
        has_moved = self.order != Timeline.recorded(self.thread).order[self.source]
        return read_only(np.asarray(has_moved & (self.source >= 0)))

    @cached_property
    def has_text(self) -> Flags:
        """Per span: whether it shows real text, whole or in part, in its own place."""
        return read_only(np.asarray((self.form == Form.WHOLE) | (self.form == Form.EXCERPT)))

    @cached_property
    def evictions(self) -> Ints:
        """Per call: how many blocks were evicted just before it."""
        return read_only(np.bincount(self.end[self.evicted], minlength=self.n_calls + 1)[: self.n_calls])

    @cached_property
    def slot_tokens(self) -> Ints:
        """Tokens per call (rows) and input slot (columns)."""
        changes = np.zeros((self.n_calls + 1, len(INPUT_SLOTS)), dtype=np.int64)
        np.add.at(changes, (self.start, self.slot), self.tokens)
        np.subtract.at(changes, (self.end, self.slot), self.tokens)
        return read_only(changes.cumsum(axis=0)[:-1])

    @cached_property
    def prompt_tokens(self) -> Ints:
        return read_only(self.sum_live(self.tokens).astype(np.int64))

    @property
    def peak(self) -> int:
        return int(self.prompt_tokens.max(initial=0))

    def sum_live(self, weights: NDArray[Any]) -> Floats:
        """Per call: the sum of a per-span weight over the spans in the prompt."""
        return sum_between(self.start, self.end, weights, self.n_calls)

    def where(self, chosen: Flags) -> list[Span]:
        return [self.spans[index] for index in np.flatnonzero(chosen).tolist()]

    def of_kind(self, *kinds: Kind) -> list[Span]:
        return self.where(np.isin(self.kind, kinds))

    def at(self, call: int) -> Ints:
        """The indexes of the spans in one call's prompt, in order."""
        is_live = (self.start <= call) & (call < self.end)
        return self.by_order[is_live[self.by_order]]

    def before(self, calls: Ints, ranks: Ints) -> Ints:
        """For each (call, rank): the tokens ahead of that rank in that prompt."""
        return self.sum_before(calls, ranks, self.rank, self.tokens)

    def sum_before(self, calls: Ints, limits: NDArray[Any], places: NDArray[Any], weights: Ints) -> Ints:
        """For each (call, limit): the weights of that prompt's spans whose place is below the limit."""
        if not len(calls):
            return np.zeros(0, np.int64)
        bounds, asked = np.unique(limits, return_inverse=True)
        where = np.searchsorted(bounds, places, side="right")
        when, where, changes = self.changes(calls, where, weights * (where < len(bounds)))
        return sums_before(when, where, changes[:, None], calls, asked + 1)[:, 0]

    def changes(self, calls: Ints, where: Ints, weights: Ints) -> tuple[Ints, Ints, Ints]:
        """The arrivals and departures that bear on those calls: when, where and their signed weight."""
        start, end = self.start, self.end
        asked_before = np.append(0, np.bincount(calls, minlength=self.n_calls).cumsum())
        spans = np.flatnonzero((weights > 0) & (asked_before[start] < asked_before[end]))
        leavers = spans[end[spans] <= calls.max()]
        when = np.concatenate([start[spans], end[leavers]])
        by_time = np.argsort(when, kind="stable")
        when, moved = when[by_time], np.concatenate([spans, leavers])[by_time]
        where, changes = where[moved], weights[moved]
        np.negative(changes, out=changes, where=by_time >= len(spans))
        del by_time, moved, spans, leavers  # A long thread's memory peaks here.
        # Blocks mostly come and go side by side, and then count as one.
        firsts = np.flatnonzero(np.append(len(when) > 0, (when[1:] != when[:-1]) | (where[1:] != where[:-1])))
        return when[firsts], where[firsts], np.add.reduceat(changes, firsts)

    def original(self, index: int) -> Block:
        """The recorded block that a span is or stands for."""
        span = self.spans[index]
        return self.thread.spans[span.source].block if span.source >= 0 else span.block
