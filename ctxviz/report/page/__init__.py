"""One self-contained page with four views and the findings. Log text comes only through a `Disclosure`."""

from collections.abc import Sequence
from typing import Any

from ctxviz.analysis.breaks import group_breaks
from ctxviz.analysis.findings import session_findings
from ctxviz.analysis.health import checklist
from ctxviz.analysis.positions import CAVEAT, CITATION, tracked
from ctxviz.analysis.run import Replay
from ctxviz.analysis.shares import session_shares
from ctxviz.analysis.wording import counted
from ctxviz.report import tables
from ctxviz.report.charts.evictions import evictions_figure
from ctxviz.report.charts.over_calls import cache_figure, slots_figure
from ctxviz.report.charts.positions import positions_figure
from ctxviz.report.costs import (
    breaks_in_words,
    ranks_table,
    session_breaks,
    session_cost,
    thread_bill,
    thread_costs,
    threads_table,
)
from ctxviz.report.folder import Member, sessions_note, sessions_table
from ctxviz.report.page.disclosure import Disclosure
from ctxviz.report.page.html import MOST_ROWS, Page
from ctxviz.report.sides import Side, replays_by_side, sides_of
from ctxviz.report.summaries import headline_figures
from ctxviz.report.tables import Column, Table
from ctxviz.report.verdicts import (
    SAME_AGENT,
    as_reported,
    promised_beside_billed,
    session_verdict,
    suppositions,
)

_MOST_THREADS = 4
_COSTLIEST = 10


def report_page(
    replay: Replay, first_thread: int = 0, *, with_text: bool = False, members: Sequence[Member] = ()
) -> str:
    """The `members` of a folder each get a row, and their own findings."""
    session = replay.session
    disclosure = Disclosure(session, with_text)
    page = Page(f"ctxviz: {disclosure.log_name}", disclosure.mask)
    _add_headline(page, replay, disclosure)
    names = disclosure.session_names([member.name for member in members])
    sides = replays_by_side(replay)
    if members:
        _add_sessions(page, replay, members, disclosure)
    else:
        for side in sides.values():
            _add_findings(page, side, disclosure)
    page.add("h2", "Where the cost went")
    for name, side in sides.items():
        _add_costs(page, name, side, disclosure)
    owners = {run.thread: f" of {names[member.name]}" for member in members for run in member.replay.threads}
    by_size = sorted(
        range(len(session.threads)), key=lambda i: (i != first_thread, -len(session.threads[i].calls))
    )
    for index in by_size[:_MOST_THREADS]:
        thread = session.threads[index]
        name = disclosure.thread_name(index) + owners.get(thread, "")
        page.add("h2", f"{name}, {counted(len(thread.calls), 'call')}")
        _add_views(page, sides_of(*(side.threads[index] for side in sides.values())), disclosure)
    if len(by_size) > _MOST_THREADS:
        page.add(
            "p",
            f"{counted(len(by_size) - _MOST_THREADS, 'shorter thread')} count in the totals alone.",
            "note",
        )
    return page.finish()


def _add_headline(page: Page, replay: Replay, disclosure: Disclosure) -> None:
    session, policy = replay.session, replay.policy
    page.add("h1", disclosure.log_name)
    privacy = (
        "It quotes the transcript, with recognisable secrets masked."
        if disclosure.with_text
        else "It holds no transcript text."
    )
    page.add("p", f"A ctxviz report on a {session.format} log. {privacy}", "note")
    cost, detail = session_cost(replay.baseline)
    page.add("h2", f"What did it cost? {cost}")
    page.add("p", detail)
    if not policy.as_recorded:
        stages = ", ".join(stage.stage_name() for stage in policy.stages) or "none"
        page.add("p", f"Replayed under the policy {policy.name}: ratios {policy.ratios}; stages: {stages}.")
    if supposed := suppositions(replay):
        page.add("h3", supposed)
    if promise := promised_beside_billed(replay.threads):
        page.add("h3", promise)
    page.add("h3", session_verdict(replay))
    sides = {name: headline_figures(each) for name, each in replays_by_side(replay).items()}
    columns = [Column(""), *(Column(figure.label) for figure in sides["Recorded"])]
    page.table(
        Table("", columns, list(sides), lambda side: [side, *(f"{f.text} ({f.basis})" for f in sides[side])])
    )
    page.add("p", f"{as_reported(replay)} {SAME_AGENT}", "note")


def _add_costs(page: Page, side: str, replay: Replay, disclosure: Disclosure) -> None:
    costs = thread_costs(replay)
    page.add("h3", f"{side}: {costs.describe(costs.rows)} ({costs.basis})")
    page.add("p", f"Over all threads, {breaks_in_words(session_breaks(replay))}.")
    if len(costs.rows) > 1:
        rows = [row._replace(title=disclosure.thread_name(row.index_in_session)) for row in costs.rows]
        rows.sort(key=lambda row: -(row.cost or 0))
        page.table(disclosure.table(threads_table(costs._replace(rows=rows))))
    for by in ("tool", "file"):
        shares = session_shares(replay, by)
        # Once a path is cut to its last part, a home folder can no longer be recognised.
        masked = [row._replace(name=disclosure.mask(row.name)) for row in shares.rows]
        ranks = disclosure.table(ranks_table(by, shares._replace(rows=masked)))
        page.table(ranks, f"The costliest {by}s (estimated shares)", _COSTLIEST)


def _add_sessions(page: Page, whole: Replay, members: Sequence[Member], disclosure: Disclosure) -> None:
    names = disclosure.session_names([member.name for member in members])
    page.add("h2", counted(len(members), "session"))
    page.table(disclosure.table(sessions_table(members, names.__getitem__)), most_rows=len(members))
    page.add("p", sessions_note(whole, members), "note")
    for member in members[:MOST_ROWS]:
        if member.replay.threads:
            _add_findings(page, member.replay, disclosure, f" of {names[member.name]}")
    if len(members) > MOST_ROWS:
        page.add("p", f"Findings are listed for the {MOST_ROWS} costliest sessions.", "note")


def _add_findings(page: Page, replay: Replay, disclosure: Disclosure, owner: str = "") -> None:
    findings = session_findings(replay)
    subject = "recording" if replay.policy.as_recorded else "replay"
    page.add("h2", f"{'Findings' if findings else 'No findings'} in the {subject}{owner}")
    for finding in findings:
        heading, text = disclosure.finding(finding)
        is_in_one = len(threads := [t.name for t in replay.session.threads]) > 1 and not owner
        page.add("h4", heading + f", in thread {threads.index(finding.thread) + 1}" * is_in_one)
        page.add("p", text)


def _add_views(page: Page, sides: list[Side], disclosure: Disclosure) -> None:
    side, namer = sides[-1], disclosure.namer
    timeline = side.run.timeline

    def add_table(table: Table[Any], heading: str = "") -> None:
        page.table(disclosure.table(table), heading)

    page.add("h3", "Slots")
    page.figure(slots_figure(sides))
    bill, basis = thread_bill(side, is_alone=len(sides) == 1)
    heading = f"{side.name}: the costliest blocks (estimated shares of the {basis} cost)"
    add_table(tables.costliest_table(bill, _COSTLIEST, namer), heading)
    page.add("h3", "Evictions")
    page.figure(evictions_figure(sides))
    add_table(tables.compactions_table(timeline.thread), "Recorded: what each compaction dropped")
    add_table(tables.faults_table(timeline, namer), f"{side.name}: faults")
    add_table(tables.evictions_table(timeline, namer), f"{side.name}: evictions")
    page.add("h3", "Positions")
    tracks = [tracked(each.run.timeline) for each in sides]
    page.figure(positions_figure(sides, tracks))
    add_table(tables.tracks_table(tracks[-1], timeline.n_calls - 1))
    page.add("p", f"{CAVEAT} {CITATION}", "note")
    page.add("h3", "Cache")
    page.figure(cache_figure(sides))
    for each in sides:
        _add_breaks(page, each, disclosure)
    page.add("h3", f"{side.name}: checklist")
    columns = [Column("Check"), Column("Result"), Column("Evidence")]
    rows = [(c.title, c.status, disclosure.evidence(c)) for c in checklist(side.run)]
    page.table(Table("", columns, rows, tuple))


def _add_breaks(page: Page, side: Side, disclosure: Disclosure) -> None:
    breaks = tables.breaks_table(side)
    page.add("h4", f"{side.name}: {breaks_in_words(breaks.items)}")
    for group in group_breaks(breaks.items):
        found = group.example
        account = found.explanation if disclosure.with_text else ""
        page.add(
            "p",
            f"{group.cause}, {counted(len(group.breaks), 'time')}; at worst at call "
            f"{found.call + 1}. {account} {found.fix}",
        )
        if disclosure.with_text and found.character is not None:
            page.quotations(found.before, found.after)
    page.table(disclosure.table(breaks))


__all__ = ["report_page"]
