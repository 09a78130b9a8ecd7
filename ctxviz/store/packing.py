"""A log's files and its parsed record as the store keeps them, and the session back from either."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BufferedReader, BytesIO
from shutil import copyfileobj
from typing import NamedTuple, cast

from ctxviz.model import LogError, Session, batches
from ctxviz.readers import MAX_PATH_BYTES, SourceFile
from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.content import zstd
from ctxviz.readers.inputs.sources import upload_requests
from ctxviz.readers.loading import read_stored
from ctxviz.readers.merging import merge
from ctxviz.store.database import storable
from ctxviz.store.scrubbing import Scrubber

_GZIP_START = b"\x1f\x8b"
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.checksum_flag: 1,
    zstd.CompressionParameter.compression_level: 1,
}
_BATCH_BYTES = 1 << 20
_STEP = 1 << 16
_DAMAGED = (OSError, EOFError, zlib.error, zstd.ZstdError)
_WORD = re.compile(rb"[\w\x80-\xff]+")


class PackedFile(NamedTuple):
    name: str
    data: bytes
    """One zstd frame. Formats 1 to 3 wrote gzip, which takes five times as long."""

    def open(self) -> BufferedReader:
        stream = BytesIO(self.data)
        return cast(BufferedReader, (gzip if self.data.startswith(_GZIP_START) else zstd).open(stream))


class PackedLog(NamedTuple):
    name: str
    files: list[PackedFile]
    """The main one first."""
    digest: str
    """Of the content alone, so that a copy under another name has the same.

    Where cleaning made two stored logs equal, a colon and the id follow in the second one's.
    """
    assumed_model: str = ""

    @property
    def content_digest(self) -> str:
        return self.digest.partition(":")[0]


def pack(session: Session, sources: Sequence[SourceFile], scrubber: Scrubber, model: str | None) -> PackedLog:
    if not sources:
        raise LogError(f"{session.name}: no file to store")
    files, digests = [], []
    for source in sources:
        with source.open() as stream:
            data, digest = _compress(map(bytes, scrubber.scrub(stream)))
        files.append(PackedFile(storable(source.name, 4096), data))
        digests.append(digest)
    return PackedLog(storable(session.name), files, _joined(digests), storable(model or ""))


def unpack(log: PackedLog) -> Session:
    loaded = read_stored(log.files, log.assumed_model or None)
    if not loaded.sessions:
        cause = f" ({loaded.refused[0]})" if loaded.refused else ""
        raise LogError(f"{log.name}: its stored copy cannot be read{cause}")
    session = merge(loaded.sessions, log.name)
    return replace(session, name=log.name, warnings=[*session.warnings, *map(str, loaded.refused)])


def pack_record(session: Session) -> bytes:
    """The checksum lets `unpack_record` notice damage."""
    return zstd.compress(session.to_bytes(), options=_OPTIONS)


def unpack_record(record: bytes) -> Session | None:
    """None if it is empty or damaged."""
    data = BytesIO()
    try:
        # `zstd.decompress` would hold all of it twice, and take a third longer.
        with zstd.open(BytesIO(record)) as stream:
            copyfileobj(stream, data)
        return Session.from_bytes(data.getvalue())
    except (zstd.ZstdError, EOFError, ValueError):
        return None


def digest_of(files: Sequence[PackedFile]) -> str:
    digests = []
    for file in files:
        with file.open() as content:
            digests.append(hashlib.file_digest(content, "sha256").digest())
    return _joined(digests)


def is_intact(log: PackedLog) -> bool:
    """Whether its files still have the content that its digest was made from."""
    try:
        return digest_of(log.files) == log.content_digest
    except _DAMAGED:
        return False


def as_log_file(file: PackedFile) -> LogFile:
    opened = upload_requests([file], MAX_PATH_BYTES)[0].files[0]
    opened.is_stored = True
    opened.content.trust()
    return opened


def words_in(log: PackedLog) -> set[bytes]:
    """Every distinct word of its files. A damaged file gives those before the damage."""
    words: set[bytes] = set()
    for file in log.files:
        with suppress(*_DAMAGED), file.open() as lines:
            for line in lines:
                words.update(_WORD.findall(line))
    return words


def continues(longer: PackedLog, shorter: PackedLog) -> bool:
    """Whether every file of the shorter log is the start of its counterpart."""
    main, *parts = shorter.files
    by_name = {base_name(file): file for file in longer.files[1:]}
    return starts_with(longer.files[0], main) and all(
        base_name(part) in by_name and starts_with(by_name[base_name(part)], part) for part in parts
    )


def _joined(digests: list[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def base_name(file: PackedFile) -> str:
    """Without its folders, since an upload of the same file has none."""
    return file.name.rpartition("/")[2]


def _compress(parts: Iterable[bytes]) -> tuple[bytes, bytes]:
    compressor, digest, packed = zstd.ZstdCompressor(options=_OPTIONS), hashlib.sha256(), BytesIO()
    for part in map(b"".join, batches(parts, _BATCH_BYTES)):
        digest.update(part)
        packed.write(compressor.compress(part))
    packed.write(compressor.flush())
    return packed.getvalue(), digest.digest()


def starts_with(file: PackedFile, start: PackedFile) -> bool:
    try:
        with file.open() as whole, start.open() as beginning:
            while expected := beginning.read(_STEP):
                if whole.read(len(expected)) != expected:
                    return False
    except _DAMAGED:
        return False
    return True
