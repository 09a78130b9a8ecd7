"""How relevant each memory and document is to the newest request."""

from array import array
from functools import cache
from typing import NamedTuple

import numpy as np

from ctxviz.engine.feed import Feed, Item, Step
from ctxviz.engine.matching import Index, TermIndex, VectorIndex, terms
from ctxviz.model import Floats, Ints, Slot

MOST_SHARED = 256
"""Replays share the scores of up to this many blocks a call. All of them would be requests x documents."""

_MEMORY = Slot.MEMORY


class Scored(NamedTuple):
    """The memory slot's blocks, in no particular order."""

    keys: Ints
    tokens: Ints
    scores: Floats


class Relevance:
    """One replay's view of the scores."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._shelf, self._n_followed = feed, _Shelf(feed), 0

    def at(self, call: int) -> Scored | None:
        """None if there is nothing to score, or nothing has changed since the call before."""
        shared = self._feed.signal(_Shared, call)
        if shared is not True:
            return shared or None
        for step in self._feed.steps[self._n_followed : call + 1]:
            self._shelf.follow(step)
        self._n_followed = call + 1
        return self._shelf.scored()


class _Shared:
    """A signal: the scores where they are new and few, or else whether they are new."""

    def __init__(self, feed: Feed) -> None:
        self._shelf = _Shelf(feed)

    def observe(self, step: Step) -> Scored | bool:
        is_new, size = self._shelf.follow(step), len(self._shelf.items)
        return self._shelf.scored() if is_new and 0 < size <= MOST_SHARED else is_new and size > 0


class _Shelf:
    """The memory slot as the agent filled it.

    A score that the agent's retriever stated holds for the turn in which the block arrived.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.items: dict[int, Item] = {}
        self._stated: dict[int, float] = {}
        self._turn = 0
        self._request: tuple[Item, ...] = ()
        self._start_index()

    def follow(self, step: Step) -> bool:
        """Whether the scores may have changed."""
        if step.turn != self._turn:
            self._turn, self._stated = step.turn, {}
        new = [i for i in (*step.arriving, *(i for i, _ in step.updated)) if i.slot is _MEMORY]
        gone = [key for key, _ in step.leaving if key in self.items]
        for key in gone:
            self._unindex(key)
            del self.items[key]
            self._stated.pop(key, None)
        for item in new:
            self._unindex(item.key)
            self.items[item.key] = self._waiting[item.key] = item
            if item.span.block.score is not None or item.key in self._stated:
                self._stated[item.key] = item.span.block.score or 0.0
        is_same = not new and not gone and step.request == self._request
        self._request = step.request
        return not is_same

    def scored(self) -> Scored:
        self._update_index()
        keys = np.array(self._keys)
        places = np.flatnonzero(keys >= 0)
        scores = self._index.scores(" ".join(item.span.block.text for item in self._request), places)
        if self._stated:
            stated = np.searchsorted(places, [self._places[key] for key in self._stated])
            scores[stated] = list(self._stated.values())
        return Scored(keys[places], np.array(self._tokens)[places], scores)

    def _start_index(self) -> None:
        feed = self._feed
        self._index: Index = (
            VectorIndex(feed.embed, feed.remember(VectorIndex, dict))
            if feed.embed is not None
            else TermIndex(feed.remember(TermIndex, lambda: cache(terms)))
        )
        self._waiting = dict(self.items)
        self._places: dict[int, int] = {}
        # By place in the index. The key of a block that has left is -1.
        self._keys, self._tokens = array("q"), array("q")

    def _update_index(self) -> None:
        if len(self._keys) > 2 * len(self._places):
            # An index keeps the place of what has left, so it is made anew when that is most of it.
            self._start_index()
        for key, item in self._waiting.items():
            self._places[key] = len(self._keys)
            self._keys.append(key)
            self._tokens.append(item.span.tokens)
            self._index.add(item.span.block.text)
        self._waiting = {}

    def _unindex(self, key: int) -> None:
        self._waiting.pop(key, None)
        if (place := self._places.pop(key, None)) is not None:
            self._keys[place] = -1
            self._index.remove(place)
