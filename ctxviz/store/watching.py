"""Tells that files are as they were, without reading them."""

import os
import stat
import time
from bisect import bisect_left
from hashlib import blake2b
from typing import NamedTuple

_FINE_TICK, _COARSE_TICK = 50_000_000, 3_000_000_000
"""In nanoseconds, more than the step of a file system's times: with fractions of a second, and without."""

_State = tuple[int, ...]


class Look(NamedTuple):
    """What a folder held under the names that start so. That takes in `log.jsonl.gz` and `store.db-wal`."""

    folder: str
    start: str
    mark: str
    """Empty if a later change could go unseen."""


UNSETTLED = Look("", "", "")
"""Stands for a reading that may go otherwise next time, even of the same files."""


class Watcher:
    """Each folder is seen once, as it is when it is first looked into."""

    def __init__(self) -> None:
        self._folders: dict[str, list[tuple[str, str, _State, bool]]] = {}
        self._states: dict[str, _State] = {}
        self._looks: dict[tuple[str, str], Look] = {}

    def look(self, folder: str, start: str) -> Look:
        if (folder, start) not in self._looks:
            entries, folded = self._entries(folder), start.casefold()
            found = entries[bisect_left(entries, (folded,)) : bisect_left(entries, (folded + "\U0010ffff",))]
            mark = blake2b(ascii(found).encode(), digest_size=12).hexdigest()
            is_recent = any(is_recent for *_, is_recent in found)
            self._looks[folder, start] = Look(folder, start, "" if is_recent else mark)
        return self._looks[folder, start]

    def still_holds(self, look: Look) -> bool:
        return bool(look.mark) and self.look(look.folder, look.start) == look

    def has_changed(self, real_path: str) -> bool:
        """Since its folder was looked into."""
        return _state(real_path) != self._states.get(real_path)

    def _entries(self, folder: str) -> list[tuple[str, str, _State, bool]]:
        if folder not in self._folders:
            try:
                # SQLite's readers write to a database's -shm file.
                listed = [entry for entry in os.scandir(folder) if not entry.name.endswith("-shm")]
            except (OSError, ValueError):
                listed = []
            now, real_folder, entries = time.time_ns(), os.path.realpath(folder) if listed else "", []
            for entry in listed:
                real = os.path.realpath(entry) if entry.is_symlink() else f"{real_folder}{os.sep}{entry.name}"
                state = self._states.setdefault(real, _state(real))
                entries.append((entry.name.casefold(), real, state, _is_recent(state, now)))
            self._folders[folder] = sorted(entries)
        return self._folders[folder]


def _state(path: str) -> _State:
    """A program can set a file's time of writing, but not that of its last change. A folder has no times."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each file of a large folder is slow)
    except OSError:
        return ()
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_ino
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _is_recent(state: _State, now: int) -> bool:
    """A second write within one tick would leave the same times."""
    return any(abs(now - moment) < (_FINE_TICK if moment % 10**9 else _COARSE_TICK) for moment in state[2:])
