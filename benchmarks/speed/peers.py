"""`ctxviz report` against other tools that read Claude Code logs. Each is installed apart."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from benchmarks.speed.commands import ctxviz
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measuring import NotMeasuredError, best, command, last_line
from benchmarks.speed.table import Row, figure, skipped, versus


class Peer(NamedTuple):
    package: str  # name==version for pip, name@version for npm
    line: str
    scope: str
    limits: tuple[float, ...] = ()  # on the largest log: our time and memory over theirs


PEERS = [
    Peer("ctxlens-cli==0.1.1", "ctxlens analyze LOG --tokenizer heuristic", "composition", (1 / 4, 1 / 3)),
    Peer(
        "replay-doctor==0.9.0", "replay-doctor replay --dollars LOG", "Go, no tokenizer, first stretch only"
    ),
    Peer("ccusage@20.0.24", "ccusage claude session --offline --json", "totals only"),
]


def install(peer: Peer) -> Path:
    """Returns its program."""
    folder, name = user_cache_path("ctxviz-peers") / peer.package, peer.line.split()[0]
    steps: list[list[str | Path]]
    if "@" in peer.package:
        program = folder / "node_modules/.bin" / name
        steps = [["npm", "install", "--prefix", folder, peer.package]]
    else:
        program = folder / "bin" / name
        steps = [[sys.executable, "-m", "venv", folder], [folder / "bin/pip", "install", peer.package]]
    for step in [] if program.exists() else steps:
        try:
            subprocess.run(step, check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            why = last_line(getattr(error, "stderr", None) or str(error))
            raise NotMeasuredError(f"it could not be installed ({why})") from None
    return program


def rows(inputs: Inputs) -> Iterator[Row]:
    for scale in (1, inputs.scales[-1]):
        env = inputs.environment(f"peers-{scale}")
        # ccusage takes no path, and looks here.
        log = Path(env["HOME"], ".claude/projects/app/00000000-0000-4000-8000-000000000000.jsonl")
        log.parent.mkdir(parents=True)
        os.link(inputs.log(scale), log)
        ours = best(partial(ctxviz, inputs, "report", log), 3 if scale == 1 else 10)
        for peer in PEERS:
            what = f"`report` on {figure(log.stat().st_size / 1e6)} MB, against {peer.package} ({peer.scope})"
            arguments = [log if word == "LOG" else word for word in peer.line.split()[1:]]
            try:
                theirs = best(partial(command, [install(peer), *arguments], env), 3 if scale == 1 else 10)
            except NotMeasuredError as error:
                yield skipped(what, str(error))
            else:
                yield versus(what, ours, theirs, *(peer.limits if scale == 100 else ()))
