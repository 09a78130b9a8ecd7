"""Colours that mean the same everywhere. They are Okabe and Ito's, and hold up on light and dark."""

import colorsys
import html
from typing import Any

from ctxviz.analysis.contents import Part
from ctxviz.model import Kind, Slot
from ctxviz.report.masking import shortened

Spec = dict[str, Any]

PART_LABEL_LENGTH = 28

SLOT_COLOURS = {
    Slot.SYSTEM: "#0072B2",
    Slot.MEMORY: "#CC79A7",
    Slot.TOOLS: "#E69F00",
    Slot.HISTORY: "#009E73",
    Slot.OUTPUT: "#8A8F98",
}
KIND_COLOURS = {
    Kind.SYSTEM: "#0072B2",
    Kind.TOOL_DEFINITION: "#7DB9E8",
    Kind.INSTRUCTION_FILE: "#3B4FA8",
    Kind.MEMORY: "#CC79A7",
    Kind.DOCUMENT: "#E9B8D3",
    Kind.USER: "#B5D334",
    Kind.REMINDER: "#4A7A1E",
    Kind.ASSISTANT: "#8FE0BE",
    Kind.THINKING: "#0B6470",
    Kind.TOOL_CALL: "#009E73",
    Kind.TOOL_RESULT: "#E69F00",
    Kind.IMAGE: "#F5DC7A",
    Kind.SUMMARY: "#5CD0DB",
    Kind.UNLOGGED: "#94A7C2",
}
"""Near the hue of the kind's usual slot. Neighbours in a stack differ in lightness, which every eye sees."""
HARM = "#D55E00"
"""Faults, breaks and overflows."""
RECORDED = "#8A8F98"
REPLAYED = "#7B61FF"
CACHED = "#56B4E9"
NEUTRAL = "#8A8F98"

_SHADES = (
    (0, 0.45),
    (0.03, 0.7),
    (-0.04, 0.3),
    (-0.05, 0.62),
    (0.05, 0.36),
    (0, 0.8),
    (0.05, 0.55),
    (-0.02, 0.22),
)
"""For the tools or files of one kind, by rank: a turn of the kind's hue, and a lightness."""


def colour_of(part: Part) -> str:
    if part.kind is None:
        return SLOT_COLOURS[part.slot]
    if part.rank is None:
        return KIND_COLOURS[part.kind] if part.path else NEUTRAL
    hue, _, saturation = colorsys.rgb_to_hls(
        *(byte / 255 for byte in bytes.fromhex(KIND_COLOURS[part.kind][1:]))
    )
    turn, lightness = _SHADES[part.rank % len(_SHADES)]
    shade = colorsys.hls_to_rgb((hue + turn) % 1, lightness, saturation)
    return "#" + bytes(round(255 * value) for value in shade).hex()


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def plain(text: str) -> str:
    """Plotly reads tags in any text, fills in %{...}, and hands $...$ to MathJax."""
    return html.escape(text, quote=False).replace("%{", "%\u200b{").replace("$", "&#36;")


def part_label(name: str) -> str:
    return plain(shortened(name, PART_LABEL_LENGTH))


def figure(traces: list[Spec], height: int, **layout: Any) -> Spec:
    """A figure as plain data. Plotly's own classes take longer to validate it than the browser to draw it."""
    usual = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 28, "b": 8},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1,
            "yref": "container",
            "yanchor": "top",
            "traceorder": "normal",
        },
        "hoverlabel": {"align": "left"},
        "plot_bgcolor": "rgba(0,0,0,0)",
    }
    return {"data": traces, "layout": usual | layout}
