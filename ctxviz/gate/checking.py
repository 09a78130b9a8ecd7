"""`check` and its form for tests: from logs and limits to a verdict."""

from collections.abc import Callable, Collection, Iterable, Sequence
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, get_args

from msgspec.structs import replace

from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.analysis.breaks import Cause
from ctxviz.analysis.findings import SEVERITIES, Finding, session_findings
from ctxviz.analysis.run import replay
from ctxviz.engine import Policy
from ctxviz.errors import SUPPORTED, gave_nothing
from ctxviz.gate.baseline import Entry, Tolerances, partners, regressions, saved_entries
from ctxviz.gate.measures import Gauge, Measure, file_of, public_thread_name
from ctxviz.gate.verdict import FORMAT_VERSION, Checked, Judgement, Verdict, judged, worst
from ctxviz.model import CtxvizError, LogError, Session
from ctxviz.readers import read_paths
from ctxviz.report.masking import masked, masked_data, masker_of

Log = Session | str | PathLike[str]
Logs = Log | Iterable[Log]
Arguments = ParamSpec("Arguments")

COST_TOLERANCE, HIT_RATE_TOLERANCE, PREFIX_TOLERANCE = 0.1, 0.05, 0.1
_SHARES = ("max-fill", "min-hit-rate", "hit-rate-tolerance")
_MEASURES = {
    "max-fill": Gauge.fill,
    "min-hit-rate": Gauge.hit_rate,
    "max-cost": Gauge.cost,
    "max-faults": Gauge.faults,
}


def check(
    logs: Logs,
    *,
    max_fill: float | None = None,
    min_hit_rate: float | None = None,
    max_cost: float | None = None,
    max_faults: int | None = None,
    fail_on: str | None = None,
    baseline: Logs | None = None,
    cost_tolerance: float = COST_TOLERANCE,
    hit_rate_tolerance: float = HIT_RATE_TOLERANCE,
    prefix_tolerance: float = PREFIX_TOLERANCE,
    allow_causes: Collection[str] = (),
    allow_gaps: bool = False,
    policy: Policy | str | PathLike[str] = "recorded",
    model: str | None = None,
    prices: Sequence[Price] = (),
) -> Verdict:
    """Judge each session in the logs. With no limit and no baseline, it fails on a high finding.

    Settings:
        max_fill: The largest prompt, as a share of the window.
        min_hit_rate: Cache reads, as a share of the prompt tokens.
        max_cost: Dollars for one session.
        max_faults: Calls that needed something removed.
        fail_on: Fail on a finding of this severity or above: "low", "medium" or "high".
        baseline: An earlier run's logs, or a file with what `ctxviz check --json` printed for it.
        cost_tolerance, prefix_tolerance: The share by which the cost per call, or the prefix, may grow.
        hit_rate_tolerance: How far the hit rate may fall: 0.05 is five points.
        allow_causes: Causes of cache breaks that may be new.
        allow_gaps: Judge what was read, though lines, files or partners in the baseline are missing.
        policy: Judge a replay under it, and not the recording.
        model: Fills in calls that name none.
        prices: Your own, in the place of the listed ones.
    """
    given = zip(_MEASURES, (max_fill, min_hit_rate, max_cost, max_faults), strict=True)
    limits = {name: _valid(name, limit) for name, limit in given if limit is not None}
    tolerances = Tolerances(
        _valid("cost-tolerance", cost_tolerance),
        _valid("hit-rate-tolerance", hit_rate_tolerance),
        _valid("prefix-tolerance", prefix_tolerance),
        [_one_of("allow-cause", cause, get_args(Cause)) for cause in allow_causes],
    )
    if fail_on is not None or (not limits and baseline is None):
        fail_on = _one_of("fail-on", "high" if fail_on is None else fail_on, SEVERITIES)
    chosen = policy if isinstance(policy, Policy) else Policy.find(str(policy))

    def measured(sources: Sequence[Session | Path]) -> tuple[list[Entry], list[str]]:
        sessions, gaps = _read(sources, model)
        results = (replay(each, chosen, assumptions=Assumptions(tuple(prices))) for each in sessions)
        return [Entry.of(Gauge(result, allow_gaps=allow_gaps)) for result in results], gaps

    sources = _sources(logs)
    entries, gaps = measured(sources)
    paired: Sequence[Entry | None] = [None] * len(entries)
    if baseline is not None:
        # The baseline's own unread files matter only by leaving a session without a partner.
        earlier, unread = _baseline(_sources(baseline), measured, prices)
        paired = partners(entries, earlier)
        is_whole_run = any(isinstance(s, Path) and (s.is_dir() or s.suffix == ".zip") for s in sources)
        gaps += _unpaired(entries, paired, earlier if is_whole_run else [])
        gaps += [f"in the baseline, {gap}" for gap in unread if is_whole_run or None in paired]

    sessions, judgements, findings, warnings = [], [], [], []
    for entry, partner in zip(entries, paired, strict=True):
        assert entry.gauge
        result, mask = entry.gauge.result, masker_of(entry.gauge.result.session)
        found = _public_findings(entry.gauge, fail_on)
        own = _against_limits(entry.name, entry.gauge, limits, fail_on, found)
        own += regressions(entry, partner, tolerances) if partner else ()
        status = worst(judgement.status for judgement in own)
        if baseline is not None and not partner and not allow_gaps:
            status = worst([status, "unknown"])
        sessions.append(Checked(entry.name, status, entry.figures, partner.name if partner else None))
        judgements += own
        findings += [masked_data(finding.public(), mask) | {"session": entry.name} for finding in found]
        warnings += [mask(f"{file_of(result.session)}: {warning}") for warning in result.warnings]
    if allow_gaps:
        warnings, gaps = warnings + gaps, []
    status = worst([*(session.status for session in sessions), "unknown" if gaps else "pass"])
    return Verdict(
        ctxviz_check=FORMAT_VERSION,
        passed=status == "pass",
        status=status,
        policy=chosen.name,
        prices=tuple(prices),
        warnings=warnings,
        gaps=gaps,
        sessions=sessions,
        limits=judgements,
        findings=findings,
    )


def _asserting(judge: Callable[Arguments, Verdict]) -> Callable[Arguments, Verdict]:
    """Made this way, the helper has the types of `check`'s arguments without repeating them."""

    def assert_passes(*logs: Any, **settings: Any) -> Verdict:
        """As `check`, for a test: raises AssertionError, with the reasons, unless every session passes."""
        __tracebackhide__ = True  # pytest then shows the failure at the test's own line.
        if not (verdict := judge(*logs, **settings)):
            raise AssertionError(str(verdict))
        return verdict

    return assert_passes


assert_passes = _asserting(check)


def findings_past(findings: list[Finding], severity: str | None) -> list[Finding]:
    """Those of that severity or above."""
    if severity is None:
        return []
    least = SEVERITIES.index(_one_of("fail-on", severity, SEVERITIES))
    return [finding for finding in findings if SEVERITIES.index(finding.severity) >= least]


def _sources(logs: Logs) -> list[Session | Path]:
    given = [logs] if isinstance(logs, Session | str | PathLike) else list(logs)
    if not given or "" in given:
        raise CtxvizError("no log is named")
    return [each if isinstance(each, Session) else Path(each) for each in given]


def _read(sources: Sequence[Session | Path], model: str | None) -> tuple[list[Session], list[str]]:
    """The sessions, and why any file gave none."""
    loaded = read_paths([source for source in sources if isinstance(source, Path)], model=model)
    sessions = [source for source in sources if isinstance(source, Session)] + loaded.sessions
    errors = [masked(str(error)) for error in loaded.refused + loaded.passed_over]
    if not sessions:
        raise gave_nothing(errors, f"{sources[0]}: no model call in it", "more files")
    return sessions, [error.removesuffix(f". {SUPPORTED}") for error in errors]


def _baseline(
    sources: Sequence[Session | Path],
    measured: Callable[[Sequence[Session | Path]], tuple[list[Entry], list[str]]],
    prices: Sequence[Price],
) -> tuple[list[Entry], list[str]]:
    try:
        return measured(sources)
    except LogError as error:
        if (
            len(sources) == 1
            and isinstance(sources[0], Path)
            and (saved := saved_entries(sources[0], prices))
        ):
            return saved, []
        raise LogError(f"in the baseline, {error}") from None


def _unpaired(entries: list[Entry], paired: Sequence[Entry | None], expected: list[Entry]) -> list[str]:
    taken = set(map(id, paired))
    return [
        f"{entry.name}: no session of the baseline has its name or its first request"
        for entry, partner in zip(entries, paired, strict=True)
        if not partner
    ] + [
        f"{entry.name}: in the baseline, but not in this run" for entry in expected if id(entry) not in taken
    ]


def _against_limits(
    name: str, gauge: Gauge, limits: dict[str, float], fail_on: str | None, findings: list[Finding]
) -> list[Judgement]:
    def held_to(limit: float, key: str, measure: Measure, evidence: Iterable[str] = ()) -> Judgement:
        return judged(name, key, measure, Measure.exactly(limit, ""), evidence=tuple(evidence))

    judgements = [held_to(limit, key, _MEASURES[key](gauge)) for key, limit in limits.items()]
    if fail_on:
        lines = (f"{f.severity} {f.rule} in {f.thread}: {f.public_message} {f.advice}" for f in findings)
        count = gauge.at_least(len(findings), f"findings of {fail_on} severity or above")
        judgements.append(held_to(0, "fail-on", count, map(masker_of(gauge.result.session), lines)))
    if not gauge.result.totals.can_run:
        judgements.append(held_to(1, "window", gauge.fill()))
    return judgements


def _public_findings(gauge: Gauge, fail_on: str | None) -> list[Finding]:
    session = gauge.result.session
    names = {thread.name: public_thread_name(session, index) for index, thread in enumerate(session.threads)}
    return [
        replace(f, thread=names[f.thread], other_threads=tuple(names[name] for name in f.other_threads))
        for f in findings_past(session_findings(gauge.result) if fail_on else [], fail_on)
    ]


def _valid(name: str, limit: float) -> float:
    if name in _SHARES and not 0 <= limit <= 1:
        raise CtxvizError(f"--{name} takes a share from 0 to 1, such as 0.8")
    if not isfinite(limit) or limit < 0:
        raise CtxvizError(f"--{name} takes a number that is zero or more")
    return limit


def _one_of(name: str, given: str, choices: Sequence[str]) -> str:
    if given not in choices:
        raise CtxvizError(f"--{name} takes {', '.join(choices[:-1])} or {choices[-1]}, not {given!r}")
    return given
