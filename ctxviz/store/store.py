"""The `Store`: importing, opening, searching and deleting sessions, and keeping policies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cachetools import LRUCache
from msgspec import structs
from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, true, update

from ctxviz.analysis.overview import Overview
from ctxviz.engine import Policy
from ctxviz.model import CtxvizError, PolicyError, Session
from ctxviz.readers import SourceFile
from ctxviz.readers.loading import Progress
from ctxviz.store import cleaning, schema, searching, writing
from ctxviz.store.database import NoSuchSession, StoreError, revision_of, rows_among, storable
from ctxviz.store.edits import EditedCopy, edited_copy
from ctxviz.store.figures import SEVERITIES
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.glance import Glance, ImportReport, Reading
from ctxviz.store.importing import batches_of, in_order, is_worth_sharing, units_of
from ctxviz.store.packing import PackedLog, pack_record, unpack, unpack_record
from ctxviz.store.preparing import Prepared, derive, derive_or_refuse, findings_in, prepare, prepare_units
from ctxviz.store.schema import SHOWN_COLUMNS, UNCOUNTED, sessions
from ctxviz.store.searching import Choices, Filter, Page, SessionRow
from ctxviz.store.watched_disk import WatchedDisk
from ctxviz.store.writing import Added

if TYPE_CHECKING:
    from pandas import DataFrame

Answer = TypeVar("Answer")

EVERYTHING = Filter()
_MOST_ANSWERS = 64
_INLINE_REBUILDS = 8
_SHARE_OF_READING = 0.25
"""How far the progress of a one-file import has come once the file is read."""


class Store(Glance):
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

    def add(
        self,
        session: Session,
        sources: Sequence[SourceFile],
        model: str | None = None,
        if_edited: Callable[[EditedCopy], object] | None = None,
    ) -> Added:
        """`model` is the one that the session was read with, for calls that name none.

        `if_edited` is called if the store still has another version of the log, such as before a redaction.
        """
        prepared = prepare(session, sources, model, () if if_edited else self._digests(model))
        if isinstance(prepared, Prepared):
            # Marks can be compared only if the same code made them.
            self._rebuild(writing.is_namesake(prepared))
        added = self._save(prepared)
        if if_edited and (copy := self._edited_copy(prepared, added)):
            if_edited(copy)
        return added

    def replace(self, copy: EditedCopy) -> Added:
        """Keep the edited log alone, under the id of the version that it erases."""
        with self._database.writing() as (connection, revision):
            added = writing.replace(connection, revision, copy.prepared, copy.other_versions)
            writing.erase_traces(connection)
        self._database.empty_journal()
        return added

    def import_paths(
        self,
        paths: Iterable[str | PathLike[str]],
        executor: Executor | None = None,
        progress: Progress | None = None,
        model: str | None = None,
        replace: bool = False,
    ) -> ImportReport:
        """`progress(fraction, name)` follows the bytes done. Each session is a transaction of its own.

        With `replace`, an edited log erases its other versions, unless they are among the paths too.
        Without it, files that are as they were at an earlier import are not read.
        """
        self.rebuild(executor)
        named, disk = tuple(map(Path, paths)), WatchedDisk()
        if not replace and (report := self.unchanged(named, model)):
            return report
        for path in named:
            disk.watch(path.absolute())
        units = list(map(tuple, units_of(named)))
        known = {} if replace else self._still_imported(units, model, disk.watcher)
        given = {digest for imported in known.values() for digest in imported.digests}
        unknown = [list(unit) for unit in units if unit not in known]
        read = dict(self._import(unknown, given, executor, progress, model, replace))
        report = ImportReport()
        for unit in units:
            of_unit = read[unit] if unit in read else known[unit].reading
            disk.looks |= of_unit.looks
            report.extend(of_unit.report)
        self._settle_edits(report, given, replace)
        self._note_imported(read | {named: Reading(disk.looks, report)}, model)
        return report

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
            if _is_still_stored(connection, row):
                writing.replace_record(connection, row.number, record, fingerprint())
        return session

    def version(self, id: str) -> str:
        """Changes when the log, or the model assumed for it, is replaced."""
        with self._database.reading() as connection:
            row = _row(connection, id)
        return f"{row.digest}{row.assumed_model}"

    def delete(self, id: str) -> None:
        """Erase the session's log, record and figures."""
        with self._database.writing() as (connection, _):
            writing.remove(connection, _row(connection, id).number)
            writing.erase_traces(connection)
        self._database.empty_journal()

    def search(
        self,
        filter: Filter = EVERYTHING,
        sort: str = "started",
        descending: bool = True,
        limit: int | None = 50,
        offset: int = 0,
    ) -> Page:
        """A page of the sessions that pass the filter. `sort` is one of SORTS; unknown figures come last."""
        question = (filter, sort, descending, limit, offset)
        if sort == "findings" or filter.severity:
            self.count_findings()
        page = self._cached(question, lambda connection: searching.search(connection, *question))
        return page._replace(rows=self._with_findings(page.rows))

    def ids(self) -> list[str]:
        """Of every session, the latest first."""
        query = select(sessions.c.id).order_by(sessions.c.started.desc().nulls_last(), sessions.c.id)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def frame(self, filter: Filter = EVERYTHING) -> "DataFrame":
        """The sessions that pass the filter, the newest first, with the fields of `list --json`."""
        return searching.sessions_frame(self.search(filter, limit=None).rows)

    def find(self, ids: Iterable[str]) -> dict[str, SessionRow]:
        """Those of these sessions that are stored, by id."""
        wanted = sorted(ids)
        found = self._cached(("find", wanted), lambda connection: searching.find(connection, wanted))
        return {row.id: row for row in self._with_findings(list(found.values()))}

    def ids_starting(self, start: str, limit: int) -> list[str]:
        query = select(sessions.c.id).where(sessions.c.id.startswith(storable(start), autoescape=True))
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(sessions.c.id).limit(limit)))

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
            findings_in, map(self._record, rows), executor if len(rows) > _INLINE_REBUILDS else None
        )
        for done, (found, row) in enumerate(zip(results, rows, strict=True), 1):
            with suppress(CtxvizError):
                found = found or findings_in(pack_record(self.load(row.id)))
            counts |= {row.id: found} if found else {}
            if progress:
                progress(done / len(rows), row.name)
        if counts:
            with suppress(StoreError), self._database.writing() as (connection, _):
                for row in (row for row in rows if row.id in counts and _is_still_stored(connection, row)):
                    values = dict(zip(("findings", "severity"), counts[row.id], strict=True))
                    connection.execute(update(sessions).where(sessions.c.number == row.number), values)
        return counts

    def notices(self) -> list[str]:
        """Sentences that name each stored log that was not cleaned or cannot be opened, and say why."""
        if self._database.upgrade_failure:
            return ["This store cannot be upgraded, so its logs were not cleaned of credentials."]
        return self._cached("notices", cleaning.notices)

    def rebuild(
        self, executor: Executor | None = None, progress: Progress | None = None
    ) -> list[CtxvizError]:
        """Renew outdated figures and records. A log that now fails keeps its figures, and gives an error."""
        return self._rebuild(true(), executor, progress)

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

    def _import(
        self,
        units: list[list[Path]],
        given: set[str],
        executor: Executor | None,
        progress: Progress | None,
        model: str | None,
        replace: bool,
    ) -> Iterator[tuple[tuple[Path, ...], Reading]]:
        """Adds the digest of each log to `given`."""
        batches = batches_of(units)
        total, done = sum(batch.size for batch in batches), 0
        work = partial(prepare_units, model=model, held=() if replace else self._digests(model))
        if progress and len(units) == 1:
            work = partial(work, progress=lambda share, name: progress(share * _SHARE_OF_READING, name))
        results = in_order(work, (b.units for b in batches), executor if is_worth_sharing(batches) else None)
        for of_batch, batch in zip(results, batches, strict=True):
            for unit, (outcomes, looks) in zip(batch.units, of_batch, strict=True):
                report = ImportReport()
                for outcome in outcomes:
                    if isinstance(outcome, CtxvizError):
                        report.refused.append(outcome)
                    else:
                        added = self._save(outcome)
                        getattr(report, added.status).append(added.id)
                        given.add((outcome.log if isinstance(outcome, Prepared) else outcome).digest)
                        report.edited += filter(None, [self._edited_copy(outcome, added)])
                yield tuple(unit), Reading(looks, report)
            done += batch.size
            if progress:
                progress(done / total if total else 1.0, batch.units[-1][-1].name)

    def _with_findings(self, rows: list[SessionRow]) -> list[SessionRow]:
        uncounted = [row.id for row in rows if row.findings is None]
        counts = self.count_findings(uncounted) if uncounted else {}
        return [
            structs.replace(row, findings=found[0], severity=SEVERITIES[found[1]])
            if (found := counts.get(row.id))
            else row
            for row in rows
        ]

    def _rebuild(
        self, chosen: ColumnElement[bool], executor: Executor | None = None, progress: Progress | None = None
    ) -> list[CtxvizError]:
        with self._database.reading() as connection:
            rows = connection.execute(select(*SHOWN_COLUMNS).where(self._is_outdated(), chosen)).all()
        errors = []
        results = in_order(
            derive_or_refuse, map(self._log, rows), executor if len(rows) > _INLINE_REBUILDS else None
        )
        for done, (prepared, row) in enumerate(zip(results, rows, strict=True), 1):
            with self._database.writing() as (connection, revision):
                if not _is_still_stored(connection, row):
                    continue
                if isinstance(prepared, CtxvizError):
                    errors.append(prepared)
                    # Trying again is of no use until the code changes.
                    tried = update(sessions).where(sessions.c.number == row.number)
                    connection.execute(
                        tried.values(fingerprint=fingerprint(), failure=storable(str(prepared)))
                    )
                else:
                    writing.replace_derived(connection, revision, row.number, prepared)
            if progress:
                progress(done / len(rows), row.name)
        return errors

    def _save(self, prepared: Prepared | PackedLog) -> Added:
        if isinstance(prepared, PackedLog):
            with self._database.reading() as connection:
                if id := writing.id_of_sound_copy(connection, prepared):
                    return Added(id, "unchanged")
            prepared = derive(prepared)
        with self._database.writing() as (connection, revision):
            return writing.save(connection, revision, prepared)

    def _edited_copy(self, prepared: Prepared | PackedLog, added: Added) -> EditedCopy | None:
        if isinstance(prepared, PackedLog):
            return None
        with self._database.reading() as connection:
            return edited_copy(connection, prepared, added)

    def _settle_edits(self, report: ImportReport, given: set[str], replace: bool) -> None:
        """`given` has the digests of the logs that were imported, none of which may be erased."""
        copies, report.edited = report.edited, []
        for copy in copies:
            digests = self._digests_of(copy.other_versions)
            is_wanted = not given.isdisjoint(digests)
            if replace and digests and not is_wanted:
                getattr(report, copy.added.status).remove(copy.added.id)
                report.updated.append(self.replace(copy).id)
            # An earlier state of a log, imported along with the log itself, is nothing to tell of.
            elif digests and not (is_wanted and copy.is_earlier_state):
                report.edited.append(copy)

    def _digests(self, model: str | None) -> set[str]:
        """Of the stored logs whose figures would not change if that model were assumed."""
        query = select(sessions.c.digest)
        with self._database.reading() as connection:
            return set(connection.scalars(query.where(sessions.c.assumed_model == model) if model else query))

    def _digests_of(self, ids: list[str]) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(sessions.c.digest).where(sessions.c.id.in_(ids))))

    def _record(self, row: Row[Any]) -> bytes:
        with self._database.reading() as connection:
            return writing.read_records(connection, [row.number]).get(row.number, b"")

    def _log(self, row: Row[Any]) -> PackedLog:
        with self._database.reading() as connection:
            return writing.read_log(connection, row)

    def _cached(self, question: object, answer: Callable[[Connection], Answer]) -> Answer:
        """An answer holds until any process writes to the store."""
        with self._asking, self._database.reading() as connection:
            key = (revision_of(connection), repr(question))
            if key not in self._answers:
                self._answers[key] = answer(connection)
            return cast(Answer, self._answers[key])


def _is_still_stored(connection: Connection, row: Row[Any]) -> bool:
    """False if the session was replaced or deleted after the row was read."""
    query = select(sessions.c.digest, sessions.c.assumed_model).where(sessions.c.number == row.number)
    return connection.execute(query).first() == (row.digest, row.assumed_model)


def _row(connection: Connection, id: str) -> Row[Any]:
    row = connection.execute(select(*SHOWN_COLUMNS).where(sessions.c.id == storable(id))).first()
    if row is None:
        raise NoSuchSession(f"no stored session has the id {id[:60]!r}")
    return row
