import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ctxviz.cli import main
from tests.provider import Provider

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def scratch_home(tmp_path_factory):
    """No test may touch real agent logs or a real store."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name, path in {
            "HOME": home,
            "XDG_DATA_HOME": home / "data",
            "XDG_CACHE_HOME": home / "cache",
            "CLAUDE_CONFIG_DIR": home / ".claude",
            "CODEX_HOME": home / ".codex",
        }.items():
            patch.setenv(name, str(path))
        patch.setenv("CTXVIZ_DB", f"sqlite:///{home / 'store.db'}")
        # Otherwise each command and server that a test starts would compile its modules anew.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield home


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("CTXVIZ_CORPUS"):
        pytest.skip("CTXVIZ_CORPUS does not name a folder of real logs")
    return Path(os.environ["CTXVIZ_CORPUS"])


@pytest.fixture
def run(capsys):
    """Runs a command, and gives its exit status, its output and its errors."""

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def provider():
    """A strict local stand-in for Anthropic and OpenAI."""
    with Provider() as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI provides all that any test needs, so a skip there hides a fault."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report
