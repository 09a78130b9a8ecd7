"""The key instruction at both ends of the prompt."""

from typing import Annotated

from msgspec import Meta

from ctxviz.engine.stages.base import Action, Stage
from ctxviz.engine.window import END_OF_PROMPT, Window
from ctxviz.model import Block, Form, Kind, Reason

_CHARACTERS_PER_TOKEN = 4
_START, _END = "key instruction", "reminder"


class Sandwich(Stage, frozen=True, tag="sandwich"):
    """Keep the key instruction at the start, and repeat it as a reminder at the very end."""

    instruction: Annotated[
        str, Meta(title="Key instruction", description="Leave empty to use the first user message.")
    ] = ""
    max_tokens: Annotated[int, Meta(ge=10, title="Longest reminder", description="In tokens, roughly.")] = 200

    @classmethod
    def in_full(cls, instruction: str) -> "Sandwich":
        """One whose reminder is long enough for all of the instruction."""
        return cls(instruction, max(cls().max_tokens, -(-len(instruction) // _CHARACTERS_PER_TOKEN)))

    def start(self, window: Window) -> list[Action]:
        reminded: object = None
        # A policy may have several, and each keeps its own two texts.
        start, end = (f"{name} {self.instruction}" for name in (_START, _END))

        def act() -> None:
            nonlocal reminded
            step = window.step
            if self.instruction and start not in window.own:
                block = Block(Kind.SYSTEM, self.instruction, "system", _START)
                window.put(start, block, window.feed.size(block), Form.EXCERPT, order=-1.0)
            if not self.instruction:
                window.pinned.update(item.key for item in step.task)
            subject = self.instruction or step.task
            # The task needs no reminder while it is itself the last message.
            is_due = bool(self.instruction) or any(item.span.start < step.call for item in step.task)
            if not is_due:
                window.withdraw(end, Reason.SUPERSEDED)
            elif subject is not reminded:
                reminded = subject
                text = self.instruction or " ".join(item.span.block.text for item in step.task)
                text = f"<reminder>{text[: self.max_tokens * _CHARACTERS_PER_TOKEN]}</reminder>"
                block = Block(Kind.REMINDER, text, name=_END)
                window.put(end, block, window.feed.size(block), Form.TRAILER, END_OF_PROMPT + 1)

        return [act]
