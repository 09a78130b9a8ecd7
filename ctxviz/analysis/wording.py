"""The words that findings and reports are made of: amounts, lists, and names for blocks and calls."""

import re
from collections.abc import Sequence

from ctxviz.analysis.amounts import counted as counted
from ctxviz.analysis.amounts import dollars as dollars
from ctxviz.analysis.amounts import percent as percent
from ctxviz.analysis.amounts import short_tokens as short_tokens
from ctxviz.dialects.markup import KIND_OF_TAG
from ctxviz.facts.labels import label_of
from ctxviz.model import Kind, Reason, Thread

REASONS = {
    Reason.REMOVED: "removed by the agent",
    Reason.REPLACED: "replaced",
    Reason.REWOUND: "rewound",
    Reason.THINKING_DROPPED: "thinking dropped at a new turn",
    Reason.UNEXPLAINED_DROP: "unexplained drop",
    Reason.COMPACTED: "compacted by the agent",
    Reason.MASKED: "masked by the agent",
    Reason.OLDEST: "oldest, over budget",
    Reason.LOW_PRIORITY: "lowest priority, over budget",
    Reason.LEAST_VALUABLE: "least valuable, over budget",
    Reason.WITH_ITS_CALL: "went with its call",
    Reason.OLD_RESULT: "not among the newest results",
    Reason.OVERSIZED: "shrunk on arrival",
    Reason.SUMMARISED: "summarised",
    Reason.NOT_RELEVANT: "not relevant to the request",
    Reason.EXPIRED: "past its time to live",
    Reason.STALE: "its file has changed",
    Reason.DUPLICATE: "a newer copy came",
    Reason.FAILED_ATTEMPT: "failed, and later succeeded",
    Reason.NOT_LOADED: "not loaded yet",
    Reason.THINKING_INVALID: "thinking made invalid by an earlier edit",
    Reason.SUPERSEDED: "superseded",
    Reason.STAYS: "stays",
}

HOME_FOLDER = re.compile(
    r"(?:(?<![\w.-])|(?<=\\[nt]))(?:[A-Za-z]:|(?:/mnt)?/[a-z]|/var|/usr)?[/\\]{1,4}(?:Users|home)[/\\]{1,4}"
    r"([\w.-]+ [A-Z][\w.-]*(?=[/\\])|[\w.@-]+)"
    # As Claude Code spells it in the name of a project's folder.
    r"|(?<![\w.])(?:[A-Za-z]-)?-(?:Users|home)-\w+"
)
"""A home folder in a path. The pattern's one group is the name of its owner."""

_ADDRESS = re.compile(r"(?:^|/)[a-z][a-z0-9+]+:/|^(?:data|mailto|urn):|^www\.|[?#].*=", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w.+\[\]-]{0,80}\.[A-Za-z][A-Za-z0-9]{0,15}|[A-Z][a-z]+file|README|LICENSE")
_TOOL_NAME = re.compile(r"[\w.:-]{1,128}")
_NAMES_SHOWN = 6
_CALLS_SHOWN = 4
_NOUNS = {
    Kind.SYSTEM: "system text",
    Kind.USER: "user message",
    Kind.TOOL_RESULT: "result",
    Kind.UNLOGGED: "unlogged text",
}


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size * (2 if unit == "days" else 1):
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.0f} s"


def listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def public_name(thread: Thread, source: int) -> str:
    """A block's name with no transcript text: only its kind, tool and file."""
    label, kind = label_of(thread, source), thread.spans[source].block.kind
    tool, file = tool_name(label.tool), file_name(label.file)
    return " ".join(filter(None, (tool, _NOUNS.get(kind, kind.words), file and f"({file})")))


def tool_name(name: str) -> str:
    """Empty unless it plainly names a tool."""
    return name if _TOOL_NAME.fullmatch(name) else ""


def file_name(path: str) -> str:
    """Empty unless it plainly names a file: a log may give a title, an address or a folder in its place."""
    name = last_part(path)
    return name if _FILE_NAME.fullmatch(name) or name in KIND_OF_TAG else ""


def last_part(path: str) -> str:
    """Without the folders. It is empty for an address."""
    path = HOME_FOLDER.sub("~", path.removeprefix("file://")).replace("\\", "/")
    return "" if _ADDRESS.search(path) else path.rpartition("/")[2]


def name_calls(calls: Sequence[int]) -> str:
    """From indexes to numbers: "call 3", a range, or "calls 1, 4, 6, 7 and 12 more"."""
    numbers = sorted({int(call) + 1 for call in calls})
    if len(numbers) == 1:
        return f"call {numbers[0]}"
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"calls {numbers[0]}–{numbers[-1]}"
    more = len(numbers) - _CALLS_SHOWN
    return f"calls {', '.join(map(str, numbers[:_CALLS_SHOWN]))}" + (
        f" and {more:,} more" if more > 0 else ""
    )
