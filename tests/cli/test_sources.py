"""Stored sessions by id, and folders whose sessions stay apart."""

import json
import shutil
from pathlib import Path

import pytest

from ctxviz.store import writing
from tests.gate.runs import with_clock, write

SAMPLES = Path(__file__).parents[2] / "sample_sessions"


@pytest.fixture(autouse=True)
def store_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path / 'data/store.db'}")
    return tmp_path / "data/store.db"


def stored(run, log):
    return json.loads(run("import", log, "--json")[1])["added"][0]


@pytest.mark.parametrize("command", ["report", "replay", "advise", "check", "tune --trials 2"])
def test_an_id_or_its_start_gives_what_the_log_gives(run, command):
    id = stored(run, log := write(Path("run.jsonl"), system=with_clock))
    expected = run(*command.split(), log, "--json")
    log.unlink()
    assert expected[1] and run(*command.split(), id, "--json") == expected
    assert run(*command.split(), id[:4], "--json") == expected


def test_a_real_path_wins_over_an_id(run):
    id = stored(run, write(Path("run.jsonl")))
    write(Path(id), n=2)
    assert json.loads(run("report", id, "--json")[1])["totals"]["calls"] == 2


@pytest.mark.parametrize("path", ["run.jsnl", "facade", "0123456789ab"])
def test_a_mistyped_path_creates_no_store(run, store_file, path):
    code, _, err = run("report", path)
    assert code == 2 and f"{path}: no such file or folder" in err and not store_file.parent.exists()


def test_an_unknown_or_ambiguous_id_is_explained(run, monkeypatch):
    ids = iter(["abcd00000001", "abcd00000002"])
    monkeypatch.setattr(writing, "_new_id", lambda *_: next(ids))
    for task in "AB":
        stored(run, write(Path(f"{task}.jsonl"), task=task))
    assert "abcd00000001, abcd00000002" in run("report", "abcd")[2]
    assert "no stored session has that id" in run("report", "abce")[2]


def test_a_model_is_not_ignored_for_a_stored_session(run):
    code, _, err = run("report", stored(run, SAMPLES / "scripted-korean-chat.json"), "--model", "gpt-4o")
    assert code == 2 and "import its log with --model" in err


@pytest.mark.parametrize("command", ["report", "replay"])
def test_a_folders_sessions_keep_their_own_figures_and_findings(run, command):
    logs = write(Path("logs/calm.jsonl")), write(Path("logs/clock.jsonl"), system=with_clock, n=20)
    whole = json.loads(run(command, "logs", "--json")[1])
    assert [each["session"] for each in whole["sessions"]] == ["clock.jsonl", "calm.jsonl"]
    for log, member in zip(logs[::-1], whole["sessions"], strict=True):
        alone = json.loads(run(command, log, "--json")[1])
        assert "sessions" not in alone
        assert all(member[key] == alone[key] for key in ("totals", "recorded_totals", "cost_by_tool"))
        own = [f["message"] for f in whole["findings"] if f["session"] == log.name]
        assert own == [f["message"] for f in alone["findings"]]
        assert [t["calls"] for t in whole["threads"] if t["session"] == log.name] == [
            alone["threads"][0]["calls"]
        ]
    out = run(command, "logs", "--html", "page.html")[1]
    assert "26 calls in 2 sessions" in out and "clock.jsonl: " in out and "as one" not in out
    page = Path("page.html").read_text()
    assert ">calm.jsonl</td>" in page and "of clock.jsonl</h2>" in page and "Refund order" not in page


def test_calls_that_forks_share_count_once(run):
    Path("logs").mkdir()
    original = Path(shutil.copy(SAMPLES / "scripted-coding-run.jsonl", "logs/original.jsonl"))
    Path("logs/fork.jsonl").write_text("".join(original.read_text().splitlines(keepends=True)[:40]))
    whole, alone = (json.loads(run("report", path, "--json")[1]) for path in ("logs", original))
    assert whole["totals"] == alone["totals"]
    [first, fork] = whole["sessions"]
    assert (first["totals"]["calls"], fork["totals"]["calls"]) == (123, 0) and fork["shared_calls"] > 5
    assert "fork.jsonl" in run("report", "logs", "--html", "page.html")[1]


@pytest.mark.parametrize(("command", "total"), [("report", "billed"), ("replay", "modelled")])
def test_cost_by_tool_and_by_file_adds_up(run, command, total):
    log = SAMPLES / "scripted-coding-run.jsonl"
    data, out = json.loads(run(command, log, "--json")[1]), run(command, log)[1]
    for key in ("cost_by_tool", "cost_by_file"):
        assert sum(row["cost_usd"] for row in data[key]) == pytest.approx(data["totals"][f"{total}_cost_usd"])
        assert total in data["basis"][key]
        assert next(row["key"] for row in data[key] if not row["is_rest"]) in out


def test_shares_without_a_price_have_no_dollars(run):
    rows = json.loads(run("report", SAMPLES / "scripted-korean-chat.json", "--json")[1])["cost_by_tool"]
    assert {row["cost_usd"] for row in rows} == {None}
    assert sum(row["share"] for row in rows) == pytest.approx(1)
