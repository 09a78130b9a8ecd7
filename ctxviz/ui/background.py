"""The tuner's search, and other long work. Each has a thread, since a click interrupts a page's script."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.engine import Policy
from ctxviz.model import CtxvizError, Session
from ctxviz.tune import Tuning, tune

Result = TypeVar("Result")
Progress = Callable[[float], None]


class Job(threading.Thread, Generic[Result]):
    """`subject` stands for what the work is done on. The work is stopped when it next reports progress."""

    def __init__(self, subject: Hashable, work: Callable[[Progress], Result]) -> None:
        super().__init__(target=self._do, args=(work,), daemon=True)
        self.subject, self.share = subject, 0.0
        self.is_stop_asked = self.was_shown = False
        self.result: Result | None = None
        self.failure = "It failed; the server's log has the details."

    def stop(self) -> None:
        self.is_stop_asked = True

    def _do(self, work: Callable[[Progress], Result]) -> None:
        try:
            self.result = work(self._advance)
        except CtxvizError as error:
            self.failure = str(error)

    def _advance(self, share: float) -> None:
        self.share = min(share, 1.0)
        if self.is_stop_asked:
            raise CtxvizError("It was stopped before it had a result.")


class Goal(NamedTuple):
    """What the user has asked the search for."""

    base: Policy
    """Every policy tried has its reserve, pins and rules, and its window if it has one."""
    fault_limit: float | None
    """Against the recording. None means that `base` is the policy to beat."""
    assumptions: Assumptions

    @property
    def settings(self) -> Hashable:
        """All of the goal that bears on the result."""
        base = self.base
        kept = base.window, base.ratios.output, base.pin_task, base.rules, base.recall
        return base if self.fault_limit is None else kept, self.fault_limit, self.assumptions


class RunningSearch(Job[Tuning]):
    def __init__(self, subject: Hashable, goal: Goal, sessions: Sequence[Session]) -> None:
        base, limit, assumed = self.goal = goal
        beat = base if limit is None else None
        search = partial(tune, sessions, base=base, beat=beat, fault_limit=limit, assumptions=assumed)
        super().__init__(subject, lambda progress: search(progress=progress))
