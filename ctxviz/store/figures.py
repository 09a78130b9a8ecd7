"""The figures that the store derives from a session: its headline, its calls and its ledger."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import chain, count
from math import isnan
from typing import NamedTuple

import numpy as np

from ctxviz.analysis import findings
from ctxviz.analysis.accounts import Account
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.cache import reported_hit_rate
from ctxviz.analysis.cost import billed_tokens, is_in_total
from ctxviz.analysis.findings.audience import agent_of
from ctxviz.analysis.run import Replay, Run, replay
from ctxviz.analysis.shares import account_of, bills_of, is_billed
from ctxviz.facts.names import session_title
from ctxviz.facts.tool_calls import resolve
from ctxviz.model import Session
from ctxviz.model.index import call_keys, content_marks, stable_hash
from ctxviz.report.masking import shortened
from ctxviz.store.database import storable
from ctxviz.store.ledgers import AMOUNTS, Basis, Ledger, Tally, ledger_of
from ctxviz.store.schema import UNCOUNTED

SEVERITIES = ("", *findings.SEVERITIES)
TITLE_LENGTH = 200
SPARKLINE_POINTS = 32

_EPOCH = datetime.fromtimestamp(0, UTC)


class CallFigures(NamedTuple):
    """Named like the columns of the calls table."""

    key: int
    day: str
    prompt_tokens: int
    cost: float | None
    break_cause: str
    break_tokens: int
    break_cost: float | None


class Headline(NamedTuple):
    """Named like the columns of the sessions table."""

    agent_id: str
    title: str
    project: str
    format: str
    model: str
    started: float | None
    calls: int
    cost: float | None
    is_billed: bool
    peak: int
    is_peak_reported: bool
    hit_rate: float | None
    is_hit_rate_reported: bool
    findings: int
    severity: int
    search_text: str


class Figures(NamedTuple):
    headline: Headline
    sparkline: list[int]
    calls: list[CallFigures]
    ledger: Ledger
    marks: list[int]
    """The `content_marks` of `calls`."""
    last_mark: int
    """That of the main thread's last call."""


def figures_of(session: Session, digest: str) -> Figures:
    """`digest` is its log's. It gives the calls that no other log can share a key of their own."""
    recorded, numbers = replay(session, "recorded"), count()
    ledger, tallies = ledger_for(recorded)
    calls = [
        _call_figures(key or stable_hash(digest, next(numbers)), tally)
        for key, tally in zip(chain(*call_keys(session)), chain(*tallies), strict=True)
    ]
    sizes = recorded.threads[0].timeline.prompt_tokens
    sparkline = [int(part.max()) for part in np.array_split(sizes, min(len(sizes), SPARKLINE_POINTS))]
    marks = content_marks(session)
    return Figures(_headline(recorded), sparkline, calls, ledger, list(chain(*marks)), marks[0][-1])


def ledger_for(recorded: Replay) -> tuple[Ledger, list[list[Tally]]]:
    """And each thread's calls."""
    session, has_usage = recorded.session, is_billed(recorded)
    accounts = [
        _named_in_full(account_of(bill, is_priced=True), session.project) for bill in bills_of(recorded)
    ]
    calls = [_tallies(*each, has_usage) for each in zip(recorded.threads, accounts, strict=True)]
    return ledger_of(agent_of(session), call_keys(session), calls, accounts), calls


def count_findings(session: Session) -> tuple[int, int]:
    """How many it has, and the place in SEVERITIES of the worst."""
    found = findings.session_findings(replay(session, "recorded"))
    return len(found), max((SEVERITIES.index(finding.severity) for finding in found), default=0)


def _named_in_full(account: Account, project: str) -> Account:
    """Otherwise every project's README.md would be one file."""
    files = set(account.file.tolist()) - {0}
    names = (
        resolve(name, project) if project and place in files and ":" not in name else name
        for place, name in enumerate(account.names)
    )
    return account._replace(names=tuple(map(storable, names)))


def _tallies(run: Run, account: Account, has_usage: bool) -> list[Tally]:
    thread, n_calls = run.thread, run.timeline.n_calls
    costs = (run.billed if has_usage else run.cost).per_call
    counts = [billed_tokens(thread, count) for count in ("prompt", "output", "cache_read", "cache_write")]
    prompt, output, read, written = np.nan_to_num(counts)
    causes, lost = [""] * n_calls, np.zeros(n_calls)
    for found in find_breaks(run.timeline, run.assumptions):
        causes[found.call], lost[found.call] = "" if found.is_minor else found.cause, found.lost_tokens
    amounts = np.vstack(
        [
            *(np.ones(n_calls), run.timeline.prompt_tokens, np.isfinite(counts[0]) | is_in_total(thread)),
            *(np.maximum(prompt - read - written, 0), output, read, written),
            *(np.nan_to_num(costs), account.breaks, lost, account.parts_per_call()),
        ]
    )
    basis: Basis = "billed" if has_usage else "modelled"
    return [
        Tally(call.time, storable(call.model), "unpriced" if isnan(cost) else basis, cause, tuple(row))
        for call, cost, cause, row in zip(
            thread.calls, costs.tolist(), causes, amounts.T.tolist(), strict=True
        )
    ]


def _call_figures(key: int, call: Tally) -> CallFigures:
    amount = dict(zip(AMOUNTS, call.amounts, strict=True))
    cost, of_break = (None, None) if call.basis == "unpriced" else (amount["cost"], amount["breaks_cost"])
    tokens, lost = int(amount["prompt_tokens"]), int(amount["lost_tokens"])
    return CallFigures(key, _day(call.time), tokens, cost, call.cause, lost, of_break)


def _day(time: float | None) -> str:
    return "" if time is None else (_EPOCH + timedelta(seconds=time)).date().isoformat()


def _headline(recorded: Replay) -> Headline:
    session, totals = recorded.session, recorded.totals
    calls = [call for thread in session.threads for call in thread.calls]
    title = storable(shortened(session_title(session, TITLE_LENGTH * 20), TITLE_LENGTH))
    reported_rate = reported_hit_rate(session.threads)
    model = Counter(call.model for call in session.threads[0].calls).most_common(1)[0][0]
    searched = (title, session.name, session.project, session.format, model, session.id)
    return Headline(
        agent_id=storable(session.id),
        title=title,
        project=storable(session.project),
        format=storable(session.format),
        model=storable(model),
        started=min((call.time for call in calls if call.time is not None), default=None),
        calls=totals.calls,
        cost=totals.modelled_cost_usd if totals.billed_cost_usd is None else totals.billed_cost_usd,
        is_billed=totals.billed_cost_usd is not None,
        peak=totals.peak_prompt_tokens,
        is_peak_reported=any(call.usage and call.usage.prompt == totals.peak_prompt_tokens for call in calls),
        hit_rate=totals.cache_hit_rate if reported_rate is None else reported_rate,
        is_hit_rate_reported=reported_rate is not None,
        findings=UNCOUNTED,
        severity=0,
        search_text=" ".join(map(storable, searched)).casefold(),
    )
