"""Which format a file is in, and which files in a folder start a session."""

import glob
from codecs import BOM_UTF8
from contextlib import suppress
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ctxviz.dialects.decoding import as_list, as_text, dig
from ctxviz.errors import SUPPORTED
from ctxviz.model import LogError
from ctxviz.readers.files import DAMAGE, LogFile
from ctxviz.readers.formats import FINDS_ITS_PARTS, FOLDER_FILES, FOLDER_FORMATS, FORMATS
from ctxviz.readers.inputs.containers import is_container
from ctxviz.readers.inputs.sources import Disk
from ctxviz.readers.misreads import other_encoding, unread_format

CHEAP_BYTES = 1 << 20
"""A larger document is not parsed merely to learn what it is."""

_import_once = cache(import_module)
_RECORDS_TO_TRY = 1000
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".har", ".traj"}
_UNPACK_IT = "unpack it first"
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Office file, not named .zip",
    b"SQLite format": "an SQLite database of an unknown agent, or one that is packed or not named .db",
    b"\x37\x7f\x06": "SQLite's write-ahead log, which is read only together with its database",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x28\xb5\x2f\xfd": f"packed twice; {_UNPACK_IT}",
    b"\x1f\x8b": f"packed twice; {_UNPACK_IT}",
    b"\xfd7zXZ": f"packed with xz; {_UNPACK_IT}",
    b"BZh9": f"packed with bzip2; {_UNPACK_IT}",
    b"PAR1": "a Parquet file",
}


class NotALog(LogError):
    """A file that nobody would expect to be read, if it merely shares a folder with logs."""

    def __init__(self, message: str) -> None:
        super().__init__(message if message.endswith(SUPPORTED) else f"{message}. {SUPPORTED}")


class Unsupported(NotALog):
    """JSON of an unknown format, or an archive that is not opened. It may hold a log, so it is named."""

    def briefly(self) -> LogError:
        return LogError(str(self).removesuffix(f". {SUPPORTED}"))


class Format(NamedTuple):
    name: str
    reader: ModuleType
    is_part: bool
    session_id: str
    """As the record that showed the format states it."""
    parent_id: str = ""
    """The `session_id` of the file that a part belongs to, where that differs from its own."""


def detect(file: LogFile) -> Format:
    """The format of the first record that any reader knows. Raises LogError if there is none."""
    label = file.content.label
    if found := _obviously_not_json(file):
        raise (Unsupported if found.endswith(_UNPACK_IT) else NotALog)(f"{label}: {found}")
    first: list[Any] = []
    for record in file.peek(_RECORDS_TO_TRY):
        if known := _format_of(record, file):
            return known
        for item in as_list(record)[1:_RECORDS_TO_TRY]:
            if known := _format_of(item, file):
                file.is_array = True
                return known
        first = first or [record]
    file.forget()
    if file.failure:
        raise file.failure
    if file.content.is_cut_off and not first:
        raise LogError(f"{label}: the {file.content.packing} stream is cut off before the first whole record")
    damage = LogError if file.path.suffix.lower() in JSON_SUFFIXES else NotALog
    if file.warnings and _start(file).lstrip()[:1] in (b"{", b"[") and not (first and _is_record(first[0])):
        raise damage(f"{label}: {other_encoding(file) or file.warnings[0].removesuffix(', skipped')}")
    if first and (_is_record(first[0]) or not file.warnings):
        raise (Unsupported if _is_record(first[0]) else NotALog)(
            f"{label}: unknown format: found {_describe(first[0])}"
        )
    if file.warnings:
        raise damage(f"{label}: {file.warnings[0].partition(':')[0]}: text that is not JSON. {SUPPORTED}")
    raise NotALog(f"{label}: the file is empty")


class Survey(NamedTuple):
    logs: list[Path]
    unreadable: list[Path]
    """Unsupported files and closed folders. `read_paths` gives the reason for each."""


def find_logs(folder: str | PathLike[str]) -> list[Path]:
    """Paths under a folder, each of which `read_paths` can read alone.

    A sub-agent's file is left out if its session's main file is there. A folder is listed in place
    of files that must be read together, as a rollout and its parent must. Zips, damaged logs and
    documents of over a megabyte are listed unread, so reading one may still give a refusal.
    """
    return survey(folder).logs


def survey(folder: str | PathLike[str]) -> Survey:
    """What `find_logs` lists, and what else a user must hear of."""
    disk = Disk()
    unsupported: list[Path] = []
    entries: dict[Path, None] = {}
    parts: dict[Path, str] = {}
    sessions: set[tuple[Path, str]] = set()
    parents: set[tuple[Path, str]] = set()
    for file, path in disk.walk(Path(folder)):
        if path.name in FOLDER_FILES:
            entries[path.parent] = None
        if path.parent in entries:
            continue
        try:
            found = None if is_container(file, path) or _is_large_document(file) else detect(file)
        except NotALog as error:
            unsupported += [path] if isinstance(error, Unsupported) and not _describes_a_log(file) else []
            continue
        except LogError:
            found = None
        file.forget()
        if found and found.is_part and found.name in FINDS_ITS_PARTS:
            parts[path] = found.session_id
        elif found and ((found.is_part and not found.parent_id) or found.name in FOLDER_FORMATS):
            entries[path.parent] = None
        else:
            entries[path] = None
            sessions |= {(path.parent, file.path.stem), (path.parent, found.session_id if found else "")}
            parents |= {(path.parent, found.parent_id)} if found and found.parent_id else set()
    entries |= {folder: None for folder, _ in sorted(parents & sessions)}
    for path, session_id in parts.items():
        owners = {
            (path.parent, session_id or path.name),
            *((up.parent, up.name) for up in path.parents if up.name),
        }
        if sessions.isdisjoint(owners):
            entries[path] = None
    logs, unreadable = (
        [path for path in paths if entries.keys().isdisjoint(path.parents)]
        for paths in (entries, unsupported + disk.unlisted)
    )
    return Survey(logs, unreadable)


def _format_of(record: Any, file: LogFile) -> Format | None:
    """An array's first item is tried with it, or a general reader would take a specific format's array."""
    if not file.is_stored and (refusal := unread_format(record)):
        file.forget()
        raise LogError(f"{file.content.label}: {refusal}")
    candidates = [record, *as_list(record)[:1]]
    for name, module in FORMATS.items():
        reader = _import_once(module)
        for candidate in candidates:
            with suppress(*DAMAGE):
                if reader.matches(candidate):
                    file.is_array = candidate is not record
                    return _described(name, reader, candidate)
    return None


def _described(name: str, reader: ModuleType, record: Any) -> Format:
    is_part = hasattr(reader, "is_part") and reader.is_part(record)
    if hasattr(reader, "lineage"):
        return Format(name, reader, is_part, *reader.lineage(record))
    return Format(name, reader, is_part, as_text(dig(record, "sessionId")))


def _start(file: LogFile) -> bytes:
    with file.open() as stream:
        return stream.read(4096).removeprefix(BOM_UTF8)


def _obviously_not_json(file: LogFile) -> str:
    start = _start(file)
    for signature, description in _SIGNATURES.items():
        if start.startswith(signature):
            return description
    if start[257:262] == b"ustar":
        return f"a tar archive; {_UNPACK_IT}"
    # Zeros alone prove nothing: UTF-16 has them, and a crash leaves them in a log.
    n_controls = sum(map(start.count, range(1, 9)))
    is_binary = n_controls > len(start) / 100 and b'":' not in start.replace(b"\0", b"")
    return "binary data, not text" if is_binary else ""


def _is_record(value: Any) -> bool:
    return isinstance(value, dict | list)


def _describe(value: Any) -> str:
    if isinstance(value, list):
        inner = next((item for item in value if isinstance(item, dict)), None)
        if inner is not None:
            return f"a JSON array that holds {_describe(inner)}"
        return "a JSON array with no objects" if value else "an empty JSON array"
    if not isinstance(value, dict):
        return "a single JSON value"
    keys = ", ".join(ascii(key[:24]) for key in list(value)[:6])
    return f"a JSON object with the keys {keys}" if keys else "an empty JSON object"


def _describes_a_log(file: LogFile) -> bool:
    """Claude Code's note on a sub-agent, which is read with that agent's log."""
    stem = file.path.name.removesuffix(".meta.json")
    return stem != file.path.name and bool(file.beside(f"{glob.escape(stem)}.jsonl"))


def _is_large_document(file: LogFile) -> bool:
    with file.open() as stream:
        first = stream.readline(CHEAP_BYTES).removeprefix(BOM_UTF8).strip()
        if first[:1] not in (b"{", b"[") or (first.endswith(b"}") and len(first) < CHEAP_BYTES - 4):
            return False
        return len(first) + len(stream.read(CHEAP_BYTES)) >= CHEAP_BYTES
