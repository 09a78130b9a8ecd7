import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus

from ctxviz.model import LogError
from ctxviz.ui.catalog import key_of
from ctxviz.ui.shelf import Shelf, size_of
from tests.store.logs import read, transcript
from tests.ui.browsing import dashboard
from tests.ui.clients import elements, noted, redraw, stream, watched


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sharing")


@pytest.fixture(scope="module")
def address(folder, port):
    logs = [folder / name / f"{name}.jsonl" for name in ("first", "second")]
    for log in logs:
        log.parent.mkdir()
        log.write_bytes(transcript(20))
    with dashboard(folder / "store.db", *logs, port=port, env=watched(folder)) as running:
        yield running


def test_twenty_tabs_share_one_reading_and_keep_their_own_sliders(address, folder):
    one_reading = len(noted(folder, "open first"))
    assert one_reading and not noted(folder, "open second")
    query, together = (
        f"session={key_of(folder / 'second/second.jsonl')}&window=200000",
        threading.Barrier(20, timeout=120),
    )

    def tools_slider(messages):
        return next(slider for slider in elements(messages, "slider") if slider.id.endswith("ratio-tools"))

    def visit(share):
        with stream(address) as websocket:
            together.wait()
            moved = redraw(websocket, query, sliders={tools_slider(redraw(websocket, query)).id: share})
            url = next(filter(None, (message.page_info_changed.query_string for message in moved)))
            together.wait()
            label = tools_slider(redraw(websocket, url)).label
            return int(re.search(r"([\d,]+) →", label)[1].replace(",", "")) * 100 // 200_000

    shares = list(range(21, 41))
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(visit, shares)) == shares
    assert len(noted(folder, "open second")) == one_reading


def test_the_log_that_was_checked_at_the_start_is_not_read_again(address, folder):
    before = noted(folder, "open first")
    with stream(address) as websocket:
        assert any("first.jsonl" in text.body for text in elements(redraw(websocket), "markdown"))
    assert noted(folder, "open first") == before


def test_two_browsers_keep_their_own_sliders(address, open_tab):
    one, other = open_tab(address), open_tab(address)
    one.slider("ratio-tools").press("ArrowRight")
    one.page.wait_for_url(lambda url: "%2C21%2C" in url or ",21," in url)
    other.view("Cache")
    assert other.slider("ratio-tools").input_value() == "20"


def test_an_unlisted_origin_causes_no_lookup_without_a_team_either(address, folder):
    with pytest.raises(InvalidStatus, match="403"), stream(address, origin="http://other.invalid"):
        pass
    assert noted(folder, "outside") == []


def kept(shelf, keys):
    return "".join(key for key in keys if shelf.find(key))


def test_the_least_recently_used_go_once_the_sizes_pass_the_bound():
    shelf = Shelf(10, len)
    for key in "abcad":
        shelf.get(key, lambda: "xxx")
    assert kept(shelf, "abcd") == "acd"


def test_the_newest_two_stay_however_large():
    shelf = Shelf(10, len)
    for key in "abc":
        shelf.get(key, lambda: "x" * 50)
    assert kept(shelf, "abc") == "bc"


def test_a_failed_reading_is_tried_again():
    shelf = Shelf(10, len)
    with pytest.raises(LogError):
        shelf.get("a", lambda: (_ for _ in ()).throw(LogError("not yet")))
    assert shelf.get("a", lambda: "read") == "read"


def test_size_grows_with_text_and_with_calls():
    small, wordy, long = (
        size_of(read(log)[0]) for log in (transcript(), transcript(prompt="a " * 9999), transcript(30))
    )
    assert wordy > small + 18_000
    assert long > 5 * small
