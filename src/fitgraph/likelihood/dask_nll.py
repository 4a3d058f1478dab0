"""What `NLL` becomes on Dask data.

The sum over events enters the graph as a call to the workers, whose derivatives are further calls that the same round
trip answers. So constraints, sums of losses and every minimiser treat it as they do any other term.
"""

from __future__ import annotations

import functools
import math
import pickle
import threading
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.opaque import Routine, host_call
from fitgraph.graph.structural import stack
from fitgraph.likelihood.dask_partitions import Needs, Partition, Partitions, Tally
from fitgraph.likelihood.loss import Draw, Loss
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.data.unbinned import Events
from fitgraph.model.density.checks import problem_with
from fitgraph.model.density.density import Columns
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.envelope import envelopes_in
from fitgraph.model.ranges import Region
from fitgraph.tracing import modes
from fitgraph.tracing.python.sending import pickled

Derivatives = tuple[float, Floats, Floats]
Kind = TypeVar("Kind", bound=NLL)


def _refuse(what: str) -> NoReturn:
    raise InputError(f"{what}, and Dask data stay on the workers. Use an NLL of data.compute(), or of a part of it.")


class PartitionedNLL(NLL):
    def __init__(
        self,
        model: Pdf,
        data: Any,
        *,
        weights: Any = None,
        constraints: Sequence[Loss] = (),
        ranges: Mapping[Any, Any] | None = None,
        device: str = "cpu",
    ) -> None:
        if device != "cpu":
            _refuse(f"The device {device!r} needs the events here")
        density = self._take_in_ranges(model, constraints, ranges)
        if envelopes_in(model):
            _refuse("An Envelope is fitted again for each of its densities")
        self._partitions = Partitions(data, weights, Needs(density.needs, self._region, density.discrete, weights))
        tally = self._partitions.tally
        self.events, self.events_outside, self._is_weighted = tally.events, tally.outside, tally.is_weighted
        self._data = _Elsewhere(tally)  # type: ignore[assignment]
        self._build()

    def __copy__(self) -> PartitionedNLL:
        other = PartitionedNLL.__new__(PartitionedNLL)
        other.__setstate__(self.__getstate__())
        return other

    def __reduce__(self) -> NoReturn:
        raise InputError("A loss on Dask data cannot be pickled or sent to an executor: each fit uses the cluster.")

    def _of_data(self) -> Node:
        # Events of no weight leave the term that has no events. They also bring every parameter and integral into
        # the graph here, where the checks of a result look for them.
        sample = self._partitions.tally.sample
        nothing = np.zeros(len(next(iter(sample.values()))))
        self._rest = _made(NLL, self.model, self._region, Events(dict(sample), nothing))
        self._model = self._partitions.shared(_Model(self.model, self._region, self._rest.names))
        return self._rest._node + self._on_workers("loss")

    def _on_workers(self, term: str) -> Node:
        if not self._rest.parameters:
            return table(_Sum(self._partitions, self._model, term).at(np.empty(0))[0])
        # The workers take off the offset of a blind parameter, which only a call to Python may read as it is.
        blind = {each.name for each in self._rest._blindings}
        theta = stack([_called(_Same(), p.node) if p.name in blind else p.node for p in self._rest.parameters])
        return _called(_Derivative(_Sum(self._partitions, self._model, term), 0), theta)

    def _score_covariance(self, method: str) -> Node:
        if not self._is_weighted:
            return self._node
        own, tally = self._on_workers(method), self._partitions.tally
        if method != "sandwich" and self._density.extended:
            own += self._rest._in_range * table(tally.squares / tally.total)
        return self._constrained(own, [each._node for each in self.constraints])

    def _events(self) -> dict[Node, str]:
        _refuse("The source of a loss reads its events")

    def _given(self) -> Columns:
        return self._partitions.tally.sample

    def _with(self, data: Events, constraints: Sequence[Loss]) -> NLL:
        other = self._rest._with(data, constraints)
        other.ranges = self.ranges
        return other

    def _toys(self, values: Mapping[str, float]) -> Draw:
        _refuse("A toy has as many events as the data, all in one process")

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        found = self._partitions.each(_problem_in, self._model, np.array([values[name] for name in self._rest.names]))
        return next(filter(None, found), None) or ModelLoss._why_not_finite(self, values)


class _Elsewhere:
    """Stands in for `Events`, so that whatever needs them is refused."""

    def __init__(self, tally: Tally) -> None:
        self.total, self._is_weighted = tally.total, tally.is_weighted

    @property
    def weights(self) -> None:
        if self._is_weighted:
            _refuse("This needs each event's weight")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse("This needs the events themselves")


class _Sum:
    """One term over all partitions. Each thread remembers its last point, where it asks for every derivative."""

    def __init__(self, partitions: Partitions, model: Any, term: str) -> None:
        self._partitions, self._model, self._term, self._local = partitions, model, term, threading.local()

    def at(self, theta: Floats) -> Derivatives:
        if getattr(self._local, "theta", None) != theta.tobytes():
            found = self._partitions.each(_derivatives_in, self._model, self._term, theta.copy())
            values, gradients, hessians = zip(*filter(None, found), strict=True)
            with np.errstate(all="ignore"):
                value = math.fsum(values) if np.isfinite(values).all() else sum(values)
                self._local.found = value, sum(gradients), sum(hessians)
            self._local.theta = theta.tobytes()
        return self._local.found  # type: ignore[no-any-return]


def _called(routine: Routine, argument: Node) -> Node:
    return host_call(routine, (), constant(0.0), constant(True), [argument])


class _Same(Routine):
    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        return values[0]

    def slope(self, node: Node, position: int) -> Node:
        return constant(1.0)


class _Derivative(Routine):
    def __init__(self, total: _Sum, order: int) -> None:
        self._total, self._order, self.cores = total, order, (1, order)
        self._next = _Derivative(total, order + 1) if order < 2 else None

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        return self._total.at(np.asarray(values[0], float))[self._order]

    def slope(self, node: Node, position: int) -> Node:
        if self._next is None:
            raise InputError("A loss on Dask data has first and second derivatives only.")
        _, previous, enabled, theta = node.args
        return host_call(self._next, node.shape + theta.shape[-1:], previous, enabled, [theta])


class _Model:
    """What the workers know of a loss. `names` is the order of its vectors."""

    def __init__(self, pdf: Pdf, region: Region, names: Sequence[str]) -> None:
        self.pdf, self.region, self.names = pdf, region, names
        self.token, self.graph = uuid.uuid4().hex, modes.current.graph

    def __getstate__(self) -> dict[str, Any]:
        """The density stays packed on its way through the scheduler."""
        state = dict(vars(self))
        pdf = state.pop("pdf", None)
        return state if "_packed" in state else state | {"_packed": pickled(pdf)}

    @functools.cached_property
    def pdf(self) -> Pdf:
        return pickle.loads(vars(self)["_packed"])  # type: ignore[no-any-return]


class _Share(NLL):
    """A partition's share of one term: the loss, or either estimate of the variance of its gradient."""

    term: str

    def _of_data(self) -> Node:
        super()._of_data()
        if self.term == "loss" or self._weights is None:
            return -self._summed(self._logarithms, self._weights)
        if self.term == "sandwich":
            return self._score_covariance(self.term)
        return -self._summed(self._logarithms, self._weights * self._weights)


def _made(kind: type[Kind], model: Pdf, region: Region, events: Events, **more: Any) -> Kind:
    """From events that are checked already."""
    loss, state = kind.__new__(kind), {"model": model, "constraints": (), "_region": region, "_data": events}
    loss.__setstate__(state | {"_is_weighted": events.weights is not None} | more)
    return loss


def _derivatives_in(partition: Partition, model: _Model, term: str, theta: Floats) -> Derivatives | None:
    if partition.events is None:
        return None
    if (model.token, term) not in partition.kept:
        with modes.mode(graph=model.graph):
            share = _made(_Share, model.pdf, model.region, partition.events, term=term)
            partition.kept[model.token, term] = share._objective(), [model.names.index(each) for each in share.names]
    objective, places = partition.kept[model.token, term]
    gradient, hessian = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    with np.errstate(all="ignore"):
        # At every point, since a worker cannot know which is the last.
        if objective.doubtful_grids(theta[places]):
            objective.adapt(theta[places])
        value, gradient[places], hessian[np.ix_(places, places)] = objective.hessian(theta[places])
    return value, gradient, hessian


def _problem_in(partition: Partition, model: _Model, theta: Floats) -> str | None:
    if (events := partition.events) is None:
        return None
    density = model.pdf._density_for(eager=model.graph is False)
    values = dict(zip(model.names, theta.tolist(), strict=True))
    return problem_with(
        density, values, events.columns, lambda i: f"{events.locate(i)} of partition {partition.number}"
    )
