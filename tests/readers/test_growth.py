"""Logs that take something back at every turn load with work in proportion to their length."""

import cProfile
import pstats

import pytest

import ctxviz
from tests.readers.agent_logs import write


def claude_code(turn, model):
    """Each prompt is answered, then edited and answered again."""
    for id in (f"abandoned {turn}", f"kept {turn}"):
        parent = f"reply kept {turn - 1}" if turn else None
        yield {"type": "user", "uuid": id, "parentUuid": parent, "message": {"content": id}}
        content = [{"type": "thinking", "thinking": id}, {"type": "text", "text": id}]
        message = {"id": id, "model": model, "content": content}
        yield {"type": "assistant", "uuid": f"reply {id}", "parentUuid": id, "message": message}


def codex(turn, _model):
    for role in ["user", "assistant"] * 2:
        yield {"type": "response_item", "payload": {"type": "message", "role": role, "content": f"{turn}"}}
    yield {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}


def own_format(turn, model):
    yield {"ctxviz": 1, "model": model}
    yield from ({"role": role, "id": f"{role} {turn}", "text": f"{turn}"} for role in ("user", "assistant"))
    if turn % 2:
        yield {"remove": [f"user {turn // 2}"]}


def n_function_calls(path):
    with cProfile.Profile() as profile:
        ctxviz.load(path)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    ("agent", "model"),
    [
        (claude_code, "claude-sonnet-4-20250514"),
        (claude_code, "claude-opus-4-6"),
        (codex, ""),
        (own_format, "gpt-4o"),
    ],
)
def test_ten_times_the_turns_take_at_most_twelve_times_the_steps(tmp_path, agent, model):
    short, long = (
        write(tmp_path / f"{n}.jsonl", *(record for turn in range(n) for record in agent(turn, model)))
        for n in (30, 300)
    )
    assert len(ctxviz.load(short).threads[0].calls) >= 30
    assert n_function_calls(long) <= 12 * n_function_calls(short)


def test_a_log_is_read_without_a_look_at_each_of_its_neighbours(tmp_path):
    log = write(tmp_path / "mine.jsonl", *claude_code(0, "claude-opus-4-6"))
    ctxviz.load(log)
    alone = n_function_calls(log)
    for number in range(1000):
        (tmp_path / f"{number}.jsonl").touch()
    assert n_function_calls(log) < alone + 10 * 1000
