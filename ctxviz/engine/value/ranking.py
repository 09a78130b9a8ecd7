"""Ranks blocks by the needs that they are expected to meet, for each token that they cost to carry."""

from collections.abc import Iterator, Set
from itertools import compress

import numpy as np

from ctxviz.engine.value.evidence import Evidence, Weights
from ctxviz.engine.value.sightings import Shape
from ctxviz.engine.window import Window
from ctxviz.model import Flags, Floats, Ints, Slot

_BASE_WORTH = 3e-5
"""Expected needs per token that any new block of middling priority is credited with. Faults miss much."""
_PRIORITY_FACTOR = 3.0
_MIDDLING_PRIORITY = 3.0
_FADING_CALLS = 10
_PASSES = 2


class LeastValuable:
    def __init__(self, window: Window, weights: Weights, edit_weight: float) -> None:
        self._window, self._weights, self._edit_weight = window, weights, edit_weight
        self._evidence = Evidence(window.feed)
        self._priorities: dict[int, float] = {}
        """Of the blocks that were in the prompt when it last looked."""
        self._seen = 0
        self._ranked_at = -1
        self._queue: list[int] = []

    def victims(self) -> Iterator[int]:
        if self._ranked_at != self._window.call:
            self._ranked_at, self._queue = self._window.call, self._most_valuable_first()
        while self._queue:
            yield self._queue.pop()

    def _most_valuable_first(self) -> list[int]:
        window = self._window
        for item in window.entered[self._seen :]:
            self._priorities[item.key] = item.priority
        self._seen = len(window.entered)
        live = window.with_content(sorted(self._priorities))
        self._priorities = dict(zip(live, map(self._priorities.__getitem__, live), strict=True))
        is_pinned = _among(live, window.pinned)
        is_free = ~(is_pinned | _among(live, window.held))
        if not is_free.any() or window.used[Slot.SYSTEM] >= window.budget.limit:
            # There is no choice to make: nothing may go, or everything must.
            return list(compress(live, is_free))[::-1]
        self._evidence.advance_to(window.call)
        keys = np.array(live)
        tokens = self._evidence.holders["tokens"][keys] + 1.0
        base = self._base_worth(keys)
        # What the newest exchange repeats is not safe for long, so only pinned blocks count as sure keepers.
        worth = self._with_their_calls(keys, tokens, self._worth(keys, tokens, base, is_pinned))
        # Of equals the oldest leaves first, but a result before its call.
        order = np.lexsort((keys, -worth))
        ranked: list[int] = keys[order[is_free[order]]].tolist()
        return ranked

    def _base_worth(self, keys: Ints) -> Floats:
        age = self._window.call - self._evidence.holders["arrival"][keys]
        priority = np.nan_to_num(np.fromiter(self._priorities.values(), float)).clip(-100, 100)
        when_new = _BASE_WORTH * _PRIORITY_FACTOR ** (priority - _MIDDLING_PRIORITY)
        return np.asarray(when_new / (1 + age / _FADING_CALLS))

    def _worth(self, keys: Ints, tokens: Floats, base: Floats, is_pinned: Flags) -> Floats:
        """Per token. Each subject counts for one block alone: the holder that is likeliest to stay."""
        evidence = self._evidence
        held = list(map(evidence.holdings.__getitem__, keys.tolist()))
        block = np.repeat(np.arange(len(keys)), np.fromiter(map(len, held), np.int64))
        numbers, subject = _distinct(np.concatenate(held, dtype=np.int64))
        is_view = evidence.subjects["shape"][numbers] == int(Shape.VIEW)
        chance = evidence.chances(numbers, self._weights)
        chance[is_view] *= self._edit_weight
        is_current = ~is_view[subject] | (evidence.subjects["holder"][numbers][subject] == keys[block])
        block, subject = block[is_current], subject[is_current]
        chance[subject[is_pinned[block]]] = 0
        share = chance[subject]
        worth = base + np.bincount(block, share, len(keys)) / tokens
        for _ in range(_PASSES):
            rank = np.argsort(np.argsort(worth, kind="stable"))[block]
            best = np.zeros(len(numbers), dtype=np.int64)
            np.maximum.at(best, subject, rank)
            worth = base + np.bincount(block, share * (rank == best[subject]), len(keys)) / tokens
        return np.asarray(worth)

    def _with_their_calls(self, keys: Ints, tokens: Floats, worth: Floats) -> Floats:
        """A result cannot stay without its call, so one that is worth more shares its worth with it."""
        call_keys = self._evidence.holders["call_key"][keys]
        calls = np.searchsorted(keys, call_keys).clip(max=len(keys) - 1)
        results = np.flatnonzero((keys[calls] == call_keys) & (worth > worth[calls]))
        calls = calls[results]
        value = worth * tokens
        worth[results] = (value[results] + value[calls]) / (tokens[results] + tokens[calls])
        np.maximum.at(worth, calls, worth[results])
        return worth


def _among(keys: list[int], chosen: Set[int]) -> Flags:
    return np.fromiter(map(chosen.__contains__, keys), np.bool_, len(keys))


def _distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse. A plain sort and a table take half the time."""
    ordered = np.sort(numbers)
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    places = np.empty(distinct.max(initial=0) + 1, np.int64)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[numbers]
