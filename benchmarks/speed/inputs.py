"""The logs that the parts share, each written when it is first asked for."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

USUAL_CALLS = 200
TIGHT_WINDOW = 32_000  # which the usual thread already fills several times over


@dataclass(frozen=True)
class Inputs:
    corpus: Path
    scratch: Path  # deleted after the run
    quick: bool = False

    @property
    def scales(self) -> tuple[int, ...]:
        return (1, 10) if self.quick else (1, 10, 100)

    @property
    def real_session(self) -> Path:
        """A real Claude Code log of 610 calls."""
        return self.corpus / "claude-code/v2.1.219-fork-b.jsonl"

    def log(self, scale: int, format: str = "claude-code") -> Path:
        """A real log, `scale` times over. Claude Code's has 184 calls and 1.6 MB a copy."""
        from benchmarks.speed.growing import grow

        return self._written(f"{format}-{scale}", lambda path: grow(self.corpus, format, scale, path))

    def long_thread(self, calls: int, retrieves: bool = False) -> Path:
        """A made-up Claude Code log of one thread, with no compaction."""
        from benchmarks.speed.scripted import write_thread

        return self._written(
            f"thread-{calls}{'-retrieving' * retrieves}", lambda path: write_thread(calls, path, retrieves)
        )

    def short_sessions(self, count: int) -> Path:
        """A folder of made-up Claude Code logs, of three calls each."""
        from benchmarks.speed.scripted import write_thread

        folder = self.scratch / f"short-{count}"
        folder.mkdir(exist_ok=True)
        for number in range(count):
            write_thread(3, folder / f"{number}.jsonl", number=number)
        return folder

    def environment(self, name: str) -> dict[str, str]:
        """For a program that is to see an empty home and store, shared by all who give this name."""
        home = self.scratch / "homes" / name
        home.mkdir(parents=True, exist_ok=True)
        kept = {key: os.environ[key] for key in ("PATH", "LANG") if key in os.environ}
        return kept | {"HOME": str(home), "CTXVIZ_DB": f"sqlite:///{home}/store.db"}

    def _written(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self.scratch / name / "log.jsonl"
        if not path.exists():
            path.parent.mkdir()
            write(path)
        return path
