"""The `Store`: opening, searching and deleting sessions, and keeping policies."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cachetools import LRUCache
from msgspec import structs
from sqlalchemy import Connection, Row, delete, func, insert, select, update

from ctxviz.analysis.overview import Overview
from ctxviz.engine import Policy
from ctxviz.model import CtxvizError, PolicyError, Session
from ctxviz.readers.loading import Progress
from ctxviz.store import cleaning, kin, schema, searching, writing
from ctxviz.store.database import NoSuchSession, StoreError, revision_of, rows_among, storable
from ctxviz.store.figures import SEVERITIES
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.importing import in_order
from ctxviz.store.intake import INLINE_REBUILDS, Intake
from ctxviz.store.packing import pack_record, unpack, unpack_record
from ctxviz.store.preparing import findings_in
from ctxviz.store.schema import SHOWN_COLUMNS, UNCOUNTED, sessions
from ctxviz.store.searching import Choices, Filter, Page, SessionRow

if TYPE_CHECKING:
    from pandas import DataFrame

Answer = TypeVar("Answer")

EVERYTHING = Filter()
_MOST_ANSWERS = 64


class Store(Intake):
    """Sessions and policies in the database at `url`, CTXVIZ_DB or the user's data folder. Thread-safe.

    Opening it cleans the logs that an earlier release stored, which `progress(fraction, name)` follows.
    """

    def __init__(self, url: str | None = None, progress: Progress | None = None) -> None:
        super().__init__(url)
        self._answers = LRUCache[tuple[int, str], Any](_MOST_ANSWERS)
        if not self._database.upgrade_failure:
            # A read-only or full store can still be read, and `notices` tells what is left to do.
            with suppress(StoreError):
                cleaning.clean(self._database, progress)

    def load(self, id: str) -> Session:
        """From its saved record. If that is missing, damaged or outdated, the log is parsed to renew it."""
        with self._database.reading() as connection:
            row = _row(connection, id)
            records = {} if self._database.upgrade_failure else writing.read_records(connection, [row.number])
            if session := unpack_record(records.get(row.number, b"")):
                return session
            log = writing.read_log(connection, row)
        try:
            session = unpack(log)
        except CtxvizError:
            # The next import is to read its file again, and so mend the copy.
            with suppress(StoreError), self._database.writing() as (connection, _):
                connection.execute(delete(schema.notes))
            raise
        record = pack_record(session)
        # The record only saves time, so a read-only or full store does without it.
        with suppress(StoreError), self._database.writing() as (connection, _):
            if writing.is_still_stored(connection, row):
                writing.replace_record(connection, row.number, record, fingerprint())
        return session

    def version(self, id: str) -> str:
        """Changes when the log, or the model assumed for it, is replaced."""
        with self._database.reading() as connection:
            row = _row(connection, id)
        return f"{row.digest}{row.assumed_model}"

    def delete(self, id: str) -> None:
        """Erase the session's log, record and figures. Hashes stay, by which imports leave it out."""
        with self._database.writing() as (connection, _):
            kin.remember_deletion(connection, row := _row(connection, id))
            writing.remove(connection, row.number)
            writing.erase_traces(connection)
        self._database.empty_journal()

    def search(
        self,
        filter: Filter = EVERYTHING,
        sort: str = "started",
        descending: bool = True,
        limit: int | None = 50,
        offset: int = 0,
        *,
        counts_findings: bool = True,
    ) -> Page:
        """A page of the sessions that pass the filter. `sort` is one of SORTS; unknown figures come last.

        The first count of a session's findings reads all of it, so leave that out where they are not shown.
        """
        question = (filter, sort, descending, limit, offset)
        if sort == "findings" or filter.severity:
            self.count_findings()
        page = self._cached(question, lambda connection: searching.search(connection, *question))
        return page._replace(rows=self._with_findings(page.rows)) if counts_findings else page

    def ids(self) -> list[str]:
        """Of every session, the latest first."""
        query = select(sessions.c.id).order_by(sessions.c.started.desc().nulls_last(), sessions.c.id)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def frame(self, filter: Filter = EVERYTHING) -> "DataFrame":
        """The sessions that pass the filter, the newest first, with the fields of `list --json`."""
        return searching.sessions_frame(self.search(filter, limit=None).rows)

    def find(self, ids: Iterable[str]) -> dict[str, SessionRow]:
        """Those of these sessions that are stored, by id. Their findings are left unknown."""
        wanted = sorted(ids)
        found = self._cached(("find", wanted), lambda connection: searching.find(connection, wanted))
        return {id: structs.replace(row, findings=None, severity="") for id, row in found.items()}

    def ids_starting(self, start: str, limit: int) -> list[str]:
        query = select(sessions.c.id).where(sessions.c.id.startswith(storable(start), autoescape=True))
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(sessions.c.id).limit(limit)))

    def fork_numbers(self, ids: Iterable[str]) -> dict[str, int]:
        """For those of these sessions that are forks: which of their family's each is, from 1."""
        wanted = [] if self._database.upgrade_failure else sorted(ids)
        return self._cached(("forks", wanted), lambda connection: kin.fork_numbers(connection, wanted))

    def choices(self) -> Choices:
        """The projects, formats and models that a filter can choose from."""
        return self._cached("choices", searching.choices)

    def overview(
        self,
        selection: Filter | Iterable[str] = EVERYTHING,
        by: str = "day",
        zone: tzinfo | None = None,
    ) -> Overview:
        """The `summary` of the sessions that pass a filter, or that have those ids."""
        chosen = selection if isinstance(selection, Filter) else sorted(selection)
        if isinstance(chosen, Filter) and chosen.severity:
            self.count_findings()

        def answer(connection: Connection) -> Overview:
            return self._ledgers.overview(connection, searching.numbers(connection, chosen), by, None, zone)

        return self._cached(("overview", chosen, by, zone), answer)

    def count_findings(
        self,
        ids: list[str] | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> dict[str, tuple[int, int]]:
        """An import leaves this until a search needs it. Gives what it counted of those, or of all."""
        with self._database.reading() as connection:
            query = select(*SHOWN_COLUMNS).where(sessions.c.findings == UNCOUNTED)
            rows = list(
                connection.execute(query)
                if ids is None
                else rows_among(connection, query, sessions.c.id, ids)
            )
        counts: dict[str, tuple[int, int]] = {}
        results = in_order(
            findings_in, map(self._record, rows), executor if len(rows) > INLINE_REBUILDS else None
        )
        for done, (found, row) in enumerate(zip(results, rows, strict=True), 1):
            with suppress(CtxvizError):
                found = found or findings_in(pack_record(self.load(row.id)))
            counts |= {row.id: found} if found else {}
            if progress:
                progress(done / len(rows), row.name)
        if counts:
            with suppress(StoreError), self._database.writing() as (connection, _):
                for row in (
                    row for row in rows if row.id in counts and writing.is_still_stored(connection, row)
                ):
                    values = dict(zip(("findings", "severity"), counts[row.id], strict=True))
                    connection.execute(update(sessions).where(sessions.c.number == row.number), values)
        return counts

    def notices(self) -> list[str]:
        """Sentences that name each stored log that was not cleaned or cannot be opened, and say why."""
        if self._database.upgrade_failure:
            return ["This store cannot be upgraded, so its logs were not cleaned of credentials."]
        return self._cached("notices", cleaning.notices)

    def save_policy(self, policy: Policy, name: str | None = None) -> None:
        """Under that name or its own, in place of any that has it."""
        name = storable(policy.name if name is None else name).strip()
        if not name:
            raise CtxvizError("a saved policy needs a name")
        toml = policy.replace(name=name).to_toml()
        with self._database.writing() as (connection, _):
            connection.execute(delete(schema.policies).where(schema.policies.c.name == name))
            connection.execute(insert(schema.policies), {"name": name, "toml": toml})

    def policies(self) -> dict[str, Policy]:
        """By name. One that this release cannot run, such as a newer one's, is kept but not listed."""
        with self._database.reading() as connection:
            rows = sorted(
                map(tuple, connection.execute(select(schema.policies.c.name, schema.policies.c.toml)))
            )
        found = {}
        for name, toml in rows:
            with suppress(PolicyError):
                found[name] = Policy.from_toml(toml)
        return found

    def has_policy(self, name: str) -> bool:
        """Whether the name is in use, even by a policy that is not listed."""
        with self._database.reading() as connection:
            query = select(func.count()).where(schema.policies.c.name == storable(name).strip())
            return bool(connection.scalar(query))

    def delete_policy(self, name: str) -> None:
        with self._database.writing() as (connection, _):
            query = delete(schema.policies).where(schema.policies.c.name == storable(name))
            if not connection.execute(query).rowcount:
                raise StoreError(f"no saved policy is called {name!r}")

    def _with_findings(self, rows: list[SessionRow]) -> list[SessionRow]:
        uncounted = [row.id for row in rows if row.findings is None]
        counts = self.count_findings(uncounted) if uncounted else {}
        return [
            structs.replace(row, findings=found[0], severity=SEVERITIES[found[1]])
            if (found := counts.get(row.id))
            else row
            for row in rows
        ]

    def _record(self, row: Row[Any]) -> bytes:
        with self._database.reading() as connection:
            return writing.read_records(connection, [row.number]).get(row.number, b"")

    def _cached(self, question: object, answer: Callable[[Connection], Answer]) -> Answer:
        """An answer holds until any process writes to the store."""
        with self._asking, self._database.reading() as connection:
            key = (revision_of(connection), repr(question))
            if key not in self._answers:
                self._answers[key] = answer(connection)
            return cast(Answer, self._answers[key])


def _row(connection: Connection, id: str) -> Row[Any]:
    row = connection.execute(select(*SHOWN_COLUMNS).where(sessions.c.id == storable(id))).first()
    if row is None:
        raise NoSuchSession(f"no stored session has the id {id[:60]!r}")
    return row
