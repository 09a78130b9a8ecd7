"""One file's records, sorted into conversations."""

from msgspec import UNSET

from ctxviz.dialects.decoding import as_text
from ctxviz.model import Block
from ctxviz.readers.files import LogFile, ReadAgain
from ctxviz.readers.formats.claude_code.records import (
    FILLERS,
    Line,
    Message,
    Note,
    Record,
    ToolUseResult,
    UnknownTypeError,
    Version,
    sharing,
    version_of,
)
from ctxviz.readers.formats.claude_code.totals import Totals
from ctxviz.readers.inputs.framing import Bookmark

BOOKKEEPING = frozenset(
    {
        "agent-color",
        "agent-name",
        "agent-setting",
        "ai-title",
        "attribution-snapshot",
        "bridge-session",
        "custom-title",
        "file-history-delta",
        "file-history-snapshot",
        "frame-link",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "queue-operation",
        "rate_limit_event",
        "result",
        "stream_event",
        "summary",
        "tag",
        "tool_progress",
        "tool_use_summary",
        "worktree-state",
    }
)


class Transcript:
    """Hands out a file's lines, and on later calls those that were appended."""

    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.session_id = ""
        self.project = ""
        self.custom_title = self.ai_title = ""
        self.version: Version = ()
        """Of Claude Code, when the file was begun."""
        self.spawned: dict[str, str] = {}
        """For a sub-agent's id, the id of the tool call that started it."""
        self.is_agent: bool | None = None
        """Whether the file is a sub-agent's own. None until it has a line."""
        self.totals = Totals()
        self._bookmark = Bookmark()
        self._new: list[Line] = []
        self._uuids: set[str] = set()
        self._missing_parents: set[str] = set()
        self._agents: dict[str, None] = {}
        self._agent_of: dict[str | None, str] = {}
        """By the uuid of a sub-agent's line."""
        self._latest_agent = ""
        self._has_main_reply = False
        self._additions: dict[tuple[Block, ...], tuple[Block, ...]] = {}
        """One copy of each, since the same reminders come again and again."""
        self._state: dict[str, str] = {}
        self._latest: object = None
        self._previous = ""
        self._reply: Message | None = None

    def new_lines(self) -> dict[str, list[Line]]:
        """Each conversation's new lines, parents first, by its agent's id. The main one, "", comes first."""
        self.file.each(self._add, Record, self._bookmark)
        lines, self._new = self._new, []
        if self.is_agent is None and lines:
            self.is_agent = lines[0].agent is not None
        main: list[Line] = []
        agents: dict[str, list[Line]] = {agent: [] for agent in self._agents}
        for line in self._parents_first(lines):
            is_orphan = line.parent is not None and line.parent not in self._uuids
            if is_orphan and line.parent:
                self._missing_parents.add(line.parent)
            if line.agent is None:
                main.append(line)
                self._has_main_reply |= line.part == "reply"
                continue
            known = line.agent or self._agent_of.get(line.parent) or (self._latest_agent if is_orphan else "")
            self._agent_of[line.uuid] = self._latest_agent = known or f"inline {line.uuid}"
            agents.setdefault(self._latest_agent, []).append(line)
        self._agents = dict.fromkeys(agents)
        has_main = self._has_main_reply or (not agents and self.is_agent is not None)
        return {"": main, **agents} if has_main else agents

    def _parents_first(self, lines: list[Line]) -> list[Line]:
        unplaced = {line.uuid: line for line in lines if line.uuid}
        if not unplaced.keys().isdisjoint(self._missing_parents):
            raise ReadAgain
        ordered: list[Line] = []
        for line in lines:
            if line.uuid and unplaced.pop(line.uuid, None) is None:
                continue
            if line.parent not in unplaced:
                ordered.append(line)
                continue
            chain = [line]
            while parent := unplaced.pop(chain[-1].parent or "", None):
                chain.append(parent)
            ordered += reversed(chain)
        return ordered

    def _add(self, record: Record) -> None:
        fill = FILLERS.get(record.type)
        if fill is None and record.type not in BOOKKEEPING:
            self.file.skip(record.type)
        elif record.type == "result" and record.uuid not in self._uuids:
            self.totals.add(record)
        elif fill is None:
            self.custom_title = as_text(record.custom_title) or self.custom_title
            self.ai_title = as_text(record.ai_title) or self.ai_title
        uuid, parent = record.uuid, record.parent_uuid
        if type(uuid) is not str:
            uuid = as_text(uuid)
        if uuid in self._uuids or not (fill or uuid or record.permission_mode):
            return
        if parent == self._previous:
            parent = self._previous  # The same text as one object, which saves memory on nearly every line.
        elif parent is not None and type(parent) is not str:
            parent = "" if parent is UNSET else as_text(parent)
        self._previous = uuid
        line = Line(uuid, parent, record.timestamp)
        # Placed first, so that a damaged record still joins its children to its parent.
        self._new.append(line)
        if uuid:
            self._uuids.add(uuid)
        if record.is_sidechain is True or record.streamed_parent:
            line.agent = as_text(record.agent_id or record.streamed_parent or None)
        state = (record.session_id, record.version, record.cwd)
        if state != self._latest or record.permission_mode:
            self._latest = state
            line.notes = self._changes(record)
        if fill:
            try:
                fill(record, line)
            except UnknownTypeError as error:
                self.file.skip(error)
        # The garbage collector stops visiting a tuple of blocks, but never a list.
        line.blocks = tuple(line.blocks)
        if line.part == "addition":
            line.blocks = self._additions.setdefault(line.blocks, line.blocks)
        elif line.part == "none":
            line.time = None
        elif line.reply:
            line.reply = self._reply = sharing(line.reply, self._reply)
            if record.streamed_parent is not UNSET:
                self.totals.reply_ids[line.reply.id] = None
        outcome = record.tool_use_result
        if type(outcome) is ToolUseResult and outcome.agent_id and line.part == "result":
            self.spawned.setdefault(as_text(outcome.agent_id), line.blocks[0].tool_id)

    def _changes(self, record: Record) -> tuple[Note, ...]:
        """What differs from the records before, of the things that the system prompt is made from."""
        self.session_id = as_text(record.session_id) or self.session_id
        self.project = self.project or as_text(record.cwd)
        self.version = self.version or version_of(record.version)
        notes: list[Note] = []
        for name, value in (
            ("session id", record.session_id),
            ("Claude Code version", record.version),
            ("working folder", record.cwd),
            ("permission mode", record.permission_mode),
        ):
            if now := as_text(value):
                before, self._state[name] = self._state.get(name, now), now
                if before != now:
                    notes.append(("harness_change", f"the {name} changed from {before} to {now}"))
        return tuple(notes)
