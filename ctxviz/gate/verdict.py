"""What the gate returns. It is plain data, and the JSON has the same names."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from ctxviz.analysis.assumptions import Price
from ctxviz.analysis.wording import counted, dollars
from ctxviz.gate.measures import Measure
from ctxviz.report.masking import spelled_out

Status = Literal["pass", "fail", "unknown"]
FORMAT_VERSION = 1

_DOLLARS = ("max-cost", "cost-per-call")
_SHARES = ("max-fill", "min-hit-rate", "window", "hit-rate")


class Judgement(Struct, frozen=True, kw_only=True):
    """One limit on one session."""

    session: str
    name: str
    limit: float | None
    """Against a baseline, the earlier figure with its tolerance."""
    value: float | None
    status: Status
    note: str
    """Whether the value is reported, estimated or modelled; or why it cannot be judged."""
    baseline: float | None = None
    evidence: tuple[str, ...] = ()
    """Lines that say what is behind a failure, with secrets masked."""

    def shown(self, figure: float | None) -> str:
        if figure is None or self.name in _DOLLARS:
            return dollars(figure)
        return f"{figure:.1%}" if self.name in _SHARES else f"{figure:,.0f}"

    @property
    def sentence(self) -> str:
        earlier = "" if self.baseline is None else f", and was {self.shown(self.baseline)}"
        return (
            f"{self.session}: {self.name} is {self.shown(self.value)}{earlier}; "
            f"the limit is {self.shown(self.limit)} ({self.note})"
        )


class Figures(Struct, frozen=True, kw_only=True):
    """All that a later run needs of a session as its baseline. It holds no transcript text."""

    request: str
    """A digest of the user's first message; empty if there is none."""
    cost_per_call: Measure
    hit_rate: Measure
    prefix_tokens: Measure
    prefix_parts: list[tuple[str, int]]
    break_causes: list[str]
    gap: str
    """What could not be read of its log, if anything."""


class Checked(Struct, frozen=True):
    name: str
    status: Status
    figures: Figures
    paired_with: str | None = None
    """Its partner in the baseline."""


class Verdict(Struct, frozen=True, kw_only=True):
    """The outcome of `check`. It is true only if it passed."""

    ctxviz_check: int
    """The version of this format."""
    passed: bool
    status: Status
    """A failure stands, whatever else is unknown."""
    policy: str
    prices: tuple[Price, ...]
    warnings: list[str]
    gaps: list[str]
    """Files that gave no session, and sessions that only one of the two runs has."""
    sessions: list[Checked]
    limits: list[Judgement]
    findings: list[dict[str, Any]]
    """Those past `fail_on`, with no transcript text."""

    @property
    def doubts(self) -> list[str]:
        """All that kept something from being judged."""
        names: dict[str, dict[str, None]] = {}
        for judgement in self.limits:
            if judgement.status == "unknown":
                names.setdefault(judgement.note, {})[judgement.name] = None
        return self.gaps + [f"{note} (so {', '.join(names[note])} cannot be judged)" for note in names]

    @property
    def summary(self) -> str:
        total = counted(len(self.sessions), "session")
        if self.passed:
            return f"Passed: {total}."
        sentences = []
        for status, words in (("fail", "Failed"), ("unknown", "Not judged")):
            if names := [session.name for session in self.sessions if session.status == status]:
                count = f", {len(names):,} of {total}" if len(self.sessions) > 1 else ""
                sentences.append(f"{words}{count}: {', '.join(names)}.")
        return " ".join(sentences) or f"Cannot tell: {total} passed, but the run may not be whole."

    @property
    def failures(self) -> list[str]:
        """A line for each limit that is passed, with its evidence indented below."""
        failed = (judgement for judgement in self.limits if judgement.status == "fail")
        return [line for each in failed for line in (each.sentence, *(f"  {why}" for why in each.evidence))]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(map(spelled_out, [self.summary, *self.failures, *self.doubts]))


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=("pass", "unknown", "fail").index, default="pass")


def judged(session: str, name: str, measure: Measure, limit: Measure, **fields: Any) -> Judgement:
    """Unknown, unless the outcome is the same wherever the two figures lie within their bounds."""
    low, high = (limit, measure) if name.endswith("hit-rate") else (measure, limit)
    status: Status = "pass" if low.upper <= high.least else "fail" if low.least > high.upper else "unknown"
    note = measure.doubt or limit.doubt if status == "unknown" else measure.basis
    return Judgement(
        session=session, name=name, limit=limit.value, value=measure.value, status=status, note=note, **fields
    )
