"""What a prompt is made of."""

from typing import NamedTuple

import numpy as np

from ctxviz.model import Kind, Timeline

KIND_NAMES = {
    Kind.SYSTEM: "system text",
    Kind.TOOL_DEFINITION: "tool definitions",
    Kind.INSTRUCTION_FILE: "instruction files",
    Kind.MEMORY: "memories",
    Kind.DOCUMENT: "documents",
    Kind.TOOL_RESULT: "tool results",
    Kind.IMAGE: "images",
    Kind.TOOL_CALL: "tool calls",
    Kind.ASSISTANT: "assistant text",
    Kind.THINKING: "thinking",
    Kind.USER: "user text",
    Kind.REMINDER: "reminders",
    Kind.SUMMARY: "summaries",
    Kind.UNLOGGED: "unlogged",
}
"""In the order in which they are stacked within a slot."""


class KindSize(NamedTuple):
    kind: Kind
    tokens: int

    @property
    def name(self) -> str:
        return KIND_NAMES[self.kind]


def kinds_at(timeline: Timeline, call: int) -> list[KindSize]:
    """The kinds in one call's prompt, the largest first. They add up to it, and the split is an estimate."""
    is_live = (timeline.start <= call) & (call < timeline.end)
    tokens = np.bincount(timeline.kind[is_live], timeline.tokens[is_live], len(Kind))
    return sorted(
        (KindSize(kind, int(tokens[kind])) for kind in Kind if tokens[kind]), key=lambda k: -k.tokens
    )
