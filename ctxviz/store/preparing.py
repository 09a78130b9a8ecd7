"""From a log to all that the store derives from it. This needs no database, so any process can do it."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ctxviz.model import CtxvizError, LogError, Session
from ctxviz.model.index import content_marks
from ctxviz.readers import SourceFile
from ctxviz.readers.loading import Progress, Scan
from ctxviz.store.figures import Figures, count_findings, figures_of
from ctxviz.store.fingerprints import fingerprint
from ctxviz.store.packing import PackedLog, pack, pack_record, unpack, unpack_record
from ctxviz.store.scrubbing import Scrubber
from ctxviz.store.ties import Ties, ties_of
from ctxviz.store.watched_disk import WatchedDisk
from ctxviz.store.watching import UNSETTLED, Look


class Prepared(NamedTuple):
    log: PackedLog
    figures: Figures
    ties: Ties
    record: bytes
    fingerprint: str
    """That of the process that made the figures and the record, which may be on another machine."""


def prepare(
    session: Session, sources: Sequence[SourceFile], model: str | None, held: Container[str]
) -> Prepared | PackedLog:
    """A log whose digest is among those `held` is stored already, so it is only packed.

    The packed copy is parsed, since nothing says that the session still matches its files.
    """
    scrubber = Scrubber(session)
    log = pack(session, sources, scrubber, model)
    return log if log.digest in held else _from_packed_copy(session, log, scrubber)


def prepare_units(
    units: list[list[Path]], model: str | None, held: Container[str], progress: Progress | None = None
) -> list[tuple[list[Prepared | PackedLog | CtxvizError], set[Look]]]:
    """For each unit, what it gave, and what on the disk that depends on."""
    disk, results = WatchedDisk(), []
    for unit in units:
        disk.looks = set()
        results.append((prepare_paths(unit, model, held, progress, disk), disk.looks))
    return results


def prepare_paths(
    paths: list[Path],
    model: str | None,
    held: Container[str],
    progress: Progress | None = None,
    disk: WatchedDisk | None = None,
) -> list[Prepared | PackedLog | CtxvizError]:
    """As `prepare`, but a log is parsed again only if its packed copy differs from what was parsed."""
    disk = disk or WatchedDisk()
    requests = [disk.request(path) for path in paths]
    loaded = Scan(requests, model, progress).run()
    outcomes: list[Prepared | PackedLog | CtxvizError] = [*loaded.refused]
    packed = []
    for session in loaded.sessions:
        scrubber = Scrubber(session)
        try:
            packed.append((session, pack(session, loaded.sources[session], scrubber, model), scrubber))
        except Exception as error:
            outcomes.append(refusal(session.name, error))
    used = [file for file in chain(disk.take_found(), *(each.files for each in requests)) if file.is_used]
    changed = {file.path.name for file in used if disk.has_changed(file)}
    if any(file.failure for file in used):
        disk.looks.add(UNSETTLED)
    # The packed copy lacks a file that could not be read to its end, and the cut in an archive.
    is_damaged = any(file.failure or file.content.is_cut_off for file in used)
    for session, log, scrubber in packed:
        names = [PurePosixPath(name).name for name in session.files]
        try:
            if log.digest in held:
                outcomes.append(log)
            elif scrubber.n_removed or not changed.isdisjoint(names) or (is_damaged and session.warnings):
                outcomes.append(_from_packed_copy(session, log, scrubber))
            else:
                outcomes.append(derive(log, replace(session, name=log.name)))
        except Exception as error:
            outcomes.append(refusal(session.name, error))
    return outcomes


def derive(log: PackedLog, session: Session | None = None) -> Prepared:
    """`session` is the log parsed, if that is at hand. The assumed model is kept only if a call needs it."""
    session = session or unpack(log)
    log = log._replace(assumed_model=session.assumed_model)
    return Prepared(
        log, figures_of(session, log.digest), ties_of(log, session), pack_record(session), fingerprint()
    )


def derive_or_refuse(log: PackedLog) -> Prepared | CtxvizError:
    try:
        return derive(log)
    except Exception as error:
        return refusal(log.name, error)


def findings_in(record: bytes) -> tuple[int, int] | None:
    """As `count_findings`. None if the record is damaged, or defeats the analysis."""
    with suppress(Exception):
        if session := unpack_record(record):
            return count_findings(session)
    return None


def _from_packed_copy(session: Session, log: PackedLog, scrubber: Scrubber) -> Prepared:
    copy = unpack(log)
    if scrubber.n_removed and not set(chain(*content_marks(session))) <= set(chain(*content_marks(copy))):
        raise LogError(
            f"{session.name}: not stored, since it reads differently with only the fields that may be kept. "
            "If it is still being written, try again"
        )
    return derive(log, copy)


def refusal(name: str, error: Exception) -> CtxvizError:
    """One log that defeats the analysis must not stop thousands of others."""
    if isinstance(error, CtxvizError):
        return error.with_traceback(None)
    return LogError(f"{name}: could not be summarised ({type(error).__name__}: {error})")
