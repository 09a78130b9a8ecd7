import csv
import io
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxviz
from ctxviz.analysis.bill import drill_down, split_bill
from ctxviz.analysis.positions import tracked
from ctxviz.report.charts.call_chart import MAX_POINTS, Buckets
from ctxviz.report.charts.evictions import evictions_figure
from ctxviz.report.charts.over_calls import cache_figure, rot_figure, slots_figure
from ctxviz.report.charts.positions import MAP_ROWS, map_calls, positions_figure, slot_map
from ctxviz.report.charts.spending import bill_figure
from ctxviz.report.sides import Side, replays_by_side, sides_of
from ctxviz.report.tables import Column, Table
from tests.analysis.agent_runs import Chat


@pytest.fixture(scope="module")
def sides():
    replay = ctxviz.replay(
        ctxviz.load(Path(__file__).parents[2] / "sample_sessions/scripted-coding-run.jsonl")
    )
    return sides_of(*(side.threads[0] for side in replays_by_side(replay).values()))


def test_plotly_accepts_every_figure(sides):
    tracks = [tracked(side.run.timeline) for side in sides]
    specs = [figure(sides, 3) for figure in (slots_figure, evictions_figure, cache_figure)]
    specs += [
        positions_figure(sides, tracks),
        rot_figure(sides[0]),
        bill_figure(bill := split_bill(sides[0].run.timeline), drill_down(bill)),
    ]
    assert all(go.Figure(spec).data for spec in specs)


@pytest.mark.parametrize("figure", [slots_figure, cache_figure])
def test_stacked_areas_add_up_to_each_prompt(sides, figure):
    for side, axis in zip(sides, ("y", "y2"), strict=True):
        areas = [trace["y"][1:-1] for trace in figure(sides)["data"] if trace.get("stackgroup") == axis]
        assert sum(areas).tolist() == side.run.timeline.prompt_tokens.tolist()


def test_the_map_shows_the_slot_at_each_depth(sides):
    timeline = sides[1].run.timeline
    for column, call in enumerate(map_calls(timeline.n_calls)):
        prompt = timeline.at(call)
        by_token = np.repeat(timeline.slot[prompt], timeline.tokens[prompt])
        depths = ((np.arange(MAP_ROWS) + 0.5) / MAP_ROWS * len(by_token)).astype(int)
        assert (slot_map(timeline)[:, column] == by_token[depths]).mean() >= 0.99


@given(st.integers(1, 20_000), st.lists(st.floats(0, 1, exclude_max=True), min_size=1, max_size=20))
def test_thinning_hides_no_peak_and_no_event(n_calls, places):
    values = np.zeros(n_calls)
    values[(np.array(places) * n_calls).astype(int)] = np.arange(len(places)) + 1
    buckets = Buckets(n_calls)
    assert len(buckets.middle) <= MAX_POINTS
    assert buckets.peaks(values).max() == values.max()
    assert set(buckets.events(values) // buckets.size) == set(np.flatnonzero(values) // buckets.size)


def test_a_spreadsheet_reads_log_text_as_text():
    cells = ["=1+1", " @SUM(A1)", "+x", "-x", "\t=1", 'a,"b"\nc', "한글", -5]
    data = Table("t", [Column("Cell")], cells, lambda cell: [cell]).to_csv()
    rows = [row[0] for row in csv.reader(io.StringIO(data.decode("utf-8-sig")))]
    assert rows == ["Cell", "'=1+1", "' @SUM(A1)", "'+x", "'-x", "'\t=1", 'a,"b"\nc', "한글", "-5"]


def test_lines_in_positions_are_labelled_and_quote_the_log_only_when_asked():
    run = Chat("Tidy <b>the</b> books.").user("Never touch the ledger.").work(9).run()
    sides, tracks = [Side("Recorded", run)], [tracked(run.timeline)]

    def labels(**options):
        notes = positions_figure(sides, tracks, **options)["layout"]["annotations"]
        return [note["text"] for note in notes if note["yref"] == "y"]

    assert labels() == ["task", "prohibition of call 2"]
    assert labels(with_text=True) == [
        "Task: Tidy &lt;b&gt;the&lt;/b&gt; books.",
        "Prohibition: Never touch the …",
    ]
