"""The error that a fit takes from the statistics of the samples that normalise its densities.

The loss L depends on a sample through sums S = Σ w·f. One simulated event moves the gradient by the slope of
(∂L/∂S)·w·f in the parameters, and the variance of the gradient is the sum of those moves squared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats, Mask
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import TABLE, Node, table, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.model.density.samples import SampleSum
from fitgraph.model.integration.adaptive import with_values
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

# This many events give the variance to a few percent.
_ROWS_PER_SUM = 8192
_STEP = 1e-6

Rows = NDArray[np.intp]


def added_covariance(problem: Problem, point: Point, inverse: Floats, covered: Mask) -> Floats | None:
    """H⁻¹ V H⁻¹, for the inverse Hessian on the `covered` parameters. None if there are no samples."""
    markers = [] if problem.samples_are_exact else problem.objective.sample_sums()
    if not markers:
        return None
    here, variance = problem.at(point.x), np.zeros((len(point.x),) * 2)
    # Densities that share a sample fluctuate together.
    groups: dict[tuple[bytes, ...], list[Node]] = defaultdict(list)
    for marker in markers:
        columns, weights = marker.attr.sample
        groups[tuple(each[:: len(each) // 64 + 1].tobytes() for _, each in sorted(columns.items()))].append(marker)
    values = problem.named(point.x)
    for group in groups.values():
        (rows, chances), weights = _chosen([each.attr for each in group], values), group[0].attr.sample.weights
        moves = sum(_moves(problem, here, each, rows, chances) for each in group)
        # The weights are scaled to a fixed total.
        moves = np.where(covered, moves - np.outer(weights[rows] / weights.sum(), (1 / chances) @ moves), 0)
        variance += (moves.T / chances) @ moves
    known = np.nan_to_num(np.asarray(inverse))
    return known @ variance @ known


def _chosen(group: Sequence[SampleSum], values: Mapping[str, float]) -> tuple[Rows, Floats]:
    """Some events at random, with the chance that each had. Those that add much to a sum are preferred."""
    count = len(group[0].sums)
    wanted = _ROWS_PER_SUM * max(1 if each.rows else each.array.size for each in group)
    if count <= wanted:
        return np.arange(count), np.ones(count)
    shares = np.zeros(count)
    for own in group:
        sizes = own.form.leverages if own.form else _areas(own, values)
        squares = np.nan_to_num(sizes) ** 2 * (own.sums >= 0)
        shares += squares / (squares.sum() or 1)
    chances = np.minimum(wanted * (0.5 / count + 0.5 * shares / len(group)), 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
    return rows, chances[rows]


def _areas(own: SampleSum, values: Mapping[str, float]) -> Floats:
    return evaluate(strip_markers(with_values([_terms_of_row(own, own.array.size // 2)], values)), {})[0]


def _terms_of_row(own: SampleSum, number: int) -> Node:
    return substitute([own.terms], {leaf: table(each[number]) for leaf, each in (own.rows or {}).items()})[0]


def _moves(problem: Problem, here: Point, marker: Node, rows: Rows, chances: Floats) -> Floats:
    """How each of those events moves the gradient."""
    own, values = marker.attr, problem.named(here.x)
    sums, moves = own.sums[rows], np.zeros((len(rows), len(here.x)))
    for number in range(own.array.size):
        if not number or own.rows:
            areas, slopes = _terms(own, rows, number, values)
        chosen = sums >= 0 if own.rows else sums == number
        if not (step := _STEP * abs(areas / chances)[chosen].sum()):
            continue
        shifted = table(step * (np.arange(own.array.size) == number).reshape(own.array.shape), marker.shape)
        value, gradient = problem.objective.with_tables_at({marker: shifted}, here.x)
        moves[chosen] += (
            (value - here.value) * slopes[chosen] + np.outer(areas[chosen], gradient - here.gradient)
        ) / step
    return moves


def _terms(own: SampleSum, rows: Rows, number: int, values: Mapping[str, float]) -> tuple[Floats, Floats]:
    """What those events add to a sum, and the slopes of that in the parameters."""
    if own.form:
        # Products of matrices, which are many times faster than the shape's own Jacobian.
        (form, columns, _), weights = own.form, own.sample.weights[rows]
        factors, jacobian = linearised_at(form.factors, values)
        areas, slopes = np.zeros(len(weights)), np.zeros((len(weights), len(values)))
        for (first, left), (second, right) in form.sides({leaf: each[rows] for leaf, each in columns.items()}):
            a, b = factors[first] @ left, factors[second] @ right
            areas += weights * a * b
            slopes += (left * (weights * b)).T @ jacobian[first] + (right * (weights * a)).T @ jacobian[second]
        return areas, slopes
    terms = _terms_of_row(own, number)
    if not isinstance(terms.shape[0], Dim):
        areas, every = linearised_at(terms, values)
        return areas[rows], every[rows]
    tables = [each for each in toposort([terms]) if each.op is TABLE and each.shape[:1] == terms.shape]
    (terms,) = substitute([terms], {each: table(each.attr.array[rows], each.shape) for each in tables})
    return linearised_at(terms, values)
