"""Applies a policy to a live agent's messages."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from threading import Lock
from typing import Any

import msgspec

from ctxviz.dialects.dialect import Dialect
from ctxviz.dialects.shapes import DIALECTS, as_plain, dialect_beside, read_usage, usual_dialect
from ctxviz.engine.feed import Embed
from ctxviz.engine.policy import Policy
from ctxviz.engine.stages import Compact
from ctxviz.live.calibration import Calibration
from ctxviz.live.inputs import Given, Inputs
from ctxviz.live.outline import Outline
from ctxviz.live.playback import Playback, Vectors
from ctxviz.live.prompt import Prompt
from ctxviz.live.recall import answer
from ctxviz.live.renderer import render
from ctxviz.live.state import FORMAT, FirstState, State, read_state, saved_steps
from ctxviz.live.summaries import Summaries
from ctxviz.live.writers import Ask, Summarizer, Waiter, Writer
from ctxviz.model import CtxvizError, PolicyError
from ctxviz.providers import input_cap, model_window
from ctxviz.providers.models import is_claude

_LARGEST_SUMMARY = 0.25
"""As a share of the window less the reserve."""
_STALE_CHARACTERS = 1_000_000
"""A playback holds all the text that it has seen. It is made anew when so much of that has been replaced."""
_STALE_CHARACTERS_A_STEP = 1000
"""Longer conversations wait longer, since they take longer to play again."""


class ContextOverflowError(CtxvizError):
    """The prompt does not fit in the window less the reserve. `prompt` is as far as the policy got."""

    def __init__(self, message: str, prompt: Prompt) -> None:
        super().__init__(message)
        self.prompt = prompt


class Assembler:
    """Applies a policy to one conversation of a live agent. Call `step` before each request.

    - `policy`: a `Policy`, a preset's name or the path of a policy file.
    - `model`: decides how tokens are estimated, the provider's rules, and the window if the policy has none.
    - `summarize`: takes a text and returns its summary. Without it or a step's `ask`, key sentences
      are extracted. An async one needs `astep`.
    - `embed`: takes texts and returns a vector for each. Without it, relevance is BM25.
    - `dialect`: the shape of the messages, such as "responses", for when plain text cannot show it.
    - `markers`: the lifetime of the cache markers that it places for Claude, "5m" or "1h", or else "off".

    It serves one caller at a time. A call that overlaps another raises a `CtxvizError` and changes nothing.
    """

    def __init__(
        self,
        policy: Policy | str,
        model: str = "",
        *,
        summarize: Summarizer | None = None,
        embed: Embed | None = None,
        dialect: str | None = None,
        markers: str = "5m",
    ) -> None:
        if markers not in ("5m", "1h", "off"):
            raise CtxvizError(f'markers must be "5m", "1h" or "off", not {markers!r}')
        if dialect is not None and dialect not in DIALECTS:
            raise CtxvizError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
        model, self._dialect, self._markers = as_plain([model, dialect, markers])
        policy = Policy.find(policy) if isinstance(policy, str) else policy
        window = policy.window or model_window(model)
        if window is None:
            raise PolicyError(f"the window of model {model!r} is not known, so the policy must state one")
        self.policy, self.model = policy, model
        self.budget = policy.budget(window).capped(input_cap(model, window))
        self._inputs = Inputs(policy.rules, lasts_hour=markers == "1h" and is_claude(model))
        self._calibration = Calibration()
        self._lock = Lock()
        self._writer = Writer(summarize, model, self.budget.limit)
        self._summaries = Summaries(
            self._writer,
            model,
            int(_LARGEST_SUMMARY * self.budget.limit),
            lambda n: self._calibration.scaled(n),
        )
        self._vectors = None if embed is None else Vectors(embed)
        self._has_failed = False
        self._has_forgotten = False
        """It was restored without text that the agent had replaced, which earlier steps may have gone by."""
        self._start_again()

    def step(
        self,
        messages: Iterable[Any],
        *,
        tools: Sequence[Any] | None = None,
        system: Any = None,
        memories: Sequence[Any] | None = None,
        documents: Sequence[Any] | None = None,
        now: datetime | float | None = None,
        ask: Ask | None = None,
    ) -> Prompt:
        """What to send. Raises `ContextOverflowError` if the policy cannot make it fit.

        - `messages`: the whole history, as dicts or the SDK's objects, in the shape of OpenAI's Chat or
          Responses API, Anthropic, Gemini, Bedrock's Converse or LangChain. It is never changed.
        - `tools`: their definitions. `system`: system text, for APIs that take it beside the messages.
        - `memories`, `documents`: strings, or dicts with `text` and optionally `name`, `score`, `priority`
          and `pinned`. Each is sent as a user message.
        - `now`: a datetime or seconds since the epoch, for expiry. The default is the clock.
        - `ask`: sends a `Prompt` to the model and returns the reply's text. It replaces `summarize`, and is
          given the very request that a replay charges for a summary.

        `tools`, `system`, `memories` and `documents` stay as last given, within one conversation.
        """
        with self._alone():
            return self._step(list(messages), tools, system, memories, documents, now, ask)

    async def astep(
        self,
        messages: Iterable[Any],
        *,
        tools: Sequence[Any] | None = None,
        system: Any = None,
        memories: Sequence[Any] | None = None,
        documents: Sequence[Any] | None = None,
        now: datetime | float | None = None,
        ask: Ask | None = None,
    ) -> Prompt:
        """`step` for asyncio. It works in a thread, and awaits an async summary on the caller's loop."""
        with self._alone():
            waiter = self._writer.waiter = Waiter()
            arguments = (list(messages), tools, system, memories, documents, now, ask)
            work = asyncio.ensure_future(asyncio.to_thread(self._step, *arguments))
            try:
                return await asyncio.shield(work)
            finally:
                # A thread cannot be cancelled, so it has to end before the next step may begin.
                waiter.cancel()
                while not work.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.gather(asyncio.shield(work), return_exceptions=True)
                self._writer.waiter = None

    def observe(self, usage: Any) -> None:
        """Correct the sizes by the usage that came back for the last prompt.

        `usage` is the SDK's object or a dict, in any dialect. None, as a stream may give, is ignored.
        """
        if usage is None:
            return
        if not (report := read_usage(usage)):
            raise CtxvizError("this usage states no prompt size: pass the reply's `usage`, not the reply")
        with self._alone():
            if not self._inputs.moments or self._has_failed:
                raise CtxvizError("there is no prompt that this usage could belong to: call `step` first")
            self._playback.settle(self._inputs.moments[-1], report)

    def recall(self, arguments: str | dict[str, Any]) -> str:
        """The result for the model's call of `recall_context`, the tool of a policy with `recall`.

        `arguments` are the call's, as JSON or a dict. It reads only what the last step was given.
        """
        return answer(self._playback, arguments)

    def state(self) -> dict[str, Any]:
        """Plain data for `restore`, ready for JSON. It holds the text that the conversation still has."""
        with self._alone():
            inputs = self._inputs
            if self._has_failed:
                self._start_again()
                self._playback.catch_up(inputs, len(inputs.moments))
            played = (saved_steps(inputs.moments), inputs.hour_from, self._summaries.in_use())
            state = State(
                FORMAT,
                self.policy.to_toml(),
                self.model,
                *played,
                self._calibration,
                self._dialect,
                self._markers,
            )
            plain: dict[str, Any] = msgspec.to_builtins(state)
        return plain

    @classmethod
    def restore(
        cls,
        state: dict[str, Any],
        *,
        summarize: Summarizer | None = None,
        embed: Embed | None = None,
    ) -> "Assembler":
        """An assembler that goes on where `state` was taken. No summary is written twice."""
        saved = read_state(as_plain(state))
        make = partial(cls, Policy.from_toml(saved.policy), saved.model, summarize=summarize, embed=embed)
        if isinstance(saved, FirstState):
            assembler = make(markers="off")  # Its conversation began without them.
            assembler._upgrade(saved)
        else:
            assembler = make(dialect=saved.dialect, markers=saved.markers)
            assembler._calibration = saved.calibration
            assembler._start_again()
            inputs = assembler._inputs = Inputs(
                assembler.policy.rules,
                saved.moments(),
                saved.hour_from,
                lasts_hour=assembler._inputs.lasts_hour,
            )
            assembler._has_forgotten = any(moment.departed for moment in inputs.moments)
            assembler._summaries.known = saved.summaries
            assembler._playback.catch_up(inputs, len(inputs.moments))
            if inputs.history and any(isinstance(stage, Compact) for stage in assembler.policy.stages):
                assembler._render(as_plain(inputs.history))  # The next summary's request may continue it.
        return assembler

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Waiting for the lock could deadlock an event loop, and would mix two callers' histories."""
        if not self._lock.acquire(blocking=False):
            raise CtxvizError(
                "this Assembler is in use by another thread or task: give each conversation its own"
            )
        try:
            yield
        finally:
            self._lock.release()

    def _step(
        self,
        originals: list[Any],
        tools: Sequence[Any] | None,
        system: Any,
        memories: Sequence[Any] | None,
        documents: Sequence[Any] | None,
        now: datetime | float | None,
        ask: Ask | None,
    ) -> Prompt:
        if not originals:
            raise CtxvizError("there are no messages to send")
        seconds = now.timestamp() if isinstance(now, datetime) else time.time() if now is None else now
        if not isinstance(seconds, int | float):
            raise CtxvizError("now must be a datetime, or seconds since the epoch")
        lists = {"tools": tools, "memories": memories, "documents": documents}
        for name, value in lists.items():
            if isinstance(value, str | dict):
                raise CtxvizError(f"{name} must be a list, even of one")
        given = {name: as_plain(list(value)) for name, value in lists.items() if value is not None}
        rewrites = self._inputs.add_step(
            self._copies(originals), Given(system=as_plain(system), **given), seconds
        )
        if self._has_failed:
            self._inputs.drop_step_if_empty()
        most_stale = _STALE_CHARACTERS + _STALE_CHARACTERS_A_STEP * len(self._inputs.moments)
        starts_again = rewrites or self._has_failed or self._stale_characters > most_stale
        moments = self._inputs.moments
        if self._has_forgotten or (starts_again and any(moment.departed for moment in moments[:-1])):
            moments[-1].is_edited, self._has_forgotten = True, False
        if rewrites:
            self._writer.last_prompt = None
            self._summaries.forget_those_of_prompts()
        self._writer.begin_step(ask, self._likely_dialect, originals[-1])
        try:
            self._play(starts_again=starts_again)
            prompt = self._render(originals)
        except BaseException:
            # A summariser that fails leaves half a step in the playback. Its finished work is kept.
            self._has_failed = True
            raise
        self._has_failed = False
        if prompt.tokens > self.budget.limit:
            slots = ", ".join(f"{slot} {tokens:,}" for slot, tokens in prompt.slots.items())
            raise ContextOverflowError(
                f"the prompt needs about {prompt.tokens:,} tokens ({slots}) after all that policy "
                f"{self.policy.name!r} may remove, but a window of {self.budget.window:,} less the reserve "
                f"leaves {self.budget.limit:,}. Use a larger window, or add a shrink or evict stage.",
                prompt,
            )
        return prompt

    def _render(self, originals: list[Any]) -> Prompt:
        # Chat and Responses name a text part differently, so a guess between them allows no marker.
        markers = self._markers if self._known_dialect() or is_claude(self.model) else "off"
        prompt = render(self._playback, self._outline, originals, self._likely_dialect(), markers)
        copy = replace(prompt, messages=list(prompt.messages), tools=list(prompt.tools))
        self._writer.last_prompt = copy if prompt.tokens <= self.budget.limit else None
        return prompt

    def _likely_dialect(self) -> Dialect:
        return self._known_dialect() or usual_dialect(self.model)

    def _known_dialect(self) -> Dialect | None:
        if self._dialect or self._playback.dialect:
            return DIALECTS[self._dialect] if self._dialect else self._playback.dialect
        prefix = self._playback.prefix
        system = next((entry.value for entry in prefix if entry.origin == "system"), None)
        return dialect_beside((entry.value for entry in prefix if entry.origin == "tool"), system, self.model)

    def _copies(self, originals: list[Any]) -> list[Any]:
        """Only what is new is copied: copying a long history at every step keeps the collector busy."""
        pairs = zip(originals, self._inputs.history, strict=False)
        known = [old if new == old else as_plain(new) for new, old in pairs]
        return [*known, *as_plain(originals[len(known) :])]

    def _start_again(self) -> None:
        if self._vectors:
            self._vectors.start_again()
        self._playback = Playback(
            self.policy, self.budget, self.model, self._summaries, self._vectors, self._calibration
        )
        self._outline = Outline(self._playback.window, self._summaries)
        self._stale_characters = 0

    def _play(self, *, starts_again: bool) -> None:
        """Bring the window up to the newest step, with every summary in it written."""
        inputs, summaries = self._inputs, self._summaries
        if starts_again:
            self._start_again()
        while True:
            self._playback.catch_up(inputs, len(inputs.moments) - 1)
            with summaries.writing():
                self._playback.catch_up(inputs, len(inputs.moments))
            if not summaries.write_missing(self._playback.window):
                break
            self._start_again()
        self._stale_characters += inputs.forget_replaced()
        if starts_again:
            summaries.known = summaries.in_use()
            if self._vectors:
                self._vectors.forget_unused()

    def _upgrade(self, saved: FirstState) -> None:
        """Format 1 lists its summaries only in order, so each is given to the next fold that is played.

        That stops where the folds may differ from the original ones, as after an edit. The rest are
        written again when they are needed.
        """
        inputs, summaries = self._inputs, self._summaries
        summaries.inherited.extend(saved.summaries)
        is_sure = True
        for change in saved.changes:
            messages = inputs.history[: change.shared] + change.messages
            if inputs.add_step(messages, change.given, change.now):
                is_sure = False
                self._start_again()
            # Format 1 went on from a flawed summary, and lost one that had no room.
            is_sure = is_sure and not summaries.has_flaw and not self._playback.window.set_aside
            if not is_sure:
                summaries.inherited.clear()
            self._playback.catch_up(inputs, len(inputs.moments))
            inputs.forget_replaced()
        summaries.inherited.clear()
        if is_sure and summaries.n_folds != len(saved.summaries):
            summaries.known = {}
            self._start_again()
            self._playback.catch_up(inputs, len(inputs.moments))
