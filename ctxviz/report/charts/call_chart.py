"""Rows of plots over one call axis, with fewer points than calls and no peak or event lost."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxviz.analysis.amounts import dollars
from ctxviz.model import Floats, Ints
from ctxviz.report.charts.style import NEUTRAL, Spec, faded, figure, plain

MAX_POINTS = 400
IN_DOLLARS = "$"
"""As a reading's format. No format of Plotly's rounds as `dollars` does, so these are sent as text."""

_TITLE_HEIGHT, _AXIS_HEIGHT = 26, 28
_LEGEND_LINE, _ABOVE_LEGEND = 28, 6


class Buckets:
    """Runs of neighbouring calls, each drawn as one point. A short thread has one call in each."""

    def __init__(self, n_calls: int, most: int = MAX_POINTS) -> None:
        self.n_calls = n_calls
        self.size = ceil(n_calls / most)
        self.first = np.arange(0, n_calls, self.size)
        self.middle: Floats = (self.first + np.minimum(self.first + self.size, n_calls) + 1) / 2
        """As call numbers, which count from 1."""

    def peak_calls(self, values: NDArray[Any]) -> Ints:
        """In each bucket, the call with the largest value."""
        padded = np.full(len(self.first) * self.size, -np.inf)
        padded[: self.n_calls] = np.nan_to_num(values, nan=-1e300)
        return np.asarray(self.first + padded.reshape(-1, self.size).argmax(axis=1))

    def peaks(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[self.peak_calls(values)]

    def events(self, weights: NDArray[Any]) -> Ints:
        """The weightiest call of each bucket that has any weight."""
        calls = self.peak_calls(weights)
        return np.asarray(calls[weights[calls] > 0])


def scales(heights: Sequence[float]) -> list[tuple[float, str]]:
    """Each row's top, and a remark for its title. Rows share a scale unless that would flatten one."""
    tallest = max(*heights, 1)
    return [
        (1.07 * height, ", <b>on its own scale</b>") if 0 < height < tallest / 2.5 else (1.07 * tallest, "")
        for height in heights
    ]


class Row:
    def __init__(self, chart: "CallChart", axis: str) -> None:
        self._chart, self.axis = chart, axis

    def add(self, name: str, **trace: Any) -> None:
        """Traces of one name share a legend entry."""
        is_first = bool(name) and all(other["name"] != name for other in self._chart.traces)
        usual = {
            "type": "scatter",
            "name": name,
            "legendgroup": name,
            "showlegend": is_first,
            "hoverinfo": "skip",
        }
        self._chart.traces.append(usual | {"yaxis": self.axis} | trace)

    def steps(self, name: str, values: NDArray[Any], colour: str, **line: Any) -> None:
        """A stepped line through one value per bucket."""
        self._stepped(name, values, line={"shape": "hvh", "color": colour, "width": 1.5} | line)

    def area(self, name: str, values: NDArray[Any], colour: str, opacity: float = 0.85, **trace: Any) -> None:
        """The same, filled, and stacked on the row's earlier areas."""
        line = {"shape": "hvh", "color": colour, "width": 0}
        self._stepped(
            name, values, line=line, stackgroup=self.axis, fillcolor=faded(colour, opacity), **trace
        )

    def marks(self, name: str, calls: Ints, values: NDArray[Any], colour: str, symbol: str) -> None:
        if len(calls):
            marker = {"color": colour, "symbol": symbol, "size": 9 if len(calls) < 80 else 5}
            self.add(name, x=calls + 1, y=values, mode="markers", marker=marker, cliponaxis=False)

    def segments(
        self, name: str, starts: Sequence[Any], ends: Sequence[Any], colour: str, **line: Any
    ) -> None:
        """Straight lines from each (x, y) in `starts` to the one in `ends`, as one path."""
        if len(starts[0]):
            gap = np.full(len(starts[0]), np.nan)
            x, y = (
                np.column_stack([start, end, gap]).ravel() for start, end in zip(starts, ends, strict=True)
            )
            self.add(name, x=x, y=y, mode="lines", line={"color": colour, "width": 1.5} | line)

    def band(self, low: float, high: float, **style: Any) -> None:
        """A shaded range across the row, or a line if it has no height."""
        place = {"xref": "paper", "x0": 0, "x1": 1, "yref": self.axis, "y0": low, "y1": high}
        line = {"width": 0 if high > low else 1.5, "color": NEUTRAL}
        usual = {"type": "rect" if high > low else "line", "line": line, "fillcolor": faded(NEUTRAL, 0.18)}
        self._chart.shapes.append(place | usual | style)

    def note(self, height: float, text: str) -> None:
        """A few words at the left, just under that height."""
        self._chart.notes.append(_label(text, y=height, yref=self.axis, yanchor="top", font={"size": 11}))

    def _stepped(self, name: str, values: NDArray[Any], **trace: Any) -> None:
        buckets = self._chart.buckets
        x = np.concatenate([[0.5], buckets.middle, [buckets.n_calls + 0.5]], dtype=np.float32)
        y = np.concatenate([values[:1], values, values[-1:]])
        # Points inside a flat stretch change nothing, but stacked areas must share theirs.
        keep = np.ones(len(y), np.bool_)
        if "stackgroup" not in trace:
            keep[1:-1] = (y[1:-1] != y[:-2]) | (y[1:-1] != y[2:])
        self.add(name, x=x[keep], y=y[keep], mode="lines", **trace)


class CallChart:
    """One invisible trace over all rows takes hovers and clicks: markers on every trace would be slow."""

    def __init__(self, n_calls: int, most_points: int = MAX_POINTS) -> None:
        self.buckets = Buckets(n_calls, most_points)
        self.traces: list[Spec] = []
        self.shapes: list[Spec] = []
        self.notes: list[Spec] = []
        self._rows: list[tuple[str, int, Spec]] = []
        self._readings: list[tuple[str, list[NDArray[Any]], str]] = []
        self._interest = np.zeros(n_calls)

    def row(self, title: str, height: int, **axis: Any) -> Row:
        """`title` is markup, so it must hold no log text."""
        self._rows.append((title, height, axis))
        return Row(self, _axis_name("y", len(self._rows)))

    def reading(self, label: str, values: NDArray[Any], number_format: str = ",") -> None:
        """A line of the hover text, with one value per call."""
        self.readings(label, [values], number_format)

    def readings(self, label: str, sides: list[NDArray[Any]], number_format: str = ",") -> None:
        """The same for a recording and its replay, on one line."""
        if not np.isnan(sides).all():
            self._readings.append((label, sides, number_format))

    def draw_attention(self, weights: NDArray[Any]) -> None:
        """A click on a bucket picks the call with the most of this."""
        self._interest += weights / max(float(weights.max()), 1e-9)

    def finish(self, selected: int | None, legend_lines: int = 1) -> Spec:
        height = sum(height + _TITLE_HEIGHT for _, height, _ in self._rows)
        layout: Spec = {
            "annotations": self.notes,
            "shapes": self.shapes,
            "hovermode": "x",
            "dragmode": "zoom",
        }
        top = 1.0
        for number, (title, row_height, axis) in enumerate(self._rows, 1):
            top -= _TITLE_HEIGHT / height
            domain = [max(top - row_height / height, 0), top]
            usual = {
                "domain": domain,
                "anchor": "x",
                "fixedrange": True,
                "rangemode": "tozero",
                "automargin": False,
            }
            layout[_axis_name("yaxis", number)] = usual | {"nticks": max(row_height // 35, 3)} | axis
            self.notes.append(_label(title, y=top, yref="paper", yanchor="bottom"))
            top = domain[0]
        n_calls = self.buckets.n_calls
        layout["xaxis"] = {
            "range": [0.5, n_calls + 0.5],
            "anchor": _axis_name("y", len(self._rows)),
            "tickprefix": "call ",
            "showtickprefix": "first",
            "tickformat": ",d",
            "automargin": False,
        } | ({"dtick": 1} if n_calls < 12 else {})
        overlay = len(self._rows) + 1
        layout[f"yaxis{overlay}"] = {
            "domain": [0, 1],
            "anchor": "x",
            "range": [0, 1],
            "visible": False,
            "fixedrange": True,
        }
        if selected is not None:
            line = {"color": NEUTRAL, "width": 1.5, "dash": "dash"}
            self.shapes.append(
                {
                    "type": "line",
                    "x0": selected + 1,
                    "x1": selected + 1,
                    "yref": "paper",
                    "y0": 0,
                    "y1": 1 - _TITLE_HEIGHT / height,
                    "line": line,
                }
            )
        legend = _ABOVE_LEGEND + _LEGEND_LINE * legend_lines
        layout["showlegend"] = legend_lines > 0
        margin = {"l": 52, "r": 12, "t": legend, "b": _AXIS_HEIGHT, "autoexpand": False}
        traces = [*self.traces, self._hover_trace(f"y{overlay}")]
        return figure(traces, height + legend + _AXIS_HEIGHT, margin=margin, **layout)

    def _hover_trace(self, axis: str) -> Spec:
        calls = self.buckets.peak_calls(self._interest)
        lines: list[str] = []
        numbers: list[NDArray[Any]] = []
        amounts: list[list[str]] = []
        for label, sides, number_format in self._readings:
            if number_format == IN_DOLLARS:
                lines += ["%{text}"] * (not amounts)
                rows = np.array(sides)[:, calls].T.tolist()
                amounts.append([f"{label}: {plain(' → '.join(map(dollars, row)))}" for row in rows])
            else:
                places = range(len(numbers), len(numbers) + len(sides))
                lines.append(
                    f"{label}: " + " → ".join(f"%{{customdata[{i}]:{number_format}}}" for i in places)
                )
                numbers += [each[calls] for each in sides]
        return {
            "type": "scatter",
            "name": "calls",
            "x": calls + 1,
            "y": np.full(len(calls), 0.6),
            "yaxis": axis,
            "mode": "markers",
            "marker": {"opacity": 0, "color": NEUTRAL},
            "showlegend": False,
            "customdata": np.array(numbers, np.float64).T,
            "text": list(map("<br>".join, zip(*amounts, strict=True))),
            "hovertemplate": "<br>".join(["<b>Call %{x:,}</b>", *lines]) + "<extra></extra>",
        }


def _axis_name(prefix: str, number: int) -> str:
    return prefix if number == 1 else f"{prefix}{number}"


def _label(text: str, **place: Any) -> Spec:
    return {"text": text, "xref": "paper", "x": 0, "xanchor": "left", "showarrow": False} | place
