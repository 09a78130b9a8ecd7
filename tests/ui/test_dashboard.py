"""The dashboard as a user meets it, in Chromium."""

import csv
import io
import re
import sys
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect

import ctxviz
from tests.ui.browsing import ROOT, serving

SLOTS = ("system", "memory", "tools", "history", "output")


def ratios(tab):
    return [int(tab.slider(f"ratio-{slot}").input_value()) for slot in SLOTS]


def figures(tab):
    tab.widget("figures").locator("[data-testid=stMetricValue]").nth(5).wait_for()
    values = tab.widget("figures").locator("[data-testid=stMetricValue]").all_inner_texts()
    return dict(zip(("peak", "cost", "hit rate", "evictions", "faults", "lost"), values, strict=True))


def box_of(tab, locator):
    """Once the page has stopped moving."""
    locator.scroll_into_view_if_needed()
    tab.settle()
    return locator.bounding_box()


def click_call(tab, key, call, n_calls):
    box = box_of(tab, tab.widget(key).locator(".nsewdrag").last)
    return tab.click_at(box["x"] + box["width"] * (call - 0.5) / n_calls, box["y"] + box["height"] / 3)


def click_row(tab, key, row):
    box = box_of(tab, tab.widget(f"{key}-table").locator("canvas").first)
    return tab.click_at(box["x"] + 40, box["y"] + 35 + 28 * row + 12)


def expect_policy(tab, name):
    expect(tab.widget("policy").get_by_role("combobox")).to_have_value(name)


def test_a_real_log_shows_the_librarys_totals(replay_tab, corpus):
    tab = replay_tab
    log = corpus / "codex/rollout-v0.142-spark-compact.jsonl"
    totals = ctxviz.replay(ctxviz.load(log)).totals
    shown = figures(tab.upload(log))
    assert (shown["evictions"], shown["faults"]) == (f"{totals.evictions:,}", f"{totals.fault_calls:,}")
    tab.view("Evictions").view("Replayed")
    assert f"Replayed: {totals.evictions:,} evictions" in tab.text()


def test_a_wrong_file_gives_a_message_and_changes_nothing(tab, tmp_path):
    (tmp_path / "notes.txt").write_text("Milk, eggs and flour.\n")
    before = tab.chart_data("slots-chart")
    message = tab.upload(tmp_path / "notes.txt").page.locator("[data-testid=stAlert]").inner_text()
    assert "notes.txt" in message and "Claude Code" in message
    assert tab.chart_data("slots-chart") == before


def test_sliders_show_nominal_and_effective_tokens(tab):
    tab.type("window", "128000")
    assert re.search(r"15,360 → 20,1\d\d", tab.widget("ratio-system").inner_text())
    assert re.search(r"51,200 → 4\d,\d{3}", tab.widget("ratio-history").inner_text())
    assert ratios(tab.choose("ratios", "data-analysis")) == [15, 5, 30, 25, 25]


def test_a_window_too_large_to_matter_offers_a_smaller_one(open_tab, server):
    tab = open_tab(server, "?session=scripted-korean-chat&policy=batched")
    assert figures(tab)["evictions"] == "0"
    assert figures(tab.click(re.compile(r"Try \S+ tokens")))["evictions"] != "0"


def test_one_selected_call_across_views_and_reloads(tab):
    assert "Call 74 of 123" in click_call(tab, "slots-chart", 74, 123).text()
    assert "The cache was idle for 52 min" in tab.view("Cache").text()
    assert "Call 75 of 123" in tab.click("Next").text()
    tab.choose("policy", "fifo").slider("ratio-tools").press("ArrowRight")
    before = figures(tab.settle())
    tab.open("?" + tab.page.url.partition("?")[2])
    assert "Call 75 of 123" in tab.text()
    assert (figures(tab), ratios(tab)[2]) == (before, 21)
    tab.view("Slots").page.wait_for_url(lambda url: "view=Cache" not in url)
    tab.settle().page.go_back()
    expect(tab.widget("cache-chart")).to_be_visible()


def test_playing_steps_through_the_calls(open_tab, server):
    tab = open_tab(server, "?call=120")
    tab.page.get_by_role("button", name="Play").click()
    tab.page.get_by_text("Call 123 of 123").wait_for()
    assert tab.settle().page.get_by_role("button", name="Play").is_visible()


def test_any_blocks_text_can_be_read(open_tab, server):
    tab = click_row(open_tab(server, "?call=3"), "blocks", 1)
    assert "waybill WB-7730418" in tab.page.locator("[data-testid=stCode]").inner_text()


def test_a_fault_leads_to_its_block(open_tab, server):
    tab = open_tab(server, "?view=Evictions&policy=batched&side=Recorded")
    tab.page.get_by_text("Recorded: faults in").click()
    header, first, *_ = csv.reader(io.StringIO(tab.download("CSV, 3 rows").decode("utf-8-sig")))
    assert header[:2] == ["Needed at", "String or file"]
    assert f"Call {first[0]} of 123" in click_row(tab, "faults", 0).text()
    assert first[1] in tab.page.get_by_role("dialog").inner_text()


def test_a_phrase_can_be_tracked_and_reminded(open_tab, server):
    tab = open_tab(server, "?view=Positions")
    before = tab.chart_data("positions-chart")
    tab.type("phrases", "rates.toml")
    assert tab.wait_for_other_data("positions-chart", before) != before
    tab.page.keyboard.press("Escape")
    tab.page.get_by_text("What would a reminder at the end change?").click()
    was, now = re.search(r"tracked, from (\d+) to (\d+)", tab.settle().text()).groups()
    assert int(now) < int(was)


def test_every_stage_has_controls_and_the_result_can_be_exported(open_tab, server, tmp_path):
    tab = open_tab(server, "?view=Export&policy=keep-all", viewport={"width": 1400, "height": 2400})
    tab.page.get_by_text("Stages", exact=True).click()
    tab.settle().choose("add-stage", "mask").type("stage-0-mask-keep", "4")
    assert "LangChainMiddleware" in tab.text() and "ClearToolUsesEdit" not in tab.text()
    assert ctxviz.Policy.from_toml(tab.download("policy.toml")).stages == (ctxviz.stages.Mask(keep=4),)
    everything = ctxviz.Policy("all", stages=[kind() for kind in ctxviz.stages.STAGES.values()])
    everything.save(tmp_path / "all.toml")
    tab.click("Open or save").widget("policy-file").locator("input[type=file]").set_input_files(
        tmp_path / "all.toml"
    )
    tab.page.get_by_text(f"{len(everything.stages)}. ").first.wait_for()
    tab.settle().open("?" + tab.page.url.partition("?")[2])
    assert ctxviz.Policy.from_toml(tab.download("policy.toml")).stages == everything.stages


def test_rules_and_what_ifs_change_the_figures(replay_tab):
    tab = replay_tab
    tab.page.get_by_text("Rules", exact=True).click()
    tab.settle().widget("rule-tool").locator("input").fill("Read")
    tab.choose("rule-slot", "memory").click("Add rule")
    assert "tool results (memory)" in [trace["name"] for trace in tab.chart_data("slots-chart")]
    tab.page.get_by_text("Prices and what-ifs", exact=True).click()
    tab.settle().page.get_by_text("No cache").click()
    assert figures(tab.settle())["hit rate"] == "0%"


def test_own_prices_for_a_log_with_none(open_tab, server):
    tab = open_tab(server, "?session=scripted-korean-chat&policy=batched")
    assert figures(tab)["cost"].endswith("tok")
    tab.page.get_by_text("Prices and what-ifs", exact=True).click()
    assert figures(tab.settle().type("price-input", "3").type("price-output", "15"))["cost"].startswith("$")


def test_own_prices_replace_a_named_models_listed_ones(open_tab, server):
    tab = open_tab(server, "?view=Cost&policy=batched")
    listed = figures(tab)["cost"]
    tab.page.get_by_text("Prices and what-ifs", exact=True).click()
    assert figures(tab.settle().type("price-input", "1").type("price-output", "1"))["cost"] == listed
    tab.choose("priced-model", "claude-sonnet-4-5-20250929").type("price-input", "0").type(
        "price-output", "0"
    )
    assert figures(tab)["cost"] == "$0.00"
    assert "Unlisted models: 1 in, 1 out (not used here)" in tab.text()


def test_the_tuner_finds_a_policy_that_loads_into_the_sidebar(open_tab, server):
    tab = open_tab(server, "?view=Tune&policy=batched")
    faults = int(figures(tab)["faults"])
    tab.type("tune-fault-limit", "10")
    tab.click("Find a better policy").click("Load it")
    assert "at most 10% of calls" in tab.text()
    assert int(figures(tab)["faults"]) != faults
    assert "may not carry over" in tab.text()
    presets = tab.widget("frontier-chart").locator(".scatterlayer .trace").nth(2).locator(".point")
    presets.first.wait_for()
    box = max((point.bounding_box() for point in presets.all()), key=lambda box: box["x"])
    tab.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect_policy(tab, re.compile("|".join(ctxviz.engine.PRESETS)))


def test_policies_side_by_side(open_tab, server):
    tab = open_tab(server, "?view=Compare")
    rows = list(csv.reader(io.StringIO(tab.download("CSV").decode("utf-8-sig"))))
    assert {"recorded", "fifo", "hindsight (not runnable)"} <= {row[0] for row in rows}
    click_row(tab, "policies", [row[0] for row in rows].index("fifo") - 1)
    expect_policy(tab, "fifo")


def test_compared_policies_keep_their_ratios_until_they_are_given_yours(open_tab, server):
    def points(name):
        return next(
            (trace["x"], trace["y"]) for trace in tab.chart_data("compare-chart") if trace["name"] == name
        )

    tab = open_tab(server, "?view=Compare&window=64000")
    others, mine, before = points("can run"), points("your policy"), tab.chart_data("compare-chart")
    tab.slider("ratio-tools").press("PageDown")
    moved = tab.wait_for_other_data("compare-chart", before)
    assert points("can run") == others and points("your policy") != mine
    assert "still have the ratios 12,8,20,40,20" in tab.settle().text()
    tab.click("Give them my ratios").wait_for_other_data("compare-chart", moved)
    assert points("your policy")[0][0] in points("can run")[0]


def test_the_keyboard_alone_moves_a_slider_and_changes_the_view(tab):
    def tab_to(target):
        for _ in range(80):
            tab.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reached {target}")

    tab_to(tab.page.get_by_role("slider", name=re.compile(r"^tools: [\d,]+ → [\d,]+ tokens")))
    for _ in range(2):
        tab.page.keyboard.press("ArrowRight")
        tab.settle()
    assert ratios(tab)[2] == 22
    tab_to(tab.page.get_by_role("radio", name="Slots", exact=True))
    tab.page.keyboard.press("ArrowRight")
    tab.page.keyboard.press("Space")
    assert tab.chart_data("evictions-chart")


def test_an_uploaded_instruction_file_is_checked(tab, tmp_path):
    (tmp_path / "AGENTS.md").write_text(
        "# Shop\nToday is 2026-05-01 10:00.\n" + "- NEVER do that thing.\n" * 12
    )
    tab.page.locator("[class*=st-key-uploads-] input[type=file]").set_input_files(tmp_path / "AGENTS.md")
    tab.page.get_by_text("instruction-file").first.wait_for()
    assert "Volatile values" in tab.settle().text()


def assert_serves_loopback_alone(tab):
    assert tab.chart_data("slots-chart")
    port = urlsplit(tab.address).port
    listening = [
        c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN" and c.laddr.port == port
    ]
    assert listening == ["127.0.0.1"]


def test_the_command_listens_on_loopback_alone(tab):
    assert_serves_loopback_alone(tab)


def test_streamlit_run_listens_on_loopback_alone(open_tab, port, tmp_path):
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py"]
    with serving(
        [*command, "--server.port", port, "--server.headless", "true"], port, cwd=tmp_path
    ) as address:
        assert_serves_loopback_alone(open_tab(address))
