"""The error that a fit takes from the statistics of the samples that normalise its densities.

The loss L depends on a sample through sums S = Σ w·f. One simulated event moves the gradient by the slope of
(∂L/∂S)·w·f in the parameters, and the variance of the gradient is the sum of those moves squared.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.graph.node import TABLE, Node, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

# This many events give the variance to a few percent.
_ROWS_PER_SUM = 8192
_STEP = 1e-5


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
        rows = slice(None, None, -(-count // (_ROWS_PER_SUM * max(each.attr.array.size for each in group))))
        moves, weights = sum(_moves(problem, here, each, rows) for each in group), group[0].attr.sample.weights[rows]
        # The weights are scaled to a fixed total.
        moves = np.where(covered, moves - np.outer(weights / weights.sum(), np.sum(moves, axis=0)), 0)
        variance += moves.T @ moves * (len(weights) / count)
    known = np.nan_to_num(np.asarray(inverse))
    return known @ variance @ known


def _moves(problem: Problem, here: Point, marker: Node, rows: slice) -> Floats:
    """A row for each of those events, as if they were the whole sample."""
    ones, terms, sums = marker.attr.array, marker.attr.terms, marker.attr.sums[rows]
    columns = [each for each in toposort([terms]) if each.op is TABLE and each.shape[:1] == terms.shape]
    if isinstance(terms.shape[0], Dim):
        (terms,) = substitute([terms], {each: table(each.attr.array[rows], each.shape) for each in columns})
        rows = slice(None)
    areas, slopes = (each[rows] for each in linearised_at(terms, problem.named(here.x)))
    moves = np.zeros_like(slopes)
    for number in range(ones.size):
        if not (total := areas[own := sums == number].sum()):
            continue
        scaled = ones + _STEP * (np.arange(ones.size) == number).reshape(ones.shape)
        value, gradient, _ = problem.objective.with_tables({marker: table(scaled)}).hessian(here.x)
        shares = areas[own, None] / total
        of_shares = (slopes[own] - shares * slopes[own].sum(axis=0)) / total
        moves[own] = ((value - here.value) * of_shares + shares * (gradient - here.gradient)) / _STEP
    return moves
