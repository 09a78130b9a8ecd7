"""Codex rollouts: Responses items in order, with usage and settings in records between them."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxviz.dialects.decoding import Json, as_count, as_json, as_object, as_text, as_time, dig
from ctxviz.dialects.replies import failure_note
from ctxviz.dialects.usage import make_usage
from ctxviz.model import Arrival, Block, Kind, SessionDraft, ThreadDraft
from ctxviz.providers import drops_thinking
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.readers.files import LogFile
from ctxviz.readers.formats.codex.calls import Calls, ParentsCopy
from ctxviz.readers.formats.codex.context import Harness, KeptItems, tool_names
from ctxviz.readers.inputs.framing import Bookmark

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_NOT_SENT = ("ghost_snapshot", "inter_agent_communication_metadata", "compaction_trigger")
_EARLY_MODEL = "codex-mini"
"""Stands for the model of the first rollouts, which name none."""
_ITEMS = ("message", "reasoning", "agent_message", "compaction")
_SPAWNS = ("collab_agent_spawn_end", "sub_agent_activity", "entered_review_mode")


def matches(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if record.get("type") in _ENVELOPES:
        return isinstance(record.get("payload"), dict)
    is_legacy_header = {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    return record.get("record_type") == "state" or (is_legacy_header and "instructions" in record)


def is_part(record: Any) -> bool:
    return bool(_parent_id(record))


def lineage(record: Any) -> tuple[str, str]:
    return as_text(dig(record, "payload", "id")), _parent_id(record)


def forked_from(record: Any) -> str:
    return as_text(dig(record, "payload", "forked_from_id"))


def read(file: LogFile) -> Iterator[SessionDraft]:
    rollouts = {file: _Rollout(file)}
    root = rollouts[file]
    while True:
        root.read()
        yield SessionDraft([root.thread, *_sub_agents(file, rollouts)], id=root.id, project=root.project)


class _Rollout:
    """One file's thread."""

    def __init__(self, file: LogFile) -> None:
        self.id = self.project = self.nickname = ""
        self.has_sub_agents = False
        self.spawned: dict[str, str] = {}
        """For a sub-agent's thread id, the id of the tool call that started it."""
        self._file = file
        self._builder = ThreadBuilder()
        self.thread = self._builder.thread
        self._calls, self._history = Calls(self._builder), KeptItems(self._builder)
        self._harness = Harness(self._builder, self._calls)
        self._copy: ParentsCopy | None = None
        self._time: float | None = None
        self._total: Any = None
        self._response_ids: set[str] = set()
        self._told_once: dict[tuple[int, int | None], bool] = {}
        """By its prompt and output, whether it was a record that told of a call. An event repeats it."""
        self._copied_thinking: list[Arrival] = []
        self._awaits_review = self._has_answered = False
        self._bookmark = Bookmark()

    def read(self) -> None:
        """Take in the records that are new."""
        self._file.each(self._add, bookmark=self._bookmark)
        self._builder.finish()

    def _add(self, record: Json) -> None:
        kind, payload = record.get("type"), record.get("payload")
        self._time = as_time(record.get("timestamp"))
        if payload is None:
            self._legacy(record)
            return
        if self._copy and self._copy.ends_at(as_object(payload).get("turn_id"), self._time):
            self._copy = None
        if kind == "response_item":
            self._item(payload)
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "turn_context":
            self._harness.set_turn(payload)
            self._history.limit_output(as_object(payload.get("truncation_policy")))
        elif kind == "session_meta":
            self._header(payload)
        elif kind == "compacted":
            self._compacted(payload)
        elif kind == "token_usage_record":
            self._usage_record(payload)
        elif kind == "world_state":
            self._harness.set_world(payload)
        elif kind not in _NOT_SENT:
            self._file.skip(kind)

    def _legacy(self, record: Json) -> None:
        if "type" in record:
            self._item(record)
        elif "id" in record:
            self.id = as_text(record["id"])
            self._calls.has_usage_events = False

    def _header(self, meta: Json) -> None:
        meta_id = as_text(meta.get("id"))
        if not self.id:
            self.id, self.project = meta_id, as_text(meta.get("cwd"))
            source = as_object(meta.get("source")).get("subagent")
            parts = (meta.get("agent_nickname"), meta.get("agent_role"), source)
            self.nickname = " ".join(part for part in parts if isinstance(part, str))
            self._copy = ParentsCopy(meta_id, self._time) if meta.get("forked_from_id") else None
        elif meta_id != self.id and not self.thread.calls:
            self._copy = self._copy or ParentsCopy(self.id, self._time)
            return
        self._harness.set_session(meta)

    def _item(self, item: Json) -> None:
        kind = as_text(item.get("type"))
        if kind not in _ITEMS and not kind.endswith(("_call", "_output")) and "role" not in item:
            if kind not in _NOT_SENT:
                self._file.skip(kind)
            return
        blocks = self._history.blocks(item)
        if not blocks:
            return
        if blocks[0].role != "assistant":
            self._input(item, blocks)
        elif self._awaits_review:
            # A review runs in another thread, and its verdict is pasted here as an assistant message.
            self._awaits_review = False
        elif not self._copy:
            self._calls.add_reply(blocks)
        if blocks[0].role in ("assistant", "tool"):
            self._has_answered = blocks[-1].kind is Kind.ASSISTANT
        arrivals = self._builder.append(blocks)
        if self._copy and blocks[0].kind is Kind.THINKING:
            self._copied_thinking.append(arrivals[0])

    def _input(self, item: Json, blocks: list[Block]) -> None:
        self._calls.ready_at = self._time
        if blocks[0].role == "tool":
            self._calls.add_result()
            if item.get("type") == "tool_search_output":
                self._builder.event("tools_loaded", ", ".join(tool_names(item.get("tools"))))
            elif blocks[0].text.startswith('{"agent_id"'):
                self._spawn(as_json(blocks[0].text).get("agent_id"), blocks[0].tool_id)
        elif item.get("role") == "user":
            self._calls.end_response()
            self._awaits_review = blocks[0].text.startswith("<user_action>")
            # A message that interrupts the work leaves the reasoning in place until the final answer.
            if self._has_answered and drops_thinking(self._calls.model or _EARLY_MODEL):
                self._builder.drop_thinking()

    def _spawn(self, thread_id: Any, tool_id: Any) -> None:
        self.has_sub_agents = True
        self.spawned.setdefault(as_text(thread_id), as_text(tool_id))

    def _event(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("token_count", "task_started"):
            info = as_object(event.get("info")) or event
            self.thread.stated_window = (
                as_count(info.get("model_context_window")) or self.thread.stated_window
            )
            self._usage(info)
        elif kind == "thread_rolled_back":
            self._calls.end_response()
            self._history.roll_back(as_count(event.get("num_turns")) or 0)
        elif kind == "thread_settings_applied":
            # These are all of the settings, so a tier that is not among them has ended.
            self._harness.set_thread(as_object(event.get("thread_settings")), is_whole=True)
        elif kind in ("error", "stream_error") and not self._copy:
            code = as_text(event.get("codex_error_info"))
            self._builder.event(*failure_note(as_text(event.get("message")), code))
        elif kind in _SPAWNS:
            thread_id = event.get("new_thread_id") or event.get("agent_thread_id")
            self._spawn(thread_id, event.get("call_id") or event.get("event_id"))

    def _usage(self, info: Json) -> None:
        """Events repeat, so only one that moves the running total is a call."""
        last = as_object(info.get("last_token_usage"))
        total = as_object(info.get("total_token_usage")) or last
        sums = (total.get("input_tokens"), total.get("output_tokens"))
        if not last or sums == self._total:
            return
        before, now = as_count(self._total and self._total[0]), as_count(sums[0])
        if before and now and not self._copy and not self._response_ids:
            missing = now - before - (as_count(last.get("input_tokens")) or 0)
            if missing > 0 and "total_token_usage" in info:
                self._file.warn(f"the running total has {missing:,} prompt tokens that no logged call has")
        self._total = sums
        self._count(last)

    def _usage_record(self, record: Json) -> None:
        """Newer versions write one for each response, even for a compaction, which no event tells of."""
        response_id = as_text(record.get("response_id"))
        if not response_id or response_id not in self._response_ids:
            self._response_ids.add(response_id)
            self._count(as_object(record.get("usage")), response_id, is_record=True)

    def _count(self, last: Json, response_id: str = "", *, is_record: bool = False) -> None:
        usage = make_usage(
            last.get("input_tokens"),
            last.get("cached_input_tokens"),
            last.get("cache_write_input_tokens"),
            last.get("output_tokens"),
            last.get("reasoning_output_tokens"),
        )
        if usage:
            sizes = usage.prompt, usage.output
            if self._told_once.pop(sizes, is_record) != is_record:
                self._calls.ready_at = self._time
                return
            self._told_once[sizes] = is_record
        if usage and not self._copy:
            self._calls.add_usage(usage, response_id)
            self._calls.ready_at = self._time
        elif usage and usage.reasoning:
            # The parent's calls are not this thread's, so nothing else will tell this size.
            tokens = usage.reasoning // max(len(self._copied_thinking), 1)
            for arrival in self._copied_thinking:
                arrival.block = replace(arrival.block, stated_tokens=tokens)
        self._copied_thinking = []

    def _compacted(self, payload: Json) -> None:
        self._calls.end_response()
        self._calls.ready_at = self._time
        if not self._copy:
            self._builder.event("compaction")
            # A summary that the log can show was written by a call that it shows too.
            is_counted = (as_text(payload.get("compaction_response_id")) or None) in self._response_ids
            if not payload.get("message") and not is_counted:
                self._builder.event("unlogged_summary_call")
        self._history.compact(payload)


def _parent_id(header: Any) -> str:
    meta = as_object(as_object(header).get("payload"))
    source = as_object(meta.get("source"))
    spawn = as_object(as_object(source.get("subagent")).get("thread_spawn"))
    return as_text(spawn.get("parent_thread_id") or meta.get("parent_thread_id"))


def _sub_agents(file: LogFile, rollouts: dict[LogFile, _Rollout]) -> list[ThreadDraft]:
    """A sub-agent's file is a whole rollout, so it joins its parent only when the user opened both."""
    root = rollouts[file]
    if not root.has_sub_agents:
        return []
    children: dict[str, list[LogFile]] = {}
    for other in file.beside("*.jsonl"):
        if other.is_requested and not other.is_used:
            children.setdefault(other.glance(_parent_id), []).append(other)
    children.pop("", None)
    family = [root]
    for parent in family:
        for other in children.pop(parent.id, []):
            child = rollouts[other] = rollouts.get(other) or _Rollout(other)
            child.read()
            child.thread.name, child.thread.role = child.nickname or "agent", "subagent"
            child.thread.spawned_by = parent.spawned.get(child.id, "")
            family.append(child)
    return [rollout.thread for rollout in family[1:]]
