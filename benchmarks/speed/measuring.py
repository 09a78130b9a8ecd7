"""Time and peak memory, each in a process of its own. Linux only."""

import ctypes
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.speed.table import Measure

# For a busy machine, where the clock mostly shows other programs.
USE_CPU_TIME = bool(os.environ.get("SPEED_CPU_TIME"))
MOST_RUNS, ENOUGH_SECONDS = 5, 1.0
now = time.process_time if USE_CPU_TIME else time.perf_counter

# A child's peak counts what its parent held when it forked, so a small process starts each command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
clock, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
print(os.waitstatus_to_exitcode(status), clock, cpu, used.ru_maxrss)
"""


class NotMeasuredError(Exception):
    """The work failed, so it has no time."""


def best(measure: Callable[[], Measure], enough: float = ENOUGH_SECONDS, twice_under: float = 0) -> Measure:
    """The quickest of a few runs. Slow work runs once."""
    runs = [measure()]
    if runs[0].seconds < twice_under:
        runs.append(measure())
    while len(runs) < MOST_RUNS and sum(run.seconds for run in runs) < enough:
        runs.append(measure())
    return min(runs)


def timed(work: Callable[[], object]) -> Measure:
    start = now()
    work()
    return Measure(now() - start)


def command(arguments: Sequence[object], env: Mapping[str, str], exits: Sequence[int] = (0,)) -> Measure:
    """One run of a program, with the peak of its largest process."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(
        launch, env=env, cwd=tempfile.gettempdir(), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode or int(done.stdout.split()[0]) not in exits:
        raise NotMeasuredError(last_line(done.stderr))
    _, clock, cpu, kilobytes = map(float, done.stdout.split())
    return Measure(cpu if USE_CPU_TIME else clock, kilobytes / 1024)


def last_line(text: str) -> str:
    return (text.strip() or "it failed with no message").splitlines()[-1]


def apart(work: Callable[[], Any]) -> Any:
    """The work's result from a forked process, so that it leaves nothing cached in this one."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        raise NotMeasuredError("it failed; see standard error") from None
    finally:
        child.join()


def with_memory(work: Callable[[], object]) -> Measure:
    """One run in this process, with the memory that it added at its peak."""
    gc.collect()
    # Otherwise small work fits in memory that was freed earlier, and seems to need none.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak_megabytes()
    return Measure(timed(work).seconds, _peak_megabytes() - before)


def cold(work: Callable[[], object]) -> Measure:
    """The work with nothing left over from an earlier run."""

    def run() -> Measure:
        # A full collection would pass over all that the benchmark had loaded, and only the largest size
        # allocates enough to set one off. What the work itself allocates is still collected.
        gc.collect()
        gc.freeze()
        return with_memory(work)

    # One run of the large size against the best of five of the small one would overstate the growth.
    return best(lambda: apart(run), ENOUGH_SECONDS / 2, twice_under=5)


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def warm(work: Callable[[], object]) -> Measure:
    """The work when it has been done before."""
    work()
    return best(lambda: timed(work))
