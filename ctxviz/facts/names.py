"""Names that a person would know for sessions, threads and projects.

They are log text: not escaped for any markup, and with no secret masked.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, groupby
from string import punctuation

from ctxviz.dialects.markup import KIND_OF_TAG, tag_key
from ctxviz.facts.labels import typed_words
from ctxviz.facts.tool_calls import arguments_of, first_text, resolve
from ctxviz.model import Block, Kind, Session, Thread, memoized

NAME_LENGTH = 80
NO_PROJECT = "(no project)"

_OPENING = re.compile(r"\s*<([A-Za-z][\w-]{0,40})(?:\s[^<>]{0,600})?>")
_MOST_ELEMENTS = 20
_CODEX_REQUEST = "## My request for Codex:"
"""It follows the list of attached files."""
_ID = re.compile(r"[0-9a-f]{8}", re.IGNORECASE)
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-")
"""What OpenCode calls a session until it has a title."""
_UNNAMED = re.compile(r"(?:main|conversation|(?:sub-?)?agent|side call)(?: \(?\d+\)?)?", re.IGNORECASE)
_NUMBER = re.compile(r" \(\d+\)$")
_TYPE_KEYS = ("subagent_type", "agent_type", "agent_name")
_DESCRIPTION_KEYS = ("description", "task_name")
_SAYS_LITTLE = re.compile(r"[\d\W_]*|[0-9a-f-]{4,}|\.?(?:worktrees?|claude|codex)|src|app|main|repo")
"""Folders that name no project by themselves."""


def session_title(session: Session, length: int = NAME_LENGTH) -> str:
    """The agent's title for it, else the user's first real words, the log's name, or its format and day."""
    titles = [] if _UNTITLED.match(session.title) else [session.title]
    names = chain(
        titles, map(_first_words, session.threads), [] if _ID.search(session.name) else [session.name]
    )
    began = next((call.time for thread in session.threads for call in thread.calls if call.time), 0)
    day = f" of {datetime.fromtimestamp(began, UTC):%Y-%m-%d}" if 0 < began < 2**33 else ""
    return next(filter(None, (_line(name, length) for name in names)), f"A {session.format} session{day}")


def thread_titles(session: Session) -> list[str]:
    """One for each thread, and no two alike."""
    return list(_thread_titles(session))


@memoized
def _thread_titles(session: Session) -> list[str]:
    wanted = {thread.spawned_by for thread in session.threads} - {""}
    replies = (block for thread in session.threads for call in thread.calls for block in call.reply)
    requests = {block.tool_id: block for block in replies if block.tool_id in wanted} if wanted else {}
    is_only_main = sum(thread.role == "main" for thread in session.threads) == 1
    titles = [
        "Main agent"
        if thread.role == "main" and is_only_main
        else _line(_thread_title(thread, requests.get(thread.spawned_by)), NAME_LENGTH)
        for thread in session.threads
    ]
    distinct: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for title in titles:
        numbered = title
        while numbered in distinct:
            seen[title] += 1
            numbered = f"{title} ({seen[title] + 1})"
        distinct[numbered] = None
    return list(distinct)


def project_names(paths: Iterable[str]) -> dict[str, str]:
    """By each project's folder."""
    return {path: name or NO_PROJECT for path, name in _short_paths(paths).items()}


def file_names(paths: Iterable[str]) -> dict[str, str]:
    """By each file's path. Folders that tell namesakes apart come last, since a label is cut at its end."""
    pieces = {path: name.rpartition("/") for path, name in _short_paths(paths).items()}
    return {path: f"{file} ({folder})" if folder else file for path, (folder, _, file) in pieces.items()}


def _short_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each path, as few of its last parts as say something and tell it from the others."""
    folders = {path: tuple(filter(None, resolve(path).split("/"))) if path else () for path in paths}
    distinct = set(folders.values())
    endings = Counter(parts[start:] for parts in distinct for start in range(len(parts)))

    def name(parts: tuple[str, ...]) -> str:
        for start in reversed(range(len(parts))):
            if endings[parts[start:]] == 1 and not _SAYS_LITTLE.fullmatch(parts[start]):
                return "/".join(parts[start:])
        return "/".join(parts)

    return {path: name(parts) or path for path, parts in folders.items()}


def _thread_title(thread: Thread, request: Block | None) -> str:
    name = "" if _UNNAMED.fullmatch(thread.name) else _NUMBER.sub("", thread.name)
    if thread.role == "side":
        lead, subject = "Side call", name or _first_words(thread)
    elif thread.role == "main":
        lead, subject = name or "Conversation", _first_words(thread)
    else:
        arguments = arguments_of(request) if request else {}
        lead = first_text(arguments, _TYPE_KEYS) or "Sub-agent"
        words = _first_words(thread) or first_text(arguments, ("prompt", "message"))
        # A reader that has only the first words for a name may have cut them anywhere.
        is_own_name = name and not " ".join(words[: 4 * NAME_LENGTH].split()).startswith(name)
        subject = first_text(arguments, _DESCRIPTION_KEYS) or (name if is_own_name else words)
        if subject.startswith(f"{lead} "):
            return subject
    return f"{lead}: {subject}" if subject else lead


def _first_words(thread: Thread) -> str:
    """Of the first call that has any. Words in no tag come before those that a tag holds."""
    spoken = (span for span in thread.spans if span.block.kind is Kind.USER)
    for _, spans in groupby(spoken, lambda span: span.start):
        pieces = [piece for span in spans for piece in _pieces(span.block.text) if piece[1].strip()]
        if pieces:
            return min(pieces, key=lambda piece: piece[0])[1].strip()
    return ""


def _pieces(text: str) -> Iterator[tuple[bool, str]]:
    """The elements that open a message and the words after them, each with whether a tag holds it."""
    text = typed_words(text).rpartition(_CODEX_REQUEST)[2]
    for _ in range(_MOST_ELEMENTS):
        if not (opening := _OPENING.match(text)):
            yield False, text
            return
        inside, _, text = text[opening.end() :].partition(f"</{opening[1]}>")
        if opening[1] == "command-args":
            yield False, inside
        elif tag_key(opening[1]) not in KIND_OF_TAG and not _OPENING.match(inside):
            yield True, inside


def _line(text: str, length: int) -> str:
    """One printable line. It is cut between words, since half a secret may not be recognised as one."""
    words = text.lstrip("# \n").split(maxsplit=length)[:length]
    line = "".join(filter(str.isprintable, " ".join(word[: length + 1] for word in words)))
    if len(line) <= length:
        return line
    end = length - 1
    # Scripts that put no spaces between words can be cut anywhere.
    while end and line[end] != " " and line[end - 1].isascii():
        end -= 1
    kept = line[:end].rstrip(" ,;:")
    return f"{kept}…" if kept.strip(punctuation) else ""
