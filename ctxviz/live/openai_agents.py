"""A policy around the model of an agent of the OpenAI Agents SDK."""

from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import cached_property
from inspect import signature
from typing import Any, TypeVar
from weakref import WeakSet

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    ItemHelpers,
    Model,
    ModelProvider,
    ModelResponse,
    MultiProvider,
    Tool,
    get_current_trace,
)
from agents.tool_context import ToolContext

from ctxviz.dialects.decoding import Json
from ctxviz.dialects.shapes import as_plain
from ctxviz.dialects.usage import openai_usage
from ctxviz.engine.recall import RECALL_NAME, RECALL_TOOL
from ctxviz.live.hook import Hook, HookedCall
from ctxviz.live.prompt import Prompt
from ctxviz.model import CtxvizError

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

_PARAMETERS = list(signature(Model.get_response).parameters)[1:]


class OpenAIAgentsHook(Hook):
    """`ctxviz.OpenAIAgentsHook(policy).attach(agent)`, for each agent that is to run under the policy.

    It changes only what is sent. The result and the session keep the whole history.
    """

    def attach(self, agent: AnyAgent, provider: ModelProvider | None = None) -> AnyAgent:
        """Wrap the agent's model, in place so that handoffs to it stay valid. Returns the agent.

        `provider` finds a model that the agent only names. The default is the SDK's.
        """
        if isinstance(agent.model, _HookedModel):
            raise CtxvizError(f"agent {agent.name!r} already has a ctxviz hook")
        # The SDK drops a named model's default settings once it is an object, unless they are set anew.
        agent.model_settings = replace(agent.model_settings)
        agent.model = _HookedModel(self, agent.model, provider or MultiProvider())
        agent.hooks = _BypassGuard(agent.hooks)
        if self.has_recall:
            about, schema = RECALL_TOOL["description"], RECALL_TOOL["parameters"]
            tool = FunctionTool(RECALL_NAME, about, schema, self._recall, strict_json_schema=False)
            agent.tools = [*agent.tools, tool]
        return agent

    async def _recall(self, context: ToolContext[Any], arguments: str) -> str:
        return self._take_answer(_current_run(), context.tool_call_id)


class _HookedModel(Model):
    def __init__(self, hook: Hook, model: Model | str | None, provider: ModelProvider) -> None:
        self._hook, self._given, self._provider = hook, model, provider
        self.runs: WeakSet[Hashable] = WeakSet()
        """Those that have called it."""

    @cached_property
    def _inner(self) -> Model:
        """Found on first use, since a provider's client needs its key."""
        return self._given if isinstance(self._given, Model) else self._provider.get_model(self._given)

    @property
    def model(self) -> str:
        return str(getattr(self._inner, "model", ""))

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        request = dict(zip(_PARAMETERS, arguments, strict=False)) | named
        with closing(self._call(request)) as call:
            response = await self._inner.get_response(**await self._assembled(call, request))
            _answered(call, response.output, response.usage)
            return response

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[Any]:
        request = dict(zip(_PARAMETERS, arguments, strict=False)) | named
        with closing(self._call(request)) as call:
            async for event in self._inner.stream_response(**await self._assembled(call, request)):
                if event.type == "response.completed":
                    _answered(call, event.response.output, event.response.usage)
                yield event

    def get_retry_advice(self, request: Any) -> Any:
        return self._inner.get_retry_advice(request)

    def get_live_input_mode(self) -> Any:
        return self._inner.get_live_input_mode()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._inner._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self._inner.close()

    async def _assembled(self, call: HookedCall, request: Json) -> Json:
        async def ask(prompt: Prompt) -> str:
            settings = replace(request["model_settings"], tool_choice=None)
            plain = request | {"output_schema": None, "model_settings": settings}
            plain |= {} if prompt.tools else {"tools": [], "handoffs": []}
            return call.text_of((await self._inner.get_response(**_as_sent(call, prompt, plain))).output)

        return _as_sent(call, await call.aassemble(ask), request)

    def _call(self, request: Json) -> HookedCall:
        if request.get("previous_response_id") or request.get("conversation_id"):
            raise CtxvizError(
                "a ctxviz hook needs the whole history, which the server holds under previous_response_id "
                "or conversation_id: use a session or `to_input_list()` instead"
            )
        self.runs.update(filter(None, [_current_run()]))
        tools = [_definition(tool) for tool in (*request["tools"], *request["handoffs"])]
        items, system = ItemHelpers.input_to_new_input_list(request["input"]), request["system_instructions"]
        return self._hook._open(self.model, Prompt(items, tools, system or "", dialect="responses"))


class _BypassGuard(AgentHooks[Any]):
    """Stops a run in which another model answered for the hooked one. The SDK shows that no sooner."""

    def __init__(self, own: Any) -> None:
        self._own = own or AgentHooks()

    def __getattribute__(self, name: str) -> Any:
        """Every other event goes straight to the agent's own hooks."""
        if name.startswith("on_") and name != "on_llm_end":
            return getattr(self._own, name)
        return super().__getattribute__(name)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if isinstance(agent.model, _HookedModel) and (run := _current_run()) and run not in agent.model.runs:
            raise CtxvizError(
                f"RunConfig(model=...) replaced the model of agent {agent.name!r}, and the ctxviz hook with "
                "it: set the model on the agent before you attach the hook"
            )
        await self._own.on_llm_end(context, agent, response)


def _as_sent(call: HookedCall, sent: Prompt, request: Json) -> Json:
    changed, tools = call.changed_tools(sent), list(request["tools"])
    for place, tool in enumerate(tools):
        if isinstance(tool, FunctionTool) and (new := changed.get(tool.name)):
            tool = tools[place] = copy(tool)
            tool.description, tool.params_json_schema = new["description"], new["parameters"]
    return request | {"system_instructions": sent.system or None, "input": sent.messages, "tools": tools}


def _answered(call: HookedCall, output: Sequence[Any], usage: Any) -> None:
    call.answered(output, openai_usage(as_plain(usage)), _current_run())


def _current_run() -> Hashable:
    """Each run has a trace object, even while tracing is off."""
    return get_current_trace()


def _definition(tool: Tool | Handoff[Any, Any]) -> Json:
    """Of a tool that the provider runs, only the name is known."""
    if isinstance(tool, Handoff):
        name, about, schema = tool.tool_name, tool.tool_description, tool.input_json_schema
    elif isinstance(tool, FunctionTool):
        name, about, schema = tool.name, tool.description, tool.params_json_schema
    else:
        return {"type": tool.name}
    function = {"name": name, "description": about, "parameters": schema, "strict": tool.strict_json_schema}
    return {"type": "function", **function}
