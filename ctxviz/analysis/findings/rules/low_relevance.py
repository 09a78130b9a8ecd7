"""Retrieved documents and memories that match the request poorly, and that no reply draws on."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ctxviz.analysis.findings.case import Case, costliest_first
from ctxviz.analysis.findings.cures import addition
from ctxviz.analysis.findings.finding import Finding
from ctxviz.analysis.findings.text import worded
from ctxviz.analysis.health.usage import last_uses, sent_spans
from ctxviz.engine.matching import bm25, terms
from ctxviz.engine.stages import AnyStage, Retrieve
from ctxviz.model import Ints, Kind, Span, Thread, Timeline, memoized

_FLOOR = 0.5
"""Of the best score among those that came together."""
_LOW_SCORE, _LOW_MATCH = 0.3, 0.1
_FEWEST_TO_COMPARE = 3


def find(case: Case) -> Iterator[Finding]:
    timeline = case.timeline
    offered = sent_spans(timeline, Kind.DOCUMENT, Kind.MEMORY)
    if not len(offered):
        return
    weak = offered[np.isin(timeline.source[offered], _weak_matches(case.thread))]
    weak = weak[last_uses(timeline, weak) < 0]
    cost = case.span_costs[weak].sum()
    if not case.matters(cost):
        return
    weak = costliest_first(weak, case.span_costs[weak])
    scores = [score for index in weak.tolist() if (score := timeline.original(index).score) is not None]
    reason = (
        f"scored {min(scores):.2g} to {max(scores):.2g}" if scores else "shared few words with the request"
    )
    text = worded(
        f"{len(weak):,} of {len(offered):,} documents and memories {reason}, and no reply visibly drew on "
        "them: ",
        case.examples(weak),
        ".",
    )
    yield Finding.of(
        "low-relevance",
        "Weak matches retrieved",
        text,
        "Retrieve fewer, set a floor on the score, or rerank before they enter the prompt.",
        tokens=int(timeline.tokens[weak].sum()),
        cure=_cure(case, offered, scores),
        **case.priced(cost) | case.evidence(weak),
    )


def _cure(case: Case, offered: Ints, scores: list[float]) -> AnyStage | None:
    """Choosing anew for each request rewrites the cache, so it pays only where that serves few documents."""
    parts = case.bill.per_span
    is_hardly_cached = (
        case.run.cache.read.sum() < 0.5 * case.prompts.sum()
        or parts.new_input[offered].sum() > parts.carrying[offered].sum()
    )
    floor = min(max(round(float(np.median(scores)) + 0.05, 2), 0.0), 1.0) if scores else _LOW_MATCH
    return addition(case, Retrieve(top_k=1000, floor=floor, within_slot=False)) if is_hardly_cached else None


@memoized
def _weak_matches(thread: Thread) -> list[int]:
    recorded = Timeline.recorded(thread)
    batches: dict[tuple[int, Kind], list[Span]] = defaultdict(list)
    for index in sent_spans(recorded, Kind.DOCUMENT, Kind.MEMORY).tolist():
        span = thread.spans[index]
        if not span.stand_in and not span.block.pinned:
            batches[span.start, span.block.kind].append(span)
    requests: dict[int, str] = defaultdict(str)
    for index in sent_spans(recorded, Kind.USER).tolist():
        requests[thread.spans[index].start] += " " + thread.spans[index].block.text
    return [source for (call, _), batch in batches.items() for source in _weak_in(batch, requests[call])]


def _weak_in(batch: list[Span], request: str) -> list[int]:
    stated = {span.source: span.block.score for span in batch if span.block.score is not None}
    if stated:
        best = max(stated.values())
        floor = max(_FLOOR * best, _LOW_SCORE if 0.1 < best <= 1 else 0)
        return [source for source, score in stated.items() if best > 0 and score < floor]
    if len(batch) < _FEWEST_TO_COMPARE or not request:
        return []
    scores = bm25(terms(request), [terms(span.block.text) for span in batch])
    return [
        span.source for span, score in zip(batch, scores, strict=True) if score < _LOW_MATCH * max(scores)
    ]
