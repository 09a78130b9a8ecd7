"""The OpenHands SDK's conversations: a file for each event, and their usage in base_state.json."""

from typing import Any

from msgspec.structs import replace

from ctxviz.dialects.chat import message_blocks
from ctxviz.dialects.content import content_blocks, tool_definition_block, tool_result_blocks
from ctxviz.dialects.decoding import (
    Json,
    as_count,
    as_list,
    as_object,
    as_text,
    as_time,
    dig,
    first_of,
    objects_in,
)
from ctxviz.dialects.harness import by_harness
from ctxviz.dialects.usage import add_uncounted_cache_writes
from ctxviz.model import Block, CallDraft, Kind, SessionDraft, ThreadDraft
from ctxviz.readers.files import LogFile, Origins
from ctxviz.readers.formats.openhands import DEFAULT_MAX_CHARS, Billed, condense, cut, shell_output
from ctxviz.readers.history import History

_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
_EVENTS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "Condensation", *_RESULTS)
_BOOKKEEPING = ("ConversationStateUpdateEvent", "CondensationRequest", "PauseEvent", "TokenEvent")


def matches(record: Any) -> bool:
    return _is_event(record) or _is_state(record) or any(map(_is_event, as_list(dig(record, "history"))[:3]))


def is_part(record: Any) -> bool:
    return _is_event(record)


def read(file: LogFile) -> SessionDraft:
    origins = Origins(file)
    records = objects_in(origins.read(file))
    if rows := [record for record in records if "history" in record]:
        for row in rows:
            origins.note(origins.file_at(row), objects_in(row["history"]))
        runs = [_Conversation(origins, _row_state(row), objects_in(row["history"])) for row in rows]
        names = ["main", *(as_text(row.get("instance_id")) or "run" for row in rows[1:])]
        return SessionDraft(
            [thread for run, name in zip(runs, names, strict=True) for thread in run.threads(name)]
        )
    if len(records) == 1:
        records = _gather(file, records[0], origins)
    state = next(filter(_is_state, records), {})
    threads = _Conversation(origins, state, [record for record in records if record is not state]).threads(
        "main"
    )
    return SessionDraft(
        threads, id=as_text(state.get("id")), project=as_text(dig(state, "workspace", "working_dir"))
    )


class _Conversation(History):
    def __init__(self, origins: Origins, state: Json, events: list[Json]) -> None:
        super().__init__()
        self.llm = as_object(dig(state, "agent", "llm"))
        named = [as_text(event.get("llm_response_id")) for event in events if event.get("llm_response_id")]
        services = as_object(
            first_of(as_object(state.get("stats")), "usage_to_metrics", "service_to_metrics")
        )
        self.services = {name: Billed(as_object(metrics), named) for name, metrics in services.items()}
        own = as_text(first_of(self.llm, "usage_id", "service_id"))
        self.billed = self.services.get(own) or next(iter(self.services.values()), Billed({}))
        self.response_id = ""
        self.clock: float | None = None
        for event in events:
            file = origins.file_at(event)
            with file.guard():
                if event["kind"] in _EVENTS:
                    self._event(event, as_text(event.get("id")) or str(len(self.entries)))
                elif event["kind"] == "ConversationErrorEvent":
                    self.error(as_text(event.get("detail")))
                elif event["kind"] not in _BOOKKEEPING:
                    file.skip(event["kind"])
                self.clock = as_time(event.get("timestamp")) or self.clock

    def threads(self, name: str) -> list[ThreadDraft]:
        main = self.finish()
        main.name = name
        main.stated_window = as_count(self.llm.get("max_input_tokens")) or self.billed.window or None
        threads = [main]
        for service, billed in self.services.items():
            label = "other calls" if billed is self.billed else service
            threads.append(billed.rest(label if name == "main" else f"{name}: {label}"))
        add_uncounted_cache_writes([call for thread in threads for call in thread.calls])
        return threads

    def _event(self, event: Json, key: str) -> None:
        kind = event["kind"]
        if kind == "SystemPromptEvent":
            tools = [tool_definition_block(tool) for tool in as_list(event.get("tools"))]
            texts = objects_in([event.get("system_prompt"), event.get("dynamic_context")])
            self.set_prefix(tools + content_blocks([{"type": "text"} | text for text in texts], "system"))
            self.add(key, [])  # A summary's offset counts this event too.
        elif kind == "Condensation":
            forgotten = set(map(as_text, as_list(event.get("forgotten_event_ids"))))
            is_billed = len(self.services) > 1 or bool(self.billed.calls and event.get("llm_response_id"))
            condense(self, event, forgotten, omits_call=not is_billed)
        elif kind in _RESULTS:
            self.add(
                key, cut(_result(event), as_count(self.llm.get("max_message_chars")) or DEFAULT_MAX_CHARS)
            )
        elif kind == "ActionEvent":
            message = event | {"role": "assistant", "content": event.get("thought")}
            self._reply(key, event, _blocks(message | {"tool_calls": [event.get("tool_call")]}))
        elif event["llm_message"].get("role") == "assistant":
            self._reply(key, event, _blocks(event["llm_message"]))
        else:
            said = _blocks(event["llm_message"])
            added = by_harness(content_blocks(event.get("extended_content"), "user"), Kind.MEMORY)
            self.add(key, (said if event.get("source") == "user" else by_harness(said)) + added)

    def _reply(self, key: str, event: Json, blocks: list[Block]) -> None:
        response_id = as_text(event.get("llm_response_id"))
        if response_id and response_id == self.response_id:
            self.thread.calls[-1].reply += blocks
        else:
            claims = (billed.claim(response_id) for billed in self.services.values() if response_id)
            call = self.billed.claim(response_id) or next(filter(None, claims), CallDraft(id=response_id))
            call.model = call.model or as_text(self.llm.get("model"))
            call.time = call.time or self.clock
            call.reply = list(blocks)
            self.call(call)
        self.response_id = response_id
        self.add(key, blocks)


def _is_event(record: Any) -> bool:
    return dig(record, "kind") in _EVENTS + _BOOKKEEPING and "source" in record


def _is_state(record: Any) -> bool:
    return dig(record, "agent", "llm") is not None and ("stats" in record or "confirmation_policy" in record)


def _row_state(row: Json) -> Json:
    """An evaluation's row has the events and one list of usage."""
    return {
        "agent": {"llm": dig(row, "metadata", "llm")},
        "stats": {"usage_to_metrics": {"": row.get("metrics")}},
    }


def _gather(file: LogFile, own: Json, origins: Origins) -> list[Json]:
    """The state and the events, whichever of them the user named. An upload may have lost its folders."""
    others = file.beside("events/event-*.json*") or file.beside("event-*.json*")
    if not _is_state(own):
        homes = {file.path.parent, file.path.parent.parent if file.path.parent.name == "events" else None}
        others += [state for home in homes if home for state in file.folder.glob(home, "base_state.json")]
    ordered = sorted([file, *others], key=lambda one: (len(one.path.name), one.path.name))
    return [record for one in ordered for record in ([own] if one is file else objects_in(origins.read(one)))]


def _blocks(message: Json) -> list[Block]:
    """An event has other fields under names that mean something in a message."""
    sent = ("role", "content", "tool_calls", "thinking_blocks", "reasoning_content")
    return message_blocks({key: message.get(key) for key in sent})


def _result(event: Json) -> list[Block]:
    seen = as_object(event.get("observation"))
    said = [seen.get(key) for key in ("content", "output", "error", "message")]
    content = next((value for value in said if value and value is not True), None)
    if not seen:
        content = first_of(event, "error", "rejection_reason")
    has_failed = not seen or bool(seen.get("error") or seen.get("is_error"))
    blocks = tool_result_blocks(content, event.get("tool_call_id"), event.get("tool_name"), has_failed)
    if "exit_code" in as_object(seen.get("metadata")):
        blocks[0] = replace(blocks[0], text=shell_output(blocks[0].text, seen["metadata"]))
    return blocks
