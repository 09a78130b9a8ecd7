"""Tasks of Cline, Roo Code and Kilo Code."""

import json

import pytest

import ctxviz
from ctxviz.readers import find_logs
from tests.readers.agent_logs import events, gone, load, prompt, sizes, write

START = 1_790_000_000_000
DETAILS = "<environment_details>\n<model>gpt-4o</model>\n</environment_details>"


def message(role, *texts, at=None, **more):
    content = [{"type": "text", "text": text} for text in texts]
    return {"role": role, "content": content} | ({"ts": START + at} if at else {}) | more


def entry(say, at, **more):
    return {"ts": START + at, "type": "say", "say": say} | more


def request(at, sent, read=0, **more):
    return entry("api_req_started", at, text=json.dumps({"tokensIn": sent, "cacheReads": read}), **more)


def turns(count):
    """Turn n is asked at 10n + 1 and answered at 10n + 5."""
    asked = [message("user", f"Q{n}", *[DETAILS][: not n], at=10 * n + 1) for n in range(count)]
    return [each for n in range(count) for each in (asked[n], message("assistant", f"A{n}", at=10 * n + 5))]


def task(folder, history, panel):
    write(folder / "api_conversation_history.json", history)
    write(folder / "ui_messages.json", panel)
    return ctxviz.load(folder)


@pytest.mark.parametrize("name", ["", "api_conversation_history.json", "ui_messages.json"])
def test_the_shared_task_from_its_folder_or_either_file(corpus, name):
    session = ctxviz.load(corpus.parent / "cases/logs/cline-task" / name)
    assert (session.format, session.warnings, sizes(session.threads[0])) == ("cline", [], [9010, 9310])


@pytest.mark.parametrize(("sent", "size"), [(1200, 1200), (200, 1100)])
def test_roos_input_includes_the_cache_unless_it_cannot(tmp_path, sent, size):
    (thread,) = task(tmp_path, turns(2), [request(0, 1000), request(10, sent, 900)]).threads
    assert (sizes(thread), thread.calls[1].model) == ([1000, size], "gpt-4o")


def test_billed_requests_with_no_reply_count_and_shift_nothing(tmp_path):
    panel = [request(0, 1000), request(10, 1100), request(12, 0), request(13, 1101), request(20, 1200)]
    (thread,) = task(tmp_path, turns(2), panel).threads
    assert sizes(thread) == [1000, 1100, 1101, 1200]
    assert [[block.text for block in call.reply] for call in thread.calls] == [["A0"], [], ["A1"], []]


def test_tools_that_are_written_as_text(tmp_path):
    call = "<read_file>\n<path>a.py</path>\n</read_file>"
    result = message("user", "[read_file for 'a.py'] Result:", "pass", DETAILS)
    history = [turns(1)[0], message("assistant", f"Looking.{call}"), result, message("assistant", "Done")]
    (thread,) = task(tmp_path, history, [request(0, 1000), request(10, 1100)]).threads
    assert prompt(thread)[2:] == [
        "assistant: Looking.",
        f"tool_call: {call}",
        "tool_result: [read_file for 'a.py'] Result:\npass",
        f"reminder: {DETAILS}",
    ]


def test_cline_deletes_a_range_and_rewrites_old_parts(tmp_path):
    panel = [request(10 * n, 1000, conversationHistoryIndex=2 * n - 1) for n in range(4)]
    panel.append(entry("text", 32, conversationHistoryDeletedRange=[2, 3]))
    write(tmp_path / "context_history.json", [[4, [2, [[0, [[START + 20, "text", ["Gone"], []]]]]]]])
    session = task(tmp_path, turns(4), panel)
    assert gone(session.threads[0]) == {"Q1": "compacted", "A1": "compacted", "Q2": "masked"}
    assert (events(session.threads[0]), session.warnings) == ([(3, "compaction")], [])


def test_roos_summary_arrives_when_the_panel_says(tmp_path):
    history = turns(4)
    for condensed in history[1:4]:
        condensed["condenseParent"] = "c"
    history.insert(4, message("assistant", "So far", at=20, isSummary=True, condenseId="c"))
    panel = [request(10 * n, 1000) for n in range(4)]
    panel.append(entry("condense_context", 33, contextCondense={"condenseId": "c"}))
    (thread,) = task(tmp_path, history, panel).threads
    assert "assistant: A1" in prompt(thread, 2)
    assert prompt(thread)[2:] == ["summary: So far", "user: Q2", "assistant: A2", "user: Q3"]


def test_the_panel_alone_gives_the_usage(tmp_path):
    session = ctxviz.load(write(tmp_path / "ui_messages.json", [request(0, 1000), request(10, 1100)]))
    assert sizes(session.threads[0]) == [1000, 1100]
    assert "is missing" in session.warnings[0]


def test_damaged_usage_is_named(tmp_path):
    session = task(tmp_path, turns(2), [request(0, 1000), entry("api_req_started", 10, text='{"tok')])
    assert sizes(session.threads[0]) == [1000, None]
    assert "1 request(s) is damaged" in session.warnings[0]


def test_a_task_with_large_files_is_listed_once(tmp_path):
    padding = "x" * 2**20
    write(tmp_path / "1/api_conversation_history.json", [*turns(1), message("user", padding)])
    write(tmp_path / "1/ui_messages.json", [request(0, 1000), entry("text", 1, text=padding)])
    assert find_logs(tmp_path) == [tmp_path / "1"]


def test_a_warning_names_the_line_of_its_message(tmp_path):
    log = turns(3)
    assert load(tmp_path, *log[:2], message("ghost", "boo"), *log[2:]).warnings[0].endswith("from line 3")
