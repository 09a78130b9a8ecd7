import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ctxviz
from tests.gate.runs import KEY, RULES, calls, with_clock, write

MANUAL = (Path(__file__).parents[2] / "docs/ci.md").read_text()
LONGER = f"{RULES}\nAlways quote the tariff, with api_key={KEY} and {'much more text, ' * 200}"


def failed(verdict):
    return {judgement.name for judgement in verdict.limits if judgement.status == "fail"}


@pytest.fixture(params=["log", "json"])
def saved(request, run, tmp_path):
    """Makes either kind of baseline from logs."""

    def baseline(path):
        if request.param == "log":
            return path
        (tmp_path / "baseline.json").write_text(run("check", path, "--json")[1], encoding="utf-16")
        return tmp_path / "baseline.json"

    return baseline


@pytest.mark.parametrize(
    ("change", "failures", "tolerated"),
    [
        ({}, set(), {}),
        ({"output": 60}, set(), {}),
        ({"output": 400}, {"cost-per-call"}, {"cost_tolerance": 1}),
        (
            {"system": LONGER},
            {"cost-per-call", "prefix-tokens"},
            {"cost_tolerance": 1, "prefix_tolerance": 1},
        ),
        ({"is_cached": False}, {"cost-per-call", "hit-rate"}, {"cost_tolerance": 1, "hit_rate_tolerance": 1}),
        (
            {"system": with_clock},
            {"cost-per-call", "hit-rate", "new-break-causes"},
            {"cost_tolerance": 1, "hit_rate_tolerance": 1, "allow_causes": ["system_changed"]},
        ),
    ],
)
def test_each_regression_fails_until_it_is_tolerated(tmp_path, saved, change, failures, tolerated):
    baseline, log = saved(write(tmp_path / "old.jsonl")), write(tmp_path / "new.jsonl", **change)
    assert failed(ctxviz.check(log, baseline=baseline)) == failures
    assert ctxviz.check(log, baseline=baseline, **tolerated)
    assert ctxviz.check(tmp_path / "old.jsonl", baseline=saved(log))


@pytest.mark.parametrize("flags", [(), ("--json",)])
@pytest.mark.parametrize(
    ("system", "text"), [(with_clock, "Now: 2026-03-02T09:00:0"), (LONGER, "the tariff")]
)
def test_the_text_that_changed_is_shown_masked(run, tmp_path, system, text, flags):
    old, new = write(tmp_path / "old.jsonl"), write(tmp_path / "new.jsonl", system=system)
    code, out, _ = run("check", new, "--baseline", old, *flags)
    for shown in (out, str(ctxviz.check(new, baseline=old))):
        assert code == 1 and text in shown and "[masked]" in shown and "Zq7" not in shown


def test_a_new_tool_is_named(tmp_path, saved):
    tool = {"type": "function", "function": {"name": "search_web", "description": "Finds it. " * 400}}
    records = list(calls())
    for record in records:
        record["request"]["tools"] = [tool]
        record["response"]["usage"]["prompt_tokens"] += 1200
    verdict = ctxviz.check(
        write(tmp_path / "new.jsonl", records), baseline=saved(write(tmp_path / "old.jsonl"))
    )
    assert "search_web tool definition: new, with" in str(verdict)


def test_sessions_pair_by_name_and_then_by_first_request(run, tmp_path, saved):
    for name, task in {"old/same": "A", "old/x1": "B", "old/x2": "C", "new/same": "B", "new/y1": "C"}.items():
        write(tmp_path / f"{name}.jsonl", task=task)
    baseline, new = saved(tmp_path / "old"), tmp_path / "new"
    code, _, err = run("check", new, "--baseline", baseline)
    assert code == 2 and "x1.jsonl: in the baseline, but not in this run" in err
    assert run("check", new / "y1.jsonl", "--baseline", baseline)[0] == 0

    write(new / "y2.jsonl", task="B")
    verdict = ctxviz.check(new, baseline=baseline)
    assert verdict and [each.paired_with for each in verdict.sessions] == [
        "same.jsonl",
        "x2.jsonl",
        "x1.jsonl",
    ]

    write(new / "y3.jsonl", task="D")
    code, out, err = run("check", new, "--baseline", baseline)
    assert code == 2 and "y3.jsonl" in out and "y3.jsonl: no session of the baseline" in err
    assert run("check", new, "--baseline", baseline, "--allow-gaps")[0] == 0


def test_a_damaged_baseline_neither_passes_nor_fails_a_run(run, tmp_path, saved):
    baseline = saved(write(tmp_path / "old.jsonl", line_3='{"request": '))
    for settings in ({}, {"system": with_clock}):
        code, _, err = run("check", write(tmp_path / "new.jsonl", **settings), "--baseline", baseline)
        assert code == 2 and "in the baseline, old.jsonl: line 3" in err


def test_a_reported_hit_rate_is_not_compared_with_a_modelled_one(tmp_path):
    records = list(calls())
    for record in records:
        del record["response"]["usage"]
    without = write(tmp_path / "without.jsonl", records)
    assert ctxviz.check(without, baseline=without)
    verdict = ctxviz.check(without, baseline=write(tmp_path / "with.jsonl"), cost_tolerance=1)
    assert verdict.status == "unknown" and "the baseline's reported" in str(verdict)


def test_a_baseline_that_cannot_be_compared_is_refused(run, tmp_path):
    log, path = write(tmp_path / "run.jsonl"), tmp_path / "saved.json"
    good = json.loads(run("check", log, "--json")[1])
    for text, message in [
        (run("report", log, "--json")[1], "a report is no baseline"),
        (run("check", log, "--json", "--price", "gpt-4o=1,2")[1], "other prices"),
        (json.dumps(good | {"ctxviz_check": 99}), "newer ctxviz"),
        (json.dumps(good | {"sessions": [{}]}), "damaged baseline"),
        (json.dumps(good)[:300], "saved.json: line 1"),
    ]:
        path.write_text(text)
        code, _, err = run("check", log, "--baseline", path)
        assert code == 2 and message in err


def test_real_logs_pass_against_themselves(corpus, saved):
    logs = corpus / "claude-code"
    assert ctxviz.check(logs, baseline=saved(logs)).passed


def test_the_manuals_workflow_stops_a_clock_in_the_system_prompt(tmp_path):
    [step] = re.findall(r"- run: (ctxviz check .*)", MANUAL)
    [renewal] = re.findall(r"^ctxviz check .* > .*", MANUAL, re.MULTILINE)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def status(command, **settings):
        write(tmp_path / "logs/refund.jsonl", **settings)
        return subprocess.run(command, shell=True, cwd=tmp_path, env=env).returncode

    assert [status(renewal), status(step), status(step, system=with_clock)] == [0, 0, 1]


def test_the_manuals_test_fails_in_pytest_at_its_own_line(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "test_agent.py").write_text(code)
    write(tmp_path / "logs/run.jsonl")
    write(tmp_path / "run.jsonl", system=with_clock)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_agent.py"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "run.jsonl: new-break-causes is 1" in out and "checking.py" not in out
