"""Runs the engine through a live agent's steps, as the spans that a log of them would have."""

from collections.abc import Sequence
from itertools import islice

from ctxviz.dialects.dialect import Dialect
from ctxviz.engine.budget import Budget
from ctxviz.engine.feed import Embed, Feed
from ctxviz.engine.policy import Policy
from ctxviz.engine.replay import Engine
from ctxviz.live.calibration import Calibration, Corrector
from ctxviz.live.entries import Entry, Moment, next_prefix
from ctxviz.live.inputs import Inputs
from ctxviz.live.summaries import Summaries
from ctxviz.model import Arrival, Call, CallDraft, Reason, Span, Usage
from ctxviz.providers import CacheState, live_states
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.tokens import arrival_sizes


class Playback:
    """The window after some of the steps. It only goes forward, so an edit needs a new one."""

    def __init__(
        self,
        policy: Policy,
        budget: Budget,
        model: str,
        summaries: Summaries,
        embed: Embed | None,
        calibration: Calibration,
    ) -> None:
        self.model, self.summaries = model, summaries
        self._calibration = calibration
        self.dialect: Dialect | None = None
        """That of the newest message that can be in no other."""
        self.prefix: list[Entry] = []
        self.body: list[Entry] = []
        self._builder = ThreadBuilder()
        self._spans: list[Span] = []
        self._feed = Feed(policy.rules, embed)
        self._engine = Engine(
            self._feed,
            budget,
            policy.stages,
            pin_task=policy.pin_task,
            recall=policy.recall,
            summarize=summaries,
        )
        self.window = self._engine.window
        self._corrector = Corrector(self.window, calibration, summaries.sent_tokens)
        summaries.start_again()

    def catch_up(self, inputs: Inputs, n_steps: int) -> None:
        first = len(self._feed.steps)
        times = [moment.now for moment in inputs.moments[max(first - 1, 0) : n_steps]]
        for number, cache in enumerate(live_states(self.model, first, times, inputs.hour_from), first):
            self._step(inputs.moments[number], cache)

    def settle(self, moment: Moment, usage: Usage) -> None:
        """Correct the sizes of what arrived at the newest step, so that its prompt adds up to the report."""
        entries, key_of = [entry for entry in moment.arrived if not entry.reported], self._feed.key_of
        keys = [key_of[each.index] for entry in entries for each in entry.arrivals]
        by_key = self._corrector.settle(keys, usage, self.model)
        for entry in entries:
            pairs = zip(entry.arrivals, entry.tokens, strict=True)
            entry.reported = [by_key.get(key_of[each.index], tokens) for each, tokens in pairs]
        self._resize(entries)

    def _resize(self, entries: list[Entry]) -> None:
        for entry in entries:
            for arrival, tokens in zip(entry.arrivals, entry.reported, strict=False):
                self._corrector.fix(self._feed.key_of[arrival.index], tokens)

    def _step(self, moment: Moment, cache: CacheState) -> None:
        if any(entry.place is not None for entry in (*moment.arrived, *moment.departed)):
            self._set_prefix(next_prefix(self.prefix, moment))
        if gone := {entry for entry in moment.departed if entry.place is None}:
            self._builder.remove_arrivals({each for entry in gone for each in entry.arrivals}, Reason.REMOVED)
            self.body = [entry for entry in self.body if entry not in gone]
        added = [entry for entry in moment.arrived if entry.place is None]
        self.body += added
        for entry in added:
            entry.arrivals = self._builder.append(entry.blocks)
        draft = CallDraft(self.model, moment.now)
        self._builder.call(draft, infers_reply=False)
        spans, first = self._spans, len(self._spans)
        spans += map(Arrival.sized, draft.arrived, self._sizes(moment.arrived, draft.arrived))
        for entry in moment.arrived:
            self.dialect = entry.dialect or self.dialect
            entry.tokens = [spans[each.index].tokens for each in entry.arrivals]
        departed = [(spans[each.index], each.reason) for each in draft.departed]
        step = self._feed.advance(Call(self.model, moment.now), spans[first:], departed)
        step.is_edited = moment.is_edited
        self._engine.step(step, cache)
        self._resize(moment.arrived)

    def _set_prefix(self, prefix: list[Entry]) -> None:
        self.prefix = prefix
        self._builder.set_prefix([block for entry in prefix for block in entry.blocks])
        arrivals = iter(self._builder.prefix)
        for entry in prefix:
            entry.arrivals = list(islice(arrivals, len(entry.blocks)))

    def _sizes(self, entries: list[Entry], arrived: Sequence[Arrival]) -> list[int]:
        """Text is counted once, however often it is played."""
        known = {
            arrival: tokens
            for entry in entries
            if len(entry.tokens) == len(entry.blocks)
            for arrival, tokens in zip(entry.arrivals, entry.tokens, strict=True)
        }
        if unknown := [each for each in arrived if each not in known]:
            blocks = [each.block for each in unknown]
            sizes = arrival_sizes(blocks, self.model, is_first_call=not self._feed.steps)
            known.update(zip(unknown, self._calibration.expected(blocks, sizes), strict=True))
        return [known[each] for each in arrived]


class Vectors:
    """Spares `embed` the texts that it has seen, when the steps are played again."""

    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._known: dict[str, Sequence[float]] = {}
        self._used: dict[str, Sequence[float]] = {}

    def __call__(self, texts: list[str]) -> list[Sequence[float]]:
        if unseen := [text for text in texts if text not in self._known]:
            self._known.update(zip(unseen, self._embed(unseen), strict=True))
        self._used.update((text, self._known[text]) for text in texts)
        return [self._known[text] for text in texts]

    def start_again(self) -> None:
        self._used = {}

    def forget_unused(self) -> None:
        self._known = dict(self._used)
