"""Files by folder, so that a reader can find a log's neighbours wherever they came from."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import filter as matching
from pathlib import PurePosixPath

from ctxviz.model import LogError
from ctxviz.readers.files import LogFile, Trail
from ctxviz.readers.inputs.content import Content

_CLUTTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", "node_modules", "__pycache__"}
_PACKED_SUFFIX = re.compile(r"(?<=[^.])\.(gz|zstd?)$", re.IGNORECASE)
_TOP = PurePosixPath()
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Request:
    """The files behind one thing that the user named."""

    label: str
    files: list[LogFile] = field(default_factory=list)
    errors: list[LogError] = field(default_factory=list)
    is_container: bool = False
    """A folder or an archive, where files that are not logs are normal."""


@dataclass
class Listing:
    files: dict[str, LogFile] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    unseen: list[os.DirEntry[str]] = field(default_factory=list)
    """What else is in a folder on disk. Most readers want few of its entries, and it may have thousands."""

    def free_name(self, name: str) -> str:
        """The name without .gz or .zst, numbered if another file has it."""
        plain = PurePosixPath(_PACKED_SUFFIX.sub("", name))
        name, number = plain.name, 1
        while name in self.files:
            number += 1
            name = f"{plain.stem} ({number}){plain.suffix}"
        return name


class Tree:
    """The members of an archive, or a batch of uploads."""

    def __init__(self) -> None:
        self.trail = Trail()
        self._listings: dict[PurePosixPath, Listing] = defaultdict(Listing)

    def listing(self, directory: PurePosixPath, pattern: str = "*") -> Listing:
        """With at least the names that match the pattern."""
        return self._listings[directory]

    def add(self, name: str, content: Content) -> LogFile:
        """A name cannot lead out of the tree, so it is safe to keep."""
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")] or ["unnamed"]
        directory = _TOP
        for part in parts[:-1][-50:]:
            self._listings[directory].folders.add(part)
            directory /= part
        listing = self._listings[directory]
        name = listing.free_name(parts[-1])
        listing.files[name] = LogFile(directory / name, content, self)
        return listing.files[name]

    def glob(self, directory: PurePosixPath, pattern: str) -> list[LogFile]:
        if pattern.startswith("/"):
            return []
        self.trail.searches[directory, pattern] = None
        found = self._match(directory, PurePosixPath(pattern).parts)
        return sorted(set(found), key=lambda file: file.path)

    def _match(self, directory: PurePosixPath, parts: tuple[str, ...]) -> Iterator[LogFile]:
        if not parts:
            return
        part, rest = parts[0], parts[1:]
        listing = self.listing(directory, part)
        if rest:
            for name in matching(listing.folders, part):
                yield from self._match(directory / name, rest)
        elif part in listing.files:
            yield listing.files[part]
        else:
            yield from (listing.files[name] for name in matching(listing.files, part))


class Picked(Tree):
    """Files that were picked one by one, and so have lost their folders."""

    def glob(self, directory: PurePosixPath, pattern: str) -> list[LogFile]:
        found = super().glob(directory, pattern)
        folders, _, name = pattern.rpartition("/")
        if found or not folders:
            return found
        found = super().glob(directory, name)
        owner = _UUID.search(folders)
        if not owner:
            return found
        # The lost folder was named after a session, so only files that name it too can have been there.
        stems = {_stem(file) for file in found if _mentions(file, owner[0])}
        return [file for file in found if _stem(file) in stems]


def is_clutter(name: str) -> bool:
    return name in _CLUTTER or name.startswith("._")


def printable_name(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="replace").decode()


def _stem(file: LogFile) -> str:
    return file.path.name.partition(".")[0]


def _mentions(file: LogFile, text: str) -> bool:
    try:
        with file.open() as stream:
            return text.encode() in stream.read(1 << 20)
    except LogError:
        return False
