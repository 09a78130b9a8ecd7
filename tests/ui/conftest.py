import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ctxviz.store import Store
from tests.store.logs import sql
from tests.ui.browsing import PATIENCE_MS, VIEWPORT, Tab, chromium_path, dashboard, free_port, launch_chromium

# A page lives for seconds, which is too short to repay optimising its scripts or collecting its garbage.
_SHORT_LIFE_FLAGS = (
    "--disable-gpu",
    "--process-per-site",  # Pages in one process share their compiled scripts.
    "--js-flags=--no-flush-bytecode --max-optimized-bytecode-size=0 --no-maglev "
    "--min-semi-space-size=64 --max-semi-space-size=64 --initial-old-space-size=1024",
)

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def browser():
    if not chromium_path():
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, *_SHORT_LIFE_FLAGS)


@pytest.fixture(scope="package")
def server_home(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="package")
def running_server(browser, server_home):
    moved = [name for name in os.environ if name.endswith(("_HOME", "_DIR")) and name != "XDG_RUNTIME_DIR"]
    env = dict.fromkeys(moved, "") | {"HOME": str(server_home)}
    with (
        (server_home / "server.log").open("w") as log,
        dashboard(server_home / "store.db", env=env, cwd=server_home, stderr=log) as address,
    ):
        yield address
    assert "Session State API" not in (server_home / "server.log").read_text()


@pytest.fixture
def store(server_home):
    """The store of `server`. Each test finds it empty, and finds no agent's logs in the server's home."""
    with Store(f"sqlite:///{server_home}/store.db") as store:
        yield store
        for row in store.search(limit=None).rows:
            store.delete(row.id)
        sql(f"sqlite:///{server_home}/store.db", "DELETE FROM ctxviz_deletions")
        for name in store.policies():
            store.delete_policy(name)
    shutil.rmtree(server_home / ".claude", ignore_errors=True)


@pytest.fixture
def server(running_server, store):
    """The address of the dashboard that most tests share."""
    return running_server


@pytest.fixture(scope="package")
def port():
    """For servers that run one after another. The browser caches scripts by address, so they share one."""
    return free_port()


@pytest.fixture(scope="package")
def spare_tabs():
    return []


@pytest.fixture
def open_tab(browser, spare_tabs):
    """Opens tabs with cookies of their own. None may meet a script error or ask another host for anything."""
    tabs = []

    def new(address, query="", viewport=VIEWPORT):
        tab = (
            spare_tabs.pop()
            if spare_tabs
            else Tab(browser, address, reduced_motion="reduce", device_scale_factor=0.5)
        )
        tabs.append(tab)
        tab.address = address
        tab.page.set_viewport_size(viewport)
        return tab.open(query)

    yield new
    problems = [problem for tab in tabs for problem in tab.problems]
    for tab in reversed(tabs):
        tab.reset()
        spare_tabs.append(tab)
    assert problems == []


@pytest.fixture
def tab(server, open_tab):
    return open_tab(server)


@pytest.fixture
def replay_tab(server, open_tab):
    """With a replay beside the recording."""
    return open_tab(server, "?policy=batched")
