"""OpenCode's exports, the events of `opencode run --format json`, and the rows of its database.

In version 1 a message is its `info` and a list of parts. In version 2 it is one object with a `type`.
"""

from base64 import b64decode
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from msgspec.structs import replace

from ctxviz.dialects.content import (
    file_block,
    fingerprint,
    image_block,
    thinking_block,
    tool_call_block,
    tool_result_blocks,
)
from ctxviz.dialects.decoding import Json, as_count, as_list, as_object, as_text, as_time, dig, objects_in
from ctxviz.dialects.harness import by_harness, harness_text
from ctxviz.dialects.markup import text_blocks
from ctxviz.dialects.usage import make_usage, stated_cost
from ctxviz.model import Block, CallDraft, Kind, Reason, SessionDraft, ThreadDraft, Usage
from ctxviz.readers.conversation import side_thread
from ctxviz.readers.files import LogFile
from ctxviz.readers.history import History, KeyedMessage, summary_entry

_CLEARED = "[Old tool result content cleared]"
_INTERRUPTED = "[Tool execution was interrupted]"
_IMPLIED_TEXT = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
_NO_BLOCK = {"reasoning", "step-start", "step-finish", "patch", "snapshot", "agent", "retry"}
_RUN_EVENTS = ("step_start", "step_finish", "text", "reasoning", "tool_use")
_NOT_SENT = ("agent-switched", "model-switched", "idle", "retry")
_INLINED = ("text/plain", "application/x-directory")


def matches(record: Any) -> bool:
    messages = as_list(as_object(record).get("messages"))[:5] or [record]
    return any(map(_is_own, objects_in(messages)))


def read(file: LogFile) -> SessionDraft:
    sessions = [_Session(file, {})]

    def take(record: Json) -> None:
        if "messages" not in record:
            sessions[-1].record(record)
            return
        info = as_object(record.get("info"))
        if info.get("id") != sessions[-1].info.get("id"):
            sessions.append(_Session(file, info))
        for message in as_list(record["messages"]):
            with file.guard():
                sessions[-1].record(message)

    file.each(take)
    threads = [thread for session in sessions for thread in session.threads()]
    sessions = [session for session in sessions if session.thread.calls] or sessions
    spawners = {child: tool for session in sessions for child, tool in session.spawners.items()}
    for number, session in enumerate(sessions[1:], 1):
        if session.info.get("parentID"):
            session.thread.name, session.thread.role = f"sub-agent {number}", "subagent"
            session.thread.spawned_by = spawners.get(as_text(session.info.get("id")), "")
    info = sessions[0].info
    project = info.get("directory") or dig(info, "location", "directory")
    return SessionDraft(
        threads, id=as_text(info.get("id")), project=as_text(project), title=as_text(info.get("title"))
    )


def _is_own(message: Json) -> bool:
    if "sessionID" in message and message.get("type") in _RUN_EVENTS:
        return bool(dig(message, "part", "messageID"))
    if as_text(message.get("id")).startswith("msg_") and dig(message, "time", "created"):
        return "type" in message
    return "parts" in message and bool(dig(message, "info", "role"))


class _Session(History):
    def __init__(self, file: LogFile, info: Json) -> None:
        super().__init__()
        self.file = file
        self.info = info
        self.tail_start: Any = None
        self.to_clear: list[tuple[float, str, str]] = []
        """A heap of when a result was cleared, the id of its entry, and its tool id."""
        self.result_ids = (f"results {number}" for number in count())
        self.spawners: dict[str, str] = {}
        """The id of the tool call that started each sub-agent's session."""
        self.summary_calls: list[CallDraft] = []
        self.streamed: dict[str, tuple[Json, list[Json]]] = {}
        """By id, the info and parts of the replies that a run's events tell of. Parts may come late."""

    def record(self, record: Json) -> None:
        if "info" in record:
            take = self._assistant if record["info"].get("role") == "assistant" else self._user
            take(record["info"], objects_in(record.get("parts")))
        elif "sessionID" in record and "id" not in record:
            self._run_event(record)
        else:
            self._typed(as_text(record["type"]), record)

    def threads(self) -> list[ThreadDraft]:
        for info, parts in self.streamed.values():
            with self.file.guard():
                self._assistant(info, parts)
        return [self.finish(), side_thread("summary", self.summary_calls)]

    def _run_event(self, event: Json) -> None:
        kind = event["type"]
        self.info.setdefault("id", event["sessionID"])
        if kind in _RUN_EVENTS:
            key = as_text(event["part"]["messageID"])
            info = {"id": key, "time": {"created": event.get("timestamp")}}
            self.streamed.setdefault(key, (info, []))[1].append(event["part"])
        elif kind == "error":
            self.streamed[next(self.result_ids)] = {"error": event.get("error")}, []
        elif kind not in _NOT_SENT:
            self.file.skip(kind)

    def _typed(self, kind: str, message: Json) -> None:
        if kind == "assistant":
            self._typed_reply(message)
        elif kind == "compaction":
            self._typed_compaction(message)
        elif (blocks := _typed_blocks(kind, message)) is not None:
            self.begin_turn()
            self.add(message.get("id"), blocks)
        elif kind not in _NOT_SENT:
            self.file.skip(kind)

    def _typed_reply(self, message: Json) -> None:
        parts = [_as_version_1(part) for part in objects_in(message.get("content"))]
        error, call = as_object(message.get("error")), _typed_call(message)
        thoughts = [part for part in parts if part.get("type") == "reasoning"]
        call.reply = _thinking(thoughts) + [b for part in parts for b in self._blocks(part, "assistant")]
        if call.usage or call.reply:
            self.call(call)
        has_failed = error and error.get("type") != "aborted"
        # Of a failed reply, what led to a tool's run is still sent back.
        if not has_failed or any(dig(part, "state", "status") == "completed" for part in parts):
            self.add(message.get("id"), call.reply)
            self.add("", [block for part in parts for block in self._results(part, "")])
        if has_failed:
            self.error(_error_text(error))

    def _typed_compaction(self, message: Json) -> None:
        call = _typed_call(message)
        if call.usage:
            call.model = call.model or (self.thread.calls[-1].model if self.thread.calls else "")
            self.summary_calls.append(call)
        if message.get("status", "completed") == "completed":
            texts = message.get("summary"), message.get("recent") or dig(message, "metadata", "recent")
            summary = summary_entry("\n\n".join(filter(None, map(as_text, texts))))
            self.compact([summary], call.usage and call.usage.prompt, omits_call=not call.usage)

    def _user(self, info: Json, parts: list[Json]) -> None:
        blocks: list[Block] = []
        follows_read = False
        for part in parts:
            made = self._blocks(part, "user")
            if part.get("synthetic"):
                made = by_harness(made, Kind.DOCUMENT if follows_read else Kind.REMINDER)
            follows_read = as_text(part.get("text")).startswith("Called the Read tool")
            if part.get("type") == "compaction":
                self.tail_start = part.get("tail_start_id")
            blocks += made
        self.begin_turn()
        self.add(info.get("id"), blocks)

    def _assistant(self, info: Json, parts: list[Json]) -> None:
        error = as_object(info.get("error"))
        was_aborted = error.get("name") == "MessageAbortedError"
        time = as_time(dig(info, "time", "created"))
        self._clear_results(time or inf)
        steps = _steps(parts)
        unfinished = info if len(steps) == 1 else {}
        for step in steps:
            finish = next((part for part in step if part.get("type") == "step-finish"), unfinished)
            call = CallDraft(as_text(info.get("modelID")), time, _usage(finish), id=as_text(info.get("id")))
            call.stop_reason = as_text(finish.get("reason") or finish.get("finish"))
            call.stated = stated_cost(finish.get("cost"))
            call.settings = {"variant": as_text(info["variant"])} if info.get("variant") else {}
            spoken = [block for part in step for block in self._blocks(part, "assistant")]
            thoughts = [part for part in step if part.get("type") == "reasoning"]
            call.reply = _thinking(thoughts) + spoken
            if call.usage or call.reply:
                self.call(call)
            if info.get("summary") is True:
                if not error:
                    self._restart(call)
            elif not error or (was_aborted and spoken):
                self.add(info.get("id"), call.reply if any(map(_is_sent_back, thoughts)) else spoken)
                key = next(self.result_ids)
                self.add(key, [block for part in step for block in self._results(part, key)])
        if error and not was_aborted:
            self.error(_error_text(error))

    def _restart(self, call: CallDraft) -> None:
        """The context becomes the request for a summary, the summary, and the messages that were kept."""
        summary = summary_entry("".join(block.text for block in call.reply if block.kind is Kind.ASSISTANT))
        request = KeyedMessage("", harness_text(_IMPLIED_TEXT["compaction"]))
        keeps_from, end = self.start_of(self.tail_start), len(self.entries)
        tokens = call.usage.prompt if call.usage else None
        if keeps_from < end - 1:
            self.remove_entries([end - 1], Reason.COMPACTED)  # The request moves to the start.
            self.compact([request, summary], tokens, keeps_from=keeps_from)
        else:
            self.compact([request, summary], tokens)

    def _clear_results(self, now: float) -> None:
        while self.to_clear and self.to_clear[0][0] <= now:
            _, key, tool_id = heappop(self.to_clear)
            for place in self.places(key):
                cleared = KeyedMessage(key, list(_cleared(self.entries[place].blocks, tool_id)))
                self.restate(place, place + 1, [cleared], Reason.MASKED)

    def _blocks(self, part: Json, role: str) -> list[Block]:
        kind = as_text(part.get("type"))
        if kind == "text":
            return [] if part.get("ignored") else text_blocks(as_text(part.get("text")), role)
        if kind == "tool":
            return [tool_call_block(part.get("tool"), dig(part, "state", "input"), _id(part))]
        if kind == "file":
            is_inlined = part.get("mime") in _INLINED
            return [] if is_inlined else [image_block(part.get("url"), role)]
        if kind not in _NO_BLOCK and kind not in _IMPLIED_TEXT:
            self.file.skip(kind)
        return harness_text(_IMPLIED_TEXT.get(kind))

    def _results(self, part: Json, entry_id: str) -> list[Block]:
        if part.get("type") != "tool":
            return []
        state = as_object(part.get("state"))
        if child := dig(state, "metadata", "sessionId") or dig(state, "metadata", "sessionID"):
            self.spawners.setdefault(as_text(child), _id(part))
        has_failed = state.get("status") != "completed"
        text = (state.get("error") or _INTERRUPTED) if has_failed else state.get("output")
        blocks = tool_result_blocks(as_text(text), _id(part), part.get("tool"), has_failed)
        for attachment in objects_in(state.get("attachments")):
            blocks.append(replace(image_block(attachment.get("url"), "tool"), tool_id=_id(part)))
        if cleared_at := as_time(dig(state, "time", "compacted")):
            heappush(self.to_clear, (cleared_at, entry_id, _id(part)))
        return blocks


def _typed_call(message: Json) -> CallDraft:
    call = CallDraft(as_text(dig(message, "model", "id")), as_time(dig(message, "time", "created")))
    call.usage, call.id = _usage(message, is_apart=True), as_text(message.get("id"))
    call.stop_reason, variant = as_text(message.get("finish")), dig(message, "model", "variant")
    call.settings = {"variant": as_text(variant)} if variant else {}
    call.stated = stated_cost(message.get("cost"))
    return call


def _typed_blocks(kind: str, message: Json) -> list[Block] | None:
    """What is sent of a message of version 2 that the model did not write. None for any other type."""
    text = as_text(message.get("text"))
    match kind:
        case "user":
            skills = [
                b for skill in objects_in(message.get("skills")) for b in harness_text(skill.get("text"))
            ]
            return [*skills, *text_blocks(text, "user"), *map(_attachment, objects_in(message.get("files")))]
        case "synthetic" | "skill" | "system":
            return harness_text(text)
        case "location-switched":
            return harness_text(f"New working directory: {as_text(dig(message, 'location', 'directory'))}")
        case "shell":
            text = f"{as_text(message.get('command'))}\n{as_text(dig(message, 'output', 'output'))}"
            return (
                []
                if dig(message, "metadata", "background")
                else [Block(Kind.TOOL_RESULT, text, name="shell")]
            )
    return None


def _attachment(file: Json) -> Block:
    data, name = as_text(file.get("data") or file.get("uri")), as_text(file.get("name"))
    if file.get("mime") in _INLINED and file.get("data"):
        return Block(Kind.DOCUMENT, b64decode(data).decode(errors="replace"), name=name)
    is_image = as_text(file.get("mime")).startswith("image/")
    return image_block(data, "user") if is_image else file_block(data, "user", name)


def _as_version_1(part: Json) -> Json:
    if part.get("type") != "tool":
        return part | {"metadata": part.get("native") or part.get("state")}
    state = as_object(part.get("state"))
    content = objects_in(state.get("content"))
    outcome = {
        "output": "\n".join(as_text(each.get("text")) for each in content if each.get("type") == "text"),
        "attachments": [{"url": each.get("uri")} for each in content if each.get("type") == "file"],
    }
    return {"type": "tool", "tool": part.get("name"), "callID": part.get("id"), "state": state | outcome}


def _error_text(error: Json) -> str:
    kind = error.get("name") or error.get("type")
    words = dig(error, "data", "message") or error.get("message")
    return f"{as_text(kind)}: {as_text(words)}"


def _thinking(thoughts: list[Json]) -> list[Block]:
    """One block for a reply's reasoning, which is logged paragraph by paragraph."""
    text = "\n\n".join(filter(None, (as_text(part.get("text")) for part in thoughts)))
    return [thinking_block(text, thoughts[-1].get("metadata"))] if thoughts else []


def _is_sent_back(thought: Json) -> bool:
    """OpenAI's reasoning returns only as ciphertext, which some gateways withhold."""
    return as_object(dig(thought, "metadata", "openai")).get("reasoningEncryptedContent", "") is not None


def _id(part: Json) -> str:
    """Exports that were scrubbed of secrets give many calls the same id."""
    stated = as_text(part.get("callID"))
    return stated if stated and "REDACTED" not in stated else fingerprint(part)


def _cleared(blocks: list[Block], tool_id: str) -> Iterator[Block]:
    for block in blocks:
        if block.role != "tool" or block.tool_id != tool_id:
            yield block
        elif block.kind is not Kind.IMAGE:
            yield replace(block, text=_CLEARED)


def _steps(parts: list[Json]) -> list[list[Json]]:
    """Each call's parts."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if part.get("type") == "step-start" and any(p.get("type") == "step-finish" for p in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    return steps


def _usage(holder: Json, *, is_apart: bool = False) -> Usage | None:
    """`is_apart`: the output is known to leave out the reasoning."""
    tokens = as_object(holder.get("tokens"))
    cache = as_object(tokens.get("cache"))
    counts = (tokens.get(key) for key in ("output", "reasoning"))
    usage = make_usage(
        tokens.get("input"), cache.get("read"), cache.get("write"), *counts, cache_is_extra=True
    )
    if not usage or not usage.reasoning or usage.output is None:
        return usage
    # In version 1 that depends on the release and on the provider.
    total = as_count(tokens.get("total"))
    is_apart |= usage.prompt + usage.output < total if total else usage.output < usage.reasoning
    return replace(usage, output=usage.output + usage.reasoning) if is_apart else usage
