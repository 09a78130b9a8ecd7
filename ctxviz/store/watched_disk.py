"""The disk as readers see it, with a note of all that their result depends on."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ctxviz.model import LogError
from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.sources import Disk
from ctxviz.readers.inputs.trees import Listing, Request
from ctxviz.store.watching import Look, Watcher

_WILDCARD = re.compile(r"[*?[]")


class WatchedDisk(Disk):
    """Notes each file's state before it is read, and where readers look for files."""

    def __init__(self) -> None:
        super().__init__()
        self.looks: set[Look] = set()
        self.watcher = Watcher()
        self._found: list[LogFile] = []
        self._pattern: tuple[str, ...] = ()
        """The parts of the path that is being searched for. Past its end, every name in a folder matters."""

    def request(self, path: Path) -> Request:
        self._aim_at(path)
        return super().request(path)

    def watch(self, path: Path) -> None:
        """Look at all that is under the path, and open nothing."""
        self._aim_at(path)
        with suppress(LogError):
            self.walk(path)

    def glob(self, directory: PurePosixPath, pattern: str) -> list[LogFile]:
        self._pattern = (directory / pattern).parts
        found = super().glob(directory, pattern)
        self._found += found
        return found

    def listing(self, directory: PurePosixPath, pattern: str = "*") -> Listing:
        wanted = "".join(self._pattern[len(directory.parts) :][:1])
        self.looks.add(self.watcher.look(str(directory), _WILDCARD.split(wanted)[0]))
        return super().listing(directory, pattern)

    def take_found(self) -> list[LogFile]:
        """The neighbours that readers have found since this was last asked."""
        found, self._found = self._found, []
        return found

    def has_changed(self, file: LogFile) -> bool:
        """Whether a running agent wrote to it since. A zip's member is not on disk, and has a checksum."""
        return bool(file.real_path) and self.watcher.has_changed(file.real_path)

    def _aim_at(self, path: Path) -> None:
        self.looks.add(self.watcher.look(str(path.parent), path.name))
        is_file = os.path.isfile(path)  # noqa: PTH113 (Path.is_file may raise)
        self._pattern = (*path.parent.resolve().parts, path.name) if is_file else ()
