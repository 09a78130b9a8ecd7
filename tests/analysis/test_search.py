"""Finding text, and following it."""

import pytest

from ctxviz.analysis.search import place_of, search
from ctxviz.model import Session, Timeline
from ctxviz.report.search import block_story, hits_table, phrase_story
from tests.analysis.agent_runs import Chat, prose, with_subagents
from tests.facts.scripted import Script


@pytest.fixture
def thread():
    script = Script().read("/app/cart.py", "def load_cart(a.*b): ...").say("Seen.").compact("We read a file.")
    return script.say("Hm.").say("Call load_cart.").finish()


def test_a_search_is_literal_ignores_case_and_finds_the_last_reply(thread):
    session = Session((thread,))
    assert [(hit.call, hit.source >= 0) for hit in search(session, "LOAD_cart")] == [(1, True), (3, False)]
    assert len(search(session, "a.*b")) == 1
    assert search(session, "l.ad") == []


def test_every_thread_is_searched():
    session = with_subagents(2)
    assert [hit.thread.name for hit in search(session, "ledger.csv")] == ["agent 0", "agent 1"]


def test_a_hit_says_when_it_entered_left_and_was_needed(thread):
    recorded, hits = Timeline.recorded(thread), search(Session((thread,)), "load_cart")
    table = hits_table(hits, "load_cart", ["Recorded"], lambda _: [recorded], {})
    assert table.row(hits[0]) == (
        *("def load_cart(a.*b): ...", "Read /app/cart.py"),
        *(2, "4", "3: compacted by the agent"),
    )
    assert block_story(recorded, hits[0].source).endswith("(compacted by the agent); missed at call 4")
    assert phrase_story(recorded, "load_cart") == (
        "in the prompt at call 2; written by the model at call 4; **missing at call 4**"
    )


def test_a_placeholder_does_not_hold_the_text():
    chat = Chat().read("rates.toml", f"peak_rate {prose(900)}").work(12, tokens=900)
    assert phrase_story(chat.run().timeline, "peak_rate") == "in the prompt at calls 2–14"
    assert phrase_story(chat.run("fifo", 10_000).timeline, "peak_rate") == "in the prompt at calls 2–3"


@pytest.mark.parametrize(
    ("text", "phrase", "match"), [("Große Straße 5", "STRASSE", "Straße"), ("İİ Kart", "kart", "Kart")]
)
def test_a_match_is_placed_though_case_folding_changes_lengths(text, phrase, match):
    assert text[slice(*place_of(phrase, text))] == match
