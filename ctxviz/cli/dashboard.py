"""`ctxviz [PATH...]`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctxviz.cli.options import LOGS_HELP, Model
from ctxviz.cli.terminal import say


def open_dashboard(
    paths: Annotated[list[str] | None, Argument(metavar="[PATH...]", help=LOGS_HELP)] = None,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Default: 127.0.0.1. Any but loopback needs sign-in.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=1, max=65535, help="Default: 8501.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser.")] = False,
    model: Model = None,
) -> None:
    """Open the dashboard. This is the default command."""
    from ctxviz.cli.sources import stored_ids
    from ctxviz.ui.launch import launch

    ids = stored_ids(paths or [])
    launch(
        [Path(path) for path in paths or [] if path not in ids],
        stored=list(ids.values()),
        host=host,
        port=port,
        open_browser=not no_browser,
        model=model,
        on_skip=lambda line: say(line, to_stderr=True),
    )
