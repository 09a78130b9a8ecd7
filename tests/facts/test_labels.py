import pytest

from ctxviz.facts.labels import TITLE_LENGTH, label_of
from tests.facts.scripted import Script


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "src/app.py"}, ("Read src/app.py", "Read", "", "src/app.py")),
        ("Bash", {"description": "Test", "command": "pytest -q"}, ("Bash: pytest -q", "Bash", "", "")),
        ("Bash", {"command": "cat a.py b.py"}, ("Read a.py +1", "Bash", "", "a.py")),
        ("mcp__docs__find", {"query": "cats"}, ("docs find: cats", "mcp__docs__find", "docs", "")),
    ],
)
def test_a_result_is_named_by_its_call(tool, arguments, expected):
    thread = Script().use(tool, arguments).say("Done.").finish()
    assert label_of(thread, 1) == label_of(thread, 2) == expected


def test_a_title_is_one_short_printable_line():
    title = label_of(Script("fix\n the \x1b[31mbug " + "now " * 99).say("Done.").finish(), 0).title
    assert title.startswith("User: fix the [31mbug now")
    assert title.endswith("…")
    assert len(title) <= TITLE_LENGTH


def test_an_id_that_is_used_again_means_the_latest_call():
    script = Script()
    for path in ("first.py", "second.py"):
        script.use("Read", {"file_path": path}, tool_id="call_0")
    thread = script.say("Done.").finish()
    assert [label_of(thread, source).file for source in range(1, 5)] == ["first.py"] * 2 + ["second.py"] * 2
