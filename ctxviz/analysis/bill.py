"""Where the money goes: by part of the bill, by call and by block."""

from typing import NamedTuple

import numpy as np

from ctxviz.analysis.accounts import Charge, per_token
from ctxviz.analysis.assumptions import Assumptions, per_assumptions
from ctxviz.analysis.cache import CacheUse, simulate_cache
from ctxviz.analysis.cache.layout import layout_of
from ctxviz.analysis.cache.simulation import lost_tokens
from ctxviz.analysis.contents import Part, Split, split
from ctxviz.analysis.cost import (
    ExtraCost,
    billed_cost,
    billed_counts,
    billed_passes,
    extra_cost,
    modelled_passes,
    output_tokens,
    recovery_cost,
)
from ctxviz.analysis.pricing import pricing
from ctxviz.facts.labels import Label, label_of
from ctxviz.model import Flags, Floats, Ints, Slot, Thread, Timeline


class Parts(NamedTuple):
    new_input: Floats
    """Sending a block for the first time."""
    carrying: Floats
    """Sending it again on later calls, at the read price where there is a cache."""
    breaks: Floats
    """What cache breaks added to that."""
    output: Floats
    recovery: Floats
    """The requests that would fetch blocks again after a replay's faults."""

    @property
    def total(self) -> Floats:
        return self.new_input + self.carrying + self.breaks + self.output + self.recovery


class Bill(NamedTuple):
    timeline: Timeline
    is_priced: bool
    """If so, amounts are dollars, and calls with no cost count as 0. If not, input-token equivalents."""
    per_call: Parts
    per_span: Parts
    """Indexed like `timeline.spans`. Output and extra requests belong to no span."""
    extra_input: float
    """The input of requests that the log does not hold, such as the one that wrote a summary."""
    passes_input: float
    """The input of further passes, and what a stated total holds beyond its calls."""
    charges: tuple[Charge, ...]
    """What `per_span` is made of: new input, carrying, and then breaks."""

    @property
    def total(self) -> float:
        return float(self.per_call.total.sum())

    @property
    def totals(self) -> dict[str, float]:
        """By the names of `Parts`."""
        return {name: float(part.sum()) for name, part in self.per_call._asdict().items()}


@per_assumptions
def split_bill(timeline: Timeline, assumptions: Assumptions) -> Bill:
    """The parts of `modelled_cost`."""
    use, counts = simulate_cache(timeline, assumptions), np.ones(timeline.n_calls, np.bool_)
    extras = extra_cost(timeline, assumptions), modelled_passes(timeline, assumptions)
    return _split(timeline, assumptions, use, output_tokens(timeline.thread), *extras, counts)


@per_assumptions
def split_billed(thread: Thread, assumptions: Assumptions) -> Bill:
    """The parts of `billed_cost`, by the reported reads and writes."""
    no_extras = ExtraCost(*np.zeros((3, len(thread.calls))))
    billed = assumptions.only_prices
    passes = ExtraCost(*np.nan_to_num(billed_passes(thread, billed)))
    counts = np.isfinite(billed_cost(thread, billed).relative)
    return _split(Timeline.recorded(thread), billed, *billed_counts(thread), no_extras, passes, counts)


def _split(
    timeline: Timeline,
    assumptions: Assumptions,
    use: CacheUse,
    written: Ints,
    extra: ExtraCost,
    passes: ExtraCost,
    counts: Flags,
) -> Bill:
    layout, prices = layout_of(timeline), pricing(timeline.thread, assumptions)
    is_priced = bool((np.isfinite(prices.unit) & counts).any())
    unit = (np.nan_to_num(prices.unit) if is_priced else 1.0) * counts
    rates = prices.rates(timeline.prompt_tokens)
    first_carried = np.minimum(timeline.start + layout.is_new, timeline.end)
    new_tokens = timeline.tokens * (first_carried > timeline.start)
    new = np.bincount(timeline.start, new_tokens, timeline.n_calls + 1)[:-1]

    unread_new = np.minimum(new, use.processed)
    new_input = (
        unread_new * per_token(rates.of_unread(use), use.processed)
        + np.minimum(new - unread_new, use.read) * rates.cache_read
    )
    lost = lost_tokens(timeline, simulate_cache(timeline, assumptions).stored, use)
    lost = np.minimum(lost, (use.processed - unread_new).astype(np.int64))
    breaks = lost * rates.premium(use)
    carrying = np.maximum(rates.of_prompt(use) - new_input - breaks, 0)
    output = written * rates.output

    # The system text pays only for the breaks that begin inside it.
    in_system = breaks * per_token(np.clip(layout.system_tokens - use.read, 0, lost), lost)
    carried = first_carried, timeline.end
    charges = (
        Charge(new_input * unit, timeline.tokens, timeline.start, first_carried),
        Charge(carrying * unit, timeline.tokens, *carried),
        Charge(in_system * unit, layout.sizes * layout.is_system, *carried),
        Charge((breaks - in_system) * unit, layout.sizes * ~layout.is_system, *carried),
    )
    of_new, of_carrying, *of_breaks = (charge.per_span() for charge in charges)
    per_span = Parts(of_new, of_carrying, np.add(*of_breaks), *np.zeros((2, len(timeline.spans))))
    more = ExtraCost(*np.add(extra, passes))
    parts = (new_input + more.new_input, carrying + more.carrying, breaks, output + more.output)
    extra_input, passes_input = (
        float(((each.new_input + each.carrying) * unit).sum()) for each in (extra, passes)
    )
    return Bill(
        timeline,
        is_priced,
        Parts(*(part * unit for part in (*parts, recovery_cost(timeline, assumptions)))),
        per_span,
        extra_input,
        passes_input,
        charges,
    )


class BillItem(NamedTuple):
    """One block, and what it cost over all the calls that carried it."""

    span: int
    label: Label
    slot: Slot
    tokens: int
    first_call: int
    calls: int
    new_input: float
    carrying: float
    breaks: float

    @property
    def cost(self) -> float:
        return self.new_input + self.carrying + self.breaks


class PartCost(NamedTuple):
    name: str
    cost: float
    part: Part | None = None
    """None for what belongs to no block, such as output."""


def ranked_items(bill: Bill, limit: int | None = None, *, among: Flags | bool = True) -> list[BillItem]:
    """The blocks that cost anything, the costliest first. `among` has a flag for each span."""
    timeline, costs = bill.timeline, bill.per_span.total * among
    ranked = np.argsort(-costs, kind="stable")[: np.count_nonzero(costs > 0)][:limit]
    columns = (timeline.tokens, timeline.start, timeline.end - timeline.start, *bill.per_span[:3])
    return [
        BillItem(
            index, label_of(timeline.thread, timeline.spans[index].source), timeline.spans[index].slot, *row
        )
        for index, *row in zip(ranked.tolist(), *(column[ranked].tolist() for column in columns), strict=True)
    ]


def drill_down(bill: Bill, parts: Split | None = None, most: int = 12) -> list[PartCost]:
    """What each part cost, the costliest first, with `most` tools or files named. By default, each kind.

    They add up to the opened part, or with none open to the bill.
    """
    timeline, per_span = bill.timeline, bill.per_span.total
    parts = parts or split([timeline])
    parts = parts.folded(most, parts.sums(timeline, per_span))
    costs = parts.sums(timeline, per_span).tolist()
    rows = [PartCost(part.name, cost, part) for part, cost in zip(parts.parts, costs, strict=False)]
    if not parts.opened:
        rows += [
            PartCost("output", bill.totals["output"]),
            PartCost("recovery", bill.totals["recovery"]),
            PartCost("requests not in the log", bill.extra_input),
            PartCost("further passes and totals", bill.passes_input),
        ]
    return sorted((row for row in rows if row.cost), key=lambda row: -row.cost)


def carrying_rates(bill: Bill) -> Floats:
    """Per call, in the bill's unit: the cost of each token that was sent again, cache breaks included."""
    timeline = bill.timeline
    arrived = np.bincount(
        timeline.start, timeline.tokens * (timeline.start < timeline.end), timeline.n_calls + 1
    )
    carried = timeline.prompt_tokens - arrived[:-1]
    paid = bill.per_call.carrying + bill.per_call.breaks
    # Text that is rewritten in place arrives anew, yet the bill counts it as carried.
    carried = np.maximum(
        carried, np.minimum(timeline.prompt_tokens, np.append(0, timeline.prompt_tokens[:-1]))
    )
    return np.asarray(paid / np.maximum(carried, 1) * (carried > 0))
