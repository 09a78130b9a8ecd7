"""What a reload or a link restores, and what the URL must not hold."""

import base64
import zlib
from datetime import date
from urllib.parse import unquote

import pytest
from streamlit.testing.v1 import AppTest

from ctxviz import Policy, stages
from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.ui import catalog, link
from ctxviz.ui.state import State
from tests.store.logs import add, transcript
from tests.ui.browsing import ROOT

SECRET = "Never rename the walrus table."


def opened(parameters=(), state=None, section=None):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    app.query_params.update(parameters)
    if state:
        app.session_state["state"] = state
    if section:
        app.session_state[f"section-{section}"] = True
    assert [(error.message, error.stack_trace) for error in app.run().exception] == []
    return app


def reloaded(state):
    opened(state=state)
    return opened(state.url).session_state["state"]


def with_reminder(**settings):
    policy = Policy("mine", stages=[stages.Mask(), stages.Sandwich(SECRET), stages.Evict()])
    return State(policy=policy, phrases=("walrus",), **settings)


def test_a_reload_restores_all_that_was_set():
    assumptions = Assumptions((Price(0.075, 0.3, 0.01875, model="gpt-4o"),), 3600, "claude-opus-5")
    settings = {
        "session": "scripted-subagents",
        "thread": 1,
        "call": 2,
        "block": 3,
        "view": "Positions",
        "tracked_blocks": (0, 2),
        "assumptions": assumptions,
        "compared": (),
        "tune_against": "policy",
        "fault_percent": 7.5,
        "side": "Recorded",
        "across": "Advice",
        "changed_on": date(2026, 6, 2),
        "before_trial": Policy.preset("fifo"),
    }
    before = with_reminder(**settings)
    after = reloaded(before)
    assert {name: getattr(after, name) for name in settings} == settings
    assert (after.policy, after.phrases, after.url) == (before.policy, before.phrases, before.url)


def test_a_link_with_a_policy_opens_on_its_replay():
    assert any(each.value.endswith(", replayed") for each in opened({"policy": "fifo"}).subheader)


def test_the_url_holds_no_text_and_a_deleted_sessions_does_not_come_back():
    key = add(catalog.store(), transcript(3, "s1", SECRET), "log.jsonl").id
    state = with_reminder(session=key, quoting_stages={key: [stages.Sandwich(SECRET)]})
    assert reloaded(state).policy == state.policy
    assert "walrus" not in f"{state.url} {zlib.decompress(base64.urlsafe_b64decode(state.url['policy'][1:]))}"

    catalog.delete(key)
    after = opened(state.url).session_state["state"]
    assert (after.phrases, after.policy.stages) == ((), (stages.Mask(), stages.Evict()))
    assert state.url_token not in link._held
    assert "no longer kept" in str([error.value for error in opened(state.url | {"session": ""}).error])


@pytest.mark.parametrize(
    ("parameter", "text", "reason"),
    [
        ("policy", "nope", "the presets are"),
        ("policy", "~!", "cut off or damaged"),
        ("policy", link._policy_parameters(Policy("mine"))["policy"][:21], "cut off or damaged"),
        ("window", "lots", "a whole number of tokens"),
        ("window", "-5", "a whole number of tokens"),
        ("ratios", "1,2", "five percentages"),
        ("call", "x", "'x' is not valid"),
        ("tracked", "[-1]", "is not valid"),
        ("fault-limit", "300", "is not valid"),
        ("assume", '{"prices":[{"input":-1,"output":1}]}', "is not valid"),
    ],
)
def test_a_bad_part_of_a_link_is_named_and_the_rest_holds(parameter, text, reason):
    app = opened({"session": "scripted-korean-chat", "policy": "fifo", "view": "Export", parameter: text})
    [error] = app.error
    assert f"Ignored the link's {parameter}: " in error.value and reason in error.value
    state = app.session_state["state"]
    assert state.view == "Export" and (state.policy.name == "fifo") == (parameter != "policy")


def test_forward_counts_although_it_interrupts_the_redraw_for_back():
    def page():
        import streamlit as st

        from ctxviz.ui.link import follow_url, mirror_in_url
        from ctxviz.ui.state import current_state

        follow_url(state := current_state())
        if state.view != "Cache":  # This one's redraw never ends.
            mirror_in_url(state)
        st.text(state.view)

    app = AppTest.from_function(page, default_timeout=60)
    for view in ("Positions", "Cache", "Positions"):
        app.query_params["view"] = view
        assert app.run().text[0].value == view


def test_a_link_may_name_what_the_session_lacks():
    beyond = {"thread": "9", "call": "999", "block": "99999", "tracked": "[0,99999]", "follow": "true"}
    app = opened({"session": "scripted-korean-chat", "view": "Positions"} | beyond)
    assert not app.error and app.session_state["state"].tracked_blocks == (0,)


@pytest.mark.parametrize(
    ("model", "lifetimes"),
    [
        ("", ["5 minutes", "1 hour"]),
        ("gpt-5.6", ["30 minutes"]),
        ("gpt-5-mini", ["10 minutes", "24 hours"]),
        ("gemini-2.5-pro", []),
    ],
)
def test_the_lifetimes_offered_are_those_that_the_provider_sells(model, lifetimes):
    app = opened({"view": "Export", "assume": f'{{"model":"{model}"}}'}, section="prices")
    assert app.selectbox("lifetime").options == ["as recorded", *lifetimes]


def test_what_was_typed_survives_a_reload_of_either_page(open_tab, server):
    tab = open_tab(server, "?view=Positions").type("phrases", "rates.toml")
    tab.page.keyboard.press("Escape")
    tab.page.get_by_text("Prices and what-ifs", exact=True).click()
    tab.settle().type("price-input", "0.075").type("price-output", "0.3").choose("lifetime", "1 hour")
    tab.click("Sessions", "link").page.reload()
    assert "rates.toml" not in unquote(tab.settle().page.url)
    tab.click("Profile", "link").page.reload()
    tab.settle().page.get_by_text("Prices and what-ifs", exact=True).click()
    assert tab.settle().widget("price-input").locator("input").input_value() == "0.075"
    assert tab.widget("lifetime").get_by_role("combobox").input_value() == "1 hour"
    assert "rates.toml" in tab.widget("phrases").inner_text()
