"""Advice takes work in proportion to a thread's length, however many tasks it holds."""

import cProfile
import pstats

import ctxviz
from benchmarks.speed.scripted import write_thread
from ctxviz.advice.habits import Clear, new_tasks
from ctxviz.engine import replay_thread


def test_clearing_between_tasks_does_not_go_over_what_has_left(tmp_path):
    steps = []
    for calls in (150, 1500):
        write_thread(calls, log := tmp_path / f"{calls}.jsonl")
        [thread] = ctxviz.load(log).threads
        assert new_tasks(thread)
        with cProfile.Profile() as profile:
            replay_thread(thread, ctxviz.Policy.preset("keep-all"), stages=[Clear(thread)])
        steps.append(pstats.Stats(profile).total_calls)
    assert steps[1] <= 12 * steps[0]
