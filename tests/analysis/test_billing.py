"""What is billed beside a call's plain counts, at which tier, and against what the log itself states."""

import json

import pytest

import ctxviz
from ctxviz.analysis.assumptions import Assumptions, Price
from ctxviz.analysis.bill import drill_down, split_bill, split_billed
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.cost import billed_cost
from ctxviz.dialects.langchain import langchain_usage
from ctxviz.model import Block, CallDraft, Kind, Session, Usage
from ctxviz.providers import rates
from ctxviz.readers.builder import ThreadBuilder
from ctxviz.readers.stated import state_total
from ctxviz.report.verdicts import stated_by_log
from ctxviz.store.scrubbing.captures import api_pairs
from ctxviz.tokens import Sizer

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-4-7"
QUESTION = [{"role": "user", "content": "Which way is north?"}]


@pytest.fixture
def recorded(tmp_path):
    def of(*records, **assumed):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return ctxviz.replay(ctxviz.load(path), "recorded", assumptions=Assumptions(**assumed))

    return of


def pair(model, usage, asked=None, **answered):
    request = {"model": model, "messages": QUESTION, **(asked or {})}
    response = {"model": model, "content": "Up.", "usage": usage, **answered}
    return {"timestamp": "2026-07-01T10:00:00Z", "request": request, "response": response}


def counts(prompt, output, **more):
    return {"input_tokens": prompt, "output_tokens": output, "cache_read_input_tokens": 0, **more}


@pytest.mark.parametrize(
    ("passes", "window", "millionths"),
    [
        ([(1000, 10, "message"), (1500, 20, "message")], 1000, 2500 * 3 + 30 * 15),
        (
            [(1000, 10, "message"), (2000, 100, "advisor_message", OPUS), (1200, 20, "message")],
            1000,
            2200 * 3 + 30 * 15 + 2000 * 5 + 100 * 25,
        ),
        ([(60_000, 500, "compaction"), (900, 20, "message")], 60_000, 60_900 * 3 + 520 * 15),
        ([(100, 500, "compaction"), (900, 20, "message")], 900, 1000 * 3 + 520 * 15),
        ([(1300, 0, "message", OPUS), (1000, 20, "fallback_message", SONNET)], 1000, 3000 + 300),
        ([(1300, 4, "message", OPUS), (1000, 20, "fallback_message", SONNET)], 1000, 3300 + 6500 + 100),
    ],
)
def test_the_bill_is_the_sum_of_the_passes_and_the_window_is_not(recorded, passes, window, millionths):
    listed = [counts(*each[:2], **dict(zip(("type", "model"), each[2:], strict=False))) for each in passes]
    result = recorded(pair(SONNET, counts(99_999, 1, iterations=listed)))
    [run] = result.threads
    assert result.totals.peak_prompt_tokens == window
    assert result.totals.billed_cost_usd == pytest.approx(millionths / 1e6)
    assert result.totals.modelled_cost_usd == pytest.approx(millionths / 1e6)
    for bill in (split_bill(run.timeline), split_billed(run.thread)):
        assert (bill.total, sum(row.cost for row in drill_down(bill))) == pytest.approx(
            (millionths / 1e6,) * 2
        )
    assert Session.from_bytes(result.session.to_bytes()).threads[0].calls == run.thread.calls


def test_a_pass_by_a_model_with_no_price_leaves_its_call_unbilled(recorded):
    passes = [counts(1000, 10, type="message"), counts(900, 5, type="advisor_message", model="sage-9")]
    assert recorded(pair(SONNET, counts(1000, 10, iterations=passes))).totals.unbilled_calls == 1


@pytest.mark.parametrize(
    ("model", "in_usage", "asked", "answered", "factor"),
    [
        ("claude-opus-4-6", {"speed": "fast", "service_tier": "standard"}, {}, {}, 6),
        ("claude-opus-5", {"speed": "fast"}, {}, {}, 2),
        ("claude-opus-5", {"speed": "standard"}, {"speed": "fast"}, {}, 1),
        (SONNET, {"service_tier": "batch"}, {}, {}, 0.5),
        ("gpt-5.5", {}, {}, {"service_tier": "priority"}, 2.5),
        ("gpt-5", {}, {"service_tier": "flex"}, {}, 0.5),
        ("gpt-5", {}, {"service_tier": "priority"}, {"service_tier": "default"}, 1),
        ("gemini-2.5-pro", {}, {}, {"service_tier": "priority"}, 1.8),
    ],
)
@pytest.mark.parametrize("is_own_price", [False, True])
def test_a_service_tier_changes_the_bill_and_every_replay(
    recorded, model, in_usage, asked, answered, factor, is_own_price
):
    prices = (Price(model=model, input=7, output=9),) if is_own_price else ()

    def costs(record):
        result = recorded(record, prices=prices)
        replayed = ctxviz.replay(result.session, assumptions=result.assumptions)
        return result.totals.billed_cost_usd, replayed.totals.modelled_cost_usd

    expected = [factor * cost for cost in costs(pair(model, counts(900, 50)))]
    assert costs(pair(model, counts(900, 50, **in_usage), asked, **answered)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("written", "plain", "factor"),
    [
        ("anthropic:claude-sonnet-4-6", SONNET, 1),
        ("openai:gpt-5", "gpt-5", 1),
        ("google-gla:gemini-2.5-pro", "gemini-2.5-pro", 1),
        ("ca.anthropic.claude-sonnet-4-6", SONNET, 1),
        ("bedrock:us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", 1),
        ("openrouter:anthropic/claude-sonnet-4.6", SONNET, 1),
        ("Claude Sonnet 4.6", SONNET, 1),
        ("anthropic/claude-opus-4.6-fast", "claude-opus-4-6", 6),
        ("deepseek/deepseek-r1:free", SONNET, 0),
        ("ollama/deepseek-r1", SONNET, 0),
        ("ollama:llama3", SONNET, 0),
        ("lmstudio/openai/gpt-oss-20b", SONNET, 0),
        ("mistral:7b", SONNET, 0),
        ("Qwen3-8B-Q4_K_M.gguf", SONNET, 0),
    ],
)
def test_a_model_is_priced_as_people_write_it(written, plain, factor):
    assert rates(written) == pytest.approx([factor * rate for rate in rates(plain)])


def test_a_tier_with_no_price_is_named(recorded):
    [warning] = recorded(pair("gpt-5", counts(900, 5), service_tier="glacial")).warnings
    assert "glacial" in warning


def test_a_cloud_model_of_a_local_runner_is_not_free():
    assert not rates("gpt-oss:120b-cloud") or rates("gpt-oss:120b-cloud").input


@pytest.mark.parametrize(("total", "output"), [(1070, 70), (1050, 50)])
def test_reasoning_is_added_where_the_total_shows_it_apart(recorded, total, output):
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 20}
    assert recorded(pair("grok-4", usage)).totals.billed_output_tokens == output


@pytest.mark.parametrize(("cost", "n_warnings"), [(0.0045, 0), (0, 0), (0.02, 1)])
def test_a_stated_cost_is_compared_with_the_bill(recorded, cost, n_warnings):
    result = recorded(pair(SONNET, counts(1000, 100, cost=cost)))
    assert result.totals.stated_cost_usd == (cost or None)
    assert sum("$0.0200" in each and "$0.0045" in each for each in result.warnings) == n_warnings
    assert len(result.warnings) == n_warnings


@pytest.mark.parametrize(
    ("usages", "n_warnings", "prompt", "output"),
    [
        ([None, None], 0, 3000, 300),
        ([Usage(1000, output=100), None], 0, 3000, 300),
        ([Usage(1000), Usage(2000)], 0, 3000, 300),
        ([Usage(1000, output=100), Usage(2000, output=200)], 0, 3000, 300),
        ([Usage(1000, output=100), Usage(1500, output=200)], 1, 2500, 300),
    ],
)
def test_a_total_fills_in_what_its_calls_lack_and_checks_the_rest(usages, n_warnings, prompt, output):
    builder = ThreadBuilder()
    for usage in usages:
        builder.append([Block(Kind.USER, "Go on.")])
        builder.call(CallDraft(SONNET, usage=usage, reply=[Block(Kind.ASSISTANT, "Yes.", "assistant")]))
    assert len(state_total(builder.thread.calls, Usage(3000, output=300), 0.5)) == n_warnings
    thread = Sizer(builder.finish()).thread()
    totals = ctxviz.replay(Session((thread,)), "recorded").totals
    assert (totals.billed_prompt_tokens, totals.billed_output_tokens) == (prompt, output)
    assert (totals.stated_cost_usd, totals.unbilled_calls) == (0.5, 0)
    cost = (prompt * 3 + output * 15) / 1e6
    assert (
        billed_cost(thread).total,
        sum(row.cost for row in drill_down(split_billed(thread))),
    ) == pytest.approx((cost, cost))
    assert [call.usage for call in thread.calls] == usages
    assert ("3,000 prompt" in stated_by_log(totals)) == (None in usages)


# What each kind of log says of its usage.


def usage_in(result, call=0):
    return result.session.threads[0].calls[call].usage


def test_geminis_tool_tokens_are_billed_and_are_no_part_of_the_window(recorded):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "toolUsePromptTokenCount": 5000}
    request = {"model": "gemini-2.5-pro", "contents": [{"role": "user", "parts": [{"text": "Look it up."}]}]}
    totals = recorded(pair("", None) | {"request": request, "response": {"usageMetadata": usage}}).totals
    assert (totals.peak_prompt_tokens, totals.billed_prompt_tokens) == (100, 5100)
    assert totals.billed_cost_usd == pytest.approx((5100 * 1.25 + 100) / 1e6)


def generation(details, messages=QUESTION):
    about = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "2026-07-01T10:00:00Z"}
    return about | {"model": SONNET, "input": messages, "output": "Up.", "usageDetails": details}


@pytest.mark.parametrize(
    ("details", "write_1h"),
    [
        ({"input": 7, "cache_creation_input_tokens": 900, "total": 1217}, None),
        ({"input": 907, "cache_creation_input_tokens": 900, "total": 1217}, None),
        ({"input": 1207, "cache_creation_input_tokens": 900, "total": 1217}, None),
        ({"input": 7, "input_ephemeral_1h_input_tokens": 900}, 900),
        ({"input": 7, "input_cache_creation": 900, "input_cache_creation_1h": 900}, 900),
    ],
)
def test_langfuse_buckets_count_each_token_once(recorded, details, write_1h):
    usage = usage_in(recorded(generation(details | {"output": 10, "cache_read_input_tokens": 300})))
    assert usage == Usage(1207, 300, 900, write_1h, 10)


def test_writes_under_markers_for_an_hour_are_billed_as_such(recorded):
    part = {"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    traced = generation(
        {"input": 0, "cache_creation_input_tokens": 2000, "output": 0}, [{"role": "user", "content": [part]}]
    )
    assert recorded(traced).totals.billed_cost_usd == pytest.approx(2000 * 6 / 1e6)


@pytest.mark.parametrize(("prompt", "read", "write"), [(1207, 300, 900), (7, 300, 900), (1207, 600, 1800)])
def test_langchains_versions_agree(prompt, read, write):
    raw = {"input_tokens": prompt, "input_token_details": {"cache_read": read, "cache_creation": write}}
    assert langchain_usage(raw) == Usage(1207, 300, 900)


def test_one_call_shows_that_a_gateway_leaves_the_cache_out(recorded):
    records = [pair(SONNET, {"prompt_tokens": size, "cache_read_input_tokens": 2000}) for size in (5, 3000)]
    assert recorded(*records).totals.prompt_tokens == 7005


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_converse_pair_is_captured_traffic(recorded, is_streamed):
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    request = {
        "system": [{"text": "Be brief."}, point],
        "toolConfig": {"tools": [{"toolSpec": {"name": "compass", "inputSchema": {"json": {}}}}]},
        "messages": [{"role": "user", "content": [{"text": "North?"}]}],
    }
    usage = {"inputTokens": 4, "outputTokens": 9, "totalTokens": 2013, "cacheWriteInputTokens": 2000}
    use = {"toolUseId": "a", "name": "compass"}
    whole = {"output": {"message": {"content": [{"toolUse": use | {"input": {"x": 1}}}]}}, "usage": usage}
    stream = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": use}}},
        *(
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": piece}}}}
            for piece in ('{"x"', ":1}")
        ),
        {"metadata": {"usage": usage}},
    ]
    url = "https://bedrock.example/model/us.anthropic.claude-sonnet-4-6/converse"
    record = {"url": url, "request": request, "response": stream if is_streamed else whole}
    result = recorded(record)
    [thread] = result.session.threads
    kinds = [span.block.kind for span in thread.spans if span.block.text]
    assert kinds == [Kind.TOOL_DEFINITION, Kind.SYSTEM, Kind.USER]
    assert [(block.name, json.loads(block.text)) for block in thread.calls[0].reply] == [
        ("compass", {"x": 1})
    ]
    assert result.totals.billed_cost_usd == pytest.approx((4 * 3 + 2000 * 6 + 9 * 15) / 1e6)
    assert recorded(api_pairs(record)).session.threads[0].calls == thread.calls


def test_a_request_that_sends_only_what_is_new_keeps_the_rest_in_place(recorded):
    first = pair(SONNET, None, {"system": "Be brief.", "thread": {"type": "create"}}, id="m1")
    news = [{"role": "system", "content": "Now in French."}, {"role": "user", "content": "And south?"}]
    second = pair(SONNET, None, {"messages": news, "thread": {"previous_message_id": "m1"}}, id="m2")
    [run] = recorded(first, second).threads
    texts = [run.timeline.spans[index].block.text for index in run.timeline.at(1)]
    assert texts == ["Be brief.", "Which way is north?", "Up.", "Now in French.", "And south?"]


@pytest.mark.parametrize("shape", ["request", "list", "lines", "trace"])
def test_a_system_message_stays_where_it_stands(recorded, shape):
    said = [("system", "A"), ("user", "B"), ("assistant", "C"), ("system", "D"), ("user", "E")]
    messages = [{"role": role, "content": text} for role, text in said]
    answered = [*messages, {"role": "assistant", "content": "F"}]
    records = {
        "request": [pair(SONNET, None, {"messages": messages})],
        "list": [answered],
        "lines": answered,
        "trace": [generation({}, messages)],
    }
    timeline = recorded(*records[shape]).threads[0].timeline
    assert "".join(timeline.spans[index].block.text for index in timeline.at(timeline.n_calls - 1)) == "ABCDE"


@pytest.mark.parametrize(("model", "is_sent"), [(SONNET, False), ("glm-5", True)])
def test_only_anthropic_leaves_out_the_billing_header(recorded, model, is_sent):
    system = [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "Hi."}]
    [thread] = recorded(pair(model, None, {"model": SONNET, "system": system})).session.threads
    assert any("cch=" in span.block.text for span in thread.spans) == is_sent


def rollout(*entries):
    start = [("session_meta", {"id": "t"}), ("turn_context", {"model": "gpt-5.4"}), said("user", "Go.")]
    return [{"type": kind, "payload": payload} for kind, payload in (*start, *entries)]


def said(role, text):
    return "response_item", {"type": "message", "role": role, "content": [{"type": "text", "text": text}]}


def counted(prompt, read=0):
    usage = {"input_tokens": prompt, "cached_input_tokens": read, "output_tokens": 10}
    return "event_msg", {"type": "token_count", "info": {"last_token_usage": usage}}


def usage_record(prompt, id):
    return "token_usage_record", {"response_id": id, "usage": counted(prompt)[1]["info"]["last_token_usage"]}


@pytest.mark.parametrize("order", [1, -1])
def test_codex_counts_a_response_once_and_its_compaction_too(recorded, order):
    result = recorded(
        *rollout(
            said("assistant", "One."),
            *[usage_record(5000, "a"), counted(5000)][::order],
            *[usage_record(5100, "b")] * 2,
            ("compacted", {"compaction_response_id": "b", "replacement_history": []}),
            (
                "event_msg",
                {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}},
            ),
            said("assistant", "Two."),
            *[usage_record(900, "c"), counted(900)][::order],
            ("event_msg", {"type": "thread_settings_applied", "thread_settings": {}}),
            said("assistant", "Three."),
            counted(1000),
        )
    )
    assert (result.totals.calls, result.totals.prompt_tokens, result.warnings) == (4, 12_000, [])
    cost = (12_900 * 2.5 + 50 * 15) / 1e6
    assert (result.totals.billed_cost_usd, result.totals.modelled_cost_usd) == pytest.approx((cost, cost))


def test_codexs_running_total_shows_a_call_that_is_missing(recorded):
    events = [counted(1000), counted(1200)]
    for (_, event), total in zip(events, (1000, 3300), strict=True):
        event["info"]["total_token_usage"] = {"input_tokens": total}
    [warning] = recorded(*rollout(*events)).warnings
    assert "1,100 prompt tokens" in warning


@pytest.mark.parametrize(("later_read", "cause"), [(19_968, "provider_miss"), (29_952, "unexplained")])
def test_a_miss_is_the_providers_only_if_a_later_call_reads_the_older_entry(recorded, later_read, cause):
    sizes = [(5000, 0), (20_000, 4992), (30_000, 4992), (31_000, later_read)]
    entries = [each for size in sizes for each in (said("assistant", "Step. " * 50), counted(*size))]
    assert find_breaks(recorded(*rollout(*entries)).threads[0].timeline)[0].cause == cause


def test_claude_codes_newer_records_are_known_and_its_passes_billed(recorded):
    passes = [counts(1000, 10, type="message"), counts(2000, 0, type="advisor_message", model=OPUS)]
    reply = {"id": "m", "model": SONNET, "content": "Up.", "usage": counts(1000, 10, iterations=passes)}
    records = [
        {"type": "user", "message": QUESTION[0]},
        *(
            {"type": "attachment", "attachment": {"type": kind}}
            for kind in ("goal_status", "ultra_effort_enter")
        ),
        {"type": "assistant", "message": reply},
    ]
    linked = [
        each | {"sessionId": "s", "uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None}
        for n, each in enumerate(records)
    ]
    result = recorded(*linked, {"type": "file-history-delta"}, {"type": "frame-link"})
    assert (result.warnings, result.totals.billed_cost_usd) == ([], pytest.approx(0.01315))


@pytest.mark.parametrize("second_total", [(2, 30_000), (4, 50_000)])
def test_copilots_totals_are_billed_once_however_a_resume_counts(recorded, second_total):
    def run(count, prompt):
        used = {"requests": {"count": count}, "usage": {"inputTokens": prompt, "outputTokens": 0}}
        turn = [("user.message", {"content": "Go."}), ("assistant.message", {"content": "Done."})]
        return [*turn * 2, ("session.shutdown", {"modelMetrics": {SONNET: used}})]

    events = [("session.start", {"selectedModel": SONNET}), *run(2, 20_000), *run(*second_total)]
    totals = recorded(*({"type": kind, "data": data} for kind, data in events)).totals
    assert (totals.calls, totals.billed_prompt_tokens, totals.unbilled_calls) == (4, 50_000, 0)
    assert totals.billed_cost_usd == pytest.approx(0.15)


def test_policies_for_a_free_model_are_compared_in_tokens(recorded):
    totals = recorded(pair("qwen3:8b", counts(1000, 10))).totals
    assert (totals.billed_cost_usd, totals.comparable_cost) == (0, 1050)


def test_a_trajectorys_own_totals_are_checked(recorded):
    step = {"source": "agent", "message": "Up.", "metrics": {"prompt_tokens": 900, "completion_tokens": 9}}
    steps = [{"source": "user", "message": "North?"}, step]
    totals = {"total_prompt_tokens": 2000, "total_completion_tokens": 9}
    [warning] = recorded({"schema_version": "ATIF-v1.5", "steps": steps, "final_metrics": totals}).warnings
    assert "2,000 prompt tokens" in warning
    assert "900" in warning


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("claude-advisor-iterations.jsonl", {"peak_prompt_tokens": 101_903, "billed_cost_usd": 1.0892}),
        ("anthropic-compaction-iterations.jsonl", {"billed_cost_usd": 0.57}),
        ("xai-reasoning-extra.jsonl", {"billed_output_tokens": 3100, "billed_cost_usd": 0.0495}),
        ("claude-fast-mode.jsonl", {"billed_cost_usd": 0.45, "modelled_cost_usd": 0.45}),
        ("codex-priority-tier.jsonl", {"billed_cost_usd": 0.085, "modelled_cost_usd": 0.085}),
        ("langfuse-write-inside-input.json", {"prompt_tokens": 10_005, "billed_cost_usd": 0.0309}),
        ("bedrock-converse-pair.jsonl", {"prompt_tokens": 9010, "read": 9000}),
        (
            "codex-compaction-usage-record.jsonl",
            {"calls": 3, "prompt_tokens": 415_200, "billed_cost_usd": 0.6361},
        ),
        ("billing-header-third-party.jsonl", {"breaks_at_header": 3}),
        ("anthropic-thread-continue.jsonl", {"calls": 3}),
    ],
)
def test_the_public_cases(corpus, name, expected):
    result = ctxviz.replay(ctxviz.load(corpus.parent / "cases" / "logs" / name), "recorded")
    [run] = result.threads
    breaks = [each for each in find_breaks(run.timeline) if each.cause == "system_changed"]
    figures = result.totals.as_dict() | {
        "read": usage_in(result).cache_read,
        "breaks_at_header": sum(each.after.text[: each.character].endswith("cch=") for each in breaks),
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=0.00005)
    assert not result.warnings
