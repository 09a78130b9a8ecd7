"""Files that are still being written: how much of each may be read, and whether it grew or was replaced."""

import glob
import io
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.containers import is_zip
from ctxviz.readers.inputs.content import Content
from ctxviz.readers.inputs.databases import is_database
from ctxviz.readers.inputs.framing import ends_in_a_record
from ctxviz.readers.inputs.limits import MAX_PATH_BYTES, Allowance
from ctxviz.readers.inputs.sources import Disk
from ctxviz.readers.inputs.trees import Listing, Request

_SAMPLE_BYTES = 64
"""At each end of a file, compared to tell a rewrite from an append."""
_LONG_LINE_BYTES = 1 << 20
"""A longer line that is the whole file is taken for a JSON document, without parsing it."""


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class FollowedDisk(Disk):
    """Serves many scans. A file stays the same `LogFile` for as long as lines are only appended to it."""

    def __init__(self) -> None:
        super().__init__()
        self.is_rearranged = True
        """Whether the last refresh found files that came, went, were replaced or got their first bytes."""
        self._tails: dict[LogFile, _Tail] = {}
        self._names: dict[PurePosixPath, set[str]] = {}
        self._archives: dict[LogFile, Request] = {}

    @property
    def has_half_line(self) -> bool:
        return any(tail.has_half_line for tail in self._tails.values())

    def refresh(self) -> bool:
        """Look again at every file and folder that a scan has come across. Returns whether any changed."""
        stale = {folder for folder, names in self._names.items() if _names_in(folder) != names}
        has_grown = self.is_rearranged = False
        for file, tail in list(self._tails.items()):
            if not tail.refresh():
                stale.add(file.path.parent)
                del self._tails[file], self._stored_names[file], self._by_stored_name[tail.path]
                self._archives.pop(file, None)
            elif tail.size != file.content.size:
                self.is_rearranged |= not file.content.size
                has_grown = True
                file.grow(tail.size)
        for folder in stale:
            for known in (self._listings, self._names, self._errors):
                known.pop(folder, None)
        self.is_rearranged |= bool(stale)
        return has_grown or self.is_rearranged

    def listing(self, directory: PurePosixPath, pattern: str = "*") -> Listing:
        if directory not in self._names:
            self._names[directory] = _names_in(directory)
        return super().listing(directory, pattern)

    def glob(self, directory: PurePosixPath, pattern: str) -> list[LogFile]:
        found = super().glob(directory, pattern)
        for file in found:
            self._watch(file)
        return found

    def _include(self, file: LogFile, stored: Path, request: Request) -> None:
        self._watch(file)
        if is_database(stored.name):
            # New rows go to the write-ahead log, so that is watched too, and the database is read anew.
            self.glob(file.path.parent, f"{glob.escape(file.path.name)}-wal")
        if not is_zip(stored.name):
            super()._include(file, stored, request)
            return
        if file not in self._archives:
            self._archives[file] = Request(request.label)
            super()._include(file, stored, self._archives[file])
        request.is_container = True
        request.files += self._archives[file].files
        request.errors += self._archives[file].errors

    def _add(self, path: PurePosixPath, size: int, real_path: str) -> LogFile:
        """A folder that is listed again keeps the files that are being watched."""
        before, file = self._by_stored_name.get(path), super()._add(path, size, real_path)
        if before is None:
            return file
        if before in self._tails and (before.path, before.real_path) == (file.path, real_path):
            self._listings[path.parent].files[file.path.name] = self._by_stored_name[path] = before
            before, file = file, before
        del self._stored_names[before]
        self._tails.pop(before, None)
        return file

    def _watch(self, file: LogFile) -> None:
        if file not in self._tails:
            tail = self._tails[file] = _Tail(file.path.parent / self._stored_names[file])
            label = file.content.label
            file.content = Content(label, tail.open, tail.size, Allowance(label, MAX_PATH_BYTES))


def stamp_of(path: PurePosixPath | Path) -> Stamp | None:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)
    return None


class _Tail:
    """The end of one file, short of a last line that is only half written."""

    def __init__(self, path: PurePosixPath) -> None:
        self.path = path
        self.size = 0
        """How many bytes readers may see."""
        self._stamp = stamp_of(path)
        self._has_lines: bool | None = None
        """Whether it is JSON Lines. None until it has a whole line."""
        self._first = self._last = b""
        with suppress(OSError), io.FileIO(path) as file:
            self._advance(file)

    @property
    def has_half_line(self) -> bool:
        return self._stamp is not None and self.size < self._stamp.size

    def open(self) -> IO[bytes]:
        return _Truncated(io.FileIO(self.path), self.size)  # type: ignore[return-value]

    def refresh(self) -> bool:
        """Take in appended lines. False if the file has changed in any other way."""
        before, now = self._stamp, stamp_of(self.path)
        self._stamp = now
        if now == before:
            return True
        if not (before and now and now.inode == before.inode and now.size > before.size):
            return False
        size, first, last = self.size, self._first, self._last
        if size and not self._has_lines:
            return False
        with suppress(OSError), io.FileIO(self.path) as file:
            if (_read(file, 0, len(first)), _read(file, size - len(last), size)) != (first, last):
                return False
            self._advance(file)
            # A line that readers have seen must not become longer.
            is_line_open = 0 < size < self.size and not last.endswith(b"\n")
            return not is_line_open or _read(file, size, size + 2).startswith((b"\n", b"\r\n"))
        return False

    def _advance(self, file: io.FileIO) -> None:
        end = self._stamp.size if self._stamp else 0
        if self._has_lines is None:
            self._has_lines = _starts_with_a_record(file, end)
        self.size = end if self._has_lines is False else end - self._half_written(file, end)
        self._first = _read(file, 0, min(self.size, _SAMPLE_BYTES))
        self._last = _read(file, max(self.size - _SAMPLE_BYTES, 0), self.size)

    def _half_written(self, file: io.FileIO, end: int) -> int:
        """The length of the last line if its writer has not finished it, or else 0."""
        start, tail = end, b""
        while start > self.size and b"\n" not in tail:
            start = max(start - max(4 * len(tail), _SAMPLE_BYTES), self.size)
            tail = _read(file, start, end)
        line = tail.rpartition(b"\n")[2]
        if self._has_lines:
            return 0 if ends_in_a_record(line) else len(line)
        return len(line) if line.startswith(b"{") and not line.rstrip().endswith(b"}") else 0


class _Truncated(io.RawIOBase):
    """A file's first `size` bytes."""

    def __init__(self, file: io.FileIO, size: int) -> None:
        self._file, self._size = file, size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(memoryview(buffer)[: max(self._size - self._file.tell(), 0)]) or 0

    def close(self) -> None:
        self._file.close()
        super().close()


def _starts_with_a_record(file: io.FileIO, end: int) -> bool | None:
    """None if the first line is not whole yet."""
    stream = io.BufferedReader(_Truncated(io.FileIO(file.fileno(), closefd=False), end))
    stream.seek(0)
    line = next((line for line in stream if not line.isspace()), b"")
    if not line.endswith(b"\n"):
        return None
    if len(line) > _LONG_LINE_BYTES and stream.tell() == end:
        return False
    return b"\r" not in line.rstrip() and ends_in_a_record(line)


def _read(file: io.FileIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start) or b""


def _names_in(folder: PurePosixPath) -> set[str]:
    with suppress(OSError):
        return set(os.listdir(folder))  # noqa: PTH208
    return set()
