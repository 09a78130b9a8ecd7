"""What the proxy does with a call to a model: it applies the policy before, and writes the log after."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import httpx
import msgspec

from ctxviz.dialects.decoding import Json, as_text, objects_in, parse_json
from ctxviz.dialects.markers import markers_beside
from ctxviz.dialects.requests import previous_reply_id
from ctxviz.dialects.shapes import read_usage
from ctxviz.dialects.streams import response_body
from ctxviz.engine.policy import Policy
from ctxviz.live.assembler import Assembler
from ctxviz.live.call_log import CallLog
from ctxviz.live.conversations import Conversation, Conversations
from ctxviz.model import CtxvizError
from ctxviz.readers.inputs.content import zstd

ENCODINGS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    # These also give the start of a stream that was cut off.
    "gzip": lambda data: zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data),
    "deflate": lambda data: zlib.decompressobj().decompress(data),
    "zstd": zstd.decompress,
}


@dataclass
class Body:
    """As it went over the wire."""

    chunks: list[bytes] = field(default_factory=list)
    encoding: str = "identity"

    def decoded(self) -> bytes:
        if self.encoding not in ENCODINGS:
            raise CtxvizError(f"its body is in the encoding {self.encoding!r}")
        return ENCODINGS[self.encoding](b"".join(self.chunks))

    def as_reply(self) -> Json:
        return response_body(self.decoded().decode(errors="replace"))


def _usage_in(reply: Body) -> Any:
    """None if it cannot be read, which `finish` warns of."""
    with suppress(Exception):
        return reply.as_reply().get("usage")
    return None


@dataclass
class _Step:
    """An assembler's last step."""

    asked: tuple[Any, ...]
    """The messages, tools and system text that it was given."""
    prompt: Json
    usage_so_far: Callable[[], Any] | None
    """Gives the usage in the reply as far as it has come, until that has been observed."""


class Managed(NamedTuple):
    """A request as its policy left it."""

    body: Json
    conversation: Conversation
    assembler: Assembler
    step: _Step


class Manager:
    """Applies a policy to the request bodies of any number of conversations."""

    def __init__(self, policy: Policy) -> None:
        self._conversations = Conversations(policy)
        self._last_steps: WeakKeyDictionary[Assembler, _Step] = WeakKeyDictionary()

    def manage(
        self, request: Json, dialect: str, usage_so_far: Callable[[], Any] | None = None
    ) -> Managed | None:
        """None if the request does not hold its history."""
        history, system = ("input", "instructions") if dialect == "responses" else ("messages", "system")
        messages, model = request.get(history), as_text(request.get("model"))
        if not messages or not isinstance(messages, list) or _is_held_by_server(request):
            return None
        # With this item Codex asks the server to compact. It has to stay last, and the rest has to fit.
        trigger = [item for item in objects_in(messages[-1:]) if item.get("type") == "compaction_trigger"]
        messages = messages[: len(messages) - len(trigger)]
        # A step is over before the next begins, so the conversation need not wait for the reply.
        self._conversations.put_back(conversation := self._conversations.take(messages, dialect))
        assembler = self._conversations.assembler(conversation, model, dialect, markers_beside(request))
        if not assembler:
            return None
        asked = (messages, request.get("tools") or [], request.get(system) or "")
        step = self._last_steps.pop(assembler, None)
        # A retry is not one more step, and must be sent as it was the first time.
        if not step or step.asked != asked:
            # A quick agent asks again before the end of the last reply has been dealt with.
            if step and step.usage_so_far:
                assembler.observe(read_usage(step.usage_so_far()))
            step = _Step(asked, assembler.step(messages, tools=asked[1], system=asked[2]).request, None)
        step.usage_so_far, self._last_steps[assembler] = usage_so_far, step
        body = request | step.prompt | {history: step.prompt[history] + trigger}
        return Managed(body, conversation, assembler, step)

    def observe(self, managed: Managed, usage: Any) -> None:
        """Take the usage of a call that was answered, unless its conversation has gone on since."""
        if managed.step is self._last_steps.get(managed.assembler):
            managed.conversation.was_answered, managed.step.usage_so_far = True, None
            managed.assembler.observe(read_usage(usage))


def _is_held_by_server(request: Json) -> bool:
    if previous_reply_id(request) or request.get("conversation") or request.get("thread"):
        return True
    return any(item.get("type") == "item_reference" for item in objects_in(request.get("input")))


@dataclass
class ProxiedCall:
    dialect: str
    request: Body
    started: float = field(default_factory=time.time)
    reply: Body = field(default_factory=Body)
    status: int = 499
    """Until a reply comes, the usual code for a client that left."""
    asked: Json | None = None
    """The request, once it has been parsed."""
    managed: Managed | None = None


class Recorder:
    """Nothing that fails here stops a call: `warn` is told instead. It serves one thread at a time."""

    def __init__(self, log: CallLog, policy: Policy | None, warn: Callable[[str], None]) -> None:
        self._log, self._warn = log, warn
        self.manager = Manager(policy) if policy else None
        self.n_calls = self.n_unmanaged = 0

    def rewrite(self, call: ProxiedCall) -> bytes | None:
        """The body to send in place of the request's own. None if that goes as it came."""
        with self._or_warn("the policy was not applied, so the original request was sent"):
            # Strictly, since a request that had to be mended would not be the agent's own.
            asked = call.asked = msgspec.json.decode(call.request.decoded(), type=dict)
            if managed := self.manager and self.manager.manage(
                asked, call.dialect, partial(_usage_in, call.reply)
            ):
                body = None if managed.body == asked else msgspec.json.encode(managed.body)
                call.managed = managed
                return body
        return None

    def finish(self, call: ProxiedCall) -> None:
        if httpx.codes.is_redirect(call.status):
            return  # No model saw it.
        reply: Json = {}
        with self._or_warn("a reply is missing from the log"):
            reply = call.reply.as_reply()
        with self._or_warn("a call is missing from the log"):
            asked = call.asked or parse_json(call.request.decoded())
            sent = call.managed and call.managed.body
            self._log.write(asked, reply, sent=sent, started=call.started, status=call.status)
            self.n_calls += 1
            self.n_unmanaged += not call.managed
        if self.manager and call.managed and httpx.codes.is_success(call.status):
            with self._or_warn("the policy's sizes were not corrected"):
                self.manager.observe(call.managed, reply.get("usage"))

    @contextmanager
    def _or_warn(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(f"{consequence}: {error}")
