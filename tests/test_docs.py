"""The manual's examples run, its links lead somewhere, and its lists are whole."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from ctxviz import Policy
from ctxviz.cli import COMMANDS
from ctxviz.engine import PRESETS
from ctxviz.engine.stages import STAGES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HAS_ITS_OWN_TEST = {"adding-a-reader.md"}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """Those that end by themselves and need no server."""
    lines = (
        shlex.split(line, comments=True) for block in examples(page, "sh") for line in block.splitlines()
    )
    ending = set(COMMANDS) - {"open", "delete", "record"}
    return [
        w[1:] for w in lines if len(w) > 1 and w[0] == "ctxviz" and w[1] in ending and "--scheduler" not in w
    ]


@pytest.fixture(autouse=True)
def files_that_the_examples_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path / 'store.db'}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / ".claude"))
    for folder in ("logs", "api", ".claude/projects/shop"):
        Path(folder).mkdir(parents=True)
    for name in ("run.jsonl", "logs/run.jsonl", ".claude/projects/shop/run.jsonl"):
        shutil.copy(ROOT / "sample_sessions/scripted-subagents.jsonl", name)
    Path("policy.toml").write_text(examples(ROOT / "docs/policies.md", "toml")[0])
    for name in ("AGENTS.md", "api/AGENTS.md"):
        Path(name).write_text("# Shop\n\nNever edit generated files.\n")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if examples(p, "python") and p.name not in HAS_ITS_OWN_TEST],
    ids=lambda p: p.name,
)
def test_python_examples_run(page):
    names = {}
    for code in examples(page, "python"):
        exec(code, names)
    assert len(names) > 1


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run_in_the_order_of_their_page(page, run):
    for arguments in commands(page):
        status, _, errors = run(*arguments)
        assert status in ((0, 1) if arguments[0] in ("check", "lint") else (0,)), (arguments, errors)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_preset_stage_and_setting_is_documented():
    text = (ROOT / "docs/policies.md").read_text() + (ROOT / "docs/tuner.md").read_text()
    settings = [name for stage in STAGES.values() for name in stage.__struct_fields__]
    assert [name for name in (*PRESETS, *STAGES, *settings) if f"`{name}" not in text] == []
    assert Policy.load("policy.toml").ratios.shares == (12, 8, 25, 35, 20)


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
