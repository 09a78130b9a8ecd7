"""Which sessions match, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, func, select

from ctxviz.model import CtxvizError
from ctxviz.store.database import rows_among, storable
from ctxviz.store.figures import SEVERITIES
from ctxviz.store.schema import SHOWN_COLUMNS, UNCOUNTED, details, sessions

if TYPE_CHECKING:
    from pandas import DataFrame

SORTS = (
    "started",
    "title",
    "name",
    "project",
    "format",
    "model",
    "calls",
    "cost",
    "peak",
    "hit_rate",
    "findings",
)

Range = tuple[float | None, float | None]
"""The least and the most, both included. None leaves that end open."""

_MOST_WORDS = 30


@dataclass(frozen=True)
class Filter:
    """A session whose figure is unknown passes no limit on that figure."""

    text: str = ""
    """Words that must all be in the title, name, project, format, model or agent's id, in any case."""
    projects: Sequence[str] = ()
    formats: Sequence[str] = ()
    models: Sequence[str] = ()
    since: date | float | None = None
    """A day (UTC), a moment, or seconds since the epoch."""
    until: date | float | None = None
    cost: Range = (None, None)
    peak: Range = (None, None)
    hit_rate: Range = (None, None)
    severity: str = ""
    """Only sessions with a finding of at least this severity."""
    ids: Sequence[str] = ()


class SessionRow(msgspec.Struct, frozen=True):
    id: str
    name: str
    title: str
    """Its first prompt. Like the name, project and model, it is log text."""
    project: str
    format: str
    model: str
    """The one that the main thread called most."""
    started: datetime | None
    calls: int
    cost: float | None
    cost_basis: Literal["billed", "modelled"] | None
    peak: int
    peak_basis: Literal["reported", "estimated"]
    hit_rate: float | None
    hit_rate_basis: Literal["reported", "modelled"]
    findings: int | None
    """None if its log can no longer be read."""
    severity: str
    """Of its worst finding; empty if it has none."""
    sparkline: tuple[int, ...]
    """The main thread's prompt sizes, thinned."""


class Page(NamedTuple):
    rows: list[SessionRow]
    total: int


class Choices(NamedTuple):
    projects: list[str]
    formats: list[str]
    models: list[str]


def search(
    connection: Connection, wanted: Filter, sort: str, descending: bool, limit: int | None, offset: int
) -> Page:
    if sort not in SORTS:
        raise CtxvizError(f"cannot sort by {sort!r}; choose from {', '.join(SORTS)}")
    where = _conditions(wanted)
    total = connection.execute(select(func.count()).select_from(sessions).where(*where)).scalar_one()
    order = [
        (c.desc() if descending else c.asc()).nulls_last() for c in (sessions.c[sort], sessions.c.number)
    ]
    page = select(sessions.c.number).where(*where).order_by(*order).offset(max(offset, 0))
    page = page.limit(None if limit is None else max(limit, 0))
    query = select(*SHOWN_COLUMNS, details.c.sparkline).join(details).where(sessions.c.number.in_(page))
    return Page([_row(row) for row in connection.execute(query.order_by(*order))], total)


def sessions_frame(rows: Sequence[SessionRow]) -> "DataFrame":
    from ctxviz.report.frames import CHOICE, NUMBER, TEXT, TIME, WHOLE, frame_of

    fields = [name for name in SessionRow.__struct_fields__ if name != "sparkline"]
    types = dict.fromkeys(fields, CHOICE) | dict.fromkeys(("id", "name", "title"), TEXT) | {"started": TIME}
    types |= dict.fromkeys(("calls", "peak", "findings"), WHOLE) | dict.fromkeys(("cost", "hit_rate"), NUMBER)
    columns = {name: [getattr(row, name) for row in rows] for name in fields}
    columns["started"] = [moment and moment.timestamp() for moment in columns["started"]]
    return frame_of(columns, types)


def find(connection: Connection, ids: list[str]) -> dict[str, SessionRow]:
    query = select(*SHOWN_COLUMNS, details.c.sparkline).join(details)
    rows = rows_among(connection, query, sessions.c.id, list(map(storable, ids)))
    return {row.id: _row(row) for row in rows}


def choices(connection: Connection) -> Choices:
    columns = (sessions.c.project, sessions.c.format, sessions.c.model)
    return Choices(*(sorted(filter(None, connection.scalars(select(c).distinct()))) for c in columns))


def numbers(connection: Connection, selection: Filter | list[str]) -> list[int] | None:
    """None stands for every session."""
    query = select(sessions.c.number)
    if isinstance(selection, Filter):
        where = _conditions(selection)
        return list(connection.scalars(query.where(*where))) if where else None
    return [
        row.number for row in rows_among(connection, query, sessions.c.id, list(map(storable, selection)))
    ]


def _conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    column = sessions.c
    words = storable(wanted.text).casefold().split()[:_MOST_WORDS]
    found = [column.search_text.contains(word, autoescape=True) for word in words]
    among = {"project": wanted.projects, "format": wanted.formats, "model": wanted.models, "id": wanted.ids}
    found += [column[name].in_(list(map(storable, values))) for name, values in among.items() if values]
    period = (_seconds(wanted.since, time.min), _seconds(wanted.until, time.max))
    ranges = {"started": period, "cost": wanted.cost, "peak": wanted.peak, "hit_rate": wanted.hit_rate}
    for name, (least, most) in ranges.items():
        if least is not None:
            found.append(column[name] >= float(least))
        if most is not None:
            found.append(column[name] <= float(most))
    if wanted.severity not in SEVERITIES:
        raise CtxvizError(f"no severity {wanted.severity!r}; choose from {', '.join(SEVERITIES[1:])}")
    return found + ([column.severity >= SEVERITIES.index(wanted.severity)] if wanted.severity else [])


def _seconds(moment: date | float | None, time_of_day: time) -> float | None:
    if not isinstance(moment, date):
        return moment
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
    return exact.replace(tzinfo=exact.tzinfo or UTC).timestamp()


def _row(row: Row[*tuple[Any, ...]]) -> SessionRow:
    return SessionRow(
        **{name: getattr(row, name) for name in SORTS if name not in ("started", "findings")},
        findings=None if row.findings == UNCOUNTED else row.findings,
        id=row.id,
        started=None if row.started is None else datetime.fromtimestamp(row.started, UTC),
        cost_basis=None if row.cost is None else "billed" if row.is_billed else "modelled",
        peak_basis="reported" if row.is_peak_reported else "estimated",
        hit_rate_basis="reported" if row.is_hit_rate_reported else "modelled",
        severity=SEVERITIES[row.severity],
        sparkline=msgspec.json.decode(row.sparkline, type=tuple[int, ...]),
    )
