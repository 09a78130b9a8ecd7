"""Which sessions the page is about: search, filters, order and ticked rows.

The URL holds them all, so a link or a reload restores the list.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from ctxviz.analysis.wording import counted, dollars
from ctxviz.facts.names import project_names
from ctxviz.model import Session
from ctxviz.store import Choices, Filter, SessionRow
from ctxviz.store.searching import Range
from ctxviz.ui import catalog
from ctxviz.ui.elements import literal, prose
from ctxviz.ui.shelf import size_of

SORT_HEADINGS = {
    "started": "Started",
    "title": "First prompt",
    "project": "Project",
    "format": "Agent",
    "model": "Model",
    "calls": "Calls",
    "cost": "Cost",
    "peak": "Peak",
    "hit_rate": "Hit rate",
    "findings": "Findings",
}
_TEXT_SORTS = ("title", "project", "format", "model")
_SEVERITIES = {"Any or none": "", "At least one": "low", "Medium or high": "medium", "High": "high"}
_LIMITS: dict[str, Any] = {
    **dict.fromkeys(("since", "until")),
    **dict.fromkeys(f"{end}-{figure}" for figure in ("cost", "peak", "hits") for end in ("min", "max")),
    "findings": next(iter(_SEVERITIES)),
}
_EARLIEST = date(2000, 1, 1)
_MOST_PROJECTS = 5


class Query(NamedTuple):
    filter: Filter
    sort: str
    descending: bool

    def rows(self, limit: int, offset: int = 0, *, counts_findings: bool = False) -> list[SessionRow]:
        return catalog.store().search(*self, limit, offset, counts_findings=counts_findings).rows

    def among(self, ids: Iterable[str]) -> list[SessionRow]:
        """Those of these sessions that match, in the list's order."""
        wanted = tuple(ids)
        return self._replace(filter=replace(self.filter, ids=wanted)).rows(len(wanted)) if wanted else []


class Selection(NamedTuple):
    """The sessions that the lower half of the page is about: those picked, or else all that match."""

    query: Query
    n_matching: int
    picked: list[SessionRow]
    """Without those that a filter hides."""

    @property
    def size(self) -> int:
        return len(self.picked) or self.n_matching

    def first(self, limit: int) -> list[SessionRow]:
        return self.picked[:limit] or self.query.rows(limit)

    def __str__(self) -> str:
        kind = "picked" if self.picked else "stored" if self.query.filter == Filter() else "matching"
        return f"the {counted(self.size, f'{kind} session')}"


def load_sessions(rows: list[SessionRow]) -> list[Session]:
    """As many of the first as fit in memory together, and at least two."""
    sessions = list[Session]()
    for row in rows:
        if len(sessions) > 1 and sum(map(size_of, sessions)) > catalog.CAPACITY:
            st.warning(f"These logs are large, so only the first {len(sessions)} sessions were loaded.")
            break
        sessions.append(catalog.session_for(row.id))
    return sessions


def show_filters(choices: Choices) -> Query:
    search, project, agent, model, rest = st.columns(
        [5, 4, 3, 4, 7], vertical_alignment="bottom", gap="xsmall"
    )
    text = search.text_input(
        "Search",
        placeholder="Words of the first prompt",
        icon=":material/search:",
        help="Every word must be in the first prompt, file name, project, agent, model or session id.",
        **_in_url("q"),
    )
    with project:
        projects = _choose_projects(project_names(choices.projects))
    with agent:
        formats = _any_of("Agent", choices.formats, "The program or format that wrote the log.")
    with model:
        models = _any_of("Model", choices.models, "The model that the main thread called most.")
    with rest, st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
        n_limits = sum(st.session_state.get(key, unset) != unset for key, unset in _LIMITS.items())
        with st.popover(f"Limits ({n_limits})" if n_limits else "Limits", key="limits"):
            limits = _show_limits()
        sort = st.selectbox(
            "Sort by",
            list(SORT_HEADINGS),
            format_func=SORT_HEADINGS.__getitem__,
            help="Orders all pages. A click on a column's heading does the same. Unknown figures come last.",
            **_in_url("sort"),
        )
        order = st.selectbox("Order", ["Descending", "Ascending"], width=132, **_in_url("order"))
    return Query(Filter(text or "", projects, formats, models, **limits), sort, order == "Descending")


def show_costliest_projects(query: Query) -> None:
    """Of all that the other filters let through. A click filters by one."""
    names = project_names(catalog.store().choices().projects)
    ranking = catalog.store().overview(replace(query.filter, projects=()), by="project").rows
    costliest = [row for row in ranking if row.key in names and row.cost_usd][:_MOST_PROJECTS]
    if len(costliest) < 2:
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="costliest-projects"):
        st.caption("Costliest projects", width="content")
        for rank, row in enumerate(costliest):
            cost = r"\~" * bool(row.modelled_usd) + prose(dollars(row.cost_usd))
            st.button(
                f"{literal(names[row.key])} {cost}",
                f"project-{rank}",
                type="tertiary",
                on_click=partial(st.session_state.update, project=[row.key]),
            )


def sort_by(sort: str) -> None:
    """Asking again for the same figure turns the order round."""
    is_same = st.session_state["sort"] == sort
    ascends = st.session_state["order"] == "Descending" if is_same else sort in _TEXT_SORTS
    st.session_state.update(sort=sort, order="Ascending" if ascends else "Descending")


def clear_filters() -> None:
    st.session_state.update({**_LIMITS, "q": "", "project": [], "agent": [], "model": []})


def _in_url(key: str) -> dict[str, Any]:
    return {"key": key, "bind": "query-params", "persist_state": "session"}


def _any_of(label: str, options: list[str], help: str) -> tuple[str, ...]:
    return tuple(st.multiselect(label, options, placeholder="All", help=help, **_in_url(label.lower())))


def _choose_projects(names: dict[str, str]) -> tuple[str, ...]:
    """The URL holds the folder, since a name may change when another project is stored."""
    asked = st.session_state.get("project", st.query_params.get_all("project"))
    if (known := [folder for folder in asked if folder in names]) != st.session_state.get("project"):
        st.session_state["project"] = known
    ranks = {row.key: rank for rank, row in enumerate(catalog.store().overview(by="project").rows)}
    chosen = st.multiselect(
        "Project",
        sorted(names, key=lambda folder: ranks.get(folder, len(ranks))),
        format_func=names.__getitem__,
        placeholder="All",
        help="The folder that the agent worked in, the costliest first.",
        key="project",
        persist_state="session",
    )
    if chosen != st.query_params.get_all("project"):
        st.query_params["project"] = chosen
    return tuple(chosen)


def _show_limits() -> dict[str, Any]:
    since, until = (
        place.date_input(label, None, _EARLIEST, format="YYYY-MM-DD", help="A day in UTC.", **_in_url(key))
        for place, label, key in zip(
            st.columns(2), ("Started from", "Up to"), ("since", "until"), strict=True
        )
    )
    limits = {
        "since": since,
        "until": until,
        "cost": _range("cost", "Cost in dollars", 0.5, 1),
        "peak": _range("peak", "Peak in tokens", 10_000, 1),
        "hit_rate": _range("hits", "Hit rate in %", 5, 100),
    }
    severity = st.selectbox(
        "Findings",
        list(_SEVERITIES),
        help="By the severity of a session's worst finding.",
        **_in_url("findings"),
    )
    st.button("Clear the search and filters", "clear-limits", type="tertiary", on_click=clear_filters)
    return limits | {"severity": _SEVERITIES[severity]}


def _range(figure: str, label: str, step: float, per_unit: int) -> Range:
    least, most = (
        place.number_input(
            text, 0 * step, value=None, step=step, placeholder="No limit", **_in_url(f"{end}-{figure}")
        )
        for place, text, end in zip(st.columns(2), (f"{label}, from", "Up to"), ("min", "max"), strict=True)
    )
    return None if least is None else least / per_unit, None if most is None else most / per_unit
