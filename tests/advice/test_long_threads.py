"""Advice takes work in proportion to a thread's length, however many tasks it holds."""

import cProfile
import pstats
from functools import partial

import ctxviz
from benchmarks.speed.scripted import write_thread
from ctxviz.advice.habits import Clear
from ctxviz.engine import replay_thread


def test_clearing_between_tasks_does_not_go_over_what_has_left(tmp_path, monkeypatch):
    monkeypatch.setattr("ctxviz.advice.habits.new_tasks", lambda thread: range(0, len(thread.calls), 10))
    steps = []
    for calls in (100, 1000):
        write_thread(calls, log := tmp_path / f"{calls}.jsonl")
        [thread] = ctxviz.load(log).threads
        replay = partial(replay_thread, thread, ctxviz.Policy.preset("keep-all"), stages=[Clear(thread)])
        replay()  # What every replay shares is then done.
        with cProfile.Profile() as profile:
            replay()
        steps.append(pstats.Stats(profile).total_calls)
    assert steps[1] <= 12 * steps[0]
