"""Finding the files of an import, and sharing them out to workers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

from ctxviz.model import CtxvizError
from ctxviz.readers import survey
from ctxviz.readers.detection import CHEAP_BYTES, detect
from ctxviz.readers.formats import FOLDER_FORMATS
from ctxviz.readers.inputs.sources import Disk

_INLINE_BYTES = 8_000_000
_INLINE_BATCHES = 20
"""An import below both limits is done in this process, in about the time that starting workers takes."""
_BATCH_BYTES = 16_000_000
_BATCH_FILES = 250
_AHEAD = 32
"""The most tasks that are under way at once, since their results wait in memory."""

Task = TypeVar("Task")
Result = TypeVar("Result")


class Batch(NamedTuple):
    """Units that one worker reads, so that their folder is listed once."""

    units: list[list[Path]]
    size: int


def batches_of(units: list[list[Path]]) -> list[Batch]:
    most_files = min(len(units) // _AHEAD + 1, _BATCH_FILES)
    batches: list[Batch] = []
    for unit in units:
        some, size = [unit], sum(map(_size, unit))
        if batches and len(batches[-1].units) < most_files and batches[-1].size + size <= _BATCH_BYTES:
            last = batches.pop()
            some, size = last.units + some, last.size + size
        batches.append(Batch(some, size))
    return batches


def is_worth_sharing(batches: list[Batch]) -> bool:
    is_large = sum(batch.size for batch in batches) >= _INLINE_BYTES
    return len(batches) >= (2 if is_large else _INLINE_BATCHES)


def in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], executor: Executor | None
) -> Iterator[Result]:
    """Like `Executor.map`, but only a few tasks ahead of whoever takes the results."""
    if executor is None:
        yield from map(work, tasks)
        return
    waiting: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            waiting.append(executor.submit(work, task))
            if len(waiting) == _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor:
        raise CtxvizError("a worker died, perhaps out of memory; what was stored before is kept") from None
    finally:
        for future in waiting:
            future.cancel()


def units_of(paths: Iterable[str | PathLike[str]]) -> Iterator[list[Path]]:
    """Groups of paths that can be read apart. A folder that cannot be listed stays, to be refused later."""
    together: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(Path(path).absolute() for path in paths):
        if path.is_dir():
            yield from ([entry] for entry in _entries(path) or [path])
        else:
            together.setdefault(path.parent, []).append(path)
    for files in together.values():
        yield from [files] if len(files) == 1 or _has_parts(files) else ([file] for file in files)


def _has_parts(paths: list[Path]) -> bool:
    """Whether some of these files may belong to one session. A large document is not parsed to tell."""
    disk = Disk()
    for path in paths:
        if path.suffix == ".jsonl" or _size(path) < CHEAP_BYTES:
            with suppress(CtxvizError):
                [(file, _)] = disk.walk(path)
                found = detect(file)
                file.forget()
                if found.is_part or found.name in FOLDER_FORMATS:
                    return True
    return False


def _entries(folder: Path) -> list[Path]:
    with suppress(CtxvizError):
        found = survey(folder)
        return found.logs and found.logs + found.unreadable
    return []


def _size(path: Path) -> int:
    with suppress(OSError, ValueError):
        return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))
    return 0
