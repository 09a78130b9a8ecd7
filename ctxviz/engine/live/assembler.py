"""Applies a policy to a live agent's messages."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from ctxviz.engine.core import Engine
from ctxviz.engine.feed import Embed, Feed
from ctxviz.engine.live.inputs import Change, Inputs
from ctxviz.engine.live.prompt import Prompt
from ctxviz.engine.live.renderer import Renderer
from ctxviz.engine.policy import Policy
from ctxviz.engine.summaries import extract, in_chunks
from ctxviz.model import Block, CtxvizError, Kind, PolicyError
from ctxviz.providers import HOUR, cache_rules, model_window
from ctxviz.tokens import estimate_blocks

STATE_VERSION = 1


class ContextOverflowError(CtxvizError):
    """The prompt does not fit in the window less the reserve. `prompt` is as far as the policy got."""

    def __init__(self, message: str, prompt: Prompt) -> None:
        super().__init__(message)
        self.prompt = prompt


class _State(msgspec.Struct):
    """Every step's arguments and every summary: running them again gives the same window."""

    format: int
    policy: str
    model: str
    changes: list[Change]
    summaries: list[str]


class Assembler:
    """One per conversation.

    `summarize` takes a text and returns its summary; without it, key sentences are extracted.
    `embed` takes texts and returns a vector for each; without it, relevance is BM25.
    """

    def __init__(
        self,
        policy: Policy | str,
        model: str = "",
        *,
        summarize: Callable[[str], str] | None = None,
        embed: Embed | None = None,
    ) -> None:
        policy = Policy.find(policy) if isinstance(policy, str) else policy
        window = policy.window or model_window(model)
        if window is None:
            raise PolicyError(f"the window of model {model!r} is not known, so the policy must state one")
        self.policy, self.model, self.budget = policy, model, policy.budget(window)
        self._summarize, self._embed = summarize, embed
        self._run_again([], [])

    def step(
        self,
        messages: Iterable[Any],
        *,
        tools: Sequence[Any] | None = None,
        system: Any = None,
        memories: Sequence[Any] | None = None,
        documents: Sequence[Any] | None = None,
        now: datetime | float | None = None,
    ) -> Prompt:
        """What to send, given the whole history. `system` is for APIs that take it beside the messages.

        `tools`, `system`, `memories` and `documents` stay as last given until they are given again.
        """
        originals = list(messages)
        if not originals:
            raise CtxvizError("there are no messages to send")
        seconds = now.timestamp() if isinstance(now, datetime) else time.time() if now is None else now
        if not isinstance(seconds, int | float):
            raise CtxvizError("now must be a datetime, or seconds since the epoch")
        lists = {"tools": tools, "memories": memories, "documents": documents}
        for name, value in lists.items():
            if isinstance(value, str | dict):
                raise CtxvizError(f"{name} must be a list, even of one")
        given = {name: _plain(list(value)) for name, value in lists.items() if value is not None}
        change = self._inputs.change(self._copies(originals), seconds, system=_plain(system), **given)
        try:
            self._advance(change)
            prompt = self._renderer.render(originals)
        except BaseException:
            # A summariser that fails must not leave half a step behind. Its finished work is kept.
            self._run_again(self._changes, self._summaries[: self._n_settled])
            raise
        if prompt.tokens > self.budget.limit:
            slots = ", ".join(f"{slot} {tokens:,}" for slot, tokens in prompt.slots.items())
            raise ContextOverflowError(
                f"the prompt needs about {prompt.tokens:,} tokens ({slots}) after all that policy "
                f"{self.policy.name!r} may remove, but a window of {self.budget.window:,} less the reserve "
                f"leaves {self.budget.limit:,}. Use a larger window, or add a shrink or evict stage.",
                prompt,
            )
        return prompt

    def state(self) -> dict[str, Any]:
        """Plain data for `restore`, ready for JSON. It holds the conversation's text."""
        state = _State(STATE_VERSION, self.policy.to_toml(), self.model, self._changes, self._summaries)
        plain: dict[str, Any] = msgspec.to_builtins(state)
        return plain

    @classmethod
    def restore(
        cls,
        state: dict[str, Any],
        *,
        summarize: Callable[[str], str] | None = None,
        embed: Embed | None = None,
    ) -> "Assembler":
        """An assembler that goes on where `state` was taken. No summary is written twice."""
        try:
            saved = msgspec.convert(_plain(state), _State)
        except msgspec.ValidationError as error:
            raise CtxvizError(f"not an assembler's state: {error}") from None
        if saved.format != STATE_VERSION:
            raise CtxvizError(f"state of format {saved.format} needs a newer ctxviz")
        assembler = cls(Policy.from_toml(saved.policy), saved.model, summarize=summarize, embed=embed)
        assembler._run_again(saved.changes, saved.summaries)
        return assembler

    def _copies(self, originals: list[Any]) -> list[Any]:
        """Only what is new is copied: copying a long history at every step keeps the collector busy."""
        pairs = zip(originals, self._inputs.history, strict=False)
        known = [old if new == old else _plain(new) for new, old in pairs]
        return [*known, *_plain(originals[len(known) :])]

    def _run_again(self, changes: list[Change], summaries: list[str]) -> None:
        self._changes: list[Change] = []
        self._summaries: list[str] = []
        self._written, self._n_settled = deque(summaries), 0
        self._lifetime = cache_rules(self.model).lifetime_seconds
        self._inputs = Inputs(self.model)
        self._feed = Feed(self.policy.rules, self._embed)
        self._engine = Engine(
            self._feed,
            self.budget,
            self.policy.stages,
            pin_task=self.policy.pin_task,
            summarize=self._summary,
        )
        self._renderer = Renderer(self._inputs, self._engine.window)
        for change in changes:
            self._advance(change)

    def _advance(self, change: Change) -> None:
        call, arrived, departed = self._inputs.apply(change)
        exits = [(span, span.reason) for span in departed]
        self._engine.step(self._feed.advance(call, arrived, exits, self._lifetime))
        if any(span.block.cache_seconds == HOUR for span in arrived):
            self._lifetime = HOUR
        self._changes.append(change)
        self._n_settled = len(self._summaries)

    def _summary(self, text: str, tokens: int) -> str:
        if self._written:
            summary = self._written.popleft()
        elif self._summarize is None:
            summary = extract(text, lambda candidate: self._size(candidate) <= tokens)
        elif not isinstance(summary := in_chunks(self._summarize, text), str):
            raise CtxvizError(f"summarize must return a string, not {type(summary).__name__}")
        self._summaries.append(summary)
        return summary

    def _size(self, summary: str) -> int:
        """With room for the framing of a tool result, which is the larger of a summary's two shapes."""
        block = Block(Kind.TOOL_RESULT, f"<summary>\n{summary}\n</summary>", "tool")
        return estimate_blocks([block], self.model)[0]


def _plain(value: Any) -> Any:
    """A deep copy in dicts and lists. The SDKs' own objects are pydantic models."""
    return msgspec.to_builtins(value, enc_hook=_dump)


def _dump(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise CtxvizError(f"a message holds a {type(value).__name__}, which cannot be sent as JSON")
    return value.model_dump(exclude_none=True)
