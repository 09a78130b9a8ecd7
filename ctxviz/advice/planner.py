"""Chooses one agent's actions from the results of its replays, and words the plan."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np
from msgspec.structs import asdict

from ctxviz.advice.agents import AGENTS, title_of
from ctxviz.advice.options import Option, longest_session, options_for, today_of
from ctxviz.advice.plans import Action, CurvePoint, Plan, PrefixPart, Saving
from ctxviz.advice.prefix import Part
from ctxviz.advice.sampling import margin_of, sample_weights
from ctxviz.advice.survey import Surveyed
from ctxviz.advice.trials import Change, Trial
from ctxviz.analysis.findings.audience import READY_MADE
from ctxviz.analysis.wording import counted, dollars
from ctxviz.model import Floats

_ROUNDING, _LEAST_USD = 1e-9, 0.01
_LEAST_SHARE, _LEAST_HARMLESS_SHARE = 0.01, 0.0025
"""What an action must save, alone and on top of the others. Less will do if it adds no fault."""
_MOST_FAULTS = 0.1
"""No change is advised that adds a fault to a larger share of the calls that it bears on."""
_MOST_OF_THE_SAVING = 0.85
"""Of a setting's values, the gentlest that saves this share of the best is advised."""


class Planner:
    """Names the changes to replay in three rounds, each from the results so far."""

    def __init__(self, agent: str, sessions: list[Surveyed], sample: int | None) -> None:
        self._agent, self._sessions = agent, sessions
        self._profiles = [each.profile for each in sessions]
        self.today = today_of(agent, self._profiles)
        self._options = options_for(self.today, self._profiles, [each.n_calls for each in sessions])
        weights = sample_weights(np.array([each.spending.usd for each in sessions]), sample)
        self.replayed = [sessions[index] for index in np.flatnonzero(weights).tolist()]
        self._weights = weights[weights > 0]
        self.results: dict[Change, Floats] = {}
        """Three rows, with a column for each replayed session: dollars, fault calls and unfit calls."""
        self._part_costs: list[dict[Part, tuple[float, int]]] = []

    def each_alone(self) -> list[Change]:
        return [Change(), *(option.change for option in self._options)]

    def one_more_each_time(self) -> list[Change]:
        return list(accumulate((option.change for option in self._worth_it()), Change.plus))

    def final_sets(self) -> list[Change]:
        chosen = self._adding_something()
        return [_joined(chosen), _joined([option for option in chosen if not option.is_habit])]

    def record(self, changes: Sequence[Change], trials: Sequence[Trial]) -> None:
        figures = np.array([trial[:3] for trial in trials], np.float64).reshape(len(trials), 3, len(changes))
        self.results |= dict(zip(changes, figures.T, strict=True))
        self._part_costs = [trial.part_costs for trial in trials]

    def plan(self) -> Plan:
        chosen = self._adding_something()
        together, settings_alone = map(self._saving, self.final_sets())
        if any(self._saving(option.change).saving_usd > together.saving_usd for option in chosen):
            first = self._saving(chosen[0].change)
            chosen, together, settings_alone = chosen[:1], first, Saving() if chosen[0].is_habit else first
        chosen.sort(key=lambda option: self._cost(option.change))
        is_priced = any(each.spending.calls for each in self._sessions)
        return Plan(
            agent=self._agent,
            title=title_of(self._agent),
            verdict=self._verdict(chosen, together, settings_alone),
            sessions=len(self._sessions),
            calls=sum(each.n_calls for each in self._sessions),
            replayed_sessions=len(self.replayed),
            cost_usd=sum(each.spending.usd for each in self._sessions) if is_priced else None,
            modelled_cost_usd=self._cost(Change()) if is_priced else None,
            actions=list(map(self._action, chosen)),
            together=together,
            settings_alone=settings_alone,
            left_out=[self._action(option) for option in self._best_values() if option not in chosen],
            curve=self._curve(chosen),
            prefix=self._prefix(),
            notes=list(self._notes()),
        )

    def _cost(self, change: Change) -> float:
        return float(self._weights @ self.results[change][0])

    def _saving(self, change: Change) -> Saving:
        saved, fewer_faults, _ = self.results[Change()] - self.results[change]
        changed = [each for each, usd in zip(self.replayed, saved, strict=True) if abs(usd) > _ROUNDING]
        return Saving(
            saving_usd=float(self._weights @ saved),
            saving_share=float(self._weights @ saved) / (self._cost(Change()) or 1),
            fault_calls_added=max(-round(self._weights @ fewer_faults), 0),
            sessions=len(changed),
            calls=sum(each.n_calls for each in changed),
            margin_usd=margin_of(saved, self._weights),
        )

    def _fits(self, option: Option) -> bool:
        """Whether no session has more unfit calls with it."""
        return bool((self.results[option.change][2] <= self.results[Change()][2]).all())

    def _is_gentle(self, change: Change) -> bool:
        usd, faults, _ = self.results[change] - self.results[Change()]
        calls = np.array([each.n_calls for each in self.replayed]) * (abs(usd) > _ROUNDING)
        return bool(self._weights @ faults <= _MOST_FAULTS * self._weights @ calls)

    def _best_values(self) -> list[Option]:
        """For each setting or habit that saves anything, the value to advise. Largest saving first."""
        values: dict[str, list[tuple[Saving, Option]]] = defaultdict(list)
        for option in self._options:
            saving = self._saving(option.change)
            if saving.saving_usd >= _LEAST_USD / 2 and self._fits(option) and self._is_gentle(option.change):
                values[option.id].append((saving, option))
        best = []
        for some in values.values():
            enough = _MOST_OF_THE_SAVING * max(saving.saving_usd for saving, _ in some)
            # Values are listed from the harshest to the gentlest.
            best.append([pair for pair in some if pair[0].saving_usd >= enough][-1])
        return [option for _, option in sorted(best, key=lambda pair: -pair[0].saving_usd)]

    def _worth_it(self) -> list[Option]:
        """A policy or a habit asks more of the user, so it is advised only for what it adds to the rest."""
        return [
            option
            for option in sorted(
                self._best_values(), key=lambda each: each.is_habit or bool(each.change.policy)
            )
            if (saving := self._saving(option.change)).saving_usd
            > max(self._least_usd(option), saving.margin_usd)
        ]

    def _adding_something(self) -> list[Option]:
        kept, lowest = [], self._cost(Change())
        for option, so_far in zip(self._worth_it(), self.one_more_each_time(), strict=True):
            # Against the lowest cost so far, or an action could be credited for undoing another's harm.
            if lowest - self._cost(so_far) > self._least_usd(option) and self._is_gentle(so_far):
                kept.append(option)
            lowest = min(lowest, self._cost(so_far))
        return kept

    def _least_usd(self, option: Option) -> float:
        is_harmless = not option.is_habit and not self._saving(option.change).fault_calls_added
        return max(
            _LEAST_USD, (_LEAST_HARMLESS_SHARE if is_harmless else _LEAST_SHARE) * self._cost(Change())
        )

    def _action(self, option: Option) -> Action:
        words = {name: getattr(option, name) for name in ("id", "title", "why", "how", "where", "is_habit")}
        return Action(**asdict(self._saving(option.change)), **words)

    def _curve(self, chosen: Sequence[Option]) -> list[CurvePoint]:
        points = [
            CurvePoint(
                **asdict(saving),
                tokens=option.tokens,
                setting=option.setting,
                cost_usd=self._cost(option.change),
                is_recommended=option in chosen,
            )
            for option in self._options
            if option.tokens and (saving := self._saving(option.change)).sessions
            if self._fits(option)
        ]
        if not points:
            return []
        agent, window = AGENTS.get(self._agent), max(each.window for each in self._profiles)
        now = longest_session(agent, self.today, self._profiles)[0] if agent else window
        return [*points, CurvePoint(tokens=now, setting="today", cost_usd=self._cost(Change()))]

    def _prefix(self) -> list[PrefixPart]:
        sent = Counter(part for each in self._profiles for part in each.shown)
        used = Counter(part for each in self._profiles for part in each.used)
        costs, sizes = defaultdict[Part, float](float), dict[Part, int]()
        for weight, of_session in zip(self._weights.tolist(), self._part_costs, strict=True):
            for part, (usd, tokens) in of_session.items():
                costs[part], sizes[part] = costs[part] + weight * usd, tokens
        # A ready-made agent's own tools are not the user's to remove.
        listed = (part for part in costs if part.kind != "tool" or self._agent not in READY_MADE)
        rows = (PrefixPart(*part, sizes[part], costs[part], sent[part], used[part]) for part in listed)
        return sorted(rows, key=lambda row: (-row.cost_usd, row.name))

    def _verdict(self, chosen: Sequence[Option], together: Saving, settings_alone: Saving) -> str:
        if not any(each.spending.calls for each in self._sessions):
            return (
                "No call has a price, so nothing could be weighed. Give one with --price, or in the sidebar."
            )
        if not chosen:
            return "Nothing is worth changing: no change that was tried saves enough on these logs."
        subject = "This change saves" if len(chosen) == 1 else f"Together, these {len(chosen)} changes save"
        is_mixed = len({option.is_habit for option in chosen}) > 1
        rest = f" The settings alone save {settings_alone.amount}." if is_mixed else ""
        return f"{subject} {together.amount} of a modelled {dollars(self._cost(Change()))}.{rest}"

    def _notes(self) -> Iterator[str]:
        priced = [each for each in self._sessions if each.spending.usd]
        if len(self.replayed) < len(priced):
            yield (
                f"{len(self.replayed)} of {counted(len(priced), 'session')} were replayed, drawn by cost. "
                "The figures are scaled up to all. ± gives the 95% interval."
            )
        if priced and (n_unpriced := sum(each.n_calls - each.spending.calls for each in self._sessions)):
            yield f"The recorded cost leaves out {counted(n_unpriced, 'call')}, for lack of usage or a price."
        billed, modelled = sum(each.spending.usd for each in priced), self._cost(Change())
        if abs(modelled - billed) > 0.1 * billed:
            yield (
                f"With today's settings throughout, the replay costs {dollars(modelled)} against the "
                f"recorded {dollars(billed)}. Savings are measured against the replay."
            )
        if self._agent not in AGENTS and self._agent in READY_MADE:
            yield "ctxviz does not know this agent's settings, so it tried only habits."


def _joined(options: Sequence[Option]) -> Change:
    return reduce(Change.plus, (option.change for option in options), Change())
