"""A map of call against position in the prompt."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctxviz.analysis.positions import CURVE, MIDDLE_BAND, Track, drawn_on
from ctxviz.model import INPUT_SLOTS, Ints, Timeline, memoized
from ctxviz.report.charts.call_chart import Buckets, CallChart, Row
from ctxviz.report.charts.style import HARM, NEUTRAL, REPLAYED, SLOT_COLOURS, Spec, faded, figure, plain
from ctxviz.report.sides import Side

MAP_COLUMNS, MAP_ROWS = 240, 100
_COLUMNS_AT_ONCE = 16
_MOST_DOTS = 150
_SLOT_SCALE = [
    [(slot + edge) / len(INPUT_SLOTS), faded(SLOT_COLOURS[slot], 0.55)]
    for slot in INPUT_SLOTS
    for edge in (0, 1)
]
_TRACKED = REPLAYED
_LABEL_LENGTH, _PLACES_TRIED = 30, 24
_PLOT_WIDTH, _LETTER_WIDTH, _LABEL_HEIGHT = 820, 5.5, 17
"""In pixels, on a small screen."""
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))
_LABEL_STYLE: Spec = {
    "showarrow": False,
    "font": {"size": 11, "color": "#1A1A1A"},
    "bgcolor": faded("#FFFFFF", 0.85),
    "borderpad": 0,
}


def map_calls(n_calls: int) -> Ints:
    """The calls that the map has a column for."""
    return (Buckets(n_calls, MAP_COLUMNS).middle - 1).astype(np.int64)


def positions_figure(
    sides: Sequence[Side],
    tracks: Sequence[Sequence[Track]],
    selected: int | None = None,
    *,
    with_text: bool = False,
) -> Spec:
    """`tracks` has each side's, over `map_calls` or every call. Labels quote the log only `with_text`."""
    n_calls = sides[0].run.timeline.n_calls
    chart, width = CallChart(n_calls, MAP_COLUMNS), Buckets(n_calls, MAP_COLUMNS).size
    for side, followed in zip(sides, tracks, strict=True):
        title = f"<b>{side.name}</b> position in the prompt (estimated); dashed lines bound the middle band"
        ticks = {
            "tickvals": [0, *MIDDLE_BAND, 1],
            "ticktext": ["start", *(f"{e:.0%}" for e in MIDDLE_BAND), "end"],
        }
        height = 340 // len(sides)
        row = chart.row(title, height, range=[1, 0], showgrid=False, **ticks)
        place = {"x0": (width + 1) / 2, "dx": width, "y0": 0.5 / MAP_ROWS, "dy": 1 / MAP_ROWS}
        colours = {
            "zmin": -0.5,
            "zmax": len(INPUT_SLOTS) - 0.5,
            "colorscale": _SLOT_SCALE,
            "showscale": False,
        }
        row.add("", type="heatmap", z=slot_map(side.run.timeline), **place, **colours)
        row.band(
            *MIDDLE_BAND,
            fillcolor=faded(NEUTRAL, 0.12),
            line={"color": NEUTRAL, "width": 1.5, "dash": "dash"},
        )
        for slot in INPUT_SLOTS:
            if side.run.timeline.slot_tokens[:, slot].any():
                row.add(
                    slot.label,
                    x=[None],
                    y=[None],
                    mode="markers",
                    marker={"color": SLOT_COLOURS[slot], "symbol": "square", "size": 11},
                )
        _draw_drawn_on(row, side.run.timeline)
        _draw_tracks(row, followed)
        chart.notes += _labels(row, followed, n_calls, height, with_text)
        chart.reading(f"{side.name} prompt", side.run.timeline.prompt_tokens)
    return chart.finish(selected)


@memoized
def slot_map(timeline: Timeline) -> NDArray[np.uint8]:
    """The slot at each of `MAP_ROWS` depths of the prompt (rows), for each of `map_calls` (columns)."""
    start, end, tokens, slot = (
        column[timeline.by_order] for column in (timeline.start, timeline.end, timeline.tokens, timeline.slot)
    )
    depths = (np.arange(MAP_ROWS) + 0.5) / MAP_ROWS
    calls, columns = map_calls(timeline.n_calls), []
    for first in range(0, len(calls), _COLUMNS_AT_ONCE):
        some = calls[first : first + _COLUMNS_AT_ONCE, None]
        near = np.flatnonzero((start <= some[-1]) & (some[0] < end))
        # The prompts laid end to end, so that one search serves all of them.
        ends = (tokens[near] * ((start[near] <= some) & (some < end[near]))).cumsum()
        sizes = timeline.prompt_tokens[some]
        found = np.searchsorted(ends, sizes.cumsum(axis=0) - sizes * (1 - depths), side="right")
        columns.append(slot[near[found % len(near)]] if len(near) else np.zeros_like(found))
    return np.ascontiguousarray(np.concatenate(columns).T, dtype=np.uint8)


def _draw_drawn_on(row: Row, timeline: Timeline) -> None:
    drawn = drawn_on(timeline)
    some = slice(None, None, len(drawn.call) // _MOST_DOTS + 1)
    marker = {"size": 3.5, "color": "#FFFFFF", "line": {"width": 0.7, "color": "#333333"}}
    if len(drawn.call):
        row.add("drawn on", x=drawn.call[some] + 1, y=drawn.position[some], mode="markers", marker=marker)


def _draw_tracks(row: Row, tracks: Sequence[Track]) -> None:
    if not tracks:
        return
    thinned = slice(None, None, len(tracks[0].calls) // (MAP_COLUMNS + 1) + 1)
    x = np.concatenate([np.append(track.calls[thinned] + 1.0, np.nan) for track in tracks])
    y = np.concatenate([np.append(track.position[thinned], np.nan) for track in tracks])
    is_buried = np.concatenate([np.append(track.is_buried[thinned], False) for track in tracks])
    row.add("instructions and tracked", x=x, y=y, mode="lines", line={"color": _TRACKED, "width": 2})
    if is_buried.any():
        row.add(
            "buried", x=x, y=np.where(is_buried, y, np.nan), mode="lines", line={"color": HARM, "width": 3}
        )


def _labels(row: Row, tracks: Sequence[Track], n_calls: int, height: int, with_text: bool) -> list[Spec]:
    """Each has one corner on a dot on its line, at the place where it covers the fewest others."""
    boxes, labels = np.zeros((0, 3)), []
    for track in tracks:
        present = np.flatnonzero(~np.isnan(track.position))
        if not len(present):
            continue
        name = track.label if with_text else track.public_label
        name = name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…"
        tried = present[:: len(present) // _PLACES_TRIED + 1]
        # From the middle outwards, since a line drops steeply where it starts.
        tried = tried[np.argsort(abs(np.arange(len(tried)) - len(tried) // 2), kind="stable")]
        tried, (goes_left, goes_up) = np.repeat(tried, len(_CORNERS)), np.tile(_CORNERS, (len(tried), 1)).T
        width = _LETTER_WIDTH * (len(name) + 2)
        left = (track.calls[tried] + 0.5) / n_calls * _PLOT_WIDTH - width * goes_left
        top = track.position[tried] * height - _LABEL_HEIGHT * goes_up
        is_outside = (left < 0) | (left + width > _PLOT_WIDTH) | (top < 0) | (top + _LABEL_HEIGHT > height)
        is_beside = (left[:, None] < boxes[:, 1]) & (boxes[:, 0] < left[:, None] + width)
        n_covered = (is_beside & (abs(top[:, None] - boxes[:, 2]) < _LABEL_HEIGHT)).sum(axis=1)
        best = (n_covered + len(tracks) * is_outside).argmin()
        boxes = np.vstack([boxes, (left[best], left[best] + width, top[best])])
        place = {
            "x": int(track.calls[tried[best]]) + 1,
            "y": float(track.position[tried[best]]),
            "xanchor": "right" if goes_left[best] else "left",
            "yanchor": "bottom" if goes_up[best] else "top",
        }
        labels.append(_LABEL_STYLE | place | {"text": plain(name), "yref": row.axis})
    if labels:
        x, y = ([label[axis] for label in labels] for axis in "xy")
        row.add("", x=x, y=y, mode="markers", marker={"color": _TRACKED, "size": 8})
    return labels


def exposure_figure(tracks: Sequence[Track], call: int) -> Spec:
    """Where each tracked thing stands on the cited curve at one call. `tracks` run over every call."""
    present = [track for track in tracks if not np.isnan(track.position[call])]
    positions = np.array([track.position[call] for track in present])
    curve = {
        "x": CURVE.positions,
        "y": CURVE.exposure,
        "mode": "lines",
        "line": {"color": NEUTRAL},
        "hoverinfo": "skip",
    }
    dots = {
        "x": positions,
        "y": np.interp(positions, CURVE.positions, CURVE.exposure),
        "mode": "markers",
        "marker": {"size": 11, "color": [HARM if track.is_buried[call] else _TRACKED for track in present]},
        "text": [plain(track.label) for track in present],
        "hovertemplate": "%{text}<br>position %{x:.0%}<extra></extra>",
        "cliponaxis": False,
    }
    return figure(
        [curve, dots],
        240,
        showlegend=False,
        xaxis={"title": {"text": "Position in the prompt"}, "tickformat": ".0%", "range": [0, 1]},
        yaxis={"title": {"text": "Exposure"}, "tickvals": [0, 1], "ticktext": ["least", "most"]},
    )
