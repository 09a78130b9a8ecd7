"""Content parts. Their type names don't clash between providers, so one table serves all of them."""

import re
from collections.abc import Callable
from sys import intern
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from ctxviz.dialects.credentials import ATTACHMENTS, bare_tool, with_bare_links
from ctxviz.dialects.decoding import Json, as_object, as_text
from ctxviz.dialects.images import pixel_size
from ctxviz.dialects.markup import text_blocks
from ctxviz.model import Block, Kind

BREAKPOINT_SECONDS = 1800
"""How long OpenAI keeps a cache breakpoint unless the request says otherwise."""

_BASE64 = re.compile(r'[",][A-Za-z0-9+/]{512}')


_PartReader = Callable[[Json, str], list[Block]]


def fingerprint(data: Any) -> str:
    """A short name for content that is sent but cannot be read."""
    text = as_text(data)
    return f"{len(text)}:{crc32(text.encode(errors='replace')):x}" if text else ""


def image_block(data: Any, role: str, detail: Any = "") -> Block:
    """An image from base64, a data URL or any other reference."""
    text = as_text(data)
    return Block(
        Kind.IMAGE, role=role, opaque=fingerprint(text), pixels=pixel_size(text), detail=as_text(detail)
    )


def thinking_block(text: Any, hidden: Any = None) -> Block:
    """Reasoning. `hidden` is the signature or ciphertext that stands for text that is not shown."""
    return Block(Kind.THINKING, as_text(text), "assistant", opaque=fingerprint(hidden))


def tool_call_block(name: Any, arguments: Any, tool_id: Any, signature: Any = None) -> Block:
    return Block(
        Kind.TOOL_CALL,
        as_text(arguments),
        "assistant",
        intern(as_text(name)),
        as_text(tool_id),
        is_signed=bool(signature),
    )


def tool_result_blocks(content: Any, tool_id: Any, name: Any = "", is_error: Any = False) -> list[Block]:
    """One block for all of a result's text and files, then one for each image."""
    about = ("tool", as_text(name), as_text(tool_id), is_error is True)
    if isinstance(content, str):
        return [Block(Kind.TOOL_RESULT, content, *about)]
    parts = [content] if isinstance(content, dict) else content
    if not isinstance(parts, list) or not any(_reader_of(part) for part in parts):
        return [Block(Kind.TOOL_RESULT, "" if content == [] else as_text(content), *about)]
    inner = content_blocks(parts, "tool")
    images = [block for block in inner if block.kind is Kind.IMAGE]
    others = [block for block in inner if block.kind is not Kind.IMAGE]
    text = "\n".join([block.text for block in others if block.text])
    opaque = " ".join([block.opaque for block in others if block.opaque])
    result = Block(Kind.TOOL_RESULT, text, *about, opaque=opaque)
    blocks = [result, *(replace(image, tool_id=result.tool_id, name=result.name, part=0) for image in images)]
    return with_marker(blocks, max((block.cache_seconds for block in inner), default=0))


def file_block(data: Any, role: str, name: Any = "") -> Block:
    """A PDF or another attachment, whose size in tokens its bytes do not tell."""
    return Block(Kind.DOCUMENT, role=role, name=as_text(name) or "file", opaque=fingerprint(data) or "file")


def audio_block(data: Any, role: str) -> Block:
    kind = Kind.ASSISTANT if role == "assistant" else Kind.USER
    return Block(kind, role=role, name="audio", opaque=fingerprint(data))


def tool_reference(name: Any) -> str:
    """What stands in a text where the provider puts a deferred tool's definition."""
    return as_text({"type": "tool_reference", "tool_name": name})


def tool_definition_block(tool: Any) -> Block:
    """A definition in any provider's shape: the JSON that was sent, less its cache marker and credentials."""
    fields = as_object(tool)
    name = fields.get("name") or as_object(fields.get("function")).get("name") or fields.get("type")
    name = as_object(fields.get("custom") or fields.get("toolSpec")).get("name") or name
    sent = _unmarked(bare_tool(fields)) or tool
    return Block(
        Kind.TOOL_DEFINITION, as_text(sent), "system", as_text(name), cache_seconds=marker_seconds(fields)
    )


def marker_seconds(holder: Json) -> int:
    """The lifetime of the cache marker on a part, message or tool; 0 if it has none."""
    if marker := holder.get("cache_control"):
        return 3600 if as_object(marker).get("ttl") == "1h" else 300
    return BREAKPOINT_SECONDS if holder.get("prompt_cache_breakpoint") else 0


def with_marker(blocks: list[Block], seconds: int) -> list[Block]:
    """With a cache marker of that lifetime on the last block, unless `seconds` is 0."""
    return [*blocks[:-1], replace(blocks[-1], cache_seconds=seconds)] if blocks and seconds else blocks


def as_part(blocks: list[Block], number: int) -> list[Block]:
    """The blocks that were made from one part of a message, numbered as that part."""
    return [block if block.part == number else replace(block, part=number) for block in blocks]


def content_blocks(content: Any, role: str) -> list[Block]:
    """The blocks of a message's `content`: a string, or a list of typed parts."""
    if not isinstance(content, list):
        return content_blocks([content], role) if _reader_of(content) else text_blocks(as_text(content), role)
    blocks: list[Block] = []
    for number, part in enumerate(content):
        if isinstance(part, dict):
            kind = as_text(part.get("type"))
            read = _PARTS.get(kind) or _reader_of(part) or (_text if part.keys() == {"text"} else _unknown)
            made = read(with_bare_links(part) if kind in ATTACHMENTS else part, role)
            if seconds := marker_seconds(part):
                made = with_marker(made, seconds)
        else:
            made = text_blocks(as_text(part), role)
        blocks += made if len(made) == 1 and made[0].part == number else as_part(made, number)
    return blocks


def _unmarked(holder: Json) -> Json:
    return {k: value for k, value in holder.items() if k not in ("cache_control", "prompt_cache_breakpoint")}


def _text(part: Json, role: str) -> list[Block]:
    return text_blocks(as_text(part.get("text")), role)


def _image(part: Json, role: str) -> list[Block]:
    source = part.get("source") or part.get("image_url") or part.get("image") or _unmarked(part)
    fields = as_object(source)
    data = fields.get("data") or fields.get("url") or source
    return [image_block(data, role, fields.get("detail") or part.get("detail"))]


def _file(part: Json, role: str) -> list[Block]:
    fields = as_object(part.get("file")) or _unmarked(part)
    return [file_block(fields, role, fields.get("filename") or fields.get("file_url"))]


def _document(part: Json, role: str) -> list[Block]:
    source, title = as_object(part.get("source")), part.get("title")
    if source.get("type") not in ("text", "content"):
        return [file_block(source, role, title or source.get("url"))]
    return _passages([title, part.get("context")], source.get("data") or source.get("content"), role, title)


def _search_result(part: Json, role: str) -> list[Block]:
    source, title = part.get("source") or part.get("url"), part.get("title")
    text, *images = _passages([source, title], part.get("content"), role, source or title)
    return [replace(text, opaque=fingerprint(part.get("encrypted_content")) or text.opaque), *images]


def _passages(headings: list[Any], content: Any, role: str, name: Any) -> list[Block]:
    body, *images = tool_result_blocks(content, "")
    text = "\n".join(filter(None, [*map(as_text, headings), body.text]))
    images = [replace(image, role=role) for image in images]
    return [Block(Kind.DOCUMENT, text, role, as_text(name), opaque=body.opaque), *images]


def _tool_use(part: Json, _: str) -> list[Block]:
    """After a stream, LangChain leaves `input` empty and has the arguments in `partial_json`."""
    return [tool_call_block(part.get("name"), part.get("partial_json") or part.get("input"), part.get("id"))]


def _tool_result(part: Json, _: str) -> list[Block]:
    content = part.get("content")
    has_failed = part.get("is_error") or (
        isinstance(content, dict) and as_text(content.get("type")).endswith("_error")
    )
    return tool_result_blocks(content, part.get("tool_use_id"), is_error=has_failed)


def _reference(part: Json, role: str) -> list[Block]:
    tool = as_object(part.get("tool")) or part
    name = tool.get("tool_name") or tool.get("name")
    return [Block(Kind.TOOL_DEFINITION, tool_reference(name), role, as_text(name))]


def _compaction(part: Json, _: str) -> list[Block]:
    text, hidden = as_text(part.get("content")), fingerprint(part.get("encrypted_content"))
    # One with no content is a compaction that failed, and the provider ignores it.
    return [Block(Kind.SUMMARY, text, "assistant", "compaction", opaque=hidden)] if text or hidden else []


def _unknown(part: Json, role: str) -> list[Block]:
    text = as_text(_unmarked(part))
    if _BASE64.search(text):
        return [file_block(text, role, part.get("type"))]
    return text_blocks(text, role)


def _reader_of(part: Any) -> _PartReader | None:
    kind = part.get("type") if isinstance(part, dict) else None
    if not isinstance(kind, str):
        return None
    return _PARTS.get(kind) or (_tool_result if kind.endswith("_tool_result") else None)


_PARTS: dict[str, _PartReader] = {
    **dict.fromkeys(("text", "input_text", "output_text", "summary_text", "reasoning_text"), _text),
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), _image),
    **dict.fromkeys(("file", "input_file", "container_upload"), _file),
    **dict.fromkeys(("search_result", "web_search_result", "web_fetch_result"), _search_result),
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), _tool_use),
    **dict.fromkeys(("tool_reference", "tool_addition"), _reference),
    **dict.fromkeys(
        ("audio", "input_audio", "output_audio"), lambda part, role: [audio_block(_unmarked(part), role)]
    ),
    "document": _document,
    "tool_result": _tool_result,
    "tool_search_tool_search_result": lambda part, role: content_blocks(part.get("tool_references"), role),
    "compaction": _compaction,
    "refusal": lambda part, role: text_blocks(as_text(part.get("refusal")), role),
    "thinking": lambda part, _: [thinking_block(part.get("thinking"), part.get("signature"))],
    "redacted_thinking": lambda part, _: [thinking_block("", part.get("data"))],
}
