"""Writes the engine's window as a prompt that is valid in the agent's own dialect."""

from collections.abc import Sequence
from typing import Any, Literal

from ctxviz.dialects.dialect import Dialect
from ctxviz.dialects.markers import Marked, takes_markers, with_markers
from ctxviz.dialects.shapes import as_plain
from ctxviz.live.outline import Gap, Outline, Written
from ctxviz.live.playback import Playback
from ctxviz.live.prompt import Prompt
from ctxviz.live.recall import recall_tool
from ctxviz.live.summaries import CLOSING, OPENING
from ctxviz.model import INPUT_SLOTS, Block, Form, Kind, Slot, Span
from ctxviz.providers import cache_rules

_GAP_NOTE = "[earlier messages removed]"
"""Said by the user where a provider would refuse the reply that follows a gap."""


def render(
    playback: Playback, outline: Outline, originals: Sequence[Any], dialect: Dialect, markers: str
) -> Prompt:
    """The prompt after the newest step. Messages that stay whole and unmarked are `originals`."""
    window, writer = playback.window, _Writer(playback, originals, dialect)
    prompt = writer.prompt
    outline.catch_up()
    for entry in playback.prefix:
        writer.add_to_prefix(outline.written(entry))
    own = sorted(window.own.values(), key=lambda span: span.order)
    for span in own:
        if span.block.kind is Kind.SYSTEM:
            writer.add_system_text(span.block.text)
        elif span.block.kind is Kind.TOOL_DEFINITION:
            writer.prompt.tools.insert(0, recall_tool(dialect.name, writer.prompt.tools))
    summary = next((span for span in own if span.block.kind is Kind.SUMMARY), None)
    # A marker on too short a prefix does no harm, so one is left out only where it surely has no use.
    shortest = cache_rules(playback.model).minimum_tokens // 2
    marks = markers != "off" and sum(window.used) >= shortest and takes_markers(dialect, playback.model)
    marks_prefix, parts = marks and window.used[Slot.SYSTEM] >= shortest, outline.parts(playback.body)
    if marks_prefix and dialect.name == "responses" and not prompt.messages and _opens_with_gap(parts):
        # Instructions cannot carry a marker, so it needs a first message that stays the same.
        writer.note_gap()
    writer.add_body(parts, summary)
    closing = [writer.say(span.block.text) for span in own if span.form is Form.TRAILER]
    prompt.messages += closing
    if marks:
        prompt.messages, prompt.tools, prompt.system = with_markers(
            Marked(prompt.messages, prompt.tools, prompt.system),
            dialect,
            playback.model,
            n_closing=len(closing),
            marks_prefix=marks_prefix,
            lasts_hour=markers == "1h",
        )
    prompt.messages = dialect.joined(prompt.messages)
    prompt.dropped += playback.summaries.shortfalls(window)
    prompt.tokens, prompt.slots = sum(window.used), {slot.label: window.used[slot] for slot in INPUT_SLOTS}
    return prompt


class _Writer:
    """Builds one prompt. What it rewrites is a copy, since the caller may edit what it is given."""

    def __init__(self, playback: Playback, originals: Sequence[Any], dialect: Dialect) -> None:
        self._playback, self._dialect, self._originals = playback, dialect, originals
        self.prompt = Prompt(dialect=self._dialect.name)

    def say(self, text: str, role: Literal["user", "system"] = "user") -> Any:
        return self._dialect.hand_over(self._dialect.say(text, role), self._originals[-1])

    def note_gap(self) -> None:
        self.prompt.messages.append(self.say(_GAP_NOTE))

    def add_to_prefix(self, written: Written) -> None:
        prompt, entry = self.prompt, written.entry
        prompt.dropped += written.dropped
        if entry.origin == "message":
            prompt.messages += [self._message(written)] if written.is_whole or written.remains else []
            return
        sent = entry.value if written.is_whole else as_plain(written.remains)
        if entry.origin == "tool":
            prompt.tools.append(sent)
        else:
            prompt.system = sent

    def add_system_text(self, text: str) -> None:
        prompt, dialect = self.prompt, self._dialect
        if prompt.system or (dialect.has_system_field and not prompt.messages):
            prompt.system = dialect.with_system_text(text, prompt.system)
        else:
            prompt.messages.insert(0, self.say(text, "system"))

    def add_body(self, parts: list[Written | Gap], summary: Span | None) -> None:
        messages, dialect, model = self.prompt.messages, self._dialect, self._playback.model
        places = (place for place, part in enumerate(parts) if summary and _holds(part, summary.message))
        summary_place = next(places, 0) if summary else -1
        before: list[Block] = []
        follows_gap = lost_reasoning = False
        for place, part in enumerate(parts):
            if summary and place == summary_place:
                text = self._playback.summaries.text_of(summary.block)
                messages.append(self.say(OPENING + text + CLOSING))
                before = [Block(Kind.USER)]
            self.prompt.dropped += part.dropped
            if isinstance(part, Gap):
                follows_gap = True
                lost_reasoning = lost_reasoning if part.lost_reasoning is None else part.lost_reasoning
            elif not part.blocks:
                # An empty message has no block for a policy to decide on, so it goes with the one before.
                messages += [self._message(part)] if not follows_gap or place == len(parts) - 1 else []
            else:
                if follows_gap and not dialect.may_follow(before, part.blocks, model):
                    self.note_gap()
                message, before, follows_gap = self._message(part), part.blocks, False
                if lost_reasoning := lost_reasoning and _goes_on(before[0]):
                    message = dialect.without_reasoning(message, as_plain(part.remains or part.value))
                messages.append(message)

    def _message(self, written: Written) -> Any:
        entry = written.entry
        if entry.origin != "message":
            return self.say(written.remains)
        original = self._originals[entry.index]
        if written.is_whole:
            return original
        return (entry.dialect or self._dialect).hand_back(as_plain(written.remains), original)


def _opens_with_gap(parts: list[Written | Gap]) -> bool:
    return bool(parts) and isinstance(parts[0], Gap)


def _goes_on(first: Block) -> bool:
    """Whether a message that opens with this block continues a reply. New reasoning starts another."""
    return first.role == "assistant" and first.kind is not Kind.THINKING


def _holds(part: Written | Gap, message: int) -> bool:
    if isinstance(part, Gap):
        return message in part.messages
    return bool(part.arrivals) and part.arrivals[0].message == message
