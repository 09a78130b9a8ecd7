"""The figures that the store derives from a session: its headline, its calls, and their sums."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, count
from math import isnan
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ctxviz.analysis import findings
from ctxviz.analysis.bill import ranked_items, split_bill, split_billed
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.cache import reported_hit_rate
from ctxviz.analysis.run import Replay, Run, replay
from ctxviz.facts.names import session_title
from ctxviz.model import Session
from ctxviz.model.index import call_keys, content_marks, stable_hash
from ctxviz.report.masking import shortened
from ctxviz.store.database import storable

SEVERITIES = ("", *findings.SEVERITIES)
TITLE_LENGTH = 200
SPARKLINE_POINTS = 32
MOST_PER_SESSION = 30
"""A session's tallies name at most this many tools, and this many files."""

Topic = Literal["billed", "modelled", "unpriced", "cause", "tool", "file"]
"""What a tally counts. The first three count calls, and such a tally's name is their day."""

_EPOCH = datetime.fromtimestamp(0, UTC)


class Tally(Struct, array_like=True, gc=False):
    topic: Topic
    name: str
    times: int
    tokens: int
    cost: float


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
    tallies: list[Tally]
    marks: list[int]
    """The `content_marks` of `calls`."""
    last_mark: int
    """That of the main thread's last call."""


def figures_of(session: Session, digest: str) -> Figures:
    """`digest` is its log's. It gives the calls that no other log can share a key of their own."""
    recorded = replay(session, "recorded")
    headline, numbers = _headline(recorded), count()
    keys = [[key or stable_hash(digest, next(numbers)) for key in of_run] for of_run in call_keys(session)]
    calls = [
        call
        for run, of_run in zip(recorded.threads, keys, strict=True)
        for call in _call_figures(run, of_run, headline.is_billed)
    ]
    sizes = recorded.threads[0].timeline.prompt_tokens
    sparkline = [int(part.max()) for part in np.array_split(sizes, min(len(sizes), SPARKLINE_POINTS))]
    tallies, marks = _tallies_of(recorded, calls, headline.is_billed), content_marks(session)
    return Figures(headline, sparkline, calls, tallies, list(chain.from_iterable(marks)), marks[0][-1])


def call_tallies(call: CallFigures, is_billed: bool) -> Iterator[Tally]:
    topic: Topic = "unpriced" if call.cost is None else "billed" if is_billed else "modelled"
    yield Tally(topic, call.day, 1, call.prompt_tokens, call.cost or 0.0)
    if call.break_cause:
        yield Tally("cause", call.break_cause, 1, call.break_tokens, call.break_cost or 0.0)


def _call_figures(run: Run, keys: list[int], is_billed: bool) -> Iterator[CallFigures]:
    costs = (run.billed if is_billed else run.cost).per_call.tolist()
    breaks = {
        found.call: (found.cause, found.lost_tokens, found.extra_usd)
        for found in find_breaks(run.timeline, run.assumptions)
        if not found.is_minor
    }
    sizes = run.timeline.prompt_tokens.tolist()
    for index, (call, cost) in enumerate(zip(run.thread.calls, costs, strict=True)):
        known = None if isnan(cost) else cost
        yield CallFigures(
            keys[index], _day(call.time), sizes[index], known, *breaks.get(index, ("", 0, None))
        )


def _tallies_of(recorded: Replay, calls: list[CallFigures], is_billed: bool) -> list[Tally]:
    of_calls = _summed(tally for call in calls for tally in call_tallies(call, is_billed))
    of_blocks = _summed(tally for run in recorded.threads for tally in _block_tallies(run, is_billed))
    of_blocks.sort(key=lambda tally: (-tally.cost, -tally.tokens))
    tools, files = ([tally for tally in of_blocks if tally.topic == topic] for topic in ("tool", "file"))
    return of_calls + tools[:MOST_PER_SESSION] + files[:MOST_PER_SESSION]


def _block_tallies(run: Run, is_billed: bool) -> Iterator[Tally]:
    bill = (
        split_billed(run.thread, run.assumptions) if is_billed else split_bill(run.timeline, run.assumptions)
    )
    for item in ranked_items(bill):
        tokens, cost = item.tokens * item.calls, item.cost if bill.is_priced else 0.0
        if item.label.tool:
            yield Tally("tool", storable(item.label.tool), 1, tokens, cost)
        if item.label.file:
            yield Tally("file", storable(item.label.file), 1, tokens, cost)


def _summed(tallies: Iterable[Tally]) -> list[Tally]:
    groups: dict[tuple[Topic, str], list[Tally]] = defaultdict(list)
    for tally in tallies:
        groups[tally.topic, tally.name].append(tally)
    return [
        Tally(*name, len(group), sum(t.tokens for t in group), sum(t.cost for t in group))
        for name, group in groups.items()
    ]


def _day(time: float | None) -> str:
    return "" if time is None else (_EPOCH + timedelta(seconds=time)).date().isoformat()


def _headline(recorded: Replay) -> Headline:
    session, totals = recorded.session, recorded.totals
    calls = [call for thread in session.threads for call in thread.calls]
    severities = [SEVERITIES.index(finding.severity) for finding in findings.session_findings(recorded)]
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
        findings=len(severities),
        severity=max(severities, default=0),
        search_text=" ".join(map(storable, searched)).casefold(),
    )
