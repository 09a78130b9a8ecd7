"""`ctxviz import`, `list` and `delete`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ctxviz.analysis.amounts import counted, dollars, percent
from ctxviz.cli.options import AsJson, Model, Scheduler
from ctxviz.cli.terminal import BAD_INPUT, inert, print_json, print_table, progress_bar, say
from ctxviz.errors import CtxvizError, with_formats_once
from ctxviz.report.masking import shortened

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ctxviz.store import ImportReport, SessionRow, Store
    from ctxviz.store.glance import Glance

_TITLE_WIDTH = 40
_MOST_COUNTED_UNASKED = 50
"""Counting the findings of that many sessions takes about a second."""


def import_logs(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH...", help="Files, folders, .zip, .gz or .zst.", readable=False),
    ] = None,
    discover: Annotated[bool, Option("--discover", help="Also the supported agents' usual folders.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Erase the stored version of a log that was edited or redacted.")
    ] = False,
    restore: Annotated[
        bool, Option("--restore", help="Bring back deleted logs from folders too, not only from named files.")
    ] = False,
    model: Model = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Keep logs in the store. Exits 2 if every file was refused."""
    report = import_and_tell(
        paths or [], discover, replace, model, scheduler, to_stderr=False, as_json=as_json, restore=restore
    )
    if report.refused and not (report.ids or report.left_out):
        raise Exit(BAD_INPUT)


def import_and_tell(
    paths: list[Path],
    discover: bool,
    replace: bool = False,
    model: str | None = None,
    scheduler: str | None = None,
    *,
    to_stderr: bool,
    as_json: bool = False,
    restore: bool = False,
) -> "ImportReport":
    from ctxviz.store.glance import Glance

    wanted = [*paths, *(_discovered() if discover else [])]
    restored = wanted if restore else list(filter(os.path.isfile, paths))
    if not wanted:
        raise CtxvizError(
            "none of the agents' usual folders exists, such as ~/.claude/projects or ~/.codex/sessions; "
            "name the file or folder that holds your logs"
            if discover
            else "name a file or folder, or --discover"
        )
    with Glance() as glance:
        report = (
            None if replace or scheduler or glance.needs_care() else glance.unchanged(wanted, model, restored)
        )
    if report is None:
        from ctxviz.tune.executors import make_executor

        with make_executor(scheduler) as executor, _opened_store() as store:
            _bring_up_to_date(store, executor)
            with progress_bar("Importing") as show:
                report = store.import_paths(
                    wanted, executor, lambda share, _: show(share), model, replace, restored
                )
    _print_report(report, glance.location, as_json, to_stderr)
    return report


def list_sessions(
    search: Annotated[str, Option(metavar="WORDS", help="In the title, name, project, agent or model.")] = "",
    sort: Annotated[
        str, Option(metavar="FIELD", help="Such as started, cost, peak or hit_rate.")
    ] = "started",
    ascending: Annotated[bool, Option("--ascending", help="The lowest first.")] = False,
    limit: Annotated[int | None, Option(metavar="N", min=0, max=10**9, help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the stored sessions."""
    from ctxviz.store import Filter
    from ctxviz.tune.executors import make_executor

    with _opened_store() as store, make_executor() as executor:
        _bring_up_to_date(store, executor)
        listed = partial(store.search, Filter(text=search), sort, not ascending, limit, counts_findings=False)
        uncounted = None if sort == "findings" else [row.id for row in listed().rows if row.findings is None]
        if uncounted is None or as_json or len(uncounted) <= _MOST_COUNTED_UNASKED:
            with progress_bar("Counting findings") as show:
                store.count_findings(uncounted, executor, lambda share, _: show(share))
            uncounted = []
        page = listed(counts_findings=not uncounted)
    if as_json:
        print_json(page.rows)
        return
    if page.rows:
        headings = (
            "Id",
            "Started (UTC)",
            "First prompt",
            "Agent",
            "Calls",
            "Cost",
            "Peak",
            "Hits",
            "Findings",
        )
        print_table(headings, map(_cells, page.rows), text_columns=range(4))
        say("~ is modelled or estimated. The rest is reported, with costs at list prices.", "dim")
        say("A reported cost leaves out the calls that lack usage or a price.", "dim")
    if uncounted:
        say("`ctxviz list --sort findings` counts the findings that are unknown, once.", "dim")
    say(f"{counted(page.total, 'session')} in {store.location}.")


def delete(id: Annotated[str, Argument(metavar="ID", help="As `ctxviz list` shows it.")]) -> None:
    """Remove a session from the store. The log that it came from is left alone."""
    with _opened_store() as store:
        store.delete(id)
    say(f"Deleted {id} from {store.location}.")


@contextmanager
def up_to_date_store() -> Iterator["Glance"]:
    """With no reader loaded, unless a stored log needs one."""
    from ctxviz.store.glance import Glance

    with Glance() as glance:
        if glance.needs_care():
            from ctxviz.tune.executors import make_executor

            with _opened_store() as store, make_executor() as executor:
                _bring_up_to_date(store, executor)
        yield glance


def say_refusals(lead: str, errors: Iterable[CtxvizError]) -> None:
    for reason in with_formats_once(map(str, errors)):
        say(f"{lead} {reason}", to_stderr=True)


@contextmanager
def _opened_store() -> Iterator["Store"]:
    """Shows the progress of any cleaning, and ends by naming the stored logs that have a problem."""
    from ctxviz.store import Store

    with ExitStack() as shown:
        bar = cache(lambda: shown.enter_context(progress_bar("Cleaning stored logs")))
        store = Store(progress=lambda share, _: bar()(share))
    with store:
        yield store
        for notice in store.notices():
            say(notice, to_stderr=True)


def _discovered() -> list[Path]:
    from ctxviz.store import discover

    folders = discover()
    for folder in folders:
        say(f"Looking in {folder}", to_stderr=True)
    return folders


def _bring_up_to_date(store: "Store", executor: "Executor") -> None:
    if not store.outdated():
        return
    from ctxviz.store import StoreError

    try:
        with progress_bar("Updating figures") as show:
            store.rebuild(executor, lambda share, _: show(share))
    except StoreError as failure:
        say(f"Some figures are from an earlier release, and could not be updated: {failure}", to_stderr=True)


def _print_report(report: "ImportReport", location: str, as_json: bool, to_stderr: bool) -> None:
    say_refusals("Refused", report.refused)
    for copy in report.edited:
        say(
            f"{copy.notice} To erase it, import this file alone with --replace.",
            to_stderr=True,
        )
    if report.left_out:
        say("To bring back a deleted log, name its file, or add --restore for all.", to_stderr=True)
    outcomes = vars(report) | {
        "refused": [inert(error) for error in report.refused],
        "edited": [{"id": copy.added.id, "other_versions": copy.other_versions} for copy in report.edited],
    }
    if as_json:
        print_json(outcomes)
    else:
        say(f"{report.summary()}. Kept in {location}.", to_stderr=to_stderr)


def _cells(row: "SessionRow") -> list[object]:
    def marked(text: str, basis: str | None) -> str:
        return f"~{text}" if basis in ("modelled", "estimated") else text

    return [
        row.id,
        f"{row.started:%Y-%m-%d %H:%M}" if row.started else "unknown",
        shortened(row.title, _TITLE_WIDTH),
        row.format,
        f"{row.calls:,}",
        marked(dollars(row.cost), row.cost_basis),
        marked(f"{row.peak:,}", row.peak_basis),
        "unknown" if row.hit_rate is None else marked(percent(row.hit_rate), row.hit_rate_basis),
        "unknown" if row.findings is None else row.findings,
    ]
