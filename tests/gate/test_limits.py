import json
import subprocess
import sys

import pytest

import ctxviz
from tests.gate.runs import calls, write

DAMAGED = '{"request": {"model": "gpt-4o", "mess'


def test_a_bad_session_cannot_hide_among_good_ones(run, tmp_path):
    for number in range(9):
        write(tmp_path / f"good-{number}.jsonl", task=f"Task {number}")
    write(tmp_path / "bad.jsonl", is_cached=False)
    code, out, _ = run("check", tmp_path, "--min-hit-rate", 0.6)
    assert code == 1 and "Failed, 1 of 10 sessions: bad.jsonl" in out and "good-" not in out
    result = json.loads(run("check", tmp_path, "--min-hit-rate", 0.6, "--json")[1])
    assert [row["session"] for row in result["limits"] if row["status"] == "fail"] == ["bad.jsonl"]


def test_a_cost_limit_is_for_each_session(run, tmp_path):
    logs = [write(tmp_path / f"{number}.jsonl") for number in range(3)]
    cost = ctxviz.replay(ctxviz.load(logs[0]), "recorded").totals.billed_cost_usd
    assert run("check", *logs, "--max-cost", cost)[0] == 0
    assert run("check", *logs, "--max-cost", cost * 0.99)[0] == 1


@pytest.mark.parametrize("line", [DAMAGED, '{"type": "hologram"}'])
@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("", 2),
        ("--max-cost 5", 2),
        ("--max-fill 0.9", 2),
        ("--max-faults 0", 2),
        ("--min-hit-rate 0.1", 2),
        ("--min-hit-rate 0.99", 2),
        ("--min-hit-rate 0", 0),
        ("--max-cost 0.001", 1),
        ("--max-fill 0.001 --max-cost 5", 1),
        ("--max-cost 5 --allow-gaps", 0),
    ],
)
def test_a_lost_line_leaves_only_the_verdicts_that_it_cannot_change(run, tmp_path, line, options, code):
    status, _, err = run("check", write(tmp_path / "run.jsonl", line_3=line), *options.split())
    assert status == code and "run.jsonl" in err and "line 3" in err


def test_a_replaced_character_changes_no_verdict(run, tmp_path):
    log = write(tmp_path / "run.jsonl")
    log.write_bytes(log.read_bytes().replace(b"Step 5", b"Step \xff"))
    code, _, err = run("check", log, "--max-cost", 5)
    assert code == 0 and "not UTF-8" in err


@pytest.mark.parametrize("content", [b"", DAMAGED.encode(), bytes(range(9)) * 99, b'{"a": 1}', b"7", None])
def test_a_file_that_gives_nothing_keeps_a_folder_from_passing(run, tmp_path, content):
    write(tmp_path / "good.jsonl")
    (tmp_path / "README.md").write_text("Logs.")
    assert run("check", tmp_path, "--max-cost", 5)[0] == 0
    lost = tmp_path / "lost.jsonl"
    lost.symlink_to("nowhere") if content is None else lost.write_bytes(content)
    code, _, err = run("check", tmp_path, "--max-cost", 5)
    assert code == 2 and err.count("lost.jsonl") == 1
    assert run("check", tmp_path, "--max-cost", 0)[0] == 1


def test_nothing_to_judge_is_no_pass(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.toml").write_text("# To do\n")
    log = write(tmp_path / "run.jsonl")
    for arguments, named in [
        (["empty"], "empty"),
        ([""], "empty"),
        ([log, "missing.jsonl"], "missing.jsonl"),
        ([log, "--policy", "empty.toml"], "empty.toml"),
        ([log, "--policy", "missing.toml"], "missing.toml"),
        ([log, "--baseline", "empty"], "in the baseline, empty"),
        ([log, "--baseline", ""], "empty"),
    ]:
        code, _, err = run("check", *arguments)
        assert code == 2 and named in err


def test_an_unpriced_call_cannot_undo_a_cost_that_is_already_too_high(run, tmp_path):
    records = list(calls())
    records[-1]["request"]["model"] = "home-made"
    log = write(tmp_path / "run.jsonl", records)
    assert run("check", log, "--max-cost", 0.001)[0] == 1
    code, _, err = run("check", log, "--max-cost", 5)
    assert code == 2 and "run.jsonl: no price is known for call 6" in err


@pytest.mark.parametrize(("limit", "code"), [(0.5, 0), (0.7, 2), (0.9, 1)])
def test_missing_usage_counts_only_where_it_could_turn_the_hit_rate(run, tmp_path, limit, code):
    records = list(calls())
    del records[3]["response"]["usage"]
    status, _, err = run("check", write(tmp_path / "run.jsonl", records), "--min-hit-rate", limit)
    assert status == code and ("no cache reads are reported for call 4" in err) == (code == 2)


def test_the_helper_fails_with_the_reasons(tmp_path):
    good, bad = write(tmp_path / "good.jsonl"), write(tmp_path / "b\x1b[2Jad.jsonl", is_cached=False)
    assert ctxviz.assert_passes(ctxviz.load(good), min_hit_rate=0.6).sessions[0].name == "good.jsonl"
    with pytest.raises(
        AssertionError, match=r"ad\.jsonl: min-hit-rate is 0\.0%; the limit is 60\.0%"
    ) as error:
        ctxviz.assert_passes([good, bad], min_hit_rate=0.6)
    assert "\x1b" not in str(error.value)
    with pytest.raises(AssertionError, match=r"good\.jsonl: line 3"):
        ctxviz.assert_passes(write(good, line_3=DAMAGED), max_cost=5)
    with pytest.raises(ctxviz.CtxvizError, match="no log"):
        ctxviz.assert_passes(tmp_path.glob("*.none"))


def test_the_helper_needs_no_pytest_store_or_pandas(tmp_path):
    code = "import sys, ctxviz; ctxviz.assert_passes(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, write(tmp_path / "a.jsonl")], capture_output=True)
    assert b"ctxviz.gate" in done.stdout
    assert {b"pytest", b"sqlalchemy", b"pandas"}.isdisjoint(done.stdout.split())
