"""Writes an agent's calls as they happen. `readers.formats.call_log` reads them, and has the layout."""

import json
import os
import threading
import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from ctxviz.dialects import bodies
from ctxviz.dialects.decoding import Json
from ctxviz.dialects.shapes import as_plain
from ctxviz.dialects.streams import response_body
from ctxviz.engine.policy import Policy
from ctxviz.model import CtxvizError
from ctxviz.readers.formats.call_log import REPEATED, VERSION

_encode = json.JSONEncoder(separators=(",", ":"), default=as_plain).encode
_encode_quickly = msgspec.json.Encoder(enc_hook=as_plain).encode


class _Listing(NamedTuple):
    """A list that the log holds, such as one request's messages."""

    number: int
    items: list[int]
    """Equal items have equal numbers."""


class CallLog:
    """A new log of an agent's calls, which only its owner can read. Several threads may write to it.

    - `path`: must not exist yet. Its folder is made if need be.
    - `policy`: the one that the agent runs under, so that a report can set its promise beside the bill.
    """

    def __init__(self, path: str | os.PathLike[str], policy: Policy | None = None) -> None:
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._file = open(path, "xb", buffering=0, opener=_private)  # noqa: SIM115
        except FileExistsError:
            raise CtxvizError(f"{path}: it exists, and a log never replaces a file; name another") from None
        self._lock = threading.Lock()
        self._listing_numbers = count()
        self._item_numbers: dict[tuple[str, bytes], int] = {}
        self._places: dict[int, tuple[_Listing, int]] = {}
        """Where each item last stood."""
        self._append({"ctxviz_calls": VERSION} | ({"policy": policy.to_toml()} if policy else {}))

    def write(
        self,
        request: Mapping[str, Any],
        response: Any,
        *,
        sent: Mapping[str, Any] | None = None,
        conversation: str = "",
        started: float | None = None,
        status: int | None = None,
    ) -> None:
        """Add one call. Only the fields that providers document for a prompt and a reply are kept.

        - `request`: the body as the agent made it, with its whole history, for Chat, Responses or Messages.
        - `response`: the body, the SDK's object, or a stream as its text or as a list of events.
        - `sent`: the body that the provider got, if a policy made it.
        - `conversation`: calls with the same name are one thread. Without it, their histories decide.
        - `started`: seconds since the epoch. The default is now.
        - `status`: the reply's HTTP status.
        """
        # The Responses API repeats the request's instructions and tools in each reply.
        reply = {k: v for k, v in response_body(as_plain(response)).items() if k not in REPEATED}
        about = {"time": started or time.time(), "conversation": conversation, "status": status}
        line: Json = {name: value for name, value in about.items() if value}
        with self._lock:
            try:
                line["request"] = self._body(request)
                if sent is not None:
                    line["sent"] = self._body(sent)
                self._append(line | {"response": bodies.reply(reply)})
            except BaseException:
                # Later lines must not refer to one that was never written.
                self._places.clear()
                raise

    def close(self) -> None:
        """Each call is in the file as soon as it is written, so this only frees the file."""
        with self._lock:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _body(self, request: Mapping[str, Any]) -> Json:
        settings = {name: value for name, value in request.items() if name not in REPEATED}
        stated = (name for name in REPEATED if request.get(name) is not None)
        lists = {name: self._listing(name, request[name]) for name in stated}
        return bodies.picked(as_plain(settings), bodies.REQUEST) | lists

    def _listing(self, field: str, value: Any) -> Json:
        """The field's new items, and references to earlier lists for the rest."""
        is_list = isinstance(value, list | tuple)
        items, known = value if is_list else [value], self._item_numbers
        numbers = [known.setdefault((field, _identity(item)), len(known)) for item in items]
        listing = _Listing(next(self._listing_numbers), numbers)
        parts: list[Json] = []
        earlier, at = _Listing(-1, []), 0
        for number, item in zip(numbers, items, strict=True):
            at += 1
            if earlier.items[at : at + 1] == [number]:
                parts[-1]["count"] += 1
            elif number in self._places:
                earlier, at = self._places[number]
                parts.append({"from": earlier.number, "start": at, "count": 1})
            else:
                earlier = _Listing(-1, [])
                parts.append({"new": bodies.REQUEST[field](json.loads(_encode(item)))})
        self._places.update((number, (listing, at)) for at, number in enumerate(numbers))
        return {"list" if is_list else "single": listing.number, "parts": parts}

    def _append(self, line: Json) -> None:
        data, end = memoryview(f"{_encode(line)}\n".encode()), self._file.tell()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError:
            # Half a line, as on a full disk, would spoil the next one too.
            self._file.truncate(self._file.seek(end))
            raise


def _identity(item: Any) -> bytes:
    """Every call asks for that of its whole history. The quick encoder refuses half a surrogate pair."""
    try:
        return _encode_quickly(item)
    except (UnicodeEncodeError, TypeError):
        return _encode(item).encode()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
