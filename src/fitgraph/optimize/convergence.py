"""Judges a minimum by its Hessian, and turns that into a covariance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Mask
from fitgraph.linalg.lazy_inverse import DeferredInverse
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize.bounded import MAX_DENSE, Point
from fitgraph.optimize.conditioning import Whitened
from fitgraph.optimize.problem import Problem

# The largest estimated distance to the minimum of a valid fit, in units of errordef: 0.01 σ.
_VALID_DISTANCE = 1e-4
# With a diagonal of ones, an eigenvalue below this is rounding.
_SINGULAR = 1e-12
# A squared slope, in units of errordef, that a converged fit can leave.
_LEVEL = 1e-8


class Convergence(NamedTuple):
    """`inverse` is that of the Hessian on the parameters in `covered`, and 0 elsewhere."""

    inverse: Any
    covered: Mask
    edm: float
    problems: list[str]
    # Whether the loss falls along a direction in which `edm` does not show it.
    falls: bool = False


def listed(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > 10:
        quoted[9:] = [f"{len(quoted) - 9} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def inverse_on(point: Point, chosen: Mask) -> Any:
    """The inverse of a block of the Hessian, in place among zeros, or None if the block is not positive definite."""
    hessian: Any = point.hessian
    if not chosen.any():
        return np.zeros((len(chosen),) * 2)
    if isinstance(hessian, LargeHessian):
        hessian.forget_preconditioner()
        hessian = hessian.exact
    inverse: Any = (factor := point.factor_on(chosen)) and factor.unscaled_inverse()
    if isinstance(factor, Whitened):
        return inverse
    if inverse is None or (inverse.diagonal() * hessian.diagonal())[chosen].max() > 1 / _SINGULAR:
        return None
    return inverse


def check_convergence(problem: Problem, point: Point) -> Convergence:
    floating = ~problem.fixed
    # So small a slope holds nothing against a bound, and would hide a flat valley that ends there.
    is_level = point.gradient**2 < _LEVEL * problem.unit(point.value) * point.hessian.diagonal()
    free = problem.free_at(point) | (floating & is_level)
    inverse = inverse_on(point, free)
    if inverse is None and len(free) > MAX_DENSE:
        cause = "The Hessian is not positive definite. Fix or constrain what the data cannot determine."
        return Convergence(DeferredInverse(None, np.where(free, math.nan, 0)), free, math.nan, [cause])
    if inverse is None:
        return _not_a_minimum(problem, point._replace(hessian=np.asarray(point.hessian)), free)
    # A slope towards a bound promises no gain, however flat the way beyond it is.
    slope = np.where(problem.free_at(point), point.gradient, 0)
    shift = point.factor.unscaled_solve(slope) if isinstance(point.factor, Whitened) else inverse @ slope
    edm, problems = 0.5 * float(slope @ shift), []
    if not edm <= _VALID_DISTANCE * problem.unit(point.value):
        worst = problem.loss.names[int(np.argmax(abs(shift * slope)))]
        problems.append(
            f"The minimiser stopped short of a minimum (edm {edm:.2g}), mostly in '{worst}'. "
            "The loss may have a kink or an edge there, or no minimum at all."
        )
    if (free != floating).any() and (whole := inverse_on(point, floating)) is not None:
        return Convergence(whole, floating, edm, problems)
    return Convergence(inverse, free, edm, problems)


def has_converged(problem: Problem, point: Point) -> bool:
    """Whether the value is that of a minimum, which it can be although some parameters are undetermined."""
    if point.converged:
        return True
    with np.errstate(all="ignore"):
        verdict = check_convergence(problem, point)
    return verdict.edm <= _VALID_DISTANCE * problem.unit(point.value) and not verdict.falls


def unidentified_in(point: Point, free: Mask) -> Mask:
    """Those in which the loss has no curvature at all, such as the shape of a peak whose yield is 0."""
    if isinstance(point.hessian, LargeHessian) or np.count_nonzero(point.hessian.diagonal()) == len(free):
        return np.zeros_like(free)
    idle: Mask = free & ~(abs(point.hessian[:, free]).max(axis=1, initial=0) > 0)
    return idle


def _not_a_minimum(problem: Problem, point: Point, free: Mask) -> Convergence:
    """Name the parameters of each flat or falling direction. Their errors are NaN, and the others' are kept."""
    names, hessian = np.array(problem.loss.names), point.hessian
    problems = []
    idle = unidentified_in(point, free)
    if idle.any():
        how = "has no curvature in" if point.gradient[idle].any() else "does not depend on"
        # A parameter on a bound that they do meet is what has switched them off.
        switches = ~free & ~problem.fixed & (abs(hessian[idle]) > 0).any(axis=0)
        problems.append(
            f"The loss {how} {listed(names[idle])} with {listed(names[switches])} on a bound. Fix them, or look for "
            "another minimum with other start values or restarts=."
            if switches.any()
            else f"The loss {how} {listed(names[idle])} here. Fix or remove what the data cannot determine."
        )
    index, undetermined = np.flatnonzero(free & ~idle), idle.copy()
    block = hessian[np.ix_(index, index)]
    scale = 1 / np.sqrt(np.where(block.diagonal() == 0, 1, abs(block.diagonal())))
    curvatures, directions = np.linalg.eigh(block * scale * scale[:, None])
    weak = curvatures < _SINGULAR * max(len(index), 10)
    for chosen, sentence in (
        (weak & (curvatures >= -1e-6), "The data determine only a combination of {}. Fix one, or constrain it."),
        (curvatures < -1e-6, "This is not a minimum: the loss curves downwards along {}. Try other start values."),
    ):
        if chosen.any():
            shares = np.linalg.norm(directions[:, chosen], axis=1)
            undetermined[index[shares > 1e-4]] = True
            problems.append(sentence.format(listed(names[index[shares > 0.05 * shares.max()]])))
    inverse = np.zeros_like(hessian)
    strong = directions[:, ~weak] * scale[:, None]
    inverse[np.ix_(index, index)] = (strong / curvatures[~weak]) @ strong.T
    slope = np.where(free, point.gradient, 0)
    edm = 0.5 * float(slope @ inverse @ slope)
    inverse[np.ix_(undetermined, free)] = inverse[np.ix_(free, undetermined)] = math.nan
    falls = bool(point.gradient[idle].any() or (curvatures < -1e-6).any())
    return Convergence(inverse, free, edm, problems or ["The Hessian is not positive definite."], falls)
