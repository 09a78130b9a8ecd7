"""What `advise` returns. It is plain data, and the JSON has the same names."""

from msgspec import Struct

from ctxviz.advice.comparison import Comparison
from ctxviz.analysis.wording import counted, dollars, percent
from ctxviz.report.masking import masked


class Saving(Struct, frozen=True, kw_only=True):
    """Modelled: a replay with a change against one without it, net of recovery."""

    saving_usd: float = 0.0
    saving_share: float = 0.0
    """Of the plan's `modelled_cost_usd`."""
    fault_calls_added: int = 0
    """Estimated, and the upper end: a summary may have kept what such a call needed."""
    sessions: int = 0
    """The replayed sessions whose cost it changed."""
    calls: int = 0
    """The calls of those sessions."""
    margin_usd: float = 0.0
    """If only a sample was replayed, half the width of the saving's 95% interval."""

    @property
    def amount(self) -> str:
        margin = f" ± {dollars(self.margin_usd)}" if self.margin_usd else ""
        return f"{dollars(self.saving_usd)}{margin} ({percent(self.saving_share)})"

    @property
    def evidence(self) -> str:
        faults = f"up to {self.fault_calls_added:,}" if self.fault_calls_added else "none"
        basis = f"{counted(self.sessions, 'session')} with {counted(self.calls, 'call')}"
        return f"Fault calls added: {faults} (estimated). Based on {basis}."


class Action(Saving, frozen=True, kw_only=True):
    """One change, with what it saves if it is the only one."""

    id: str
    title: str
    why: str
    how: str
    """The text to paste. Like `why`, it may hold log text."""
    where: str
    is_habit: bool = False
    """It saves only as far as the user keeps it up, whereas a setting is made once."""


class CurvePoint(Saving, frozen=True, kw_only=True):
    tokens: int
    """The prompt size at which the agent compacts, or a policy's window."""
    setting: str
    cost_usd: float
    is_recommended: bool = False


class PrefixPart(Struct, frozen=True):
    """Something named that each call pays for. Its cost is modelled, and its size estimated."""

    kind: str
    name: str
    tokens: int
    cost_usd: float
    sessions: int
    """Those that sent it."""
    sessions_used: int


class Plan(Struct, frozen=True, kw_only=True):
    """What to change in one agent."""

    agent: str
    title: str
    verdict: str
    sessions: int
    calls: int
    """Calls that forks share count once, here and in every other figure."""
    replayed_sessions: int
    cost_usd: float | None
    """From reported usage, and modelled for sessions that report none. None if no call has a price."""
    modelled_cost_usd: float | None
    """The replay of the agent as it is set today, which every saving is measured against."""
    actions: list[Action]
    """Largest saving first."""
    together: Saving
    """One replay with all the actions."""
    settings_alone: Saving
    """One replay with all but the habits."""
    left_out: list[Action]
    """Changes that save something alone, but too little, or too little on top of the actions."""
    curve: list[CurvePoint]
    """Against the compaction threshold or a policy's window, smallest first. The last is today's."""
    prefix: list[PrefixPart]
    """Costliest first."""
    notes: list[str]

    def saving_of(self, action: Action) -> str:
        """In words that keep a reader from adding up the actions."""
        return f"saves {action.amount}{' by itself' * (len(self.actions) > 1)}"


class Advice(Struct, frozen=True):
    plans: list[Plan]
    """One for each agent, costliest first."""
    comparisons: list[Comparison]
    """With a date of change, one for each agent in the place of its plan."""
    refused: list[str]
    """Why each log that gave nothing was left out."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """A notebook saves the plain form too, which quotes the logs."""
        from ctxviz.advice.tables import advice_html

        return {"text/html": advice_html(self), "text/plain": masked(repr(self))}
