"""Cuts text into words and searches for them, with arrays, so that few words become Python objects."""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import pairwise, repeat
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxviz.model import Flags, Ints, batches

SHORTEST_UNUSUAL = 4
"""Shorter words, such as `10` and `ID`, are many and say little."""

_EXTENSIONS = (
    b"py|pyi|ipynb|js|jsx|mjs|cjs|ts|tsx|vue|svelte|astro|go|rs|java|kt|kts|scala|swift|c|h|cc|cpp|hpp|cs|rb|"
    b"php|lua|dart|ex|exs|zig|sh|ps1|bat|sql|proto|tf|html|css|scss|md|mdx|rst|txt|tex|json|jsonl|yaml|yml|"
    b"toml|ini|cfg|conf|xml|csv|tsv|xlsx|docx|pptx|pdf|png|jpg|jpeg|gif|svg|webp|zip|gz|parquet|com|org|io"
)
_LETTERS = f"{ascii_lowercase}{ascii_uppercase}_"
_JOINS, _MAY_JOIN, _MAY_START_CODE = 1, 2, 3
_ROLES = {
    (digits, ".", digits): _JOINS,
    (ascii_lowercase, "-", ascii_lowercase): _JOINS,
    (_LETTERS + digits, ".", ascii_lowercase): _MAY_JOIN,
    (digits, ",", digits): _MAY_JOIN,
    (ascii_uppercase, "-", digits): _MAY_START_CODE,
}
"""What a mark does, by the characters on either side. The patterns below settle the doubtful ones."""
_JOINT = re.compile(rb"\.(?=[a-z1]{1,7}+(?![\w(]))(?:%b)\b|,(?<!\d{4},)\d{3}\b" % _EXTENSIONS)
_CODE_NUMBER = re.compile(rb"-(?<=[A-Z]{2}-)\d[\d-]*\d\b")
_CODE_PREFIX = re.compile(rb"\w+\Z")
_LONGEST_CODE_PREFIX = 12
_ESCAPE = re.compile(rb"\\(?:[\\nrt]|u[0-9a-fA-F]{4})")

_FIRST_MARK, _N_MARKS = ord(","), len(",-.")
_ROLE_OF = np.zeros((256, _N_MARKS, 256), np.uint8)
for (_before, _mark, _after), _role in _ROLES.items():
    _ROLE_OF[np.ix_(list(_before.encode()), [ord(_mark) - _FIRST_MARK], list(_after.encode()))] = _role

_MAY_FOLLOW_JOINT = np.zeros((256, 256), np.bool_)
"""By the two characters after a mark. This spares `_JOINT` most member names, as in `self.name`."""
_MAY_FOLLOW_JOINT[list(digits.encode())] = True
for _extension in _EXTENSIONS.split(b"|"):
    _MAY_FOLLOW_JOINT[tuple(_extension[:2])] = True

_BATCH_BYTES = 1 << 18
"""Small enough for the processor's cache."""
_PADDING = b" " * 8
_HEAD_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPARE_BITS = 10
"""A sieve has about 2**10 cells for each wanted word, so that other words seldom land in an open one."""
_MOST_BITS = 22


Bytes = NDArray[np.uint8]


class Cut(NamedTuple):
    in_word: Flags
    """Per byte. A comma inside a word is no part of its spelling."""
    commas: Ints
    codes: list[tuple[int, bytes]]
    """Each with its position."""


def words(text: str) -> list[bytes]:
    """Runs of ASCII letters, digits and underscores, with `a-b`, `app.py`, `1.25` and `1,250` kept whole.

    Any other letter ends a word as a space does, which frees the figure in `35,800원`.
    A code such as `INV-2024-0042` follows the words whole, besides standing among them in parts.
    """
    return _located_words(text)[0]


def words_and_lines(text: str) -> tuple[list[bytes], list[int]]:
    """The text's `words`, and for each the number of its line, from 0."""
    found, raw, in_word, code_places = _located_words(text)
    places = np.append(np.flatnonzero(in_word[1:] > in_word[:-1]) + 1, code_places)
    return found, np.searchsorted(np.flatnonzero(raw == ord("\n")), places).tolist()


def candidate_words(
    texts: Iterable[str], wanted: Set[bytes], *, unusual: bool = False
) -> Iterator[set[bytes]]:
    """Per text, some of its `words`: all that are wanted and, if asked, all but plain ones such as `Cart`."""
    sieve = Sieve(wanted)
    for batch in batches(map(unescaped, texts), _BATCH_BYTES):
        yield from _candidates(batch, sieve, unusual)


def cut(data: bytes) -> Cut:
    """Finds the words of text that has a space at each end."""
    raw = np.frombuffer(data, np.uint8)
    in_word = is_between(raw | np.uint8(0x20), "a", "z") | is_between(raw, "0", "9") | (raw == ord("_"))
    marks = is_between(raw, ",", ".").nonzero()[0]
    before, mark, after = (raw.take(marks + shift).astype(np.int32) for shift in (-1, 0, 1))
    roles = _ROLE_OF.take((before * _N_MARKS + mark - _FIRST_MARK) * 256 + after)
    maybe = marks[roles == _MAY_JOIN]
    doubtful = maybe[_MAY_FOLLOW_JOINT[raw[maybe + 1], raw[maybe + 2]]].tolist()
    joints = np.array([m.start() for m in map(_JOINT.match, repeat(data), doubtful) if m], np.int64)
    in_word[marks[roles == _JOINS]] = in_word[joints] = True
    numbers = map(_CODE_NUMBER.match, repeat(data), marks[roles == _MAY_START_CODE].tolist())
    return Cut(in_word, joints[raw[joints] == ord(",")], [_code(number) for number in numbers if number])


def is_between(raw: Bytes, first: str, last: str) -> Flags:
    """A byte below `first` wraps round to above `last`."""
    return raw - np.uint8(ord(first)) <= ord(last) - ord(first)


def runs(flags: Flags, shortest: int) -> tuple[Ints, Ints]:
    """Where each run of that many flags or more starts and ends. The first and last flag must be clear."""
    length = 1
    while length < shortest:
        step = min(length, shortest - length)
        flags, length = flags[:-step] & flags[step:], length + step
    edges = (flags[1:] != flags[:-1]).nonzero()[0]
    return edges[::2] + 1, edges[1::2] + length


def _located_words(text: str) -> tuple[list[bytes], Bytes, Flags, list[int]]:
    """The words, the text's bytes, which of those are in a word, and where each code stands."""
    data = b" %b " % unescaped(text)
    raw, (in_word, _, codes) = np.frombuffer(data, np.uint8), cut(data)
    found = np.where(in_word, raw, np.uint8(ord(" "))).tobytes().replace(b",", b"").split()
    return found + [code for _, code in codes], raw, in_word, [place for place, _ in codes]


def _code(number: re.Match[bytes]) -> tuple[int, bytes]:
    at = number.start()
    return at, _CODE_PREFIX.findall(number.string, max(at - _LONGEST_CODE_PREFIX, 0), at)[0] + number[0]


def unescaped(text: str) -> bytes:
    data = text.encode(errors="replace")
    return _ESCAPE.sub(b" ", data) if b"\\" in data and _is_escaped(data) else data


def _is_escaped(data: bytes) -> bool:
    """Tells JSON from text with Windows paths, where a folder named `tests` starts with no tab."""
    if b"\n" not in data:
        return data[0] in b'{["' or b"\\n" in data
    return b"\\n" in data and data.count(b"\\n") > data.count(b"\n")


class Sieve:
    """Lets all of some words through, and few others. It goes by a word's length and first eight bytes."""

    def __init__(self, wanted: Set[bytes]) -> None:
        self._bits = min(len(wanted).bit_length() + _SPARE_BITS, _MOST_BITS)
        self.shortest = min([SHORTEST_UNUSUAL, *map(len, wanted)])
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


def _candidates(texts: list[bytes], sieve: Sieve, unusual: bool) -> list[set[bytes]]:
    data = b" ".join([b"", *texts, _PADDING])
    in_word, commas, codes = cut(data)
    starts, ends = runs(in_word, sieve.shortest)
    is_kept = sieve.passes(data, starts, ends)
    is_kept[np.searchsorted(starts, commas) - 1] = True
    if unusual and len(starts):
        is_kept |= _is_unusual(data, in_word, starts, ends) & (ends - starts >= SHORTEST_UNUSUAL)
    kept = is_kept.nonzero()[0]
    starts, ends = starts.take(kept), ends.take(kept)
    found = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    for index in set((np.searchsorted(starts, commas) - 1).tolist()):
        found[index] = found[index].replace(b",", b"")
    bounds = np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1)
    per_text = [set(found[first:last]) for first, last in pairwise(np.searchsorted(starts, bounds).tolist())]
    for position, code in codes:
        per_text[np.searchsorted(bounds, position) - 1].add(code)
    return per_text


def _is_unusual(data: bytes, in_word: Flags, starts: Ints, ends: Ints) -> Flags:
    raw = np.frombuffer(data, np.uint8)
    is_odd = in_word & ~is_between(raw, "a", "z")
    is_odd[starts] &= ~is_between(raw[starts], "A", "Z")
    return np.logical_or.reduceat(is_odd, np.stack([starts, ends], axis=1).ravel())[::2]
