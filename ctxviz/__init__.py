"""A profiler for an LLM agent's context window."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctxviz.advice.advisor import advise
    from ctxviz.analysis.assumptions import Assumptions, Price
    from ctxviz.analysis.run import Replay, replay
    from ctxviz.engine import Policy, Ratios, Rule, stages
    from ctxviz.engine.embeddings import LocalEmbedder
    from ctxviz.gate import Verdict, assert_passes, check
    from ctxviz.live import Assembler, CallLog, ContextOverflowError, Dropped, Prompt
    from ctxviz.live.langchain import LangChainMiddleware as LangChainMiddleware
    from ctxviz.live.openai_agents import OpenAIAgentsHook as OpenAIAgentsHook
    from ctxviz.live.pydantic_ai import PydanticAICapability as PydanticAICapability
    from ctxviz.model import CtxvizError, LogError, PolicyError, Session
    from ctxviz.readers import load, load_all
    from ctxviz.store.summaries import summary

__all__ = [
    "Assembler",
    "Assumptions",
    "CallLog",
    "ContextOverflowError",
    "CtxvizError",
    "Dropped",
    "LocalEmbedder",
    "LogError",
    "Policy",
    "PolicyError",
    "Price",
    "Prompt",
    "Ratios",
    "Replay",
    "Rule",
    "Session",
    "Verdict",
    "advise",
    "assert_passes",
    "check",
    "load",
    "load_all",
    "replay",
    "stages",
    "summary",
]

_HOMES = {
    "advice.advisor": ("advise",),
    "analysis.assumptions": ("Assumptions", "Price"),
    "analysis.run": ("Replay", "replay"),
    "engine": ("Policy", "Ratios", "Rule", "stages"),
    "engine.embeddings": ("LocalEmbedder",),
    "gate": ("Verdict", "assert_passes", "check"),
    "live": ("Assembler", "CallLog", "ContextOverflowError", "Dropped", "Prompt"),
    "model": ("CtxvizError", "LogError", "PolicyError", "Session"),
    "readers": ("load", "load_all"),
    "store.summaries": ("summary",),
}

_EXTRAS = {
    "LangChainMiddleware": "langchain",
    "OpenAIAgentsHook": "openai-agents",
    "PydanticAICapability": "pydantic-ai",
}
"""The names that need an extra. They are not in `__all__`, so that `import *` works without it."""

if not TYPE_CHECKING:  # which would otherwise accept any name

    def __getattr__(name: str) -> object:
        """A name is imported on first use, so that a command or a live agent loads only its own part."""
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ctxviz.{home}"), name)
        if extra := _EXTRAS.get(name):
            try:
                return getattr(import_module(f"ctxviz.live.{extra.replace('-', '_')}"), name)
            except ModuleNotFoundError as error:
                raise ImportError(f'ctxviz.{name} needs an extra: pip install ".[{extra}]"') from error
        raise AttributeError(f"module 'ctxviz' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
