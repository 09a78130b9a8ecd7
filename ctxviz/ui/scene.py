"""Everything that a view draws from, worked out once per redraw."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.run import Run, as_recorded
from ctxviz.engine import Policy, Ratios
from ctxviz.model import Session, Thread, Timeline, memoized
from ctxviz.report.sides import Side, sides_of
from ctxviz.ui.state import State

Drawing = Iterator[None]
"""A view at work. It yields once, when its chart is sent, so that the rest does not hold the chart up."""

_RUNS_KEPT = 12
_ANY_RATIOS = Ratios.parse("default")


@dataclass
class Scene:
    state: State
    session: Session
    thread: Thread
    recorded: Run
    replayed: Run
    call: int

    @classmethod
    def of(cls, state: State, session: Session) -> "Scene":
        state.last_drawn = weakref.ref(session)
        state.thread = min(state.thread, len(session.threads) - 1)
        thread = session.threads[state.thread]
        state.tracked_blocks = tuple(block for block in state.tracked_blocks if block < len(thread.spans))
        # With fixed ratios, so that a slider does not redo the recording's analysis.
        recorded = run_of(thread, as_recorded(state.policy).sized(ratios=_ANY_RATIOS), state.assumptions)
        peak = int(recorded.timeline.prompt_tokens.argmax())
        call = peak if state.call is None else min(state.call, len(thread.calls) - 1)
        return cls(state, session, thread, recorded, run_of(thread, state.policy, state.assumptions), call)

    @property
    def sides(self) -> list[Side]:
        return sides_of(self.recorded, self.replayed)

    @property
    def side(self) -> Side:
        """The one whose details are shown."""
        return next((side for side in self.sides if side.name == self.state.side), self.sides[0])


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
