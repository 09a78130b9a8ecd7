"""Markup in any field of a log stays text: in the dashboard, in its charts and in the shared page."""

import json
import subprocess

import pytest

from ctxviz.ui.views import VIEWS
from tests.ui.browsing import CTXVIZ, Tab

HOST = "bait.example.com"
BAIT = (
    f'![i](http://{HOST}/a.png) [l](http://{HOST}/b) <img src="http://{HOST}/c.png" onerror="window.ran=1"> '
    f'</script><script>window.ran=1</script> <a href="http://{HOST}/d">x</a> `` ` ![j](http://{HOST}/e.png) '
    f'<span style="background:url(http://{HOST}/f.png)">y</span>\n\n![k](http://{HOST}/g.png) $x$ %{{x}}'
)
SHORT_BAITS = (
    f"![](//{HOST}/h)",
    f"<a href='//{HOST}'>x</a>",
    f"` ![](//{HOST}/i) `",
    "<img src=x onerror=ran=1>",
)


def hostile_log(bait):
    """Requests whose system text changes and whose results are large, so that every view has text to show."""
    history, lines = [{"role": "user", "content": f"Never do this: {bait}"}], []
    tools = [
        {"name": name, "description": BAIT * 9, "input_schema": {}}
        for name in (bait, f"mcp__{bait}__x", "Read")
    ]
    for number in range(14):
        name = "Read" if number % 2 else bait
        call = {
            "type": "tool_use",
            "id": f"t{number}",
            "name": name,
            "input": {"file_path": f"{bait}/id_{number % 9}_x.py"},
        }
        system = f"{BAIT} {number} {'rule ' * 1500}"
        request = {"model": bait, "system": system, "tools": tools, "messages": list(history)}
        lines.append(
            {"request": request, "response": {"type": "message", "role": "assistant", "content": [call]}}
        )
        result = {
            "type": "tool_result",
            "tool_use_id": call["id"],
            "content": f"{BAIT} ref_{number}_id " * 14,
        }
        history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return "\n".join([*map(json.dumps, lines), json.dumps({"type": bait}), bait.replace("\n", " "), ""])


def assert_inert(tab):
    page = tab.page
    for plot in page.locator(".js-plotly-plot").all():
        plot.scroll_into_view_if_needed()
        box = plot.bounding_box()
        for share in (0.15, 0.4, 0.65, 0.9):
            page.mouse.move(box["x"] + box["width"] * share, box["y"] + box["height"] * 0.3)
    assert page.evaluate("window.ran") is None
    assert (
        page.evaluate(
            """host => [...document.querySelectorAll('body *')].flatMap(e => [...e.attributes])
            .filter(a => /href|src|style|^on/.test(a.name) && (a.value.includes(host) || a.name == 'onerror'))
            .map(a => a.value)""",
            HOST,
        )
        == []
    )
    assert tab.problems == []


@pytest.mark.parametrize("number", range(len(SHORT_BAITS) + 1))
def test_in_the_dashboard(tab, tmp_path, number):
    log, wrong = tmp_path / "![](x) <img src=x onerror=ran=1>.jsonl", tmp_path / "` ![](y) `.txt"
    log.write_text(hostile_log([BAIT, *SHORT_BAITS][number]))
    wrong.write_text(BAIT)
    assert_inert(tab.upload(log, wrong).click("warning"))
    tab.page.keyboard.press("Escape")
    tab.type("window", "14000").view("Replayed")
    assert HOST in tab.text()
    for view in VIEWS if number == 0 else ("Cost", "Positions", "Findings"):
        assert_inert(tab.view(view))
    tab.view("Slots")
    for part in ("tool results", "Read"):
        tab.widget("legend").get_by_role("button", name=part).first.click()
        assert_inert(tab.settle())
    assert_inert(tab.view("Cost"))
    assert_inert(tab.open("sessions"))


@pytest.mark.parametrize("flags", [(), ("--include-text",)])
def test_in_the_shared_page_which_opens_offline(browser, tmp_path, flags):
    log, page = tmp_path / "<img src=x onerror=ran=1>.jsonl", tmp_path / "report.html"
    log.write_text(hostile_log(BAIT))
    subprocess.run(
        [*CTXVIZ, "replay", log, "--window", "14000", "--html", page, *flags], check=True, capture_output=True
    )
    tab = Tab(browser, "", offline=True)
    tab.page.goto(page.as_uri())
    assert tab.page.locator(".js-plotly-plot .cartesianlayer").count() == 4
    assert HOST in tab.page.inner_text("body")
    assert_inert(tab)
