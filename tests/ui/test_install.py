import ast
import json
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ctxviz.cli import COMMANDS
from tests.ui.browsing import ROOT, SAMPLES, serving

installs_packages = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("CTXVIZ_TEST_INSTALL")),
    reason="it installs packages: set CTXVIZ_TEST_INSTALL=1",
)
PIP, UV = ((sys.executable, "-m", name) for name in ("pip", "uv"))
NOTEBOOK_CELL = """
import sys, ctxviz, ctxviz.store
result = ctxviz.replay(ctxviz.load(sys.argv[1]))
print(ascii([result.calls, result.blocks, result.breaks, ctxviz.store.Store().frame(), result._repr_html_()]))
"""
BUILD_ELSEWHERE = """
import os, hatchling.build, packaging.tags
packaging.tags.platform_tags = lambda: [{platform!r}]
os.environ["PATH"] = {folder!r}
hatchling.build.build_wheel({folder!r})
"""


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def declared():
    """What a user's installation can hold, by name."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines
    ]
    return {canonicalize_name(each.name): each for each in map(Requirement, extras + project["dependencies"])}


def imported():
    for path in [ROOT / "app.py", *(ROOT / "ctxviz").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_package_that_the_source_imports_is_declared():
    # `compression` is standard from Python 3.14, and `backports` stands in for it until then.
    other_python = "backports" if sys.version_info >= (3, 14) else "compression"
    modules = set(imported()) - sys.stdlib_module_names - {"ctxviz", other_python}
    packages, names = packages_distributions(), declared().keys()
    assert "streamlit" in modules
    assert [
        each for each in modules if names.isdisjoint(map(canonicalize_name, packages.get(each, [])))
    ] == []


def test_only_the_streamlit_release_that_is_tested_can_be_installed():
    tested, allowed = Version(version("streamlit")), declared()["streamlit"].specifier
    assert tested in allowed
    assert not list(allowed.filter(f"{tested.major}.{tested.minor + step}" for step in (-1, 1)))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@installs_packages
def test_the_wheel_holds_the_package_the_samples_and_the_theme(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    tracked = set(run("git", "-C", ROOT, "ls-files", "ctxviz").splitlines())
    samples = {f"ctxviz/sample_sessions/{path.name}" for path in SAMPLES.glob("scripted-*")}
    assert {name for name in tracked if (ROOT / name).exists()} <= names
    assert {name for name in names if not (ROOT / name).exists()} == {
        *samples,
        "ctxviz/.streamlit/config.toml",
    }
    assert all(name.startswith("ctxviz/") for name in names)


@pytest.fixture(scope="module")
def dependencies(tmp_path_factory):
    """A new environment with only what ctxviz declares. uv fetches that many times as fast as pip."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(*UV, "pip", "install", "--quiet", "--python", folder, "--requirements", ROOT / "pyproject.toml")
    return folder


@pytest.fixture(params=["wheel", "git"])
def installed_command(request, dependencies, wheel):
    source = wheel if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(*PIP, "--python", dependencies, "install", "--no-compile", "--no-deps", source)
    yield dependencies / "bin/ctxviz"
    run(*UV, "pip", "uninstall", "--quiet", "--python", dependencies, "ctxviz")


@installs_packages
def test_a_new_environment_runs_the_dashboard_every_command_and_a_notebooks_cell(
    installed_command, open_tab, port, tmp_path
):
    home = tmp_path / "home"
    env = {"HOME": str(home), "XDG_DATA_HOME": str(home), "CTXVIZ_DB": "", "PYTHONPATH": ""}
    command = [installed_command, "--port", port, "--no-browser"]
    with serving(command, port, env=env, cwd=tmp_path) as address:
        tab = open_tab(address)
        assert tab.chart_data("slots-chart")
        assert "a scripted sample" in tab.text()
        chosen = tab.page.get_by_role("radio", name="Slots", exact=True)
        assert chosen.evaluate("button => getComputedStyle(button).borderColor") == "rgb(91, 67, 214)"
        assert "api-pairs" in tab.upload(SAMPLES / "scripted-support-bot.jsonl").text()
    assert list(home.rglob("store.db"))

    def command(*arguments):
        done = subprocess.run(
            list(map(str, arguments)), env=os.environ | env, cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    log = SAMPLES / "scripted-subagents.jsonl"
    (tmp_path / "AGENTS.md").write_text("# Shop")
    [id] = json.loads(command(installed_command, "import", log, "--json"))["added"]
    python = installed_command.with_name("python")
    arguments = {
        "report": [id, "--html", "page.html"],
        "replay": [log, "--policy", "smart"],
        "tune": [id, "--trials", 2],
        "advise": [id],
        "record": ["--out", "new.jsonl", "--", python, "-c", ""],
        "check": [log, "--baseline", id],
        "lint": ["AGENTS.md"],
    }
    for name in (name for name in COMMANDS if name not in ("open", "import", "delete")):
        command(installed_command, name, *arguments.get(name, []))
    command(installed_command, "delete", id)
    assert b"<svg" in command(python, "-c", NOTEBOOK_CELL, log)


@pytest.mark.parametrize(("platform", "advice"), [("musllinux_1_2_x86_64", "apk add"), ("win_arm64", "x64")])
def test_a_platform_without_wheels_is_told_why(platform, advice, tmp_path):
    def build():
        code = BUILD_ELSEWHERE.format(platform=platform, folder=str(tmp_path))
        return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    done = build()
    assert done.returncode == 1 and advice in done.stderr and "Traceback" not in done.stderr
    for program in ("cargo", "cc", "cmake"):
        (tmp_path / program).touch(0o755)
    assert build().returncode == 0
