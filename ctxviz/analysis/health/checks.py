"""Six habits of a well-kept context, each with its evidence."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.analysis.health.rot import rot_over_time, worst_rot
from ctxviz.analysis.health.usage import DUMP_TOKENS, is_unlogged_prefix, sent_spans, whole_file_dumps
from ctxviz.analysis.run import Run
from ctxviz.analysis.wording import counted, file_name, name_calls, percent, public_name, short_tokens
from ctxviz.facts.labels import label_of
from ctxviz.facts.needs import knows_reads
from ctxviz.model import Event, Kind, Slot
from ctxviz.providers import thread_window

LONG_PROMPT = 200_000
FULL = 0.8

_CUT_OFF = frozenset(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"))


def is_window_known(run: Run) -> bool:
    return run.policy.window is not None or thread_window(run.thread).basis != "assumed"


def refusals(run: Run) -> list[Event]:
    """The prompts that the provider refused as too long. A replay would not have sent them."""
    events = run.thread.events if run.timeline.is_recording else ()
    return [event for event in events if event.kind == "context_overflow"]


def cut_off_calls(run: Run) -> list[int]:
    """Recorded replies that hit their limit. A probe that asks for a single token is not one."""
    calls = run.thread.calls if run.timeline.is_recording else ()
    return [
        index
        for index, call in enumerate(calls)
        if call.stop_reason.lower() in _CUT_OFF and not (call.usage and call.usage.output == 1)
    ]


Status = Literal["pass", "fail", "unknown"]


class Check(NamedTuple):
    title: str
    status: Status
    evidence: str
    public_evidence: str
    """The same with no transcript text."""


class _Verdict(NamedTuple):
    status: Status
    evidence: str
    public_evidence: str = ""


def checklist(run: Run) -> list[Check]:
    verdicts = {title: check(run) for title, check in _CHECKS.items()}
    return [Check(title, status, text, public or text) for title, (status, text, public) in verdicts.items()]


def _budget(run: Run) -> _Verdict:
    prompts, window = run.timeline.prompt_tokens, run.budget.window
    peak = (
        f"The prompt peaked at {short_tokens(prompts.max())} tokens at {name_calls([int(prompts.argmax())])}"
    )
    if refused := refusals(run):
        return _Verdict("fail", f"The provider refused {counted(len(refused), 'prompt')} as too long.")
    if not is_window_known(run):
        return _Verdict("unknown", f"{peak}, but the model's window is not known.")
    limit = min(FULL * window, LONG_PROMPT) if run.policy.as_recorded else run.budget.limit
    status: Status = "fail" if prompts.max() > limit else "pass"
    is_dear = run.policy.as_recorded and LONG_PROMPT < prompts.max() <= FULL * window
    why = f" Past {short_tokens(LONG_PROMPT)}, every call is dear though it fits." * bool(is_dear)
    return _Verdict(status, f"{peak}: {percent(prompts.max() / window)} of the window.{why}")


def _system(run: Run) -> _Verdict:
    timeline = run.timeline
    is_system = (timeline.slot == Slot.SYSTEM) & (timeline.kind != Kind.UNLOGGED)
    is_told = np.isin(timeline.kind, (Kind.SYSTEM, Kind.INSTRUCTION_FILE))
    if not is_system.any():
        return _Verdict("unknown", "The log shows no system text, tool definitions or instruction files.")
    # What is there from the start; a harness drops a nested file or a late notice by design.
    count = timeline.sum_live(is_system & is_told)
    lost = np.flatnonzero(is_system & is_told & timeline.evicted & (timeline.start == 0))
    calls = [call for call in timeline.end[lost].tolist() if call < len(count) and count[call] < count[0]]
    if calls:
        return _Verdict("fail", f"System text or an instruction file was evicted at {name_calls(calls)}.")
    return _Verdict(
        "pass", "No logged system text or instruction file from the first call was lost to save room."
    )


def _instruction_file(run: Run) -> _Verdict:
    timeline = run.timeline
    files = sent_spans(timeline, Kind.INSTRUCTION_FILE).tolist()
    if files:
        names = dict.fromkeys(file_name(timeline.spans[index].block.name) or "unnamed" for index in files)
        return _Verdict("pass", f"Loaded: {', '.join(list(names)[:5])}.")
    is_hidden = is_unlogged_prefix(timeline)
    if timeline.tokens[is_hidden].sum() > 200 or not (timeline.kind == Kind.SYSTEM).any():
        return _Verdict("unknown", "The log does not show all of the prompt's start, where one would be.")
    return _Verdict("fail", "No prompt holds an AGENTS.md, CLAUDE.md or other instruction file.")


def _dumps(run: Run) -> _Verdict:
    timeline = run.timeline
    if len(dumps := whole_file_dumps(timeline)):
        span = timeline.spans[dumps[0]]
        text = f"{counted(len(dumps), 'whole-file read')} of {DUMP_TOKENS:,} tokens or more. The largest is "
        size = f", about {short_tokens(span.tokens)} tokens, at {name_calls([span.start])}."
        private, public = label_of(run.thread, span.source).title, public_name(run.thread, span.source)
        return _Verdict("fail", f"{text}“{private}”{size}", f"{text}the {public}{size}")
    if len(sent_spans(timeline, Kind.TOOL_RESULT, at_least=DUMP_TOKENS)) and not knows_reads(run.thread):
        return _Verdict("unknown", "There are large results, but no tool call is a recognised file read.")
    return _Verdict("pass", f"No file of {DUMP_TOKENS:,} tokens or more was read whole.")


def _reserve(run: Run) -> _Verdict:
    budget, prompts = run.budget, run.timeline.prompt_tokens
    if cut := cut_off_calls(run):
        return _Verdict("fail", f"The reply was cut off at {name_calls(cut)}.")
    if not is_window_known(run):
        return _Verdict("unknown", "No reply was cut off, but the model's window is not known.")
    reserve = f"the reserve of {short_tokens(budget.window - budget.limit)} tokens"
    if eaten := np.flatnonzero(prompts > budget.limit).tolist():
        return _Verdict("fail", f"The prompt reached into {reserve} at {name_calls(eaten)}.")
    return _Verdict(
        "pass", f"At least {short_tokens(budget.window - prompts.max())} tokens stayed free, for {reserve}."
    )


def _cleared(run: Run) -> _Verdict:
    timeline = run.timeline
    if not (timeline.kind == Kind.TOOL_RESULT).any() and not rot_over_time(timeline).total.any():
        return _Verdict("unknown", "The log shows no tool results.")
    rot = rot_over_time(timeline).total
    if not rot.any():
        return _Verdict("pass", "No stale read, duplicate or failed attempt was found in any prompt.")
    worst, share, is_bad = worst_rot(timeline)
    return _Verdict(
        "fail" if is_bad else "pass",
        f"Stale reads, duplicates and failed attempts reached about {short_tokens(rot[worst])} tokens, "
        f"{percent(share)} of the prompt, at {name_calls([worst])}.",
    )


_CHECKS: dict[str, Callable[[Run], _Verdict]] = {
    "The context is kept to a budget": _budget,
    "The system slot is protected": _system,
    "An instruction file is present": _instruction_file,
    "No whole-file dumps": _dumps,
    "The reply's reserve is kept": _reserve,
    "Stale results and failure logs are cleared": _cleared,
}
