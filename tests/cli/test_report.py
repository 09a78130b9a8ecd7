import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ctxviz import Policy
from ctxviz.cli import COMMANDS, main
from tests.tune.logs import WINDOW, write_log

SAMPLES = Path(__file__).parents[2] / "sample_sessions"
CODING = SAMPLES / "scripted-coding-run.jsonl"


def test_report_and_replay_print_one_shape(run):
    report, replay = (json.loads(run(command, CODING, "--json")[1]) for command in ("report", "replay"))
    for data in (report, replay):
        calls = [call for thread in data["threads"] for call in thread["calls"]]
        assert (data["format"], data["totals"]["calls"], data["threads"][0]["window"]) == (
            "claude-code",
            123,
            200_000,
        )
        assert all(sum(call["slots"].values()) == call["prompt_tokens"] for call in calls)
        assert sum(call["evicted"] for call in calls) == data["totals"]["evictions"]
        assert sum(call["faults"] > 0 for call in calls) == data["totals"]["fault_calls"]
        assert sum(call["modelled_cost_usd"] for call in calls) == pytest.approx(
            data["totals"]["modelled_cost_usd"]
        )
        assert {"rule", "message", "tokens"} <= data["findings"][0].keys()
    recorded = report["threads"][0]["calls"]
    assert all(call["reported"]["prompt_tokens"] == call["prompt_tokens"] for call in recorded)
    assert recorded[73]["cache_break"]["cause"] == "expired"
    assert replay["recorded_totals"] == report["totals"]


def test_a_policy_file_gives_what_its_preset_gives(run, tmp_path):
    Policy.preset("fifo", window=64_000, ratios="coding").save(tmp_path / "p.toml")
    from_file = run("replay", CODING, "--policy", tmp_path / "p.toml", "--json")
    assert from_file == run(
        "replay", CODING, "--policy", "fifo", "--window", 64_000, "--ratios", "12,8,25,35,20", "--json"
    )


def test_the_summary_shows_cost_beside_loss(run):
    code, out, _ = run("replay", CODING, "--window", 64_000)
    assert code == 0
    assert all(words in out for words in ("Cost", "Fault calls", "modelled", "would have acted the same"))


def test_a_model_or_a_price_can_be_supplied(run):
    chat = SAMPLES / "scripted-korean-chat.json"
    options = [(), ("--model", "gpt-4o"), ("--price", "3,15"), ("--price", "3,15", "--no-cache")]
    unknown, named, priced, uncached = (
        json.loads(run("report", chat, "--json", *each)[1])["totals"]["modelled_cost_usd"] for each in options
    )
    assert unknown is None
    assert named > 0
    assert uncached > priced > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("report", "missing.jsonl"), "missing.jsonl"),
        (("report", SAMPLES / "README.md"), "README.md"),
        (("replay", CODING, "--policy", "nope"), "unknown policy"),
        (("replay", CODING, "--policy", "nope.toml"), "nope.toml"),
        (("replay", CODING, "--ratios", "50,50,50,0,0"), "add up to 100"),
        (("replay", CODING, "--window", "0"), "window"),
        (("replay", CODING, "--window", "big"), "--window"),
        (("report", CODING, "--price", "cheap"), "--price"),
        (("report", CODING, "--priced-as", "no-such-model"), "no price"),
        (("report", CODING, "--html", "no/such/folder/x.html"), "x.html"),
        (("report", CODING, "--html", CODING), "overwrite"),
    ],
)
def test_bad_input_exits_2_with_a_short_message(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "")
    assert message in err and "Traceback" not in err


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_escape_sequences_stay_inert(run, tmp_path, flags):
    bait = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold red]"
    call = {"type": "tool_use", "id": "t", "name": bait, "input": {"file_path": bait}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": f"{bait} " * 4000}
    messages = [{"role": "user", "content": bait}, {"role": "assistant", "content": [call]}]
    messages += [
        {"role": "user", "content": [result]},
        *[{"role": "assistant", "content": bait}, messages[0]] * 4,
    ]
    log = tmp_path / "a\x1b[2J.json"
    log.write_text(json.dumps({"model": bait, "messages": messages}))
    code, out, err = run("report", log, *flags)
    assert code == 0 and "[bold red]" in out
    assert not set("\x1b\x07\x9b\u202e") & set(out + err)


def test_a_report_imports_nothing_that_it_does_not_use():
    command = [sys.executable, "-X", "importtime", "-m", "ctxviz", "report", CODING, "--json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert not imported & {"streamlit", "sqlalchemy", "plotly", "pandas", "pyarrow", "tiktoken", "PIL"}


def test_the_system_slots_excess_shows_in_the_effective_budgets(run, tmp_path):
    request = {"model": "local", "messages": [{"role": "user", "content": "Hi"}]}
    response = {
        "choices": [{"message": {"role": "assistant", "content": "Hi"}}],
        "usage": {"prompt_tokens": 4600},
    }
    path = tmp_path / "pair.jsonl"
    path.write_text(json.dumps({"request": request, "response": response}))
    [thread] = json.loads(run("replay", path, "--window", 10_000, "--json")[1])["threads"]
    assert list(thread["budgets"].values()) == [1200, 800, 2000, 4000, 2000]
    assert list(thread["effective_budgets"].values()) == pytest.approx([4600, 400, 1000, 2000, 2000], abs=10)


@pytest.fixture
def leaky(tmp_path):
    """A key changes far into the system text, and a password is used away from its name."""
    lines, history = [], [{"role": "user", "content": "Deploy it now, with DB_PASSWORD=tr0ub4dor_x91 한글"}]
    for number in range(6):
        system = "Be brief. " * 900 + f"Use sk-ant-api03-{'Zq7' * 40}{number}{'Zq7' * 40} to call."
        command = {"command": f"{'x' * 36} mysql -ptr0ub4dor_x91"}
        reply = [{"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": command}]
        request = {"model": "claude-sonnet-4-5", "system": system, "messages": list(history)}
        lines.append(
            {"request": request, "response": {"type": "message", "role": "assistant", "content": reply}}
        )
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "row 한글 " * 6000}
        history += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]
    (tmp_path / "leaky.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return tmp_path / "leaky.jsonl"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_every_command_masks_secrets(run, leaky, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path / 'store.db'}")
    (rules := tmp_path / "AGENTS.md").write_text(f"# {'x' * 40} {'Zq7' * 20}\n" + "Be brief. " * 2000)
    run("import", leaky)
    for command in (("report", leaky), ("replay", leaky), ("lint", rules), ("list",)):
        code, out, _ = run(*command, *flags)
        assert code == 0 and "tr0ub4" not in out and "Zq7Zq7" not in out
        assert "[masked]" in out or command == ("list",)


@pytest.mark.parametrize(
    "text", ['[{"role": "user", "content": "Hi"}]', "<!doctype html><title>Mine</title>"]
)
def test_a_page_replaces_no_other_file_and_refuses_before_reading(run, tmp_path, text):
    (mine := tmp_path / "a.html").write_text(text)
    (tmp_path / "link.html").symlink_to(mine)
    for name in ("a.html", "link.html"):
        code, _, err = run("report", "--html", tmp_path / name, "missing.jsonl")
        assert code == 2 and "would overwrite" in err and mine.read_text() == text


def test_a_page_replaces_an_earlier_one_only_once_it_is_whole(run, tmp_path):
    resource = pytest.importorskip("resource")
    page, log = tmp_path / "page.html", SAMPLES / "scripted-korean-chat.json"
    assert run("report", log, "--html", page)[0] == 0
    earlier = page.read_bytes()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    done = in_a_process("replay", log, "--html", page, preexec_fn=fill_the_disk, capture_output=True)
    assert done.returncode == 2 and b"page.html" in done.stderr
    assert page.read_bytes() == earlier and list(tmp_path.iterdir()) == [page]
    assert run("replay", log, "--html", page)[0] == 0 and page.read_bytes() != earlier


def in_a_process(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "ctxviz", *map(str, arguments)], **options)


def test_a_closed_pipe_loses_no_file_and_changes_no_exit_status(tmp_path):
    log, out = write_log(tmp_path / "run.json", 0), tmp_path / "best.toml"
    reader, writer = os.pipe()
    os.close(reader)
    for status, *arguments in [
        (0, "tune", log, "--window", WINDOW, "--trials", 5, "--out", out),
        (0, "check", log, "--max-faults", 0, "--json"),
        (2, "report", "missing.jsonl"),
    ]:
        assert in_a_process(*arguments, stdout=writer, stderr=writer).returncode == status
    os.close(writer)
    assert Policy.load(out).window == WINDOW


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_console_may_lack_the_logs_characters(leaky, monkeypatch, encoding):
    def printed(*arguments):
        console = io.TextIOWrapper(io.BytesIO(), encoding)
        monkeypatch.setattr(sys, "stdout", console)
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert stop.value.code == 0
        console.flush()
        return console.buffer.getvalue().decode(encoding)

    log = leaky.rename(leaky.with_name("한글.jsonl"))
    assert "Findings" in printed("report", log)
    assert json.loads(printed("report", log, "--json"))["session"] == log.name
    assert all("Usage" in printed(*command, "--help") for command in [(), *zip(COMMANDS)])
