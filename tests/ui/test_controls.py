"""Controls that refuse a value, and work that outlasts other clicks."""

import threading

import pytest
from playwright.sync_api import expect

from ctxviz import Policy, stages
from ctxviz.ui import background, catalog
from ctxviz.ui.state import State
from tests.store.logs import add, transcript
from tests.ui.test_dashboard import click_row
from tests.ui.test_link import opened


def pressed(app, label):
    assert not next(button for button in app.button if button.label == label).click().run().exception
    return app


def test_a_low_mark_follows_the_high_one_down_and_is_refused_above_it():
    state = State(view="Export", policy=Policy("mine", stages=[stages.Evict(low=0.7)]))
    app = opened(state=state, section="stages")
    app.slider("stage-0-evict-high").set_value(0.5)
    app.session_state["section-stages"] = True
    assert not app.run().error and state.policy.stages == (stages.Evict(high=0.5, low=0.5),)
    app.slider("stage-0-evict-low").set_value(1.0)
    app.session_state["section-stages"] = True
    assert "cannot be above the high mark" in app.run().sidebar.error[0].value
    assert app.slider("stage-0-evict-low").value == state.policy.stages[0].low == 0.5


def test_a_rule_that_sets_nothing_is_refused_in_its_form():
    app = opened(state=(state := State(view="Export")), section="rules")
    app.text_input("rule-tool").set_value("Read")
    app.session_state["section-rules"] = True
    assert "needs a slot" in pressed(app, "Add rule").sidebar.error[0].value and not state.policy.rules


@pytest.fixture
def gate(monkeypatch):
    """A real search of a few policies, which starts once this is set."""
    event, tune = threading.Event(), background.tune
    monkeypatch.setattr(
        background, "tune", lambda *given, **named: event.wait() and tune(*given, trials=5, **named)
    )
    yield event
    event.set()


def test_a_search_outlasts_other_controls_views_and_a_reload(gate):
    app = pressed(opened(state=(state := State(view="Tune"))), "Find a better policy")
    search = state.running_search
    app.slider("ratio-output").set_value(30).run()
    app = opened(state.url | {"view": "Slots"})
    gate.set()
    search.join()
    app.session_state["state"].view = "Tune"
    assert any("settings have changed since" in text.value for text in app.run().markdown)
    assert app.button("tune").label == "Search again"


def test_a_search_can_be_stopped(gate):
    app = pressed(pressed(opened(state=(state := State(view="Tune"))), "Find a better policy"), "Stop")
    gate.set()
    state.running_search.join()
    assert "was stopped" in app.run().warning[0].value


def test_play_shows_every_call_of_a_long_thread():
    key = add(catalog.store(), transcript(450)).id
    app = pressed(opened(state=(state := State(key, call=446))), "Play")
    shown = [app.button("tick-play").click().run().slider("call").value for _ in range(3)]
    catalog.delete(key)
    assert shown == [448, 449, 450] and not state.is_playing


def test_a_long_table_keeps_its_page_when_a_row_is_picked(open_tab, server, store):
    def expect_page(number):
        expect(
            tab.page.locator("[class*=st-key-blocks-page]").get_by_test_id("stPaginationPageActive")
        ).to_have_text(str(number))

    tab = open_tab(server, f"?session={add(store, transcript(600)).id}")
    expect_page(3)
    for turn, number in (("Prev", 2), ("Prev", 1), ("Next", 2)):
        tab.page.locator("[class*=st-key-blocks-page]").get_by_test_id(f"stPagination{turn}").click()
        click_row(tab.settle(), "blocks", number + 1)
        expect_page(number)


def test_the_instruction_page_shows_only_the_files_that_it_now_has(open_tab, server, tmp_path):
    def upload(name, content):
        (tmp_path / name).write_bytes(content)
        tab.widget("instruction-uploads").locator("input[type=file]").set_input_files(tmp_path / name)

    tab = open_tab(server, "instructions")
    for name, content, shown in (
        ("AGENTS.md", b"# Shop\nBe brief.\n", "h3"),
        ("CLAUDE.md", b"\xff", "[role=alert]"),
    ):
        upload(name, content)
        result = tab.page.locator(shown).filter(has_text=name)
        result.first.wait_for()
        tab.settle().widget("instruction-uploads").locator("[data-testid*=DeleteBtn] button").click()
        expect(result).to_have_count(0)
