"""Finding out what a compaction forgot, and searching for it."""

import json

from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

import ctxviz
from ctxviz.engine import Policy
from ctxviz.model import Block, Kind, Reason, Session, Timeline
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.state import State
from tests.analysis.agent_runs import Chat, prose
from tests.facts.scripted import Script
from tests.ui.browsing import ROOT
from tests.ui.test_dashboard import click_row

RULE = "Never delete rows from the ![audit](http://bait.invalid/a.png) ledger."
LAPTOP = {"width": 1280, "height": 800}


def compacted_log():
    """A Claude Code log with two compactions. The second loses a rule, and a name that is needed later."""
    records = []

    def add(kind, content, **fields):
        number = len(records)
        message = {"role": kind, "content": content}
        if kind == "assistant":
            message |= {"id": f"msg_{number}", "model": "claude-sonnet-4-5"}
        place = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None, "sessionId": "s"}
        records.append(place | {"type": kind, "message": message} | fields)

    def compact(summary):
        add("system", "", subtype="compact_boundary", parentUuid=None, compactMetadata={"trigger": "auto"})
        add("user", summary, isCompactSummary=True)

    def say(text):
        add("assistant", [{"type": "text", "text": text}])

    add("user", "Migrate the billing tables to the new schema.")
    say("On it.")
    compact("We are migrating the billing tables to a new schema.")
    add("user", RULE)
    add(
        "assistant", [{"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "/app/fees.py"}}]
    )
    code = "pass\n" * 10_000 + "<b>late_fee_rate</b> = 3\n"
    add("user", [{"type": "tool_result", "tool_use_id": "t", "content": code}])
    say("I have read it.")
    compact("The billing tables are half migrated to the new schema.")
    say("I will raise late_fee_rate.")
    return "\n".join(map(json.dumps, records))


def close_drawer(tab):
    tab.page.get_by_role("dialog").get_by_role("button", name="Close").click()
    return tab.settle()


def test_what_it_forgot_is_in_sight_opens_and_can_be_searched(open_tab, server, tmp_path):
    (tmp_path / "fees.jsonl").write_text(compacted_log())
    tab = open_tab(server, "?view=Evictions&policy=recorded", LAPTOP).upload(tmp_path / "fees.jsonl")
    page, drawer = tab.page, tab.page.get_by_role("dialog")
    assert "What the compaction at call 4 forgot" in tab.text()
    expect(tab.widget("lost-instructions-0")).to_contain_text(f"not kept “{RULE}”")
    expect(tab.widget("lost-files-0")).to_contain_text("fees.py not in the summary")
    expect(tab.widget("needed-later-0")).to_be_in_viewport(ratio=1)

    tab.click("late_fee_rate used at call 4")
    expect(drawer.locator("mark")).to_have_text("late_fee_rate")
    expect(drawer.locator("mark")).to_be_in_viewport()
    assert "What the compaction at call 2 forgot" in close_drawer(tab).click("Earlier").text()

    tab.view("Search").type("query", "<B>LATE_fee")
    assert "Recorded: in the prompt at call 3." in tab.text()
    tab.view("Slots").view("Search").open("?" + page.url.partition("?")[2])
    expect(tab.widget("query").locator("input")).to_have_value("<B>LATE_fee")
    for _ in range(2):
        click_row(tab, "hits", 0)
        expect(drawer.locator("mark")).to_have_text("<b>late_fee")
        expect(drawer.locator("mark")).to_be_in_viewport()
        expect(drawer).to_contain_text("entered at call 3, left at call 4 (compacted by the agent)")
        close_drawer(tab)
    assert "Call 3 of 4" in click_row(tab, "hits", 0).click("Show call 3").text()


def drawn(session, **chosen):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    app.session_state["state"] = State(UNSTORED, kept={UNSTORED: session}, **chosen)
    assert not app.run().exception
    return app


def test_an_evicted_result_opens_as_its_text():
    session = Chat().read("rates.toml", text := prose(900, "peak_rate")).work(12, tokens=900).session()
    source = next(span.source for span in session.threads[0].spans if span.block.text == text)
    app = drawn(session, policy=Policy.preset("fifo", window=10_000), side="Replayed", call=4, block=source)
    assert app.code[0].value == text
    assert "peak_rate" not in app.toggle("stand-in-inspected").set_value(True).run().code[0].value


def test_so_does_one_that_the_agent_masked():
    script = Script().read("rates.toml", "peak_rate = 3").say("Seen.")
    cleared = Block(Kind.TOOL_RESULT, "[cleared]", "tool", tool_id="t0")
    script.builder.rewrite(lambda block: cleared if block.role == "tool" else block, Reason.MASKED)
    thread = script.say("Done.").finish()
    [mask] = Timeline.recorded(thread).where(Timeline.recorded(thread).replaces >= 0)
    app = drawn(Session((thread,)), policy=Policy.preset("recorded"), call=2, block=mask.source)
    assert app.code[0].value == "peak_rate = 3"


def test_the_inspector_counts_a_compactions_blocks_as_the_evictions_do():
    thread = (
        Script().read("a.py", "a").say("Seen.").read("b.py", "b").compact("Two files.").say("Hm.").finish()
    )
    app = drawn(Session((thread,)), policy=Policy.preset("recorded"), view="Evictions", call=3)
    text = " ".join(each.value for each in app.markdown)
    assert "6 blocks went" in text and "in 6 evicted blocks" in text and "Blocks evicted **6**" in text


def test_reminders_are_whole_add_up_and_do_what_their_preview_said():
    rules = [f"Never touch {prose(250, word)} table." for word in ("ledger", "payroll")]
    chat = Chat().work(6, tokens=900).user(rules[0][:500]).user(rules[1][:450]).work(12, tokens=900)
    app = drawn(chat.session(), view="Positions", phrases=(rules[0],))
    for said in ("Prohibition: Never touch payroll", "“Never touch ledger"):
        app.session_state["reminder"] = True
        choice = app.run().selectbox("reminded")
        choice.select(next(option for option in choice.options if said in option))
        app.session_state["reminder"] = True
        [preview] = (each.value for each in app.run().markdown if each.value.startswith("With it: "))
        app.session_state["reminder"] = True
        next(button for button in app.button if button.label.startswith("Add this")).click().run()
        assert f"**With sandwich added:** {preview[9:]}" in [each.value for each in app.markdown]
    timeline = ctxviz.replay(chat.session(), app.session_state["state"].policy).threads[0].timeline
    ending = [timeline.spans[index].block.text for index in timeline.at(timeline.n_calls - 1)[-2:]]
    assert ending == [f"<reminder>{text.strip()}</reminder>" for text in (rules[1][:450], rules[0])]
