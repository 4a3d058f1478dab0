"""The workers behind --jobs and --scheduler."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fitgraph.cli import messages
from fitgraph.codegen.runtime.cores import one_thread
from fitgraph.errors import InputError
from fitgraph.linalg import blas_threads

CONNECT_SECONDS = 10
# The workers already fill the cores, so threads within them would only get in each other's way.
_THREAD_COUNTS = (
    "FITGRAPH_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@contextlib.contextmanager
def chosen(jobs: int | None, scheduler: str | None) -> Iterator[Any]:
    """The executor, which is None where the work stays in this process."""
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs starts processes here, and --scheduler uses a cluster's. Keep one.")
    if scheduler is not None:
        with _client(scheduler) as client:
            yield client
    elif jobs == 1:
        with one_thread(), blas_threads.one_thread():
            yield None
    else:
        with processes(jobs) if jobs else contextlib.nullcontext() as pool:
            yield pool


@contextlib.contextmanager
def processes(count: int) -> Iterator[ProcessPoolExecutor]:
    # Spawned, not forked: BLAS reads its number of threads only as it loads.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    others = set(multiprocessing.active_children())
    try:
        with _one_thread_each():
            yield pool
    except BaseException:
        # Nobody will read what the tasks under way come to.
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def resumable(checkpoint: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if checkpoint is not None:
            messages.note(f"Interrupted. What is done is in '{checkpoint}', and the same command resumes from there.")
        raise


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'fitgraph[dask]'.") from None
    # Dask logs tracebacks of its attempts to reconnect, and the command says what went wrong in one line.
    for name in "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if not address.strip():
        raise InputError("--scheduler takes an address, such as tcp://host:8786, and this one is empty.")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise InputError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS:g} s. Check that it runs, and that "
            "this machine can reach its port."
        ) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot use the scheduler {address!r}: {error}. An address is like tcp://host:8786."
        ) from None
    return client


def _follow_parent() -> None:
    """Ctrl-C reaches every process, and the main one ends the others. If that is killed, they end themselves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@contextlib.contextmanager
def _one_thread_each() -> Iterator[None]:
    before = {name: os.environ[name] for name in _THREAD_COUNTS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    try:
        yield
    finally:
        for name in _THREAD_COUNTS:
            del os.environ[name]
        os.environ.update(before)
