"""The tables of a plan and of a comparison, for the terminal and the dashboard alike."""

from ctxviz.advice.comparison import Comparison, Period
from ctxviz.advice.plans import Action, Advice, CurvePoint, Plan, PrefixPart
from ctxviz.report.notebook import Output
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, Column, Table
from ctxviz.report.verdicts import SAME_AGENT

SAVINGS_BASIS = f"Savings are modelled, and net of recovery. {SAME_AGENT}"

_FAULTS = Column("Fault calls added", COUNT, "Estimated, and the upper end.")
_COST = Column("Modelled cost", DOLLARS)


def curve_table(plan: Plan) -> Table[CurvePoint]:
    return Table(
        f"{plan.agent}-curve",
        [Column("Setting"), Column("Tokens", COUNT), _COST, Column("Saves", PERCENT), _FAULTS],
        plan.curve,
        lambda point: (
            point.setting + " (recommended)" * point.is_recommended,
            point.tokens,
            point.cost_usd,
            point.saving_share,
            point.fault_calls_added,
        ),
    )


def left_out_table(plan: Plan) -> Table[Action]:
    return Table(
        f"{plan.agent}-left-out",
        [Column("Left out"), Column("Saves alone", DOLLARS, "Modelled."), Column("Share", PERCENT), _FAULTS],
        plan.left_out,
        lambda action: (action.title, action.saving_usd, action.saving_share, action.fault_calls_added),
    )


def prefix_table(plan: Plan) -> Table[PrefixPart]:
    sessions = Column("Sessions", COUNT, "Those that sent it."), Column("Used in", COUNT)
    return Table(
        f"{plan.agent}-prefix",
        [Column("In the prefix"), Column("Kind"), Column("Estimated tokens", COUNT), _COST, *sessions],
        plan.prefix,
        lambda part: (part.name, part.kind, part.tokens, part.cost_usd, part.sessions, part.sessions_used),
    )


def periods_table(comparison: Comparison) -> Table[tuple[str, Period]]:
    def row(named: tuple[str, Period]) -> tuple[object, ...]:
        name, period = named
        costs = period.cost_per_call_usd, *(period.middle_half_usd or (None, None))
        return name, period.sessions, period.calls, *costs, period.prompt_tokens_per_call

    spread = "Of the sessions' own costs per call."
    return Table(
        f"{comparison.agent}-before-and-after",
        [
            Column("Period"),
            Column("Sessions", COUNT),
            Column("Calls", COUNT),
            Column("Cost per call", DOLLARS),
            Column("Lower quartile", DOLLARS, spread),
            Column("Upper quartile", DOLLARS, spread),
            Column("Prompt tokens per call", COUNT),
        ],
        [("Before", comparison.before), ("After", comparison.after)],
        row,
    )


def advice_html(advice: Advice) -> str:
    """For a notebook."""
    output = Output()
    for comparison in advice.comparisons:
        output.add(comparison.headline, "title")
        output.table(periods_table(comparison))
        output.add(" ".join(comparison.notes), "note")
    for plan in advice.plans:
        output.add(f"{plan.title}: {plan.verdict}", "title")
        for number, action in enumerate(plan.actions, 1):
            output.add(f"{number}. {action.title}: {plan.saving_of(action)}. {action.evidence}")
            output.add(action.where, "note")
            output.add(action.how, "code")
    notes = [note for plan in advice.plans for note in plan.notes]
    notes += [f"Left out: {reason}" for reason in advice.refused]
    for note in notes + [SAVINGS_BASIS] * any(plan.actions for plan in advice.plans):
        output.add(note, "note")
    return output.finish()
