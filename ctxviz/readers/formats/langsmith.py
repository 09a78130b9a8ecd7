"""LangSmith runs: exported, listed by the API, or as the client posts and patches them."""

from collections.abc import Iterator
from typing import Any

from ctxviz.dialects.decoding import Json, as_object, as_text, as_time, dig, first_of, objects_in
from ctxviz.dialects.langchain import langchain_usage, unwrap
from ctxviz.dialects.requests import Exchange
from ctxviz.dialects.usage import stated_cost
from ctxviz.model import SessionDraft
from ctxviz.readers.files import LogFile, Origins
from ctxviz.readers.tracing import ToolRun, TraceStep, documents_in, trace_threads, traced_exchange

_HOLDERS = ("post", "patch", "runs", "child_runs")


def matches(record: Any) -> bool:
    return next(runs_in(record), None) is not None


def read(file: LogFile) -> SessionDraft:
    runs: dict[object, Json] = {}
    origins = Origins(file)
    for record in file.records():
        for run in runs_in(record):
            merged = runs.setdefault(as_text(first_of(run, "id", "run_id")) or len(runs), {})
            origins.note(file, [merged])
            for key, value in run.items():
                is_update = key == "extra" and isinstance(value, dict)
                merged[key] = as_object(merged.get(key)) | value if is_update else value or merged.get(key)
    steps = []
    for run in runs.values():
        with origins.file_at(run).guard():
            steps.append(_step(run))
    threads, warnings = trace_threads(steps)
    trace_id = next((as_text(run.get("trace_id")) for run in runs.values()), "")
    return SessionDraft(threads, id=trace_id, warnings=warnings)


def runs_in(value: Any) -> Iterator[Json]:
    for item in objects_in(value if isinstance(value, list) else [value]):
        is_patch = item.get("operation") == "patch" and "outputs" in item
        if "dotted_order" in item or is_patch or ("run_type" in item and ("inputs" in item or "id" in item)):
            yield item
        for key in _HOLDERS:
            yield from runs_in(item.get(key))


def _step(run: Json) -> TraceStep:
    step = TraceStep(
        as_text(first_of(run, "id", "run_id")),
        as_text(run.get("parent_run_id")),
        as_time(run.get("start_time")),
        error=as_text(run.get("error")),
    )
    metadata = as_object(dig(run, "extra", "metadata") or run.get("metadata"))
    step.agent = as_text(metadata.get("lc_agent_name"))
    kind = run.get("run_type")
    if kind == "llm":
        step.exchange = _exchange(run, metadata)
    elif kind == "retriever":
        step.documents = documents_in(run.get("outputs"))
    elif kind == "tool":
        output = dig(run, "outputs", "output")
        message = unwrap(output) or {"content": output}
        tool_id = as_text(message.get("tool_call_id"))
        step.tool = ToolRun(as_text(run.get("name")), tool_id, run.get("inputs"), message["content"])
    return step


def _exchange(run: Json, metadata: Json) -> Exchange:
    options = as_object(dig(run, "extra", "invocation_params"))
    exchange = traced_exchange(run.get("inputs"), run.get("outputs"), options)
    call = exchange.call
    call.model = call.model or as_text(metadata.get("ls_model_name"))
    counts = {
        "input_tokens": run.get("prompt_tokens"),
        "output_tokens": run.get("completion_tokens"),
        "input_token_details": run.get("prompt_token_details"),
    }
    call.usage = call.usage or langchain_usage(metadata.get("usage_metadata")) or langchain_usage(counts)
    call.stated = stated_cost(run.get("total_cost")) or call.stated
    return exchange
