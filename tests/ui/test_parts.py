"""Finding what filled the window and what it cost, from the whole session down to one file."""

import re

from playwright.sync_api import expect


def areas(tab):
    return [trace["name"] for trace in tab.chart_data("slots-chart")]


def open_in_legend(tab, name):
    tab.widget("legend").get_by_role("button", name=name).first.click()
    return tab.settle()


def click_label(tab, key, text, right_by):
    box = tab.widget(key).locator("text", has_text=text).first.bounding_box()
    return tab.click_at(box["x"] + box["width"] + right_by, box["y"] + box["height"] / 2)


def test_open_the_stack_down_to_a_file_and_see_what_it_cost(tab):
    assert {"tool results", "tool calls", "user text"} <= set(areas(tab))
    assert not any("budget" in name for name in areas(tab))
    box = tab.widget("slots-chart").bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 100, steps=2)
    expect(tab.widget("slots-chart").locator(".hovertext")).to_contain_text(re.compile(r"^Call \d+prompt"))

    assert "history" in areas(tab.click("By slot", "radio"))
    open_in_legend(open_in_legend(open_in_legend(tab, "tools"), "tool results"), "Read")
    assert "worker.log" in areas(tab)
    tab.slider("ratio-tools").press("PageDown")
    tab.settle().open("?" + tab.page.url.partition("?")[2])
    assert areas(tab).count("worker.log") == 2 and "Read" not in tab.page.url

    expect(tab.view("Cost").widget("bill-chart")).to_contain_text("worker.log")
    tab.widget("trail").get_by_role("button", name="All").click()
    for bar in ("tools", "tool results", "Read"):
        click_label(tab.settle(), "bill-chart", bar, 30)
        expect(tab.widget("trail")).to_contain_text(bar)
    expect(tab.widget("bill-chart")).to_contain_text("worker.log")


def test_a_click_opens_a_sub_agent(open_tab, server):
    tab = open_tab(server, "?view=Threads&session=scripted-subagents")
    name = tab.widget("threads-chart").locator(".annotation-text").nth(1).text_content().partition(" · ")[0]
    click_label(tab, "threads-chart", name, -30)
    assert tab.widget("thread").get_by_role("combobox").input_value().startswith(f"2. {name} (")
    expect(tab.widget("slots-chart")).to_be_visible()
