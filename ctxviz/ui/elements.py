"""Streamlit's elements, made safe for log text and tied to the tab's state.

Labels, captions and alerts are Markdown, where an image would be fetched. Log text may only go to
`st.text`, `st.code`, a table, a select box's options, or through `literal` or `html.escape`.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from secrets import token_hex
from typing import Any, TypeVar

import numpy as np

# Plotly looks into these two if they are loaded, and fails if another tab is halfway through loading one.
import pandas  # noqa: F401
import PIL.Image  # noqa: F401
import plotly.graph_objects as go
import pyarrow as pa
import streamlit as st

from ctxviz.analysis.wording import counted, percent
from ctxviz.report.charts.style import Spec
from ctxviz.report.masking import masked, masker_of
from ctxviz.report.summaries import Figure
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, TEXT, Column, Table, cell_text
from ctxviz.ui.background import Job
from ctxviz.ui.echoes import Echoes
from ctxviz.ui.state import State, current_state, unless_deleted

Value = TypeVar("Value")

_PAGE_ROWS = 500
_HEADER_HEIGHT, _ROW_HEIGHT = 35, 28
_MOST_NOTICES = 4
_WATCH_SECONDS = 0.5
_CHART_CONFIG = {"displayModeBar": False}
# Once more after a pause, since charts that are still being drawn push the element down.
_SCROLL = """<script>/* {mark} */
for (const pause of [0, 300])
    setTimeout(() => document.querySelector(".st-key-{key}")?.scrollIntoView(), pause);
</script>"""


def literal(text: str) -> str:
    """One line of any text, as a Markdown code span."""
    line = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"


def prose(text: str) -> str:
    """ctxviz's own sentences, in which two dollar signs must not start a formula."""
    return text.replace("$", r"\$")


def code_to_copy(code: str, key: str, language: str | None = "python", **options: Any) -> None:
    """page.js does the copying. Streamlit's own button goes with its CSV export, which is turned off."""
    with st.container(key=f"to-copy-{key}", gap=None):
        st.code(code, language, wrap_lines=True, **options)
        st.button(":primary[Copy]", f"copy-{key}", type="tertiary")


def show_notices(state: State) -> None:
    """Errors stay until the user opens another session or policy. Other notices are shown once."""
    for text in (text for is_error, text in state.notices if not is_error):
        st.toast(literal(text), duration="long")
    state.notices = [(is_error, text) for is_error, text in state.notices if is_error]
    for _, text in state.notices[:_MOST_NOTICES]:
        st.error(literal(text))
    if len(state.notices) > _MOST_NOTICES:
        with st.expander(f"{len(state.notices) - _MOST_NOTICES:,} more"):
            st.text("\n".join(text for _, text in state.notices[_MOST_NOTICES:]))


def result_of(job: Job[Value], doing: str, button: str) -> Value | None:
    """Until there is one, shows the job's progress, or why it failed.

    A new result is scrolled into view, from the button with that key.
    """
    if job.is_alive():
        _watch(job, doing)
        return None
    if not job.was_shown:
        job.was_shown, current_state().revealed = True, button
    if job.result is None:
        st.warning(literal(job.failure))
    return job.result


@st.fragment(run_every=_WATCH_SECONDS)
def _watch(job: Job[Value], doing: str) -> None:
    if not job.is_alive():
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(job.share, f"{doing}… {percent(job.share)}. It goes on if you look elsewhere.")
        st.button("Stop", on_click=job.stop, disabled=job.is_stop_asked)


def reveal(state: State) -> None:
    """Scrolls to the element that the last press asked for, so that its result is in view."""
    if key := state.revealed:
        state.revealed, state.kept["scroll"] = "", _SCROLL.format(key=key, mark=token_hex(4))
    # The script stays, unchanged and so not run again, lest a quick redraw take it away too early.
    st.container(key="scroll").html(state.kept.get("scroll", "<i></i>"), unsafe_allow_javascript=True)


def show_change(
    old: Figure, new: Figure, names: tuple[str, str], *, is_comparable: bool = True, is_judged: bool = True
) -> None:
    """A figure with its earlier value. `names` says what the two are, such as ("before", "after")."""
    has_moved, has_risen = is_comparable and old.text != new.text, new.value > old.value
    # More evictions are neither good nor bad in themselves.
    is_coloured = is_judged and has_moved and new.label != "Evictions"
    st.metric(
        new.label,
        prose(new.text),
        prose(f"{names[0]} {old.text}"),
        delta_color=("green" if has_risen == new.is_good else "red") if is_coloured else "gray",
        delta_arrow=("up" if has_risen else "down") if has_moved else "off",
        help=f"{new.help} {names[0].capitalize()}: {old.basis}. {names[1].capitalize()}: {new.basis}.",
    )


def bind(
    key: str, value: Value, write_back: Callable[[Value], object], *, bounds: object = None
) -> dict[str, Any]:
    """Arguments that make a widget show `value` and report the user's changes.

    Give `bounds` if they can change, since Streamlit then starts the widget afresh.
    """
    state = current_state()
    if key not in st.session_state or key not in state.echoes or state.echoes[key][0] != bounds:
        state.echoes[key] = bounds, Echoes()
    echoes = state.echoes[key][1]
    if echoes.must_send(value, is_reported=st.session_state.get(key) == value):
        st.session_state[key] = value

    def changed() -> None:
        if echoes.take_report(reported := st.session_state[key]):
            write_back(reported)

    return {"key": key, "on_change": changed}


def named_choice(
    label: str,
    names: dict[Value, str],
    key: str,
    value: Value,
    write_back: Callable[[Value], object],
    help: str,
) -> None:
    """A select box over values with distinct names. A name that has since left the list is ignored."""
    values = {name: each for each, name in names.items()}

    def choose(name: str) -> None:
        if name in values:
            write_back(values[name])

    st.selectbox(label, list(values), help=help, **bind(key, names[value], choose))


def ticker(name: str, on_tick: Callable[[], None] | None = None) -> bool:
    """A hidden button that page.js presses after each short pause without a redraw or a drag."""
    return st.button(name, key=f"tick-{name}", on_click=on_tick)


def chart(
    spec: Spec, key: str, alt: str, on_click: Callable[[dict[str, Any]], object] | None = None, axes: str = ""
) -> None:
    """Within a thread, charts that name the same `axes` share one zoom, which page.js keeps."""
    state = current_state()
    zoom = {"uirevision": f"{axes} {state.session} {state.thread} {state.file_news}"} if axes else {}

    def clicked() -> None:
        if on_click and (points := st.session_state[key].selection.points):
            on_click(points[0])

    st.plotly_chart(
        _ReadyFigure(spec | {"layout": spec["layout"] | zoom}),
        key=key,
        alt=alt,
        config=_CHART_CONFIG,
        on_select=clicked if on_click else "ignore",
        selection_mode="points",
    )


def call_chart(spec: Spec, key: str, alt: str, explained: Container[int] = ()) -> None:
    """A click selects the call. For one that is explained under the chart, the page scrolls to both."""

    def select(point: dict[str, Any]) -> None:
        state, call = current_state(), int(point["x"]) - 1
        state.select(call)
        state.revealed = "view-switch" if call in explained else ""

    chart(spec, key, alt, select, axes="calls")


def table(
    content: Table[Value],
    *,
    rows: int = 8,
    on_pick: Callable[[Value], object] | None = None,
    focus: int = 0,
    answered_in: str = "inspector",
) -> None:
    """Picking a row selects its evidence, and scrolls to the element with the key `answered_in`.

    A long table turns to the page that holds row `focus`.
    """
    state, n_pages = current_state(), -(-len(content.items) // _PAGE_ROWS)
    place = state.kept.setdefault(f"{content.name} page", _Place())
    page = place.page_for(focus // _PAGE_ROWS + 1, n_pages)
    items = content.items[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS]
    cells = list(zip(*map(content.row, items), strict=True)) or [()] * len(content.columns)
    data = _frame(content.columns, cells)
    key = f"{content.name}-table"

    def picked() -> None:
        for row, _ in st.session_state[key].selection.cells:
            place.was_picked_from = True
            if on_pick and row < len(items):
                on_pick(items[row])
            elif content.evidence and row < len(items):
                state.select(*content.evidence(items[row]))
                state.revealed = answered_in

    holder = st.container(gap=None)
    holder.dataframe(
        data,
        key=key,
        alt=content.name.replace("-", " "),
        hide_index=True,
        height=_HEADER_HEIGHT + _ROW_HEIGHT * max(min(len(items), rows), 1),
        row_height=_ROW_HEIGHT,
        column_config={column.heading: _configured(column) for column in content.columns},
        on_select=picked if on_pick or content.evidence else "ignore",
        selection_mode="single-cell",
        placeholder="–",
    )
    with holder.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        if n_pages > 1:
            # Under a new key it starts at `default`, which is how the focus turns it.
            pager = f"{content.name}-page-{place.focused_page}-of-{n_pages}"
            st.pagination(
                n_pages,
                default=page,
                max_visible_pages=5,
                key=pager,
                on_change=lambda: setattr(place, "page", st.session_state[pager]),
            )
        csv_button(content)


def csv_button(content: Table[Value]) -> None:
    session = current_state().last_drawn()
    st.download_button(
        f"CSV, {counted(len(content.items), 'row')}",
        unless_deleted(current_state(), partial(content.to_csv, masker_of(session) if session else masked)),
        f"{content.name}.csv",
        "text/csv",
        key=f"{content.name}-csv",
        type="tertiary",
        icon=":material/download:",
    )


@dataclass
class _Place:
    """Where the user is in a long table."""

    page: int = 1
    focused_page: int = 1
    was_picked_from: bool = False

    def page_for(self, focused_page: int, n_pages: int) -> int:
        """It turns when the focus moves to another page, unless a pick in this very table moved it."""
        if focused_page != self.focused_page and not self.was_picked_from:
            self.page = focused_page
        self.focused_page, self.was_picked_from = focused_page, False
        return max(min(self.page, n_pages), 1)


class _ReadyFigure(go.Figure):  # type: ignore[misc]
    """Hands a chart to Streamlit as it is. A dict would be validated, and a plain Figure copied twice."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def to_dict(self) -> Spec:
        traces = [{name: _packed(value) for name, value in trace.items()} for trace in self._spec["data"]]
        return {"data": traces, "layout": self._spec["layout"] | {"template": {}}}


def _frame(columns: Sequence[Column], cells: Sequence[Sequence[Any]]) -> Any:
    """Figures stay numbers, and so sort as numbers, but read as `cell_text` gives them."""
    data = pa.table({c.heading: _array(c, values) for c, values in zip(columns, cells, strict=True)})
    # A column's own format has one number of places for all its rows. Only a Styler words each cell.
    texts = {c.heading: partial(cell_text, unit=c.unit) for c in columns if c.unit in (DOLLARS, PERCENT)}
    return data.to_pandas().style.format(texts, na_rep="–") if texts else data


def _array(column: Column, values: Sequence[Any]) -> Any:
    if column.unit == COUNT:  # The table would cut 17.9 to 17.
        values = [value and round(value, 0) for value in values]
    return pa.array(values, pa.string() if column.unit == TEXT else pa.float64())


def _configured(column: Column) -> Any:
    if column.unit == TEXT:
        return st.column_config.TextColumn(help=column.help or None, width=column.pixels)
    number_format = "%,d" if column.unit == COUNT else None
    return st.column_config.NumberColumn(
        column.label, help=column.help or None, width=column.pixels, format=number_format
    )


def _packed(value: Any) -> Any:
    """An array in the binary form of plotly.js, which has no 64-bit integers."""
    if not isinstance(value, np.ndarray) or not value.size:
        return value
    dtype = "u1" if value.dtype == np.uint8 else "f8"
    data = b64encode(value.astype(f"<{dtype}").tobytes()).decode()
    return {"dtype": dtype, "bdata": data, "shape": ",".join(map(str, value.shape))}
