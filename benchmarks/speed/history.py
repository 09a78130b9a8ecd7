"""A whole history of Claude Code sessions, against ccusage: importing, importing again, and the summary."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.speed.commands import CTXVIZ
from benchmarks.speed.home_of_logs import SESSIONS, write_home
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measuring import NotMeasuredError, best, command
from benchmarks.speed.peers import PEERS, install
from benchmarks.speed.table import Row, figure, skipped, versus

_THEIR_NAMES = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheCreationTokens",
}


def rows(inputs: Inputs) -> Iterator[Row]:
    env, n_sessions = inputs.environment("history"), SESSIONS // 10 if inputs.quick else SESSIONS
    projects = write_home(inputs.corpus, Path(env["HOME"]), n_sessions)
    size = sum(path.stat().st_size for path in projects.rglob("*.jsonl"))
    peer = next(peer for peer in PEERS if peer.package.startswith("ccusage"))
    subject = f"{n_sessions} sessions, {figure(size / 1e6)} MB, against {peer.package}"
    try:
        ccusage = [install(peer), *peer.line.split()[1:]]
    except NotMeasuredError as error:
        yield skipped(subject, str(error))
        return
    theirs = best(partial(command, ccusage, env), 5)

    def row(what: str, line: str, at_most: float | None, *, is_repeated: bool = True) -> Row:
        run = partial(command, [CTXVIZ, *line.split()], env)
        # The smaller history shows that this runs. The targets are for the whole one.
        limit = None if inputs.quick else at_most
        return versus(f"{what}, {subject}", best(run, 5) if is_repeated else run(), theirs, limit)

    yield row("First import", "import --discover", 10, is_repeated=False)
    yield row("Import again, nothing changed", "import --discover", 1)
    for line in ("summary", "summary --since 2026-12-01 --by project", "summary --by file --json"):
        yield row(f"`{line}`", line, 1)
    yield _tokens_row(ccusage, env)
    with max(projects.rglob("*.jsonl")).open("a") as log:
        log.write("\n")
    yield row("Import again, one log changed", "import --discover", None, is_repeated=False)
    yield row("Working out the summary's advice", "summary --advice", None, is_repeated=False)
    yield row("`list`", "list", None)
    yield row("The first `list --json`, which counts findings", "list --json", None, is_repeated=False)
    # Another encoding outdates all that was derived, as another release does.
    env["CTXVIZ_ENCODING"] = "o200k_base"
    yield row("The first summary after an upgrade", "summary --no-advice", None, is_repeated=False)


def _tokens_row(ccusage: list[str | Path], env: Mapping[str, str]) -> Row:
    ours, theirs = (
        json.loads(subprocess.check_output(line, env=env))["totals"]
        for line in ([CTXVIZ, "summary", "--json", "--no-advice"], ccusage)
    )
    pairs = {name: (ours[name], theirs[theirs_name]) for name, theirs_name in _THEIR_NAMES.items()}
    measured = "; ".join(f"{name}: {one:,} against {other:,}" for name, (one, other) in pairs.items())
    is_equal = all(one == other for one, other in pairs.values())
    return Row("Token totals of `summary`, against ccusage", measured, target="equal", met=is_equal)
