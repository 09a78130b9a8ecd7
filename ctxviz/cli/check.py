"""`ctxviz check`: limits on each session of a run, for CI."""

from typing import Annotated

from typer import Argument, Exit, Option

from ctxviz import gate
from ctxviz.cli import options
from ctxviz.cli.sources import sessions_or_paths
from ctxviz.cli.terminal import BAD_INPUT, print_json, print_table, say
from ctxviz.engine import Policy
from ctxviz.gate.checking import COST_TOLERANCE, HIT_RATE_TOLERANCE, PREFIX_TOLERANCE
from ctxviz.report.verdicts import SAME_AGENT

PAST_A_LIMIT = 1

FailOn = Annotated[
    str | None, Option(metavar="low|medium|high", help="Fail on a finding of this severity or above.")
]


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help=options.LOGS_HELP)],
    max_fill: Annotated[
        float | None, Option(metavar="SHARE", help="Largest prompt over the window, such as 0.8.")
    ] = None,
    min_hit_rate: Annotated[
        float | None, Option(metavar="SHARE", help="Cache reads over prompt tokens, such as 0.7.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="For each session.")] = None,
    max_faults: Annotated[
        int | None, Option(metavar="N", help="Calls that needed something removed.")
    ] = None,
    fail_on: FailOn = None,
    baseline: Annotated[
        str | None,
        Option(metavar="PATH", help="Fail on a regression against an earlier run: its logs, or its --json."),
    ] = None,
    cost_tolerance: Annotated[
        float, Option(metavar="SHARE", help="How far the cost per call may grow.")
    ] = COST_TOLERANCE,
    hit_rate_tolerance: Annotated[
        float, Option(metavar="SHARE", help="How far the hit rate may fall; 0.05 is five points.")
    ] = HIT_RATE_TOLERANCE,
    prefix_tolerance: Annotated[
        float, Option(metavar="SHARE", help="How far the prefix may grow.")
    ] = PREFIX_TOLERANCE,
    allow_cause: Annotated[
        list[str] | None, Option(metavar="CAUSE", help="A cause of cache breaks that may be new. Repeatable.")
    ] = None,
    allow_gaps: Annotated[
        bool, Option("--allow-gaps", help="Judge what was read, though lines, files or partners are missing.")
    ] = False,
    policy: options.PolicyName = "recorded",
    window: options.WindowTokens = None,
    ratios: options.RatiosText = None,
    model: options.Model = None,
    price: options.Prices = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge each session: exit 1 past a limit, and 2 if it cannot tell. With no limits: --fail-on high."""
    chosen = Policy.find(policy).sized(window, ratios)
    verdict = gate.check(
        sessions_or_paths(paths, model),
        max_fill=max_fill,
        min_hit_rate=min_hit_rate,
        max_cost=max_cost,
        max_faults=max_faults,
        fail_on=fail_on,
        baseline=None if baseline is None else sessions_or_paths([baseline], model),
        cost_tolerance=cost_tolerance,
        hit_rate_tolerance=hit_rate_tolerance,
        prefix_tolerance=prefix_tolerance,
        allow_causes=allow_cause or (),
        allow_gaps=allow_gaps,
        policy=chosen,
        model=model,
        prices=options.assumptions_from(price).prices,
    )
    if as_json:
        print_json(verdict)
    else:
        _print_verdict(verdict, chosen)
    for doubt in verdict.doubts:
        say(f"ctxviz: {doubt}", to_stderr=True)
    if not verdict:
        raise Exit(PAST_A_LIMIT if verdict.status == "fail" else BAD_INPUT)


def _print_verdict(verdict: gate.Verdict, policy: Policy) -> None:
    doubts = "\n".join(verdict.doubts)
    for warning in verdict.warnings:
        if warning not in doubts:
            say(f"warning: {warning}", to_stderr=True)
    if len(verdict.sessions) == 1:
        rows = [
            (j.name, j.shown(j.value), j.shown(j.limit), j.status, "" if j.status == "unknown" else j.note)
            for j in verdict.limits
        ]
        print_table(("Check", "Value", "Limit", "Result", "Basis"), rows, text_columns=(0, 3, 4))
        say()
    for line in verdict.failures:
        say(line)
    if not policy.as_recorded:
        say(SAME_AGENT, "dim")
    say(verdict.summary, "bold")
