"""What the selected sessions add up to: the figures of `ctxviz summary`."""

from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

from ctxviz.analysis.amounts import PARTS
from ctxviz.analysis.overview import Overview
from ctxviz.analysis.wording import dollars, short_tokens
from ctxviz.facts.names import project_names
from ctxviz.report import overviews
from ctxviz.report.charts.spending import cost_over_time_figure
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, Column, Table
from ctxviz.ui import catalog
from ctxviz.ui.elements import chart, prose, table
from ctxviz.ui.sessions.selection import Selection
from ctxviz.ui.state import State

_BREAKS = (
    "A break is a call that paid again for tokens that had been cached. Its size is reported where the log "
    "has cache usage, and modelled otherwise. A session's Cache view shows the evidence for each cause."
)
_LOSSES = f"Cache breaks, and the minor losses that are too small to be called that. {_BREAKS}"


def show_overview(state: State, selection: Selection) -> None:
    chosen = [row.id for row in selection.picked] or selection.query.filter
    overview_by = partial(catalog.store().overview, chosen, zone=_browsers_zone())
    overview = overview_by("day")
    _show_figures(overview)
    st.caption(prose(" ".join([f"Over {selection}.", overviews.reported_tokens(overview), *overview.notes])))
    days, projects = st.columns([3, 2])
    with days:
        st.subheader("Cost over time", anchor=False)
        if overview.priced_days:
            chart(
                cost_over_time_figure(overview.priced_days),
                "cost-over-time",
                "Billed and modelled cost by date",
            )
        else:
            st.info("No call here has both a date and a price. Select other sessions to see cost over time.")
    with projects:
        st.subheader("Costliest projects", anchor=False)
        names = project_names(catalog.store().choices().projects)
        _show_ranking(overview_by("project"), lambda folder: names.get(folder, folder), rows=5)
    tools, files, causes = st.columns(3)
    with tools:
        st.subheader("Costliest tools :gray[· estimated]", anchor=False, help=overviews.ESTIMATED_SPLIT)
        _show_ranking(overview_by("tool"), str)
    with files:
        st.subheader("Costliest files :gray[· estimated]", anchor=False, help=overviews.ESTIMATED_SPLIT)
        _show_ranking(overview_by("file"), _name_first)
    with causes:
        st.subheader("Causes of cache breaks", anchor=False, help=_BREAKS)
        _show_causes(overview)


def _browsers_zone() -> tzinfo | None:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(st.context.timezone or "")
    return None


def _show_figures(overview: Overview) -> None:
    def cost(amount: float | None) -> str:
        return "–" if amount is None else prose(dollars(amount))

    with st.container(horizontal=True, border=True, key="totals"):
        st.metric("Sessions", f"{overview.sessions:,}", help="Those picked, or else all that match.")
        st.metric(
            "Calls", f"{overview.calls:,}", help="Requests to a model. One that forks share counts once."
        )
        st.metric(
            "Prompt tokens :gray[· reported or estimated]",
            short_tokens(overview.prompt_tokens),
            help="Summed over calls: reported where a log has usage, and estimated otherwise.",
        )
        st.metric("Cost :gray[· billed]", cost(overview.billed_usd), help="Reported usage at list prices.")
        st.metric(
            "Further cost :gray[· modelled]",
            cost(overview.modelled_usd),
            help="Of the sessions that report no usage, from their text and the provider's cache rules.",
        )
    if overview.parts:
        with st.container(horizontal=True, border=True, key="parts"):
            parts = [(part.capitalize(), usd, PARTS[part]) for part, usd in overview.parts.items()]
            for name, usd, meaning in [*parts, ("Of all that, cache losses", overview.breaks_usd, _LOSSES)]:
                label = f"{name} :gray[· {overviews.share(usd, overview)}]"
                st.metric(label, cost(usd), help=f"{meaning} {overviews.ESTIMATED_SPLIT}")


def _show_ranking(overview: Overview, name: Callable[[str], str], rows: int = 8) -> None:
    """What belongs to no tool or file comes last, so that the rows add up to the cost."""
    columns = [
        Column(overview.by.capitalize(), pixels=170),
        Column("Cost", DOLLARS),
        Column("Share", PERCENT, "Of the cost of these sessions."),
    ]
    ranked = sorted(overview.rows, key=lambda row: getattr(row, "is_rest", False))
    total = overview.cost_usd
    content = Table(
        f"costliest-{overview.by}s",
        columns,
        ranked,
        lambda row: (name(row.key), row.cost_usd, row.cost_usd / total if row.cost_usd and total else None),
    )
    table(content, rows=rows)


def _show_causes(overview: Overview) -> None:
    if not any(cause.breaks for cause in overview.causes):
        st.success("No cache break was found in these sessions.")
        return
    columns = [
        Column("Cause", help="What changed before the call that lost its cache.", pixels=150),
        Column("Breaks", COUNT, "Calls that lost cached tokens."),
        Column("Cost", DOLLARS, "What the lost tokens cost beyond a cache read: reported, or else modelled."),
    ]
    table(
        Table(
            "break-causes",
            columns,
            overview.causes,
            lambda c: (overviews.cause_name(c), c.breaks or None, c.cost_usd),
        )
    )


def _name_first(path: str) -> str:
    """A narrow column cuts off the end of its text."""
    folder, _, name = path.replace("\\", "/").rpartition("/")
    return f"{name} · {folder}" if folder and name else path
