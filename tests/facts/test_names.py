"""Sessions, threads and projects have names that a person would know."""

import pytest

import ctxviz
from ctxviz.facts.names import project_names, session_title, thread_titles
from ctxviz.model import Block, Call, Kind, Session, Slot, Span, Thread
from ctxviz.store import Store

KEY = "sk-ant-api03-Zk9QxW7vB2nM4cR8tY1uL5pD"


def thread(*texts, name="main", reply=(), **about):
    spans = tuple(Span(Block(Kind.USER, text), 0, Slot.HISTORY, index) for index, text in enumerate(texts))
    return Thread(name, (Call(time=86_400.0, reply=reply),), spans, **about)


@pytest.mark.parametrize(
    "texts",
    [
        ["Fix the\nlogin"],
        ["<command-args> Fix the login</command-args>"],
        ["<environment_context><cwd>/a</cwd></environment_context>", "Fix the login"],
        ["<IMPORTANT>You have skills</IMPORTANT>", "Fix the login"],
        ["<uploaded_files>/a</uploaded_files>\nFix the login"],
        ["<pr_description>Fix the login</pr_description><instructions>Be good</instructions>"],
        ["# Files mentioned by the user:\n## a.png\n## My request for Codex:\nFix the login"],
    ],
)
def test_a_session_is_named_by_the_users_first_real_words(texts):
    assert session_title(Session((thread(*texts),))) == "Fix the login"


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("claude-code/v2.1.126-625k.jsonl", "Add progress and throughput indicators"),
        ("claude-code/v2.1.219-fork-a.jsonl", "Website redesign proposals"),
        ("opencode/v1.2.27-error-task.json", "Replace entire with go run command"),
    ],
)
def test_the_agents_own_title_comes_first_and_is_stored(corpus, tmp_path, name, title):
    assert session_title(ctxviz.load(corpus / name)) == title
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        store.import_paths([corpus / name])
        [row] = store.search().rows
        assert session_title(store.load(row.id)) == title


def test_a_title_that_is_only_a_date_is_passed_over():
    assert session_title(Session((thread("Go"),), title="New session - 2026-03-01T10:00:00Z")) == "Go"


def test_a_session_with_no_words_is_never_named_by_an_id():
    named = Session((thread(),), name="0f63befc-0e93-49f0-bb71-150f63befcd1.jsonl", format="codex")
    assert session_title(named) == "A codex session of 1970-01-02"
    assert session_title(Session((thread(),), name="nightly.jsonl")) == "nightly.jsonl"


def test_a_title_holds_a_secret_whole_or_not_at_all():
    for padding in range(90):
        title = session_title(Session((thread(f"Use {'a' * padding} {KEY} for the tests"),)))
        assert len(title) <= 80 and (KEY in title or KEY[:2] not in title)
    assert session_title(Session((thread("修复" * 90),))) == ("修复" * 40)[:-1] + "…"


def test_threads_are_named_by_what_they_were_asked_and_no_two_alike():
    request = Block(
        Kind.TOOL_CALL, '{"subagent_type": "Plan", "description": "Split the parser"}', tool_id="t"
    )
    threads = (
        thread("Go", reply=(request,)),
        thread("You are a planner", name="agent", role="subagent", spawned_by="t"),
        thread("Count the files", name="sub-agent 2", role="subagent"),
        thread("Warmup", name="warmup", role="side"),
        thread("Warmup", name="warmup (2)", role="side"),
    )
    assert thread_titles(Session(threads)) == [
        "Main agent",
        "Plan: Split the parser",
        "Sub-agent: Count the files",
        "Side call: warmup",
        "Side call: warmup (2)",
    ]


def test_a_real_teams_threads_are_named_by_their_tasks(corpus):
    titles = thread_titles(ctxviz.load(corpus / "claude-code/v2.1.114-team-subagents"))
    assert titles[:2] == ["Main agent", "general-purpose: Research Claude Code plan mode"]


def test_projects_have_short_names_that_tell_them_apart():
    names = {
        "/home/ann/cli/.worktrees/1": "cli/.worktrees/1",
        "/home/ann/cli/.worktrees/2": "cli/.worktrees/2",
        "/home/ann/work/api": "work/api",
        "/home/ann/play/api": "play/api",
        "D:\\code\\shop": "shop",
        "": "(no project)",
    }
    assert project_names(names) == names
