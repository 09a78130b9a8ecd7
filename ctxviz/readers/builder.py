"""Turns "the context now looks like this" into each call's arrivals and departures."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from difflib import SequenceMatcher
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ctxviz.dialects.markup import is_retrieval_tool
from ctxviz.model import (
    Arrival,
    Block,
    CallDraft,
    Event,
    EventKind,
    Kind,
    Pairing,
    Reason,
    Slot,
    ThreadDraft,
    ThreadRole,
)

Message = Sequence[Block]
"""The blocks of one source message."""

Explain = Callable[[Sequence[Arrival], Sequence[Arrival]], None]
"""Takes what arrived and what left at a call, and may set their `stand_in` and `reason`."""

_Numbered = tuple[Block, int]
"""A block and the number of its message."""
_STAYS, _USER, _TOOL_RESULT = Reason.STAYS, Kind.USER, Kind.TOOL_RESULT
_PREFIX_MESSAGE = 0
_FEWEST_PREFIX_ORDERS = 1024


class _Place(Struct, gc=False):
    """A link in the order of every block that the thread ever had, present or gone."""

    arrival: Arrival
    previous: int
    """An index in the builder's places, or -1. With references, the garbage collector would walk them all."""
    cache_seconds: int = 0
    """The block's cache marker as of now. Markers move while their blocks stay."""


class ThreadBuilder:
    """A reader edits the context as its log goes on, and says `call` whenever a model saw it.

    The context is a prefix (tool definitions, then system text) and a body (the messages).
    A block that is added and removed between two calls was never sent, and leaves no trace,
    unless a compaction took it: a replay that undoes the compaction needs it.
    """

    def __init__(self, name: str = "main", role: ThreadRole = "main") -> None:
        self.thread = ThreadDraft(name, role)
        self._prefix: list[_Place] = []
        self._body: list[_Place] = []
        self._places: list[_Place] = []
        self._prefix_end = _Place(Arrival(Block(Kind.UNLOGGED), start=0, message=-1), -1)
        self._body_end = replace(self._prefix_end)
        self._arrived: list[Arrival] = []
        self._departed: list[Arrival] = []
        self._pairing = Pairing(self.thread.arrivals)
        self._texts: dict[str, str] = {}
        self._n_messages = self._n_ordered = self._n_in_prefix = 0
        self._thinking_from = 0
        self._turn = 0
        self._awaits_reply = False

    @property
    def body(self) -> list[Arrival]:
        """The blocks of the messages now in the context."""
        return [place.arrival for place in self._body]

    @property
    def body_length(self) -> int:
        """In blocks."""
        return len(self._body)

    @property
    def prefix(self) -> list[Arrival]:
        return [place.arrival for place in self._prefix]

    @property
    def messages(self) -> list[list[Block]]:
        """The blocks now in the body, message by message."""
        return [[each.block for each in group] for _, group in groupby(self.body, attrgetter("message"))]

    def backwards(self) -> Iterator[Arrival]:
        """The body from its end, at no cost for the part that is not reached."""
        return (place.arrival for place in reversed(self._body))

    def append(self, message: Message, *, stand_in: bool = False) -> list[Arrival]:
        """Add a message at the end. `stand_in` marks what the harness re-attached after a compaction."""
        self._n_messages += 1
        first = len(self._arrived)
        for block in message:
            place = self._insert(block, self._n_messages, self._body_end)
            place.arrival.stand_in = stand_in
            self._body.append(place)
        return self._arrived[first:]

    def set_prefix(self, blocks: Message) -> None:
        """State the tool definitions and the system text. Only what differs becomes an edit."""
        numbered = [(block, _PREFIX_MESSAGE) for block in blocks]
        self._prefix = self._diff(self._prefix, numbered, self._prefix_end, Reason.REPLACED)

    def set_body(self, messages: Iterable[Message], reason: Reason = Reason.REMOVED) -> None:
        """State every message. Only what differs becomes an edit, and what is gone left for `reason`.

        Under COMPACTED or MASKED every new block is a stand-in, so append real arrivals afterwards.
        """
        self.splice(0, len(self._body), messages, reason)

    def splice(self, start: int, stop: int, messages: Iterable[Message], reason: Reason) -> None:
        """`set_body` for the body's blocks from `start` to `stop - 1`. The others cost nothing."""
        numbered: list[_Numbered] = []
        for message in messages:
            self._n_messages += 1
            numbered += [(block, self._n_messages) for block in message]
        end = self._body[stop] if stop < len(self._body) else self._body_end
        self._body[start:stop] = self._diff(self._body[start:stop], numbered, end, reason)
        self._thinking_from = min(self._thinking_from, start)

    def remove(self, leaves: Callable[[Block], bool], reason: Reason) -> None:
        """Take blocks out of the body."""
        self.remove_arrivals({each for each in self.body if leaves(each.block)}, reason)

    def remove_arrivals(self, leaving: Set[Arrival], reason: Reason) -> None:
        for place in self._body:
            if place.arrival in leaving:
                self._close(place.arrival, reason)
        self._body, self._thinking_from = [place for place in self._body if place.arrival not in leaving], 0

    def drop_thinking(self) -> None:
        """Take all thinking out of the body. Costs only what has arrived since the last time."""
        settled, recent = self._thinking_from, self._body[self._thinking_from :]
        for place in recent:
            if place.arrival.block.kind is Kind.THINKING:
                self._close(place.arrival, Reason.THINKING_DROPPED)
        self._body[settled:] = [place for place in recent if place.arrival.reason is _STAYS]
        self._thinking_from = len(self._body)

    def rewrite(self, change: Callable[[Block], Block | None], reason: Reason) -> None:
        """Put `change(block)` in each body block's place: itself to keep it, or None to remove it."""
        body = []
        for place in self._body:
            old = place.arrival
            block = change(old.block)
            if block is old.block:
                body.append(place)
                continue
            self._close(old, reason)
            if block is not None:
                body.append(self._insert(block, old.message, place))
                _succeed(old, body[-1].arrival)
        self._body, self._thinking_from = body, 0

    def event(self, kind: EventKind, detail: str = "", tokens: int | None = None) -> None:
        """Note something that happened before the next call."""
        self.thread.events.append(Event(len(self.thread.calls), kind, detail, tokens))

    def call(
        self,
        call: CallDraft,
        *,
        has_markers: bool = False,
        infers_reply: bool = True,
        explain: Explain | None = None,
    ) -> None:
        """Record that a model saw the context.

        The reply is not added to the context: append it if it was sent back. A call with no reply gets
        the assistant blocks that arrive next, unless `infers_reply` is off.
        `has_markers`: the log shows where cache markers were.
        `explain`: for a reader that can tell why blocks left only from the call's edits as a whole.
        """
        arrivals, calls = self.thread.arrivals, self.thread.calls
        arrived, departed, self._arrived, self._departed = self._arrived, self._departed, [], []
        made_room = bool(departed) and any(each.reason.is_eviction for each in departed)
        arrived = [each for each in arrived if each.reason is _STAYS or (made_room and _was_summarised(each))]
        starts_turn, number = False, len(calls)
        for each in arrived:
            # The start is that number already, but one object for all takes less memory.
            each.index, each.start = len(arrivals), number
            arrivals.append(each)
            # A replay leaves stand-ins out and restores their originals, so it must keep one that has none.
            each.stand_in = each.stand_in and made_room
            starts_turn |= each.block.kind is _USER and not each.stand_in and each.replaces < 0
        if explain:
            explain([each for each in arrived if each.reason is _STAYS], departed)
        self._name_results(arrived)
        if self._awaits_reply:
            calls[-1].reply = [a.block for a in arrived if a.block.role == "assistant" and a.replaces < 0]
        self._awaits_reply = infers_reply and not call.reply
        self._turn += starts_turn
        if made_room:
            departed += [each for each in arrived if each.reason is not _STAYS]
        call.turn, call.arrived, call.departed = self._turn, tuple(arrived), tuple(departed)
        if has_markers:
            marked = (place for place in self._prefix + self._body if place.cache_seconds)
            call.markers = tuple((place.arrival.index, place.cache_seconds) for place in marked)
        calls.append(call)

    def call_again(self, call: CallDraft) -> None:
        """Record that the last request was sent once more. Edits since then wait for the next call."""
        for each in self._arrived:
            each.start += 1
        call.turn, self._awaits_reply = self._turn, False
        self.thread.calls.append(call)

    def finish(self) -> ThreadDraft:
        """The thread as of the last call, with each block's order. A growing log may go on afterwards."""
        arrivals = self.thread.arrivals
        new = arrivals[self._n_ordered :]
        n_new_in_prefix = [each.message for each in new].count(_PREFIX_MESSAGE)
        # The prefix counts up from below zero, so that a new system text moves none of the messages.
        lowest = _lowest_order(self._n_in_prefix + n_new_in_prefix)
        n_to_order = n_new_in_prefix if lowest == _lowest_order(self._n_in_prefix) else None
        self._n_in_prefix += n_new_in_prefix
        self._set_orders(self._prefix_end, lowest + self._n_in_prefix, n_to_order)
        self._set_orders(self._body_end, len(arrivals) - self._n_in_prefix, len(new) - n_new_in_prefix)
        self._n_ordered = len(arrivals)
        return self.thread

    def _set_orders(self, end: _Place, order: int, n_new: int | None) -> None:
        """Count down from `order` at the end, until `n_new` new blocks have theirs; with None, all blocks."""
        place, has_moved = end, False
        while place.previous >= 0 and n_new != 0:
            place = self._places[place.previous]
            if (index := place.arrival.index) < 0:
                continue
            place.arrival.order, order = float(order), order - 1
            if index < self._n_ordered:
                has_moved = True
            elif n_new:
                n_new -= 1
        self.thread.revision += has_moved

    def _insert(self, block: Block, message: int, before: _Place) -> _Place:
        # One copy of each text: agents repeat reminders and files.
        if (text := self._texts.setdefault(block.text, block.text)) is not block.text:
            block = replace(block, text=text)
        arrival = Arrival(block, len(self.thread.calls), message)
        self._arrived.append(arrival)
        place = _Place(arrival, before.previous, block.cache_seconds)
        before.previous = len(self._places)
        self._places.append(place)
        return place

    def _name_results(self, arrived: list[Arrival]) -> None:
        """A result goes by the name of its tool, which also decides its slot."""
        self._pairing.link(arrived)
        for each in arrived:
            block = each.block
            if each.answers >= 0 and not block.name:
                block = each.block = replace(block, name=self.thread.arrivals[each.answers].block.name)
            is_result = block.tool_id and block.kind is _TOOL_RESULT
            if is_result and block.slot is None and is_retrieval_tool(block.name):
                each.block = replace(block, slot=Slot.MEMORY)

    def _close(self, arrival: Arrival, reason: Reason) -> None:
        arrival.reason = reason
        if arrival.index >= 0:
            self._departed.append(arrival)

    def _diff(self, places: list[_Place], wanted: list[_Numbered], end: _Place, why: Reason) -> list[_Place]:
        result: list[_Place] = []
        old = [place.arrival.block.content for place in places]
        for is_equal, old_from, old_to, new_from, new_to in _runs(old, [b.content for b, _ in wanted]):
            gone, fresh = places[old_from:old_to], wanted[new_from:new_to]
            if is_equal:
                for place, (block, _) in zip(gone, fresh, strict=True):
                    place.cache_seconds = block.cache_seconds
                result += gone
                continue
            for place in gone:
                self._close(place.arrival, why)
            before = places[old_to] if old_to < len(places) else end
            added = [self._insert(block, message, before) for block, message in fresh]
            result += added
            for place in added:
                place.arrival.stand_in = why.is_eviction
            if why not in (Reason.COMPACTED, Reason.REWOUND):
                for was, now in zip(gone, added, strict=False):
                    if _is_new_version(was.arrival.block, now.arrival.block):
                        _succeed(was.arrival, now.arrival)
        return result


def _lowest_order(n_in_prefix: int) -> int:
    """It doubles as the prefix changes, so that the prefix is seldom numbered anew."""
    return -max(_FEWEST_PREFIX_ORDERS, 1 << n_in_prefix.bit_length())


def _succeed(old: Arrival, new: Arrival) -> None:
    was_sent = old.index >= 0
    new.replaces = old.index if was_sent else old.replaces
    new.stand_in = old.reason.is_eviction if was_sent else old.stand_in


def _was_summarised(arrival: Arrival) -> bool:
    return arrival.reason is Reason.COMPACTED and not arrival.stand_in and arrival.replaces < 0


def _is_new_version(old: Block, new: Block) -> bool:
    """A result that has just arrived may not have its tool's name yet."""
    has_same_name = old.name == new.name or (new.role == "tool" and not new.name)
    return (old.kind, old.role, old.tool_id) == (new.kind, new.role, new.tool_id) and has_same_name


def _runs(old: Sequence[object], new: Sequence[object]) -> list[tuple[bool, int, int, int, int]]:
    """Equal and differing runs. Most edits leave a long common start, which the matcher need not see."""
    limit = min(len(old), len(new))
    shared = next((i for i in range(limit) if old[i] != new[i]), limit)
    opcodes = SequenceMatcher(None, old[shared:], new[shared:]).get_opcodes()
    return [(True, 0, shared, 0, shared)] + [
        (tag == "equal", a + shared, b + shared, c + shared, d + shared) for tag, a, b, c, d in opcodes
    ]
