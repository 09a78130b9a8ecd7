"""With gpt-4o a message of n words is n + 4 tokens, and the first call's first block has 3 more."""

import pytest

from ctxviz.model import NEVER, Block, CallDraft, Kind, Reason, Slot, Timeline, Usage
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.tokens import Sizer
from tests.records import with_exits


def text(tokens, kind=Kind.USER, role="user"):
    return Block(kind, " word" * (tokens - 4), role)


def result(tokens):
    return Block(Kind.TOOL_RESULT, " line" * tokens, "tool")


def thinking():
    return Block(Kind.THINKING, role="assistant", opaque="signature")


class Log(ThreadBuilder):
    def step(self, blocks, prompt=None, reply=(), **usage):
        self.append(blocks)
        self.call(CallDraft("gpt-4o", usage=prompt and Usage(prompt, **usage), reply=list(reply)))
        self.append(reply)

    def measured(self):
        self.record = Sizer(self.finish()).thread()
        return with_exits(self.record)

    def unlogged(self):
        """The span that sizing added last."""
        return [span for span in self.measured() if span.block.kind is Kind.UNLOGGED][-1]

    def prompt(self, call):
        spans = [self.record.spans[index] for index in Timeline.recorded(self.record).at(call)]
        return [(span.block.kind.label, span.tokens) for span in spans]


@pytest.fixture
def log():
    """A first call of 5,000 unlogged tokens and a task of 100."""
    log = Log()
    log.step([text(97)], 5100)
    return log


@pytest.mark.parametrize(("stop_reason", "sizes"), [("tool_calls", [12, 488]), ("", [19, 481])])
def test_a_finished_replys_output_sets_it_apart_from_its_results(log, stop_reason, sizes):
    log.step([text(20)], 5120, [Block(Kind.TOOL_CALL, " word" * 13, "assistant")], output=12)
    log.thread.calls[-1].stop_reason = stop_reason
    log.step([result(500)], 5620)
    assert [span.tokens for span in log.measured()[-4:] if span.start == 2] == sizes


def test_short_hidden_thinking_is_sized_by_the_output(log):
    log.step([text(20)], 5120, [thinking(), text(10, Kind.ASSISTANT, "assistant")], output=40)
    log.step([result(2000)], 5120 + 40 + 2270)
    assert [span.tokens for span in log.measured() if span.block.kind is Kind.THINKING] == [30]


def test_the_first_gap_is_the_unlogged_prefix(log):
    assert log.unlogged().slot is Slot.SYSTEM
    assert log.prompt(0) == [("unlogged", 5000), ("user", 100)]


def test_a_small_gap_is_shared_among_the_new_blocks(log):
    log.step([text(100), text(300)], 5540)
    log.measured()
    assert log.prompt(1) == [("unlogged", 5000), ("user", 100), ("user", 110), ("user", 330)]


def test_a_large_gap_is_history_that_leaves_with_its_host(log):
    host = text(50)
    log.step([host], 6150)
    log.remove(lambda block: block is host, Reason.REWOUND)
    log.step([text(20)], 5120)
    added = log.unlogged()
    assert log.prompt(1)[-2:] == [("user", 50), ("unlogged", 1000)]
    assert (added.slot, added.end, added.reason) == (Slot.HISTORY, 2, Reason.REWOUND)
    assert added.message == next(span.message for span in log.record.spans if span.block is host)


@pytest.mark.parametrize(
    ("cache_read", "expected"),
    [
        (3000, [("unlogged", 3000), ("unlogged", 1000), ("unlogged", 2000), ("user", 100), ("user", 50)]),
        (5100, [("unlogged", 5000), ("user", 100), ("user", 50), ("unlogged", 1000)]),
    ],
)
def test_loaded_tools_stand_where_the_cache_read_ended(log, cache_read, expected):
    log.event("tools_loaded")
    log.step([text(50)], 6150, cache_read=cache_read)
    log.measured()
    assert log.prompt(1) == expected


def test_a_gap_at_a_compaction_is_a_stand_in(log):
    log.set_body([[text(200, Kind.SUMMARY)]], Reason.COMPACTED)
    log.step([], 8200)
    added = log.unlogged()
    assert (added.tokens, added.stand_in, added.slot) == (3000, True, Slot.HISTORY)


def test_an_encrypted_summary_takes_the_gap(log):
    log.set_body([[Block(Kind.SUMMARY, opaque="cipher")]], Reason.COMPACTED)
    log.step([text(20)], 7520)
    log.measured()
    assert log.prompt(1) == [("unlogged", 5000), ("summary", 2500), ("user", 20)]


@pytest.mark.parametrize("usage", [{"output": 730}, {"output": 999, "reasoning": 700}, {"output": 2}])
def test_hidden_thinking_is_sized_from_the_output_or_else_the_gap(log, usage):
    log.step([text(10)], 5110, reply=[thinking(), text(30, Kind.ASSISTANT, "assistant")], **usage)
    log.step([text(60)], 5900)
    log.measured()
    assert log.prompt(2)[-3:] == [("thinking", 700), ("assistant", 30), ("user", 60)]


def test_thinking_of_unknown_size_does_not_explain_a_huge_gap(log):
    log.step([thinking(), text(60)], 25_260)
    log.measured()
    assert log.prompt(1)[-3:] == [("thinking", 100), ("user", 60), ("unlogged", 20_000)]


def test_thinking_that_was_not_sent_back_has_no_size(log):
    log.step([text(10)], 5110, reply=[thinking()], reasoning=700)
    log.step([text(60)], 5170)
    log.measured()
    assert log.prompt(2)[-2:] == [("thinking", 0), ("user", 60)]


def test_a_result_that_was_cut_before_sending_shrinks(log):
    log.step([text(40, Kind.ASSISTANT, "assistant"), result(9000)], 6140, cache_read=5100)
    log.measured()
    assert log.prompt(1)[-2:] == [("assistant", 40), ("tool_result", 1000)]


def test_a_drop_takes_the_oldest_results_that_the_cache_did_not_serve(log):
    for prompt in (6100, 7100, 8100):
        log.step([result(1000)], prompt)
    log.step([text(20)], 6820, cache_read=6100)
    spans = log.measured()
    assert log.prompt(4)[2:] == [("tool_result", 1000), ("tool_result", 700), ("user", 20)]
    assert [span.reason for span in spans[2:5]] == [Reason.STAYS, *[Reason.UNEXPLAINED_DROP] * 2]
    rest = spans[-1]
    assert (rest.replaces, rest.block, rest.order, rest.end) == (4, spans[4].block, spans[4].order, NEVER)


def test_a_drop_in_the_prefix_spares_its_cached_part(log):
    log.event("harness_change")
    log.step([text(20)], 4620, cache_read=3000)
    spans = log.measured()
    assert log.prompt(1) == [("unlogged", 3000), ("unlogged", 1500), ("user", 100), ("user", 20)]
    assert (spans[1].block.kind, spans[1].end) == (Kind.UNLOGGED, NEVER)


def test_only_the_last_call_has_usage():
    log = Log()
    log.step([text(97)])
    log.step([text(50)], 2150)
    log.measured()
    assert log.prompt(0) == [("unlogged", 2000), ("user", 100)]


def test_a_call_without_usage_is_settled_by_the_next_report(log):
    log.step([text(100)])
    log.step([text(100)], 5320)
    log.measured()
    assert log.prompt(1)[-1] == ("user", 110)


def test_a_slightly_edited_block_keeps_its_correction():
    log = Log()
    for clock, prompt in (("1", 1111), ("2", 1131)):
        log.set_prefix([Block(Kind.SYSTEM, clock + " word" * 992, "system")])
        log.step([text(10 * int(clock))], prompt)
    log.measured()
    assert log.prompt(1) == [("system", 1100), ("user", 11), ("user", 20)]


def test_a_drop_that_comes_with_an_eviction_is_part_of_it(log):
    masked = result(1000)
    log.step([result(3000), masked], 9100)
    log.remove(lambda block: block is masked, Reason.MASKED)
    log.step([text(20)], 6120)
    spans = log.measured()
    assert [span.reason for span in spans if span.end == 2] == [Reason.MASKED] * 2
    assert [span.stand_in for span in spans if span.replaces >= 0] == [True]


@pytest.mark.parametrize(("growth", "note"), [(600, 100), (500, 0)])
def test_a_predicted_note_stays_only_if_the_report_has_room_for_it(log, growth, note):
    log.step([text(500), Block(Kind.UNLOGGED, opaque="note", stated_tokens=100)], 5100 + growth)
    log.measured()
    assert log.prompt(1)[-2:] == [("user", 500), ("unlogged", note)]
