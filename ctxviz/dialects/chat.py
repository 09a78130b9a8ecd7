"""Messages with a role and content: OpenAI Chat, and Anthropic's, whose tools are content parts."""

from typing import Any

from ctxviz.dialects.content import (
    audio_block,
    content_blocks,
    marker_seconds,
    thinking_block,
    tool_call_block,
    tool_result_blocks,
    with_marker,
)
from ctxviz.dialects.decoding import Json, as_object, as_text, dig, objects_in
from ctxviz.dialects.dialect import IMAGE_REMOVED, Dialect, Outcome, joined_text, rewritten_parts, whole_ones
from ctxviz.model import Block, Kind

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_REASONING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning", "reasoning_details")
_ANTHROPIC_PARTS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class Chat(Dialect):
    name = "chat"

    def claims(self, message: Json) -> bool:
        return "role" in message and ("tool_calls" in message or "tool_call_id" in message)

    def read(self, message: Json) -> list[Block]:
        return message_blocks(message)

    def rewrite(self, message: Json, outcomes: list[Outcome]) -> Json | None:
        if message["role"] in ("tool", "function"):
            return self.rewrite_result(message, "content", outcomes)
        rewritten = dict(message)
        outcomes = _settle_calls(rewritten, _settle_reasoning(rewritten, outcomes))
        if outcomes:
            rewritten["content"] = self.rewrite_content(message.get("content"), outcomes) or None
        is_left = any(map(rewritten.get, ("content", "tool_calls", "function_call")))
        return rewritten if is_left else None

    def rewrite_content(self, content: Any, outcomes: list[Outcome]) -> str | list[Any]:
        if not isinstance(content, list):
            return joined_text(outcomes)
        parts = rewritten_parts(content, outcomes, self._rewrite_part)
        # A result that the provider made cannot be edited, so its call goes with it.
        lost = {dig(old, "tool_use_id") for old, new in zip(content, parts, strict=True) if new is None}
        lost.discard(None)
        return [part for part in parts if part is not None and dig(part, "id") not in lost]

    def rewrite_result(self, holder: Json, field: str, outcomes: list[Outcome]) -> Json | None:
        """A result's text, and those of its images that stay."""
        result, *images = outcomes
        if result.text is None:
            return None
        parts = holder.get(field) if isinstance(holder.get(field), list) else [holder.get(field)]
        kept = whole_ones([part for part in objects_in(parts) if "image" in str(part.get("type"))], images)
        if not kept:
            return holder | {field: result.text or IMAGE_REMOVED}
        return holder | {field: [self.text_part(result.text), *kept] if result.text else kept}

    def _rewrite_part(self, part: Any, outcomes: list[Outcome]) -> Any:
        text = joined_text(outcomes)
        if not isinstance(part, dict):
            return text or None
        if part.get("type") == "tool_result":
            return self.rewrite_result(part, "content", outcomes)
        if not text.strip() or outcomes[0].block.role == "tool":
            return None
        return part | {"text": text} if "text" in part else self.text_part(text)


class Anthropic(Chat):
    """Gateways mix its parts with Chat's, and their types don't clash, so both are read and written alike."""

    name = "anthropic"
    maker = "anthropic"
    has_system_field = True

    def claims(self, message: Json) -> bool:
        parts = objects_in(message.get("content"))
        return "role" in message and any(part.get("type") in _ANTHROPIC_PARTS for part in parts)


def role_problems(messages: list[Json]) -> list[str]:
    roles = dict.fromkeys(as_text(message.get("role")) for message in messages)
    unknown = (role for role in roles if role and role.lower() not in _ROLES)
    return [f"unknown role {role[:40]!r}, read as the user's" for role in unknown]


def message_blocks(message: Json) -> list[Block]:
    role, content = _ROLES.get(as_text(message.get("role")).lower(), "user"), message.get("content")
    if role == "tool":
        # The older function calling has no ids, and pairs a call with its result by name.
        tool_id = message.get("tool_call_id") or message.get("name")
        blocks = tool_result_blocks(content, tool_id, message.get("name"), message.get("is_error"))
    else:
        blocks = content_blocks(content, role)
    if len(message) > 2 or content is None:
        blocks = [*_reasoning(message), *blocks, *_spoken(message), *_tool_calls(message)]
        blocks = with_marker(blocks, marker_seconds(message))
    return blocks


def chat_messages(blocks: list[Block]) -> list[Json]:
    """One message of any dialect, written in Chat's. Of an image or a file, only its fingerprint is kept."""
    messages: list[Json] = []
    for block in blocks:
        if block.kind is Kind.TOOL_RESULT:
            messages.append({"role": "tool", "tool_call_id": block.tool_id, "content": []})
        elif not messages or messages[-1]["role"] != block.role:
            messages.append({"role": block.role, "content": []})
        message = messages[-1]
        if block.kind is Kind.TOOL_CALL:
            function = {"name": block.name, "arguments": block.text}
            message.setdefault("tool_calls", []).append({"id": block.tool_id, "function": function})
        elif block.kind is Kind.THINKING:
            message["content"].append({"type": "thinking", "thinking": block.text, "signature": block.opaque})
        elif block.kind is Kind.IMAGE:
            message["content"].append({"type": "image_url", "image_url": {"url": block.opaque}})
        elif block.text:
            message["content"].append({"type": "text", "text": block.text})
        elif block.opaque:
            message["content"].append({"type": "file", "file": {"file_id": block.opaque}})
    is_divided = len(messages) > 1 and all(message["role"] in ("tool", "user") for message in messages)
    return [_as_one(messages)] if is_divided else messages


def _as_one(messages: list[Json]) -> Json:
    """Policies count messages, so results that share one are written as its parts, as Anthropic has them."""
    parts = []
    for message in messages:
        if "tool_call_id" in message:
            parts.append(
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
            )
        else:
            parts += message["content"]
    return {"role": "user", "content": parts}


def _reasoning(message: Json) -> list[Block]:
    """Gateways keep a model's reasoning beside the content, often in several forms at once."""
    if signed := objects_in(message.get("thinking_blocks")):
        return [thinking_block(p.get("thinking"), p.get("signature") or p.get("data")) for p in signed]
    text = message.get("reasoning_content") or message.get("reasoning")
    return [thinking_block(text)] if text and isinstance(text, str) else []


def _spoken(message: Json) -> list[Block]:
    if audio := as_object(message.get("audio")):
        return [audio_block(audio.get("id") or audio, "assistant")]
    return content_blocks(message["refusal"], "assistant") if message.get("refusal") else []


def _tool_calls(message: Json) -> list[Block]:
    if old := as_object(message.get("function_call")):
        return [tool_call_block(old.get("name"), old.get("arguments"), old.get("name"))]
    blocks = []
    for call in objects_in(message.get("tool_calls")):
        function = as_object(call.get("function") or call.get("custom")) or call
        arguments = function.get("arguments", function.get("input", function.get("args")))
        block = tool_call_block(function.get("name"), arguments, call.get("id"), _signature(call))
        blocks += with_marker([block], marker_seconds(call))
    return blocks


def _signature(call: Json) -> Any:
    """Gemini's thought signature, as Google's own Chat endpoint and LiteLLM place it."""
    holder = dig(call, "extra_content", "google") or call.get("provider_specific_fields")
    return dig(holder, "thought_signature")


def _settle_reasoning(message: Json, outcomes: list[Outcome]) -> list[Outcome]:
    """Take out the reasoning beside `content` unless it stays whole. Returns the other outcomes."""
    n_beside = len(_reasoning(message))
    if not all(outcome.is_whole for outcome in outcomes[:n_beside]):
        for name in _REASONING_FIELDS:
            message.pop(name, None)
    return outcomes[n_beside:]


def _settle_calls(message: Json, outcomes: list[Outcome]) -> list[Outcome]:
    """Take out the tool calls beside `content` that do not stay. Returns the other outcomes."""
    field = next((field for field in ("function_call", "tool_calls") if message.get(field)), None)
    if field is None:
        return outcomes
    calls = [outcome for outcome in outcomes if outcome.block.kind is Kind.TOOL_CALL]
    if not any(call.is_whole for call in calls):
        del message[field]
    elif field == "tool_calls":
        message[field] = whole_ones(message[field], calls)
    return [outcome for outcome in outcomes if outcome.block.kind is not Kind.TOOL_CALL]
