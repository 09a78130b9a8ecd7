"""A finding: one thing that is wrong, its evidence, and what to do."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct, structs

from ctxviz.analysis.call_figures import Basis
from ctxviz.analysis.wording import dollars
from ctxviz.engine.stages import AnyStage

_FIELDS_IN_REPORTS = (
    "rule",
    "message",
    "tokens",
    "severity",
    "title",
    "advice",
    "usd",
    "basis",
    "thread",
    "calls",
    "cure",
)


class Text(NamedTuple):
    private: str
    public: str


def worded(*parts: str | Text) -> Text:
    """A plain string must hold no transcript text."""
    return joined(parts, "")


def joined(parts: Iterable[str | Text], separator: str) -> Text:
    texts = [Text(part, part) if isinstance(part, str) else part for part in parts]
    return Text(*(separator.join(filter(None, (text[side] for text in texts))) for side in (0, 1)))


Severity = Literal["low", "medium", "high"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Finding(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    thread: str = ""
    """The name of the thread that `calls` and `spans` belong to; empty for a file given directly."""
    title: str
    """A few words, with no text from the log."""
    message: str
    """Plain text, which may quote the log."""
    public_message: str
    """The same with no transcript text, though with the names of tools and files."""
    advice: str
    tokens: int = 0
    usd: float | None = None
    """None if the model has no price, or the harm is not one of cost."""
    basis: Basis = "estimated"
    """Where `usd` comes from, or `tokens` if there is no `usd`."""
    calls: tuple[int, ...] = ()
    """Indexes in `Thread.calls`, the most telling first."""
    spans: tuple[int, ...] = ()
    """Indexes in `Thread.spans`, the most telling first."""
    cure: AnyStage | None = None
    """A stage that, in a replay, changed the prompts and cost no more."""
    worth: float = 0.0
    """The cost in input-token equivalents, which a model with no price has too."""
    other_threads: tuple[str, ...] = ()
    """The threads with the same finding. `tokens` and `usd` include theirs."""

    @classmethod
    def of(cls, rule: str, title: str, text: Text, advice: str, **fields: Any) -> "Finding":
        return cls(
            rule=rule, title=title, message=text.private, public_message=text.public, advice=advice, **fields
        )

    @property
    def heading(self) -> str:
        worth = f", {dollars(self.usd)} {self.basis}" if self.usd else ""
        return f"{self.severity}: {self.title} ({self.rule}{worth})"

    def quoting(self) -> dict[str, Any]:
        """As plain data for a report, which may quote the log."""
        return {name: getattr(self, name) for name in _FIELDS_IN_REPORTS}

    def public(self) -> dict[str, Any]:
        """As plain data with no transcript text. The cure is only named."""
        fields = structs.asdict(self)
        fields["message"] = fields.pop("public_message")
        return fields | {"cure": self.cure and self.cure.stage_name()}


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (-SEVERITIES.index(f.severity), -(f.usd or 0), -f.worth, -f.tokens, f.rule)
    )


def severity_of(worth: float, bill: float) -> Severity:
    """Serious waste is both large and a large part of the bill. Both are in input-token equivalents."""
    if worth >= max(0.25 * bill, 500_000) or worth >= max(0.5 * bill, 200_000):
        return "high"
    return "medium" if worth >= max(0.08 * bill, 25_000) else "low"
