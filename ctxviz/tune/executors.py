"""Where work on many sessions runs: this thread, local processes, or a Dask cluster."""

import atexit
import gc
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from ctxviz.model import CtxvizError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_PROCESSES = 8
"""Each process holds the sessions that it works on, so memory is the limit before cores are."""
CONNECT_SECONDS = 10


class InlineExecutor(Executor):
    """Runs each task as it is submitted, so sessions that are already loaded are never copied."""

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def make_executor(scheduler: str | None = None) -> Iterator[Executor]:
    """Local processes, or the Dask cluster at that address. Tasks that have not begun are dropped on exit."""
    with _dask(scheduler) if scheduler else _processes() as executor:
        yield executor


@contextmanager
def _processes() -> Iterator[Executor]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Forking a process that has threads can deadlock the child.
    executor = ProcessPoolExecutor(
        min(cores, MAX_PROCESSES), multiprocessing.get_context("spawn"), _set_up_worker
    )
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def _set_up_worker() -> None:
    # Most of a session's objects then die before a search for cycles has passed over them.
    gc.set_threshold(20_000, 1, 1)
    # Otherwise numpy starts a thread on each core, which spins while it waits for matrix products.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)
    _exit_with_parent()


def _exit_with_parent() -> None:
    """Otherwise a worker whose parent was killed waits for tasks forever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise CtxvizError("a scheduler needs Dask: pip install '.[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CtxvizError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            raise CtxvizError(f"the Dask cluster at {address} has no workers")
        # A log may have changed since a task with the same arguments ran.
        yield client.get_executor(pure=False)
