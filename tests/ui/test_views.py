"""Every view of many kinds of log, drawn without a browser."""

import json

import pytest
from streamlit.testing.v1 import AppTest

from ctxviz.engine import Policy
from ctxviz.readers import read_paths
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.state import SIDES, State
from ctxviz.ui.views import VIEWS
from tests.live.test_call_log import exchanges, write
from tests.ui.browsing import ROOT, SAMPLES


def assert_every_view_draws(path, policy):
    state = State(UNSTORED, policy=policy, kept={UNSTORED: read_paths([path]).sessions[0]})
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    app.session_state["state"] = state
    for state.view in VIEWS:
        for state.side in SIDES:
            app.run()
            assert [(error.message, error.stack_trace) for error in app.exception] == []
            assert not app.error
            assert len(app.metric) >= 6 or policy.as_recorded
    return app


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("scripted-*")), ids=lambda path: path.stem)
def test_samples(sample):
    assert_every_view_draws(sample, Policy.preset("rolling-summary", window=30_000))


def test_a_log_under_a_policy_has_its_promise_in_the_headline(tmp_path):
    usage = {"usage": {"prompt_tokens": 2000, "completion_tokens": 9}}
    calls = ((request, response | usage) for request, response in exchanges(8, is_dated=True))
    write(tmp_path / "log", calls, Policy.preset("batched", window=6000))
    app = assert_every_view_draws(tmp_path / "log", Policy.preset("recorded"))
    assert any("it promised" in text.value for text in app.markdown)


@pytest.mark.parametrize("name", ["recorded", "batched"])
@pytest.mark.parametrize("roles", [("user", "assistant"), ("assistant",), ("assistant", "user", "assistant")])
def test_the_smallest_logs(tmp_path, roles, name):
    (tmp_path / "hi.json").write_text(json.dumps([{"role": role, "content": "Hi"} for role in roles]))
    assert_every_view_draws(tmp_path / "hi.json", Policy.preset(name, window=1))


@pytest.mark.parametrize(
    "path",
    [
        "claude-code/v2.1.45-compact-image.jsonl",
        "codex/rollout-v0.142-spark-compact.jsonl",
        "claude-tap/claude-code-compaction.json",
        "copilot-cli/v1.0.64-sonnet.jsonl",
        "langfuse/ai-sdk-support-2.json",
        "swe-agent/replay-marshmallow-1867.traj",
    ],
)
def test_real_logs(corpus, path):
    assert_every_view_draws(corpus / path, Policy.preset("smart", window=48_000))


@pytest.mark.parametrize(
    ("path", "heading", "top_file"),
    [
        ("pi/v1-compact.jsonl", r"1 thread: **\$42.60** (billed)", ("interactive-mode.ts", 7.63)),
        ("claude-code/v2.1.114-team-subagents", r"7 threads: **\$5.45** (billed)", ("research-plan", 0.11)),
    ],
)
def test_cost_ranks_files_over_the_whole_session(corpus, path, heading, top_file):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    session = read_paths([corpus / path]).sessions[0]
    app.session_state["state"] = State(UNSTORED, view="Cost", kept={UNSTORED: session})
    app.run()
    assert any(heading in text.value for text in app.markdown)
    name, cost, _ = app.dataframe[0].value.iloc[0]
    assert name.startswith(top_file[0]) and round(cost, 2) == top_file[1]
