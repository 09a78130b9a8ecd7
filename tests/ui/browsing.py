"""A real server, and a dashboard tab in Chromium."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxviz.ui.views import GROUPS, VIEWS, group_of

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "sample_sessions"
CTXVIZ = (sys.executable, "-m", "ctxviz")
PATIENCE_MS = 45_000
VIEWPORT = {"width": 1400, "height": 1700}

_ON_THIS_MACHINE = ("http://127.0.0.", "https://127.0.0.", "file:", "blob:", "data:")
_OFFLINE_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    # Blocking through Playwright's routes would turn the browser's cache off.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
)

_CHART_DATA = """selector => {
    const plot = document.querySelector(`${selector} .js-plotly-plot`);
    const listed = values => Array.from(values ?? [], v => ArrayBuffer.isView(v) ? Array.from(v) : v);
    return plot?._fullData?.length && JSON.stringify(plot._fullData.map(
        t => ({name: t.name, x: listed(t.x), y: listed(t.y), z: listed(t.z), values: listed(t.values)})));
}"""


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def launch_chromium(playwright, *flags):
    return playwright.chromium.launch(executable_path=chromium_path(), args=[*_OFFLINE_FLAGS, *flags])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, *, env=None, **options):
    """Runs a command that serves a Streamlit app on that port, and gives its address."""
    address = f"http://127.0.0.1:{port}"
    server = subprocess.Popen(
        list(map(str, command)), env=os.environ | (env or {}), stdout=subprocess.DEVNULL, **options
    )
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not _is_up(address):
            assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
            time.sleep(0.05)
        yield address
    finally:
        server.kill()
        server.wait()


def dashboard(store, *arguments, port=None, env=None, **options):
    """`ctxviz ARGUMENTS` with its store in that file."""
    port = port or free_port()
    command = [*CTXVIZ, *arguments, "--port", port, "--no-browser"]
    return serving(command, port, env={"CTXVIZ_DB": f"sqlite:///{store}"} | (env or {}), **options)


def _is_up(address):
    with suppress(OSError), urllib.request.urlopen(f"{address}/_stcore/health", timeout=2):
        return True
    return False


class Tab:
    """Records script errors, and requests to other hosts, which the browser cannot reach."""

    def __init__(self, browser, address, **context):
        self.address, self.problems = address, []
        self.context = browser.new_context(**{"viewport": VIEWPORT} | context)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.add_init_script(path=Path(__file__).with_name("watcher.js"))
        self.context.on("request", self._note_request)
        self.context.on("weberror", lambda error: self.problems.append(str(error.error)))
        self.page = self.context.new_page()

    def _note_request(self, request):
        if not request.url.startswith(_ON_THIS_MACHINE):
            self.problems.append(request.url)

    def reset(self):
        """Forgets all but the cached scripts, with which a page loads in a third of the time."""
        for page in self.context.pages:
            if page != self.page:
                page.close()
        self.page.evaluate("() => { localStorage.clear(); sessionStorage.clear() }")
        self.page.goto("about:blank")
        self.page.mouse.move(0, 0)
        self.context.clear_cookies()
        self.problems.clear()

    def open(self, query=""):
        self.page.goto(f"{self.address}/{query}")
        return self.settle()

    def settle(self):
        """Waits until the page has drawn the answer to every action, and checks that nothing was raised."""
        errors = self.page.evaluate("patience => watcher.settle(patience)", PATIENCE_MS)
        assert not errors, errors
        return self

    def widget(self, key):
        return self.page.locator(f".st-key-{key}")

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=role == "radio").first.click()
        return self.settle()

    def click_at(self, x, y):
        """A chart or table ignores a click until it has noticed the mouse there, so that is tried again."""
        n_asked = self.page.evaluate("watcher.redrawsAsked")
        for _ in range(3):
            self.page.mouse.move(x, y - 3)
            self.page.mouse.move(x, y)
            self.settle().page.mouse.click(x, y, delay=50)
            if self.settle().page.evaluate("watcher.redrawsAsked") > n_asked:
                return self
        raise AssertionError(f"a click at ({x}, {y}) does nothing")

    def view(self, name):
        """A view, or a side. A view that shares a question with others takes a click on that first."""
        if name in VIEWS and group_of(name) != name and not self.widget("across").count():
            self.click(group_of(name), "radio")
            if len(GROUPS[group_of(name)]) == 1:
                return self
        return self.click(name, "radio")

    def choose(self, key, option):
        self.widget(key).get_by_role("combobox").click()
        self.widget(key).get_by_role("combobox").fill(option)
        self.page.get_by_role("option", name=option).first.click()
        return self.settle()

    def type(self, key, text):
        self.widget(key).locator("input").fill(text)
        self.widget(key).locator("input").press("Enter")
        return self.settle()

    def slider(self, key):
        return self.widget(key).get_by_role("slider")

    def upload(self, *paths):
        self.page.locator("[class*=st-key-uploads-] input[type=file]").set_input_files(paths)
        self.page.locator("[data-testid=stAlertContentError], [data-testid=stToast]").first.wait_for()
        return self.settle()

    def chart_data(self, key):
        return json.loads(self.page.wait_for_function(_CHART_DATA, arg=f".st-key-{key}").json_value())

    def wait_for_other_data(self, key, before):
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while (now := self.chart_data(key)) == before and time.monotonic() < deadline:
            self.page.wait_for_timeout(50)
        return now

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).first.click()
        return Path(download.value.path()).read_bytes()

    def text(self):
        return self.page.locator("[data-testid=stApp]").inner_text()
