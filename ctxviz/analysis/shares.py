"""Divides bills by part, by tool or by file, so that the rows add up to the total."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.analysis.bill import Bill, Charge, split_bill, split_billed
from ctxviz.analysis.run import Replay
from ctxviz.facts.labels import label_of
from ctxviz.model import Flags, Floats, Ints, Kind, Slot, Thread, Timeline, memoized, sum_between

By = Literal["part", "tool", "file"]

PARTS = {
    "prefix": "System text, tool definitions and instruction files, on every call that sent them.",
    "results": "Tool results, memories and retrieved documents, on every call that sent them.",
    "history": "The conversation and its tool calls, on every call that sent them.",
    "thinking": "Earlier thinking, on every call that sent it back.",
    "output": "Writing the replies, and the thinking in them.",
    "other": "Requests beside the calls themselves, such as summaries, further passes and recovery.",
}
_PREFIX, _RESULTS, _HISTORY, _THINKING, _OUTPUT, _OTHER = range(len(PARTS))
_ROUNDING = 1e-9
"""A remainder below this share of its call's cost comes from the arithmetic."""


class Share(NamedTuple):
    name: str
    cost: float
    breaks: float
    """The part of `cost` that cache breaks added."""
    tokens: int
    """Sent over all the calls, as estimated."""
    is_rest: bool = False
    """It belongs to no tool or file. Its name is then ours, and not log text."""


class Shares(NamedTuple):
    rows: list[Share]
    """Parts stand in the order of `PARTS`, and tools and files with the costliest first."""
    is_priced: bool
    """If so, amounts are dollars. If not, input-token equivalents."""
    basis: Literal["billed", "modelled"]
    """Of the total. How it divides is always an estimate."""

    @property
    def total(self) -> float:
        return sum(row.cost for row in self.rows)

    @property
    def breaks(self) -> float:
        return sum(row.breaks for row in self.rows)

    @property
    def named(self) -> list[Share]:
        """Without the rows that belong to no tool or file."""
        return [row for row in self.rows if not row.is_rest]


def session_shares(result: Replay, by: By) -> Shares:
    """Over all its threads: billed for a recording that reports usage, and otherwise modelled."""
    return divide(bills_of(result), by, basis="billed" if is_billed(result) else "modelled")


def is_billed(result: Replay) -> bool:
    is_as_run = result.policy.as_recorded and not result.assumptions.is_what_if
    return is_as_run and result.totals.billed_cost_usd is not None


def bills_of(result: Replay) -> list[Bill]:
    """One for each thread, as `is_billed` says."""
    if is_billed(result):
        return [split_billed(run.thread, run.assumptions) for run in result.threads]
    return [split_bill(run.timeline, run.assumptions) for run in result.threads]


def divide(
    bills: Sequence[Bill],
    by: By,
    counted: Sequence[Flags] | None = None,
    basis: Literal["billed", "modelled"] = "modelled",
) -> Shares:
    """`counted` says for each bill which of its calls count. Beside dollars, calls with no price cost 0."""
    is_priced = any(bill.is_priced for bill in bills)
    sums: dict[tuple[str, bool], Floats] = defaultdict(lambda: np.zeros(3))
    for index, bill in enumerate(bills):
        account = Account.of(bill, is_priced=is_priced)
        for row in account.rows(by, True if counted is None else counted[index]):
            sums[row.name, row.is_rest] += row.cost, row.breaks, row.tokens
    rows = [
        Share(name, float(cost), float(breaks), round(tokens), is_rest)
        for (name, is_rest), (cost, breaks, tokens) in sums.items()
    ]
    rows.sort(key=lambda row: list(PARTS).index(row.name) if by == "part" else (-row.cost, -row.tokens))
    return Shares(rows, is_priced, basis)


class Account(NamedTuple):
    """All that is needed to divide one thread's bill over any of its calls. It holds no block."""

    charges: tuple[Charge, ...]
    total: Floats
    breaks: Floats
    output: Floats
    """These three are per call, and the rest per span."""
    part: Ints
    """Its place in `PARTS`."""
    tool: Ints
    file: Ints
    """Places in `names`."""
    names: tuple[str, ...]
    """The first is empty, and stands for none."""

    @classmethod
    def of(cls, bill: Bill, *, is_priced: bool) -> "Account":
        """`is_priced` says whether the amounts are to be dollars."""
        names, subjects = _subjects(bill.timeline.thread)
        tool, file = subjects[bill.timeline.source].T
        unit, calls = bill.is_priced == is_priced, bill.per_call
        charges = tuple(charge._replace(amounts=charge.amounts * unit) for charge in bill.charges)
        amounts = calls.total * unit, calls.breaks * unit, calls.output * unit
        return cls(charges, *amounts, _parts(bill.timeline), tool, file, names)

    def parts_per_call(self) -> Floats:
        """The cost of each of `PARTS` (rows) at each call (columns)."""
        parts = np.zeros((len(PARTS), len(self.total)))
        for amounts, tokens, first, end in self.charges:
            sizes = np.array(
                [sum_between(first, end, tokens * (self.part == p), len(amounts)) for p in range(_OUTPUT)]
            )
            parts[:_OUTPUT] += amounts * sizes / np.maximum(sizes.sum(axis=0), 1)
        parts[_OUTPUT] = self.output
        rest = self.total - parts.sum(axis=0)
        parts[_OTHER] = rest * (np.abs(rest) > _ROUNDING * self.total)
        return parts

    def rows(self, by: By, counted: Flags | bool = True) -> list[Share]:
        new, carrying, *of_breaks = (charge.per_span(counted) for charge in self.charges)
        breaks = np.sum(of_breaks, axis=0)
        before = np.append(0, (np.ones(len(self.total)) * counted).cumsum())
        sent = self.charges[0].tokens * (before[self.charges[1].end] - before[self.charges[0].first])
        # A span with no tool or file is counted under its part.
        subject = {"part": 0 * self.part, "tool": self.tool, "file": self.file}[by]
        group = np.where(subject, len(PARTS) + subject, self.part)
        columns = new + carrying + breaks, breaks, sent
        sums = np.array([np.bincount(group, each, len(PARTS) + len(self.names)) for each in columns], float)
        total, all_breaks, sums[0, _OUTPUT] = (
            (amounts * counted).sum() for amounts in (self.total, self.breaks, self.output)
        )
        rest = np.array([total, all_breaks]) - sums[:2].sum(axis=1)
        sums[:2, _OTHER] = rest * (np.abs(rest) > _ROUNDING * total)
        names = [*(part if by == "part" else rest_name(part, by) for part in PARTS), *self.names]
        return [
            Share(names[at], cost, of_which, round(tokens), by != "part" and at < len(PARTS))
            for at, (cost, of_which, tokens) in enumerate(sums.T.tolist())
            if cost or tokens or (by == "part" and at < _OTHER)
        ]


def rest_name(part: str, by: By) -> str:
    """The name of the row for what that part holds beside tools or files."""
    return f"({part})" if part in ("thinking", "output", "other") else f"({part}, no {by})"


def _parts(timeline: Timeline) -> Ints:
    cases = timeline.slot == Slot.SYSTEM, timeline.slot != Slot.HISTORY, timeline.kind == Kind.THINKING
    return np.select(cases, (_PREFIX, _RESULTS, _THINKING), _HISTORY)


@memoized
def _subjects(thread: Thread) -> tuple[tuple[str, ...], Ints]:
    """The names of tools and files, and each recorded span's two, then those of a policy's own text."""
    numbers = {"": 0}
    labels = (label_of(thread, span.source) for span in thread.spans)
    pairs = [[numbers.setdefault(name, len(numbers)) for name in (each.tool, each.file)] for each in labels]
    return tuple(numbers), np.array([*pairs, [0, 0]], np.int64)
