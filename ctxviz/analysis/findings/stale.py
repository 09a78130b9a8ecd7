"""Findings about obsolete content: stale reads, duplicates and failed attempts.

The user of a ready-made agent cannot remove these, and is not told of them.
"""

from collections.abc import Iterator

import numpy as np

from ctxviz.analysis.findings.case import MOST_EVIDENCE, Case, costliest_first
from ctxviz.analysis.findings.cures import freshness
from ctxviz.analysis.findings.finding import Finding, worded
from ctxviz.analysis.health.rot import Rotten, rot_over_time, rotten_spans, worst_rot
from ctxviz.analysis.health.usage import final_ends
from ctxviz.analysis.wording import counted, name_calls, percent, short_tokens
from ctxviz.model import Reason

_FEWEST_TOKENS = 100
_PROMPT_SHARE = 0.05

_SERIOUS_SHARE, _SERIOUS_TOKENS = 0.3, 10_000
_NEARLY_ALL = 0.8
_ROT_ADVICE = (
    "Clear obsolete results in batches, or start a new thread when the task changes: the model may trust "
    "the old version."
)


def _unclaimed(case: Case) -> Rotten:
    rotten = rotten_spans(case.timeline)
    return Rotten(*(column[case.unclaimed(rotten.spans)] for column in rotten))


def obsolete_blocks(
    case: Case, reason: Reason, *, rule: str, title: str, noun: str, after: str, advice: str
) -> Iterator[Finding]:
    rotten = _unclaimed(case).only(reason)
    sizes = case.timeline.tokens[rotten.spans]
    if case.agent or sizes.sum() < _FEWEST_TOKENS:
        return
    costs = case.carrying(rotten.spans, rotten.since)
    if not case.matters(costs.sum()) and sizes.max() < _PROMPT_SHARE * case.peak:
        return
    case.claim(rotten.spans)
    order = np.argsort(-costs, kind="stable")
    spans, calls = rotten.spans[order], rotten.since[order]
    text = worded(
        f"{counted(len(spans), noun)} stayed in the prompt after {after}: ",
        case.examples(spans),
        f". The first of these was obsolete from {name_calls(calls[:1].tolist())}.",
    )
    fields = case.priced(costs.sum()) | case.evidence(spans, calls[:MOST_EVIDENCE])
    yield Finding.of(
        rule, title, text, advice, tokens=int(sizes.sum()), cure=freshness(case, rotten), **fields
    )


def context_rot(case: Case) -> Iterator[Finding]:
    if case.agent:
        return
    rot = rot_over_time(case.timeline)
    call, fraction, is_bad = worst_rot(case.timeline)
    # Where one kind is nearly all of it, that kind's own rule says enough.
    is_one_kind = max(rot.stale[call], rot.duplicate[call]) > _NEARLY_ALL * rot.total[call]
    if not is_bad or (is_one_kind and fraction < _SERIOUS_SHARE):
        return
    rotten = _unclaimed(case)
    spans = rotten.spans[(rotten.since <= call) & (call < final_ends(case.timeline, rotten.spans))]
    cost = case.carrying(rotten.spans, rotten.since).sum()
    if not len(spans):
        return
    case.claim(rotten.spans)
    spans = costliest_first(spans, case.timeline.tokens[spans])
    parts = {
        "stale reads": rot.stale[call],
        "duplicates": rot.duplicate[call],
        "failed attempts": rot.failed[call],
    }
    shares = ", ".join(f"{name} {short_tokens(tokens)}" for name, tokens in parts.items() if tokens)
    text = worded(
        f"At {name_calls([call])}, {percent(fraction)} of the prompt was obsolete (in tokens: {shares}). "
        "Among it: ",
        case.examples(spans[:2]),
        ".",
    )
    tokens = int(rot.total[call])
    fields = case.priced(cost) | case.evidence(spans, [call])
    if fields["severity"] == "low" and fraction >= _SERIOUS_SHARE and tokens >= _SERIOUS_TOKENS:
        fields["severity"] = "medium"
    yield Finding.of(
        "context-rot",
        "Obsolete content piles up",
        text,
        _ROT_ADVICE,
        tokens=tokens,
        cure=freshness(case, rotten),
        **fields,
    )


def duplicate_content(case: Case) -> Iterator[Finding]:
    return obsolete_blocks(
        case,
        Reason.DUPLICATE,
        rule="duplicate-content",
        title="The same content twice",
        noun="block",
        after="an equal copy had come",
        advice="Answer a repeated request with a short note that nothing has changed, and send each "
        "document or reminder once.",
    )


def stale_read(case: Case) -> Iterator[Finding]:
    return obsolete_blocks(
        case,
        Reason.STALE,
        rule="stale-read",
        title="Old file versions kept",
        noun="file read",
        after="the file had changed",
        advice="Drop old versions in batches or when the cache is cold, since each removal rewrites the "
        "cache.",
    )
