"""Corrects a live agent's estimated sizes by the usage that its provider reports.

A report gives the size of a step's new blocks together. It is shared among them by the `Reconciler` that
sizes every log, so a block gets the size and the slot's budget the load that a replay gives them.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, dropwhile, takewhile
from typing import NamedTuple

from msgspec import Struct

from ctxviz.engine.budget import apportion
from ctxviz.engine.window import Window
from ctxviz.model import Arrival, Block, CallDraft, Form, Kind, Slot, Span, ThreadDraft, Usage
from ctxviz.tokens import arrival_sizes
from ctxviz.tokens.reconcile import Reconciler

_PRIOR_TOKENS = 50
"""The estimates start out trusted as much as this many tokens of evidence, and so is the first report."""
_RATIO_RANGE = (0.5, 2.0)
_LEAST_SHARE = 0.25
"""A report shrinks new blocks no further than this. In a larger fall, the provider left out old ones."""

# How far each kind of size is likely to be off, as a share of it.
_NEW_ERROR, _SETTLED_ERROR, _UNSETTLED_ERROR, _FIRST_PLACEHOLDER_ERROR = 0.03, 0.005, 0.1, 0.5


class _Rest(NamedTuple):
    """The tokens of a prompt besides its new blocks."""

    settled: int = 0
    """Of the blocks that a report has sized."""
    placeholders: int = 0
    unsettled: int = 0
    """Of the policy's other text, and of blocks that no report has sized."""


class Calibration(Struct, omit_defaults=True):
    """What the reports so far have shown. It is saved with the assembler's state."""

    estimated: float = 0.0
    counted: float = 0.0
    """The same text, by the estimate and by the reports."""
    prefix_ratio: float = 1.0
    """The first report's `ratio`. By it, a new version of the system text keeps the size of the old."""
    settled: int = 0
    placeholders: int = 0
    unsettled: int = 0
    """The `_Rest` at the last report, whose new blocks count as settled."""
    surplus: float = 0.0
    """What the last report held beyond those."""
    placeholder_error: float = 0.0
    """What a placeholder takes beyond its estimate, as a share. All are alike, so their errors add up."""
    placeholder_variance: float = _FIRST_PLACEHOLDER_ERROR**2
    output: int = 0
    reasoning: int = 0
    """Those of the last reported reply."""
    has_reply_arrived: bool = False

    @property
    def ratio(self) -> float:
        """Reported tokens per estimated one."""
        least, most = _RATIO_RANGE
        return min(max((self.counted + _PRIOR_TOKENS) / (self.estimated + _PRIOR_TOKENS), least), most)

    def scaled(self, estimate: int) -> int:
        return round(estimate * self.ratio)

    def expected(self, blocks: Sequence[Block], estimates: Sequence[int]) -> list[int]:
        """The likely sizes of a step's new blocks. The last reply's are known from its usage."""
        if _reply_among(blocks):
            if self.has_reply_arrived:
                self.output = self.reasoning = 0  # This is a later reply, whose usage was not given.
            self.has_reply_arrived = True
        reconciler, ratio = self._entered(blocks, estimates), self.ratio
        return [
            span.tokens
            if span.source in reconciler.sized_by_output
            else round(span.tokens * (self.prefix_ratio if span.block.role == "system" else ratio))
            for span in reconciler.ledger.stays
        ]

    def settle(
        self, usage: Usage, blocks: Sequence[Block], estimates: Sequence[int], expected: int, rest: _Rest
    ) -> list[int]:
        """The corrected sizes of the new blocks, which were `expected` to take so many tokens together."""
        is_first, reconciler = not rest.settled, self._entered(blocks, estimates)
        least = round(_LEAST_SHARE * expected)
        gap = usage.prompt - sum(rest) - expected - self.surplus
        total = max(expected + round(self._share_of_new(gap, expected, rest)), least)
        self.surplus += gap - (total - expected)
        self.settled, self.placeholders, self.unsettled = rest._replace(settled=rest.settled + total)
        self.output, self.reasoning, self.has_reply_arrived = usage.output or 0, usage.reasoning or 0, False
        if not blocks:
            return []
        reconciler.settle(Usage(total))
        sizes = [span.tokens for span in reconciler.ledger.stays[: len(blocks)]]
        unlogged = total - sum(sizes)
        text = [place for place in range(len(blocks)) if place not in reconciler.sized_by_output]
        estimated = sum(estimates[place] for place in text)
        counted = sum(sizes[place] for place in text) + unlogged * (not is_first)
        if estimated and total > least:
            if is_first and blocks[0].role == "system":
                self.prefix_ratio = counted / estimated
            # A first prompt is mostly tools and system text, which are unlike what follows.
            weight = min(_PRIOR_TOKENS / estimated, 1) if is_first else 1
            self.estimated += weight * estimated
            self.counted += weight * counted
        hosts = _hosts_of_unlogged(blocks, is_first)
        for place, share in zip(hosts, apportion(unlogged, [sizes[at] + 1 for at in hosts]), strict=True):
            sizes[place] += share
        return sizes

    def _share_of_new(self, gap: float, expected: int, rest: _Rest) -> float:
        """The new blocks' part of a gap. All that came or went shares it, each by how unsure its size is."""
        added = rest.placeholders - self.placeholders
        surprise = gap - added * self.placeholder_error
        of_new = (_NEW_ERROR * expected) ** 2
        variance = (
            of_new
            + (_SETTLED_ERROR * (rest.settled - self.settled)) ** 2
            + (_UNSETTLED_ERROR * (rest.unsettled - self.unsettled)) ** 2
            + self.placeholder_variance * added**2
        ) or 1
        gain = self.placeholder_variance * added / variance
        self.placeholder_error += gain * surprise
        self.placeholder_variance *= 1 - gain * added
        return surprise * of_new / variance

    def _entered(self, blocks: Sequence[Block], estimates: Sequence[int]) -> Reconciler:
        """A reconciler that has taken in the new blocks, after a call whose prompt was empty."""
        usage = Usage(0, output=self.output, reasoning=self.reasoning)
        arrivals = [Arrival(block, 1, 1, place, place) for place, block in enumerate(blocks)]
        before = CallDraft(usage=usage, reply=_reply_among(blocks), stop_reason="end")
        draft = ThreadDraft(calls=[before, CallDraft(arrived=arrivals)], arrivals=arrivals)
        reconciler = Reconciler(draft, list(estimates))
        reconciler.enter(before)
        if self.settled:
            reconciler.settle(usage)
        reconciler.enter(draft.calls[1])
        return reconciler


class Corrector:
    """Applies each report to the sizes in a window."""

    def __init__(
        self,
        window: Window,
        calibration: Calibration,
        sent_tokens: Callable[[Span], int],
    ) -> None:
        """`sent_tokens` gives the size of what is sent for a span, which may be less than its room."""
        self._window, self._calibration, self._sent_tokens = window, calibration, sent_tokens
        self._settled: set[int] = set()

    def settle(self, keys: Iterable[int], usage: Usage, model: str) -> dict[int, int]:
        """The sizes that the report gives to the newest step's blocks, by key. `fix` applies them."""
        window = self._window
        # A new version of a block has the old one's key, and stays as settled as that was.
        new = {key: window.shown[key] for key in keys if window.is_whole(key) and key not in self._settled}
        settled, placeholders, unsettled = 0, 0, sum(map(self._sent_tokens, window.own.values()))
        for key, span in compress(enumerate(window.shown), window.live):
            if span.form is Form.PLACEHOLDER:
                placeholders += span.tokens
            elif span.form is Form.WHOLE and key in self._settled:
                settled += span.tokens
            elif key not in new:
                unsettled += self._sent_tokens(span)
        blocks, expected = [span.block for span in new.values()], sum(span.tokens for span in new.values())
        estimates = arrival_sizes(blocks, model, is_first_call=not window.call)
        sizes = self._calibration.settle(
            usage, blocks, estimates, expected, _Rest(settled, placeholders, unsettled)
        )
        return dict(zip(new, sizes, strict=True))

    def fix(self, key: int, tokens: int) -> None:
        self._settled.add(key)
        self._window.resize(key, tokens)


def _hosts_of_unlogged(blocks: Sequence[Block], is_first: bool) -> list[int]:
    """A replay keeps what no block explains in the system slot at first, and later in the history."""
    if is_first and blocks[0].role == "system":
        return [0]
    places = [place for place, block in enumerate(blocks) if block.kind is not Kind.THINKING] or [0]
    return [place for place in places if blocks[place].home_slot is Slot.HISTORY and not is_first] or places


def _reply_among(blocks: Sequence[Block]) -> list[Block]:
    """The first reply, which answers the last prompt."""
    from_reply = dropwhile(lambda block: block.role != "assistant", blocks)
    return list(takewhile(lambda block: block.role == "assistant", from_reply))
