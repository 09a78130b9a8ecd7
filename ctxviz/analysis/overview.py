"""What sessions add up to, and the periods and groupings that can be asked for."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, Literal, get_args

from msgspec import Struct, to_builtins

from ctxviz.analysis.amounts import counted
from ctxviz.errors import CtxvizError

Grouping = Literal["day", "project", "model", "agent", "tool", "file"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
Since = str | date | None
UNDATED, NO_PROJECT, NO_MODEL = "(no date)", "(no project)", "(no model)"
SMALL_LOSSES = "minor"

_AGO = re.compile(r"(\d{1,5})([hdw])")
_HOURS = {"h": 1, "d": 24, "w": 168}


class Sums(Struct, frozen=True, kw_only=True):
    """Of some calls. None is unknown."""

    calls: int
    prompt_tokens: int
    """Reported where a log has usage, and estimated otherwise."""
    input_tokens: int | None
    """Neither read from the cache nor written to it. This and the next three are as reported."""
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    billed_usd: float | None
    modelled_usd: float | None
    """Of the sessions that report no usage."""
    breaks_usd: float | None
    """The part of the cost that cache breaks added."""


class Row(Sums, frozen=True, kw_only=True):
    key: str
    """A day, or log text: a project's folder, a model or an agent."""


class SubjectRow(Struct, frozen=True):
    """A tool's or file's share, as estimated: its blocks, over all the calls that sent them."""

    key: str
    cost_usd: float | None
    breaks_usd: float | None
    prompt_tokens: int
    is_rest: bool
    """It belongs to no tool or file, and its key is not log text."""


class Cause(Struct, frozen=True):
    key: str
    breaks: int
    lost_tokens: int
    cost_usd: float | None


class Totals(Sums, frozen=True, kw_only=True):
    sessions: int
    shared_calls: int
    """Repeats of calls in forks, which no figure here includes."""
    unpriced_calls: int
    unreported_calls: int
    """Those with no usage, which the four reported counts leave out."""
    undated_calls: int
    """They are on no day, and so in no period."""


class Overview(Totals, frozen=True, kw_only=True):
    """The rows add up to the totals, the parts to `cost_usd`, and the causes to `breaks_usd`."""

    by: Grouping
    since: datetime | None
    parts: dict[str, float]
    """Dollars, as estimated, by the names of PARTS. Empty if no call has a price."""
    causes: list[Cause]
    """Of cache breaks, the costliest first."""
    rows: list[Any]
    """`SubjectRow` for tools and files, and otherwise `Row`. Days in order, and else the costliest first."""

    @property
    def totals(self) -> Totals:
        return Totals(**{name: getattr(self, name) for name in Totals.__struct_fields__})

    @property
    def notes(self) -> list[str]:
        """What is counted once, or left out."""
        notes = {
            "Counted once, though forks repeat them": self.shared_calls,
            "In no cost, for lack of usage or a price": self.unpriced_calls,
            "In no count of reported tokens, for lack of usage": self.unreported_calls,
            "Left out, for lack of a date" if self.since else "On no day": self.undated_calls,
        }
        return [f"{note}: {counted(n_calls, 'call')}." for note, n_calls in notes.items() if n_calls]

    @property
    def priced_days(self) -> list[tuple[date, float, float]]:
        """Of an overview by day: each that cost anything, with its billed and its modelled dollars."""
        rows = (row for row in self.rows if row.cost_usd and row.key != UNDATED)
        return [(date.fromisoformat(row.key), row.billed_usd or 0, row.modelled_usd or 0) for row in rows]

    def as_json(self) -> dict[str, Any]:
        others = {name: getattr(self, name) for name in ("by", "since", "totals", "parts", "causes", "rows")}
        return dict(to_builtins(others))


def moment_of(since: Since, zone: tzinfo | None = None) -> datetime | None:
    """From "7d" (or hours or weeks, back from now), or a day or time in that zone or else the local one."""
    try:
        if isinstance(since, str):
            if ago := _AGO.fullmatch(since):
                now = datetime.now().astimezone().replace(microsecond=0)
                return (now - timedelta(hours=int(ago[1]) * _HOURS[ago[2]])).astimezone(zone)
            since = datetime.fromisoformat(since)
        if since is None:
            return None
        exact = since if isinstance(since, datetime) else datetime.combine(since, time.min)
        return exact.replace(tzinfo=exact.tzinfo or zone).astimezone(zone)
    except (ValueError, OverflowError, OSError):
        raise CtxvizError(
            f"a period is such as 7d, 12h or 2w, or starts at a date such as 2026-11-30, not {str(since)!r}"
        ) from None


def checked_grouping(by: str) -> Grouping:
    if by not in GROUPINGS:
        raise CtxvizError(f"cannot group by {by!r}; choose from {', '.join(GROUPINGS)}")
    return by
