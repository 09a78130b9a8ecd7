import json
import os
import subprocess
import sys

import pytest

from ctxviz.cli import main
from tests.store.logs import chat, sql, transcript


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path}/kept/store.db")

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return command


def test_import_list_and_delete(run, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(transcript(prompt="[red]Fix\x1b[2J it"))
    assert run("list", "--json") == (0, "[]\n", "")
    code, printed, errors = run("import", tmp_path / "a.jsonl", tmp_path / "absent")
    assert code == 0 and "1 added, 0 updated, 0 unchanged, 1 refused" in printed and "store.db" in printed
    assert "absent: no such file" in errors
    [row] = json.loads(run("list", "--json")[1])
    assert (row["calls"], row["cost_basis"], row["started"][:10]) == (3, "billed", "2026-03-01")
    assert json.loads(run("import", "--json", tmp_path / "a.jsonl")[1])["unchanged"] == [row["id"]]
    table = run("list")[1]
    assert row["id"] in table and "[red]Fix" in table and "\x1b" not in table
    assert run("list", "--json", "--search", "absent")[1] == "[]\n"
    assert run("delete", row["id"])[0] == 0
    assert run("list", "--json")[1] == "[]\n" and (tmp_path / "a.jsonl").exists()


def test_a_long_list_does_not_wait_for_its_findings_unless_asked(run, tmp_path, monkeypatch):
    monkeypatch.setattr("ctxviz.cli.stored._MOST_COUNTED_UNASKED", 0)
    (tmp_path / "a.jsonl").write_bytes(transcript())
    run("import", tmp_path / "a.jsonl")
    assert "unknown" in run("list")[1]
    assert "unknown" not in run("list", "--sort", "findings")[1]
    assert "unknown" not in run("list")[1]


def test_a_redacted_copy_is_told_of_and_replaces_on_request(run, tmp_path):
    log = tmp_path / "a.jsonl"
    log.write_bytes(transcript(prompt="Use hunter2"))
    [id] = json.loads(run("import", "--json", log)[1])["added"]
    log.write_bytes(transcript(prompt="Use [REDACTED]"))
    errors = run("import", log)[2]
    assert id in errors and "--replace" in errors
    code, printed, errors = run("import", "--replace", log)
    assert (code, errors) == (0, "") and "0 added, 1 updated, 0 unchanged" in printed
    assert [(r["id"], r["title"]) for r in json.loads(run("list", "--json")[1])] == [(id, "Use [REDACTED]")]


def test_discover_leaves_out_a_deleted_log_until_it_is_asked_for(run, tmp_path, monkeypatch):
    log = tmp_path / "projects/app/s1.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(transcript())
    monkeypatch.setattr("ctxviz.store.discovery.discover", lambda: [log.parents[1]])
    [id] = json.loads(run("import", "--json", "--discover")[1])["added"]
    for asking in ([log], ["--discover", "--restore"]):
        run("delete", id)
        for bulk in ("--discover", "--discover", log.parents[1]):
            code, printed, errors = run("import", bulk)
            assert code == 0 and "1 left out" in printed and "--restore" in errors
        assert json.loads(run("import", "--json", *asking)[1])["added"] == [id]


def test_a_cut_off_copy_is_told_of_and_the_formats_are_listed_once(run, tmp_path):
    files = {"whole.jsonl": transcript(), "cut.jsonl": transcript(2), "a.txt": b"Notes", "b.txt": b"More"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    whole, *others = (tmp_path / name for name in files)
    run("import", whole)
    errors = run("import", *others)[2]
    assert "cut.jsonl is longer, and was left as it is" in errors
    assert (errors.count("Refused"), errors.count("ctxviz reads JSON")) == (2, 1)


def test_a_second_model_takes_effect(run, tmp_path):
    (tmp_path / "a.json").write_bytes(chat("hi", "hello"))
    for model in ("gpt-4o", "claude-sonnet-4-5"):
        run("import", "--model", model, tmp_path / "a.json")
        assert [row["model"] for row in json.loads(run("list", "--json")[1])] == [model]


@pytest.mark.parametrize(("locked", "is_outdated"), [("kept", False), ("kept/store.db", True)])
def test_a_read_only_store_is_listed(run, tmp_path, locked, is_outdated):
    (tmp_path / "a.jsonl").write_bytes(transcript())
    run("import", tmp_path / "a.jsonl")
    if is_outdated:
        sql(os.environ["CTXVIZ_DB"], "UPDATE ctxviz_sessions SET fingerprint = ''")
    (tmp_path / locked).chmod(0o500)
    # Root heeds file modes only without this capability.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*as_a_user, sys.executable, "-m", "ctxviz", "list"], capture_output=True, text=True
    )
    (tmp_path / locked).chmod(0o700)
    assert done.returncode == 0 and "1 session" in done.stdout
    assert ("from an earlier release" in done.stderr) == is_outdated
    assert [file.name for file in (tmp_path / "kept").iterdir()] == ["store.db"]


def test_agents_folders_are_read_only_when_asked(run, tmp_path, monkeypatch):
    (tmp_path / "claude/projects/app").mkdir(parents=True)
    (tmp_path / "claude/projects/app/s1.jsonl").write_bytes(transcript())
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    assert run("import")[0] == 2 and run("list", "--json")[1] == "[]\n"
    code, printed, errors = run("import", "--discover")
    assert code == 0 and "1 added" in printed and "claude/projects" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["import", "absent.jsonl"], "no such file"),
        (["delete", "abc"], "no stored session"),
        (["list", "--sort", "size"], "cannot sort by"),
    ],
)
def test_bad_input_exits_2(run, arguments, message):
    code, _, errors = run(*arguments)
    assert code == 2 and message in errors


def test_help_does_not_import_sqlalchemy():
    script = "import sys, ctxviz.cli.stored; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
