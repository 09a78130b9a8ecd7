"""One thread from two accounts of the same calls: what the agent asked to send, and what its policy sent.

The thread's prompts are those that were sent. What the policy removed counts as evicted, and what it
wrote or moved as a stand-in, so a replay starts from the agent's own history.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from ctxviz.model import Arrival, CallDraft, Reason, ThreadDraft

_by_order = attrgetter("order")


def as_managed(asked: ThreadDraft, sent: ThreadDraft) -> ThreadDraft:
    """The calls and their blocks. Both drafts must be finished, and stay as they are."""
    asked, sent = _copied(asked), _copied(sent)
    originals = _originals(asked, sent)
    for order, arrival in enumerate(list(_interleaved(asked, sent, originals))):
        arrival.order = float(order)
    links = _links(asked, {}) | {
        arrival: pair for arrival, pair in _links(sent, originals).items() if arrival not in originals
    }
    last_message = max((arrival.message for arrival in asked.arrivals), default=0)
    for arrival in sent.arrivals:
        arrival.stand_in = True
        arrival.message += last_message if arrival.message else 0  # 0 is the tools and the system text.
    markers = [[(sent.arrivals[at], life) for at, life in call.markers or ()] for call in sent.calls]
    own_reasons = {arrival: arrival.reason for arrival in asked.arrivals}
    for own, managed in zip(asked.calls, sent.calls, strict=True):
        _merge_edits(own, managed, originals, own_reasons)
    asked.arrivals = [arrival for call in asked.calls for arrival in call.arrived]
    for index, arrival in enumerate(asked.arrivals):
        arrival.index = index
    for arrival, pair in links.items():
        arrival.replaces, arrival.answers = (other.index if other else -1 for other in pair)
    for own, managed, marked in zip(asked.calls, sent.calls, markers, strict=True):
        own.usage, own.settings = managed.usage, managed.settings
        own.markers = managed.markers and tuple((originals.get(a, a).index, life) for a, life in marked)
    return asked


def _copied(draft: ThreadDraft) -> ThreadDraft:
    copy_of = {arrival: replace(arrival) for arrival in draft.arrivals}.__getitem__
    calls = [
        replace(call, arrived=list(map(copy_of, call.arrived)), departed=list(map(copy_of, call.departed)))
        for call in draft.calls
    ]
    return ThreadDraft(calls=calls, arrivals=list(map(copy_of, draft.arrivals)))


def _originals(asked: ThreadDraft, sent: ThreadDraft) -> dict[Arrival, Arrival]:
    """For each block that was sent as soon as the agent had it, and in its place: the agent's block."""
    waiting: dict[object, deque[Arrival]] = defaultdict(deque)
    for arrival in sorted(asked.arrivals, key=_by_order):
        waiting[arrival.start, arrival.block.content].append(arrival)
    pairs = [
        (arrival, equal.popleft())
        for arrival in sorted(sent.arrivals, key=_by_order)
        if (equal := waiting[arrival.start, arrival.block.content])
    ]
    return dict(pairs[at] for at in _longest_rising([original.order for _, original in pairs]))


def _longest_rising(values: list[float]) -> list[int]:
    """The indexes of the most values that rise, by patience sorting."""
    ends: list[int] = []
    before = []
    for index, value in enumerate(values):
        length = bisect_left(ends, value, key=values.__getitem__)
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain = ends[-1:]
    while chain and before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return chain[::-1]


def _interleaved(
    asked: ThreadDraft, sent: ThreadDraft, originals: dict[Arrival, Arrival]
) -> Iterator[Arrival]:
    """Every block once, in an order that agrees with both drafts."""
    own = deque(sorted(asked.arrivals, key=_by_order))
    for arrival in sorted(sent.arrivals, key=_by_order):
        if arrival not in originals:
            yield arrival
            continue
        while own and own[0].order <= originals[arrival].order:
            yield own.popleft()
    yield from own


def _links(draft: ThreadDraft, originals: dict[Arrival, Arrival]) -> dict[Arrival, list[Arrival | None]]:
    """What each block replaces and answers, as objects, since the indexes are about to change."""
    known = [originals.get(arrival, arrival) for arrival in draft.arrivals]
    return {a: [known[at] if at >= 0 else None for at in (a.replaces, a.answers)] for a in draft.arrivals}


def _merge_edits(
    own: CallDraft, managed: CallDraft, originals: dict[Arrival, Arrival], own_reasons: dict[Arrival, Reason]
) -> None:
    shown = {originals.get(arrival, arrival) for arrival in managed.arrived}
    removed = {arrival: own_reasons[arrival] for arrival in own.departed}
    rewritten = {arrival.replaces for arrival in managed.arrived}
    leaving = {arrival: Reason.COMPACTED for arrival in own.arrived if arrival not in shown}
    for arrival in managed.departed:
        if original := originals.get(arrival):
            eviction = Reason.MASKED if arrival.index in rewritten else Reason.COMPACTED
            leaving[original] = removed.pop(original, eviction)
        else:
            leaving[arrival] = Reason.REPLACED
    for arrival, reason in leaving.items():
        arrival.reason = reason
    own.arrived, own.departed = sorted(shown.union(own.arrived), key=_by_order), list(leaving)
    own.withdrawn = [(arrival, reason) for arrival, reason in removed.items() if not reason.is_eviction]
