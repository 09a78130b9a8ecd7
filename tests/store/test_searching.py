from datetime import UTC, date, datetime
from pathlib import Path

import pytest

import ctxviz
from ctxviz.analysis.findings import session_findings
from ctxviz.model import CtxvizError
from ctxviz.store import SORTS, Filter, Store
from tests.store.logs import add, chat, read_only, sql, transcript


@pytest.fixture
def three(store):
    add(store, transcript(2, "a", "Raise coverage to 100%", day=1, project="/one"), "a")
    add(store, transcript(4, "b", "Rename snake_case in ÜBER\\x", day=2, model="claude-haiku-4-5"), "b")
    add(store, chat("A snakeXcase at 1000 feet", "ok"), "c")
    return store


def names(page):
    return "".join(row.name for row in page.rows)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("<user_query>\nFix <b>it</b>\n</user_query>", "Fix <b>it</b>"),
        ("<timestamp>Monday</timestamp>\n<user_query>Fix it</user_query>", "Fix it"),
        ("<task>\nFix it\n</task>\n<environment_details>None</environment_details>", "Fix it"),
        ("Rate this:\n<task>Sum</task>", "Rate this: <task>Sum</task>"),
    ],
)
def test_a_title_is_the_users_words_without_the_agents_tags(store, text, title):
    add(store, chat(text, "ok"))
    assert store.search().rows[0].title == title


def test_a_row_has_its_figures_and_their_basis(three):
    _, first, bare = three.search().rows
    assert (first.title, first.project, first.format) == ("Raise coverage to 100%", "/one", "claude-code")
    assert first.started == datetime(2026, 3, 1, 10, 0, first.started.second, tzinfo=UTC)
    assert (first.calls, first.peak, first.peak_basis, first.sparkline) == (2, 4000, "reported", (2000, 4000))
    assert (first.cost, first.cost_basis) == (pytest.approx(0.0126), "billed")
    assert (first.hit_rate, first.hit_rate_basis) == (pytest.approx(1 / 3), "reported")
    assert (bare.cost, bare.cost_basis, bare.started, bare.peak_basis) == (None, None, None, "estimated")


def test_filters(three):
    cases = [
        (Filter(text="%"), "a"),
        (Filter(text="snake_case"), "b"),
        (Filter(text="\\"), "b"),
        (Filter(text="über RENAME"), "b"),
        (Filter(text="' OR 1=1 --"), ""),
        (Filter(projects=["/one", "/app"]), "ba"),
        (Filter(formats=["messages"]), "c"),
        (Filter(models=["claude-haiku-4-5"]), "b"),
        (Filter(since=date(2026, 3, 2)), "b"),
        (Filter(until=date(2026, 3, 1)), "a"),
        (Filter(until=datetime(2026, 3, 1, 9)), ""),
        (Filter(cost=(0.01, None)), "a"),
        (Filter(peak=(None, 4000)), "ac"),
        (Filter(hit_rate=(0.5, 1)), "b"),
    ]
    assert [(wanted, names(three.search(wanted))) for wanted, _ in cases] == cases


@pytest.mark.parametrize("is_read_only", [False, True])
def test_findings_are_counted_when_a_search_needs_them(url, monkeypatch, is_read_only):
    log = Path(__file__).parents[2] / "sample_sessions/scripted-support-bot.jsonl"
    findings = session_findings(ctxviz.replay(ctxviz.load(log), "recorded"))
    with Store(url) as store:
        store.import_paths([log])
    with Store(read_only(url, monkeypatch) if is_read_only else url) as store:
        [row] = store.search(Filter(severity="" if is_read_only else "low")).rows
        assert (row.findings, row.severity) == (len(findings), findings[0].severity)
    assert sql(url, "SELECT findings FROM ctxviz_sessions") == [(-1 if is_read_only else len(findings),)]


def test_findings_are_not_counted_where_they_are_not_shown(three, url):
    ids = [row.id for row in three.search(counts_findings=False).rows]
    found = three.find(ids)
    assert sql(url, "SELECT DISTINCT findings FROM ctxviz_sessions") == [(-1,)]
    three.count_findings()
    assert three.find(ids) == found


def test_severity_is_a_floor(three, url):
    three.count_findings()
    sql(url, "UPDATE ctxviz_sessions SET severity = CASE name WHEN 'a' THEN 3 WHEN 'b' THEN 1 ELSE 0 END")
    assert [names(three.search(Filter(severity=s))) for s in ("low", "medium", "high")] == ["ba", "a", "a"]


def test_sorting_puts_unknown_figures_last_and_pages(three):
    assert names(three.search(sort="cost")) == "abc"
    assert names(three.search(sort="cost", descending=False)) == "bac"
    page = three.search(sort="calls", limit=1, offset=1)
    assert (names(page), page.total) == ("a", 3)
    assert {len(three.search(sort=sort).rows) for sort in SORTS} == {3}
    with pytest.raises(CtxvizError, match="cannot sort by"):
        three.search(sort="digest; DROP")


def test_choices_leave_out_what_is_unknown(three):
    models = ["claude-haiku-4-5", "claude-sonnet-4-5"]
    assert three.choices() == (["/app", "/one"], ["claude-code", "messages"], models)


def test_answers_follow_another_connections_write(three, url):
    assert (three.search().total, three.overview().sessions) == (3, 3)
    with Store(url) as other:
        add(other, transcript(session="d"))
    assert (three.search().total, three.overview().sessions) == (4, 4)
