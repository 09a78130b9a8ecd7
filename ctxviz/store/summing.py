"""Adds up sessions' ledgers. A call that forks share counts once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache
from itertools import compress, groupby
from typing import Any, Literal, NamedTuple

from ctxviz.analysis.amounts import PARTS
from ctxviz.analysis.overview import (
    NO_MODEL,
    NO_PROJECT,
    SMALL_LOSSES,
    UNDATED,
    Cause,
    Grouping,
    Overview,
    Row,
    SubjectRow,
)
from ctxviz.store import ledgers
from ctxviz.store.ledgers import AMOUNTS, QUARTER_SECONDS, TOKEN_KINDS, SessionSums, Subject, Tally, summed

_COST = AMOUNTS.index("cost")


class Entry(NamedTuple):
    """A ledger to add up."""

    number: int
    session: int
    """Its own number, or that of the ledger whose session it is a piece of."""
    project: str
    sums: SessionSums


Fetch = Callable[[str, list[int]], dict[int, bytes]]
"""Gives one field of the ledgers of the sessions with those numbers."""


class _Thread(NamedTuple):
    entry: Entry
    place: int
    tallies: list[Tally]
    chosen: list[bool] | None = None
    """For each call; None if all count."""


def overview_of(
    entries: Sequence[Entry], fetch: Fetch, by: Grouping, since: datetime | None, zone: tzinfo | None
) -> Overview:
    period = _Period(entries, fetch, None if since is None else since.timestamp())
    key_of = _keys(by, zone)
    # Summed in two steps, since the first has the many tallies and every figure needs it.
    cells = defaultdict(list)
    for entry, _, some, _ in period.threads:
        for tally in some:
            cells[key_of(entry, tally), tally.basis, tally.cause].append(tally.amounts)
    by_key, by_cause = defaultdict(list), defaultdict(list)
    for (key, basis, cause), amounts in sorted(cells.items()):
        cell = Tally(None, "", basis, cause, summed(amounts))
        by_key[key].append(cell)
        by_cause[cause].append(cell)
    every = [cell for some in by_key.values() for cell in some]
    totals, amount = _sums(every), _amounts(every)
    n_unpriced = round(_amounts(cell for cell in every if cell.basis == "unpriced")["calls"])
    rows: list[Any] = [Row(key=key, **_sums(some)) for key, some in by_key.items()]
    if by in ("tool", "file"):
        rows = _subject_rows(period.threads, fetch, by, bool(n_unpriced))
    rows.sort(
        key=lambda row: (
            (row.key == UNDATED, row.key)
            if by == "day"
            else (-(row.cost_usd or 0), -row.prompt_tokens, row.key)
        )
    )
    parts = {part: amount[part] for part in PARTS if amount[part] or part != "other"}
    return Overview(
        **totals,
        sessions=len(period.sessions),
        shared_calls=period.shared_calls,
        unpriced_calls=n_unpriced,
        unreported_calls=round(amount["calls"] - amount["reported_calls"]),
        undated_calls=period.undated_calls,
        by=by,
        since=since,
        parts={} if totals["cost_usd"] is None else parts,
        causes=_causes(by_cause),
        rows=rows,
    )


class _Period:
    """The calls that count: those from `start` on, each in the longest thread that has it, as `own_calls`."""

    def __init__(self, entries: Sequence[Entry], fetch: Fetch, start: float | None) -> None:
        self._start = start
        self.threads: list[_Thread] = []
        self.sessions: set[int] = set()
        self.shared_calls = self.undated_calls = 0
        cut: list[tuple[Entry, int, list[bool]]] = []
        seen: set[int | None] = set()
        for entry, place, thread in _longest_first(entries):
            is_shared = not seen.isdisjoint(thread.keys)
            if start is not None and all(self._is_before(each) for each in thread.quarters):
                pass
            elif is_shared or not all(map(self._is_within, thread.quarters)):
                cut.append((entry, place, [key not in seen for key in thread.keys]))
            else:
                self.threads.append(_Thread(entry, place, thread.quarters))
                self.sessions.add(entry.session)
                self.undated_calls += sum(round(t.amounts[0]) for t in thread.quarters if t.time is None)
            seen.update(thread.keys)
            seen.discard(None)
        encoded = fetch("calls", sorted({entry.number for entry, *_ in cut}))
        calls_of = cache(lambda number: ledgers.decode_calls(encoded[number]))
        for entry, place, is_own in cut:
            self._add_some(entry, place, calls_of(entry.number)[place], is_own)

    def _add_some(self, entry: Entry, place: int, calls: list[Tally], is_own: list[bool]) -> None:
        is_within = list(map(self._is_within, calls))
        chosen = [within and own for within, own in zip(is_within, is_own, strict=True)]
        self.shared_calls += sum(is_within) - sum(chosen)
        self.undated_calls += sum(call.time is None for call in compress(calls, is_own))
        self.sessions.update([entry.session] * any(is_within))
        if any(chosen):
            self.threads.append(_Thread(entry, place, list(compress(calls, chosen)), chosen))

    def _is_within(self, tally: Tally) -> bool:
        return self._start is None or (tally.time is not None and tally.time >= self._start)

    def _is_before(self, quarter: Tally) -> bool:
        return quarter.time is not None and quarter.time + QUARTER_SECONDS <= (self._start or 0)


def _longest_first(entries: Sequence[Entry]) -> list[tuple[Entry, int, ledgers.ThreadSums]]:
    """Of equally long ones the costliest, since a log may end in the middle of a reply."""
    threads = [(entry, *each) for entry in entries for each in enumerate(entry.sums.threads)]
    return sorted(
        threads,
        key=lambda each: (
            -len(each[2].keys),
            -sum(quarter.amounts[_COST] for quarter in each[2].quarters),
            each[0].project,
        ),
    )


def _keys(by: Grouping, zone: tzinfo | None) -> Callable[[Entry, Tally], str]:
    @cache
    def day_of(quarter: float) -> str:
        try:
            return datetime.fromtimestamp(quarter * QUARTER_SECONDS, zone).date().isoformat()
        except (ValueError, OverflowError, OSError):
            return UNDATED

    keys: dict[str, Callable[[Entry, Tally], str]] = {
        "day": lambda _, tally: UNDATED if tally.time is None else day_of(tally.time // QUARTER_SECONDS),
        "project": lambda entry, _: entry.project or NO_PROJECT,
        "model": lambda _, tally: tally.model or NO_MODEL,
        "agent": lambda entry, _: entry.sums.agent,
    }
    return keys.get(by, lambda *_: "")


def _amounts(tallies: Iterable[Tally]) -> dict[str, float]:
    return dict(zip(AMOUNTS, summed([tally.amounts for tally in tallies]), strict=True))


def _sums(tallies: list[Tally]) -> dict[str, Any]:
    """The fields of `Sums`."""

    def known(name: str, *bases: str) -> float | None:
        priced = [tally for tally in tallies if tally.basis in bases]
        return _amounts(priced)[name] if priced else None

    amount = _amounts(tallies)
    return {
        **{name: round(amount[name]) for name in ("calls", "prompt_tokens")},
        **{kind: round(amount[kind]) if amount["reported_calls"] else None for kind in TOKEN_KINDS},
        "cost_usd": known("cost", "billed", "modelled"),
        "billed_usd": known("cost", "billed"),
        "modelled_usd": known("cost", "modelled"),
        "breaks_usd": known("breaks_cost", "billed", "modelled"),
    }


def _causes(by_cause: dict[str, list[Tally]]) -> list[Cause]:
    """Losses that are too small to be called breaks have a row, so that the rows add up."""
    sums = {cause: (_sums(some), round(_amounts(some)["lost_tokens"])) for cause, some in by_cause.items()}
    causes = [
        Cause(cause or SMALL_LOSSES, each["calls"] if cause else 0, lost, each["breaks_usd"])
        for cause, (each, lost) in sums.items()
        if cause or (each["breaks_usd"] or 0) > 1e-9
    ]
    return sorted(causes, key=lambda cause: (-(cause.cost_usd or 0), -cause.breaks, cause.key))


def _subject_rows(
    threads: list[_Thread], fetch: Fetch, by: Literal["tool", "file"], has_unpriced: bool
) -> list[SubjectRow]:
    found = defaultdict(list)
    for name, cost, breaks, tokens, is_rest in _subjects(threads, fetch, by):
        found[name, is_rest].append((cost, breaks, tokens))
    rows = []
    for (name, is_rest), amounts in found.items():
        cost, breaks, sent = summed(amounts)
        is_known = cost or not has_unpriced
        rows.append(
            SubjectRow(name, cost if is_known else None, breaks if is_known else None, round(sent), is_rest)
        )
    return rows


def _subjects(threads: list[_Thread], fetch: Fetch, by: Literal["tool", "file"]) -> Iterator[Subject]:
    whole = fetch("subjects", sorted({each.entry.number for each in threads if each.chosen is None}))
    cut = fetch("accounts", sorted({each.entry.number for each in threads if each.chosen}))
    # A session's threads stand together here, so that each is decoded once and let go.
    for number, some in groupby(sorted(threads, key=_number), _number):
        subjects = ledgers.decode_subjects(whole[number]) if number in whole else []
        accounts = ledgers.decode_accounts(cut[number]) if number in cut else []
        for _, place, tallies, chosen in some:
            if not (accounts or subjects):
                amount = _amounts(tallies)
                yield "(other)", amount["cost"], amount["breaks_cost"], round(amount["prompt_tokens"]), True
            else:
                yield from subjects[place][by] if chosen is None else accounts[place].rows(by, chosen)


def _number(thread: _Thread) -> int:
    return thread.entry.number
