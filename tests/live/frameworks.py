"""An agent with one tool in each framework, which talks to the local provider through its real client.

Each is made by the line that the Export view shows, with the hook's arguments in place of "policy.toml".
"""

import asyncio

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool as langchain_tool
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import ctxviz
from ctxviz.engine.exports import snippets

agents.set_trace_processors([])
agents.set_tracing_disabled(True)
pydantic_ai.Agent.instrument_all(False)

LOOP = asyncio.Runner()
"""One for all runs, since a client stays bound to the loop that it first ran on."""
CLAUDE = "claude-sonnet-4-6"
SYSTEM = "You audit the books. " * 20


def read(path: str) -> str:
    """Read a file. It has many careful options, which this sentence tells of at some length."""
    return f"The code of {path} is secret_{path}.\n" + f"{path} total = total + price * quantity\n" * 300


class Framework:
    title: str
    model = CLAUDE

    def __init__(self, provider, policy="policy.toml", options=(), **settings):
        """`options` are those of `names`, and `settings` the hook's."""
        [code] = [each.code for each in snippets(ctxviz.Policy(), 1, "") if each.title == self.title]
        names = {
            "ctxviz": ctxviz,
            "policy": policy,
            "settings": settings,
            **self.names(provider, **dict(options)),
        }
        exec(code.replace('"policy.toml"', "policy, **settings"), names)
        self.agent = names["agent"]

    def run(self, text, history=(), **options):
        return LOOP.run(self.talk(text, history, **options))


class LangChain(Framework):
    title = "LangChain"

    def names(self, provider, system=SYSTEM, tool=read, caches=True):
        def with_system(*arguments, **named):
            return create_agent(*arguments, system_prompt=system, **named)

        # An hour, which the assembler's own markers have to follow.
        caching = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if caches else {}
        model = ChatAnthropic(
            model=CLAUDE, base_url=provider.url, api_key="unused", max_retries=0, model_kwargs=caching
        )
        return {"create_agent": with_system, "model": model, "tools": [langchain_tool(tool)]}

    async def talk(self, text, history=(), streams=False):
        """Returns the whole history."""
        state = {"messages": [*history, {"role": "user", "content": text}]}
        if streams:
            events = self.agent.astream(state, stream_mode=["messages", "values"])
            return [value async for mode, value in events if mode == "values"][-1]["messages"]
        return (await self.agent.ainvoke(state))["messages"]


class OpenAIAgents(Framework):
    title, model = "OpenAI Agents SDK", "gpt-5.2"

    def names(self, provider, system=SYSTEM, tool=read, caches=True):
        client = openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="unused", max_retries=0)
        model, tools = agents.OpenAIResponsesModel(self.model, client), [agents.function_tool(tool)]
        return {"agent": agents.Agent("auditor", instructions=system, model=model, tools=tools)}

    async def talk(self, text, history=(), streams=False):
        items = [*history, {"role": "user", "content": text}]
        if not streams:
            return (await agents.Runner.run(self.agent, items, max_turns=99)).to_input_list()
        result = agents.Runner.run_streamed(self.agent, items, max_turns=99)
        async for _ in result.stream_events():
            pass
        return result.to_input_list()


class PydanticAI(Framework):
    title = "Pydantic AI"

    def names(self, provider, system=SYSTEM, tool=read, caches=True):
        def with_system(*arguments, **named):
            return pydantic_ai.Agent(*arguments, instructions=system, **named)

        client = anthropic.AsyncAnthropic(base_url=provider.url, api_key="unused", max_retries=0)
        model = AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client))
        return {"Agent": with_system, "model": model, "tools": [tool]}

    async def talk(self, text, history=(), streams=False):
        async def consume(_, events):
            async for _ in events:
                pass

        handler = consume if streams else None
        result = await self.agent.run(text, message_history=list(history), event_stream_handler=handler)
        return result.all_messages()


FRAMEWORKS = [LangChain, OpenAIAgents, PydanticAI]
