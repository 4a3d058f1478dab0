"""The density of examples/phi_s.py in JAX. All that has no parameter is worked out once, in NumPy."""

from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import wofz
from numpy.polynomial import chebyshev, legendre
from scipy.interpolate import CubicSpline

from benchmarks.flavour.problem import Problem

# Beyond this many widths from zero, the Faddeeva term is below 1e-11 and is left out.
EARLY_WIDTHS = 7
# The time integrals are worked out at this many resolutions, and interpolated between them.
RESOLUTIONS = chebyshev.chebpts1(8)


def prepare(problem: Problem) -> tuple[list[dict], list[dict]]:
    """The events and the nodes of the time integrals, each as an early group and a late one."""
    events, (low, high) = problem.events, problem.ranges["error"]
    polynomials = chebyshev.chebvander((2 * events["error"] - low - high) / (high - low), len(RESOLUTIONS) - 1)
    columns = {name: events[name] for name in ("t", "error", "tag", "weight")} | _angular_terms(events)
    columns["eta"] = events["eta"] - problem.constants["MEAN_ETA"]
    columns["interpolation"] = polynomials @ np.linalg.inv(chebyshev.chebvander(RESOLUTIONS, len(RESOLUTIONS) - 1))
    groups = _split(columns, events["t"] < EARLY_WIDTHS * events["error"])

    nodes = _time_nodes(problem.constants["KNOTS"], problem.constants["ACCEPTANCE"])
    errors = jnp.asarray(low + (high - low) * (RESOLUTIONS[:, None] + 1) / 2)
    return groups, [each | {"error": errors} for each in _split(nodes, nodes["t"] < EARLY_WIDTHS * high)]


def _split(columns: dict, is_early: np.ndarray) -> list[dict]:
    return [{name: jnp.asarray(each[kept]) for name, each in columns.items()} for kept in (is_early, ~is_early)]


def _angular_terms(events: dict) -> dict:
    cos_k, cos_mu, phi = events["cos_k"], events["cos_mu"], events["phi"]
    sin2_k, sin2_mu = 1 - cos_k**2, 1 - cos_mu**2
    mixed = cos_k * cos_mu * np.sqrt(8 * sin2_k * sin2_mu)
    return {
        "0": 2 * cos_k**2 * sin2_mu,
        "par": sin2_k * (1 - sin2_mu * np.cos(phi) ** 2),
        "perp": sin2_k * (1 - sin2_mu * np.sin(phi) ** 2),
        "0 par": mixed * np.cos(phi),
        "0 perp": -mixed * np.sin(phi),
        "par perp": sin2_k * sin2_mu * np.sin(2 * phi),
    }


def _time_nodes(knots: list[float], heights: list[float]) -> dict:
    """Gauss-Legendre on each piece of the spline, with enough nodes for the oscillation."""
    times, weights = [], []
    for low, high in pairwise(knots):
        x, w = legendre.leggauss(10 + round(6 * (high - low)))
        times.append(low + (high - low) * (x + 1) / 2)
        weights.append((high - low) * w / 2)
    t = np.concatenate(times)
    return {"t": t, "weight": np.concatenate(weights) * CubicSpline(knots, heights)(t)}


def _time_terms(p: dict, t, error, is_early: bool) -> tuple:
    """The decay times cosh, sinh, cos and sin, each convolved with the resolution."""
    gamma, delta_m, variance = p["gamma"], p["delta_m"], error * error
    rates = gamma - p["delta_gamma"] / 2, gamma + p["delta_gamma"] / 2
    heavy, light = (jnp.exp(rate * (rate * variance / 2 - t)) for rate in rates)
    size, phase = jnp.exp((gamma**2 - delta_m**2) * variance / 2 - gamma * t), delta_m * (t - gamma * variance)
    cos, sin = size * jnp.cos(phase), size * jnp.sin(phase)
    if is_early:
        # The terms above include decays before zero, which are taken away again.
        scaled = jnp.stack([rate * error for rate in (*rates, gamma - 1j * delta_m)])
        excess = jnp.exp(-t * t / (2 * variance)) / 2 * wofz(1j * (t / error - scaled) / np.sqrt(2))
        heavy, light = heavy - excess[0].real, light - excess[1].real
        cos, sin = cos - excess[2].real, sin - excess[2].imag
    return (heavy + light) / 2, (heavy - light) / 2, cos, sin


def log_densities(p: dict, groups: list[dict], nodes: list[dict]) -> list:
    """For each group of events, up to terms with no parameter such as an event's own acceptance."""
    integrals = sum(
        jnp.stack(_time_terms(p, each["t"], each["error"], is_early)) @ each["weight"]
        for each, is_early in zip(nodes, (True, False), strict=True)
    )
    return [_log_density(p, each, integrals, is_early) for each, is_early in zip(groups, (True, False), strict=True)]


def _log_density(p: dict, x: dict, integrals, is_early: bool):
    f_0, f_perp, f_par = p["f_0"], p["f_perp"], 1 - p["f_0"] - p["f_perp"]
    even = f_0 * x["0"] + f_par * x["par"] + jnp.sqrt(f_0 * f_par) * jnp.cos(p["delta_par"]) * x["0 par"]
    odd = f_perp * x["perp"]
    with_0 = jnp.sqrt(f_0 * f_perp) * jnp.exp(1j * p["delta_perp"])
    with_par = jnp.sqrt(f_par * f_perp) * jnp.exp(1j * (p["delta_perp"] - p["delta_par"]))
    real = with_0.real * x["0 perp"] + with_par.real * x["par perp"]
    imaginary = with_0.imag * x["0 perp"] + with_par.imag * x["par perp"]
    s, d = -jnp.sin(p["phi_s"]), -jnp.cos(p["phi_s"])
    dilution = x["tag"] * (1 - 2 * (p["p0"] + p["p1"] * x["eta"]))

    cosh, sinh, cos, sin = _time_terms(p, x["t"], x["error"], is_early)
    untagged = (even + odd) * cosh + (d * (even - odd) + s * real) * sinh
    tagged = imaginary * cos + (s * (odd - even) + d * real) * sin

    # Over the angles, the three squares have equal integrals and the interferences have none.
    untagged_integral = x["interpolation"] @ (integrals[0] + d * (1 - 2 * f_perp) * integrals[1])
    tagged_integral = x["interpolation"] @ (s * (2 * f_perp - 1) * integrals[3])
    return jnp.log((untagged + dilution * tagged) / (untagged_integral + dilution * tagged_integral))
