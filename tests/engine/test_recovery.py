"""What a replay fetches again after a fault, and what it pays for that."""

import pytest

import ctxviz
from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.bill import drill_down, split_bill
from ctxviz.analysis.run import Run
from ctxviz.engine import Policy, replay_thread
from ctxviz.engine.stages import Mask, Pool, Summarise
from ctxviz.model import Form, Kind
from tests.analysis.agent_runs import Chat, prose

SOURCE = f"def settle_invoice(): {prose(1500)}"
KEEP_TWO = Policy(stages=(Mask(keep=2),))


def forgetful(**settings):
    """Call 0 reads a file, and keeping two results masks it at call 3."""
    return Chat(system=prose(2000), **settings).read("billing.py", SOURCE).work(3, 1)


def run(chat, policy=KEEP_TWO, **assumptions):
    return ctxviz.replay(chat.session(), policy, assumptions=Assumptions(**assumptions)).threads[0]


def copies(timeline):
    """(First call, first call without it) for each whole copy."""
    chosen = timeline.fetched_again & (timeline.form == Form.WHOLE)
    return list(zip(timeline.start[chosen].tolist(), timeline.end[chosen].tolist(), strict=True))


def test_a_recovery_worked_out_by_hand():
    chat = forgetful(model="claude-sonnet-4-5").use("test", {"name": "settle_invoice"})
    paid = run(chat)
    free = Run(replay_thread(paid.thread, KEEP_TWO, recovers=False), KEEP_TWO)
    [result] = [span for span in paid.thread.spans if span.block.text == SOURCE]
    prompt = paid.timeline.prompt_tokens[4]

    assert paid.faults.total.tolist() == [0, 0, 0, 0, 1, 0]
    assert paid.timeline.spans[paid.timeline.at(5)[-1]].block.text == SOURCE
    # In dollars per million tokens: 0.30 to read the cache, 3.75 to write it and 15 for output.
    fetch = 0.44 * (prompt * 0.30 + 180 * 15) / 1e6
    assert paid.cost.recovery.tolist() == pytest.approx([0, 0, 0, 0, fetch, 0])
    assert paid.totals.recovery_cost_usd == pytest.approx(fetch)
    assert paid.totals.calls == 6
    # The other results are smaller than a placeholder, so only the copy differs.
    assert paid.timeline.prompt_tokens[5] - free.timeline.prompt_tokens[5] == result.tokens
    assert paid.cost.total - free.cost.total == pytest.approx(fetch + result.tokens * 3.75 / 1e6)

    bill = split_bill(paid.timeline)
    assert bill.totals["recovery"] == pytest.approx(fetch)
    assert [bill.total, sum(row.cost for row in drill_down(bill))] == pytest.approx([paid.cost.total] * 2)


def test_without_a_cache_the_fetch_pays_for_the_whole_prompt():
    paid = run(forgetful(model="claude-sonnet-4-5").use("test", {"name": "settle_invoice"}), no_cache=True)
    fetch = 0.44 * (paid.timeline.prompt_tokens[4] * 3 + 180 * 15) / 1e6
    assert paid.totals.recovery_cost_usd == pytest.approx(fetch)


def test_the_copy_prevents_the_next_fault_until_the_policy_drops_it_too():
    edit = ("edit_file", {"path": "billing.py", "old_string": "and", "new_string": "or"})
    other = ("edit_file", {"path": "billing.py", "old_string": "def", "new_string": "async def"})
    last = ("edit_file", {"path": "billing.py", "old_string": "()", "new_string": "(day)"})
    paid = run(forgetful().use(*edit).use(*other).work(2).use(*last))
    assert paid.faults.total.nonzero()[0].tolist() == [4, 8]
    assert copies(paid.timeline) == [(5, 7), (9, 10)]


def test_a_copy_is_new_to_a_policy_that_drops_the_oldest():
    chat = forgetful().work(6, 500).use("test", {"name": "settle_invoice"}).work(8, 500)
    timeline = run(chat, Policy(window=7000, stages=(Pool("age"),))).timeline
    [(start, end)] = copies(timeline)
    older = (timeline.start <= start) & (timeline.tokens > 400) & (timeline.kind == Kind.TOOL_RESULT)
    assert start + 2 < end < timeline.n_calls
    assert timeline.end[older].max() == end


def test_nothing_is_charged_where_the_recording_fetches_the_block_itself():
    chat = Chat().use("find", {}, "billing.py").read("billing.py", SOURCE).work(8, 500)
    paid = run(chat.read("billing.py", "changed"), Policy(window=3000, stages=(Pool("age"),)))
    assert (paid.totals.fault_calls, paid.totals.recovery_cost_usd, copies(paid.timeline)) == (1, 0, [])


def test_the_users_words_are_lost():
    chat = Chat().user("The order is INV-2024-0042.").user("Go on.").work(8, 500)
    paid = run(chat.use("find", {"order": "INV-2024-0042"}), Policy(window=3000, stages=(Pool("age"),)))
    assert (paid.totals.fault_calls, paid.totals.recovery_cost_usd, copies(paid.timeline)) == (1, 0, [])


def test_a_file_that_the_model_wrote_can_be_read_back():
    chat = Chat().use("write_file", {"path": "notes.py", "content": prose(300)}).work(8, 500)
    chat.use("edit_file", {"path": "notes.py", "old_string": "lorem", "new_string": "x"})
    assert copies(run(chat, Policy(window=3000, stages=(Pool("age"),))).timeline) == [(10, 11)]


def test_a_summary_spares_some_fetches():
    chat = forgetful(model="claude-sonnet-4-5").use("test", {"name": "settle_invoice"})
    paid = run(chat, Policy(stages=(Summarise(keep_turns=0, keep_messages=4),)))
    fetch = 0.44 * 0.65 * (paid.timeline.prompt_tokens[4] * 0.30 + 180 * 15) / 1e6
    assert paid.totals.recovery_cost_usd == pytest.approx(fetch)


def test_a_recording_is_charged_nothing_for_its_faults(corpus):
    totals = ctxviz.replay(
        ctxviz.load(corpus / "claude-code/v2.1.17-compact-microcompact.jsonl"), "recorded"
    ).totals
    assert totals.evictions > 0
    assert totals.recovery_cost_usd == 0
