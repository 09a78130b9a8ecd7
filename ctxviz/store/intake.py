"""Taking logs into the store, and renewing what is derived from them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Row, select, true, update

from ctxviz.model import CtxvizError, Session
from ctxviz.readers import SourceFile
from ctxviz.readers.loading import Progress
from ctxviz.store import joining, kin, searching, writing
from ctxviz.store.database import storable
from ctxviz.store.edits import EditedCopy, edited_copy
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.glance import Glance, ImportReport, Reading
from ctxviz.store.importing import batches_of, in_order, is_worth_sharing, units_of
from ctxviz.store.packing import PackedLog
from ctxviz.store.preparing import Prepared, derive, derive_or_refuse, prepare, prepare_units
from ctxviz.store.schema import SHOWN_COLUMNS, sessions
from ctxviz.store.watched_disk import WatchedDisk
from ctxviz.store.writing import Added

INLINE_REBUILDS = 8
_SHARE_OF_READING = 0.25
"""How far the progress of a one-file import has come once the file is read."""


class Intake(Glance):
    """The part of `Store` that writes logs."""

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
            self._rebuild(writing.is_namesake(prepared) | kin.may_be_unknown_kin(prepared))
        added = self._save(prepared)
        if joined := self._join(added.id):
            return Added(joined[0], "updated")
        if if_edited and (copy := self._edited_copy(prepared, added)):
            if_edited(copy)
        return added

    def replace(self, copy: EditedCopy) -> Added:
        """Keep the edited log alone, under the id of the version that it erases."""
        with self._database.writing() as (connection, revision):
            for row in connection.execute(
                select(sessions).where(sessions.c.id.in_(copy.other_versions))
            ).all():
                kin.remember_deletion(connection, row)
            own = [copy.added.id] * (copy.added.status == "added")
            added = writing.replace(connection, revision, copy.prepared, copy.other_versions + own)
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
        restore: Iterable[str | PathLike[str]] | None = None,
    ) -> ImportReport:
        """`progress(fraction, name)` follows the bytes done. Each session is a transaction of its own.

        With `replace`, an edited log erases its other versions, unless they are among the paths too.
        Without it, files that are as they were at an earlier import are not read.
        A log that was deleted comes back only from the paths in `restore`: by default, those that are files.
        """
        self.rebuild(executor)
        named, disk = tuple(map(Path, paths)), WatchedDisk()
        asked_for = {
            Path(p).absolute() for p in (filter(os.path.isfile, named) if restore is None else restore)
        }

        def restores(unit: Sequence[Path]) -> bool:
            return not asked_for.isdisjoint([unit[0], *unit[0].parents])

        if not replace and (report := self.unchanged(named, model, asked_for)):
            return report
        for path in named:
            disk.watch(path.absolute())
        units = list(map(tuple, units_of(named)))
        known = {} if replace else self._still_imported(units, model, disk.watcher, restores)
        unknown = [list(unit) for unit in units if unit not in known]
        read = dict(self._import(unknown, restores, executor, progress, model, replace))
        report = ImportReport()
        for unit in units:
            of_unit = read[unit] if unit in read else known[unit].reading
            disk.looks |= of_unit.looks
            report.extend(of_unit.report)
        # Joined last, so that a session with many pieces is parsed once more, and not once for each.
        for id in sorted(self._ids_with_kin().intersection(report.ids)):
            if joined := self._join(id):
                report.note_joined(joined)
        self._settle_edits(report, replace)
        self._note_imported(read | {named: Reading(disk.looks, report)}, model)
        return report

    def rebuild(
        self, executor: Executor | None = None, progress: Progress | None = None
    ) -> list[CtxvizError]:
        """Renew outdated figures and records. A log that now fails keeps its figures, and gives an error."""
        return self._rebuild(true(), executor, progress)

    def _import(
        self,
        units: list[list[Path]],
        restores: Callable[[Sequence[Path]], bool],
        executor: Executor | None,
        progress: Progress | None,
        model: str | None,
        replace: bool,
    ) -> Iterator[tuple[tuple[Path, ...], Reading]]:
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
                    elif (added := self._save(outcome, restore=restores(unit))).status == "left_out":
                        report.left_out += 1
                    else:
                        getattr(report, added.status).append(added.id)
                        report.edited += filter(None, [self._edited_copy(outcome, added)])
                yield tuple(unit), Reading(looks, report)
            done += batch.size
            if progress:
                progress(done / total if total else 1.0, batch.units[-1][-1].name)

    def _rebuild(
        self, chosen: ColumnElement[bool], executor: Executor | None = None, progress: Progress | None = None
    ) -> list[CtxvizError]:
        with self._database.reading() as connection:
            rows = connection.execute(select(*SHOWN_COLUMNS).where(self._is_outdated(), chosen)).all()
        errors = []
        results = in_order(
            derive_or_refuse, map(self._log, rows), executor if len(rows) > INLINE_REBUILDS else None
        )
        for done, (prepared, row) in enumerate(zip(results, rows, strict=True), 1):
            with self._database.writing() as (connection, revision):
                if not writing.is_still_stored(connection, row):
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

    def _save(self, prepared: Prepared | PackedLog, *, restore: bool = True) -> Added:
        if isinstance(prepared, PackedLog):
            with self._database.reading() as connection:
                if id := writing.id_of_sound_copy(connection, prepared):
                    return Added(id, "unchanged")
            prepared = derive(prepared)
        with self._database.writing() as (connection, revision):
            if id := joining.holder_of(connection, prepared):
                return Added(id, "unchanged")
            return writing.save(connection, revision, prepared, restore)

    def _join(self, id: str) -> list[str]:
        """The ids of the sessions that became one with this one, the one that stays first. Often none."""
        while True:
            with self._database.reading() as connection:
                if self._database.upgrade_failure or not (family := joining.family_of(connection, id)):
                    return []
            with self._database.writing() as (connection, revision):
                if all(writing.is_still_stored(connection, row) for row in family.rows):
                    ids = [row.id for row in family.rows]
                    writing.replace(connection, revision, family.prepared, ids)
                    return ids

    def _edited_copy(self, prepared: Prepared | PackedLog, added: Added) -> EditedCopy | None:
        if isinstance(prepared, PackedLog):
            return None
        with self._database.reading() as connection:
            return edited_copy(connection, prepared, added)

    def _settle_edits(self, report: ImportReport, replace: bool) -> None:
        """A session that was itself among the logs is never erased."""
        copies, report.edited = report.edited, []
        given = Counter(report.ids) - Counter(c.added.id for c in copies if c.added.id in c.other_versions)
        for copy in copies:
            with self._database.reading() as connection:
                stored = searching.find(connection, copy.other_versions)
            is_wanted = not given.keys().isdisjoint(stored)
            if replace and stored and not is_wanted:
                getattr(report, copy.added.status).remove(copy.added.id)
                report.updated.append(self.replace(copy).id)
            # An earlier state of a log, imported along with the log itself, is nothing to tell of.
            elif stored and not (is_wanted and copy.is_earlier_state):
                report.edited.append(copy)

    def _digests(self, model: str | None) -> set[str]:
        """Of the stored logs whose figures would not change if that model were assumed."""
        query = select(sessions.c.digest)
        with self._database.reading() as connection:
            return set(connection.scalars(query.where(sessions.c.assumed_model == model) if model else query))

    def _ids_with_kin(self) -> set[str]:
        with self._database.reading() as connection:
            return set() if self._database.upgrade_failure else kin.ids_with_kin(connection)

    def _log(self, row: Row[Any]) -> PackedLog:
        with self._database.reading() as connection:
            return writing.read_log(connection, row)
