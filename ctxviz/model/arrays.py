"""Array types, and the sums and look-ups over intervals of calls that figures are made with."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Kept = TypeVar("Kept")


def read_only(result: Kept) -> Kept:
    """Locks an array, or the arrays in a tuple, so that no caller can change a kept result for the others."""
    if isinstance(result, np.ndarray):
        result.flags.writeable = False
    elif isinstance(result, tuple):
        for part in result:
            read_only(part)
    return result


def sum_between(starts: Ints, ends: Ints, weights: NDArray[Any], n_calls: int) -> Floats:
    """Per call: the sum of the weights whose `start <= call < end`."""
    changes = np.bincount(starts, weights, n_calls + 1) - np.bincount(ends, weights, n_calls + 1)
    return changes.cumsum(dtype=np.float64)[:-1]


def batches(texts: Iterable[bytes], size: int) -> Iterator[list[bytes]]:
    """Texts in lists of about `size` bytes, each to become one array."""
    batch, filled = [], 0
    for text in texts:
        batch.append(text)
        filled += len(text)
        if filled >= size:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


_CALL_BITS = 32


class Intervals:
    """Intervals of calls, sorted by group and then by start, and a (group, call) for each question."""

    def __init__(self, group: Ints, start: Ints, ask_group: Ints, ask_call: Ints) -> None:
        self._base = group << _CALL_BITS
        self._asked = (ask_group << _CALL_BITS) + ask_call
        self._n_started = np.searchsorted(self._base + start, self._asked, side="right")

    @property
    def last_started(self) -> Ints:
        """Per question: the last of its group's intervals to have started. There must be one."""
        return self._n_started - 1

    def covering(self, end: Ints) -> Ints:
        """Per question: of its group's intervals that hold the call, the last to end; or -1."""
        ends = np.concatenate(([-1], self._base + end))
        # Each group's ends lie above the last group's, so one running maximum serves them all.
        furthest = np.maximum.accumulate(ends)
        holder = np.maximum.accumulate(np.where(ends == furthest, np.arange(len(ends)), 0))
        return np.where(furthest[self._n_started] > self._asked, holder[self._n_started] - 1, -1)

    def covers(self, end: Ints) -> Flags:
        """Per question: whether an interval of its group holds the call."""
        furthest = np.maximum.accumulate(np.concatenate(([-1], self._base + end)))
        return furthest[self._n_started] > self._asked


def by_group_and_start(group: Ints, start: Ints) -> Ints:
    return np.argsort((group << _CALL_BITS) + start, kind="stable")


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`range(start, start + count)` for each pair, end to end."""
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))
