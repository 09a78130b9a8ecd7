"""The command line, from the start of the process to its end."""

import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.speed.inputs import TIGHT_WINDOW, USUAL_CALLS, Inputs
from benchmarks.speed.measuring import best, command
from benchmarks.speed.scripted import prose
from benchmarks.speed.table import Measure, Row, growth

CTXVIZ = Path(sys.executable).with_name("ctxviz")
USUAL_SESSIONS = 20
_homes = count()


def ctxviz(inputs: Inputs, *arguments: object, home: str = "") -> Measure:
    """In a new home each time, unless one is named. Exit 1 is a limit passed, not a failure."""
    exits = (0, 1) if arguments[0] in ("check", "lint") else (0,)
    return best(lambda: command([CTXVIZ, *arguments], inputs.environment(home or str(next(_homes))), exits))


def rows(inputs: Inputs) -> Iterator[Row]:
    small = ctxviz(inputs, "report", inputs.corpus / "claude-code/v2.1.45-compact-image.jsonl")
    yield Row("`report` on a real log of 2 MB", str(small), target="under 1 s", met=small.seconds < 1)
    logs = {scale: inputs.log(scale) for scale in inputs.scales}
    threads = {scale: inputs.long_thread(USUAL_CALLS * scale) for scale in inputs.scales}
    notes = {scale: _instructions(inputs, scale) for scale in inputs.scales}
    for line in ("report", "replay --json", "report --html page.html", "check", "import"):
        yield _row(inputs, line, "Claude Code", logs)
    for line in (
        "report",
        "advise",
        "replay --html page.html --include-text",
        f"tune --trials 24 --window {TIGHT_WINDOW}",
    ):
        yield _row(inputs, line, "one thread", threads)
    folders = {scale: inputs.short_sessions(USUAL_SESSIONS * scale) for scale in inputs.scales}
    for line in ("summary --no-advice", "advise", "report --html page.html", "check --baseline PATH"):
        yield _row(inputs, line, f"a folder, from {USUAL_SESSIONS} short sessions", folders)
    yield _row(inputs, "lint", "from 100 rules", notes)


def _row(inputs: Inputs, line: str, subject: str, paths: dict[int, Path]) -> Row:
    def measure(path: Path) -> Measure:
        named = {"page.html": inputs.scratch / "page.html", "PATH": path}
        return ctxviz(inputs, *(named.get(word, word) for word in line.split()), path)

    return growth(f"`{line}`, {subject}", {scale: measure(path) for scale, path in paths.items()})


def _instructions(inputs: Inputs, scale: int) -> Path:
    chance, path = Random(0), inputs.scratch / f"AGENTS-{scale}.md"
    rules = (
        f"- {chance.choice(['Never', 'Always', 'Prefer'])} {prose(chance, 20)}" for _ in range(100 * scale)
    )
    path.write_text("\n".join(rules))
    return path
