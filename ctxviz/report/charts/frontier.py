"""Policies by cost and faults, with labels that cover nothing."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.amounts import amount_of
from ctxviz.analysis.totals import Totals
from ctxviz.model import Floats, Slot
from ctxviz.report.charts.style import HARM, NEUTRAL, REPLAYED, SLOT_COLOURS, Spec, faded, figure, plain
from ctxviz.report.verdicts import fault_range

_SIDES = {
    "top center": (0, 1),
    "bottom center": (0, -1),
    "middle right": (1, 0),
    "middle left": (-1, 0),
    "top right": (1, 1),
    "top left": (-1, 1),
    "bottom right": (1, -1),
    "bottom left": (-1, -1),
}
_MARKER, _LETTER_WIDTH, _LINE_HEIGHT = 12, 5.5, 13

HINDSIGHT, YOURS = "hindsight (not runnable)", "your policy"
COMPARE_HEIGHT = 360
_FEW_FAULTS = 5
_NARROWEST, _AROUND_THE_PLOT = 640, 130
"""Widths in pixels. The browser decides the plot's width, and labels that fit a narrow one fit any."""


class Point(NamedTuple):
    """In pixels, with y upwards."""

    x: float
    y: float
    label: str


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def overlap(self, other: "_Box") -> float:
        across = (self.width + other.width) / 2 - abs(self.x - other.x)
        up = (self.height + other.height) / 2 - abs(self.y - other.y)
        return max(across, 0) * max(up, 0)


def label_sides(points: Sequence[Point]) -> list[str]:
    """Per point, a value for Plotly's `textposition`."""
    taken = [_Box(point.x, point.y, _MARKER, _MARKER) for point in points]
    sides = []
    for point in points:
        boxes = {side: _label_box(point, *direction) for side, direction in _SIDES.items()}
        overlaps = {side: sum(map(box.overlap, taken)) for side, box in boxes.items()}
        sides.append(min(overlaps, key=overlaps.__getitem__))
        taken.append(boxes[sides[-1]])
    return sides


def _label_box(point: Point, rightwards: int, upwards: int) -> _Box:
    width = len(point.label) * _LETTER_WIDTH
    x, y = point.x + rightwards * (width + _MARKER) / 2, point.y + upwards * (_LINE_HEIGHT + _MARKER) / 2
    return _Box(x, y, width, _LINE_HEIGHT)


Named = tuple[str, Totals]


class Group(NamedTuple):
    name: str
    points: Sequence[Named]
    colour: str
    symbol: str = "circle"
    size: int = 10
    is_labelled: bool = False
    is_line: bool = False


def compared_groups(recorded: Named, yours: Named, others: list[Named]) -> list[Group]:
    runnable = [each for each in others if each[1].can_run and each[0] != HINDSIGHT]
    return [
        Group("can run", runnable, SLOT_COLOURS[Slot.SYSTEM], is_labelled=True),
        Group("cannot run", [each for each in others if not each[1].can_run], HARM, "x", is_labelled=True),
        Group(HINDSIGHT, [each for each in others if each[0] == HINDSIGHT], NEUTRAL, "star", 13),
        Group("recorded", [recorded], NEUTRAL, "square", 12),
        Group(YOURS, [yours], REPLAYED, "circle-open", 18),
    ]


def frontier_figure(groups: Sequence[Group], height: int = 420) -> Spec:
    """One trace per group, in order, so that a click's curve and point numbers name a policy."""
    is_priced = all(totals.compares_in_dollars for group in groups for _, totals in group.points)
    costs = [totals.comparable_cost for group in groups for _, totals in group.points]
    is_wide = 0 < 5 * min(costs) < max(costs)
    labels, most_faults = _labels(groups), max(t.fault_calls for group in groups for _, t in group.points)
    texts = iter(labels)
    sides = iter(_label_sides(groups, labels, np.log(costs) if is_wide else np.array(costs), height))
    traces = [
        {
            "type": "scatter",
            "name": group.name,
            "showlegend": bool(group.points),
            "x": [totals.comparable_cost for _, totals in group.points],
            "y": [totals.fault_calls for _, totals in group.points],
            "text": [plain(name) for name, _ in group.points],
            "mode": "markers" + ("+text" if group.is_labelled else "") + ("+lines" if group.is_line else ""),
            "texttemplate": [plain(label) or " " for label in islice(texts, len(group.points))],
            "textposition": list(islice(sides, len(group.points))),
            "textfont": {"size": 11},
            "cliponaxis": False,
            "line": {"shape": "hv", "color": group.colour},
            "marker": {"color": group.colour, "symbol": group.symbol, "size": group.size},
            "unselected": {"marker": {"opacity": 1}},
            "hovertext": [_hover(totals, is_priced) for _, totals in group.points],
            "hovertemplate": "%{text}<br>%{hovertext}<extra></extra>",
        }
        for group in groups
    ]
    unit = {"tickformat": "$,~g"} if is_priced else {"tickformat": "~s"}
    title = f"Cost{'' if is_priced else ' in input tokens'} (modelled{', on a log scale' if is_wide else ''})"
    ticks = [step * 10.0**power for power in range(-4, 12) for step in (1, 2, 3, 5)]
    scale = {"type": "log", "tickvals": ticks} if is_wide else {}
    if min(costs) == max(costs):  # Plotly would show costs below zero, and halves of a fault.
        scale = {"range": [0, 2 * costs[0] or 1]}
    faults = {"dtick": 1, "range": [-0.3, max(most_faults, 1) + 0.3]} if most_faults < _FEW_FAULTS else {}
    return figure(
        traces,
        height,
        margin={"l": 8, "r": 60, "t": 48, "b": 8},
        xaxis={"title": {"text": title}} | unit | scale,
        yaxis={"title": {"text": "Calls with a fault (a proxy)"}, "zerolinecolor": faded(NEUTRAL, 0.3)}
        | faults,
        hovermode="closest",
        dragmode="zoom",
    )


def _hover(totals: Totals, is_priced: bool) -> str:
    cost = amount_of(totals.comparable_cost, is_priced=is_priced)
    return plain(f"{cost}, {fault_range(totals)} calls with a fault")


def _labels(groups: Sequence[Group]) -> list[str]:
    """For every point of every group. Of those in one place, the first speaks for the rest."""
    labels = []
    for group in groups:
        places = [(totals.comparable_cost, totals.fault_calls) for _, totals in group.points]
        unlabelled = Counter(places)
        for (name, _), place in zip(group.points, places, strict=True):
            n_here = unlabelled.pop(place, 0) * group.is_labelled
            labels.append(f"{name} and {n_here - 1} more" if n_here > 1 else name * n_here)
    return labels


def _label_sides(groups: Sequence[Group], labels: list[str], x: Floats, height: int) -> list[str]:
    """For every point of every group."""
    if not any(labels):  # as in Tune, whose hundreds of points would each be tried against all others
        return ["top center"] * len(labels)
    y = np.array([totals.fault_calls for group in groups for _, totals in group.points])
    across, up = _NARROWEST * x / (np.ptp(x) or 1), (height - _AROUND_THE_PLOT) * y / (np.ptp(y) or 1)
    return label_sides(list(map(Point, across.tolist(), up.tolist(), labels)))
