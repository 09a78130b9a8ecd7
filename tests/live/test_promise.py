"""A policy that runs live is billed what its replay promised. A refused request raises in the SDK."""

from statistics import mean

import pytest

import ctxviz
from ctxviz import Policy
from ctxviz.model import Timeline
from ctxviz.report.verdicts import session_verdict
from tests.live.promise import ROUTES, Agent, Setup

# Each takes the next seed, whatever comes of it.
PAIRS = [(route, model) for route, models in ROUTES.items() for model in models]
SETUPS = [Setup(*pair, seed, 24, 16_000, has_clock=seed == 2) for seed, pair in enumerate(PAIRS)]
WITH_EVERY_POLICY = (SETUPS[1], SETUPS[3])
"""One for each provider's rules."""
ONE_OF_EACH_KIND = ("batched", "rolling-summary", "claude-code")


def trims(timeline):
    return (timeline.evictions > 0).tolist()


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: f"{setup.route}-{setup.model}")
def test_the_bill_is_within_five_percent_of_the_promise(provider, tmp_path, setup):
    agent = Agent(provider, setup, tmp_path)
    policies = agent.policies(trials=20) if setup in WITH_EVERY_POLICY else agent.presets(ONE_OF_EACH_KIND)
    alike = []
    for name, policy in policies.items():
        gaps = agent.gaps(policy)
        assert abs(gaps.logged) < 0.05, name
        # A close call can fall either way, and in so short a run one trim more is over 5% of the bill.
        replayed = ctxviz.replay(agent.recording, policy).threads[0].timeline
        if trims(replayed) == trims(Timeline.recorded(agent.last_run.threads[0])):
            assert abs(gaps.foretold) < 0.05, name
            alike.append(gaps.foretold)
    assert len(alike) > len(policies) / 2 and abs(mean(alike)) < 0.03


@pytest.mark.parametrize("setup", SETUPS[:4], ids=lambda setup: setup.model)
def test_given_usage_each_block_has_the_size_that_a_replay_gives_it(provider, tmp_path, setup):
    agent = Agent(provider, setup._replace(calls=8, has_clock=False), tmp_path)
    provider.reset(agent.script())
    agent.loop(agent.client, assembler := ctxviz.Assembler(Policy(), setup.model), None)
    live = [
        size for step in assembler.state()["steps"] for each in step["arrived"] for size in each["reported"]
    ]
    assert live == [span.tokens for span in agent.recording.threads[0].spans]


def test_a_recording_that_caches_only_its_system_text_is_promised_the_policys_markers(provider, tmp_path):
    agent = Agent(provider, Setup("assembler", "claude-sonnet-4-6", 1, 12), tmp_path)
    agent.own_markers = {}
    agent.recording = agent.run(None)
    unmanaged = provider.bill
    assert abs(agent.gaps(Policy()).foretold) < 0.01 and provider.bill < 0.7 * unmanaged
    replay = ctxviz.replay(agent.recording, Policy())
    assert replay.recorded.totals.modelled_cost_usd == pytest.approx(unmanaged)
    assert "cache markers" in session_verdict(replay) and "markers" not in session_verdict(replay.recorded)
