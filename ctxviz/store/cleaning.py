"""Cleaning the logs that an earlier release stored, and naming those that need their owner's attention.

Each log has a transaction of its own, and the store notes what is left to do. So the work can be killed, or
done by two processes at once.
"""

from typing import Any

import msgspec
from sqlalchemy import Connection, Row, func, or_, select, update

from ctxviz.analysis.wording import counted
from ctxviz.model import CtxvizError, LogError, Session
from ctxviz.readers import SourceFile
from ctxviz.readers.detection import detect
from ctxviz.readers.loading import Progress, read_stored
from ctxviz.store import writing
from ctxviz.store.database import Database, storable
from ctxviz.store.packing import PackedLog, as_log_file, is_intact, pack, unpack
from ctxviz.store.schema import IS_WAITING, chunks, records, sessions, state
from ctxviz.store.scrubbing import Scrubber, has_only_listed_fields

_ERROR_EVENTS = ("api_error", "context_overflow")


def clean(database: Database, progress: Progress | None) -> None:
    """Raises StoreError if there is work to do and the store cannot be written."""
    with database.reading() as connection:
        numbers = connection.scalars(select(sessions.c.number).where(IS_WAITING).order_by("number")).all()
    if numbers:
        # A read-only store fails here, before any log is read.
        with database.writing():
            pass
    for done, number in enumerate(numbers):
        with database.reading() as connection:
            if not (row := _waiting_row(connection, number)):
                continue
            log = writing.read_log(connection, row)
        if progress:
            progress(done / len(numbers), row.name)
        _clean_session(database, row, log)
    _erase_old_bytes(database)


def notices(connection: Connection) -> list[str]:
    """A sentence for each session that was left uncleaned or cannot be opened, and for unfinished work."""
    query = select(sessions).where(or_(sessions.c.left_because != "", sessions.c.failure != ""))
    found = [_notice(row) for row in connection.execute(query.order_by(sessions.c.number))]
    if n_waiting := connection.scalar(select(func.count()).where(IS_WAITING)):
        found.append(f"Yet to be cleaned of credentials: {counted(n_waiting, 'stored log')}.")
    elif connection.scalar(select(state.c.has_old_bytes)):
        found.append("What was cleaned out of stored logs will be erased when the store is next opened.")
    return found


def _cleaned(log: PackedLog, stored_format: str) -> PackedLog:
    """The log with only the fields that may be kept. Raises LogError if it has to stay as it is."""
    if not is_intact(log):
        raise LogError("its stored copy is damaged")
    format = detect(as_log_file(log.files[0])).name
    if all(has_only_listed_fields(file.open(), format) for file in log.files):
        return log
    loaded = read_stored(log.files, log.assumed_model or None)
    if loaded.refused:
        raise loaded.refused[0]
    if [len(sources) for sources in loaded.sources.values()] != [len(log.files)]:
        raise LogError("its files no longer read as one session")
    [session] = loaded.sessions
    if session.format != stored_format:
        raise LogError(f"it was stored as {stored_format}, but reads as {session.format}")
    sources = [SourceFile(file.name, file.open) for file in log.files]
    copy = pack(session, sources, Scrubber(session), log.assumed_model)._replace(name=log.name)
    if _reading(unpack(copy)) != _reading(session):
        raise LogError("it would read differently with only the fields that may be kept")
    return copy


def _clean_session(database: Database, row: Row[Any], log: PackedLog) -> None:
    reason = ""
    try:
        log = _cleaned(log, row.format)
    except CtxvizError as error:
        reason = str(error)
    except Exception as error:
        # One log that defeats a reader must not lock its owner out of the store.
        reason = f"it could not be read ({type(error).__name__})"
    with database.writing() as (connection, _):
        now = _waiting_row(connection, row.number)
        if not now or now.digest != row.digest:
            return
        this = update(sessions).where(sessions.c.number == row.number)
        connection.execute(this.values(is_clean=not reason, left_because=storable(reason)))
        if log.digest != row.digest:
            connection.execute(this.values(digest=_free_digest(connection, log, row.id), fingerprint=""))
            writing.delete_from(connection, row.number, chunks, records)
            writing.insert_files(connection, row.number, log)
            connection.execute(update(state).values(has_old_bytes=True))


def _waiting_row(connection: Connection, number: int) -> Row[Any] | None:
    """None if another process has cleaned or deleted the session."""
    return connection.execute(select(sessions).where(sessions.c.number == number, IS_WAITING)).first()


def _free_digest(connection: Connection, log: PackedLog, id: str) -> str:
    """Logs that differed only in what was removed both stay, since links may name either id."""
    is_taken = connection.scalar(select(sessions.c.id).where(sessions.c.digest == log.digest))
    return f"{log.digest}:{id}" if is_taken else log.digest


def _erase_old_bytes(database: Database) -> None:
    with database.reading() as connection:
        if not connection.scalar(select(state.c.has_old_bytes)):
            return
    with database.writing() as (connection, _):
        writing.erase_traces(connection)
    database.empty_journal()
    database.rewrite_on_server(chunks, records)
    with database.writing() as (connection, _):
        connection.execute(update(state).values(has_old_bytes=False))


def _reading(session: Session) -> bytes:
    """All that was read from the log, but for the words of errors, which may quote what is removed."""
    threads = [
        (
            (thread.name, thread.role, thread.spawned_by, thread.stated_window, thread.calls, thread.spans),
            [(event.call, event.kind) if event.kind in _ERROR_EVENTS else event for event in thread.events],
        )
        for thread in session.threads
    ]
    return msgspec.msgpack.encode([session.id, session.project, session.format, session.warnings, threads])


def _notice(row: Row[Any]) -> str:
    subject = f"{row.name} (id {row.id})"
    if row.failure:
        risk = "" if row.is_clean else ", with any credentials in it"
        cause = row.failure.removeprefix(f"{row.name}: ")
        return f"{subject} cannot be opened, and keeps its earlier figures and its log{risk}: {cause}"
    return f"{subject} was not cleaned, and may still hold credentials: {row.left_because}"
