"""Takes the manual's pictures from the scripted samples: python -m docs.screenshots"""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from ctxviz.store import Store
from tests.ui.browsing import SAMPLES, Tab, dashboard, launch_chromium

FOLDER = Path(__file__).with_name("images")
WIDTH, FIRST_SCREEN, SIDEBAR = 1280, 800, 345
VIEWS = {
    "slots": ("?policy=batched&window=128000&call=74", 640),
    "evictions": ("?view=Evictions&call=101", 432),
    "positions": ("?view=Positions&call=90", 530),
    "cache": ("?view=Cache&session=scripted-support-bot&call=20", 800),
    "cost": ("?view=Cost", 575),
    "threads": ("?view=Threads&session=scripted-subagents", 572),
    "findings": ("?view=Findings", 660),
    "tune": ("?view=Tune", 745),
}
"""By picture: its link, and its height from the row of views."""


def save(tab: Tab, name: str, left: float, top: float | None, height: float) -> None:
    """With no `top`, from the row of views."""
    tab.page.mouse.move(WIDTH - 1, 0)
    tab.page.wait_for_timeout(3000)
    top = tab.widget("view").bounding_box()["y"] - 10 if top is None else top
    clip = {"x": left, "y": top, "width": WIDTH - left, "height": height}
    tab.page.screenshot(path=FOLDER / f"{name}.png", clip=clip)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        database = Path(scratch) / "store.db"
        with Store(f"sqlite:///{database}") as store:
            # Not the Korean chat, for which the machine may have no font.
            store.import_paths(sorted(SAMPLES.glob("scripted-*.jsonl")))
        with dashboard(database) as address:
            tab = Tab(launch_chromium(playwright), address, viewport={"width": WIDTH, "height": FIRST_SCREEN})
            save(tab.open(), "dashboard", 0, 0, FIRST_SCREEN)
            tab.page.set_viewport_size({"width": WIDTH, "height": 1600})
            for name, (query, height) in VIEWS.items():
                tab.open(query)
                if name == "tune":
                    tab.click("Find a better policy")
                    tab.chart_data("frontier-chart")
                save(tab, name, SIDEBAR, None, height)
            # From under the title, which names the store's file.
            save(tab.open("sessions"), "sessions", 0, 110, 860)


if __name__ == "__main__":
    main()
