import ctxviz
from ctxviz.report.charts.frontier import Group, Point, frontier_figure, label_sides
from tests.ui.browsing import SAMPLES


def test_a_lone_label_stands_above_its_point():
    assert label_sides([Point(0, 0, "fifo"), Point(300, 0, "smart")]) == ["top center"] * 2


def test_a_label_avoids_a_neighbouring_point_and_its_label():
    points = [Point(0, 0, "fifo"), Point(0, 12, ""), Point(3, 0, "smart")]
    assert label_sides(points)[::2] == ["bottom center", "top right"]


def test_policies_in_one_place_share_a_label_and_no_axis_counts_below_zero():
    totals = ctxviz.replay(ctxviz.load(SAMPLES / "scripted-support-bot.jsonl"), "keep-all").totals
    points = [(name, totals) for name in ("fifo", "batched", "smart")]
    spec = frontier_figure([Group("can run", points, "#000000", is_labelled=True)])
    assert spec["data"][0]["texttemplate"] == ["fifo and 2 more", " ", " "]
    assert spec["layout"]["xaxis"]["range"][0] == 0 and spec["layout"]["yaxis"]["range"][0] > -1
