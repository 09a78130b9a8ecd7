"""An overview in words and tables, for the terminal and the shared page alike. This loads no numpy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from ctxviz.analysis.amounts import PARTS, counted, dollars, percent, short_tokens
from ctxviz.analysis.overview import SMALL_LOSSES, Cause, Overview, SubjectRow, Sums

MOST_SUBJECTS = 20
MOST_ACTIONS = 3
ADVICE_NOTE = "advice"
"""The name under which the store keeps its `TopAdvice`."""
ESTIMATED_SPLIT = "How the cost divides is estimated: each block pays its share of every call that sent it."
_BREAKS_COLUMN = "Breaks, with minor losses, are a part of the cost."
ADVICE_SCOPE = "Advice is weighed on all the sessions, whatever the period."


class TopAction(Struct, frozen=True):
    id: str
    title: str
    saving_usd: float
    saving_share: float
    fault_calls_added: int
    effect: str
    """Its saving and its loss, in words."""


class TopAdvice(Struct, frozen=True):
    """The head of one agent's plan, under the same names."""

    agent: str
    title: str
    verdict: str
    actions: list[TopAction]


class TextTable(NamedTuple):
    """Its first column is text, and the others are figures."""

    headings: Sequence[str]
    rows: list[list[str]]


def headline(overview: Overview) -> str:
    costs = {"billed at list prices": overview.billed_usd, "modelled": overview.modelled_usd}
    known = {basis: usd for basis, usd in costs.items() if usd is not None}
    bases = [f"{dollars(usd)} {basis}" if len(known) > 1 else basis for basis, usd in known.items()]
    cost = f": {dollars(overview.cost_usd)}, {' and '.join(bases)}" if known else ", with no known cost"
    since = f" since {overview.since:%Y-%m-%d %H:%M %Z}" if overview.since else ""
    return f"{counted(overview.sessions, 'session')} and {counted(overview.calls, 'call')}{since}{cost}"


def reported_tokens(overview: Overview) -> str:
    if overview.input_tokens is None:
        return f"Prompt tokens, estimated: {overview.prompt_tokens:,}."
    counts = (f"{count:,} {kind.lower()}" for kind, count in _tokens(overview).items())
    return f"Tokens, reported: {', '.join(counts)}."


def rows_table(overview: Overview, name: Callable[[str], str] = str) -> TextTable:
    """With a last row for the total. `name` is given each key that is log text."""
    if overview.by in ("tool", "file"):
        return _subjects_table(overview, name)

    def cells(key: str, sums: Sums) -> list[str]:
        tokens = ("–" if n is None else short_tokens(n) for n in _tokens(sums).values())
        return [key, f"{sums.calls:,}", *tokens, dollars(sums.breaks_usd), _cost(sums)]

    headings = [overview.by.capitalize(), "Calls", *_tokens(overview), "Breaks", "Cost"]
    return TextTable(headings, [*(cells(name(r.key), r) for r in overview.rows), cells("Total", overview)])


def table_note(overview: Overview) -> str:
    if overview.by in ("tool", "file"):
        return f"{ESTIMATED_SPLIT} {_BREAKS_COLUMN}"
    days = "Days are in local time. " * (overview.by == "day")
    return f"{days}Tokens are as reported. {_BREAKS_COLUMN} ~ is modelled, in whole or in part."


def parts_table(overview: Overview) -> TextTable:
    rows = [
        [f"{part.capitalize()}: {PARTS[part].lower().rstrip('.')}", dollars(usd), share(usd, overview)]
        for part, usd in overview.parts.items()
    ]
    return TextTable(["Part (estimated)", "Cost", "Share"], rows)


def breaks_verdict(overview: Overview) -> str:
    if not (n_breaks := sum(cause.breaks for cause in overview.causes)):
        return "No cache break was found."
    if overview.breaks_usd is None:
        return f"{counted(n_breaks, 'cache break')}, at no known cost."
    usd = sum(cause.cost_usd or 0 for cause in overview.causes if cause.breaks)
    cost = f"{dollars(usd)} of that ({share(usd, overview)})"
    with_minor = dollars(overview.breaks_usd)
    rest = f" Minor losses bring that to {with_minor}." if with_minor != dollars(usd) else ""
    return f"{counted(n_breaks, 'cache break')} cost {cost}, by paying again for what had been cached.{rest}"


def causes_table(overview: Overview) -> TextTable:
    rows = [
        [cause_name(c), f"{c.breaks:,}" if c.breaks else "–", dollars(c.cost_usd)] for c in overview.causes
    ]
    return TextTable(["Cause", "Breaks", "Cost"], rows if any(c.breaks for c in overview.causes) else [])


def cause_name(cause: Cause) -> str:
    return "(minor losses)" if cause.key == SMALL_LOSSES else cause.key.replace("_", " ")


def share(usd: float | None, overview: Overview) -> str:
    return "–" if usd is None or not overview.cost_usd else percent(usd / overview.cost_usd)


def _tokens(sums: Sums) -> dict[str, Any]:
    return {
        "Input": sums.input_tokens,
        "Output": sums.output_tokens,
        "Cache read": sums.cache_read_tokens,
        "Cache write": sums.cache_write_tokens,
    }


def _cost(sums: Sums) -> str:
    return "~" * (sums.modelled_usd is not None) + dollars(sums.cost_usd)


def _subjects_table(overview: Overview, name: Callable[[str], str]) -> TextTable:
    """The cheapest are folded into one row, so that the rows still add up."""

    def cells(key: str, some: Sequence[SubjectRow | Sums]) -> list[str]:
        priced = [row for row in some if row.cost_usd is not None]
        cost, breaks = (
            sum(getattr(row, field) for row in priced) if priced else None
            for field in ("cost_usd", "breaks_usd")
        )
        tokens = short_tokens(sum(row.prompt_tokens for row in some))
        return [key, tokens, dollars(breaks), dollars(cost), share(cost, overview)]

    named = [row for row in overview.rows if not row.is_rest]
    rows = [cells(name(row.key), [row]) for row in named[:MOST_SUBJECTS]]
    if folded := named[MOST_SUBJECTS:]:
        rows.append(cells(f"({len(folded):,} more)", folded))
    rows += [cells(row.key, [row]) for row in overview.rows if row.is_rest]
    headings = [f"{overview.by.capitalize()} (estimated)", "Tokens sent", "Breaks", "Cost", "Share"]
    return TextTable(headings, [*rows, cells("Total", [overview])])
