"""Turns "the context now looks like this" into a thread's spans."""

from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from ctxviz.model import NEVER, Block, Call, Event, Kind, Reason, Slot, Span, Thread
from ctxviz.model.call import EventKind
from ctxviz.model.session import ThreadRole
from ctxviz.readers.dialects.tags import is_retrieval_tool

Message = Sequence[Block]
"""The blocks of one source message."""

_Numbered = tuple[Block, int]
"""A block and the number of its message."""


class _Node(Struct):
    """A place in the one order that holds every block the thread ever had."""

    span: Span
    previous: "_Node | None"


def _boundary(previous: _Node | None) -> _Node:
    block = Block(Kind.UNLOGGED)
    return _Node(Span(block, start=0, slot=block.home_slot, source=-1, end=0), previous)


class ThreadBuilder:
    """A reader edits the context as its log goes on, and says `call` whenever a model saw it.

    The context is a prefix (tool definitions, then system text) and a body (the messages).
    A block that is added and removed between two calls was never sent, and leaves no trace,
    unless a compaction took it: a replay that undoes the compaction needs it, so its span is empty.
    """

    def __init__(self, name: str = "main", role: ThreadRole = "main") -> None:
        self.thread = Thread(name, calls=[], spans=[], role=role)
        self._prefix: list[_Node] = []
        self._body: list[_Node] = []
        self._prefix_end = _boundary(None)
        self._body_end = _boundary(self._prefix_end)
        self._arrived: list[Span] = []
        self._departed: list[Span] = []
        self._tool_names: dict[str, str] = {}
        self._texts: dict[str, str] = {}
        self._n_messages = 0
        self._thinking_from = 0
        self._turn = 0
        self._awaits_reply = False

    @property
    def body(self) -> list[Span]:
        """The spans of the messages now in the context."""
        return [node.span for node in self._body]

    @property
    def prefix(self) -> list[Span]:
        return [node.span for node in self._prefix]

    @property
    def messages(self) -> list[list[Block]]:
        """The blocks now in the body, message by message."""
        return [[span.block for span in spans] for _, spans in groupby(self.body, attrgetter("message"))]

    def append(self, message: Message, *, stand_in: bool = False) -> None:
        """Add a message at the end. `stand_in` marks what the harness re-attached after a compaction."""
        self._n_messages += 1
        for block in message:
            node = self._insert(block, self._n_messages, self._body_end)
            node.span.stand_in = stand_in
            self._body.append(node)

    def set_prefix(self, blocks: Message) -> None:
        """State the tool definitions and the system text. Only what differs becomes an edit."""
        numbered = [(block, 0) for block in blocks]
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
        self.rewrite(lambda block: None if leaves(block) else block, reason)

    def drop_thinking(self) -> None:
        """Take all thinking out of the body. Costs only what has arrived since the last time."""
        settled, recent = self._thinking_from, self._body[self._thinking_from :]
        for node in recent:
            if node.span.block.kind is Kind.THINKING:
                self._close(node.span, Reason.THINKING_DROPPED)
        self._body[settled:] = [node for node in recent if node.span.end == NEVER]
        self._thinking_from = len(self._body)

    def rewrite(self, change: Callable[[Block], Block | None], reason: Reason) -> None:
        """Put `change(block)` in each body block's place: itself to keep it, or None to remove it."""
        body = []
        for node in self._body:
            block = change(node.span.block)
            if block is node.span.block:
                body.append(node)
                continue
            self._close(node.span, reason)
            if block is not None:
                body.append(self._insert(block, node.span.message, node))
                self._succeed(node.span, body[-1].span)
        self._body, self._thinking_from = body, 0

    def event(self, kind: EventKind, detail: str = "", tokens: int | None = None) -> None:
        """Note something that happened before the next call."""
        self.thread.events.append(Event(len(self.thread.calls), kind, detail, tokens))

    def call(
        self, call: Call, *, has_markers: bool = False, infers_reply: bool = True
    ) -> tuple[list[Span], list[Span]]:
        """Record that a model saw the context. Returns the spans that arrived and those that left.

        The reply is not added to the context: append it if it was sent back. A call with no reply gets
        the assistant blocks that arrive next, unless `infers_reply` is off.
        `has_markers`: the log shows where cache markers were.
        """
        spans, calls = self.thread.spans, self.thread.calls
        arrived, departed, self._arrived, self._departed = self._arrived, self._departed, [], []
        made_room = bool(departed) and any(span.reason.is_eviction for span in departed)
        arrived = [span for span in arrived if span.end == NEVER or (made_room and _was_summarised(span))]
        starts_turn = False
        for span in arrived:
            span.source = len(spans)
            spans.append(span)
            # With no originals in the log, a stand-in is all that a replay has.
            span.stand_in = span.stand_in and made_room
            starts_turn |= span.block.kind is Kind.USER and not span.stand_in and span.replaces < 0
        if self._awaits_reply:
            calls[-1].reply = [s.block for s in arrived if s.block.role == "assistant" and s.replaces < 0]
        self._awaits_reply = infers_reply and not call.reply
        self._turn += starts_turn
        call.turn = self._turn
        if has_markers:
            marked = (span for span in self.prefix + self.body if span.block.cache_seconds)
            call.markers = tuple((span.source, span.block.cache_seconds) for span in marked)
        calls.append(call)
        return [span for span in arrived if span.end == NEVER] if made_room else arrived, departed

    def finish(self) -> Thread:
        """The thread as of the last call."""
        for span in self._departed:
            span.end, span.reason = NEVER, Reason.STAYS
        order = len(self.thread.spans)
        node: _Node | None = self._body_end
        while node:
            if node.span.source >= 0:
                node.span.order = float(order)
                order -= 1
            node = node.previous
        return self.thread

    def _insert(self, block: Block, message: int, before: _Node) -> _Node:
        block.text = self._texts.setdefault(block.text, block.text)
        if block.tool_id:
            if block.name:
                self._tool_names[block.tool_id] = block.name
            else:
                block.name = self._tool_names.get(block.tool_id, "")
        if (
            block.tool_id
            and block.kind is Kind.TOOL_RESULT
            and block.slot is None
            and is_retrieval_tool(block.name)
        ):
            block.slot = Slot.MEMORY
        span = Span(block, len(self.thread.calls), block.home_slot, -1, message)
        self._arrived.append(span)
        before.previous = _Node(span, before.previous)
        return before.previous

    def _close(self, span: Span, reason: Reason) -> None:
        span.end, span.reason = len(self.thread.calls), reason
        if span.end > span.start:
            self._departed.append(span)

    @staticmethod
    def _succeed(old: Span, new: Span) -> None:
        was_sent = old.source >= 0
        new.replaces = old.source if was_sent else old.replaces
        new.stand_in = old.reason.is_eviction if was_sent else old.stand_in

    def _diff(self, nodes: list[_Node], wanted: list[_Numbered], end: _Node, reason: Reason) -> list[_Node]:
        result: list[_Node] = []
        old = [node.span.block.content for node in nodes]
        for is_equal, old_from, old_to, new_from, new_to in _runs(old, [b.content for b, _ in wanted]):
            gone, fresh = nodes[old_from:old_to], wanted[new_from:new_to]
            if is_equal:
                for node, (block, _) in zip(gone, fresh, strict=True):
                    node.span.block.cache_seconds = block.cache_seconds
                result += gone
                continue
            for node in gone:
                self._close(node.span, reason)
            before = nodes[old_to] if old_to < len(nodes) else end
            added = [self._insert(block, message, before) for block, message in fresh]
            result += added
            for node in added:
                node.span.stand_in = reason.is_eviction
            if reason not in (Reason.COMPACTED, Reason.REWOUND):
                for was, now in zip(gone, added, strict=False):
                    if _same_place(was.span.block, now.span.block):
                        self._succeed(was.span, now.span)
        return result


def _was_summarised(span: Span) -> bool:
    return span.reason is Reason.COMPACTED and not span.stand_in and span.replaces < 0


def _same_place(old: Block, new: Block) -> bool:
    return (old.kind, old.role, old.tool_id, old.name) == (new.kind, new.role, new.tool_id, new.name)


def _runs(old: Sequence[object], new: Sequence[object]) -> list[tuple[bool, int, int, int, int]]:
    """Equal and differing runs. Most edits leave a long common start, which the matcher need not see."""
    limit = min(len(old), len(new))
    shared = next((i for i in range(limit) if old[i] != new[i]), limit)
    opcodes = SequenceMatcher(None, old[shared:], new[shared:]).get_opcodes()
    return [(True, 0, shared, 0, shared)] + [
        (tag == "equal", a + shared, b + shared, c + shared, d + shared) for tag, a, b, c, d in opcodes
    ]
