"""OpenHands before version 1: an array of events, alone or in each row of an evaluation's output."""

from bisect import bisect_left, insort
from typing import Any

from ctxviz.dialects.content import image_block, tool_call_block, tool_definition_block, tool_result_blocks
from ctxviz.dialects.decoding import Json, as_count, as_list, as_object, as_text, as_time, dig, objects_in
from ctxviz.dialects.harness import by_harness, harness_text
from ctxviz.dialects.markup import text_blocks
from ctxviz.dialects.replies import reply_call
from ctxviz.dialects.usage import add_uncounted_cache_writes
from ctxviz.model import Block, CallDraft, Kind, SessionDraft, ThreadDraft
from ctxviz.readers.files import LogFile, Origins
from ctxviz.readers.formats.openhands import DEFAULT_MAX_CHARS, Billed, condense, cut, shell_output
from ctxviz.readers.history import History

_SOURCES = ("user", "agent", "environment", None)
_BOOKKEEPING = {"null", "agent_state_changed", "change_agent_state", "condensation_request"}


def matches(record: Any) -> bool:
    events = _events(dig(record, "history")) or _events(record) or [as_object(record)]
    return any(map(_is_event, events[:5]))


def read(file: LogFile) -> SessionDraft:
    rows: list[Json] = []
    loose: list[Json] = []
    origins = Origins(file)
    for record in file.records():
        if "history" in as_object(record):
            rows.append({key: record.get(key) for key in ("history", "metrics", "metadata", "instance_id")})
            origins.note(file, _events(record["history"]))
        else:
            loose += (events := _events([record] if isinstance(record, dict) else record))
            origins.note(file, events)
    threads: list[ThreadDraft] = []
    for row in [{"history": loose}, *rows] if loose else rows:
        label = as_text(row.get("instance_id")) or f"run {len(threads) + 1}"
        threads += _Run(origins, row).threads(label if threads else "main")
    return SessionDraft(threads, id=as_text(rows[0].get("instance_id")) if len(rows) == 1 else "")


class _Run(History):
    def __init__(self, origins: Origins, row: Json) -> None:
        super().__init__()
        events = _events(row["history"])
        config = dig(row, "metadata", "llm_config")
        self.model = as_text(dig(config, "model"))
        self.max_chars = as_count(dig(config, "max_message_chars")) or DEFAULT_MAX_CHARS
        named = [as_text(response.get("id")) for response in map(_response, events) if response]
        self.billed = Billed(as_object(row.get("metrics")) or _running_metrics(events), named)
        self.seen: set[str] = set()
        self.numbered: list[tuple[int, str]] = []
        """The ids that no range has forgotten yet, in order. Each range tends to cover the earlier ones."""
        self.clock: float | None = None
        for event in events:
            file = origins.file_at(event)
            if event.get("source") not in _SOURCES:
                file.skip(f"source {event['source']}")
                continue
            with file.guard():
                self._event(event)
                self.clock = as_time(event.get("timestamp")) or self.clock

    def threads(self, name: str) -> list[ThreadDraft]:
        thread = self.finish()
        thread.name, thread.stated_window = name, self.billed.window or None
        rest = self.billed.rest("other calls" if name == "main" else f"{name}: other calls")
        add_uncounted_cache_writes(thread.calls + rest.calls)
        return [thread, rest]

    def _event(self, event: Json) -> None:
        key, args = as_text(event.get("id", len(self.entries))), as_object(event.get("args"))
        action = as_text(event.get("action"))
        if (action or as_text(event.get("observation"))) in _BOOKKEEPING or action == "recall":
            return
        insort(self.numbered, (as_count(key) or 0, key))
        if not action:
            self.add(key, self._observed(event))
        elif action == "system":
            tools = [tool_definition_block(tool) for tool in as_list(args.get("tools"))]
            self.set_prefix(tools + text_blocks(as_text(args.get("content")), "system"))
            self.add(key, [])  # A summary's offset counts this event too.
        elif action == "condensation":
            self._condense(args)
        elif event.get("source") == "agent":
            self._act(key, event, args)
        elif action == "message":
            images = [image_block(url, "user") for url in as_list(args.get("image_urls"))]
            self.add(key, text_blocks(as_text(args.get("content")), "user") + images)
        else:
            self.add(key, harness_text(args.get("command")))

    def _act(self, key: str, event: Json, args: Json) -> None:
        response = _response(event)
        call = reply_call(response)
        if call.id in self.seen:
            self.add(key, [])  # another of that reply's tool calls
            return
        if call.id:
            self.seen.add(call.id)
        billed = self.billed.claim(call.id) or CallDraft()
        call.usage, call.id = call.usage or billed.usage, call.id or billed.id
        call.stated = call.stated or billed.stated
        call.model = self.model = call.model or billed.model or self.model
        call.time = self.clock or as_time(event.get("timestamp"))
        call.reply = call.reply or _bare_reply(event, args)
        self.answer(key, call)

    def _observed(self, event: Json) -> list[Block]:
        kind, extras = event["observation"], as_object(event.get("extras"))
        if kind == "recall":
            return _recalled(extras)
        text = as_text(extras.get("formatted_output_and_error") or event.get("content"))
        if kind == "run":
            text = shell_output(text, extras.get("metadata") or extras)
        tool_id = dig(event, "tool_call_metadata", "tool_call_id")
        if not tool_id and event.get("cause") is None:
            return harness_text(text)
        has_failed = kind == "error" or event.get("success") is False
        blocks = tool_result_blocks(text, tool_id or f"action-{event['cause']}", is_error=has_failed)
        return cut(blocks, self.max_chars)

    def _condense(self, args: Json) -> None:
        listed = set(map(as_text, as_list(args.get("forgotten_event_ids"))))
        first, last = (as_count(args.get(f"forgotten_events_{end}_id")) for end in ("start", "end"))
        if first is not None and last is not None:
            in_range = slice(bisect_left(self.numbered, (first,)), bisect_left(self.numbered, (last + 1,)))
            listed.update(key for _, key in self.numbered[in_range])
            del self.numbered[in_range]
        is_billed = bool(args.get("summary")) and self.billed.pass_over() is not None
        condense(self, args, listed, omits_call=not is_billed)


def _is_event(event: Json) -> bool:
    return "source" in event and (
        {"action", "args"} <= event.keys() or {"observation", "extras"} <= event.keys()
    )


def _events(value: Any) -> list[Json]:
    """The earliest evaluations list (action, observation) pairs."""
    return [
        event for item in as_list(value) for event in objects_in(item if isinstance(item, list) else [item])
    ]


def _response(event: Json) -> Json:
    return as_object(dig(event, "tool_call_metadata", "model_response"))


def _running_metrics(events: list[Json]) -> Json:
    """Without a row's totals, each action may hold the calls so far."""
    usages = (usage for event in events for usage in objects_in(dig(event, "llm_metrics", "token_usages")))
    return {
        "token_usages": list({as_text(usage.get("response_id") or usage): usage for usage in usages}.values())
    }


def _bare_reply(event: Json, args: Json) -> list[Block]:
    """A reply whose response was not stored."""
    action = event["action"]
    if action == "message":
        return text_blocks(as_text(args.get("content")), "assistant")
    arguments = {name: value for name, value in args.items() if name != "thought" and value}
    call = tool_call_block(action, arguments, f"action-{event.get('id')}")
    return [*text_blocks(as_text(args.get("thought")), "assistant"), call]


def _recalled(extras: Json) -> list[Block]:
    blocks = by_harness(text_blocks(as_text(extras.get("repo_instructions")), "user"), Kind.INSTRUCTION_FILE)
    for key in ("additional_agent_instructions", "conversation_instructions"):
        blocks += harness_text(extras.get(key))
    for knowledge in objects_in(extras.get("microagent_knowledge")):
        blocks.append(
            Block(Kind.MEMORY, as_text(knowledge.get("content")), name=as_text(knowledge.get("name")))
        )
    return blocks
