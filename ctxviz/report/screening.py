"""Tells in one pass over a text which of many regular expressions are worth trying on it."""

import re
from collections.abc import Sequence

import re2

_PART = re.compile(r"\(\?<?[=!](?:\\.|[^()\\])*\)|\[\^?\]?(?:\\.|[^]\\])*\]|\{[\d,]*\d,?\}|\\.")
"""A look-around, a class of characters, a counted repeat or an escape."""
_WIDER_IN_PYTHON = re.compile(r"\\[wds]")
_BEYOND_RE2 = r"\v\x1c-\x1f\x{80}-\x{10ffff}"
_TURKISH_I = "[İı]"
"""Only Python takes these for an `i` in another case."""


class Screen:
    """Python tries one pattern at a time. RE2 tries all at once, but knows less of the syntax.

    So it is given a looser form of each, which matches wherever the pattern does.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]], *, in_any_case: bool = False) -> None:
        self._patterns = patterns
        options = re2.Options()
        options.log_errors = False
        self._loose = re2.Set.SearchSet(options)
        for pattern in patterns:
            try:
                self._loose.Add(_loosened(pattern, in_any_case).encode())
            except re2.error:
                self._loose.Add(b"")  # This matches every text.
        self._loose.Add(_TURKISH_I.encode())
        self._loose.Compile()

    def likely(self, text: str) -> Sequence[re.Pattern[str]]:
        """All the patterns that match the text, and few others."""
        found = self._loose.Match(text.encode(errors="surrogatepass")) or ()
        if len(self._patterns) in found:
            return self._patterns
        return [self._patterns[index] for index in sorted(found)]


def _loosened(pattern: re.Pattern[str], in_any_case: bool) -> str:
    if pattern.flags & re.VERBOSE and re.search(r"[\s#]", pattern.pattern):
        return ""
    flags = "(?ims)" if in_any_case or pattern.flags & re.IGNORECASE else "(?ms)"
    return flags + _PART.sub(lambda part: _looser(part[0]), pattern.pattern)


def _looser(part: str) -> str:
    if part.startswith("(") or part in (r"\b", r"\B"):
        return "(?:)"
    if part.startswith("{"):
        # Counting would multiply the states of RE2's automaton.
        return "*" if part.startswith(("{0", "{,")) else "+"
    if part.startswith("[^"):
        return "." if re.search(r"\\[WDS]", part) else part
    if _WIDER_IN_PYTHON.search(part):
        return f"(?:{part}|[{_BEYOND_RE2}])"
    return part
