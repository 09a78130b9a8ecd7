"""However a prompt is opened, its parts add up to it, and their costs to the bill."""

import numpy as np
import pytest

import ctxviz
from ctxviz.analysis.bill import drill_down, split_bill
from ctxviz.analysis.contents import kinds_at, split
from ctxviz.model import Timeline
from ctxviz.report.charts.style import KIND_COLOURS, colour_of
from tests.analysis.sized import Run
from tests.ui.browsing import SAMPLES

READS = ("tools", "tool results", "Read")


def timelines_of(path, policy="rolling-summary", ratios=None):
    replay = ctxviz.replay(ctxviz.load(path), ctxviz.Policy.preset(policy, window=50_000, ratios=ratios))
    return [replay.recorded.threads[0].timeline, replay.threads[0].timeline]


def assert_every_part_adds_up(timelines, opened=(), whole=None, cost=None):
    """`whole` and `cost` are the opened part's, as the level above gave them."""
    parts, bill = split(timelines, opened, "slot"), split_bill(timelines[-1])
    assert parts.opened == opened
    for shown in (parts, parts.folded(2)):
        for side, timeline in enumerate(timelines):
            tokens = shown.tokens(timeline)
            assert (tokens >= 0).all() and (tokens.sum(axis=1) == timeline.prompt_tokens).all()
            assert (tokens[:, :-1].sum(axis=1) == (whole[side] if opened else timeline.prompt_tokens)).all()
            assert (shown.tokens_at(timeline, timeline.n_calls // 2) == tokens[timeline.n_calls // 2]).all()
    folded_total = sum(row.cost for row in drill_down(bill, parts, 2))
    assert folded_total == pytest.approx(cost if opened else bill.total)
    costs = parts.sums(bill.timeline, bill.per_span.total)
    for place, part in enumerate(parts.parts[:14]):
        if part.path:
            sizes = [parts.tokens(timeline)[:, place] for timeline in timelines]
            assert_every_part_adds_up(timelines, part.path, sizes, costs[place])


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("scripted-*")), ids=lambda path: path.stem)
def test_the_parts_of_a_sample_add_up(sample):
    assert_every_part_adds_up(timelines_of(sample))


@pytest.mark.parametrize(
    "name", ["claude-code/v2.1.45-compact-image.jsonl", "codex/rollout-v0.142-spark-compact.jsonl"]
)
def test_the_parts_of_a_real_log_add_up(corpus, name):
    assert_every_part_adds_up(timelines_of(corpus / name, "smart"))


def reading_run():
    run = Run().user(300).tool("Read", '{"file_path": "/a/x/index.ts"}', 900).call()
    return run.tool("Read", '{"file_path": "/a/y/index.ts"}', 4000).tool("Bash", "{}", 50).call().timeline()


def test_a_prompt_opens_on_its_kinds_in_the_order_of_their_slots():
    timeline = reading_run()
    parts = split([timeline])
    sizes = {"system text": 2000, "tool results": 4950, "tool calls": 300, "user text": 300}
    assert [part.name for part in parts.parts] == list(sizes)
    assert parts.tokens_at(timeline, 1).tolist() == [*sizes.values(), 0]
    assert {kind.name: kind.tokens for kind in kinds_at(timeline, 1)} == sizes
    assert kinds_at(timeline, 1)[0].name == "tool results"
    assert [colour_of(part) for part in parts.parts] == [KIND_COLOURS[part.kind] for part in parts.parts]


def test_files_of_one_name_are_told_apart_and_the_largest_comes_first():
    assert [part.name for part in split([reading_run()], READS).parts] == ["index.ts (y)", "index.ts (x)"]


@pytest.mark.parametrize(
    ("opened", "found"),
    [((*READS, "gone.py"), READS), (("memory", "memories"), ()), (("![](x)", "tool results", "Read"), ())],
)
def test_a_part_that_the_thread_lacks_gives_way_to_the_one_above(opened, found):
    assert split([reading_run()], opened).opened == found


def test_no_slider_changes_a_files_place_or_colour():
    path = SAMPLES / "scripted-coding-run.jsonl"
    one, other = (
        split(timelines_of(path, "fifo", each), READS) for each in ("10,0,70,10,10", "10,0,5,75,10")
    )
    assert len(one.parts) > 3 and one.parts == other.parts


def test_a_prompt_with_no_tokens_has_no_parts():
    timeline = Timeline.recorded(Run(system=0).call().thread())
    assert np.array_equal(split([timeline], READS).tokens(timeline), [[0]])
