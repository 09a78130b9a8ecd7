"""An earlier run: which of its sessions each session is compared with, and what has got worse."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ctxviz.analysis.assumptions import Price
from ctxviz.analysis.breaks import BreakGroup, Excerpt, find_breaks, group_breaks
from ctxviz.analysis.breaks.changes import part
from ctxviz.analysis.cache.layout import shared_length
from ctxviz.analysis.wording import counted
from ctxviz.facts.labels import typed_words
from ctxviz.gate.measures import Gauge, Measure, public_thread_name
from ctxviz.gate.verdict import FORMAT_VERSION, Figures, Judgement, Verdict, judged
from ctxviz.model import CtxvizError, Kind
from ctxviz.report.masking import masker_of
from ctxviz.tokens.encodings import utf8

CHANCE_CAUSES = ("expired", "provider_miss", "unexplained")
"""They come and go with timing and routing, so they count only through the hit rate and the cost."""
_PARTS_SHOWN = 5


class Tolerances(NamedTuple):
    cost: float
    hit_rate: float
    prefix: float
    causes: Collection[str]


class Entry(NamedTuple):
    """A session of either run."""

    name: str
    figures: Figures
    gauge: Gauge | None = None
    """None if only its figures were saved."""

    @classmethod
    def of(cls, gauge: Gauge) -> "Entry":
        session = gauge.result.session
        blocks = (span.block for thread in session.threads for span in thread.spans)
        request = next((typed_words(block.text) for block in blocks if block.kind is Kind.USER), "")
        reported = gauge.hit_rate()
        figures = Figures(
            request=request and blake2b(utf8(request), digest_size=6).hexdigest(),
            cost_per_call=gauge.cost_per_call(),
            hit_rate=gauge.modelled_hit_rate() if reported.value is None else reported,
            prefix_tokens=gauge.prefix_tokens(),
            prefix_parts=[(masker_of(session)(name), size) for name, size in gauge.prefix_parts().items()],
            break_causes=sorted(_causes(gauge)),
            gap=gauge.gap(),
        )
        return cls(masker_of(session)(session.name), figures, gauge)


def saved_entries(path: Path, prices: Sequence[Price]) -> list[Entry]:
    """The sessions in what `check --json` printed. None at all if the file is something else."""
    try:
        # Unlike msgspec, this also reads the UTF-16 that PowerShell redirects to.
        data = json.loads(path.read_bytes())
        fields = data.keys()
    except (OSError, ValueError, RecursionError, AttributeError):
        return []
    if "recorded_totals" in fields:
        raise CtxvizError(f"{path}: a report is no baseline; give its log, or what `check --json` printed")
    if "ctxviz_check" not in fields:
        return []
    if data["ctxviz_check"] != FORMAT_VERSION:
        raise CtxvizError(f"{path}: this baseline needs a newer ctxviz")
    try:
        saved = msgspec.convert(data, Verdict)
    except msgspec.ValidationError as error:
        raise CtxvizError(f"{path}: a damaged baseline: {error}") from None
    if set(saved.prices) != set(prices):
        raise CtxvizError(f"{path}: this baseline was made with other prices; give the same --price")
    return [Entry(session.name, session.figures) for session in saved.sessions]


def partners(entries: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry | None]:
    """For each: the earlier session of its name, or else one that opens with the same request."""
    if len(entries) == len(earlier) == 1:
        return list(earlier)
    by_name = {entry.name: entry for entry in earlier}
    # Masking can make names alike.
    counts = Counter(entry.name for entry in (*entries, *earlier))
    found = [by_name.get(entry.name) if counts[entry.name] == 2 else None for entry in entries]
    taken = set(map(id, found))
    by_request = defaultdict(list)
    for entry in sorted(earlier, key=lambda entry: id(entry) in taken):
        by_request[entry.figures.request].append(entry)
    turns: Counter[str] = Counter()
    for place, request in enumerate(entry.figures.request for entry in entries):
        if not found[place] and request and (alike := by_request[request]):
            found[place] = alike[turns[request] % len(alike)]
            turns[request] += 1
    return found


def regressions(entry: Entry, partner: Entry, tolerances: Tolerances) -> Iterator[Judgement]:
    now, then = entry.figures, partner.figures

    def compared(name: str, measure: Measure, earlier: Measure, times: float, plus: float = 0) -> Judgement:
        value, least, most = (
            None if figure is None else max(figure * times + plus, 0)
            for figure in (earlier.value, earlier.least, earlier.most)
        )
        limit = Measure(value, earlier.basis, least or 0, most, f"in the baseline, {earlier.doubt}")
        return judged(entry.name, name, measure, limit, baseline=earlier.value)

    yield compared("cost-per-call", now.cost_per_call, then.cost_per_call, 1 + tolerances.cost)

    hit_rate = compared("hit-rate", now.hit_rate, then.hit_rate, 1, -tolerances.hit_rate)
    if now.hit_rate.basis != then.hit_rate.basis:
        why = f"{entry.name}: its hit rate is {now.hit_rate.basis}, and the baseline's {then.hit_rate.basis}"
        hit_rate = replace(hit_rate, status="unknown", note=why)
    yield hit_rate

    prefix = compared("prefix-tokens", now.prefix_tokens, then.prefix_tokens, 1 + tolerances.prefix)
    yield (
        replace(prefix, evidence=tuple(_prefix_changes(entry, partner)))
        if prefix.status == "fail"
        else prefix
    )

    allowed = {*CHANCE_CAUSES, *tolerances.causes}
    new = [c for c in now.break_causes if c not in then.break_causes and c.partition(" ")[0] not in allowed]
    count = Measure(len(new), "estimated", len(new), None if now.gap else len(new), now.gap)
    # What the baseline's log lacks may have held any cause.
    limit = Measure(0, "", 0, None if then.gap else 0, f"in the baseline, {then.gap}")
    evidence = tuple(line for cause in new for line in _break_evidence(entry, cause))
    yield judged(entry.name, "new-break-causes", count, limit, evidence=evidence)


def _causes(gauge: Gauge) -> dict[str, tuple[int, BreakGroup]]:
    """Each with the thread where it lost most. An accident is a cause of its own, since its fix differs."""
    groups = [
        (index, group)
        for index, run in enumerate(gauge.result.threads)
        for group in group_breaks(b for b in find_breaks(run.timeline, run.assumptions) if not b.is_minor)
    ]
    causes = {}
    for index, group in sorted(groups, key=lambda pair: pair[1].lost_tokens):
        accident = " by key order" if group.is_key_order else " by a volatile value" if group.volatile else ""
        causes[group.cause + accident] = index, group
    return causes


def _break_evidence(entry: Entry, cause: str) -> Iterator[str]:
    assert entry.gauge
    session, (index, group) = entry.gauge.result.session, _causes(entry.gauge)[cause]
    found = group.example
    yield (
        f"{cause}: {counted(len(group.breaks), 'break')} in {public_thread_name(session, index)} rewrote "
        f"{group.lost_tokens:,} tokens, the most at call {found.call + 1}."
    )
    if found.character is not None:
        yield from _quotations(found.before, found.after, entry)
    yield f"  Fix: {found.fix}"


def _prefix_changes(entry: Entry, partner: Entry) -> Iterator[str]:
    sizes, earlier = dict(entry.figures.prefix_parts), dict(partner.figures.prefix_parts)
    for name, growth in (Counter(sizes) - Counter(earlier)).most_common(_PARTS_SHOWN):
        yield f"{name}: {'grew by' if name in earlier else 'new, with'} {counted(growth, 'token')}"
    if not (entry.gauge and partner.gauge):
        return
    new, old = (
        dict.fromkeys(line for span in gauge.prefix() for line in span.block.text.splitlines())
        for gauge in (entry.gauge, partner.gauge)
    )
    if added := max((line for line in new if line not in old), key=len, default=""):
        gone = (line for line in old if line not in new and shared_length(line, added) > len(line) / 4)
        parting = part(max(gone, key=lambda line: shared_length(line, added), default=""), added)
        yield "The longest line that changed:"
        yield from _quotations(parting.before, parting.after, entry, partner)


def _quotations(before: Excerpt, after: Excerpt, *entries: Entry) -> Iterator[str]:
    for label, text in (("before:", before.text), ("after: ", after.text)):
        for gauge in filter(None, (entry.gauge for entry in entries)):
            text = masker_of(gauge.result.session)(text)
        yield f"  {label} {text!r}"
