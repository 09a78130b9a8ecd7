"""The page's HTML. Every text goes through `Page.text`, which masks and escapes it."""

from html import escape
from typing import Any

from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from ctxviz.analysis.breaks import Excerpt
from ctxviz.report.charts.style import HARM, NEUTRAL, Spec, faded
from ctxviz.report.masking import Mask
from ctxviz.report.tables import Table, cell_text

MOST_ROWS = 20
_NO_REQUESTS = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1150px; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; margin: .8rem 0; font-size: .9rem }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #8884; text-align: right; vertical-align: top }
.text { text-align: left; overflow-wrap: anywhere }
.note { opacity: .7; font-size: .85rem }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #8886 }
"""
_DRAW = """
for (const [place, {data, layout}] of figures.entries()) {
  for (const name of Object.keys(layout).filter(key => /^[xy]axis/.test(key)))
    layout[name] = {gridcolor: "#88888833", zeroline: false, showgrid: name[0] === "y", ...layout[name]};
  const look = {paper_bgcolor: "rgba(0,0,0,0)", font: {color: getComputedStyle(document.body).color}};
  Plotly.newPlot(`figure-${place}`, data, {...layout, ...look}, {displayModeBar: false, responsive: true});
}
"""
_EXCERPT = (
    "white-space:pre-wrap;overflow-wrap:anywhere;font:0.85rem monospace;padding:0.6rem;border-radius:0.4rem;"
    f"background:{faded(NEUTRAL, 0.12)}"
)


def highlighted(excerpt: Excerpt) -> str:
    """HTML for a quotation, with the part that differs marked."""
    text, start, end = excerpt
    mark = f'<mark style="color:inherit;background:{faded(HARM, 0.35)}">{escape(text[start:end])}</mark>'
    quotation = escape(text[:start]) + mark + escape(text[end:]) if text else "(no text)"
    return f'<div style="{_EXCERPT}">{quotation}</div>'


class Page:
    def __init__(self, title: str, mask: Mask) -> None:
        self._title, self._mask = title, mask
        self._parts: list[str] = []
        self._figures: list[Spec] = []

    def text(self, text: str) -> str:
        return escape(self._mask(text))

    def add(self, tag: str, text: str, style: str = "") -> None:
        self._parts.append(f'<{tag} class="{style}">{self.text(text)}</{tag}>')

    def figure(self, spec: Spec) -> None:
        """Its words are not masked, so it must be drawn from figures alone."""
        self._parts.append(f'<div id="figure-{len(self._figures)}"></div>')
        self._figures.append(spec)

    def quotations(self, *excerpts: Excerpt) -> None:
        masked = (
            each if self._mask(each.text) == each.text else Excerpt(self._mask(each.text))
            for each in excerpts
        )
        self._parts.append(f'<div class="pair">{"".join(map(highlighted, masked))}</div>')

    def table(self, content: Table[Any], heading: str = "", most_rows: int = MOST_ROWS) -> None:
        if not content.items:
            return
        if heading:
            self.add("h4", heading)
        units = [column.unit for column in content.columns]
        rows = [self._row("th", units, [column.heading for column in content.columns])]
        rows += [self._row("td", units, content.row(item)) for item in content.items[:most_rows]]
        self._parts.append(f"<table>{''.join(rows)}</table>")
        if len(content.items) > most_rows:
            self.add("p", f"The first {most_rows} of {len(content.items):,} rows.", "note")

    def _row(self, tag: str, units: list[str], cells: Any) -> str:
        texts = (self.text(cell_text(cell, unit)) for unit, cell in zip(units, cells, strict=True))
        row = "".join(f"<{tag} class={unit}>{text}</{tag}>" for unit, text in zip(units, texts, strict=True))
        return f"<tr>{row}</tr>"

    def finish(self) -> str:
        figures = to_json_plotly(self._figures).replace("<", "\\u003c")
        return (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_NO_REQUESTS}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<link rel="icon" href="data:,">'
            f"<title>{self.text(self._title)}</title><style>{_STYLE}</style></head><body>\n"
            + "\n".join(self._parts)
            + f"\n<script>{get_plotlyjs()}</script>"
            + f"<script>const figures = {figures};{_DRAW}</script></body></html>"
        )
