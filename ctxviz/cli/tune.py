"""`ctxviz tune`: search for a better policy."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ctxviz.analysis.totals import Totals
from ctxviz.analysis.wording import counted, dollars, percent
from ctxviz.cli import options
from ctxviz.cli.destinations import POLICY, Destination
from ctxviz.cli.sources import sessions_or_paths
from ctxviz.cli.terminal import print_json, print_table, progress_bar, say
from ctxviz.engine import DEFAULT_POLICY, Policy
from ctxviz.errors import with_formats_once
from ctxviz.readers import sources_of
from ctxviz.report.verdicts import SAME_AGENT, fault_range
from ctxviz.tune import TIME_LIMIT, Point, Tuning, results, tuner
from ctxviz.tune.executors import make_executor

_FRONTIER_ROWS = 10
_HEADINGS = (
    "Modelled cost",
    "Recovery",
    "Fault calls",
    "Reuse",
    "Blind edits",
    "User text lost",
    "Overflows",
)


def tune(
    paths: Annotated[list[str], Argument(metavar="PATH...", help=options.LOGS_HELP)],
    window: options.WindowTokens = None,
    beat: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="Look for fewer faults than this policy has, at no more cost."),
    ] = None,
    fault_limit: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Without --beat: the calls that may gain a fault. 2 by default."),
    ] = None,
    ratios: options.RatiosText = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the best policy as TOML.")] = None,
    as_json: options.AsJson = False,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0,
    trials: Annotated[int, Option(metavar="N", help="How many policies to try.")] = tuner.TRIALS,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="Try none after this long.")] = TIME_LIMIT,
    scheduler: options.Scheduler = None,
    model: options.Model = None,
    price: options.Prices = None,
    lifetime: options.Lifetime = None,
    priced_as: options.PricedAs = "",
    no_cache: options.NoCache = False,
) -> None:
    """Find the policy and window that cost least, for few more faults than the recording had."""
    base = Policy.find(DEFAULT_POLICY if beat is None else beat).sized(window, ratios)
    assumptions = options.assumptions_from(price, lifetime, priced_as, no_cache)
    sources = sources_of(sessions_or_paths(paths, model))
    logs = (source for source in sources if isinstance(source, Path))
    destination = Destination(out, POLICY, logs) if out else None
    workers = make_executor(scheduler) if scheduler or len(sources) > 1 else nullcontext()
    with workers as executor, progress_bar("Tuning") as progress:
        tuning = tuner.tune(
            sources,
            base=base,
            beat=None if beat is None else base,
            fault_limit=None if fault_limit is None else fault_limit / 100,
            assumptions=assumptions,
            seed=seed,
            time_limit=time_limit,
            executor=executor,
            progress=progress,
            trials=trials,
            model=model,
        )
    outcome = _write(tuning, destination) if destination else ""
    for reason in with_formats_once(tuning.refused):
        say(f"Left out: {reason}", "yellow", to_stderr=True)
    if as_json:
        print_json(_as_json(tuning))
    else:
        _print_summary(tuning)
    if outcome:
        say(outcome, to_stderr=True)


def _write(tuning: Tuning, destination: Destination) -> str:
    """Says what it did. With no winner, a missing file still gets a policy, if there is one that can run."""
    if not tuning.winner and destination.has_contents:
        return f"No policy won, so {destination.path} was left as it is."
    if tuning.winner:
        best, what = tuning.winner, "the best policy"
    elif tuning.fault_limit is not None and tuning.frontier:
        best, what = tuning.frontier[-1], "the policy with the fewest faults, since none won,"
    else:
        best, what = tuning.beat, "the policy to beat"
    if not (best.policy and best.totals.can_run):
        return f"No policy won, and the policy to beat cannot run. Nothing was written to {destination.path}."
    destination.write(best.policy.to_toml())
    return f"Wrote {what} to {destination.path}."


def _as_json(tuning: Tuning) -> dict[str, Any]:
    def plain(point: Point) -> dict[str, Any]:
        held_out = point.held_out and point.held_out.as_dict()
        return point._asdict() | {"totals": point.totals.as_dict(), "held_out": held_out}

    return {
        "verdict": results.verdict(tuning),
        "caveats": [*results.caveats(tuning), SAME_AGENT],
        "winner": tuning.winner and plain(tuning.winner),
        "first_choice": tuning.first_choice and plain(tuning.first_choice),
        "carries_over": tuning.carries_over,
        **{name: plain(getattr(tuning, name)) for name in ("beat", "recording", "hindsight")},
        **{name: list(map(plain, getattr(tuning, name))) for name in ("frontier", "presets", "points")},
        **{
            name: getattr(tuning, name)
            for name in ("tuned_on", "held_out", "refused", "fault_limit", "seed", "is_cut_short")
        },
    }


def _print_summary(tuning: Tuning) -> None:
    say(results.verdict(tuning), "bold")
    if tuning.winner and tuning.winner.policy:
        say(f"Policy: {results.describe(tuning.winner.policy)}")
    for caveat in results.caveats(tuning):
        say(caveat)
    labelled = [
        *([("best found", tuning.winner)] if tuning.winner else []),
        *([(f"{tuning.beat.name} (to beat)", tuning.beat)] if tuning.fault_limit is None else []),
        ("recording", tuning.recording),
        ("hindsight (not runnable)", tuning.hindsight),
    ]
    tuned = [(label, point.totals) for label, point in labelled]
    _print_totals(f"Tuned on {counted(len(tuning.tuned_on), 'session')}", tuned)
    if held_out := [(label, point.held_out) for label, point in labelled if point.held_out]:
        _print_totals(f"Held out: {counted(len(tuning.held_out), 'session')}", held_out)
    _print_totals("Presets", [(point.name, point.totals) for point in tuning.presets])
    _print_frontier(tuning)
    say()
    if not tuning.beat.totals.compares_in_dollars:
        say(
            "Some calls are free or have no price, so costs are in input tokens. --price gives dollars.",
            "dim",
        )
    say(SAME_AGENT, "dim")


def _print_totals(title: str, rows: list[tuple[str, Totals]]) -> None:
    say()
    print_table((title, *_HEADINGS), [(label, *_figures(totals)) for label, totals in rows])


def _print_frontier(tuning: Tuning) -> None:
    last = len(tuning.frontier) - 1
    if last < 0:
        return
    places = sorted({round(row * last / (_FRONTIER_ROWS - 1)) for row in range(_FRONTIER_ROWS)})
    points = [tuning.frontier[place] for place in places]
    rows = [(results.describe(p.policy), *_figures(p.totals)) for p in points if p.policy]
    say()
    print_table((f"Frontier ({len(rows)} of {last + 1}; {len(tuning.points)} tried)", *_HEADINGS), rows)


def _figures(totals: Totals) -> tuple[str, ...]:
    return (
        results.cost_text(totals) if totals.can_run else "cannot run",
        dollars(totals.recovery_cost_usd),
        fault_range(totals),
        f"{totals.reuse_faults:,}",
        "unknown" if totals.blind_edits is None else f"{totals.blind_edits:,}",
        percent(totals.user_text_lost),
        f"{totals.overflow_calls:,}",
    )
