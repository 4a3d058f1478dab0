"""Writes RooFit's normalised densities, which tests/model/test_conformance.py compares with. It needs only ROOT.

.peers/root/bin/python tools/roofit_shapes.py > tests/model/roofit_shapes.json

A shape has the name of its case in that test, and takes its parameters in the same order.
"""

import json

import numpy as np
import ROOT

FORMAT_VERSION = 1
POINTS = 13
_alive = []


def roo(kind, *arguments):
    """RooFit's objects do not own their arguments, so all are kept."""
    _alive.append(getattr(ROOT, kind)(f"n{len(_alive)}", "", *arguments))
    return _alive[-1]


def constant(value):
    return roo("RooRealVar", float(value))


def plain(kind):
    return lambda x, *parameters: roo(kind, x, *parameters)


def listed(kind, *first):
    return lambda x, *parameters: roo(kind, x, ROOT.RooArgList([*map(constant, first), *parameters]))


def legendre(x, *coefficients):
    terms = [roo("RooLegendre", x, order) for order in range(len(coefficients) + 1)]
    return roo("RooWrapperPdf", roo("RooAddition", terms, [constant(1), *coefficients]))


def usual_hypatia(x, order, *others):
    return roo("RooHypatia2", x, order, constant(0), constant(0), *others)


def histogram(x, *counts):
    x.setBinning(ROOT.RooBinning(4, np.array([-4, -1, 0.25, 2, 6.0])))
    binned = roo("RooDataHist", {x})
    for index, count in enumerate([3, *(each.getVal() for each in counts), 1]):
        binned.set(index, count, 0)
    return roo("RooHistPdf", {x}, binned)


def spline(x, *heights):
    knots, heights = np.array([-4, -2, 0.5, 3, 6]), np.array([1, *(each.getVal() for each in heights), 2])
    return roo("RooWrapperPdf", roo("RooSpline", x, knots, heights))


def decay(t, lifetime, sigma, bias, delta_m, delta_gamma, *coefficients):
    resolution = roo("RooTruthModel", t) if sigma is None else roo("RooGaussModel", t, bias, sigma)
    return roo("RooBDecay", t, lifetime, delta_gamma, *coefficients, delta_m, resolution, ROOT.RooBDecay.SingleSided)


def tagged_decay(t, lifetime, scale, delta_m, dilution, error, tag):
    sigma, cos, zero = roo("RooProduct", [scale, error]), roo("RooProduct", [dilution, tag]), constant(0)
    return decay(t, lifetime, sigma, zero, delta_m, zero, constant(1), zero, cos, zero)


def lifetime_only(t, lifetime, sigma):
    return roo("RooDecay", t, lifetime, roo("RooGaussModel", t, constant(0), sigma), ROOT.RooDecay.SingleSided)


def sharp_decay(t, lifetime, delta_m, delta_gamma, *coefficients):
    density = decay(t, lifetime, None, None, delta_m, delta_gamma, constant(1), *coefficients)
    # With RooTruthModel's own integral, this density integrates to 1.0027.
    density.forceNumInt(True)
    return density


X, POSITIVE, TIME = ("x", -4, 6), ("x", 0, 8), ("t", -1, 9)
# The density, its observable, its parameters' values, and any columns that it is conditional on.
SHAPES = {
    "gaussian": (plain("RooGaussian"), X, (0.5, 1.3)),
    "uniform": (lambda x: roo("RooUniform", {x}), X, ()),
    "falling": (plain("RooExponential"), X, (-0.7,)),
    "chebyshev": (listed("RooChebychev"), X, (0.3, -0.2, 0.1)),
    "voigtian": (plain("RooVoigtian"), X, (0.4, 0.9, 0.5)),
    "crystal ball": (plain("RooCBShape"), X, (1, 0.8, 1.2, 3)),
    "mirrored crystal ball": (plain("RooCBShape"), X, (1, 0.8, -1.2, 3)),
    "double crystal ball": (plain("RooCrystalBall"), X, (1, 0.8, 1.2, 3, 1.7, 5)),
    "bifurcated gaussian": (plain("RooBifurGauss"), X, (0.7, 0.9, 1.6)),
    "breit-wigner": (plain("RooBreitWigner"), X, (0.7, 1.1)),
    "johnson": (plain("RooJohnson"), X, (0.7, 1.2, -0.6, 1.4)),
    "novosibirsk": (plain("RooNovosibirsk"), X, (1, 1.1, 0.3)),
    "novosibirsk with a high tail": (plain("RooNovosibirsk"), X, (1, 1.1, -0.4)),
    "bukin": (plain("RooBukinPdf"), X, (1, 0.9, 0.2, -0.1, 0.02)),
    "symmetric bukin": (plain("RooBukinPdf"), X, (1, 0.9, 0, -0.1, -0.2)),
    "hypatia": (plain("RooHypatia2"), X, (-1.7, 0.8, 0.1, 1.1, 0.7, 1.5, 2, 2.2, 3)),
    "usual hypatia": (usual_hypatia, X, (-2.5, 1.1, 0.7, 1.5, 2, 2.2, 3)),
    "d* background": (plain("RooDstD0BG"), ("x", 2, 8), (2.5, 1.2, 0.7, -0.3)),
    "landau": (plain("RooLandau"), X, (-1, 0.8)),
    "argus": (plain("RooArgusBG"), POSITIVE, (7.5, -4)),
    "rising argus": (plain("RooArgusBG"), POSITIVE, (8.5, 2)),
    "argus with a power": (plain("RooArgusBG"), POSITIVE, (7.5, -2, 2.5)),
    "log-normal": (plain("RooLognormal"), POSITIVE, (2, 1.7)),
    "gamma": (plain("RooGamma"), X, (4.5, 0.8, -2.2)),
    "student": (plain("RooStudentT"), X, (0.7, 0.9, 3.5)),
    "poisson": (plain("RooPoisson"), ("n", 0, 12), (4.2,)),
    "polynomial": (listed("RooPolynomial"), X, (0.1, 0.2, -0.02)),
    "bernstein": (listed("RooBernstein", 1), X, (0.2, 1.5, 0.1, 0.7)),
    "legendre of a cosine": (legendre, ("x", -1, 1), (0.3, -0.2, 0.1)),
    "histogram": (histogram, X, (5, 2)),
    "spline": (spline, X, (2, 3, 1.5)),
    "lifetime": (lifetime_only, TIME, (1.5, 0.3)),
    "decay": (decay, TIME, (1.5, 0.3, 0.05, 2.5, 0.3, 1.1, -0.3, 0.4, 0.2)),
    "sharp decay": (sharp_decay, ("t", 0, 9), (1.5, 2.5, -0.3, 0.3, 0.4, 0.2)),
    "tagged decay": (tagged_decay, TIME, (1.5, 1.1, 17.8, 0.6), {"error": 0.04, "tag": -1}),
}


def evaluated(build, observable, values, given=None):
    name, low, high = observable
    x = roo("RooRealVar", low, high)
    density = build(x, *map(constant, [*values, *(given or {}).values()]))
    points = np.arange(low, high + 1.0) if name == "n" else low + (high - low) * (np.arange(POINTS) + 0.4) / POINTS
    heights, normalised_over = [], ROOT.RooArgSet(x)
    for point in points:
        x.setVal(point)
        heights.append(density.getVal(normalised_over))
    if name == "n":
        heights = (np.array(heights) / sum(heights)).tolist()
    return {"values": values, "columns": {name: points.tolist(), **(given or {})}, "density": heights}


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    integrator = ROOT.RooAbsReal.defaultIntegratorConfig()
    integrator.setEpsAbs(1e-13)
    integrator.setEpsRel(1e-13)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(evaluated(*shape))}" for name, shape in SHAPES.items())
    print(f'{{"format_version": {FORMAT_VERSION}, "root_version": "{ROOT.gROOT.GetVersion()}", "shapes": {{')
    print(lines, "}}", sep="\n")


if __name__ == "__main__":
    main()
