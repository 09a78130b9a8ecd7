"""The `ctxviz` command. A command imports its heavy libraries only when it runs."""

import atexit
import gc
import io
import os
import sys
from contextvars import copy_context
from importlib import import_module

import typer

COMMANDS = {
    "open": "dashboard:open_dashboard",
    "summary": "summary:summary",
    "report": "report:report",
    "replay": "report:replay",
    "tune": "tune:tune",
    "advise": "advise:advise",
    "record": "record:record",
    "check": "check:check",
    "lint": "lint:lint",
    "import": "stored:import_logs",
    "list": "stored:list_sessions",
    "delete": "stored:delete",
}
_ONE_PASS = ("report", "replay", "lint")
_OVER_THE_STORE = ("import", "summary", "list")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        if arguments and arguments[0] in _ONE_PASS:
            _set_up_for_one_pass()
        elif arguments and arguments[0] in _OVER_THE_STORE:
            _set_up_for_one_pass()
            # These go through many sessions, which must be freed.
            gc.set_threshold(50_000, 1, 1)
            gc.enable()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console's encoding, such as cp1252, may lack the characters of a log.
            stream.reconfigure(errors="backslashreplace")
    # In its own context, so that one log's masker does not outlive its command.
    copy_context().run(_run, arguments)


def _run(arguments: list[str]) -> None:
    from ctxviz.cli.terminal import fail
    from ctxviz.errors import CtxvizError

    if not arguments or arguments[0] not in (*COMMANDS, "--help", "-h"):
        arguments = ["open", *arguments]
    try:
        _app(arguments[0])(arguments, prog_name="ctxviz")
    except CtxvizError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _set_up_for_one_pass() -> None:
    """Nearly all that the process makes lives to its end, so searching for cycles, even at exit, is waste."""
    gc.disable()
    atexit.register(gc.freeze)
    # Importing numpy starts a thread on each core, which spins while it waits for matrix products.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _app(wanted: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_about)
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        module, function = COMMANDS[name].split(":")
        app.command(name)(getattr(import_module(f"ctxviz.cli.{module}"), function))
    return app


def _about() -> None:
    """A profiler for an LLM agent's context window. `ctxviz [PATH...]` opens the dashboard."""
