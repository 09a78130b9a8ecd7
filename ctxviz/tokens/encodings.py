"""Exact counts in OpenAI's encodings."""

import os
from collections.abc import Sequence
from functools import lru_cache

from ctxviz.model import CtxvizError

O200K = "o200k_base"
_BUNDLED = (O200K, "cl100k_base", "o200k_harmony")
_TIKTOKEN_SLICE = 10_000
"""tiktoken takes quadratic time, then panics, on a long run of one character."""


def named_encoding() -> str:
    """The user's choice for every model. It is not read from a log, because it may start a download."""
    return os.environ.get("CTXVIZ_ENCODING", "")


@lru_cache(maxsize=256)
def encoding_of(model: str) -> str:
    """The model's own encoding if it is bundled, or else o200k."""
    from tiktoken.model import encoding_name_for_model

    try:
        name = encoding_name_for_model(model.lower().rpartition("/")[2])
    except KeyError:
        return O200K
    return name if name in _BUNDLED else O200K


def count_tokens(texts: Sequence[str], encoding: str) -> list[int]:
    """Text that spells a special token counts as ordinary text, as it does in a request."""
    if encoding not in _BUNDLED:
        return _count_with_tiktoken(texts, encoding)
    import toktok

    # Copies, since Python keeps for good the UTF-8 that an extension asks for. They have no lone surrogates.
    copies = [text if text.isascii() else utf8(text).decode() for text in texts]
    # Each further thread takes 16 MB, and saves little of a step that runs at 250 MB a second.
    counts: list[int] = toktok.batch_count(copies, encoding, threads=1)
    return counts


def unload_encodings() -> None:
    """Frees 20 MB or more. The next count loads its encoding again, which takes up to 0.3 s."""
    import toktok

    toktok._CACHE.clear()  # It has no public way.


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _count_with_tiktoken(texts: Sequence[str], name: str) -> list[int]:
    import tiktoken

    try:
        encode = tiktoken.get_encoding(name).encode_ordinary
    except (ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise CtxvizError(f"CTXVIZ_ENCODING: tiktoken cannot load {name!r}: {cause}") from error
    return [
        sum(len(encode(text[at : at + _TIKTOKEN_SLICE])) for at in range(0, len(text), _TIKTOKEN_SLICE))
        for text in texts
    ]
