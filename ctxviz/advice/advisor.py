"""From logs to plans: survey every session, replay each option, then replay the best ones together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from datetime import date
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

from ctxviz.advice.comparison import compare
from ctxviz.advice.options import Option, options_for, today_of
from ctxviz.advice.planner import Planner
from ctxviz.advice.plans import Action, Advice
from ctxviz.advice.survey import Profile, Source, Surveyed, profile_of, read_source
from ctxviz.advice.trials import Change, Today, Trial, try_changes
from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.errors import gave_nothing
from ctxviz.model import CtxvizError, Session, memoized
from ctxviz.model.index import own_calls
from ctxviz.readers import sources_of

Task = TypeVar("Task")
Result = TypeVar("Result")
Given = Source | str | PathLike[str]

SAMPLE = 40
_STAGES = {"survey": (0.0, 0.3), "alone": (0.3, 0.75), "together": (0.75, 0.9), "again": (0.9, 1.0)}


def advise(
    sessions_or_paths: Given | Iterable[Given],
    *,
    prices: Sequence[Price] = (),
    changed: date | None = None,
    sample: int | None = SAMPLE,
    model: str | None = None,
    executor: Executor | None = None,
    progress: Callable[[float], object] | None = None,
) -> Advice:
    """What to change in each agent that wrote these logs, and what each change saves.

    Settings:
        prices: Your own, in the place of the listed ones.
        changed: In the place of plans, compare the cost per call before and after this day or moment.
        sample: The most sessions of one agent to replay; the costly ones are likelier to be. None for all.
        model: Fills in calls that name none.
        executor: Shares out the sessions. Without one, the work is done in this thread.
        progress: Is given the share done.
    """
    if sample is not None and sample < 2:
        raise CtxvizError("a sample needs at least 2 sessions")
    runner = _Runner(Assumptions(tuple(prices)), model, executor, progress or (lambda _: None))
    by_agent = runner.survey(sources_of(sessions_or_paths))
    if changed:
        comparisons = [
            compare(agent, [s.spending for s in some], changed) for agent, some in by_agent.items()
        ]
        return Advice([], comparisons, runner.refused)
    planners = [Planner(agent, sessions, sample) for agent, sessions in by_agent.items()]
    runner.replay(planners, Planner.each_alone, "alone")
    runner.replay(planners, Planner.one_more_each_time, "together")
    runner.replay(planners, Planner.final_sets, "again")
    return Advice([planner.plan() for planner in planners], [], runner.refused)


def change_behind(action: Action, session: Session, prices: tuple[Price, ...] = ()) -> tuple[Today, Change]:
    """For an action that was advised on this session alone: how the agent is set, and what would change."""
    today, options = _options_of(session)(prices)
    return today, next(each.change for each in options if (each.id, each.title) == (action.id, action.title))


@memoized
def _options_of(session: Session) -> Callable[[tuple[Price, ...]], tuple[Today, list[Option]]]:
    @lru_cache(1)
    def options(prices: tuple[Price, ...]) -> tuple[Today, list[Option]]:
        profile = profile_of(session, Assumptions(prices))
        today = today_of(profile.agent, [profile])
        return today, options_for(today, [profile], [session.n_calls])

    return options


class _Job(NamedTuple):
    source: Source
    place: int
    own: list[list[int]]
    today: Today
    changes: list[Change]


class _Runner:
    """Does each round's work on the sessions, here or in an executor."""

    def __init__(
        self,
        assumptions: Assumptions,
        model: str | None,
        executor: Executor | None,
        progress: Callable[[float], object],
    ) -> None:
        self._assumptions, self._model = assumptions, model
        self._executor, self._progress = executor, progress
        self.refused: list[str] = []

    def survey(self, sources: Sequence[Source]) -> dict[str, list[Surveyed]]:
        """By agent, the costliest first: the sessions that have calls of their own, oldest first."""
        if len(sources) == 1:
            # A lone log is read once, and not in each round.
            loaded = read_source(sources[0], self._model)
            sources, self.refused, self._executor = loaded.sessions, list(map(str, loaded.refused)), None
        found: list[tuple[Source, int, Profile]] = []
        work = partial(_survey, model=self._model, assumptions=self._assumptions)
        for source, (profiles, refused) in zip(sources, self._each(work, sources, "survey"), strict=True):
            found += [(source, place, profile) for place, profile in enumerate(profiles)]
            self.refused += refused
        if not found:
            raise gave_nothing(self.refused, "there is no session to advise on")
        owns = own_calls([profile.keys for *_, profile in found])
        sessions = [Surveyed.of(*each, own) for each, own in zip(found, owns, strict=True) if any(own)]
        by_agent = defaultdict(list)
        for session in sorted(sessions, key=lambda each: (each.spending.last_time or 0, each.spending.usd)):
            by_agent[session.profile.agent].append(session)
        return dict(sorted(by_agent.items(), key=lambda pair: -sum(each.spending.usd for each in pair[1])))

    def replay(
        self, planners: Sequence[Planner], wanted: Callable[[Planner], list[Change]], stage: str
    ) -> None:
        asked = {
            p: [change for change in dict.fromkeys(wanted(p)) if change not in p.results] for p in planners
        }
        asked = {planner: changes for planner, changes in asked.items() if changes}
        jobs = [
            _Job(each.source, each.place, each.own, planner.today, changes)
            for planner, changes in asked.items()
            for each in planner.replayed
        ]
        trials = iter(
            list(self._each(partial(_try, model=self._model, assumptions=self._assumptions), jobs, stage))
        )
        for planner, changes in asked.items():
            planner.record(changes, [next(trials) for _ in planner.replayed])
        self._progress(_STAGES[stage][1])

    def _each(self, work: Callable[[Task], Result], tasks: Sequence[Task], stage: str) -> Iterator[Result]:
        begin, end = _STAGES[stage]
        try:
            for done, result in enumerate(
                self._executor.map(work, tasks) if self._executor else map(work, tasks), 1
            ):
                self._progress(begin + (end - begin) * done / len(tasks))
                yield result
        except BrokenExecutor:
            raise CtxvizError("a worker process ended early, most likely for lack of memory") from None


def _survey(source: Source, model: str | None, assumptions: Assumptions) -> tuple[list[Profile], list[str]]:
    try:
        loaded = read_source(source, model)
    except CtxvizError as error:
        return [], [str(error)]
    return [profile_of(session, assumptions) for session in loaded.sessions], list(map(str, loaded.refused))


def _try(job: _Job, model: str | None, assumptions: Assumptions) -> Trial:
    sessions = read_source(job.source, model).sessions[job.place :]
    # A running agent's log grows between rounds, and then the calls that were surveyed still count.
    sizes = [len(thread.calls) for session in sessions[:1] for thread in session.threads]
    if len(sizes) < len(job.own) or any(own and own[-1] >= n for own, n in zip(job.own, sizes, strict=False)):
        name = job.source if isinstance(job.source, Path) else "a session"
        raise CtxvizError(f"{name} lost calls while it was read; try again")
    return try_changes(sessions[0], job.own, job.today, job.changes, assumptions)
