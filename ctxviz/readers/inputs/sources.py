"""Where log files come from: paths and uploads."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO, FileIO
from pathlib import Path, PurePosixPath

from ctxviz.model import LogError
from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.containers import include
from ctxviz.readers.inputs.content import Content, unreadable
from ctxviz.readers.inputs.databases import (
    has_write_ahead_log,
    is_database,
    with_newest_rows,
)
from ctxviz.readers.inputs.limits import MAX_PATH_BYTES, Allowance
from ctxviz.readers.inputs.trees import Listing, Picked, Request, Tree, is_clutter, printable_name

_PLAIN_START = re.compile(r"[\w-]*", re.ASCII)
"""The start of a pattern or a name, which no wildcard, unpacking or numbering of a file can change."""


class Disk(Tree):
    """Directories are listed once, when they are first looked into."""

    def __init__(self) -> None:
        super().__init__()
        self._errors: dict[PurePosixPath, LogError] = {}
        self._by_stored_name: dict[PurePosixPath, LogFile] = {}
        self._stored_names: dict[LogFile, str] = {}

    def request(self, path: Path) -> Request:
        request = Request(printable_name(str(path)))
        try:
            for file, stored in self._named(path, request):
                file.is_requested = True
                file.content.label = printable_name(str(stored))
                self._include(file, stored, request)
        except LogError as error:
            return Request(request.label, errors=[error])
        return request

    def walk(self, top: Path) -> list[tuple[LogFile, Path]]:
        """Each file under a path, with the path that it is stored at. Archives are not opened."""
        return list(self._named(top, Request(printable_name(str(top)))))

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
                self._errors[directory] = unreadable(printable_name(str(directory)), error)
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
        include(file, stored, request, MAX_PATH_BYTES)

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
        label, listing = printable_name(str(path)), self._listings[path.parent]
        content = Content(label, partial(FileIO, path), size, Allowance(label, MAX_PATH_BYTES))
        name = listing.free_name(printable_name(path.name))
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
    uploads = dict.fromkeys((printable_name(name), data) for name, data in files)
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
        include(batch.add(name, content), data, request, limit)
        requests.append(request)
    return requests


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
