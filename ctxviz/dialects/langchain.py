"""LangChain's messages, in their three spellings: `{type, data}`, the constructor form, and flat."""

from collections import defaultdict, deque
from typing import Any, Literal

from msgspec.structs import replace

from ctxviz.dialects import parts
from ctxviz.dialects.chat import Chat
from ctxviz.dialects.decoding import Json, as_count, as_list, as_object, as_text, dig, first_of, objects_in
from ctxviz.dialects.dialect import Outcome
from ctxviz.dialects.usage import any_usage, make_usage, with_details, with_reasoning, with_tier
from ctxviz.model import Block, CallDraft, Kind, Usage

_ROLES = {
    "system": "system",
    "human": "user",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
    "chat": "user",
}
_CALL_LISTS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
"""Where langchain-google-genai keeps them in `additional_kwargs`, by the id of the call."""


class LangChain(Chat):
    """Its message objects are read as their flat spelling, and handed back as objects."""

    name = "langchain"

    def claims(self, message: Json) -> bool:
        return unwrap(message) is not None

    def read(self, message: Json) -> list[Block]:
        return message_blocks(unwrap(message) or message)

    def rewrite(self, message: Json, outcomes: list[Outcome]) -> Json | None:
        key = next((key for key in ("kwargs", "data") if "content" in as_object(message.get(key))), None)
        fields = message[key] if key else message
        if outcomes[0].block.role == "tool" and (unwrap(message) or message)["role"] == "tool":
            rewritten = self.rewrite_result(fields, "content", outcomes)
        else:
            rewritten = self._rewrite_speech(fields, outcomes)
        return message | {key: rewritten} if key and rewritten else rewritten

    def say(self, text: str, role: Literal["user", "system"] = "user") -> Json:
        return {"type": "human" if role == "user" else role, "content": text}

    def hand_back(self, message: Json, original: Any) -> Any:
        return original.model_copy(update=message) if is_object(original) else message

    def hand_over(self, message: Json, example: Any) -> Any:
        if isinstance(example, dict):
            return message
        from langchain_core.messages import convert_to_messages

        return convert_to_messages([message])[0]

    def _rewrite_speech(self, fields: Json, outcomes: list[Outcome]) -> Json | None:
        """A tool call can stand in the content, in `tool_calls` and in `additional_kwargs` at once."""
        rewritten, extra = dict(fields), dict(as_object(fields.get("additional_kwargs")))
        calls = [outcome for outcome in outcomes if outcome.block.kind is Kind.TOOL_CALL]
        in_content = outcomes[bool(_reasoning(fields)) : len(outcomes) - len(_calls_beside(fields))]
        content = self.rewrite_content(fields["content"], in_content)
        if any(outcome.block.kind is Kind.THINKING and not outcome.is_whole for outcome in outcomes):
            rewritten.pop("reasoning_content", None)
            extra.pop("reasoning_content", None)
            content = content if isinstance(content, str) else list(map(_without_item_id, content))
        for holder in (rewritten, extra):
            holder |= {key: _staying(holder[key], calls) for key in _CALL_LISTS if holder.get(key)}
        if not all(call.is_whole for call in calls):
            extra.pop("function_call", None)
            if not extra.get("tool_calls"):
                extra.pop("tool_calls", None)  # It would be sent as it is, and OpenAI refuses an empty list.
        if "additional_kwargs" in fields:
            rewritten["additional_kwargs"] = extra
        is_left = content or any(call.is_whole for call in calls)
        return rewritten | {"content": content or ""} if is_left else None


def is_object(value: Any) -> bool:
    """Whether it is an instance of one of LangChain's classes. Telling so does not import LangChain."""
    return hasattr(value, "lc_id")


def object_fields(value: Any) -> Json:
    """A message's flat spelling or a tool's definition. A result's `artifact` is not for the model."""
    # Pydantic is slow to say that an attribute is missing, and a history has thousands of messages.
    if "content" not in vars(value) and hasattr(value, "tool_call_schema"):
        from langchain_core.utils.function_calling import convert_to_openai_tool

        return convert_to_openai_tool(value)
    fields: Json = value.model_dump(exclude_none=True, exclude={"artifact"})
    return fields


def unwrap(message: Any) -> Json | None:
    """The message's fields with a Chat `role`, or None if it is not LangChain's."""
    outer = as_object(message)
    kind, fields = outer.get("type"), outer.get("data", outer)
    if kind == "constructor":
        kind, fields = (as_list(outer.get("id")) or [""])[-1], outer.get("kwargs")
    if not isinstance(kind, str) or not isinstance(fields, dict) or "content" not in fields:
        return None
    role = _ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    return {**fields, "role": fields.get("role") or role} if role else None


def message_blocks(fields: Json) -> list[Block]:
    """The blocks of an unwrapped message, or of a Chat message to which LangChain has added its fields."""
    beside = {"tool_calls": _calls_beside(fields), "reasoning_content": _reasoning(fields)}
    blocks = parts.message_blocks(fields | beside)
    if signed := as_object(dig(fields, "additional_kwargs", _GEMINI_SIGNATURES)):
        blocks = [replace(block, is_signed=block.tool_id in signed) for block in blocks]
    if blocks and fields.get("status") == "error" and fields.get("role") == "tool":
        blocks[0] = replace(blocks[0], is_error=True)
    return blocks


def call_of(fields: Json) -> CallDraft:
    """What an unwrapped reply tells of the call that wrote it."""
    metadata = as_object(fields.get("response_metadata"))
    return CallDraft(
        model=as_text(first_of(metadata, "model_name", "model", "model_id")),
        usage=_usage_of(fields, metadata),
        id=as_text(metadata.get("id") or fields.get("id")),
        stop_reason=as_text(first_of(metadata, "finish_reason", "stop_reason", "stopReason")),
    )


def langchain_usage(raw: Any) -> Usage | None:
    """From `usage_metadata`, whose input count should hold the cache."""
    usage = as_object(raw)
    cache, prompt = as_object(usage.get("input_token_details")), as_count(usage.get("input_tokens"))
    tier = next((name for name in ("priority", "flex") if name in cache), "")
    by_lifetime = [as_count(cache.get(f"ephemeral_{life}_input_tokens")) for life in ("5m", "1h")]
    read = as_count(
        first_of(cache, "cache_read", f"{tier}_cache_read", "priority_cache_read", "flex_cache_read")
    )
    write = sum(filter(None, by_lifetime)) or as_count(cache.get("cache_creation"))
    # Older versions leave the cache out of the input, and some of LangChain.js count it twice in a stream.
    cached = (read or 0) + (write or 0)
    is_extra = cached > (prompt or 0)
    if is_extra and cached <= 2 * (prompt or 0) and not (read or 0) % 2 and not (write or 0) % 2:
        read, write, is_extra = read and read // 2, write and write // 2, False
    reasoning = as_count(
        first_of(as_object(usage.get("output_token_details")), "reasoning", f"{tier}_reasoning")
    )
    output = with_reasoning(
        as_count(usage.get("output_tokens")), reasoning, prompt, usage.get("total_tokens")
    )
    return make_usage(
        prompt,
        read,
        write,
        output,
        reasoning,
        cache_write_1h=by_lifetime[1],
        cache_is_extra=is_extra,
        tier=tier,
    )


def provider_usage(holder: Json) -> Usage | None:
    """The provider's own figures, where a reply or its metadata carries them."""
    usage = as_object(first_of(holder, "token_usage", "usage", "tokenUsage"))
    if "promptTokens" in usage:
        return make_usage(usage["promptTokens"], output=usage.get("completionTokens"))
    return any_usage(usage)


def _usage_of(fields: Json, metadata: Json) -> Usage | None:
    """Anthropic's and Bedrock's own figures outrank LangChain's, whose meaning varies by version."""
    own = provider_usage(metadata) or provider_usage(as_object(metadata.get("metadata")))
    usage = langchain_usage(fields.get("usage_metadata"))
    is_exact = own and (own.cache_read or own.cache_write) and "token_usage" not in metadata
    return with_tier(own if is_exact else with_details(usage, own), metadata.get("service_tier"))


def _reasoning(fields: Json) -> Any:
    return fields.get("reasoning_content") or dig(fields, "additional_kwargs", "reasoning_content")


def _calls_beside(fields: Json) -> list[Json]:
    """The tool calls that are not in the content. LangChain lists those that are a second time."""
    extra = as_object(fields.get("additional_kwargs"))
    calls = objects_in(fields.get("tool_calls")) + objects_in(fields.get("invalid_tool_calls"))
    inline = {first_of(part, "call_id", "id") for part in objects_in(fields.get("content"))} - {None}
    return [
        call if "function" in call else {**call, "arguments": first_of(call, "args", "arguments")}
        for call in calls or objects_in(extra.get("tool_calls")) or objects_in([extra.get("function_call")])
        if call.get("id") not in inline
    ]


def _staying(listed: Any, calls: list[Outcome]) -> list[Json]:
    """Calls that share an id are matched in order."""
    stays: defaultdict[str, deque[bool]] = defaultdict(deque)
    for call in calls:
        stays[call.block.tool_id].append(call.is_whole)
    return [
        call for call in objects_in(listed) if not (own := stays[as_text(call.get("id"))]) or own.popleft()
    ]


def _without_item_id(part: Any) -> Any:
    """A part from the Responses API has an id that ties it to its reasoning."""
    if as_object(part).keys().isdisjoint(("text", "call_id")):
        return part
    return {key: value for key, value in part.items() if key != "id"}
