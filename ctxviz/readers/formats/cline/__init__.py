"""A task's folder from Cline, Roo Code or Kilo Code.

`api_conversation_history.json` has the messages, and `ui_messages.json`, the panel's entries, has the usage.
"""

from collections import defaultdict
from collections.abc import Iterable
from glob import escape
from typing import Any

from msgspec.structs import replace

from ctxviz.dialects.decoding import (
    Json,
    as_count,
    as_json,
    as_list,
    as_object,
    as_text,
    as_time,
    dig,
    first_entry,
    objects_in,
)
from ctxviz.dialects.usage import stated_cost
from ctxviz.model import CallDraft, Kind, Reason, SessionDraft
from ctxviz.readers.files import LogFile, Origins
from ctxviz.readers.formats.cline.messages import named_model, parts_of, reply_blocks, user_blocks
from ctxviz.readers.formats.cline.requests import (
    PanelRequest,
    Replies,
    is_reply,
    is_stand_in,
    message_usage,
    messages_shown,
    panel_requests,
)
from ctxviz.readers.history import History, KeyedMessage

_HISTORY, _PANEL = "api_conversation_history", "ui_messages"
_ONLY_TOTALS = {"deleted_api_reqs": "deleted requests", "subagent_usage": "sub-agents"}


def matches(record: Any) -> bool:
    first = objects_in(as_list(record)[:2] or [record])
    return is_part(record) or (any(map(_is_own_message, first)) and first[0].get("role") == "user")


def is_part(record: Any) -> bool:
    """Whether it is the panel's list of entries, or one of them."""
    return _is_panel_entry(as_object(first_entry(record)))


def read(file: LogFile) -> SessionDraft:
    files = [file]
    for name, other in ((_HISTORY, _PANEL), (_PANEL, _HISTORY)):
        if name in file.path.name:
            files += file.beside(escape(file.path.name.replace(name, other)))
    origins = Origins(file)
    lists = [items for each in files for items in _lists(origins.read(each))]
    entries = [entry for items in lists if is_part(items) for entry in items]
    histories = [items for items in lists if not is_part(items)]
    warnings = [
        f"the task has only totals for its {what}, which are not counted"
        for say, what in _ONLY_TOTALS.items()
        if any(entry.get("say") == say for entry in entries)
    ]
    requests = (entry for entry in entries if entry.get("say") == "api_req_started")
    if n_damaged := sum(not as_json(request.get("text")) for request in requests):
        warnings.append(f"the usage of {n_damaged} request(s) is damaged, so their sizes are estimated")
    if not histories:
        warnings.append(f"{_HISTORY}.json is missing, so only what the panel showed of the prompts is known")
    first, *others = histories or [messages_shown(entries)]
    tasks = [_Task(first, entries), *(_Task(messages, []) for messages in others)]
    project = tasks[0].take_notes(file) if file.path.stem in (_HISTORY, _PANEL) else ""
    for task in tasks:
        task.play(origins)
    return SessionDraft([task.finish() for task in tasks], project=project, warnings=warnings)


def _lists(records: list[Any]) -> list[list[Json]]:
    """Each of a file's arrays, and its loose records as one more."""
    return [items for items in map(objects_in, [*records, records]) if items]


def _is_panel_entry(item: Json) -> bool:
    return "ts" in item and item.get("type") in ("say", "ask") and item["type"] in item


def _is_own_message(message: Json) -> bool:
    if "role" not in message:
        return False
    texts = (as_text(dig(part, "text")) for part in parts_of(message))
    is_noted = "modelId" in as_object(message.get("modelInfo")) or "prompt" in as_object(
        dig(message, "metrics", "tokens")
    )
    return is_noted or any(text.startswith("<environment_details>") for text in texts)


def _items(files: list[LogFile]) -> list[Any]:
    return [item for file in files for record in file.records() for item in as_list(record) or [record]]


class _Task(History):
    """Each entry's id is its message's place in the history."""

    def __init__(self, messages: list[Json], entries: list[Json]) -> None:
        super().__init__()
        self._messages = messages
        self._replies = Replies(messages)
        self._requests = self._replies.assign(panel_requests(entries))
        self._stand_ins = self._stand_ins_by_reply(entries)
        self._replaced: defaultdict[str, list[int]] = defaultdict(list)
        for place, message in enumerate(messages):
            for key in ("condenseParent", "truncationParent"):
                if message.get(key):
                    self._replaced[as_text(message[key])].append(place)
        self._model = ""
        self._deleted_until = 0
        self._model_changes: list[tuple[float, str]] = []
        self._rewrites: list[tuple[float, int, int, str]] = []
        """The time, the message, the part and its new text. Both lists have the latest first."""

    def take_notes(self, file: LogFile) -> str:
        """Read the folder's small files. Returns the workspace, if they name it."""
        workspace = ""
        for note in objects_in(_items(file.beside("task_metadata.json") + file.beside("history_item.json"))):
            workspace = as_text(note.get("workspace")) or workspace
            for change in objects_in(note.get("model_usage")):
                self._model_changes.append((as_time(change.get("ts")) or 0, as_text(change.get("model_id"))))
        for other in file.beside("context_history.json"):
            with other.guard():
                for place, (_, parts) in (item for item in _items([other]) if item):
                    self._rewrites += [
                        (as_time(time) or 0, int(place), int(part), as_text(texts[0]))
                        for part, updates in parts
                        for time, _, texts, *_ in updates
                    ]
        self._model_changes.sort(reverse=True)
        self._rewrites.sort(reverse=True)
        return workspace

    def play(self, origins: Origins) -> None:
        tool_id = ""
        for place, message in enumerate(self._messages):
            file = origins.file_at(message)
            with file.guard():
                self._model = named_model(message) or self._model
                if is_reply(message):
                    tool_id = f"reply-{place}"
                    self._reply(place, message, tool_id)
                elif message.get("role") == "user" and not is_stand_in(message):
                    self.add(place, user_blocks(message, tool_id))
                elif message.get("type") == "reasoning":
                    self.add(place, reply_blocks(message, ""))
                elif not is_stand_in(message):
                    file.skip(message.get("role") or message.get("type"))
        for request in self._requests.get(len(self._messages), []):
            if request.usage:
                self.call(self._begin(request), infers_reply=False)

    def _reply(self, place: int, message: Json, tool_id: str) -> None:
        for stand_in in self._stand_ins.get(place, []):
            self._condense(stand_in)
        requests = self._requests.get(place, [])
        requests = [each for each in requests if each.usage] or requests[-1:]
        for request in requests[:-1]:
            self.call(self._begin(request), infers_reply=False)
        call = self._begin(requests[-1]) if requests else CallDraft(self._model)
        call.time = call.time or as_time(message.get("ts"))
        call.usage, call.reply = call.usage or message_usage(message), reply_blocks(message, tool_id)
        self.answer(place, call)

    def _begin(self, request: PanelRequest) -> CallDraft:
        """Cut the context as Cline did before the request."""
        time = request.time or 0
        while self._model_changes and self._model_changes[-1][0] <= time:
            self._model = self._model_changes.pop()[1]
        first, last = (as_count(end) or 0 for end in [*as_list(request.deleted_range), 0, 0][:2])
        if (stop := min(last + 1, len(self._messages))) > self._deleted_until and last:
            self._replace(range(max(first, self._deleted_until), stop), [])
            self._deleted_until = stop
        while self._rewrites and self._rewrites[-1][0] < time:
            self._rewrite_part(*self._rewrites.pop()[1:])
        model = as_text(dig(request.entry, "modelInfo", "modelId")) or self._model
        return CallDraft(model, request.time, request.usage, stated=stated_cost(request.counts.get("cost")))

    def _stand_ins_by_reply(self, entries: list[Json]) -> dict[int, list[int]]:
        """A stand-in is put before the messages that are kept, so only the panel tells when it came."""
        times = {}
        for entry in entries:
            note = as_object(entry.get("contextCondense") or entry.get("contextTruncation"))
            times[_stand_in_id(note) or as_text(note.get("summary"))] = as_time(entry.get("ts"))
        times.pop("", None)
        due, waiting = defaultdict(list), []
        for place, message in enumerate(self._messages):
            if is_stand_in(message):
                time = times.get(_stand_in_id(message) or as_text(message.get("content")))
                if reply := self._replies.first_since(time):
                    due[reply].append(place)
                else:
                    waiting.append(place)
            elif is_reply(message):
                due[place] += waiting
                waiting = []
        return due

    def _condense(self, place: int) -> None:
        message = self._messages[place]
        kind = Kind.SUMMARY if message.get("isSummary") else Kind.REMINDER
        blocks = [replace(block, kind=kind) for block in user_blocks(message, "") if block.text]
        # Earlier versions did not mark what a summary replaces: all before it but the task.
        earlier = (int(entry.id) for entry in self.entries[1:] if int(entry.id) < place)
        self._replace(
            self._replaced.get(_stand_in_id(message)) or earlier, [KeyedMessage(str(place), blocks)]
        )
        if kind is Kind.SUMMARY:
            self.event("unlogged_summary_call")

    def _replace(self, leaving: Iterable[int], stand_ins: list[KeyedMessage]) -> None:
        places = [at for place in leaving for at in self.places(place)]
        start = min(places, default=len(self.entries))
        self.restate(start, max(places, default=start - 1) + 1, stand_ins, Reason.COMPACTED)
        self.note_compaction()

    def _rewrite_part(self, place: int, part: int, text: str) -> None:
        """Cline puts a note in the place of a file that was read again later."""
        for at in self.places(place):
            message = self._messages[place]
            parts = parts_of(message)
            parts[part : part + 1] = [{"type": "text", "text": text}]
            tool_id = next((block.tool_id for block in self.entries[at].blocks if block.tool_id), "")
            blocks = (reply_blocks if is_reply(message) else user_blocks)(
                message | {"content": parts}, tool_id
            )
            self.restate(at, at + 1, [KeyedMessage(str(place), blocks)], Reason.MASKED)


def _stand_in_id(holder: Json) -> str:
    return as_text(holder.get("condenseId") or holder.get("truncationId"))
