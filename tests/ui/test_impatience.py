"""The dashboard under quick keys, double clicks and a second tab, in Chromium."""

import json
import re
import sqlite3
import time
from contextlib import closing, contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from ctxviz import Policy, stages
from ctxviz.engine import Rule
from ctxviz.ui.link import _policy_parameters
from tests.store.logs import add, transcript
from tests.ui.browsing import PATIENCE_MS
from tests.ui.test_dashboard import SLOTS, ratios
from tests.ui.test_sessions import click_table


def settled_ratios(tab, window):
    """Once the sliders, the replay and the URL agree. Redraws for earlier keys may still be arriving."""
    tab.page.wait_for_function("() => new URL(location).searchParams.has('ratios')")
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while True:
        shown = ratios(tab.settle().settle())
        labels = [tab.widget(f"ratio-{slot}").inner_text() for slot in SLOTS]
        replayed = [
            int(re.search(r"([\d,]+) →", text)[1].replace(",", "")) * 100 // window for text in labels
        ]
        linked = json.loads(f"[{parse_qs(urlsplit(tab.page.url).query)['ratios'][0]}]")
        if shown == replayed == linked or time.monotonic() > deadline:
            assert shown == replayed == linked and sum(shown) == 100
            return shown


def press(tab, key, times, gap):
    for _ in range(times):
        tab.page.keyboard.press(key)
        tab.page.wait_for_timeout(gap)


def double_click(tab, button, gap):
    """With a gap long enough for the page to be redrawn between the two."""
    button.scroll_into_view_if_needed()
    button.hover()
    for count in (1, 2):
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        tab.page.wait_for_timeout(gap)
    return tab.settle()


def button(tab, name):
    return tab.page.get_by_role("button", name=name, exact=True).first


def test_quick_keys_on_a_long_log_all_count(open_tab, server, corpus, store):
    key = store.import_paths([corpus / "claude-code/v2.1.219-fork-b.jsonl"]).added[0]
    tab, tools = open_tab(server, f"?session={key}&window=200000"), 20
    tab.slider("ratio-tools").focus()
    for gap, step in ((20, 1), (50, -1), (90, 1), (130, -1)):
        press(tab, "ArrowRight" if step > 0 else "ArrowLeft", 12, gap)
        tools += 12 * step
        assert settled_ratios(tab, 200_000)[2] == tools
    for slot, gap in (("history", 70), ("memory", 110), ("tools", 40)):
        tab.slider(f"ratio-{slot}").focus()
        press(tab, "ArrowRight", 5, gap)
    settled_ratios(tab, 200_000)


def test_values_that_the_browser_has_not_received_are_no_moves(open_tab, server):
    tab = open_tab(server, "?window=100000")
    tab.slider("ratio-tools").focus()
    tab.page.evaluate("watcher.holdMessages()")
    for n_pressed in range(1, 5):
        tab.page.keyboard.press("ArrowRight")
        tab.page.wait_for_function("n => watcher.redrawsHeld >= n", arg=n_pressed)
    tab.page.evaluate("watcher.deliverMessages()")
    before = settled_ratios(tab, 100_000)
    assert before[2] == 24 and before[3] < 40

    # The browser's last word on this slider was 40, but now it is a move.
    tab.slider("ratio-history").focus()
    press(tab, "ArrowRight", 40 - before[3], 0)
    assert settled_ratios(tab, 100_000)[3] == 40


@pytest.mark.parametrize("query", ["", "?call=123"], ids=["fresh", "last-call"])
def test_play_starts_from_the_first_call(open_tab, server, query):
    tab = open_tab(server, query)
    double_click(tab, tab.widget("play").get_by_role("button").first, 100)
    # It plays on while the test waits for the page, which is a dozen calls on a busy machine.
    tab.page.get_by_text(re.compile(r"Call ([2-9]|[1-3]\d) of 123")).wait_for()
    call = re.search(r"Call (\d+) of 123", tab.click("Pause").text())[1]
    assert tab.slider("call").input_value() == call and f"call={call}&" in tab.page.url + "&"


def test_every_quick_click_on_next_counts(open_tab, server):
    tab = open_tab(server, "?call=10")
    double_click(tab, tab.widget("Next-call").get_by_role("button"), 120)
    expect(tab.page.get_by_text("Call 12 of 123")).to_be_visible()


def test_a_double_click_removes_one_stage_or_rule(open_tab, server):
    chosen = [stages.STAGES[name]() for name in list(stages.STAGES)[:4]]
    policy = Policy("mine", stages=chosen, rules=[Rule(tool=name, pinned=True) for name in "ABC"])
    query = f"?view=Export&policy={_policy_parameters(policy)['policy']}"
    tab = open_tab(server, query, viewport={"width": 1400, "height": 2400})
    for section in ("Rules", "Stages"):
        tab.page.get_by_text(section, exact=True).click()
        double_click(tab.settle(), button(tab, "Remove"), 450)
    button(tab, "Remove").focus()
    press(tab, "Enter", 2, 450)
    left = Policy.from_toml(tab.settle().download("policy.toml"))
    assert (left.stages, left.rules) == (policy.stages[2:], policy.rules[1:])


def test_a_saved_policy_is_replaced_or_deleted_only_when_confirmed(open_tab, server, store):
    for name in ("one", "two", "three"):
        store.save_policy(Policy.preset("keep-all"), name)
    tab = open_tab(server, "?view=Export&policy=fifo").click("Open or save")
    assert "already called" in tab.type("policy-name", "one").widget("policy-question").inner_text()
    tab.click("Cancel")
    assert store.policies()["one"].stages == ()
    tab.type("policy-name", "one").click("Replace it")
    assert store.policies()["one"].stages == Policy.preset("fifo").stages

    double_click(tab, button(tab, "Delete…"), 450)
    assert len(store.policies()) == 3
    double_click(tab, button(tab, "Delete it"), 450)
    assert list(store.policies()) == ["three", "two"]

    store.delete_policy("three")
    tab.click("Delete…").click("Delete it")
    expect(tab.page.get_by_text("three was already deleted")).to_be_visible()
    assert list(store.policies()) == ["two"]


def test_an_import_goes_on_when_its_page_is_left_and_says_if_it_is_stopped(
    open_tab, server, store, server_home
):
    folder = server_home / ".claude/projects/app"
    folder.mkdir(parents=True)
    for n in range(5):
        (folder / f"s{n}.jsonl").write_bytes(transcript(3, f"s{n}", f"Task {n}", day=n + 1))

    @contextmanager
    def importing():
        """The import waits meanwhile, behind another writer."""
        with closing(sqlite3.connect(server_home / "store.db")) as writer:
            writer.execute("BEGIN IMMEDIATE")
            tab.click("Discover").click("Import").page.get_by_text("incomplete until this ends").wait_for()
            yield

    tab = open_tab(server, "sessions")
    with importing():
        tab.click("Stop")
    tab.page.get_by_text("stopped part-way").wait_for()
    assert store.search().total == 1
    with importing():
        tab.page.keyboard.press("Escape")
        assert "incomplete until this ends" in tab.open("sessions").text()
    tab.page.get_by_text("4 added").wait_for()
    assert "5 sessions kept" in tab.settle().text() and "incomplete" not in tab.text()

    (folder / "s0.jsonl").write_bytes(transcript(3, "s0", "Redacted"))
    tab.click("Discover").click("Import").click("Replace it")
    assert sorted(row.title for row in store.search().rows) == [
        "Redacted",
        *(f"Task {n}" for n in range(1, 5)),
    ]


def test_a_deleted_session_leaves_other_tabs_at_their_next_click(open_tab, server, store, server_home):
    secret = "Never rename the walrus table."
    doomed = add(store, transcript(40, "s1", secret, day=3), "walrus.jsonl").id
    for day in (1, 2):
        add(store, transcript(3, f"other{day}", "Another task", day=day), f"other{day}.jsonl")
    listing = click_table(click_table(open_tab(server, "sessions").view("Side by side"), 0), 1)
    profile = open_tab(server, f"?session={doomed}&view=Positions")
    profile.page.get_by_text("What would a reminder at the end change?").click()
    profile.settle().click("Add this reminder").view("Export")
    assert secret in listing.text() and secret in profile.text()

    store.delete(doomed)
    assert "walrus" not in listing.click("Delete…").page.content()
    downloads = []
    profile.page.on("download", lambda download: downloads.append(download))
    profile.click("report.html")
    expect(profile.page.get_by_text("A sample is shown instead")).to_be_visible()
    profile.settle().widget("session").get_by_role("combobox").click()
    profile.page.get_by_role("option", name="Another task · 2026-03-01").wait_for()
    assert "walrus" not in profile.page.content()
    assert not any("walrus" in download.path().read_text() for download in downloads)
    log = (server_home / "server.log").read_text()
    assert "A download was refused: a session was deleted" in log and "Callable execution failed" not in log
