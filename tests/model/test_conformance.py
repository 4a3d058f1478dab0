"""What every density must do, against independent oracles. To test another, add its case."""

import functools
import itertools
import json
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import mpmath
import numpy as np
import pytest
import shape_oracles
from numpy.polynomial import chebyshev, legendre, polynomial
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, special, stats

import fitgraph as fg
from fitgraph import pdf

# Written by tools/roofit_shapes.py.
ROOFIT = json.loads(Path(__file__).with_name("roofit_shapes.json").read_text())

X, Y, POSITIVE = fg.Observable("x", -4, 6), fg.Observable("y", 0, 2), fg.Observable("x", 0, 8)
TIME, ERROR, TAG = fg.Observable("t", -1, 9), fg.Observable("error", 0.01, 0.5), fg.Observable.discrete("tag", [-1, 1])
EDGES, KNOTS = np.array([-4, -1, 0.25, 2, 6]), np.array([-4, -2, 0.5, 3, 6])
EVENTS, WEIGHTS = np.random.default_rng(0).uniform([-4, 0.5], [3, 2], (60, 2)).T


@dataclass
class Case:
    """`build(*parameters)` is the density, and `shape(*columns, *values)` is proportional to it.

    The columns are its observables in order, then those of `given`, which has a few rows of each column that it is
    conditional on. `corners` are places in the first observable where it is not smooth. `counts` marks a density on
    whole numbers whose observable does not say so. With `gap` the fit range of the likelihood has one, which
    takes three times as long to compile.
    """

    build: Callable
    values: tuple
    shape: Callable
    given: dict = field(default_factory=dict)
    corners: tuple = ()
    counts: bool = False
    gap: bool = False
    roofit_tolerance: float = 1e-9

    @functools.cached_property
    def model(self):
        return self.build(*(fg.Parameter(f"p{i}", value) for i, value in enumerate(self.values)))

    @property
    def names(self):
        return [x.name for x in self.model.observables]

    @property
    def rows(self):
        return [dict(zip(self.given, row, strict=True)) for row in zip(*self.given.values(), strict=True)] or [{}]

    def listed(self, x):
        """The values of a discrete observable, or None."""
        return np.arange(x.low, x.high + 1) if self.counts else x.values and np.array(x.values)

    def grid(self, size):
        """The middles of about `size` equal cells."""
        cells = round(size ** (1 / max(sum(self.listed(x) is None for x in self.model.observables), 1)))
        axes = [
            x.low + (x.high - x.low) * (np.arange(cells) + 0.5) / cells if self.listed(x) is None else self.listed(x)
            for x in self.model.observables
        ]
        return {name: axis.ravel() for name, axis in zip(self.names, np.meshgrid(*axes), strict=True)}

    @property
    def spans(self):
        """Three stretches that make up the range of the first observable."""
        x = self.model.observable
        return list(itertools.pairwise(x.low + (x.high - x.low) * np.array([0, 0.31, 0.45, 1])))

    @functools.cached_property
    def probabilities(self):
        """Of each span for each row, by SciPy's quadrature of `pdf`."""
        return [[self._probability(*span, row) for span in self.spans] for row in self.rows]

    def _probability(self, low, high, row):
        first, *others = self.model.observables
        ends = {first.name: (low, high)} | {x.name: (x.low, x.high) for x in others}
        listed = {x.name: self.listed(x) for x in self.model.observables if self.listed(x) is not None}
        free, total = [name for name in ends if name not in listed], 0.0
        for held in itertools.product(*([v for v in listed[n] if ends[n][0] <= v <= ends[n][1]] for n in listed)):

            def density(*columns, held=held):
                return self.model.pdf(row | dict(zip([*listed, *free], [*held, *columns], strict=True)))

            # Unlike quad, these two ask for many points at once.
            if len(free) > 1:
                box = np.transpose([ends[name] for name in free])
                total += integrate.cubature(lambda x: density(*x.T), *box, rtol=1e-10).estimate
            elif free:
                edges = np.unique(np.clip([*np.linspace(*ends[free[0]], 9), *self.corners], *ends[free[0]]))
                parts = integrate.tanhsinh(density, edges[:-1], edges[1:], minlevel=4, atol=1e-300, rtol=1e-12)
                total += parts.integral.sum()
            else:
                total += density()
        return total


def of(kind, x=X):
    return functools.partial(kind, x)


def full_decay(t, lifetime, sigma, bias, *terms):
    names = ["delta_m", "delta_gamma", "cosh", "sinh", "cos", "sin"]
    return pdf.Decay(t, lifetime, sigma, bias, **dict(zip(names, terms, strict=True)))


def double_crystal_ball(x, mean, sigma, alpha_low, n_low, alpha_high, n_high):
    t = (x - mean) / sigma
    alpha, n = np.where(t < 0, alpha_low, alpha_high), np.where(t < 0, n_low, n_high)
    return stats.crystalball.pdf(-abs(t), alpha, n) / stats.crystalball.pdf(0, alpha, n)


def bump(x, a, b):
    return 1 + 0.1 * np.abs(x - b) * np.abs(x - b) + np.sin(a * x) ** 2


def ridge(x, y, a):
    return np.exp(-0.2 * (x - a * y) ** 2)


def novosibirsk(x, peak, width, tail):
    """A log-normal distribution, turned round and moved so that its mode is at the peak."""
    s = abs(np.arcsinh(tail * math.sqrt(math.log(4)))) / math.sqrt(math.log(4))
    return stats.lognorm.pdf(1 - tail * (x - peak) / width, s, scale=np.exp(s * s))


def bukin(x, *arguments):
    return np.array([float(mpmath.exp(shape_oracles.log_bukin(each, *arguments))) for each in x])


def hypatia(x, *arguments):
    return np.array([float(mpmath.exp(shape_oracles.log_hypatia(each, *arguments))) for each in x])


def dstar_background(x, *arguments):
    return np.array([float(shape_oracles.dstar_background(each, *arguments)) for each in x])


def argus(x, endpoint, slope, power=0.5):
    u = np.maximum(1 - (x / endpoint) ** 2, 0)
    return x * u**power * np.exp(slope * u)


def sharp_decay(t, lifetime, delta_m=0, delta_gamma=0, cosh=1, sinh=0, cos=0, sin=0):
    hyperbolic = cosh * np.cosh(delta_gamma * t / 2) + sinh * np.sinh(delta_gamma * t / 2)
    return np.exp(-t / lifetime) * (hyperbolic + cos * np.cos(delta_m * t) + sin * np.sin(delta_m * t))


@np.vectorize
def decay(t, lifetime, sigma, bias=0, *terms):
    def integrand(true):
        return sharp_decay(true, lifetime, *terms) * math.exp(-0.5 * ((t - bias - true) / sigma) ** 2)

    centre = max(t - bias, 0)
    return integrate.quad(integrand, max(centre - 10 * sigma, 0), centre + 10 * sigma, epsabs=0, epsrel=1e-12)[0]


def mirrored_kernels(x):
    images = np.concatenate([EVENTS, -8 - EVENTS, 12 - EVENTS])
    return stats.norm.pdf(x[:, None], images, 0.4) @ np.tile(WEIGHTS, 3)


CASES = {
    "gaussian": Case(of(pdf.Gaussian), (0.5, 1.3), stats.norm.pdf, gap=True),
    "gaussian tail": Case(of(pdf.Gaussian), (-30, 2.5), stats.norm.pdf),
    "uniform": Case(of(pdf.Uniform), (), np.ones_like),
    "falling": Case(of(pdf.Exponential), (-0.7,), lambda x, s: np.exp(s * x), gap=True),
    "rising": Case(of(pdf.Exponential), (0.4,), lambda x, s: np.exp(s * x)),
    "chebyshev": Case(
        lambda *c: pdf.Chebyshev(X, c), (0.3, -0.2, 0.1), lambda x, *c: chebyshev.chebval((x - 1) / 5, [1, *c])
    ),
    "voigtian": Case(
        of(pdf.Voigtian),
        (0.4, 0.9, 0.5),
        lambda x, mean, width, sigma: special.voigt_profile(x - mean, sigma, width / 2),
    ),
    "crystal ball": Case(
        of(pdf.CrystalBall),
        (1, 0.8, 1.2, 3),
        lambda x, mean, sigma, alpha, n: stats.crystalball.pdf(x, alpha, n, mean, sigma),
        corners=(0.04,),
        gap=True,
    ),
    "mirrored crystal ball": Case(
        of(pdf.CrystalBall),
        (1, 0.8, -1.2, 3),
        lambda x, mean, sigma, alpha, n: stats.crystalball.pdf(-x, -alpha, n, -mean, sigma),
        corners=(1.96,),
    ),
    "double crystal ball": Case(
        of(pdf.DoubleCrystalBall), (1, 0.8, 1.2, 3, 1.7, 5), double_crystal_ball, corners=(0.04, 2.36)
    ),
    "custom": Case(lambda a, b: pdf.Custom(X, bump, a=a, b=b), (2.0, 0.7), bump, gap=True),
    "custom of two": Case(lambda a: pdf.Custom([X, Y], ridge, a=a), (1.5,), ridge),
    "formula": Case(
        lambda a: pdf.Formula(X, "1 + TMath::Gaus(x, a)^2", a=a), (0.7,), lambda x, a: 1 + np.exp(-((x - a) ** 2))
    ),
    "product": Case(
        lambda a, b: pdf.Product([pdf.Gaussian(X, a, 1.5), pdf.Exponential(Y, b), 5 + X]),
        (0.5, -0.7),
        lambda x, y, a, b: stats.norm.pdf(x, a, 1.5) * np.exp(b * y) * (5 + x),
    ),
    "projection": Case(
        lambda a: pdf.Projection(pdf.Custom([X, Y], ridge, a=a), X),
        (1.5,),
        lambda x, a: special.erf(math.sqrt(0.2) * x) - special.erf(math.sqrt(0.2) * (x - 2 * a)),
    ),
    "convolution": Case(
        lambda a, b: pdf.Convolution(pdf.Gaussian(X, a, 2), pdf.Gaussian(X, 0, b)),
        (0.5, 0.6),
        lambda x, a, b: stats.norm.pdf(x, a, np.hypot(2, b)),
    ),
    "multivariate normal": Case(
        lambda a, b: pdf.MultivariateNormal([X, Y], [a, 1], [[2, b], [b, 0.5]]),
        (0.5, 0.4),
        lambda x, y, a, b: stats.multivariate_normal([a, 1], [[2, b], [b, 0.5]]).pdf(np.column_stack([x, y])),
    ),
    "sum": Case(
        lambda s, f, g: pdf.Sum([pdf.Uniform(X), pdf.Gaussian(X, 1, s), pdf.Chebyshev(X, [1])], fractions=[f, g]),
        (0.5, 0.2, 0.5),
        lambda x, s, f, g: f / 10 + g * stats.norm.pdf(x, 1, s) + (1 - f - g) * (x + 4) / 50,
        gap=True,
    ),
    "bifurcated gaussian": Case(
        of(pdf.BifurcatedGaussian),
        (0.7, 0.9, 1.6),
        lambda x, mean, low, high: stats.norm.pdf((x - mean) / np.where(x < mean, low, high)),
        corners=(0.7,),
    ),
    "breit-wigner": Case(of(pdf.BreitWigner), (0.7, 1.1), lambda x, mean, width: stats.cauchy.pdf(x, mean, width / 2)),
    "relativistic breit-wigner": Case(
        of(pdf.RelativisticBreitWigner, POSITIVE),
        (3, 0.8),
        lambda x, mean, width: stats.rel_breitwigner.pdf(x, mean / width, scale=width),
    ),
    "johnson": Case(
        of(pdf.JohnsonSU),
        (0.7, 1.2, -0.6, 1.4),
        lambda x, mean, width, gamma, delta: stats.johnsonsu.pdf(x, gamma, delta, mean, width),
    ),
    "novosibirsk": Case(of(pdf.Novosibirsk), (1, 1.1, 0.3), novosibirsk),
    "novosibirsk with a high tail": Case(of(pdf.Novosibirsk), (1, 1.1, -0.4), novosibirsk),
    "novosibirsk with no tail": Case(of(pdf.Novosibirsk), (1, 1.1, 0), lambda x, *p: stats.norm.pdf(x, *p[:2])),
    "bukin": Case(of(pdf.Bukin), (1, 0.9, 0.2, -0.1, 0.02), bukin, corners=(0.14815, 2.26749)),
    "symmetric bukin": Case(of(pdf.Bukin), (1, 0.9, 0, -0.1, -0.2), bukin, corners=(-0.05967, 2.05967)),
    "hypatia": Case(of(pdf.Hypatia), (-1.7, 0.8, 0.1, 1.1, 0.7, 1.5, 2, 2.2, 3), hypatia, corners=(-0.95, 3.12)),
    "usual hypatia": Case(
        lambda order, *others: pdf.Hypatia(X, order, 0, 0, *others),
        (-2.5, 1.1, 0.7, 1.5, 2, 2.2, 3),
        lambda x, order, *others: hypatia(x, order, 0, 0, *others),
        corners=(-0.95, 3.12),
    ),
    "d* background": Case(
        of(pdf.DstarBackground, fg.Observable("x", 2, 8)), (2.5, 1.2, 0.7, -0.3), dstar_background, corners=(2.5,)
    ),
    "landau": Case(
        of(pdf.Landau),
        (-1, 0.8),
        lambda x, mean, sigma: stats.landau.pdf((x - mean) / sigma, math.log(math.pi / 2), math.pi / 2),
        roofit_tolerance=1e-8,
    ),
    "argus": Case(
        of(pdf.Argus, POSITIVE),
        (7.5, -4),
        lambda x, endpoint, slope: stats.argus.pdf(x, math.sqrt(-2 * slope), scale=endpoint),
        corners=(7.5,),
    ),
    "rising argus": Case(of(pdf.Argus, POSITIVE), (8.5, 2), argus),
    "argus with no slope": Case(of(pdf.Argus, POSITIVE), (8.5, 0), argus),
    "argus with a power": Case(of(pdf.Argus, POSITIVE), (7.5, -2, 2.5), argus, corners=(7.5,)),
    "log-normal": Case(
        of(pdf.LogNormal, POSITIVE), (2, 1.7), lambda x, median, k: stats.lognorm.pdf(x, math.log(k), scale=median)
    ),
    "gamma": Case(
        of(pdf.Gamma), (4.5, 0.8, -2.2), lambda x, gamma, beta, mu: stats.gamma.pdf(x, gamma, mu, beta), corners=(-2.2,)
    ),
    "student": Case(of(pdf.StudentT), (0.7, 0.9, 3.5), lambda x, mean, sigma, ndf: stats.t.pdf(x, ndf, mean, sigma)),
    "poisson": Case(of(pdf.Poisson, fg.Observable("n", 0, 12)), (4.2,), stats.poisson.pmf, counts=True, gap=True),
    "polynomial": Case(
        lambda *c: pdf.Polynomial(X, c), (0.1, 0.2, -0.02), lambda x, *c: polynomial.polyval(x, [1, *c])
    ),
    "bernstein": Case(
        lambda *c: pdf.Bernstein(X, [1, *c]),
        (0.2, 1.5, 0.1, 0.7),
        lambda x, *c: interpolate.BPoly(np.array([1, *c])[:, None], [-4, 6])(x),
    ),
    "legendre": Case(
        lambda *c: pdf.Legendre(X, c), (0.3, -0.2, 0.1), lambda x, *c: legendre.legval((x - 1) / 5, [1, *c])
    ),
    "legendre of a cosine": Case(
        lambda *c: pdf.Legendre(fg.Observable("x", -1, 1), c),
        (0.3, -0.2, 0.1),
        lambda x, *c: legendre.legval(x, [1, *c]),
    ),
    "histogram": Case(
        lambda *counts: pdf.Histogram(X, [3, *counts, 1], EDGES),
        (5, 2),
        lambda x, *counts: stats.rv_histogram(([3, *counts, 1], EDGES), density=False).pdf(x),
        corners=tuple(EDGES),
        gap=True,
    ),
    "spline": Case(
        lambda *heights: pdf.Spline(X, KNOTS, [1, *heights, 2]),
        (2, 3, 1.5),
        lambda x, *heights: interpolate.make_interp_spline(KNOTS, [1, *heights, 2])(x),
        corners=tuple(KNOTS),
    ),
    "straight spline": Case(
        lambda *heights: pdf.Spline(X, KNOTS[1:-1], [*heights, 2], order=1),
        (1, 3),
        lambda x, *heights: np.interp(x, KNOTS[1:-1], [*heights, 2]),
        corners=tuple(KNOTS),
    ),
    "kernel density": Case(
        lambda: pdf.KernelDensity(X, EVENTS, weights=WEIGHTS),
        (),
        stats.gaussian_kde(EVENTS, "silverman", WEIGHTS),
    ),
    "mirrored kernel density": Case(
        lambda: pdf.KernelDensity(X, EVENTS, 0.4, weights=WEIGHTS, mirror="both"), (), mirrored_kernels
    ),
    "morphing": Case(
        lambda m: pdf.Morphing(m, {0: pdf.Gaussian(X, 0, 0.5), 2: pdf.Gaussian(X, 1, 0.6)}),
        (0.5,),
        lambda x, m: stats.norm.pdf(x, m / 2, 0.5 + m / 20),
    ),
    "lifetime": Case(of(pdf.Decay, TIME), (1.5, 0.3), decay, gap=True),
    "decay": Case(functools.partial(full_decay, TIME), (1.5, 0.3, 0.05, 2.5, 0.3, 1.1, -0.3, 0.4, 0.2), decay),
    "sharp decay": Case(
        lambda lifetime, dm, dg, *c: full_decay(fg.Observable("t", 0, 9), lifetime, None, 0, dm, dg, 1, *c),
        (1.5, 2.5, -0.3, 0.3, 0.4, 0.2),
        lambda t, lifetime, dm, dg, *c: sharp_decay(t, lifetime, dm, dg, 1, *c),
    ),
    "tagged decay": Case(
        lambda lifetime, scale, dm, dilution: pdf.Decay(TIME, lifetime, scale * ERROR, delta_m=dm, cos=dilution * TAG),
        (1.5, 1.1, 17.8, 0.6),
        lambda t, error, tag, lifetime, scale, dm, d: decay(t, lifetime, scale * error, 0, dm, 0, 1, 0, d * tag),
        given={"error": [0.04, 0.2], "tag": [-1, 1]},
        roofit_tolerance=2e-8,
    ),
}


def integrates_to_one(case, _):
    x, *others = case.model.observables
    assert np.sum(case.probabilities, axis=1) == pytest.approx(1, rel=1e-9)
    for (low, high), part in zip(case.spans, case.probabilities[0], strict=True) if not case.given else ():
        own = case.model.integrate([low, *(y.low for y in others)], [high, *(y.high for y in others)])
        assert own == pytest.approx(part, rel=1e-9, abs=0)
    outside = {y.name: y.low for y in others} | {x.name: [x.low - 1, x.high + 1]}
    assert list(case.model.pdf(outside | case.rows[0])) == [0, 0]


def agrees_with_scipy(case, _):
    grid = case.grid(41)
    for row in case.rows:
        ours, theirs = case.model.pdf(grid | row), case.shape(*grid.values(), *row.values(), *case.values)
        assert_allclose(ours, theirs * (ours.sum() / theirs.sum()), rtol=1e-9)


def agrees_with_roofit(case, name):
    stored = ROOFIT["shapes"][name]
    assert tuple(stored["values"]) == case.values
    assert_allclose(case.model.pdf(stored["columns"]), stored["density"], rtol=case.roofit_tolerance)


def has_exact_derivatives(case, _):
    x = case.model.observable
    spans = case.spans[::2] if case.gap else [(x.low, x.high)]
    data = case.model.sample(101, seed=4, given=case.given or None)
    data = data if isinstance(data, dict) else {x.name: data}
    kept = np.any([(low <= data[x.name]) & (data[x.name] <= high) for low, high in spans], axis=0)
    shares = np.zeros(101)
    for row, probabilities in zip(case.rows, case.probabilities, strict=True):
        matches = np.all([kept, *(data[name] == value for name, value in row.items())], axis=0)
        shares[matches] = sum(probabilities[::2]) if case.gap else 1
    nll = fg.NLL(case.model, data, ranges={x.name: spans} if case.gap else None)
    start = np.array([parameter.start for parameter in nll.parameters])
    assert nll(start) == pytest.approx(-np.log(case.model.pdf(data)[kept] / shares[kept]).sum(), rel=1e-9)
    for i, step in enumerate(1e-5 * np.eye(len(start))):
        assert nll.grad(start)[i] == pytest.approx((nll(start + step) - nll(start - step)) / 2e-5, rel=1e-5, abs=1e-6)
        assert_allclose(nll.hessian(start)[i], (nll.grad(start + step) - nll.grad(start - step)) / 2e-5, 1e-5, 1e-5)


def samples_follow_it(case, _):
    """Along each observable, and along the sum of the continuous ones, which shows their correlation."""
    grid, count = case.grid(20_000), 10_000
    listed = {x.name: case.listed(x) for x in case.model.observables}
    continuous = [name for name in case.names if listed[name] is None]
    for row in case.rows:
        draw = functools.partial(case.model.sample, given={name: [value] for name, value in row.items()} or None)
        sample, again, other = (
            each if isinstance(each, dict) else {case.names[0]: each}
            for each in (draw(count, seed=s) for s in (3, 3, 4))
        )
        assert all(np.array_equal(sample[n], again[n]) and not np.array_equal(sample[n], other[n]) for n in case.names)
        masses = case.model.pdf(grid | row)
        masses /= masses.sum()
        for names in [[name] for name in case.names] + [continuous] * (len(continuous) > 1):
            places, cells = np.unique(sum(grid[name] for name in names), return_inverse=True)
            drawn, shares = sum(sample[name] for name in names), np.bincount(cells, masses)
            if names[0] in continuous:
                cumulative = functools.partial(np.interp, xp=places, fp=np.cumsum(shares) - shares / 2)
                assert stats.kstest(drawn, cumulative).pvalue > 1e-3
            else:
                assert stats.chisquare((drawn[:, None] == places).sum(axis=0), count * shares).pvalue > 1e-3


def survives_pickling(case, _):
    points = case.grid(5) | case.rows[0]
    assert np.array_equal(pickle.loads(pickle.dumps(case.model)).pdf(points), case.model.pdf(points))


CHECKS = [
    integrates_to_one,
    agrees_with_scipy,
    agrees_with_roofit,
    has_exact_derivatives,
    samples_follow_it,
    survives_pickling,
]


@pytest.mark.parametrize(
    ("name", "check"),
    [(n, check) for n in CASES for check in CHECKS if check is not agrees_with_roofit or n in ROOFIT["shapes"]],
)
def test_conformance(name, check):
    check(CASES[name], name)


def test_every_density_has_a_case():
    covered = {type(case.model).__name__ for case in CASES.values()}
    # These are no shapes of their own: see test_categories.py and test_envelopes.py.
    assert set(pdf.__all__) - covered == {"Pdf", "Simultaneous", "Envelope"}
    assert ROOFIT["format_version"] == 1 and ROOFIT["shapes"].keys() <= CASES.keys()
