"""What may be kept of the errors, captured traffic, and provider and MCP settings in an agent's transcript.

Agents move these parts from version to version, so they are found by name wherever they stand. Inside them
only listed fields are kept.
"""

import re
from typing import Any

from ctxviz.dialects.bodies import (
    REPLY,
    REQUEST,
    Fields,
    Rule,
    each_object,
    named,
    picked,
    reply,
    setting,
    whole,
)
from ctxviz.dialects.credentials import bare_url, with_bare_urls
from ctxviz.dialects.decoding import Json, as_text

_FOR_THE_MODEL = frozenset(
    """content input arguments args output result structured_output toolUseResult wireToolInputs toolCalls
    toolRequests attachment replacement_history state tools dynamic_tools input_schema parameters
    final_output_json_schema""".split()  # noqa: SIM905
)
"""Fields that hold what a model read or wrote, where "error" or "request" may mean anything."""
_TOOL_IDS = ("toolCallId", "call_id", "callID", "tool_use_id")
_ERROR_TYPES = ("error", "stream_error", "session.error", "model.call_failure")


def _error(value: Any) -> Any:
    """Its message stays, since the agent showed it and so does ctxviz."""
    return each_object(lambda error: picked(error, _ERROR), with_bare_urls)(value)


def _listed(fields: Fields) -> Rule:
    """A string here is a name, such as a provider's."""
    return each_object(lambda value: picked(value, fields), with_bare_urls)


def _servers(value: Any) -> Any:
    """A list of servers, or an object of them by name."""
    if isinstance(value, dict):
        return {name: _SERVER(server) if isinstance(server, dict) else {} for name, server in value.items()}
    return _SERVER(value)


_ADDRESS = named("url baseUrl baseURL base_url", bare_url)
_ERROR = (
    named("message formatted stack content text error cause data connection additional_details", _error)
    | named("name type code status statusCode errorType errorCode errorMessage providerID model", _error)
    | named("id timestamp sessionID parentId agentId parentToolCallId request_id requestID", setting)
    | named("isRetryable isNetworkDown isSSLError retries rateLimits", setting)
    | named("codex_error_info")
    | named("url path", bare_url)
)
_SERVER = _listed(_ADDRESS | named("name type status source enabled", setting))
_PROVIDER = _listed(
    REQUEST
    | _ADDRESS
    | named("id name provider providerID modelID variant api wire_api contextWindow", setting)
)


def _exchange(body: Fields) -> Rule:
    """A bare body, or one inside an HTTP envelope."""
    inner = each_object(lambda value: picked(value, body))
    return _listed(body | _ADDRESS | named("method status statusCode", setting) | {"body": inner})


_PARTS = (
    named("error errors cause errorMessage errorDetails finalError", _error)
    | named("request requestBody request_body requestBodyValues", _exchange(REQUEST))
    | {"response": _exchange(REPLY)}
    | named("responseBody response_body", reply)
    | named("headers requestHeaders responseHeaders http_headers env", lambda _: {})
    | named("mcp mcpServers mcp_servers servers", _servers)
    | named("model provider model_provider providerConfig providerOptions config", _PROVIDER)
    | named("providers model_providers", _servers)
    | named("baseUrl baseURL base_url repository_url", bare_url)
)
_NAMES_OF_TEXT = ("model", "provider", "model_provider")
"""Nearly every record has one of these as a plain string, which is no reason to parse it."""
PARTS_HINT = '"(?:(?:{})"|(?:{})"\\s*:\\s*[{{[])'.format(
    "|".join(map(re.escape, [*(_PARTS.keys() - _NAMES_OF_TEXT), *_ERROR_TYPES, "isApiErrorMessage"])),
    "|".join(_NAMES_OF_TEXT),
)
"""`transcript` is sure to keep all of a record that this pattern is not found in."""


def transcript(value: Any) -> Any:
    if isinstance(value, list):
        return [transcript(item) for item in value]
    if not isinstance(value, dict) or _is_for_the_model(value):
        return value
    if value.get("type") in _ERROR_TYPES:
        return _error(value)
    kept = {name: _rule_of(name)(field) if field else field for name, field in value.items()}
    if value.get("isApiErrorMessage") and isinstance(message := kept.get("message"), dict):
        kept["message"] = {k: _error(field) if k == "content" else field for k, field in message.items()}
    return kept


def _rule_of(name: str) -> Rule:
    return whole if name in _FOR_THE_MODEL else _PARTS.get(name, transcript)


def _is_for_the_model(value: Json) -> bool:
    """A tool's call or result, or one of Codex's prompt items."""
    kind = as_text(value.get("type"))
    return "tool" in kind or kind == "response_item" or any(name in value for name in _TOOL_IDS)
