"""The CP phase in Bₛ → J/ψ φ: a fit in the decay time and three angles, with background subtracted by sWeights.

    python examples/phi_s.py [FOLDER]

Each event has its own resolution and mistag, and the acceptance in time is a spline. The events are made up here with
NumPy, and the decay has its three P-wave amplitudes, in the helicity basis. Plots go to FOLDER.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

import fitgraph as fg

TRUE = {"gamma": 0.66, "delta_gamma": 0.08, "delta_m": 17.77, "phi_s": -0.05}
TRUE |= {"f_0": 0.52, "f_perp": 0.25, "delta_par": 2.4, "delta_perp": 2.7, "p0": 0.3, "p1": 1.0}
# The mistag is p0 + p1 (eta - MEAN_ETA). Control samples give those two, and Δm, with these errors.
MEAN_ETA, CONTROL = 0.3, {"p0": 0.005, "p1": 0.04, "delta_m": 0.02}
KNOTS, ACCEPTANCE = [0.3, 0.6, 0.9, 1.4, 2.0, 3.0, 7.0, 14.0], [0.6, 0.82, 0.92, 0.98, 1.0, 0.99, 0.93, 0.82]

mass, t = fg.Observable("mass", 5200, 5550), fg.Observable("t", 0.3, 14)
cos_k, cos_mu, phi = fg.Observable("cos_k", -1, 1), fg.Observable("cos_mu", -1, 1), fg.Observable("phi", -np.pi, np.pi)
error, eta = fg.Observable("error", 0.02, 0.07), fg.Observable("eta", 0.1, 0.48)
tag = fg.Observable.discrete("tag", [-1, 0, 1])
PARAMETERS = {
    "gamma": fg.Parameter("gamma", 0.7, 0.4, 1),
    "delta_gamma": fg.Parameter("delta_gamma", 0.05, -0.3, 0.3),
    "delta_m": fg.Parameter("delta_m", 17.75, 17, 18.5),
    "phi_s": fg.Parameter("phi_s", 0.0, -1.5, 1.5),
    "f_0": fg.Parameter("f_0", 0.5, 0.3, 0.6),
    "f_perp": fg.Parameter("f_perp", 0.22, 0.1, 0.38),
    "delta_par": fg.Parameter("delta_par", 2.3, 0, np.pi),
    "delta_perp": fg.Parameter("delta_perp", 2.6, 0, 2 * np.pi),
    "p0": fg.Parameter("p0", 0.3, 0.25, 0.35),
    "p1": fg.Parameter("p1", 1.0, 0.7, 1.3),
}


def coefficients(p, cos_k, cos_mu, phi, tag, eta, np=np):
    """Of cosh, sinh, cos and sin. It serves numbers and observables alike, and any module that is like NumPy."""
    sin2_k, sin2_mu = 1 - cos_k**2, 1 - cos_mu**2
    both = 2 * np.sqrt(2) * cos_k * np.sqrt(sin2_k) * cos_mu * np.sqrt(sin2_mu)
    f_par = 1 - p["f_0"] - p["f_perp"]
    even = (
        p["f_0"] * (2 * cos_k**2 * sin2_mu)
        + f_par * (sin2_k * (1 - sin2_mu * np.cos(phi) ** 2))
        + np.sqrt(p["f_0"] * f_par) * np.cos(p["delta_par"]) * (both * np.cos(phi))
    )
    odd = p["f_perp"] * (sin2_k * (1 - sin2_mu * np.sin(phi) ** 2))
    # The CP-odd amplitude interferes with each of the CP-even ones.
    sizes = np.sqrt(f_par * p["f_perp"]), -np.sqrt(p["f_0"] * p["f_perp"])
    phases = p["delta_perp"] - p["delta_par"], p["delta_perp"]
    shapes = sin2_k * sin2_mu * np.sin(2 * phi), both * np.sin(phi)
    real, imaginary = (
        sum(size * part(phase) * shape for size, phase, shape in zip(sizes, phases, shapes, strict=True))
        for part in (np.cos, np.sin)
    )
    s, d = -np.sin(p["phi_s"]), -np.cos(p["phi_s"])
    dilution = tag * (1 - 2 * (p["p0"] + p["p1"] * (eta - MEAN_ETA)))
    return {
        "cosh": even + odd,
        "sinh": d * (even - odd) + s * real,
        "cos": dilution * imaginary,
        "sin": dilution * (s * (odd - even) + d * real),
    }


def generate(count, seed):
    """`count` events, of which about a quarter are background."""
    generator = np.random.default_rng(seed)
    signals = generator.binomial(count, 0.75)

    def uniform(size):
        columns = {x.name: generator.uniform(x.low, x.high, size) for x in (cos_k, cos_mu, phi, error, eta)}
        return columns | {"tag": generator.choice([-1.0, 0.0, 1.0], size, p=[0.35, 0.3, 0.35])}

    tries, slowest = uniform(9 * signals), TRUE["gamma"] - TRUE["delta_gamma"] / 2
    true = generator.exponential(1 / slowest, 9 * signals)
    c = coefficients(TRUE, *(tries[name] for name in ("cos_k", "cos_mu", "phi", "tag", "eta")))
    half, phase = TRUE["delta_gamma"] * true / 2, TRUE["delta_m"] * true
    rate = c["cosh"] * np.cosh(half) + c["sinh"] * np.sinh(half) + c["cos"] * np.cos(phase) + c["sin"] * np.sin(phase)
    tries["t"] = generator.normal(true, tries["error"])
    rate *= np.exp(-half) * CubicSpline(KNOTS, ACCEPTANCE)(tries["t"]) * (t.low < tries["t"]) * (tries["t"] < t.high)
    kept = np.flatnonzero(2 * generator.random(len(rate)) < rate)[:signals]
    signal = {name: each[kept] for name, each in tries.items()} | {"mass": generator.normal(5367, 8, len(kept))}
    others = count - len(kept)
    background = uniform(others) | {"mass": generator.uniform(mass.low, mass.high, others)}
    background["t"] = np.minimum(t.low + generator.exponential(0.5, others), t.high)
    return {name: np.append(signal[name], background[name]) for name in signal}


def fit_mass(events):
    peak = fg.pdf.Gaussian(mass, fg.Parameter("m_Bs", 5365, 5340, 5390), fg.Parameter("width", 10, 2, 30), name="Bs")
    flat = fg.pdf.Exponential(mass, fg.Parameter("slope", 0.0, -0.1, 0.1), name="combinatorial")
    yields = [fg.Parameter(name, len(events["mass"]) / 2, 0) for name in ("signal", "background")]
    return fg.pdf.Sum([peak, flat], yields=yields).fit(events)


def model():
    """Of the time and the angles, and conditional on each event's error, tag and mistag."""
    p = PARAMETERS
    terms = coefficients(p, cos_k, cos_mu, phi, tag, eta)
    decay = fg.pdf.Decay(
        [t, cos_k, cos_mu, phi], 1 / p["gamma"], error, delta_m=p["delta_m"], delta_gamma=p["delta_gamma"], **terms
    )
    return fg.pdf.Product([decay, fg.pdf.Spline(t, KNOTS, ACCEPTANCE)], name="decay")


def likelihood(decay, events, weights, measured=TRUE):
    constraints = [fg.GaussianConstraint(PARAMETERS[name], measured[name], sigma) for name, sigma in CONTROL.items()]
    return fg.NLL(decay, events, weights=weights, constraints=constraints)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "phi_s")
    folder.mkdir(exist_ok=True)
    events = generate(30_000, seed=1)
    of_mass = fit_mass(events)
    result = fg.fit(likelihood(model(), events, fg.sweights(of_mass)["signal"]))
    print(result)
    of_mass.plot(folder / "mass.png")
    result.plot(folder / "projections.png")
    folded = t % (2 * np.pi / result.values["delta_m"])
    result.plot(
        folder / "asymmetry.png",
        kind="asymmetry",
        observable=folded,
        tag="tag",
        where=cos_k * cos_mu * np.sin(phi) > 0,
        bins=10,
        xlabel="t modulo 2π/Δm (ps)",
    )
