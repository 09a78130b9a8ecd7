"""A replay's calls, blocks and breaks as DataFrames, with the values of the JSON and the CSV.

Calls are numbered from 1, secrets are masked, and what is unknown is NA.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ctxviz.analysis.bill import split_bill
from ctxviz.analysis.breaks import find_breaks
from ctxviz.analysis.call_figures import CALL_FIGURES
from ctxviz.analysis.run import Replay, Run
from ctxviz.analysis.shares import tools_and_files
from ctxviz.analysis.wording import REASONS
from ctxviz.model import INPUT_SLOTS, Form, Kind, Reason, Slot
from ctxviz.model.columns import call_times, reported_usage
from ctxviz.report.json_data import basis_data, break_data
from ctxviz.report.masking import Mask, masked, masker_of
from ctxviz.report.tables import span_title

Columns = Mapping[str, Any]

WHOLE, NUMBER, FLAG, TEXT, CHOICE, TIME = "Int64", "Float64", "bool", "string", "category", "time"
_UNIT_TYPES = {"count": WHOLE, "dollars": NUMBER, "percent": NUMBER, "flag": FLAG}
_USAGE = ("prompt", "cache_read", "cache_write", "output")
_LAST_SECOND = pd.Timestamp.max.timestamp()

_BLOCK_TYPES = {
    "block": TEXT,
    **dict.fromkeys(("kind", "slot", "form", "tool"), CHOICE),
    "file": TEXT,
    **dict.fromkeys(("tokens", "first_call", "calls", "left_at"), WHOLE),
    "why": CHOICE,
    "evicted": FLAG,
    **dict.fromkeys(("modelled_cost_usd", "new_input_usd", "carrying_usd", "breaks_usd"), NUMBER),
}
_BREAK_TYPES = {
    "call": WHOLE,
    "cause": CHOICE,
    "lost_tokens": WHOLE,
    "extra_usd": NUMBER,
    "basis": CHOICE,
    "inferred": FLAG,
    "character": WHOLE,
    **dict.fromkeys(("before", "after", "explanation", "fix"), TEXT),
}


def calls_frame(replay: Replay) -> pd.DataFrame:
    figures = [figure for figure in CALL_FIGURES if figure.name != "calls"]
    types = {
        **{"call": WHOLE, "turn": WHOLE, "time": TIME, "model": CHOICE},
        **{slot.label: WHOLE for slot in INPUT_SLOTS},
        **{figure.name: _UNIT_TYPES[figure.unit] for figure in figures},
        "relative_cost": NUMBER,
        **{f"reported_{count}_tokens": WHOLE for count in _USAGE},
        "cache_break": CHOICE,
    }

    def columns(run: Run) -> Columns:
        thread, n_calls = run.thread, run.timeline.n_calls
        causes = {b.call: b.cause for b in find_breaks(run.timeline, run.assumptions) if not b.is_minor}
        return {
            "call": np.arange(1, n_calls + 1),
            "turn": [call.turn for call in thread.calls],
            "time": call_times(thread),
            "model": [call.model or None for call in thread.calls],
            **{slot.label: run.timeline.slot_tokens[:, slot] for slot in INPUT_SLOTS},
            **{figure.name: figure.column(run) for figure in figures},
            **{f"reported_{count}_tokens": getattr(reported_usage(thread), count) for count in _USAGE},
            "cache_break": list(map(causes.get, range(n_calls))),
        }

    frame = _over_threads(replay, types, columns)
    frame.attrs["basis"] = basis_data(replay)
    return frame


def blocks_frame(replay: Replay) -> pd.DataFrame:
    def columns(run: Run) -> Columns:
        timeline = run.timeline
        subjects = list(map(tools_and_files(run.thread).__getitem__, timeline.source.tolist()))
        has_left = timeline.end < timeline.n_calls
        # The bill counts a call with no price as 0.
        unpriced = np.append(0, np.isnan(run.cost.per_call).cumsum())
        known = np.where(unpriced[timeline.end] > unpriced[timeline.start], np.nan, 1)
        costs = split_bill(timeline, run.assumptions).per_span
        return {
            "block": [span_title(timeline, index) for index in range(len(subjects))],
            "kind": _named(timeline.kind, {kind: kind.label for kind in Kind}),
            "slot": _named(timeline.slot, {slot: slot.label for slot in Slot}),
            "form": _named(timeline.form, {form: form.label for form in Form}),
            "tool": [tool or None for tool, _ in subjects],
            "file": [file or None for _, file in subjects],
            "tokens": timeline.tokens,
            "first_call": timeline.start + 1,
            "calls": timeline.end - timeline.start,
            "left_at": np.where(has_left, timeline.end + 1, np.nan),
            "why": _named(timeline.reason, {**REASONS, Reason.STAYS: None}),
            "evicted": timeline.evicted,
            "modelled_cost_usd": costs.total * known,
            **{f"{part}_usd": getattr(costs, part) * known for part in ("new_input", "carrying", "breaks")},
        }

    return _over_threads(replay, _BLOCK_TYPES, columns)


def breaks_frame(replay: Replay) -> pd.DataFrame:
    def columns(run: Run) -> Columns:
        breaks = (found for found in find_breaks(run.timeline, run.assumptions) if not found.is_minor)
        rows = [break_data(found) | {"call": found.call + 1} for found in breaks]
        return {name: [row[name] for row in rows] for name in _BREAK_TYPES}

    return _over_threads(replay, _BREAK_TYPES, columns)


def frame_of(columns: Columns, types: Mapping[str, str], mask: Mask = masked) -> pd.DataFrame:
    """Each column has its type, whatever its values. Times are given in seconds since the epoch."""
    return pd.DataFrame({name: _typed(columns[name], kind, mask) for name, kind in types.items()})


def _over_threads(replay: Replay, types: Mapping[str, str], of_run: Callable[[Run], Columns]) -> pd.DataFrame:
    parts = list(map(of_run, replay.threads))
    sizes = [len(part[next(iter(types))]) for part in parts]
    columns = {"thread": np.repeat(np.array([run.thread.name for run in replay.threads], object), sizes)}
    for name, kind in types.items():
        held_as = object if kind in (TEXT, CHOICE) else np.float64
        columns[name] = np.concatenate([np.array(part[name], held_as) for part in parts])
    return frame_of(columns, {"thread": CHOICE, **types}, masker_of(replay.session))


def _typed(values: Any, kind: str, mask: Mask) -> Any:
    if kind in (TEXT, CHOICE):
        # Arrow, which pandas keeps text in, refuses a lone surrogate.
        safe = {text: mask(text).encode(errors="replace").decode() for text in set(values) - {None}}
        return pd.Series(list(map(safe.get, values)), dtype=TEXT).astype(kind)
    numbers = pd.Series(np.array(values, np.float64))
    if kind == TIME:
        seconds = numbers.where(numbers.abs() < _LAST_SECOND)
        return pd.to_datetime((seconds * 1e6).round().astype(WHOLE), unit="us", utc=True).dt.as_unit("us")
    return numbers.astype(kind)


def _named(codes: Any, names: Mapping[Any, str | None]) -> list[str | None]:
    return list(map(names.get, codes.tolist()))
