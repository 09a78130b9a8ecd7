import json
import re
from pathlib import Path

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

import ctxviz
from ctxviz.analysis.bill import split_bill
from ctxviz.report.json_data import report_data
from ctxviz.report.tables import costliest_table, evictions_table
from ctxviz.store import Filter, Store
from tests.analysis.agent_runs import Chat
from tests.gate.runs import KEY, calls, with_clock, write

SAMPLES = Path(__file__).parents[2] / "sample_sessions"
BAIT = f'<img src="x" onerror="alert(1)"> api_key={KEY}'


def result_of(name, policy="recorded"):
    return ctxviz.replay(ctxviz.load(next(SAMPLES.glob(f"scripted-{name}.*"))), ctxviz.Policy.find(policy))


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize("policy", ["recorded", "rolling-summary"])
@pytest.mark.parametrize("name", ["coding-run", "subagents", "korean-chat", "support-bot"])
def test_calls_and_breaks_have_the_values_of_the_json(name, policy):
    result = result_of(name, policy)
    threads = report_data(result)["threads"]
    expected = [(t["name"], number, call) for t in threads for number, call in enumerate(t["calls"], 1)]
    breaks = iter(records(result.breaks))
    for row, (thread, number, call) in zip(records(result.calls), expected, strict=True):
        slots, reported, found, time = map(call.pop, ("slots", "reported", "cache_break", "time"))
        place = {"thread": thread, "call": number}
        usage = {f"reported_{name}": count for name, count in (reported or {"prompt_tokens": None}).items()}
        assert row | call | slots | place | usage | {"cache_break": found and found["cause"]} == row
        assert (row["time"] and row["time"].timestamp()) == pytest.approx(time, abs=1e-5)
        assert not found or next(breaks) == found | place
    assert next(breaks, None) is None


def test_blocks_have_the_values_of_the_tables():
    session = ctxviz.load(SAMPLES / "scripted-coding-run.jsonl")
    result = ctxviz.replay(session, ctxviz.Policy.preset("batched", window=64_000))
    [run], blocks = result.threads, result.blocks
    assert (blocks.tokens * blocks.calls).sum() == result.totals.prompt_tokens
    by_file = {
        row["key"]: row["cost_usd"] for row in report_data(result)["cost_by_file"] if not row["is_rest"]
    }
    assert blocks.groupby("file").modelled_cost_usd.sum().to_dict() == pytest.approx(by_file)
    costliest = costliest_table(split_bill(run.timeline, run.assumptions), 1)
    name, _, *figures = costliest.row(costliest.items[0])
    top = blocks.nlargest(1, "modelled_cost_usd").iloc[0]
    assert list(top[["block", "tokens", "first_call", "calls", "modelled_cost_usd"]]) == [name, *figures[:4]]
    evictions = evictions_table(run.timeline)
    gone = blocks[blocks.evicted][["left_at", "block", "slot", "tokens", "why"]].itertuples(index=False)
    assert sorted(map(tuple, gone)) == sorted(
        (a, b, *c) for a, b, _, *c in map(evictions.row, evictions.items)
    )


def test_unknown_is_na_and_types_do_not_depend_on_the_log():
    bare, full = result_of("korean-chat"), result_of("coding-run")
    assert bare.calls[["time", "model", "billed_cost_usd", "reported_prompt_tokens"]].isna().all(axis=None)
    assert bare.blocks.modelled_cost_usd.isna().all() and bare.breaks.empty
    for name in ("calls", "blocks", "breaks"):
        types = [list(map(str, getattr(result, name).dtypes)) for result in (bare, full)]
        assert types[0] == types[1] and "object" not in types[0]
    assert full.calls.attrs["basis"]["modelled_cost_usd"] == "modelled"


def test_a_block_has_no_cost_if_a_call_that_carried_it_has_no_price(tmp_path):
    log = list(calls())
    log[0]["request"]["model"] = "home-made"
    blocks = ctxviz.replay(ctxviz.load(write(tmp_path / "a.jsonl", log)), "recorded").blocks
    assert list(blocks.modelled_cost_usd.isna()) == list(blocks.first_call == 1)


def test_frames_mask_secrets(tmp_path):
    result = ctxviz.replay(ctxviz.load(write(tmp_path / "a.jsonl", task=BAIT, system=with_clock)), "recorded")
    for frame in (result.blocks, result.breaks):
        assert "[masked]" in frame.to_csv() and "Zq7" not in frame.to_csv()


def test_the_stores_frame_has_the_values_of_list(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path / 'store.db'}")
    with Store() as store:
        store.import_paths([SAMPLES / "scripted-korean-chat.json", SAMPLES / "scripted-subagents.jsonl"])
        frame, empty = store.frame(), store.frame(Filter(formats=["none"]))
    for row, listed in zip(records(frame), json.loads(run("list", "--json")[1]), strict=True):
        del listed["sparkline"]
        assert row == listed | {"started": listed["started"] and pd.Timestamp(listed["started"])}
    assert empty.empty and list(map(str, empty.dtypes)) == list(map(str, frame.dtypes))


def shown(value):
    return DisplayFormatter().format(value)[0]


def test_a_result_shows_a_table_and_a_chart_that_stay_small():
    session = Chat().work(3000).session()
    for value in (session, ctxviz.replay(session, ctxviz.Policy.preset("batched", window=16_000))):
        html = shown(value)["text/html"]
        assert all(part in html for part in ("<table", "<svg", "Fault calls", "3,001 calls"))
        assert len(html) < 20_000


def test_a_display_requests_nothing_and_keeps_log_text_inert(tmp_path):
    log = write(tmp_path / "<b>.jsonl", system=with_clock, n=30, line_3=json.dumps({"type": BAIT}))
    session = ctxviz.load(log)
    for value in (session, ctxviz.replay(session), ctxviz.advise([log, tmp_path / BAIT])):
        bundle = shown(value)
        tags = set(re.findall(r"<(\w+)", bundle["text/html"]))
        assert {"div"} <= tags <= {"div", "table", "tr", "th", "td", "svg", "path", "text", "tspan"}
        assert "&lt;img" in bundle["text/html"] and "Zq7" not in str(bundle)
