"""The fixtures of the HS3 test suite, against RooFit's scans and against independent quadrature."""

import itertools
import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import fitgraph as fg

EXACT = "rf101_basics rf110_normintegration rf111_derivatives rf203_ranges rf303_conditional rf305_condcorrprod"
EXACT += " rf308_normintegration2d rf313_paramranges"


class Fixture:
    def __init__(self, shared_data, name):
        folder = shared_data / "hs3" / name
        self.workspace = fg.load(folder / "hs3.json")
        checks = json.loads((folder / "expected.json").read_text())["checks"]
        self.scans = [check for check in checks if check["kind"] == "twice_delta_nll_scan"]

    def scan(self, nll):
        """`nll` takes all the values of the reference point."""
        (check,) = self.scans
        point, name = check["reference_point"], check["scan_parameter"]
        return np.array([2 * (nll(point | {name: value}) - nll(point)) for value in check["scan_points"]])

    def ours(self):
        return self.scan(self.workspace.nll(**self.scans[0]["target"]))

    def independent(self, log_density):
        data = self.workspace.data(self.scans[0]["target"]["data"])
        return self.scan(lambda values: -np.sum(log_density(data, values)))


def quad(function, *ends):
    return sum(
        integrate.quad(function, a, b, epsabs=0, epsrel=1e-12, limit=500)[0] for a, b in itertools.pairwise(ends)
    )


@pytest.mark.parametrize("name", EXACT.split())
def test_scans_at_their_own_tolerance(shared_data, name):
    fixture = Fixture(shared_data, name)
    assert_allclose(fixture.ours(), fixture.scans[0]["expected"], **fixture.scans[0]["tolerance"])


def rf103(data, values):
    def shape(x):
        return 1 + 0.1 * abs(x) + np.sin(np.sqrt(abs(x * values["alpha"] + 0.1)))

    return np.log(shape(data["x"]) / quad(shape, -20, -0.1 / values["alpha"], 0, 20))


def rf301(data, values):
    def peak(y):
        return stats.norm(values["a0"] + values["a1"] * y, values["sigma"])

    def inside(y):
        return np.diff(special.ndtr((np.array([-5, 5]) - values["a0"] - values["a1"] * y) / values["sigma"])).item()

    return peak(data["y"]).logpdf(data["x"]) - math.log(quad(inside, -5, 5))


def rf703(data, values):
    def shape(t):
        return np.exp(values["tau"] * t) * (special.erf((t - 1) / 0.5) + 1)

    return np.log(shape(data["t"]) / quad(shape, 0, 5))


@pytest.mark.parametrize(
    ("name", "log_density", "error_of_roofit"),
    [("rf103_interprfuncs", rf103, 0.5), ("rf301_composition", rf301, 4e-3), ("rf703_effpdfprod", rf703, 8e-4)],
)
def test_scans_that_roofit_integrated_numerically(shared_data, name, log_density, error_of_roofit):
    """The stored scan misses the true one by more than its tolerance. Ours meets the true one at that tolerance."""
    fixture = Fixture(shared_data, name)
    (check,), exact = fixture.scans, fixture.independent(log_density)
    assert_allclose(fixture.ours(), exact, **check["tolerance"])
    assert not np.allclose(check["expected"], exact, **check["tolerance"])
    assert_allclose(check["expected"], exact, rtol=0, atol=error_of_roofit)


def legendre_rule(low, high, panels):
    points, weights = np.polynomial.legendre.leggauss(16)
    half = (high - low) / panels / 2
    centres = np.linspace(low + half, high - half, panels)
    return (centres[:, None] + half * points).ravel(), np.tile(half * weights, panels)


def assert_same_density(model, values, shape, *ends, rtol):
    points = np.linspace(ends[0], ends[-1], 23)[1:-1]
    nodes, weights = np.concatenate([legendre_rule(a, b, 20) for a, b in itertools.pairwise(ends)], axis=1)
    expected = shape(points) / (weights @ shape(nodes))
    # The transform of a convolution has rounding noise of this size everywhere.
    assert_allclose(model.pdf(points, values), expected, rtol=rtol, atol=1e-13 * expected.max())


def test_rf208(shared_data):
    workspace, (shifts, weights) = Fixture(shared_data, "rf208_convolution_fft3").workspace, legendre_rule(-20, 20, 50)
    values = {"ml": 5.5, "sl": 1.1, "mg": 0.2, "sg": 2.0}

    def shape(t):
        landau = stats.landau.pdf(t[:, None] - shifts, 5.5 + 1.1 * math.log(math.pi / 2), 1.1 * math.pi / 2)
        return landau @ (weights * stats.norm.pdf(shifts, 0.2, 2))

    assert_same_density(workspace.pdf("lxg"), values, shape, -10, 30, rtol=1e-6)
    assert fg.fit(workspace.nll(), fixed={"mg": 0}).valid


def test_rf210(shared_data):
    workspace = Fixture(shared_data, "rf210_angularconv").workspace
    values, end = {"gbias": 0.2, "greso": 0.25}, 3.14159268
    shifts, weights = legendre_rule(-end / 2, end / 2, 10)

    def shape(psi):
        return (1 + np.sin(2 * (psi[:, None] - shifts))) @ (weights * stats.norm.pdf(shifts, 0.2, 0.25))

    assert_same_density(workspace.pdf("Mf", ["psi"]), values, shape, 0, end, rtol=1e-6)
    angles, steps = legendre_rule(0, math.pi, 10)
    cosines = workspace.data("McfData")["cpsi"]
    expected = -np.log(shape(np.arccos(cosines)) / (steps * np.sin(angles) @ shape(angles))).sum()
    assert workspace.nll("Mcf", "McfData")(values) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "gaussians"), [("gm1", [(1, 0.1, 0.9)]), ("gmsum", [(0.3, 0.1, 0.9), (0.7, -0.2, 4)]), ("tm", [])]
)
def test_rf209(shared_data, name, gaussians):
    model = Fixture(shared_data, "rf209_anaconv").workspace.pdf(f"decay_{name}")
    values = {"tau": 1.4, "gm1frac": 0.3, "bias1": 0.1, "sigma1": 0.9, "bias2": -0.2, "sigma2": 4}
    times, weights = legendre_rule(0, 60, 120)

    def shape(t):
        if not gaussians:
            return np.where(t > 0, np.exp(-t / 1.4), 0)
        resolution = sum(share * stats.norm.pdf(t[:, None] - times, *each) for share, *each in gaussians)
        return resolution @ (weights * np.exp(-times / 1.4))

    points = np.linspace(-9, 9.5, 12)
    nodes, steps = legendre_rule(-10, 10, 10)
    assert_allclose(model.pdf(points, values), shape(points) / (steps @ shape(nodes)), rtol=1e-9)


def test_histfactory_is_the_same_as_pyhf_json(shared_data):
    ours, pyhf = (fg.load(shared_data / "hs3" / f"simplemodel_correlated-background_{k}.json") for k in ("hs3", "hifa"))
    assert ours.poi == "mu"
    for mu, alpha in (1, 0), (0.3, -0.6), (2, 1.7):
        theirs = pyhf.nll()({"mu": mu, "correlated_bkg_uncertainty": alpha})
        assert ours.nll()({"mu": mu, "alpha_correlated_bkg_uncertainty": alpha}) == pytest.approx(theirs, rel=1e-13)


def test_a_file_with_no_data(shared_data):
    workspace = fg.load(shared_data / "hs3" / "rf501_simultaneouspdf.json")
    assert workspace.pdf("model", ["x"]).integrate(-8, 8) == pytest.approx(1)
    with pytest.raises(fg.InputError, match="model, model_ctl"):
        workspace.nll()
