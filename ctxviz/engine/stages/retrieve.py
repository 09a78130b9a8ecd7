"""Choosing memories and documents for each request."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ctxviz.engine.relevance import Relevance, Scored
from ctxviz.engine.stages.base import Action, Stage
from ctxviz.engine.window import Window
from ctxviz.model import Ints, Reason, Slot

_BATCH = 16
_MEMORY = Slot.MEMORY
_ABSENT, _PRESENT, _WITHOUT_CALL = range(3)
"""A result that has lost its call cannot return until the call does."""


class Retrieve(Stage, frozen=True, tag="retrieve"):
    """Keep only the memories and documents that best match the newest request, within the memory slot."""

    top_k: Annotated[int, Meta(ge=0, title="Top k", description="The most blocks to keep.")] = 5
    floor: Annotated[
        float,
        Meta(ge=0, le=1, title="Relevance floor", description="BM25 scores are relative to the best match."),
    ] = 0.2
    within_slot: Annotated[
        bool, Meta(title="Within the memory slot", description="Turn off when a shared pool sets the limit.")
    ] = True

    def start(self, window: Window) -> list[Action]:
        return [_Chooser(self, window)]


class _Chooser:
    def __init__(self, stage: Retrieve, window: Window) -> None:
        self._stage, self._window, self._relevance = stage, window, Relevance(window.feed)
        self._present: set[int] = set()
        self._standing = bytearray()
        """By key."""
        self._results_of: dict[int, list[int]] = {}
        self._seen = self._places = self._room = 0

    def __call__(self) -> None:
        if scored := self._relevance.at(self._window.call):
            self._catch_up()
            self._choose(scored)

    def _catch_up(self) -> None:
        window, standing = self._window, self._standing
        standing += bytes(len(window.items) - len(standing))
        for item in window.entered[self._seen :]:
            if item.slot is _MEMORY:
                self._present.add(item.key)
            for key in self._results_of.pop(item.key, ()):
                standing[key] = _ABSENT
        for key in self._present:
            standing[key] = _ABSENT
        self._present, self._seen = set(window.with_content(self._present)), len(window.entered)
        for key in self._present:
            standing[key] = _PRESENT

    def _choose(self, scored: Scored) -> None:
        stage, window = self._stage, self._window
        keys, tokens, scores = scored
        system = window.used[Slot.SYSTEM]
        room = window.budget.effective(system)[_MEMORY] if stage.within_slot else window.budget.limit - system
        self._places, self._room = stage.top_k, room - self._protected_tokens(keys)
        standing = np.frombuffer(self._standing, np.uint8)[keys]
        is_present, may_return = standing == _PRESENT, (standing == _ABSENT) & (scores >= stage.floor)

        def worth_a_look(some: Ints) -> Ints:
            """Most of a long thread's documents are absent and have no chance."""
            has_chance = may_return[some] & (tokens[some] <= self._room) & bool(self._places)
            return some.compress(is_present[some] | has_chance)

        waiting = np.flatnonzero(is_present | may_return)
        waiting = waiting[np.lexsort((keys[waiting], scores[waiting]))[::-1]]
        while len(waiting):
            batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
            for key, score in zip(keys[batch].tolist(), scores[batch].tolist(), strict=True):
                self._decide(key, score)
            waiting = worth_a_look(waiting) if len(waiting) else waiting

    def _protected_tokens(self, keys: Ints) -> int:
        window = self._window
        protected = np.zeros(len(window.items), np.bool_)
        protected[list(window.held | window.pinned)] = True
        return sum(window.shown[key].tokens for key in keys[protected[keys]].tolist())

    def _decide(self, key: int, score: float) -> None:
        window = self._window
        item = window.items[key]
        if item is None or window.is_protected(key):
            return
        is_present = window.has_content(key)
        tokens = window.shown[key].tokens if is_present else item.span.tokens
        has_call = item.call_key < 0 or window.is_live(item.call_key)
        if self._places and score >= self._stage.floor and tokens <= self._room and has_call:
            self._places, self._room = self._places - 1, self._room - tokens
            if not is_present:
                window.restore(key)
        elif is_present:
            window.evict(key, Reason.NOT_RELEVANT)
        elif not has_call and window.shown[item.call_key].slot is not _MEMORY:
            self._standing[key] = _WITHOUT_CALL
            self._results_of.setdefault(item.call_key, []).append(key)
