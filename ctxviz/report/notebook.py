"""How results show themselves in a notebook: a few kilobytes of HTML and SVG, with no script or request.

They take the notebook's own text colour, so they suit its light and dark themes.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from ctxviz.analysis.run import Replay, Run, replay
from ctxviz.analysis.wording import counted, short_tokens
from ctxviz.facts.names import thread_titles
from ctxviz.model import INPUT_SLOTS, Session
from ctxviz.report.charts.style import HARM, SLOT_COLOURS
from ctxviz.report.masking import Mask, masked, masker_of, spelled_out
from ctxviz.report.sides import Side, replays_by_side
from ctxviz.report.summaries import headline_figures
from ctxviz.report.tables import COUNT, TEXT, Column, Table, cell_text
from ctxviz.report.verdicts import SAME_AGENT, as_reported, session_verdict, what_ifs_in_words

_MOST_POINTS, _MOST_WARNINGS = 160, 3
_LEFT, _TOP, _WIDTH, _HEIGHT = 44, 14, 630, 130
_STYLES = {
    "title": "font-weight:600",
    "text": "",
    "note": "opacity:.75;font-size:.9em",
    "code": "white-space:pre-wrap;font-family:monospace;padding:.5em;background:#8882",
}
_CELL = "padding:.25em .7em;border-bottom:1px solid #8884;text-align:"


class Output:
    """One cell's HTML. Every text in it is masked and escaped."""

    def __init__(self, mask: Mask = masked) -> None:
        self._mask = mask
        self._parts: list[str] = []

    def add(self, text: str, style: str = "text") -> None:
        self._parts.append(f'<div style="margin:.4em 0;{_STYLES[style]}">{self._text(text)}</div>')

    def table(self, table: Table[Any]) -> None:
        def row(tag: str, cells: Iterable[Any]) -> str:
            return "".join(
                f'<{tag} style="{_CELL}{"left" if column.unit == TEXT else "right"}">'
                f"{self._text(cell_text(cell, column.unit))}</{tag}>"
                for column, cell in zip(table.columns, cells, strict=True)
            )

        rows = [
            row("th", (c.heading for c in table.columns)),
            *(row("td", table.row(i)) for i in table.items),
        ]
        body = "".join(f'<tr style="background:none">{cells}</tr>' for cells in rows)
        self._parts.append(
            f'<table style="border-collapse:collapse;margin:.5em 0;color:inherit">{body}</table>'
        )

    def chart(self, run: Run, recorded: Run) -> None:
        self._parts.append(_slots_chart(run, recorded))

    def finish(self) -> str:
        # The classes keep MathJax from reading what stands between two dollar signs as a formula.
        style = "max-width:48em;overflow-wrap:break-word"
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(self._parts)}</div>'

    def _text(self, text: str) -> str:
        return escape(spelled_out(self._mask(text)))


def session_html(session: Session) -> str:
    return replay_html(replay(session, "recorded"))


def replay_html(result: Replay) -> str:
    session, output = result.session, Output(masker_of(result.session))
    size = f"{counted(result.totals.calls, 'call')} in {counted(len(session.threads), 'thread')}"
    what_if = what_ifs_in_words(result.assumptions)
    output.add(f"{session.name}: {size}; policy {result.policy.name}{what_if and f', {what_if}'}", "title")
    output.add(session_verdict(result))
    sides = {name: headline_figures(each) for name, each in replays_by_side(result).items()}
    columns = [Column(""), *(c for side in sides for c in (Column(side, COUNT), Column("")))]
    rows = [
        (figures[0].label, *(cell for figure in figures for cell in (figure.text, figure.basis)))
        for figures in zip(*sides.values(), strict=True)
    ]
    output.table(Table("", columns, rows, tuple))
    longest = max(range(len(result.threads)), key=lambda index: result.threads[index].timeline.n_calls)
    thread = f", in the longest thread ({thread_titles(session)[longest]})" if len(result.threads) > 1 else ""
    output.add(f"Prompt tokens at each call, by slot (estimated){thread}", "note")
    output.chart(result.threads[longest], result.baseline.threads[longest])
    assumes = "" if result.policy.as_recorded else f" {SAME_AGENT}"
    output.add(as_reported(result) + assumes, "note")
    warnings = result.warnings
    for warning in warnings[:_MOST_WARNINGS]:
        output.add(f"Warning: {warning}", "note")
    if len(warnings) > _MOST_WARNINGS:
        output.add(f"… and {len(warnings) - _MOST_WARNINGS:,} more in .warnings", "note")
    return output.finish()


def _slots_chart(run: Run, recorded: Run) -> str:
    """Drawn from figures alone. Each step is the largest prompt of its stretch of calls."""
    timeline = run.timeline
    stretches = np.array_split(np.arange(timeline.n_calls), min(timeline.n_calls, _MOST_POINTS))
    edges = _LEFT + _WIDTH * np.array([0, *(calls[-1] + 1 for calls in stretches)]) / timeline.n_calls
    top, floor = max(timeline.peak, recorded.timeline.peak, 1), _TOP + _HEIGHT

    def steps(tokens: Sequence[int]) -> str:
        pairs = zip(tokens, edges[1:], strict=True)
        return f"M{_LEFT} {floor}" + "".join(f"V{floor - _HEIGHT * n / top:.1f}H{x:.0f}" for n, x in pairs)

    def label(x: float, y: float, text: str, anchor: str = "end") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="currentColor">{text}</text>'

    peaks = [calls[timeline.prompt_tokens[calls].argmax()] for calls in stretches]
    stacked = timeline.slot_tokens[peaks].cumsum(axis=1)
    used = [slot for slot in INPUT_SLOTS if timeline.slot_tokens[:, slot].any()]
    shapes = [
        f'<path d="{steps(stacked[:, s].tolist())}V{floor}Z" fill="{SLOT_COLOURS[s]}"/>' for s in used[::-1]
    ]
    legend = [("■", SLOT_COLOURS[slot], slot.label) for slot in used]
    if run is not recorded:
        line = steps([recorded.timeline.prompt_tokens[calls].max() for calls in stretches])
        shapes.append(f'<path d="{line}" fill="none" stroke="currentColor" opacity=".6"/>')
        legend.append(("―", "currentColor", "recorded"))
    lost = Side("", run).lost_tokens
    if broken := [i for i, calls in enumerate(stretches) if lost[calls].any()]:
        ticks = "".join(f"M{(edges[i] + edges[i + 1]) / 2:.0f} {floor + 2}v6" for i in broken)
        shapes.append(f'<path d="{ticks}" stroke="{HARM}" stroke-width="2"/>')
        legend.append(("❙", HARM, "cache break"))
    keys = "&#8195;".join(f'<tspan fill="{colour}">{sign}</tspan> {name}' for sign, colour, name in legend)
    shapes += [
        label(_LEFT - 6, _TOP + 4, short_tokens(top)),
        label(_LEFT - 6, floor, "0"),
        label(_LEFT, floor + 22, "call 1", "start"),
        label(_LEFT + _WIDTH, floor + 22, f"{timeline.n_calls:,}"),
        label(_LEFT + _WIDTH / 2, floor + 22, keys, "middle"),
    ]
    box = f"0 0 {_LEFT + _WIDTH + 4} {floor + 28}"
    about = 'role="img" aria-label="Prompt tokens at each call, by slot"'
    return f'<svg viewBox="{box}" {about} font-size="12" style="width:100%">{"".join(shapes)}</svg>'
