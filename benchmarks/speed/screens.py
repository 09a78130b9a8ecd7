"""The server's time for what the dashboard works out when it is first asked, with no browser."""

import logging
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from streamlit.testing.v1 import AppTest

from benchmarks.speed.commands import USUAL_SESSIONS
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measuring import NotMeasuredError, apart, timed
from benchmarks.speed.table import Measure, Row, growths
from ctxviz.readers import read_uploads
from ctxviz.ui import catalog
from ctxviz.ui.state import State

APP = Path(__file__).parents[2] / "app.py"
PATIENCE_SECONDS = 600


def _drawn(app: AppTest) -> Measure:
    measure = timed(app.run)
    if app.exception:
        raise NotMeasuredError(app.exception[0].message)
    return measure


def _app(inputs: Inputs, home: str) -> AppTest:
    """In an empty store, once a sample has been shown."""
    os.environ.update(inputs.environment(home))
    _drawn(app := AppTest.from_file(APP, default_timeout=PATIENCE_SECONDS))
    return app


def _profile(inputs: Inputs, scale: int) -> dict[str, Measure]:
    app, data = _app(inputs, f"profile-{scale}"), inputs.log(scale).read_bytes()
    state: State = app.session_state["state"]

    def upload() -> None:
        [(session, sources)] = read_uploads([("log.jsonl", data)]).sources.items()
        state.open_session(catalog.keep(session, sources, print).id)

    measures = {"An upload": timed(upload), "The first screen, with its four answers": _drawn(app)}
    app.button("try-best").click()
    measures["Try it"] = _drawn(app)
    state.end_trial()
    state.query = "error"
    for state.view in ("Evictions", "Threads", "Search", "Compare"):
        measures[f"First opening {state.view}"] = _drawn(app)
    return measures


def _sessions(inputs: Inputs, scale: int) -> dict[str, Measure]:
    _app(inputs, f"sessions-{scale}")
    catalog.store().import_paths([inputs.short_sessions(USUAL_SESSIONS * scale)])
    script = "from ctxviz.ui.sessions.page import show_sessions_page; show_sessions_page()"
    app = AppTest.from_string(script, default_timeout=PATIENCE_SECONDS)
    measures = {"The Sessions page": _drawn(app)}
    app.session_state["across"] = "Advice"
    measures["Opening its Advice"] = _drawn(app)
    app.session_state["state"].picked = {row.id: row for row in catalog.store().search(limit=2).rows}
    app.session_state["across"] = "Side by side"
    return measures | {"Side by side": _drawn(app)}


def rows(inputs: Inputs) -> Iterator[Row]:
    logging.disable(logging.WARNING)  # Streamlit warns of each call from outside a page.
    for subject, measure in (("Claude Code", _profile), (f"from {USUAL_SESSIONS} sessions", _sessions)):
        yield from growths(subject, {n: apart(partial(measure, inputs, n)) for n in inputs.scales})
