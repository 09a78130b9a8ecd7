import csv
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

import ctxviz
from ctxviz.analysis import call_figures, run
from ctxviz.analysis.call_figures import PEAK, SUM, CallFigure
from ctxviz.analysis.contents import split
from ctxviz.report.charts.over_calls import slots_figure
from ctxviz.report.json_data import report_data
from ctxviz.report.page import report_page
from ctxviz.report.sides import sides_of
from ctxviz.report.tables import calls_table
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.state import State
from tests.ui.browsing import ROOT, SAMPLES

SQUARES = CallFigure(
    "squares",
    "Square number",
    "count",
    "estimated",
    lambda run: np.arange(run.timeline.n_calls) ** 2,
    {"squares": SUM, "largest_square": PEAK},
)


@pytest.fixture
def session():
    return ctxviz.load(SAMPLES / "scripted-subagents.jsonl")


@pytest.fixture
def add_figure():
    before = list(call_figures.CALL_FIGURES)
    yield call_figures.CALL_FIGURES.append
    call_figures.CALL_FIGURES[:] = before


def test_one_new_row_shows_everywhere(session, add_figure):
    add_figure(SQUARES)
    result = ctxviz.replay(session, "recorded")
    main, squares = result.threads[0], [[n * n for n in range(len(t.calls))] for t in session.threads]
    assert len(squares) > 1
    assert (result.totals.squares, result.totals.largest_square) == (
        sum(map(sum, squares)),
        max(map(max, squares)),
    )

    data = report_data(result)
    assert [[call["squares"] for call in thread["calls"]] for thread in data["threads"]] == squares
    assert (data["totals"]["squares"], data["basis"]["squares"]) == (result.totals.squares, "estimated")

    rows = csv.DictReader(io.StringIO(calls_table(main).to_csv().decode("utf-8-sig")))
    assert [int(row["Square number (estimated)"]) for row in rows] == squares[0]

    hover = slots_figure(sides_of(main), parts=split([main.timeline]))["data"][-1]
    assert "square number (estimated)" in hover["hovertemplate"]

    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    app.session_state["state"] = State(UNSTORED, kept={UNSTORED: session}, call=3, view="Slots")
    app.session_state["every-call"] = True
    app.run()
    assert any("Square number **9** (estimated)" in text.value for text in app.markdown)
    assert any("Square number (estimated)" in table.value.columns for table in app.dataframe)


@pytest.mark.parametrize("is_shareable", [False, True])
def test_the_shared_page_shows_a_figure_only_if_it_may(session, add_figure, is_shareable):
    add_figure(SQUARES._replace(is_shareable=is_shareable))
    assert ("square number" in report_page(ctxviz.replay(session, "recorded"))) is is_shareable


def test_a_cost_does_not_wait_for_faults(session, monkeypatch):
    monkeypatch.setattr(run, "count_faults", lambda timeline: pytest.fail("faults were counted"))
    totals = ctxviz.replay(session, "recorded").totals
    assert totals.billed_cost_usd > 0 and totals.modelled_cost_usd > 0


def test_plain_and_pickled_totals_are_small_and_let_their_runs_go(session):
    result = ctxviz.replay(session, "batched")
    plain, sent, main = result.totals.plain(), pickle.dumps(result.totals), weakref.ref(result.threads[0])
    del result
    gc.collect()
    assert main() is None
    assert pickle.loads(sent) == plain and len(sent) < 1000
    assert {type(value) for value in plain.as_dict().values()} <= {int, float, bool, type(None)}


def test_totals_cannot_be_changed_or_misspelled(session):
    totals = ctxviz.replay(session, "recorded").totals
    with pytest.raises(AttributeError):
        totals.calls = 0
    with pytest.raises(AttributeError, match="cost_usd"):
        _ = totals.cost_usd
