"""From one window's tree of lines to its thread."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET, Struct, to_builtins
from msgspec.structs import replace

from ctxviz.dialects.decoding import Json, as_count, as_list, as_object, as_text, as_time
from ctxviz.dialects.replies import miss_reason
from ctxviz.dialects.usage import anthropic_usage
from ctxviz.model import Block, CallDraft, Kind, ThreadDraft
from ctxviz.readers.builder import Message as Blocks
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.readers.files import ReadAgain
from ctxviz.readers.formats.claude_code.branches import Addition, Compaction, Cursor, Masking
from ctxviz.readers.formats.claude_code.records import Counts, Line, Message

_SPAWNING_TOOLS = ("Task", "Agent")
_NO_COUNTS = Counts()


@dataclass
class CountedReplies:
    """Agents' files repeat their parent's replies. Each is a call of the first thread that has it."""

    owners: dict[str, ThreadDraft] = field(default_factory=dict)
    """By reply id."""
    up_to_date: set[ThreadDraft] = field(default_factory=set)
    """The threads that have been given their new lines so far. They are always read in the same order."""

    def claim(self, reply_id: str, thread: ThreadDraft) -> bool:
        owner = self.owners.setdefault(reply_id, thread) if reply_id else thread
        if owner not in self.up_to_date:
            raise ReadAgain
        return owner is thread


class _Response(Struct, gc=False):
    call: CallDraft
    step: Addition
    counts: Counts
    number: int | None
    """Its place among the thread's calls, or None if another thread has the call."""


class Conversation:
    """Builds a thread from its lines, which may come in several batches."""

    def __init__(self, counted: CountedReplies) -> None:
        self._counted = counted
        self._builder = ThreadBuilder()
        self.thread = self._builder.thread
        self.agent_requests: list[Block] = []
        """The tool calls that start sub-agents."""
        self._cursor = Cursor(self._builder)
        self._lines: dict[str, Line] = {}
        self._missing: set[str] = set()
        """The uuids that a compaction or masking named, and no line had."""
        self._changed: list[_Response] = []
        self._kept_until: dict[str, Addition] = {}
        """Each compaction, by the last line that it kept. A later line may name that line as its parent."""
        self._latest: Addition | None = None
        self._responses: dict[str, _Response] = {}
        self._askers: dict[str, Addition] = {}
        """The response that made each tool call."""
        self._stated: object = None
        self._settings: dict[str, str] = {}

    def add(self, lines: list[Line]) -> None:
        """Clears each line's `reply` and `time`, to save memory."""
        self._counted.up_to_date.add(self.thread)
        if not lines:
            return
        if self._missing and any(line.uuid in self._missing for line in lines):
            raise ReadAgain
        self._lines.update((line.uuid, line) for line in lines if line.uuid)
        last_call = len(self.thread.calls) - 1
        for line in lines:
            for kind, detail in line.notes:
                # Before the first call there is no cache to lose.
                if kind != "harness_change" or self._responses:
                    self._builder.event(kind, detail)
            step = None
            if line.parent is not None:
                step = self._kept_until.get(line.parent) or self._step_of(line.parent, self._latest)
            if line.reply:
                step = self._latest = self._reply(line, line.reply, step)
            elif line.part != "none":
                step = self._latest = self._input(line, step)
            line.step, line.reply, line.time = step, None, None
        changed, self._changed = self._changed, []
        for response in changed:
            response.call.usage = anthropic_usage(to_builtins(response.counts))
        self.thread.revision += any(each.number is not None and each.number < last_call for each in changed)
        self._builder.finish()

    def _step_of(self, uuid: str, otherwise: Any = None) -> Any:
        line = self._lines.get(uuid)
        return otherwise if line is None or line.step is UNSET else line.step

    def _has_line(self, uuid: str) -> bool:
        if uuid and uuid not in self._lines:
            self._missing.add(uuid)
        return uuid in self._lines

    def _reply(self, line: Line, message: Message, parent: Addition | None) -> Addition:
        """All lines of a response are one step, whatever their parents are."""
        response = self._responses.get(message.id) or self._response(line, message, parent)
        if not self._changed or self._changed[-1] is not response:
            self._changed.append(response)
        call, offset = response.call, len(response.call.reply)
        if offset:
            line.blocks = tuple([replace(block, part=block.part + offset) for block in line.blocks])
        for block in line.blocks:
            call.reply.append(block)
            if block.tool_id:
                self._askers[block.tool_id] = response.step
            if block.name in _SPAWNING_TOOLS and response.number is not None:
                self.agent_requests.append(block)
        # Every line repeats the usage, and the last has the full output.
        if type(message.usage) is Counts and message.usage.input_tokens is not None:
            response.counts = message.usage
        if message.stop_reason:
            call.stop_reason = as_text(message.stop_reason)
        if message.diagnostics:
            call.miss_reason = miss_reason({"diagnostics": message.diagnostics})
        return response.step

    def _response(self, line: Line, message: Message, parent: Addition | None) -> _Response:
        counts = message.usage if type(message.usage) is Counts else _NO_COUNTS
        stated = (message.effort, counts.speed, counts.service_tier)
        if stated != self._stated:
            self._stated = stated
            for name, value in zip(("effort", "speed", "service_tier"), stated, strict=True):
                self._set(name, as_text(value))
        time = as_time(parent and parent.time) or as_time(line.time)
        call = CallDraft(as_text(message.model), time, id=message.id, settings=self._settings)
        response = _Response(call, Addition("reply", parent, [call.reply]), counts, None)
        if self._counted.claim(call.id, self.thread):
            response.number = len(self.thread.calls)
            self._cursor.move_to(parent, call.model)
            self._builder.call(call, infers_reply=False)
        self._responses[call.id or f"unnamed {len(self._responses)}"] = response
        return response

    def _set(self, name: str, value: str) -> None:
        """Calls share one dict of settings until a setting changes."""
        if value and value != self._settings.get(name):
            self._settings = self._settings | {name: value}

    def _input(self, line: Line, parent: Addition | None) -> Addition:
        part = line.part
        if part == "compaction":
            return self._compaction(line, parent)
        if part == "masking":
            return self._masking(line, parent)
        if part == "summary":
            return self._summary(line, parent)
        # Parallel tools' results hang off their own calls' lines, and all of them reach the model.
        host = self._askers.get(line.blocks[0].tool_id) if part == "result" else parent
        if host and not host.is_sealed and (part == "result" or _takes_additions(host, line)):
            host.messages.append(line.blocks)
            host.time = line.time
            return host
        self._set("thinking", line.thinking)
        return Addition(part, parent, [line.blocks], line.time)

    def _compaction(self, line: Line, parent: Addition | None) -> Addition:
        metadata = line.fields or {}
        self._builder.event(
            "compaction", as_text(metadata.get("trigger")), as_count(metadata.get("preTokens"))
        )
        self._builder.event("unlogged_summary_call")
        step = Compaction("compaction", parent, [], line.time)
        named, segment = (
            as_object(metadata.get("preservedMessages")),
            as_object(metadata.get("preservedSegment")),
        )
        listed = map(as_text, as_list(named.get("uuids")))
        uuids = [uuid for uuid in listed if self._has_line(uuid)] or self._segment(segment)
        step.kept = self._messages_of(uuids)
        step.is_summary_last = (named or segment).get("anchorUuid") == line.uuid
        if uuids and self._lines[uuids[-1]].step is not UNSET:
            self._kept_until[uuids[-1]] = step
        return step

    def _segment(self, segment: Json) -> list[str]:
        head, uuid = as_text(segment.get("headUuid")), as_text(segment.get("tailUuid"))
        found: dict[str, None] = {}
        while head not in found and uuid not in found and self._has_line(uuid):
            found[uuid] = None
            uuid = self._lines[uuid].parent or ""
        return list(reversed(found)) if head in found else []

    def _messages_of(self, uuids: list[str]) -> list[Blocks]:
        """The messages of these lines, and with a response the rest of its step."""
        steps = (self._step_of(uuid) for uuid in uuids if self._lines[uuid].blocks)
        return [message for step in dict.fromkeys(steps) if step for message in step.messages]

    def _summary(self, line: Line, parent: Addition | None) -> Addition:
        """Early versions write a summary with no boundary before it."""
        is_announced = isinstance(parent, Compaction) and not parent.is_sealed
        step = parent if is_announced else self._compaction(line, parent or self._latest)
        assert isinstance(step, Compaction)
        step.summary.append(line.blocks)
        step.time = line.time
        return step

    def _masking(self, line: Line, parent: Addition | None) -> Addition:
        metadata = line.fields or {}
        step = Masking("masking", parent, [], line.time)
        step.tool_ids = set(map(as_text, as_list(metadata.get("compactedToolIds"))))
        for uuid in map(as_text, as_list(metadata.get("clearedAttachmentUUIDs"))):
            step.attachments += self._lines[uuid].blocks if self._has_line(uuid) else []
        return step


def _takes_additions(host: Addition, line: Line) -> bool:
    """Whether the line goes with a response's results, or is what a compaction attached again."""
    if line.part != "addition":
        return False
    if host.part == "compaction":
        return all(block.kind is not Kind.USER for block in line.blocks)
    return host.part == "reply" and len(host.messages) > 1
