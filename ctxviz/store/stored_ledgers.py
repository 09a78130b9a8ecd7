"""Reads the sessions' ledgers from the store, for any number of overviews."""

from datetime import UTC, datetime, tzinfo
from typing import Any

from msgspec import DecodeError
from sqlalchemy import Connection, Row, select

from ctxviz.analysis.overview import Overview, Since, checked_grouping, moment_of
from ctxviz.store.database import revision_of, rows_among
from ctxviz.store.ledgers import AMOUNTS, Basis, Ledger, Tally, decode_sums, ledger_of
from ctxviz.store.schema import calls, details, ledgers, sessions
from ctxviz.store.summing import Entry, overview_of

_ABOUT = [sessions.c[name] for name in ("number", "project", "format", "model", "is_billed")]


class StoredLedgers:
    """Keeps each session's sums, and reads only those that changed since it last looked. Not thread-safe."""

    def __init__(self) -> None:
        self._revision = -1
        self._entries: dict[int, Entry] = {}
        self._stand_ins: dict[int, Ledger] = {}

    def overview(
        self, connection: Connection, numbers: list[int] | None, by: str, since: Since, zone: tzinfo | None
    ) -> Overview:
        """Of the sessions with those numbers, or of all."""

        def fetch(field: str, wanted: list[int]) -> dict[int, bytes]:
            stored = [number for number in wanted if number not in self._stand_ins]
            rows = rows_among(
                connection, select(ledgers.c.session, ledgers.c[field]), ledgers.c.session, stored
            )
            stand_ins = self._stand_ins.keys() & wanted
            return {row[0]: row[1] for row in rows} | {
                n: getattr(self._stand_ins[n], field) for n in stand_ins
            }

        grouping, start = checked_grouping(by), moment_of(since, zone)
        self._catch_up(connection)
        entries = [self._entries[number] for number in sorted(self._entries if numbers is None else numbers)]
        return overview_of(entries, fetch, grouping, start, zone)

    def _catch_up(self, connection: Connection) -> None:
        if (revision := revision_of(connection)) == self._revision:
            return
        seen = self._revision if revision > self._revision else -1
        kept = set(connection.scalars(select(sessions.c.number).where(sessions.c.revision <= seen)))
        self._entries = {number: entry for number, entry in self._entries.items() if number in kept}
        self._stand_ins = {number: ledger for number, ledger in self._stand_ins.items() if number in kept}
        changed = select(*_ABOUT, details.c.tallies).join(details).where(sessions.c.revision > seen)
        for row in connection.execute(changed).all():
            try:
                sums = decode_sums(row.tallies)
            except DecodeError:
                self._stand_ins[row.number] = _stand_in(connection, row)
                sums = decode_sums(self._stand_ins[row.number].sums)
            self._entries[row.number] = Entry(row.number, row.number, row.project, sums)
        self._revision = revision


def _stand_in(connection: Connection, session: Row[*tuple[Any, ...]]) -> Ledger:
    """From its rows of calls, which have their day in UTC, and no parts, tools or reported counts."""
    figures = ("key", "day", "prompt_tokens", "cost", "break_cause", "break_tokens", "break_cost")
    query = select(*(calls.c[name] for name in figures)).where(calls.c.session == session.number)
    keys, tallies = [], []
    for key, day, tokens, cost, cause, lost, of_break in connection.execute(query):
        noon = datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC).timestamp() if day else None
        basis: Basis = "unpriced" if cost is None else "billed" if session.is_billed else "modelled"
        known = {"calls": 1, "prompt_tokens": tokens, "cost": cost, "other": cost}
        known |= {"breaks_cost": of_break, "lost_tokens": lost}
        keys.append(key)
        tallies.append(Tally(noon, session.model, basis, cause, tuple(known.get(n) or 0 for n in AMOUNTS)))
    return ledger_of(session.format, [keys], [tallies])
