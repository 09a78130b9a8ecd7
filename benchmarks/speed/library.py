"""The library on a loaded session: each analysis, preset and stage as the input grows."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import ctxviz
from benchmarks.speed.inputs import TIGHT_WINDOW, USUAL_CALLS, Inputs
from benchmarks.speed.measuring import apart, cold
from benchmarks.speed.readers import warm_up
from benchmarks.speed.stages import cost_and_faults, policies
from benchmarks.speed.table import Measure, Row, growths
from ctxviz.analysis.findings import session_findings
from ctxviz.engine.hindsight import hindsight_timeline
from ctxviz.report.json_data import report_data
from ctxviz.report.page import report_page

Features = Mapping[str, Callable[[ctxviz.Session], object]]
BATCHED = ctxviz.Policy.preset("batched", window=TIGHT_WINDOW)

FIRST: Features = {
    "Findings": lambda session: session_findings(ctxviz.replay(session, "recorded")),
    "The report's data": lambda session: report_data(ctxviz.replay(session, "recorded")),
    "The shared page": lambda session: report_page(ctxviz.replay(session, BATCHED), with_text=True),
    "Advice": ctxviz.advise,
    "A frame of the blocks": lambda session: ctxviz.replay(session, BATCHED).blocks,
    "A notebook's display": lambda session: ctxviz.replay(session, BATCHED)._repr_html_(),
    "A first replay": partial(cost_and_faults, policy=BATCHED),
}
LATER: Features = {
    name: partial(cost_and_faults, policy=policy) for name, policy in policies(TIGHT_WINDOW).items()
} | {"Hindsight": lambda session: hindsight_timeline(session.threads[0], BATCHED)}
RETRIEVING: Features = {"Stage `retrieve`": LATER["Stage `retrieve`"]}


def rows(inputs: Inputs) -> Iterator[Row]:
    warm_up(inputs)
    FIRST["The shared page"](ctxviz.load(inputs.long_thread(10)))
    threads = {scale: inputs.long_thread(USUAL_CALLS * scale) for scale in inputs.scales}
    yield from _rows("one thread", threads, FIRST, LATER)
    passing = {scale: inputs.log(scale, "ctxviz") for scale in inputs.scales}
    yield from _rows("documents that come and go", passing, {}, RETRIEVING)
    staying = {scale: inputs.long_thread(USUAL_CALLS * scale, retrieves=True) for scale in inputs.scales}
    yield from _rows("documents that pile up", staying, {}, RETRIEVING)


def _rows(subject: str, logs: dict[int, Path], first: Features, later: Features) -> Iterator[Row]:
    return growths(subject, {n: apart(partial(_measure, log, first, later)) for n, log in logs.items()})


def _measure(log: Path, first: Features, later: Features) -> dict[str, Measure]:
    """`later` follows one replay, so each pays for what it alone needs."""
    measures = {"Load": cold(partial(ctxviz.load, log))}
    session = ctxviz.load(log)
    measures |= {name: cold(partial(work, session)) for name, work in first.items()}
    cost_and_faults(session, BATCHED)
    return measures | {name: cold(partial(work, session)) for name, work in later.items()}
