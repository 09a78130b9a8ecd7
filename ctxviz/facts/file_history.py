"""What a recorded thread did with files, and which spans showed the model each file that it edited."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from json.encoder import encode_basestring
from typing import NamedTuple

from ctxviz.facts.files import FileAccess, FileTracker
from ctxviz.facts.tool_calls import FREE_TEXT, arguments_of, first_text, resolve
from ctxviz.model import Block, Kind, Span, Thread, Timeline, memoized, natural_ends

_OLD_TEXT_KEYS = ("old_string", "old_str", "oldText", "oldString", "search")
_PATCH_KEYS = (FREE_TEXT, "patch", "patchText")
_EDITS_SEARCHED = 12


class FileUse(NamedTuple):
    call: int
    """The call whose reply asked for it."""
    access: FileAccess
    request: Block


class FileHistory(NamedTuple):
    uses: list[FileUse]
    views: dict[str, list[int]]
    """Per file, oldest first: the results that read it, the calls that wrote it, and attached copies."""
    edits: dict[str, list[int]]
    """Per file, oldest first: the calls that edited it and did not fail."""
    accesses_of: Callable[[Block], list[FileAccess]]
    """The files that one of the thread's tool calls uses. Parsing is slow, so each call is parsed once."""


class FileEdit(NamedTuple):
    call: int
    path: str
    views: tuple[int, ...]
    """The last read or write on this branch, later copies by the harness, and edits that show the lines."""


@memoized
def file_history(thread: Thread) -> FileHistory:
    files, recorded = FileTracker(), Timeline.recorded(thread)
    known: dict[tuple[str, str, str], list[FileAccess]] = {}

    def accesses(tool_call: Block) -> list[FileAccess]:
        # The id tells apart equal calls such as `edit 1:2`, whose file is the one that was open at the time.
        key = (tool_call.name, tool_call.tool_id, tool_call.text)
        if (found := known.get(key)) is None:
            found = known[key] = files.accesses(tool_call)
        return found

    uses = [
        FileUse(index, access, block)
        for index, call in enumerate(thread.calls)
        for block in call.reply
        if block.kind is Kind.TOOL_CALL
        for access in accesses(block)
    ]
    views: dict[str, set[int]] = defaultdict(set)
    edits: dict[str, set[int]] = defaultdict(set)
    for request, result in _succeeded(recorded):
        for access in accesses(request.block):
            found = edits if access.action == "edit" else views
            found[access.path].add((result if access.action == "read" else request).source)
    for span in recorded.of_kind(Kind.DOCUMENT, Kind.INSTRUCTION_FILE):
        if span.block.name and span.block.text and not (span.stand_in and span.replaces >= 0):
            views[files.identify(resolve(span.block.name))].add(span.source)
    return FileHistory(uses, _in_order(thread, views), _in_order(thread, edits), accesses)


def edits_of(thread: Thread) -> Iterator[FileEdit]:
    """Each edit of a file that was read or written before, once per call and file."""
    history = file_history(thread)
    requests: dict[tuple[int, str], list[Block]] = {}
    for call, access, request in history.uses:
        if access.action == "edit":
            requests.setdefault((call, access.path), []).append(request)
    for (call, path), blocks in requests.items():
        views = []
        for source in _newest_first(thread, history.views.get(path, []), call):
            views.append(source)
            if not thread.spans[source].stand_in:
                break
        if not views:
            continue
        earlier = islice(_newest_first(thread, history.edits.get(path, []), call), _EDITS_SEARCHED)
        if since := list(takewhile(views[-1].__lt__, earlier)):
            lines = [line for block in blocks for line in replaced_lines(block)]
            views += [
                source for source in since if lines and shows_all(thread.spans[source].block.text, lines)
            ]
        yield FileEdit(call, path, tuple(sorted(set(views))))


def replaced_lines(edit: Block) -> list[str]:
    """The lines that an edit must match, as far as its arguments state them."""
    arguments = arguments_of(edit)
    changes = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    texts = (first_text(change, _OLD_TEXT_KEYS) for change in changes if isinstance(change, dict))
    lines = "\n".join(texts).split("\n")
    lines += [
        line[1:] for line in first_text(arguments, _PATCH_KEYS).split("\n") if line.startswith((" ", "-"))
    ]
    return list(filter(None, map(str.strip, lines)))


def shows_all(text: str, lines: list[str]) -> bool:
    """Whether the text has each line, as it is or escaped as JSON."""
    return all(line in text or encode_basestring(line)[1:-1] in text for line in lines)


def _in_order(thread: Thread, found: dict[str, set[int]]) -> dict[str, list[int]]:
    def arrival(source: int) -> tuple[int, int]:
        return thread.spans[source].start, source

    return {path: sorted(sources, key=arrival) for path, sources in found.items()}


def _succeeded(recorded: Timeline) -> Iterator[tuple[Span, Span]]:
    """Each tool call with its result, unless that failed. A shortened copy of a result is skipped."""
    for result in recorded.where((recorded.kind == Kind.TOOL_RESULT) & (recorded.replaces < 0)):
        if result.answers >= 0 and not result.block.is_error:
            yield recorded.spans[result.answers], result


def _newest_first(thread: Thread, sources: list[int], call: int) -> Iterator[int]:
    """Those that would be in the call's prompt had nothing been evicted."""
    ends = natural_ends(thread)
    for index in reversed(range(bisect_right(sources, call, key=lambda source: thread.spans[source].start))):
        if ends[sources[index]] > call:
            yield sources[index]
