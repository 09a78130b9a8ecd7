"""Divides bills by part, by tool or by file, so that the rows add up to the total."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.analysis.accounts import Account
from ctxviz.analysis.accounts import By as By
from ctxviz.analysis.accounts import Share as Share
from ctxviz.analysis.amounts import PARTS as PARTS
from ctxviz.analysis.bill import Bill, split_bill, split_billed
from ctxviz.analysis.run import Replay
from ctxviz.facts.file_history import file_history
from ctxviz.facts.labels import label_of
from ctxviz.model import Flags, Floats, Ints, Kind, Slot, Thread, Timeline, memoized, request_of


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
    is_as_run = is_as_run and all(run.timeline.is_recording for run in result.threads)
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
        account = account_of(bill, is_priced=is_priced)
        for row in account.rows(by, True if counted is None else counted[index]):
            sums[row.name, row.is_rest] += row.cost, row.breaks, row.tokens
    rows = [
        Share(name, float(cost), float(breaks), round(tokens), is_rest)
        for (name, is_rest), (cost, breaks, tokens) in sums.items()
    ]
    rows.sort(key=lambda row: list(PARTS).index(row.name) if by == "part" else (-row.cost, -row.tokens))
    return Shares(rows, is_priced, basis)


def account_of(bill: Bill, *, is_priced: bool) -> Account:
    """`is_priced` says whether the amounts are to be dollars."""
    names, subjects = _subjects(bill.timeline.thread)
    tool, file = subjects[bill.timeline.source].T
    unit, calls = bill.is_priced == is_priced, bill.per_call
    charges = tuple(charge._replace(amounts=charge.amounts * unit) for charge in bill.charges)
    amounts = calls.total * unit, calls.breaks * unit, calls.output * unit
    return Account(charges, *amounts, _parts(bill.timeline), tool, file, names)


def _parts(timeline: Timeline) -> Ints:
    cases = timeline.slot == Slot.SYSTEM, timeline.slot != Slot.HISTORY, timeline.kind == Kind.THINKING
    *places, history = map(list(PARTS).index, ("prefix", "results", "thinking", "history"))
    return np.select(cases, places, history)


def tools_and_files(thread: Thread) -> list[tuple[str, str]]:
    """Each recorded span's tool and file, or "", and last those of a policy's own text.

    Labels would tell the same, but the file history has already parsed the calls, and needs no titles.
    """
    accesses_of, pairs = file_history(thread).accesses_of, []
    for span in thread.spans:
        if request := request_of(thread, span.source):
            tool, file = request.name, next((access.path for access in accesses_of(request)), "")
        elif span.block.name:
            label = label_of(thread, span.source)
            tool, file = label.tool, label.file
        else:
            tool = file = ""
        pairs.append((tool, file.replace("\\", "/")))
    return [*pairs, ("", "")]


@memoized
def _subjects(thread: Thread) -> tuple[tuple[str, ...], Ints]:
    """The names in `tools_and_files`, and its pairs as places among them."""
    numbers = {"": 0}
    places = [numbers.setdefault(name, len(numbers)) for pair in tools_and_files(thread) for name in pair]
    return tuple(numbers), np.array(places, np.int64).reshape(-1, 2)
