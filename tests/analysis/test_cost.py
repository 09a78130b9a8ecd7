import pytest
from msgspec.structs import replace

from ctxviz import load
from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.analysis.bill import drill_down, ranked_items, split_bill, split_billed
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.contents import split
from ctxviz.analysis.cost import billed_cost, modelled_cost
from ctxviz.analysis.run import Run as PolicyRun
from ctxviz.engine import Policy
from ctxviz.model import NEVER, Call, CtxvizError, ExtraCall, Reason, Thread, Timeline, Usage
from ctxviz.report.verdicts import beside_the_bill, billed
from tests.analysis.sized import Run, millionths
from tests.records import timeline_from, with_exits


def two_calls(model="claude-sonnet-4-5"):
    return Run(model).call().user(1000).call().timeline()


def test_writes_reads_and_output_are_priced():
    cost = modelled_cost(two_calls())
    assert millionths(cost.per_call) == [7500 + 1500, 600 + 3750 + 1500]
    assert cost.relative.tolist() == pytest.approx([3000, 1950])


def test_what_ifs_change_the_price():
    def first_call(**assumptions):
        return millionths(modelled_cost(two_calls(), Assumptions(**assumptions)).per_call[0])

    assert first_call(lifetime_seconds=3600) == 12_000 + 1500
    assert first_call(no_cache=True) == 6000 + 1500
    assert first_call(model="gpt-4o") == 5000 + 1000


def test_the_bill_has_one_hour_writes_and_long_context_tiers():
    run = (
        Run()
        .call(usage=Usage(2000, 0, 2000, 2000, 0))
        .user(300_000)
        .call(usage=Usage(302_000, 2000, 0, 0, 10))
    )
    assert millionths(billed_cost(run.thread()).per_call) == [12_000, 1200 + 1_800_000 + 225]


def test_missing_usage_is_unknown_not_free():
    assert billed_cost(two_calls().thread).total is None
    cost = billed_cost(Run().call(read=1000).call().call(usage=Usage(2000)).thread())
    assert (millionths(cost.total), cost.unpriced_calls) == (300 + 3750 + 1500, 2)


def test_an_unknown_model_has_only_a_relative_cost_until_it_is_given_prices():
    cost = modelled_cost(two_calls("mine"))
    assert (cost.total, cost.relative.tolist()) == (None, [2500, 1700])
    own = Assumptions(prices=(Price(input=2, output=10, cache_read=1),))
    assert millionths(modelled_cost(two_calls("mine"), own).per_call) == [5000, 5000]
    assert modelled_cost(two_calls(), own).total == modelled_cost(two_calls()).total


def test_a_price_for_a_named_model_replaces_the_listed_one():
    own = Assumptions(prices=(Price(0, 0, model="anthropic/claude-sonnet-4.5"),))
    assert modelled_cost(two_calls(), own).total == 0


@pytest.mark.parametrize("price", [-1, float("nan")])
def test_a_bad_price_is_refused(price):
    with pytest.raises(CtxvizError, match="zero or more"):
        Price(price, 1)


def test_a_policys_own_requests_are_charged():
    thread = two_calls().thread
    timeline = timeline_from(thread, with_exits(thread), extra_calls=[ExtraCall(1, 1000, 2000, 100)])
    assert millionths(modelled_cost(timeline).extra) == [0, 3000 + 600 + 1500]


def test_an_unlogged_summary_call_is_estimated_unless_the_compaction_is_undone():
    thread = Run().user(8000).call().compact(400).call().thread()
    assert millionths(modelled_cost(Timeline.recorded(thread)).extra) == [0, 3000 + 6000]
    undone = [
        replace(span, end=NEVER, reason=Reason.STAYS) for span in with_exits(thread) if not span.stand_in
    ]
    assert not modelled_cost(timeline_from(thread, undone)).extra.any()


def reading_run():
    run = Run().tool("Read", '{"file_path": "big.py"}', 9900).call(read=0).call(read=12_000)
    return run.tool("mcp__wiki__search", "{}", 900).call(after=900, read=0)


def test_the_bill_splits_into_new_input_carrying_breaks_and_output():
    for bill in (split_bill(reading_run().timeline()), split_billed(reading_run().thread())):
        assert millionths(bill.per_call) == [
            [45_000, 0, 3750],
            [0, 3600, 3600],
            [0, 0, 41_400],
            [1500] * 3,
            [0] * 3,
        ]


def test_a_block_is_charged_for_every_call_that_carried_it():
    [item] = ranked_items(split_bill(reading_run().timeline()), limit=1)
    assert (item.label.file, item.first_call, item.calls) == ("big.py", 0, 3)
    assert millionths(item.cost) == 9900 * 3.75 + 9900 * 0.3 + 9900 * 3.75


def test_the_drill_down_goes_by_slot_then_kind_then_tool_or_server_then_file():
    bill = split_bill(reading_run().timeline())

    def names(*opened):
        return [row.name for row in drill_down(bill, split([bill.timeline], opened, "slot"))]

    assert names() == ["tools", "system", "output", "history"]
    assert names("tools") == ["tool results"]
    assert names("tools", "tool results") == ["Read", "MCP wiki"]
    assert names("tools", "tool results", "Read") == ["big.py"]
    assert names("tools", "tool results", "MCP wiki") == ["search"]


@pytest.mark.parametrize(
    "name",
    [
        "claude-code/v2.1.17-compact-microcompact.jsonl",
        "claude-code/v2.1.45-compact-image.jsonl",
        "codex/rollout-v0.145-compact-agents.jsonl",
    ],
)
def test_the_model_is_close_to_a_real_bill(corpus, name):
    """With no outside events, since those are copied from the bill."""
    thread = load(corpus / name).threads[0]
    predicted = modelled_cost(Timeline.recorded(thread), Assumptions(outside_events=False))
    assert predicted.total - predicted.extra.sum() == pytest.approx(billed_cost(thread).total, rel=0.03)


@pytest.mark.parametrize(
    "name",
    ["claude-code/v2.0.55-flat-agent", "claude-code/v2.1.42-rewind.jsonl", "codex/rollout-v0.45-long.jsonl"],
)
def test_the_parts_of_a_real_recording_add_up_to_its_bill(corpus, name):
    for thread in load(corpus / name).threads:
        assert split_bill(Timeline.recorded(thread)).total == pytest.approx(billed_cost(thread).total)


def test_what_the_bill_lacks_is_named_beside_it():
    run = Run().user(8000).call(read=0).call().compact(400).call(read=2000)
    recording = PolicyRun.of(run.thread(), Policy.preset("recorded"))
    assert billed(recording.totals) == "$0.0426 (leaves out 1 of 3 calls, with no usage in the log)"
    assert beside_the_bill(recording) == (
        "The parts add up to the billed $0.0426, plus a modelled $0.0045 for 1 call without usage, "
        "plus a modelled $0.0090 for summary requests that the log omits."
    )


@pytest.mark.parametrize("calls", [(), (Call("gpt-4o"), Call("gpt-4o"))])
def test_a_thread_with_no_blocks_costs_nothing(calls):
    timeline = Timeline.recorded(Thread("main", calls, ()))
    assert not modelled_cost(timeline).total
    assert drill_down(split_bill(timeline)) == []
    assert find_breaks(timeline) == ()
