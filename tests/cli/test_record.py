import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ctxviz import Policy, load
from ctxviz.cli import main
from tests.provider import Reply

AGENT = (sys.executable, Path(__file__).with_name("sdk_agent.py"))
KEY = "key-that-stays-out-of-the-log"


@pytest.fixture(autouse=True)
def only_the_local_provider(provider, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, url in {"OPENAI": f"{provider.url}/v1", "ANTHROPIC": provider.url}.items():
        monkeypatch.setenv(f"{name}_BASE_URL", url)
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    provider.script = lambda body: Reply(calls=[("read", {"path": f"{len(provider.served)}.py"})])


@pytest.fixture
def run(capfd):
    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capfd.readouterr()

    return command


def test_an_agent_under_a_policy_is_billed_what_was_promised(run, provider):
    Policy.preset("batched", window=16_000).save("policy.toml")
    status, _, errors = run("record", "--policy", "policy.toml", "--out", "log", "--", *AGENT, 16)
    assert (status, errors, provider.refusals) == (0, "ctxviz: wrote 48 requests to log\n", [])
    assert max(each.prompt for each in provider.served) < 6000
    assert KEY not in Path("log").read_text()
    report = json.loads(run("report", "log", "--json")[1])
    assert ([len(thread["calls"]) for thread in report["threads"]], report["warnings"]) == ([16] * 3, [])
    assert all(thread["totals"]["evictions"] for thread in report["threads"])
    promise = report["promise"]
    assert (promise["policies"], promise["calls"]) == (["batched"], 48)
    assert promise["billed_cost_usd"] == pytest.approx(provider.bill)
    assert promise["promised_cost_usd"] == pytest.approx(provider.bill, rel=0.05)
    assert "it promised $" in run("report", "log")[1]


def test_an_agent_with_no_policy_is_only_recorded(run, provider):
    assert run("record", "--out", "log", "--", *AGENT, 2)[0] == 0
    calls = sorted((call for thread in load("log").threads for call in thread.calls), key=lambda c: c.time)
    assert [call.usage.prompt for call in calls] == [each.prompt for each in provider.served]
    assert all(call.reply for call in calls)
    assert "promise" not in json.loads(run("report", "log", "--json")[1])


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_it_exits_as_its_command_did(run, script, status):
    found, _, errors = run("record", "--out", "log", "--", "sh", "-c", script)
    assert found == status and "no call was recorded" in errors


def test_the_folder_of_the_log_is_made(run):
    assert run("record", "--out", "logs/today/log", "--", *AGENT, 1)[0] == 0
    assert load("logs").threads


def test_signals_reach_the_command():
    script = "trap 'echo INT' INT; trap 'exit 5' TERM; echo ready; while :; do sleep 0.02; done"
    command = [sys.executable, "-m", "ctxviz", "record", "--out", "log", "--", "sh", "-c", script]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    # A test run in the background ignores SIGINT, and its children would inherit that.
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as recording:
        assert recording.stdout.readline() == "ready\n"
        recording.send_signal(signal.SIGINT)
        assert recording.stdout.readline() == "INT\n"
        recording.terminate()
        assert recording.wait() == 5


def test_the_command_bypasses_an_http_proxy_on_its_way_here(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    assert run("record", "--out", "log", "--", "printenv", "NO_PROXY")[1] == "localhost,127.0.0.1\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--out taken -- touch ran", "never replaces"),
        ("--out taken/log -- touch ran", "taken: File exists"),
        ("--out log -- no-such-agent", "no such command"),
        ("--out log --policy nonesuch -- touch ran", "unknown policy"),
        ("--out log --policy taken -- touch ran", "recall"),
    ],
)
def test_bad_input_starts_nothing(run, arguments, complaint):
    Path("taken").write_text("recall = true")
    status, _, errors = run("record", *arguments.split())
    assert status == 2 and complaint in errors
    assert (os.listdir(), Path("taken").read_text()) == (["taken"], "recall = true")  # noqa: PTH208
