"""Amp's threads: one document, with messages close to Anthropic's and usage on each reply."""

from collections import Counter
from typing import Any
from urllib.parse import unquote

from ctxviz.dialects.content import as_part, content_blocks, tool_result_blocks
from ctxviz.dialects.decoding import Json, as_count, as_object, as_text, as_time, dig, first_of, objects_in
from ctxviz.dialects.usage import make_usage
from ctxviz.model import Block, CallDraft, SessionDraft, ThreadDraft
from ctxviz.readers.conversation import side_thread
from ctxviz.readers.files import LogFile
from ctxviz.readers.history import History


def matches(record: Any) -> bool:
    fields = as_object(record)
    return (
        as_text(fields.get("id")).startswith("T-")
        and isinstance(fields.get("messages"), list)
        and not fields.keys().isdisjoint(("v", "created", "usageLedger"))
    )


def read(file: LogFile) -> SessionDraft:
    session = SessionDraft([])

    def add(document: Json) -> None:
        session.threads += _threads(document, file)
        session.id = session.id or as_text(document.get("id"))
        session.title = session.title or as_text(document.get("title"))
        for tree in objects_in(dig(document, "env", "initial", "trees"))[:1]:
            session.project = unquote(as_text(tree.get("uri")).removeprefix("file://"))

    file.each(add)
    return session


def _threads(document: Json, file: LogFile) -> list[ThreadDraft]:
    """The conversation, and the calls that only the ledger lists."""
    history, time = History(), None
    ledger = objects_in(dig(document, "usageLedger", "events"))
    by_reply = {as_text(event["toMessageId"]): event for event in ledger if "toMessageId" in event}
    counted: Counter[object] = Counter()
    for message in objects_in(document["messages"]):
        role, parts = message.get("role"), objects_in(message.get("content"))
        if role == "assistant":
            billed = by_reply.get(as_text(message.get("messageId")), {})
            stated = as_object(message.get("usage")) or _ledger_usage(billed)
            call = _call(stated)
            call.reply = _blocks(message, role)
            call.stop_reason = as_text(dig(message, "state", "stopReason"))
            # Usage is stamped when a reply ends, so the request began nearer to the stamp before.
            call.time, time = time or call.time, call.time
            if call.reply or call.usage:
                history.answer("", call)
            counted[_identity(stated)] += 1
        elif role == "user":
            if not any(part.get("type") == "tool_result" for part in parts):
                history.begin_turn()
            history.add("", _blocks(message, role))
            time = as_time(dig(message, "meta", "sentAt")) or time
        else:
            file.skip(role)
    others = []
    for stated in map(_ledger_usage, ledger):
        counted[_identity(stated)] -= 1
        if counted[_identity(stated)] < 0 and (call := _call(stated)).usage:
            others.append(call)
    return [history.finish(), side_thread("other calls", others)]


def _ledger_usage(event: Json) -> Json:
    """A ledger's event, spelled as a message's usage is."""
    tokens = as_object(event.get("tokens"))
    return event | tokens | {"inputTokens": tokens.get("input"), "outputTokens": tokens.get("output")}


def _identity(usage: Json) -> int | None:
    """What tells that a ledger's event and a reply are one call, since not every event names its reply."""
    return as_count(usage.get("outputTokens"))


def _call(stated: Json) -> CallDraft:
    total = as_count(stated.get("totalInputTokens"))
    usage = make_usage(
        total or stated.get("inputTokens"),
        stated.get("cacheReadInputTokens"),
        stated.get("cacheCreationInputTokens"),
        stated.get("outputTokens"),
        cache_is_extra=not total,
    )
    return CallDraft(as_text(stated.get("model")), as_time(stated.get("timestamp")), usage)


def _blocks(message: Json, role: str) -> list[Block]:
    content = message.get("content")
    if not isinstance(content, list):
        return content_blocks(content, role)
    blocks = []
    for number, part in enumerate(content):
        if run := as_object(dig(part, "run")):
            output, has_failed = first_of(run, "result", "error", "reason"), run.get("status") == "error"
            blocks += as_part(tool_result_blocks(output, part.get("toolUseID"), is_error=has_failed), number)
        else:
            blocks += as_part(content_blocks([part], role), number)
    return blocks
