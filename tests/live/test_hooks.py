"""Each framework's own agent loop under a policy, against the strict local provider."""

import asyncio
import json
import re
import sys

import agents
import langsmith
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import (
    BinaryImage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

import ctxviz
from ctxviz import Policy, stages
from ctxviz.dialects.shapes import DIALECTS, as_plain
from ctxviz.engine.recall import RECALL_NAME
from ctxviz.engine.window import PLACEHOLDER
from tests.live.frameworks import FRAMEWORKS, LOOP, LangChain, OpenAIAgents, PydanticAI
from tests.provider import Reply

MASK = Policy(window=20_000, stages=[stages.Mask(keep=1)])
RECALL = MASK.replace(recall=True)
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda kind: kind.__name__)


@pytest.fixture(autouse=True)
def no_tracing():
    with langsmith.tracing_context(enabled=False):
        yield


def reads(*paths, thinking=0):
    return [Reply(calls=[("read", {"path": path})], thinking=thinking) for path in paths]


def sent(provider, number=-1):
    return json.dumps(provider.served[number].body)


@each_framework
def test_the_exported_line_runs_its_policy_and_logs_the_bill(framework, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = Policy.preset("batched", window=40_000)
    policy.save("policy.toml")
    provider.reset(reads(*(f"f{number}" for number in range(7))))
    history = framework(provider, log="run.jsonl").run("Audit.")

    assert "secret_f0" in str(history) and "secret_f0" not in sent(provider)
    assert any(each.read for each in provider.served)
    [thread] = ctxviz.load("run.jsonl").threads
    assert Policy.from_toml(thread.policy) == policy
    logged = [(call.usage.prompt, call.usage.cache_read) for call in thread.calls]
    assert logged == [(each.prompt, each.read) for each in provider.served]


@each_framework
def test_summaries_tool_stubs_and_reminders_reach_the_provider(framework, provider):
    async def summarize(text):
        return "All is well so far."

    shaping = [stages.Progressive(), stages.Summarise(keep_turns=0, keep_messages=2, trigger_fill=0.3)]
    policy = Policy(window=20_000, stages=[*shaping, stages.Sandwich(instruction="Be exact.")])
    provider.reset(reads("a", "b", "c", "d", thinking=20))
    framework(provider, policy, summarize=summarize).run("Audit.")
    assert "All is well so far." in sent(provider) and "secret_a" not in sent(provider)
    assert sent(provider).count("Be exact.") == 2


@pytest.mark.parametrize("framework", [LangChain, PydanticAI])
def test_claudes_cache_is_read_though_a_reminder_ends_each_prompt(framework, provider):
    provider.reset(reads("a", "b", "c"))
    framework(provider, Policy(stages=[stages.Sandwich(instruction="Be exact.")])).run("Audit.")
    assert provider.served[-1].read > 0.95 * provider.served[-2].prompt


@pytest.mark.parametrize("settings", [{"cache": "1h"}, {"cache": True}, {"anthropic_cache": "1h"}])
def test_pydantic_ais_own_caching_goes_with_the_hooks_markers(settings, provider):
    provider.reset(reads("a", "b"))
    LOOP.run(PydanticAI(provider, MASK.replace(stages=())).agent.run("Audit.", model_settings=settings))
    assert provider.served[-1].read == provider.served[-2].prompt


def test_pydantic_ais_instructions_stay_cached_and_its_log_has_as_many_messages(provider, tmp_path):
    policy = Policy(pin_task=False, stages=[stages.Summarise(keep_turns=0, keep_messages=4)])
    pairs = [Reply(calls=[("read", {"path": f"{n}{half}"}) for half in "ab"]) for n in range(4)]
    provider.reset([Reply("Ready."), *pairs])
    agent = PydanticAI(provider, policy, {"system": "Audit well. " * 500}, log=tmp_path / "run.jsonl")
    agent.run("Go on.", agent.run("Audit."))
    assert "<summary>" in sent(provider) and all(each.read for each in provider.served[1:])
    [thread] = ctxviz.load(tmp_path / "run.jsonl").threads
    results = [span for span in thread.spans if span.block.kind.label == "tool_result"]
    assert (len(results), len({span.message for span in results})) == (8, 4)


def test_langchain_writes_no_lone_summary_request_to_the_cache(provider):
    script = iter(reads("a", "b", "c"))
    provider.reset(
        lambda body: Reply("Gist.") if "Summarise all" in str(body) else next(script, Reply("Done."))
    )
    policy = Policy(window=20_000, stages=[stages.Summarise(keep_turns=0, keep_messages=2, trigger_fill=0.3)])
    LangChain(provider, policy, summarize="model").run("Audit.")
    assert {each.written for each in provider.served if "Summarise all" in str(each.body)} == {0}


def recalling(body):
    """Reads two files named after the user's word, then fetches the first by id and searches for any code."""
    text = json.dumps(body)
    word, n_results = re.search(r"Audit (\w+)", text)[1], len(re.findall('tool_result|call_output"', text))
    if n_results < 2:
        return reads(f"{word}{n_results}")[0]
    if n_results > 2:
        return Reply("Done.")
    by_id = {"id": re.search(r" id (\w{10})", text)[1]}
    return Reply(calls=[(RECALL_NAME, by_id), (RECALL_NAME, {"query": "code"})])


@each_framework
@pytest.mark.parametrize("streams", [False, True])
def test_conversations_at_once_each_recall_their_own_text(framework, streams, provider, tmp_path):
    async def both():
        talks = (agent.talk(f"Audit {word}", streams=streams) for word in ("north", "south"))
        return await asyncio.gather(*talks)

    provider.reset(recalling)
    agent = framework(provider, RECALL, log=tmp_path / "run.jsonl")
    north, south = map(str, LOOP.run(both()))
    assert north.count("secret_north0") == south.count("secret_south0") == 3
    assert "south" not in north and "north" not in south
    assert [tool["name"] for tool in provider.served[0].body["tools"]].count(RECALL_NAME) == 1
    assert [len(thread.calls) for thread in ctxviz.load(tmp_path / "run.jsonl").threads] == [4, 4]


@each_framework
def test_a_later_turn_goes_on_but_cannot_recall_what_was_removed(framework, provider, tmp_path):
    search = [Reply(calls=[(RECALL_NAME, {"query": "code"})]), Reply("Done.")]
    provider.reset([*reads("a", "b", "c"), Reply("Done."), *search, *search])
    agent = framework(provider, RECALL, log=tmp_path / "run.jsonl")
    history = agent.run("Audit.")
    agent.run("Again.", history)
    assert "secret_a" in sent(provider)
    assert [len(thread.calls) for thread in ctxviz.load(tmp_path / "run.jsonl").threads] == [6]
    agent.run("Again.", [history[0], *history[3:]])
    assert "secret_b" in sent(provider) and "secret_a" not in sent(provider)


@each_framework
def test_the_same_question_twice_is_recorded_as_two_conversations(framework, provider, tmp_path):
    provider.reset([*reads("a"), Reply("Done."), *reads("b")])
    agent = framework(provider, None, log=tmp_path / "run.jsonl")
    agent.run("Audit."), agent.run("Audit.")
    assert "secret_a" not in sent(provider)
    assert [len(thread.calls) for thread in ctxviz.load(tmp_path / "run.jsonl").threads] == [2, 2]


def test_langchain_without_asyncio_and_with_a_checkpointer(provider):
    provider.reset(recalling)
    agent = LangChain(provider, RECALL).agent
    agent.checkpointer = InMemorySaver()
    state = agent.invoke({"messages": ["Audit west"]}, {"configurable": {"thread_id": "1"}})
    assert state["messages"][-3].content.startswith("The code of west0 is secret_west0.")


def test_a_system_prompt_that_changes_and_a_failed_call_start_no_new_conversation(provider, tmp_path):
    @dynamic_prompt
    def count(request):
        return f"You have seen {len(request.state['messages'])} messages."

    @wrap_model_call
    def retry(request, handler):
        with pytest.raises(Exception, match="unknown model"):
            handler(request.override(model=request.model.model_copy(update={"model": "claude-none"})))
        return handler(request)

    provider.reset(reads("a", "b"))
    names = LangChain.names(None, provider)
    hook = ctxviz.LangChainMiddleware(MASK, log=tmp_path / "run.jsonl", model=LangChain.model)
    create_agent(names["model"], names["tools"], middleware=[count, retry, hook]).invoke(
        {"messages": ["Audit."]}
    )
    assert "seen 5 messages" in sent(provider)
    assert [len(thread.calls) for thread in ctxviz.load(tmp_path / "run.jsonl").threads] == [3]


def test_the_agents_sdk_is_refused_where_the_server_holds_the_history(provider):
    agent = OpenAIAgents(provider, MASK).agent
    with pytest.raises(ctxviz.CtxvizError, match="whole history"):
        LOOP.run(agents.Runner.run(agent, "Audit.", previous_response_id="resp_1"))
    with pytest.raises(ctxviz.CtxvizError, match="already"):
        ctxviz.OpenAIAgentsHook(MASK).attach(agent)


def test_the_agents_sdk_stops_a_run_whose_config_bypasses_the_hook_and_keeps_the_agents_own_hooks(provider):
    class Counting(agents.AgentHooks):
        async def on_start(self, *_):
            events.append("start")

        async def on_llm_end(self, *_):
            events.append("reply")

    events, model = [], OpenAIAgents(provider, None).agent.model._inner
    agent = ctxviz.OpenAIAgentsHook(MASK).attach(agents.Agent("auditor", model=model, hooks=Counting()))
    LOOP.run(agents.Runner.run(agent, "Hi."))
    assert events == ["start", "reply"]
    with pytest.raises(ctxviz.CtxvizError, match="RunConfig"):
        LOOP.run(agents.Runner.run(agent, "Hi.", run_config=agents.RunConfig(model=model)))


def test_langchain_does_not_stream_a_summary_to_the_user(provider):
    script = iter(reads("a", "b", "c"))
    provider.reset(
        lambda body: Reply("Gist.") if "Summarise all" in str(body) else next(script, Reply("Done."))
    )
    policy = Policy(window=20_000, stages=[stages.Summarise(keep_turns=0, keep_messages=2, trigger_fill=0.3)])
    events = LangChain(provider, policy, summarize="model").agent.stream(
        {"messages": ["Audit."]}, stream_mode="messages"
    )
    shown = "".join(message.text for message, _ in events)
    assert "Done." in shown and "Gist." not in shown and "Gist." in sent(provider)


def test_the_agents_sdk_finds_a_named_model_and_keeps_its_settings(provider):
    client = OpenAIAgents(provider, None).agent.model._inner._client
    models = agents.OpenAIProvider(openai_client=client)
    plain, hooked = (agents.Agent("auditor", model="gpt-5.2") for _ in range(2))
    ctxviz.OpenAIAgentsHook(MASK).attach(hooked, models)
    for agent in (plain, hooked):
        LOOP.run(agents.Runner.run(agent, "Hi.", run_config=agents.RunConfig(model_provider=models)))
    first, second = ({**each.body, "prompt_cache_key": ""} for each in provider.served)
    assert first == second


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "ctxviz.live.openai_agents", raising=False)
    monkeypatch.setitem(sys.modules, "agents", None)
    with pytest.raises(ImportError, match=r"\[openai-agents\]"):
        _ = ctxviz.OpenAIAgentsHook


def test_a_bare_assembler_takes_and_returns_pydantic_ais_objects():
    picture = BinaryImage(b"\x89PNG" + bytes(range(256)) * 200, media_type="image/png")
    history = [ModelRequest([SystemPromptPart("Be exact."), UserPromptPart(["Audit.", picture])])]
    for number in range(3):
        call = ToolCallPart("read", {"path": "a"}, f"c{number}")
        result = ToolReturnPart("read", [f"page_{number} " * 99, picture], f"c{number}")
        history += [ModelResponse([ThinkingPart("Hm.", signature="s"), call]), ModelRequest([result])]
    prompt = ctxviz.Assembler(MASK, "gpt-4o").step(history)
    assert prompt.dialect == "pydantic-ai" and prompt.tokens < 5000
    assert prompt.messages[0] is history[0] and prompt.messages[-1] is history[-1]
    assert prompt.messages[2].parts[0].content == PLACEHOLDER.text
    assert DIALECTS["pydantic-ai"].problems(as_plain(prompt.messages)) == []
