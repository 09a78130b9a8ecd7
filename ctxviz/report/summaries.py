"""Tables of whole-run figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ctxviz.analysis.amounts import amount_of
from ctxviz.analysis.call_figures import size_basis
from ctxviz.analysis.findings import Finding, Section
from ctxviz.analysis.health import Isolation, LoadLevel
from ctxviz.analysis.run import Replay
from ctxviz.analysis.totals import Totals
from ctxviz.analysis.wording import percent, short_tokens
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, Column, Table
from ctxviz.report.verdicts import cost_change, fault_range

_COST_HELP = "All calls, with cache effects, output and recovery, at the prices of their date."
_NO_PRICE_HELP = "The model is free or has no known price, so this is in input-token equivalents."
_HIT_RATE_HELP = "The share of all prompt tokens read from the provider's cache."
_EVICTIONS_HELP = "Blocks removed or shortened to save room."
_FAULTS_HELP = "Calls whose recorded reply needed something that had been removed: a proxy for loss."
_USER_TEXT_HELP = (
    "The share of the user's own words so far that is missing from the prompt, averaged over calls."
)


class Figure(NamedTuple):
    """One headline figure of one run."""

    label: str
    text: str
    value: float
    basis: str
    help: str
    is_good: bool = False
    """Whether more is better."""


def headline_figures(result: Replay) -> list[Figure]:
    totals, peak_basis = result.totals, _peak_basis(result)
    is_priced = totals.modelled_cost_usd is not None
    cost = amount_of(totals.modelled_cost_usd if is_priced else totals.relative_cost, is_priced=is_priced)
    evictions = "modelled" if peak_basis == "modelled" else "reported"
    peak, hit_rate, lost = totals.peak_prompt_tokens, totals.cache_hit_rate, totals.user_text_lost
    return [
        Figure("Peak context", short_tokens(peak), peak, peak_basis, "The largest prompt, in tokens."),
        Figure("Cost", cost, totals.comparable_cost, "modelled", _COST_HELP if is_priced else _NO_PRICE_HELP),
        Figure("Cache hit rate", percent(hit_rate), hit_rate, "modelled", _HIT_RATE_HELP, is_good=True),
        Figure("Evictions", f"{totals.evictions:,}", totals.evictions, evictions, _EVICTIONS_HELP),
        Figure("Fault calls", fault_range(totals), totals.fault_calls, "estimated", _FAULTS_HELP),
        Figure("User text lost", percent(lost), lost, "estimated", _USER_TEXT_HELP),
    ]


def _peak_basis(result: Replay) -> str:
    """That of the one call that had the largest prompt."""
    if not (
        result.policy.as_recorded and result.threads and all(r.timeline.is_recording for r in result.threads)
    ):
        return "modelled"
    run = max(result.threads, key=lambda run: run.timeline.peak)
    call = int(run.timeline.prompt_tokens.argmax())
    return size_basis(run.thread, calls=slice(call, call + 1))


def policies_table(policies: Sequence[tuple[str, Totals]], recorded: Totals) -> Table[tuple[str, Totals]]:
    def row(policy: tuple[str, Totals]) -> Sequence[Any]:
        name, totals = policy
        change = f"{cost_change(recorded, totals):+.0%}" if totals.can_run else "cannot run"
        faults = (totals.fault_calls, totals.fault_calls_at_least, totals.user_text_lost)
        sizes = (totals.peak_prompt_tokens, totals.overflow_calls, totals.cache_hit_rate)
        return name, totals.comparable_cost, totals.recovery_cost_usd, change, *faults, *sizes

    columns = [
        Column("Policy"),
        Column("Cost in tokens", COUNT, _NO_PRICE_HELP)
        if not recorded.compares_in_dollars
        else Column("Cost", DOLLARS, _COST_HELP),
        Column("Recovery", DOLLARS, "The part of the cost that is for fetching blocks again after faults."),
        Column(
            "Against recorded",
            help="A policy whose prompt passes the window cannot run, and claims no saving.",
        ),
        Column("Fault calls", COUNT, _FAULTS_HELP),
        Column("At least", COUNT, "Fault calls if every modelled summary kept all that was needed."),
        Column("User text lost", PERCENT, _USER_TEXT_HELP),
        Column("Peak", COUNT, "The largest prompt, in tokens."),
        Column("Overflows", COUNT, "Calls that did not fit in the window less the reserve."),
        Column("Hit rate", PERCENT, _HIT_RATE_HELP),
    ]
    return Table("policies", columns, policies, row)


def findings_table(findings: Sequence[Finding]) -> Table[Finding]:
    columns = [Column("Severity"), Column("Rule"), Column("Finding"), Column("Tokens", COUNT)]
    columns += [Column("Cost", DOLLARS), Column("Figures are"), Column("Advice")]
    return Table(
        "findings",
        columns,
        findings,
        lambda f: (f.severity, f.rule, f.message, f.tokens, f.usd, f.basis, f.advice),
    )


def levels_table(levels: Sequence[LoadLevel]) -> Table[LoadLevel]:
    columns = [
        Column("Level", COUNT),
        Column("Loaded"),
        Column("Tokens", COUNT, "Estimated. Equal text counts once."),
        Column("Ever used", COUNT, "Tools that were called, and blocks that a reply drew on: a proxy."),
        Column("Can't tell", COUNT, "System text and instructions can be followed without leaving a trace."),
    ]
    return Table("load-levels", columns, levels, tuple)


def isolation_table(agents: Sequence[Isolation]) -> Table[Isolation]:
    columns = [
        Column("Sub-agent"),
        Column("Calls", COUNT),
        Column("Tokens read", COUNT, "Estimated."),
        Column("Returned", COUNT, "Estimated."),
        Column("Kept out", COUNT, "Estimated: what it read and the main window never held."),
        Column("Carrying saved (modelled)", DOLLARS, "What the main thread would have paid to carry that."),
        Column("Its cost (modelled)", DOLLARS),
    ]
    return Table("sub-agents", columns, agents, tuple)


def sections_table(sections: Sequence[Section]) -> Table[Section]:
    return Table(
        "sections",
        [Column("Section"), Column("Line", COUNT), Column("Tokens", COUNT, "Estimated.")],
        sections,
        tuple,
    )
