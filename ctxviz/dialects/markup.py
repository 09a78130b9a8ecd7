"""What a piece of message text is, by the tags, headers and tool names that agents mark it with."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ctxviz.model import Block, Kind

_TAGS = {
    Kind.REMINDER: """system-reminder system-message reminder environment_context environment_details
        command-name command-message command-args command-contents local-command-stdout local-command-stderr
        local-command-caveat bash-stdout bash-stderr user-prompt-submit-hook session-start-hook
        ide_opened_file ide_selection ide_diagnostics task-notification teammate-message
        subagent_notification turn_aborted user_action user_shell_command recommended_plugins
        current_datetime extra_info session_context additional_data user_info reminderInstructions
        skill editorContext environment_info workspace_info""",
    Kind.INSTRUCTION_FILE: """user_instructions project_instructions custom_instructions repo_context
        repository_instructions agents_md claude_md user_rules always_applied_workspace_rules""",
    Kind.MEMORY: """memory memories relevant_memories recalled_memories retrieved_memories user_memories
        user_memory long_term_memory core_memory memory_blocks memory_context agent_memory user_profile""",
    Kind.DOCUMENT: """document documents doc docs context search_result search_results retrieved_context
        retrieved_document retrieved_documents relevant_documents passage passages chunk chunks sources
        knowledge knowledge_base attached_files""",
    Kind.SUMMARY: "conversation_summary previous_summary summary_of_conversation state_snapshot",
}
_MEMBERS = "result source item entry file"

FIRST_WORDS = re.compile(
    r"\s{0,8}(?:(?P<summary>This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
    r"|The conversation history before this point was compacted"
    r"|Here is a summary of the conversation"
    r"|[\[# ]{0,4}Summary of (?:the )?(?:(?:earlier|previous) conversation|conversation (?:so far|earlier)))"
    r"|(?P<reminder>Caveat: The messages below were generated|\[Request interrupted by user"
    r"|Base directory for this skill: ))"
)
"""Openings that say what the whole text is."""

FILE_HEADERS = {
    "# AGENTS.md instructions": re.compile(r"^# (AGENTS\.md) instructions(?: for .*)?$", re.MULTILINE),
    "Contents of ": re.compile(r"^Contents of (.{1,400}?\.md)(?: \(.{0,200}\))?:$", re.MULTILINE),
    "--- Context from: ": re.compile(r"^--- Context from: (.{1,400}) ---$", re.MULTILINE),
    "Instructions from: ": re.compile(r"^Instructions from: (.{1,400}\.(?:md|txt))$", re.MULTILINE),
}
"""Lines that open an instruction file, each under a part of it that is quick to look for."""
FILE_END = re.compile(
    r"</INSTRUCTIONS>|^--- End of Context from: .*"
    r"|^(?=# (?:currentDate|userEmail|gitStatus|important-instruction-reminders)$)"
    r"|^(?= *IMPORTANT: this context may or may not|</system-reminder>)",
    re.MULTILINE,
)

_NOT_RETRIEVAL = re.compile(
    r"(?:^|_)(?:code|codebase|grep|glob|tools?|add|save|write|store|delete|update)(?:_|$)"
)
_SEARCHES = "retrieve|search|query|lookup|find|get|read|load|fetch"
_STORES = (
    "docs?|documents?|documentation|knowledge|kb|memory|memories|vector|vectorstore|archival|passages?|chunks"
)
_RETRIEVAL = re.compile(
    r"(?:^|_)(?:retrieve$|retrieve_(?:context|info[a-z]*|relevant|similar)|retrieval|retriever|recall|rag|file_search"
    r"|(?:semantic|similarity|conversation)_search"
    rf"|(?:{_SEARCHES})_(?:[a-z]+_)?(?:{_STORES})|(?:{_STORES})_(?:[a-z]+_)?(?:{_SEARCHES}))(?:_|$)"
)


_KIND_OF_ROLE = {"system": Kind.SYSTEM, "assistant": Kind.ASSISTANT}
_SOURCE = re.compile(
    r"""\b(?:source|path|url|file|filename|title|name)=["']([^"']+)|<(?:source|title)>([^<]+)<"""
)
_ID = re.compile(r"""\bid=["']([^"']+)""")
_SCORE = re.compile(r"""\b(?:score|relevance|relevance_score|similarity)(?:=["']?|>)(-?\d{1,9}(?:\.\d+)?)""")
_TRAILER = re.compile(r"\n(?:Full transcript available at|Read the output file to retrieve the result): .*")
"""The line that Claude Code puts after a task's notification. The user did not write it."""
_HEAD = 300
"""How far into an element its source and score may stand."""
_SHORTEST_INLINE = 20


def tag_key(tag: str) -> str:
    return tag.lower().replace("-", "_")


def _opening(tags: list[str]) -> re.Pattern[str]:
    names = "|".join(tag_key(tag).replace("_", "[-_]") for tag in tags)
    return re.compile(rf"<({names})(\s[^<>]{{0,600}})?>", re.IGNORECASE | re.ASCII)


KIND_OF_TAG = {tag_key(tag): kind for kind, tags in _TAGS.items() for tag in tags.split()}
OPENING = _opening(list(KIND_OF_TAG))
MEMBER_OPENING = _opening(f"{_TAGS[Kind.MEMORY]} {_TAGS[Kind.DOCUMENT]} {_MEMBERS}".split())
"""What may stand inside a list of documents or memories."""
_SYSTEM_TAGS = frozenset(
    {tag for tag, kind in KIND_OF_TAG.items() if kind is Kind.REMINDER} | {"context", "knowledge", "sources"}
)


@lru_cache(maxsize=1024)
def is_retrieval_tool(name: str) -> bool:
    """Whether a tool's name says that it fetches documents or memories."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name[:200].rpartition("__")[2]).lower()
    return bool(_RETRIEVAL.search(words)) and not _NOT_RETRIEVAL.search(words)


class _Cut(NamedTuple):
    """A block starts here and runs to the next cut."""

    start: int
    kind: Kind
    name: str = ""
    score: float | None = None


class _Element(NamedTuple):
    opening: re.Match[str]
    body_end: int
    end: int


def text_blocks(text: str, role: str) -> list[Block]:
    """The blocks of one text, whose texts add up to it exactly."""
    plain = _KIND_OF_ROLE.get(role, Kind.USER)
    if not text:
        return []
    if role not in ("user", "system"):
        return [Block(plain, text, role)]
    if first_words := FIRST_WORDS.match(text):
        kind = Kind.SUMMARY if first_words["summary"] else Kind.REMINDER
        return [Block(kind, text, role)]
    if "</" not in text and not any(hint in text for hint in FILE_HEADERS):
        return [Block(plain, text, role)]
    cuts = _without_blanks(text, list(_cuts(text, plain)))
    ends = [cut.start for cut in cuts[1:]] + [len(text)]
    return [
        Block(cut.kind, text[cut.start : end], role, cut.name, score=cut.score)
        for cut, end in zip(cuts, ends, strict=True)
    ]


def _cuts(text: str, plain: Kind) -> Iterator[_Cut]:
    done = 0
    # The system's own words often stand in such tags, and must not look like something to evict.
    skipped = _SYSTEM_TAGS if plain is Kind.SYSTEM else frozenset()
    for element in _elements(text, OPENING, 0, len(text), skipped):
        yield from _file_cuts(text, _Cut(done, plain), element.opening.start())
        yield from _element_cuts(text, element)
        trailer = _TRAILER.match(text, element.end)
        done = trailer.end() if trailer else element.end
    yield from _file_cuts(text, _Cut(done, plain), len(text))


def _elements(
    text: str, opening: re.Pattern[str], start: int, end: int, skipped: frozenset[str] = frozenset()
) -> Iterator[_Element]:
    """The outermost known elements. A tag that prose merely mentions opens none."""
    closings: dict[str, int] = {}
    at = done = start
    while match := opening.search(text, at, end):
        tag, at = match[1], match.end()
        if tag_key(tag) in skipped or match[0].endswith("/>"):
            continue
        if closings.get(tag, -1) < at:
            found = text.find(f"</{tag}>", at, end)
            closings[tag] = end if found < 0 else found
            if len(closings) > len(KIND_OF_TAG):
                return  # Real text never spells the known tags in so many ways, and each costs a search.
        closing = closings[tag]
        if closing < end and _is_markup(text, match, closing, done):
            at = done = closing + len(tag) + 3
            yield _Element(match, closing, done)


def _is_markup(text: str, opening: re.Match[str], closing: int, previous_end: int) -> bool:
    before = text[max(previous_end, opening.start() - 40) : opening.start()].rstrip(" \t")
    if not before or before[-1] == "\n":
        return True
    is_reopened = text.find(f"<{opening[1]}", opening.end(), closing) >= 0
    return before[-1] not in "`\"'" and closing - opening.end() >= _SHORTEST_INLINE and not is_reopened


def _element_cuts(text: str, element: _Element) -> Iterator[_Cut]:
    opening = element.opening
    tag, kind = opening[1], KIND_OF_TAG[tag_key(opening[1])]
    if tag == "command-args" and text[opening.end() : element.body_end].strip():
        yield _Cut(opening.start(), Kind.USER)
    elif kind is Kind.REMINDER:
        yield from _file_cuts(text, _Cut(opening.start(), kind, tag), element.end)
    elif members := _members(text, element, kind):
        yield members[0]._replace(start=opening.start())
        yield from members[1:]
    else:
        yield _described(text, element, kind)


def _members(text: str, holder: _Element, kind: Kind) -> list[_Cut]:
    """Each document or memory in a list of them."""
    tag = tag_key(holder.opening[1])
    if kind not in (Kind.MEMORY, Kind.DOCUMENT) or not tag.endswith(("s", "context", "memory", "base")):
        return []
    inner = list(_elements(text, MEMBER_OPENING, holder.opening.end(), holder.body_end))
    kinds = [KIND_OF_TAG.get(tag_key(element.opening[1]), kind) for element in inner]
    return [_described(text, element, its_kind) for element, its_kind in zip(inner, kinds, strict=True)]


def _described(text: str, element: _Element, kind: Kind) -> _Cut:
    opening = element.opening
    head = text[opening.start() : min(opening.end() + _HEAD, element.body_end)]
    source, score = _SOURCE.search(head) or _ID.search(opening[0]), _SCORE.search(head)
    name = source[source.lastindex or 0].strip() if source else opening[1]
    return _Cut(opening.start(), kind, name, float(score[1]) if score else None)


def _file_cuts(text: str, outer: _Cut, end: int) -> Iterator[_Cut]:
    """`outer`, less the instruction files that stand in it under a header line."""
    yield outer
    patterns = (header for hint, header in FILE_HEADERS.items() if text.find(hint, outer.start, end) >= 0)
    headers = sorted(
        (match for header in patterns for match in header.finditer(text, outer.start, end)),
        key=lambda match: match.start(),
    )
    if outer.kind is Kind.USER:
        # A person may paste a file under these words; an agent wraps it in a reminder.
        headers = [header for header in headers if not header[0].startswith("Contents")]
    for header, limit in zip(headers, [*(h.start() for h in headers[1:]), end], strict=False):
        is_memory = header[1].endswith("MEMORY.md") or "auto-memory" in header[0]
        yield _Cut(header.start(), Kind.MEMORY if is_memory else Kind.INSTRUCTION_FILE, header[1])
        if file_end := FILE_END.search(text, header.end(), limit):
            yield outer._replace(start=file_end.end())


def _without_blanks(text: str, cuts: list[_Cut]) -> list[_Cut]:
    """White space between blocks joins the one before it."""
    ends = [cut.start for cut in cuts[1:]] + [len(text)]
    kept = [cut for cut, end in zip(cuts, ends, strict=True) if text[cut.start : end].strip()] or cuts[:1]
    return [kept[0]._replace(start=0), *kept[1:]]
