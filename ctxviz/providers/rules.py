"""How each model's prompt cache behaves: data, each entry with its source and the date it was read."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxviz.providers.models import is_claude, plain_name

HOUR = 3600
_HOUR_WRITE_MULTIPLIER = 2.0


class CacheRules(Struct, frozen=True):
    provider: str
    style: Literal["breakpoints", "longest_prefix", "none"]
    source: str
    date: str
    lifetime_seconds: int = 300
    """How long an entry lasts after its last use, unless a request asks for another lifetime."""
    lifetimes_sold: tuple[int, ...] = ()
    """Those that a request can ask for, in seconds."""
    sure_seconds: int = 300
    """A best-effort cache may drop an entry that has been idle for longer than this."""
    minimum_tokens: int = 1024
    step_tokens: int = 1
    """Reads are multiples of this."""
    lookback: int | None = None
    """How many positions a marker searches for an entry, its own included."""
    is_opt_in: bool = False
    """A request with no marker is not cached."""
    free_settings: tuple[str, ...] = ()
    """Request settings that can change without harm to the cache."""
    read_multiplier: float = 0.1
    write_multiplier: float = 1.0
    """The multipliers of the input price serve only for a model that has no listed price."""
    assumed: str = ""
    """What the source does not say, and is assumed."""

    @property
    def hour_write_multiplier(self) -> float:
        """Only a cache that must be asked for charges more for a longer lifetime."""
        return _HOUR_WRITE_MULTIPLIER if self.is_opt_in else self.write_multiplier


_ANTHROPIC = CacheRules(
    "anthropic",
    "breakpoints",
    "https://platform.claude.com/docs/en/build-with-claude/prompt-caching",
    "2026-08-22",
    lifetimes_sold=(300, HOUR),
    lookback=20,
    is_opt_in=True,
    free_settings=("service_tier",),
    write_multiplier=1.25,
)
_OPENAI = CacheRules(
    "openai",
    "longest_prefix",
    "https://developers.openai.com/api/docs/guides/prompt-caching",
    "2026-08-22",
    lifetime_seconds=600,
    step_tokens=128,
    free_settings=("tool_choice", "prompt_cache_retention"),
)
_OPENAI_BREAKPOINTS = replace(
    _OPENAI,
    style="breakpoints",
    lifetime_seconds=1800,
    lifetimes_sold=(1800,),
    sure_seconds=1800,
    step_tokens=1,
    write_multiplier=1.25,
)
_GEMINI = CacheRules(
    "google",
    "longest_prefix",
    "https://ai.google.dev/gemini-api/docs/caching",
    "2026-07-07",
    lifetime_seconds=HOUR,
    minimum_tokens=4096,
    assumed="The lifetime and step of the implicit cache are not published: one hour and one token.",
)
_DEEPSEEK = CacheRules(
    "deepseek",
    "longest_prefix",
    "https://platform.deepseek.com/api-docs/guides/kv_cache",
    "undated",
    lifetime_seconds=6 * HOUR,
    sure_seconds=HOUR,
    minimum_tokens=64,
    step_tokens=64,
    assumed="A lifetime of six hours, and the steps of 64 tokens that its reported reads show.",
)
GENERIC = CacheRules(
    "unknown",
    "longest_prefix",
    "",
    "",
    assumed="This model's cache rules are unknown: the longest unchanged prefix of 1,024 tokens or more "
    "is read at a tenth of the input price, for five minutes after its last use.",
)

_RULES = [
    (r"claude-(?:opus-5|fable|mythos-5|sonnet-5-[1-9]\b|haiku-5)", replace(_ANTHROPIC, minimum_tokens=512)),
    (r"claude-(?:opus-4-7|mythos-preview|3-5-haiku|3-haiku)", replace(_ANTHROPIC, minimum_tokens=2048)),
    (r"claude-(?:opus-4-[56]|haiku-4-5)\b", replace(_ANTHROPIC, minimum_tokens=4096)),
    (r"gpt-(?:5\.[6-9]|[6-9])", _OPENAI_BREAKPOINTS),
    (r"gpt-5\.5", replace(_OPENAI, lifetime_seconds=24 * HOUR, lifetimes_sold=(24 * HOUR,))),
    (r"gpt-(?:5|4\.1)|codex", replace(_OPENAI, lifetime_seconds=24 * HOUR, lifetimes_sold=(600, 24 * HOUR))),
    (r"gpt-3|gpt-4(?:$|-)", replace(_OPENAI, style="none")),
    (r"(?:chat)?gpt-4|o[134]\b", replace(_OPENAI, read_multiplier=0.5)),
    (r"gemini-(?:1|2\.0)", replace(_GEMINI, style="none")),
    (r"gemini-(?:2\.5|3-)", replace(_GEMINI, minimum_tokens=2048)),
    (r"gemini", _GEMINI),
    (r"deepseek", _DEEPSEEK),
]
"""The first pattern that matches the start of the name applies."""


@lru_cache(maxsize=1024)
def cache_rules(model: str) -> CacheRules:
    name, otherwise = plain_name(model), _ANTHROPIC if is_claude(model) else GENERIC
    return next((rules for pattern, rules in _RULES if re.match(pattern, name)), otherwise)
