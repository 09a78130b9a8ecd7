"""A replay as the plain data that `--json` prints."""

from collections.abc import Sequence
from typing import Any

from ctxviz.analysis.breaks import CacheBreak
from ctxviz.analysis.cache import reported_hit_rate
from ctxviz.analysis.call_figures import CALL_FIGURES, listed_figures
from ctxviz.analysis.promise import Promise, promise_of
from ctxviz.analysis.run import Replay, Run
from ctxviz.analysis.shares import Shares, is_billed, session_shares
from ctxviz.analysis.totals import Totals
from ctxviz.facts.names import thread_titles
from ctxviz.model import INPUT_SLOTS, Slot, Usage
from ctxviz.providers import thread_window
from ctxviz.report.folder import Member, findings_by_session
from ctxviz.report.sides import Side
from ctxviz.report.verdicts import SAME_AGENT

Json = dict[str, Any]
_SLOT_NAMES = [slot.label for slot in INPUT_SLOTS]


def report_data(replay: Replay, members: Sequence[Member] = ()) -> Json:
    """With the `members` of a folder, each thread and finding names its session."""
    session, is_recording = replay.session, replay.policy.as_recorded
    owners = {run: {"session": member.name} for member in members for run in member.replay.threads}
    return {
        "format": session.format,
        "session": session.name,
        "policy": replay.policy.name,
        "warnings": replay.warnings,
        "assumes": None if is_recording else SAME_AGENT,
        "basis": basis_data(replay),
        **_sums(replay),
        **({"promise": _promise(promise)} if (promise := promise_of(replay.threads)) else {}),
        **({"sessions": list(map(_member, members))} if members else {}),
        "threads": [
            owners.get(run, {}) | _thread(run, title)
            for run, title in zip(replay.threads, thread_titles(session), strict=True)
        ],
        "findings": [
            finding.quoting() | ({"session": name} if members else {})
            for name, finding in findings_by_session(replay, members)
        ],
    }


def basis_data(replay: Replay) -> dict[str, str]:
    return {
        "reported": "reported",
        "slots": "estimated",
        **{figure.name: figure.basis_in(*replay.threads) for figure in CALL_FIGURES},
        "billed_cost_usd": f"reported usage at {replay.price_basis}",
        **dict.fromkeys(("cost_by_tool", "cost_by_file"), shares_basis(replay)),
    }


def shares_basis(replay: Replay) -> str:
    return f"estimated shares of the {'billed' if is_billed(replay) else 'modelled'} cost"


def _sums(replay: Replay) -> Json:
    return {
        "totals": _totals(replay.totals),
        "recorded_totals": _totals(replay.baseline.totals),
        "reported_cache_hit_rate": reported_hit_rate(replay.session.threads),
        "cost_by_tool": _shares(session_shares(replay, "tool")),
        "cost_by_file": _shares(session_shares(replay, "file")),
    }


def _member(member: Member) -> Json:
    session = member.replay.session
    return {
        "session": session.name,
        "format": session.format,
        "warnings": session.warnings,
        "shared_calls": member.shared_calls,
        **_sums(member.replay),
    }


def _shares(shares: Shares) -> list[Json]:
    total = shares.total
    return [
        {
            "key": row.name,
            "cost_usd": row.cost if shares.is_priced else None,
            "breaks_usd": row.breaks if shares.is_priced else None,
            "share": row.cost / total if total else None,
            "tokens": row.tokens,
            "is_rest": row.is_rest,
        }
        for row in shares.rows
    ]


def _totals(totals: Totals) -> Json:
    return totals.as_dict() | {"modelled_cache_hit_rate": totals.cache_hit_rate}


def _promise(promise: Promise) -> Json:
    basis = {"promised_cost_usd": "modelled", "billed_cost_usd": "reported usage"}
    return promise._asdict() | {"gap": promise.gap, "basis": basis}


def _thread(run: Run, title: str) -> Json:
    effective = run.budget.effective(int(run.timeline.slot_tokens[:, Slot.SYSTEM].max()))
    return {
        "name": run.thread.name,
        "title": title,
        "role": run.thread.role,
        "window": run.budget.window,
        "window_basis": "given" if run.policy.window else thread_window(run.thread).basis,
        "budgets": {slot.label: run.budget.nominal[slot] for slot in Slot},
        "effective_budgets": {slot.label: effective[slot] for slot in Slot},
        "totals": _totals(run.totals),
        "calls": _calls(run),
    }


def _calls(run: Run) -> list[Json]:
    timeline = run.timeline
    breaks = {found.call: break_data(found) for found in Side("", run).major_breaks}
    columns = {figure.name: figure.values(run) for figure in listed_figures()}
    return [
        {
            "model": call.model or None,
            "time": call.time,
            "turn": call.turn,
            "reported": call.usage and _usage(call.usage),
            "slots": dict(zip(_SLOT_NAMES, slots, strict=True)),
            **{name: column[index] for name, column in columns.items()},
            "cache_break": breaks.get(index),
        }
        for index, (call, slots) in enumerate(
            zip(run.thread.calls, timeline.slot_tokens.tolist(), strict=True)
        )
    ]


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }


def break_data(found: CacheBreak) -> Json:
    return {
        "cause": found.cause,
        "lost_tokens": found.lost_tokens,
        "before": found.before.text,
        "after": found.after.text,
        "character": found.character,
        "extra_usd": found.extra_usd,
        "basis": "reported" if found.is_reported else "modelled",
        "inferred": found.is_inferred,
        "explanation": found.explanation,
        "fix": found.fix,
    }
