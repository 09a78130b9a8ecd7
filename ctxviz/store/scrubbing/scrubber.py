"""A log's files, a record at a time, with only what their format's rule keeps.

In what a rule keeps whole, such as a transcript, fields named like HTTP headers and keys are removed too.
What a model read or wrote is never touched.
"""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import IO, Any

import msgspec
import re2

from ctxviz.dialects.bodies import Rule, whole
from ctxviz.dialects.decoding import as_text, parse_if_json, parse_json
from ctxviz.model import Session
from ctxviz.readers.files import DAMAGE
from ctxviz.readers.inputs.framing import Piece, pieces
from ctxviz.store.scrubbing.formats import RULES
from ctxviz.store.scrubbing.transcripts import PARTS_HINT, transcript

_NAMES = (
    r"[\w.-]{0,60}(?:headers|headers_?text|cookies?|authorization|api[_-]?key|(?:access|refresh|auth)_?token)"
    r"|querystring|[\w.]{0,60}(?:request|response)[._]headers?\.[\w.-]{1,80}"
)
_SECRET_IN_URL = r'(?<=://)[^/?#@:"\s]+:[^/?#@"\s]+@|(?<=[?&])[\w-]*(?:key|token|signature)=[^&#"]*'
_is_private_name = lru_cache(4096)(re.compile(_NAMES, re.IGNORECASE).fullmatch)
_HINTS = (b"header", b"cookie", b"authorization", b'key"', b"key\\", b"key=", b'token"', b"token\\")
_URL_HINTS = (b"querystring", b"token=", b"signature=")
_URL_NAME = re.compile(r"(?:.*[._])?(?:url|uri|path|target|api_base|endpoint)|url\.(?:full|query)", re.I)
_IN_URL = re.compile(_SECRET_IN_URL, re.IGNORECASE)
_CONVERSATION = frozenset(
    {"messages", "contents", "tools", "functions", "tool_calls", "input_schema", "choices", "candidates"}
)
"""Fields that are left alone: inside them, a name such as "headers" is a tool's argument."""
_WORD = re.compile(r"[A-Za-z0-9_-]+")
_CHECKER = msgspec.json.Decoder(msgspec.Raw)
_STRING_OR_DIGIT = re.compile(r'"((?:[^"\\]|\\.?)*+)("?)|[1-9]', re.DOTALL)
_CUT_OFF = b'{"'
"""Stored for a cut-off record. Nearly any record starts so, so the finished log continues this one."""
_EMPTIED = {"removed": True}


class Scrubber:
    def __init__(self, session: Session) -> None:
        self.n_removed = 0
        self._session = session
        self._texts_by_name: dict[str, list[str]] = {}

    def scrub(self, stream: IO[bytes]) -> Iterator[bytes | bytearray]:
        """The file as UTF-8. Only a record that loses something is written anew."""
        rule, line = RULES[self._session.format](), 1
        for piece in pieces(stream):
            gap, kept = b"\n" * (piece.line - line), self._record(piece, rule)
            yield from (gap, kept)
            line += len(gap) + kept.count(b"\n")

    def _record(self, piece: Piece, rule: Rule) -> bytes | bytearray:
        text = piece.text
        may_be_private, may_have_parts = _hints_in(text)
        if not may_be_private and _needs_no_parsing(piece, rule, may_have_parts):
            return text
        before, ending = self.n_removed, b"\n" if text.endswith(b"\n") else b""
        try:
            record = parse_json(text)
        except ValueError as error:
            self.n_removed += 1
            return _stand_in(text, error) + ending
        try:
            kept = rule(record)
            self.n_removed += kept != record
            kept = self._clean(kept) if may_be_private else kept
        except DAMAGE:
            self.n_removed, kept = self.n_removed + 1, _EMPTIED
        if self.n_removed == before:
            return text
        encoded = msgspec.json.encode(kept or _EMPTIED)
        return (msgspec.json.format(encoded, indent=1) if b"\n" in text.strip() else encoded) + ending

    def _clean(self, value: Any) -> Any:
        """Containers are changed in place."""
        if isinstance(value, dict):
            self._clean_fields(value)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                value[index] = self._clean(item)
        elif isinstance(value, str) and value[:1] in "{[" and _hints_in(value.encode())[0]:
            return self._clean_embedded(value)
        return value

    def _clean_fields(self, fields: dict[str, Any]) -> None:
        # OpenTelemetry lists an attribute's name beside its value.
        label = fields.get("key") if isinstance(fields.get("key"), str) else None
        for key, value in list(fields.items()):
            name = label if label and key == "value" else key
            if _is_private_name(name) and value and not self._was_in_a_prompt(name, value):
                self.n_removed += 1
                del fields[key]
            elif _URL_NAME.fullmatch(name):
                fields[key] = self._clean_url(name, value)
            elif name not in _CONVERSATION:
                fields[key] = self._clean(value)

    def _clean_url(self, name: str, value: Any) -> Any:
        if isinstance(value, dict) and "stringValue" in value:
            return {"stringValue": self._clean_url(name, value["stringValue"])}
        if not isinstance(value, str):
            return self._clean(value)
        if not _IN_URL.search(value) or self._was_in_a_prompt("", value):
            return value
        self.n_removed += 1
        return _IN_URL.sub("", value)

    def _clean_embedded(self, text: str) -> str:
        """Traces keep a client's options as JSON inside a string."""
        before, value = self.n_removed, parse_if_json(text)
        if value is not text:
            self._clean(value)
        return text if self.n_removed == before else as_text(value)

    def _was_in_a_prompt(self, name: str, value: Any) -> bool:
        """Whether the model saw this field. Words are compared, since escaping does not change them."""
        if name not in self._texts_by_name:
            self._texts_by_name[name] = [text for text in _texts(self._session) if name in text]
        texts = self._texts_by_name[name]
        for word in _words(value):
            texts = [text for text in texts if word in text]
            if not texts:
                break
        return bool(texts)


def has_only_listed_fields(stream: IO[bytes], format: str) -> bool:
    """Whether the format's rule keeps all of the file. Unlike scrubbing, this needs no parsed session."""
    rule = RULES[format]()
    try:
        doubtful = (p for p in pieces(stream) if not _needs_no_parsing(p, rule, _hints_in(p.text)[1]))
        return all(rule(record) == record for record in (parse_json(p.text) for p in doubtful))
    except (ValueError, *DAMAGE):
        return False


def _needs_no_parsing(piece: Piece, rule: Rule, may_have_parts: bool) -> bool:
    is_kept = rule is whole or (rule is transcript and not may_have_parts)
    return is_kept and (piece.value is not msgspec.UNSET or _is_json(piece.text))


def _hints_in(text: bytes | bytearray) -> tuple[bool, bool]:
    """Whether it may have a private field, and whether it may have a part that `transcript` has rules for."""
    found = _hint_patterns().Match(text) or ()
    return 0 in found, 1 in found


@cache
def _hint_patterns() -> Any:
    """RE2 looks for all the words in one pass, five times as fast as Python."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    patterns.Add(b"(?i)" + b"|".join(map(re.escape, (*_HINTS, *_URL_HINTS))))
    patterns.Add(PARTS_HINT.encode())
    patterns.Compile()
    return patterns


def _is_json(text: bytes | bytearray) -> bool:
    try:
        return bool(_CHECKER.decode(text))
    except (ValueError, RecursionError):
        return False


def _stand_in(damaged: bytes | bytearray, error: ValueError) -> bytes:
    """Filler that fails to parse where the damaged record did. No rule can judge that record's text."""
    if not isinstance(error, json.JSONDecodeError):
        return _CUT_OFF
    text, position = error.doc.rstrip(), error.pos
    if position >= len(text) or error.msg.startswith("Unterminated"):
        return _blanked(text).encode() if "\n" in text else _CUT_OFF
    culprit = text[position] if text[position] in '{}[]":,\\\t\n\0' else "x"
    n_more_lines = text.count("\n", position + 1)
    closing = "\n" * n_more_lines + "}" * bool(n_more_lines)
    return f"{_blanked(text[:position])}{culprit}x{closing}".encode()


def _blanked(valid_start: str) -> str:
    return _STRING_OR_DIGIT.sub(
        lambda found: "1" if found[1] is None else f'"{"x" * len(found[1])}{found[2]}', valid_start
    )


def _texts(session: Session) -> set[str]:
    sent = {span.block.text for thread in session.threads for span in thread.spans}
    return sent | {block.text for thread in session.threads for call in thread.calls for block in call.reply}


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _WORD.findall(value)
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _words(item)
