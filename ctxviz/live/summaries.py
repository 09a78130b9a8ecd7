"""A live agent's summaries. Each is found by a digest of the text that it stands for, and by nothing else."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress
from typing import Literal

from msgspec import Struct, structs

from ctxviz.engine.summaries import extract
from ctxviz.engine.window import Window
from ctxviz.live.prompt import Dropped
from ctxviz.live.writers import Writer
from ctxviz.model import Block, Kind, Span
from ctxviz.tokens import estimate_blocks

OPENING, CLOSING = "<summary>\n", "\n</summary>"
"""Around a summary of the conversation, when it is sent."""


class Summary(Struct, frozen=True, omit_defaults=True):
    tokens: int
    text: str | None = None
    """None once it has been folded into later summaries, and is too old to keep for a rewind."""
    flaw: Literal["empty", "oversized"] | None = None
    """Why key sentences stand in for what `summarize` returned."""
    saw_prompt: bool = False
    """It, or one that it builds on, was written from a whole prompt, so it may tell of text that stayed."""


@dataclass(eq=False, slots=True)
class _Fold:
    """One act of summarising: the blocks and earlier summaries that it stands for."""

    digest: str
    parts: list["Block | _Fold"]
    tokens: int
    """The modelled size."""
    block: Block
    """Its block in the window, which has no text, since the text may be written much later."""
    text: str = ""


class Summaries:
    """When steps are played again, only the summaries that are sent in the end get written."""

    def __init__(self, writer: Writer, model: str, largest: int, scaled: Callable[[int], int]) -> None:
        """`scaled` turns an estimate into the provider's tokens."""
        self._writer, self._model, self._largest, self._scaled = writer, model, largest, scaled
        self.known: dict[str, Summary] = {}
        self._writes_at_once = False
        self.inherited: deque[str] = deque()
        """Summaries of a state of format 1, which names them only by their order."""
        self.start_again()

    def start_again(self) -> None:
        self._folds: dict[int, _Fold] = {}
        """By the `id` of each fold's block."""
        self._repeats: Counter[str] = Counter()
        self._superseded: deque[tuple[str, int]] = deque()
        self._spare_characters = 0
        self._unwritten: list[_Fold] = []
        self._flawed: list[_Fold] = []

    def __call__(
        self, parts: Sequence[Span], tokens: int, block: Block, read: int, unsent: Sequence[Span] | None
    ) -> int:
        sources = [self._folds.get(id(span.block), span.block) for span in parts]
        readable = _newest(sources, parts, read)
        fold = self._folds[id(block)] = _Fold(self._digest(sources), readable, tokens, block)
        if self.inherited:
            self._keep(fold, self.inherited.popleft())
        elif self._writes_at_once and self._text(fold) is None:
            self._write(fold, unsent if self._writer.can_continue else None)
        self._show(fold)
        self._retire(sources)
        return self.known[fold.digest].tokens if fold.digest in self.known else 0

    @contextmanager
    def writing(self) -> Iterator[None]:
        """For the newest step, whose summaries are written at once, so that its trims know their size."""
        self._writes_at_once = True
        try:
            yield
        finally:
            self._writes_at_once = False

    def text_of(self, block: Block) -> str:
        """What to send for a block of the window."""
        return self._folds[id(block)].text if id(block) in self._folds else block.text

    def sent_tokens(self, span: Span) -> int:
        """The estimated size of what is sent for a span. A summary may take less than its room."""
        fold = self._folds.get(id(span.block))
        return self.known[fold.digest].tokens if fold and fold.digest in self.known else span.tokens

    @property
    def n_folds(self) -> int:
        return len(self._folds)

    @property
    def has_flaw(self) -> bool:
        return bool(self._flawed)

    def in_use(self) -> dict[str, Summary]:
        """Those that stand for text of the present history."""
        return {f.digest: self.known[f.digest] for f in self._folds.values() if f.digest in self.known}

    def forget_those_of_prompts(self) -> None:
        """After an edit, since their digests do not cover all the text that they were written from."""
        self.known = {digest: each for digest, each in self.known.items() if not each.saw_prompt}

    def write_missing(self, window: Window) -> bool:
        """Write those that the prompt needs. Returns whether one takes more room than was left for it."""
        unwritten, self._unwritten = self._unwritten, []
        if not unwritten:
            return False
        spans = {id(span.block): span for span in (*_sent(window), *window.set_aside.values())}
        has_grown = False
        for fold in unwritten:
            if span := spans.get(id(fold.block)):
                self._write(fold)
                self._show(fold)
                has_grown |= max(self.known[fold.digest].tokens, fold.tokens) != span.tokens
        return has_grown

    def shortfalls(self, window: Window) -> list[Dropped]:
        """The summaries that are not sent as `summarize` wrote them, or are not sent at all."""
        found = [(span, "no_room", window.call) for span in window.set_aside.values()]
        if self._flawed:
            spans = {id(span.block): span for span in _sent(window)}
            for fold in self._flawed:
                if span := spans.get(id(fold.block)):
                    found.append((span, self.known[fold.digest].flaw or "", span.start))
        label = Kind.SUMMARY.label
        return [Dropped(None, label, span.block.name, span.tokens, why, step) for span, why, step in found]

    def _digest(self, sources: list[Block | _Fold]) -> str:
        """The same for the same text, however many folds gathered it. Repeats are told apart by number."""
        digest = ""
        for source in sources:
            if isinstance(source, _Fold) and source.block.kind is Kind.SUMMARY:
                digest = source.digest.partition("-")[0]
            else:
                text = source.digest if isinstance(source, _Fold) else _spoken(source)
                digest = sha256(f"{digest} {text}".encode(errors="surrogatepass")).hexdigest()[:32]
        self._repeats[digest] += 1
        return f"{digest}-{self._repeats[digest]}"

    def _text(self, fold: _Fold) -> str | None:
        return self.known[fold.digest].text if fold.digest in self.known else None

    def _show(self, fold: _Fold) -> None:
        if (text := self._text(fold)) is None:
            self._unwritten.append(fold)
            return
        fold.text = text
        if self.known[fold.digest].flaw:
            self._flawed.append(fold)

    def _retire(self, sources: list[Block | _Fold]) -> None:
        """Forget the text of the oldest superseded summaries, once they hold more than the history does.

        Each rolling summary repeats the last, so keeping them all would take quadratic memory.
        """
        for source in sources:
            if isinstance(source, Block):
                self._spare_characters += len(source.text)
            elif length := len(source.text):
                self._superseded.append((source.digest, length))
                self._spare_characters -= length
                source.text = ""
        while self._spare_characters < 0 and len(self._superseded) > 1:
            digest, length = self._superseded.popleft()
            self._spare_characters += length
            self.known[digest] = structs.replace(self.known[digest], text=None)

    def _source_text(self, fold: _Fold) -> str:
        """Where an earlier summary is not at hand, what it stood for takes its place."""
        pieces, pending = [], fold.parts[::-1]
        while pending:
            part = pending.pop()
            if isinstance(part, Block):
                pieces.append(_spoken(part))
            elif (text := self._text(part)) is not None:
                pieces.append(_spoken(structs.replace(part.block, text=text)))
            else:
                pending += reversed(part.parts)
        return _joined(pieces)

    def _write(self, fold: _Fold, unsent: Sequence[Span] | None = None) -> None:
        """With `unsent`, the request continues the last prompt, which held all the other parts."""
        if not self._writer.has_model:
            self._keep(fold, self._key_sentences(self._source_text(fold), fold.tokens))
            return
        continues = unsent is not None
        text = self._source_text(fold) if unsent is None else _joined(_spoken(each.block) for each in unsent)
        self._keep(fold, self._writer.write(text, fold.tokens, continues=continues), saw_prompt=continues)

    def _keep(self, fold: _Fold, text: str, *, saw_prompt: bool = False) -> None:
        earlier = (self.known.get(part.digest) for part in fold.parts if isinstance(part, _Fold))
        saw_prompt |= any(each and each.saw_prompt for each in earlier)
        flaw: Literal["empty", "oversized"] | None = None
        if not text.strip() or self._size(fold.block, text) > max(fold.tokens, self._largest):
            flaw = "oversized" if text.strip() else "empty"
            text = self._key_sentences(_joined([text, self._source_text(fold)]), fold.tokens)
        self.known[fold.digest] = Summary(self._size(fold.block, text), text, flaw, saw_prompt)

    def _size(self, like: Block, text: str) -> int:
        return self._scaled(estimate_blocks([structs.replace(like, text=text)], self._model)[0])

    def _key_sentences(self, text: str, tokens: int) -> str:
        def fits(summary: str) -> bool:
            """With room for the framing of a tool result, which is the larger of a summary's two shapes."""
            like = Block(Kind.TOOL_RESULT, role="tool")
            return self._size(like, OPENING + summary + CLOSING) <= tokens

        return extract(text, fits)


def _newest(sources: list[Block | _Fold], parts: Sequence[Span], tokens: int) -> list[Block | _Fold]:
    """The sources less their oldest text, where a stage limits what is read. Earlier summaries stay."""
    excess, kept = sum(span.tokens for span in parts) - tokens, list[Block | _Fold]()
    for source, span in zip(sources, parts, strict=True):
        if excess <= 0 or isinstance(source, _Fold):
            kept.append(source)
            continue
        if excess < span.tokens:
            kept.append(structs.replace(source, text=source.text[len(source.text) * excess // span.tokens :]))
        excess -= span.tokens
    return kept


def _sent(window: Window) -> list[Span]:
    return [*compress(window.shown, window.live), *window.own.values()]


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _spoken(block: Block) -> str:
    if not block.text or block.kind is Kind.THINKING:
        return ""
    speaker = " ".join(filter(None, (block.kind.words, block.name)))
    return block.text if block.kind is Kind.SUMMARY else f"{speaker}: {block.text}"
