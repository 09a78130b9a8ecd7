import pytest

import ctxviz
from ctxviz import Policy, PolicyError, Ratios, Rule, stages

FORMAT_1 = """
format = 1
name = "mine"
window = 64000
pin_task = false

[ratios]
system = 10
memory = 10
tools = 30
history = 30
output = 20

[[stages]]
type = "shrink"
max_tokens = 2000

[[stages]]
type = "evict"
by = "priority"
slots = ["tools", "history"]
low = 0.6

[[rules]]
tool = "lookup_*"
slot = "memory"
priority = 7
"""


@pytest.mark.parametrize("data", [FORMAT_1.encode(), FORMAT_1.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_of_format_1_opens(tmp_path, data):
    (tmp_path / "p.toml").write_bytes(data)
    assert Policy.load(tmp_path / "p.toml") == Policy(
        "mine",
        64_000,
        pin_task=False,
        ratios=Ratios(10, 10, 30, 30, 20),
        stages=(stages.Shrink(2000), stages.Evict("priority", ("tools", "history"), low=0.6)),
        rules=(Rule(tool="lookup_*", slot="memory", priority=7),),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "line 1|end of document"),
        ("", "it is empty"),
        ("# To do", "it is empty"),
        ("format = 2", "newer ctxviz"),
        ("windw = 5", "no setting 'windw'"),
        ("window = 0", "window must be"),
        ("ratios = [1, 2, 3, 4, 5]", "add up to 100"),
        ('[[stages]]\ntype = "evicts"', "stage 1 needs a type from: .*evict"),
        ('[[stages]]\ntype = "evict"\nlo = 1', "no setting 'lo'; its settings are .*low"),
        ('[[stages]]\ntype = "evict"\nlow = 70', r"<= 1.0 - at `stages\[0\].low`"),
        ('[[rules]]\npattern = "("', "pattern"),
        ('[[rules]]\nslot = "memory"', "needs a kind"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(PolicyError, match=f"p.toml: .*({message})"):
        Policy.load(tmp_path / "p.toml")


def test_stages_made_in_code_are_checked_too():
    with pytest.raises(PolicyError, match="evict, low"):
        stages.Evict(low=70)


@pytest.mark.parametrize("kind", [stages.Evict, stages.Pool, stages.Smart])
def test_a_low_mark_above_the_high_one_is_refused_unless_it_was_left_alone(kind):
    with pytest.raises(PolicyError, match=r"low mark \(0.9\) cannot be above the high mark \(0.5\)"):
        kind(high=0.5, low=0.9)
    assert kind(high=0.5) == kind(high=0.5, low=0.5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"slot": "output"},
        {"priority": float("nan")},
        {"priority": "high"},
        {"pinned": "no"},
        {"pinned": True, "pattern": "a{99999999999}"},
    ],
)
def test_a_rule_that_could_not_work_is_refused(settings):
    with pytest.raises(PolicyError):
        Rule(tool="run", **settings)


def test_a_file_of_an_earlier_release_keeps_its_meaning():
    text = """stages = [{type = "evict", high = 0.5, low = 0.9}, {type = "smart", high = 0.8, low = 1.0}]
    rules = [{tool = "a"}, {tool = "b", pinned = false}, {tool = "c", priority = nan}]"""
    with pytest.warns(UserWarning, match="policy: (stage 1|rule 1|rule 3)") as notes:
        policy = Policy.from_toml(text)
    assert policy.stages == (stages.Evict(high=0.5, low=0.5), stages.Smart(high=0.8, low=0.8))
    assert policy.rules == (Rule(tool="b", pinned=False),) and len(notes) == 4


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(PolicyError, match="batched"):
        Policy.find("bached")


def test_a_new_stage_goes_ahead_of_eviction():
    policy = Policy.preset("fifo").with_stage(stages.Shrink()).with_stage(stages.Lend())
    assert [stage.stage_name() for stage in policy.stages] == ["shrink", "lend", "evict"]


class OwnMask(stages.Mask, frozen=True):
    pass


@pytest.mark.parametrize("stage", [OwnMask(), stages.Mask, "mask", object()])
def test_a_stage_that_could_not_be_saved_is_refused(stage):
    with pytest.raises(PolicyError, match="not one of ctxviz's stages"):
        Policy(stages=[stage])
    with pytest.raises(PolicyError, match="not one of ctxviz's stages"):
        Policy.preset("batched").with_stage(stage)


@pytest.mark.parametrize(
    "kind", [Policy, ctxviz.Ratios, ctxviz.Rule, ctxviz.Assumptions, ctxviz.Price, *stages.STAGES.values()]
)
def test_a_docstring_has_one_line_and_then_every_setting(kind):
    summary, _, settings = kind.__doc__.partition("\n")
    assert summary.endswith(".")
    assert [name for name in kind.__struct_fields__ if name not in settings] == []
