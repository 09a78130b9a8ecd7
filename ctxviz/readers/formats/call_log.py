"""The log that `ctxviz record` and `CallLog` write: a header, then one call a line.

A call has the agent's `request`, the `response`, and under a policy the body that was `sent`. In a body,
each field that calls repeat is a numbered list, made of new items and of stretches of earlier lists:

    "messages": {"list": 7, "parts": [{"from": 4, "start": 0, "count": 12}, {"new": {"role": ...}}]}

A field that is no list, such as system text, has "single" in place of "list".
"""

from collections.abc import Iterator
from typing import Any

from ctxviz.dialects.decoding import Json, as_object, as_text, as_time, first_entry
from ctxviz.dialects.requests import Exchange, UnreadableRequest, read_exchange
from ctxviz.model import LogError, SessionDraft
from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.framing import Bookmark
from ctxviz.readers.traffic.threads import Capture

VERSION = 1
REPEATED = ("tools", "functions", "system", "instructions", "messages", "input", "contents")


def matches(record: Any) -> bool:
    return "ctxviz_calls" in as_object(first_entry(record))


def read(file: LogFile) -> Iterator[SessionDraft]:
    header = as_object(first_entry(file.first_record()))
    if (version := header.get("ctxviz_calls", VERSION)) != VERSION:
        raise LogError(f"{file.content.label}: line 1: format {version!a} needs a newer ctxviz")
    lists: dict[int, list[Any]] = {}
    capture, bookmark = Capture(), Bookmark()
    while True:
        session = capture.read(file, lambda line: _exchange(line, lists, file), bookmark=bookmark).session()
        for thread in session.threads:
            thread.policy = as_text(header.get("policy"))
        yield session


def _exchange(line: Json, lists: dict[int, list[Any]], file: LogFile) -> Exchange | None:
    if "request" not in line:
        if not matches(line):
            file.skip(line.get("type") or "not a call")
        return None
    asked, sent = (
        read_exchange(
            _body(line[side], lists),
            line.get("response"),
            time=as_time(line.get("time")),
            status=line.get("status"),
        )
        if side in line
        else None
        for side in ("request", "sent")
    )
    if asked is None:
        raise UnreadableRequest
    asked.thread = asked.agent = as_text(line.get("conversation"))
    asked.sent = sent
    return asked


def _body(written: Json, lists: dict[int, list[Any]]) -> Json:
    return {name: _field(value, lists) if name in REPEATED else value for name, value in written.items()}


def _field(written: Json, lists: dict[int, list[Any]]) -> Any:
    items = []
    for part in written["parts"]:
        if "new" in part:
            items.append(part["new"])
        elif part["from"] in lists:
            items += lists[part["from"]][part["start"] : part["start"] + part["count"]]
        else:
            raise UnreadableRequest
    lists[written["list" if "list" in written else "single"]] = items
    return items if "list" in written else items[0]
