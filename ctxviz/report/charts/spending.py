"""Charts of where the money goes, in one session and over several."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from ctxviz.analysis.amounts import amount_of, dollars, percent
from ctxviz.analysis.bill import Bill, PartCost
from ctxviz.analysis.run import Run
from ctxviz.report.charts.over_calls import lone_slots_figure
from ctxviz.report.charts.style import CACHED, NEUTRAL, REPLAYED, Spec, colour_of, figure, part_label, plain

_BAR_HEIGHT, _LEAST_BARS = 24, 4
_MOST_BARS = 120
_DAY_MS = 86_400_000
_PERIOD_DAYS = {"day": 1, "week": 7, "month": 28}


def bill_figure(bill: Bill, rows: Sequence[PartCost]) -> Spec:
    """A bar for each row of a drill-down, with its name on the axis, so that the smallest has a label too."""
    costs, places = [row.cost for row in rows], list(range(len(rows)))
    amounts = [amount_of(cost, is_priced=bill.is_priced) for cost in costs]
    hints = ["<br>Click to open it" if row.part and row.part.path else "" for row in rows]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": costs,
        "y": places,
        "text": [
            plain(f"{amount} · {percent(cost / bill.total)}")
            for amount, cost in zip(amounts, costs, strict=True)
        ],
        "textposition": "outside",
        "cliponaxis": False,
        "constraintext": "none",
        "marker": {"color": [colour_of(row.part) if row.part else NEUTRAL for row in rows]},
        "unselected": {"marker": {"opacity": 1}},
        "hovertext": [part_label(row.name) + hint for row, hint in zip(rows, hints, strict=True)],
        "hovertemplate": "%{hovertext}<extra></extra>",
    }
    n_bars = max(len(rows), _LEAST_BARS)
    names = {"tickvals": places, "ticktext": [part_label(row.name) for row in rows], "showgrid": False}
    return figure(
        [trace],
        _BAR_HEIGHT * n_bars,
        margin={"l": 185, "r": 100, "t": 0, "b": 0, "autoexpand": False},
        xaxis={"visible": False, "fixedrange": True, "range": [0, max(costs, default=1)]},
        yaxis=names
        | {"range": [n_bars - 0.5, -0.5], "fixedrange": True, "zeroline": False, "automargin": False},
        hovermode="y",
        bargap=0.25,
    )


def cost_over_time_figure(days: Sequence[tuple[date, float, float]]) -> Spec:
    """From (day, billed, modelled) in order. A long stretch is summed by week or by month."""
    first, last = days[0][0], days[-1][0]
    period = next((p for p, n in _PERIOD_DAYS.items() if (last - first).days < _MOST_BARS * n), "month")
    traces = []
    for column, (name, colour) in enumerate({"billed": CACHED, "modelled": REPLAYED}.items()):
        sums: dict[str, float] = defaultdict(float)
        for day, *costs in days:
            if costs[column]:
                sums[_start_of(period, day).isoformat()] += costs[column]
        bars = {"type": "bar", "name": name, "x": list(sums), "y": list(sums.values())}
        hover = f"The {period} of %{{x|%Y-%m-%d}}<br>%{{hovertext}} {name}<extra></extra>"
        bars["hovertext"] = [plain(dollars(usd)) for usd in sums.values()]
        width = 0.8 * _PERIOD_DAYS[period] * _DAY_MS
        if sums:
            traces.append(bars | {"marker": {"color": colour}, "width": width, "hovertemplate": hover})
    # Without room at the sides, a single day would be shown by the hour.
    room = 4 * _PERIOD_DAYS[period]
    ends = (max(first.toordinal() - room, 1), min(last.toordinal() + room, date.max.toordinal()))
    return figure(
        traces,
        230,
        barmode="stack",
        showlegend=True,
        xaxis={
            "type": "date",
            "automargin": True,
            "range": [date.fromordinal(end).isoformat() for end in ends],
        },
        yaxis={"tickprefix": "$", "automargin": True, "title": {"text": f"per {period}"}, "fixedrange": True},
    )


def _start_of(period: str, day: date) -> date:
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[period])


def paired_slots_figures(runs: Sequence[Run]) -> list[Spec]:
    """Each run's slots, on one scale of tokens."""
    top = 1.06 * max(run.totals.peak_prompt_tokens for run in runs)
    return [lone_slots_figure(run, top) for run in runs]
