"""The angular observables of B⁰ → K*⁰ μ⁺μ⁻ in one bin of q²: a fit in three angles and the mass, with an acceptance.

    python examples/kstar_mumu.py [FOLDER]

The events are made up here with NumPy. Plots go to FOLDER.
"""

import sys
from pathlib import Path

import numpy as np

import fitgraph as fg

ANGULAR = {"FL": 0.6, "S3": -0.02, "S4": -0.1, "S5": -0.15, "AFB": 0.05, "S7": 0.02, "S8": 0.01, "S9": -0.02}
BACKGROUND = {"cos_l_1": 0.1, "cos_l_2": -0.2, "cos_k_1": -0.25, "cos_k_2": 0.1, "phi_1": 0.0, "phi_2": 0.05}
TRUE = ANGULAR | BACKGROUND | {"m_B": 5280.0, "width": 18.0, "slope": -0.003}
SIGNAL_SHARE = 0.6

cos_l, cos_k, phi = fg.Observable("cos_l", -1, 1), fg.Observable("cos_k", -1, 1), fg.Observable("phi", -np.pi, np.pi)
mass, ANGLES = fg.Observable("mass", 5170, 5700), [cos_l, cos_k, phi]
PARAMETERS = {name: fg.Parameter(name, 0.0, -1, 1) for name in ANGULAR | BACKGROUND} | {
    "FL": fg.Parameter("FL", 0.5, 0, 1),
    "m_B": fg.Parameter("m_B", 5275, 5200, 5350),
    "width": fg.Parameter("width", 20, 5, 50),
    "slope": fg.Parameter("slope", -0.002, -0.02, 0.02),
}


def angular(cos_l, cos_k, phi, FL, S3, S4, S5, AFB, S7, S8, S9):
    sin2_k, sin2_l = 1 - cos_k**2, 1 - cos_l**2
    sin_l, cos_2l = np.sqrt(sin2_l), 2 * cos_l**2 - 1
    sin_2k, sin_2l = 2 * cos_k * np.sqrt(sin2_k), 2 * cos_l * sin_l
    return (
        (1 - FL) * sin2_k * (0.75 + 0.25 * cos_2l)
        + FL * cos_k**2 * (1 - cos_2l)
        + 4 / 3 * AFB * sin2_k * cos_l
        + sin2_k * sin2_l * (S3 * np.cos(2 * phi) + S9 * np.sin(2 * phi))
        + sin_2k * sin_2l * (S4 * np.cos(phi) + S8 * np.sin(phi))
        + sin_2k * sin_l * (S5 * np.cos(phi) + S7 * np.sin(phi))
    )


def acceptance(cos_l, cos_k, phi):
    return (1 - 0.3 * cos_l**2) * (1 - 0.2 * cos_k - 0.15 * cos_k**2) + 0.05 * cos_l**2 * np.cos(2 * phi)


def generate(count, seed):
    generator = np.random.default_rng(seed)

    def angles(size, shape, ceiling):
        tries = np.array([generator.uniform(x.low, x.high, 8 * size + 100) for x in ANGLES])
        return tries[:, ceiling * generator.random(tries.shape[1]) < shape(*tries)][:, :size]

    def polynomials(*columns):
        series = [[1, BACKGROUND[f"{x.name}_1"], BACKGROUND[f"{x.name}_2"]] for x in ANGLES]
        scaled = [each / x.high for x, each in zip(ANGLES, columns, strict=True)]
        return np.prod(list(map(np.polynomial.chebyshev.chebval, scaled, series)), axis=0)

    signals = generator.binomial(count, SIGNAL_SHARE)
    signal = angles(signals, lambda *x: angular(*x, **ANGULAR) * acceptance(*x), 1.6)
    falls = generator.random(count - signals) * np.expm1(TRUE["slope"] * (mass.high - mass.low))
    masses = np.append(
        generator.normal(TRUE["m_B"], TRUE["width"], signals), mass.low + np.log1p(falls) / TRUE["slope"]
    )
    columns = np.append(signal, angles(count - signals, polynomials, 2.0), axis=1)
    return {"mass": masses} | {x.name: each for x, each in zip(ANGLES, columns, strict=True)}


def likelihood(events):
    p, half = PARAMETERS, len(events["mass"]) / 2
    decay = fg.pdf.Custom(ANGLES, angular, **{name: p[name] for name in ANGULAR})
    signal = [decay, acceptance(*ANGLES), fg.pdf.Gaussian(mass, p["m_B"], p["width"])]
    background = [fg.pdf.Chebyshev(x, [p[f"{x.name}_1"], p[f"{x.name}_2"]]) for x in ANGLES]
    background.append(fg.pdf.Exponential(mass, p["slope"]))
    model = fg.pdf.Sum(
        [fg.pdf.Product(signal, name="signal"), fg.pdf.Product(background, name="background")],
        yields=[fg.Parameter("n_signal", half, 0), fg.Parameter("n_background", half, 0)],
    )
    return fg.NLL(model, events)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "kstar_mumu")
    folder.mkdir(exist_ok=True)
    result = fg.fit(likelihood(generate(8000, seed=1)))
    print(result)
    p5_prime = PARAMETERS["S5"] / np.sqrt(PARAMETERS["FL"] * (1 - PARAMETERS["FL"]))
    print("P5' = {:.3f} {:+.3f} {:+.3f}".format(result.propagate(p5_prime).value, *result.minos(p5_prime)))
    result.plot(folder / "projections.png")
    result.plot(folder / "signal_window.png", observable=ANGLES, where=abs(mass - TRUE["m_B"]) < 50)
