"""The files that commands write. One replaces only an earlier output of its kind, and only once whole."""

import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ctxviz.engine import Policy
from ctxviz.engine.policy import MAX_FILE_BYTES
from ctxviz.model import CtxvizError

_PAGE_OPENING = re.compile(
    rb'<!doctype html><html lang="en"><head>(?:<(?:meta|link) [^<>]*>)*<title>ctxviz: '
)


class OutputKind(NamedTuple):
    option: str
    noun: str
    recognises: Callable[[bytes], object]
    """Whether a file that opens with these bytes is of this kind."""


def _is_policy(data: bytes) -> bool:
    try:
        Policy.from_toml(data)
    except CtxvizError:
        return False
    # Every setting has a default, so any file with only a name would load too.
    return bool(tomllib.loads(data.decode("utf-8-sig")).keys() - {"name"})


PAGE = OutputKind("--html", "a page that ctxviz wrote", _PAGE_OPENING.match)
POLICY = OutputKind("--out", "a policy", _is_policy)


class Destination:
    """Made before the work, so that a refusal wastes no time."""

    def __init__(self, path: Path, kind: OutputKind, logs: Iterable[Path]) -> None:
        self.path, self._kind = path, kind
        self._file = Path(os.path.realpath(path))
        if path.is_dir() or not (self._is_stream or self._file.parent.is_dir()):
            raise CtxvizError(f"{path}: {kind.option} needs a file in a folder that exists")
        if path.is_file() and any(log.exists() and path.samefile(log) for log in logs):
            raise CtxvizError(f"{path}: {kind.option} would overwrite a log")
        self._check_contents()
        needed = [path] if self._is_stream else filter(Path.exists, (self._file.parent, self._file))
        if not all(os.access(each, os.W_OK) for each in needed):
            raise CtxvizError(f"{path}: {kind.option} has no permission to write there")

    @property
    def has_contents(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def write(self, text: str) -> None:
        if self._is_stream:
            self.path.write_text(text, encoding="utf-8")
            return
        try:
            with TemporaryDirectory(prefix=".ctxviz-", dir=self._file.parent) as folder:
                draft = Path(folder, self._file.name)
                draft.write_text(text, encoding="utf-8")
                # Again, since a search takes minutes.
                self._check_contents()
                if self._file.exists():
                    shutil.copymode(self._file, draft)
                draft.replace(self._file)
        except OSError as error:
            raise CtxvizError(f"{self.path}: {error.strerror}") from None

    @property
    def _is_stream(self) -> bool:
        """Such as /dev/stdout, which holds nothing to lose."""
        return self.path.is_fifo() or self.path.is_char_device()

    def _check_contents(self) -> None:
        if self._is_stream or not self.path.exists():
            return
        with self.path.open("rb") as file:
            opening = file.read(MAX_FILE_BYTES + 1)
        if opening and not self._kind.recognises(opening):
            raise CtxvizError(
                f"{self.path}: {self._kind.option} would overwrite a log or other file that is not "
                f"{self._kind.noun}; name another, or delete it first"
            )
