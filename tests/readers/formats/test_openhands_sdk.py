import pytest

import ctxviz
from ctxviz.readers.loading import read_uploads
from tests.readers.agent_logs import gone, load, prompt, sizes, write


def message(role, text):
    return {"kind": "MessageEvent", "source": role, "llm_message": {"role": role, "content": text}}


def act(tool_id, response_id):
    call = {"id": tool_id, "name": "bash", "arguments": tool_id}
    return {"kind": "ActionEvent", "thought": [], "tool_call": call, "llm_response_id": response_id}


def observe(tool_id):
    return {"kind": "ObservationEvent", "tool_call_id": tool_id, "observation": {"output": tool_id.upper()}}


def usage(response_id, prompt_tokens, written=0):
    return {"response_id": response_id, "prompt_tokens": prompt_tokens, "cache_write_tokens": written}


EVENTS = [
    {"kind": "SystemPromptEvent", "system_prompt": {"text": "Rules"}, "tools": []},
    message("user", "go"),
    *(act("a", "r1"), act("b", "r1"), observe("a"), observe("b"), act("c", "r2"), observe("c")),
    {"kind": "Condensation", "forgotten_event_ids": list("2345"), "summary": "so far", "summary_offset": 2},
    message("assistant", "done"),
]
METRICS = {
    "default": {"token_usages": [usage("r1", 4, 500), usage("r2", 504, 30), usage("r3", 525)]},
    "condenser": {"token_usages": [usage("r9", 4, 96)]},
}


@pytest.fixture
def run(tmp_path):
    for number, event in enumerate(EVENTS):
        write(
            tmp_path / "events" / f"event-{number:05}-x.json", {"id": str(number), "source": "agent"} | event
        )
    agent = {"llm": {"model": "claude-sonnet-4", "max_input_tokens": 200000}}
    write(
        tmp_path / "base_state.json", {"id": "c1", "agent": agent, "stats": {"service_to_metrics": METRICS}}
    )
    return tmp_path


@pytest.mark.parametrize("named", [".", "base_state.json", "events"])
def test_events_are_joined_with_their_usage(run, named):
    session = ctxviz.load(run / named)
    main, condenser = session.threads
    assert (session.format, session.id, main.stated_window) == ("openhands-sdk", "c1", 200000)
    assert (sizes(main), sizes(condenser), condenser.role) == ([504, 534, 525], [100], "side")
    assert prompt(main) == ["system: Rules", "user: go", "summary: so far", "tool_call: c", "tool_result: C"]
    assert gone(main) == dict.fromkeys("abAB", "compacted")


def test_events_alone_still_give_calls(run):
    (run / "base_state.json").unlink()
    assert [sizes(thread) for thread in ctxviz.load(run).threads] == [[None, None, None]]


def test_an_upload_may_have_lost_its_folders(run):
    (session,) = read_uploads((path.name, path.read_bytes()) for path in run.rglob("*.json")).sessions
    assert sizes(session.threads[0]) == [504, 534, 525]


def test_each_row_of_an_evaluation_is_a_thread(tmp_path):
    history = [{"id": str(number), "source": "agent"} | event for number, event in enumerate(EVENTS)]
    row = {
        "history": history,
        "metrics": METRICS["default"],
        "metadata": {"llm": {"model": "claude-sonnet-4"}},
    }
    session = ctxviz.load(write(tmp_path / "output.jsonl", row, row | {"instance_id": "shop-2"}))
    assert (session.format, [thread.name for thread in session.threads]) == (
        "openhands-sdk",
        ["main", "shop-2"],
    )
    assert [sizes(thread) for thread in session.threads] == [[504, 534, 525]] * 2
    assert session.threads[1].calls[0].model == "claude-sonnet-4"


def test_a_warning_names_the_line_or_the_file_of_its_event(run, tmp_path_factory):
    strange = {"id": "x", "source": "agent", "kind": "NewEvent"}
    events = [{"id": str(number), "source": "agent"} | event for number, event in enumerate(EVENTS)]
    for records in (
        [*events[:2], strange, *events[2:]],
        [{"history": h} for h in (events, events, [strange], events)],
    ):
        [warning] = load(tmp_path_factory.mktemp("log"), *records).warnings
        assert warning.endswith("from line 3")
    write(run / "events/event-00003-y.json", strange)
    assert ctxviz.load(run).warnings[0].endswith("from event-00003-y.json: line 1")
