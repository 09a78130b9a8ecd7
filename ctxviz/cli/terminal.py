"""Printing, with log text kept inert and its secrets masked."""

import codecs
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import msgspec

from ctxviz.report.masking import Mask, masked, masked_data, spelled_out

if TYPE_CHECKING:
    from ctxviz.report.tables import Table

BAD_INPUT = 2

current_mask: ContextVar[Mask] = ContextVar("current_mask", default=masked)
"""A command that quotes a log sets this to the log's masker, which also knows parts of its secrets."""

_CONTROLS_IN_JSON = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NOT_ASCII = re.compile("[^\x00-\x7e]")


def inert(text: object) -> str:
    """Masked, and with nothing that a terminal would obey."""
    return spelled_out(current_mask.get()(str(text)))


def fail(message: str) -> NoReturn:
    _write(sys.stderr, f"ctxviz: {inert(message)}\n")
    raise SystemExit(BAD_INPUT)


def say(text: str = "", style: str = "", *, to_stderr: bool = False) -> None:
    _print(inert(text), to_stderr, style=style or None, soft_wrap=not sys.stdout.isatty())


def say_verbatim(text: str) -> None:
    """With no line breaks added, so that it can be pasted."""
    _write(sys.stdout, f"{inert(text)}\n")


def print_json(value: Any) -> None:
    text = msgspec.json.encode(masked_data(msgspec.to_builtins(value), current_mask.get())).decode()
    # ASCII is read alike by a program that expects UTF-8 and by one that expects the console's encoding.
    to_escape = _CONTROLS_IN_JSON if codecs.lookup(sys.stdout.encoding).name == "utf-8" else _NOT_ASCII
    _write(sys.stdout, to_escape.sub(lambda match: json.dumps(match[0])[1:-1], text) + "\n")


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: Sequence[int] = (0,)
) -> None:
    """Figures are set right; `text_columns`, left."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            inert(heading), justify="left" if index in text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(inert, row))
    _print(table, to_stderr=False)


def print_items(table: "Table[Any]", note: str = "") -> None:
    """One of the tables that the dashboard and the shared page show too."""
    from ctxviz.report.tables import TEXT, cell_text

    units = [column.unit for column in table.columns]
    say()
    print_table(
        [column.heading for column in table.columns],
        [list(map(cell_text, table.row(item), units)) for item in table.items],
        text_columns=[index for index, unit in enumerate(units) if unit == TEXT],
    )
    if note:
        say(note, "dim")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done. It shows only where standard error is a terminal."""
    from rich.progress import Progress

    with Progress(console=_console(True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task(title, total=1.0)
        yield lambda share: progress.update(task, completed=share)


def _print(content: Any, to_stderr: bool, **options: Any) -> None:
    console = _console(to_stderr)
    # Rich would exit here.
    console.on_broken_pipe = lambda: _discard_rest(console.file)
    console.print(content, **options)


def _write(stream: TextIO, text: str) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:
        _discard_rest(stream)


def _discard_rest(stream: TextIO) -> None:
    """The reader has left, as `head` does. The command still ends its work, and exits as it would have."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def _console(to_stderr: bool) -> Any:
    from rich.console import Console

    width = None if sys.stdout.isatty() else 120
    return Console(stderr=to_stderr, markup=False, highlight=False, emoji=False, width=width)
