"""A log that its agent is still writing."""

import threading
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ctxviz.dialects.decoding import dig
from ctxviz.model import Session
from ctxviz.readers.files import LogFile
from ctxviz.readers.formats.claude_code.transcript import BOOKKEEPING
from ctxviz.readers.inputs.tails import FollowedDisk, stamp_of
from ctxviz.readers.loading import Scan, load
from ctxviz.readers.merging import Merger
from ctxviz.readers.reading import Reading, capped

_MOST_NOTES = 50


class Follower:
    """The session in a file or folder, as it grows. Raises LogError if there is none yet.

    With `may_wait` it raises nothing, and `session` has no threads until there is one.

    `model` fills in calls that name none. Of Claude Code's, Codex's and ctxviz's own logs, only appended
    lines are parsed; any other log is read again when it changes. A change gives a new `session`, which
    shares what did not change with the earlier one.
    """

    def __init__(
        self, path: str | PathLike[str], model: str | None = None, *, may_wait: bool = False
    ) -> None:
        self.path = Path(path)
        self._model = model
        self._lock = threading.Lock()
        self._stamp = stamp_of(self.path)
        self.problem = ""
        """Why the files hold no session now. Empty if they hold one."""
        self.has_not_begun = False
        """Whether that is only because the agent has yet to write its first call."""
        self._start_over()
        self.session: Session = self._read() or (Session(()) if may_wait else load(path, model=model))

    @property
    def has_half_line(self) -> bool:
        """Whether a last line is left out, since its writer has not finished it."""
        with self._lock:
            return self._disk.has_half_line

    def poll(self) -> bool:
        """Whether `session` changed. It stays as it was while the files hold no readable session."""
        with self._lock:
            # A path that is missing for a moment has no file or folder for the disk to watch.
            before, self._stamp = self._stamp, stamp_of(self.path)
            try:
                session = self._read() if self._disk.refresh() or self._stamp != before else None
            except BaseException:
                # An interrupted reader has taken some of the new records and not others.
                self._start_over()
                self._stamp = None
                raise
            self.session = session or self.session
            return session is not None

    def _start_over(self) -> None:
        self._disk = FollowedDisk()
        self._readings: dict[LogFile, Reading] = {}
        self._merger = Merger()
        self._shown: object = None

    def _read(self) -> Session | None:
        scan = Scan([self._disk.request(self.path)], self._model, None, self._readings)
        loaded = scan.run(is_rearranged=self._disk.is_rearranged)
        refusals = capped([str(error) for error in loaded.refused])
        self.problem = "" if loaded.sessions else next(iter(refusals), f"{self.path}: no model call in it")
        readings = self._readings.values()
        self.has_not_begun = bool(self.problem and readings) and all(map(_has_not_begun, readings))
        shown = [reading.session for reading in readings if reading.session], refusals
        if not loaded.sessions or shown == self._shown:
            return None
        self._shown = shown
        session = self._merger.merge(loaded.sessions, self.path.resolve().name)
        return replace(session, warnings=session.warnings + refusals)


def _has_not_begun(reading: Reading) -> bool:
    file = reading.file
    if reading.session:
        return not reading.session.warnings
    if not file.content.size:
        return file.path.suffix == ".jsonl" or bool((stamp := stamp_of(file.path)) and not stamp.size)
    # Claude Code starts a log with notes of its own, which do not yet show its format.
    kinds = [dig(record, "type") for record in file.peek(_MOST_NOTES)]
    file.forget()
    return 0 < len(kinds) < _MOST_NOTES and all(str(kind) in BOOKKEEPING for kind in kinds)
