"""A thread from its requests: what changed from each to the next, and why."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, takewhile

from msgspec.structs import replace

from ctxviz.dialects.requests import Exchange
from ctxviz.model import Arrival, Block, CallDraft, Kind, Reason, ThreadDraft
from ctxviz.readers.ancestry import upwards
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.readers.conversation import append_message
from ctxviz.readers.files import ReadAgain
from ctxviz.readers.traffic.lineage import CapturedCall, normalise
from ctxviz.readers.traffic.managed import as_managed

_STUB_WORDS = re.compile(r"omitted|elided|truncated|cleared|removed|masked|pruned|compacted", re.IGNORECASE)
_STUB_LENGTH = 300
_AGENT_STEPS = frozenset({Kind.ASSISTANT, Kind.TOOL_CALL, Kind.TOOL_RESULT})
_FETCHED = frozenset({Kind.MEMORY, Kind.DOCUMENT})


class ThreadOfCalls:
    """Takes one thread's calls in order."""

    def __init__(self, *, is_managed: bool = False) -> None:
        """`is_managed`: a policy changed some of the requests before they were sent."""
        self.builder, self.is_managed = ThreadBuilder(), is_managed
        self._merged = ThreadDraft()
        self._sent = ThreadBuilder() if is_managed else None
        self._previous: CapturedCall | None = None
        self._summaries: set[tuple[str, str]] = set()

    def add(self, node: CapturedCall) -> None:
        exchange, builder = node.exchange, self.builder
        follows = self._previous is not None and node.parent is self._previous
        compacts = self._mark_summaries(node) and self._previous is not None
        builder.set_prefix(exchange.prefix)
        if self._previous and follows and node.is_chained:
            arrivals = [self._previous.exchange.call.reply, *exchange.messages]
        else:
            messages = _context(node)
            new_from = node.new_from if follows and node.new_from is not None else len(messages)
            usual = Reason.REMOVED if follows else Reason.REWOUND
            builder.set_body(messages[:new_from], Reason.COMPACTED if compacts else usual)
            arrivals = messages[new_from:]
        for message in arrivals:
            if node.is_chained:
                append_message(builder, message, lambda block: block.kind is Kind.SUMMARY and not block.text)
            else:
                builder.append(message)
        if compacts:
            self._note_compaction()
        explain = _mark_stand_ins if compacts else partial(_name_reasons, len(builder.thread.calls))
        builder.call(exchange.call, has_markers=exchange.has_markers, explain=explain)
        _infer_hour_writes(exchange.call)
        builder.thread.stated_window = exchange.window or builder.thread.stated_window
        self._previous = node
        if self._sent:
            self._add_sent(self._sent, exchange)

    def finish(self) -> ThreadDraft:
        """The same object each time, so that the text of a growing log is counted once."""
        asked, merged = self.builder.finish(), self._merged
        if not self._sent:
            return asked
        if len(merged.calls) < len(asked.calls):
            new = as_managed(asked, self._sent.finish())
            if any(
                was.block is not now.block for was, now in zip(merged.arrivals, new.arrivals, strict=False)
            ):
                raise ReadAgain
            merged.calls, merged.arrivals, merged.events = new.calls, new.arrivals, asked.events
            merged.stated_window, merged.revision = asked.stated_window, merged.revision + 1
        return merged

    def _add_sent(self, builder: ThreadBuilder, asked: Exchange) -> None:
        if asked.sent:
            normalise(CapturedCall(asked.sent, index=0))
        sent = asked.sent or replace(asked, call=replace(asked.call))
        builder.set_prefix(sent.prefix)
        builder.set_body(self.builder.messages if sent.continues or sent.conversation else sent.messages)
        builder.call(sent.call, has_markers=sent.has_markers)
        _infer_hour_writes(sent.call)

    def _mark_summaries(self, node: CapturedCall) -> bool:
        """Whether the request holds a new summary. One found by its text is a summary from then on."""
        known = len(self._summaries)
        if node.summary:
            self._summaries.add((node.summary.text, node.summary.opaque))
        if self._summaries:
            for message in node.exchange.messages:
                for place, block in enumerate(message):
                    if (block.text, block.opaque) in self._summaries:
                        message[place] = replace(block, kind=Kind.SUMMARY)
        return len(self._summaries) > known

    def _note_compaction(self) -> None:
        thread = self.builder.thread
        if not any(event.kind == "compaction" and event.call == len(thread.calls) for event in thread.events):
            usage = thread.calls[-1].usage
            self.builder.event("compaction", tokens=usage.prompt if usage else None)


def _infer_hour_writes(call: CallDraft) -> None:
    """Tracers and gateways drop the split of writes by lifetime. It is evident if all markers ask an hour."""
    usage, lifetimes = call.usage, {seconds for _, seconds in call.markers or ()}
    if usage and usage.cache_write and usage.cache_write_1h is None and lifetimes == {3600}:
        call.usage = replace(usage, cache_write_1h=usage.cache_write)


def _context(node: CapturedCall) -> list[list[Block]]:
    """Every message that the model saw, those that the server kept included."""
    backwards = node.exchange.messages[::-1]
    for _, parent in takewhile(lambda pair: pair[0].is_chained, pairwise(upwards(node))):
        backwards += [parent.exchange.call.reply, *reversed(parent.exchange.messages)]
    return backwards[::-1]


def _mark_stand_ins(arrived: Sequence[Arrival], departed: Sequence[Arrival]) -> None:
    """What comes after the summary in the user's or the model's voice is new, and no stand-in."""
    made_room = any(each.reason.is_eviction for each in departed)
    is_new = has_summary = False
    for each in arrived:
        kind = each.block.kind
        is_new |= has_summary and (kind is Kind.USER or kind in _AGENT_STEPS)
        has_summary |= kind is Kind.SUMMARY
        each.stand_in = made_room and (kind is Kind.SUMMARY or (each.stand_in and not is_new))


def _name_reasons(call: int, arrived: Sequence[Arrival], departed: Sequence[Arrival]) -> None:
    """Name the reason for each removal where the requests make it evident."""
    removed = [each for each in departed if each.reason is Reason.REMOVED]
    successors = {each.replaces: each for each in arrived}
    gone = [each for each in removed if each.index not in successors]
    is_trim = any(each.block.kind in _AGENT_STEPS for each in gone)
    # A window that slides by messages may at first drop the user's opening message alone.
    is_trim |= all(each.block.role == "user" for each in gone) and _drops_old_user_text(call, arrived, gone)
    trimmed = {s.message for s in gone if is_trim and s.block.kind in (*_AGENT_STEPS, Kind.USER)}
    for each in removed:
        successor = successors.get(each.index)
        if successor and _is_stub(successor.block, each.block):
            each.reason, successor.stand_in = Reason.MASKED, True
        elif successor:
            each.reason = Reason.REPLACED
        elif each.message in trimmed:
            each.reason = Reason.COMPACTED
        elif each.block.kind is Kind.THINKING:
            each.reason = Reason.COMPACTED if is_trim else Reason.THINKING_DROPPED
        elif each.block.kind in _FETCHED:
            each.reason = Reason.REPLACED


def _drops_old_user_text(call: int, arrived: Sequence[Arrival], gone: Sequence[Arrival]) -> bool:
    return any(each.block.kind is Kind.USER and each.start < call - 1 for each in gone) and not any(
        each.replaces >= 0 and each.block.kind is Kind.USER for each in arrived
    )


def _is_stub(new: Block, old: Block) -> bool:
    if old.kind in _FETCHED or old.kind in (Kind.SYSTEM, Kind.REMINDER):
        return False
    says_so = len(new.text) < _STUB_LENGTH and _STUB_WORDS.search(new.text) is not None
    return says_so or (old.kind in (Kind.TOOL_RESULT, Kind.TOOL_CALL) and len(new.text) < len(old.text) * 0.8)
