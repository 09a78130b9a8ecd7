"""Captured requests, gathered from files and sorted into the threads that made them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ctxviz.dialects.decoding import as_json
from ctxviz.dialects.requests import Exchange, UnreadableRequest
from ctxviz.dialects.usage import add_uncounted_cache
from ctxviz.model import Block, Kind, SessionDraft, ThreadDraft
from ctxviz.readers.files import DAMAGE, MISSHAPEN, LogFile, ReadAgain
from ctxviz.readers.inputs.framing import Bookmark
from ctxviz.readers.traffic.changes import ThreadOfCalls
from ctxviz.readers.traffic.lineage import CapturedCall, Lineage
from ctxviz.readers.traffic.twins import separate_twins

_SHORTEST_TASK = 12
"""A shorter argument of a tool call may equal a user message by chance."""
_SIDE_CALLS = {"title": "title", "suggestion": "suggestion", "summar": "summary"}
"""A word that a side call's request or reply opens with, and the name that it suggests."""


class Capture:
    """Gathers the exchanges of one or more files."""

    def __init__(self) -> None:
        self._exchanges: list[Exchange] = []
        self._blocks: dict[Block, Block] = {}
        self._splitter = _Splitter()
        self._latest = 0.0

    def read(
        self,
        file: LogFile,
        exchange_of: Callable[[Any], Exchange | None],
        entries_of: Callable[[Any], Iterable[Any]] = lambda record: [record],
        bookmark: Bookmark | None = None,
    ) -> "Capture":
        """A record holds entries, or is an array of them. A damaged entry costs that entry alone."""

        def take(record: Any) -> None:
            for number, entry in enumerate(record if isinstance(record, list) else entries_of(record), 1):
                place = "" if entry is record else f"entry {number}: "
                try:
                    problems = self._add(exchange_of(entry))
                except UnreadableRequest:
                    problems = ["the request body is missing, cut off or not valid JSON, skipped"]
                except DAMAGE:
                    problems = [MISSHAPEN]
                for problem in problems:
                    file.warn(place + problem)

        file.each(take, bookmark=bookmark)
        return self

    def session(self) -> SessionDraft:
        """Loggers write a call when it ends, so the calls are put in the order in which they began.

        It may be asked again once more has been read, and raises `ReadAgain` if that changes earlier calls.
        """
        exchanges, self._exchanges = self._exchanges, []
        times = [exchange.call.time or 0 for exchange in exchanges]
        if min(times, default=self._latest) < self._latest:
            raise ReadAgain
        self._latest = max([self._latest, *times])
        if all(times):
            exchanges.sort(key=lambda exchange: exchange.call.time or 0)
        return SessionDraft(self._splitter.threads(exchanges))

    def _add(self, exchange: Exchange | None) -> list[str]:
        """Keep an exchange, and return what was wrong with it."""
        if not exchange:
            return []
        exchange.share_blocks(self._blocks)
        self._exchanges.append(exchange)
        return exchange.problems


def split_threads(exchanges: Iterable[Exchange]) -> list[ThreadDraft]:
    """The threads of requests that are given in the order in which they were made, the main one first."""
    return _Splitter().threads(list(exchanges))


class _Splitter:
    """Goes on with the threads that it has, for as long as new requests only add to them."""

    def __init__(self) -> None:
        self._lineages: dict[str, Lineage] = defaultdict(Lineage)
        self._failures: dict[tuple[str, int], list[Exchange]] = defaultdict(list)
        self._nodes: list[CapturedCall] = []
        self._threads: dict[CapturedCall, tuple[ThreadOfCalls, list[CapturedCall]]] = {}
        """By its first call: each thread, and the calls that it has."""
        self._was_mended = False
        """Counts or parents were changed by a look at all the calls, which more calls could overturn."""

    def threads(self, exchanges: list[Exchange]) -> list[ThreadDraft]:
        is_continued, usages = bool(self._nodes), [exchange.call.usage for exchange in exchanges]
        add_uncounted_cache([exchange.call for exchange in exchanges])
        for exchange in exchanges:
            self._place(exchange)
        unnamed = self._lineages[""].nodes
        parents = [node.parent for node in unnamed]
        separate_twins(unnamed)
        self._was_mended |= parents != [node.parent for node in unnamed]
        self._was_mended |= usages != [exchange.call.usage for exchange in exchanges]
        if is_continued and exchanges and (self._was_mended or any(each.has_failed for each in exchanges)):
            raise ReadAgain
        named = [lineage.nodes for name, lineage in self._lineages.items() if name and lineage.nodes]
        groups = _group(unnamed) + named
        if not self._threads.keys() <= {group[0] for group in groups}:
            raise ReadAgain
        return _assign_roles(list(map(self._record, groups)), groups, self._nodes)

    def _place(self, exchange: Exchange) -> None:
        node = self._lineages[exchange.thread].add(exchange)
        if exchange.has_failed:
            before = node.parent.index if node.parent else max(node.index - 1, 0)
            self._failures[exchange.thread, before].append(exchange)
        else:
            self._nodes.append(node)

    def _record(self, group: list[CapturedCall]) -> ThreadDraft:
        is_managed = any(node.exchange.sent for node in group)
        thread, taken = self._threads.get(group[0]) or (ThreadOfCalls(is_managed=is_managed), [])
        if group[: len(taken)] != taken or is_managed != thread.is_managed:
            raise ReadAgain
        self._threads[group[0]] = thread, list(group)
        for node in group[len(taken) :]:
            thread.add(node)
            for exchange in (node.exchange, *self._failures.get((node.exchange.thread, node.index), ())):
                for event in exchange.events:
                    thread.builder.event(*event)
        draft = thread.finish()
        draft.name, draft.role, draft.spawned_by = "main", "main", ""  # `_assign_roles` starts from these.
        return draft


def _group(nodes: list[CapturedCall]) -> list[list[CapturedCall]]:
    """Cut the tree of calls into threads. A branch that ended before the next began was rewound."""
    last = list(range(len(nodes)))
    for node in reversed(nodes):
        if node.parent:
            last[node.parent.index] = max(last[node.parent.index], last[node.index])
    stays: set[CapturedCall] = set()
    for node in nodes:
        if not node.children:
            continue
        heir = max(node.children, key=lambda c: (bool(c.children), c.agent == node.agent, last[c.index]))
        rewound = (c for c in node.children if c.children and c.agent == heir.agent)
        stays.update([heir], (child for child in rewound if last[child.index] < heir.index))
    groups: list[list[CapturedCall]] = []
    group_of: list[list[CapturedCall]] = []
    for node in nodes:
        if node.parent and node in stays:
            group_of.append(group_of[node.parent.index])
        else:
            groups.append([])
            group_of.append(groups[-1])
        group_of[-1].append(node)
    return groups


def _assign_roles(
    threads: list[ThreadDraft], groups: list[list[CapturedCall]], nodes: list[CapturedCall]
) -> list[ThreadDraft]:
    """Give each thread its role and name, and put the main one first."""
    if not threads:
        return []
    spawners = dict(_spawners(nodes))
    for thread, group in zip(threads, groups, strict=True):
        if spawner := spawners.get(group[0]):
            thread.role, thread.spawned_by = "subagent", spawner.tool_id
    main, main_group = max(zip(threads, groups, strict=True), key=lambda pair: _claim_to_be_main(*pair))
    continued = {(node.agent, node.prompt_hash) for group in groups if len(group) > 1 for node in group}
    names = Counter(["main"])
    for thread, group in zip(threads, groups, strict=True):
        if thread is main:
            continue
        name = _describe(
            thread, group[0], main_group[0], is_repeat=(group[0].agent, group[0].prompt_hash) in continued
        )
        name = group[0].exchange.agent or name
        names[name] += 1
        number = names[name] + (name == "conversation")
        thread.name = name if number == 1 else f"{name} {number}"
    main.role = "main"
    return [main, *(thread for thread in threads if thread is not main)]


def _claim_to_be_main(thread: ThreadDraft, group: list[CapturedCall]) -> tuple[bool, bool, bool, int, int]:
    first = group[0]
    size = sum(len(each.block.text) for each in thread.arrivals) if len(group) == 1 else 0
    return (thread.role == "main", first.parent is None, _has_tools(first), len(group), size)


def _describe(thread: ThreadDraft, first: CapturedCall, main: CapturedCall, *, is_repeat: bool) -> str:
    """Set the role of a thread that is not the main one, and say what it is."""
    if thread.role == "subagent":
        return "sub-agent"
    if len(thread.calls) > 1:
        thread.role = "subagent" if first.parent else "main"
        return "fork" if first.parent else "conversation"
    is_peer = _has_tools(first) or (first.agent == main.agent and not _has_tools(main))
    if is_peer and first.exchange.messages and not first.parent and not is_repeat:
        return "conversation"
    thread.role = "side"
    usage = first.exchange.call.usage
    if is_repeat:
        return "retry"
    if not first.exchange.messages or (usage and usage.output == 1):
        return "probe"
    asked = [*first.exchange.messages[-1], *([] if first.parent else first.exchange.prefix)]
    asked += first.exchange.call.reply
    request = " ".join(block.text[:600] for block in asked).lower()
    return next((name for word, name in _SIDE_CALLS.items() if word in request), "side call")


def _has_tools(node: CapturedCall) -> bool:
    return any(b.kind is Kind.TOOL_DEFINITION and b.name != "response_format" for b in node.exchange.prefix)


def _spawners(nodes: list[CapturedCall]) -> Iterator[tuple[CapturedCall, Block]]:
    """Each call whose newest user text was an argument of an earlier tool call, with that tool call."""
    tasks: dict[str, Block] = {}
    for node in nodes:
        for block in node.exchange.messages[-1] if node.exchange.messages else ():
            if block.kind is Kind.USER and (spawner := tasks.get(block.text.strip())):
                yield node, spawner
                # A warm-up call with no messages may open the sub-agent's thread.
                if node.parent and not node.parent.parent and not node.parent.exchange.call.reply:
                    yield node.parent, spawner
        for block in node.exchange.call.reply:
            arguments = as_json(block.text) if block.kind is Kind.TOOL_CALL else {}
            texts = (value.strip() for value in arguments.values() if isinstance(value, str))
            tasks.update((text, block) for text in texts if len(text) >= _SHORTEST_TASK)
