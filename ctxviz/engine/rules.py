"""Users' rules: which slot a block counts in, what it is worth, and whether it may leave."""

import re
from fnmatch import fnmatchcase
from math import isnan
from typing import Literal

import msgspec
from msgspec import Struct, structs

from ctxviz.model import Block, Kind, PolicyError, Slot, Span

DEFAULT_PRIORITY = {
    Kind.SYSTEM: 9.0,
    Kind.TOOL_DEFINITION: 9.0,
    Kind.INSTRUCTION_FILE: 9.0,
    Kind.USER: 8.0,
    Kind.SUMMARY: 7.0,
    Kind.MEMORY: 6.0,
    Kind.DOCUMENT: 5.0,
    Kind.ASSISTANT: 4.0,
    Kind.TOOL_CALL: 3.0,
    Kind.TOOL_RESULT: 3.0,
    Kind.REMINDER: 2.0,
    Kind.IMAGE: 2.0,
    Kind.UNLOGGED: 2.0,
    Kind.THINKING: 1.0,
}

SETTINGS = ("slot", "priority", "pinned")
_TOOL_KINDS = (Kind.TOOL_CALL, Kind.TOOL_DEFINITION)


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Applies to the blocks that meet all of its conditions. A later rule overrides an earlier one.

    Conditions, of which it needs at least one:
        kind: The block's kind, such as "user" or "tool_result".
        tag: An XML tag that the block holds.
        tool: A tool's name, with * as a wildcard. It means the tool's results, unless `kind` says otherwise.
        pattern: A regular expression to find in the block's text.

    Settings, of which it needs at least one, and which None leaves as they are:
        slot: The slot whose budget the block counts in.
        priority: The lowest leaves first. The defaults run from 1 for thinking to 9 for system text.
        pinned: Whether the block may never be evicted.
    """

    kind: str = ""
    tag: str = ""
    tool: str = ""
    pattern: str = ""
    slot: Literal["system", "memory", "tools", "history"] | None = None
    priority: float | None = None
    pinned: bool | None = None

    def __post_init__(self) -> None:
        for field in structs.fields(self):
            try:
                msgspec.convert(getattr(self, field.name), field.type)
            except msgspec.ValidationError as error:
                raise PolicyError(f"a rule's {field.name}: {error}") from None
        if isnan(self.priority or 0):
            raise PolicyError("a rule's priority must be a number")
        kinds = [kind.label for kind in Kind]
        if not (self.kind or self.tag or self.tool or self.pattern):
            raise PolicyError("a rule needs a kind, a tag, a tool or a pattern")
        if self.kind and self.kind not in kinds:
            raise PolicyError(f"unknown kind {self.kind!r}; the kinds are {', '.join(kinds)}")
        try:
            re.compile(self.pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise PolicyError(f"the pattern {self.pattern!r} is not valid: {error}") from None
        if all(getattr(self, name) is None for name in SETTINGS):
            raise PolicyError("a rule needs a slot, a priority or a pin to set")

    def matches(self, block: Block) -> bool:
        if self.kind and self.kind != block.kind.label:
            return False
        if self.tool:
            is_tools = block.role == "tool" or (bool(self.kind) and block.kind in _TOOL_KINDS)
            if not is_tools or not fnmatchcase(block.name, self.tool):
                return False
        if self.tag and not re.search(rf"<{re.escape(self.tag.strip('<>'))}[\s>/]", block.text):
            return False
        return not self.pattern or bool(re.search(self.pattern, block.text))


class Standing(Struct, gc=False):
    slot: Slot
    priority: float
    pinned: bool


def standing(span: Span, rules: tuple[Rule, ...]) -> Standing:
    """A block's slot, priority and pin: what the log states or its kind implies, then the rules."""
    block = span.block
    slot, priority, pinned = span.slot, block.priority, block.pinned
    if priority is None:
        priority = DEFAULT_PRIORITY[block.kind] + (block.score or 0.0)
    for rule in rules:
        if rule.matches(block):
            slot = Slot[rule.slot.upper()] if rule.slot else slot
            priority = priority if rule.priority is None else rule.priority
            pinned = pinned if rule.pinned is None else rule.pinned
    return Standing(slot, priority, pinned)
