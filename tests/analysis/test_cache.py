import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.bill import drill_down, split_bill
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.cache import agreement, reported_cache, simulate_cache
from ctxviz.analysis.cache.layout import layout_of, places_at
from ctxviz.analysis.cost import billed_cost, modelled_cost
from ctxviz.model import NEVER, Block, Form, Kind, Reason, Slot, Timeline
from tests.analysis.sized import SONNET, Run
from tests.records import SpanWithExit, timeline_from, with_exits


def reads(timeline, **assumptions):
    return simulate_cache(timeline, Assumptions(**assumptions)).read.tolist()


def growing(run, calls=3, **options):
    for _ in range(calls):
        run.user(1000).call(**options)
    return run


def replayed(thread, *added, **ends):
    """The recording with the named texts evicted at the given calls."""
    spans = [
        replace(span, end=ends[span.block.text], reason=Reason.OLDEST) if span.block.text in ends else span
        for span in with_exits(thread)
    ]
    return timeline_from(thread, [*spans, *added])


def test_plain_growth_reads_the_previous_prompt():
    use = simulate_cache(growing(Run()).timeline())
    assert (use.read.tolist(), use.written.tolist()) == ([0, 3000, 4000], [3000, 1000, 1000])


def test_a_log_with_no_times_never_expires():
    assert reads(growing(Run(time=None), after=10_000).timeline()) == [0, 3000, 4000]


def test_what_ifs():
    timeline = growing(Run(), after=600).timeline()
    assert reads(timeline) == [0, 0, 0]
    assert reads(timeline, lifetime_seconds=3600) == [0, 3000, 4000]
    assert reads(timeline, model="gpt-5") == [0, 2944, 3968]
    assert simulate_cache(timeline, Assumptions(no_cache=True)).uncached.tolist() == [3000, 4000, 5000]


def test_each_model_keeps_its_own_cache():
    run = Run()
    for run.model in (SONNET, "claude-opus-4-8", SONNET, f"bedrock/anthropic.{SONNET}"):
        run.user(1000).call()
    assert reads(run.timeline()) == [0, 0, 3000, 0]


def test_system_text_that_was_warm_at_the_start_outlasts_a_pause():
    timeline = Run().user(1000).call(read=1500).user(1000).call(after=900).timeline()
    assert reads(timeline) == [1500, 1500]


def test_a_claude_log_that_never_used_the_cache_is_modelled_without_one():
    timeline = Run().call(read=0, tail=2000).user(1000).call(read=0, tail=3000).timeline()
    assert simulate_cache(timeline).uncached.tolist() == [2000, 3000]
    assert reads(timeline, lifetime_seconds=300) == [0, 2000]


def test_a_setting_that_a_transcript_first_mentions_has_not_changed():
    run = Run().user(1000).call().user(1000).call(settings={"effort": "low"})
    assert reads(run.user(1000).call(settings={"effort": "high"}).timeline()) == [0, 3000, 2000]


def test_an_outside_event_happens_at_the_same_place_in_a_replay():
    run = Run().user(1000, "a").call(read=0).user(3000).call(read=3000).user(3000).call(read=6000)
    thread = run.user(1000).call(read=6500).thread()
    assert reads(Timeline.recorded(thread)) == [0, 3000, 6000, 6500]
    assert reads(Timeline.recorded(thread), outside_events=False) == [0, 3000, 6000, 9000]
    assert reads(replayed(thread, a=1)) == [0, 2000, 5000, 5500]
    assert agreement(thread) == (4, 15_500, 18_000, 3)


def test_an_entry_that_outlived_its_lifetime_does_so_in_every_replay():
    run = Run().user(3000).call(read=0).user(1000, "b").call(read=5000)
    thread = run.user(1000).call(after=305, read=6000).thread()
    assert reads(Timeline.recorded(thread)) == [0, 5000, 6000]
    assert reads(Timeline.recorded(thread), outside_events=False) == [0, 5000, 0]
    assert reads(replayed(thread, b=1)) == [0, 5000, 5000]
    assert reads(replayed(thread, b=2)) == [0, 5000, 5000]


def test_an_outside_hit_counts_in_a_replay_unless_the_policy_changed_what_it_read():
    run = Run().user(1000, "a").user(3000).call(read=0).user(4000).call(read=10_000)
    thread = run.thread()
    assert reads(Timeline.recorded(thread)) == [0, 10_000]
    assert reads(replayed(thread, a=0)) == [0, 9000]
    assert reads(replayed(thread, a=1)) == [0, 2000]


def test_a_miss_at_a_recorded_compaction_does_not_wipe_a_replay_that_has_none():
    thread = Run().user(50_000).call(read=0).compact(1000).call(read=0).thread()
    undone = [
        replace(span, end=NEVER, reason=Reason.STAYS) for span in with_exits(thread) if not span.stand_in
    ]
    assert reads(timeline_from(thread, undone)) == [0, 50_000]


def test_a_trailer_is_sent_uncached_and_breaks_nothing():
    trailer = SpanWithExit(
        Block(Kind.REMINDER, "goal"), 0, Slot.HISTORY, -1, order=1e15, tokens=50, form=Form.TRAILER
    )
    timeline = replayed(growing(Run()).thread(), trailer)
    use = simulate_cache(timeline)
    assert (use.read.tolist(), use.uncached.tolist()) == ([0, 3000, 4000], [50, 50, 50])
    assert find_breaks(timeline) == ()


def test_a_span_that_was_never_sent_changes_nothing():
    assert reads(replayed(Run().user(1000).call().user(500, "b").call().call().thread(), b=1)) == [
        0,
        3000,
        3000,
    ]


def test_a_recorded_marker_on_an_evicted_block_moves_to_the_block_before():
    run = Run().user(1000).user(1000, "b", cache_seconds=300).user(1000)
    thread = run.call(has_markers=True).call(has_markers=True).call(has_markers=True).thread()
    assert reads(Timeline.recorded(thread)) == [0, 4000, 4000]
    assert reads(replayed(thread, b=1)) == [0, 0, 3000]


def test_a_log_without_reads_has_no_agreement():
    thread = growing(Run()).thread()
    assert agreement(thread) is None
    assert not reported_cache(thread).is_known.any()


@st.composite
def timelines(draw):
    run = Run(draw(st.sampled_from([SONNET, "gpt-4o", "gpt-5.6", "mine"])))
    for step in range(draw(st.integers(1, 12))):
        run.remove(f"u{draw(st.integers(0, 12))}", draw(st.sampled_from([Reason.REMOVED, Reason.MASKED])))
        run.prefix(draw(st.sampled_from(["Be brief.", "Be brief.", "Be kind."])))
        run.user(draw(st.integers(0, 4000)), f"u{step}")
        run.call(after=draw(st.sampled_from([5, 5, 4000])), read=draw(st.none() | st.integers(0, 2000)))
    return run.timeline()


@given(timelines())
def test_a_recording_costs_what_was_billed_wherever_a_read_is_reported(timeline):
    is_known = reported_cache(timeline.thread).is_known
    modelled, billed = modelled_cost(timeline), billed_cost(timeline.thread)
    assert np.allclose(modelled.relative[is_known], billed.relative[is_known])


@given(timelines())
def test_the_intact_prefix_is_what_comparing_whole_prompts_gives(timeline):
    for call in range(1, timeline.n_calls):
        old, new = ([i for i in timeline.at(c) if timeline.tokens[i]] for c in (call - 1, call))
        shared = np.cumprod([a == b for a, b in zip(old, new, strict=False)])
        assert layout_of(timeline).intact[call] == timeline.tokens[old[: shared.sum()]].sum()


@given(timelines(), st.floats(0, 1))
def test_a_place_is_found_again_in_its_own_recording(timeline, share):
    tokens = (timeline.prompt_tokens * share).astype(np.int64)
    places = places_at(timeline.thread, np.arange(timeline.n_calls), tokens)
    assert places.tokens_in(layout_of(timeline)).tolist() == tokens.tolist()


@given(timelines())
def test_the_parts_add_up_and_a_replay_that_changes_nothing_costs_the_same(timeline):
    use, cost, bill = simulate_cache(timeline), modelled_cost(timeline), split_bill(timeline)
    assert min(part.min() for part in (use.read, use.written, use.uncached)) >= 0
    assert (use.read + use.written + use.uncached).tolist() == timeline.prompt_tokens.tolist()
    assert modelled_cost(replayed(timeline.thread)).relative.tolist() == cost.relative.tolist()
    assert np.isclose(bill.total, cost.total or cost.relative_total)
    assert np.isclose(sum(row.cost for row in drill_down(bill)), bill.total)
    assert all(found.explanation and found.fix for found in find_breaks(timeline))


def test_a_later_message_among_the_system_text_does_not_move_an_earlier_marker():
    run = Run()
    rules = run.block(Kind.SYSTEM, 3000, role="system")
    run.builder.append([rules])
    run.user(1000).call().user(1000).call()
    run.builder.set_body([[run.block(Kind.SUMMARY, 100)], [rules]], Reason.COMPACTED)
    assert layout_of(run.call().timeline()).system_tokens.tolist()[:2] == [5000, 5000]


def test_a_longest_prefix_cache_reads_into_a_rewritten_block():
    def clock(model):
        return Run(model).prefix("x" * 90 + "1" * 10).user(500).call().prefix("x" * 90 + "2" * 10).call()

    assert reads(clock("gpt-4o").timeline()) == [0, 1792]
    assert reads(clock(SONNET).timeline()) == [0, 0]


def test_bare_requests_with_no_marker_get_the_usual_ones():
    assert reads(growing(Run(), has_markers=True).timeline()) == [0, 3000, 4000]
