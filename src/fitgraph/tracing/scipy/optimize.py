"""SciPy's root finders. They solve to rounding error, whatever tolerance is asked for."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.autodiff.derive import jvp
from fitgraph.graph.failure import Failure
from fitgraph.tracing.array import Array, lift, unsupported
from fitgraph.tracing.solving.bodies import fail_if, final, present, real, traced_once
from fitgraph.tracing.solving.newton import Equations, root_of, state_like, with_implicit_derivatives

# Halving alone gets from one end of the floats to the other in as many.
_MAX_TURNS = 2200
_TOLERANCES = frozenset("xtol rtol tol maxiter disp fprime fprime2 x1 maxfev factor epsfcn jac method options".split())  # noqa: SIM905


def _check(name: str, options: dict[str, Any]) -> None:
    if unknown := [
        key
        for key, each in options.items()
        if (key not in _TOLERANCES and each) or (key in ("jac", "fprime") and each is True)
    ]:
        raise unsupported(f"scipy.optimize.{name} with {unknown[0]}=")


def bracketed(f: Callable[..., Any], a: Any, b: Any, args: Any = (), **options: Any) -> Any:
    """Newton's steps while they stay within the bracket and shrink, and otherwise halving."""
    _check("brentq", options)
    function, (a, b) = traced_once(f, [0.0], args), (real(each)._without_derivative() for each in (a, b))
    at_a, at_b = function(a), function(b)
    fail_if(
        ~(np.sign(at_a) * np.sign(at_b) <= 0),
        "A root finder needs different signs at the ends of its bracket, and one is at ",
        a,
        ".",
    )
    going, turns, x, negative, positive, last = state_like(True), state_like(0), *(state_like(0.0) for _ in range(4))
    value = function(x)
    low, high = np.where(value < 0, x, negative), np.where(value < 0, positive, x)
    step = value / Array(jvp([value.node], {x.node: lift(1.0)})[0])
    is_good = ((x - step - low) * (x - step - high) <= 0) & (2 * abs(step) < last)
    following = np.where(value == 0, x, np.where(is_good, x - step, (low + high) / 2))
    moved, rises = abs(following - x), (at_a < 0) | (at_b > 0)
    found = final(
        [
            (going, True, (moved > 2e-16 * abs(x)) & (turns < _MAX_TURNS)),
            (turns, 0, turns + 1),
            (x, np.where(at_a == 0, a, np.where(at_b == 0, b, (a + b) / 2)), following),
            (negative, np.where(rises, a, b), low),
            (positive, np.where(rises, b, a), high),
            (last, abs(b - a), moved),
        ]
    )[2]._without_derivative()
    u = state_like(np.zeros(1))
    return Array(with_implicit_derivatives(Equations(u, function(u[0])[None]), found[None].node))[0]


def _from_guess(name: str, f: Callable[..., Any], start: Any, args: Any) -> Any:
    function, u = traced_once(f, [start], args), state_like(np.ravel(start))
    residual = np.ravel(function(u.reshape(start.shape) if start.ndim else u[0]))
    failures = (
        Failure(f"scipy.optimize.{name} did not converge: the residual is ", ". Give a better first guess."),
        Failure(f"The equations of scipy.optimize.{name} do not determine their root: its relative error is ", "."),
    )
    return root_of(present(), Equations(u, residual), real(np.ravel(start))._without_derivative(), "newton", failures)


def newton(func: Callable[..., Any], x0: Any, fprime: Any = None, args: Any = (), **options: Any) -> Any:
    _check("newton", options)
    found = _from_guess("newton", func, start := real(x0), args)
    return found.reshape(start.shape) if start.ndim else found[0]


def fsolve(func: Callable[..., Any], x0: Any, args: Any = (), **options: Any) -> Any:
    _check("fsolve", options)
    return _from_guess("fsolve", func, np.ravel(real(x0)), args)


def root(fun: Callable[..., Any], x0: Any, args: Any = (), **options: Any) -> Any:
    """A failure is raised, so whatever is returned is a success."""
    return types.SimpleNamespace(x=fsolve(fun, x0, args, **options), success=True, message="")


def root_scalar(
    f: Callable[..., Any], args: Any = (), method: Any = None, bracket: Any = None, x0: Any = None, **options: Any
) -> Any:
    found = (
        newton(f, x0, args=args, **options)
        if bracket is None
        else bracketed(f, bracket[0], bracket[1], args, **options)
    )
    return types.SimpleNamespace(root=found, converged=True, flag="converged")


STAND_INS = {
    **dict.fromkeys(["brentq", "brenth", "bisect", "ridder", "toms748"], bracketed),
    **{each.__name__: each for each in (newton, fsolve, root, root_scalar)},
}
