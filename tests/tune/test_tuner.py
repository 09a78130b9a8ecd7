from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

import ctxviz
from ctxviz import LogError, Policy, Rule, stages
from ctxviz.analysis.totals import sum_totals
from ctxviz.engine import PRESETS
from ctxviz.report.verdicts import COUNTS_MARKERS
from ctxviz.tune import results, tune
from ctxviz.tune.executors import make_executor
from ctxviz.tune.panel import Extent, windows_for
from tests.analysis.agent_runs import Chat, prose
from tests.tune.logs import WINDOW, write_log, write_logs

BATCHED = Policy.preset("batched", window=WINDOW)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_logs(tmp_path_factory.mktemp("logs"))


@pytest.fixture(scope="module")
def tuning(logs):
    return tune(logs, beat=BATCHED, trials=30)


def test_the_winner_is_no_worse_in_any_way_and_its_figures_are_a_replays(logs, tuning):
    winner, beat = tuning.winner.totals, tuning.beat.totals
    assert winner.fault_calls < beat.fault_calls
    assert winner.modelled_cost_usd <= beat.modelled_cost_usd
    assert winner.overflow_calls <= beat.overflow_calls
    assert winner.user_text_lost <= beat.user_text_lost
    policy = Policy.from_toml(tuning.winner.policy.to_toml())
    replayed = {log.name: ctxviz.replay(ctxviz.load(log), policy).totals for log in logs}
    assert winner == sum_totals([replayed[name] for name in tuning.tuned_on])
    assert tuning.winner.held_out == sum_totals([replayed[name] for name in tuning.held_out])


def test_nothing_that_can_run_lies_below_the_frontier(tuning):
    frontier = [(p.totals.comparable_cost, p.totals.fault_calls) for p in tuning.frontier]
    assert frontier == sorted(frontier)
    assert [faults for _, faults in frontier] == sorted({faults for _, faults in frontier}, reverse=True)
    for totals in (point.totals for point in tuning.points if point.totals.can_run):
        assert any(
            cost <= totals.comparable_cost and faults <= totals.fault_calls for cost, faults in frontier
        )


def test_the_recording_every_preset_and_hindsight_stand_beside_it(tuning):
    assert {point.name for point in (tuning.recording, *tuning.presets)} == set(PRESETS)
    assert tuning.hindsight.policy is None
    assert tuning.hindsight.totals.fault_calls < tuning.beat.totals.fault_calls


def test_held_out_sessions_have_no_say(logs, tuning):
    assert len(tuning.held_out) == 1
    sessions = [ctxviz.load(log) for log in logs if log.name in tuning.tuned_on]
    sessions = [replace(session, id="one family, so that neither is held out") for session in sessions]
    alone = tune(sessions, beat=BATCHED, trials=30)
    assert [point[:3] for point in alone.points] == [point[:3] for point in tuning.points]
    assert results.caveats(alone) == [
        "Tuned on forks of one session, so the result may not carry over to others."
    ]


def test_a_first_choice_that_costs_more_on_held_out_sessions_is_passed_over(tuning):
    assert tuning.carries_over
    # Where the policy to beat is as good as the first choice but for a cent, that choice must go.
    first = tuning.first_choice
    cheaper = first.held_out.plain(modelled_cost_usd=first.held_out.modelled_cost_usd - 0.01)
    failed = structs.replace(tuning, beat=tuning.beat._replace(held_out=cheaper), winner=None)
    assert failed.carries_over is False
    assert "more modelled cost, so it was passed over" in results.caveats(failed)[0]
    assert "both the sessions tuned on and those held out" in results.verdict(failed)


def test_a_policy_that_cannot_run_gives_way_to_one_that_can(logs):
    tuning = tune(logs, beat=Policy.preset("keep-all", window=WINDOW), trials=5)
    assert tuning.winner.totals.can_run
    assert results.verdict(tuning).startswith("The policy to beat cannot run")


def test_the_users_settings_stay(logs):
    sandwich = stages.Sandwich()
    base = Policy(
        window=WINDOW,
        pin_task=False,
        ratios=(5, 5, 30, 30, 30),
        stages=[sandwich],
        rules=[Rule(tool="run", pinned=True)],
    )
    points = tune(logs[0], base=base, trials=20).points
    assert {(p.policy.window, p.policy.ratios.output, p.policy.pin_task, p.policy.rules) for p in points} == {
        (WINDOW, 30, False, base.rules)
    }
    assert {sandwich in p.policy.stages for p in points if p.name == "tuned"} == {True}


def test_by_default_it_finds_the_cheapest_policy_and_window_within_the_fault_limit():
    chat = Chat(model="claude-sonnet-4-5")
    for number in range(40):
        chat.read(f"part_{number}.py", f"def step_{number}(): {prose(1000)}")
        chat.use("test", {"name": f"step_{number // 2}"})
    strict, loose = (tune(chat.session(), trials=40, **limit) for limit in ({}, {"fault_limit": 0.5}))
    for tuning, most in ((strict, 1), (loose, 40)):
        allowed = [
            totals.modelled_cost_usd
            for totals in (point.totals for point in tuning.points)
            if totals.fault_calls <= most
            and totals.can_run
            and not totals.overflow_calls
            and not totals.user_text_lost
        ]
        assert tuning.beat.totals == tuning.recording.totals
        assert (tuning.winner or tuning.beat).totals.modelled_cost_usd == pytest.approx(
            min(allowed), rel=0.005
        )
    assert strict.fault_limit == 0.02
    assert loose.winner.policy.window < loose.recording.totals.peak_prompt_tokens
    assert loose.winner.totals.recovery_cost_usd > 0


def test_no_window_is_tried_that_a_thread_would_really_overflow():
    long, short = Extent(20_000, 900_000, 1_000_000), Extent(5000, 30_000, 128_000)
    assert windows_for([long, short]) == (62_500, 1_000_000)
    assert windows_for([long, Extent(20_000, 350_000, 200_000)]) == (30_000, 200_000)


def test_it_says_when_nothing_wins(tmp_path):
    tuning = tune(write_log(tmp_path / "short.json", 0, turns=1), trials=10)
    assert tuning.winner is None
    assert results.verdict(tuning).startswith("Nothing beats what you have")
    assert results.caveats(tuning) == ["Tuned on one session, so the result may not carry over to others."]


def test_it_says_when_the_saving_counts_cache_markers_that_the_recording_lacks(provider, tmp_path):
    def verdict(name, options=None, **fields):
        messages = [{"role": "user", "content": prose(2000)}]
        with ctxviz.CallLog(tmp_path / name) as log:
            for _ in range(6):
                request = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": messages, **fields}
                log.write(request, provider.answer("/v1/messages", request)[1])
                messages = [*messages, {"role": "assistant", "content": "Done."}]
                messages += [{"role": "user", "content": prose(500, f"part{len(messages)}")}]
        return results.verdict(tune(tmp_path / name, trials=0, **options or {}))

    assert verdict("uncached").endswith(COUNTS_MARKERS)
    assert verdict("named", {"beat": Policy.preset("recorded")}).endswith(COUNTS_MARKERS)
    assert COUNTS_MARKERS not in verdict("both marked", {"beat": Policy.preset("fifo", window=3000)})
    assert COUNTS_MARKERS not in verdict("cached", cache_control={"type": "ephemeral"})


def test_a_window_that_nothing_fits_has_no_winner(logs):
    tuning = tune(logs[0], beat=BATCHED.sized(5), trials=5)
    assert (tuning.winner, tuning.frontier) == (None, [])
    assert results.verdict(tuning).startswith("No policy can run")


def test_with_no_time_the_presets_are_still_compared(logs):
    shares = []
    tuning = tune(logs, beat=BATCHED, time_limit=0, progress=shares.append)
    assert tuning.is_cut_short
    assert "tuned" not in {point.name for point in tuning.points}
    assert "cut the search short" in results.caveats(tuning)[-1]
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_round_that_would_pass_the_time_limit_is_made_smaller_and_not_lost(logs, monkeypatch):
    replays = []

    def replay(*arguments, **settings):
        replays.append(None)
        return ctxviz.replay(*arguments, **settings)

    monkeypatch.setattr("ctxviz.tune.panel.replay", replay)
    for module in ("panel", "tuner"):
        monkeypatch.setattr(f"ctxviz.tune.{module}.time", SimpleNamespace(time=lambda: len(replays)))
    tuning = tune(logs, beat=BATCHED, time_limit=len(logs) * (len(PRESETS) + 20))
    assert tuning.is_cut_short
    assert sum(point.name == "tuned" for point in tuning.points) >= 15


def test_the_seed_decides_the_search(logs, tuning):
    assert tune(logs, beat=BATCHED, trials=30, seed=1).points != tuning.points


def test_a_bad_log_is_reported_and_the_rest_go_on(logs, tmp_path):
    (tmp_path / "bad.json").write_text('{"messages": [')
    tuning = tune([tmp_path / "bad.json", logs[0], tmp_path / "gone.json", logs[0]], trials=5)
    assert tuning.tuned_on == ["run-0.json"]
    assert ["bad.json" in tuning.refused[0], "gone.json" in tuning.refused[1]] == [True, True]
    with pytest.raises(LogError, match=r"bad\.json"):
        tune(tmp_path / "bad.json")


def test_threads_and_processes_give_the_same_result(logs, tuning):
    with make_executor() as processes, ThreadPoolExecutor(2) as threads:
        assert tune(logs[0].parent, beat=BATCHED, trials=30, executor=processes) == tuning
        assert tune(map(ctxviz.load, logs), beat=BATCHED, trials=30, executor=threads) == tuning


def test_a_dask_cluster_gives_the_same_result(logs, tuning):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, make_executor(cluster.scheduler_address) as executor:
        assert tune(logs, beat=BATCHED, trials=30, executor=executor) == tuning
