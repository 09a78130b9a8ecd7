"""A policy as a capability of a Pydantic AI agent."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic_ai import FunctionToolset, RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters

from ctxviz.dialects.decoding import Json, as_object
from ctxviz.dialects.pydantic_ai import message_object, pydantic_usage
from ctxviz.engine.recall import RECALL_NAME, RECALL_TOOL
from ctxviz.live.hook import Hook, HookedCall
from ctxviz.live.prompt import Prompt


class PydanticAICapability(Hook, AbstractCapability[Any]):
    """`Agent(model, capabilities=[ctxviz.PydanticAICapability(policy)])`, last in the list.

    It changes only what is sent. `all_messages()` keeps the whole history.
    """

    @cached_property
    def _calls(self) -> dict[str | None, HookedCall]:
        """The requests under way, by the id of their run."""
        return {}

    def get_toolset(self) -> FunctionToolset[Any] | None:
        async def recall(ctx: RunContext[Any], /, **_: Any) -> str:
            return self._take_answer(ctx.conversation_id, ctx.tool_call_id or "")

        about, schema = RECALL_TOOL["description"], RECALL_TOOL["parameters"]
        tool = Tool.from_schema(recall, RECALL_NAME, about, schema, takes_ctx=True)
        return FunctionToolset([tool]) if self.has_recall else None

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        try:
            return await handler(request_context)
        finally:
            self._close_call(ctx)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._close_call(ctx)  # An attempt that failed is followed by another.
        parameters = request_context.model_request_parameters
        # As JSON, since a tool may return whatever Pydantic can write.
        plain = ModelMessagesTypeAdapter.dump_python(request_context.messages, mode="json")
        instructions = "\n\n".join(part.content for part in parameters.instruction_parts or ())
        tools = [*parameters.declared_function_tools, *parameters.output_tools]
        given = Prompt(plain, list(map(_definition, tools)), instructions, dialect="pydantic-ai")
        caching = _own_caching(request_context)
        call = self._open(request_context.model.model_name, given, ctx.conversation_id, _markers(caching))
        settings: Any = request_context.model_settings or {}
        if call.claude_markers and not caching:
            # No message can mark the end of the instructions, which outlast every trim.
            settings = settings | {"cache": {"retention": call.claude_markers, "messages": False}}
        self._calls[ctx.run_id] = call
        originals = dict(zip(map(id, plain), request_context.messages, strict=True))

        def objects(prompt: Prompt) -> list[ModelMessage]:
            return [originals.get(id(message)) or message_object(message) for message in prompt.messages]

        async def ask(prompt: Prompt) -> str:
            as_text = replace(parameters, output_mode="text", output_object=None, allow_text_output=True)
            asked = _as_sent(call, prompt, as_text if prompt.tools else ModelRequestParameters())
            # A lone message shares nothing with any other request, so a write to the cache would be wasted.
            uncached = {
                name: False for name, value in caching.items() if value is True or value in ("5m", "1h")
            }
            own = settings | uncached | {"cache": False} if len(prompt.messages) == 1 else settings
            reply = await request_context.model.request(objects(prompt), own, asked)
            return reply.text or ""

        sent = await call.aassemble(ask)
        return replace(
            request_context,
            messages=objects(sent),
            model_settings=settings,
            model_request_parameters=_as_sent(call, sent, parameters),
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if call := self._calls.pop(ctx.run_id, None):
            reply = ModelMessagesTypeAdapter.dump_python([response], mode="json")
            call.answered(reply, pydantic_usage(reply[0]["usage"]), ctx.conversation_id)
        return response

    def _close_call(self, ctx: RunContext[Any]) -> None:
        if call := self._calls.pop(ctx.run_id, None):
            call.close()


def _own_caching(request: ModelRequestContext) -> Json:
    settings: Json = {**(request.model.settings or {}), **(request.model_settings or {})}
    return {name: value for name, value in settings.items() if "cache" in name}


def _markers(caching: Json) -> str:
    """Claude refuses the agent's own markers of an hour after ours of five minutes."""
    lifetimes = (as_object(value).get("retention", value) for value in caching.values())
    return "1h" if "1h" in lifetimes else "5m"


def _definition(tool: ToolDefinition) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
    return {"type": "function", "function": function | ({"strict": True} if tool.strict else {})}


def _as_sent(call: HookedCall, sent: Prompt, parameters: ModelRequestParameters) -> ModelRequestParameters:
    changed = call.changed_tools(sent)
    tools = [
        replace(tool, description=new["description"], parameters_json_schema=new["parameters"])
        if (new := changed.get(tool.name))
        else tool
        for tool in parameters.function_tools
    ]
    is_same = sent.system == call.given.system
    instructions = (
        parameters.instruction_parts if is_same else [InstructionPart(sent.system)] * bool(sent.system)
    )
    return replace(parameters, function_tools=tools, instruction_parts=instructions)
