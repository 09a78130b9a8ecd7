import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxviz.report import masking
from ctxviz.report.screening import Screen

SCREENS = [masking._NAMED, masking._library_patterns()]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"a\w\d\sb", "aé٣\u2003b"),
        (r"a[\s-]b", "a\x1cb"),
        (r"a[^\W]b", "aéb"),
        (r"é\b-", "é-"),
        (r"(?<=a)b(?!c)", "abd"),
        (r"(?=a(?:b|c))ab", "ab"),
        (r"ab{,3}c{0,2}d{2000}", "a" + "d" * 2000),
        (r"a$", "a\n"),
        (r"(?i)pin", "pın"),
        (r"(?x) a b  # spaced", "ab"),
        (r"(a)\1", "aa"),
        (r"a[^b]c", "a\ud800c"),
    ],
)
def test_what_only_python_would_match_gets_through(pattern, text):
    compiled = re.compile(pattern)
    assert compiled.search(text)
    assert compiled in Screen([compiled]).likely(text)


@pytest.mark.parametrize(
    ("screen", "pattern"), [(screen, pattern) for screen in SCREENS for pattern in screen._patterns]
)
@settings(max_examples=5, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_secret_is_screened_out(screen, pattern, data):
    assert pattern in screen.likely(data.draw(st.from_regex(pattern)))


def test_ordinary_text_needs_no_pattern():
    assert not any(screen.likely("12→ The tokens of commit 4f2a9c1 stay in the cache.") for screen in SCREENS)
