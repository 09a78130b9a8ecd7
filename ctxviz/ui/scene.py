"""Everything that a view draws from, worked out once per redraw."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from ctxviz.advice.advisor import advise, change_behind
from ctxviz.advice.plans import Advice
from ctxviz.advice.trials import Change, replay_change
from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.analysis.run import Replay, Run, as_recorded
from ctxviz.engine import Policy, Ratios
from ctxviz.model import Session, Thread, Timeline, memoized
from ctxviz.providers.rules import HOUR
from ctxviz.report.sides import Side, sides_of
from ctxviz.ui.state import State

Drawing = Iterator[None]
"""A view at work. It yields once, when its chart is sent, so that the rest does not hold the chart up."""

LONGER_CACHE = "1-hour-cache"
_RUNS_KEPT, _TRIALS_KEPT = 12, 2
_ANY_RATIOS = Ratios.parse("default")


class Trial(NamedTuple):
    """A change that is no policy, such as a setting of the agent's, and the replay without it."""

    title: str
    before: Replay
    after: Replay


@dataclass
class Scene:
    """Runs are of the open thread. Replays are of the whole session, and are made when first read."""

    state: State
    session: Session
    thread: Thread
    recorded: Run
    replayed: Run
    call: int
    trial: Trial | None

    @classmethod
    def of(cls, state: State, session: Session) -> "Scene":
        state.last_drawn = weakref.ref(session)
        state.thread = min(state.thread, len(session.threads) - 1)
        thread = session.threads[state.thread]
        state.tracked_blocks = tuple(block for block in state.tracked_blocks if block < len(thread.spans))
        recorded = run_of(thread, _recording_policy(state.policy), state.assumptions)
        peak = int(recorded.timeline.prompt_tokens.argmax())
        call = peak if state.call is None else min(state.call, len(thread.calls) - 1)
        trial = _trials(session)(state.tried, state.policy, state.assumptions) if state.tried else None
        replayed = (
            trial.after.threads[state.thread] if trial else run_of(thread, state.policy, state.assumptions)
        )
        return cls(state, session, thread, recorded, replayed, call, trial)

    @property
    def has_replay(self) -> bool:
        return bool(self.trial) or not self.state.policy.as_recorded

    @property
    def sides(self) -> list[Side]:
        return sides_of(self.recorded, self.replayed)[: 1 + self.has_replay]

    @property
    def under_sidebar(self) -> Run:
        """The open thread under the sidebar's policy. During a trial, `replayed` is another run."""
        return run_of(self.thread, self.state.policy, self.state.assumptions)

    @property
    def in_thread(self) -> str:
        """Words to follow a figure of the open thread, where the session's own would differ."""
        return " in this thread" * (len(self.session.threads) > 1)

    def sides_in(self, thread: Thread) -> list[Side]:
        """The same sides, for any thread of the session."""
        if thread is self.thread:
            return self.sides
        place = self.session.threads.index(thread)
        replays = (self.recording, self.replay)
        return [Side(side.name, each.threads[place]) for side, each in zip(self.sides, replays, strict=False)]

    @property
    def side(self) -> Side:
        """The one whose details are shown."""
        return next((side for side in self.sides if side.name == self.state.side), self.sides[0])

    @cached_property
    def recording(self) -> Replay:
        return self.under(_recording_policy(self.state.policy))

    @cached_property
    def replay(self) -> Replay:
        return self.trial.after if self.trial else self.under(self.state.policy)

    @property
    def shown(self) -> Replay:
        """The whole session, on the side whose details are shown."""
        return self.recording if self.side.name == "Recorded" else self.replay

    def under(self, policy: Policy) -> Replay:
        return _replay_of(self.session, policy, self.state.assumptions)

    @property
    def has_advice(self) -> bool:
        return self.state.assumptions.prices in _advice(self.session)


def advice_on(session: Session, prices: tuple[Price, ...]) -> Advice:
    if (advice := _advice(session).get(prices)) is None:
        advice = _advice(session)[prices] = advise(session, prices=prices)
    return advice


@memoized
def _advice(_: Session) -> dict[tuple[Price, ...], Advice]:
    return {}


def _recording_policy(policy: Policy) -> Policy:
    """With fixed ratios, so that a slider does not redo the recording's analysis."""
    return as_recorded(policy).sized(ratios=_ANY_RATIOS)


def _replay_of(session: Session, policy: Policy, assumptions: Assumptions) -> Replay:
    runs = tuple(run_of(thread, policy, assumptions) for thread in session.threads)
    return Replay(session, policy, assumptions, runs)


@memoized
def _trials(session: Session) -> Callable[[str, Policy, Assumptions], Trial | None]:
    return lru_cache(_TRIALS_KEPT)(partial(_trial, session))


def _trial(session: Session, name: str, policy: Policy, assumptions: Assumptions) -> Trial | None:
    """None if the change is no longer advised, as when the log has grown."""
    if name == LONGER_CACHE:
        longer = replace(assumptions, lifetime_seconds=HOUR)
        return Trial("With a 1-hour cache", *(_replay_of(session, policy, a) for a in (assumptions, longer)))
    [plan] = advice_on(session, assumptions.prices).plans
    if not (action := next((each for each in plan.actions if each.id == name), None)):
        return None
    today, change = change_behind(action, session, assumptions.prices)
    return Trial(
        action.title, *(replay_change(session, today, each, assumptions) for each in (Change(), change))
    )


def run_of(thread: Thread, policy: Policy, assumptions: Assumptions) -> Run:
    """Recent runs are kept with the thread, so every tab shares them and they go when it does."""
    return _runs(thread)(policy, assumptions)


@memoized
def _runs(thread: Thread) -> Callable[[Policy, Assumptions], Run]:
    return lru_cache(_RUNS_KEPT)(lambda policy, assumptions: short_lived(Run.of(thread, policy, assumptions)))


def short_lived(run: Run) -> Run:
    """Frees a replay's arrays as soon as its run is dropped.

    The results cached on a timeline refer back to it, and that cycle would wait for the garbage collector.
    """
    if not run.timeline.is_recording:
        # A strong reference to the timeline would keep its thread alive, and the thread keeps this run.
        weakref.finalize(run, _forget_results, weakref.ref(run.timeline))
    return run


def _forget_results(timeline: Callable[[], Timeline | None]) -> None:
    if alive := timeline():
        alive.memo.clear()
