"""A block's size from its content alone."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from ctxviz.model import Block, Kind
from ctxviz.providers.models import Family, claude_version, family_of
from ctxviz.tokens.encodings import count_tokens, encoding_of, named_encoding
from ctxviz.tokens.fits import PAIR_UNIT, Fit, Framing, shipped_fits, weigh
from ctxviz.tokens.images import image_tokens
from ctxviz.tokens.tool_text import rendered_tool, spaced_json, unpacked_arguments

# Looking up an enum's member is slow for what runs on every block.
_TOOL_CALL, _TOOL_RESULT = Kind.TOOL_CALL, Kind.TOOL_RESULT
_DEFINITION, _IMAGE = Kind.TOOL_DEFINITION, Kind.IMAGE
_OPENAI = (Family.GPT, Family.GPT_5)
_DEFERRED = '"defer_loading":true'
"""Such a definition is sent, but enters the prompt only when a search finds it."""
_BATCH = 512
"""Blocks at a time, which bounds the copies made of their text."""
_UNREADABLE_TOKENS = {Kind.THINKING: 100}
_UNREADABLE_FILE_TOKENS = 1000
"""Guesses for content that is sent but not shown. Reported usage replaces them."""

_CLAUDE_TOOL_PROMPT = {(5, 0): 286, (4, 8): 290, (4, 7): 675, (4, 5): 496, (4, 0): 313, (0, 0): 264}
"""By the first version that it applies to, with tool_choice auto. Anthropic's pricing page, 2026-08-22."""
_SONNET_5_TOOL_PROMPT = 354


class _Batch(NamedTuple):
    """Blocks whose text is ready to be counted."""

    blocks: Sequence[Block]
    seen: list[tuple[str, int]]
    """Each one's `text_as_seen`."""
    weights: dict[str, int]
    """By each distinct text and name."""


def count_text(text: str, model: str) -> int:
    """The tokens of bare text: exact for OpenAI's models, an estimate for others."""
    fit = shipped_fits()[family_of(model)]
    return round(_text_sizes(_weights([text], fit), model, fit)[text])


def estimate_blocks(blocks: Sequence[Block], model: str, fit: Fit | None = None) -> list[int]:
    """Tokens per block for that model, framing included. A block's size does not depend on the others."""
    family = family_of(model)
    fit = fit or shipped_fits()[family]
    if len(blocks) <= _BATCH:
        return _sizes(_prepared(blocks, family, fit), model, fit)
    sizes: list[int] = []
    batch = _prepared(blocks[:_BATCH], family, fit)
    # Counting frees the interpreter for the next batch. It stays here, as it takes 16 MB in each thread.
    with ThreadPoolExecutor(1) as worker:
        for start in range(_BATCH, len(blocks), _BATCH):
            following = worker.submit(_prepared, blocks[start : start + _BATCH], family, fit)
            sizes += _sizes(batch, model, fit)
            batch = following.result()
    return sizes + _sizes(batch, model, fit)


def arrival_sizes(
    blocks: Sequence[Block], model: str, *, is_first_call: bool, fit: Fit | None = None
) -> list[int]:
    """The tokens of the blocks that enter the prompt at one call, given in the prompt's order.

    What a request costs beyond its blocks goes to the first call's first block, which is a tool
    definition if there is any.
    """
    sizes = estimate_blocks(blocks, model, fit)
    if is_first_call and blocks:
        host = next((at for at, block in enumerate(blocks) if block.kind is _DEFINITION), 0)
        sizes[host] += _request_overhead(blocks, model, (fit or shipped_fits()[family_of(model)]).framing)
    return sizes


def text_as_seen(block: Block, family: Family) -> tuple[str, int]:
    """The text that the model reads, and how many separately framed arguments it holds."""
    if block.kind is _TOOL_CALL and family not in _OPENAI:
        return unpacked_arguments(block.text)
    if block.kind is _DEFINITION:
        if _DEFERRED in block.text and '"type":"namespace"' not in block.text:
            return block.name, 0
        return rendered_tool(block.text) if family in _OPENAI else spaced_json(block.text), 0
    return block.text, 0


def _prepared(blocks: Sequence[Block], family: Family, fit: Fit) -> _Batch:
    seen = [text_as_seen(block, family) for block in blocks]
    texts = {*[text for text, _ in seen], *[block.name for block in blocks if block.tool_id]}
    return _Batch(blocks, seen, _weights(list(texts), fit))


def _weights(texts: list[str], fit: Fit) -> dict[str, int]:
    if not fit.pairs:
        return dict.fromkeys(texts, 0)
    return dict(zip(texts, weigh(texts, bytes(chain.from_iterable(fit.pairs))), strict=True))


def _text_sizes(weights: dict[str, int], model: str, fit: Fit) -> Mapping[str, float]:
    if encoding := named_encoding():
        return dict(zip(weights, count_tokens(list(weights), encoding), strict=True))
    counts = count_tokens(list(weights), fit.encoding or encoding_of(model))
    return {
        text: count and count * fit.per_token + weight * PAIR_UNIT
        for (text, weight), count in zip(weights.items(), counts, strict=True)
    }


def _sizes(batch: _Batch, model: str, fit: Fit) -> list[int]:
    counted, framing = _text_sizes(batch.weights, model, fit), fit.framing
    sizes = []
    for block, (text, arguments) in zip(batch.blocks, batch.seen, strict=True):
        if block.stated_tokens is not None or block.kind is _IMAGE or (block.opaque and not text):
            sizes.append(_size_without_text(block, model))
            continue
        size = counted[text] + arguments * framing.argument
        if block.tool_id:
            size += counted[block.name]
        sizes.append(round(size + _framing(block, framing)))
    return sizes


def _framing(block: Block, framing: Framing) -> float:
    if block.kind is _TOOL_RESULT:
        return framing.tool_result
    if block.kind is _TOOL_CALL:
        return framing.tool_call
    if block.part or block.kind is _DEFINITION:
        return 0
    return framing.message + framing.reply * (block.role == "assistant")


def _size_without_text(block: Block, model: str) -> int:
    if block.stated_tokens is not None:
        return max(block.stated_tokens, 0)
    if block.kind is _IMAGE:
        return image_tokens(block.pixels, model, block.detail)
    return _UNREADABLE_TOKENS.get(block.kind, _UNREADABLE_FILE_TOKENS)


def _request_overhead(blocks: Sequence[Block], model: str, framing: Framing) -> int:
    tool = next((block for block in blocks if block.kind is _DEFINITION), None)
    if not tool:
        return round(framing.request)
    is_alone = all(block.kind is not Kind.SYSTEM for block in blocks)
    variant = framing.tools_alone * is_alone + framing.chat_tools * ('"function":' in tool.text)
    return round(framing.request + framing.tools + variant) + _published_tool_prompt(model)


def _published_tool_prompt(model: str) -> int:
    version = claude_version(model)
    if not version:
        return 0
    if version >= (5, 0) and "sonnet" in model.lower():
        return _SONNET_5_TOOL_PROMPT
    return next(tokens for since, tokens in _CLAUDE_TOOL_PROMPT.items() if version >= since)
