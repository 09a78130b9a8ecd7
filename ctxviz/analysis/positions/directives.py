"""Prohibitions and instructions, recognised by their wording in English and Korean."""

import re
from typing import Literal, NamedTuple

_LONGEST_SENTENCE = 300
"""Only this many characters of a sentence are looked at."""
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.S)
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n")
# Only where a clause starts, or after "you": "I don't know" and "it never ends" forbid nothing.
_CLAUSE = r"(?:^[\W\d]*(?:also |just )?|[,;:(—] ?(?:also |just )?|\b(?:please|and|but|so|you|then) )"
# "Never called" and "always returns" describe. "Never embed" and "always pass" command.
_COMMANDS = r"(?! (?:be(?:en)? \w+ed|been|got|ran|saw|\w+[^e\W]ed(?<!embed)|\w+[^su\W]s)\b)"
_PROHIBITION = re.compile(
    rf"{_CLAUSE}(?:never(?! ?mind){_COMMANDS}|avoid"
    r"|(?:do not|don['’]?t)(?! (?:know|think|worry|see|have|need|understand)\b))\b"
    r"|\b(?:must not|mustn['’]t|must never|should never|you (?:should|may) not|under no circumstances)\b"
    r"|\b(?:is|are) (?:strictly )?(?:forbidden|prohibited)\b"
    r"|지 ?(?:마(?:[세라십.!\s]|$)|말[고아것라 ])|금지|면 안 ?[돼되됩된]|않도록",
    re.IGNORECASE,
)
_OBLIGATION = re.compile(
    rf"{_CLAUSE}(?:always{_COMMANDS}|make sure|be sure to|remember (?:to|that)|only (?:ever )?use)\b"
    r"|\b(?:must|from now on|going forward|at all times)\b"
    r"|반드시|항상|절대(?! ?(?:경로|값))|앞으로는?\s|무조건|(?:^|\s)꼭\s",
    re.IGNORECASE,
)
_HINT = re.compile(
    "n['’]?t|not|never|avoid|under no|forbid|prohib|always|sure|remember"
    "|only|must|now on|forward|times|[가-힣]"
)
"""A quick first test, which spares most sentences the slower patterns."""

_STANDING = re.compile(
    rf"{_CLAUSE}(?:you (?:must|should) )?(?:never|always){_COMMANDS}\b"
    r"|\b(?:not ever|don['’]?t ever|from now on|going forward|at all times|under no circ)"
    r"|항상|절대|앞으로|무조건",
    re.IGNORECASE,
)

TYPED_LENGTH = 600
"""Past this many characters, a message mostly holds something pasted, with the user's words around it."""
_QUOTED = re.compile(
    r"<(?P<tag>pasted[\w-]*|[\w-]*(?:output|stdout|stderr|notification|selection))\b.*?(?:</(?P=tag)>|\Z)"
    r'|"[^"\n]{20,}"|“[^”]{20,}”|^(?:[ \t]*(?:[>│|⎿+]|//|/\*|\w*(?:error|warning|fatal):)|\t| {4})[^\n]*',
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_PASTE_FOLLOWS = re.compile(
    r"\b(?:comments?|reviews?|feedback|errors?|output|logs?|trace(?:back)?|says?|said|wrote|got|e-?mail"
    r"|article|text|issue|ticket|report|this|로그|오류|에러|리뷰)\s*:\s",
    re.IGNORECASE,
)

DirectiveKind = Literal["prohibition", "instruction"]


class Directive(NamedTuple):
    kind: DirectiveKind
    sentence: str


def directives_in(text: str) -> list[Directive]:
    found = []
    for piece in _SENTENCE_END.split(without_code(text)):
        sentence = piece.strip()[:_LONGEST_SENTENCE]
        if sentence.endswith("?") or sentence.startswith("#") or not _HINT.search(sentence.lower()):
            continue
        if _PROHIBITION.search(sentence):
            found.append(Directive("prohibition", piece.strip()))
        elif _OBLIGATION.search(sentence):
            found.append(Directive("instruction", piece.strip()))
    return found


def typed_directives(message: str) -> list[Directive]:
    """Those in the user's own words, and not in what the message quotes or pastes."""
    text = without_code(message)
    if len(text) > 20 * TYPED_LENGTH:
        text = text[: 2 * TYPED_LENGTH]
    text = _PASTE_FOLLOWS.split(_QUOTED.sub("", text), maxsplit=1)[0].strip()
    if len(text) > TYPED_LENGTH:
        first, *rest = re.split(r"\n\s*\n", text)
        text = "\n".join(part for part in (first, *rest[-1:]) if len(part) <= TYPED_LENGTH)
    return directives_in(text)


def is_standing(sentence: str) -> bool:
    """Whether it is worded to hold for the rest of the work. A plain "don't" is often for one step."""
    return bool(_STANDING.search(sentence))


def without_code(text: str) -> str:
    """The text with its fenced code blanked out, so that lines keep their numbers."""
    return _FENCED.sub(lambda block: "\n" * block[0].count("\n"), text)
