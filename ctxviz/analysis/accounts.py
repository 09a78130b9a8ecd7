"""What a thread's bill charges to each span, as bare arrays that the store can keep and divide later."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctxviz.analysis.amounts import PARTS
from ctxviz.model import Flags, Floats, Ints, sum_between

By = Literal["part", "tool", "file"]

_OUTPUT, _OTHER = map(list(PARTS).index, ("output", "other"))
_ROUNDING = 1e-9
"""A remainder below this share of its call's cost comes from the arithmetic."""


class Share(NamedTuple):
    name: str
    cost: float
    breaks: float
    """The part of `cost` that cache breaks added."""
    tokens: int
    """Sent over all the calls, as estimated."""
    is_rest: bool = False
    """It belongs to no tool or file. Its name is then ours, and not log text."""


class Charge(NamedTuple):
    """An amount for each call, which the spans that it is charged to share by size."""

    amounts: Floats
    tokens: Ints
    first: Ints
    end: Ints
    """A span is charged from call `first` until just before this one."""

    def per_span(self, counted: Flags | bool = True) -> Floats:
        """Over the calls that are counted."""
        charged = sum_between(self.first, self.end, self.tokens, len(self.amounts))
        running = np.append(0, per_token(self.amounts * counted * (charged > 0), charged).cumsum())
        return np.asarray(self.tokens * (running[self.end] - running[self.first]))


class Account(NamedTuple):
    """All that is needed to divide one thread's bill over any of its calls. It holds no block."""

    charges: tuple[Charge, ...]
    total: Floats
    breaks: Floats
    output: Floats
    """These three are per call, and the rest per span."""
    part: Ints
    """Its place in `PARTS`."""
    tool: Ints
    file: Ints
    """Places in `names`."""
    names: tuple[str, ...]
    """The first is empty, and stands for none."""

    def parts_per_call(self) -> Floats:
        """The cost of each of `PARTS` (rows) at each call (columns)."""
        parts = np.zeros((len(PARTS), len(self.total)))
        for amounts, tokens, first, end in self.charges:
            sizes = np.array(
                [sum_between(first, end, tokens * (self.part == p), len(amounts)) for p in range(_OUTPUT)]
            )
            parts[:_OUTPUT] += amounts * sizes / np.maximum(sizes.sum(axis=0), 1)
        parts[_OUTPUT] = self.output
        rest = self.total - parts.sum(axis=0)
        parts[_OTHER] = rest * (np.abs(rest) > _ROUNDING * self.total)
        return parts

    def rows(self, by: By, counted: ArrayLike = True) -> list[Share]:
        counted = np.asarray(counted, np.bool_)
        new, carrying, *of_breaks = (charge.per_span(counted) for charge in self.charges)
        breaks = np.sum(of_breaks, axis=0)
        before = np.append(0, (np.ones(len(self.total)) * counted).cumsum())
        sent = self.charges[0].tokens * (before[self.charges[1].end] - before[self.charges[0].first])
        # A span with no tool or file is counted under its part.
        subject = {"part": 0 * self.part, "tool": self.tool, "file": self.file}[by]
        group = np.where(subject, len(PARTS) + subject, self.part)
        columns = new + carrying + breaks, breaks, sent
        sums = np.array([np.bincount(group, each, len(PARTS) + len(self.names)) for each in columns], float)
        total, all_breaks, sums[0, _OUTPUT] = (
            (amounts * counted).sum() for amounts in (self.total, self.breaks, self.output)
        )
        rest = np.array([total, all_breaks]) - sums[:2].sum(axis=1)
        sums[:2, _OTHER] = rest * (np.abs(rest) > _ROUNDING * total)
        names = [*(part if by == "part" else _rest_name(part, by) for part in PARTS), *self.names]
        return [
            Share(names[at], cost, of_which, round(tokens), by != "part" and at < len(PARTS))
            for at, (cost, of_which, tokens) in enumerate(sums.T.tolist())
            if cost or tokens or (by == "part" and at < _OTHER)
        ]


def _rest_name(part: str, by: By) -> str:
    """The name of the row for what that part holds beside tools or files."""
    return f"({part})" if part in ("thinking", "output", "other") else f"({part}, no {by})"


def per_token(amounts: Floats | Ints, tokens: Floats | Ints) -> Floats:
    return np.asarray(amounts / np.maximum(tokens, 1))
