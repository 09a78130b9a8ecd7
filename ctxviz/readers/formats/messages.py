"""Plain lists of messages in any provider's dialect, bare or inside a record."""

from itertools import groupby
from typing import Any

from ctxviz.dialects.annotations import annotated_blocks, is_message, stated_call
from ctxviz.dialects.decoding import Json, as_list, as_object, as_text, first_entry, objects_in
from ctxviz.dialects.replies import reply_call
from ctxviz.dialects.requests import load_deferred_tools, prefix_blocks
from ctxviz.model import CallDraft, SessionDraft, ThreadDraft
from ctxviz.readers.conversation import conversation_thread, is_reply
from ctxviz.readers.files import LogFile
from ctxviz.readers.formats import api_pairs, native

_LISTS = ("messages", "traj", "conversation", "history", "items", "input", "data", "contents")


def matches(record: Any) -> bool:
    return is_message(record) or bool(_conversations(record))


def read(file: LogFile) -> SessionDraft:
    conversations: list[Json] = []
    n_loose, others = 0, []
    for record in file.records():
        found = _conversations(record)
        conversations += found
        n_loose += not found and is_message(record)
        if not found and not is_message(record):
            others.append((file.line, as_object(record).get("type") or "not a conversation"))
    if n_loose and not conversations:
        return next(native.read(file))
    if len(conversations) > 1 and all(map(_is_unanswered_request, conversations)):
        return api_pairs.read(file)
    for line, kind in others:
        file.line = line
        file.skip(kind)
    if n_loose:
        file.warnings.append(f"{n_loose} messages outside any conversation, skipped")
    threads = [_thread(each, number, file) for number, each in enumerate(conversations, 1)]
    threads = [thread for thread in threads if thread.calls]
    for thread in threads[:1]:
        thread.name = "main"
    return SessionDraft(threads)


def _items(holder: Json) -> list[Any]:
    lists = (as_list(holder.get(key)) for key in _LISTS)
    return next((items for items in lists if any(map(is_message, items[:3]))), [])


def _conversations(record: Any) -> list[Json]:
    """Each as a record that holds its list."""
    if isinstance(record, dict):
        stored = objects_in(record.get("data"))
        return [record] if _items(record) else [each for each in stored if _items(each)]
    if _items({"messages": record}):
        return [{"messages": record}]
    if not _items(_holder(first_entry(record))):
        return []
    return [holder for holder in map(_holder, as_list(record)) if _items(holder)]


def _holder(value: Any) -> Json:
    return {"items": value} if isinstance(value, list) else as_object(value)


def _is_unanswered_request(holder: Json) -> bool:
    messages = objects_in(holder.get("messages"))
    return bool(messages) and "choices" not in holder and messages[-1].get("role") != "assistant"


def _thread(holder: Json, number: int, file: LogFile) -> ThreadDraft:
    items = _with_chunks_joined(objects_in(_items(holder)))
    if holder.get("object") == "list" and _is_newest_first(items):
        items.reverse()
    problems: list[str] = []
    messages = [annotated_blocks(item, problems) for item in items]
    file.warnings += dict.fromkeys(problems)
    load_deferred_tools(messages, holder.get("tools"))
    calls: dict[int, CallDraft] = {}
    for index, item in enumerate(items):
        if item.get("role") not in ("assistant", "model"):
            continue
        if call := stated_call(item):
            while index and "role" not in items[index - 1] and is_reply(messages[index - 1]):
                index -= 1
            calls[index] = call
        elif index and items[index - 1].get("role") in ("user", "tool"):
            calls[index] = CallDraft()  # even if either message is empty
    if "choices" in holder or isinstance(holder.get("output"), list):
        calls[len(messages)] = last = reply_call(holder)
        messages.append(last.reply)
    name = f"conversation {number}"
    if "task_id" in holder:
        name += f" (task {as_text(holder['task_id'])[:40]})"
    model = as_text(holder.get("model"))
    return conversation_thread(messages, prefix=prefix_blocks(holder), calls=calls, model=model, name=name)


def _with_chunks_joined(items: list[Json]) -> list[Json]:
    """A Gemini chat's history has a content for each chunk of a streamed reply."""
    joined: list[Json] = []
    for is_chunk, run in groupby(items, lambda item: item.get("role") == "model" and "parts" in item):
        if is_chunk:
            chunks = list(run)
            parts = [part for chunk in chunks for part in as_list(chunk["parts"])]
            joined.append(chunks[-1] | {"parts": parts})
        else:
            joined += run
    return joined


def _is_newest_first(items: list[Json]) -> bool:
    """The API lists a response's items in descending order unless asked otherwise."""
    paired = next((item for item in items if "call_id" in item), None)
    if paired:
        return as_text(paired.get("type")).endswith("_output")
    first, last = items[0].get("role"), items[-1].get("role")
    return first in ("assistant", "user") and (
        last in ("system", "developer") or (first == "assistant" and last == "user")
    )
