"""What the store can tell without parsing a log. This loads neither numpy nor a reader, so it starts fast."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from msgspec import DecodeError, Raw, Struct, msgpack
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, or_, select, true

from ctxviz.analysis.overview import Overview, Since
from ctxviz.errors import CtxvizError, LogError
from ctxviz.store.database import Database, StoreError, rows_among
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.schema import IS_WAITING, chunks, notes, sessions, state
from ctxviz.store.stored_ledgers import StoredLedgers
from ctxviz.store.watching import Look, Watcher

if TYPE_CHECKING:
    from ctxviz.store.edits import EditedCopy

Note = TypeVar("Note")

_PASSING_TROUBLE = ("cannot be read", "memory", "try again")
"""A refusal with these words may not come again, even for the same file."""


@dataclass
class ImportReport:
    """Ids of sessions, and an error for each file that gave nothing."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    refused: list[CtxvizError] = field(default_factory=list)
    edited: list["EditedCopy"] = field(default_factory=list)
    """Logs of which the store still has another version. Each is in one of the first three lists too."""
    left_out: int = 0
    """How many logs were passed over because they were deleted earlier."""

    @property
    def ids(self) -> list[str]:
        return self.added + self.updated + self.unchanged

    def note_joined(self, ids: list[str]) -> None:
        """These sessions have become one, under the first id."""
        outcome = self.added if ids[0] in self.added else self.updated
        for listed in (self.added, self.updated, self.unchanged):
            listed[:] = [id for id in listed if id not in ids]
        outcome.append(ids[0])
        self.edited = [copy for copy in self.edited if copy.added.id not in ids]

    def extend(self, other: "ImportReport") -> None:
        for name, found in vars(other).items():
            vars(self)[name] += found

    def summary(self) -> str:
        outcomes = ("added", "updated", "unchanged", "refused")
        left_out = f", {self.left_out:,} left out as deleted earlier" * bool(self.left_out)
        return ", ".join(f"{len(getattr(self, name)):,} {name}" for name in outcomes) + left_out


class Reading(NamedTuple):
    """What some paths gave, and what on the disk that depends on."""

    looks: set[Look]
    report: ImportReport


class Imported(Struct):
    """A `Reading` as it is kept. It holds while the disk looks the same, and those sessions are stored."""

    looks: list[tuple[bytes, bytes, str]]
    """Each is a `Look`, with its names as the system has them, since they need not be Unicode."""
    sessions: list[tuple[str, str]]
    """The id and state of each."""
    refused: list[str]
    left_out: int

    @property
    def reading(self) -> Reading:
        """Of an import that finds nothing new."""
        looks = {Look(os.fsdecode(folder), os.fsdecode(start), mark) for folder, start, mark in self.looks}
        ids, refused = [id for id, _ in self.sessions], list[CtxvizError](map(LogError, self.refused))
        return Reading(looks, ImportReport(unchanged=ids, refused=refused, left_out=self.left_out))


class Glance:
    """The store at `url` or CTXVIZ_DB, opened with no cleaning. `Store` does more."""

    def __init__(self, url: str | None = None) -> None:
        self._database = Database(url)
        self.location = self._database.location
        """Where the store is, such as "the file /data/store.db". It never shows a password."""
        self._ledgers, self._asking = StoredLedgers(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.engine.dispose()

    def outdated(self) -> int:
        """How many sessions have figures that other code made. They show those until `rebuild`."""
        with self._database.reading() as connection:
            query = select(func.count()).select_from(sessions).where(self._is_outdated())
            return connection.execute(query).scalar_one()

    def is_empty(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(sessions.c.number).limit(1)) is None

    def needs_care(self) -> bool:
        """Whether a `Store` would have anything to clean, rebuild or give notice of."""
        if self._database.upgrade_failure:
            return True
        troubled = or_(self._is_outdated(), IS_WAITING, sessions.c.left_because + sessions.c.failure != "")
        with self._database.reading() as connection:
            is_any = connection.scalar(select(func.count()).where(troubled))
            return bool(is_any or connection.scalar(select(state.c.has_old_bytes)))

    def summary(self, by: str = "day", since: Since = None, zone: tzinfo | None = None) -> Overview:
        """Of every session. Days are those of `zone`, or else local ones."""
        with self._asking, self._database.reading() as connection:
            return self._ledgers.overview(connection, None, by, since, zone)

    def unchanged(
        self, paths: Sequence[Path], model: str | None, restore: Collection[Path] = ()
    ) -> ImportReport | None:
        """What importing the paths again would report, if nothing can have changed since the last time."""
        known = self._still_imported([paths], model, Watcher(), lambda _: bool(restore))
        return next((imported.reading.report for imported in known.values()), None)

    def contents(self) -> str:
        """Changes whenever a session comes, goes or changes, or the code that reads them does."""
        with self._database.reading() as connection:
            return _contents(connection)

    def keep(self, name: str, result: object, contents: str) -> None:
        """A result over all sessions, worked out from those `contents`. A read-only store does without."""
        with suppress(StoreError), self._database.writing() as (connection, _):
            if _contents(connection) == contents:
                _write_notes(connection, {name: (contents, result)})

    def kept(self, name: str, shape: type[Note]) -> Note | None:
        """That result, unless the contents have changed since, or it was kept in another shape."""
        with suppress(DecodeError), self._database.reading() as connection:
            if note := self._read_notes(connection, [name]).get(name):
                contents, result = msgpack.decode(note, type=tuple[str, Raw])
                return msgpack.decode(result, type=shape) if contents == _contents(connection) else None
        return None

    def _is_outdated(self) -> ColumnElement[bool]:
        return true() if self._database.upgrade_failure else sessions.c.fingerprint != fingerprint()

    def _read_notes(self, connection: Connection, keys: list[str]) -> dict[str, bytes]:
        if self._database.upgrade_failure:
            return {}
        return {row.key: row.data for row in rows_among(connection, select(notes), notes.c.key, keys)}

    def _still_imported(
        self,
        units: Iterable[Sequence[Path]],
        model: str | None,
        watcher: Watcher,
        restores: Callable[[Sequence[Path]], bool],
    ) -> dict[tuple[Path, ...], Imported]:
        keys = {_key_of(unit, model): tuple(unit) for unit in units}
        with self._database.reading() as connection:
            found = self._read_notes(connection, list(keys))
            states = _states(connection) if found else {}
        known = {}
        for key, note in found.items():
            code, encoded = msgpack.decode(note, type=tuple[str, Raw])
            # Another release may find other files, or read one that this refused.
            if code == fingerprint():
                imported = msgpack.decode(encoded, type=Imported)
                is_stored = all(states.get(id) == was for id, was in imported.sessions)
                if (
                    is_stored
                    and not (imported.left_out and restores(keys[key]))
                    and all(map(watcher.still_holds, imported.reading.looks))
                ):
                    known[keys[key]] = imported
        return known

    def _note_imported(self, readings: dict[tuple[Path, ...], Reading], model: str | None) -> None:
        with suppress(StoreError), self._database.writing() as (connection, _):
            states, found = _states(connection), {}
            for unit, (looks, report) in readings.items():
                ids, refused = report.ids, list(map(str, report.refused))
                is_passing = any(words in reason for reason in refused for words in _PASSING_TROUBLE)
                if all(look.mark for look in looks) and not is_passing:
                    encoded = [
                        (os.fsencode(folder), os.fsencode(start), mark) for folder, start, mark in looks
                    ]
                    stored = [(id, states.get(id, "gone")) for id in ids]
                    found[_key_of(unit, model)] = (
                        fingerprint(),
                        Imported(encoded, stored, refused, report.left_out),
                    )
            _write_notes(connection, found)


def _key_of(paths: Sequence[Path], model: str | None) -> str:
    return _hash([str(path.absolute()) for path in paths], model)


def _states(connection: Connection) -> dict[str, str]:
    """By id, of the sessions that could last be read. The size shows a stored copy that has lost a part."""
    size = func.sum(func.length(chunks.c.data))
    about = sessions.c.id, sessions.c.digest, sessions.c.assumed_model
    query = select(*about, size).join(chunks).where(sessions.c.failure == "").group_by(*about)
    return {id: f"{digest} {size} {model}" for id, digest, model, size in connection.execute(query)}


def _contents(connection: Connection) -> str:
    query = select(sessions.c.number, sessions.c.digest, sessions.c.assumed_model).order_by(sessions.c.number)
    return _hash(fingerprint(), list(map(tuple, connection.execute(query))))


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _write_notes(connection: Connection, by_key: Mapping[str, object]) -> None:
    if rows := [{"name": key, "data": msgpack.encode(note)} for key, note in by_key.items()]:
        connection.execute(delete(notes).where(notes.c.key == bindparam("name")), rows)
        connection.execute(insert(notes).values(key=bindparam("name")), rows)
