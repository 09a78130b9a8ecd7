"""Makes each call's spans add up to the prompt size that the provider reported."""

from bisect import bisect_left
from collections.abc import Iterable

from ctxviz.model import Arrival, CallDraft, Event, Kind, Slot, ThreadDraft, Usage
from ctxviz.tokens.estimate import estimate_blocks
from ctxviz.tokens.ledger import Ledger, Stay, by_order

# The gap that an estimate's own error explains: a share of the new blocks' size, plus some framing.
_ERROR_SHARE = 0.2
_ERROR_TOKENS = 48
_CACHE_LAG = 256
"""A read may fall short of an intact prompt by this much, since caches store whole pages."""
_LONGEST_LIKELY_THINKING = 8000
_THINKING = Kind.THINKING
"""Looking up an enum's member is slow for what runs on every block."""
_TEXT_ERROR_SHARE, _CALL_ERROR_TOKENS = 0.05, 15
"""The usual errors of a reply's estimates. That of a tool call is mostly in the framing of its arguments."""
_PREFIX_EVENTS = {"tools_loaded": "loaded tools", "harness_change": "harness change"}


def _explains(spans: list[Stay], gap: int) -> bool:
    return abs(gap) <= _ERROR_TOKENS + _ERROR_SHARE * sum([span.tokens for span in spans])


class Reconciler:
    """Takes a draft's calls in order. Each report settles the spans that arrived since the one before."""

    def __init__(self, draft: ThreadDraft, estimates: list[int]) -> None:
        """`estimates` has a size for each of the draft's arrivals."""
        self._draft, self._estimates = draft, estimates
        self.ledger = Ledger()
        self.span_of: list[int] = []
        """For each of the draft's arrivals, the index of its span. Unlogged spans stand between them."""
        self.prefix_events: dict[int, str] = {}
        self.thinking = _ThinkingSizes()
        self.sized_by_output: set[int] = set()
        """The spans of replies whose size the reported output gave."""
        self.last_report = -1
        self.fresh: list[Stay] = []
        self.made_room = False

    def note(self, events: Iterable[Event]) -> None:
        self.prefix_events |= {e.call: _PREFIX_EVENTS[e.kind] for e in events if e.kind in _PREFIX_EVENTS}

    def enter(self, call: CallDraft) -> None:
        """Apply the next call's edits, with estimated sizes."""
        ledger, span_of = self.ledger, self.span_of
        sent = arrivals = list(map(self._stay, call.arrived))
        departures = []
        if call.departed:
            departures = [(span_of[each.index], each.reason) for each in call.departed]
            leaving = dict(departures)
            sent = [span for span in arrivals if span.source not in leaving]
        previous = self._draft.calls[ledger.call] if ledger.call >= 0 else None
        for span in self.thinking.apply(arrivals, previous) + _sized_reply(arrivals, previous):
            self.sized_by_output.add(span.source)
        self.fresh += [span for span in sent if span.replaces < 0 or not self._inherit(span)]
        self.made_room |= ledger.advance(arrivals, departures)

    def settle(self, usage: Usage) -> None:
        """Make the latest call's prompt as large as was reported."""
        live = self.ledger.live
        self._close_gap(usage, [span for span in self.fresh if span.source in live])
        self.fresh, self.made_room, self.last_report = [], False, self.ledger.call

    def _stay(self, arrival: Arrival) -> Stay:
        stays, span_of, block = self.ledger.stays, self.span_of, arrival.block
        index, tokens = len(stays), self._estimates[arrival.index]
        span = Stay(block, arrival.start, block.home_slot, index, arrival.message, arrival.order, tokens)
        span.stand_in = arrival.stand_in
        if arrival.replaces >= 0:
            span.replaces = span_of[arrival.replaces]
        if arrival.answers >= 0:
            span.answers = span_of[arrival.answers]
        span_of.append(index)
        stays.append(span)
        return span

    def _inherit(self, span: Stay) -> bool:
        """A slight edit of a settled block, such as a new time in the system text, keeps its correction."""
        old, span.replaces = self.ledger.stays[span.replaces], self.ledger.current(span.replaces)
        if old.start > self.last_report:
            return False
        change = span.tokens - self._estimates[bisect_left(self.span_of, old.source)]
        if old.start == 0:  # that estimate may include the request's overhead, which stays
            change = span.tokens - estimate_blocks([old.block], self._draft.calls[0].model)[0]
        if abs(change) > _ERROR_SHARE * span.tokens or span.block.opaque != old.block.opaque:
            return False
        span.tokens = max(old.tokens + change, 0)
        return True

    def _close_gap(self, usage: Usage, fresh: list[Stay]) -> None:
        gap = max(usage.prompt, 0) - self.ledger.total
        if gap < 0:
            gap = self._withdraw_predictions(fresh, gap)
        if not gap:
            return
        loose = [span for span in fresh if span.source not in self.sized_by_output]
        guessed = [s for s in loose if (s.block.opaque or not s.block.text) and self._absorbs(s, gap)]
        if guessed:
            gap = self.ledger.share(guessed if gap > 0 else [s for s in guessed if not s.block.text], gap)
        for spans in (loose, fresh):
            if spans and _explains(spans, gap):
                if left := self.ledger.share(spans, gap):
                    self._drop(usage, fresh, -left)
                return
        if gap > 0:
            self._add_unlogged(usage, fresh, gap)
        elif gap < 0:
            self._shrink(usage, fresh, loose, -gap)

    def _withdraw_predictions(self, fresh: list[Stay], gap: int) -> int:
        """Empty the notes that a reader predicted, if the report is nearer to the prompt without them."""
        for span in fresh:
            is_predicted = span.block.kind is Kind.UNLOGGED and span.slot is not Slot.SYSTEM
            if is_predicted and span.tokens < -2 * gap:
                gap += span.tokens
                self.ledger.share([span], -span.tokens)
        return gap

    def _absorbs(self, span: Stay, gap: int) -> bool:
        """Whether the span's size is a guess, which the gap should correct before any text's."""
        block = span.block
        if block.stated_tokens is not None:
            return False
        if block.kind is Kind.IMAGE:
            return block.pixels is None and gap < 3 * span.tokens
        may_be_prefix = gap > 0 and self.last_report < 0
        if block.kind is _THINKING:
            return not may_be_prefix and gap <= _LONGEST_LIKELY_THINKING
        if may_be_prefix and len(self._draft.calls) > 1:
            return False  # The gap is the system prompt. Only in a lone request is it put down to a file.
        return bool(block.opaque) or block.kind is Kind.SUMMARY

    def _add_unlogged(self, usage: Usage, fresh: list[Stay], tokens: int) -> None:
        ledger = self.ledger
        if self.last_report < 0:
            ledger.add_to_prefix("system prompt and tools", tokens, start=0)
            return
        body = [span for span in fresh if span.slot is not Slot.SYSTEM]
        hosts = [span for span in body if span.stand_in] or body or self._logged_body()
        if not hosts or (not self.made_room and self._prefix_changed(usage)):
            name = self._prefix_event() or "system prompt and tools"
            ledger.add_to_prefix(name, tokens, start=ledger.call, cached=usage.cache_read or 0)
            return
        host = max(hosts, key=by_order)
        start = host.start if body else ledger.call
        ledger.add_beside(host, self._guess_name(tokens), tokens, start=start, stand_in=self.made_room)

    def _logged_body(self) -> list[Stay]:
        spans = self.ledger.live.values()
        return [
            span for span in spans if span.slot is not Slot.SYSTEM and span.block.kind is not Kind.UNLOGGED
        ]

    def _guess_name(self, tokens: int) -> str:
        before, now = self._draft.calls[self.last_report], self._draft.calls[self.ledger.call]
        if self.made_room:
            return "added by compaction"
        if before.model != now.model:
            return "model change"
        if before.usage and abs(tokens - (before.usage.reasoning or 0)) < _ERROR_SHARE * tokens:
            return "hidden reasoning"
        return self._prefix_event() or "added by the harness"

    def _prefix_event(self) -> str:
        since_report = range(self.last_report + 1, self.ledger.call + 1)
        return next((self.prefix_events[call] for call in since_report if call in self.prefix_events), "")

    def _prefix_changed(self, usage: Usage) -> bool:
        """Something happened that can change the prefix, and the cache read ends inside it."""
        has_new_prefix = any(span.block.kind in (Kind.SYSTEM, Kind.TOOL_DEFINITION) for span in self.fresh)
        if usage.cache_read is None or not (has_new_prefix or self._prefix_event()):
            return False
        return usage.cache_read <= sum(s.tokens for s in self.ledger.live.values() if s.slot is Slot.SYSTEM)

    def _shrink(self, usage: Usage, fresh: list[Stay], loose: list[Stay], excess: int) -> None:
        """Either the log holds more of the new blocks than was sent, or old blocks are gone."""
        ledger = self.ledger
        new = sum(span.tokens for span in fresh)
        uncached = ledger.total - new - (usage.cache_read or 0)
        cache_broke = usage.cache_read is not None and uncached > max(excess, _CACHE_LAG)
        if excess >= new or (cache_broke and not self.made_room and self._may_drop(usage, fresh)):
            self._drop(usage, fresh, excess)
            return
        thoughts = [span for span in fresh if span.block.kind is _THINKING]
        was_not_sent = _explains(loose, excess - sum(span.tokens for span in thoughts))
        stand_ins = [span for span in fresh if span.stand_in and span.block.kind is not Kind.SUMMARY]
        results = [span for span in fresh if span.block.kind is Kind.TOOL_RESULT]
        was_cut = sum(span.tokens for span in results) > excess
        change = -excess
        for spans in (thoughts if was_not_sent else [], stand_ins, results if was_cut else thoughts, fresh):
            change = ledger.share(spans, change)

    def _may_drop(self, usage: Usage, fresh: list[Stay]) -> bool:
        """Harnesses and providers clear things when the user speaks, or when the prefix changes."""
        return any(span.block.kind is Kind.USER for span in fresh) or self._prefix_changed(usage)

    def _drop(self, usage: Usage, fresh: list[Stay], excess: int) -> None:
        if not excess:
            return
        ledger, cached = self.ledger, usage.cache_read or 0
        prefix_changed = self._prefix_changed(usage)
        ledger.split_at(cached)
        # What the cache served was there, so the new blocks cannot be more than the rest.
        overshoot = sum(span.tokens for span in fresh) - max(usage.prompt - cached, 0)
        if overshoot > 0 and cached:
            taken = min(overshoot, excess)
            excess -= taken + ledger.share(fresh, -taken)
        new = {span.source for span in fresh}
        excess = ledger.drop(ledger.live.keys() - new, excess, cached=cached, prefix_changed=prefix_changed)
        if excess := -ledger.share(fresh, -excess):
            ledger.drop(ledger.live.keys() - new, excess, cached=0, prefix_changed=prefix_changed)


class _ThinkingSizes:
    """Sizes reasoning from the reported output, since a log shows at most a summary of it.

    Each size is remembered, for reasoning that leaves the prompt and comes back.
    """

    def __init__(self) -> None:
        self._sizes: dict[tuple[str, str], int] = {}

    def apply(self, arrivals: list[Stay], previous: CallDraft | None) -> list[Stay]:
        """Resize the thinking among a call's arrivals. Returns the spans whose size is now known."""
        thoughts = [span for span in arrivals if span.block.kind is _THINKING]
        if not thoughts:
            return []
        if previous:
            self._learn(previous, arrivals)
        known = [span for span in thoughts if (span.block.text, span.block.opaque) in self._sizes]
        for span in known:
            span.tokens = self._sizes[span.block.text, span.block.opaque]
        return known

    def _learn(self, call: CallDraft, arrivals: list[Stay]) -> None:
        keys = [(block.text, block.opaque) for block in call.reply if block.kind is _THINKING]
        size = _reasoning_tokens(call, arrivals)
        self._sizes.pop(("", ""), None)  # with neither text nor signature, it matches any other
        if size:
            self._sizes.update({key: max(size // len(keys), 1) for key in keys})


def _sized_reply(arrivals: list[Stay], previous: CallDraft | None) -> list[Stay]:
    """Hold what the last reply said to its reported output, and return those spans.

    A prompt's size covers a reply and its results together, and a policy may remove only the results.
    Without a reason for the reply's end, the figure may be from the middle of its stream.
    """
    if not previous or not previous.stop_reason or not (usage := previous.usage):
        return []
    said = [block.content for block in previous.reply if block.kind is not _THINKING]
    spans = [span for span in arrivals if span.block.content in said]
    estimate, output = sum(span.tokens for span in spans), (usage.output or 0) - (usage.reasoning or 0)
    hides_thinking = len(said) < len(previous.reply) and not usage.reasoning
    if hides_thinking or len(spans) != len(said) or not estimate or output <= len(said):
        return []
    if output > estimate and not _explains(spans, output - estimate):
        return []  # The output holds something that the reply does not show.
    errors = [
        max(_TEXT_ERROR_SHARE * span.tokens, _CALL_ERROR_TOKENS * (span.block.kind is Kind.TOOL_CALL)) ** 2
        for span in spans
    ]
    for span, error in zip(spans, errors, strict=True):
        span.tokens = max(span.tokens + round((output - estimate) * error / sum(errors)), 1)
    return spans


def _reasoning_tokens(call: CallDraft, arrivals: list[Stay]) -> int | None:
    if call.usage and call.usage.reasoning:
        return call.usage.reasoning
    output = call.usage.output if call.usage else call.output_tokens
    replied = {block.content for block in call.reply}
    echoed = [span for span in arrivals if span.block.content in replied]
    summary = sum(span.tokens for span in echoed if span.block.kind is _THINKING and span.block.text)
    hidden = (output or 0) - sum(span.tokens for span in echoed if span.block.kind is not _THINKING)
    # An output count below what the log shows was taken at the start of the stream, and says nothing.
    return hidden if hidden > 0.7 * summary else None
