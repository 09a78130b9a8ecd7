from pathlib import Path

import numpy as np
import pytest

import ctxviz
from ctxviz.analysis.shares import PARTS, account_of, bills_of, divide, session_shares

SAMPLES = sorted((Path(__file__).parents[2] / "sample_sessions").glob("*.json*"))


@pytest.mark.parametrize("policy", ["recorded", "batched"])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_rows_add_up_to_the_sessions_cost(path, policy):
    result = ctxviz.replay(ctxviz.load(path), policy)
    for by in ("part", "tool", "file"):
        shares = session_shares(result, by)
        has_usage = result.totals.billed_cost_usd is not None
        assert shares.basis == ("billed" if policy == "recorded" and has_usage else "modelled")
        expected = getattr(result.totals, f"{shares.basis}_cost_usd" if shares.is_priced else "relative_cost")
        assert shares.total == pytest.approx(expected)
        assert shares.breaks == pytest.approx(sum(bill.totals["breaks"] for bill in bills_of(result)))
        assert sum(row.tokens for row in shares.rows) == result.totals.prompt_tokens
        assert all(row.cost >= 0 for row in shares.rows)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_only_the_counted_calls_are_divided(path):
    bill = bills_of(ctxviz.replay(ctxviz.load(path), "recorded"))[0]
    counted = np.arange(bill.timeline.n_calls) % 3 == 1
    assert divide([bill], "tool", [counted]).total == pytest.approx(bill.per_call.total[counted].sum())
    per_call = account_of(bill, is_priced=bill.is_priced).parts_per_call()
    parts = dict.fromkeys(PARTS, 0) | {row.name: row.cost for row in divide([bill], "part", [counted]).rows}
    assert list(parts.values()) == pytest.approx(per_call[:, counted].sum(axis=1))


def test_the_costliest_file_of_a_real_session(corpus):
    shares = session_shares(ctxviz.replay(ctxviz.load(corpus / "pi/v1-compact.jsonl"), "recorded"), "file")
    assert shares.named[0].name.endswith("interactive-mode.ts")
    assert shares.named[0].cost == pytest.approx(7.63, rel=0.02)
