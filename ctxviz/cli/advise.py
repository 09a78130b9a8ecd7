"""`ctxviz advise`: what to change in an agent, and what each change saves."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ctxviz.advice import advisor
from ctxviz.advice.comparison import Comparison
from ctxviz.advice.plans import Action, Advice, Plan
from ctxviz.advice.survey import Source
from ctxviz.advice.tables import SAVINGS_BASIS, curve_table, left_out_table, periods_table, prefix_table
from ctxviz.analysis.assumptions import Price
from ctxviz.analysis.wording import counted, dollars
from ctxviz.cli import options
from ctxviz.cli.sources import sessions_or_paths
from ctxviz.cli.terminal import print_items, print_json, progress_bar, say, say_verbatim
from ctxviz.errors import with_formats_once
from ctxviz.model import CtxvizError, Session
from ctxviz.readers import sources_of
from ctxviz.report.overviews import ADVICE_NOTE, MOST_ACTIONS, TopAction, TopAdvice
from ctxviz.tune.executors import make_executor

if TYPE_CHECKING:
    from ctxviz.store import Store

_FEWEST_TO_SHARE = 8
"""Fewer sessions are done in about the time that starting workers takes."""
_PREFIX_ROWS = 8


def advise(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH...]", help=f"{options.LOGS_HELP} Default: the store.")
    ] = None,
    changed: Annotated[
        str | None,
        Option(metavar="DATE", help="Did it work? Compare the sessions before and after this day or time."),
    ] = None,
    sample: Annotated[
        int, Option(metavar="N", min=0, help="The most sessions of one agent to replay; 0 for all.")
    ] = advisor.SAMPLE,
    as_json: options.AsJson = False,
    scheduler: options.Scheduler = None,
    model: options.Model = None,
    price: options.Prices = None,
) -> None:
    """Say what to change in your agent, and what each change saves. No file of the agent's is edited."""
    moment, prices = None if changed is None else _moment(changed), options.assumptions_from(price).prices
    advice = weighed(paths or [], scheduler, prices=prices, changed=moment, sample=sample, model=model)
    for reason in with_formats_once(advice.refused):
        say(f"Left out: {reason}", "yellow", to_stderr=True)
    if as_json:
        print_json(advice)
        return
    for comparison in advice.comparisons:
        _print_comparison(comparison)
    for plan in advice.plans:
        _print_plan(plan)
    if any(plan.actions for plan in advice.plans):
        say(SAVINGS_BASIS, "dim")
        say("Some days after a change, `ctxviz advise --changed DATE` tells whether it worked.", "dim")


def weighed(
    paths: list[str],
    scheduler: str | None = None,
    *,
    prices: Sequence[Price] = (),
    changed: datetime | None = None,
    sample: int = advisor.SAMPLE,
    model: str | None = None,
) -> Advice:
    """The store keeps the head of its own usual advice, for `ctxviz summary`."""
    stored, contents = ([], "") if paths else _stored()
    sources: Sequence[Source] = sources_of(sessions_or_paths(paths, model)) if paths else stored
    workers = make_executor(scheduler) if scheduler or len(sources) >= _FEWEST_TO_SHARE else nullcontext()
    with workers as executor, progress_bar("Weighing changes") as progress:
        advice = advisor.advise(
            sources,
            prices=prices,
            changed=changed,
            sample=sample or None,
            model=model,
            executor=executor,
            progress=progress,
        )
    if stored and not (prices or changed) and sample == advisor.SAMPLE:
        _store().keep(ADVICE_NOTE, top_of(advice), contents)
    return advice


def top_of(advice: Advice) -> list[TopAdvice]:
    def top(plan: Plan, action: Action) -> TopAction:
        figures = action.saving_usd, action.saving_share, action.fault_calls_added
        return TopAction(action.id, action.title, *figures, f"It {plan.saving_of(action)}. {action.evidence}")

    return [
        TopAdvice(
            plan.agent, plan.title, plan.verdict, [top(plan, each) for each in plan.actions[:MOST_ACTIONS]]
        )
        for plan in advice.plans
    ]


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise CtxvizError(
            f"--changed takes a date such as 2026-11-30 or 2026-11-30T14:00, not {text!r}"
        ) from None


def _stored() -> tuple[list[Source], str]:
    """Its sessions, and its `contents` from before they were listed."""
    from ctxviz.store import Store

    with Store() as store:
        contents = store.contents()
        if not (ids := store.ids()):
            raise CtxvizError(
                f"no session is kept in {store.location}; name a log, or run `ctxviz import --discover`"
            )
    _store.cache_clear()
    return [partial(_load, id) for id in ids], contents


def _load(id: str) -> Session:
    return _store().load(id)


@cache
def _store() -> "Store":
    """One for each process."""
    from ctxviz.store import Store

    return Store()


def _print_plan(plan: Plan) -> None:
    size = f"{counted(plan.sessions, 'session')}, {counted(plan.calls, 'call')}"
    say(f"{plan.title}: {size}" + ("" if plan.cost_usd is None else f", {dollars(plan.cost_usd)}"), "bold")
    say(plan.verdict)
    if len(plan.actions) > 1:
        say(plan.together.evidence)
    for note in plan.notes:
        say(note, "dim")
    for number, action in enumerate(plan.actions, 1):
        say()
        say(f"{number}. {action.title}{' (a habit)' * action.is_habit}: {plan.saving_of(action)}", "bold")
        say(f"{action.why} {action.evidence}")
        say(action.where)
        say_verbatim(f"\n{action.how}")
    if plan.curve:
        print_items(curve_table(plan))
    if plan.left_out:
        print_items(left_out_table(plan), "Each is too small, or the plan already covers it.")
    if plan.prefix:
        n_more = len(plan.prefix) - _PREFIX_ROWS
        costliest = prefix_table(plan)._replace(items=plan.prefix[:_PREFIX_ROWS])
        print_items(costliest, f"--json lists {n_more:,} more." if n_more > 0 else "")
    say()


def _print_comparison(comparison: Comparison) -> None:
    say(comparison.headline, "bold")
    print_items(periods_table(comparison), " ".join(comparison.notes))
    say()
