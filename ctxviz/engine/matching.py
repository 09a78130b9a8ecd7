"""How well each of many texts matches a request: by their terms, or by their vectors."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from math import log
from typing import Generic, Protocol, TypeVar

import numpy as np

from ctxviz.engine.feed import Embed
from ctxviz.model import Floats, Ints

# Scripts without spaces, or with endings glued to words, match by pairs of characters.
_DENSE = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TERM = re.compile(rf"(?=([{_DENSE}]{{2}}))|([^\W_{_DENSE}]{{2,}})")
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75

Text = TypeVar("Text")


def terms(text: str) -> Counter[str]:
    return Counter(map("".join, _TERM.findall(text.lower())))


class Index(Protocol):
    """Texts by their places, which count from 0 in the order of adding."""

    def add(self, text: str) -> None: ...

    def remove(self, place: int) -> None: ...

    def scores(self, request: str, places: Ints) -> Floats:
        """`places` are those of all the texts that were not removed."""


class TermIndex(Generic[Text]):
    """Okapi BM25, scaled so that the best match scores 1."""

    def __init__(self, terms_of: Callable[[Text], Counter[str]]) -> None:
        self._terms_of = terms_of
        self._documents: list[Counter[str]] = []
        self._lengths = array("d")
        # For each term, the places that hold it and how often. Joined, they are numpy's with no conversion.
        self._holders = defaultdict[str, "array[int]"](lambda: array("q"))
        self._counts = defaultdict[str, "array[float]"](lambda: array("d"))
        self._n_removed: Counter[str] = Counter()

    def add(self, text: Text) -> None:
        place, document = len(self._documents), self._terms_of(text)
        self._documents.append(document)
        self._lengths.append(document.total())
        holders, counts = self._holders, self._counts
        for term, count in document.items():
            holders[term].append(place)
            counts[term].append(count)

    def remove(self, place: int) -> None:
        self._n_removed.update(self._documents[place].keys())

    def scores(self, request: Text, places: Ints) -> Floats:
        lengths = np.array(self._lengths)
        usual = max(lengths[places].sum() / len(places), 1)
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / usual)
        shared = sorted(self._terms_of(request).keys() & self._holders.keys())
        holders = [self._holders[term] for term in shared]
        sizes = list(map(len, holders))
        spread = (size - self._n_removed.get(term, 0) for term, size in zip(shared, sizes, strict=True))
        weights = np.repeat([log(1 + (len(places) - n + 0.5) / (n + 0.5)) for n in spread], sizes)
        where = np.frombuffer(b"".join(holders), np.int64)
        counts = np.frombuffer(b"".join([self._counts[term] for term in shared]))
        weights *= counts
        weights /= counts + damping.take(where)
        sums = np.zeros(len(lengths))
        np.add.at(sums, where, weights)
        return np.asarray(sums[places] / (sums[places].max() or 1.0))


def bm25(query: Counter[str], documents: list[Counter[str]]) -> list[float]:
    index = TermIndex[Counter[str]](lambda counted: counted)
    for document in documents:
        index.add(document)
    scores: list[float] = index.scores(query, np.arange(len(documents))).tolist()
    return scores


class VectorIndex:
    """Cosine similarity. `known` holds the vector of every text that has been embedded."""

    def __init__(self, embed: Embed, known: dict[str, Floats]) -> None:
        self._embed, self._known = embed, known
        self._waiting: list[str] = []
        self._rows = array("d")

    def add(self, text: str) -> None:
        self._waiting.append(text)

    def remove(self, place: int) -> None:
        """No score depends on another text."""

    def scores(self, request: str, places: Ints) -> Floats:
        if unseen := [text for text in dict.fromkeys([request, *self._waiting]) if text not in self._known]:
            vectors = np.asarray(self._embed(unseen), dtype=np.float64)
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
            self._known.update(zip(unseen, vectors, strict=True))
        self._rows.frombytes(b"".join(self._known[text].tobytes() for text in self._waiting))
        self._waiting = []
        asked = self._known[request]
        # Unlike a matrix product, this gives equal texts equal scores wherever they stand.
        return np.asarray(np.vecdot(np.frombuffer(self._rows).reshape(-1, len(asked)), asked)[places])
