"""Errors for a likelihood whose events have weights, where the curvature alone gives the wrong ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem

_METHODS = {
    "sandwich": "Errors allow for the weights by the sandwich formula, from each event's exact derivatives.",
    "sumw2": "Errors allow for the weights by SumW2, which is right only if they do not depend on the observables.",
    "uncorrected": "Errors take the weights for counts of events, and are too small or too large if they are not.",
}
_MINOS = " Minos scales the rise of the profile by the corrected variance over the uncorrected one."


def checked_method(method: str) -> str:
    if not isinstance(method, str) or method.lower() not in _METHODS:
        raise InputError(f"There are no errors {method!r}. The choices are {listed(_METHODS)}.")
    return method.lower()


def corrected(problem: Problem, point: Point, inverse: Floats, covered: Mask) -> Floats:
    """H⁻¹ D H⁻¹, where D is the variance of the gradient."""
    scatter = functools.partial(problem.loss._compiled_at, scatter=problem.errors)
    middle = problem.objective.of(scatter, problem.loss._scatter_at_start(problem.errors), point.x).hessian(point.x)[2]
    known = np.nan_to_num(inverse)
    return np.where(np.isnan(inverse), np.nan, known @ np.where(np.outer(covered, covered), middle, 0) @ known)


def problems_with(covariance: Floats, names: Sequence[str]) -> list[str]:
    negative = np.array(names)[covariance.diagonal() < 0]
    return [f"The corrected variance of {listed(negative)} is negative."] if len(negative) else []


def notes_on(problem: Problem) -> list[str]:
    if not problem.loss._is_weighted:
        return []
    return [_METHODS[problem.errors] + ("" if problem.errors == "uncorrected" else _MINOS)]


def refuse_weights(loss: Loss) -> None:
    if loss._is_weighted:
        raise InputError(
            "The events have weights, so the likelihood ratio is not χ², and tests, limits and scans of it would be "
            "wrong. Use the fit's corrected errors or minos, give a scan toys=, or fit the unweighted events."
        )
