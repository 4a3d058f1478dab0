"""Events that Dask holds in partitions, and the work that is done on each where it lies."""

from __future__ import annotations

import math
import threading
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.codegen.runtime.cores import one_thread
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.model.data.columns import find_column, finite_floats, is_dask_data, numeric_column
from fitgraph.model.data.unbinned import Events, events_from
from fitgraph.model.density.density import Columns
from fitgraph.model.ranges import Region, intervals_of, is_inside
from fitgraph.model.variables import Observable

_SAMPLE = 256


class Tally(NamedTuple):
    """What the driver knows of the events. `sample` has a few, from all over them."""

    events: int
    outside: int
    total: float
    magnitude: float
    squares: float
    is_weighted: bool
    sample: Columns


class Needs:
    """What is read from each partition. It is not a tuple or a dataclass, which Dask would take apart."""

    def __init__(self, observables: Sequence[Observable], region: Region, discrete: Columns, weights: Any) -> None:
        self.observables, self.discrete = observables, discrete
        self.region = {x.name: intervals_of(x, region) for x in observables}
        self.weights = weights if isinstance(weights, str) else None


class Partition:
    """`events` is None if none is in the range. `kept` is for whatever is compiled for them, and stays in place."""

    def __init__(self, number: int, events: Events | None, rows: int) -> None:
        self.number, self.events, self._rows = number, events, rows
        self.kept: dict[Any, Any] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, (self.number, self.events, self._rows)

    def __sizeof__(self) -> int:
        """Tells Dask that it is cheaper to bring a task here than to move this."""
        events = self.events
        return 64 if events is None else 8 * len(events) * (len(events.columns) + (events.weights is not None))

    def tally(self, samples: int) -> Tally:
        if (events := self.events) is None:
            return Tally(0, self._rows, 0.0, 0.0, 0.0, False, {})
        count, weights = len(events), events.weights
        sample = {name: each[:: -(-count // samples)].copy() for name, each in events.columns.items()}
        if weights is None:
            return Tally(count, self._rows - count, count, count, count, False, sample)
        sums = events.total, float(abs(weights).sum()), float(weights @ weights)
        return Tally(count, self._rows - count, *sums, bool((weights != 1).any()), sample)


def warn_if_no_workers(client: Any) -> None:
    """Dask waits in silence and without limit, which looks like a hang."""
    if not client.nthreads():
        message = "The Dask cluster has no workers yet. The work is waiting, and will start when the first one joins."
        warnings.warn(message, FitgraphWarning, stacklevel=2)


class Partitions:
    """Checked and cut to the range once, and then kept by the current Dask client, or else in this process."""

    def __init__(self, data: Any, weights: Any, needs: Needs) -> None:
        import dask

        # The scheduler is a method of the current client, if there is one.
        if hasattr(client := getattr(dask.base.get_scheduler(), "__self__", None), "nthreads"):
            warn_if_no_workers(client)
        pieces, shared = _pieces(data, weights, needs), self.shared(needs)
        read = dask.delayed(_read, pure=False)
        self._parts = dask.persist(*(read(number, *piece, shared) for number, piece in enumerate(pieces)))
        tallies: list[Tally] = self.each(Partition.tally, -(-_SAMPLE // len(pieces)))
        events, outside, total, magnitude, squares, weighted, samples = zip(*tallies, strict=True)
        if not sum(events):
            raise InputError(f"The sample is empty in the fit range: all of its {sum(outside):,} events lie outside.")
        if not math.fsum(total) > 1e-12 * sum(magnitude):
            raise InputError(f"The weights in the fit range sum to {sum(total):.3g}. Their sum must be above zero.")
        sample = {name: np.concatenate([each[name] for each in samples if each]) for name in needs.region}
        sums = math.fsum(total), math.fsum(magnitude), math.fsum(squares)
        self.tally = Tally(sum(events), sum(outside), *sums, any(weighted), sample)

    @staticmethod
    def shared(value: Any) -> Any:
        """An argument that each worker fetches once. It is a task's result, so that it can outlive a worker."""
        import dask

        return dask.delayed(_same, pure=False)(value, dask_key_name=f"model-{uuid.uuid4().hex}").persist()

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(partition, *arguments)` for all, in one round trip."""
        import dask

        task = dask.delayed(_visit, pure=False)
        return list(dask.compute(*(task(function, part, *arguments) for part in self._parts), optimize_graph=False))


def _same(value: Any) -> Any:
    return value


def _visit(function: Callable[..., Any], partition: Partition, *arguments: Any) -> Any:
    # Dask already has a thread for each core.
    with partition.lock, one_thread():
        return function(partition, *arguments)


def _pieces(data: Any, weights: Any, needs: Needs) -> list[tuple[Any, Any]]:
    """For each partition, its data and its weights, both still to be computed."""
    names = [*needs.region, *([] if needs.weights is None else [needs.weights])]
    if isinstance(data, Mapping) or hasattr(type(data), "columns"):
        # Only these are then read from a file.
        labels = list(data if isinstance(data, Mapping) else data.columns)
        labels = [labels[find_column(list(map(str, labels)), name, "the data")] for name in names]
        labels = list(dict.fromkeys(labels))
        data = {label: data[label] for label in labels} if isinstance(data, Mapping) else data[labels]
    given = list(data.values()) if isinstance(data, Mapping) else [data]
    has_own_weights = weights is not None and needs.weights is None
    split = _aligned([*given, weights] if has_own_weights else given)
    of_weights = split.pop() if has_own_weights else [None] * len(split[0])
    rows = zip(*split, strict=True)
    tables = [dict(zip(data, row, strict=True)) for row in rows] if isinstance(data, Mapping) else split[0]
    return list(zip(tables, of_weights, strict=True))


def _aligned(collections: list[Any]) -> list[list[Any]]:
    if not all(is_dask_data(each) and hasattr(each, "to_delayed") for each in collections):
        raise InputError(
            "With partitioned data, every column and the weights must be Dask arrays or columns of a frame."
        )
    arrays = [each for each in collections if hasattr(each, "chunks")]
    for array in arrays:
        if array.shape[1:] not in ((), (1,)) or not array.ndim:
            raise InputError(f"A Dask array has the shape {array.shape}. Give several observables as a dict of arrays.")
    lengths = {each.shape[0] for each in arrays}
    if len(arrays) == len(collections) and not any(map(math.isnan, lengths)):
        if len(lengths) > 1:
            raise InputError(f"The columns and weights differ in length: {' and '.join(map(str, sorted(lengths)))}.")
        collections = [each.rechunk({0: arrays[0].chunks[0]}) for each in arrays]
    split = [list(each.to_delayed().ravel() if hasattr(each, "chunks") else each.to_delayed()) for each in collections]
    if len(set(map(len, split))) > 1:
        raise InputError("The columns and weights must be partitioned alike. Put them in one data frame.")
    return split


def _read(number: int, data: Any, weights: Any, needs: Needs) -> Partition:
    """Unlike a whole sample, a partition may be empty, and its weights may have any sum."""
    try:
        only = len(needs.observables) == 1 and needs.weights is None
        columns: dict[str, Floats] = {name: numeric_column(data, name, only=only) for name in needs.region}
        if needs.weights is not None:
            weights = numeric_column(data, needs.weights)
        elif weights is not None:
            weights = finite_floats(weights, "The weights")
        rows, *others = {len(each) for each in [*columns.values(), weights] if each is not None}
        if others:
            raise InputError("The columns and weights differ in length. Put them in one data frame.")
        if not is_inside(columns, needs.region).any():
            return Partition(number, None, rows)
        events = events_from(columns, needs.observables, None, needs.region, needs.discrete)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    if weights is not None and events.kept is not None:
        weights = weights[events.kept]
    return Partition(number, Events(events.columns, weights, events.kept), rows)
