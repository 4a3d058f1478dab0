"""Maps tasks over an executor or a Dask client. Queues, balance and retries are left to those."""

from __future__ import annotations

import concurrent.futures as futures
import functools
import os
import pickle
import queue
import sys
import tempfile
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from fitgraph._cache import LRUCache
from fitgraph.codegen.runtime.cores import one_thread, thread_limit
from fitgraph.errors import FitgraphError, InputError
from fitgraph.likelihood.dask_partitions import warn_if_no_workers
from fitgraph.linalg import blas_threads
from fitgraph.tracing import modes
from fitgraph.tracing.python.sending import pickled

Task = TypeVar("Task")
Done = TypeVar("Done")

# So that a slow task at the end leaves the other workers little to wait for.
_TASKS_PER_WORKER = 4
# What a cluster is taken to grow to, while its jobs still wait in a batch queue.
_UNKNOWN_WORKERS = 64
_SCHEDULER_LOST = "The Dask scheduler was lost, or it cancelled the work."


class WorkerDiedError(FitgraphError):
    """A task was lost with its process, and the executor does not try it again."""


def is_dask(executor: Any) -> bool:
    return "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client)


def check_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, futures.Executor) or is_dask(executor)):
        raise InputError(f"executor= takes a concurrent.futures.Executor or a Dask Client, not {executor!r:.60}.")


class Workers(Generic[Task, Done]):
    """`prepare` is sent to each process once. Each thread there calls it once, for the function that does a task."""

    def __init__(self, executor: Any, prepare: Callable[[], Callable[[Task], Done]]) -> None:
        check_executor(executor)
        # Here and not in `map`, which one analysis calls many times, and some with their fits' warnings silenced.
        if is_dask(executor):
            warn_if_no_workers(executor)
        self._executor, self._job, self._token = executor, _Job(prepare), uuid.uuid4().hex

    @functools.cached_property
    def count(self) -> int:
        if is_dask(self._executor):
            return sum(self._executor.nthreads().values()) or _UNKNOWN_WORKERS
        return 1 if self._executor is None else getattr(self._executor, "_max_workers", None) or thread_limit()

    def split(self, numbers: range, most: int) -> list[range]:
        """Into runs of at most `most`, and enough of them to keep every worker busy."""
        shares = 1 if self._executor is None else _TASKS_PER_WORKER * self.count
        size = max(min(most, -(-len(numbers) // shares)), 1)
        return [numbers[start : start + size] for start in range(0, len(numbers), size)]

    def map(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Done], None, None]:
        """As they finish. Closing the iterator, as an interrupt does, withdraws those that have not begun."""
        if self._executor is None or not tasks:
            return ((task, self._job.function()(task)) for task in tasks)
        return self._on_dask(tasks) if is_dask(self._executor) else self._on_executor(tasks)

    def _on_executor(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Done], None, None]:
        executor, pending, finished = self._executor, {}, queue.SimpleQueue[Any]()
        try:
            for task in tasks:
                if isinstance(executor, futures.ThreadPoolExecutor):
                    future = executor.submit(self._job.run, task)
                else:
                    future = executor.submit(_run, pickle.dumps(task), self._token, self._sent)
                pending[future] = task
                future.add_done_callback(finished.put)
            while pending:
                future = finished.get()
                yield pending.pop(future), future.result()
        except futures.BrokenExecutor as error:
            raise WorkerDiedError("A worker process died, perhaps for lack of memory.") from error
        finally:
            for future in pending:
                future.cancel()

    def _on_dask(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Done], None, None]:
        from distributed import KilledWorker, as_completed

        client, name = self._executor, f"fitgraph-{uuid.uuid4().hex}"
        pending = {(name, number): task for number, task in enumerate(tasks)}
        given = list(map(pickle.dumps, tasks))
        submitted = client.map(_run, given, key=list(pending), token=self._token, sent=self._sent)
        try:
            for batch in as_completed(submitted, loop=client.loop).batches():
                # One request for all that are ready, so that the driver keeps up with many workers.
                ready = [future for future in batch if future.status == "finished"]
                try:
                    results = client.gather(ready)
                    failures = {future: future.exception() for future in set(batch) - set(ready)}
                except (futures.CancelledError, OSError) as error:
                    raise FitgraphError(_SCHEDULER_LOST) from error
                for future, done in zip(ready, results, strict=True):
                    future.release()
                    yield pending.pop(future.key), done
                for future, failure in failures.items():
                    if isinstance(failure, futures.CancelledError):
                        raise FitgraphError(_SCHEDULER_LOST) from failure
                    # The other tasks may still finish. Any other failure is raised by `result`.
                    if not isinstance(failure, KilledWorker):
                        yield pending.pop(future.key), future.result()
        finally:
            for future in submitted:
                future.release()
        if pending:
            raise WorkerDiedError("Several workers died with the same task, perhaps for lack of memory.")

    @functools.cached_property
    def _sent(self) -> Any:
        """The pickled job, or what stands for it in each task."""
        payload = pickled(self._job)
        if is_dask(self._executor):
            # As a task's result, since scattered data would be lost with the worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._executor.submit(bytes, payload, key=f"model-{self._token}")
        if isinstance(self._executor, futures.ProcessPoolExecutor):
            handle, name = tempfile.mkstemp(prefix="fitgraph-")
            weakref.finalize(self, Path(name).unlink, missing_ok=True)
            with os.fdopen(handle, "wb") as stream:
                stream.write(payload)
            return Path(name)
        return payload


class _Job:
    def __init__(self, prepare: Callable[[], Any], mode: dict[str, Any] | None = None) -> None:
        self._prepare, self._local = prepare, threading.local()
        self._mode = mode or {"graph": modes.current.graph, "autograd": modes.current.autograd}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self._prepare, self._mode)

    def function(self) -> Any:
        if not hasattr(self._local, "function"):
            self._local.function = self._prepare()
        return self._local.function

    def run(self, task: Any) -> Any:
        # The workers already fill the cores, so threads within a task would only get in each other's way.
        with one_thread(), blas_threads.one_thread(), modes.mode(**self._mode):
            return self.function()(task)


_jobs: LRUCache[_Job] = LRUCache(4)


def _run(task: bytes, token: str, sent: bytes | Path) -> Any:
    job = _jobs.get(token, lambda: pickle.loads(sent.read_bytes() if isinstance(sent, Path) else sent))
    return job.run(pickle.loads(task))
