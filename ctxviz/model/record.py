"""The record of a session: threads of calls, each with the blocks that arrived and left.

Nothing here can change, so nothing that is derived from it can go stale. A log that grows gives a
new record, which shares the earlier calls.
"""

from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from ctxviz.model.block import Block, Labelled, Slot

NEVER = 2**31 - 1
"""The call at which a span leaves if it stays to the end."""


class Reason(Labelled):
    """Why a block left the prompt."""

    STAYS = 0
    # Changes in the recording that every replay repeats.
    REMOVED = 1
    REPLACED = 2
    REWOUND = 3
    THINKING_DROPPED = 4
    UNEXPLAINED_DROP = 5
    # What the recorded harness did to save room. A replay undoes these.
    COMPACTED = 6
    MASKED = 7
    # What a policy did.
    OLDEST = 8
    LOW_PRIORITY = 9
    LEAST_VALUABLE = 10
    WITH_ITS_CALL = 11
    OLD_RESULT = 12
    OVERSIZED = 13
    SUMMARISED = 14
    NOT_RELEVANT = 15
    EXPIRED = 16
    STALE = 17
    DUPLICATE = 18
    FAILED_ATTEMPT = 19
    NOT_LOADED = 20
    THINKING_INVALID = 21
    # A policy's own stand-in gave way to the original or to a newer one: nothing is lost.
    SUPERSEDED = -1

    @property
    def is_eviction(self) -> bool:
        """Whether it left to save room, by the recorded harness or by a policy."""
        return self >= Reason.COMPACTED


class Form(Labelled):
    """How much of its source a span shows."""

    WHOLE = 0
    PLACEHOLDER = 1
    EXCERPT = 2
    """Real text made from the source: head and tail, an index line, an extractive summary."""
    MODELLED_SUMMARY = 3
    """A size with no text."""
    TRAILER = 4
    """Text that a policy keeps at the very end of the prompt, after the last cache marker."""


class Span(Struct, frozen=True, array_like=True, gc=False):
    """One stay of one block in the prompt, from call `start` on. A `Timeline` says when it ended."""

    block: Block
    start: int
    slot: Slot
    source: int
    """Index in `Thread.spans` of the recorded span that this is or stands for; -1 for a policy's own text."""
    message: int = -1
    """Its source message, numbered within the thread."""
    order: float = 0.0
    """Spans that share a prompt stand in it by rising order."""
    tokens: int = 0
    form: Form = Form.WHOLE
    replaces: int = -1
    """Index in `Thread.spans` of the span whose place it took in the recording."""
    stand_in: bool = False
    """The recorded harness put it in for what it removed to save room, so a replay leaves it out."""
    answers: int = -1
    """For a part of a tool result, the index in `Thread.spans` of its tool call."""


Departure = tuple[int, Reason]
"""An index in `Thread.spans`, and why that span left."""


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """What the provider reported. None is unknown, not zero."""

    prompt: int
    """The whole prompt, cache reads and writes included."""
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    """The part of `cache_write` that lives for an hour."""
    output: int | None = None
    """The whole reply, reasoning included."""
    reasoning: int | None = None
    tier: str = ""
    """The service that it was billed as, in the provider's word, such as "standard", "fast" or "batch"."""
    passes: "tuple[Pass, ...]" = ()
    """What else was billed for the same reply. It adds to the bill, and not to the window."""

    @property
    def parts(self) -> "list[Usage]":
        """Itself and its passes, whose counts add up to all that was billed."""
        return [self, *(each.usage for each in self.passes)]


class Pass(Struct, frozen=True, array_like=True, gc=False):
    """Tokens billed beside a call's own: an advisor's, a compaction's, or a further round of server tools."""

    model: str
    """Empty for the call's own."""
    usage: Usage


class Stated(NamedTuple):
    """What the log itself says that a call cost, alone or as one of a turn's or a session's calls."""

    usd: float | None = None
    """A cost of several calls stands at the last of them, and the others have 0."""
    is_in_total: bool = False
    """A total covers the counts that this call lacks."""
    rest: tuple[Pass, ...] = ()
    """At the last call of a total: what that holds beyond the calls' own counts."""


class Call(Struct, frozen=True, array_like=True, gc=False):
    """A request and its reply. Its prompt is the previous call's, plus `arrivals`, less `departures`."""

    model: str = ""
    time: float | None = None
    """Seconds since the epoch, as near to the start of the request as the log tells."""
    usage: Usage | None = None
    reply: tuple[Block, ...] = ()
    id: str = ""
    """The provider's id of the reply. Forks of a session share it."""
    stop_reason: str = ""
    """As the provider words it."""
    settings: tuple[tuple[str, str], ...] = ()
    """The names and values of request options that are part of the cache key, such as tool_choice."""
    markers: tuple[tuple[int, int], ...] | None = None
    """Cache markers as (index in `Thread.spans`, lifetime in seconds). None if the log cannot show any."""
    miss_reason: str = ""
    """The provider's own diagnosis of a cache miss."""
    output_tokens: int | None = None
    """The reply's size where the log reports it without a prompt size."""
    turn: int = 0
    arrivals: tuple[int, ...] = ()
    """Indexes in `Thread.spans`, in the order of the prompt."""
    departures: tuple[Departure, ...] = ()
    """A span that a compaction took before it was ever sent arrives and leaves at the same call."""
    stated: Stated | None = None
    withdrawn: tuple[Departure, ...] = ()
    """Spans that the agent removed from its history here, and that its policy evicts at another call."""

    def setting(self, name: str) -> str | None:
        return next((value for known, value in self.settings if known == name), None)


EventKind = Literal[
    "compaction",  # `tokens`: the prompt size that triggered it, if stated
    "unlogged_summary_call",  # the log omits the call that wrote the compaction's summary
    "context_overflow",  # the provider refused a prompt as too long
    "api_error",
    "tools_loaded",  # `detail`: the deferred tools' names
    "harness_change",  # `detail`: what may have changed the unlogged prefix (version, mode, resume...)
]


class Event(Struct, frozen=True, array_like=True, gc=False):
    """Something that the log records between two calls."""

    call: int
    """The next call; the number of calls if none followed."""
    kind: EventKind
    detail: str = ""
    tokens: int | None = None


ThreadRole = Literal["main", "subagent", "side"]


@dataclass(frozen=True, eq=False)
class Thread:
    """The calls that share one window, in the order in which they were made."""

    name: str
    calls: tuple[Call, ...]
    spans: tuple[Span, ...]
    """A block that leaves and comes back has a span for each stay."""
    events: tuple[Event, ...] = ()
    role: ThreadRole = "main"
    stated_window: int | None = None
    spawned_by: str = ""
    """For a sub-agent, the `tool_id` of the call that started it."""
    policy: str = ""
    """The policy that its agent ran under, as the text of a policy file. Empty if the log names none."""
    memo: dict[Any, Any] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<Thread {self.name!r}: {len(self.calls)} calls>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"memo": {}}


@dataclass(frozen=True, eq=False)
class Session:
    """The threads of one log, the main one first. It cannot be changed."""

    threads: tuple[Thread, ...]
    id: str = ""
    """The agent's own id for the session, if the log has one."""
    project: str = ""
    """The folder that the agent worked in, if the log has it."""
    name: str = ""
    format: str = ""
    files: list[str] = field(default_factory=list)
    """The files that it was read from."""
    warnings: list[str] = field(default_factory=list)
    """What was skipped or mended in reading it."""
    assumed_model: str = ""
    """The model that was filled in for calls that name none; empty if none was."""
    title: str = ""
    """What the agent or its user called the session, if the log has it."""
    memo: dict[Any, Any] = field(default_factory=dict, repr=False, init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "threads", tuple(self.threads))

    @property
    def n_calls(self) -> int:
        """In all its threads."""
        return sum(len(thread.calls) for thread in self.threads)

    def to_bytes(self) -> bytes:
        """The record as MessagePack, for this release's `from_bytes` alone. The log stays the truth."""
        # Copies have empty memos.
        return msgspec.msgpack.encode(replace(self, threads=tuple(map(replace, self.threads))))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError if the data is damaged."""
        return msgspec.msgpack.decode(data, type=cls)

    def _repr_html_(self) -> str:
        """For a notebook. Imported by name, or the type checker would see the whole package as one cycle."""
        return str(import_module("ctxviz.report.notebook").session_html(self))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"memo": {}}
