"""A file's bytes, unpacked as they are read."""

import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any

from ctxviz.model import LogError
from ctxviz.readers.inputs.limits import Allowance, longest_record

if sys.version_info >= (3, 14):
    import zipfile as zipfile

    from compression import zstd as zstd
else:
    from backports import zstd as zstd
    from backports.zstd import zipfile as zipfile  # It also unpacks zstd, which Inspect's logs use.

Opener = Callable[[], IO[bytes]]

UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    NotImplementedError,
)
"""What the system and the decompressors raise."""

_GZIP_START = b"\x1f\x8b"
_ZSTD_START = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
"""A frame of data, or the skippable frame that pzstd writes first."""
_BEST_RATIO = {"gzip": 1032, "zstd": 32_768}
_IMPLAUSIBLE_RATIO = 300
_SAMPLE_BYTES = 200_000_000


def unreadable(label: str, error: Exception) -> LogError:
    if isinstance(error, OSError) and error.strerror:
        return LogError(f"{label}: cannot be read ({error.strerror})")
    return LogError(f"{label}: a damaged or cut-off archive ({str(error)[:100] or 'it ends early'})")


class Content:
    """The bytes behind a name. Packing is known by the first bytes, as browsers unpack and keep the name."""

    def __init__(self, label: str, opener: Opener, size: int, allowance: Allowance) -> None:
        self.label = label
        """Its name in warnings and errors."""
        self.size = size
        """In bytes, before unpacking."""
        self.longest_record = longest_record(size)
        self.packing = ""
        """Either gzip, zstd or nothing, once it has been opened."""
        self.data: bytes | None = None
        """All of it, if it is in memory already."""
        self.on_read: Callable[[int, str], None] | None = None
        """Called with a number of newly read bytes and the label. Bytes that are read again don't count."""
        self.is_cut_off = False
        self._opener = opener
        self._allowance = allowance
        self._is_weighed = False
        self._furthest = 0

    def open(self, offset: int = 0) -> IO[bytes]:
        """The unpacked bytes. Opening and reading raise only LogError. `offset` is for unpacked files."""
        if self.size > self._allowance.limit:
            self._allowance.take(self.size, verb="is")
        if not self._is_weighed:
            self._weigh()
            self._is_weighed = True
        return io.BufferedReader(_Unpacking(self, offset), min(max(self.size, 1 << 12), 1 << 18))

    def trust(self) -> None:
        """The store packed this from a file that was within the limits, however small it has become."""
        self._is_weighed, self.longest_record = True, self._allowance.limit

    def open_stored(self) -> "io.BufferedReader":
        try:
            return io.BufferedReader(self._opener())  # type: ignore[arg-type]
        except (*UNREADABLE, ValueError) as error:
            raise unreadable(self.label, error) from None

    def too_long(self, what: str) -> LogError:
        return LogError(
            f"{self.label}: {what} unpacks to more than the limit of {self.longest_record / 1e6:,.0f} MB "
            "for a packed file of this size; if it is a real log, unpack it first"
        )

    def reach(self, position: int) -> None:
        if self.on_read and position > self._furthest:
            self.on_read(position - self._furthest, self.label)
            self._furthest = position

    def _weigh(self) -> None:
        """Refuse a file that unpacks past the limit, before any is kept. Gzip's size field cannot tell."""
        with _Unpacking(self, is_silent=True) as stream:
            could_pass = self.size * _BEST_RATIO.get(self.packing, 1) > self._allowance.limit
            if self.packing and (could_pass or self._allowance.n_files):
                self._count(stream)

    def _count(self, stream: "_Unpacking") -> None:
        """A file that packs far better than any log is refused by its start, which saves seconds."""
        unpacked = 0
        while chunk := stream.read(1 << 20):
            self._allowance.take(len(chunk))
            unpacked += len(chunk)
            ratio = unpacked / stream.stored_position()
            if (
                unpacked > _SAMPLE_BYTES
                and ratio > _IMPLAUSIBLE_RATIO
                and ratio * self.size > self._allowance.limit
            ):
                self._allowance.take(self._allowance.limit)


class _Unpacking(io.RawIOBase):
    def __init__(self, content: Content, offset: int = 0, *, is_silent: bool = False) -> None:
        self._content = content
        self._is_silent = is_silent
        self._open: list[io.BufferedIOBase] = []
        self._stored = content.open_stored()
        self._open.append(self._stored)
        try:
            if offset:
                self._stored.seek(offset)
                return
            start = self._stored.peek(4)
        except UNREADABLE as error:
            self.close()
            raise unreadable(content.label, error) from None
        if start.startswith(_GZIP_START):
            content.packing = "gzip"
            self._open.append(gzip.GzipFile(fileobj=self._stored))
        elif _ZSTD_START.match(start):
            content.packing = "zstd"
            self._open.append(zstd.ZstdFile(self._stored))

    def readable(self) -> bool:
        return True

    def stored_position(self) -> int:
        return self._stored.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            # One step at a time, so that what stands before a cut is handed over.
            count = self._open[-1].readinto1(buffer)
        except UNREADABLE as error:
            if not (self._content.packing and isinstance(error, EOFError)):
                raise unreadable(self._content.label, error) from None
            self._content.is_cut_off = True
            return 0
        if not self._is_silent:
            self._content.reach(self.stored_position())
        return count

    def close(self) -> None:
        while self._open:
            self._open.pop().close()
        super().close()
