"""Where log files come from: paths, uploads, zips and databases. No archive is unpacked to disk."""

import os
import re
import stat
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import filter as matching
from functools import partial
from io import BytesIO, FileIO
from pathlib import Path, PurePosixPath

from ctxviz.model import LogError
from ctxviz.readers.files import LogFile, Trail
from ctxviz.readers.inputs.content import UNREADABLE, Content, unreadable, zipfile
from ctxviz.readers.inputs.databases import (
    exported,
    has_write_ahead_log,
    holds_sessions,
    is_database,
    with_newest_rows,
)
from ctxviz.readers.inputs.limits import MAX_ARCHIVE_DEPTH, MAX_PATH_BYTES, Allowance, longest_record

_CLUTTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", "node_modules", "__pycache__"}
_PACKED_SUFFIX = re.compile(r"(?<=[^.])\.(gz|zstd?)$", re.IGNORECASE)
_INSPECT_SUFFIX = ".eval"
_PLAIN_START = re.compile(r"[\w-]*", re.ASCII)
"""The start of a pattern or a name, which no wildcard, unpacking or numbering of a file can change."""
_TOP = PurePosixPath()
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_clutter(name: str) -> bool:
    return name in _CLUTTER or name.startswith("._")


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


def _stem(file: LogFile) -> str:
    return file.path.name.partition(".")[0]


def _mentions(file: LogFile, text: str) -> bool:
    try:
        with file.open() as stream:
            return text.encode() in stream.read(1 << 20)
    except LogError:
        return False


@dataclass
class Request:
    """The files behind one thing that the user named."""

    label: str
    files: list[LogFile] = field(default_factory=list)
    errors: list[LogError] = field(default_factory=list)
    is_container: bool = False
    """A folder or an archive, where files that are not logs are normal."""


class Disk(Tree):
    """Directories are listed once, when they are first looked into."""

    def __init__(self) -> None:
        super().__init__()
        self._errors: dict[PurePosixPath, LogError] = {}
        self._by_stored_name: dict[PurePosixPath, LogFile] = {}
        self._stored_names: dict[LogFile, str] = {}

    def request(self, path: Path) -> Request:
        request = Request(_printable(str(path)))
        try:
            for file, stored in self._named(path, request):
                file.is_requested = True
                file.content.label = _printable(str(stored))
                self._include(file, stored, request)
        except LogError as error:
            return Request(request.label, errors=[error])
        return request

    def walk(self, top: Path) -> list[tuple[LogFile, Path]]:
        """Each file under a path, with the path that it is stored at. Archives are not opened."""
        return list(self._named(top, Request(_printable(str(top)))))

    @property
    def unlisted(self) -> list[Path]:
        """The folders that could not be looked into."""
        return [Path(directory) for directory in self._errors]

    def listing(self, directory: PurePosixPath, pattern: str = "*") -> Listing:
        if directory not in self._listings:
            self._listings[directory] = Listing()
            try:
                self._listings[directory].unseen = list(os.scandir(directory))
            except OSError as error:
                self._errors[directory] = unreadable(_printable(str(directory)), error)
        listing, start = self._listings[directory], _PLAIN_START.findall(pattern)[0]
        if wanted := {entry.name: entry for entry in listing.unseen if entry.name.startswith(start)}:
            listing.unseen = [entry for entry in listing.unseen if entry.name not in wanted]
            real_folder = os.path.realpath(directory)
            for name in sorted(wanted):
                with suppress(OSError):
                    if not is_clutter(name):
                        self._enter(wanted[name], directory, real_folder)
        return listing

    def _include(self, file: LogFile, stored: Path, request: Request) -> None:
        _include(file, stored, request, MAX_PATH_BYTES)

    def _enter(self, entry: os.DirEntry[str], directory: PurePosixPath, real_folder: str) -> None:
        path = directory / entry.name
        real = os.path.realpath(path) if entry.is_symlink() else f"{real_folder}{os.sep}{entry.name}"
        if entry.is_symlink() and not os.path.exists(real):  # noqa: PTH110 (Path.exists may raise)
            # A broken link is listed, so that opening it reports the fault.
            self._add(path, 0, real)
        elif entry.is_file():
            self._add(path, entry.stat().st_size, real)
        # A link to a folder above it is a loop.
        elif entry.is_dir() and not Path(real_folder).is_relative_to(real):
            self._listings[directory].folders.add(entry.name)

    def _add(self, path: PurePosixPath, size: int, real_path: str) -> LogFile:
        label, listing = _printable(str(path)), self._listings[path.parent]
        content = Content(label, partial(FileIO, path), size, Allowance(label, MAX_PATH_BYTES))
        name = listing.free_name(_printable(path.name))
        file = LogFile(path.parent / name, content, self, is_requested=False, real_path=real_path)
        listing.files[name] = self._by_stored_name[path] = file
        self._stored_names[file] = path.name
        return file

    def _named(self, path: Path, request: Request) -> Iterator[tuple[LogFile, Path]]:
        try:
            status = path.stat()
        except (FileNotFoundError, ValueError):
            raise LogError(f"{request.label}: no such file or folder") from None
        except OSError as error:
            raise unreadable(request.label, error) from None
        if stat.S_ISDIR(status.st_mode):
            request.is_container = True
            yield from self._walk(path, request)
        elif stat.S_ISREG(status.st_mode):
            place = PurePosixPath(path.parent.resolve().as_posix(), path.name)
            self.listing(place.parent, place.name)
            yield (
                self._by_stored_name.get(place) or self._add(place, status.st_size, str(path.resolve())),
                path,
            )
        else:
            raise LogError(f"{request.label}: a pipe or a device; save the log to a file first")

    def _walk(self, top: Path, request: Request) -> list[tuple[LogFile, Path]]:
        """Each file once, under its own name where a link gives it another."""
        found: dict[object, tuple[LogFile, Path]] = {}
        seen: set[Path] = set()
        allowance = Allowance(request.label, MAX_PATH_BYTES)
        waiting = deque([(PurePosixPath(top.resolve().as_posix()), top)])
        while waiting:
            directory, named = waiting.pop()
            if (real := Path(directory).resolve()) in seen:
                continue
            seen.add(real)
            listing = self.listing(directory)
            allowance.take(0, len(listing.files) + len(listing.folders))
            if directory in self._errors:
                request.errors.append(self._errors[directory])
            for file in sorted(listing.files.values(), key=self._stored_names.__getitem__):
                name = self._stored_names[file]
                if file.identity not in found or file.real_path == str(real / name):
                    found[file.identity] = file, named / name
            for name in sorted(listing.folders, reverse=True):
                # Links wait until the folders that they may lead to have been seen.
                put = waiting.appendleft if (real / name).is_symlink() else waiting.append
                put((directory / name, named / name))
        return list(found.values())


def upload_requests(files: Iterable[tuple[str, bytes]], limit: int) -> list[Request]:
    batch, requests = Picked(), []
    uploads = dict.fromkeys((_printable(name), data) for name, data in files)
    wanted = {f"{name}-wal" for name, data in uploads if is_database(name) and has_write_ahead_log(data)}
    write_ahead_logs = {name: data for name, data in uploads if name in wanted}
    for name, data in uploads:
        if name in wanted:
            continue
        request = Request(name)
        if f"{name}-wal" in wanted:
            data = _whole_database(data, write_ahead_logs.get(f"{name}-wal"), request, limit)
        content = Content(name, partial(BytesIO, data), len(data), Allowance(name, limit))
        content.data = data
        _include(batch.add(name, content), data, request, limit)
        requests.append(request)
    return requests


def is_container(file: LogFile, stored: Path | bytes) -> bool:
    """Whether it is a zip, or a known agent's database. Raises LogError for a damaged database."""
    label = file.content.label
    return is_zip(label) or (is_database(label) and holds_sessions(stored, file.content))


def _whole_database(data: bytes, write_ahead_log: bytes | None, request: Request, limit: int) -> bytes:
    """With the rows of its write-ahead log, or else as it is and with an error that says what it may lack."""
    label = f"{request.label}-wal"
    try:
        if write_ahead_log is None:
            raise LogError(
                f"{label}: not uploaded. If this file exists, upload it together with its database, "
                "whose newest rows it holds"
            )
        Allowance(label, limit).take(len(write_ahead_log), verb="is")
        return with_newest_rows(request.label, data, write_ahead_log)
    except LogError as error:
        request.errors.append(error)
        return data


def _include(file: LogFile, stored: Path | bytes, request: Request, limit: int) -> None:
    label = file.content.label
    try:
        if not is_container(file, stored):
            request.files.append(file)
            return
        request.is_container = True
        Allowance(label, limit).take(file.content.size, verb="is")
        if is_zip(label):
            archive = stored if isinstance(stored, Path) else BytesIO(stored)
            request.files += list(_members(archive, file.content, Allowance(label, limit), request.errors))
        else:
            request.files += list(_sessions_in(stored, Allowance(label, limit)))
    except LogError as error:
        request.errors.append(error)


def _sessions_in(database: Path | bytes, allowance: Allowance) -> Iterator[LogFile]:
    tree = Tree()
    for session, packed in exported(database, allowance):
        name = f"{session}.jsonl"
        label = f"{allowance.label}/{name}"
        content = Content(label, partial(BytesIO, packed), len(packed), Allowance(label, allowance.limit))
        content.longest_record = allowance.limit
        yield tree.add(name, content)


def _members(
    stored: Path | BytesIO, whole: Content, allowance: Allowance, errors: list[LogError], depth: int = 1
) -> Iterator[LogFile]:
    label = whole.label
    try:
        archive = zipfile.ZipFile(stored)
    except (*UNREADABLE, ValueError) as error:
        raise unreadable(label, error) from None
    members = [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.filename.endswith("/") and not any(map(is_clutter, member.filename.split("/")))
    ]
    if label.lower().endswith(_INSPECT_SUFFIX):
        # The other members sum up the samples. A sample that was run again is in there twice.
        latest = {member.filename: member for member in members}
        members = [member for name, member in latest.items() if name.startswith("samples/")]
    if any(member.flag_bits & 1 for member in members):
        raise LogError(f"{label}: an encrypted zip; unpack it first")
    # A member is never read past the size that it declares.
    allowance.take(sum(member.file_size for member in members), len(members))
    tree = Picked()
    for member in members:
        name = _printable(member.filename)
        content = Content(f"{label}/{name}", partial(archive.open, member), member.file_size, allowance)
        content.longest_record = min(longest_record(member.compress_size), whole.longest_record)
        if not is_zip(name):
            yield tree.add(name, content)
        elif depth == MAX_ARCHIVE_DEPTH:
            raise LogError(f"{allowance.label}: holds zips nested more than {MAX_ARCHIVE_DEPTH} deep")
        else:
            yield from _inner_members(content, allowance, errors, depth + 1)


def _inner_members(
    content: Content, allowance: Allowance, errors: list[LogError], depth: int
) -> list[LogFile]:
    """A damaged zip inside another costs only itself. It is held in memory, since reading a zip seeks."""
    try:
        if content.size > content.longest_record:
            raise content.too_long("this inner zip")
        with content.open() as stream:
            return list(
                _members(BytesIO(stream.read(content.longest_record)), content, allowance, errors, depth)
            )
    except LogError as error:
        if allowance.is_spent:
            raise
        errors.append(error)
        return []


def is_zip(name: str) -> bool:
    return name.lower().endswith((".zip", _INSPECT_SUFFIX))


def _printable(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="replace").decode()
