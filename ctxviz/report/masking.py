"""Masks secrets in all that leaves ctxviz: the shared page, CSV, JSON and the terminal.

Every command prints through this, so numpy and the model are loaded only where a text needs them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxviz.report.screening import Screen

if TYPE_CHECKING:
    from ctxviz.model import Session, Thread

MASK = "[masked]"
CUT = "…"
"""Marks where a label or a quotation was cut short."""

Mask = Callable[[str], str]
Stretch = tuple[int, int]

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD_NAMES = ("passw(?:or)?d", "passphrase", "secret")
_OTHER_NAMES = ("pwd", "token", "credentials?", "signature", "cookie")
_KEY_NAME = "key(?:(?<=apikey)|(?<=accesskey)|(?<=privatekey)|(?<=[_-]key)(?:{}))".format(
    "|".join(f"(?<={word}.key)" for word in ("api", "access", "private", "secret", "auth", "signing"))
)
_QUOTE = r"""\\{0,3}["']"""
_VALUE = r"""([^\s"'\\,;&…”]{4,})"""
_ASSIGNED = (
    rf"(?:_[a-z_]{{1,24}})?(?:{_QUOTE})? ?(?:=>|:=|[:=]) ?"
    rf"""(?:{_QUOTE}([^"'\\\n]{{4,200}}){_QUOTE}|(?:{_QUOTE})?{_VALUE})"""
)
# Each pattern opens with a literal, which Python finds quickly, and is run over lower-case text.
_PASSWORDS = [
    *(re.compile(name + _ASSIGNED) for name in _PASSWORD_NAMES),
    re.compile(rf"--(?:password|passphrase|secret|token|api-key) (?:{_QUOTE})?{_VALUE}"),
    re.compile(r"://[^\s:/@]{0,64}:(?:([^\s/]{1,256})@|(?!\d+…)([^\s/@…]{1,256})…)"),
]
_CREDENTIALS = [
    *(re.compile(name + _ASSIGNED) for name in (*_OTHER_NAMES, _KEY_NAME)),
    *(re.compile(rf"{word} ((?=[\w.+/~-]{{0,40}}[0-9=])[\w.+/=~-]{{8,}})") for word in ("bearer", "basic")),
    re.compile(r"-----begin [a-z ]*private key[a-z ]*-----([\w\s+/=\\]{1,8000})"),
    *(re.compile(rf"\{mark}(?:sig|key)={_VALUE}") for mark in "?&"),
]
# Whatever its name, a value in an address may sign it.
_QUERY_VALUES = [re.compile(rf"""\{mark}[\w.-]{{1,64}}=([^\s"'\\&<>)…”]{{4,}})""") for mark in "?&"]
_NAMED = Screen([*_PASSWORDS, *_CREDENTIALS, *_QUERY_VALUES], in_any_case=True)

_KEY_PREFIXES = (
    r"sk-|[spr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AKIA|ASIA|AIza|ya29\.|"
    r"hf_|npm_|pypi-|gsk_|xai-|SG\.|dop_v1_|shpat_|lsv2_|eyJ"
)
_MIXED = r"(?=[A-Za-z+]{0,24}\d)(?=[0-9A-Z+]{0,24}[a-z])(?=[0-9a-z+]{0,24}[A-Z])"
_KEY = re.compile(
    r"(?<![A-Za-z0-9](?<!\\[nt]))(?=[\w.+/=-]{11})"
    rf"(?:(?:{_KEY_PREFIXES})(?=[\w.+/=-]{{0,40}}(?:\d|…|[A-Za-z]{{16}}))[\w.+/=-]{{8,}}"
    rf"|{_MIXED}(?:[A-Za-z0-9+]{{32,}}|[A-Za-z0-9+]{{16,}}(?=…)))"
)
"""What the library lacks: model providers' keys, keys that were cut short, and long random strings."""

_SHORTEST_RUN = 16
_LONG_RUN = re.compile(f"[A-Za-z0-9]{{{_SHORTEST_RUN},}}")
_WORDS = re.compile(r"[A-Z]{0,4}(?:[A-Z]{0,4}[a-z]{2,14}\d{0,2})++[A-Z]{0,4}")
_BASE64 = re.compile(r"[A-Za-z0-9+/\n]*")
_AROUND, _LONGEST_KEY = 100, 400
_NOT_A_VALUE = re.compile(r"\[masked\]|\*+$")
_TOKEN_LIMIT = re.compile(r"token_limit\W+\d{1,7}\W*")
"""A setting that counts tokens, and is none itself."""
_CODE = re.compile(
    r"[~<{]|/[a-z]+/|\$[{(]|\$[a-z_]+$|[a-z]:[/\\]|[a-z_.]+[(\[]|[a-z_]+(?:\.[a-z_]\w*)+\W*$", re.IGNORECASE
)
_PLAIN = re.compile(r"[\W_]*(?:[A-Z]?[a-z]++[\W_]*)+|[A-Z_]+")
_PLACEHOLDER = re.compile("pass|secret|token|key|string|required|optional|undefined", re.IGNORECASE)
_PIECES = (re.compile(r"[A-Za-z0-9_+-]{6,}"), re.compile(r"[A-Za-z0-9]{6,}"))
_OWN_TERM = re.compile("[a-z_-]*")
_HEAD, _TAIL = 6, 4
_TEXTS_AT_ONCE, _TEXTS_KEPT = 64, 4096


class _Secret(NamedTuple):
    lead: int
    """Where the name or address that gives it away begins."""
    start: int
    end: int
    is_telling: bool
    """Whether it is unlikely to stand anywhere else for another reason."""


def masked(text: str) -> str:
    """With the secrets masked that the text alone gives away."""
    return _with_masks(text, _secret_stretches(text))


class Masker:
    """A quotation may hold only a part of a secret, or lack the name that gives it away. So the secrets are
    collected from the whole texts, when the first quotation comes."""

    def __init__(self, texts: Callable[[], Iterable[str]] = tuple) -> None:
        self._texts = texts
        self._results: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if (result := self._results.get(text)) is None:
            if len(self._results) >= _TEXTS_KEPT:
                self._results = {}
            # A lone term, such as a rule's name, is ctxviz's own, and programs rely on it.
            known = () if _OWN_TERM.fullmatch(text) else self._known.stretches_in(text)
            result = self._results[text] = _with_masks(text, [*_secret_stretches(text), *known])
        return result

    @cached_property
    def _known(self) -> "_KnownSecrets":
        return _KnownSecrets(self._texts())


def masker_of(session: "Session") -> Masker:
    threads = session.threads
    masker: Masker = session.memo.setdefault(masker_of, Masker(lambda: texts_of(threads)))
    return masker


def texts_of(threads: Iterable["Thread"]) -> Iterator[str]:
    """All that a label, a finding or a quotation can be cut from."""
    for thread in threads:
        blocks = [span.block for span in thread.spans]
        blocks += [block for call in thread.calls for block in call.reply]
        yield from [block.text for block in blocks]
        yield from dict.fromkeys([block.name for block in blocks])
        yield from (value for call in thread.calls for _, value in call.settings)
        yield from (event.detail for event in thread.events)


def shortened(text: str, length: int) -> str:
    """Masked first, since a secret that is cut short may no longer be recognised."""
    text = masked(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def spelled_out(text: str) -> str:
    """With escapes in the place of control characters and direction overrides."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def masked_data(value: Any, mask: Mask) -> Any:
    """Plain data with its strings masked. The keys are ctxviz's own."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {key: masked_data(item, mask) for key, item in value.items()}
    return [masked_data(item, mask) for item in value] if isinstance(value, list | tuple) else value


class _KnownSecrets:
    def __init__(self, texts: Iterable[str]) -> None:
        telling: set[str] = set()
        self._by_tail: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        distinct = iter(dict.fromkeys(texts))
        # Logs show the same ids and files again and again, and the library's patterns are slow.
        keys_in = lru_cache(_TEXTS_KEPT)(_keys_in)
        while batch := list(islice(distinct, _TEXTS_AT_ONCE)):
            # ASCII texts go apart, since one wide character slows the search of all that is joined to it.
            for is_ascii in (True, False):
                text = "\n,\n".join(each for each in batch if each.isascii() is is_ascii)
                for lead, start, end, is_telling in _secrets_in(text, keys_in):
                    value = text[start:end]
                    if is_telling:
                        telling.add(value)
                    if end - lead <= _LONGEST_KEY and not _CODE.match(value):
                        with_lead = text[lead:start] + value
                        self._by_tail[with_lead[-_TAIL:]].add((with_lead, len(value)))
        self._joined = "\n".join(telling)
        self._by_head: defaultdict[str, list[str]] = defaultdict(list)
        for value in telling:
            self._by_head[value[:_HEAD]].append(value)

    def stretches_in(self, text: str) -> Iterator[Stretch]:
        if self._joined:
            yield from self._beginnings(text)
            for pattern in _PIECES:
                pieces = (piece for piece in pattern.finditer(text) if not _PLAIN.fullmatch(piece[0]))
                yield from (piece.span() for piece in pieces if piece[0] in self._joined)
        for cut in re.finditer(CUT, text):
            yield from self._endings(text, cut.end())

    def _beginnings(self, text: str) -> Iterator[Stretch]:
        """Whole secrets, and those that lost their end."""
        from ctxviz.analysis.cache.layout import shared_length

        for start in range(len(text) - _HEAD + 1):
            for value in self._by_head.get(text[start : start + _HEAD], ()):
                end = start + shared_length(value, text[start : start + len(value)])
                is_cut = text[end : end + 1] in (CUT, "")
                if end - start == len(value) or is_cut or not _PLAIN.fullmatch(text[start:end]):
                    yield start, end

    def _endings(self, text: str, cut: int) -> Iterator[Stretch]:
        """Secrets that lost their start, or their name, to this cut."""
        for end in range(cut + _TAIL, min(cut + _LONGEST_KEY, len(text)) + 1):
            for with_lead, length in self._by_tail.get(text[end - _TAIL : end], ()):
                if with_lead.endswith(text[cut:end]):
                    yield max(cut, end - length), end


def _secret_stretches(text: str) -> list[Stretch]:
    return [(s.start, s.end) for s in _secrets_in(text, _keys_in)] + [
        key.span() for key in _KEY.finditer(text)
    ]


def _secrets_in(text: str, keys_in: Callable[[str], list[_Secret]]) -> Iterator[_Secret]:
    likely = _NAMED.likely(text)
    # The dotted capital I is the only letter that grows in lower case, which would shift the offsets.
    lower = text.replace("İ", "I").lower() if likely else ""
    for pattern in likely:
        for match in pattern.finditer(lower):
            start, end = match.span(match.lastindex or 0)
            if not _NOT_A_VALUE.match(value := text[start:end]) and not _TOKEN_LIMIT.fullmatch(match[0]):
                is_telling = pattern not in _QUERY_VALUES and _is_telling(value, pattern in _PASSWORDS)
                yield _Secret(max(match.start() - len("private_"), 0), start, end, is_telling)
    for first, last in _around_random_runs(text):
        for lead, start, end, is_telling in keys_in(text[first:last]):
            yield _Secret(first + lead, first + start, first + end, is_telling)


def _keys_in(text: str) -> list[_Secret]:
    """Those known by their shape, in a short stretch of text."""
    is_blob = len(text) > _LONGEST_KEY and _BASE64.fullmatch(text)
    keys = []
    of_library = () if is_blob or len(text) > 10 * _LONGEST_KEY else _library_patterns().likely(text)
    for pattern in (_KEY, *of_library):
        for match in pattern.finditer(text):
            # Some of the library's patterns capture the value, and others only a part of its prefix.
            is_value = match.lastindex == 1 and len(match[1]) >= 2 * _HEAD
            start, end = match.span(int(is_value))
            keys.append(_Secret(match.start(), start, end, is_telling=True))
    return keys


def _is_telling(value: str, is_password: bool) -> bool:
    """Code is full of `token: string` and `password = form.password`, whose words must stay readable."""
    if len(value) < _HEAD or _CODE.match(value):
        return False
    if _PLAIN.fullmatch(value):
        return is_password and len(value) >= 8 and not _PLACEHOLDER.search(value)
    return is_password or not value.isdigit()


def _around_random_runs(text: str) -> Iterator[Stretch]:
    """A key holds many letters and digits in a row. Its patterns are too slow to try everywhere."""
    first = last = 0
    for start, end in _long_runs(text):
        if _WORDS.fullmatch(text, start, start + _AROUND if end - start > _AROUND else end) and (
            end - start < 32 or text[start:end].isalpha()
        ):
            continue
        if start - _AROUND > last or last - first > _LONGEST_KEY:
            if last:
                yield first, last
            first = max(start - _AROUND, 0)
        last = end + _AROUND
    if last:
        yield first, last


def _long_runs(text: str) -> Iterable[Stretch]:
    """Of ASCII letters and digits."""
    if len(text) < 10 * _LONGEST_KEY:
        return (run.span() for run in _LONG_RUN.finditer(text))
    import numpy as np

    from ctxviz.facts.words import is_between, runs

    raw = np.frombuffer(b" %b " % text.encode("ascii", "replace"), np.uint8)
    is_alphanumeric = is_between(raw | np.uint8(0x20), "a", "z") | is_between(raw, "0", "9")
    starts, ends = runs(is_alphanumeric, _SHORTEST_RUN)
    return zip((starts - 1).tolist(), (ends - 1).tolist(), strict=True)


@cache
def _library_patterns() -> Screen:
    """Only the patterns of detect-secrets: its scanner can send what it finds away to be verified."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    kinds = get_mapping_from_secret_type_to_class().values()
    detectors = [detector for kind in kinds if isinstance(detector := kind(), RegexBasedDetector)]
    return Screen([pattern for detector in detectors for pattern in detector.denylist])


def _with_masks(text: str, stretches: Iterable[Stretch]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(stretches):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]
