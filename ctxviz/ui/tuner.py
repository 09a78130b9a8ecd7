"""A search for a better policy. It has its own thread, since any click interrupts a page's script."""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.engine import Policy
from ctxviz.model import CtxvizError, Session
from ctxviz.tune import Tuning, tune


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


class RunningSearch(threading.Thread):
    def __init__(self, subject: Hashable, goal: Goal, sessions: Sequence[Session]) -> None:
        super().__init__(target=self._search, args=(sessions,), daemon=True)
        self.subject, self.goal = subject, goal
        self.share, self.is_stop_asked = 0.0, False
        self.tuning: Tuning | None = None
        self.failure = "The search failed; the server's log has the details."

    def stop(self) -> None:
        self.is_stop_asked = True

    def _search(self, sessions: Sequence[Session]) -> None:
        base, limit, assumed = self.goal
        beat = base if limit is None else None
        try:
            self.tuning = tune(
                sessions, base=base, beat=beat, fault_limit=limit, assumptions=assumed, progress=self._advance
            )
        except CtxvizError as error:
            self.failure = str(error)

    def _advance(self, share: float) -> None:
        self.share = min(share, 1.0)
        if self.is_stop_asked:
            raise CtxvizError("The search was stopped.")
