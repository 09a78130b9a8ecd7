"""A session's threads in one picture."""

from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest
from msgspec import structs

import ctxviz
from ctxviz.model import Block, Kind, Session
from ctxviz.report.charts.threads import MOST_LANES, axis_of, lanes_of, threads_figure
from ctxviz.report.costs import thread_costs
from tests.analysis.sized import JUNE_2026, SONNET, Run


def thread(name, *gaps, start=JUNE_2026, tokens=100, model=SONNET, **about):
    run = Run(model, time=start).user(tokens, name)
    for gap in gaps:
        run.call(after=gap, read=0)
    return replace(run.thread(), name=name, **about)


def costs_of(*threads):
    return thread_costs(ctxviz.replay(Session(threads), "recorded"))


def test_a_real_teams_threads_add_up_to_its_bill(corpus):
    recording = ctxviz.replay(ctxviz.load(corpus / "claude-code/v2.1.114-team-subagents"), "recorded")
    costs = thread_costs(recording)
    assert sum(row.cost for row in costs.rows) == pytest.approx(recording.totals.billed_cost_usd)
    figure = go.Figure(threads_figure(recording.session, costs, 0))
    assert figure.layout.annotations[0].text == "<b>Main agent</b> · 17 calls · &#36;1.97"


def test_of_200_threads_the_costliest_have_a_lane_and_the_others_share_one():
    agents = [thread(f"task {n}", 5, 5, tokens=100 + n, role="subagent") for n in range(1, 200)]
    costs = costs_of(thread("main", 1, 1), *agents)
    lanes = lanes_of(costs, selected=7)
    assert len(lanes) == MOST_LANES
    assert [lane[0].index_in_session for lane in lanes[:-1]] == [0, 7, *range(191, 200)]
    assert sorted(row.index_in_session for lane in lanes for row in lane) == list(range(200))


def test_idle_hours_do_not_squash_the_work():
    [places] = axis_of(Session((thread("main", 0, 60, 60, 12 * 3600, 60, 60),))).places
    steps = np.diff(places)
    assert steps[2] < 0.05 and np.allclose(np.delete(steps, 2), steps[0])


def test_without_times_a_sub_agent_follows_the_call_that_started_it():
    main = thread("main", 1, 1, 1, start=None)
    spawning = structs.replace(main.calls[1], reply=(Block(Kind.TOOL_CALL, "{}", tool_id="t"),))
    main = replace(main, calls=(main.calls[0], spawning, main.calls[2]))
    agent = thread("agent", 1, 1, start=None, role="subagent", spawned_by="t")
    assert [list(4 * each) for each in axis_of(Session((main, agent))).places] == [[0, 1, 4], [2, 3]]


def test_a_thread_with_no_price_is_unknown_and_not_free():
    costs = costs_of(thread("main", 1), thread("other", 1, model="homemade", role="side"))
    assert costs.describe(costs.rows[1:]) == "1 call · cost unknown"
    alone = costs_of(thread("main", 1, model="homemade"))
    assert alone.describe(alone.rows).endswith(" tok")
