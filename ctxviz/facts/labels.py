"""Short plain names for blocks."""

import re
from typing import NamedTuple

from ctxviz.facts.files import file_accesses
from ctxviz.facts.tool_calls import arguments_of, command_of, first_text
from ctxviz.model import Block, Kind, Thread, memoized, request_of

TITLE_LENGTH = 60
_PATH_LENGTH = 44
_SUBJECT_KEYS = ("pattern", "query", "url", "description", "subject", "skill", "name", "prompt")
_TOOL_KINDS = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.TOOL_DEFINITION)
_REQUEST_TAG = re.compile(r"^\s{0,8}<(user_query|task|user_message|userRequest)>", re.MULTILINE)
"""What Cursor, Cline, Roo Code and Copilot Chat put around the user's words."""


class Label(NamedTuple):
    title: str
    """One line of log text, with no control characters. It is not escaped for any markup."""
    tool: str = ""
    server: str = ""
    """The MCP server that the tool belongs to."""
    file: str = ""
    """The first file that the block reads, changes or is."""


def label_of(thread: Thread, source: int) -> Label:
    """The label of a recorded span. A result is named by its call."""
    if source < 0:
        return Label("Added by the policy")
    labels, span = _labels(thread), thread.spans[source]
    if span.answers >= 0 and thread.spans[span.answers].block.kind is Kind.TOOL_CALL:
        source = span.answers
    if source not in labels:
        labels[source] = label_block(request_of(thread, source) or thread.spans[source].block)
    return labels[source]


def label_block(block: Block) -> Label:
    """The label of a block by itself."""
    if block.kind not in _TOOL_KINDS:
        is_file = block.kind in (Kind.INSTRUCTION_FILE, Kind.DOCUMENT, Kind.MEMORY) and "." in block.name
        heading = block.kind.words.capitalize()
        text = typed_words(block.text) if block.kind is Kind.USER else block.text
        subject = _short_path(block.name) if is_file else block.name or text
        return Label(_title(heading, subject), file=block.name if is_file else "")
    tool, server = block.name, server_of(block.name)
    heading = tool.removeprefix("mcp__").replace("__", " ") or "Tool"
    if block.kind is Kind.TOOL_DEFINITION:
        return Label(_title("Tool definition", heading), tool, server)
    if block.kind is Kind.TOOL_RESULT:
        return Label(_title(heading, block.text), tool, server)
    if accesses := file_accesses(block):
        first, others = accesses[0], len({access.path for access in accesses}) - 1
        title = f"{first.action.capitalize()} {_short_path(first.path)}" + (f" +{others}" if others else "")
        return Label(_one_line(title), tool, server, first.path)
    return Label(_title(heading, _subject(block)), tool, server)


def typed_words(text: str) -> str:
    """A user's message without the tag that an agent put around it, or what the agent put beside that."""
    if opening := _REQUEST_TAG.search(text):
        words, closing, after = text[opening.end() :].rpartition(f"</{opening[1]}>")
        # A person's own prompt may use such a tag, and then has plain words outside it.
        outside = (text[: opening.start()].strip(), after.strip())
        if closing and all(part.startswith("<") for part in outside if part):
            return words
    return text


def server_of(tool: str) -> str:
    """The server in a name such as `mcp__github__get_issue`."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""


@memoized
def _labels(thread: Thread) -> dict[int, Label]:
    return {}


def _subject(tool_call: Block) -> str:
    arguments = arguments_of(tool_call)
    return command_of(arguments) or first_text(arguments, (*_SUBJECT_KEYS, *arguments))


def _title(heading: str, subject: str) -> str:
    subject = subject.lstrip()[: TITLE_LENGTH * 4]
    return _one_line(f"{heading}: {subject}" if subject else heading)


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if not line.isprintable():
        line = "".join(filter(str.isprintable, line))
    return line if len(line) <= TITLE_LENGTH else line[: TITLE_LENGTH - 1].rstrip() + "…"


def _short_path(path: str) -> str:
    if len(path) <= _PATH_LENGTH:
        return path
    tail = path[-_PATH_LENGTH:]
    return "…" + tail[max(tail.find("/"), 0) :]
