"""A policy as middleware for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import closing
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from ctxviz.dialects.langchain import call_of
from ctxviz.dialects.markers import markers_beside
from ctxviz.dialects.shapes import as_plain
from ctxviz.engine.recall import RECALL_NAME, RECALL_TOOL
from ctxviz.live.hook import Hook, HookedCall
from ctxviz.live.prompt import Prompt

_MODEL_FIELDS = ("model_name", "model", "model_id")


class LangChainMiddleware(Hook, AgentMiddleware[Any, Any]):
    """`create_agent(model, tools, middleware=[ctxviz.LangChainMiddleware(policy)])`, last in the list.

    It changes only what is sent. The agent's state keeps the whole history.
    """

    @property
    def tools(self) -> list[BaseTool]:  # type: ignore[override]
        """The recall tool has no function, since `wrap_tool_call` answers for it."""
        about, schema = RECALL_TOOL["description"], RECALL_TOOL["parameters"]
        return [StructuredTool(name=RECALL_NAME, description=about, args_schema=schema)] * self.has_recall

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with closing(self._call(request)) as call:
            sent = call.assemble(
                lambda prompt: call.text_of(handler(_for_summary(call, prompt, request)).result)
            )
            return _answered(call, request, handler(_as_sent(call, sent, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        async def ask(prompt: Prompt) -> str:
            return call.text_of((await handler(_for_summary(call, prompt, request))).result)

        with closing(self._call(request)) as call:
            sent = await call.aassemble(ask)
            return _answered(call, request, await handler(_as_sent(call, sent, request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._recalled(request) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return self._recalled(request) or await handler(request)

    def _call(self, request: ModelRequest[Any]) -> HookedCall:
        names = (getattr(request.model, field, None) for field in _MODEL_FIELDS)
        messages = [*filter(None, [request.system_message]), *request.messages]
        given = Prompt(messages, as_plain(request.tools), dialect="langchain")
        thread_id = get_config().get("configurable", {}).get("thread_id")
        settings = getattr(request.model, "model_kwargs", None) or {}
        markers = markers_beside(settings | request.model_settings)
        return self._open(
            next((name for name in names if isinstance(name, str)), ""), given, thread_id, markers
        )

    def _recalled(self, request: ToolCallRequest) -> ToolMessage | None:
        if not self.has_recall or request.tool_call["name"] != RECALL_NAME:
            return None
        tool_id = request.tool_call["id"] or ""
        answer = self._take_answer(_run_of(request.state), tool_id)
        return ToolMessage(answer, name=RECALL_NAME, tool_call_id=tool_id)


def _for_summary(call: HookedCall, prompt: Prompt, request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The reply is plain text, and LangGraph does not stream it to the user."""
    model = request.model.model_copy(update={"tags": [*(request.model.tags or ()), TAG_NOSTREAM]})
    plain = request.override(model=model, response_format=None, tool_choice=None)
    if len(prompt.messages) == 1:
        # It shares nothing with any other request, so a write to the cache would be wasted.
        plain = plain.override(tools=[], model_settings=_uncached(request.model_settings))
        if settings := getattr(model, "model_kwargs", None):
            plain = plain.override(model=model.model_copy(update={"model_kwargs": _uncached(settings)}))
    return _as_sent(call, prompt, plain)


def _uncached(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "cache_control"}


def _as_sent(call: HookedCall, sent: Prompt, request: ModelRequest[Any]) -> ModelRequest[Any]:
    messages, changed = list(sent.messages), call.changed_tools(sent)
    system = messages.pop(0) if isinstance(messages[0], SystemMessage) else None
    tools: list[BaseTool | dict[str, Any]] = [
        {"type": "function", "function": changed[tool.name]}
        if isinstance(tool, BaseTool) and tool.name in changed
        else tool
        for tool in request.tools
    ]
    return request.override(system_message=system, messages=messages, tools=tools)


def _answered(
    call: HookedCall, request: ModelRequest[Any], response: ModelResponse[Any]
) -> ModelResponse[Any]:
    replies = as_plain([message for message in response.result if isinstance(message, AIMessage)])
    call.answered(replies, call_of(replies[0]).usage if replies else None, _run_of(request.state))
    return response


def _run_of(state: Any) -> Hashable:
    """LangGraph gives each message a unique id as it enters the state."""
    messages = state["messages"]
    return messages[0].id if messages else None
