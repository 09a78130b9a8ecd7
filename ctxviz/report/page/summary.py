"""One self-contained page for many sessions. Log text comes only through a `SummaryDisclosure`."""

from collections.abc import Callable, Sequence

from ctxviz.analysis.overview import Overview
from ctxviz.report import overviews
from ctxviz.report.charts.spending import cost_over_time_figure
from ctxviz.report.overviews import TextTable, TopAdvice
from ctxviz.report.page.disclosure import SummaryDisclosure
from ctxviz.report.page.html import Page
from ctxviz.report.tables import COUNT, Column, Table


def summary_page(overview_by: Callable[[str], Overview], by: str, advice: Sequence[TopAdvice]) -> str:
    overview = overview_by(by)
    disclosure = SummaryDisclosure(overview, [row.key for row in overview_by("project").rows])
    page = Page("ctxviz: summary", disclosure.mask)
    page.add("h1", overviews.headline(overview))
    page.add("p", "A ctxviz summary. It holds no transcript text.", "note")
    page.add("p", " ".join([overviews.reported_tokens(overview), *overview.notes]))
    if days := overview_by("day").priced_days:
        page.figure(cost_over_time_figure(days))
    if overview.parts:
        page.add("h2", "Where it went")
        _add_table(page, overviews.parts_table(overview))
        page.add("p", overviews.ESTIMATED_SPLIT, "note")
    page.add("h2", "Cache breaks")
    page.add("p", overviews.breaks_verdict(overview))
    _add_table(page, overviews.causes_table(overview))
    for plan in advice:
        page.add("h2", f"What to change in {plan.title}")
        page.add("p", f"{plan.verdict} {overviews.ADVICE_SCOPE}")
        for action in plan.actions:
            page.add("h4", action.title)
            page.add("p", action.effect)
    page.add("h2", f"By {by}")
    _add_table(page, overviews.rows_table(overview, disclosure.name))
    page.add("p", overviews.table_note(overview), "note")
    return page.finish()


def _add_table(page: Page, table: TextTable) -> None:
    first, *others = table.headings
    columns = [Column(first), *(Column(heading, COUNT) for heading in others)]
    page.table(Table("", columns, table.rows, tuple), most_rows=len(table.rows))
