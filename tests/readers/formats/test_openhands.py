from tests.readers.agent_logs import events, gone, load, prompt, sizes


def action(number, name, source="agent", **args):
    return {"id": number, "source": source, "action": name, "args": args}


def say(number, text, source="agent"):
    return action(number, "message", source, content=text)


def tool_step(number, tool_id, output):
    calls = [{"id": name, "function": {"name": "read", "arguments": name}} for name in "ab"]
    response = {"id": "r1", "usage": {"prompt_tokens": 500}, "choices": [{"message": {"tool_calls": calls}}]}
    link = {"tool_call_metadata": {"tool_call_id": tool_id, "model_response": response}}
    seen = {"id": number + 1, "source": "agent", "observation": "read", "content": output, "extras": {}}
    return [action(number, "read") | link, seen | link]


def test_one_response_is_one_call_however_often_it_is_repeated(tmp_path):
    log = [say(0, "go", "user"), *tool_step(1, "a", "A"), *tool_step(3, "b", "B"), say(5, "done")]
    for records in ([log], log):
        session = load(tmp_path, *records)
        (thread,) = session.threads
        assert (session.format, sizes(thread)) == ("openhands", [500, None])
        assert prompt(thread) == [
            "user: go",
            "tool_call: a",
            "tool_call: b",
            "tool_result: A",
            "tool_result: B",
        ]


def test_a_rows_metrics_give_usage_to_plain_replies_and_long_output_is_cut(tmp_path):
    usages = [
        {"response_id": f"r{number}", "prompt_tokens": size} for number, size in enumerate((500, 600, 70), 1)
    ]
    row = {
        "history": [say(0, "go", "user"), *tool_step(1, "a", "0123456789"), say(3, "done")],
        "metrics": {"token_usages": usages},
        "metadata": {"llm_config": {"max_message_chars": 4}},
    }
    threads = load(tmp_path, row, row | {"instance_id": "two"}).threads
    assert {thread.name: sizes(thread) for thread in threads} == {
        "main": [500, 600],
        "other calls": [70],
        "two": [500, 600],
        "two: other calls": [70],
    }
    assert prompt(threads[0])[-1] == "tool_result: 01\n[... Observation truncated due to length ...]\n89"


def test_a_condensation_forgets_a_range(tmp_path):
    forget = {
        "forgotten_events_start_id": 2,
        "forgotten_events_end_id": 3,
        "summary": "so far",
        "summary_offset": 2,
    }
    log = [
        action(0, "system", content="Rules", tools=[]),
        say(1, "go", "user"),
        say(2, "1"),
        say(3, "more", "user"),
        say(4, "2"),
        action(5, "condensation", **forget),
        say(6, "3"),
    ]
    (thread,) = load(tmp_path, log).threads
    assert prompt(thread) == ["system: Rules", "user: go", "summary: so far", "assistant: 2"]
    assert gone(thread) == {"1": "compacted", "more": "compacted"}
    assert events(thread) == [(2, "compaction"), (2, "unlogged_summary_call")]


def test_an_event_of_an_unknown_source_is_counted(tmp_path):
    session = load(tmp_path, [say(0, "go", "user"), say(1, "?", "oracle"), say(2, "done", "agent")])
    assert prompt(session.threads[0]) == ["user: go"]
    assert session.warnings == ["skipped 1 record(s) of unknown type: 'source oracle' (1), from line 1"]


def test_a_warning_names_the_line_of_its_event(tmp_path):
    log = [say(0, "go", "user"), say(1, "hm"), say(2, "boo", "ghost"), say(3, "on", "user"), say(4, "done")]
    assert load(tmp_path, *log).warnings[0].endswith("from line 3")
