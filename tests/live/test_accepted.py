"""Providers accept each prompt, and serve from their cache what a replay assumes."""

import copy
import json
from itertools import pairwise

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

import ctxviz
from ctxviz import Assembler, CtxvizError, Policy, stages
from ctxviz.live.recorder import Manager
from ctxviz.model import Kind, Reason
from tests.live import conversations as made
from tests.live.promise import Agent, Setup
from tests.provider import Reply

FABLE, SONNET = "claude-fable-5-1", "claude-sonnet-4-6"
LONG = "The ledger is kept in euros. " * 200
SHORT, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
SANDWICH = Policy(stages=[stages.Sandwich("Be exact.")])


def user(content):
    return {"role": "user", "content": content}


def text(words, marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


def converse(provider, assembler, history, *, turns=3, system=LONG, **settings):
    """Goes on with the history, and returns the last prompt."""
    client, provider.script = provider.anthropic(), lambda _: Reply("Noted.", thinking=50)
    for _ in range(turns):
        untouched = copy.deepcopy((history, system))
        prompt = assembler.step(history, system=system)
        assert (history, system) == untouched
        reply = client.messages.create(model=assembler.model, max_tokens=99, **prompt.request, **settings)
        history += [{"role": "assistant", "content": reply.content}, user(f"Entry {len(history)}. {LONG}")]
    return prompt


def n_thoughts(provider):
    return json.dumps(provider.served[-1].body).count('"signature"')


def test_thinking_stays_while_the_prompt_only_grows(provider):
    converse(provider, Assembler("batched", FABLE), [user("Start.")], turns=4)
    assert n_thoughts(provider) == 3


@pytest.mark.parametrize("change", ["edit", "rewind and edit", "system", "restore"])
def test_thinking_goes_when_the_agent_changes_what_came_before(provider, change):
    assembler, history, system = Assembler("batched", FABLE), [user("Start.")], LONG
    converse(provider, assembler, history)
    if change == "system":
        system += "Be brief."
    else:
        history[2] = user("Edited.")
    if change == "rewind and edit":
        del history[5:]
    prompt = converse(provider, assembler, history, turns=1, system=system)
    assert n_thoughts(provider) == 0
    assert {each.reason for each in prompt.dropped} == {Reason.THINKING_INVALID.label}
    if change == "restore":
        assembler = Assembler.restore(json.loads(json.dumps(assembler.state())))
    converse(provider, assembler, history, turns=2, system=system)
    assert n_thoughts(provider) == 2


def test_a_replay_keeps_the_thinking_before_an_edit_and_none_after(provider, tmp_path):
    session = Agent(provider, Setup("assembler", FABLE, seed=1, calls=8), tmp_path).recording
    policy = Policy(stages=[stages.Mask(keep=3)])
    timeline = ctxviz.replay(session, policy).threads[0].timeline
    thoughts = timeline.kind == Kind.THINKING
    assert (timeline.reason[thoughts] == Reason.THINKING_INVALID).any()
    assert timeline.reason[thoughts][0] == Reason.STAYS
    for call in range(1, 8):
        edits = timeline.order[(timeline.end == call) & ~thoughts]
        kept = timeline.order[thoughts & (timeline.start <= call) & (timeline.end > call)]
        assert not len(edits) or (kept < edits.min()).all()


def test_openai_takes_less_input_than_its_window():
    assert Assembler("smart", "gpt-5.2").budget.limit == 272_000
    assert Assembler(Policy.preset("smart", window=100_000), "gpt-5.2").budget.limit == 80_000
    run = ctxviz.replay(made.session_of(made.chat(0), "gpt-5.2"), Policy.preset("batched")).threads[0]
    assert (run.budget.window, run.budget.limit, sum(run.budget.nominal)) == (400_000, 272_000, 400_000)


@pytest.mark.parametrize("policy", ["batched", SANDWICH])
@pytest.mark.parametrize(
    ("system", "markers", "settings"),
    [
        (LONG, "5m", {}),
        (LONG, "5m", {"cache_control": SHORT}),
        (LONG, "1h", {"cache_control": HOUR}),
        ([text(LONG, HOUR), text("More.", HOUR)], "5m", {"cache_control": SHORT}),
        ([text(LONG, SHORT), text("More.")], "1h", {}),
    ],
)
def test_each_request_reads_the_history_of_the_one_before(provider, policy, system, markers, settings):
    converse(provider, Assembler(policy, SONNET, markers=markers), [user(LONG)], system=system, **settings)
    for before, after in pairwise(provider.served):
        assert before.prompt - 30 < after.read <= before.prompt


def test_the_callers_markers_stay_and_decide_the_lifetime_ahead_of_them(provider):
    history = [user([text(LONG, HOUR)])]
    prompt = converse(provider, Assembler("batched", SONNET), history, turns=1)
    assert prompt.system == [text(LONG, HOUR)]
    assert prompt.messages[0] is history[0]
    history = [user([text(f"{number} {LONG}", SHORT) for number in range(4)])]
    assert converse(provider, Assembler("batched", SONNET), history).system == LONG


def test_a_step_of_more_than_twenty_blocks_still_hits(provider):
    assembler, history = Assembler("batched", SONNET), [user(LONG)]
    converse(provider, assembler, history, turns=1)
    history[-1] = user([text(f"Part {number}.") for number in range(25)])
    converse(provider, assembler, history, turns=1)
    assert provider.served[1].read == provider.served[0].prompt


def test_markers_take_the_shape_of_the_dialect():
    bedrock = Assembler("batched", SONNET).step([user([{"text": LONG}])], system=[{"text": LONG}])
    assert bedrock.system[-1] == bedrock.messages[0]["content"][-1] == {"cachePoint": {"type": "default"}}
    given = [SystemMessage(LONG), HumanMessage(LONG)]
    sent = Assembler("batched", SONNET).step(given).messages
    assert [(type(each), each.content) for each in sent] == [(type(m), [text(LONG, SHORT)]) for m in given]
    assert given[1].content == LONG


def test_the_proxy_follows_a_top_level_marker_of_an_hour(provider):
    request = {
        "model": SONNET,
        "max_tokens": 9,
        "system": LONG,
        "messages": [user(LONG)],
        "cache_control": HOUR,
    }
    status, reply = provider.answer("/v1/messages", Manager(SANDWICH).manage(request, "anthropic")[0])
    assert (status, reply["usage"]["cache_creation"]["ephemeral_5m_input_tokens"]) == (200, 0)


def test_markers_can_be_turned_off():
    assembler = Assembler.restore(Assembler("batched", SONNET, markers="off").state())
    assert assembler.step([user(LONG)], system=LONG).request == {"messages": [user(LONG)], "system": LONG}
    with pytest.raises(CtxvizError, match="markers must be"):
        Assembler("batched", SONNET, markers="2h")
