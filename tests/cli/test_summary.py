import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

import ctxviz
from ctxviz.analysis.overview import GROUPINGS
from ctxviz.cli import main
from ctxviz.cli import summary as command
from ctxviz.report.overviews import breaks_verdict
from ctxviz.store import Store
from ctxviz.store.summaries import ReadLogs
from tests.store.logs import chat, transcript
from tests.store.test_joining import FAMILY

SAMPLES = Path(__file__).parents[2] / "sample_sessions"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path}/kept/store.db")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))


@pytest.fixture
def logs(tmp_path):
    """A session, its longer fork, a copy of that, an earlier state of it, another project's, and a chat."""
    folder = tmp_path / "claude/projects"
    folder.mkdir(parents=True)
    fork = transcript(5, "fork", ids="parent")
    files = {"parent": transcript(3, "parent"), "fork": fork, "copy": fork}
    files |= {"early": transcript(4, "fork", ids="parent"), "other": transcript(2, "b", day=2, project="/b")}
    for name, data in files.items():
        (folder / f"{name}.jsonl").write_bytes(data)
    (folder / "chat.json").write_bytes(chat("hi", "hello"))
    return folder


@pytest.fixture
def run(capsys):
    def printed(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert (ended.value.code or 0) == status, output.err
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return printed


def at_times(*moments):
    """A session whose calls are at those times."""
    lines = [json.loads(line) for line in transcript(len(moments)).splitlines()]
    for number, line in enumerate(lines):
        line["timestamp"] = moments[min(number // 2, len(moments) - 1)]
    return "".join(json.dumps(line) + "\n" for line in lines)


def assert_adds_up(found):
    totals = found["totals"]
    for name in found["rows"][0].keys() & totals.keys():
        assert sum(row[name] or 0 for row in found["rows"]) == pytest.approx(totals[name] or 0), name
    assert sum(found["parts"].values()) == pytest.approx(totals["cost_usd"])
    assert sum(cause["cost_usd"] or 0 for cause in found["causes"]) == pytest.approx(totals["breaks_usd"])


@pytest.mark.parametrize("by", GROUPINGS)
@pytest.mark.parametrize(("since", "sessions", "calls"), [(None, 4, 8), ("2026-03-01T10:00:05Z", 2, 4)])
def test_paths_and_the_store_give_the_same_rows_which_add_up(run, logs, tmp_path, by, since, sessions, calls):
    options = ["--by", by, "--json", *["--no-advice"] * (by != "day"), *(["--since", since] if since else [])]
    read = run("summary", logs, *options)
    assert not (tmp_path / "kept").exists()
    assert (read["totals"]["sessions"], read["totals"]["calls"]) == (sessions, calls)
    assert_adds_up(read)
    run("import", logs)
    stored = run("summary", *options)
    assert stored["totals"] == pytest.approx(read["totals"])
    assert stored["rows"] == [pytest.approx(row) for row in read["rows"]]


def test_a_sub_agent_in_another_days_folder_is_no_session_of_its_own(run, tmp_path):
    for name, data in FAMILY.items():
        (tmp_path / "codex" / name).parent.mkdir(parents=True)
        (tmp_path / "codex" / name).write_bytes(data)
    run("import", tmp_path / "codex")
    assert ctxviz.summary(tmp_path / "codex").totals == ctxviz.summary().totals
    assert ctxviz.summary().sessions == 1


def test_real_logs_add_up_and_cost_what_their_reports_say(corpus):
    paths = [corpus / "claude-code" / f"v2.1.219-fork-{name}.jsonl" for name in "ab"]
    logs = ReadLogs([*paths, corpus / "opencode", corpus / "messages", corpus / "api-pairs"])
    for by in GROUPINGS:
        assert_adds_up(logs.summary(by).as_json())
    assert logs.summary().shared_calls > 100


def test_minor_losses_are_mentioned_only_if_they_change_the_figure():
    found = ctxviz.summary(sorted(SAMPLES.glob("scripted-*")))
    assert [cause for cause in found.causes if not cause.breaks and 0 < cause.cost_usd < 0.005]
    assert "Minor" not in breaks_verdict(found)
    assert breaks_verdict(structs.replace(found, breaks_usd=9.0)).endswith("bring that to $9.00.")


def test_a_session_costs_the_same_in_every_command(run, tmp_path):
    """Its last call has no usage."""
    log = tmp_path / "log.jsonl"
    log.write_bytes(b'"none"'.join(transcript(4).rsplit(b'"usage"', 1)))
    run("import", log)
    costs = [
        run("summary", "--json")["totals"]["cost_usd"],
        run("list", "--json")[0]["cost"],
        run("advise", "--json")["plans"][0]["cost_usd"],
    ]
    assert costs == pytest.approx([ctxviz.replay(ctxviz.load(log), "recorded").totals.billed_cost_usd] * 3)


@pytest.mark.parametrize(
    ("zone", "moments", "days"),
    [
        ("Asia/Kolkata", ["2026-03-01T18:29:59Z", "2026-03-01T18:30:00Z"], ["2026-03-01", "2026-03-02"]),
        ("Asia/Kathmandu", ["2026-03-01T18:14:00Z", "2026-03-01T18:16:00Z"], ["2026-03-01", "2026-03-02"]),
        ("America/New_York", ["2026-03-08T04:30:00Z", "2026-03-09T04:30:00Z"], ["2026-03-07", "2026-03-09"]),
    ],
)
def test_days_are_local_and_a_period_cuts_a_session(run, tmp_path, zone, moments, days):
    log = tmp_path / "log.jsonl"
    log.write_text(at_times(*moments))
    assert [row.key for row in ctxviz.summary(log, zone=ZoneInfo(zone)).rows] == days
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            found = run("summary", log, "--since", days[1], "--json", "--no-advice")
    finally:
        time.tzset()
    assert [(row["key"], row["calls"], row["cache_read_tokens"]) for row in found["rows"]] == [
        (days[1], 1, 2000)
    ]


def test_a_period_counts_back_from_now(tmp_path):
    moments = [(datetime.now(UTC) - timedelta(hours=hours)).isoformat() for hours in (169, 167, 1)]
    (tmp_path / "log.jsonl").write_text(at_times(*moments))
    periods = ("2w", "7d", "2h", "0d")
    assert [ctxviz.summary(tmp_path / "log.jsonl", since=each).totals.calls for each in periods] == [
        3,
        2,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "week"], "choose from day, project"),
        (["--since", "lately"], "such as 7d"),
        (["absent"], "no such file"),
        (["absent", "--discover"], "either paths"),
    ],
)
def test_bad_input_is_explained(run, arguments, message):
    assert message in run("summary", *arguments, status=2)


def test_an_empty_store_leads_to_one_command_and_reads_nothing_unasked(run, logs):
    assert "ctxviz summary --discover" in run("summary")
    assert run("summary", "--json")["totals"]["sessions"] == 0
    assert "4 sessions and 8 calls" in run("summary", "--discover")
    assert ctxviz.summary().calls == 8


def test_advice_is_that_of_advise_and_is_never_stale(run, logs, monkeypatch):
    monkeypatch.setattr(command, "_MOST_CALLS_TO_ADVISE_UNASKED", 0)
    run("import", f"{SAMPLES}/scripted-support-bot.jsonl")
    assert run("summary", "--json")["advice"] is None and "--advice" in run("summary")
    run("advise", "--price", "1,2")
    assert run("summary", "--json")["advice"] is None
    [plan], [top] = run("advise", "--json")["plans"], run("summary", "--json")["advice"]
    assert top["verdict"] == plan["verdict"] and top["actions"]
    for action, whole in zip(top["actions"], plan["actions"], strict=False):
        assert action.items() - whole.items() == {("effect", action["effect"])}
    run("import", logs / "other.jsonl")
    assert run("summary", "--json")["advice"] is None
    assert len(run("summary", "--json", "--advice")["advice"]) == len(run("summary", "--json")["advice"]) == 2
    with Store() as store:
        store.delete(store.ids()[0])
    assert run("summary", "--json")["advice"] is None


@pytest.mark.parametrize("by", GROUPINGS)
def test_the_page_shows_no_text_folder_person_or_markup(run, tmp_path, by):
    log = transcript(prompt="Private words", project="/home/alice/clients/alice-shop")
    log = log.replace(b"/app/f0.py", b"/home/alice/clients/alice.py").replace(b"/app/f1", b"<img src=x>")
    (tmp_path / "a.jsonl").write_bytes(log)
    odd = transcript(session="b", project="/<b>Private", model="https://x/Private")
    (tmp_path / "b.jsonl").write_bytes(odd.replace(b'"Read"', b'"<i>Private"'))
    page = tmp_path / "page.html"
    run("summary", *tmp_path.glob("*.jsonl"), "--by", by, "--html", page, "--no-advice")
    text = page.read_text().partition("<script>")[0]
    assert "2 sessions and 6 calls" in text and "default-src 'none'" in text
    assert not [word for word in ("Private", "alice", "clients", "<img", "<b>") if word in text]
    assert {"project": "[user]-shop", "file": "[user].py", "tool": "Read"}.get(by, "Total") in text


def test_an_unchanged_history_loads_no_reader(run, logs):
    (logs / "empty.jsonl").write_bytes(transcript(0))
    time.sleep(0.1)
    run("summary", "--discover")
    script = (
        "import atexit, sys; from ctxviz.cli import main;"
        "atexit.register(lambda: print({'numpy', 'alembic'} & sys.modules.keys())); main()"
    )
    for arguments in (["import", "--discover"], ["summary", "--since", "2026-03-02"]):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
