"""What a compaction or an eviction forgot, in words. The sentences quote nothing; the items and tables do."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ctxviz.analysis.faults import Fault
from ctxviz.analysis.forgetting import File, Forgetting, Instruction
from ctxviz.analysis.retention import KEPT_SHARE, PARTLY_KEPT_SHARE
from ctxviz.analysis.wording import REASONS, counted, last_part, name_calls, short_tokens
from ctxviz.model import Kind
from ctxviz.report.tables import COUNT, Column, Table

HOW_JUDGED = (
    "An estimate from shared words. An instruction is kept if one passage of the summary has "
    f"{KEPT_SHARE:.0%} of its meaningful words, and kept in part from {PARTLY_KEPT_SHARE:.0%}. "
    "A paraphrase may be missed, and a reversed meaning is not noticed. Short replies are left out."
)
_FATES = {
    "lost": "not kept",
    "in part": "kept in part",
    "unknown": "unknown",
    "kept": "kept",
    "verbatim": "kept word for word",
}
_QUOTE_LENGTH = 300


class Need(NamedTuple):
    """One string or file, with every call that missed it."""

    name: str
    first: Fault
    calls: list[int]

    @property
    def when(self) -> str:
        return f"{'edited' if self.first.kind == 'blind_edit' else 'used'} at {name_calls(self.calls)}"


def noun_for(gone: Forgetting) -> str:
    return "compaction" if gone.is_compaction else "eviction"


def what_happened(gone: Forgetting) -> str:
    went = f"{counted(len(gone.dropped), 'block')} went ({short_tokens(gone.tokens)} tokens, estimated)"
    if not gone.is_compaction:
        reasons = Counter(map(gone.timeline.why_left, gone.dropped.tolist()))
        return f"{went}: {REASONS[reasons.most_common(1)[0][0]]}. No summary took their place."
    if gone.is_readable:
        return f"{went}, for a summary of {short_tokens(sum(span.tokens for span in gone.summaries))}."
    why = "is modelled, and has no text"
    if gone.timeline.is_recording:
        is_logged = all(span.block.kind is Kind.SUMMARY and span.block.opaque for span in gone.summaries)
        why = "is encrypted" if is_logged else "is not in the log"
    return f"{went}. The summary {why}, so what it kept is unknown."


def about_instructions(gone: Forgetting) -> str:
    if not gone.instructions:
        return "None went."
    fates = Counter(map(instruction_fate, gone.instructions))
    tally = ", ".join(f"{fates[fate]:,} {fate}" for fate in _FATES.values() if fates[fate])
    return f"{len(gone.instructions):,} went: {tally} (estimated)."


def about_files(gone: Forgetting) -> str:
    if not gone.files:
        return "None went."
    fates = Counter(file.fate for file in gone.files)
    parts = [f"the summary names {fates['named'] or 'none'}"] * (gone.is_compaction and gone.is_readable)
    if fates["attached again"]:
        parts.append(f"{fates['attached again']:,} attached again")
    again = "read again" if gone.timeline.is_recording else "read or fetched again (modelled)"
    parts.append(f"{sum(file.lost.is_read_again for file in gone.files) or 'none'} {again}")
    hidden = f" The log hides {short_tokens(gone.unlogged_tokens)} added tokens, which may hold some."
    return f"{len(gone.files):,} went: {', '.join(parts)}.{hidden if gone.unlogged_tokens else ''}"


def about_needs(gone: Forgetting) -> str:
    if not gone.faults:
        return "No later reply used a name or edited a file that only it held (a proxy)."
    unless = "" if all(fault.is_certain for fault in gone.faults) else ", unless the summary kept them"
    n_things = len({fault.subject for fault in gone.faults})
    things = "1 name or file" if n_things == 1 else f"{n_things:,} names or files"
    return f"{counted(len(gone.fault_calls), 'call')} missed {things}{unless} (a proxy)."


def instruction_fate(instruction: Instruction) -> str:
    return _FATES[instruction.match.fate]


def quoted(instruction: Instruction, length: int = _QUOTE_LENGTH) -> str:
    line = " ".join(instruction.said.quote.split())
    return line if len(line) <= length else line[: length - 1] + "…"


def file_fate(gone: Forgetting, file: File) -> str:
    if file.fate == "attached again" or not gone.is_compaction:
        return file.fate if file.fate == "attached again" else ""
    return {"named": "in the summary", "not named": "not in the summary"}.get(file.fate, "unknown")


def file_return(gone: Forgetting, file: File) -> str:
    back = file.lost.back
    if back is None or file.fate == "attached again":
        return ""
    if back.start != gone.timeline.thread.spans[back.source].start:
        return f"fetched again for call {back.start + 1:,} (modelled)"
    verb = "read" if file.lost.is_read_again else "written" if back.block.tool_id else "attached"
    return f"{verb} again for call {back.start + 1:,}"


def file_story(gone: Forgetting, file: File) -> str:
    known = "" if file.fate == "unknown" else file_fate(gone, file)
    return ", ".join(filter(None, (known, file_return(gone, file)))) or "not read again"


def needs_after(gone: Forgetting) -> list[Need]:
    """In the order in which they were first missed."""
    needs: dict[str, Need] = {}
    names = {file.lost.path: file.name for file in gone.files}
    for fault in gone.faults:
        name = names.get(fault.subject, last_part(fault.subject)) if fault.kind == "blind_edit" else ""
        needs.setdefault(fault.subject, Need(name or fault.subject, fault, [])).calls.append(fault.call)
    return list(needs.values())


def forgetting_lines(gone: Forgetting, most: int = 3) -> list[str]:
    """The answer as plain text, which quotes the log."""
    lines = [what_happened(gone), f"Your instructions: {about_instructions(gone)}"]
    lost = [each for each in gone.instructions if each.match.fate not in ("kept", "verbatim")]
    lines += [f"  {instruction_fate(each)}: “{quoted(each, 80)}”" for each in lost[:most]]
    lines.append(f"Files: {about_files(gone)}")
    lines += [f"  {file.name}: {file_story(gone, file)}" for file in gone.files[:most]]
    lines.append(f"Needed later: {about_needs(gone)}")
    return lines + [f"  {need.name}: {need.when}" for need in needs_after(gone)[:most]]


def instructions_table(gone: Forgetting) -> Table[Instruction]:
    def row(each: Instruction) -> Sequence[Any]:
        return quoted(each), instruction_fate(each), each.said.span.start + 1

    columns = [
        Column("You said", pixels=420),
        Column("Estimate", help=HOW_JUDGED, pixels=135),
        Column("At call", COUNT),
    ]
    return Table("lost-instructions", columns, gone.instructions, row)


def files_table(gone: Forgetting) -> Table[File]:
    def row(file: File) -> Sequence[Any]:
        missed = name_calls(file.needed_at) if file.needed_at else None
        return file.name, file_fate(gone, file) or None, file_return(gone, file) or None, missed

    columns = [
        Column("File", pixels=180),
        Column("Kept", pixels=130),
        Column("Came back", pixels=190),
        Column("Missed at", help="The calls that needed something of it: a proxy.", pixels=120),
    ]
    return Table("lost-files", columns, gone.files, row)


def needs_table(gone: Forgetting) -> Table[Need]:
    columns = [Column("String or file", pixels=300), Column("When", pixels=320)]
    return Table("needed-later", columns, needs_after(gone), lambda need: (need.name, need.when))
