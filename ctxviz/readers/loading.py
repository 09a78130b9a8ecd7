"""From paths or uploads to sessions, with a refusal for each file that gave nothing."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from ctxviz.errors import gave_nothing
from ctxviz.model import LogError, Session
from ctxviz.readers.detection import JSON_SUFFIXES, NotALog, Unsupported, survey
from ctxviz.readers.files import LogFile
from ctxviz.readers.formats import FOLDER_FORMATS
from ctxviz.readers.inputs.limits import MAX_PATH_BYTES, MAX_UPLOAD_BYTES
from ctxviz.readers.inputs.sources import Disk, upload_requests
from ctxviz.readers.inputs.trees import Request
from ctxviz.readers.merging import merge
from ctxviz.readers.reading import Reading, capped
from ctxviz.tokens.encodings import unload_encodings

Progress = Callable[[float, str], object]
Ready = TypeVar("Ready", bound=Session | Callable[[], Session])
_LARGE_BYTES = 100_000_000
"""After reading this much, the analysis needs the tokenizer's memory, and loading it again adds little."""


class SourceFile(NamedTuple):
    name: str
    """Relative to the folder that holds all of its session's files, with / between folders, unpacked."""
    open: Callable[[], IO[bytes]]
    """Gives the unpacked bytes."""


@dataclass
class Loaded:
    sessions: list[Session] = field(default_factory=list)
    refused: list[LogError] = field(default_factory=list)
    """One error for each file that gave nothing."""
    sources: dict[Session, list[SourceFile]] = field(default_factory=dict, repr=False)
    """Each session's files, the main one first. `read_uploads` gives the same session from them."""
    passed_over: list[LogError] = field(default_factory=list)
    """For files in a folder that are named like logs, but are empty or hold no JSON records."""


def load(path: str | PathLike[str], *, model: str | None = None) -> Session:
    """The session in a file, folder, .zip, .gz or .zst. Several become one, with all their threads.

    `model` fills in calls that name none. Raises LogError if there is no session.
    """
    sessions, warnings = sessions_at(path, model)
    session = merge(sessions, Path(path).resolve().name)
    session.warnings.extend(warnings)
    return session


def load_all(path: str | PathLike[str], *, model: str | None = None) -> list[Session]:
    """Each session under a path. Files that gave nothing are among the first session's warnings."""
    sessions, warnings = sessions_at(path, model)
    sessions[0].warnings.extend(warnings)
    return sessions


def read_paths(
    paths: Iterable[str | PathLike[str]], *, model: str | None = None, progress: Progress | None = None
) -> Loaded:
    """Everything under the paths. A bad file is listed in `refused`, and never stops the rest.

    `progress(fraction, name)` is called as bytes are read, and with 1.0 at the end.
    """
    disk = Disk()
    return _read([disk.request(Path(path)) for path in paths], model, progress)


def read_uploads(
    files: Iterable[tuple[str, bytes]],
    *,
    model: str | None = None,
    progress: Progress | None = None,
    limit: int = MAX_UPLOAD_BYTES,
) -> Loaded:
    """As `read_paths`, for (name, bytes) pairs. Names may hold folders, but need not.

    To read again what was first opened by path, pass MAX_PATH_BYTES as the `limit`.
    """
    return _read(upload_requests(files, limit), model, progress)


def read_stored(files: Iterable[tuple[str, bytes]], model: str | None) -> Loaded:
    """As `read_uploads`, for a store's copy, which opens even if such a log would now be refused."""
    requests = upload_requests(files, MAX_PATH_BYTES)
    for file in (file for request in requests for file in request.files):
        file.is_stored = True
        file.content.trust()
    return _read(requests, model, None)


def sources_of(
    given: Ready | str | PathLike[str] | Iterable[Ready | str | PathLike[str]],
) -> list[Ready | Path]:
    """Each once, with folders opened up so that their logs can be shared out. What is no path is kept."""
    sources: dict[Ready | Path, Ready | Path] = {}
    for one in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if not isinstance(one, str | PathLike):
            sources[one] = one
            continue
        logs, unreadable = survey(one) if Path(one).is_dir() else ([], [])
        for path in logs + unreadable if logs else [Path(one)]:
            sources[path.resolve()] = path.absolute()
    return list(sources.values())


class Scan:
    """One pass over the files, which gives each to its reader unless another file's session has it.

    A follower passes the same `readings` to each of its scans, which keep them up to date.
    """

    def __init__(
        self,
        requests: list[Request],
        model: str | None,
        progress: Progress | None,
        readings: dict[LogFile, Reading] | None = None,
    ) -> None:
        self._requests = requests
        self._is_followed = readings is not None
        self._readings = {} if readings is None else readings
        self._is_rearranged = True
        self._model = model
        self._progress = progress
        self._by_identity: dict[object, LogFile] = {}
        for file in (file for request in requests for file in request.files):
            self._by_identity.setdefault(file.identity, file)
        self._files = list(self._by_identity.values())
        self._total = sum(file.content.size for file in self._files)
        self._done = 0
        self._shown = -1.0
        self._sessions: dict[LogFile, tuple[Session, list[LogFile]]] = {}
        self._claimed: set[LogFile] = set()
        self._errors: dict[LogFile, LogError] = {}

    def run(self, *, is_rearranged: bool = True) -> Loaded:
        """`is_rearranged` is False if the files have only grown since the last scan."""
        self._is_rearranged = is_rearranged
        for file in self._files if self._progress else []:
            file.content.on_read = self._advance
        self._read_files()
        for file in self._files:
            file.content.on_read = None
        if self._total > _LARGE_BYTES and not self._is_followed:
            unload_encodings()
        loaded = Loaded(refused=[error for request in self._requests for error in self._refusals(request)])
        loaded.passed_over = [
            error
            for file, error in self._errors.items()
            if type(error) is NotALog and file.path.suffix.lower() in JSON_SUFFIXES
            if file not in self._claimed and error not in loaded.refused
        ]
        for (session, files), name in zip(self._sessions.values(), self._names(), strict=True):
            sources = _sources(files)
            loaded.sessions.append(replace(session, name=name, files=[source.name for source in sources]))
            loaded.sources[loaded.sessions[-1]] = sources
        return loaded

    def _advance(self, count: int, label: str) -> None:
        self._done += count
        fraction = min(self._done / max(self._total, 1), 1.0)
        # A dashboard redraws for each report.
        if self._progress and fraction - self._shown >= 0.01:
            self._shown = fraction
            self._progress(fraction, label)

    def _read_files(self) -> None:
        earlier = self._readings.copy()
        self._readings.clear()
        for file in (file for reading in earlier.values() for file in reading.sizes):
            file.is_used = False
        parts = []
        for file in (file for file in self._files if file not in self._claimed):
            reading = earlier.get(file) or Reading(file, self._model, is_followed=self._is_followed)
            self._readings[file] = reading
            if reading.is_part():
                parts.append(reading)
                file.forget()
            else:
                self._take(reading)
        for reading in parts:
            if reading.file in self._claimed:
                reading.reset()
            else:
                self._take(reading)

    def _take(self, reading: Reading) -> None:
        file, before = reading.file, reading.sizes
        reading.update(is_rearranged=self._is_rearranged)
        self._is_rearranged |= before.keys() != reading.sizes.keys()
        if reading.error:
            self._errors[file] = reading.error
        if not reading.session:
            return
        others = {self._by_identity.get(other.identity, other) for other in reading.sizes} - {file}
        self._claimed |= others
        if reading.session.threads:
            # A file that was read alone first may turn out to belong here.
            for other in others:
                self._sessions.pop(other, None)
            self._sessions[file] = reading.session, list(reading.sizes)

    def _refusals(self, request: Request) -> list[LogError]:
        errors = [self._errors[f] for f in request.files if f in self._errors and f not in self._claimed]
        if not request.is_container:
            return request.errors + errors
        faults = request.errors + [error for error in errors if not isinstance(error, NotALog)]
        unsupported = [error.briefly() for error in errors if isinstance(error, Unsupported)]
        if faults or len(errors) < len(request.files):
            return faults + unsupported
        if len(errors) == 1:
            return errors
        found = f"none of its {len(errors):,} files is a log" if errors else "it holds no files"
        return [NotALog(f"{request.label}: {found}"), *unsupported]

    def _names(self) -> list[str]:
        """By the main file, with its folders where that alone is not distinct."""
        names = []
        for file, (session, files) in self._sessions.items():
            is_folder = session.format in FOLDER_FORMATS and len(files) > 1
            names.append(session.name or (is_folder and file.path.parent.name) or file.path.name)
        for depth in (2, 3, 0):
            counts = Counter(names)
            for place, file in enumerate(self._sessions):
                if counts[names[place]] > 1:
                    longer = "/".join(file.content.label.split("/")[-depth:])
                    names[place] = longer if depth else f"{place + 1}-{names[place]}"
        return names


def _sources(files: list[LogFile]) -> list[SourceFile]:
    top = posixpath.commonpath([str(file.path.parent) for file in files])
    return [
        SourceFile(str(file.path.relative_to(top)), file.content.open) for file in files if not file.failure
    ]


def _read(requests: list[Request], model: str | None, progress: Progress | None) -> Loaded:
    loaded = Scan(requests, model, progress).run()
    if progress and requests:
        progress(1.0, requests[-1].label)
    return loaded


def sessions_at(path: str | PathLike[str], model: str | None) -> tuple[list[Session], list[str]]:
    loaded = Scan([Disk().request(Path(path))], model, None).run()
    if loaded.sessions:
        return loaded.sessions, capped([str(error) for error in loaded.refused])
    raise gave_nothing(loaded.refused, f"{path}: no model call in it", "more files")
