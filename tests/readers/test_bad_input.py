"""What no format may crash or hang on, in its reader or in a replay."""

import gzip
import json
import pickle
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxviz
from ctxviz.model import Timeline
from ctxviz.readers import read_uploads
from ctxviz.readers.formats import FORMATS
from tests.readers.agent_logs import prompt, sizes
from tests.readers.samples import samples

every_format = pytest.mark.parametrize("name", [name for name in FORMATS if name != "codex-exec"])
"""But for the one that never shows the user's words."""


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def replayed(text):
    """What a file gives, once each session's sizes are checked and it has been through a replay."""
    loaded = read_uploads([("log.jsonl", text.encode())])
    for session in loaded.sessions:
        for thread in session.threads:
            timeline = Timeline.recorded(thread)
            assert (timeline.tokens >= 0).all()
            assert all(
                said in (None, size) for said, size in zip(sizes(thread), timeline.prompt_tokens, strict=True)
            )
        totals = ctxviz.replay(session, ctxviz.Policy.preset("batched", window=2000)).totals
        assert totals.calls == sum(len(thread.calls) for thread in session.threads)
    return loaded


def read(text):
    (session,) = replayed(text).sessions
    return session


@every_format
def test_the_sample_is_read_by_its_own_reader(name):
    session = read(lines(samples()[name]))
    assert (session.format, session.warnings) == (name, [])
    assert prompt(session.threads[0]) == ["user: Hello"]
    assert sizes(session.threads[0]) == [None if name in ("copilot-cli", "cursor", "swe-agent") else 900]


@every_format
@pytest.mark.parametrize(
    "text",
    ["half \ud83d", "<|endoftext|><|im_start|>", "a" + " " * 2**20],
    ids=["surrogate", "special", "spaces"],
)
def test_awkward_text_is_kept_as_text(name, text):
    session = read(lines(samples(text)[name]))
    assert prompt(session.threads[0]) == ["user: " + text.replace("\ud83d", "\ufffd")]


@every_format
@pytest.mark.parametrize("size", [None, -5, "n/a", float("nan"), 10**30])
def test_unusable_usage_is_unknown(name, size):
    assert sizes(read(lines(samples(size=size)[name])).threads[0]) == [None]


@every_format
@pytest.mark.parametrize("as_array", [False, True])
def test_the_way_a_file_was_saved_makes_no_difference(name, as_array):
    records = samples()[name]
    values = [records] if as_array else records
    text = "\n\n".join(json.dumps(value, indent=2, sort_keys=True) for value in values)
    session = read("\ufeff" + text.replace("\n", "\r\n"))
    assert (session.format, session.warnings) == (name, [])
    assert prompt(session.threads[0]) == ["user: Hello"]


@every_format
def test_a_cut_off_last_line_costs_that_line(name):
    records = samples()[name]
    session = read(lines(records) + '{"type": "us')
    assert prompt(session.threads[0]) == ["user: Hello"]
    assert session.warnings == [f"line {len(records) + 1}: cut off, skipped"]


@pytest.mark.parametrize(
    "name", ["claude-code", "codex", "gemini-cli", "pi", "copilot-cli", "langchain", "ctxviz"]
)
def test_unknown_record_types_are_counted(name):
    session = read(lines([*samples()[name], {"type": "hologram"}, {"type": "hologram"}]))
    first = len(samples()[name]) + 1
    assert session.warnings == [f"skipped 2 record(s) of unknown type: 'hologram' (2), from line {first}"]


@every_format
def test_duplicate_ids_give_at_most_one_call_each(name):
    threads = read(lines(samples()[name] * 2)).threads
    assert sum(len(thread.calls) for thread in threads) in (1, 2)


@pytest.mark.parametrize("name", ["claude-code", "pi", "otel", "langfuse", "langsmith"])
@pytest.mark.parametrize("parent", ["b", "nowhere"])
def test_parent_cycles_and_dangling_parents_lose_no_call(name, parent):
    text = re.sub(r'("parent\w+": )(null|"a")', rf'\1"{parent}"', lines(samples()[name]))
    assert sizes(read(text).threads[0]) == [900]


@pytest.mark.parametrize("name", ["har", "claude-tap", "claude-trace"])
def test_http_headers_are_dropped(name):
    text = re.sub(
        r'("re(quest|sponse)": \{)', r'\1"headers": {"x-api-key": "hunter2"}, ', lines(samples()[name])
    )
    assert "hunter2" in text
    assert b"hunter2" not in pickle.dumps(read(text))


@every_format
@pytest.mark.parametrize("gap", ["", " ", "\ufeff"])
@pytest.mark.parametrize("n_joined", [1, -1], ids=["first two", "all"])
def test_records_that_share_a_line_are_all_read(name, gap, n_joined):
    text = lines(samples('a }{"b": \\')[name] + samples("Again", 950)[name])
    apart, joined = read(text), read(text.replace("\n", gap, n_joined))
    assert [(prompt(t), sizes(t)) for t in joined.threads] == [(prompt(t), sizes(t)) for t in apart.threads]
    assert len(joined.warnings) == len(apart.warnings)


@every_format
def test_a_whole_record_is_read_after_a_cut_off_one(name):
    *earlier, last = samples()[name]
    session = read(lines(earlier) + '{"type": "us' + lines([last]))
    assert prompt(session.threads[0]) == ["user: Hello"]
    assert session.warnings == [f"line {len(earlier) + 1}: cut off, skipped"]


def test_limits_are_above_real_use(corpus, tmp_path):
    """The largest real log with 256 MB of Anthropic's largest requests added, and the fullest folder."""
    log = max((corpus / "claude-code").glob("*.jsonl"), key=lambda path: path.stat().st_size).read_bytes()
    [alone] = read_uploads([("log.jsonl", log)]).sessions
    largest = json.dumps({"type": "progress", "data": "x" * 32 * 2**20}).encode() + b"\n"
    day = gzip.compress(log + b"\n", 1) + gzip.compress(largest) * 8
    loaded = read_uploads([("log.jsonl.gz", day)])
    assert not loaded.refused
    assert [sizes(thread) for thread in loaded.sessions[0].threads] == list(map(sizes, alone.threads))
    fullest = max(
        (path for path in corpus.rglob("*") if path.is_dir()), key=lambda path: len([*path.iterdir()])
    )
    for path in fullest, shutil.make_archive(tmp_path / "run", "zip", fullest):
        assert ctxviz.load_all(path)


def places(value):
    """Each (holder, key) in nested data."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD_VALUES = st.sampled_from(
    [None, True, -1, 10**9, 1e300, "", "a", "b", '[{"role":', [], {}, [[]], [{}], [None]]
)


@settings(max_examples=150)
@given(st.sampled_from(list(FORMATS)), st.data())
def test_any_changed_values_give_a_session_or_a_refusal_that_names_a_cause(name, data):
    records = json.loads(json.dumps(samples()[name] + samples("Again", 950)[name]))
    for _ in range(data.draw(st.integers(1, 4))):
        choices = list(places(records))
        holder, key = choices[data.draw(st.integers(0, len(choices) - 1))]
        holder[key] = json.loads(json.dumps(data.draw(ODD_VALUES)))
    loaded = replayed(lines(records))
    assert loaded.sessions or loaded.refused
    assert not any("not in the shape of" in str(error) for error in loaded.refused)
