"""Claude Code transcripts: a tree of records, with sub-agents inline or in files of their own."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ctxviz.dialects.decoding import Json, as_json, as_object, as_text, first_entry
from ctxviz.model import Block, Kind, SessionDraft, ThreadDraft
from ctxviz.readers.files import LogFile, ReadAgain
from ctxviz.readers.formats.claude_code.conversation import Conversation, CountedReplies
from ctxviz.readers.formats.claude_code.records import Line
from ctxviz.readers.formats.claude_code.transcript import Transcript
from ctxviz.readers.formats.claude_code.unlogged import LISTINGS, UnloggedNotes
from ctxviz.readers.inputs.framing import Bookmark

_SIDE_CALL = re.compile(r"a(compact|prompt_suggestion|side_question)-")

_Agent = tuple[str, Conversation, Json]
"""A sub-agent's id, conversation and metadata."""


def matches(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("type") in ("user", "assistant", "attachment", "system", "progress")
        and ("parentUuid" in record or "parent_tool_use_id" in record or _is_bare_message(record))
    )


def is_part(record: Any) -> bool:
    return record.get("isSidechain") is True


def read(file: LogFile) -> Iterator[SessionDraft]:
    counted = CountedReplies()
    main_file = _File(file, counted)
    agent_files: dict[LogFile, _File] = {}
    transcript = main_file.transcript
    while True:
        counted.up_to_date.clear()
        (_, main), *inline = main_file.read(None) or [("", Conversation(counted))]
        agents: list[_Agent] = [(agent, conversation, {}) for agent, conversation in inline]
        spawned = dict(transcript.spawned)
        for other in _agent_files(transcript):
            part = agent_files[other] = agent_files.get(other) or _File(other, counted)
            agents += [(agent, each, part.metadata()) for agent, each in part.read(main_file.listings)]
            spawned |= part.transcript.spawned
        threads = [main.thread, *_agent_threads(main, agents, spawned)]
        transcript.totals.apply(threads)
        yield SessionDraft(
            threads,
            transcript.session_id,
            transcript.project,
            warnings=transcript.totals.warnings,
            title=transcript.custom_title or transcript.ai_title,
        )


class _File:
    """The conversations in one transcript."""

    def __init__(self, file: LogFile, counted: CountedReplies) -> None:
        self.transcript = Transcript(file)
        self.listings: list[Block] = []
        """The lists of tools and skills in the main agent's first prompt."""
        self._counted = counted
        self._conversations: dict[str, tuple[Conversation, UnloggedNotes]] = {}
        self._premises: dict[str, object] = {}
        """By agent: what its unlogged notes were predicted from."""
        self._metadata: defaultdict[LogFile, tuple[Bookmark, list[Any]]] = defaultdict(
            lambda: (Bookmark(), [])
        )

    def read(self, listings: list[Block] | None) -> list[tuple[str, Conversation]]:
        """Each agent's id and conversation, brought up to date. `listings` is None for the main file."""
        new = self.transcript.new_lines()
        if list(new)[: len(self._conversations)] != list(self._conversations):
            raise ReadAgain
        for agent, lines in new.items():
            if listings is None:
                thread = self._add(agent, lines, [], is_agent=bool(self.transcript.is_agent))
                opening = (each.block for call in thread.calls[:1] for each in call.arrived)
                listings = self.listings = [block for block in opening if block.name in LISTINGS]
            else:
                self._add(agent, lines, listings, is_agent=True)
        return [(agent, conversation) for agent, (conversation, _) in self._conversations.items()]

    def metadata(self) -> Json:
        """What Claude Code notes of a sub-agent in a file beside its log."""
        file = self.transcript.file
        for other in file.beside(f"{glob.escape(file.path.stem)}.meta.json"):
            bookmark, records = self._metadata[other]
            records += other.records(bookmark=bookmark)
            return as_object(first_entry(records))
        return {}

    def _add(self, agent: str, lines: list[Line], listings: list[Block], *, is_agent: bool) -> ThreadDraft:
        version = self.transcript.version
        if self._premises.setdefault(agent, (version, listings)) != (version, listings):
            raise ReadAgain
        if agent not in self._conversations:
            notes = UnloggedNotes(version, listings, is_agent=is_agent)
            self._conversations[agent] = Conversation(self._counted), notes
        conversation, notes = self._conversations[agent]
        conversation.add(notes.added_to(lines))
        return conversation.thread


def _is_bare_message(record: dict[str, Any]) -> bool:
    return (
        "sessionId" in record and isinstance(record.get("message"), dict) and "content" in record["message"]
    )


def _agent_threads(main: Conversation, agents: list[_Agent], spawned: dict[str, str]) -> list[ThreadDraft]:
    """The sub-agents' threads with their names and roles, by their first call's time."""
    agents = sorted((a for a in agents if a[1].thread.calls), key=lambda a: a[1].thread.calls[0].time or 0)
    askers = [main, *(conversation for _, conversation, _ in agents)] if agents else []
    requests = {block.tool_id: as_json(block.text) for each in askers for block in each.agent_requests}
    for agent, conversation, metadata in agents:
        conversation.thread.spawned_by = spawned.get(agent) or as_text(metadata.get("toolUseId"))
        _identify(agent, conversation.thread, metadata, requests)
    threads = [conversation.thread for _, conversation, _ in agents]
    if any((thread.role, thread.name) == ("side", "compact") for thread in threads):
        main.thread.events = [event for event in main.thread.events if event.kind != "unlogged_summary_call"]
    return threads


def _agent_files(transcript: Transcript) -> Iterator[LogFile]:
    main = transcript.file
    if transcript.is_agent:
        return
    for name in dict.fromkeys([main.path.stem, transcript.session_id]):
        if re.fullmatch(r"\w[^/\\]*", name):
            for depth in ("", "*/*/"):
                found = main.beside(f"{glob.escape(name)}/subagents/{depth}agent-*.jsonl")
                yield from (file for file in found if not file.is_used)
    for file in main.beside("agent-*.jsonl"):
        if not file.is_used and file.glance(_session_id) == transcript.session_id != "":
            yield file


def _session_id(record: Any) -> Any:
    return as_object(record).get("sessionId")


def _identify(agent: str, thread: ThreadDraft, metadata: Json, requests: dict[str, Json]) -> None:
    """Set the thread's role, name and spawning call.

    That call is taken out of `requests`, so that agents with equal prompts get their calls in order.
    """
    task = next((each.block for each in thread.arrivals if each.block.role == "user"), Block(Kind.USER))
    side = _SIDE_CALL.match(agent)
    if side or task.text == "Warmup":
        thread.role, thread.name = "side", side[1].replace("_", " ") if side else "warmup"
        return
    if not thread.spawned_by:
        opening = "".join(each.block.text for each in thread.calls[0].arrived)
        fitting = (key for key, asked in requests.items() if _fits(asked, opening, metadata))
        thread.spawned_by = agent if agent in requests else next(fitting, "")
    described = requests.pop(thread.spawned_by, {}) | metadata
    name = described.get("description") or described.get("agentType") or task.text or "agent"
    thread.role, thread.name = "subagent", " ".join(as_text(name)[:200].split())[:48]


def _fits(request: Json, opening: str, metadata: Json) -> bool:
    prompt, description = as_text(request.get("prompt")), request.get("description")
    return bool(
        (prompt and prompt in opening) or (description and description == metadata.get("description"))
    )
