"""Whether a change worked: the sessions before a date against those after it, per call."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ctxviz.advice.agents import title_of
from ctxviz.analysis.wording import counted, dollars
from ctxviz.model import Floats

FEWEST_SESSIONS = 5
"""On each side. The calls of one session are alike, so many calls do not make up for few sessions."""
_RESAMPLES = 2000


class Spending(NamedTuple):
    """One session's calls that have a cost."""

    first_time: float | None
    last_time: float | None
    calls: int
    usd: float
    prompt_tokens: int
    model: str
    """The one with the most calls."""


class Period(Struct, frozen=True):
    """The sessions on one side of the date. A figure is None if there are none."""

    sessions: int
    calls: int
    cost_per_call_usd: float | None = None
    middle_half_usd: tuple[float, float] | None = None
    """The quartiles of the sessions' own costs per call."""
    prompt_tokens_per_call: float | None = None
    model: str = ""
    """The one that most of the calls went to."""


class Comparison(Struct, frozen=True):
    """One agent's cost per call before and after a change."""

    agent: str
    result: Literal["cheaper", "dearer", "unclear", "too-few"]
    verdict: str
    before: Period
    after: Period
    change: float | None
    """In the cost per call, as a share of what it was."""
    change_range: tuple[float, float] | None
    """Its 95% interval, from resampling whole sessions. None with too few sessions."""
    notes: list[str]

    @property
    def headline(self) -> str:
        return f"{title_of(self.agent)}: {self.verdict}"


def compare(agent: str, sessions: Sequence[Spending], changed: date) -> Comparison:
    """A day, or a time with no zone, is taken as UTC."""
    changed = changed if isinstance(changed, datetime) else datetime.combine(changed, time())
    moment = changed.replace(tzinfo=changed.tzinfo or UTC).timestamp()
    priced = [each for each in sessions if each.calls and each.usd]
    earlier = [each for each in priced if each.last_time is not None and each.last_time < moment]
    later = [each for each in priced if each.first_time is not None and each.first_time >= moment]
    before, after = _period(earlier), _period(later)
    notes = ["Costs are from reported usage, and modelled for calls that report none."]
    if n_left_out := len(sessions) - len(earlier) - len(later):
        notes.append(
            f"Left out: {counted(n_left_out, 'session')} running at that time, or with no time or cost."
        )
    if earlier and later and before.model != after.model:
        notes.append("The main model changed too, which moves the cost whatever the settings are.")
    old, new = before.cost_per_call_usd, after.cost_per_call_usd
    change = new / old - 1 if old and new else None
    if change is None or min(len(earlier), len(later)) < FEWEST_SESSIONS:
        verdict = (
            f"Too few sessions to tell: {len(earlier):,} before and {len(later):,} after. "
            f"It takes at least {FEWEST_SESSIONS} on each side."
        )
        return Comparison(agent, "too-few", verdict, before, after, change, None, notes)
    random = np.random.default_rng(0)
    changes = _resampled(later, random) / _resampled(earlier, random) - 1
    low, high = np.quantile(changes, _tails(min(len(earlier), len(later)))).tolist()
    figures = (
        f"{dollars(old)} to {dollars(new)} a call ({change:+.0%}; 95% interval {low:+.0%} to {high:+.0%})"
    )
    notes.append("The work may have differed too, and a change that adds calls lowers the cost per call.")
    result: Literal["cheaper", "dearer", "unclear"] = (
        "cheaper" if high < 0 else "dearer" if low > 0 else "unclear"
    )
    verdict = (
        f"Too few sessions to tell, since they vary more than the cost moved: from {figures}."
        if result == "unclear"
        else f"Calls became {result}: from {figures}."
    )
    return Comparison(agent, result, verdict, before, after, change, (low, high), notes)


def _period(sessions: Sequence[Spending]) -> Period:
    if not sessions:
        return Period(0, 0)
    calls, by_model = sum(each.calls for each in sessions), Counter[str]()
    for each in sessions:
        by_model[each.model] += each.calls
    low, high = np.quantile([each.usd / each.calls for each in sessions], (0.25, 0.75)).tolist()
    usd, tokens = sum(each.usd for each in sessions), sum(each.prompt_tokens for each in sessions)
    return Period(
        len(sessions), calls, usd / calls, (low, high), tokens / calls, by_model.most_common(1)[0][0]
    )


def _resampled(sessions: Sequence[Spending], random: np.random.Generator) -> Floats:
    """The cost per call of many sets of as many sessions, drawn from these."""
    figures = np.array([(each.usd, each.calls) for each in sessions])
    sums = np.array([random.choice(figures, len(figures)).sum(axis=0) for _ in range(_RESAMPLES)])
    return np.asarray(sums[:, 0] / sums[:, 1])


def _tails(n_sessions: int) -> tuple[float, float]:
    """Resampling few sessions understates their spread, so the quantiles are moved out as Student's t is."""
    t = 1.96 + 2.4 / (n_sessions - 1) + 3.5 / (n_sessions - 1) ** 2
    tail = NormalDist().cdf(-t * (n_sessions / (n_sessions - 1)) ** 0.5)
    return tail, 1 - tail
