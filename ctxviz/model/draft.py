"""What a reader has gathered so far: edits per call, with no sizes. `tokens.Sizer` makes the record of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from ctxviz.model.block import Block
from ctxviz.model.record import Event, Form, Reason, Span, Stated, ThreadRole, Usage


class Arrival(Struct, gc=False, eq=False):
    """A block that entered the context. Fields that `Span` has too mean the same, with draft indexes."""

    block: Block
    start: int
    message: int
    index: int = -1
    """Its place in `ThreadDraft.arrivals`; -1 until a call has seen it."""
    order: float = 0.0
    replaces: int = -1
    stand_in: bool = False
    answers: int = -1
    reason: Reason = Reason.STAYS
    """Why it left, once it has."""

    def sized(self, tokens: int) -> Span:
        """Its span in a thread that has no unlogged blocks, so that the indexes stay as they are."""
        place = (self.start, self.block.home_slot, self.index, self.message, self.order)
        return Span(self.block, *place, tokens, Form.WHOLE, self.replaces, self.stand_in, self.answers)


class CallDraft(Struct, gc=False):
    """A `Call` that a reader may still add to, since logs write a reply and its usage in pieces."""

    model: str = ""
    time: float | None = None
    usage: Usage | None = None
    reply: list[Block] = []
    id: str = ""
    stop_reason: str = ""
    settings: dict[str, str] = {}
    miss_reason: str = ""
    output_tokens: int | None = None
    stated: Stated | None = None
    # The builder fills in the rest.
    markers: tuple[tuple[int, int], ...] | None = None
    turn: int = 0
    arrived: Sequence[Arrival] = ()
    departed: Sequence[Arrival] = ()
    withdrawn: Sequence[tuple[Arrival, Reason]] = ()


@dataclass(eq=False)
class ThreadDraft:
    """A `Thread` in the making."""

    name: str = "main"
    role: ThreadRole = "main"
    calls: list[CallDraft] = field(default_factory=list, repr=False)
    arrivals: list[Arrival] = field(default_factory=list, repr=False)
    events: list[Event] = field(default_factory=list, repr=False)
    stated_window: int | None = None
    spawned_by: str = ""
    policy: str = ""
    revision: int = 0
    """Rises when a growing log changes more than its last call, so that the thread is sized again."""


@dataclass(eq=False)
class SessionDraft:
    """What a reader returns."""

    threads: list[ThreadDraft]
    id: str = ""
    project: str = ""
    name: str = ""
    format: str = ""
    warnings: list[str] = field(default_factory=list)
    title: str = ""
