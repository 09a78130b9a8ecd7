"""Plans: each lever is advised where it pays, and not where it does not or is already in force."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import date

import numpy as np
import pytest

import ctxviz
from ctxviz.advice.agents import CLAUDE_CODE
from ctxviz.advice.comparison import Spending, compare
from ctxviz.advice.sampling import margin_of, sample_weights
from ctxviz.cli import main
from tests.advice.logs import OPUS, SONNET, Transcript, long_session


@pytest.fixture
def plan_of(tmp_path):
    def plan(*transcripts, **options):
        [only] = ctxviz.advise([each.save(tmp_path) for each in transcripts], **options).plans
        assert all(action.saving_usd > 0 for action in [*only.actions, *only.left_out])
        return only

    return plan


def priced(plan):
    return {action.id: action for action in [*plan.actions, *plan.left_out]}


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["advise", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def test_a_long_session_is_told_to_compact_earlier_and_a_replay_with_that_setting_agrees(plan_of, tmp_path):
    plan = plan_of(long_session())
    [action], session = plan.actions, ctxviz.load(tmp_path / "run.jsonl")
    value = json.loads(action.how)["autoCompactWindow"]
    before, after = (ctxviz.replay(session, CLAUDE_CODE.policy(each)).totals for each in (None, value))
    assert action.saving_usd == pytest.approx(before.modelled_cost_usd - after.modelled_cost_usd)
    assert (action.sessions, action.calls) == (1, 60) and "~/.claude/settings.json" in action.where
    assert [point.setting for point in plan.curve if point.is_recommended] == [f"autoCompactWindow = {value}"]
    assert plan.curve[-1].cost_usd == pytest.approx(before.billed_cost_usd, rel=0.01)


def test_a_threshold_that_the_latest_session_shows_is_not_advised_for_the_older_ones(plan_of):
    def lowered(day):
        return Transcript("lowered", day).ask().work(12, 3000).compact().work(10, 3000)

    assert "compact-earlier" not in priced(plan_of(long_session(day=1), lowered(2)))
    assert "compact-earlier" in priced(plan_of(lowered(1), long_session(day=2)))


def test_a_short_session_has_nothing_worth_changing(plan_of):
    plan = plan_of(Transcript().ask().work(5))
    assert (
        plan.actions == [] and plan.together.saving_usd == 0 and plan.verdict.startswith("Nothing is worth")
    )


def with_pauses(name, lifetime, pause, day=1):
    transcript = Transcript(name, day, lifetime)
    for _ in range(6):
        transcript.ask("Go on.", after=pause).work(2)
    return transcript


def test_the_cache_lifetime_follows_the_pauses(plan_of):
    assert priced(plan_of(with_pauses("a", 300, 900)))["cache-lifetime"].how == '{"promptCacheTtl": "1h"}'
    assert priced(plan_of(with_pauses("a", 3600, 10)))["cache-lifetime"].how == '{"promptCacheTtl": "5m"}'
    assert plan_of(with_pauses("a", 300, 900), with_pauses("b", 3600, 900, day=2)).actions == []


def test_long_shell_output_is_capped_unless_the_latest_sessions_show_a_cap(plan_of):
    noisy = Transcript().ask().work(2, 6000, "Bash").work(30, 20)
    assert "bashOutputMaxChars" in priced(plan_of(noisy))["cap-tool-output"].how
    capped = [Transcript(f"capped{day}", day).ask().work(2, 400, "Bash") for day in range(2, 7)]
    assert "cap-tool-output" not in priced(plan_of(noisy, *capped))


def with_skills(name, day, *skills):
    transcript = Transcript(name, day).ask("Use /review on it.").skills(*skills)
    notes = [f"## {server}\n{'Call it for any question. ' * 200}" for server in ("docs", "tickets")]
    transcript.attach(type="mcp_instructions_delta", addedBlocks=notes)
    transcript.work(1, 20, "Skill", lambda _: {"skill": "lint"}).work(1, 20, "mcp__docs__search")
    return transcript.work(100, 20)


def test_what_is_never_used_is_named_with_its_cost_and_the_text_that_turns_it_off(plan_of):
    plan = plan_of(with_skills("run", 1, "lint", "review", "slides", "poems", "kit:draw"))
    assert json.loads(priced(plan)["unused-prefix"].how) == {
        "deniedMcpServers": [{"serverName": "tickets"}],
        "skillOverrides": {"poems": "user-invocable-only", "slides": "user-invocable-only"},
    }
    assert priced(plan)["unused-plugins"].how == "claude plugin disable kit"
    assert {part.name for part in plan.prefix if part.sessions_used} == {"lint", "review", "docs"}
    unused = sum(part.cost_usd for part in plan.prefix if not part.sessions_used)
    assert plan.together.saving_usd == pytest.approx(unused, rel=0.02)


def test_a_skill_that_has_since_been_removed_is_not_advised(plan_of):
    plan = plan_of(with_skills("old", 1, "slides", "poems"), with_skills("new", 2, "poems"))
    assert list(json.loads(priced(plan)["unused-prefix"].how)["skillOverrides"]) == ["poems"]


def test_going_on_after_a_break_is_priced(plan_of):
    def with_pause(seconds):
        return Transcript(lifetime=3600).ask().work(22, 4000).ask("Go on.", after=seconds).work(20, 20)

    assert priced(plan_of(with_pause(9000)))["compact-on-return"].how == "/compact"
    assert "compact-on-return" not in priced(plan_of(with_pause(60)))


def test_a_new_task_is_told_from_more_of_the_same(plan_of):
    def two_turns(second, request="Please find out why the nightly build fails."):
        transcript = Transcript()
        for name in ("cart", second):
            transcript.ask(request).work(
                16, 1000, "Write", lambda _, name=name: {"file_path": f"/shop/{name}.py"}
            )
        return transcript

    assert priced(plan_of(two_turns("billing")))["clear-between-tasks"].is_habit
    assert "clear-between-tasks" not in priced(plan_of(two_turns("cart")))
    assert "clear-between-tasks" not in priced(
        plan_of(two_turns("billing", "Now do the same for all of the bills."))
    )


def test_a_switch_of_model_costs_one_rewrite_unless_the_cache_was_cold_anyway(plan_of):
    def switching(after):
        return Transcript(model=SONNET).ask().work(8).ask("Go on.", after).switch(OPUS).work(3)

    cached = Transcript(model=SONNET).ask().work(8).cached
    assert priced(plan_of(switching(10)))["keep-one-model"].saving_usd == pytest.approx(
        cached * 5.75e-6, rel=0.1
    )
    assert "keep-one-model" not in priced(plan_of(switching(9000)))


def test_exploring_in_the_main_thread_is_priced(plan_of):
    def opening_with(tool):
        return Transcript().ask().work(10, 3000, tool).work(60, 20)

    assert priced(plan_of(opening_with("Grep")))["delegate-exploring"].saving_share > 0.1
    assert "delegate-exploring" not in priced(plan_of(opening_with("Fetch")))


def test_together_is_one_replay_and_no_sum(plan_of):
    transcript = Transcript()
    for _ in range(6):
        transcript.ask("Go on.", after=900).work(10, 4000)
    plan = plan_of(transcript)
    savings = [action.saving_usd for action in plan.actions]
    assert len(savings) > 1 and savings == sorted(savings, reverse=True)
    assert savings[0] < plan.together.saving_usd < 0.9 * sum(savings)


def test_calls_that_forks_share_count_once(plan_of):
    parent = long_session()
    fork = deepcopy(parent)
    fork.name = "fork"
    alone, both = plan_of(fork.work(5)), plan_of(parent, fork)
    assert (both.calls, both.cost_usd, both.actions) == (65, alone.cost_usd, alone.actions)


def test_a_sample_stands_for_all_and_says_so(plan_of):
    sessions = [with_pauses(f"s{day}", 300, 900, day).work(day) for day in range(1, 9)]
    shares = []
    with ThreadPoolExecutor(2) as executor:
        whole, sampled = (
            plan_of(*sessions),
            plan_of(*sessions, sample=4, executor=executor, progress=shares.append),
        )
    assert (sampled.replayed_sessions, whole.together.margin_usd) == (4, 0) and "4 of 8" in sampled.notes[0]
    assert abs(sampled.together.saving_usd - whole.together.saving_usd) < sampled.together.margin_usd
    assert shares == sorted(shares) and shares[-1] == 1


def test_the_weights_of_a_sample_give_back_the_total():
    costs = np.append(np.random.default_rng(0).lognormal(0, 1.5, 500), [0, 900])
    weights = sample_weights(costs, 40)
    assert (np.count_nonzero(weights), *weights[-2:]) == (40, 0, 1)
    assert weights @ costs == pytest.approx(costs.sum()) and margin_of(costs, weights) == pytest.approx(
        0, abs=1e-6
    )


def own_agent(path, n_calls, words, system=lambda number: "Be brief. " * 1500, talker="user", **request):
    messages, pairs, said = (
        [],
        [],
        {"user": "Go on.", "assistant": "Noted."} | {talker: "all is well here " * (words // 4)},
    )
    for number in range(n_calls):
        messages = [*messages, {"role": "user", "content": said["user"]}]
        body = {"model": OPUS, "system": system(number), "messages": messages} | request
        reply = {"role": "assistant", "content": [{"type": "text", "text": said["assistant"]}]}
        pairs.append(json.dumps({"request": body, "response": reply | {"type": "message"}}))
        messages = [*messages, reply]
    path.write_text("\n".join(pairs))
    return ctxviz.advise(path).plans[0]


def test_whoever_builds_an_agent_gets_a_policy_that_loads_and_keeps_the_users_words(tmp_path):
    assert "run-policy" not in priced(own_agent(tmp_path / "api.jsonl", 40, 1000, talker="user"))
    plan = own_agent(tmp_path / "api.jsonl", 40, 1000, talker="assistant")
    action = priced(plan)["run-policy"]
    result = ctxviz.replay(ctxviz.load(tmp_path / "api.jsonl"), ctxviz.Policy.from_toml(action.how))
    saving = result.recorded.totals.modelled_cost_usd - result.totals.modelled_cost_usd
    assert action.saving_usd == pytest.approx(saving) and not result.totals.overflow_calls


def test_whoever_builds_an_agent_is_told_what_breaks_the_cache(tmp_path):
    plan = own_agent(
        tmp_path / "api.jsonl", 10, 100, lambda n: f"It is 2026-06-01T09:0{n}:00Z. " + "Be brief. " * 1500
    )
    assert plan.actions[0].id == "mend-system-changed-timestamp" and plan.actions[0].saving_share > 0.5


def test_a_stuck_marker_is_priced_as_moving_it_would_be(tmp_path):
    marker = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": "Be brief. " * 1500} | marker]
    stuck = own_agent(tmp_path / "stuck.jsonl", 12, 1000, lambda _: system)
    moved = own_agent(tmp_path / "moved.jsonl", 12, 1000, lambda _: system, **marker)
    assert priced(stuck)["mend-marker-stuck"].saving_usd == pytest.approx(
        stuck.cost_usd - moved.cost_usd, rel=0.05
    )
    assert "mend-marker-stuck" not in priced(moved)


def test_captured_claude_code_is_told_to_search_for_its_tools(tmp_path):
    tools = [
        {"name": f"mcp__db__q{n}", "description": "Runs a query. " * 300, "input_schema": {}}
        for n in range(9)
    ]
    plan = own_agent(tmp_path / "api.jsonl", 10, 100, lambda _: "You are Claude Code, a CLI.", tools=tools)
    assert (plan.agent, plan.actions[0].how) == ("claude-code", '{"env": {"ENABLE_TOOL_SEARCH": "true"}}')


def spendings(day, *costs):
    return [Spending(day * 86_400.0, day * 86_400.0 + 60, 100, usd, 5000, OPUS) for usd in costs]


@pytest.mark.parametrize(
    ("after", "result"),
    [
        ((5, 6, 5, 7, 4), "cheaper"),
        ((20, 22, 19, 25, 21), "dearer"),
        ((2, 16, 4, 12, 9), "unclear"),
        ((1, 1, 1, 1), "too-few"),
        ((), "too-few"),
    ],
)
def test_before_and_after(after, result):
    running = Spending(0.0, 1e6, 100, 50.0, 5000, OPUS)
    sessions = [*spendings(0, 10, 11, 9, 12, 8), running, *spendings(5, *after)]
    found = compare("codex", sessions, date(1970, 1, 3))
    assert (found.result, found.before.sessions, found.before.cost_per_call_usd) == (result, 5, 0.1)
    assert ("Too few" in found.verdict) == (result in ("unclear", "too-few")) and "1 session" in found.notes[
        1
    ]


def test_without_a_path_the_command_reads_the_store(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path / 'store.db'}")
    code, _, error = run(capsys)
    assert code == 2 and "ctxviz import" in error
    path = long_session().save(tmp_path)
    with pytest.raises(SystemExit):
        main(["import", str(path)])
    capsys.readouterr()
    assert run(capsys, "--json")[:2] == run(capsys, "--json", path)[:2]
    assert '\n{"autoCompactWindow": ' in run(capsys)[1]
    compared = run(capsys, "--changed", "2026-07-01")[1]
    assert "Claude Code: Too few sessions to tell: 1 before and 0 after" in compared


def test_bad_input_is_named(tmp_path, capsys):
    (bad := tmp_path / "bad.jsonl").write_text("no log")
    good = Transcript().ask().work(2).save(tmp_path)
    assert [
        run(capsys, *each)[0] for each in ([bad], [good, "--changed", "soon"], [good, "--sample", 1])
    ] == [2] * 3
    code, printed, error = run(capsys, good, bad)
    assert code == 0 and "Nothing is worth changing" in printed and "bad.jsonl" in error


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_names_from_a_log_are_masked_and_inert(tmp_path, capsys, flags):
    secret = "ghp_" + "a1B2" * 9
    transcript = Transcript().ask().skills(secret)
    transcript.attach(
        type="nested_memory", path="/shop/\x1b[2J/CLAUDE.md", content="Run ./deploy_v2.sh. " * 300
    )
    printed = run(capsys, transcript.work(100, 20).save(tmp_path), *flags)[1]
    assert (
        "[masked]" in printed and "CLAUDE.md" in printed and secret not in printed and "\x1b" not in printed
    )


def test_room_left_free_is_chosen_for_the_models_in_use_and_loses_little(corpus):
    for plan in ctxviz.advise([corpus / "pi", corpus / "opencode", corpus / "mini-swe-agent"]).plans:
        assert plan.actions and all(each.fault_calls_added <= each.calls / 10 for each in plan.actions)
        if plan.agent == "pi":
            assert json.loads(priced(plan)["compact-earlier"].how)["compaction"]["reserveTokens"] < 160_000


def test_the_text_for_codex_turns_off_every_skill_that_was_priced(corpus):
    [plan] = ctxviz.advise(corpus / "codex/rollout-v0.140-compact.jsonl").plans
    turned_off = tomllib.loads(priced(plan)["unused-prefix"].how)["skills"]["config"]
    unused = {part.name for part in plan.prefix if not part.sessions_used}
    assert {skill["name"] for skill in turned_off} == unused and len(unused) > 10


def test_real_logs(corpus, capsys):
    paths = corpus / "claude-code/v2.1.126-625k.jsonl", corpus / "codex/rollout-v0.140-compact.jsonl"
    claude, codex = json.loads(run(capsys, "--json", *paths)[1])["plans"]
    assert claude["cost_usd"] == pytest.approx(92.5, abs=0.1) and claude["together"]["saving_share"] > 0.45
    assert claude["actions"][0]["id"] == codex["actions"][0]["id"] == "compact-earlier"
    assert tomllib.loads(codex["actions"][0]["how"])["model_auto_compact_token_limit"] < 200_000


def test_a_compaction_while_idle_is_kept_in_the_replay_and_taken_for_no_threshold(plan_of):
    idle = Transcript("idle", 2, 3600).ask().work(16, 4000).compact().ask("Go on.", after=9000).work(10, 20)
    plan = plan_of(long_session(lifetime=3600), idle)
    assert plan.actions[0].id == "compact-earlier" and "compact-on-return" not in priced(plan)
    assert plan.curve[-1].tokens == 967_000
