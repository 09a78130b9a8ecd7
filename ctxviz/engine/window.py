"""The prompt as a policy has shaped it so far, and the edits that stages may make."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import inf, nextafter

from msgspec.structs import replace

from ctxviz.engine.budget import Budget
from ctxviz.engine.feed import Feed, Item, Step
from ctxviz.engine.recall import RECALL_DEFINITION, RECALL_NAME, is_recallable, recall_placeholder
from ctxviz.model import NEVER, Block, ExtraCall, Form, Kind, Reason, Recovery, Slot, Span, Thread, Timeline
from ctxviz.providers import CacheState

Summarize = Callable[[Sequence[Span], int, Block, int, Sequence[Span] | None], int]
"""Takes what is summarised, the tokens to keep to, the summary's textless block, the most tokens to read and,
if the request continues the last prompt, the parts that were not in that. Returns the summary's tokens.
"""

Exit = tuple[int, int, Reason]
"""A span's index, the first call without it, and why it left. A later exit of that span overrides it."""

PLACEHOLDER = Block(Kind.TOOL_RESULT, "[result removed to save context]", "tool")
END_OF_PROMPT = 1e15
"""An `order` after every recorded span."""

# Looking up an enum's member is slow for these loops.
_WHOLE, _PLACEHOLDER, _TOOLS = Form.WHOLE, Form.PLACEHOLDER, Slot.TOOLS
_TOOL_RESULT, _WITH_ITS_CALL, _FIRST_EVICTION = Kind.TOOL_RESULT, Reason.WITH_ITS_CALL, Reason.COMPACTED


@dataclass(slots=True)
class Original:
    """What stays in a block's old place, such as a placeholder, while a fetched copy has its key."""

    item: Item
    shown: Span
    place: int
    is_live: bool


class Window:
    step: Step
    cache: CacheState

    def __init__(self, feed: Feed, budget: Budget, *, pin_task: bool, summarize: Summarize | None) -> None:
        self.feed = feed
        self.budget = budget
        self.call = 0
        self.spans: list[Span] = []
        """Every span so far. One that is shown as it was recorded is the recording's own object."""
        self.exits: list[Exit] = []
        self.extra_calls: list[ExtraCall] = []
        self.used = [0, 0, 0, 0]
        """Tokens per input slot."""
        self.items: list[Item | None] = []
        """By key; None once the agent itself has removed the block."""
        self.shown: list[Span] = []
        """By key: the item's latest span."""
        self.live: list[bool] = []
        """By key: whether that span is in the prompt."""
        self.places: list[int] = []
        """By key: that span's index in `spans`."""
        self.entered: list[Item] = []
        """Every item that arrived or was restored, in order. A stage keeps count of how many it has seen."""
        self.why_left: dict[int, Reason] = {}
        """By key: the reason for which the whole block was last evicted."""
        self.originals: dict[int, Original] = {}
        """By the keys of the blocks that are in the prompt as fetched copies."""
        self.own: dict[str, Span] = {}
        """Text that stages added, by the name that they gave it."""
        self._own_places: dict[str, int] = {}
        self.set_aside: dict[str, Span] = {}
        """Summaries that gave way to protected blocks at this call. They are offered again at the next."""
        self.pinned: set[int] = set()
        self.held: frozenset[int] = frozenset()
        self.lends = False
        """Whether a full slot may use the budget that others leave empty."""
        self.has_recall = False
        """Whether the model has the tool that fetches evicted text."""
        self._pin_task = pin_task
        self._summarize = summarize
        self._placeholder_tokens = 0
        self._last_order, self._n_ordered = 0.0, 0

    def begin(self, step: Step, cache: CacheState, fetched: Sequence[int] = ()) -> None:
        """Apply what the agent did since the last call. `fetched` has the keys that it fetched again."""
        self.step, self.call, self.held, self.cache = step, step.call, step.held, cache
        if step.leaving and (fetched or self.originals):
            fetched = self._follow_removals(fetched)
        for key, reason in step.leaving:
            self._close(key, reason)
            self.items[key] = None
        for item, reason in step.updated:
            self._update(item, reason)
        used, shown, spans, live, places = self.used, self.shown, self.spans, self.live, self.places
        for item in step.arriving:
            span = item.span
            used[span.slot] += span.tokens
            places.append(len(spans))
            live.append(True)
            shown.append(span)
            spans.append(span)
        self.items += step.arriving
        self.entered += step.arriving
        if step.pins:
            self.pinned.update(step.pins)
        if step.task_pins and self._pin_task:
            self.pinned.update(step.task_pins)
        for key in step.recalled:
            self.restore(key)
        if fetched:
            self._fetch(fetched)
        if self.has_recall:
            self._offer_recall()
        while self.set_aside:
            name, span = self.set_aside.popitem()
            self.put(name, span.block, span.tokens, span.form, span.order, span.message)

    def timeline(self, thread: Thread, overflows: Sequence[int], recoveries: Sequence[Recovery]) -> Timeline:
        ends, reasons = [NEVER] * len(self.spans), [0] * len(self.spans)
        for place, call, reason in self.exits:
            ends[place], reasons[place] = call, reason
        return Timeline(
            thread,
            self.spans,
            ends,
            reasons,
            overflows=overflows,
            extra_calls=self.extra_calls,
            recoveries=recoveries,
        )

    @property
    def is_cold(self) -> bool:
        """Whether the cache is lost at this call whatever the policy does."""
        return self.cache.warm_from < self.step.prefix_since

    def is_whole(self, key: int) -> bool:
        return self.live[key] and self.shown[key].form is _WHOLE

    def has_content(self, key: int) -> bool:
        """Whether more than a placeholder of it is in the prompt."""
        return self.live[key] and self.shown[key].form is not _PLACEHOLDER

    def with_content(self, keys: Iterable[int]) -> list[int]:
        """Those for which `has_content` holds."""
        shown, live = self.shown, self.live
        return [key for key in keys if live[key] and shown[key].form is not _PLACEHOLDER]

    def is_protected(self, key: int) -> bool:
        return key in self.held or key in self.pinned

    def is_outdated(self, item: Item) -> bool:
        """Whether a block that a stage remembers has been fetched again since, and so is newer now."""
        return item.key in self.originals and self.items[item.key] is not item

    def evict(self, key: int, reason: Reason, cascade: Reason = _WITH_ITS_CALL) -> None:
        """Remove a block unless it is protected, and keep the prompt valid.

        A tool result leaves a placeholder. A tool call takes its result and its reasoning with it.
        """
        span, item = self.shown[key], self.items[key]
        held, pinned = self.held, self.pinned
        if item is None or not self.live[key] or span.form is _PLACEHOLDER or key in held or key in pinned:
            return
        if key in self.originals:
            self._drop_copy(key, reason)
            self.evict(key, reason, cascade)
            return
        if span.block.kind is not _TOOL_RESULT:
            self._close(key, reason)
        else:
            placeholder, tokens = self._placeholder(item.span.block)
            if span.tokens > tokens or item.takes:
                self.substitute(key, placeholder, tokens, _PLACEHOLDER, reason)
        for taken in item.takes:
            if taken in self.originals:
                self._close_original(self.originals[taken], cascade)
            elif taken < len(self.shown) and taken not in held and taken not in pinned:
                self._close(taken, Reason.SUPERSEDED if self.shown[taken].form is _PLACEHOLDER else cascade)

    def discard(self, key: int, reason: Reason) -> None:
        """Remove a block that the provider would refuse, even if it is protected."""
        self._close(key, reason)

    def substitute(self, key: int, block: Block, tokens: int, form: Form, reason: Reason) -> None:
        """Show something smaller in a block's place."""
        old = self.shown[key]
        self._close(key, reason)
        slot = _TOOLS if form is _PLACEHOLDER else old.slot
        self._open(key, Span(block, self.call, slot, old.source, old.message, old.order, tokens, form))

    def resize(self, key: int, tokens: int) -> None:
        """Correct a whole block's size, once a live agent's provider has reported it."""
        if (item := self.items[key]) and self.is_whole(key):
            old = self.shown[key]
            self.used[old.slot] += tokens - old.tokens
            self.shown[key] = self.spans[self.places[key]] = replace(old, tokens=tokens)
            item.span = replace(item.span, tokens=tokens)

    def reinstate(self, key: int, place: int) -> bool:
        """Keep showing the earlier substitute at that place in `spans`, if it ended only at this call."""
        just_ended = takewhile(lambda exit: exit[1] in (self.call, NEVER), reversed(self.exits))
        if not any(exit[:2] == (place, self.call) for exit in just_ended):
            return False
        self._close(key, Reason.SUPERSEDED)
        self.exits.append((place, NEVER, Reason.STAYS))
        span = self.shown[key] = self.spans[place]
        self.places[key], self.live[key] = place, True
        self.used[span.slot] += span.tokens
        return True

    def restore(self, key: int) -> None:
        """Bring a block back whole, in its old place."""
        self._drop_copy(key, Reason.SUPERSEDED)
        item = self.items[key]
        if item and not self.is_whole(key):
            self._close(key, Reason.SUPERSEDED)
            self._show(item)

    def put(self, name: str, block: Block, tokens: int, form: Form, order: float, message: int = -1) -> None:
        """Add text of the policy's own, in place of any earlier text of that name."""
        old = self.own.get(name)
        if old and form is Form.TRAILER and old.block.text == block.text:
            return
        self.withdraw(name, Reason.SUPERSEDED)
        span = Span(block, self.call, block.home_slot, -1, message, order, tokens, form=form)
        self.own[name], self._own_places[name] = span, len(self.spans)
        self.spans.append(span)
        self.used[span.slot] += tokens

    def withdraw(self, name: str, reason: Reason) -> None:
        if span := self.own.pop(name, None):
            self.exits.append((self._own_places.pop(name), self.call, reason))
            self.used[span.slot] -= span.tokens

    def summary_of(
        self, parts: Sequence[Span], tokens: int, like: Block, read: int, cached: int = 0
    ) -> tuple[Block, int, Form]:
        """A summary of about `tokens`, shaped like `like`. Its request is charged `read` and `cached` tokens.

        A live agent's summary takes up at least the modelled size, so that it keeps what a replay keeps.
        """
        self.extra_calls.append(ExtraCall(self.call, read, cached, tokens))
        block = Block(like.kind, "", like.role, like.name, like.tool_id)
        if self._summarize is None:
            return block, tokens, Form.MODELLED_SUMMARY
        unsent = [span for span in parts if span.start == self.call] if cached else None
        return block, max(tokens, self._summarize(parts, tokens, block, read + cached, unsent)), Form.EXCERPT

    def _placeholder(self, result: Block) -> tuple[Block, int]:
        if self.has_recall and is_recallable(result):
            return (block := recall_placeholder(result)), self.feed.size(block)
        self._placeholder_tokens = self._placeholder_tokens or self.feed.size(PLACEHOLDER)
        return PLACEHOLDER, self._placeholder_tokens

    def _offer_recall(self) -> None:
        """Add the tool's definition, unless the agent's own tools include it."""
        blocks = (item.span.block for item in self.step.arriving)
        if any(block.kind is Kind.TOOL_DEFINITION and block.name == RECALL_NAME for block in blocks):
            self.withdraw(RECALL_NAME, Reason.SUPERSEDED)
        elif not self.call:
            self.put(RECALL_NAME, RECALL_DEFINITION, self.feed.size(RECALL_DEFINITION), Form.EXCERPT, -2.0)

    def _fetch(self, keys: Sequence[int]) -> None:
        """Put a copy of each block at the end of the prompt. Stages see it arrive like any other."""
        orders = [item.span.order for item in self.entered[self._n_ordered :]]
        self._last_order, self._n_ordered = max([self._last_order, *orders]), len(self.entered)
        copies = []
        for key in keys:
            if self.is_whole(key):
                continue
            self._drop_copy(key, Reason.SUPERSEDED)
            if item := self.items[key]:
                self._last_order = nextafter(self._last_order, inf)
                span = replace(item.span, start=self.call, order=self._last_order)
                copy = Item(
                    key, span, item.slot, item.priority, self.step.turn, (), -1, len(self.items) - 0.5
                )
                self.originals[key] = Original(item, self.shown[key], self.places[key], self.live[key])
                self.items[key] = copy
                self._open(key, span)
                copies.append(copy)
        self.entered += copies
        self.step = replace(self.step, arriving=self.step.arriving + copies)

    def _follow_removals(self, fetched: Sequence[int]) -> Sequence[int]:
        """A copy leaves with its original, or with a rewind to before it. Returns what is still to fetch."""
        rewound_to = inf
        for key, reason in self.step.leaving:
            self._drop_copy(key, reason)
            if reason is Reason.REWOUND:
                rewound_to = min(rewound_to, self.shown[key].order)
        if rewound_to == inf:
            return fetched
        for key in [key for key in self.originals if self.shown[key].order > rewound_to]:
            self._drop_copy(key, Reason.REWOUND)
        return ()

    def _drop_copy(self, key: int, reason: Reason) -> None:
        """Remove a fetched copy, if there is one, and hand its key back to the original."""
        if original := self.originals.pop(key, None):
            self._close(key, reason)
            self.items[key], self.shown[key] = original.item, original.shown
            self.places[key], self.live[key] = original.place, original.is_live
            if self.has_content(key):
                self.entered.append(original.item)

    def _close_original(self, original: Original, reason: Reason) -> None:
        if original.is_live:
            span, original.is_live = original.shown, False
            why = Reason.SUPERSEDED if span.form is _PLACEHOLDER else reason
            self.exits.append((original.place, self.call, why))
            self.used[span.slot] -= span.tokens

    def _update(self, item: Item, reason: Reason) -> None:
        self._drop_copy(item.key, reason)
        self.items[item.key] = item
        is_new_text = reason is not Reason.UNEXPLAINED_DROP and item.slot <= Slot.MEMORY
        if is_new_text or self.is_whole(item.key):
            self._close(item.key, reason)
            self._show(item)

    def _show(self, item: Item) -> None:
        self._open(item.key, replace(item.span, start=self.call))
        self.entered.append(item)

    def _open(self, key: int, span: Span) -> None:
        self.shown[key], self.live[key], self.places[key] = span, True, len(self.spans)
        self.spans.append(span)
        self.used[span.slot] += span.tokens

    def _close(self, key: int, reason: Reason) -> None:
        if self.live[key]:
            span, self.live[key] = self.shown[key], False
            self.exits.append((self.places[key], self.call, reason))
            if reason >= _FIRST_EVICTION and span.form is _WHOLE:
                self.why_left[key] = reason
            self.used[span.slot] -= span.tokens
