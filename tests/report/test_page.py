"""What the shared page gives away."""

import json
import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

import ctxviz
from ctxviz.analysis.findings import session_findings
from ctxviz.analysis.health import checks
from ctxviz.model import CtxvizError
from ctxviz.readers import read_uploads
from ctxviz.readers.formats import FORMATS
from ctxviz.report import tables
from ctxviz.report.masking import MASK
from ctxviz.report.page import report_page
from ctxviz.report.tables import Column
from tests.readers.samples import samples

SAMPLES = Path(__file__).parents[2] / "sample_sessions"
KEY = "sk-" + "ant-api03-" + "Zq7" * 20
PASSWORD = "tr0ub4dor_x91"
CANARY = "QUOTED /home/zofia/x ghp_" + "Zq7" * 12 + " https://h.example/a?sig=S1gn4tur3 /"
NEVER_SHOWN = ("zofia", "Zq7Zq7", "S1gn4tur3")


@pytest.fixture(scope="module")
def replay():
    """Every text holds the word "private"."""
    history, lines = [{"role": "user", "content": f"Never share private {KEY} with anyone."}], []
    tools = [{"name": name, "description": "private " * 900, "input_schema": {}} for name in ("Bash", "Idle")]
    for number in range(16):
        command = f"private_{number} {PASSWORD if number > 8 else ''}"
        reply = [{"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}]
        system = f"private {KEY} run {number} " + "private rule " * 900
        request = {"model": "claude-sonnet-4-5", "system": system, "tools": tools, "messages": list(history)}
        lines.append(
            {"request": request, "response": {"type": "message", "role": "assistant", "content": reply}}
        )
        output = f"DB_PASSWORD={PASSWORD}\n" * (number == 0) + f"private_{number + 9} " * 700
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        history += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]
    session = read_uploads([("run.jsonl", "\n".join(map(json.dumps, lines)).encode())]).sessions[0]
    return ctxviz.replay(session, ctxviz.Policy.preset("fifo", window=24_000))


def own_part(page):
    """Less the charting library."""
    return page.partition("<script>")[0] + page.rpartition("<script>const figures")[2]


def test_by_default_it_holds_no_transcript_text(replay):
    page = own_part(report_page(replay))
    assert replay.totals.fault_calls and "volatile-prefix" in page and "Bash" in page
    assert "private" not in page and PASSWORD not in page and "Zq7" not in page


def test_with_text_it_masks_secrets_even_in_parts(replay):
    page = own_part(report_page(replay, with_text=True))
    assert "private" in page and MASK in page
    assert PASSWORD not in page and "Zq7" not in page


def read(records):
    sessions = read_uploads([("run.jsonl", "\n".join(map(json.dumps, records)).encode())]).sessions
    if not sessions:
        raise CtxvizError("refused")
    return sessions[0]


def planted(value, is_chosen, place=()):
    """With a canary ahead of each chosen string, also in JSON that a string holds."""
    if isinstance(value, dict):
        return {key: planted(item, is_chosen, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [planted(item, is_chosen, (*place, index)) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.dumps(planted(json.loads(value), is_chosen, place))
    return CANARY + value if is_chosen(place, value) else value


def outline(session):
    return session.format, [[span.block.kind for span in thread.spans] for thread in session.threads]


def assert_no_canary_is_shown(session, window):
    replay = ctxviz.replay(session, ctxviz.Policy.preset("fifo", window=window))
    plain, quoting = (own_part(report_page(replay, with_text=wanted)) for wanted in (False, True))
    assert "QUOTED" in quoting
    for word, page in [("QUOTED", plain), *product(NEVER_SHOWN, (plain, quoting))]:
        assert not re.findall(f".{{0,60}}{word}", page if word in page else "")


@pytest.mark.parametrize("name", FORMATS)
def test_a_canary_in_every_string_that_the_format_leaves_free(name):
    records, places, free = samples()[name], [], set()
    planted(records, lambda place, _: places.append(place))
    for place in places:
        with suppress(CtxvizError):
            session = read(planted(records, lambda each, _: each in {*free, place}))  # noqa: B023
            if outline(session) == outline(read(records)):
                free.add(place)
    assert_no_canary_is_shown(read(planted(records, lambda place, _: place in free)), 500)


@pytest.mark.parametrize(
    "path",
    [
        *("api-pairs/run-anthropic-tool-search.jsonl", "atif/daydream-review.json"),
        *("claude-code/v2.1.45-compact-image.jsonl", "claude-tap/codex-subagents.json"),
        *("claude-trace/mixed-chat-then-messages.jsonl", "codex/rollout-v0.140-compact.jsonl"),
        *("copilot-cli/v1.0.64-sonnet.jsonl", "gemini-cli/session-gemini3-errors.json"),
        *("har/anthropic-system.har", "langchain/albums-tracks.json", "langfuse/claude-agent.json"),
        *("langsmith/langgraph-albums-tracks.jsonl", "messages/tau-airline-longest.json"),
        *("mini-swe-agent/bare-list.traj.json", "opencode/v1.2.18-task.json", "openhands/gui-basic.json"),
        *("otel/genai-pydantic-ai.spans.json", "otel/openinference-langchain-rag.otlp.json"),
        *("pi/v3-gpt.jsonl", "swe-agent/replay-marshmallow-1867.traj"),
    ],
)
def test_a_canary_in_every_text_and_path_of_a_real_log(corpus, path):
    assert_no_canary_is_shown(read_with_canaries(corpus / path), 30_000)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("scripted-*")), ids=lambda path: path.stem)
def test_a_canary_in_every_text_and_path_of_a_sample(path):
    assert_no_canary_is_shown(read_with_canaries(path), 12_000)


def read_with_canaries(path):
    text = path.read_text(encoding="utf-8")
    records = map(json.loads, text.strip().split("\n") if path.suffix == ".jsonl" else [text])
    return read(
        planted(
            list(records), lambda place, text: re.search(r"[ /\\]", text) and place[-1] not in ("url", "time")
        )
    )


@pytest.mark.parametrize(
    "path",
    [
        "/Users/zofia/QUOTED/plan.md",
        "C:\\Users\\zofia\\QUOTED\\plan.md",
        "/home/zofia",
        "/home/zofia/QUOTED/zofia-cv.md",
        "https://QUOTED.example/QUOTED.pdf?sig=S1gn4tur3",
    ],
)
def test_a_path_gives_away_only_the_name_of_its_file(path):
    messages = [{"role": "user", "content": "QUOTED"}]
    for number, tool in enumerate(["Read", *["Other"] * 8, "Edit"]):
        arguments = {"file_path": path} if tool != "Other" else {"n": number}
        call = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": f"word{number} " * 600}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    session = read([{"messages": messages}])
    assert ctxviz.replay(session, ctxviz.Policy.preset("fifo", window=9000)).totals.blind_edits
    assert_no_canary_is_shown(session, 9000)


@pytest.mark.parametrize("with_text", [False, True])
def test_a_new_column_finding_or_check_is_private_until_it_is_listed(replay, monkeypatch, with_text):
    def wider(*arguments):
        table = evictions_table(*arguments)
        return table._replace(columns=[*table.columns, Column("New")], row=lambda i: [*table.row(i), "NEWS"])

    evictions_table = tables.evictions_table
    finding = replace(session_findings(replay)[0], rule="new-rule", message="NEWS", public_message="NEWS")
    monkeypatch.setattr(tables, "evictions_table", wider)
    monkeypatch.setattr("ctxviz.report.page.session_findings", lambda _: [finding])
    monkeypatch.setitem(checks._CHECKS, "New check", lambda _: ("pass", "NEWS", ""))
    page = own_part(report_page(replay, with_text=with_text))
    assert all(shown in page for shown in ("Left at", "new-rule", "New check")) and "NEWS" not in page


def test_a_page_states_its_what_ifs_and_whose_findings_it_shows():
    session = ctxviz.load(SAMPLES / "scripted-coding-run.jsonl")
    supposed = ctxviz.Assumptions(lifetime_seconds=3600, model="gpt-5-mini")
    page = report_page(ctxviz.replay(session, "fifo", assumptions=supposed))
    assert "priced as gpt-5-mini and with a cache that lasts 1 h" in page and "stages: evict" in page
    recorded, replayed = page.split("Findings in the recording")[1].split("Findings in the replay")
    assert "Eviction" in replayed.split("<h2")[0] and "Eviction" not in recorded
    assert "what-if" not in report_page(ctxviz.replay(session, "fifo"))
