"""What holds for every stage and every mix of stages."""

import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxviz
from ctxviz.analysis.faults import count_faults
from ctxviz.engine import PRESETS, Policy, replay_thread
from ctxviz.engine.stages import STAGES, Evict, Pool, Sandwich, StablePrefix
from ctxviz.model import Form, Kind, Slot, Timeline
from tests.engine.strategies import mixes, policies, stage_of, windows
from tests.live import conversations as made
from tests.records import with_exits

seeds = st.integers(0, 200)
dialects = st.sampled_from([made.chat, made.anthropic, made.responses])
many = settings(max_examples=120)


def shown(timeline, call):
    return [(s.source, s.form, s.tokens) for s in (timeline.spans[i] for i in timeline.at(call))]


def assert_sound(timeline, policy):
    limit = policy.budget(0).limit
    assert np.flatnonzero(timeline.prompt_tokens > limit).tolist() == list(timeline.overflows)
    assert (timeline.slot_tokens >= 0).all()
    assert all(count_faults(timeline).total[recovery.call] for recovery in timeline.recoveries)
    recorded = Timeline.recorded(timeline.thread)
    for call in range(0, timeline.n_calls, timeline.n_calls // 40 + 1):
        blocks = [
            timeline.original(index) for index in timeline.at(call) if not timeline.fetched_again[index]
        ]
        calls = {block.tool_id for block in blocks if block.kind is Kind.TOOL_CALL}
        results = {block.tool_id for block in blocks if block.kind is Kind.TOOL_RESULT}
        really = [recorded.spans[index].block for index in recorded.at(call)]
        paired = {b.tool_id for b in really if b.kind is Kind.TOOL_CALL} & {
            b.tool_id for b in really if b.role == "tool"
        }
        assert calls & paired == results & paired
        newest = [block for block in really if block.kind is Kind.USER][-1:]
        assert all(block in blocks for block in newest)


@many
@given(dialects, seeds, policies)
def test_the_budget_holds_or_the_call_overflows_and_the_prompt_is_valid(dialect, seed, policy):
    assert_sound(replay_thread(made.session_of(dialect(seed), tools=made.TOOLS).threads[0], policy), policy)


@pytest.mark.parametrize("kind", STAGES.values(), ids=STAGES)
@settings(max_examples=12)
@given(st.data(), seeds, windows)
def test_each_stage_sees_no_future(kind, data, seed, window):
    policy = Policy(window=window, stages=(data.draw(stage_of(kind)), Evict()))
    assert_first_calls_agree(made.anthropic(seed), policy, data.draw(st.integers(1, 6)))


@many
@given(dialects, seeds, policies, st.integers(1, 6))
def test_the_first_calls_give_the_first_results(dialect, seed, policy, n_calls):
    assert_first_calls_agree(dialect(seed), policy, n_calls)


def assert_first_calls_agree(messages, policy, n_calls):
    first = [*made.histories(messages)[n_calls - 1], {"role": "assistant", "content": "The end."}]
    whole, start = (
        replay_thread(made.session_of(some, tools=made.TOOLS).threads[0], policy)
        for some in (messages, first)
    )
    assert start.n_calls == n_calls
    assert [shown(start, call) for call in range(n_calls)] == [shown(whole, call) for call in range(n_calls)]


@given(seeds, mixes, st.sampled_from([Evict(), Evict("priority", low=0.5), Pool(), Evict(when_cold=True)]))
def test_with_eviction_only_protected_blocks_overflow(seed, mix, evict):
    policy = mix.replace(stages=(evict,), pin_task=False)
    timeline = replay_thread(made.session_of(made.chat(seed)).threads[0], policy)
    for call in timeline.overflows:
        spans = [timeline.spans[index] for index in timeline.at(call)]
        old = [s for s in spans if s.slot is not Slot.SYSTEM and timeline.thread.spans[s.source].start < call]
        assert [span.block.kind for span in old] in ([], [Kind.USER])


@given(dialects, seeds)
def test_recorded_is_the_identity_and_keep_all_loses_nothing(dialect, seed):
    session = made.session_of(dialect(seed))
    recorded, kept = (ctxviz.replay(session, name) for name in ("recorded", "keep-all"))
    assert with_exits(recorded.threads[0].timeline) == with_exits(session.threads[0])
    assert kept.totals == recorded.totals
    assert kept.totals.fault_calls == kept.totals.evictions == 0


def step(assembler, history):
    try:
        return assembler.step(history, tools=made.TOOLS, now=0)
    except ctxviz.ContextOverflowError as error:
        return error.prompt


@settings(max_examples=200)
@given(dialects, seeds, policies, st.sampled_from(["gpt-4o", "claude-sonnet-4-5", "claude-fable-5-1"]))
def test_the_assembler_keeps_what_a_replay_without_recovery_keeps(dialect, seed, policy, model):
    messages = dialect(seed)
    untouched = copy.deepcopy(messages)
    timeline = replay_thread(
        made.session_of(messages, model, tools=made.TOOLS).threads[0], policy, recovers=False
    )
    assembler = ctxviz.Assembler(policy, model, markers="off")
    has_trailer = any(isinstance(stage, Sandwich | StablePrefix) for stage in policy.stages)
    previous = []
    for call, history in enumerate(made.histories(messages)):
        prompt = step(assembler, history)
        assert list(prompt.slots.values()) == timeline.slot_tokens[call].tolist()
        made.assert_valid(prompt.messages)
        sent = json.dumps(prompt.messages)
        for index in timeline.at(call):
            span = timeline.spans[index]
            if span.form is Form.WHOLE and span.block.kind in (Kind.USER, Kind.SYSTEM, Kind.TOOL_RESULT):
                assert json.dumps(span.block.text)[1:-1] in sent
        places = [place for m in prompt.messages for place, given in enumerate(history) if m is given]
        assert places == sorted(places)
        came_back = (timeline.start == call) & (
            Timeline.recorded(timeline.thread).start[timeline.source] < call
        )
        if not has_trailer and not (timeline.end == call).any() and not came_back.any():
            assert prompt.messages[: len(previous)] == previous
        previous = prompt.messages
    assert messages == untouched


@given(seeds, policies, st.integers(1, 5))
def test_a_restored_assembler_goes_on_alike(seed, policy, n_before):
    histories = made.histories(made.chat(seed))
    original = ctxviz.Assembler(policy, "gpt-4o")
    for history in histories[:n_before]:
        step(original, history)
    restored = ctxviz.Assembler.restore(json.loads(json.dumps(original.state())))
    assert [step(restored, h) for h in histories[n_before:]] == [
        step(original, h) for h in histories[n_before:]
    ]


@many
@given(dialects, seeds, policies, st.randoms(use_true_random=False))
def test_each_prompt_is_what_an_assembler_with_no_earlier_prompt_writes(dialect, seed, policy, chance):
    assembler = ctxviz.Assembler(policy, "gpt-4o")
    for history in made.histories(dialect(seed, turns=4)):
        if chance.random() < 0.2:
            chance.choice([m for m in history if isinstance(m.get("content"), str)])["content"] += " Edited."
        fresh = ctxviz.Assembler.restore(assembler.state())
        prompt = step(assembler, history)
        assert prompt == step(fresh, history)
        for message in prompt.messages:
            if not any(message is own for own in history):
                message.clear()


def test_a_restored_assembler_keeps_its_tools_loaded_after_the_first_request_is_edited():
    assembler = ctxviz.Assembler(Policy(window=6000, stages=[ctxviz.stages.Progressive()]), "gpt-4o")
    for number, history in enumerate(made.histories(made.anthropic(0, turns=4))):
        history[0]["content"] += " Edited." * (number == 2)
        restored = ctxviz.Assembler.restore(assembler.state())
        assert step(assembler, history).tools == step(restored, history).tools


@given(policies)
def test_any_policy_survives_toml(policy):
    assert Policy.from_toml(policy.to_toml()) == policy


@pytest.mark.parametrize(
    "path",
    [
        "claude-code/v2.1.17-compact-microcompact.jsonl",
        "claude-code/v2.1.110-parallel-tools.jsonl",
        "claude-code/v2.1.42-rewind.jsonl",
        "codex/rollout-v0.142-spark-compact.jsonl",
        "claude-tap/claude-code-compaction.json",
        "openhands/sdk-167-calls",
    ],
)
def test_real_logs_under_every_preset(corpus, path):
    thread = ctxviz.load(corpus / path).threads[0]
    for name in set(PRESETS) - {"recorded"}:
        policy = Policy.preset(name, window=64_000)
        assert_sound(replay_thread(thread, policy), policy)


def test_a_policy_that_keeps_compactions_and_has_no_stage_is_the_recording(corpus):
    logs = sorted(corpus.glob("*/*compact*.jsonl"))
    for log in logs:
        result = ctxviz.replay(ctxviz.load(log), Policy(keeps_compactions=True))
        # The recording had no reserve, and so no overflow.
        assert result.totals.plain(overflow_calls=0).as_dict() == pytest.approx(
            result.recorded.totals.as_dict()
        )
    assert len(logs) > 4
