"""Plays a run's own log under its policy again, knowing at each call only what the live policy could.

Any other replay knows the newest blocks' reported sizes, so at a close call it trims sooner or later.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxviz.engine.feed import Feed
from ctxviz.engine.policy import Policy
from ctxviz.engine.replay import Engine, budget_for, replay_thread
from ctxviz.live.calibration import Calibration, Corrector
from ctxviz.live.summaries import CLOSING, OPENING
from ctxviz.model import Block, Kind, Span, Thread, Timeline, natural_departures
from ctxviz.providers import cache_clock
from ctxviz.tokens import arrival_sizes, estimate_blocks


def rerun(thread: Thread, policy: Policy) -> Timeline:
    """Nothing is recovered, since whatever the agent fetched again is in its history already."""
    if policy.as_recorded:
        return replay_thread(thread, policy)
    feed, calibration = Feed(policy.rules), Calibration()
    summaries = _LoggedSummaries(thread, feed, calibration)
    engine = Engine(
        feed,
        budget_for(thread, policy),
        policy.stages,
        pin_task=policy.pin_task,
        recall=policy.recall,
        summarize=summaries,
    )
    corrector = Corrector(engine.window, calibration, summaries.sent_tokens)
    given = {s.source: s for s in thread.spans if not s.stand_in and s.block.kind is not Kind.UNLOGGED}
    edits = zip(thread.calls, natural_departures(thread), cache_clock(thread).states(), strict=True)
    for call, departures, cache in edits:
        spans = [given[index] for index in call.arrivals if index in given]
        blocks = [span.block for span in spans]
        sizes = calibration.expected(blocks, arrival_sizes(blocks, call.model, is_first_call=not feed.steps))
        arrived = [replace(span, tokens=tokens) for span, tokens in zip(spans, sizes, strict=True)]
        departed = [(given[index], reason) for index, reason in departures if index in given]
        engine.step(feed.advance(call, arrived, departed), cache)
        if call.usage:
            expected = {feed.key_of[span.source]: span.tokens for span in arrived}
            for key, tokens in (expected | corrector.settle(expected, call.usage, call.model)).items():
                corrector.fix(key, tokens)
    return engine.window.timeline(thread, engine.overflows, [])


class _LoggedSummaries:
    """Sizes each summary by the text that was sent for it at that call, as the live policy did."""

    def __init__(self, thread: Thread, feed: Feed, calibration: Calibration) -> None:
        self._thread, self._feed, self._calibration = thread, feed, calibration
        self._sizes: dict[int, int] = {}
        """By the `id` of each summary's block."""

    def __call__(self, _: Sequence[Span], tokens: int, block: Block, *__: object) -> int:
        call = self._thread.calls[len(self._feed.steps) - 1]
        written = (span.block for index in call.arrivals if (span := self._thread.spans[index]).stand_in)
        for sent in written:
            if sent.tool_id == block.tool_id and (sent.tool_id or sent.text.startswith(OPENING)):
                text = sent.text.removeprefix(OPENING).removesuffix(CLOSING)
                tokens = self._calibration.scaled(estimate_blocks([replace(block, text=text)], call.model)[0])
        self._sizes[id(block)] = tokens
        return tokens

    def sent_tokens(self, span: Span) -> int:
        return self._sizes.get(id(span.block), span.tokens)
