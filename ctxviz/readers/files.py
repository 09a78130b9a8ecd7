"""A log file as a reader sees it: JSON records, its neighbours, and a place for warnings."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Any, Protocol, TypeVar

import msgspec
from msgspec import UNSET

from ctxviz.dialects.decoding import parse_json, reshape
from ctxviz.model import LogError
from ctxviz.readers.inputs.content import Content
from ctxviz.readers.inputs.framing import Bookmark, Piece, TooLong, pieces
from ctxviz.readers.inputs.limits import MAX_WARNINGS

DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError, OverflowError)
"""What a reader raises when a record does not have the shape that its format promises."""
MISSHAPEN = "not in the expected shape, skipped"

Fact = TypeVar("Fact")


class ReadAgain(Exception):
    """A reader cannot go on from where it stopped, because new records change what earlier ones meant."""


@dataclass
class Trail:
    """What one reader has looked at, and so what its session depends on."""

    files: dict["LogFile", bool] = field(default_factory=dict)
    """The files that it read, in order, and whether another reader had used each before."""
    searches: dict[tuple[PurePosixPath, str], None] = field(default_factory=dict)
    """The directories and patterns that it searched."""


class Folder(Protocol):
    """Where a file's neighbours are: a directory, an archive or a batch of uploads."""

    trail: Trail
    """Of the reader that is at work."""

    def glob(self, directory: PurePosixPath, pattern: str) -> list["LogFile"]: ...


@dataclass(eq=False)
class LogFile:
    path: PurePosixPath
    """Its name within its folder, without any .gz or .zst."""
    content: Content
    folder: Folder
    is_requested: bool = True
    """False for a neighbour that the user did not name, directly or through its folder."""
    real_path: str = ""
    """On disk, where it is once links are followed."""
    line: int = 0
    """Where the latest record starts."""
    is_used: bool = False
    """Set once a reader has read it, so that it does not become a session of its own too."""
    is_stored: bool = False
    """A store may hold its only copy, so signs of a misread give a warning, not a refusal."""
    has_bad_bytes: bool = False
    """Some of what was read is not UTF-8."""
    is_array: bool = False
    """Its records are the items of a JSON array, in a format that normally has one on each line."""
    warnings: list[str] = field(default_factory=list)
    n_more_warnings: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped_line: int = 0
    failure: LogError | None = None
    """Why it could not be read to its end."""
    document: Piece | None = field(default=None, repr=False)
    """Set if the file is one JSON value, which `peek` has kept so that `records` need not parse it again."""
    _value: Any = field(default=None, repr=False)
    _facts: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def identity(self) -> object:
        """Equal for all the names that links give one file."""
        return self.real_path or self

    def open(self) -> IO[bytes]:
        return self.content.open()

    def beside(self, pattern: str) -> list["LogFile"]:
        """Other files that match a glob from this file's directory, by name."""
        return [file for file in self.folder.glob(self.path.parent, pattern) if file is not self]

    def warn(self, message: str) -> None:
        warning = f"line {self.line}: {message}"
        if warning in self.warnings:
            return
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(warning)
        else:
            self.n_more_warnings += 1

    def skip(self, record_type: object) -> None:
        """Count a record of a type that the reader does not know."""
        if not self.skipped:
            self.first_skipped_line = self.line
        self.skipped[str(record_type)[:40]] += 1

    def records(self, shape: Any = Any, bookmark: Bookmark | None = None) -> Iterator[Any]:
        """Each line of a JSON Lines file, or the one value of a JSON document, decoded as `shape`.

        A damaged line costs that line alone. Decoding skips the fields that a Struct shape omits.
        With a bookmark, only the records after it are given, and it moves to the end.
        """
        self._use(is_continued=bool(bookmark and bookmark.offset))
        if bookmark and bookmark.offset:
            if bookmark.offset == self.content.size:
                return
            if not bookmark.line:
                raise ReadAgain
        if bookmark and isinstance(self._value, dict):
            self.forget()  # It may be the first line of many.
        yield from self._shaped(msgspec.json.Decoder(shape), bookmark)
        if bookmark:
            bookmark.offset = self.content.size

    def each(
        self, handle: Callable[[Any], object], shape: Any = Any, bookmark: Bookmark | None = None
    ) -> None:
        """Pass every record to `handle`. One that makes it fail costs that record alone."""
        for record in self.records(shape, bookmark):
            try:
                handle(record)
            except DAMAGE:
                self.warn(MISSHAPEN)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Let a malformed record, or a malformed part of a document, cost only itself."""
        try:
            yield
        except DAMAGE:
            self.warn(MISSHAPEN)

    def peek(self, limit: int) -> Iterator[Any]:
        """The first records, without claiming the file. A document is kept, so it is parsed only once."""
        if self.document:
            yield self._value
            return
        with closing(self._values(msgspec.json.Decoder(), peek=limit)) as values:
            yield from values

    def first_record(self) -> Any:
        """A look at a neighbour that may belong to another session. None if it has no readable start."""
        return next(iter(list(self.peek(1))), None)

    def glance(self, find: Callable[[Any], Fact]) -> Fact:
        """`find(first_record())`, remembered so that a followed folder's files are not opened again."""
        if find not in self._facts:
            self._facts[find] = find(self.first_record())
        fact: Fact = self._facts[find]
        return fact

    def forget(self) -> None:
        """Free what `peek` kept."""
        self.document = self._value = None

    def grow(self, size: int) -> None:
        """Lines were appended."""
        if not self.content.size:
            self._facts.clear()
        self.content.size, self.failure = size, None

    def _use(self, *, is_continued: bool) -> None:
        if self not in self.folder.trail.files:
            self.folder.trail.files[self] = self.is_used
            if not is_continued:
                self.warnings, self.n_more_warnings, self.skipped = [], 0, Counter()
        self.is_used = True

    def _shaped(self, decoder: "msgspec.json.Decoder[Any]", bookmark: Bookmark | None) -> Iterator[Any]:
        if not self.is_array and not self.document:
            yield from self._values(decoder, bookmark)
            return
        values = [self._value] if self.document else self._values(msgspec.json.Decoder(), bookmark)
        self.line = self.document.line if self.document else 0
        if self.document and self.has_bad_bytes:
            self._warn_of_encoding()
        self.forget()
        for value in values:
            for record in value if self.is_array and isinstance(value, list) else [value]:
                try:
                    shaped = reshape(record, decoder)
                except ValueError as error:
                    self.warn(f"{error}, skipped")
                else:
                    yield shaped

    def _values(
        self, decoder: "msgspec.json.Decoder[Any]", bookmark: Bookmark | None = None, peek: int | None = None
    ) -> Generator[Any, None, None]:
        try:
            with self.content.open(bookmark.offset if bookmark else 0) as stream:
                for value in _in_place(self.content.data, decoder):
                    self.line = 1
                    yield self._kept(value) if peek else value
                    return
                for piece in islice(pieces(stream, self.content.longest_record, decoder, bookmark), peek):
                    self.line, value = piece.line, piece.value
                    try:
                        if value is UNSET:
                            value = parse_json(piece.text, decoder, self._warn_of_encoding)
                    except ValueError as error:
                        self._warn_of(error, piece)
                    else:
                        yield self._kept(value) if peek and piece.is_whole_file else value
        except TooLong as error:
            self.failure = self.content.too_long(f"line {error.line}: one record")
        except LogError as error:
            self.failure = error

    def _kept(self, document: Any) -> Any:
        self.document, self._value = Piece(self.line, b""), document
        return document

    def _warn_of_encoding(self) -> None:
        self.has_bad_bytes = True
        self.warn("not UTF-8, so some characters were replaced")

    def _warn_of(self, error: ValueError, piece: Piece) -> None:
        if not isinstance(error, json.JSONDecodeError):
            self.warn(f"{error}, skipped")
            return
        # In some encodings a character may end in a backslash, which breaks the JSON.
        self.has_bad_bytes |= "\ufffd" in error.doc
        self.line += min(error.lineno - 1, piece.text.count(b"\n", 0, -1))
        runs_out = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = error.msg.removesuffix(" at")
        self.warn(
            "cut off, skipped" if runs_out else f"not valid JSON ({cause}, column {error.colno}), skipped"
        )


def _in_place(data: bytes | None, decoder: "msgspec.json.Decoder[Any]") -> list[Any]:
    """The one value of an upload, parsed with no copy of its bytes. JSON Lines fail after one line."""
    with suppress(ValueError, RecursionError):
        return [decoder.decode(data)] if data else []
    return []


class Origins:
    """For a reader that gathers records before it handles them, so that a warning names the right line."""

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._places: dict[int, tuple[LogFile, int]] = {}

    def note(self, file: LogFile, records: Iterable[object]) -> None:
        """They are, or are parts of, that file's latest record."""
        self._places |= dict.fromkeys(map(id, records), (file, file.line))

    def read(self, file: LogFile) -> list[Any]:
        """All its records. Those that are arrays have their items noted."""
        records = []
        for record in file.records():
            self.note(file, record if isinstance(record, list) else [record])
            records.append(record)
        return records

    def file_at(self, record: object) -> LogFile:
        """Its file, set back to its line."""
        file, line = self._places.get(id(record), (self._file, self._file.line))
        file.line = line
        return file
