"""Weighs a text by the classes of its neighbouring bytes, which tell runs, words and scripts apart."""

import string
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctxviz.model import batches
from ctxviz.tokens.encodings import utf8

CLASSES = {
    "other": b"",
    "newline": b"\n\r",
    "space": b" ",
    "tab": b"\t",
    "lower": string.ascii_lowercase.encode(),
    "upper": string.ascii_uppercase.encode(),
    "digit": string.digits.encode(),
    "joiner": b"_./",
    "quote": b"\"'`",
    "bracket": b"()[]{}<>",
    "rule": b"-=*#",
    "continuation": bytes(range(0x80, 0xC0)),
    "alphabet": bytes(range(0xC0, 0xE2)),  # accented Latin, Cyrillic, Arabic, Indic...
    "symbol": b"\xe2",
    "cjk": bytes(range(0xE3, 0xF0)),
    "emoji": bytes(range(0xF0, 0x100)),
}
"""Sixteen, so that a pair of them fits in a byte."""

_CLASS_OF_BYTE = bytes(
    next((number for number, members in enumerate(CLASSES.values()) if byte in members), 0)
    for byte in range(256)
)
_CHUNK = 1 << 17
"""Small enough for the processor's cache."""


def pair_codes(data: bytes) -> NDArray[np.uint8]:
    """For each byte but the first: 16 x the previous byte's class + its own."""
    classes = np.frombuffer(data.translate(_CLASS_OF_BYTE), np.uint8)
    return classes[:-1] * np.uint8(16) + classes[1:]


def weigh(texts: Sequence[str], weights: bytes) -> list[int]:
    """Per text, the sum of `weights[code]` over its pairs, as if it stood between two newlines.

    The sums are whole numbers, so they cannot depend on the rest of the batch.
    """
    sums: list[int] = []
    for chunk in batches(map(utf8, texts), _CHUNK):
        codes = pair_codes(b"\n".join([b"", *chunk, b""]))
        weighted = np.frombuffer(codes.tobytes().translate(weights), np.uint8)
        lengths = np.fromiter(map(len, chunk), np.int64, len(chunk)) + 1
        wide_enough = np.uint32 if len(codes) < 1 << 24 else np.uint64
        sums += np.add.reduceat(weighted, lengths.cumsum() - lengths, dtype=wide_enough).tolist()
    return sums
