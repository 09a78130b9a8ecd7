import json
import stat
from io import BufferedReader, BytesIO

import pytest

from ctxviz import Assembler, CallLog, CtxvizError, LogError, Policy, load, replay
from ctxviz.dialects.requests import read_exchange
from ctxviz.engine.presets import PRESETS
from ctxviz.live.recorder import Manager
from ctxviz.model import Timeline
from ctxviz.readers.following import Follower
from ctxviz.readers.formats import call_log
from ctxviz.store.scrubbing.scrubber import Scrubber

MODEL = "gpt-4o"
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


def exchanges(n_calls, topic="a", *, is_dated=False):
    """An agent's requests, each with the reply to it."""
    history = [{"role": "user", "content": f"Review the files of {topic}."}]
    for step in range(n_calls):
        system = "You review code." + (f" Time: 2026-03-02T09:{step:02}:00Z" if is_dated else "")
        function = {"name": "read", "arguments": json.dumps({"path": f"{topic}/{step}.py"})}
        call = {"id": f"call_{topic}_{step:012}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": "Reading on.", "tool_calls": [call]}
        messages = [{"role": "system", "content": system}, *history]
        yield {"model": MODEL, "tools": TOOLS, "messages": messages}, {"choices": [{"message": reply}]}
        text = " ".join(f"{topic}_{step}_{word} = {word}" for word in range(50))
        history += [reply, {"role": "tool", "tool_call_id": call["id"], "content": text}]


def write(path, calls, policy=None):
    """Returns the bodies that were sent."""
    assembler, bodies = policy and Assembler(policy, MODEL), []
    with CallLog(path, policy) as log:
        for step, (request, response) in enumerate(calls, 1):
            prompt = assembler and assembler.step(request["messages"], tools=TOOLS, now=step)
            sent = prompt and request | prompt.request
            log.write(request, response, sent=sent, started=step)
            bodies.append(sent or request)
    return bodies


def prompts(timeline):
    return [[timeline.spans[at].block.text for at in timeline.at(call)] for call in range(timeline.n_calls)]


def test_the_log_is_private_and_replaces_nothing(tmp_path):
    write(path := tmp_path / "log.jsonl", exchanges(2))
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(tmp_path / "absent")
    for taken in (path, tmp_path / "link"):
        with pytest.raises(CtxvizError, match="never replaces"):
            CallLog(taken)
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (0o600, before)


def test_only_documented_fields_are_written(tmp_path):
    request, response = next(exchanges(1))
    server = {
        "type": "mcp",
        "server_url": "https://u:SECRET@example.com/?k=SECRET",
        "headers": {"a": "SECRET"},
    }
    request |= {"api_key": "SECRET", "extra_headers": {"x": "SECRET"}, "tools": [server]}
    with CallLog(tmp_path / "log") as log:
        log.write(request, response | {"debug": "SECRET"}, sent=request)
        log.write(request, {"error": {"message": "Bad key SECRET"}}, status=401)
    assert "SECRET" not in log.path.read_text()
    assert [event.kind for event in load(log.path).threads[0].events] == ["api_error"]


@pytest.mark.parametrize("policy", [None, Policy.preset("mask-observations", window=12_000)])
def test_it_grows_linearly(tmp_path, policy):
    for n_calls in (20, 80):
        write(tmp_path / str(n_calls), exchanges(n_calls), policy)
    assert (tmp_path / "80").stat().st_size < 4.5 * (tmp_path / "20").stat().st_size


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "recorded"])
def test_under_a_policy_it_shows_what_was_sent_and_replays_what_was_asked(tmp_path, name):
    policy = Policy.preset(name, window=9000 if PRESETS[name].settings.get("stages") else None)
    sent = write(tmp_path / "managed", exchanges(20, is_dated=True), policy)
    write(tmp_path / "asked", exchanges(20, is_dated=True))
    with CallLog(tmp_path / "sent") as log:
        for body, (_, response) in zip(sent, exchanges(20), strict=True):
            log.write(body, response, conversation="one")
    managed, asked, as_sent = (load(tmp_path / each) for each in ("managed", "asked", "sent"))
    (thread,) = managed.threads
    assert Policy.from_toml(thread.policy) == policy
    assert prompts(Timeline.recorded(thread)) == prompts(Timeline.recorded(as_sent.threads[0]))
    assert prompts(replay(managed, Policy()).threads[0].timeline) == prompts(
        Timeline.recorded(asked.threads[0])
    )


@pytest.mark.parametrize("names", [("", ""), ("first", "second")])
def test_each_conversation_is_a_thread(tmp_path, names):
    with CallLog(tmp_path / "log") as log:
        for pair in zip(exchanges(4, "a"), exchanges(4, "a" if names[0] else "b"), strict=True):
            for name, call in zip(names, pair, strict=True):
                log.write(*call, conversation=name)
    assert [len(thread.calls) for thread in load(log.path).threads] == [4, 4]


def test_it_can_be_followed_and_a_cut_costs_only_the_last_call(tmp_path):
    first, *rest = exchanges(3)
    with CallLog(tmp_path / "log.jsonl") as log:
        log.write(*first)
        follower = Follower(log.path)
        for call in rest:
            log.write(*call)
        assert follower.poll() and len(follower.session.threads[0].calls) == 3
    log.path.write_bytes(log.path.read_bytes()[:-20])
    session = load(log.path)
    assert (len(session.threads[0].calls), session.warnings) == (2, ["line 4: cut off, skipped"])


@pytest.mark.parametrize("policy", [None, Policy.preset("batched", window=9000)])
def test_following_parses_each_call_once_and_gives_what_loading_does(tmp_path, monkeypatch, policy):
    calls = [call for pair in zip(exchanges(14, "a"), exchanges(14, "b"), strict=True) for call in pair]
    manager, parsed = policy and Manager(policy), []
    with CallLog(tmp_path / "log.jsonl", policy) as log:

        def add(request, response, started, status=200):
            usage = {"usage": {"prompt_tokens": 40 + 300 * len(request["messages"]), "completion_tokens": 30}}
            sent = manager and manager.manage(request, "chat").body
            log.write(request, response | usage, sent=sent, started=started, status=status)

        def poll():
            with monkeypatch.context() as patch:
                patch.setattr(
                    call_log, "read_exchange", lambda *a, **k: parsed.append(1) or read_exchange(*a, **k)
                )
                assert follower.poll()
            for followed, loaded in zip(follower.session.threads, load(log.path).threads, strict=True):
                for part in ("name", "role", "policy", "calls", "spans", "events"):
                    assert getattr(followed, part) == getattr(loaded, part)

        add(*calls[0], 1)
        follower = Follower(log.path)
        for started, call in enumerate(calls[1:-2], 2):
            add(*call, started)
            poll()
        assert len(parsed) == 25 * (2 if policy else 1)
        # A failure and a call that began before the last one change what was read.
        add(calls[-2][0], {"error": {"type": "overloaded"}}, 40, 529)
        poll()
        add(*calls[-1], 50), poll()
        add(*calls[-2], 45), poll()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "log").write_text('{"ctxviz_calls": 2}\n')
    with pytest.raises(LogError, match="needs a newer ctxviz"):
        load(tmp_path / "log")


def test_it_is_stored_whole_and_an_added_key_is_not(tmp_path):
    write(path := tmp_path / "log.jsonl", exchanges(12), Policy.preset("batched", window=9000))
    scrubber, written = Scrubber(load(path)), path.read_bytes()
    assert b"".join(scrubber.scrub(BufferedReader(BytesIO(written)))) == written
    edited = written.replace(b'{"new":{', b'{"new":{"vault":"SECRET",').replace(
        b'{"time"', b'{"k":"SECRET","time"'
    )
    assert b"SECRET" not in b"".join(scrubber.scrub(BufferedReader(BytesIO(edited))))


def test_a_request_with_no_input_is_a_call(tmp_path):
    with CallLog(tmp_path / "log") as log:
        log.write({"model": MODEL, "instructions": "Be brief.", "input": []}, {"id": "r1", "output": []})
        log.write({"model": MODEL, "input": "Hello", "previous_response_id": "r1"}, {"output": []})
    assert [len(thread.calls) for thread in load(log.path).threads] == [2]


def test_text_with_half_a_surrogate_pair_is_logged_once(tmp_path):
    request = {"model": MODEL, "messages": [{"role": "user", "content": "cut \ud83d"}]}
    with CallLog(path := tmp_path / "calls.jsonl") as log:
        log.write(request, {})
        log.write(request, {})
    assert path.read_text().count("cut ") == 1
