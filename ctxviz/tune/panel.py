"""The sessions that judge each policy: which are held out, the work on each, and the sums."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from concurrent.futures import BrokenExecutor, Executor, Future
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.cache.markers import lacks_markers
from ctxviz.analysis.run import Run, replay
from ctxviz.analysis.totals import Totals, sum_totals
from ctxviz.engine import Policy, replay_thread
from ctxviz.engine.hindsight import hindsight_timeline
from ctxviz.errors import gave_nothing
from ctxviz.model import CtxvizError, Session, Slot, Thread
from ctxviz.model.index import CallKeys, call_keys, content_marks, own_calls, with_only
from ctxviz.providers import thread_window
from ctxviz.readers import Loaded, read_paths

_HOLD_OUT_ONE_IN = 3
_HEADROOM = 1.5
"""A window has to be this much larger than what it holds, for the reserve and for new blocks."""
_WIDEST_RANGE = 16
_SMALLEST_WINDOW = 8000
"""A smaller one may suit a short log, but the next long message would overflow it."""

Given = Session | str | PathLike[str]
Source = Session | Path
Sums = tuple[Totals, Totals | None]
"""Over the sessions that are tuned on, and over those held out."""
Repeats = dict[int, frozenset[int | None]]
"""By a session's place in its source: the keys of its calls that another session counts."""


class Job(NamedTuple):
    policies: Sequence[Policy]
    assumptions: Assumptions
    model: str | None = None
    deadline: float | None = None
    """Seconds since the epoch. No policy is begun after it."""
    hindsight: Policy | None = None
    """If given, the baseline under this policy's budget comes last in the totals."""


class Kinship(NamedTuple):
    """What relates a session to others. A worker sends this in place of the whole session."""

    id: str
    keys: CallKeys
    marks: list[int]
    """The `content_marks` of its main thread."""

    @classmethod
    def of(cls, session: Session) -> "Kinship":
        return cls(session.id, call_keys(session), content_marks(session)[0])


class Windows(NamedTuple):
    """The range of working windows that is worth searching."""

    smallest: int
    largest: int


class Extent(NamedTuple):
    """What one thread says about that range."""

    system_tokens: int
    """The system slot at its largest."""
    peak: int
    """The largest prompt with nothing evicted."""
    window: int
    """The one that it was recorded with."""

    @classmethod
    def of(cls, thread: Thread) -> "Extent":
        whole = replay_thread(thread, Policy.preset("keep-all"))
        system = int(whole.slot_tokens[:, Slot.SYSTEM].max(initial=0))
        return cls(system, whole.peak, thread_window(thread).tokens)


class Scored(NamedTuple):
    name: str
    kinship: Kinship | None
    extents: list[Extent]
    """Both come only from the first job, the one with the hindsight baseline."""
    totals: list[Totals]
    lacks_markers: bool


class Scores(NamedTuple):
    sessions: list[Scored]
    refused: list[str]


class Panel:
    """Its first job settles which logs can be read, where each call counts, and what is held out."""

    def __init__(self, sources: Sequence[Source], executor: Executor) -> None:
        self._sources: dict[Source, Repeats] = {source: {} for source in sources}
        self._executor = executor
        self._held_out: set[int] = set()
        self.tuned_names: list[str] = []
        self.held_out_names: list[str] = []
        self.refused: list[str] = []
        self.windows = Windows(0, 0)
        self.lacks_markers = False

    def open(self, job: Job, progress: Callable[[float], object]) -> list[Sums]:
        scores = self._run(self._sources, job, progress)
        self.refused = [reason for one in scores.values() for reason in one.refused]
        scores = {source: one for source, one in scores.items() if one.sessions}
        if not scores:
            raise gave_nothing(self.refused, "no session to tune on")
        sessions = [session for one in scores.values() for session in one.sessions]
        kinships = [session.kinship for session in sessions if session.kinship]
        self._sources = _repeats_in(scores, kinships)
        # Shared calls are known only now, so the forks are replayed again without them.
        forks = {source: repeats for source, repeats in self._sources.items() if repeats}
        scores |= self._run(forks, job, progress)
        sessions = self._sessions_in(scores, len(sessions))
        self._held_out = held_out(ties(kinships), [session.totals[0].prompt_tokens for session in sessions])
        self.windows = windows_for([extent for session in sessions for extent in session.extents])
        self.lacks_markers = any(session.lacks_markers for session in sessions)
        for index, session in enumerate(sessions):
            (self.held_out_names if index in self._held_out else self.tuned_names).append(session.name)
        return self._sums(sessions)

    def judge(self, job: Job, progress: Callable[[float], object]) -> list[Sums]:
        """For as many of the job's policies as every session finished by the deadline."""
        scores = self._run(self._sources, job, progress)
        return self._sums(self._sessions_in(scores, len(self.tuned_names) + len(self.held_out_names)))

    def _sessions_in(self, scores: dict[Source, Scores], expected: int) -> list[Scored]:
        sessions = [session for one in scores.values() for session in one.sessions]
        if len(sessions) != expected:
            reasons = [why for one in scores.values() for why in one.refused if why not in self.refused]
            raise CtxvizError(f"the logs changed during the search. {' '.join(reasons[:1])}".strip())
        return sessions

    def _run(
        self, sources: dict[Source, Repeats], job: Job, progress: Callable[[float], object]
    ) -> dict[Source, Scores]:
        futures: dict[Source, Future[Scores]] = {}
        scores: dict[Source, Scores] = {}
        try:
            for source, repeats in sources.items():
                futures[source] = self._executor.submit(_score, source, repeats, job)
                if futures[source].done():
                    progress(len(futures) / len(sources))
            for source, future in futures.items():
                was_done = future.done()
                scores[source] = _result(source, future)
                if not was_done:
                    progress(len(scores) / len(sources))
        except BrokenExecutor:
            raise CtxvizError("a worker process ended early, most likely for lack of memory") from None
        finally:
            for future in futures.values():
                future.cancel()
        return scores

    def _sums(self, sessions: list[Scored]) -> list[Sums]:
        sums = []
        for row in zip(*(session.totals for session in sessions), strict=False):
            tuned = [totals for index, totals in enumerate(row) if index not in self._held_out]
            others = [row[index] for index in sorted(self._held_out)]
            sums.append((sum_totals(tuned), sum_totals(others) if others else None))
        return sums


def windows_for(extents: Sequence[Extent]) -> Windows:
    """From a little above the system slot to one that evicts nothing.

    One window serves every thread, so it never passes the real window of a thread that could outgrow that.
    """
    roomy = max((min(_HEADROOM * each.peak, each.window) for each in extents), default=0)
    largest = min([roomy, *(each.window for each in extents if each.peak > each.window)])
    system = max((each.system_tokens for each in extents), default=0)
    return Windows(int(max(_HEADROOM * system, largest / _WIDEST_RANGE, _SMALLEST_WINDOW)), int(largest))


def ties(sessions: Sequence[Kinship]) -> list[Set[Hashable]]:
    """Per session: what it has in common with its forks and with longer or shorter copies of its log."""
    last_marks = {session.marks[-1] for session in sessions}
    return [
        {session.id, *chain.from_iterable(session.keys), *last_marks.intersection(session.marks)} - {"", None}
        for session in sessions
    ]


def families(ties: Sequence[Set[Hashable]]) -> list[list[int]]:
    """The indexes of sessions that are joined, directly or through others, by a tie in common."""
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, own in enumerate(ties):
        for tie in own:
            holders[tie].append(index)
    found, placed = [], set()
    for first in range(len(ties)):
        family, waiting = [], [first]
        while waiting:
            if (index := waiting.pop()) not in placed:
                placed.add(index)
                family.append(index)
                waiting += [other for tie in ties[index] for other in holders.pop(tie, [])]
        if family:
            found.append(sorted(family))
    return found


def held_out(ties: Sequence[Set[Hashable]], sizes: Sequence[int]) -> set[int]:
    """Every third family by size, from the second largest, so that both sides have long sessions."""
    by_size = sorted(families(ties), key=lambda family: -sum(sizes[index] for index in family))
    return {index for family in by_size[1::_HOLD_OUT_ONE_IN] for index in family}


def _repeats_in(scores: dict[Source, Scores], kinships: list[Kinship]) -> dict[Source, Repeats]:
    repeats: dict[Source, Repeats] = {source: {} for source in scores}
    places = [(source, place) for source, one in scores.items() for place in range(len(one.sessions))]
    keys = [kinship.keys for kinship in kinships]
    for (source, place), threads, own in zip(places, keys, own_calls(keys), strict=True):
        counted = {thread[number] for thread, numbers in zip(threads, own, strict=True) for number in numbers}
        if left_out := frozenset(chain.from_iterable(threads)) - counted:
            repeats[source][place] = left_out
    return repeats


def _score(source: Source, repeats: Repeats, job: Job) -> Scores:
    loaded = Loaded([source]) if isinstance(source, Session) else read_paths([source], model=job.model)
    sessions = [_scored(session, repeats.get(place), job) for place, session in enumerate(loaded.sessions)]
    return Scores(sessions, list(map(str, loaded.refused)))


def _scored(session: Session, repeated: Set[int | None] | None, job: Job) -> Scored:
    kinship = Kinship.of(session) if job.hindsight else None
    if repeated:
        own = [[n for n, key in enumerate(keys) if key not in repeated] for keys in call_keys(session)]
        session = with_only(session, own)
    totals = []
    for policy in job.policies:
        if job.deadline is not None and time.time() >= job.deadline:
            break
        totals.append(replay(session, policy, assumptions=job.assumptions).totals.plain())
    if job.hindsight:
        timelines = (
            hindsight_timeline(thread, job.hindsight, job.assumptions.cache) for thread in session.threads
        )
        totals.append(
            sum_totals([Run(timeline, job.hindsight, job.assumptions).totals for timeline in timelines])
        )
    extents = list(map(Extent.of, session.threads)) if job.hindsight else []
    return Scored(session.name, kinship, extents, totals, any(map(lacks_markers, session.threads)))


def _result(source: Source, future: Future[Scores]) -> Scores:
    try:
        return future.result()
    except BrokenExecutor:
        raise
    except Exception as error:
        # Whatever one log does to a replay, the others still count.
        cause = error if isinstance(error, CtxvizError) else f"its replay failed with {error!r}"
        return Scores([], [f"{source.name}: {cause}"])
