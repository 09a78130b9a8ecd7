"""Tables whose rows are made only when they are shown. Calls are numbered from 1."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ctxviz.analysis.bill import Bill, BillItem, ranked_items
from ctxviz.analysis.breaks import CacheBreak
from ctxviz.analysis.call_figures import listed_figures
from ctxviz.analysis.faults import CompactionLoss, Fault, compaction_losses, list_faults
from ctxviz.analysis.positions import Track
from ctxviz.analysis.run import Run
from ctxviz.analysis.wording import REASONS, dollars, last_part, percent
from ctxviz.facts.labels import label_of
from ctxviz.model import Flags, Form, Kind, Thread, Timeline
from ctxviz.report.masking import Mask, masked, masked_data
from ctxviz.report.sides import Side

Item = TypeVar("Item")

DOLLARS, PERCENT, COUNT, FLAG, TEXT = "dollars", "percent", "count", "flag", "text"
_FORMULA_STARTS = tuple("=+-@＝＋－＠")

_FORMS = {
    Form.PLACEHOLDER: "placeholder",
    Form.EXCERPT: "shortened",
    Form.MODELLED_SUMMARY: "modelled summary",
}


class Column(NamedTuple):
    heading: str
    unit: str = TEXT
    help: str = ""
    pixels: int | None = None
    """A width for text that would push the other columns out of sight."""
    label: str | None = None
    """A shorter heading for the screen, for the same reason."""


class Table(NamedTuple, Generic[Item]):
    name: str
    columns: Sequence[Column]
    items: Sequence[Item]
    row: Callable[[Item], Sequence[Any]]
    """Its strings are plain text, escaped for nothing."""
    evidence: Callable[[Item], tuple[int, int]] | None = None
    """The call and the recorded span (or -1) that a row is about."""

    def to_csv(self, mask: Mask = masked) -> bytes:
        """With a BOM, which spreadsheets need in order to read UTF-8."""
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(column.heading for column in self.columns)
        writer.writerows(map(_as_text, masked_data(list(self.row(item)), mask)) for item in self.items)
        return text.getvalue().encode("utf-8-sig")


def cell_text(cell: Any, unit: str) -> str:
    if cell is None:
        return "–"
    if unit == TEXT or isinstance(cell, str):
        return str(cell)
    if unit == FLAG:
        return "yes" if cell else "no"
    return dollars(cell) if unit == DOLLARS else percent(cell) if unit == PERCENT else f"{cell:,.0f}"


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even in quotes."""
    is_risky = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r")
    )
    return f"'{cell}" if is_risky else cell


Namer = Callable[[Thread, int], str]
"""Names a recorded span."""

_TOKENS = Column("Tokens", COUNT, "Estimated, then scaled to the reported prompt size where there is one.")
_CALL = Column("Call", COUNT)


def title_of(thread: Thread, source: int) -> str:
    return label_of(thread, source).title


def span_title(timeline: Timeline, index: int, namer: Namer = title_of) -> str:
    span = timeline.spans[index]
    title = (
        namer(timeline.thread, span.source) if span.source >= 0 else f"Added by the policy: {span.block.name}"
    )
    return f"{title} ({_FORMS[span.form]})" if span.source >= 0 and span.form in _FORMS else title


def _kind(timeline: Timeline, index: int) -> str:
    return timeline.spans[index].block.kind.words


def calls_table(run: Run) -> Table[int]:
    figures = listed_figures()
    columns = [
        Column(
            f"{figure.heading} ({figure.basis_in(run)})",
            COUNT if figure.unit == FLAG else figure.unit,
            f"{figure.basis_in(run).capitalize()}.",
            label=figure.heading,
        )
        for figure in figures
    ]
    values = [figure.values(run) for figure in figures]

    def row(call: int) -> Sequence[Any]:
        cells = (column[call] for column in values)
        return call + 1, *(int(cell) if isinstance(cell, bool) else cell for cell in cells)

    return Table("calls", [_CALL, *columns], range(run.timeline.n_calls), row, lambda call: (call, -1))


def prompt_table(timeline: Timeline, call: int, *, only_changes: bool = False) -> Table[int]:
    """One call's blocks in order, with those that left just before it in their old places."""
    is_shown = (timeline.start <= call) & (call <= timeline.end)
    if only_changes:
        is_shown = (timeline.start == call) | (timeline.end == call)
    is_shown &= (timeline.start < timeline.end) | timeline.evicted
    is_shown &= (timeline.tokens > 0) | (timeline.kind != Kind.UNLOGGED)

    def row(index: int) -> Sequence[Any]:
        span = timeline.spans[index]
        change = "new" if span.start == call else ""
        if timeline.end[index] == call:
            change = f"left: {REASONS[timeline.why_left(index)]}"
        return span_title(timeline, index), _kind(timeline, index), span.slot.label, span.tokens, change

    change_pixels = 170 if (timeline.end[is_shown] == call).any() else 66
    columns = [
        Column("Block", pixels=355 - change_pixels),
        Column("Kind", pixels=88),
        Column("Slot", pixels=60),
        _TOKENS._replace(pixels=62),
        Column("Change", pixels=change_pixels),
    ]
    return Table(f"call-{call + 1}", columns, timeline.by_order[is_shown[timeline.by_order]].tolist(), row)


def evictions_table(timeline: Timeline, namer: Namer = title_of) -> Table[int]:
    def row(index: int) -> Sequence[Any]:
        span = timeline.spans[index]
        name, why = span_title(timeline, index, namer), REASONS[timeline.why_left(index)]
        return int(timeline.end[index]) + 1, name, _kind(timeline, index), span.slot.label, span.tokens, why

    gone = np.flatnonzero(timeline.evicted)
    columns = [
        Column("Left at", COUNT, "The first call without it."),
        Column("Block", pixels=300),
        Column("Kind", pixels=100),
        Column("Slot"),
        _TOKENS,
        Column("Why", pixels=200),
    ]
    by_call = gone[np.lexsort((-timeline.tokens[gone], timeline.end[gone]))].tolist()
    return Table(
        "evictions", columns, by_call, row, lambda i: (int(timeline.end[i]), timeline.spans[i].source)
    )


def faults_table(timeline: Timeline, namer: Namer = title_of) -> Table[Fault]:
    def row(fault: Fault) -> Sequence[Any]:
        kind = fault.kind.replace("_", " ") + ("" if fault.is_certain else ", uncertain")
        holder = namer(timeline.thread, fault.source)
        return fault.call + 1, fault.subject, holder, fault.removed_at + 1, REASONS[fault.reason], kind

    columns = [
        Column("Needed at", COUNT, "The call whose reply needed it."),
        Column("String or file", help="What the recorded reply used.", pixels=160),
        Column("Last held by", pixels=190),
        Column("Removed at", COUNT, "The first call without it."),
        Column("Why", pixels=165),
        Column(
            "Fault",
            pixels=125,
            help="Reuse: the reply used a removed string. Blind edit: it edited a file no longer in view. "
            "Uncertain: a summary with no text may have kept it.",
        ),
    ]
    return Table("faults", columns, list_faults(timeline), row, lambda fault: (fault.call, fault.source))


def compactions_table(thread: Thread) -> Table[CompactionLoss]:
    def row(loss: CompactionLoss) -> Sequence[Any]:
        files = ", ".join(dict.fromkeys(last_part(reread.path) or reread.path for reread in loss.rereads))
        sizes = (len(loss.dropped), loss.dropped_tokens, loss.stand_in_tokens)
        again = sum(reread.tokens for reread in loss.rereads)
        return loss.call + 1, *sizes, len({fault.call for fault in loss.faults}), again, files

    columns = [
        _CALL,
        Column("Blocks", COUNT, "How many it dropped."),
        _TOKENS._replace(heading="Tokens dropped"),
        _TOKENS._replace(heading="Put in"),
        Column("Fault calls", COUNT, "Later calls that needed something it dropped: a proxy."),
        _TOKENS._replace(heading="Read again"),
        Column("Files read again", pixels=300),
    ]
    return Table("compactions", columns, compaction_losses(thread), row, lambda loss: (loss.call, -1))


def breaks_table(side: Side, *, with_minor: bool = False) -> Table[CacheBreak]:
    def row(found: CacheBreak) -> Sequence[Any]:
        how = (
            "no evidence" if found.cause == "unexplained" else "inferred" if found.is_inferred else "evidence"
        )
        basis = "reported" if found.is_reported else "modelled"
        return found.call + 1, found.cause, how, found.lost_tokens, found.extra_usd, basis

    columns = [
        _CALL,
        Column("Cause"),
        Column("Known by", help="Evidence in the log, or inference from sizes and events."),
        Column("Tokens rewritten", COUNT),
        Column("Extra cost", DOLLARS, "What those tokens cost beyond a cache read."),
        Column("Figures are"),
    ]
    breaks = side.breaks if with_minor else side.major_breaks
    return Table("cache-breaks", columns, breaks, row, lambda found: (found.call, -1))


def costliest_table(
    bill: Bill, limit: int, namer: Namer = title_of, *, among: Flags | bool = True
) -> Table[BillItem]:
    def row(item: BillItem) -> Sequence[Any]:
        name = span_title(bill.timeline, item.span, namer)
        parts = (item.cost, item.new_input, item.carrying, item.breaks)
        return name, _kind(bill.timeline, item.span), item.tokens, item.first_call + 1, item.calls, *parts

    unit = DOLLARS if bill.is_priced else COUNT
    columns = [
        Column("Block", pixels=210),
        Column("Kind"),
        _TOKENS,
        Column("First call", COUNT),
        Column("Calls", COUNT, "How many carried it."),
    ]
    columns += [Column(heading, unit) for heading in ("Cost", "New input", "Carrying")]
    columns.append(Column("Breaks", unit, "What cache breaks added, minor losses included."))
    source = bill.timeline.source
    return Table(
        "costliest-blocks",
        columns,
        ranked_items(bill, limit, among=among),
        row,
        lambda i: (i.first_call, int(source[i.span])),
    )


def tracks_table(tracks: Sequence[Track], call: int) -> Table[Track]:
    def row(track: Track) -> Sequence[Any]:
        is_absent = np.isnan(track.position[call])
        place = (None, None) if is_absent else (float(track.position[call]), int(track.tokens_from_end[call]))
        state = "absent" if is_absent else "buried" if track.is_buried[call] else "in view"
        return track.label, track.category, state, *place, track.calls_buried, track.longest_run

    columns = [
        Column("Tracked", pixels=250),
        Column("Kind", pixels=100),
        Column(
            f"At call {call + 1}", help="Buried: in the middle band, with no restatement near either end."
        ),
        Column("Position", PERCENT, "Estimated. 0% is the start of the prompt."),
        Column("Tokens from the end", COUNT, "Estimated."),
        Column("Calls buried", COUNT),
        Column("Longest run", COUNT, "The most calls in a row that it was buried for."),
    ]
    return Table("positions", columns, tracks, row, lambda track: (call, track.source))
