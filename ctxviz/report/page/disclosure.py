"""What the shared page may show. A column, finding or check that is not listed here stays private."""

import re
from collections.abc import Callable
from typing import Any

from ctxviz.analysis.findings import Finding
from ctxviz.analysis.health.checks import Check
from ctxviz.analysis.overview import NO_MODEL, NO_PROJECT, UNDATED, Overview
from ctxviz.analysis.wording import HOME_FOLDER, file_name, last_part, public_name, tool_name
from ctxviz.facts.names import project_names, thread_titles
from ctxviz.model import Session
from ctxviz.report.masking import masked, masker_of, texts_of
from ctxviz.report.tables import Namer, Table, title_of

LEFT_OUT = "(text left out)"

_ROLES = {"main": "Main agent", "subagent": "Sub-agent", "side": "Side call"}

COLUMNS = {
    "threads": ("Thread", "Calls", "Peak prompt", "Cost", "Cost in input tokens", "Share", "Fault calls"),
    "costliest-tools": ("Cost", "Input tokens", "Share"),
    "costliest-files": ("Cost", "Input tokens", "Share"),
    "sessions": ("Session", "Calls", "Shared", "Billed", "Cost", "Peak", "Hits", "Faults", "Findings"),
    "costliest-blocks": (
        *("Block", "Kind", "Tokens", "First call", "Calls"),
        *("Cost", "New input", "Carrying", "Breaks"),
    ),
    "compactions": ("Call", "Blocks", "Tokens dropped", "Put in", "Fault calls", "Read again"),
    "faults": ("Needed at", "Last held by", "Removed at", "Why", "Fault"),
    "evictions": ("Left at", "Block", "Kind", "Slot", "Tokens", "Why"),
    "positions": ("Kind", "At call", "Position", "Tokens from the end", "Calls buried", "Longest run"),
    "cache-breaks": ("Call", "Cause", "Known by", "Tokens rewritten", "Extra cost", "Figures are"),
}
"""By table: the columns of figures, of ctxviz's own words, and of names that `Disclosure` has given."""

QUOTING_COLUMNS: dict[tuple[str, str], Callable[[Any], str]] = {
    ("costliest-tools", "Tool"): lambda share: tool_name(share.name) or "a tool",
    ("costliest-files", "File"): lambda share: file_name(share.name) or "a file",
    ("compactions", "Files read again"): lambda loss: ", ".join(
        dict.fromkeys(file_name(reread.path) or "a file" for reread in loss.rereads)
    ),
    ("faults", "String or file"): lambda fault: (
        (fault.kind == "blind_edit" and file_name(fault.subject)) or LEFT_OUT
    ),
    ("positions", "Tracked"): lambda track: str(track.public_label),
}
"""Columns that quote the log, each with what stands in its place on a page without text."""

RULES = frozenset(
    {
        *("buried-instruction", "cache-break", "context-anxiety", "context-rot", "duplicate-content"),
        *("instruction-amnesia", "instruction-file", "low-relevance", "overflow", "oversized-result"),
        *("stale-read", "system-over-budget", "token-gluttony", "unused-tools", "volatile-prefix"),
        *("long-conversation", "stuck-cache-marker"),
    }
)
"""The rules whose title, advice and `public_message` quote nothing."""

CHECKS = frozenset(
    {
        "The context is kept to a budget",
        "The system slot is protected",
        "An instruction file is present",
        "No whole-file dumps",
        "The reply's reserve is kept",
        "Stale results and failure logs are cleared",
    }
)
"""The checks whose `public_evidence` quotes nothing."""

_PLAIN_NAME = re.compile(r"(?!.*://)[\w.:@/+\[\]-]{1,128}(?: [\w./-]{1,40}){0,3}")
"""Of a project, model or tool. A log may put an address or a sentence in its place."""
_MAYBE_HOME = [re.compile(rf"{folder}[/\\]+[\w.@ -]{{3,64}}[/\\]") for folder in ("home", "Users")]
_BEFORE_HOME = len("/mnt/c/") + 2
_ROLE_ACCOUNTS = frozenset(
    {"user", "users", "agent", "claude", "codex", "runner", "node", "app", "test", "shared", "public", "dev"}
)
"""Accounts that name no person, and whose names are needed as words."""


class Disclosure:
    """The page's only way to the log's words. Without `with_text` it gives names of tools and files alone."""

    def __init__(self, session: Session, with_text: bool) -> None:
        self.with_text = with_text
        self.namer: Namer = title_of if with_text else public_name
        """Names a block."""
        self._session = session
        self._users = _user_names({f"{session.project}/", *session.files, *texts_of(session.threads)})

    def mask(self, text: str) -> str:
        """Without secrets, home folders and the names of their owners."""
        return _without_people(masker_of(self._session)(text), self._users)

    @property
    def log_name(self) -> str:
        return last_part(self._session.name) or "A session"

    def session_names(self, names: list[str]) -> dict[str, str]:
        """Without their folders, and numbered if that leaves any alike."""
        short = [last_part(name) or "A session" for name in names]
        if len(set(short)) < len(short):
            short = [f"{name} ({number})" for number, name in enumerate(short, 1)]
        return dict(zip(names, short, strict=True))

    def thread_name(self, index: int) -> str:
        """By its number, as in the dashboard's sidebar. Its title is made of transcript text."""
        role = _ROLES[self._session.threads[index].role]
        return f"Thread {index + 1}: {thread_titles(self._session)[index] if self.with_text else role}"

    def table(self, table: Table[Any]) -> Table[Any]:
        headings = [column.heading.partition(" (")[0].rstrip("0123456789 ") for column in table.columns]
        stand_ins = [QUOTING_COLUMNS.get((table.name, heading)) for heading in headings]
        listed = COLUMNS.get(table.name, ())
        shown = [place for place, heading in enumerate(headings) if heading in listed or stand_ins[place]]

        def row(item: Any) -> list[Any]:
            cells = table.row(item)
            return [
                stand_in(item) if (stand_in := stand_ins[place]) and not self.with_text else cells[place]
                for place in shown
            ]

        columns = [table.columns[place] for place in shown]
        return Table(table.name, columns, table.items if shown else (), row)

    def finding(self, finding: Finding) -> tuple[str, str]:
        """Its heading and its text."""
        if finding.rule not in RULES:
            return f"{finding.severity}: {finding.rule}", LEFT_OUT
        message = finding.message if self.with_text else finding.public_message
        return finding.heading, f"{message} {finding.advice}"

    def evidence(self, check: Check) -> str:
        if check.title not in CHECKS:
            return LEFT_OUT
        return check.evidence if self.with_text else check.public_evidence


class SummaryDisclosure:
    """A summary's page shows figures, the titles of advice, which quote nothing, and its rows' names."""

    def __init__(self, overview: Overview, projects: list[str]) -> None:
        self._by = overview.by
        self._users = _user_names({f"{path}/" for path in (*projects, *(row.key for row in overview.rows))})
        self._projects = project_names(projects)

    def mask(self, text: str) -> str:
        return _without_people(masked(text), self._users)

    def name(self, key: str) -> str:
        """Of a file, its name alone. Of a project, as few folders as tell it from the others."""
        if key in (UNDATED, NO_PROJECT, NO_MODEL):
            return key
        if self._by == "file":
            return file_name(key) or "a file"
        name = self._projects[key] if self._by == "project" and "://" not in key else key
        return name if _PLAIN_NAME.fullmatch(name) else LEFT_OUT


def _without_people(text: str, users: re.Pattern[str] | None) -> str:
    text = HOME_FOLDER.sub("~", text)
    return users.sub("[user]", text) if users else text


def _user_names(texts: set[str]) -> re.Pattern[str] | None:
    """A name also turns up where no home folder gives it away: in a file's name, or in a path cut short."""
    paths = {
        text[max(found.start() - _BEFORE_HOME, 0) : found.end()]
        for pattern in _MAYBE_HOME
        for text in texts
        for found in pattern.finditer(text)
    }
    names = {name for path in paths for name in HOME_FOLDER.findall(path)}
    people = [name for name in names if len(name) > 2 and name.lower() not in _ROLE_ACCOUNTS]
    choices = "|".join(map(re.escape, sorted(people, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])") if people else None
