"""Adding, replacing, reading back and erasing a session's rows, within one transaction."""

from collections import Counter
from itertools import groupby
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Table, delete, insert, or_, select, update

from ctxviz.model.index import stable_hash
from ctxviz.store.database import rows_among
from ctxviz.store.figures import Figures
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.kin import insert_ties, was_deleted
from ctxviz.store.packing import PackedFile, PackedLog, base_name, continues, is_intact, starts_with
from ctxviz.store.preparing import Prepared, derive
from ctxviz.store.schema import calls, chunks, details, kin, ledgers, notes, records, sessions, state

CHUNK_BYTES = 4 << 20
"""Neither database takes a value of more than a gigabyte, and both copy it several times."""
ID_LENGTH = 12
_KEYS_PER_STATEMENT = 500
MOST_OF_ONE_ORIGIN = 3
"""Each is compared in full, so comparing all would make importing many logs of one name quadratic."""
_SQLITE_PAGE_BYTES = 4096


class Added(NamedTuple):
    id: str
    status: Literal["added", "updated", "unchanged", "left_out"]
    """A log that was left out, since it was deleted earlier, has no id."""


def save(connection: Connection, revision: int, prepared: Prepared, restore: bool = True) -> Added:
    """Add the log, unless the store has it. It takes the place of an earlier state of itself.

    Without `restore`, a log that was deleted stays out.
    """
    same = connection.execute(select(sessions).where(sessions.c.digest == prepared.log.digest)).first()
    earlier, is_continuation = None, False
    for row in [same] if same else _other_lengths(connection, prepared):
        stored = read_log(connection, row)
        relation = "same" if same else _relation(connection, row, stored, prepared)
        if relation == "same" and not is_intact(stored):
            return _insert(connection, revision, prepared, in_place_of=row)
        if relation in ("same", "within"):
            if prepared.log.assumed_model in ("", stored.assumed_model) or not is_intact(stored):
                return Added(row.id, "unchanged")
            again = derive(stored._replace(assumed_model=prepared.log.assumed_model))
            added = _insert(connection, revision, again, in_place_of=row)
            # The stored files went back in, so they are no cleaner than before.
            as_before = update(sessions).values(is_clean=row.is_clean, left_because=row.left_because)
            connection.execute(as_before.where(sessions.c.number == row.number))
            return added
        earlier = earlier or (row if relation == "grown" else None)
        is_continuation |= bool(relation)
    if was_deleted(connection, prepared, is_continuation=is_continuation):
        if not restore:
            return Added("", "left_out")
        # They may say that its file is to be left out.
        connection.execute(delete(notes))
    return _insert(connection, revision, prepared, in_place_of=earlier)


def replace(connection: Connection, revision: int, prepared: Prepared, ids: list[str]) -> Added:
    """Keep the log in place of those sessions, under the id of the first that is still there."""
    rows = {row.id: row for row in connection.execute(select(sessions).where(sessions.c.id.in_(ids)))}
    first = next((rows[id] for id in ids if id in rows), None)
    if first is None:
        return save(connection, revision, prepared)
    gone = or_(sessions.c.id.in_(ids), sessions.c.digest == prepared.log.digest)
    for number in connection.scalars(select(sessions.c.number).where(gone)).all():
        remove(connection, number)
    return _insert(connection, revision, prepared, in_place_of=first)


def replace_derived(connection: Connection, revision: int, number: int, prepared: Prepared) -> None:
    delete_from(connection, number, details, ledgers, calls, kin)
    connection.execute(update(sessions).where(sessions.c.number == number), _derived(prepared, revision))
    _insert_figures(connection, revision, number, prepared.figures)
    insert_ties(connection, number, prepared.ties)
    replace_record(connection, number, prepared.record, prepared.fingerprint)


def replace_record(connection: Connection, number: int, record: bytes, made_by: str) -> None:
    delete_from(connection, number, records)
    _insert_in_chunks(connection, records, {"session": number, "fingerprint": made_by}, record)


def insert_files(connection: Connection, number: int, log: PackedLog) -> None:
    for index, file in enumerate(log.files):
        _insert_in_chunks(
            connection, chunks, {"session": number, "file": index, "name": file.name}, file.data
        )


def delete_from(connection: Connection, number: int, *tables: Table) -> None:
    for table in tables:
        connection.execute(delete(table).where(table.c.session == number))


def remove(connection: Connection, number: int) -> None:
    delete_from(connection, number, details, ledgers, calls, kin, records, chunks)
    connection.execute(delete(sessions).where(sessions.c.number == number))


def erase_traces(connection: Connection) -> None:
    """Leave nothing of removed sessions in an SQLite file, without VACUUM's copy of the whole store.

    `secure_delete` zeroes a row and its overflow pages, but not the copies that stay behind when rows move
    between pages. So padding keeps logs, records and ledgers wholly in overflow pages, and the small tables
    with text are written anew here.
    """
    # Notes may name any session's files, and advice may quote it.
    connection.execute(delete(notes))
    if connection.dialect.name != "sqlite":
        return
    for table in (sessions.name, details.name):
        connection.exec_driver_sql(f"CREATE TEMP TABLE kept AS SELECT * FROM {table}")
        # With no condition and no foreign keys to check, this zeroes whole pages.
        connection.exec_driver_sql(f"DELETE FROM {table}")
        connection.exec_driver_sql(f"INSERT INTO {table} SELECT * FROM temp.kept")
        connection.exec_driver_sql("DROP TABLE temp.kept")


def id_of_sound_copy(connection: Connection, log: PackedLog) -> str | None:
    """The id of the stored session that has this log's content, unless its copy is damaged."""
    row = connection.execute(select(sessions).where(sessions.c.digest == log.digest)).first()
    if row is None:
        return None
    stored = read_log(connection, row)
    return str(row.id) if stored.files == log.files or is_intact(stored) else None


def is_still_stored(connection: Connection, row: Row[Any]) -> bool:
    """False if the session was replaced or deleted after the row was read."""
    query = select(sessions.c.digest, sessions.c.assumed_model).where(sessions.c.number == row.number)
    return connection.execute(query).first() == (row.digest, row.assumed_model)


def is_namesake(prepared: Prepared) -> ColumnElement[bool]:
    """True of the sessions that have the log's file name or its agent's id."""
    same_file = sessions.c.main_file == prepared.log.files[0].name
    agent_id = prepared.figures.headline.agent_id
    return or_(same_file, sessions.c.agent_id == agent_id) if agent_id else same_file


def of_same_origin(connection: Connection, prepared: Prepared) -> list[Row[Any]]:
    """The newest few sessions with its agent's id or, if it has none, with its file name and start."""
    query = select(sessions).where(sessions.c.origin == _origin(prepared)).order_by(sessions.c.number.desc())
    return list(connection.execute(query.limit(MOST_OF_ONE_ORIGIN)))


def read_records(connection: Connection, numbers: list[int]) -> dict[int, bytes]:
    """By session, without the records that are missing or were made by other code."""
    query = select(records.c.session, records.c.data).order_by(records.c.session, records.c.position)
    rows = rows_among(
        connection, query.where(records.c.fingerprint == fingerprint()), records.c.session, numbers
    )
    return {n: b"".join(row.data for row in group) for n, group in groupby(rows, lambda row: row.session)}


def read_log(connection: Connection, row: Row[Any]) -> PackedLog:
    """`row` is from the sessions table."""
    query = select(chunks).where(chunks.c.session == row.number).order_by(chunks.c.file, chunks.c.position)
    files = [
        PackedFile(name, b"".join(chunk.data for chunk in group))
        for (_, name), group in groupby(connection.execute(query), lambda chunk: (chunk.file, chunk.name))
    ]
    return PackedLog(row.name, files, row.digest, row.assumed_model)


def _other_lengths(connection: Connection, prepared: Prepared) -> list[Row[Any]]:
    """The sessions that may be the same log at another length, the longest first."""
    figures = prepared.figures
    # Marks are looked up alone, so that the database cannot choose to go through every namesake.
    shorter = rows_among(connection, select(sessions.c.number), sessions.c.last_mark, figures.marks)
    longer = connection.execute(select(calls.c.session).where(calls.c.mark == figures.last_mark))
    numbers = [number for (number,) in (*shorter, *longer)]
    query = select(sessions, is_namesake(prepared).label("is_namesake"))
    rows = [row for row in rows_among(connection, query, sessions.c.number, numbers) if row.is_namesake]
    # A call that was stored half-written has another mark now, so its log is found by its origin.
    by_number = {row.number: row for row in rows + of_same_origin(connection, prepared)}
    return sorted(by_number.values(), key=lambda row: (-row.calls, row.number))


def _origin(prepared: Prepared) -> int:
    headline = prepared.figures.headline
    return stable_hash(headline.agent_id or (prepared.log.files[0].name, headline.started))


def _relation(
    connection: Connection, row: Row[Any], stored: PackedLog, prepared: Prepared
) -> Literal["grown", "same", "within", "piece", ""]:
    """What the new log is to the stored one: by bytes if it is appended to, by calls if it is rewritten.

    A piece has something that the stored one lacks, and lacks something that it has. See joining.py.
    """
    if stored.content_digest == prepared.log.digest:
        return "same"
    if stored.files and continues(prepared.log, stored):
        return "grown"
    if stored.files and continues(stored, prepared.log):
        return "within"
    if row.agent_id != prepared.figures.headline.agent_id:
        return ""
    mains = prepared.log.files[:1] + stored.files[:1]
    has_other_parts = set(map(base_name, stored.files[1:])) != set(map(base_name, prepared.log.files[1:]))
    if (
        row.agent_id
        and stored.files
        and has_other_parts
        and (starts_with(*mains) or starts_with(*mains[::-1]))
    ):
        return "piece"
    old = set(connection.scalars(select(calls.c.mark).where(calls.c.session == row.number)))
    new = set(prepared.figures.marks)
    return "same" if new == old else "within" if new < old else "grown" if old and old < new else ""


def _insert(connection: Connection, revision: int, prepared: Prepared, in_place_of: Row[Any] | None) -> Added:
    if in_place_of:
        if in_place_of.assumed_model and not prepared.log.assumed_model:
            prepared = derive(prepared.log._replace(assumed_model=in_place_of.assumed_model))
        remove(connection, in_place_of.number)
        if not in_place_of.is_clean:
            connection.execute(update(state).values(has_old_bytes=True))
        added, number = Added(in_place_of.id, "updated"), in_place_of.number
    else:
        added, number = Added(_new_id(connection, prepared.log.digest), "added"), revision
    log = prepared.log
    kept = {"id": added.id, "digest": log.digest, "name": log.name, "assumed_model": log.assumed_model}
    kept |= {"main_file": log.files[0].name}
    connection.execute(
        insert(sessions), kept | {"number": number, "is_clean": True} | _derived(prepared, revision)
    )
    insert_files(connection, number, log)
    _insert_figures(connection, revision, number, prepared.figures)
    insert_ties(connection, number, prepared.ties)
    replace_record(connection, number, prepared.record, prepared.fingerprint)
    return added


def _new_id(connection: Connection, digest: str) -> str:
    """Part of the digest. A log that grew keeps its first id, so the digest's start may be taken."""
    starts = range(0, len(digest) - ID_LENGTH)
    ids = (digest[start : start + ID_LENGTH] for start in starts)
    return next(id for id in ids if not connection.scalar(select(sessions.c.id).where(sessions.c.id == id)))


def _derived(prepared: Prepared, revision: int) -> dict[str, Any]:
    return prepared.figures.headline._asdict() | {
        "revision": revision,
        "fingerprint": prepared.fingerprint,
        "last_mark": prepared.figures.last_mark,
        "origin": _origin(prepared),
        "shares_calls": False,
        "failure": "",
    }


def _insert_in_chunks(connection: Connection, table: Table, columns: dict[str, Any], data: bytes) -> None:
    padding = _padding(connection)
    for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        chunk = {"position": position, "padding": padding, "data": data[start : start + CHUNK_BYTES]}
        connection.execute(insert(table), columns | chunk)


def _padding(connection: Connection) -> bytes:
    return bytes(_SQLITE_PAGE_BYTES if connection.dialect.name == "sqlite" else 0)


def _insert_figures(connection: Connection, revision: int, number: int, figures: Figures) -> None:
    ledger = figures.ledger._asdict()
    small = {"sparkline": msgspec.json.encode(figures.sparkline), "tallies": ledger.pop("sums")}
    connection.execute(insert(details), small | {"session": number})
    connection.execute(insert(ledgers), ledger | {"session": number, "padding": _padding(connection)})
    rows = [
        call._asdict() | {"session": number, "is_shared": False, "mark": mark}
        for call, mark in zip(figures.calls, figures.marks, strict=True)
    ]
    connection.execute(insert(calls), rows)
    keys = [call.key for call in figures.calls]
    for start in range(0, len(keys), _KEYS_PER_STATEMENT):
        _flag_shared(connection, revision, keys[start : start + _KEYS_PER_STATEMENT])


def _flag_shared(connection: Connection, revision: int, keys: list[int]) -> None:
    """Flag the calls that several sessions hold.

    The keys are spelled out, since PostgreSQL plans a join badly on a table that is filling fast.
    """
    holders = connection.execute(
        select(calls.c.key, calls.c.session, calls.c.is_shared).where(calls.c.key.in_(keys))
    ).all()
    copies = Counter(holder.key for holder in holders)
    if new := [holder for holder in holders if copies[holder.key] > 1 and not holder.is_shared]:
        changed = update(sessions).where(sessions.c.number.in_({holder.session for holder in new}))
        connection.execute(changed.values(revision=revision, shares_calls=True))
        shared = update(calls).where(calls.c.key.in_({holder.key for holder in new}), ~calls.c.is_shared)
        connection.execute(shared.values(is_shared=True))
