"""The first screen, and what "Try it" and "Show the evidence" do."""

import re
import shutil

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

import ctxviz
from ctxviz.analysis.wording import dollars
from ctxviz.engine import Policy
from ctxviz.store import Store
from ctxviz.ui import catalog
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.state import State
from tests.advice.logs import long_session
from tests.ui.browsing import ROOT, SAMPLES
from tests.ui.test_dashboard import click_call, click_row, expect_policy, figures, ratios

LAPTOP = {"width": 1280, "height": 800}


def drawn(session, **state):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    app.session_state["state"] = State(UNSTORED, kept={UNSTORED: session}, **state)
    assert not app.run().exception
    return app


def words(app):
    assert not app.exception
    return "\n".join(each.value for each in (*app.markdown, *app.caption)).replace("\\$", "$")


def test_a_user_of_claude_code_gets_from_an_upload_to_a_tried_change(open_tab, server, tmp_path):
    log = long_session().save(tmp_path)
    [plan] = ctxviz.advise(log).plans
    tab = open_tab(server, viewport=LAPTOP).upload(log)
    answers = tab.widget("answers")
    expect(answers).to_contain_text(f"Saves {dollars(plan.actions[0].saving_usd)}")
    expect(answers).to_contain_text(dollars(ctxviz.replay(ctxviz.load(log)).totals.billed_cost_usd))
    for part in (answers, tab.widget("view"), tab.widget("ratio-output")):
        expect(part).to_be_in_viewport(ratio=1)
    assert "policy would" not in tab.text()

    tab.view("Advice").widget(f"try-{plan.actions[-1].id}").get_by_role("button").first.click()
    expect(tab.settle().widget("verdict")).to_contain_text(plan.actions[-1].title)
    expect(tab.widget("verdict")).to_be_in_viewport(ratio=1)
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    assert tab.click("Copy").page.evaluate("navigator.clipboard.readText()") == plan.actions[0].how.strip()
    tab.view("Slots").page.reload()
    expect(tab.settle().widget("verdict")).to_contain_text(plan.actions[-1].title)
    expect(tab.click("Undo").widget("answers")).to_be_visible()

    tab.slider("ratio-tools").press("ArrowLeft")
    expect(tab.settle().widget("verdict")).to_contain_text("batched")
    expect(tab.click("Close the replay").widget("answers")).to_be_visible()


def test_a_builder_gets_from_an_upload_to_the_code_for_their_agent(open_tab, server, store, tmp_path):
    log = shutil.copy(SAMPLES / "scripted-support-bot.jsonl", tmp_path / "my-bot.jsonl")
    tab = open_tab(server, "?view=Export", viewport=LAPTOP).upload(log)
    assert "my-bot.jsonl" in tab.text() and "no policy to export yet" in tab.text()
    verdict, place = tab.widget("verdict"), tab.widget("view").bounding_box()["y"]
    tab.type("window", "12000")
    assert tab.widget("view").bounding_box()["y"] == pytest.approx(place, abs=2)
    for view in ("Slots", "Evictions", "Positions", "Cache"):
        key = f"{view.lower()}-chart"
        before = tab.view(view).chart_data(key)
        tab.slider("ratio-history").press("Home" if ratios(tab)[3] else "End")
        assert tab.wait_for_other_data(key, before) != before
        assert sum(ratios(tab.settle())) == 100

    tab.choose("ratios", "default").click("Close the replay").view("Findings").click("Show the evidence")
    expect(tab.widget("break")).to_be_in_viewport(ratio=0.9)
    before, after = tab.page.locator("mark").all_inner_texts()
    assert before != after and before[:4] == after[:4] == "2026"
    tab.page.wait_for_timeout(500)  # or it would be taken for a double click
    expect(tab.click("Try it").widget("verdict")).to_be_in_viewport(ratio=1)
    tab.page.reload()
    expect(tab.settle().widget("verdict")).to_contain_text("With stable-prefix added")
    assert int(figures(tab)["hit rate"][:-1]) > 80
    assert b"stable-prefix" in tab.click("Keep").view("Export").download("policy.toml")

    tab.view("Tune").type("tune-fault-limit", "10").click("Find a better policy")
    tab.page.get_by_text("Stages", exact=True).click()
    expect(tab.page.get_by_role("button", name="Load it")).to_be_in_viewport(ratio=1)
    tab.settle().click("Save…").type("policy-name", "mine").page.keyboard.press("Escape")
    tab.click("Load it")
    expect(verdict).to_be_in_viewport(ratio=1)
    tab.choose("policy", "saved: mine").slider("ratio-tools").press("ArrowRight")
    expect_policy(tab.settle(), "saved: mine")
    exported = Policy.from_toml(tab.view("Export").download("policy.toml"))
    assert exported.stages == store.policies()["mine"].stages != ()
    expect(tab.page.get_by_text('ctxviz.Assembler("policy.toml"')).to_be_in_viewport()


def test_evidence_and_picked_rows_show_their_results_in_view(open_tab, server):
    tab = open_tab(server, "?view=Findings", viewport=LAPTOP).click("Show the evidence")
    text = tab.widget("inspector").locator("[data-testid=stCode]")
    expect(text).to_be_in_viewport()
    assert "Call 15 of 123" in tab.text() and "worker.log" in tab.text()
    click_row(tab.view("Cost"), "costliest-blocks", 1)
    expect(text).to_be_in_viewport(ratio=0.9)
    click_call(tab.open("?view=Cache"), "cache-chart", 74, 123)
    expect(tab.widget("break")).to_be_in_viewport(ratio=1)
    click_row(tab, "cache-breaks", 0)
    expect(tab.widget("break")).to_be_in_viewport(ratio=1)


def test_a_slider_gives_a_cured_recording_a_budget_and_keeps_the_cure():
    app = drawn(ctxviz.load(SAMPLES / "scripted-support-bot.jsonl"), view="Findings")
    app.button("try-0").click().run().slider("ratio-tools").set_value(10).run()
    stages = set(app.session_state["state"].policy.stages)
    assert stages == {ctxviz.stages.StablePrefix(), *Policy.preset("batched").stages}


def test_trying_an_action_shows_the_saving_that_was_advised(tmp_path):
    session = ctxviz.load(long_session().save(tmp_path))
    [plan] = ctxviz.advise(session).plans
    for action in plan.actions:
        before, after = re.search(
            r"from \$(\S+) to \*\*\$(\S+)\*\*", words(drawn(session, tried=action.id))
        ).groups()
        assert float(before) - float(after) == pytest.approx(action.saving_usd, abs=0.011)
    assert plan.actions


def test_trying_a_cure_adds_it_to_the_recording_once_and_leaves_no_banner_behind():
    app = drawn(ctxviz.load(SAMPLES / "scripted-support-bot.jsonl"), view="Findings", side="Recorded")
    state = app.session_state["state"]
    for _ in range(2):
        app.button("try-0").click().run()
        state.side = "Recorded"
        app.run()
    assert state.policy.stages == (ctxviz.stages.StablePrefix(),) and state.policy.keeps_compactions
    assert "With stable-prefix added" in words(app)
    state.open_session(UNSTORED)
    assert "added" not in words(app.run()) and state.policy == Policy.preset("recorded")


def test_an_expired_cache_can_be_tried_for_an_hour():
    session = ctxviz.load(SAMPLES / "scripted-coding-run.jsonl")
    app = drawn(session, view="Cache", call=73).button("try-break").click().run()
    longer = ctxviz.replay(session, "recorded", assumptions=ctxviz.Assumptions(lifetime_seconds=3600))
    assert re.search(rf"1-hour cache.* to \*\*\{dollars(longer.totals.modelled_cost_usd)}", words(app))


def test_the_headline_is_of_all_threads(corpus):
    session = ctxviz.load(corpus / "claude-code/v2.1.114-team-subagents")
    totals = ctxviz.replay(session, "smart").totals
    assert f"{dollars(totals.billed_cost_usd)}\n83 calls in 7 threads" in words(drawn(session))
    assert (
        drawn(session, policy=Policy.preset("smart")).metric[1].value
        == f"\\{dollars(totals.modelled_cost_usd)}"
    )


def test_a_cost_without_the_sub_agents_logs_says_so(corpus, tmp_path):
    folder = corpus / "claude-code/v2.1.114-team-subagents"
    [main] = folder.glob("*.jsonl")
    assert "leaves out sub-agents" in words(drawn(ctxviz.load(shutil.copy(main, tmp_path))))
    assert "leaves out sub-agents" not in words(drawn(ctxviz.load(folder)))


def test_a_call_that_was_not_billed_has_its_reason(corpus):
    shown = words(drawn(ctxviz.load(corpus / "codex/rollout-v0.144-two-models.jsonl")))
    assert "leaves out 1 of 29 calls, with no usage in the log" in shown


def test_the_dashboard_opens_on_the_latest_stored_session(tmp_path, monkeypatch):
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        monkeypatch.setattr(catalog, "store", lambda: store)
        assert catalog.default_key() == catalog.FIRST_SAMPLE
        _, latest, _ = store.import_paths(
            [long_session(f"s{n}", day=n).save(tmp_path) for n in (1, 3, 2)]
        ).added
        assert catalog.default_key() == latest
