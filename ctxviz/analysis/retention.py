"""How much of what the user said a summary kept, estimated from the words that the two share."""

import re
from collections import Counter
from typing import Literal, NamedTuple

Fate = Literal["lost", "in part", "unknown", "kept", "verbatim"]

KEPT_SHARE, PARTLY_KEPT_SHARE = 0.7, 0.4
FEWEST_TERMS = 2
"""With fewer, a message is a reply such as "yes, do it", which says nothing by itself."""

_FEWEST_SHARED = 3
"""Two of a project's everyday words often stand together by chance."""
_STEM_LETTERS, _HANGUL_STEM_LETTERS = 5, 2
_PASSAGE_FACTOR, _PASSAGE_SLACK = 2, 5
"""A passage may be twice as long as what it restates, and five terms more."""
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_]+(?:['’][a-z]+)?", re.IGNORECASE)
_OPENING = re.compile(r".{10,200}?(?=[.:?!]\s|\n)")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_FILLERS = frozenset(
    """
    a about actually after again ah all alright also am an and any anything are as at be because been before
    but by can could did do does doing else even fine for from get go going good got great had has have he her
    here hey his hmm how i if in into is it its just know let like look looks make maybe me mean might more
    much my need no not now of oh ok okay on one only or other our out please really right say see seems she
    should so some something still sure than thank thanks that the their them then there these they thing
    things think this those though to too try up us use very want was way we well were what when where
    whether which while who why will with would yeah yep yes yet you your
    don doesn didn isn aren wasn won shouldn wouldn couldn haven dont never always
    """.split()  # noqa: SIM905
)


class Term(NamedTuple):
    stem: str
    start: int
    end: int


class Match(NamedTuple):
    fate: Fate
    share: float = 0.0
    """Of the distinct terms, those that the closest passage holds."""
    start: int = 0
    end: int = 0
    """Where that passage lies in the summary's text."""


def terms_of(text: str) -> list[Term]:
    """The words that carry meaning, cut to their stems."""
    terms = []
    for found in _WORD.finditer(text):
        word = found[0].casefold().replace("’", "'").partition("'")[0]
        if word not in _FILLERS:
            letters = _HANGUL_STEM_LETTERS if "가" <= word[0] <= "힣" else _STEM_LETTERS
            terms.append(Term(_ENDING.sub("", word)[:letters] if word.isalpha() else word, *found.span()))
    return terms


class Summary:
    """A text that may restate others."""

    def __init__(self, text: str) -> None:
        self.text, self._terms = text, terms_of(text)
        self._places: dict[str, list[int]] = {}
        for place, term in enumerate(self._terms):
            self._places.setdefault(term.stem, []).append(place)

    def match(self, said: str) -> Match:
        """A message often opens with the user's own words, and goes on with a paste that no summary keeps."""
        whole = self._match(said)
        if whole.fate == "lost" and (opening := _OPENING.match(said)):
            part = self._match(opening[0])
            if part.fate in ("kept", "verbatim") and len(terms_of(opening[0])) >= _FEWEST_SHARED:
                return part._replace(fate="in part", share=whole.share)
        return whole

    def _match(self, said: str) -> Match:
        """The terms must stand together: a long summary has most of a project's words somewhere."""
        if (start := self.text.find(said)) >= 0:
            return Match("verbatim", 1.0, start, start + len(said))
        stems = [term.stem for term in terms_of(said)]
        wanted = set(stems)
        n_found, first, last = self._closest(wanted, _PASSAGE_FACTOR * len(stems) + _PASSAGE_SLACK)
        if not n_found:
            return Match("lost")
        share = n_found / len(wanted)
        fate: Fate = "kept" if share >= KEPT_SHARE else "in part" if share >= PARTLY_KEPT_SHARE else "lost"
        passage = self._terms[first].start, self._terms[last].end
        return Match(fate if n_found >= min(_FEWEST_SHARED, len(wanted)) else "lost", share, *passage)

    def _closest(self, wanted: set[str], width: int) -> tuple[int, int, int]:
        """The most wanted stems in a run of that many terms, and the shortest such run's first and last."""
        places = sorted(place for stem in wanted for place in self._places.get(stem, ()))
        held: Counter[str] = Counter()
        best, oldest = (0, 0, 0), 0
        for place in places:
            held[self._terms[place].stem] += 1
            while held[stem := self._terms[places[oldest]].stem] > 1 or place - places[oldest] >= width:
                held[stem] -= 1
                if not held[stem]:
                    del held[stem]
                oldest += 1
            best = max(best, (len(held), places[oldest] - place, place))
        n_found, back, last = best
        return n_found, last + back, last
