"""A session's cost in all, and by thread, tool, file and cache break, for every place that shows them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ctxviz.analysis.amounts import amount_of, counted, dollars, short_tokens
from ctxviz.analysis.bill import Bill, split_bill, split_billed
from ctxviz.analysis.breaks import CacheBreak
from ctxviz.analysis.call_figures import sum_known
from ctxviz.analysis.run import Replay, Run
from ctxviz.analysis.shares import Share, Shares, is_billed
from ctxviz.facts.names import file_names, thread_titles
from ctxviz.model import Session, Timeline, memoized
from ctxviz.report.sides import Side
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, Column, Table
from ctxviz.report.verdicts import left_out_of_bill, what_ifs_in_words

_RANK_HELP = "Its calls, results and definitions, on every call that carried them. The split is estimated."
_SHARE = Column("Share", PERCENT, "Of the whole session's cost.")


def session_cost(recording: Replay, quoted: Callable[[str], str] = str, stress: str = "") -> tuple[str, str]:
    """A short answer, and sentences on what it covers. `stress` is put around a what-if's amount."""
    totals, n_threads = recording.totals, len(recording.threads)
    size = counted(totals.calls, "call") + f" in {n_threads:,} threads" * (n_threads > 1)
    what_ifs = what_ifs_in_words(recording.assumptions, quoted)
    if totals.billed_cost_usd is not None:
        answer, detail = (
            dollars(totals.billed_cost_usd),
            f"{size}. Reported usage, at {recording.price_basis}.",
        )
        if gap := left_out_of_bill(totals):
            detail += f" It {gap}."
        if what_ifs:
            detail += f" {stress}{dollars(totals.modelled_cost_usd)}{stress} (modelled) {what_ifs}."
    elif totals.modelled_cost_usd is not None:
        answer = dollars(totals.modelled_cost_usd)
        detail = f"{size}. Modelled{f' {what_ifs}' if what_ifs else ', since the log has no usage'}."
        if totals.unpriced_calls:
            detail += f" It leaves out {counted(totals.unpriced_calls, 'call')} with no known price."
    else:
        answer, worth = "No price is known", short_tokens(totals.relative_cost)
        detail = f"{size}, worth {worth} input tokens (modelled){what_ifs and f' {what_ifs}'}."
    if totals.stated_cost_usd is not None and dollars(totals.stated_cost_usd) != answer:
        detail += f" The log itself says {dollars(totals.stated_cost_usd)}."
    if _lacks_sub_agents(recording.session):
        detail += " It leaves out sub-agents, whose logs are missing."
    return answer, detail


@memoized
def _lacks_sub_agents(session: Session) -> bool:
    """Claude Code logs them in files of their own, which an upload of its main file leaves behind."""
    if session.format != "claude-code" or any(thread.role == "subagent" for thread in session.threads):
        return False
    main = session.threads[0]
    done = (span for span in main.spans if span.answers >= 0 and not span.block.is_error)
    return any(main.spans[span.answers].block.name in ("Task", "Agent") for span in done)


def thread_bill(side: Side, *, is_alone: bool) -> tuple[Bill, str]:
    """With its basis. Beside a replay the recording is modelled too, so that both have the same error."""
    run = side.run
    is_as_run = run.timeline is Timeline.recorded(run.thread) and not run.assumptions.is_what_if
    if is_alone and is_as_run and run.billed.total is not None:
        return split_billed(run.thread, run.assumptions), "billed"
    return split_bill(run.timeline, run.assumptions), "modelled"


def session_breaks(result: Replay) -> list[CacheBreak]:
    return [found for run in result.threads for found in Side("", run).major_breaks]


def breaks_in_words(breaks: Sequence[CacheBreak], stress: str = "") -> str:
    """Such as "3 cache breaks cost $2.02 (reported)". `stress` is put around the amount."""
    if not breaks:
        return "no cache break"
    usd = sum_known(found.extra_usd for found in breaks)
    cost = f" cost {stress}{dollars(usd)}{stress}" if usd else ""
    n_reported = sum(found.is_reported for found in breaks)
    basis = "reported" if n_reported == len(breaks) else "partly modelled" if n_reported else "modelled"
    return f"{counted(len(breaks), 'cache break')}{cost} ({basis})"


class ThreadCost(NamedTuple):
    index_in_session: int
    title: str
    run: Run
    cost: float | None
    """None if it is unknown."""


class ThreadCosts(NamedTuple):
    rows: list[ThreadCost]
    is_priced: bool
    """If so, costs are dollars. If not, input-token equivalents."""
    basis: str

    def amount(self, rows: Sequence[ThreadCost]) -> str:
        cost = sum_known(row.cost for row in rows)
        return "cost unknown" if cost is None else amount_of(cost, is_priced=self.is_priced)

    def describe(self, rows: Sequence[ThreadCost]) -> str:
        """Their calls and cost together."""
        return f"{counted(sum(row.run.timeline.n_calls for row in rows), 'call')} · {self.amount(rows)}"


def thread_costs(result: Replay) -> ThreadCosts:
    """They add up to the session's cost: billed where it has one, and otherwise modelled."""
    basis = "billed" if is_billed(result) else "modelled"
    costs = [run.billed if basis == "billed" else run.cost for run in result.threads]
    is_priced = any(cost.total is not None for cost in costs)
    amounts = [cost.total if is_priced else cost.relative_total for cost in costs]
    rows = zip(thread_titles(result.session), result.threads, amounts, strict=True)
    return ThreadCosts([ThreadCost(index, *row) for index, row in enumerate(rows)], is_priced, basis)


def threads_table(costs: ThreadCosts) -> Table[ThreadCost]:
    total = sum(row.cost or 0 for row in costs.rows) or 1

    def cells(row: ThreadCost) -> tuple[object, ...]:
        share, timeline = None if row.cost is None else row.cost / total, row.run.timeline
        return row.title, timeline.n_calls, timeline.peak, row.cost, share, row.run.totals.fault_calls

    heading, unit = ("Cost", DOLLARS) if costs.is_priced else ("Cost in input tokens", COUNT)
    columns = [
        Column("Thread", pixels=380),
        Column("Calls", COUNT),
        Column("Peak prompt", COUNT, "Tokens: as reported or else estimated, and modelled in a replay."),
        Column(f"{heading} ({costs.basis})", unit),
        _SHARE,
        Column(
            "Fault calls (at most)", COUNT, "Calls that needed something which had been removed: a proxy."
        ),
    ]
    return Table("threads", columns, costs.rows, cells)


def ranks_table(by: str, shares: Shares) -> Table[Share]:
    """The tools or the files, as `by` says, with the costliest first."""
    names = file_names(row.name for row in shares.named) if by == "file" else {}
    total = shares.total or 1
    heading, unit = ("Cost", DOLLARS) if shares.is_priced else ("Input tokens", COUNT)
    return Table(
        f"costliest-{by}s",
        [
            Column(by.capitalize(), pixels=215),
            Column(heading, unit, _RANK_HELP, pixels=62),
            _SHARE._replace(pixels=52),
        ],
        shares.named,
        lambda row: (names.get(row.name, row.name), row.cost, row.cost / total),
    )
