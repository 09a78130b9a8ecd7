"""The dashboard in Chromium, against a bare Streamlit page that shows the same chart and computes nothing."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

import ctxviz
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.stopwatch import click_slider, seconds_to_redraw
from benchmarks.speed.table import Measure, Row, skipped, versus
from ctxviz.analysis.bill import drill_down, split_bill
from ctxviz.analysis.contents import split
from ctxviz.analysis.positions import tracked
from ctxviz.report.charts import evictions, frontier, over_calls, positions, spending
from ctxviz.report.charts.style import Spec
from ctxviz.report.sides import sides_of
from ctxviz.store import Store
from tests.ui.browsing import ROOT, Tab, chromium_path, dashboard, free_port, launch_chromium, serving

WINDOW, LIMIT = 128_000, 1.5
SHARES = (0.4, 0.1, 0.33, 0.14, 0.45, 0.08, 0.3, 0.5, 0.2, 0.37, 0.12, 0.27)
"""Each is new to the server, so no replay comes from a cache. The first is a warm-up."""
SCREEN = {"width": 1440, "height": 1100}
COMPARED = ("keep-all", "fifo", "batched", "smart", "mask-observations", "langchain-trim")
CHART_KEYS = {"Cost": "bill-chart", "Findings": "rot-chart"}


def _replay(session: ctxviz.Session, preset: str) -> ctxviz.Replay:
    return ctxviz.replay(session, ctxviz.Policy.preset(preset, window=WINDOW))


def figures_of(log: Path) -> dict[str, Spec]:
    session = ctxviz.load(log)
    replay = _replay(session, "batched")
    sides = sides_of(replay.recorded.threads[0], replay.threads[0])
    others = [(name, _replay(session, name).totals) for name in COMPARED]
    hindsight = (frontier.HINDSIGHT, replay.totals)
    groups = frontier.compared_groups(*((side.name, side.run.totals) for side in sides), [*others, hindsight])
    return {
        "Slots": over_calls.slots_figure(sides, 0, parts=split([side.run.timeline for side in sides])),
        "Evictions": evictions.evictions_figure(sides, 0),
        "Positions": positions.positions_figure(sides, [tracked(side.run.timeline) for side in sides], 0),
        "Cache": over_calls.cache_figure(sides, 0),
        "Cost": spending.bill_figure(bill := split_bill(sides[1].run.timeline), drill_down(bill)),
        "Findings": over_calls.rot_figure(sides[1], 0),
        "Compare": frontier.frontier_figure(groups, frontier.COMPARE_HEIGHT),
    }


def chart_key(view: str) -> str:
    return CHART_KEYS.get(view, f"{view.lower()}-chart")


class Pair:
    """The two pages take turns, so that both meet the same load on the machine."""

    def __init__(self, browser: Browser, ours: str, bare: str, size: str, shares: Sequence[float]) -> None:
        self.ours, self.bare = (Tab(browser, address, viewport=SCREEN) for address in (ours, bare))
        self.size, self._shares = size, shares

    def open(self, view: str) -> None:
        self.ours.open(f"?view={view}&window={WINDOW}&side=Replayed").chart_data(chart_key(view))
        self.bare.open(f"?view={view}").chart_data("chart")

    def race(
        self,
        what: str,
        view: str,
        act: Callable[[float], object],
        prepare: Callable[[], object] = tuple,
        whole_page: bool = False,
    ) -> Row:
        times = []
        for share in self._shares:
            prepare()
            ours = seconds_to_redraw(self.ours, chart_key(view), partial(act, share), whole_page)
            bare = seconds_to_redraw(
                self.bare, "chart", partial(click_slider, self.bare, "ratio-tools", share)
            )
            times.append((ours, bare))
        medians = (Measure(median(column)) for column in zip(*times[1:], strict=True))
        return versus(f"{what}, {self.size}", *medians, at_most=None if whole_page else LIMIT)


def races(pair: Pair, views: list[str], stored: str) -> Iterator[Row]:
    tab, page = pair.ours, pair.ours.page
    for number, view in enumerate(views):
        pair.open(view)
        yield pair.race(
            f"Slider in {view}", view, lambda s, n=number: click_slider(tab, "ratio-tools", s + n / 25)
        )
    pair.open("Slots")
    move = partial(click_slider, tab, "ratio-memory")
    yield pair.race("Slider in Slots, until all figures and tables follow", "Slots", move, whole_page=True)
    yield pair.race("Selecting a call", "Slots", partial(click_slider, tab, "call"))
    button = page.get_by_role("radio", name="Slots", exact=True)
    yield pair.race("Switching to Slots", "Slots", lambda _: button.click(), partial(tab.view, "Cache"))
    option = page.get_by_role("option")
    box = tab.widget("session").get_by_role("combobox")

    def leave_and_search() -> None:
        tab.choose("session", "Sample: korean chat")
        box.click()
        box.fill(stored)

    yield pair.race("Reopening a stored session", "Slots", lambda _: option.first.click(), leave_and_search)


def rows(inputs: Inputs) -> Iterator[Row]:
    if not chromium_path():
        yield skipped("The dashboard", "no chromium on PATH")
        return
    logs = {"610 calls": inputs.real_session, "4,968 calls": inputs.log(27)}
    for number, (size, log) in enumerate(logs.items()):
        figures, saved = figures_of(log), inputs.scratch / "figures.pickle"
        saved.write_bytes(pickle.dumps(figures))
        database, port = inputs.scratch / f"dashboard-{number}.db", free_port()
        stored = inputs.scratch / f"stored-{number}.jsonl"
        stored.write_bytes(log.read_bytes())
        with Store(f"sqlite:///{database}") as store:
            store.import_paths([stored])
            first_words = store.search().rows[0].title[:20]
        script = Path(__file__).with_name("bare_page.py")
        command = [
            sys.executable,
            "-m",
            "streamlit",
            "run",
            script,
            "--server.port",
            port,
            "--server.headless",
            "true",
        ]
        with (
            sync_playwright() as playwright,
            dashboard(database, log) as ours,
            serving(command, port, env={"FIGURES": str(saved)}, cwd=ROOT) as bare,
        ):
            pair = Pair(launch_chromium(playwright), ours, bare, size, SHARES[:2] if inputs.quick else SHARES)
            yield from races(pair, list(figures), first_words)
