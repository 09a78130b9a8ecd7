"""Exported code is run with the real clients, and set beside its replay.

The lines for frameworks are run in tests/live/test_hooks.py.
"""

import json
import re

import pytest

import ctxviz
from ctxviz import Policy, Rule, stages
from ctxviz.engine.exports import snippets
from ctxviz.live import CallLog
from tests.live.conversations import TOOLS
from tests.provider import Reply

CLAUDE = "claude-sonnet-4-6"
COMPACT = Policy(window=100_000, pin_task=False, stages=[stages.Summarise(keep_turns=0, trigger_fill=0.5)])
SCRIPT = [Reply(calls=[("read_file", {"path": f"f{number}"})]) for number in range(14)]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pasted(policy, model, provider, place=0):
    """The names that a snippet defines."""
    policy.save("policy.toml")
    names = {"client": provider.anthropic() if model == CLAUDE else provider.openai()}
    exec(snippets(policy, policy.window, model)[place].code, names)
    return names


def work(names, model, lines):
    """An agent's loop around `ask`."""
    history, tool = [{"role": "user", "content": "Audit."}], TOOLS[0]

    def run(name, arguments):
        text = f"{arguments.get('path')} total = total + price * quantity\n" * lines
        return names[name](**arguments) if name in names else text

    while model == CLAUDE:
        reply = names["ask"](history, [{"name": tool["name"], "input_schema": tool["parameters"]}])
        if (call := reply.content[-1]).type != "tool_use":
            return
        result = {"type": "tool_result", "tool_use_id": call.id, "content": run(call.name, call.input)}
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    while (
        reply := names["ask"](history, [{"type": "function", "function": tool}]).choices[0].message
    ).tool_calls:
        [call] = reply.tool_calls
        result = run(call.function.name, json.loads(call.function.arguments))
        history += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]


def promise(policy, model, provider, lines):
    """The replay of a run that kept everything."""
    provider.reset(SCRIPT)
    work(pasted(Policy(window=10**6), model, provider), model, lines)
    with CallLog("plain.jsonl") as log:
        for each in provider.served:
            log.write(each.body, each.reply)
    provider.reset(SCRIPT)
    return ctxviz.replay(ctxviz.load("plain.jsonl"), policy)


@pytest.mark.parametrize("model", [CLAUDE, "gpt-5.2"])
def test_the_code_for_a_policy_that_summarises_has_the_model_write_them(model, provider):
    policy, script = Policy.preset("claude-code", window=32_000), iter(SCRIPT)
    provider.reset(
        lambda body: Reply("Gist.") if "Summarise all" in str(body) else next(script, Reply("Done."))
    )
    work(pasted(policy, model, provider), model, 200)
    asked = next(each for each in provider.served if "Summarise all" in str(each.body))
    assert asked.read > 0.9 * asked.prompt and "Gist." in str(provider.served[-1].body)
    assert all('summarize="model"' in each.code for each in snippets(policy, 32_000, model) if each.extra)


@pytest.mark.parametrize("model", [CLAUDE, "gpt-5.2"])
def test_the_code_for_your_own_loop_is_billed_what_its_replay_promises(model, provider):
    policy = Policy.preset("batched", window=110_000)
    promised = promise(policy, model, provider, 400)
    work(pasted(policy, model, provider), model, 400)
    assert "f0 total" not in str(provider.served[-1].body) and any(each.read for each in provider.served)
    assert provider.bill == pytest.approx(promised.totals.modelled_cost_usd, rel=0.05)


def test_the_code_for_your_own_loop_answers_recall(provider):
    provider.reset([*SCRIPT[:2], Reply(calls=[("recall_context", {"query": "f0"})])])
    policy = Policy(window=20_000, stages=[stages.Mask(keep=1)], recall=True)
    work(pasted(policy, CLAUDE, provider), CLAUDE, 20)
    assert "f0 total" in str(provider.served[-1].body["messages"][-1])


def test_anthropics_compaction_is_asked_for_where_the_replay_compacts(provider):
    """The local provider does not compact, so the documented rule is applied to its counts."""
    promised = promise(COMPACT, CLAUDE, provider, 400).threads[0].timeline
    work(pasted(COMPACT, CLAUDE, provider, -1), CLAUDE, 400)
    [edit] = provider.served[-1].body["context_management"]["edits"]
    is_due = [each.prompt > edit["trigger"]["value"] for each in provider.served]
    assert (edit["type"], is_due.index(True)) == ("compact_20260112", promised.extra_calls[0].before_call)
    assert provider.served[-1].read


@pytest.mark.parametrize(
    "policy",
    [
        *map(Policy.preset, ["anthropic-clear-tools", "langchain-trim", "langchain-summarize"]),
        Policy(stages=[stages.Mask(keep=4, trigger=30_000)]),
        COMPACT.replace(rules=[Rule(kind="user", pinned=True)]),
        COMPACT.replace(recall=True),
    ],
)
def test_no_native_settings_are_offered_that_would_do_something_else(policy):
    assert all(re.search(r"\bctxviz\.", each.code) for each in snippets(policy, 200_000, CLAUDE))
