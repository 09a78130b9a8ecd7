"""Errors whose message is meant for the user, who never needs the traceback.

They stand outside `model`, so that a quick command can catch them without loading numpy.
"""

from collections.abc import Iterable, Sequence

SUPPORTED = (
    "ctxviz reads JSON or JSON Lines (also in a folder, .zip, .gz or .zst) from Claude Code, Codex, "
    "VS Code Copilot Chat, Cursor, Cline, Roo Code, Kilo Code, Qwen Code, Kimi, Amp, "
    "Gemini CLI, OpenCode, pi, Copilot CLI, SWE-agent, OpenHands, ATIF, OpenTelemetry, Langfuse, LangSmith, "
    "LangChain, Google ADK, Pydantic AI, the OpenAI Agents SDK and Inspect, captured API traffic, "
    "Bedrock's invocation logs, and OpenAI, Anthropic, Gemini or Converse message lists."
)


class CtxvizError(Exception):
    """Bad input of any kind."""


class LogError(CtxvizError):
    """A log that cannot be read."""


class PolicyError(CtxvizError, ValueError):
    """A policy that is not valid."""


def gave_nothing(refusals: Sequence[object], otherwise: str, more: str = "more") -> LogError:
    """For input with no session in it: the first refusal and a count of the rest, or else `otherwise`."""
    first, *others = refusals or [otherwise]
    return LogError(f"{first} ({len(others):,} {more} gave nothing either)" if others else str(first))


def with_formats_once(refusals: Iterable[str]) -> list[str]:
    """The refusals, of which only the first to list the supported formats still does."""
    lines = list(refusals)
    first = next((at for at, line in enumerate(lines) if line.endswith(SUPPORTED)), 0)
    return lines[: first + 1] + [line.removesuffix(f". {SUPPORTED}") for line in lines[first + 1 :]]
