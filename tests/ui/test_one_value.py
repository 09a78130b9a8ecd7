"""One figure, one value: the dashboard, its CSVs, the shared page, the terminal and a notebook all say what
the JSON holds, and round it alike."""

import csv
import html
import io
import json
import re
from contextlib import redirect_stdout
from functools import partial

import pyarrow as pa
import pytest

import ctxviz
from ctxviz import cli
from ctxviz.analysis.amounts import amount_of, counted, dollars, percent, short_tokens
from ctxviz.cli.options import assumptions_from
from ctxviz.engine import Policy
from ctxviz.report.charts.over_calls import slots_figure
from ctxviz.report.sides import sides_of
from ctxviz.report.tables import DOLLARS, PERCENT, cell_text
from ctxviz.ui import elements
from tests.advice.logs import Transcript, long_session
from tests.ui.test_headline import drawn

WINDOW = 40_000
SETTINGS = {
    "recorded": {},
    "replayed": {"--policy": "batched", "--window": WINDOW},
    "what-if": {"--cache-lifetime": 3600},
    "own-price": {"--price": "claude-opus-4-7=1,2"},
}
VIEWS = ("Slots", "Evictions", "Cache", "Cost", "Threads", "Findings")


def made_up(folder, flaw=""):
    """With an expired cache, a compaction, a sub-agent, and costs on both sides of ten cents."""

    def file(number):
        return {"file_path": f"/shop/part{number % 3}.py"}

    main = Transcript().ask().work(5, 6000, "Read", file).ask(after=900).work(2).compact().work(2, 40, "Bash")
    agent = Transcript("agent").ask("Count the tests.").work(3).ask(after=900).work(1)
    main.lines += [line | {"isSidechain": True, "agentId": "a1", "sessionId": "run"} for line in agent.lines]
    replies = [line["message"] for line in main.lines if line["type"] == "assistant"]
    for reply in {"no-usage": replies, "one-unbilled": replies[3:4]}.get(flaw, []):
        del reply["usage"]
    for reply in replies * (flaw == "no-price"):
        reply["model"] = "house-model"
    return main.save(folder)


def run(*arguments):
    """A command's output. Under `capsys`, Streamlit's logger would keep a stream that is then closed."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as output, pytest.raises(SystemExit):
        cli.main(list(map(str, arguments)))
    output.seek(0)
    return output.read()


def flat(text):
    """The words of HTML, Markdown or a terminal, with one space between them."""
    text = re.sub(r"<(script|style|svg).*?</\1>|</?[a-z][^>]*>", " ", text, flags=re.DOTALL)
    return " ".join(re.sub(r"[\\*`]", "", html.unescape(text)).split())


def shown_cells(frame):
    texts = frame.proto.arrow_data.styler.display_values
    return pa.ipc.open_stream(texts).read_pandas() if texts else None


class Dashboard:
    """Each view's words, and the rows of each table as its CSV has them."""

    def __init__(self, session, monkeypatch, views=VIEWS, **state):
        self.words, self.tables, drawn_tables = {}, {}, []
        monkeypatch.setattr(elements, "csv_button", drawn_tables.append)
        self.app = app = drawn(session, view=views[0], side="Replayed", **state)
        for view in views:
            if view != views[0]:
                drawn_tables.clear()
                app.session_state["state"].view = view
                assert not app.run().exception
            texts = [each.value for each in (*app.markdown, *app.caption, *app.subheader, *app.info)]
            texts += [f"{each.label} {each.value} {each.delta}" for each in app.metric]
            self.words[view] = flat(" ".join([*texts, *(each.label for each in app.expander)]))
            frames = {tuple(frame.value.columns): frame for frame in app.dataframe}
            for table in drawn_tables:
                frame = frames[tuple(column.heading for column in table.columns)]
                self.tables[table.name] = self._csv_as_shown(table, frame)

    @staticmethod
    def _csv_as_shown(table, frame):
        """Each amount sorts as the CSV's number, and reads as that number does everywhere else."""
        rows = list(csv.DictReader(io.StringIO(table.to_csv().decode("utf-8-sig"))))
        for column in (column for column in table.columns if column.unit in (DOLLARS, PERCENT) and rows):
            values = [float(row[column.heading]) if row[column.heading] else None for row in rows]
            assert list(shown_cells(frame)[column.heading]) == [cell_text(v, column.unit) for v in values]
            assert frame.value[column.heading].dropna().tolist() == [v for v in values if v is not None]
        return rows


def cell(row, start):
    text = next(text for heading, text in row.items() if heading.startswith(start))
    return float(text) if text else None


def assert_one_value(log, setting, tmp_path, monkeypatch):
    options = {"--policy": "recorded"} | SETTINGS[setting]
    replay = partial(run, "replay", log, *(word for pair in options.items() for word in pair))
    data, terminal = json.loads(replay("--json")), flat(replay("--html", tmp_path / "page.html"))
    page = flat((tmp_path / "page.html").read_text().partition("<script>")[0])
    session, policy = ctxviz.load(log), Policy.preset(options["--policy"]).sized(options.get("--window"))
    prices = [options["--price"]] if "--price" in options else None
    assumptions = assumptions_from(prices, options.get("--cache-lifetime"), "", False)
    notebook = flat(ctxviz.replay(session, policy, assumptions=assumptions)._repr_html_())
    board = Dashboard(session, monkeypatch, policy=policy, assumptions=assumptions)
    words, totals, threads = board.words, data["totals"], data["threads"]
    side, is_priced = "Replayed" if setting == "replayed" else "Recorded", not totals["unpriced_calls"]
    is_billed = setting in ("recorded", "own-price") and totals["billed_cost_usd"] is not None
    key = "billed_cost_usd" if is_billed else "modelled_cost_usd" if is_priced else "relative_cost"
    basis, amount = "billed" if is_billed else "modelled", partial(amount_of, is_priced=is_priced)

    def says(phrase, *places):
        assert [phrase in place for place in places] == [True] * len(places), phrase

    # The session
    calls = counted(totals["calls"], "call")
    says(calls, terminal, page, notebook, words["Slots"])
    says(f"{calls} · {amount(totals[key])} ({basis})", page, words["Threads"])
    first = totals["billed_cost_usd"] or data["recorded_totals"]["modelled_cost_usd"]
    answer = f"{dollars(first) if is_priced else 'No price is known'} {calls}"
    says(answer, page[:400], *[words["Slots"]] * (side == "Recorded"))
    low, high = totals["fault_calls_at_least"], totals["fault_calls"]
    figures = {
        "Peak context": short_tokens(totals["peak_prompt_tokens"]),
        "Cost": amount(totals["modelled_cost_usd" if is_priced else "relative_cost"]),
        "Cache hit rate": percent(totals["modelled_cache_hit_rate"]),
        "Evictions": f"{totals['evictions']:,}",
        "Fault calls": f"{high:,}" if low == high else f"{low:,}–{high:,}",
        "User text lost": percent(totals["user_text_lost"]),
    }
    assert re.search(side + "".join(rf" {re.escape(text)} \([a-z ]+\)" for text in figures.values()), page)
    for label, text in figures.items():
        before = r" \S+(?: tok)? [a-z]+" * (side == "Replayed")
        assert all(re.search(f"{label}{before} {re.escape(text)} ", each) for each in (terminal, notebook))
        says(f"{label} {text} recorded", *[words["Slots"]] * (side == "Replayed"))
    if (hits := data["reported_cache_hit_rate"]) is not None:
        says(f"Cache hit rate {percent(hits)} reported", terminal)
        says(f"Reported hit rate: {percent(hits)}.", page, notebook)

    # Its threads
    for thread, row in zip(threads, board.tables["threads"], strict=True):
        own = thread["totals"]
        expected = own["calls"], own["peak_prompt_tokens"], own[key], own["fault_calls"]
        assert [cell(row, start) for start in ("Calls", "Peak", "Cost", "Fault")] == pytest.approx(expected)
        assert row["Thread"] == thread["title"]
        says(f" {own['calls']:,} {amount(own[key])} ", terminal)
        if len(threads) > 1 and is_priced:
            says(f" {own['calls']:,} {own['peak_prompt_tokens']:,} {dollars(own[key])} ", page)
    main, whose = threads[0]["totals"], side + " in this thread" * (len(threads) > 1)
    says(f"{side.lower()}: {amount(main[key])} ({basis})", words["Cost"])
    if main["evictions"]:
        says(f"{whose}: {counted(main['evictions'], 'eviction')}", words["Evictions"])
        dropped = re.search(r"(\d+) blocks? went \(\S+ tokens", terminal)
        says(dropped[0], words["Evictions"])
        assert int(dropped[1]) in [call["evicted"] for call in threads[0]["calls"]]

    # Cache breaks, which leave out the minor ones everywhere
    def breaks_in(some):
        found = [call["cache_break"] for thread in some for call in thread["calls"] if call["cache_break"]]
        usd = sum(each["extra_usd"] or 0 for each in found)
        return usd, counted(len(found), "cache break") + f" cost {dollars(usd)}" * bool(usd) if found else ""

    says(breaks_in(threads)[1], terminal, page)
    usd, phrase = breaks_in(threads[:1])
    says(phrase and f"{whose}: {phrase}", words["Cache"])
    says(f"Breaks {dollars(usd)}", *[words["Cost"]] * is_priced)

    # Tools, files and findings
    for by in ("tool", "file") if is_priced else ():
        rows = [row for row in data[f"cost_by_{by}"] if not row["is_rest"]]
        for row in rows[:3]:
            says(f" {dollars(row['cost_usd'])} {percent(row['share'])} ", terminal, page)
        if side == "Recorded":
            in_csv = [cell(row, "Cost") for row in board.tables.get(f"costliest-{by}s", [])]
            assert in_csv == pytest.approx([row["cost_usd"] for row in rows])
    says(f"{side}: {counted(len(data['findings']), 'finding')}", words["Findings"])
    for finding in (each for each in data["findings"][:8] if each["usd"]):
        says(f"({finding['rule']}, {dollars(finding['usd'])} {finding['basis']})", terminal, page)
        says(f"{dollars(finding['usd'])} ({finding['basis']})", words["Findings"])

    if setting == "recorded":
        assert_one_value_when_stored(log, data, breaks_in(threads)[1], tmp_path, monkeypatch)


def assert_one_value_when_stored(log, data, breaks, tmp_path, monkeypatch):
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path}/store.db")
    totals = data["totals"]
    cost = totals["billed_cost_usd"] or totals["modelled_cost_usd"]
    hits = data["reported_cache_hit_rate"] or totals["modelled_cache_hit_rate"]
    run("import", log)
    listed = flat(run("list")).replace("~", "")
    assert f" {totals['calls']} {dollars(cost)} {totals['peak_prompt_tokens']:,} {percent(hits)} " in listed
    summary = flat(run("summary", "--by", "tool"))
    assert breaks in summary
    if cost:
        assert f"{counted(totals['calls'], 'call')}: {dollars(cost)}," in summary
        assert f"{counted(totals['calls'], 'call')}, {dollars(cost)} " in flat(run("advise"))
        assert f" {dollars(cost)}" in run("check", log, "--max-cost", 1000)
        for row in data["cost_by_tool"][:5]:
            assert f" {dollars(row['cost_usd'])} {percent(row['share'])} " in summary


@pytest.mark.parametrize(
    ("flaw", "setting"),
    [
        *(("", setting) for setting in SETTINGS),
        *((f, "recorded") for f in ("one-unbilled", "no-usage", "no-price")),
    ],
)
def test_made_up_logs(flaw, setting, tmp_path, monkeypatch):
    assert_one_value(made_up(tmp_path, flaw), setting, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("log", "setting"),
    [
        ("claude-code/v2.1.114-team-subagents", "replayed"),
        ("claude-code/v2.1.17-compact-microcompact.jsonl", "what-if"),
        ("codex/rollout-v0.144-two-models.jsonl", "recorded"),
    ],
)
def test_real_logs(corpus, log, setting, tmp_path, monkeypatch):
    assert_one_value(corpus / log, setting, tmp_path, monkeypatch)


def test_a_hover_rounds_a_calls_cost_as_its_table_does(tmp_path):
    main = ctxviz.replay(ctxviz.load(made_up(tmp_path)), "recorded").threads[0]
    hover = slots_figure(sides_of(main))["data"][-1]
    costs = list(map(dollars, main.cost.per_call))
    assert {len(cost) for cost in costs} == {len("$0.35"), len("$0.0349")}
    assert list(map(html.unescape, hover["text"])) == [f"cost (modelled): {cost}" for cost in costs]
    assert "%{text}" in hover["hovertemplate"]


def test_a_change_that_is_being_tried_does_not_pass_for_the_sidebars_policy(tmp_path, monkeypatch):
    session = ctxviz.load(long_session().save(tmp_path))
    [plan] = ctxviz.advise(session).plans
    plain, trying = (
        Dashboard(
            session,
            monkeypatch,
            ("Compare", "Export"),
            compared=(),
            tried=tried,
            policy=ctxviz.Policy.preset("batched"),
        )
        for tried in ("", plan.actions[0].id)
    )
    assert plan.actions[0].title in trying.words["Compare"]
    assert trying.tables["policies"] == plain.tables["policies"]
    assert trying.app.code[0].value == plain.app.code[0].value
    assert [each.label for each in trying.app.slider] == [each.label for each in plain.app.slider]
    assert all("without the change that you are trying" in words for words in trying.words.values())


@pytest.mark.parametrize(
    ("rule", "value", "text"),
    [(dollars, 0.3492, "$0.35"), (dollars, 0.09999, "$0.10"), (percent, 0.005, "<1%"), (percent, 0, "0%")],
)
def test_the_rules_of_rounding(rule, value, text):
    assert rule(value) == text
