"""What the gate measures in a session, and how far what the log lacks could move each figure."""

import re
from collections import Counter
from math import inf
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ctxviz.analysis.cache import reported_cache, reported_hit_rate
from ctxviz.analysis.health.checks import is_window_known
from ctxviz.analysis.run import Replay, Run
from ctxviz.analysis.wording import counted, name_calls, public_name
from ctxviz.model import Flags, Session, Slot, Span
from ctxviz.report.verdicts import billed

# A reader's warning is taken to hide calls, unless it is listed here.
_HARMLESS = re.compile(r"not UTF-8, so some characters were replaced$|cache figures are treated as unknown$")
_HIDES_ONLY_TEXT = re.compile(
    r"the trace omits or cuts the prompt of|Cursor does not log what tools returned"
)


class Measure(Struct, frozen=True):
    """The true figure lies from `least` to `most`. None is unknown for `value`, and no bound for `most`."""

    value: float | None
    basis: str
    least: float = 0.0
    most: float | None = None
    doubt: str = ""
    """Why the bounds differ."""

    @classmethod
    def exactly(cls, value: float, basis: str) -> Self:
        return cls(value, basis, value, value)

    @property
    def upper(self) -> float:
        return inf if self.most is None else self.most


class Gauge:
    """Measures one session. What was not read can only raise a total or a peak, but can lower a mean."""

    def __init__(self, result: Replay, *, allow_gaps: bool) -> None:
        self.result = result
        self._gaps = [] if allow_gaps else [w for w in result.session.warnings if not _HARMLESS.search(w)]

    def fill(self) -> Measure:
        # A side call's small model is often unlisted, and says nothing of the conversation's window.
        runs = [run for run in self.result.threads if is_window_known(run) or run.thread.role != "side"]
        unknown = self._located("the model's window is not known; give --window or --model")
        if not (known := list(filter(is_window_known, runs))):
            return Measure(None, "unknown", doubt=unknown)
        fullest = max(known, key=lambda run: run.fill)
        call = fullest.thread.calls[int(fullest.timeline.prompt_tokens.argmax())]
        basis = (
            "modelled" if not self.result.policy.as_recorded else "reported" if call.usage else "estimated"
        )
        if len(known) < len(runs):
            return Measure(fullest.fill, basis, fullest.fill, doubt=unknown)
        return self.at_least(fullest.fill, basis)

    def hit_rate(self) -> Measure:
        if not self.result.policy.as_recorded:
            return self.modelled_hit_rate()
        threads = self.result.session.threads
        if (rate := reported_hit_rate(threads)) is None:
            why = "the log reports no cache reads; name a --policy, such as keep-all, to model them"
            return Measure(None, "unknown", 0, 1, self._located(why))
        uses = list(map(reported_cache, threads))
        if doubt := self.gap("reported"):
            return Measure(rate, "reported", 0, 1, doubt)
        if all(use.is_known.all() for use in uses):
            return Measure.exactly(rate, "reported")
        read = sum(int(use.read.sum()) for use in uses)
        sent = read + sum(int(use.processed.sum()) for use in uses)
        unknown = sum(int(use.uncached[~use.is_known].sum()) for use in uses)
        doubt = self._located(f"no cache reads are reported for {self._name([~u.is_known for u in uses])}")
        return Measure(rate, "reported", read / sent, (read + unknown) / sent, doubt)

    def modelled_hit_rate(self) -> Measure:
        rate, doubt = self.result.totals.cache_hit_rate, self.gap()
        return Measure(rate, "modelled", 0, 1, doubt) if doubt else Measure.exactly(rate, "modelled")

    def cost(self) -> Measure:
        result, totals = self.result, self.result.totals
        if result.policy.as_recorded and not totals.unbilled_calls:
            return self.at_least(totals.billed_cost_usd, f"reported usage at {result.price_basis}")
        is_partly_billed = result.policy.as_recorded and totals.billed_cost_usd is not None
        basis = f"modelled; billed: {billed(totals)}" if is_partly_billed else "modelled"
        if not totals.unpriced_calls:
            return self.at_least(totals.modelled_cost_usd, basis)
        calls = self._name([np.isnan(run.cost.per_call) for run in result.threads])
        doubt = self._located(f"no price is known for {calls}; give --price or --model")
        return Measure(totals.modelled_cost_usd, basis, totals.modelled_cost_usd or 0, doubt=doubt)

    def cost_per_call(self) -> Measure:
        cost, n_calls = self.cost(), self.result.totals.calls
        if cost.value is None:
            return cost
        if self.gap(cost.basis):
            return Measure(cost.value / n_calls, cost.basis, doubt=self.gap(cost.basis))
        mean = cost.value / n_calls
        return replace(cost, value=mean, least=mean, most=None if cost.most is None else mean)

    def faults(self) -> Measure:
        return self.at_least(self.result.totals.fault_calls, "estimated: a proxy")

    def prefix_tokens(self) -> Measure:
        return self.at_least(sum(span.tokens for span in self.prefix()), "estimated")

    def prefix(self) -> list[Span]:
        """The main agent's system slot at its largest."""
        timeline = self._main.timeline
        prompt = timeline.at(int(timeline.slot_tokens[:, Slot.SYSTEM].argmax()))
        return [timeline.spans[index] for index in prompt[timeline.slot[prompt] == Slot.SYSTEM].tolist()]

    def prefix_parts(self) -> dict[str, int]:
        """Its tokens, by names that hold no transcript text."""
        parts: Counter[str] = Counter()
        for span in self.prefix():
            name = public_name(self._main.thread, span.source) if span.source >= 0 else "the policy's text"
            parts[name] += span.tokens
        return dict(parts)

    def at_least(self, value: float, basis: str) -> Measure:
        doubt = self.gap(basis)
        return Measure(value, basis, value, None if doubt else value, doubt)

    @property
    def _main(self) -> Run:
        mains = [run for run in self.result.threads if run.thread.role == "main"] or self.result.threads[:1]
        return max(mains, key=lambda run: run.timeline.slot_tokens[:, Slot.SYSTEM].max())

    def gap(self, basis: str = "") -> str:
        """What was not read, if it bears on a figure of that basis."""
        gaps = [
            gap for gap in self._gaps if not (basis.startswith("reported") and _HIDES_ONLY_TEXT.match(gap))
        ]
        more = f" (and {counted(len(gaps) - 1, 'more warning')})" if len(gaps) > 1 else ""
        return self._located(gaps[0] + more) if gaps else ""

    def _located(self, problem: str) -> str:
        return f"{file_of(self.result.session)}: {problem}"

    def _name(self, chosen: list[Flags]) -> str:
        """Those calls of each thread, as "call 3 of thread 2 (subagent)"."""
        index, *others = (index for index, flags in enumerate(chosen) if flags.any())
        thread = f" of {public_thread_name(self.result.session, index)}" if len(chosen) > 1 else ""
        more = f", and in {counted(len(others), 'more thread')}" if others else ""
        return name_calls(np.flatnonzero(chosen[index]).tolist()) + thread + more


def file_of(session: Session) -> str:
    """The file that the session's warnings count their lines in."""
    main = next(iter(session.files), "")
    return session.name if session.name.endswith(main) else f"{session.name}: {main}"


def public_thread_name(session: Session, index: int) -> str:
    """A thread may be named by its task, which is transcript text. Numbers are those of the shared page."""
    thread = session.threads[index]
    return "main" if thread.name == "main" else f"thread {index + 1} ({thread.role})"
