import json
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from ctxviz.ui import catalog
from ctxviz.ui.state import State
from tests.store.logs import transcript
from tests.ui.browsing import CTXVIZ, dashboard
from tests.ui.test_dashboard import box_of, click_call
from tests.ui.test_link import opened


def line(role, text):
    return json.dumps({"role": role, "content": text}) + "\n"


def turn(number):
    return line("user", f"Question {number}") + line("assistant", f"Answer {number}")


def log_in(folder):
    (folder / "live.jsonl").write_text('{"ctxviz": 1, "model": "gpt-4o"}\n' + turn(1) + turn(2))
    return folder / "live.jsonl"


def append(log, text):
    with log.open("a") as file:
        file.write(text)


def calls_in(chart):
    return next(trace["x"] for trace in chart if trace["name"] == "calls")


def test_a_bad_file_is_skipped_the_chart_extends_and_a_half_line_waits(open_tab, port, tmp_path, capfd):
    log = log_in(tmp_path)
    (tmp_path / "notes.json").write_text("milk, eggs")
    with dashboard(tmp_path / "store.db", tmp_path / "notes.json", log, port=port) as address:
        assert "Skipped" in capfd.readouterr().err
        tab = open_tab(address)
        assert calls_in(tab.chart_data("slots-chart")) == [1, 2]
        tab.widget("follow").get_by_text("Follow").click()
        two = tab.settle().chart_data("slots-chart")
        assert calls_in(two) == [1, 2]

        append(log, turn(3) + turn(4)[:-12])
        three = tab.wait_for_other_data("slots-chart", two)
        assert calls_in(three) == [1, 2, 3]
        assert "warning" not in tab.settle().text()

        append(log, turn(4)[-12:])
        assert calls_in(tab.wait_for_other_data("slots-chart", three)) == [1, 2, 3, 4]


def test_following_from_before_the_first_reply_disturbs_nothing(open_tab, port, tmp_path):
    def grow(n_calls):
        append(log, transcript(n_calls)[log.stat().st_size :].decode())

    def shows(n_calls):
        expect(tab.widget("call").locator("input").first).to_have_attribute("max", str(n_calls))
        tab.settle()

    def zoom():
        return tab.page.locator(".js-plotly-plot").first.evaluate("plot => plot._fullLayout.xaxis.range")

    def drag_over(box, start, end):
        y = box["y"] + box["height"] / 2
        tab.page.mouse.move(box["x"] + start * box["width"], y)
        tab.page.mouse.down()
        tab.page.mouse.move(box["x"] + end * box["width"], y, steps=4)

    log = tmp_path / "s1.jsonl"
    log.touch()
    with dashboard(tmp_path / "store.db", log, port=port) as address:
        tab = open_tab(address)
        assert "Waiting for the agent's first reply" in tab.text()
        grow(20)
        shows(20)
        tab.view("Cache").page.go_back()
        tab.settle().page.reload()
        grow(21)
        shows(21)

        drag_over(box_of(tab, tab.widget("slots-chart").locator(".nsewdrag").last), 0.25, 0.75)
        grow(22)
        tab.page.wait_for_timeout(1500)
        tab.page.mouse.up()
        shows(22)
        zoomed = zoom()
        assert [round(end) for end in zoomed] == [6, 16]
        assert click_call(tab, "slots-chart", 1, 1).slider("call").input_value() == "11"
        tab.slider("ratio-tools").press("ArrowRight")
        assert tab.settle() and zoom() == zoomed
        assert tab.view("Cache") and zoom() == zoomed
        tab.widget("cache-chart").locator(".nsewdrag").last.dblclick(force=True, delay=40)
        assert tab.settle() and zoom() == [0.5, 22.5]

        tab.widget("thread").get_by_role("combobox").click()
        grow(23)
        shows(23)
        tab.page.get_by_role("option", name="Main agent").click()

        log.unlink()
        tab.page.get_by_text("The file was deleted").wait_for()


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "_paths", {})
    (tmp_path / "s1.jsonl").write_bytes(transcript(5))
    catalog.open_at_start([tmp_path / "s1.jsonl"], None)
    return tmp_path / "s1.jsonl"


def n_calls(app):
    return app.slider("call").max


@pytest.mark.parametrize(
    ("content", "news", "n_shown"),
    [
        (None, "The file was deleted or moved.", 5),
        (b"", "The file was emptied.", 5),
        (b"milk, eggs\n", "The file cannot be read: ", 5),
        (transcript(2), "The file was cut, from 5 to 2 calls.", 2),
        (transcript(2, "s2"), "The file was replaced.", 2),
        (transcript(7, prompt="Another task"), "The file was replaced.", 7),
        (transcript(7), None, 7),
    ],
    ids=["deleted", "emptied", "garbled", "cut", "another session", "edited", "grown"],
)
def test_what_befell_the_file_is_said_and_the_controls_stay(log, content, news, n_shown):
    app = opened(state=State(view="Positions", is_following=True, tracked_blocks=(9,), call=4, block=9))
    log.unlink() if content is None else log.write_bytes(content)
    assert not app.run().exception and not app.error and n_calls(app) == n_shown
    said = [text.value for text in app.markdown if "The file" in text.value]
    assert [news in text for text in said] == ([True] if news else [])
    assert app.toggle("follow").value and app.slider("ratio-tools")

    log.write_bytes(transcript(8))
    assert n_calls(app.run()) == 8 and not any("from before" in text.value for text in app.markdown)


def test_without_follow_a_tab_keeps_its_figures_and_a_reload_reads_on(log):
    first = opened()
    append(log, transcript(7)[len(transcript(5)) : len(transcript(6)) + 50].decode())
    second = opened()
    assert (n_calls(second), n_calls(first.run())) == (6, 5)
    assert any("unfinished last line" in caption.value for caption in second.caption)


def test_a_new_sub_agent_does_not_switch_the_thread(log):
    def add_agent(name, day):
        lines = transcript(2, ids=name, day=day).replace(
            b'"cwd"', f'"isSidechain": true, "agentId": "{name}", "cwd"'.encode()
        )
        (log.parent / "s1/subagents").mkdir(parents=True, exist_ok=True)
        (log.parent / f"s1/subagents/agent-{name}.jsonl").write_bytes(lines)

    add_agent("z", 3)
    app = opened(state=(state := State(thread=1, call=1, is_following=True)))
    add_agent("a", 2)
    app.run()
    assert (state.thread, state.call, state.snapshot.threads[2].calls[0].id) == (2, 1, "msg_z_0")


@pytest.mark.parametrize(
    "start", [b"", b'{"type": "us', b'{"type": "permission-mode"}\n', transcript(0)], ids=range(4)
)
def test_a_log_that_has_only_begun_is_waited_for(tmp_path, monkeypatch, start):
    monkeypatch.setattr(catalog, "_paths", {})
    (tmp_path / "s1.jsonl").write_bytes(start)
    assert catalog.open_at_start([tmp_path / "s1.jsonl"], None) == []
    app = opened()
    assert "first reply" in app.info[0].value
    (tmp_path / "s1.jsonl").write_bytes(transcript(2))
    assert n_calls(app.run()) == 2 and app.toggle("follow").value


def refusal(*arguments):
    done = subprocess.run(
        [*CTXVIZ, *map(str, arguments), "--no-browser"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize("text", ['{"cut": "of', '{"type": "shopping"}\n', "milk, eggs"])
def test_a_file_that_is_no_log_is_refused_as_report_refuses_it(tmp_path, text):
    (tmp_path / "notes.json").write_text(text)
    report = subprocess.run([*CTXVIZ, "report", tmp_path / "notes.json"], capture_output=True, text=True)
    assert refusal(tmp_path / "notes.json") == " ".join(report.stderr.split())


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal("--port", port).endswith(f"port {port} is in use; choose another with --port")
