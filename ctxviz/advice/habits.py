"""Where a recorded thread shows a costly habit, and stages that replay it with a better one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ctxviz.advice.prefix import parts_by_span
from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.cache.plan import cache_plan, causes_removed
from ctxviz.engine.stages.base import Action, Runnable
from ctxviz.engine.summaries import summary_tokens
from ctxviz.engine.window import Window
from ctxviz.facts.file_history import file_history
from ctxviz.facts.needs import needs_of
from ctxviz.facts.tool_calls import arguments_of, command_of
from ctxviz.model import Block, Call, ExtraCall, Form, Kind, Reason, Slot, Thread, Timeline, memoized

LONG_CONVERSATION = 100_000
"""The prompt size from which a return to a cold cache is worth a compaction."""
_TASK_CALLS = 15
"""How many calls must do without the earlier conversation for their turn to count as a new task."""
_TASK_WORDS, _OPENING_WORDS = 8, 15
_POINTING_BACK = frozenset(
    [
        "it",
        "its",
        "this",
        "that",
        "these",
        "those",
        "them",
        "same",
        "again",
        "also",
        "too",
        "instead",
        "continue",
        "above",
        "earlier",
        "previous",
    ]
)
"""A shorter message, or one that opens with any of these words, leans on what came before."""
_SHARED_FILES = 0.25
"""The share of its files that a new task may have in common with the one before."""
_EXPLORING_CALLS, _EXPLORING_TOKENS = 5, 15_000
_REPORT_RATIO = 8.0
_REPORT = Block(Kind.SUMMARY, name="sub-agent's report")
_LOOKING_TOOLS = frozenset({"grep", "glob", "ls", "find", "search", "websearch", "webfetch", "listdirectory"})
_LOOKING_COMMANDS = ("rg ", "grep ", "ls", "find ", "fd ", "tree", "wc ", "git log", "git show", "git grep")


class CompactOnReturn(NamedTuple):
    """The agent's own stages, with a compaction by hand wherever the user came back to a cold cache."""

    calls: Sequence[int]
    stages: Sequence[Runnable]

    def start(self, window: Window) -> list[Action]:
        calls = frozenset(self.calls)

        def ask() -> None:
            if window.call in calls and sum(window.used) > LONG_CONVERSATION:
                window.step = replace(window.step, asks_to_compact=True)

        def charge_in_full() -> None:
            if window.call in calls and window.extra_calls:
                call, fresh, cached, output = window.extra_calls[-1]
                if call == window.call:
                    window.extra_calls[-1] = ExtraCall(call, fresh + cached, 0, output)

        return [ask, *(action for stage in self.stages for action in stage.start(window)), charge_in_full]


class Clear(NamedTuple):
    """A stage that starts an empty conversation at each new task."""

    thread: Thread

    def start(self, window: Window) -> list[Action]:
        calls, listings = frozenset(new_tasks(self.thread)), parts_by_span(self.thread)
        contents = _contents(window)

        def act() -> None:
            if window.call not in calls:
                return
            for key in next(contents):
                span = window.shown[key]
                is_old = span.start < window.call or span.block.role == "assistant"
                if is_old and span.slot is not Slot.SYSTEM and span.source not in listings:
                    window.evict(key, Reason.NOT_RELEVANT)
            for name in list(window.own):
                window.withdraw(name, Reason.NOT_RELEVANT)

        return [act]


class Delegate(NamedTuple):
    """A stage that puts a sub-agent's report in the place of each exploration, once that is over.

    The exploring calls stay in the thread, at its size, which overstates what a sub-agent pays for them.
    """

    thread: Thread

    def start(self, window: Window) -> list[Action]:
        first_by_end = {calls.stop: calls.start for calls in explorations(self.thread)}
        contents = _contents(window)

        def act() -> None:
            if (first := first_by_end.get(window.call)) is None:
                return
            keys = [
                key
                for key in next(contents)
                if window.shown[key].start > first
                and window.shown[key].block.role in ("assistant", "tool")
                and not window.is_protected(key)
            ]
            if not keys:
                return
            spans = [window.shown[key] for key in keys]
            report = summary_tokens(sum(span.tokens for span in spans), _REPORT_RATIO)
            for key in keys:
                window.evict(key, Reason.SUMMARISED, cascade=Reason.SUMMARISED)
            order = min(span.order for span in spans)
            window.put(f"report {first}", _REPORT, report, Form.MODELLED_SUMMARY, order, spans[0].message)
            # The sub-agent pays for a prefix of its own, taken to be as large as this one, and its report.
            window.extra_calls.append(ExtraCall(window.call, window.used[Slot.SYSTEM], 0, report))

        return [act]


def _contents(window: Window) -> Iterator[list[int]]:
    """At each request, the keys of the blocks in the prompt, found without going over all that have left."""
    keys, n_keys, n_entered = list[int](), 0, 0
    while True:
        new = (*range(n_keys, len(window.shown)), *(item.key for item in window.entered[n_entered:]))
        n_keys, n_entered = len(window.shown), len(window.entered)
        keys = window.with_content(sorted({*keys, *new}))
        yield keys


def cold_returns(thread: Thread, assumptions: Assumptions) -> list[int]:
    """The calls at which the user came back to a cache that had expired."""
    is_cold = cache_plan(thread, assumptions).is_expired.copy()
    breaks = find_breaks(Timeline.recorded(thread), assumptions.only_prices)
    # A best-effort cache may lapse sooner than its rules say.
    is_cold[[found.call for found in breaks if found.cause == "expired" and not found.is_minor]] = True
    is_cold &= ~causes_removed(thread, assumptions)
    return [call for call in _turn_starts(thread) if is_cold[call]]


@memoized
def new_tasks(thread: Thread) -> list[int]:
    """The turns that work on other files than the task before, and for a while need nothing from it."""
    recorded, paths = Timeline.recorded(thread), defaultdict[int, set[str]](set)
    for use in file_history(thread).uses:
        paths[use.call].add(use.access.path)
    is_request = (recorded.kind == Kind.USER) & ~recorded.stand_in
    requests: dict[int, str] = defaultdict(str)
    for span in recorded.where(is_request):
        requests[span.start] += f"{span.block.text}\n"
    found: list[int] = []
    earlier: set[str] = set()
    for before, call in pairwise([0, *_turn_starts(thread)]):
        earlier.update(*(paths[number] for number in range(before, call)))
        since, until = found[-1] if found else 0, call + _TASK_CALLS
        if call - since < _TASK_CALLS or until > recorded.n_calls or not _stands_alone(requests[call]):
            continue
        later = {path for number in range(call, until) for path in paths[number]}
        is_elsewhere = earlier and later and len(earlier & later) <= _SHARED_FILES * len(later)
        if is_elsewhere and not _looks_back(thread, range(call, until), later):
            found.append(call)
            earlier.clear()
    return found


@memoized
def explorations(thread: Thread) -> list[range]:
    """Long stretches of one turn in which every reply only read or searched."""
    recorded, found, first = Timeline.recorded(thread), list[range](), 0
    is_result = (recorded.kind == Kind.TOOL_RESULT) & ~recorded.stand_in & (recorded.replaces < 0)
    taken_in = np.bincount(recorded.start, recorded.tokens * is_result, recorded.n_calls + 1)
    for (is_looking, _), calls in groupby(thread.calls, lambda call: (_only_looks(thread, call), call.turn)):
        stop = first + len(list(calls))
        if (
            is_looking
            and stop - first >= _EXPLORING_CALLS
            and taken_in[first + 1 : stop].sum() >= _EXPLORING_TOKENS
        ):
            found.append(range(first, stop))
        first = stop
    return found


def _turn_starts(thread: Thread) -> list[int]:
    calls = thread.calls
    return [number for number in range(1, len(calls)) if calls[number].turn != calls[number - 1].turn]


def _stands_alone(request: str) -> bool:
    words = request.lower().split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS]
    return len(words) >= _TASK_WORDS and _POINTING_BACK.isdisjoint(re.findall(r"\w+", " ".join(words)))


def _looks_back(thread: Thread, calls: range, files: set[str]) -> bool:
    """Whether one of the calls needs something that only the conversation before them holds.

    The words in the paths of their own files do not count, since a new session would find those.
    """
    needs, recorded, paths = needs_of(thread), Timeline.recorded(thread), "\n".join(files)
    theirs = np.flatnonzero((calls.start <= needs.call) & (needs.call < calls.stop))
    newest = needs.newest[theirs]
    start, is_reply = recorded.start[newest], recorded.kind[newest] == Kind.ASSISTANT
    is_old = (start - is_reply < calls.start) & (recorded.slot[newest] != Slot.SYSTEM)
    return any(needs.subjects[subject] not in paths for subject in needs.subject[theirs[is_old]].tolist())


def _only_looks(thread: Thread, call: Call) -> bool:
    def looks(request: Block) -> bool:
        if accesses := file_history(thread).accesses_of(request):
            return all(access.action == "read" for access in accesses)
        name = request.name.lower().replace("_", "")
        return name in _LOOKING_TOOLS or command_of(arguments_of(request)).startswith(_LOOKING_COMMANDS)

    requests = [block for block in call.reply if block.kind is Kind.TOOL_CALL]
    return bool(requests) and all(map(looks, requests))
