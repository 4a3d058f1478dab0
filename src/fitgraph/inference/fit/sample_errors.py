"""The error that a fit takes from the statistics of the samples that normalise its densities.

The loss L depends on a sample through sums S = Σ w·f. One simulated event moves the gradient by the slope of
(∂L/∂S)·w·f in the parameters, and the variance of the gradient is the sum of those moves squared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.graph.node import TABLE, Node, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.model.density.samples import SampleSum
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

# This many events give the variance to a few percent.
_ROWS_PER_SUM = 8192
_STEP = 1e-6


def added_covariance(problem: Problem, point: Point, inverse: Floats, covered: Mask) -> Floats | None:
    """H⁻¹ V H⁻¹, for the inverse Hessian on the `covered` parameters. None if there are no samples."""
    markers = [] if problem.samples_are_exact else problem.objective.sample_sums()
    if not markers:
        return None
    here, variance = problem.at(point.x), np.zeros((len(point.x),) * 2)
    # Densities that share a sample fluctuate together.
    groups: dict[tuple[int, bytes], list[Node]] = defaultdict(list)
    for marker in markers:
        columns, weights = marker.attr.sample
        groups[len(weights), columns[min(columns)][:64].tobytes()].append(marker)
    for (count, _), group in groups.items():
        rows = slice(
            None,
            None,
            -(-count // (_ROWS_PER_SUM * max(1 if each.attr.rows else each.attr.array.size for each in group))),
        )
        moves, weights = sum(_moves(problem, here, each, rows) for each in group), group[0].attr.sample.weights[rows]
        # The weights are scaled to a fixed total.
        moves = np.where(covered, moves - np.outer(weights / weights.sum(), np.sum(moves, axis=0)), 0)
        variance += moves.T @ moves * (len(weights) / count)
    known = np.nan_to_num(np.asarray(inverse))
    return known @ variance @ known


def _moves(problem: Problem, here: Point, marker: Node, rows: slice) -> Floats:
    """A row for each of those events, as if they were the whole sample."""
    own, values = marker.attr, problem.named(here.x)
    sums, moves = own.sums[rows], np.zeros((len(own.sums[rows]), len(here.x)))
    for number in range(own.array.size):
        if not number or own.rows:
            areas, slopes = _terms(own, rows, number, values)
        chosen, scale = sums >= 0 if own.rows else sums == number, len(own.sums) / len(sums)
        if not (step := _STEP * scale * abs(areas[chosen]).sum()):
            continue
        shifted = table(step * (np.arange(own.array.size) == number).reshape(own.array.shape), marker.shape)
        value, gradient = problem.objective.with_tables_at({marker: shifted}, here.x)
        change = (value - here.value) * slopes[chosen] + np.outer(areas[chosen], gradient - here.gradient)
        moves[chosen] += change * (scale / step)
    return moves


def _terms(own: SampleSum, rows: slice, number: int, values: Mapping[str, float]) -> tuple[Floats, Floats]:
    """What those events add to a sum, and the slopes of that in the parameters."""
    if own.form:
        # Products of matrices, which are many times faster than the shape's own Jacobian.
        (form, columns), weights = own.form, own.sample.weights[rows]
        factors, jacobian = linearised_at(form.factors, values)
        areas, slopes = np.zeros(len(weights)), np.zeros((len(weights), len(values)))
        for (first, left), (second, right) in form.sides({leaf: each[rows] for leaf, each in columns.items()}):
            a, b = factors[first] @ left, factors[second] @ right
            areas += weights * a * b
            slopes += (left * (weights * b)).T @ jacobian[first] + (right * (weights * a)).T @ jacobian[second]
        return areas, slopes
    (terms,) = substitute([own.terms], {leaf: table(each[number]) for leaf, each in (own.rows or {}).items()})
    if not isinstance(terms.shape[0], Dim):
        areas, every = linearised_at(terms, values)
        return areas[rows], every[rows]
    tables = [each for each in toposort([terms]) if each.op is TABLE and each.shape[:1] == terms.shape]
    (terms,) = substitute([terms], {each: table(each.attr.array[rows], each.shape) for each in tables})
    return linearised_at(terms, values)
