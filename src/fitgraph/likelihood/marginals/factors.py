"""Splits a density into products of independent integrals, and does those that need no new points."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from fitgraph.graph.node import Node, constant
from fitgraph.likelihood.marginals.evaluation import names_in
from fitgraph.likelihood.marginals.selection import Selection
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Density, Joint, Part
from fitgraph.model.density.shape import Shape
from fitgraph.model.pdf.box_table import tabulated_marginal
from fitgraph.model.ranges import Interval

# Stands for all conditional columns together, since an event has them as one row.
_ROWS = ""


class Group(NamedTuple):
    """The integral of a product of `nodes`, where `cuts` pass, over the observables of `densities` in `region`.

    It is averaged over the data's conditional rows if it `has_rows`.
    """

    nodes: tuple[Node, ...]
    densities: tuple[Density, ...]
    cuts: tuple[Node, ...]
    region: tuple[tuple[str, tuple[Interval, ...]], ...]
    has_rows: bool

    def heights(self) -> Node:
        return functools.reduce(operator.mul, self.nodes, constant(1.0))


class Term(NamedTuple):
    """A product of weights and of densities, each of which may be conditional on those before it."""

    weights: tuple[Node, ...]
    densities: tuple[Density, ...]


def terms_of(part: Part) -> list[Term]:
    """Multiplied out, as far as a sum inside a product has several observables or a sample."""
    if not isinstance(part.factor, Joint):
        return [Term((part.weight,), (Density.of(part.factor),))]
    choices = [
        [Term((), (each,))]
        if len(each.observables) == 1 and not any(shape.sample for shape in each.shapes())
        else [term for inner in each.parts for term in terms_of(inner)]
        for each in part.factor.densities
    ]
    return [
        Term((part.weight, *(w for each in chosen for w in each.weights)), sum((each.densities for each in chosen), ()))
        for chosen in itertools.product(*choices)
    ]


def groups_of(term: Term, selection: Selection, axis: Node) -> tuple[Group, list[Group]]:
    """The group that the axis depends on, and the others, which are numbers."""
    own = {x.name for density in term.densities for x in density.observables}
    nodes, kept = list(term.weights), list[Density]()
    needed = set().union(*map(names_in, [axis, *nodes, *selection.cuts]))
    for density in reversed(term.densities):
        names = {x.name for x in density.observables}
        is_cut = not names.isdisjoint(selection.region)
        if names & needed or (is_cut and len(names) > 1):
            kept.insert(0, density)
        elif is_cut:
            nodes.append(density.weight_in(selection.region))
        else:
            continue  # It integrates to 1.
        needed |= {x.name for x in density.conditions}

    def links(names: frozenset[str] | set[str]) -> set[str]:
        return {name if name in own else _ROWS for name in names}

    of_nodes, of_cuts = ([(each, links(names_in(each))) for each in listed] for listed in (nodes, selection.cuts))
    of_densities = [(each, links({x.name for x in each.needs})) for each in kept]
    on_axis = links(names_in(axis))

    def group(names: set[str]) -> Group:
        densities = tuple(each for each, used in of_densities if used & names)
        factors = [each for each, used in of_nodes if used & names or not used | names]
        return Group(
            (*factors, *(log_sum_exp.density(each.components()) for each in densities)),
            densities,
            tuple(each for each, used in of_cuts if used & names),
            tuple((name, tuple(each)) for name, each in selection.region.items() if name in names),
            _ROWS in names,
        )

    linked = _connected([on_axis, *(used for _, used in (*of_nodes, *of_cuts, *of_densities) if used)])
    (main,) = (names for names in linked if names & on_axis)
    return _tabulated(group(main), on_axis), [group(names) for names in (set(), *linked) if names is not main]


def _tabulated(group: Group, on_axis: set[str]) -> Group:
    """A table of several observables has an exact projection on each."""
    if len(group.densities) != 1 or len(group.nodes) > 1 or group.cuts or group.has_rows or len(on_axis) != 1:
        return group
    (density,), region = group.densities, {name: list(each) for name, each in group.region}
    x = next(x for x in density.observables if x.name in on_axis)
    if len(density.observables) == 1 or x.values or (heights := tabulated_marginal(density, x, region)) is None:
        return group
    line = Density.of(Shape(density.label, (x,), heights, {}))
    return Group((heights,), (line,), (), tuple(each for each in group.region if each[0] == x.name), False)


def _connected(sets: Sequence[set[str]]) -> list[set[str]]:
    found: list[set[str]] = []
    for names in sets:
        found = [*(each for each in found if not each & names), names.union(*(each for each in found if each & names))]
    return found
