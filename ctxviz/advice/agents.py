"""Each coding agent's settings, and the policy that behaves as the agent does under them.

Every lever was confirmed in its `source` on `CHECKED_ON`. A setting that could not be is left out.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import msgspec
from msgspec import structs

from ctxviz.analysis.findings.audience import READY_MADE
from ctxviz.engine.policy import Policy
from ctxviz.engine.presets import CLAUDE_CODE_COMPACTION, CODEX_COMPACTION, CODEX_TRIGGER_SHARE
from ctxviz.engine.replay import manual_compactions
from ctxviz.engine.stages import Compact, Truncate
from ctxviz.engine.stages.base import names_tool
from ctxviz.model import CtxvizError, Kind, Thread, Timeline
from ctxviz.providers import thread_window

CHECKED_ON = date(2027, 1, 2)

_NEAR_THE_PEAK = 0.9
"""A compaction far below a thread's largest prompt had some other cause than the threshold."""

_CLAUDE_FILE = "~/.claude/settings.json"
_CLAUDE_TYPES = "the package @anthropic-ai/claude-agent-sdk 0.3.358"
_CLAUDE_PROGRAM = "the package @anthropic-ai/claude-code 2.1.221"
_CODEX_FILE = "~/.codex/config.toml"
_CODEX_SOURCE = "https://github.com/openai/codex/blob/main/codex-rs"
_CODEX_TOP_LEVEL = "It must stand above the first [table] of the file."
_GEMINI_FILE = "~/.gemini/settings.json"
_GEMINI_DOCS = "https://github.com/google-gemini/gemini-cli/blob/main/docs/reference/configuration.md"
_OPENCODE_FILE = "~/.config/opencode/opencode.json"
_OPENCODE_SCHEMA = "the package @opencode/schema 2.5.1"


@dataclass(frozen=True, kw_only=True)
class Lever:
    """One setting of an agent."""

    name: str
    """As the agent's manual has it. Dots part the keys of nested tables."""
    file: str
    source: str
    sign: str
    """What a log shows when it is in force."""
    since: str = ""
    """The oldest version that is known to have it; empty if the source names none."""
    default: float | str | None = None
    """None if it depends on the model or the account, or is not documented."""
    low: float | None = None
    high: float | None = None
    """Where the agent sets no lower bound, `low` is the least that ctxviz will print."""
    choices: tuple[str, ...] = ()
    note: str = ""
    """What the user must know to paste it."""
    entry: Callable[[Any], Any] = lambda value: value
    """What stands under `name` in the file, for a value."""

    def allows(self, value: float | str) -> bool:
        if self.low is None or isinstance(value, str):
            return self.low is None and (not self.choices or value in self.choices)
        return self.low <= value <= (self.high or value)

    def text(self, value: float | str) -> str:
        """What to merge into `file`. For a switch, the value is the name of what to switch off."""
        if not self.allows(value):
            raise CtxvizError(f"{self.name} cannot be {value!r}")
        setting, is_toml = self.entry(value), self.file.endswith(".toml")
        if is_toml and isinstance(setting, list):
            # An inline array would clash with the entries that the file already has.
            return f"[[{self.name}]]\n{msgspec.toml.encode(setting[0]).decode().strip()}"
        for key in reversed(self.name.split(".")):
            setting = {key: setting}
        return msgspec.toml.encode(setting).decode().strip() if is_toml else json.dumps(setting)


@dataclass(frozen=True, kw_only=True)
class Threshold(Lever):
    """When to compact. Agents count it in different units."""

    applied: Callable[[Compact, float], Compact]
    """The agent's compaction under a value."""
    value_for: Callable[[int, int], float]
    """The value that compacts at a prompt of that many tokens, in a window of that size."""

    def seen_in(self, thread: Thread) -> float | None:
        """The value that the thread's automatic compactions imply; None if it never reached the threshold."""
        recorded, manual = Timeline.recorded(thread), manual_compactions(thread)
        sizes = [
            event.tokens or int(recorded.prompt_tokens[event.call - 1])
            for event in thread.events
            if event.kind == "compaction" and event.call > 0 and event.call not in manual
        ]
        if not sizes or max(sizes) < _NEAR_THE_PEAK * recorded.peak:
            return None
        return self.value_for(max(min(sizes), recorded.peak), thread_window(thread).tokens)


@dataclass(frozen=True, kw_only=True)
class Cap(Lever):
    """A limit on the size of tool results."""

    sign: str = "No result of these tools is longer."
    tools: tuple[str, ...] = ("*",)
    chars_per_unit: int = 1
    preview_chars: int = 0
    """What stays of a longer result, where the agent moves it to a file."""

    def stage(self, value: float) -> Truncate:
        return Truncate(int(value * self.chars_per_unit), self.preview_chars, self.tools)

    def seen_in(self, thread: Thread) -> int:
        """The longest result of these tools, in the setting's unit. No higher cap would change anything."""
        results = (span.block for span in thread.spans if span.block.kind is Kind.TOOL_RESULT)
        lengths = (len(block.text) for block in results if names_tool(self.tools, block.name))
        return max(lengths, default=0) // self.chars_per_unit


@dataclass(frozen=True, kw_only=True)
class Agent:
    """A lever is None where the agent has no such setting, or none that was confirmed."""

    name: str
    """The format of its logs."""
    title: str
    compaction: Compact
    """What it does with no setting changed."""
    compact_at: Threshold
    output_cap: Cap | None = None
    mcp_output_cap: Cap | None = None
    cache_lifetime: Lever | None = None
    subagent_cache_lifetime: Lever | None = None
    tool_search: Lever | None = None
    mcp_server_off: Lever | None = None
    skill_off: Lever | None = None
    instruction_file_off: Lever | None = None

    def policy(
        self,
        compact_at: float | None = None,
        output_cap: int | None = None,
        mcp_output_cap: int | None = None,
    ) -> Policy:
        """The agent with these levers set, each in its own unit.

        None means the default threshold, and no cap beyond the one that the recording had.
        """
        caps = [(self.output_cap, output_cap), (self.mcp_output_cap, mcp_output_cap)]
        if any(value is not None and cap is None for cap, value in caps):
            raise CtxvizError(f"{self.title} has no such cap on tool output")
        cuts = [cap.stage(value) for cap, value in caps if cap and value is not None]
        compaction = self.compaction
        if compact_at is not None:
            compaction = self.compact_at.applied(compaction, compact_at)
        return Policy.preset("claude-code").replace(name=self.name, stages=(*cuts, compaction))


def _lifetime(name: str, default: str | None) -> Lever:
    return Lever(
        name=name,
        file=_CLAUDE_FILE,
        source=_CLAUDE_TYPES,
        since="2.1.243",
        default=default,
        choices=("5m", "1h"),
        sign="Usage reports the cache writes of each lifetime apart.",
    )


_COMPACTS_THERE = "Automatic compactions come at that size, and no prompt is much larger."
_NOT_LISTED = "The prompt no longer lists it."

CLAUDE_CODE = Agent(
    name="claude-code",
    title="Claude Code",
    compaction=CLAUDE_CODE_COMPACTION,
    compact_at=Threshold(
        name="autoCompactWindow",
        file=_CLAUDE_FILE,
        source=_CLAUDE_PROGRAM,
        since="2.1.221",
        low=100_000,
        high=1_000_000,
        sign=_COMPACTS_THERE,
        note="It compacts 33,000 tokens below this. CLAUDE_CODE_AUTO_COMPACT_WINDOW outranks it.",
        applied=lambda stage, value: structs.replace(stage, trigger_tokens=int(value) - stage.free_tokens),
        value_for=lambda tokens, _: tokens + CLAUDE_CODE_COMPACTION.free_tokens,
    ),
    output_cap=Cap(
        name="bashOutputMaxChars",
        file=_CLAUDE_FILE,
        source=_CLAUDE_TYPES,
        since="2.1.261",
        default=30_000,
        low=4000,
        high=128_000,
        tools=("Bash", "PowerShell"),
        preview_chars=2000,
    ),
    mcp_output_cap=Cap(
        name="env.MAX_MCP_OUTPUT_TOKENS",
        file=_CLAUDE_FILE,
        source=_CLAUDE_PROGRAM,
        default=25_000,
        low=1000,
        entry=str,
        tools=("mcp__*",),
        chars_per_unit=4,
    ),
    cache_lifetime=_lifetime("promptCacheTtl", None),
    subagent_cache_lifetime=_lifetime("subagentPromptCacheTtl", "5m"),
    tool_search=Lever(
        name="env.ENABLE_TOOL_SEARCH",
        file=_CLAUDE_FILE,
        source=_CLAUDE_PROGRAM,
        choices=("true", "false", "auto"),
        sign="The log lists deferred tools, or has calls of ToolSearch.",
        note="It is on by default, except behind an ANTHROPIC_BASE_URL of a third party.",
    ),
    mcp_server_off=Lever(
        name="deniedMcpServers",
        file=_CLAUDE_FILE,
        source=_CLAUDE_TYPES,
        sign=_NOT_LISTED,
        note="Spell the name as /mcp shows it.",
        entry=lambda server: [{"serverName": server}],
    ),
    skill_off=Lever(
        name="skillOverrides",
        file=_CLAUDE_FILE,
        source=_CLAUDE_TYPES,
        since="2.1.129",
        sign=_NOT_LISTED,
        note="The model no longer sees the skill, and you can still call it by name.",
        entry=lambda skill: {skill: "user-invocable-only"},
    ),
    instruction_file_off=Lever(
        name="claudeMdExcludes",
        file=_CLAUDE_FILE,
        source=_CLAUDE_TYPES,
        sign=_NOT_LISTED,
        note="It takes absolute paths.",
        entry=lambda path: [path],
    ),
)

CODEX = Agent(
    name="codex",
    title="Codex",
    compaction=CODEX_COMPACTION,
    compact_at=Threshold(
        name="model_auto_compact_token_limit",
        file=_CODEX_FILE,
        source=f"{_CODEX_SOURCE}/models-manager/src/model_info.rs",
        low=1000,
        sign=_COMPACTS_THERE,
        note=f"{_CODEX_TOP_LEVEL} Above 90% of the model's window it has no effect.",
        applied=lambda stage, value: structs.replace(stage, trigger_tokens=int(value * CODEX_TRIGGER_SHARE)),
        value_for=lambda tokens, _: round(tokens / CODEX_TRIGGER_SHARE),
    ),
    output_cap=Cap(
        name="tool_output_token_limit",
        file=_CODEX_FILE,
        source=f"{_CODEX_SOURCE}/models-manager/src/model_info.rs",
        low=100,
        note=_CODEX_TOP_LEVEL,
        chars_per_unit=4,
    ),
    mcp_server_off=Lever(
        name="mcp_servers",
        file=_CODEX_FILE,
        source="https://developers.openai.com/codex/config-reference",
        sign=_NOT_LISTED,
        note="Add the line to the table that the server already has.",
        entry=lambda server: {server: {"enabled": False}},
    ),
    skill_off=Lever(
        name="skills.config",
        file=_CODEX_FILE,
        source=f"{_CODEX_SOURCE}/config/src/skills_config.rs",
        sign=_NOT_LISTED,
        note="A project's own config.toml cannot set it.",
        entry=lambda skill: [{"name": skill, "enabled": False}],
    ),
)

GEMINI_CLI = Agent(
    name="gemini-cli",
    title="Gemini CLI",
    compaction=Compact(0.5, summary_tokens=1500, keep_recent_share=0.3, shares_cache=False),
    compact_at=Threshold(
        name="model.compressionThreshold",
        file=_GEMINI_FILE,
        source=_GEMINI_DOCS,
        default=0.5,
        low=0.01,
        high=1,
        sign=_COMPACTS_THERE,
        applied=lambda stage, value: structs.replace(stage, trigger_fill=value),
        value_for=lambda tokens, window: round(tokens / window, 2),
    ),
    output_cap=Cap(
        name="tools.truncateToolOutputThreshold",
        file=_GEMINI_FILE,
        source=_GEMINI_DOCS,
        default=40_000,
        low=100,
        tools=("run_shell_command", "mcp_*"),
    ),
)


def _free_room(name: str, file: str, source: str, **facts: Any) -> Threshold:
    return Threshold(
        name=name,
        file=file,
        source=source,
        low=0,
        sign=_COMPACTS_THERE,
        note="It is the room left free, so choose it again for a model with another window.",
        applied=lambda stage, value: structs.replace(stage, free_tokens=int(value), max_free_share=0.99),
        value_for=lambda tokens, window: max(window - tokens, 0),
        **facts,
    )


OPENCODE = Agent(
    name="opencode",
    title="OpenCode",
    compaction=Compact(
        1, free_tokens=20_000, summary_tokens=1500, keep_recent_tokens=15_000, shares_cache=False
    ),
    compact_at=_free_room("compaction.buffer", _OPENCODE_FILE, _OPENCODE_SCHEMA, since="2.5.1"),
    output_cap=Cap(
        name="tool_output.max_bytes", file=_OPENCODE_FILE, source=_OPENCODE_SCHEMA, default=51_200, low=100
    ),
)

PI = Agent(
    name="pi",
    title="pi",
    compaction=Compact(
        1, free_tokens=16_384, summary_tokens=1500, keep_recent_tokens=20_000, shares_cache=False
    ),
    compact_at=_free_room(
        "compaction.reserveTokens",
        "~/.pi/agent/settings.json",
        "https://github.com/earendil-works/pi/blob/main/packages/coding-agent/docs/compaction.md",
        default=16_384,
    ),
)

AGENTS = {agent.name: agent for agent in (CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, PI)}
"""By `Session.format`."""


def title_of(agent: str) -> str:
    if agent in AGENTS:
        return AGENTS[agent].title
    return agent if agent in READY_MADE else f"Your agent ({agent})"
