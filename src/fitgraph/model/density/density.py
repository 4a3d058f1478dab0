"""A density as graph: a weighted sum of normalised factors, each a shape or a product of densities."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.codegen.runtime.program import Program
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Graph, Node, added, constant, table, toposort
from fitgraph.graph.rewrite import separate_data, strip_markers, substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.log_sum_exp import Component
from fitgraph.model.density.samples import Sample
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.adaptive import AtValues, Integral, integrals_in, with_values
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.integration.cubature import BoxIntegral
from fitgraph.model.integration.gauss_legendre import gauss_legendre
from fitgraph.model.observable_leaves import POINTS, along, column, observables_in
from fitgraph.model.ranges import Interval, Region, Side, boxes, intervals_of, is_infinite, is_inside
from fitgraph.model.variables import Observable, distinct
from fitgraph.tracing import modes

Columns = Mapping[str, Floats]
_MAX_PREPARED = 64


class Part(NamedTuple):
    weight: Node
    factor: Shape | Joint | Marginal


@dataclass(frozen=True, eq=False)
class Density:
    """Σ weight × factor. The weights are yields if it is `extended`, and else add up to 1."""

    label: str
    parts: tuple[Part, ...]
    extended: bool = False

    @classmethod
    def of(cls, factor: Shape | Joint | Marginal) -> Density:
        return cls(factor.label, (Part(constant(1.0), factor),))

    @property
    def observables(self) -> tuple[Observable, ...]:
        """Those that it is normalised over."""
        return self.parts[0].factor.observables

    @functools.cached_property
    def conditions(self) -> tuple[Observable, ...]:
        """The others that it depends on."""
        given = [each for weight, factor in self.parts for each in (*factor.conditions, *observables_in([weight]))]
        return distinct([*self.observables, *given])[len(self.observables) :]

    @property
    def needs(self) -> tuple[Observable, ...]:
        return self.observables + self.conditions

    @functools.cached_property
    def discrete(self) -> dict[str, Floats]:
        """The values of each observable that takes only some."""
        listed = {x.name: np.array(x.values) for x in self.needs if x.values}
        return listed | {name: values for shape in self.shapes() for name, values in shape.discrete.items()}

    @functools.cached_property
    def is_line(self) -> bool:
        """Whether it is a plain function of one continuous observable."""
        return len(self.needs) == 1 and all(isinstance(f, Shape) and f.is_line for _, f in self.parts)

    @property
    def total(self) -> Node:
        return added(part.weight for part in self.parts) if self.extended else constant(1.0)

    def shapes(self) -> list[Shape]:
        return list(dict.fromkeys(shape for _, factor in self.parts for shape in factor.shapes()))

    def nodes(self) -> list[Node]:
        return [node for weight, factor in self.parts for node in (*factor.nodes(), weight)]

    def components(self) -> list[Component]:
        return [factor.component.scaled(weight) for weight, factor in self.parts]

    def normalised(self) -> Node:
        return log_sum_exp.density(self.components()) / self.total

    def as_factor(self, observables: Sequence[Observable]) -> Node:
        """For a shape that is normalised over `observables`, which makes a constant norm needless."""
        (_, factor), *others = self.parts
        is_constant = {x.name for x in factor.conditions}.isdisjoint(x.name for x in observables)
        if isinstance(factor, Joint) and not others:
            return functools.reduce(operator.mul, (each.as_factor(observables) for each in factor.densities))
        if isinstance(factor, Shape) and not others and is_constant:
            return factor.heights
        return self.normalised()

    def on_sample(self, sample: Sample) -> Density:
        """With each part normalised on the sample instead."""
        parts = []
        for weight, factor in self.parts:
            heights = Density.of(factor).as_factor(self.observables)
            discrete = {x.name: self.discrete[x.name] for x in self.observables if x.name in self.discrete}
            parts.append(Part(weight, Shape(factor.label, self.observables, heights, discrete, sample=sample)))
        return Density(self.label, tuple(parts), self.extended)

    def weight_in(self, region: Region) -> Node:
        """The yield or probability inside a region."""
        if not any(x.name in region for x in self.observables):
            return self.total
        return added(weight * (factor.probability(region) or constant(1.0)) for weight, factor in self.parts)

    def on(
        self, nodes: Sequence[Node], columns: Columns, *, interpolating: bool = False
    ) -> tuple[list[Node], dict[str, Node]]:
        """The nodes at events; and the table that holds each column. Costly closed forms may be interpolated."""
        events = (Dim(object()),)
        tables = {x.name: table(columns[x.name], events) for x in self.needs if x.name in columns}
        replacements = {column(x): tables[x.name] for x in self.needs if x.name in columns}
        for integral in integrals_in(nodes):
            if isinstance(integral, RowIntegral):
                replacements[integral.leaf()] = integral.given(columns, events).leaf()
        formulas = {
            n: each for shape in self.shapes() if interpolating for n, each in shape.integrator.formulas.items()
        }
        for node in toposort(nodes) if formulas else ():
            if node in formulas and (integral := formulas[node].given(columns, events)).is_worth_interpolating():
                replacements[node] = integral.leaf()
        nodes, first = substitute(nodes, replacements), next(iter(tables.values()))
        # A flat density must still refer to a column, which is what tells the number of events.
        return [
            ops.where(first > math.inf, 0, n) if n.shape and first not in toposort([n]) else n for n in nodes
        ], tables

    def at(self, node: Node, values: Mapping[str, float], columns: Columns | None = None) -> Floats:
        """In NumPy, with no compilation, unless the mode asks for that."""
        if not modes.current.graph and (prepared := self._prepared(node, tuple(columns or ()))):
            return prepared(values, columns or {})
        nodes = strip_markers(with_values(self.on([node], columns)[0] if columns else [node], values))
        if not modes.current.graph:
            return evaluate(nodes, {})[0]
        graph, tables = separate_data(Graph((), tuple(nodes)))
        arrays = [each.attr.array for each in tables]
        sizes = {
            dim: n
            for leaf, a in zip(graph.inputs, arrays, strict=True)
            for dim, n in zip(leaf.shape, a.shape, strict=True)
        }
        return Program(graph, len(arrays)).bind([], sizes)(*arrays)[0]  # type: ignore[arg-type]

    def _prepared(self, node: Node, names: tuple[str, ...]) -> AtValues | None:
        """A check evaluates the same few nodes after every fit. An integral for each event needs the events first."""
        known: dict[object, AtValues | None] = vars(self).setdefault("_evaluators", {})
        if (node, names) not in known:
            if len(known) > _MAX_PREPARED:
                known.clear()
            is_by_row = any(isinstance(each, RowIntegral) for each in integrals_in([node]))
            leaves = {x.name: column(x) for x in self.needs if x.name in names}
            known[node, names] = None if is_by_row else AtValues(node, leaves)
        return known[node, names]

    def weighted_points(self, values: Mapping[str, float], region: Region) -> tuple[Columns, Floats]:
        """Quadrature points, and the yield or probability that each stands for.

        They resolve every shape, one with no yield too, since a fit to them may give it one.
        """
        columns, weights = self._line_rule(values, region) if self.is_line else self._box_rule(values, region)
        weights = weights * self.at(log_sum_exp.density(self.components()), values, columns)
        if not (weights >= 0).all():
            raise InputError(f"There are no Asimov data at these values, since '{self.label}' is not a valid density.")
        return {name: each[weights > 0] for name, each in columns.items()}, weights[weights > 0]

    def _line_rule(self, values: Mapping[str, float], region: Region) -> tuple[Columns, Floats]:
        (x,), rules = self.observables, []
        for interval in intervals_of(x, region):
            edges = self._edges_along(x, interval, values)
            # Finer than an integral needs, since the logarithm of a sum bends where its terms cross.
            rules.append(gauss_legendre(np.interp(np.arange(4 * len(edges) - 3) / 4, np.arange(len(edges)), edges)))
        points, weights = map(np.concatenate, zip(*rules, strict=True))
        return {x.name: points}, weights

    def infinite_edges(self, sides: Sequence[Side], values: Mapping[str, float]) -> dict[str, Floats]:
        """Panels for each infinite side of a box, if its observable is independent of the others."""
        edges = {x.name: self._edges_along(x, (a, b), values) for x, a, b, _ in sides if is_infinite(a, b)}
        return {name: each for name, each in edges.items() if len(each)}

    def _edges_along(self, x: Observable, interval: Interval, values: Mapping[str, float]) -> Floats:
        """Panels that resolve each shape of `x`. There are none if one depends on other observables."""
        shapes = [shape for shape in self.shapes() if x.name in (each.name for each in shape.observables)]
        if not shapes or any(shape.conditions or not shape.is_line for shape in shapes):
            return np.empty(0)
        integrals = (Integral(along(shape.heights, x), *interval, shape.label) for shape in shapes)
        return np.unique(np.concatenate([each.adapt(values).all_edges for each in integrals]))

    def _box_rule(self, values: Mapping[str, float], region: Region) -> tuple[Columns, Floats]:
        names = [x.name for x in self.observables]
        if (
            sample := first_of(
                shape.sample for shape in self.shapes() if shape.sample and len(shape.observables) == len(names)
            )
        ) is not None:
            kept = is_inside(sample.columns, region)
            return {name: sample.columns[name][kept] for name in names}, sample.weights[kept]
        each_part, rules = log_sum_exp.density([factor.component for _, factor in self.parts]), []
        for sides in boxes(self.observables, region, self.discrete):
            axes = BoxIntegral(each_part, sides, self.label, self.infinite_edges(sides, values)).adapt(values).axes
            points = np.meshgrid(*(axis.points[axis.weights > 0] for axis in axes), indexing="ij")
            weights = functools.reduce(np.multiply.outer, [axis.weights[axis.weights > 0] for axis in axes])
            rules.append([each.ravel() for each in (*points, weights)])
        *columns, weights = map(np.concatenate, zip(*rules, strict=True))
        return dict(zip(names, columns, strict=True)), weights

    def as_integral(self, values: Mapping[str, float], interval: Interval | None = None) -> Integral:
        """The whole normalised density of one observable at these values, with no parameters left."""
        (x,) = self.observables
        (heights,) = with_values([along(self.normalised(), x)], values)
        return Integral(heights, *(interval or (x.low, x.high)), self.label)


class Joint:
    """A product of densities of different observables. Each may be conditional on those before it."""

    def __init__(self, label: str, densities: Sequence[Density]) -> None:
        self.label, self.densities = label, densities
        self.observables = tuple(x for density in densities for x in density.observables)
        given = [x for density in densities for x in density.conditions]
        self.conditions = distinct([*self.observables, *given])[len(self.observables) :]

    @functools.cached_property
    def component(self) -> Component:
        return log_sum_exp.product([log_sum_exp.merged(density.components()) for density in self.densities])

    def shapes(self) -> list[Shape]:
        return [shape for density in self.densities for shape in density.shapes()]

    def nodes(self) -> list[Node]:
        return [node for density in self.densities for node in density.nodes()]

    def probability(self, region: Region) -> Node | None:
        """From the last factor to the first, each of which is integrated together with what depends on it."""
        if not any(x.name in region for x in self.observables):
            return None
        terms: list[_Pending] = []
        for density in reversed(self.densities):
            own = {x.name for x in density.observables}
            linked = [term for term in terms if own & {x.name for x in dependence(term.heights)}]
            terms = [term for term in terms if term not in linked]
            if not linked:
                terms.append(_Pending(density.weight_in(region)))
            elif any(shape.sample for shape in density.shapes()):
                terms.append(
                    _Pending(
                        _on_samples(
                            density, functools.reduce(operator.mul, (term.done(region) for term in linked)), region
                        )
                    )
                )
            else:
                heights = functools.reduce(operator.mul, (term.heights for term in linked), density.normalised())
                terms.append(_Pending(heights, (density, *(each for term in linked for each in term.densities))))
        return functools.reduce(operator.mul, (term.done(region) for term in terms))


@dataclass(frozen=True, eq=False)
class _Pending:
    """To be integrated over the observables of `densities` all at once, since a `RowIntegral` cannot hold another."""

    heights: Node
    densities: tuple[Density, ...] = ()

    def done(self, region: Region) -> Node:
        if not self.densities:
            return self.heights
        whole = Density.of(Joint(self.densities[0].label, self.densities))
        return integrated(self.heights, whole, whole.observables, region)


def _on_samples(density: Density, factor: Node, region: Region) -> Node:
    """The integral of a density times a factor, where the density is relative to that of a sample."""
    terms = []
    for weight, part in density.parts:
        if not isinstance(part, Shape) or not part.sample:
            raise InputError(
                f"'{density.label}' is partly normalised on a sample, and other factors depend on its observables, so "
                "their ranges cannot be cut. Give each of its densities the sample, or narrow the Observable itself."
            )
        heights = weight / density.total * log_sum_exp.density([part.component]) * factor
        terms.append(integrated(heights, density, density.observables, region, part.sample))
    return added(terms)


class Marginal:
    """A density with one of its observables integrated out."""

    def __init__(self, density: Density, dropped: Observable) -> None:
        self.label, self.density, self.conditions = density.label, density, density.conditions
        self.observables = tuple(x for x in density.observables if x.name != dropped.name)
        self.component = Component(constant(1.0), integrated(density.normalised(), density, [dropped], {}), None)

    def shapes(self) -> list[Shape]:
        return []

    def nodes(self) -> list[Node]:
        return [self.component.factor]

    def probability(self, region: Region) -> Node | None:
        return self.density.weight_in(region)


def dependence(node: Node) -> tuple[Observable, ...]:
    """The observables that a node depends on, also through integrals."""
    rows = (each for each in integrals_in([node]) if isinstance(each, RowIntegral))
    return distinct([*observables_in([node]), *(x for each in rows for x in each.conditions)])


def integrated(
    heights: Node, density: Density, observables: Sequence[Observable], region: Region, sample: Sample | None = None
) -> Node:
    """Any function of columns, integrated over some of a density's observables."""
    for integral in integrals_in([heights]):
        if isinstance(integral, RowIntegral):
            raise InputError(
                f"'{integral.name}' is normalised numerically for each '{integral.conditions[0].name}', so it cannot "
                "be integrated over that too. Narrow the observable's own range, or give its integral in closed form."
            )
    discrete = {x.name: density.discrete[x.name] for x in observables if x.name in density.discrete}
    shape = Shape(density.label, tuple(observables), broadcast_to(heights, POINTS.shape), discrete, sample=sample)
    return shape.integral(region) if any(x.name in region for x in observables) else shape.norm
