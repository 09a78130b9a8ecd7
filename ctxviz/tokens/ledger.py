"""The prompt's spans while their sizes are still open, and the edits that reconciling may make to them."""

from collections import defaultdict
from math import floor
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ctxviz.model import Block, Departure, Form, Kind, Reason, Slot, Span

by_order = attrgetter("order")

_SMALLEST_PIECE = 256
"""An unlogged span is not split for less: the position of a cache read is not known more exactly."""
_SMALL_DROP = 0.02
"""As a share of the prompt. No harness trims so little to save room, so it comes off the newest blocks."""

_WHOLE, _UNEXPLAINED, _COMPACTED = Form.WHOLE, Reason.UNEXPLAINED_DROP, Reason.COMPACTED
_FIRST_TO_GO = {Kind.THINKING: 1, Kind.UNLOGGED: 2, Kind.IMAGE: 3, Kind.TOOL_RESULT: 3, Kind.USER: 5}


class Stay(Struct, gc=False):
    """A `Span` whose size may still be corrected."""

    block: Block
    start: int
    slot: Slot
    source: int
    message: int
    order: float
    tokens: int
    replaces: int = -1
    stand_in: bool = False
    answers: int = -1

    def settled(self) -> Span:
        return Span(
            self.block,
            self.start,
            self.slot,
            self.source,
            self.message,
            self.order,
            self.tokens,
            _WHOLE,
            self.replaces,
            self.stand_in,
            self.answers,
        )


class Ledger:
    """Walks through a thread's calls. New spans are only ever appended, so indexes stay valid."""

    def __init__(self) -> None:
        self.stays: list[Stay] = []
        self.call = -1
        self.total = 0
        """The size of the current prompt."""
        self.live: dict[int, Stay] = {}
        self.added: defaultdict[int, list[Stay]] = defaultdict(list)
        """By call: the spans that the log does not have."""
        self.departures: defaultdict[int, list[Departure]] = defaultdict(list)
        self.first_changed = 0
        """No span before this one has been resized since the caller last set it."""
        self._leaders: dict[int, int] = {}
        """For a span that the log does not have: the logged one whose departure takes it too, or -1."""
        self._followers: defaultdict[int, list[Stay]] = defaultdict(list)
        self._successors: dict[int, int] = {}
        self._cut_reason = Reason.UNEXPLAINED_DROP

    def advance(self, arrivals: list[Stay], departures: list[Departure]) -> bool:
        """Go to the next call, whose arrivals are in `stays`. Returns whether something left to save room."""
        self.call += 1
        for span in arrivals:
            self.live[span.source] = span
            self.total += span.tokens
        # An unexplained drop at a compaction or masking counts as part of it, so a replay undoes it too.
        self._cut_reason = _UNEXPLAINED
        for index, reason in departures:
            for span in (self.stays[index], *self._followers.pop(index, ())):
                if span.source in self.live:
                    self._leave(span, reason)
                    if reason >= _COMPACTED > self._cut_reason:
                        self._cut_reason = reason
        return self._cut_reason >= _COMPACTED

    def in_order(self) -> list[Stay]:
        return sorted(self.live.values(), key=by_order)

    def current(self, index: int) -> int:
        """The index of what remains of a span after any cuts."""
        latest = index
        while latest in self._successors:
            latest = self._successors[latest]
        if latest != index:
            self._successors[index] = latest
        return latest

    def share(self, spans: list[Stay], change: int) -> int:
        """Resize spans that no report has fixed yet, in proportion. Returns what they could not take."""
        if not spans:
            return change
        size = sum([span.tokens for span in spans])
        taken = max(change, -size)
        whole, running, given = size or len(spans), 0, 0
        for span in spans:
            running += span.tokens if size else 1
            due = (2 * taken * running + whole) // (2 * whole)
            span.tokens += due - given
            given = due
            if span.source < self.first_changed:
                self.first_changed = span.source
        self.total += taken
        return change - taken

    def cut(self, span: Stay, tokens: int) -> None:
        """From this call on the span is smaller by `tokens`, or gone."""
        if span.start == self.call:
            self.share([span], -tokens)
            return
        if tokens < span.tokens:
            rest = replace(span, start=self.call, tokens=span.tokens - tokens, replaces=span.source)
            rest.stand_in |= self._cut_reason.is_eviction
            self._successors[span.source] = self._add(rest, span).source
        self._leave(span, self._cut_reason)

    def drop(self, old: set[int], tokens: int, *, cached: int, prefix_changed: bool) -> int:
        """Take `tokens` from the spans with the indexes in `old`, but none that the cache served.

        Returns what is still to be taken.
        """
        is_small = tokens < _SMALL_DROP * self.total
        position, uncached, straddling = 0, [], []
        for span in self.in_order():
            if span.source in old and position >= cached:
                uncached.append(span)
            elif span.source in old and position + span.tokens > cached:
                straddling.append(span)
            position += span.tokens
        if is_small:
            uncached.reverse()
        prefix = sum(span.tokens for span in uncached if _is_unlogged_prefix(span))
        is_mostly_prefix = cached > 0 and 2 * prefix > sum(span.tokens for span in uncached)
        prefix_first = tokens <= prefix and (prefix_changed or is_mostly_prefix)
        uncached.sort(key=lambda span: _reluctance(span, prefix_first))
        for span in uncached + straddling:
            if tokens and span.tokens:
                taken = min(tokens, span.tokens)
                self.cut(span, taken)
                tokens -= taken
        return tokens

    def add_beside(self, host: Stay, name: str, tokens: int, *, start: int, stand_in: bool) -> None:
        """Add unlogged history that follows its host and leaves with it."""
        # The order rises with the call, and stays below the next logged block's, which is a whole number.
        order = host.order + 0.5 + self.call / (4 * (self.call + 1000))
        span = Stay(self._unlogged(name, Slot.HISTORY), start, Slot.HISTORY, -1, host.message, order, tokens)
        span.stand_in = stand_in
        self._add(span, host)

    def add_to_prefix(self, name: str, tokens: int, *, start: int, cached: int = 0) -> None:
        """Add unlogged system tokens, behind as much of the prefix as was read from the cache."""
        self.split_at(cached)
        spans = self.in_order()
        place = 0
        while cached and place < len(spans) and spans[place].slot is Slot.SYSTEM:
            cached = max(cached - spans[place].tokens, 0)
            place += 1
        order = _order_after(spans, place - 1) if place else min(map(by_order, spans), default=1.0) - 1
        self._add(Stay(self._unlogged(name, Slot.SYSTEM), start, Slot.SYSTEM, -1, 0, order, tokens), None)

    def split_at(self, position: int) -> None:
        """Split the unlogged prefix where a cache read ends inside it, since it must have been two blocks."""
        spans = self.in_order() if position else []
        for place, span in enumerate(spans):
            if span.slot is not Slot.SYSTEM or position < _SMALLEST_PIECE:
                return
            if span.block.kind is Kind.UNLOGGED and span.tokens - position >= _SMALLEST_PIECE:
                block, order = self._unlogged(span.block.name, Slot.SYSTEM), _order_after(spans, place)
                tail = replace(span, block=block, order=order, tokens=span.tokens - position, replaces=-1)
                self.share([span], -tail.tokens)
                self._add(tail, span)
                return
            position -= span.tokens

    def _unlogged(self, name: str, slot: Slot) -> Block:
        role = "system" if slot is Slot.SYSTEM else "user"
        return Block(Kind.UNLOGGED, role=role, name=name, opaque=f"unlogged:{len(self.stays)}", slot=slot)

    def _add(self, span: Stay, leaves_with: Stay | None) -> Stay:
        span.source = len(self.stays)
        self.stays.append(span)
        self.added[span.start].append(span)
        leader = self._leaders.get(leaves_with.source, leaves_with.source) if leaves_with else -1
        self._leaders[span.source] = leader
        self._followers[leader].append(span)
        self.live[span.source] = span
        self.total += span.tokens
        return span

    def _leave(self, span: Stay, reason: Reason) -> None:
        self.total -= self.live.pop(span.source).tokens
        self.departures[self.call].append((span.source, reason))


def _order_after(spans: list[Stay], place: int) -> float:
    """An order just after that span's, and below the next whole number, which a logged block may have."""
    order = spans[place].order
    following = spans[place + 1].order if place + 1 < len(spans) else order + 1
    return (order + min(following, floor(order) + 1)) / 2


def _is_unlogged_prefix(span: Stay) -> bool:
    return span.slot is Slot.SYSTEM and span.block.kind is Kind.UNLOGGED


def _reluctance(span: Stay, prefix_first: bool) -> int:
    if _is_unlogged_prefix(span):
        return 0 if prefix_first else 6
    return 7 if span.slot is Slot.SYSTEM else _FIRST_TO_GO.get(span.block.kind, 4)
