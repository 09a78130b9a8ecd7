"""JSON as agents really write it, and values whose type a log cannot be trusted for."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_JSON_DEPTH = 500
"""JSON is always read to this depth. Beyond it, Python's recursion limit decides."""
MAX_TOKENS = 10**9
"""A count above this is damage."""

_ANY = msgspec.json.Decoder()
_OBJECT_START = re.compile(r"""[\s\[]*\{\s*["']""")
_SURROGATE_ESCAPES = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


def parse_json(
    text: str | bytes | bytearray,
    decoder: "msgspec.json.Decoder[Any]" = _ANY,
    on_bad_bytes: Callable[[], None] | None = None,
) -> Any:
    """Decode one JSON value, or raise ValueError."""
    try:
        try:
            return decoder.decode(text)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError) as error:
            value = reshape(_parse_leniently(text), decoder)
            if on_bad_bytes and "utf-8" in str(error).lower():
                on_bad_bytes()
            return value
    except RecursionError:
        raise ValueError(f"nested more than {MAX_JSON_DEPTH} levels deep") from None


def reshape(value: Any, decoder: "msgspec.json.Decoder[Any]") -> Any:
    """Plain JSON data as the decoder's type, or raise ValueError."""
    if decoder.type is Any:
        return value
    try:
        return msgspec.convert(value, decoder.type)
    except msgspec.ValidationError:
        # A Raw field can only be made from text.
        return decoder.decode(msgspec.json.encode(value))


def parse_if_json(value: Any) -> Any:
    """The object or array inside a string, where a field may hold either; anything else unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return parse_json(value)
        except ValueError:
            pass
    return value


def is_broken_json(value: Any) -> bool:
    """Whether it is a string that opens as an object, or a list of them, and does not parse."""
    return isinstance(value, str) and bool(_OBJECT_START.match(value)) and parse_if_json(value) is value


def as_text(value: Any) -> str:
    """A string as it is, bytes as base64, null as nothing, and anything else as compact JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return "" if value is None else msgspec.json.encode(value).decode()


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_json(value: Any) -> Json:
    """An object that may be written inside a string."""
    return as_object(parse_if_json(value))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def objects_in(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def first_entry(record: Any) -> Any:
    """The record, or its first item if it is an array of records."""
    return record[0] if isinstance(record, list) and record else record


def dig(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def first_of(fields: Json, *keys: str) -> Any:
    """The first of several spellings that is present and not null."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def as_count(value: Any) -> int | None:
    """A token count, or None for one that is missing, negative or not a number."""
    if type(value) is int:
        return value if 0 <= value <= MAX_TOKENS else None
    if isinstance(value, str) and value.isdecimal() and len(value) < 12:
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value <= MAX_TOKENS else None


def as_time(value: Any) -> float | None:
    """Seconds since the epoch, from ISO 8601 (UTC unless stated) or a number of s, ms, µs or ns."""
    if isinstance(value, str):
        if value.isdecimal() and len(value) < 21:
            return as_time(int(value))
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(value) not in (int, float) or not 0 < value < 1e20:
        return None
    while value > 1e11:
        value /= 1000
    return float(value)


def _parse_leniently(text: str | bytes | bytearray) -> Any:
    """JavaScript writes half an emoji when it cuts a string, Python writes NaN, and `cat` keeps BOMs."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    mended = _SURROGATE_ESCAPES.sub(lambda match: match[1] or r"\ufffd", data.decode("utf-8-sig", "replace"))
    return json.loads(mended, parse_constant=lambda _: None)
