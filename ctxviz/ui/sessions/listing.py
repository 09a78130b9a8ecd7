"""One page of the sessions that match, and opening, picking and deleting its rows."""

import re
from functools import partial
from hashlib import blake2b
from typing import Any

import pyarrow as pa
import streamlit as st

from ctxviz.analysis.wording import counted, dollars, percent, short_tokens
from ctxviz.facts.names import project_names
from ctxviz.report.charts.style import CACHED
from ctxviz.store import SessionRow, StoreError
from ctxviz.ui import catalog
from ctxviz.ui.access import is_shared
from ctxviz.ui.session_names import marked_title, started
from ctxviz.ui.sessions.selection import SORT_HEADINGS, Selection, sort_by
from ctxviz.ui.state import State

_PAGE_ROWS = 12
_ROW_HEIGHT = 30
_PAGE_BUTTON_WIDTH = 42
_TEXT_PIXELS = 1064
"""What a window of 1280 pixels leaves for the columns of text."""
_LETTER_PIXELS, _PADDING_PIXELS = 6.2, 19
_LONGEST_NAME = 24
_AROUND_MODEL = re.compile(r"^.*/|^(?:[a-z]+\.)+|-\d{4}-?\d\d-?\d\d(?:-v[\d:]+)?$")
"""The vendor before a model's name and the date after it, for which the column has no room."""
_EDITION = "table edition"
"""A count in the table's key. Raising it makes the browser forget what is selected."""
_TICKED = "ticked in the table"
_MOST_NAMED = 8


def show_listing(state: State, selection: Selection) -> None:
    query, n_matching = selection.query, selection.n_matching
    n_pages = -(-n_matching // _PAGE_ROWS)
    page_key = f"page-{_digest(query)}"
    if st.session_state.get(page_key, 1) > n_pages:
        del st.session_state[page_key]
    offset = (st.session_state.get(page_key, 1) - 1) * _PAGE_ROWS
    rows = query.rows(_PAGE_ROWS, offset, counts_findings=True)
    with st.container(gap="xsmall", key="listing"):
        _show_table(state, rows)
        with st.container(horizontal=True, vertical_alignment="center"):
            _show_actions(state, selection.picked)
            st.caption(
                f"{offset + 1:,}–{offset + len(rows):,} of {n_matching:,}. "
                r"\~ marks a modelled or estimated figure; the rest come from reported usage.",
                width="stretch",
                text_alignment="right",
            )
            if n_pages > 1:
                # Without a width, Streamlit hides the second of two page buttons.
                width = _PAGE_BUTTON_WIDTH * (min(n_pages, 5) + 2)
                st.pagination(
                    n_pages, key=page_key, max_visible_pages=5, width=width, persist_state="session"
                )


def open_row(state: State, row: SessionRow) -> None:
    state.open_session(row.id)
    state.next_page = "Profile"


def _show_table(state: State, rows: list[SessionRow]) -> None:
    picked, projects = state.picked, project_names(catalog.store().choices().projects)
    if state.kept.get(_TICKED, ()) != picked:  # By Unpick, a link or Back.
        state.kept[_TICKED] = picked
        _renew(state)
    key = f"sessions-{_digest([row.id for row in rows])}-{state.kept.get(_EDITION, 0)}"
    forks = catalog.store().fork_numbers(row.id for row in rows)
    cells = [_cells(row, projects.get(row.project), forks.get(row.id)) for row in rows]
    st.dataframe(
        pa.Table.from_pylist(cells),
        key=key,
        alt="Stored sessions",
        hide_index=True,
        height=35 + _ROW_HEIGHT * len(rows) + 3,
        row_height=_ROW_HEIGHT,
        column_config=_columns(
            cells, lambda: open_row(state, rows[st.session_state[f"open-{key}"].row]), key
        ),
        on_select=partial(_on_select, state, rows, key),
        # Selectable columns turn off the browser's own sorting, which would order this page alone.
        selection_mode=["multi-row", "single-column"],
        selection_default={"selection": {"rows": [at for at, row in enumerate(rows) if row.id in picked]}},
        placeholder="–",
    )


def _on_select(state: State, rows: list[SessionRow], key: str) -> None:
    selection = st.session_state[key].selection
    if selection.columns:
        if selection.columns[0] in SORT_HEADINGS:
            sort_by(selection.columns[0])
        _renew(state)
        return
    elsewhere = set(state.picked) - {row.id for row in rows}
    state.picked = state.kept[_TICKED] = tuple(sorted(elsewhere | {rows[at].id for at in selection.rows}))


def _renew(state: State) -> None:
    state.kept[_EDITION] = state.kept.get(_EDITION, 0) + 1


def _show_actions(state: State, picked: list[SessionRow]) -> None:
    if not state.picked:
        st.caption("Tick rows to total, compare, tune on or delete them.", width="content")
        return
    n_hidden = len(state.picked) - len(picked)
    hidden = f" :gray[· {n_hidden:,} hidden by the filters, and left out]" * bool(n_hidden)
    st.markdown(f"**{len(picked):,} picked**{hidden}", width="content")
    st.button(
        "Unpick", type="tertiary", icon=":material/close:", on_click=partial(setattr, state, "picked", ())
    )
    if st.button("Delete…", type="tertiary", icon=":material/delete:", disabled=not picked):
        _confirm_deletion(state, picked)


def _cells(row: SessionRow, project: str | None, fork: int | None) -> dict[str, Any]:
    def marked(text: str, basis: str | None) -> str:
        return text if basis in ("billed", "reported") else f"~{text}"

    return {
        "open": "Open",
        "title": marked_title(row, fork),
        # A single point would draw nothing, so it is doubled.
        "sparkline": [size / (max(row.sparkline) or 1) for size in row.sparkline]
        * (1 + (len(row.sparkline) < 2)),
        "started": started(row) if row.started else None,
        "project": project and _without_middle(project),
        "format": row.format,
        "model": _without_middle(_AROUND_MODEL.sub("", row.model)) or None,
        "calls": f"{row.calls:,}",
        "cost": None if row.cost is None else marked(dollars(row.cost), row.cost_basis),
        "peak": marked(short_tokens(row.peak), row.peak_basis),
        "hit_rate": None if row.hit_rate is None else marked(percent(row.hit_rate), row.hit_rate_basis),
        "findings": f"{row.findings:,} · {row.severity}"
        if row.findings
        else "–"
        if row.findings is None
        else "0",
    }


def _without_middle(name: str) -> str:
    """Its start and its end may each be what tells it from another."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _widths(cells: list[dict[str, Any]]) -> dict[str, int]:
    """Each column is as wide as its longest text, and the first prompt has the rest."""
    widths = {
        name: _PADDING_PIXELS
        + round(_LETTER_PIXELS * max(len(heading), *(len(c[name] or "") for c in cells)))
        for name, heading in SORT_HEADINGS.items()
        if name != "title"
    }
    return widths | {"title": _TEXT_PIXELS - sum(widths.values())}


def _columns(cells: list[dict[str, Any]], on_open: Any, key: str) -> dict[str, Any]:
    widths = _widths(cells)

    def text(name: str, help: str, alignment: Any = "left") -> Any:
        return name, st.column_config.TextColumn(
            SORT_HEADINGS[name], width=widths[name], help=help, alignment=alignment
        )

    sparkline = "The main thread's prompt size from first call to last, from zero to its own peak."
    return dict(
        [
            ("open", st.column_config.ButtonColumn("", width=54, on_click=on_open, key=f"open-{key}")),
            text(
                "title",
                "The agent's title for it, or the user's first words. Double-click to read it all. "
                "Forks began as one conversation, and a call that they share counts once in Totals.",
            ),
            (
                "sparkline",
                st.column_config.AreaChartColumn(
                    "Context", width=66, help=sparkline, y_min=0, y_max=1, color=CACHED
                ),
            ),
            text("started", "The time of the first call, in UTC."),
            text("project", "The folder that the agent worked in."),
            text("format", "The program or format that wrote the log."),
            text("model", "The model that the main thread called most."),
            text("calls", "Requests to a model, in all threads.", "right"),
            text(
                "cost",
                "Reported usage at list prices, which leaves out calls without usage, or else modelled. "
                "A dash: no known price.",
                "right",
            ),
            text("peak", "The largest prompt, in tokens.", "right"),
            text("hit_rate", "The share of all prompt tokens read from the provider's cache.", "right"),
            text("findings", "Problems found in the recording, and the severity of the worst."),
        ]
    )


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=6).hexdigest()


@st.dialog("Delete from the store?", on_dismiss="rerun")
def _confirm_deletion(state: State, rows: list[SessionRow]) -> None:
    lines = [f"• {name}" for name in catalog.names_of(rows)]
    more = [f"and {len(rows) - _MOST_NAMED:,} more"] * (len(rows) > _MOST_NAMED)
    st.text("\n".join(lines[:_MOST_NAMED] + more))
    whom = " for the whole team" if is_shared() else ""
    st.markdown(
        f"The stored copies are erased{whom}, and that cannot be undone. The original logs are left alone, "
        "and no import of their folder brings them back unless you ask."
    )
    with st.container(horizontal=True):
        is_confirmed = st.button(f"Delete {counted(len(rows), 'session')}", type="primary")
        if st.button("Cancel"):
            st.rerun()
    if is_confirmed:
        with st.spinner("Deleting…"):
            _delete(state, rows)
        st.rerun()


def _delete(state: State, rows: list[SessionRow]) -> None:
    """Draws nothing, since Streamlit lets a click interrupt a script at any element that it draws."""
    errors = []
    for row in rows:
        try:
            catalog.delete(row.id)
        except StoreError as error:
            errors.append((True, catalog.explained(error)))
        else:
            if state.session == row.id:
                state.open_session("")
    n_deleted = len(rows) - len(errors)
    state.notices = [(False, f"Deleted {counted(n_deleted, 'session')}.")] * bool(n_deleted) + errors
