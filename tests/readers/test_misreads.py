"""Files that would give a plausible wrong result are refused, and their look-alikes are not."""

import json
from importlib import import_module

import pytest

import ctxviz
from ctxviz.model import LogError
from ctxviz.readers import read_uploads
from ctxviz.readers.formats import FORMATS
from ctxviz.readers.loading import read_stored
from tests.readers.agent_logs import load, prompt, sizes
from tests.readers.samples import samples

ASKED, ANSWER = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}


def encoded(records, encoding="utf-8"):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode(encoding)


def refusal(data):
    (error,) = read_uploads([("log.jsonl", data)]).refused
    return str(error)


@pytest.mark.parametrize("name", FORMATS)
def test_no_agents_reader_claims_another_format(name):
    general = {name, "messages", "api-pairs"}
    readers = {other: import_module(module) for other, module in FORMATS.items() if other not in general}
    assert [other for other, reader in readers.items() if any(map(reader.matches, samples()[name]))] == []


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("iflow/session.jsonl", "iFlow"),
        ("droid/session.jsonl", "Droid"),
        ("droid", "Droid"),
        ("continue-cli/session.json", "Continue"),
        ("windsurf/session.jsonl", "Windsurf"),
        ("antigravity/transcript.jsonl", "Antigravity"),
        ("kiro-cli/transcript.jsonl", "Kiro"),
    ],
)
def test_real_logs_with_no_reader_are_refused_by_name(corpus, path, name):
    with pytest.raises(LogError, match=f"{name} .*does not read; capture"):
        ctxviz.load(corpus.parent / "more-formats/not-asked-for" / path)


@pytest.mark.parametrize(
    ("first", "name"),
    [
        ({"type": "user", "parentUuid": None, "sessionId": "session-0a1b2c3d-1", "message": ASKED}, "iFlow"),
        ({"sessionId": "s", "projectHash": "p", "messages": [{"type": "qwen"}]}, "early Qwen"),
        ({"type": "system", "qwen_code_version": "1"}, "Qwen Code's printed"),
        ({"type": "init", "session_id": "s", "model": "m", "timestamp": 1}, "Gemini CLI's printed"),
        ({"working_dir": "/", "message_count": 2}, "Goose"),
        ([{"mapping": {}, "current_node": "a"}], "ChatGPT"),
    ],
)
def test_a_known_format_is_not_taken_for_the_one_that_it_resembles(first, name):
    assert name in refusal(encoded([first, ASKED, ANSWER])).partition("does not read")[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "records",
    [
        [[ASKED, ANSWER | {"metrics": {"inputTokens": 900}}]],
        [ASKED, ANSWER | {"tokens": {"output": 1, "input": 900}}],
        [{"messages": [ASKED, ANSWER], "stats": {"prompt_tokens": 900}}],
        [[ASKED, ANSWER | {"usage": {"prompt_tokens": 7}}, ASKED, ANSWER | {"meta": {"tokensIn": 900}}]],
        [[ASKED, ANSWER | {"usage": {"input_tokens": 7, "cacheReadTokens": 900}}]],
        [{"type": "assistant", "parentUuid": None, "uuid": "a", "message": ANSWER, "promptTokenCount": 900}],
    ],
)
def test_counts_that_would_be_lost_are_a_refusal(records, encoding):
    assert ": 900); put each call's `usage`" in refusal(encoded(records, encoding))


def test_counts_in_what_was_said_are_not_usage(tmp_path):
    use = {"type": "tool_use", "id": "t", "name": "price", "input": {"input_tokens": 900}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": '{"prompt_tokens": 5}'}
    session = load(tmp_path, [ASKED, ANSWER | {"content": [use]}, ASKED | {"content": [result]}, ANSWER])
    assert sizes(session.threads[0]) == [None, None]


def test_records_beside_a_conversation_are_counted(tmp_path):
    session = load(tmp_path, {"type": "step"}, {"messages": [ASKED, ANSWER]})
    assert session.warnings == ["skipped 1 record(s) of unknown type: 'step' (1), from line 1"]


@pytest.mark.parametrize("name", ["claude-code", "codex", "messages", "vscode-chat"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("안녕하세요", "cp949"),
        ("请修改这个文件", "gbk"),
        ("表示を直してください", "shift_jis"),
        ("Привет", "cp1251"),
        ("Déjà vu à Orléans", "cp1252"),
    ],
)
def test_another_encoding_is_refused(name, text, encoding):
    assert "neither UTF-8 nor UTF-16; save it as UTF-8" in refusal(encoded(samples(text)[name], encoding))


@pytest.mark.parametrize(
    ("damaged", "read_as"),
    [
        (b"a\xffb", "a\ufffdb"),
        ("안녕하세요".encode()[:-1], "안녕하세\ufffd"),
        (b"\\n".join([b"cut \xe2\x94"] * 5), "\n".join(["cut \ufffd"] * 5)),
    ],
)
def test_damage_in_utf8_costs_only_itself(damaged, read_as):
    data = encoded(samples()["claude-code"]).replace(b"Hello", damaged)
    (session,) = read_uploads([("log.jsonl", data)]).sessions
    assert prompt(session.threads[0]) == [f"user: {read_as}"]
    assert "not UTF-8" in session.warnings[0]


def test_a_stored_copy_still_opens():
    iflow = [record | {"sessionId": "session-0a1b2c3d-1"} for record in samples()["claude-code"]]
    files = [
        ("fork.jsonl", encoded(iflow)),
        ("counts.json", encoded([[ASKED, ANSWER | {"tokensIn": 900}]])),
        ("korean.json", encoded(samples("안녕하세요")["messages"], "cp949")),
    ]
    assert len(read_uploads(files).refused) == len(read_stored(files, None).sessions) == 3
