"""`ctxviz summary`: where the money of many sessions went. On an unchanged store it loads no reader."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctxviz.analysis.overview import GROUPINGS, Overview, checked_grouping, moment_of
from ctxviz.cli import stored
from ctxviz.cli.options import AsJson, Model
from ctxviz.cli.terminal import print_json, print_table, progress_bar, say
from ctxviz.errors import CtxvizError
from ctxviz.report import overviews
from ctxviz.report.overviews import TextTable, TopAdvice

_MOST_CALLS_TO_ADVISE_UNASKED = 10_000
"""Advice on that many takes a few seconds, once for each change of the store."""


def summary(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH...]", help="Logs, which are not stored. Default: the store.", readable=False),
    ] = None,
    discover: Annotated[
        bool, Option("--discover", help="First copy the logs in your agents' usual folders into the store.")
    ] = False,
    since: Annotated[
        str | None,
        Option(metavar="7d|DATE", help="Only calls of the last 7d, 12h or 2w, or from that day on."),
    ] = None,
    by: Annotated[str, Option(metavar="|".join(GROUPINGS), help="What the rows are.")] = "day",
    advice: Annotated[
        bool | None,
        Option("--advice/--no-advice", help="Wait for advice, or leave it out. Default: unless it is slow."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a page to share.", readable=False)
    ] = None,
    model: Model = None,
) -> None:
    """Say what your sessions cost, where that went, and what to change."""
    checked_grouping(by)
    start = moment_of(since)
    if paths and discover:
        raise CtxvizError("give either paths, which are not stored, or --discover")
    if model and not (paths or discover):
        raise CtxvizError("--model is for logs that are read: give paths, or --discover")
    write_page = _page_writer(html, paths or []) if html else None
    if discover:
        stored.import_and_tell([], discover=True, model=model, to_stderr=True)
    with _read(paths, model) if paths else _stored() as (overview_of, kept):
        overview_by = partial(overview_of, since=start)
        overview = overview_by(by)
        if not as_json:
            _print_overview(overview)
        plans = None if advice is False else kept
        if plans is None and advice is not False and overview.calls:
            is_waiting = advice or paths or discover or html
            if is_waiting or overview_of("agent").calls <= _MOST_CALLS_TO_ADVISE_UNASKED:
                plans = _work_out_advice(paths, model)
        if write_page:
            write_page(overview_by, by, plans or [])
    if as_json:
        print_json(overview.as_json() | {"advice": plans})
    elif advice is not False and overview.calls:
        _print_advice(plans)


Source = Iterator[tuple[Callable[..., Overview], list[TopAdvice] | None]]


@contextmanager
def _read(paths: list[Path], model: str | None) -> Source:
    from ctxviz.store.summaries import ReadLogs
    from ctxviz.tune.executors import make_executor

    with make_executor() as executor, progress_bar("Reading") as show:
        logs = ReadLogs(paths, model, executor, show)
    stored.say_refusals("Left out:", logs.refused)
    yield logs.summary, None


@contextmanager
def _stored() -> Source:
    with stored.up_to_date_store() as store:
        if store.is_empty():
            say(
                f"No session is kept in {store.location}. `ctxviz summary --discover` copies your agents' "
                "logs there and sums them up. `ctxviz summary PATH` keeps nothing.",
                to_stderr=True,
            )
        yield store.summary, store.kept(overviews.ADVICE_NOTE, list[TopAdvice])


def _work_out_advice(paths: list[Path] | None, model: str | None) -> list[TopAdvice]:
    from ctxviz.cli.advise import top_of, weighed

    try:
        return top_of(weighed(list(map(str, paths or [])), model=model if paths else None))
    except CtxvizError as error:
        say(f"No advice: {error}", "yellow", to_stderr=True)
        return []


def _page_writer(path: Path, logs: list[Path]) -> Callable[..., None]:
    from ctxviz.cli.destinations import PAGE, Destination
    from ctxviz.report.page.summary import summary_page

    destination = Destination(path, PAGE, logs)

    def write(overview_by: Callable[[str], Overview], by: str, advice: list[TopAdvice]) -> None:
        destination.write(summary_page(overview_by, by, advice))
        say(f"Wrote {path}.", to_stderr=True)

    return write


def _print_overview(overview: Overview) -> None:
    """The rows come first, since a terminal shows the end."""
    if overview.calls:
        _print(overviews.rows_table(overview))
        say(overviews.table_note(overview), "dim")
        say()
    say(f"{overviews.headline(overview)}.", "bold")
    if overview.calls:
        say(overviews.reported_tokens(overview))
    for note in overview.notes:
        say(note, "dim")
    _print(overviews.parts_table(overview))
    if overview.calls:
        say()
        say(overviews.breaks_verdict(overview), "bold")
        _print(overviews.causes_table(overview))


def _print_advice(plans: list[TopAdvice] | None) -> None:
    say()
    if plans is None:
        say("Add --advice, or run `ctxviz advise`, for what to change. That is kept until the store changes.")
    for plan in plans or []:
        say(f"{plan.title}: {plan.verdict}", "bold")
        for number, action in enumerate(plan.actions, 1):
            say(f"{number}. {action.title}. {action.effect}")
    if any(plan.actions for plan in plans or []):
        say(f"{overviews.ADVICE_SCOPE} `ctxviz advise` gives the text to paste.", "dim")


def _print(table: TextTable) -> None:
    if table.rows:
        say()
        print_table(*table)
