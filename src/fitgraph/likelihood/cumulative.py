"""The data's distribution function beside the model's, for the tests of Kolmogorov and of Anderson and Darling."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import strip_markers
from fitgraph.likelihood.compiled.bound import grids_at
from fitgraph.likelihood.compiled.structure import on_grids
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.density.sampling import sampler
from fitgraph.model.ranges import Region, intervals_of
from fitgraph.model.variables import leaf_values, parameter_leaves

if TYPE_CHECKING:
    from fitgraph.likelihood.loss import Tables

_MIN_STEPS, _STEPS_PER_PANEL = 2000, 32
_MIN_REFERENCE, _MAX_REFERENCE, _REFERENCE_PER_EVENT = 20_000, 200_000, 10


class Binned(NamedTuple):
    """Along one axis. The distances are those of CMS Combine's GoodnessOfFit."""

    observed: Floats
    expected: Floats

    def _differences(self) -> tuple[Floats, Floats]:
        model, total = np.cumsum(self.expected) / self.expected.sum(), self.observed.sum()
        return (np.cumsum(self.observed) / total - model if total else 0 * model), model

    def ks(self) -> float:
        return float(abs(self._differences()[0]).max())

    def ad(self) -> float:
        differences, model = self._differences()
        inside = (model > 0) & (model < 1 - 1e-12)
        terms = (differences**2 * np.diff(model, prepend=0))[inside] / (model * (1 - model))[inside]
        return float(self.observed.sum() * terms.sum())


class Unbinned(NamedTuple):
    """The model's distribution function at each event, sorted."""

    shares: Floats

    def ks(self) -> float:
        count = len(self.shares)
        above = np.arange(1, count + 1) / max(count, 1) - self.shares
        return float(max(above.max(initial=0), (1 / max(count, 1) - above).max() if count else 0))

    def ad(self) -> float:
        count, shares = len(self.shares), np.clip(self.shares, 1e-12, 1 - 1e-12)
        terms = (2 * np.arange(count) + 1) * (np.log(shares) + np.log1p(-shares[::-1]))
        return float(-count - terms.mean()) if count else 0.0


# From a toy's tables, or none for the data themselves, and the fitted values, to one of those for each axis.
Cumulatives = Callable[["Tables", Mapping[str, float]], Sequence[Binned | Unbinned]]


def data_in(tables: Tables, node: Node) -> Floats:
    return tables.get(node, node.attr.array)


def as_function(node: Node, near: Mapping[str, float]) -> Callable[[Mapping[str, float]], Floats]:
    """Of the parameters, with integrals on the grids that suit `near`."""
    grids = grids_at([node], list(near), np.array(list(near.values())))
    nodes = strip_markers(on_grids([node], grids)[:1])
    leaves = parameter_leaves(nodes)
    evaluate = Evaluator(nodes, list(leaves))
    return lambda values: evaluate(leaf_values(leaves, values))[0]


def of_histogram(
    counts: Node, expected: Node, near: Mapping[str, float], shape: tuple[int, ...], used: Any = slice(None)
) -> Cumulatives:
    """For the projection on each axis. The nodes have the `used` ones of the flat bins."""
    predict = as_function(expected, near)

    def projected(contents: Floats) -> list[Floats]:
        whole = np.zeros(math.prod(shape))
        whole[used] = contents
        axes = range(len(shape))
        return [whole.reshape(shape).sum(axis=tuple(other for other in axes if other != axis)) for axis in axes]

    return lambda tables, values: list(map(Binned, projected(data_in(tables, counts)), projected(predict(values))))


def of_events(density: Density, region: Region, columns: Mapping[str, Node], near: Mapping[str, float]) -> Cumulatives:
    """For the projection on each observable."""
    points, masses, edges = _line(density, region, near) if density.is_line else _sample(density, region, columns, near)
    heights = as_function(density.on([density.normalised()], points)[0][0], near)
    masses = masses if edges is not None else masses / heights(near)
    orders = {x.name: np.argsort(points[x.name], kind="stable") for x in density.observables}
    places = {name: points[name][order] for name, order in orders.items()}

    def compared(name: str, events: Floats, weights: Floats) -> Binned | Unbinned:
        if (values := density.discrete.get(name)) is not None:
            bins = values.searchsorted(events), values.searchsorted(points[name])
            counts = np.bincount(bins[0], None, len(values)), np.bincount(bins[1], weights, len(values))
            return Binned(*(each.astype(float) for each in counts))
        running = np.cumsum(weights[orders[name]])
        if edges is not None:
            return Unbinned(np.interp(np.sort(events), edges, np.append(0, running) / running[-1]))
        return Unbinned(np.interp(np.sort(events), places[name], (running - weights[orders[name]] / 2) / running[-1]))

    def cumulatives(tables: Tables, values: Mapping[str, float]) -> list[Binned | Unbinned]:
        weights = masses * heights(values)
        return [compared(name, data_in(tables, columns[name]), weights) for name in orders]

    return cumulatives


def _line(density: Density, region: Region, near: Mapping[str, float]) -> tuple[Columns, Floats, Floats | None]:
    """The middles, widths and edges of fine steps. One between two fit ranges has no width."""
    (x,), edges, widths = density.observables, [], []
    for interval in intervals_of(x, region):
        panels = density._edges_along(x, interval, near)
        steps = max(_STEPS_PER_PANEL, -(-_MIN_STEPS // (len(panels) - 1))) * (len(panels) - 1)
        edges.append(np.interp(np.linspace(0, len(panels) - 1, steps + 1), np.arange(len(panels)), panels))
        widths += [np.diff(edges[-1]), np.zeros(1)]
    joined = np.concatenate(edges)
    return {x.name: (joined[1:] + joined[:-1]) / 2}, np.concatenate(widths)[:-1], joined


def _sample(
    density: Density, region: Region, columns: Mapping[str, Node], near: Mapping[str, float]
) -> tuple[Columns, Floats, Floats | None]:
    """Events from the model, which are reweighted to other values. The data and all toys meet the same ones."""
    generator, rows = np.random.default_rng(0), len(next(iter(columns.values())).attr.array)
    count = min(max(_MIN_REFERENCE, _REFERENCE_PER_EVENT * rows), _MAX_REFERENCE)
    picked = generator.integers(max(rows, 1), size=count)
    given = {x.name: columns[x.name].attr.array[picked] for x in density.conditions}
    return given | sampler(density, near, region)(count, generator, given), np.ones(count), None
