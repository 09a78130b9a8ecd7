"""A record's shape, and what it adds to the context or tells of the harness."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from ctxviz.dialects.content import content_blocks
from ctxviz.dialects.decoding import Json, as_json, as_object, as_text, objects_in
from ctxviz.dialects.harness import by_harness
from ctxviz.dialects.replies import failure_note
from ctxviz.dialects.usage import has_passes
from ctxviz.model import Block, EventKind, Kind
from ctxviz.readers.formats.claude_code.attachments import attachment_blocks, attachment_change

Note = tuple[EventKind, str]
"""An event to come, with its detail."""

Version = tuple[int, ...]

_COMMAND = re.compile(r"<command-name>/?([^<]{1,80})</command-name>")
_FILLED_IN = {
    "ExitPlanMode": ((2, 0, 51), ("plan", "planFilePath")),
    "SendMessage": ((2, 1, 83), ("type", "recipient", "content")),
}
"""Arguments that the log adds to a tool call, and since when. The model neither wrote nor sees them."""


def version_of(stated: Any) -> Version:
    return tuple(map(int, re.findall(r"\d{1,9}", as_text(stated))[:3]))


class ToolUseResult(Struct, rename="camel", gc=False):
    """The structured copy of a tool result, which is large and never sent to the model."""

    agent_id: Any = None


class Lifetimes(Struct, gc=False):
    ephemeral_1h_input_tokens: Any = None


class Counts(Struct, gc=False):
    """The fields of a reply's usage that are used. The rest is long, and repeats them."""

    input_tokens: Any = None
    cache_read_input_tokens: Any = None
    cache_creation_input_tokens: Any = None
    cache_creation: Lifetimes | list[Any] | str | float | bool | None = None
    output_tokens: Any = None
    output_tokens_details: Any = None
    service_tier: Any = None
    speed: Any = None
    iterations: Any = None


class Message(Struct, gc=False):
    content: Any = None
    id: Any = None
    model: Any = None
    usage: Counts | list[Any] | str | float | bool | None = None
    stop_reason: Any = None
    diagnostics: Any = None
    effort: Any = None
    """Not in the logged message: it is copied here from the record around it."""


def sharing(message: Message, previous: Message | None) -> Message:
    """The message, holding no second copy of what the one before it says. Most of a log is such repeats."""
    if previous is None:
        return message
    if message == previous:
        return previous
    if message.model == previous.model:
        message.model = previous.model
    if message.id == previous.id:
        message.id = previous.id
    return message


class Record(Struct, rename="camel", gc=False):
    """Fields that are not named here are never decoded."""

    type: Any = None
    subtype: Any = None
    uuid: Any = None
    parent_uuid: Any = UNSET
    logical_parent_uuid: Any = None
    timestamp: Any = None
    message: Message | list[Any] | str | float | bool | None = None
    attachment: Any = None
    content: Any = None
    error: Any = None
    request_id: Any = None
    is_sidechain: Any = None
    agent_id: Any = None
    is_meta: Any = None
    is_compact_summary: Any = None
    is_api_error_message: Any = None
    origin: Any = None
    compact_metadata: Any = None
    microcompact_metadata: Any = None
    thinking_metadata: Any = None
    tool_use_result: ToolUseResult | list[Any] | str | float | bool | None = None
    effort: Any = None
    session_id: Any = None
    version: Any = None
    cwd: Any = None
    permission_mode: Any = None
    streamed_parent: Any = field(default=UNSET, name="parent_tool_use_id")
    """What `--output-format stream-json` writes in place of `isSidechain`."""
    streamed_session: Any = field(default=None, name="session_id")
    ai_title: Any = None
    custom_title: Any = None
    # A stream's `result` has these.
    usage: Any = None
    model_usage: Any = None
    total_cost_usd: Any = field(default=None, name="total_cost_usd")


Part = Literal[
    "none",  # not sent
    "prompt",  # a user message that is not a tool result
    "reply",  # some of a model's response
    "filler",  # a reply that the harness made up
    "result",
    "addition",  # text that the harness attached
    "summary",
    "compaction",
    "masking",  # old results were cleared
]
"""The part that a line plays in the context."""


class Line(Struct, gc=False):
    """A record with its values checked and its content turned into blocks."""

    uuid: str
    parent: str | None
    """The parent's uuid, or None for a root. A uuid that is not in the file stands for the line before."""
    time: Any
    part: Part = "none"
    blocks: Sequence[Block] = ()
    reply: Message | None = None
    fields: Json | None = None
    """For a compaction or a masking, its metadata."""
    thinking: str = ""
    """The thinking setting that a prompt was sent with."""
    notes: tuple[Note, ...] = ()
    agent: str | None = None
    """None unless it is a sub-agent's line. Empty if the record does not name the agent."""
    step: Any = UNSET
    """Once its conversation has taken it in: the step that ends the context as of this line, or None."""


class UnknownTypeError(Exception):
    """A record or attachment of a type that is not known here. The argument is that type."""


def _message(record: Record) -> Message:
    if type(record.message) is not Message:
        raise TypeError("no message")
    return record.message


def _user(record: Record, line: Line) -> None:
    content = _message(record).content
    line.blocks = blocks = content_blocks(content, "user")
    if record.is_compact_summary:
        line.part, line.blocks = "summary", [Block(Kind.SUMMARY, "".join(block.text for block in blocks))]
    elif blocks and blocks[0].tool_id:
        line.part = "result"
        if len(blocks) > 1 or blocks[0].text.startswith('{"type":"tool_reference"'):
            line.notes += _loaded_tools(content)
    elif blocks:
        line.part = "addition" if record.is_meta else "prompt"
        line.notes += _commands(blocks)
    if record.is_meta or (record.origin and not _is_human(record.origin)):
        line.blocks = by_harness(line.blocks)
    if setting := record.thinking_metadata:
        line.thinking = as_text({key: value for key, value in sorted(setting.items()) if key != "triggers"})


def _is_human(origin: Any) -> bool:
    return bool(as_object(origin).get("kind", "human") == "human")


def _commands(blocks: Sequence[Block]) -> tuple[Note, ...]:
    found = _COMMAND.search("".join(block.text[:200] for block in blocks[:3]))
    return (("harness_change", f"the /{found[1]} command ran"),) if found else ()


def _loaded_tools(content: Any) -> tuple[Note, ...]:
    names = [
        as_text(part.get("tool_name"))
        for result in objects_in(content)
        for part in objects_in(result.get("content"))
        if part.get("type") == "tool_reference"
    ]
    return (("tools_loaded", ", ".join(names)),) if names else ()


def _assistant(record: Record, line: Line) -> None:
    message = _message(record)
    blocks, message.content = content_blocks(message.content, "assistant"), None
    if record.is_api_error_message:
        line.notes += (failure_note("".join(block.text for block in blocks)),)
    elif message.model == "<synthetic>":
        line.part, line.blocks = "filler", blocks
        line.notes += (("harness_change", "the session was resumed or interrupted"),)
    else:
        line.part, line.reply, line.blocks = "reply", message, blocks
        for place, block in enumerate(blocks):
            if block.name in _FILLED_IN:
                blocks[place] = _as_written(block, record)
        message.id = as_text(message.id or record.request_id)
        message.effort = record.effort
        if type(message.usage) is Counts and not has_passes(message.usage.iterations):
            message.usage.iterations = None  # It only repeats the counts, and would fill memory.
        if record.streamed_parent is not UNSET and not message.stop_reason and type(message.usage) is Counts:
            message.usage.output_tokens = None  # It was printed before the reply's end.


def _as_written(call: Block, record: Record) -> Block:
    since, added = _FILLED_IN[call.name]
    arguments = as_json(call.text)
    # Without `to`, a message is in the older form, in which the model wrote those arguments itself.
    if version_of(record.version) >= since and (call.name != "SendMessage" or "to" in arguments):
        return replace(call, text=as_text({name: arguments[name] for name in arguments if name not in added}))
    return call


def _attachment(record: Record, line: Line) -> None:
    attachment = record.attachment
    if change := attachment_change(attachment):
        line.notes += (("harness_change", change),)
    blocks = attachment_blocks(attachment)
    if blocks is None:
        raise UnknownTypeError(f"attachment {attachment.get('type')}")
    if blocks:
        line.part, line.blocks = "addition", blocks
        is_prompt = attachment.get("commandMode", "prompt") == "prompt" and not attachment.get("isMeta")
        if not (is_prompt and _is_human(attachment.get("origin"))):
            line.blocks = by_harness(blocks)


def _system(record: Record, line: Line) -> None:
    if record.subtype == "compact_boundary":
        line.part, line.fields = "compaction", as_object(record.compact_metadata)
        line.parent = as_text(record.logical_parent_uuid)
    elif record.subtype == "microcompact_boundary":
        line.part, line.fields = "masking", as_object(record.microcompact_metadata)
    elif record.subtype == "api_error":
        error = as_object(record.error)
        whole = {name: value for name, value in error.items() if name != "headers"} if error else record.error
        line.notes += (failure_note(as_text(error.get("formatted") or error.get("message") or whole)),)
    elif record.subtype == "model_refusal_fallback":
        line.notes += (("harness_change", "a refusal made it fall back to another model"),)
    elif record.subtype == "local_command":
        text = as_text(record.content)
        line.part, line.blocks = "addition", [Block(Kind.REMINDER, text, name="local_command")]
        line.notes += _commands(line.blocks)


FILLERS: dict[str, Callable[[Record, Line], None]] = {
    "user": _user,
    "assistant": _assistant,
    "attachment": _attachment,
    "system": _system,
    "progress": lambda _record, _line: None,
}
"""For each type of tree node, what fills in its line."""
