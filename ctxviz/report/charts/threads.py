"""A session's threads on one axis of time, each in a lane under its name, calls and cost."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.wording import duration, short_tokens
from ctxviz.model import Floats, Session, memoized
from ctxviz.model.columns import call_times
from ctxviz.report.charts.style import CACHED, NEUTRAL, Spec, faded, figure, plain
from ctxviz.report.costs import ThreadCost, ThreadCosts
from ctxviz.report.masking import shortened

MOST_LANES = 12
IDLE_SECONDS = 300
_PAUSE_SHARE = 0.1
"""Of the working time: the most that all longer pauses together are drawn as."""
_LANE_HEIGHT, _AXIS_HEIGHT = 38, 40
_PLACES, _TARGETS, _TICKS = 400, 50, 6
"""Across a lane: how many places can mark a call, take a click, and bear a label."""
_NAME_LENGTH = 70
_LAST_SECOND = 2**33


class Axis(NamedTuple):
    places: list[Floats]
    """For each thread, where its calls stand, from 0 to 1."""
    ticks: dict[float, str]
    pauses: Floats
    """Where idle time was cut out."""
    words: str


@memoized
def axis_of(session: Session) -> Axis:
    times = [call_times(thread) for thread in session.threads]
    known = [(each > 0) & (each < _LAST_SECOND) for each in times]
    if not all(each.any() for each in known):
        return _by_order(session)
    times = [np.interp(np.arange(len(t)), np.flatnonzero(k), t[k]) for t, k in zip(times, known, strict=True)]
    moments = np.unique(np.concatenate(times))
    gaps = np.diff(moments)
    is_idle = gaps > IDLE_SECONDS
    if not len(gaps):
        return _by_order(session)
    pause = min(IDLE_SECONDS, _PAUSE_SHARE * gaps[~is_idle].sum() / max(is_idle.sum(), 5)) or 1
    at = np.append(0, np.where(is_idle, pause, gaps).cumsum())
    at /= at[-1]
    ticked = np.unique(np.searchsorted(at, np.linspace(0, 1, _TICKS)))
    ticked = ticked[np.diff(at[ticked], prepend=-1) > 0.5 / _TICKS]
    days = len({moment // 86_400 for moment in moments[[0, -1]]}) > 1
    style = "%b %d, %H:%M" if days else "%H:%M" if gaps.sum() > 600 else "%H:%M:%S"
    ticks = {float(at[i]): datetime.fromtimestamp(moments[i], UTC).strftime(style) for i in ticked}
    cut = f"; {duration(gaps[is_idle].sum())} of pauses are cut out at the dotted lines" * bool(is_idle.any())
    pauses = np.unique(((at[:-1] + at[1:])[is_idle] / 2).round(2))
    return Axis([np.interp(each, moments, at) for each in times], ticks, pauses, f"Time (UTC){cut}")


def _by_order(session: Session) -> Axis:
    """A sub-agent's calls follow the call that started it, and other threads follow one another."""
    starts: dict[str, tuple[int, ...]] = {}
    keys = []
    for index, thread in enumerate(session.threads):
        keys.append([(*starts.get(thread.spawned_by, ()), index, call) for call in range(len(thread.calls))])
        for key, call in zip(keys[-1], thread.calls, strict=True):
            starts |= {block.tool_id: key for block in call.reply if block.tool_id}
    numbers = {key: number for number, key in enumerate(sorted(key for each in keys for key in each))}
    last = max(len(numbers) - 1, 1)
    ticks = {
        number / last: f"{number + 1:,}"
        for number in np.linspace(0, len(numbers) - 1, _TICKS, dtype=int).tolist()
    }
    places = [np.array([numbers[key] / last for key in each]) for each in keys]
    return Axis(places, ticks, np.zeros(0), "Calls in order, since the log does not time them all")


def lanes_of(costs: ThreadCosts, selected: int) -> list[list[ThreadCost]]:
    """A lane for the first thread, the selected one and the costliest, and one for all the others."""
    if len(costs.rows) <= MOST_LANES:
        return [[row] for row in costs.rows]
    ranked = sorted(costs.rows, key=lambda row: (row.index_in_session not in (0, selected), -(row.cost or 0)))
    alone = sorted(ranked[: MOST_LANES - 1], key=lambda row: row.index_in_session)
    return [*([row] for row in alone), ranked[MOST_LANES - 1 :]]


def threads_figure(session: Session, costs: ThreadCosts, selected: int) -> Spec:
    """The last trace takes hovers and clicks. Its `customdata` is the index of the nearest thread."""
    axis, lanes = axis_of(session), lanes_of(costs, selected)
    most = max(sum(row.cost or 0 for row in lane) for lane in lanes) or 1
    marks, targets, notes, shapes = [], [], [], []
    across = np.linspace(0, 1, _TARGETS)
    for y, lane in enumerate(lanes):
        first = lane[0]
        places = np.concatenate([axis.places[row.index_in_session] for row in lane])
        owners = np.repeat([row.index_in_session for row in lane], [row.run.timeline.n_calls for row in lane])
        targets += [owners[np.abs(places - x).argmin()] for x in across]
        colour = NEUTRAL if all(row.run.thread.role == "side" for row in lane) else CACHED
        marks += [(x, y + 0.2, colour) for x in np.unique((places * _PLACES).round()) / _PLACES]
        name = shortened(first.title, _NAME_LENGTH) if len(lane) == 1 else f"{len(lane):,} more threads"
        text = f"<b>{plain(name)}</b> · {plain(costs.describe(lane))}"
        notes.append({"text": text, "x": 0, "xanchor": "left", "y": y - 0.22, "showarrow": False})
        share = sum(row.cost or 0 for row in lane) / most
        shapes.append(_box(0.9, 0.9 + 0.1 * share, y - 0.1, y + 0.35, faded(colour, 0.9), "paper"))
        if len(lane) == 1:
            shapes.append(_box(places.min(), places.max(), y + 0.08, y + 0.32, faded(colour, 0.25), "x"))
        if first.index_in_session == selected and len(lanes) > 1:
            shapes.append(_box(0, 1, y - 0.5, y + 0.5, faded(NEUTRAL, 0.12), "paper"))
    notes.append(
        {"text": "cost", "xref": "paper", "x": 0.9, "xanchor": "left", "y": -0.3, "showarrow": False}
    )
    xs, ys, colours = zip(*marks, strict=True)
    hovers = {index: _hover(costs, costs.rows[index]) for index in set(targets)}
    usual = {"type": "scatter", "mode": "markers", "hoverinfo": "skip"}
    traces = [
        usual
        | {
            "name": "pauses",
            "mode": "lines",
            "x": np.repeat(axis.pauses, 3),
            "y": np.tile([-0.5, len(lanes), np.nan], len(axis.pauses)),
            "line": {"color": faded(NEUTRAL, 0.5), "width": 1, "dash": "dot"},
        },
        *(
            usual
            | {
                "name": "calls",
                "x": np.array(xs)[np.array(colours) == colour],
                "y": np.array(ys)[np.array(colours) == colour],
                "marker": {"symbol": "line-ns", "size": 9, "line": {"color": colour, "width": 2}},
                "unselected": {"marker": {"opacity": 1}},
            }
            for colour in dict.fromkeys(colours)
        ),
        {
            "type": "scatter",
            "name": "threads",
            "mode": "markers",
            "x": np.tile(across, len(lanes)),
            "y": np.repeat(np.arange(len(lanes)), _TARGETS),
            "marker": {"opacity": 0, "color": NEUTRAL},
            "customdata": [int(index) for index in targets],
            "hovertext": [hovers[index] for index in targets],
            "hovertemplate": "%{hovertext}<extra></extra>",
        },
    ]
    fixed = {"fixedrange": True, "showgrid": False, "zeroline": False, "automargin": False}
    ticks = {"tickvals": list(axis.ticks), "ticktext": list(axis.ticks.values()), "ticks": "outside"}
    return figure(
        traces,
        _LANE_HEIGHT * len(lanes) + _AXIS_HEIGHT,
        margin={"l": 8, "r": 8, "t": 0, "b": _AXIS_HEIGHT, "autoexpand": False},
        xaxis=fixed | ticks | {"range": [-0.04, 1.01], "domain": [0, 0.88]},
        yaxis=fixed | {"range": [len(lanes) - 0.5, -0.5], "visible": False},
        annotations=notes,
        shapes=shapes,
        showlegend=False,
        hovermode="closest",
        hoverdistance=_LANE_HEIGHT,
    )


def _box(x0: float, x1: float, y0: float, y1: float, colour: str, xref: str) -> Spec:
    place = {"x0": float(x0), "x1": float(x1), "y0": y0, "y1": y1, "xref": xref}
    return place | {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "layer": "below"}


def _hover(costs: ThreadCosts, row: ThreadCost) -> str:
    figures = f"{costs.describe([row])} ({costs.basis}) · peak {short_tokens(row.run.timeline.peak)} tokens"
    return f"<b>{plain(shortened(row.title, _NAME_LENGTH))}</b><br>{plain(figures)}<br>Click to open it"
