"""Making one session of the pieces of a log that arrived apart, such as a sub-agent and its parent."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from ctxviz.model.index import content_marks
from ctxviz.readers.loading import read_stored
from ctxviz.store.kin import keys_of, tied_to
from ctxviz.store.packing import PackedFile, PackedLog, base_name, digest_of, is_intact, starts_with
from ctxviz.store.preparing import Prepared, derive
from ctxviz.store.schema import calls, sessions
from ctxviz.store.writing import MOST_OF_ONE_ORIGIN, read_log


class Family(NamedTuple):
    rows: list[Row[Any]]
    """The sessions that it takes the place of, in the order of storing."""
    prepared: Prepared


def family_of(connection: Connection, id: str) -> Family | None:
    """The session with all of its other pieces. None if it has none, or if joining would lose anything."""
    head = connection.execute(select(sessions).where(sessions.c.id == id)).first()
    if head is None:
        return None
    head = _topmost(connection, head)
    rows, seen, is_rewritten = [head], {head.number}, False
    log = None
    for member in rows:
        for row, is_part in _relatives(connection, member):
            if row.number in seen:
                continue
            seen.add(row.number)
            log, other = log or read_log(connection, head), read_log(connection, row)
            # Two lone files of one session were compared when the second was stored.
            is_piece = is_part or len(log.files) + len(other.files) > 2
            if is_piece and row.is_clean and is_intact(other) and (united := _united(log, other, is_part)):
                log, is_rewritten = united[0], is_rewritten or united[1]
                rows.append(row)
    if log is None or len(rows) == 1 or not (head.is_clean and is_intact(read_log(connection, head))):
        return None
    loaded = read_stored(log.files, log.assumed_model or None)
    if len(loaded.sessions) != 1:
        return None
    if is_rewritten:
        stored = select(calls.c.mark).where(calls.c.session.in_([row.number for row in rows]))
        if not set(connection.scalars(stored)) <= set(chain(*content_marks(loaded.sessions[0]))):
            return None
    prepared = derive(log._replace(digest=digest_of(log.files)))
    return Family(sorted(rows, key=lambda row: row.number), prepared)


def owners_of(connection: Connection, prepared: Prepared) -> Iterator[tuple[Row[Any], PackedLog]]:
    """For a sub-agent's log: the sessions that it has joined already, with their logs."""
    ties = prepared.ties
    for row in tied_to(connection, ties.holds[:1] if ties.parent else [], "holds", MOST_OF_ONE_ORIGIN):
        stored = read_log(connection, row)
        if base_name(prepared.log.files[0]) in map(base_name, stored.files[1:]):
            yield row, stored


def holder_of(connection: Connection, prepared: Prepared) -> str | None:
    """The id of the session that has every byte of this sub-agent's log."""
    for row, stored in owners_of(connection, prepared):
        if (united := _united(stored, prepared.log, is_part=True)) and united[0].files == stored.files:
            return str(row.id)
    return None


def _topmost(connection: Connection, row: Row[Any]) -> Row[Any]:
    """The session that it is a part of: its parent's, or one that has an earlier state of it."""
    seen = {row.number}
    while parent := keys_of(connection, row.number, "parent"):
        keys = parent + keys_of(connection, row.number, "holds")
        holders = tied_to(connection, keys, "holds", MOST_OF_ONE_ORIGIN + 1)
        if not (above := [holder for holder in holders if holder.number not in seen]):
            break
        row = min(above, key=lambda holder: bool(keys_of(connection, holder.number, "parent")))
        seen.add(row.number)
    return row


def _relatives(connection: Connection, row: Row[Any]) -> Iterator[tuple[Row[Any], bool]]:
    """Each with whether it is a sub-agent's log, or else another state of this session."""
    keys = keys_of(connection, row.number, "holds")
    yield from ((other, True) for other in tied_to(connection, keys, "parent"))
    for other in tied_to(connection, keys, "holds", MOST_OF_ONE_ORIGIN):
        is_part = bool(keys_of(connection, other.number, "parent"))
        if is_part or other.agent_id == row.agent_id:
            yield other, is_part


def _united(log: PackedLog, other: PackedLog, is_part: bool) -> tuple[PackedLog, bool] | None:
    """The longer of each file, and whether some file was rewritten. None if lines of one were changed."""
    files, is_rewritten = list(log.files), False
    places = {base_name(file): at for at, file in enumerate(files)}
    for file in other.files:
        at = 0 if file is other.files[0] and not is_part else places.get(base_name(file))
        if at is None:
            files.append(file)
        elif not starts_with(files[at], file):
            if starts_with(file, files[at]):
                files[at] = PackedFile(files[at].name, file.data)
            elif file.name.endswith(".json"):
                files[at] = PackedFile(files[at].name, max(file.data, files[at].data, key=len))
                is_rewritten = True
            else:
                return None
    return log._replace(files=files, assumed_model=log.assumed_model or other.assumed_model), is_rewritten
