"""CP violation in B⁰ → J/ψ Kₛ at a B factory: a fit in Δt, with tags and a resolution of two Gaussians.

    python examples/sin2beta.py [FOLDER]

The events are made up here with NumPy. Plots go to FOLDER.
"""

import sys
from pathlib import Path

import numpy as np

import fitgraph as fg

DELTA_M = 0.507
TRUE = {"S": 0.70, "C": 0.02, "lifetime": 1.52, "bias": -0.2, "core": 1.1, "tail": 3.0, "f_tail": 0.12}
# What a control sample says of the resolution.
CONTROL = {"core": 0.04, "tail": 0.15, "f_tail": 0.01}

dt, tag = fg.Observable("dt", -12, 12), fg.Observable.discrete("tag", [-1, 1])
error, mistag = fg.Observable("error", 0.3, 1.5), fg.Observable("mistag", 0, 0.5)
PARAMETERS = {
    "S": fg.Parameter("S", 0.5, -0.95, 0.95),
    "C": fg.Parameter("C", 0.0, -0.3, 0.3),
    "lifetime": fg.Parameter("lifetime", 1.4, 1, 2),
    "bias": fg.Parameter("bias", 0.0, -1, 1),
    "core": fg.Parameter("core", 1.0, 0.5, 2),
    "tail": fg.Parameter("tail", 2.8, 2, 5),
    "f_tail": fg.Parameter("f_tail", 0.1, 0, 0.5),
}


def generate(count, seed):
    generator, more = np.random.default_rng(seed), int(1.1 * count) + 50
    true = generator.laplace(0, TRUE["lifetime"], more)
    errors, mistags = 0.3 + 1.2 * generator.beta(2, 4, more), 0.5 * generator.beta(1.3, 1.3, more)
    asymmetry = (1 - 2 * mistags) * (TRUE["S"] * np.sin(DELTA_M * true) - TRUE["C"] * np.cos(DELTA_M * true))
    tags = np.where(generator.random(more) < (1 + asymmetry) / 2, 1.0, -1.0)
    scales = np.where(generator.random(more) < TRUE["f_tail"], TRUE["tail"], TRUE["core"])
    times = generator.normal(true + TRUE["bias"] * errors, scales * errors)
    kept = np.flatnonzero(abs(times) < dt.high)[:count]
    return {"dt": times[kept], "tag": tags[kept], "error": errors[kept], "mistag": mistags[kept]}


def likelihood(events):
    """The density is joint in Δt and the tag, and conditional on each event's error and mistag."""
    p, dilution = PARAMETERS, tag * (1 - 2 * mistag)
    tail, core = (p["f_tail"], p["bias"] * error, p["tail"] * error), (None, p["bias"] * error, p["core"] * error)
    model = fg.pdf.Decay(
        [dt, tag],
        p["lifetime"],
        resolution=[tail, core],
        sides="both",
        delta_m=DELTA_M,
        sin=dilution * p["S"],
        cos=-dilution * p["C"],
    )
    constraints = [fg.GaussianConstraint(p[name], TRUE[name], sigma) for name, sigma in CONTROL.items()]
    return fg.NLL(model, events, constraints=constraints)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "sin2beta")
    folder.mkdir(exist_ok=True)
    result = fg.fit(likelihood(generate(20_000, seed=1)))
    print(result)
    print("Minos errors of S: {:+.4f} {:+.4f}".format(*result.minos("S")))
    good = mistag < 0.25
    result.plot(folder / "dt.png", observable="dt", log=True, xlabel="Δt (ps)")
    result.plot(folder / "dt_b0_tags.png", observable="dt", where=good & (tag == 1), xlabel="Δt (ps)")
    result.plot(folder / "asymmetry.png", kind="asymmetry", observable="dt", tag="tag", where=good, xlabel="Δt (ps)")
