"""`ctxviz [PATH...]`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctxviz.cli.options import Model
from ctxviz.cli.terminal import say


def open_dashboard(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH...]", help="Logs to open.", readable=False)
    ] = None,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Default: 127.0.0.1. Any but loopback needs sign-in.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=1, max=65535, help="Default: 8501.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser.")] = False,
    model: Model = None,
) -> None:
    """Open the dashboard. This is the default command."""
    from ctxviz.ui.launch import launch

    launch(
        paths or [],
        host=host,
        port=port,
        open_browser=not no_browser,
        model=model,
        on_skip=lambda line: say(line, to_stderr=True),
    )
