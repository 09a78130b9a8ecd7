"""What one compaction or eviction took: the user's instructions, files, and what was needed later."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from ctxviz.analysis.faults import (
    Fault,
    LostFile,
    evicted_at,
    fault_causes,
    faults_among,
    lost_files,
    lost_until,
)
from ctxviz.analysis.positions.directives import TYPED_LENGTH, is_standing, typed_directives
from ctxviz.analysis.retention import FEWEST_TERMS, Fate, Match, Summary, terms_of
from ctxviz.analysis.wording import last_part
from ctxviz.facts.labels import typed_words
from ctxviz.model import Form, Ints, Kind, Span, Thread, Timeline, memoized

FileFate = Literal["attached again", "named", "not named", "unknown"]

_ANSWERS_KEPT = 16
_JUDGED_CHARACTERS = 20_000
_HARNESS_NOTE = re.compile(r"\[Request interrupted[^\]]*\]|<(command-args|bash-\w+)>.*</\1>", re.DOTALL)


class Said(NamedTuple):
    """A message of the user's."""

    span: Span
    quote: str
    """Its sentences that are worded as rules; without any, all of it."""
    rank: int
    """0 for a standing rule, 1 for another rule, 2 for the task, 4 for a likely paste, and 3 for the rest."""


class Instruction(NamedTuple):
    said: Said
    match: Match
    """With the summary; or "verbatim" with no passage if the prompt has a copy of the message."""


class File(NamedTuple):
    lost: LostFile
    name: str
    """With as many folders as tell it from the others that went."""
    fate: FileFate
    needed_at: tuple[int, ...]
    """The calls that needed something of it while it was missing."""


class Forgetting(NamedTuple):
    timeline: Timeline
    call: int
    """The first call after it."""
    dropped: Ints
    summaries: list[Span]
    """What took their place."""
    summary_text: str
    is_readable: bool
    """Not so if a summary is encrypted, modelled or not in the log."""
    unlogged_tokens: int
    """What the agent put in besides, and the log does not show."""
    instructions: list[Instruction]
    """The worst losses first."""
    files: list[File]
    """Those that were needed or read again first."""
    faults: list[Fault]

    @property
    def tokens(self) -> int:
        return int(self.timeline.tokens[self.dropped].sum())

    @property
    def is_compaction(self) -> bool:
        return bool(self.summaries)

    @property
    def fault_calls(self) -> list[int]:
        return sorted({fault.call for fault in self.faults})


def removal_calls(timeline: Timeline) -> Ints:
    """The calls just before which something was evicted."""
    return np.flatnonzero(timeline.evictions)


@memoized
def worst_removal(timeline: Timeline) -> int | None:
    """Each call that ran into it and each user message that it took counts one. Tokens break a tie."""
    calls, n_calls = removal_calls(timeline), timeline.n_calls
    if not len(calls):
        return None
    causes, gone = fault_causes(timeline), np.flatnonzero(timeline.evicted)
    fault_calls = np.bincount(np.unique(causes.removed_at * n_calls + causes.call) // n_calls, None, n_calls)
    tokens, messages = (
        np.bincount(timeline.end[gone], weights[gone], n_calls)[calls]
        for weights in (timeline.tokens, timeline.kind == Kind.USER)
    )
    return int(calls[np.lexsort((-calls, tokens, messages + fault_calls[calls]))[-1]])


def removal_behind(timeline: Timeline, call: int) -> int | None:
    """The removal at that call, or else the latest that the call ran into."""
    if timeline.evictions[call]:
        return call
    causes = fault_causes(timeline)
    return max(causes.removed_at[causes.call == call].tolist(), default=None)


def forgotten_at(timeline: Timeline, call: int) -> Forgetting:
    return _answers(timeline)(call)


@memoized
def _answers(timeline: Timeline) -> Callable[[int], Forgetting]:
    return lru_cache(_ANSWERS_KEPT)(lambda call: _forgotten(timeline, call))


def _forgotten(timeline: Timeline, call: int) -> Forgetting:
    is_new = (timeline.start == call) & (timeline.end > call)
    is_summary = (timeline.kind == Kind.SUMMARY) | (timeline.form == Form.MODELLED_SUMMARY)
    is_unlogged = is_new & timeline.stand_in & (timeline.kind == Kind.UNLOGGED)
    if not (is_new & is_summary).any():
        # The log leaves the summary out, and only the reported size shows that there is one.
        is_summary, is_unlogged = is_unlogged, is_new & is_summary
    summaries = timeline.where(is_new & is_summary)
    text = "\n\n".join(span.block.text for span in summaries if span.block.text)
    is_readable = all(span.block.text and not span.block.opaque for span in summaries)
    dropped = evicted_at(timeline, call)
    faults = faults_among(timeline, fault_causes(timeline).removed_at == call)
    return Forgetting(
        timeline,
        call,
        dropped,
        summaries,
        text,
        is_readable,
        int(timeline.tokens[is_unlogged].sum()),
        _instructions(timeline, call, Summary(text), is_readable),
        _files(timeline, call, text, is_readable, faults),
        faults,
    )


def _instructions(timeline: Timeline, call: int, summary: Summary, is_readable: bool) -> list[Instruction]:
    is_live = (timeline.start <= call) & (call < timeline.end)
    remaining = timeline.where(is_live & (timeline.kind == Kind.USER) & timeline.has_text)
    copies = {span.block.text for span in remaining}
    excerpts = {span.source: span.block.text for span in remaining if span.form is Form.EXCERPT}
    found = []
    for said in dict.fromkeys(_at_stake(timeline, call)):
        if said.span.block.text in copies:
            match = Match("verbatim", 1.0)
        elif excerpt := excerpts.get(said.span.source):
            match = Summary(excerpt).match(said.quote)._replace(start=0, end=0)
        else:
            match = summary.match(said.quote)
        is_unknown = not is_readable and match.fate in ("lost", "in part")
        found.append(Instruction(said, Match("unknown") if is_unknown else match))
    return sorted(found, key=_gravity)


def _gravity(instruction: Instruction) -> tuple[bool, int, int, int]:
    said, fate = instruction.said, instruction.match.fate
    return fate in ("kept", "verbatim"), said.rank, get_args(Fate).index(fate), -said.span.start


def _at_stake(timeline: Timeline, call: int) -> Iterator[Said]:
    """The messages that left, and those that had lived on in a summary that left."""
    dropped, is_loss = evicted_at(timeline, call), lost_until(timeline) > call
    is_message = is_loss & (timeline.kind == Kind.USER)
    yield from _said(timeline, dropped[is_message[dropped]])
    for index in dropped[timeline.kind[dropped] == Kind.SUMMARY].tolist():
        block, start = timeline.spans[index].block, timeline.start[index]
        if block.text and not block.opaque:
            old = Summary(block.text)
            earlier = _said(timeline, np.flatnonzero(is_message & (timeline.end <= start)))
            yield from (said for said in earlier if old.match(said.quote).fate != "lost")


def _said(timeline: Timeline, spans: Ints) -> Iterator[Said]:
    return filter(None, (_reader(timeline.thread)(timeline.spans[i].block.text) for i in spans.tolist()))


@memoized
def _reader(thread: Thread) -> Callable[[str], Said | None]:
    """Reads a message by its text, so that a harness's copy stands for the first."""
    first: dict[str, Span] = {}
    for span in Timeline.recorded(thread).of_kind(Kind.USER):
        first.setdefault(span.block.text, span)

    @lru_cache(None)
    def read(text: str) -> Said | None:
        words = typed_words(text).strip()
        rules = [directive.sentence for directive in typed_directives(words)]
        quote = " ".join(rules) or words[:_JUDGED_CHARACTERS]
        if _HARNESS_NOTE.fullmatch(words) or not (rules or len(terms_of(quote)) >= FEWEST_TERMS):
            return None
        is_task = text == next(iter(first))
        ranks = (any(map(is_standing, rules)), bool(rules), is_task, len(words) <= TYPED_LENGTH, True)
        return Said(first[text], quote, ranks.index(True))

    return read


def _files(timeline: Timeline, call: int, summary: str, is_readable: bool, faults: list[Fault]) -> list[File]:
    needed: dict[int, set[int]] = {}
    for fault in faults:
        needed.setdefault(fault.source, set()).add(fault.call)
    lost, files = lost_files(timeline).get(call, []), []
    for file in lost:
        name = _distinct_name(file, lost)
        fate: FileFate = "not named" if is_readable else "unknown"
        # A harness may attach its files a call after it compacts.
        if file.back and not file.back.block.tool_id and file.back.start <= call + 1:
            fate = "attached again"
        elif name_in(summary, name):
            fate = "named"
        files.append(File(file, name, fate, tuple(sorted(needed.get(file.source, ())))))
    return sorted(files, key=lambda f: (not f.lost.is_read_again, -len(f.needed_at), -f.lost.source))


def _distinct_name(file: LostFile, among: list[LostFile]) -> str:
    name, folders = last_part(file.path) or file.path, file.path.replace("\\", "/").split("/")[:-1]
    others = [other.path.replace("\\", "/") for other in among if other.path != file.path]
    while folders and (others := [path for path in others if f"/{path}".endswith(f"/{name}")]):
        name = f"{folders.pop()}/{name}"
    return name


def name_in(text: str, name: str) -> re.Match[str] | None:
    return re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text) if name in text else None
