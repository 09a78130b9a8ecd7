"""A list of LangChain messages, alone or as the state of a LangGraph agent."""

from typing import Any

from ctxviz.dialects.decoding import Json, as_object, as_text, first_of, objects_in
from ctxviz.dialects.langchain import call_of, message_blocks, unwrap
from ctxviz.model import Block, CallDraft, SessionDraft
from ctxviz.readers.conversation import conversation_thread
from ctxviz.readers.files import LogFile, Origins


def matches(record: Any) -> bool:
    listed = _listed(record)
    if listed is not None:
        return any(_is_own(message) for message in listed[:5])
    return _is_own(record) and (record["type"] in ("human", "ai") or "lc" in record or "data" in record)


def read(file: LogFile) -> SessionDraft:
    lists: list[list[Json]] = []
    loose: list[Json] = []
    origins = Origins(file)
    for record in file.records():
        listed = _listed(record)
        origins.note(file, listed or [record])
        if listed is None:
            loose += objects_in([record])
        elif lists and listed[: len(lists[-1])] == lists[-1]:
            # A stream of states repeats the history on each line.
            lists[-1] = listed
        else:
            lists.append(listed)
    threads = []
    for number, listed in enumerate(filter(None, [loose, *lists]), 1):
        messages, calls = _parse(listed, origins)
        name = "main" if number == 1 else f"conversation {number}"
        threads.append(conversation_thread(messages, calls=calls, name=name))
    return SessionDraft(threads)


def _is_own(message: Any) -> bool:
    return unwrap(message) is not None and "role" not in message


def _listed(record: Any) -> list[Json] | None:
    state = as_object(record)
    state = as_object(first_of(state, "values", "channel_values", "output")) or state
    messages = record if isinstance(record, list) else state.get("messages")
    return objects_in(messages) if isinstance(messages, list) else None


def _parse(listed: list[Json], origins: Origins) -> tuple[list[list[Block]], dict[int, CallDraft]]:
    messages: list[list[Block]] = []
    calls: dict[int, CallDraft] = {}
    for message in listed:
        file = origins.file_at(message)
        fields = unwrap(message) or message
        if "role" not in fields:
            file.skip(as_text(message.get("type")))
            continue
        with file.guard():
            messages.append(message_blocks(fields))
            if fields["role"] == "assistant":
                calls[len(messages) - 1] = call_of(fields)
    return messages, calls
