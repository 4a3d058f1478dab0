"""Numbered pieces of work, such as toys: shared among workers, kept in a checkpoint, and counted on a bar."""

from __future__ import annotations

import contextlib
import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.parallel import checkpoints
from fitgraph.parallel.checkpoints import Checkpoint, Where
from fitgraph.parallel.executors import Workers, check_executor

# True for a bar, or a function that is told how many pieces are done.
Progress = Callable[[int], Any] | bool | None
# By the name of each array, the shape of one of its rows.
Shapes = Mapping[str, tuple[int, ...]]


class Rows(NamedTuple):
    """Arrays with a row for each piece of work, and by row the problems of those that failed."""

    arrays: dict[str, Floats]
    problems: dict[int, tuple[str, ...]]

    @classmethod
    def blank(cls, count: int, shapes: Shapes) -> Rows:
        return cls({name: np.full((count, *shape), math.nan) for name, shape in shapes.items()}, {})

    @property
    def size(self) -> int:
        return len(next(iter(self.arrays.values())))

    def put(self, start: int, part: Rows) -> slice:
        """From row `start` on, leaving out what falls outside. Returns the rows."""
        low, high = (min(max(end, 0), self.size) for end in (start, start + part.size))
        for name, own in self.arrays.items() if low < high else ():
            own[low:high] = part.arrays[name][low - start : high - start]
        self.problems.update((start + row, each) for row, each in part.problems.items() if low <= start + row < high)
        return slice(low, high)

    def record(self) -> dict[str, Any]:
        packed = {name: checkpoints.packed(array) for name, array in self.arrays.items()}
        return packed | {"problems": list(self.problems.items())}

    @classmethod
    def of(cls, record: Mapping[str, Any], shapes: Shapes) -> Rows:
        arrays = {name: checkpoints.unpacked(record[name]).reshape(-1, *shape) for name, shape in shapes.items()}
        return cls(arrays, {row: tuple(each) for row, each in record["problems"]})


# Does the pieces with these numbers, for what a run was `given`.
Work = Callable[[Any, range], Rows]


@dataclass(frozen=True)
class Running:
    """Where the work is done, kept and shown."""

    executor: Any = None
    checkpoint: Where | None = None
    progress: Progress = None

    def __post_init__(self) -> None:
        check_executor(self.executor)
        if not (self.progress is None or isinstance(self.progress, bool) or callable(self.progress)):
            raise InputError(f"progress= takes True for a bar, or a function of a count, not {self.progress!r:.60}.")

    def refuse_checkpoint(self) -> None:
        if self.checkpoint is not None:
            raise InputError("checkpoint= keeps toys, and this draws none. Add toys=.")

    @contextlib.contextmanager
    def campaign(
        self, prepare: Callable[[], Work], fingerprint: Callable[[], Mapping[str, Any]], label: str = "Toys"
    ) -> Iterator[Campaign]:
        """Each thread of each worker calls `prepare` once. A checkpoint with another `fingerprint` is refused."""
        workers = Workers(self.executor, functools.partial(_of_tasks, prepare))
        with (
            checkpoints.opened(self.checkpoint, {} if self.checkpoint is None else fingerprint()) as kept,
            _shown(self.progress, label) as show,
        ):
            yield Campaign(workers, kept, show)


class Campaign:
    def __init__(self, workers: Workers[Any, Rows], kept: Checkpoint, show: Callable[[int, int], Any]) -> None:
        self._workers, self._kept, self._show = workers, kept, show
        self._done = self._planned = 0
        self._earlier = defaultdict(list)
        for record in kept.records():
            self._earlier[json.dumps(record.get("key"))].append(record)

    def run(self, numbers: range, shapes: Shapes, batch: int, key: Any = None, given: Any = None) -> Rows:
        """`batch` pieces are done at a time. `key`, which is JSON, tells this run from the others in the checkpoint."""
        found, missing = Rows.blank(len(numbers), shapes), np.ones(len(numbers), bool)
        for record in self._earlier[json.dumps(key)]:
            missing[found.put(record["first"] - numbers.start, Rows.of(record, shapes))] = False
        self._planned += len(numbers)
        self._advance(len(numbers) - int(missing.sum()))
        gaps = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist()
        tasks = [(given, task) for low, high in gaps for task in self._tasks_of(numbers[low:high], batch)]
        with contextlib.closing(self._workers.map(tasks)) as finished:
            for (_, task), part in finished:
                found.put(task.start - numbers.start, part)
                if self._kept.is_open:
                    self._kept.add({"first": task.start, **({} if key is None else {"key": key}), **part.record()})
                self._advance(len(task))
        return found._replace(problems=dict(sorted(found.problems.items())))

    def _advance(self, count: int) -> None:
        if count:
            self._done += count
            self._show(self._done, self._planned)

    def _tasks_of(self, numbers: range, batch: int) -> list[range]:
        """A task for a worker has several batches, to outweigh its cost; and more where many share one scheduler."""
        workers = self._workers
        return workers.split(numbers, batch if workers.count == 1 else 8 * batch * (1 + workers.count // 128))


def _of_tasks(prepare: Callable[[], Work]) -> Callable[[tuple[Any, range]], Rows]:
    work = prepare()
    return lambda task: work(*task)


@contextlib.contextmanager
def _shown(progress: Progress, label: str) -> Iterator[Callable[[int, int], Any]]:
    """A function of how many pieces are done, and how many are planned so far."""
    if progress is not True:
        yield lambda done, _: progress and progress(done)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, planned: bar.update(task, completed=done, total=planned)
