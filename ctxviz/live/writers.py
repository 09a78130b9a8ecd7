"""Has a summary written by the caller's `summarize` or `ask`, either of which may be async."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from inspect import isawaitable, iscoroutine
from typing import Any

from ctxviz.dialects.dialect import Dialect
from ctxviz.dialects.shapes import DIALECTS
from ctxviz.engine.summaries import in_chunks
from ctxviz.live.prompt import Prompt
from ctxviz.model import CtxvizError
from ctxviz.tokens.estimate import count_text

Summarizer = Callable[[str], str | Awaitable[str]]
Ask = Callable[[Prompt], str | Awaitable[str]]

_INSTRUCTION = (
    "Summarise all of the above in about {tokens} tokens, so that the work can go on from your summary. "
    "Keep requests, decisions, names and figures. Reply with the summary alone, and call no tool."
)


class Writer:
    """Makes the request that a replay charges for a summary. The assembler tells it of each step."""

    def __init__(self, summarize: Summarizer | None, model: str, window: int) -> None:
        self._summarize, self._model, self._window = summarize, model, window
        self._ask: Ask | None = None
        self._dialect: Callable[[], Dialect] = lambda: DIALECTS["chat"]
        self._example: Any = None
        self.waiter: Waiter | None = None
        self.last_prompt: Prompt | None = None
        """What the provider has cached, unless the history has been edited since."""

    def begin_step(self, ask: Ask | None, dialect: Callable[[], Dialect], example: Any) -> None:
        """`example` is one of the caller's messages."""
        self._ask, self._dialect, self._example = ask, dialect, example

    @property
    def has_model(self) -> bool:
        return bool(self._ask or self._summarize)

    @property
    def can_continue(self) -> bool:
        return bool(self._ask and self.last_prompt)

    def write(self, text: str, tokens: int, *, continues: bool = False) -> str:
        """A summary of the text, and if it `continues` of the last prompt too. Empty if any part failed."""
        written: list[str] = []

        def summary_of(chunk: str) -> str:
            if self._ask:
                summary = self._ask(self._request(chunk, tokens, continues))
            elif self._summarize:
                summary = self._summarize(chunk)
            written.append(self._finished(summary))
            return written[-1]

        whole = in_chunks(summary_of, text, len(text) * self._window // (count_text(text, self._model) or 1))
        return whole if all(map(str.strip, written)) else ""

    def _request(self, text: str, tokens: int, continues: bool) -> Prompt:
        dialect = self._dialect()
        said = dialect.say(f"{text}\n\n{_INSTRUCTION.format(tokens=tokens)}".lstrip())
        before = self.last_prompt if continues and self.last_prompt else Prompt(dialect=dialect.name)
        messages = dialect.joined([*before.messages, dialect.hand_over(said, self._example)])
        return replace(before, messages=messages)

    def _finished(self, summary: object) -> str:
        if isawaitable(summary):
            if not self.waiter:
                if iscoroutine(summary):
                    summary.close()
                raise CtxvizError("the summary is async, so call `await assembler.astep(...)`, not `step`")
            summary = self.waiter(summary)
        if not isinstance(summary, str):
            name = "ask" if self._ask else "summarize"
            raise CtxvizError(f"{name} must return a string, not {type(summary).__name__}")
        return str.__str__(summary)  # A subclass could not be saved.


class Waiter:
    """Lets the thread of an `astep` wait for a summary that is written on the caller's event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._is_cancelled = False
        self._pending: asyncio.Future[str] | None = None

    def __call__(self, summary: Awaitable[str]) -> str:
        return asyncio.run_coroutine_threadsafe(self._awaited(summary), self._loop).result()

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._pending:
            self._pending.cancel()

    async def _awaited(self, summary: Awaitable[str]) -> str:
        self._pending = asyncio.ensure_future(summary)
        if self._is_cancelled:
            self._pending.cancel()
        return await self._pending
