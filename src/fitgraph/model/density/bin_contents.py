"""What a density expects in each bin of a histogram, as graph.

Independent factors are integrated apart, and their bins multiplied. Contents are flat, with the last axis running
fastest, and are kept as factor × exp(shift) so that those in far tails do not underflow.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node, added, constant, placeholder, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to, gather, max_along, segment_sum, sum_along
from fitgraph.model.data.binning import Binning
from fitgraph.model.density.density import Density, Joint, Marginal
from fitgraph.model.density.log_scale import Scaled, _finite, scaled
from fitgraph.model.density.samples import SampleSum, terms_of
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.bins import BinIntegrals
from fitgraph.model.integration.cells import CellIntegrals, Edges, bin_indices, mesh_of, shape_of
from fitgraph.model.integration.stretched_bins import bin_number
from fitgraph.model.observable_leaves import POINTS, along, column, with_columns
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable

_LOW, _HIGH = placeholder("low"), placeholder("high")


def expected_in_bins(density: Density, binning: Binning, total: Node | None) -> tuple[list[Node], Scaled]:
    """Each part's contents of the used bins, and their sum. They are scaled to add up to `total`, if that is given."""
    parts = _parts(density, binning.edges)
    if len(binning.used) < math.prod(binning.shape):
        used = table(binning.used)
        parts = [_gathered(part, used) for part in parts]
    whole = _sum(parts)
    if total is not None:
        shift = whole.shift and _finite(max_along(whole.size()))
        scale = Scaled(total / sum_along(whole.relative_to(shift) if shift else whole.factor), shift and -shift)
        parts, whole = [_product(part, scale) for part in parts], _product(whole, scale)
    return [part.value() for part in parts], whole


def _parts(density: Density, edges: Edges) -> list[Scaled]:
    return [_product(Scaled(weight), _probabilities(factor, edges)) for weight, factor in density.parts]


def _probabilities(factor: Shape | Joint | Marginal, edges: Edges) -> Scaled:
    if isinstance(factor, Joint):
        return _of_joint(factor, edges)
    if isinstance(factor, Marginal):
        # The observable that is integrated out has a single bin.
        dropped = {x.name: np.array([x.low, x.high]) for x in factor.density.observables if x.name not in edges}
        for x in (x for x in factor.density.observables if x.name in dropped):
            require_finite(x, f"A binned fit of the projection '{factor.label}'")
        return _sum(_parts(factor.density, {**edges, **dropped}))
    return _normalised(factor, _areas(factor, edges))


def _normalised(shape: Shape, areas: Scaled) -> Scaled:
    return _product(Scaled(shape.component.coefficient, shape._shift and -shape._shift), areas)


def _areas(shape: Shape, edges: Edges) -> Scaled:
    if shape.sample or len(shape.discrete) == len(shape.observables):
        return Scaled(_sums(shape, edges))
    if shape.box_table:
        return Scaled(shape.box_table.bin_areas(edges))
    if not shape.is_line:
        cells = CellIntegrals(shape.scaled_heights, shape.observables, edges, shape.discrete, shape.label)
        return Scaled(cells.leaf(), shape._shift)
    (x,) = shape.observables
    if (closed := shape._closed_between(_LOW, _HIGH)) is not None:
        return scaled(substitute([closed], {_LOW: table(edges[x.name][:-1]), _HIGH: table(edges[x.name][1:])})[0])
    areas = BinIntegrals(along(shape.scaled_heights, x), edges[x.name], shape.label).areas()
    return _product(areas, Scaled(constant(1.0), shape._shift))


def _sums(shape: Shape, edges: Edges) -> Node:
    """Over the events of the shape's sample in each bin, or over the values of its discrete observables."""
    columns = shape.sample.columns if shape.sample else mesh_of(shape.discrete)
    bins, count, dims = bin_indices(columns, edges), math.prod(shape_of(edges)), (Dim(object()),)
    kept = bins >= 0
    tables = {column(x): table(columns[x.name][kept], dims) for x in shape.observables}
    (heights,) = substitute([broadcast_to(shape.heights, POINTS.shape)], tables, {POINTS.shape[0]: dims[0]})
    if not shape.sample:
        return segment_sum(heights, table(bins[kept], dims), count)
    marker = SampleSum(
        np.zeros(count), terms_of(shape.heights, shape.observables, shape.sample), shape.sample, bins
    ).node()
    return segment_sum(heights * table(shape.sample.weights[kept], dims), table(bins[kept], dims), count) + marker


def _of_joint(joint: Joint, edges: Edges) -> Scaled:
    """The outer product over the groups of densities that are independent of each other."""
    places = mesh_of({name: np.arange(len(each) - 1) for name, each in edges.items()})
    factors = []
    for group in _dependent_groups(joint.densities):
        names = {x.name for density in group for x in density.observables}
        own = {name: each for name, each in edges.items() if name in names}
        contents = _sum(_parts(group[0], own)) if len(group) == 1 else Scaled(_of_chain(group, own, joint.label))
        if len(own) < len(edges):
            contents = _gathered(contents, table(np.ravel_multi_index([places[name] for name in own], shape_of(own))))
        factors.append(contents)
    return functools.reduce(_product, factors)


def _dependent_groups(densities: Sequence[Density]) -> list[list[Density]]:
    """The connected components, where a density is linked to those that it is conditional on."""
    groups: list[list[Density]] = []
    for density in densities:
        given = {x.name for x in density.conditions}
        linked = [group for group in groups if any(x.name in given for each in group for x in each.observables)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(each for group in linked for each in group), density])
    return groups


def _of_chain(densities: Sequence[Density], edges: Edges, label: str) -> Node:
    """Of a product such as p(x|y) p(y). Where p(x|y) has an integral in closed form, only y needs quadrature."""
    for shape in (shape for density in densities for shape in density.shapes()):
        if shape.sample:
            raise InputError(
                f"'{label}' cannot be integrated over bins: '{shape.label}' is normalised on a sample, and other "
                "factors depend on its observables. Make them one Custom, with a sample of all the observables."
            )
    observables = [x for density in densities for x in density.observables]
    given = {x.name for density in densities for x in density.conditions}
    discrete = {name: values for density in densities for name, values in density.discrete.items()}
    own_edges, terms = dict(edges), []
    for density in densities:
        x = density.observables[0]
        closed = None if x.name in given else _by_bin_number(density, x, edges[x.name])
        if closed is not None:
            discrete[x.name] = np.arange(len(edges[x.name]) - 1, dtype=np.float64)
            own_edges[x.name] = np.arange(len(edges[x.name]), dtype=np.float64) - 0.5
        terms.append(closed or density.normalised())
    return CellIntegrals(functools.reduce(operator.mul, terms), observables, own_edges, discrete, label).leaf()


def _by_bin_number(density: Density, x: Observable, edges: Floats) -> Node | None:
    """The probability of a bin in closed form, where the column of `x` holds the bin's number. None if it has none."""
    number = bin_number(column(x), len(edges) - 1)
    ends: Mapping[Node, Node] = {_LOW: gather(table(edges[:-1]), number), _HIGH: gather(table(edges[1:]), number)}
    terms = []
    for weight, shape in density.parts:
        if not isinstance(shape, Shape) or (closed := shape._closed_between(_LOW, _HIGH)) is None:
            return None
        terms.append(weight * shape._share(shape._scaled(with_columns([closed], ends)[0])))
    return added(terms)


def _product(first: Scaled, second: Scaled) -> Scaled:
    shift = first.shift + second.shift if first.shift and second.shift else first.shift or second.shift
    return Scaled(first.factor * second.factor, shift)


def _sum(terms: Sequence[Scaled]) -> Scaled:
    if len(terms) == 1:
        return terms[0]
    if not any(term.shift for term in terms):
        return Scaled(added(term.factor for term in terms))
    shift = _finite(functools.reduce(ops.maximum, [term.size() for term in terms]))
    return Scaled(added(term.relative_to(shift) for term in terms), shift)


def _gathered(contents: Scaled, indices: Node) -> Scaled:
    factor, shift = contents
    return Scaled(gather(factor, indices), gather(shift, indices) if shift and shift.shape else shift)
