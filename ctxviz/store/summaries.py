"""The summary of the stored sessions, or of logs that are read and not stored."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ctxviz.analysis.overview import Overview, Since, checked_grouping, moment_of
from ctxviz.analysis.run import replay
from ctxviz.errors import gave_nothing
from ctxviz.model import CtxvizError, Session
from ctxviz.model.index import content_marks
from ctxviz.readers import SourceFile
from ctxviz.readers.detection import CHEAP_BYTES
from ctxviz.readers.inputs.sources import Disk
from ctxviz.readers.loading import Scan
from ctxviz.store.database import StoreError, storable
from ctxviz.store.figures import ledger_for
from ctxviz.store.importing import batches_of, in_order, is_worth_sharing, units_of
from ctxviz.store.ledgers import Ledger, decode_sums
from ctxviz.store.packing import PackedFile, PackedLog
from ctxviz.store.preparing import refusal
from ctxviz.store.store import Store
from ctxviz.store.summing import Entry, overview_of
from ctxviz.store.ties import Ties, ties_of

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def summary(
    paths: Paths | None = None,
    *,
    by: str = "day",
    since: Since = None,
    zone: tzinfo | None = None,
    model: str | None = None,
    executor: Executor | None = None,
) -> Overview:
    """What these logs cost, or else the stored sessions. Calls that forks share count once.

    Settings:
        by: What the rows are: "day", "project", "model", "agent", "tool" or "file".
        since: Only the calls from then on: "7d", "12h" or "2w" back from now, or a day or moment.
        zone: The time zone of days. Without one, the local one.
        model: Fills in calls of the logs that name none.
        executor: Shares out the logs. Without one, the work is done in this thread.
    """
    checked_grouping(by), moment_of(since)
    if paths is None:
        with Store() as store:
            with suppress(StoreError):
                store.rebuild(executor)
            return store.summary(by, since, zone)
    logs = ReadLogs([paths] if isinstance(paths, str | PathLike) else paths, model, executor)
    for error in logs.refused:
        warnings.warn(f"Left out: {error}", stacklevel=2)
    return logs.summary(by, since, zone)


class _Read(NamedTuple):
    agent_id: str
    file: str
    marks: frozenset[int]
    project: str
    ledger: Ledger
    ties: Ties


class ReadLogs:
    """The ledgers of the logs under some paths. Raises LogError if they hold no session."""

    def __init__(
        self,
        paths: Iterable[str | PathLike[str]],
        model: str | None = None,
        executor: Executor | None = None,
        progress: Callable[[float], object] = lambda _: None,
    ) -> None:
        batches = batches_of(list(units_of(paths)))
        work, sharer = partial(_read, model=model), executor if is_worth_sharing(batches) else None
        outcomes: list[_Read | CtxvizError] = []
        for done, some in enumerate(in_order(work, (batch.units for batch in batches), sharer), 1):
            outcomes += some
            progress(done / len(batches))
        self.refused = [each for each in outcomes if isinstance(each, CtxvizError)]
        self._logs = list(_each_once([each for each in outcomes if isinstance(each, _Read)]))
        if not self._logs:
            raise gave_nothing(self.refused, "there is no log to sum up")

    def summary(self, by: str = "day", since: Since = None, zone: tzinfo | None = None) -> Overview:
        def fetch(field: str, numbers: list[int]) -> dict[int, bytes]:
            return {number: getattr(self._logs[number].ledger, field) for number in numbers}

        entries = [
            Entry(place, head, self._logs[head].project, decode_sums(self._logs[place].ledger.sums))
            for place, head in enumerate(_heads(self._logs))
        ]
        return overview_of(entries, fetch, checked_grouping(by), moment_of(since, zone), zone)


def _read(units: list[list[Path]], model: str | None) -> list[_Read | CtxvizError]:
    disk = Disk()
    outcomes: list[_Read | CtxvizError] = []
    for unit in units:
        loaded = Scan([disk.request(path) for path in unit], model, None).run()
        outcomes += loaded.refused
        for session in loaded.sessions:
            try:
                outcomes.append(_read_of(session, loaded.sources[session]))
            except Exception as error:
                outcomes.append(refusal(session.name, error))
    return outcomes


def _read_of(session: Session, sources: list[SourceFile]) -> _Read:
    ledger, _ = ledger_for(replay(session, "recorded"))
    openings = []
    for source in sources:
        with source.open() as stream:
            openings.append(PackedFile(source.name, stream.read(CHEAP_BYTES)))
    ties, marks = ties_of(PackedLog("", openings, ""), session), frozenset(chain(*content_marks(session)))
    return _Read(session.id, session.files[0], marks, storable(session.project), ledger, ties)


def _heads(logs: list[_Read]) -> Iterator[int]:
    """For each log: its own place or, for a sub-agent's that was read apart, that of its session."""
    holders = {key: place for place, log in enumerate(logs) for key in log.ties.holds}
    for place in range(len(logs)):
        line = [place]
        while (parent := logs[line[-1]].ties.parent) and holders.get(parent[0], place) not in line:
            line.append(holders[parent[0]])
        yield line[-1]


def _each_once(logs: list[_Read]) -> Iterator[_Read]:
    """As in the store, a copy of a log, or an earlier state of it, is not another session."""
    seen: set[tuple[str, frozenset[int]]] = set()
    holders: dict[tuple[str, int], list[_Read]] = defaultdict(list)
    for log in sorted(logs, key=lambda each: -len(each.marks)):
        origin = log.agent_id or log.file
        longer = min((holders[origin, mark] for mark in log.marks), key=len)
        if (log.agent_id, log.marks) not in seen and not any(log.marks < each.marks for each in longer):
            seen.add((log.agent_id, log.marks))
            for mark in log.marks:
                holders[origin, mark].append(log)
            yield log
