"""Puts each point's label on a side where it covers no other point or label."""

from collections.abc import Sequence
from typing import NamedTuple

_SIDES = {
    "top center": (0, 1),
    "bottom center": (0, -1),
    "middle right": (1, 0),
    "middle left": (-1, 0),
    "top right": (1, 1),
    "top left": (-1, 1),
    "bottom right": (1, -1),
    "bottom left": (-1, -1),
}
_MARKER, _LETTER_WIDTH, _LINE_HEIGHT = 12, 5.5, 13


class Point(NamedTuple):
    """In pixels, with y upwards."""

    x: float
    y: float
    label: str


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def overlap(self, other: "_Box") -> float:
        across = (self.width + other.width) / 2 - abs(self.x - other.x)
        up = (self.height + other.height) / 2 - abs(self.y - other.y)
        return max(across, 0) * max(up, 0)


def label_sides(points: Sequence[Point]) -> list[str]:
    """Per point, a value for Plotly's `textposition`."""
    taken = [_Box(point.x, point.y, _MARKER, _MARKER) for point in points]
    sides = []
    for point in points:
        boxes = {side: _label_box(point, *direction) for side, direction in _SIDES.items()}
        overlaps = {side: sum(map(box.overlap, taken)) for side, box in boxes.items()}
        sides.append(min(overlaps, key=overlaps.__getitem__))
        taken.append(boxes[sides[-1]])
    return sides


def _label_box(point: Point, rightwards: int, upwards: int) -> _Box:
    width = len(point.label) * _LETTER_WIDTH
    x, y = point.x + rightwards * (width + _MARKER) / 2, point.y + upwards * (_LINE_HEIGHT + _MARKER) / 2
    return _Box(x, y, width, _LINE_HEIGHT)
