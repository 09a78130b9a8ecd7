"""Looks for words in many texts at once. Arrays rule out most words, so few ever become objects."""

from collections.abc import Iterable, Iterator, Set
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ctxviz.facts.words import cut, is_between, unescaped
from ctxviz.model import Flags, Ints, batches

_BATCH_BYTES = 1 << 18
"""Small enough for the processor's cache."""
_PADDING = b" " * 8
_HEAD_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPARE_BITS = 10
"""A sieve has a thousand cells a word, so that few others share one."""
_MOST_BITS = 22


class Sieve:
    """Lets all of some words through, and few others. It goes by a word's length and first eight bytes."""

    def __init__(self, wanted: Set[bytes]) -> None:
        self._bits = min(len(wanted).bit_length() + _SPARE_BITS, _MOST_BITS)
        self._is_open = np.zeros(1 << self._bits, np.bool_)
        heads = np.array(list(wanted), "S8").view("<u8")
        self._is_open[self._cells(heads, np.fromiter(map(len, wanted), np.int64))] = True

    def passes(self, data: bytes, starts: Ints, ends: Ints) -> Flags:
        eights: NDArray[np.uint64] = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        lengths = ends - starts
        heads = eights[starts] & _HEAD_MASKS.take(lengths, mode="clip")
        return self._is_open.take(self._cells(heads, lengths))

    def _cells(self, heads: NDArray[np.uint64], lengths: Ints) -> Ints:
        mixed = (heads + lengths.view(np.uint64)) * _ODD_MULTIPLIER
        return (mixed >> np.uint64(64 - self._bits)).view(np.int64)


def candidate_words(
    texts: Iterable[str], wanted: Set[bytes], *, unusual: bool = False
) -> Iterator[set[bytes]]:
    """Per text, some of its `words`: all that are wanted and, if asked, all but plain ones such as `Cart`."""
    sieve = Sieve(wanted)
    for batch in batches(map(unescaped, texts), _BATCH_BYTES):
        yield from _candidates(batch, sieve, unusual)


def _candidates(texts: list[bytes], sieve: Sieve, unusual: bool) -> list[set[bytes]]:
    data = b" ".join([b"", *texts, _PADDING])
    in_word, commas, codes = cut(data)
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    is_kept = sieve.passes(data, starts, ends)
    is_kept[np.searchsorted(starts, commas) - 1] = True
    if unusual and len(starts):
        is_kept |= _is_unusual(data, in_word, starts)
    starts, ends = starts[is_kept], ends[is_kept]
    found = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    for index in set((np.searchsorted(starts, commas) - 1).tolist()):
        found[index] = found[index].replace(b",", b"")
    bounds = np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1)
    per_text = [set(found[first:last]) for first, last in pairwise(np.searchsorted(starts, bounds).tolist())]
    for position, code in codes:
        per_text[np.searchsorted(bounds, position) - 1].add(code)
    return per_text


def _is_unusual(data: bytes, in_word: Flags, starts: Ints) -> Flags:
    raw = np.frombuffer(data, np.uint8)
    is_odd = in_word & ~is_between(raw, "a", "z")
    is_odd[starts] &= ~is_between(raw[starts], "A", "Z")
    return np.logical_or.reduceat(is_odd, starts)
