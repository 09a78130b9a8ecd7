"""What a compaction or an eviction forgot."""

import re

import pytest

import ctxviz
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.faults import compaction_losses, list_faults
from ctxviz.analysis.forgetting import forgotten_at, removal_behind, removal_calls, worst_removal
from ctxviz.analysis.retention import Summary
from ctxviz.model import Block, Kind, Timeline
from ctxviz.report.forgetting import forgetting_lines, what_happened
from tests.analysis.agent_runs import Chat, prose
from tests.facts.scripted import Script

TASK = "Migrate the billing tables to the new schema."
RULE = "Never delete rows from the audit ledger."
WISH = "Print the invoice totals in euros, rounded, with a thousands separator."


def told():
    script = Script(TASK).say("On it.").user(f"Thanks a lot. {RULE}").say("Noted.").user(WISH).say("Sure.")
    return script.user("yes, do it").read("/app/cart.py", "def load_cart(): ...").read("/app/tax.py", "19")


def forgotten(script, which=0):
    timeline = Timeline.recorded(script.say("Going on.").finish())
    return forgotten_at(timeline, int(removal_calls(timeline)[which]))


def fates(gone):
    return {each.said.quote: each.match.fate for each in gone.instructions}


def test_each_instruction_is_judged_and_the_gravest_loss_comes_first():
    gone = forgotten(
        told().compact("We are migrating billing tables to a new schema. Invoice totals: euros.")
    )
    assert list(fates(gone).items()) == [(RULE, "lost"), (WISH, "in part"), (TASK, "kept")]


def test_words_scattered_over_a_summary_do_not_keep_an_instruction():
    scattered = f" {' '.join(f'step{n}' for n in range(30))} ".join(RULE.split())
    assert Summary(scattered).match(RULE).fate == "lost"
    match = Summary(text := f"{scattered} Audit ledger rows are not deleted. Next").match(RULE)
    assert (match.fate, text[match.start : match.end]) == ("kept", "Audit ledger rows are not deleted")


def test_two_everyday_words_keep_nothing():
    assert Summary("We may add a test case.").match("Do nothing, but add some tests.").fate == "lost"


def test_an_opening_that_is_kept_without_its_paste_is_kept_in_part():
    paste = " ".join(f"frame{n}" for n in range(50))
    assert (
        Summary("The tree view crashes on load.").match(f"The tree view crashes:\n{paste}").fate == "in part"
    )


def test_korean_is_judged_by_its_stems():
    assert (
        Summary("사용자는 환불 금액을 원화로 표시하길 원함").match("환불은 금액이 원화로 표시되게").fate
        == "kept"
    )


def test_an_encrypted_summary_leaves_all_unknown_but_copies():
    script = told().compact("")
    script.builder.append([Block(Kind.USER, TASK)], stand_in=True)
    gone = forgotten(script)
    assert fates(gone) == {RULE: "unknown", WISH: "unknown", TASK: "verbatim"}
    assert {file.fate for file in gone.files} == {"unknown"}
    assert "is encrypted" in what_happened(gone)


def test_a_second_summary_can_lose_what_the_first_kept():
    script = told().compact(f"The user said: {RULE}").say("Working.").compact("All is well.")
    assert fates(forgotten(script, 1)) == {RULE: "lost"}


def test_files_are_named_attached_or_read_again_and_what_was_missed_is_listed():
    script = told().read("/app/a/util.py", "a").read("/app/b/util.py", "b").say("Read.")
    script.compact("We changed a/util.py and syntax.py.", Block(Kind.DOCUMENT, "b", name="/app/b/util.py"))
    gone = forgotten(script.say("Now load_cart.").read("/app/tax.py", "19"))
    assert {file.name: (file.fate, file.lost.is_read_again) for file in gone.files} == {
        "tax.py": ("not named", True),
        "cart.py": ("not named", False),
        "a/util.py": ("named", False),
        "b/util.py": ("attached again", False),
    }
    lines = forgetting_lines(gone)
    assert f"  tax.py: not in the summary, read again for call {gone.call + 3}" in lines
    assert f"  load_cart: used at call {gone.call + 1}" in lines


def test_the_worst_removal_is_the_one_that_most_calls_ran_into():
    script = (
        Script()
        .say("Yes.")
        .compact("One.")
        .read("/app/fee.py", "late_fee or base_fee")
        .say("Hm.")
        .compact("Two.")
    )
    timeline = Timeline.recorded(script.say("Fine.").say("It is late_fee.").say("Or base_fee.").finish())
    first, second = removal_calls(timeline)
    assert worst_removal(timeline) == second
    assert [removal_behind(timeline, call) for call in (0, first, second + 1)] == [None, first, second]
    assert worst_removal(Timeline.recorded(told().finish())) is None


def test_losing_several_instructions_is_worse_than_one_fault():
    script = told().compact("One.").read("/app/fee.py", "late_fee").say("Hm.").compact("Two.")
    timeline = Timeline.recorded(script.say("It is late_fee.").finish())
    assert worst_removal(timeline) == removal_calls(timeline)[0]


@pytest.mark.parametrize(("policy", "fate"), [("fifo", "lost"), ("rolling-summary", "unknown")])
def test_a_replay_is_answered_too(policy, fate):
    chat = Chat().user(RULE)
    for number in range(30):
        chat.user(f"{prose(300)} {number}")
    timeline = chat.run(policy, 4000).timeline
    answers = (fates(forgotten_at(timeline, call)) for call in removal_calls(timeline).tolist())
    assert next(found[RULE] for found in answers if RULE in found) == fate


@pytest.mark.parametrize(
    "log",
    ["claude-code/v2.1.45-compact-image.jsonl", "codex/rollout-v0.140-compact.jsonl", "pi/v1-compact.jsonl"],
)
def test_real_compactions_have_one_count(corpus, log):
    [thread, *_] = ctxviz.load(corpus / log).threads
    timeline = Timeline.recorded(thread)
    breaks = {found.call: found.explanation for found in find_breaks(timeline)}
    assert compaction_losses(thread)
    for loss in compaction_losses(thread):
        gone = forgotten_at(timeline, loss.call)
        assert len(loss.dropped) == len(gone.dropped) == timeline.evictions[loss.call]
        assert re.search(rf" {len(loss.dropped):,} blocks \({gone.tokens:,} tokens", breaks[loss.call])
        assert gone.faults == [fault for fault in list_faults(timeline) if fault.removed_at == loss.call]
        assert len(loss.rereads) == sum(file.lost.is_read_again for file in gone.files)
        assert gone.instructions and gone.files
