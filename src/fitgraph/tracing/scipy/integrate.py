"""Integrals and differential equations, by adaptive steps. A derivative takes the same steps as the value."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import RK45

from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, unsupported
from fitgraph.tracing.solving.bodies import fail_if, final, probe, real, refusal_of_jumps, traced_once
from fitgraph.tracing.solving.newton import state_like

_MAX_PANELS, _MAX_STEPS = 5000, 200_000
# Tighter than SciPy's defaults, since a fit needs values that are smooth in its parameters.
_OF_INTEGRALS, _RELATIVE, _ABSOLUTE = 1e-11, 1e-9, 1e-11
# The relative tolerance of a user who asks for less.
_LOOSEST = 1e-8
# A probe is less exact than the value, since its derivative may be less smooth.
_OF_PROBES = 1000.0
_FINE = np.polynomial.legendre.leggauss(15)


def _lobatto(count: int) -> tuple[Any, Any]:
    """It has points on the ends, so that no jump can hide between panels."""
    legendre = np.polynomial.Legendre.basis(count - 1)
    nodes = np.concatenate([[-1.0], legendre.deriv().roots().real, [1.0]])
    return nodes, 2 / (count * (count - 1) * legendre(nodes) ** 2)


_COARSE = _lobatto(10)


def _integral(function: Callable[[Any], Any], a: Any, b: Any) -> tuple[Any, Any]:
    """Panels march from 0 to 1 in a variable that crowds at the ends, which tames singularities there."""
    going, jumps, turns, sizes = state_like(True), state_like(True), state_like(0), state_like(np.zeros(2))
    done, width, total, error, point = (state_like(0.0) for _ in range(5))
    u = done + width * (np.concatenate([_COARSE[0], _FINE[0]]) + 1) / 2
    u = np.where(is_end := (u <= 0) | (u >= 1), 0.5, u)
    s, rest, slope = u * u * (3 - 2 * u), (1 - u) ** 2 * (1 + 2 * u), 6 * u * (1 - u)
    # An infinite end is brought in as s / (1 - s).
    (low, down), (high, up) = (
        (np.where(np.isinf(end), 0.0, end), np.where(np.isinf(end), np.sign(end), 0.0)) for end in (a, b)
    )
    low, high = np.where(down != 0, high, low), np.where(up != 0, low, high)
    x = np.where(s < 0.5, low + (high - low) * s, high - (high - low) * rest) + up * s / rest + down * rest / s
    weights = np.where(is_end, 0.0, ((high - low) + up / (rest * rest) - down / (s * s)) * (slope * width / 2))
    terms = function(x) * weights
    both = np.stack([terms._without_derivative(), probe(terms, {done.node: None, width.node: None})])
    rules = [np.sum(both[:, part] * rule[1], axis=1) for part, rule in ((slice(10), _COARSE), (slice(10, None), _FINE))]
    gaps, scales = abs(rules[1] - rules[0]), sizes + np.sum(abs(both[:, 10:]) * _FINE[1], axis=1)
    is_kept = ~np.any(gaps > _OF_INTEGRALS * np.array([1, _OF_PROBES]) * (scales + scales[0]) + 1e-300) | (
        width < 1e-13
    )
    reached = np.where(is_kept, done + width, done)
    following = np.minimum(width * np.where(is_kept, 2.0, 0.25), np.minimum(1 - reached, 0.125))
    _, jumps, _, reached, _, total, sizes, error = final(
        [
            (going, True, (reached < 1) & (turns < _MAX_PANELS)),
            (jumps, False, jumps | ((width < 1e-8) & (abs(done - 0.5) < 0.4999))),
            (turns, 0, turns + 1),
            (done, 0.0, reached),
            (width, 0.125, following),
            (total, 0.0, total + np.where(is_kept, np.sum(terms[10:] * _FINE[1]), 0.0)),
            (sizes, 0.0, np.where(is_kept, scales, sizes)),
            (error, 0.0, error + np.where(is_kept & np.isfinite(gaps[0]), gaps[0], 0.0)),
        ]
    )
    fail_if(
        (reached < 1) | (error > 1e-6 * sizes[0]),
        "scipy.integrate.quad did not converge: its error is at least ",
        error,
        ".",
    )
    return total + refusal_of_jumps(
        function(point), [point.node], jumps, "scipy.integrate.quad"
    ), error._without_derivative()


def quad(func: Callable[..., Any], a: Any, b: Any, args: Any = (), *, points: Any = None, **options: Any) -> Any:
    if unknown := [key for key, each in options.items() if each and key not in ("epsabs", "epsrel", "limit")]:
        raise unsupported(f"scipy.integrate.quad with {unknown[0]}=")
    function, a, b = traced_once(func, [0.0], args), real(a), real(b)
    inner = [] if points is None else list(np.sort(real(list(points))))
    ends = [
        a,
        *(
            np.clip(np.where(a < b, x, y), np.minimum(a, b), np.maximum(a, b))
            for x, y in zip(inner, inner[::-1], strict=True)
        ),
        b,
    ]
    parts = [_integral(function, low, high) for low, high in itertools.pairwise(ends)]
    return sum(value for value, _ in parts), sum(error for _, error in parts)


def _solution(
    name: str, rates: Callable[[Any, Any], Any], start: Any, y0: Any, times: Any, rtol: Any, atol: Any, longest: Any
) -> Any:
    """A row for each time, by Dormand and Prince's pair of orders 5 and 4. Steps end on those times."""
    (count,), span = known(*times.node.shape), (times[-1] - start)._without_derivative()
    rtol = np.minimum(rtol, _LOOSEST) if rtol else _RELATIVE
    atol = _ABSOLUTE if atol is None else np.minimum(atol, _ABSOLUTE * _LOOSEST / _RELATIVE)
    going, jumps, turns, row, t, trial = (state_like(each) for each in (True, True, 0, 0, 0.0, 0.0))
    y, change, rows = (state_like(each) for each in (y0, y0, y0 + np.zeros((count, 1))))
    left = np.take(times, np.minimum(row, count - 1)) - t
    arrives = abs(left) <= trial
    h, free = np.where(arrives, left, np.sign(left) * trial), state_like(0.0)
    stages = [rates(t, y)]
    for fraction, weights in zip([*RK45.C[1:], 1.0], [*RK45.A[1:], RK45.B], strict=True):
        reached = y + free * sum(w * k for w, k in zip(weights, stages, strict=False) if w)
        stages.append(rates(t + fraction * free, reached))
    step: Any = np.stack([reached, free * sum(w * k for w, k in zip(RK45.E, stages, strict=True) if w)])
    step, probed = (
        Array(substitute([each.node], {free.node: h.node})[0])
        for each in (step, probe(step, {y.node: change, t.node: None, free.node: None}))
    )
    size = atol + rtol * np.maximum(abs(y), abs(step[0])) + 1e-300
    errors = step[1] / size, probed[1] / (_OF_PROBES * (size + rtol * np.maximum(abs(change), abs(probed[0]))))
    norm = np.sqrt(np.mean(errors[0] ** 2 + errors[1] ** 2))._without_derivative()
    is_kept, factor = norm <= 1, np.where(np.isnan(norm), 0.2, np.clip(0.9 * (norm + 1e-30) ** -0.2, 0.2, 5.0))
    is_stored, proposed = is_kept & arrives, (abs(h) * factor)._without_derivative()
    following = np.minimum(np.where(is_stored, np.maximum(proposed, trial), proposed), longest)
    _, jumps, turns, _, last, *_, rows = final(
        [
            (going, True, (row + is_stored < count) & (turns < _MAX_STEPS + count) & (following >= 1e-15 * abs(span))),
            (jumps, False, jumps | ((trial < 1e-6 * abs(span)) & (abs(t - start) > 1e-4 * abs(span)))),
            (turns, 0, turns + 1),
            (row, 0, row + is_stored),
            (t, start, np.where(is_kept, t + h, t)),
            (trial, np.minimum(1e-3 * abs(span), longest), following),
            (y, y0, np.where(is_kept, step[0], y)),
            (change, probe(y0, {}), np.where(is_kept, probed[0], change)),
            (rows, np.nan, np.where(is_stored & (np.arange(count)[:, None] == row), step[0], rows)),
        ]
    )
    # Where the solution blows up instead, the steps vanish and the rest is NaN, from which a fit steps back.
    problem, advice = (
        f"scipy.integrate.{name} took {_MAX_STEPS:,} steps to reach t = ",
        "Wrap the call in fg.py_function.",
    )
    fail_if(turns > _MAX_STEPS + count, problem, last, f". The problem is stiff. {advice}")
    return rows + refusal_of_jumps(stages[0], [t.node, y.node], jumps, f"scipy.integrate.{name}")


def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    tfirst: bool = False,
    mxstep: int = 0,
    Dfun: Any = None,
) -> Any:
    y0, times = np.atleast_1d(real(y0)), real(t)
    rates = traced_once(func, [0.0, y0], args, slice(None, None, 1 if tfirst else -1))
    return _solution("odeint", lambda *at: np.ravel(rates(*at)), times[0], y0, times, rtol, atol, hmax or np.inf)


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *,
    args: Any = None,
    rtol: Any = None,
    atol: Any = None,
    max_step: Any = np.inf,
    jac: Any = None,
) -> Any:
    """Without `t_eval`, SciPy's own steps are not known, so only the last value can be had."""
    y0, (start, end) = real(y0), map(real, t_span)
    rates, times = traced_once(fun, [0.0, y0], tuple(args or ())), end[None] if t_eval is None else real(t_eval)
    rows = _solution("solve_ivp", lambda *at: np.ravel(rates(*at)), start, y0, times, rtol, atol, max_step)
    return types.SimpleNamespace(
        t=_Last(times) if t_eval is None else times,
        y=_Last(rows.T) if t_eval is None else rows.T,
        success=(is_done := ~np.isnan(rows[-1, 0])),
        status=np.where(is_done, 0, -1),
        message="",
    )


class _Last:
    """An array of which only the last column is known."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) < self._values.ndim:
            return _Last(self._values[key])
        if not isinstance(keys[-1], int) or keys[-1] != -1:
            raise cannot("the values of scipy.integrate.solve_ivp at its own steps", "Give it t_eval=.")
        return self._values[key]


def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """With Cartwright's correction for the last of an odd number of intervals, as in SciPy."""
    values = np.moveaxis(real(y), axis, -1)
    (count,) = known(values.node.shape[-1])
    h = (
        real(dx) * np.ones(count - 1)
        if x is None
        else np.diff(real(x) if np.ndim(x) == 1 else np.moveaxis(real(x), axis, -1))
    )
    if count < 3:
        return np.sum(h * (values[..., 1:] + values[..., :-1]), axis=-1) / 2
    end = count - 1 - (count - 1) % 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    first, middle, last = values[..., 0:end:2], values[..., 1:end:2], values[..., 2 : end + 1 : 2]
    total = np.sum((a + b) / 6 * (first * (2 - b / a) + middle * (a + b) ** 2 / (a * b) + last * (2 - a / b)), axis=-1)
    if count % 2:
        return total
    a, b = h[..., -2], h[..., -1]
    return total + b / 6 * (
        values[..., -1] * (2 * b + 3 * a) / (a + b)
        + values[..., -2] * (b + 3 * a) / a
        - values[..., -3] * b * b / (a * (a + b))
    )


def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    values = np.moveaxis(real(y), axis, -1)
    h = dx if x is None else np.diff(real(x) if np.ndim(x) == 1 else np.moveaxis(real(x), axis, -1))
    sums = np.cumsum(h * (values[..., 1:] + values[..., :-1]) / 2, axis=-1)
    return np.moveaxis(sums if initial is None else np.concatenate([np.zeros_like(sums[..., :1]), sums], -1), -1, axis)


STAND_INS = {
    **{each.__name__: each for each in (quad, odeint, solve_ivp, simpson, cumulative_trapezoid)},
    "trapezoid": lambda y, x=None, dx=1.0, axis=-1: np.trapezoid(real(y), x, dx, axis),
}
