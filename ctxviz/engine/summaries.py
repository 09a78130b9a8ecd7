"""Summaries: how large they are taken to be, and how a live agent's are written."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from math import log

from ctxviz.engine.window import Window
from ctxviz.facts.strings import distinctive_strings
from ctxviz.model import Reason

MIN_SUMMARY_TOKENS = 40
SMALLEST_CHUNK = 60_000
"""In characters: about 15,000 tokens, which any summarising model can read."""

_SENTENCE_END = re.compile(r"\n+|(?<=[.!?。])\s+")
_LONGEST_SENTENCE = 240


def summary_tokens(tokens: int, ratio: float) -> int:
    return max(int(tokens / ratio), MIN_SUMMARY_TOKENS)


def summarise_result(window: Window, key: int, ratio: float, most: int | None = None) -> None:
    """Put a summary in a tool result's place, unless it would be no smaller."""
    span = window.shown[key]
    tokens = summary_tokens(span.tokens, ratio)
    tokens = min(tokens, most or tokens)
    if tokens < span.tokens:
        block, tokens, form = window.summary_of([span], tokens, span.block, read=span.tokens)
        window.substitute(key, block, tokens, form, Reason.SUMMARISED)


def in_chunks(summarize: Callable[[str], str], text: str, longest: int) -> str:
    """Summarise a text at once, or if it has over `longest` characters chunk by chunk and then together."""
    longest = max(longest, SMALLEST_CHUNK)
    while len(text) > longest:
        starts = range(0, len(text), longest)
        merged = "\n\n".join(summarize(text[start : start + longest]) for start in starts)
        if len(merged) >= len(text):
            break
        text = merged
    return summarize(text)


def extract(text: str, fits: Callable[[str], bool]) -> str:
    """The sentences that say most, in their order: the user's, and those with rare names and figures."""
    sentences = list(
        dict.fromkeys(s.strip()[:_LONGEST_SENTENCE] for s in _SENTENCE_END.split(text) if s.strip())
    )
    strings = [distinctive_strings(sentence) for sentence in sentences]
    mentions = Counter(string for found in strings for string in found)

    def worth(index: int) -> float:
        facts = sum(1 / mentions[string] for string in strings[index])
        return (facts + 3 * sentences[index].startswith("user:") + 0.1) / log(len(sentences[index]) + 20)

    best_first = sorted(range(len(sentences)), key=worth, reverse=True)

    def best(count: int) -> str:
        return "\n".join(sentences[index] for index in sorted(best_first[:count]))

    too_many = bisect_left(range(1, len(sentences) + 1), True, key=lambda count: not fits(best(count)))
    if too_many or not sentences:
        return best(too_many) or "(no text)"
    sentence = best(1)
    return sentence[: bisect_left(range(1, len(sentence)), True, key=lambda n: not fits(sentence[:n])) or 1]
