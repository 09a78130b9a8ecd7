"""Which stored sessions are pieces or forks of each other, and which logs were deleted."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, false, insert, select

from ctxviz.model.index import stable_hash
from ctxviz.store.database import rows_among
from ctxviz.store.preparing import Prepared
from ctxviz.store.schema import calls, deletions, kin, sessions
from ctxviz.store.ties import Ties

_WEEK = 7 * 24 * 3600


def insert_ties(connection: Connection, number: int, ties: Ties) -> None:
    named = ties._asdict().items()
    if rows := [{"session": number, "tie": tie, "key": key} for tie, keys in named for key in set(keys)]:
        connection.execute(insert(kin), rows)


def keys_of(connection: Connection, number: int, tie: str) -> list[int]:
    """`tie` names a field of Ties."""
    return list(connection.scalars(select(kin.c.key).where(kin.c.session == number, kin.c.tie == tie)))


def tied_to(connection: Connection, keys: list[int], tie: str, limit: int | None = None) -> list[Row[Any]]:
    """The sessions with such a tie to any of the keys, the newest first."""
    if not keys:
        return []
    numbers = select(kin.c.session).where(kin.c.key.in_(keys), kin.c.tie == tie)
    query = select(sessions).where(sessions.c.number.in_(numbers)).order_by(sessions.c.number.desc())
    return list(connection.execute(query.limit(limit)))


def ids_with_kin(connection: Connection) -> set[str]:
    """The sessions that are tied to a key to which another is too."""
    other = kin.alias()
    is_tied = select(other).where(other.c.key == kin.c.key, other.c.session != kin.c.session).exists()
    return set(connection.scalars(select(sessions.c.id).join(kin).where(is_tied)))


def may_be_unknown_kin(prepared: Prepared) -> ColumnElement[bool]:
    """Of the sessions from before ties were kept. Only Codex's pieces differ in both their name and id."""
    headline = prepared.figures.headline
    if headline.format != "codex" or headline.started is None:
        return false()
    is_near = sessions.c.started.between(headline.started - _WEEK, headline.started + _WEEK)
    return (sessions.c.format == headline.format) & is_near & sessions.c.number.not_in(select(kin.c.session))


def fork_numbers(connection: Connection, ids: list[str]) -> dict[str, int]:
    """For those that are forks: which one each is, in the order of storing.

    Logs that repeat each other's calls are all forks, since neither says which came first.
    """
    numbers = {}
    for row in list(rows_among(connection, select(sessions), sessions.c.id, ids)):
        family = tied_to(connection, keys_of(connection, row.number, "forked_from"), "forked_from")
        if row.shares_calls and not family:
            shared = select(calls.c.key).where(calls.c.session == row.number, calls.c.is_shared)
            holders = select(calls.c.session).where(calls.c.key.in_(shared.correlate(None)))
            query = select(sessions).where(sessions.c.number.in_(holders), sessions.c.format == row.format)
            # Under the same id it is another version of the log, such as a redacted one.
            family = list(connection.execute(query.where(sessions.c.agent_id != row.agent_id)))
        if family:
            numbers[row.id] = 1 + sum(other.number < row.number for other in family)
    return numbers


def remember_deletion(connection: Connection, row: Row[Any]) -> None:
    """Only hashes are kept, so nothing of the log can be read from them."""
    keys = keys_of(connection, row.number, "holds")
    if row.agent_id and not keys:
        # An earlier release stored it, and its figures have not been renewed since.
        keys = [stable_hash(row.format, row.agent_id)]
    keys += _keys_without_id(row.digest, row.agent_id, row.main_file, row.started)
    connection.execute(delete(deletions).where(deletions.c.key.in_(keys)))
    connection.execute(insert(deletions), [{"key": key} for key in set(keys)])


def was_deleted(connection: Connection, prepared: Prepared, *, is_continuation: bool) -> bool:
    """Whether it is a deleted log or, unless it continues a stored one, another state or a part of one."""
    log, headline, ties = prepared.log, prepared.figures.headline, prepared.ties
    keys = _keys_without_id(log.digest, headline.agent_id, log.files[0].name, headline.started)
    if is_continuation or (ties.parent and tied_to(connection, ties.holds[:1], "holds", 1)):
        keys = keys[:1]
    else:
        keys += ties.holds[:1] + ([] if tied_to(connection, ties.parent, "holds", 1) else ties.parent)
    return connection.execute(select(deletions).where(deletions.c.key.in_(keys))).first() is not None


def _keys_without_id(digest: str, agent_id: str, file: str, started: float | None) -> list[int]:
    """Its content's, then its name's. An agent may write each run to one name, so that needs a start too."""
    by_name = [stable_hash(file, float(started))] if started is not None and not agent_id else []
    return [stable_hash(digest.partition(":")[0]), *by_name]
