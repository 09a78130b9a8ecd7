from datetime import date

import pytest
from playwright.sync_api import expect

from ctxviz.analysis.wording import dollars
from ctxviz.report.charts.spending import cost_over_time_figure
from ctxviz.store import Store
from tests.store.logs import add, chat, sql, transcript
from tests.ui.browsing import SAMPLES, dashboard

MARKUP = '![x](http://other.invalid/a.png) <img src="http://other.invalid/b.png"> `'
TITLE_COLUMN = 2


@pytest.fixture
def library(server, store):
    """Task n has n calls, on day n of a month."""
    for n in range(1, 15):
        project = "/srv/odd" if n % 2 else "/srv/even"
        add(store, transcript(n, f"s{n}", f"Task {n:02}", day=n, project=project), f"task-{n}.jsonl")
    add(store, chat("An undated chat", "Hello"), "chat.json")
    return server


def titles(tab):
    cells = tab.widget("listing").locator(f"[role=gridcell][aria-colindex='{TITLE_COLUMN}']")
    cells.first.wait_for(state="attached")
    return [text.removeprefix("Task ") for text in cells.all_text_contents()]


def click_table(tab, row, x=16):
    """The table is a canvas. Row -1 is its heading, and its left edge has the tick boxes."""
    box = tab.widget("listing").locator("canvas").first.bounding_box()
    return tab.click_at(box["x"] + x, box["y"] + 50 + 30 * row)


def figures(tab, key="totals"):
    return tab.widget(key).locator("[data-testid=stMetricValue]").all_inner_texts()


def test_pages_are_newest_first_and_picks_outlast_them(open_tab, library, store):
    tab = open_tab(library, "sessions")
    assert titles(tab) == [f"{n:02}" for n in range(14, 2, -1)]
    assert figures(tab)[:2] == ["15", "106"]
    summary = store.summary()
    assert figures(tab, "parts") == list(map(dollars, [*summary.parts.values(), summary.breaks_usd]))
    assert len(tab.chart_data("cost-over-time")[0]["x"]) == 14
    click_table(tab, 0).click("Page 2")
    assert titles(tab) == ["02", "01", "An undated chat"]
    assert figures(click_table(tab, 1))[:2] == ["2", "15"]
    assert figures(click_table(tab.click("Page 1"), 1))[:2] == ["3", "28"]
    tab.page.reload()
    assert figures(tab.settle())[:2] == ["3", "28"]
    assert figures(tab.click("Unpick"))[0] == "15"


def test_a_heading_sorts_all_pages(open_tab, library):
    tab = click_table(open_tab(library, "sessions"), -1, 250)
    assert titles(tab)[:3] == ["An undated chat", "01", "02"]
    assert titles(click_table(tab, -1, 250))[:2] == ["14", "13"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("q=task+13", ["13"]),
        ("project=/srv/odd&since=2026-03-08&until=2026-03-11", ["11", "09"]),
        ("model=claude-sonnet-4-5&agent=claude-code&max-peak=4000&sort=Cost&order=Ascending", ["01", "02"]),
        ("min-cost=0.02&max-hits=70", ["05", "04"]),
    ],
)
def test_a_link_restores_search_filters_and_order(open_tab, library, query, expected):
    assert titles(open_tab(library, f"sessions?{query}")) == expected


def test_a_row_opens_in_one_click_and_the_search_is_kept(open_tab, library):
    tab = open_tab(library, "sessions").type("q", "no such words")
    assert "No session matches" in tab.text()
    assert len(titles(tab.click("Clear the search and filters"))) == 12
    click_table(tab.type("q", "task 13"), 0, 72)
    tab.widget("session-title").wait_for()
    assert tab.settle().widget("session").get_by_role("combobox").input_value() == "Task 13"
    assert titles(tab.click("Sessions", "link")) == ["13"]


def test_two_sessions_stand_side_by_side_on_one_scale(open_tab, library):
    tab = open_tab(library, "sessions").view("Side by side")
    assert "Tick from 2 to 6 rows" in tab.text()
    click_table(click_table(tab, 0), 9)
    tab.chart_data("after-chart")
    assert figures(tab, "pair-figures")[0] == "28k"
    assert "before 10k" in tab.text()
    ranges = tab.page.locator(".js-plotly-plot").evaluate_all("plots => plots.map(p => p.layout.yaxis.range)")
    assert ranges == [[0, pytest.approx(29_680)]] * 2
    tab.page.get_by_text("Swap before and after").click()
    assert figures(tab.settle(), "pair-figures")[0] == "10k"

    click_table(tab, 4).chart_data("c-chart")
    ranges = tab.page.locator(".js-plotly-plot").evaluate_all("plots => plots.map(p => p.layout.yaxis.range)")
    assert ranges == [[0, pytest.approx(29_680)]] * 3
    lines = tab.download("CSV").decode("utf-8-sig").splitlines()
    assert lines[0].endswith('"A. Task 05","B. Task 10","C. Task 14"') and lines[1] == '"Calls","5","10","14"'


def test_picks_that_a_filter_hides_count_for_nothing_until_it_is_cleared(open_tab, library, store):
    tab = click_table(click_table(open_tab(library, "sessions", {"width": 1280, "height": 1400}), 0), 1)
    assert figures(tab)[:2] == ["2", "27"]
    tab.widget("project").get_by_role("combobox").click()
    expect(tab.page.get_by_role("option").last).to_have_text("odd")
    tab.page.keyboard.press("Escape")
    assert figures(tab.click("odd $"))[:2] == ["1", "13"]
    assert "1 hidden by the filters" in tab.text() and "project=%2Fsrv%2Fodd" in tab.page.url
    assert "Task 14" not in tab.click("Delete…").page.get_by_role("dialog").inner_text()
    tab.click("Cancel").widget("project").get_by_role("button", name="Clear").click()
    tab.page.keyboard.press("Escape")
    assert figures(tab.settle())[:2] == ["2", "27"] and "project" not in tab.page.url
    add(store, transcript(20, "s14", "Task 14", day=14, project="/srv/even"), "task-14.jsonl")
    assert figures(tab.view("Tune").view("Totals"))[:2] == ["2", "33"]
    overflows = "grids => grids.map(grid => grid.scrollWidth - grid.clientWidth)"
    assert set(tab.page.locator(".dvn-scroller").evaluate_all(overflows)) == {0}


def test_tuning_says_how_many_sessions_it_loads(open_tab, library, store):
    tab = open_tab(library, "sessions").view("Tune")
    assert "the first 12 of the 15 stored sessions" in tab.text()
    click_table(click_table(tab, 10), 11).click("Tune on these")
    assert tab.chart_data("frontier-chart")
    assert "the 2 picked sessions" in tab.text()
    add(store, transcript(5, "s3", "Task 03", day=3, project="/srv/odd"), "task-3.jsonl")
    assert not tab.view("Totals").view("Tune").widget("frontier-chart").count()


def test_an_upload_says_what_became_of_it(open_tab, server, store, tmp_path):
    def upload(calls):
        (tmp_path / "run.jsonl").write_bytes(transcript(calls))
        tab.upload(tmp_path / "run.jsonl")

    tab = open_tab(server, "sessions")
    for calls, outcome in [(2, "Added “Fix the parser”"), (4, "which now has 4 calls"), (4, "Unchanged")]:
        upload(calls)
        expect(tab.page.get_by_text(outcome)).to_be_visible()
    upload(3)
    expect(tab.page.get_by_role("dialog")).to_contain_text("is longer, and was left as it is")
    assert not tab.click("Keep it").page.get_by_role("dialog").count() and store.search().rows[0].calls == 4

    others = [tmp_path / f"{name}.txt" for name in "abc"]
    for other in others:
        other.write_text(f"The notes of {other.stem}")
    tab.upload(*others).page.get_by_text("c.txt").wait_for()
    assert tab.settle().text().count("ctxviz reads JSON") == 1


def test_discover_upload_and_delete(open_tab, server, store, server_home):
    log = server_home / ".claude/projects/app/s1.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(transcript(prompt=MARKUP, project=MARKUP))
    tab = open_tab(server, "sessions")
    assert "No sessions are stored yet" in tab.text()
    assert str(log.parents[1]) in tab.click("Discover").page.get_by_role("dialog").inner_text()
    assert store.search().total == 0
    tab.click("Import").page.get_by_text("1 added, 0 updated").wait_for()
    assert titles(tab) == [MARKUP]

    tab.upload(SAMPLES / "scripted-support-bot.jsonl").page.get_by_text("2 sessions kept").wait_for()
    assert MARKUP[:55] in tab.view("Side by side").text()
    tab.choose("project", "b.png").page.keyboard.press("Escape")
    assert titles(tab) == [MARKUP]
    click_table(tab, 0).click("Delete…").click("Cancel")
    assert store.search().total == 2
    tab.click("Delete…").click("Delete 1 session").page.get_by_text("Deleted 1 session").wait_for()
    assert [row.name for row in store.search().rows] == ["scripted-support-bot.jsonl"]
    assert log.exists()
    tab.click("Discover").click("Import").page.get_by_text("1 left out as deleted earlier").wait_for()
    tab.settle().click("Discover").page.get_by_text("Bring back the sessions").click()
    tab.settle().click("Import").page.get_by_text("1 added, 0 updated").last.wait_for()
    assert store.search().total == 2


def test_a_long_stretch_is_summed_by_week():
    days = [(date(2026, 1, 6), 1.0, 0.0), (date(2026, 1, 8), 2.0, 0.5), (date(2026, 9, 1), 4.0, 0.0)]
    assert [(bars["name"], bars["x"], bars["y"]) for bars in cost_over_time_figure(days)["data"]] == [
        ("billed", ["2026-01-05", "2026-08-31"], [3.0, 4.0]),
        ("modelled", ["2026-01-05"], [0.5]),
    ]


def test_a_redacted_upload_can_replace_the_stored_log(open_tab, server, store, tmp_path):
    (tmp_path / "run.jsonl").write_bytes(transcript(prompt="Use [REDACTED]"))
    first = add(store, transcript(prompt="Use hunter2"))
    tab = open_tab(server, "sessions").upload(tmp_path / "run.jsonl")
    expect(tab.page.get_by_role("dialog")).to_contain_text("another version of run.jsonl")
    tab.click("Replace it").page.get_by_text("Replaced the stored version").wait_for()
    assert titles(tab.settle()) == ["Use [REDACTED]"] and not tab.page.get_by_role("dialog").count()
    assert [row.id for row in store.search().rows] == [first.id]


def test_a_log_that_cleaning_left_is_named(open_tab, server, store, server_home):
    id, url = add(store, transcript(), "only-copy.jsonl").id, f"sqlite:///{server_home}/store.db"
    sql(url, "UPDATE ctxviz_sessions SET is_clean = false, digest = 'of other bytes'")
    Store(url).close()
    assert f"only-copy.jsonl (id {id}) was not cleaned" in open_tab(server, "sessions").text()


def test_the_command_opens_a_stored_session_by_the_start_of_its_id(open_tab, port, tmp_path):
    with Store(f"sqlite:///{tmp_path / 'store.db'}") as store:
        [id] = store.import_paths([SAMPLES / "scripted-support-bot.jsonl"]).added
    with dashboard(tmp_path / "store.db", id[:6], port=port) as address:
        tab = open_tab(address)
        assert "api-pairs" in tab.text() and id in tab.page.url
