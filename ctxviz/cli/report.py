"""`ctxviz report` and `ctxviz replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from ctxviz.analysis.amounts import amount_of
from ctxviz.analysis.breaks import group_breaks
from ctxviz.analysis.forgetting import forgotten_at, worst_removal
from ctxviz.analysis.health.checks import is_window_known
from ctxviz.analysis.run import Replay
from ctxviz.analysis.run import replay as replay_session
from ctxviz.analysis.shares import session_shares
from ctxviz.analysis.wording import counted, dollars, percent
from ctxviz.cli import options
from ctxviz.cli.destinations import PAGE, Destination
from ctxviz.cli.sources import sessions_or_paths
from ctxviz.cli.terminal import current_mask, print_items, print_json, print_table, say
from ctxviz.engine import DEFAULT_POLICY, Policy
from ctxviz.facts.names import thread_titles
from ctxviz.model import INPUT_SLOTS
from ctxviz.report.costs import breaks_in_words, session_breaks, thread_costs
from ctxviz.report.folder import Folder, Member, findings_by_session, sessions_note, sessions_table
from ctxviz.report.forgetting import forgetting_lines, noun_for
from ctxviz.report.json_data import report_data, shares_basis
from ctxviz.report.masking import masker_of
from ctxviz.report.sides import Side
from ctxviz.report.summaries import headline_figures
from ctxviz.report.verdicts import (
    SAME_AGENT,
    left_out_of_bill,
    promised_beside_billed,
    reported_hits,
    session_verdict,
    stated_by_log,
    suppositions,
)

Html = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained page.", readable=False)]
WithText = Annotated[
    bool, Option("--include-text", help="Put transcript text in that page, with recognisable secrets masked.")
]

_MOST_ROWS, _TOP_SHARES = 8, 3
_SEVERITY_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "bold"}


def report(
    path: options.LogPath,
    as_json: options.AsJson = False,
    html: Html = None,
    include_text: WithText = False,
    model: options.Model = None,
    window: options.WindowTokens = None,
    price: options.Prices = None,
    cache_lifetime: options.Lifetime = None,
    priced_as: options.PricedAs = "",
    no_cache: options.NoCache = False,
) -> None:
    """What was recorded: slots, cache breaks, cost and findings."""
    replay(
        path,
        policy="recorded",
        window=window,
        as_json=as_json,
        html=html,
        include_text=include_text,
        model=model,
        price=price,
        cache_lifetime=cache_lifetime,
        priced_as=priced_as,
        no_cache=no_cache,
    )


def replay(
    path: options.LogPath,
    policy: options.PolicyName = DEFAULT_POLICY,
    window: options.WindowTokens = None,
    ratios: options.RatiosText = None,
    as_json: options.AsJson = False,
    html: Html = None,
    include_text: WithText = False,
    model: options.Model = None,
    price: options.Prices = None,
    cache_lifetime: options.Lifetime = None,
    priced_as: options.PricedAs = "",
    no_cache: options.NoCache = False,
) -> None:
    """What another policy or budget would have cost, and lost."""
    chosen = Policy.find(policy).sized(window, ratios)
    assumptions = options.assumptions_from(price, cache_lifetime, priced_as, no_cache)
    page = Destination(html, PAGE, [Path(path)]) if html else None
    [source] = sessions_or_paths([path], model)
    folder = Folder.read(source, model) if isinstance(source, Path) else Folder(source, [])
    current_mask.set(masker_of(folder.session))
    result = replay_session(folder.session, chosen, assumptions=assumptions)
    members = folder.members(result)
    if page:
        from ctxviz.report.page import report_page

        page.write(report_page(result, with_text=include_text, members=members))
    if as_json:
        print_json(report_data(result, members))
    else:
        print_summary(result, members)
        if html:
            say(f"\nWrote {html}")


def print_summary(replay: Replay, members: Sequence[Member]) -> None:
    session = replay.session
    parts = counted(len(members), "session") if members else counted(len(session.threads), "thread")
    size = f"{counted(replay.totals.calls, 'call')} in {parts}"
    say(f"{session.name}: {session.format}, {size}; policy {replay.policy.name}", "bold")
    for warning in replay.warnings:
        say(f"Warning: {warning}", "yellow")
    if promise := promised_beside_billed(replay.threads):
        say(promise, "bold")
    say(session_verdict(replay) + "\n")
    _print_figures(replay)
    if members:
        print_items(sessions_table(members), sessions_note(replay, members))
    else:
        _print_threads(replay)
    _print_shares(replay)
    _print_breaks(replay)
    if not members:
        _print_forgetting(replay)
    _print_findings(replay, members)
    if not replay.policy.as_recorded:
        say(f"\n{SAME_AGENT}", "dim")


def _print_figures(replay: Replay) -> None:
    is_recording = replay.policy.as_recorded
    recorded = headline_figures(replay.baseline)
    rows = [[figure.label, figure.text, figure.basis] for figure in recorded]
    if not is_recording:
        for row, figure in zip(rows, headline_figures(replay), strict=True):
            row += [figure.text, figure.basis]
        rows.insert(2, ["Of which recovery", "", "", dollars(replay.totals.recovery_cost_usd), "modelled"])
        rows.append(["Overflows", "", "", f"{replay.totals.overflow_calls:,}", "modelled"])
    after_cost = 2 if is_recording else 3
    rows.insert(after_cost, ["Billed", dollars(replay.totals.billed_cost_usd), "reported usage"])
    rows.insert(after_cost + 2, ["Cache hit rate", reported_hits(replay), "reported"])
    print_table(
        ["", "Recorded", "", "Replayed", ""][: 3 if is_recording else 5], rows, text_columns=(0, 2, 4)
    )
    if gap := left_out_of_bill(replay.totals):
        say(f"Billed {gap}.")
    if stated := stated_by_log(replay.baseline.totals):
        say(stated)
    if replay.totals.unpriced_calls:
        say(
            f"No price is known for {counted(replay.totals.unpriced_calls, 'call')}: see --model and --price."
        )
    if supposed := suppositions(replay):
        say(supposed)


def _print_threads(replay: Replay) -> None:
    say(f"\n{_side(replay)}: each thread's cost, and the slots of its largest prompt (estimated)", "bold")
    costs, rows = thread_costs(replay), []
    for each in sorted(costs.rows, key=lambda each: -each.run.timeline.n_calls)[:_MOST_ROWS]:
        timeline = each.run.timeline
        slots = timeline.slot_tokens[timeline.prompt_tokens.argmax()].tolist()
        window = f"{each.run.budget.window:,}" + ("" if is_window_known(each.run) else " (assumed)")
        sizes = (f"{n:,}" for n in (*slots, timeline.peak))
        rows.append([each.title, f"{timeline.n_calls:,}", costs.amount([each]), *sizes, window])
    slot_names = (slot.label for slot in INPUT_SLOTS)
    print_table(["Thread", "Calls", costs.basis.capitalize(), *slot_names, "Peak", "Window"], rows)
    _say_rest(len(costs.rows))


def _side(replay: Replay) -> str:
    return "Recorded" if replay.policy.as_recorded else "Replayed"


def _print_shares(replay: Replay) -> None:
    rows = []
    for by in ("tool", "file"):
        shares = session_shares(replay, by)
        for row in shares.named[: _TOP_SHARES if shares.total else 0]:
            cost = amount_of(row.cost, is_priced=shares.is_priced)
            rows.append((by, row.name, cost, percent(row.cost / shares.total)))
    if rows:
        say(f"\n{_side(replay)}: the costliest tools and files ({shares_basis(replay)})", "bold")
        print_table(["", "Name", "Cost", "Share"], rows, text_columns=(0, 1))


def _print_breaks(replay: Replay) -> None:
    rows = []
    for title, run in zip(thread_titles(replay.session), replay.threads, strict=True):
        for group in group_breaks(Side("", run).major_breaks):
            example, cause = (
                group.example,
                f"{group.cause} ({group.volatile})" if group.volatile else group.cause,
            )
            where = f"call {example.call + 1}" + (f" of {title}" if len(replay.threads) > 1 else "")
            basis = "reported" if example.is_reported else "modelled"
            figures = (len(group.breaks), f"{group.lost_tokens:,}", dollars(group.extra_usd), basis)
            rows.append((group.lost_tokens, [cause, *figures, f"{where}: {example.explanation}"]))
    say(f"\n{_side(replay)}: {breaks_in_words(session_breaks(replay))}", "bold")
    if rows:
        largest = [row for _, row in sorted(rows, key=lambda row: -row[0])[:_MOST_ROWS]]
        print_table(
            ["Cause", "Breaks", "Rewritten", "Extra", "", "The largest"], largest, text_columns=(0, 4, 5)
        )
        _say_rest(len(rows))


def _print_forgetting(replay: Replay) -> None:
    timeline = replay.threads[0].timeline
    thread = f" of {thread_titles(replay.session)[0]}" * (len(replay.threads) > 1)
    if (call := worst_removal(timeline)) is not None:
        gone = forgotten_at(timeline, call)
        say(f"\nWhat the {noun_for(gone)} at call {call + 1:,}{thread} forgot", "bold")
        say("\n".join(forgetting_lines(gone)))


def _print_findings(replay: Replay, members: Sequence[Member]) -> None:
    findings = findings_by_session(replay, members)
    say("\nFindings" + ("" if findings else ": none"), "bold")
    titles = dict(zip((t.name for t in replay.session.threads), thread_titles(replay.session), strict=True))
    for name, finding in findings[:_MOST_ROWS]:
        heading = f"{name}: {finding.heading}" if members else finding.heading
        thread = f", in {titles[finding.thread]}" if len(titles) > 1 and not members else ""
        say(heading + thread, _SEVERITY_STYLES[finding.severity])
        say(f"  {finding.message}\n  Fix: {finding.advice}")
    _say_rest(len(findings))


def _say_rest(count: int) -> None:
    if count > _MOST_ROWS:
        say(f"… and {count - _MOST_ROWS:,} more, which --json lists.", "dim")
