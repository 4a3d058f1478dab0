"""Runs a SciPy method in the problem's natural scales, and judges the result without SciPy's absolute tolerances."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph.errors import FitgraphError
from fitgraph.system.optimality import PROBE, LocalModel, NonlinearProgram, nonzero

_WITHOUT_SLOPES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_BUDGETS = {"maxiter", "maxfev", "maxfun"}
_MAX_ROUNDS = 20
_MAX_NEWTON_STEPS = 10
# A step of this share of each probe is not worth a new model, which takes two Jacobians for each.
_POLISHED = 1e-5
# The scaled objective where a cycle has no solution. It is finite, so that a line search can interpolate.
_UNSOLVED = 1e3


def minimise(problem: NonlinearProgram, x0: Any, method: Any, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The last point, and why it is no minimum, or "" if it is one.

    The scales at the start can be far from those at the minimum, so each round takes them from where it begins.
    """
    x0 = problem.clipped(x0)
    start, tolerance = problem.evaluate(x0)[0], max(options.get("tol") or 0.0, 1e-9)
    if not np.isfinite(start).all():
        return x0, "The objective or a constraint is not a finite number at the start."
    # Probes and trial points may overflow, and are then not used.
    with np.errstate(all="ignore"):
        model = LocalModel(problem, x0, abs(x0))
        sizes = np.where(x0 == 0, model.probes, abs(x0))
        for _ in range(_MAX_ROUNDS):
            before, (x, found) = model.x, _by_scipy(model, method, options, _way_down(model, start[0], tolerance))
            options = {key: value for key, value in options.items() if key != "initial_simplex"}
            is_spent = not found.success and bool(_BUDGETS & options.keys())
            if _is_finite(problem, x):
                model = _model_at(problem, x, sizes)
            model = model if is_spent else _polished(model, sizes, start[0])
            fault = _fault(model, start[0], tolerance)
            if not fault or is_spent or np.array_equal(model.x, before):
                break
    return model.x, fault and f"{fault} SciPy said: {found.message}"


def _is_finite(problem: NonlinearProgram, x: Any) -> bool:
    found = _solved(problem, x) if np.all(abs(x) < 1e150) else None
    return bool(found and np.all(abs(found[0]) < 1e300))


def _solved(problem: NonlinearProgram, x: Any) -> tuple[Any, Any] | None:
    """The values and the slopes at a trial point, unless a solver fails there."""
    try:
        return problem.evaluate(x)
    except FitgraphError:
        return None


def _model_at(problem: NonlinearProgram, x: Any, sizes: Any) -> LocalModel:
    return LocalModel(problem, x, np.maximum(abs(x), sizes))


def _by_scipy(model: LocalModel, method: Any, options: Mapping[str, Any], start: Any) -> tuple[Any, Any]:
    """The method sees z = (x - origin) / scales, with the objective and the constraints changing by about 1."""
    from scipy import optimize

    problem, origin, count = model.problem, model.x, len(model.values) - 1
    scales, curvatures = model.lengths, abs(model.hessian.diagonal())
    # What the limits hold back is left out, or it would dwarf what there is to gain.
    slope = (abs(model.slopes[0]) * scales).max()
    unit = max((abs(model.gradient) * scales).max(), PROBE * slope)
    if not unit or start is not origin or model.excess.max() > 1:
        unit = max(slope, (curvatures * scales**2).max()) or 1.0
    scales = np.minimum(scales, np.sqrt(unit / curvatures) * 10)
    # Powers of two scale without rounding.
    scales = 2.0 ** np.round(np.log2(scales))
    units = np.concatenate([[unit], nonzero((abs(model.slopes[1:]) * scales).max(axis=1))])
    units[1:] = np.where(model.slopes[1:].any(axis=1), units[1:], nonzero(problem.violations(origin)[:count]))
    zeros = np.concatenate([model.values[1:], origin])
    lower, upper = ((limit - zeros) / np.concatenate([units[1:], scales]) for limit in (problem.lower, problem.upper))

    def point(z: Any) -> Any:
        return problem.clipped(origin + scales * z)

    def values(z: Any) -> Any:
        try:
            return (problem.values(point(z)) - model.values) / units
        except FitgraphError:
            return np.array([_UNSOLVED, *np.zeros(count)])

    def slopes(z: Any) -> Any:
        found = _solved(problem, point(z))
        return (found[1] if found else 0 * model.slopes) * scales / units[:, None]

    own = {key: value for key, value in options.items() if key != "tol"}
    if own.get("initial_simplex") is not None:
        own["initial_simplex"] = (np.asarray(own["initial_simplex"]) - origin) / scales
    elif str(method).lower() == "nelder-mead":
        # SciPy sizes its simplex by the start, which is 0 here.
        steps = np.where(upper[count:] > -lower[count:], 0.05, -0.05)
        own["initial_simplex"] = (start - origin) / scales + np.vstack([0 * steps, np.diag(steps)])
    conditions = optimize.NonlinearConstraint(
        lambda z: values(z)[1:], lower[:count], upper[:count], jac=lambda z: slopes(z)[1:]
    )
    with warnings.catch_warnings():
        # Advice on SciPy's own arguments, which the user does not give.
        warnings.filterwarnings(
            "ignore", "delta_grad == 0|Equality and inequality constraints|Values in x were outside"
        )
        found = optimize.minimize(
            lambda z: values(z)[0],
            (start - origin) / scales,
            jac=None if str(method).lower() in _WITHOUT_SLOPES else lambda z: slopes(z)[0],
            method=method,
            bounds=optimize.Bounds(lower[count:], upper[count:])
            if np.isfinite([lower[count:], upper[count:]]).any()
            else None,
            constraints=conditions if np.isfinite([lower[:count], upper[:count]]).any() else (),
            tol=options.get("tol", 1e-10),
            options=own,
        )
    return point(found.x), found


def _way_down(model: LocalModel, start: float, tolerance: float) -> Any:
    """Where a round begins: off a saddle or a maximum, where a method that follows the slope would stay."""
    if not _is_stationary(model, start, tolerance):
        return model.x
    direction = model.best_probe[1] - model.x if model.escape is None else model.escape
    if not direction.any():
        return model.x
    return model.problem.clipped(model.x + 0.01 * direction / abs(direction / model.lengths).max())


def _polished(model: LocalModel, sizes: Any, start: float) -> LocalModel:
    """Newton steps, which use slopes alone and so go on where the rounding of the objective stops a line search."""
    problem = model.problem
    for _ in range(_MAX_NEWTON_STEPS):
        if np.all(abs(model.step) <= _POLISHED * model.probes):
            break
        x = problem.clipped(model.x + model.step)
        # A minimum at 0 is never reached to a relative tolerance.
        is_small = (abs(x) < 1e-7 * sizes) & (abs(x) <= 10 * abs(model.step))
        trials = [problem.clipped(np.where(is_small, 0.0, x)), x] if x[is_small].any() else [x]
        trials = [trial for trial in trials if np.any(abs(trial - model.x) > 1e-14 * abs(model.x))]
        models = (_model_at(problem, trial, sizes) for trial in trials if _is_no_worse(model, trial, start))
        # Once the steps stop shrinking, they are noise.
        length = 0.9 * abs(model.step / model.probes).max()
        following = next((each for each in models if abs(each.step / model.probes).max() < length), None)
        if following is None:
            break
        model = following
    return model


def _is_no_worse(model: LocalModel, x: Any, start: float) -> bool:
    """By the Lagrangian, within rounding. A step may leave a curved constraint by a little, which the next mends."""
    problem = model.problem
    try:
        values = problem.evaluate(x)[0]
    except Exception:
        # The user asked for no value here, so a model may refuse it in any way.
        return False
    moved = np.concatenate([values[1:] - model.values[1:], x - model.x])
    rise = values[0] - model.values[0] - model.multipliers @ moved
    allowed = np.maximum(problem.violations(model.x), 1e4 * model.slack)
    # An objective near 0 may be a difference of terms as large as it was at the start.
    rounding = 1e-13 * (model.magnitudes[0] + abs(start - model.values[0])) + model.resolution(1e-11)
    is_lower = rise <= rounding or model.excess.max() > 1
    return bool(is_lower and np.all(problem.violations(x) <= allowed) and _is_finite(problem, x))


def _negligible(model: LocalModel, start: float, tolerance: float) -> float:
    """A change in the objective. Its size alone would not do, since it may have any offset."""
    progress = max(abs(start - model.values[0]), model.resolution(1e-3))
    size = model.magnitudes[0] + abs(model.multipliers[: len(model.values) - 1]) @ model.magnitudes[1:]
    at_limits = abs(model.multipliers) @ model.slack
    return float(tolerance * min(size, progress) + model.resolution(1e-11) + 1e-3 * at_limits)


def _is_stationary(model: LocalModel, start: float, tolerance: float) -> bool:
    is_near = np.all(abs(model.step) <= max(10, tolerance / PROBE) * model.probes)
    return bool(is_near and model.gain <= _negligible(model, start, tolerance))


def _fault(model: LocalModel, start: float, tolerance: float) -> str:
    names, count = model.problem.names, len(model.values) - 1
    if model.excess.max() > 1:
        worst = int(model.excess.argmax())
        return f"The constraint on '{names[worst]}' is missed by {model.problem.violations(model.x)[worst]:.3g}."
    if not model.has_slopes:
        return "A derivative is not a number at this point, so it cannot be shown to be an optimum."
    if not _is_stationary(model, start, tolerance):
        worst = int(abs(model.step / model.probes).argmax())
        return f"This is no optimum: the objective still improves along '{names[count + worst]}'."
    fall = model.values[0] - model.best_probe[0]
    if model.escape is not None or fall > _negligible(model, start, tolerance) + 1e-13 * model.magnitudes[0]:
        return "This is no optimum: the slope is 0, but the objective improves nearby."
    if model.is_flat and not count:
        return "The objective does not change near this point. Start where it does."
    return ""
