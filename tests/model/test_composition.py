"""Products, conditional densities, efficiencies, several observables and projections, against SciPy's quadrature."""

import math
import pickle

import numpy as np
import pytest
from derivative_checks import check_derivatives
from numpy.testing import assert_allclose
from scipy import integrate, stats

import fitgraph as fg
from fitgraph import pdf

X, Y, Z = fg.Observable("x", 0, 4), fg.Observable("y", -1, 2), fg.Observable("z", 0, 1)
A, B = fg.Parameter("a", 0.7, 0, 3), fg.Parameter("b", -0.6, -3, 3)


def quad(function, low, high, **options):
    return integrate.quad(function, low, high, epsabs=0, epsrel=1e-11, **options)[0]


def normal(x, mean, sigma, low=0, high=4):
    return stats.norm.pdf(x, mean, sigma) / (stats.norm.cdf(high, mean, sigma) - stats.norm.cdf(low, mean, sigma))


def falling(y, slope=-0.6, low=-1, high=2):
    return slope * np.exp(slope * y) / (math.exp(slope * high) - math.exp(slope * low))


def box_integral(function, xs=(0, 4), ys=(-1, 2)):
    nodes, weights = np.polynomial.legendre.leggauss(80)
    x, y = (low + (high - low) * (nodes + 1) / 2 for low, high in (xs, ys))
    return weights @ function(x[:, None], y) @ weights * (xs[1] - xs[0]) * (ys[1] - ys[0]) / 4


def tilted(x, y, a, b):
    return np.exp(b * x * y) * (1 + a * x)


JOINT = {
    "independent": (
        lambda: pdf.Product([pdf.Gaussian(X, 2, A), pdf.Exponential(Y, B)]),
        lambda x, y: normal(x, 2, 0.7) * falling(y),
    ),
    "conditional": (
        lambda: pdf.Product([pdf.Gaussian(X, 2 + A * Y, 0.5), pdf.Exponential(Y, B)]),
        lambda x, y: normal(x, 2 + 0.7 * y, 0.5) * falling(y),
    ),
    "custom": (lambda: pdf.Custom([X, Y], tilted, a=A, b=B), lambda x, y: tilted(x, y, 0.7, -0.6)),
    "branching": (
        lambda: pdf.Custom([X, Y], lambda x, y, a: 1 + a * x if y > 0.5 else math.exp(-a * x), a=A),
        None,
    ),
    "efficiency": (
        lambda: pdf.Product([pdf.Gaussian(X, 2, A), pdf.Exponential(Y, B), 1 + (X * Y) ** 2]),
        lambda x, y: normal(x, 2, 0.7) * falling(y) * (1 + (x * y) ** 2),
    ),
    "sums": (
        lambda: pdf.Sum(
            [
                pdf.Product([pdf.Sum([pdf.Gaussian(X, 2, A), pdf.Uniform(X)], fractions=[0.3]), pdf.Uniform(Y)]),
                pdf.Product([pdf.Exponential(Y, B), pdf.Uniform(X)]),
            ],
            fractions=[0.6],
        ),
        lambda x, y: 0.6 * (0.3 * normal(x, 2, 0.7) + 0.7 / 4) / 3 + 0.4 * falling(y) / 4,
    ),
    "normal": (
        lambda: pdf.MultivariateNormal([X, Y], [2, B], [[A, 0.3], [0.3, 0.5]]),
        lambda x, y: stats.multivariate_normal([2, -0.6], [[0.7, 0.3], [0.3, 0.5]]).pdf(
            np.dstack(np.broadcast_arrays(x, y))
        ),
    ),
}


@pytest.mark.parametrize("name", [name for name, (_, formula) in JOINT.items() if formula])
def test_two_observables(name):
    model, formula = JOINT[name][0](), JOINT[name][1]
    whole, x, y = box_integral(formula), np.array([0.2, 1.9, 3.5]), np.array([1.5, 0.1, -0.7])
    assert_allclose(model.pdf({"x": x, "y": y}), formula(x, y).ravel() / whole, rtol=1e-8)
    part = box_integral(formula, (1, 2.5), (0, 2)) / whole
    assert model.integrate([1, 0], [2.5, 2]) == pytest.approx(part, rel=1e-8)
    events = model.sample(20_000, seed=1)
    cells = [box_integral(formula, (i, i + 1), (j, j + 1)) / whole for i in range(4) for j in range(-1, 2)]
    counts = np.histogram2d(events["x"], events["y"], [range(5), range(-1, 3)])[0].ravel()
    assert stats.chisquare(counts, 20_000 * np.array(cells) / sum(cells)).pvalue > 1e-3
    marginal = quad(lambda y: formula(np.array(1.3), np.array(y)).item(), -1, 2) / whole
    assert pdf.Projection(model, X).pdf(1.3) == pytest.approx(marginal, rel=1e-8)
    few = {key: column[:200] for key, column in events.items()}
    nll = fg.NLL(model, few, ranges={"x": (1, 2.5), "y": (0, 2)})
    kept = (few["x"] >= 1) & (few["x"] <= 2.5) & (few["y"] >= 0)
    assert nll() == pytest.approx(-np.log(formula(few["x"][kept], few["y"][kept]) / whole / part).sum(), rel=1e-8)
    check_derivatives(nll)
    assert pickle.loads(pickle.dumps(nll))() == pytest.approx(nll(), rel=1e-12)


def test_code_with_branches_in_two_observables():
    model = JOINT["branching"][0]()
    whole = 1.5 * (4 + 0.7 * 8) + 1.5 * (1 - math.exp(-2.8)) / 0.7
    assert_allclose(model.pdf({"x": [1, 1], "y": [1, 0]}), np.array([1.7, math.exp(-0.7)]) / whole, rtol=1e-9)
    result = model.fit(model.sample(3000, seed=2))
    assert result.valid
    assert abs(result.values["a"] - 0.7) < 3 * result.errors["a"]


def test_three_observables_and_a_discrete_one():
    tag = fg.Observable.discrete("tag", [-1, 1])
    model = pdf.Custom([X, Y, Z, tag], lambda x, y, z, q, a: 3 + q * a * np.cos(x) + (y * z) ** 2, a=A)
    assert model.pdf({"x": 1, "y": 2, "z": 0.5, "tag": -1}) == pytest.approx((4 - 0.7 * math.cos(1)) / 80, rel=1e-10)
    assert model.pdf({"x": 1, "y": 2, "z": 0.5, "tag": 0}) == 0
    events = model.sample(5000, seed=3)
    result = model.fit(events)
    assert result.valid
    assert abs(result.values["a"] - 0.7) < 3 * result.errors["a"]
    with pytest.raises(fg.InputError, match=r"'tag' is discrete, and cannot be 0 \(event 0\)"):
        fg.NLL(model, events | {"tag": np.zeros(5000)})


@pytest.mark.parametrize("rows", ["few", "one continuous", "continuous and tag", "two continuous"])
def test_conditional_density_with_an_efficiency(rows):
    generator = np.random.default_rng(4)
    count = 60 if rows == "two continuous" else 600
    y = generator.choice([0.0, 0.5, 1.0], count) if rows == "few" else generator.uniform(0, 1, count)
    z = {"continuous and tag": generator.choice([0.0, 1.0], count), "two continuous": generator.random(count)}
    z = z.get(rows, np.ones(count))
    model = pdf.Product([pdf.Gaussian(X, 1 + Z, A + 0.2 * Y), 1 - np.exp(B * X)])
    events = model.sample(seed=5, given={"y": y, "z": z})
    assert (events["y"] == y).all()
    nodes, weights = np.polynomial.legendre.leggauss(60)

    def area(high):
        x = high * (nodes[:, None] + 1) / 2
        return high / 2 * (weights @ heights(x))

    def heights(x):
        return stats.norm.pdf(x, 1 + z, 0.7 + 0.2 * y) * (1 - np.exp(-0.6 * x))

    nll = fg.NLL(model, events)
    assert nll() == pytest.approx(-np.log(heights(events["x"]) / area(4)).sum(), rel=1e-9)
    assert stats.kstest(area(events["x"]) / area(4), "uniform").pvalue > 1e-3
    check_derivatives(nll)
    assert fg.fit(nll).valid


def test_a_density_as_efficiency_of_a_sum_that_is_normalised_numerically():
    bump = pdf.Custom(X, lambda x, a: 1 / (a + (x - 2) ** 2), a=A)
    model = pdf.Product([pdf.Sum([bump, pdf.Uniform(X)], fractions=[0.8]), pdf.Exponential(X, B)])

    def formula(x):
        return (0.8 / (0.7 + (x - 2) ** 2) / quad(lambda x: 1 / (0.7 + (x - 2) ** 2), 0, 4) + 0.05) * np.exp(-0.6 * x)

    assert model.pdf(1.0) == pytest.approx(formula(1.0) / quad(formula, 0, 4), rel=1e-9)
    check_derivatives(fg.NLL(model, model.sample(100, seed=1)))


def test_normalisation_from_a_sample_carries_its_efficiency():
    generator = np.random.default_rng(6)

    def detected(count, b):
        x, y = generator.uniform(0, 4, count), generator.uniform(-1, 2, count)
        kept = generator.random(count) * tilted(4, -1, 0.7, b) < tilted(x, y, 0.7 * (b != 0), b) * np.exp(-x)
        return {"x": x[kept], "y": y[kept]}

    simulated, data = detected(600_000, 0), detected(2_000_000, -0.6)
    model = pdf.Custom([X, Y], tilted, a=A, b=B, sample=simulated)
    nll = fg.NLL(model, data)
    mean = tilted(simulated["x"], simulated["y"], 0.7, -0.6).mean()
    assert nll() == pytest.approx(-np.log(tilted(data["x"], data["y"], 0.7, -0.6) / (12 * mean)).sum(), rel=1e-12)
    result = fg.fit(nll)
    assert result.valid
    assert abs(result.values["a"] - 0.7) < 4 * result.errors["a"]
    assert abs(result.values["b"] + 0.6) < 4 * result.errors["b"]
    assert stats.ks_2samp(model.sample(3000, seed=1)["x"], data["x"]).pvalue > 1e-3


def test_recursive_fractions():
    parts = [pdf.Gaussian(X, mean, 0.1) for mean in (0.5, 2, 3.5)]
    model = pdf.Sum(parts, fractions=[0.2, 0.5], recursive=True)
    assert_allclose([model.integrate(*ends) for ends in ((0, 1.2), (1.2, 2.8), (2.8, 4))], [0.2, 0.4, 0.4], rtol=1e-9)


T = fg.Observable("t", 0, 10)
N = fg.Parameter("n", 500, 0)
NESTINGS = {
    "plain": lambda decay: pdf.Sum([decay], yields=[N]),
    "nested": lambda decay: pdf.Sum([pdf.Sum([pdf.Sum([decay, decay], fractions=[0.3])], yields=[N])]),
    "product inside": lambda decay: pdf.Sum([pdf.Product([decay, pdf.Uniform(Z)])], yields=[N]),
    "product outside": lambda decay: pdf.Product([pdf.Uniform(Z), pdf.Sum([decay], yields=[N])]),
    "efficiency": lambda decay: pdf.Sum([pdf.Product([decay, pdf.Uniform(T)])], yields=[N]),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_yield_refers_to_the_whole_range_however_it_is_nested(nesting):
    data = {"t": np.append(np.linspace(0, 2, 400), np.linspace(6, 10, 200)), "z": np.full(600, 0.5)}
    result = NESTINGS[nesting](pdf.Exponential(T, -0.2)).fit(data, ranges={"t": [(0, 2), (6, 10)]})
    assert result.values["n"] == pytest.approx(1046.94, abs=0.005)


def test_a_reference_range_holds_when_nested():
    parts, window = [pdf.Gaussian(X, 2, 0.3), pdf.Uniform(X)], {"x": (1.5, 2.5)}
    inside = np.array([part.integrate(1.5, 2.5) for part in parts])
    counted = pdf.Sum([pdf.Sum(parts, yields=[100, 50], reference=window)])
    assert counted.expected() * counted.integrate(1.5, 2.5) == pytest.approx(150)
    assert counted.expected() == pytest.approx(100 / inside[0] + 200)
    shared = pdf.Sum([pdf.Sum(parts, fractions=[2 / 3], reference=window)], yields=[7])
    assert shared.pdf(0.5) == pytest.approx(counted.pdf(0.5))


@pytest.mark.parametrize("window", [(-1, 1), (-1, 3)])
def test_convolution_of_boxes_is_not_shifted_by_its_window(window):
    box = pdf.Custom(fg.Observable("shift", *window), lambda x: np.where(abs(x) < 1, 1.0, 0.0))
    model = pdf.Convolution(pdf.Uniform(fg.Observable("x", -1, 1)), box, x=fg.Observable("x", -2, 2))
    assert_allclose(model.pdf([-1, 0, 1]), [0.25, 0.5, 0.25], rtol=1e-6)


@pytest.mark.parametrize("shift", [fg.Observable("shift", -2.7, 3.3), fg.Observable("x", -3, 4.1)])
def test_convolution_gives_the_voigtian(shift):
    x, sigma = fg.Observable("x", -3, 4.1), fg.Parameter("sigma", 0.3, 0.05, 1)
    line = pdf.Custom(x, lambda x, mean, width: 1 / ((x - mean) ** 2 + width**2 / 4), mean=B, width=A)
    model, exact = pdf.Convolution(line, pdf.Gaussian(shift, 0, sigma)), pdf.Voigtian(x, B, A, sigma)
    points = np.linspace(-3, 4.1, 57)
    assert_allclose(model.pdf(points), exact.pdf(points), rtol=1e-7)
    assert model.integrate(-1.234, 0.777) == pytest.approx(exact.integrate(-1.234, 0.777), rel=1e-8)
    events = model.sample(3000, seed=1)
    assert stats.ks_2samp(events, exact.sample(30_000, seed=2)).pvalue > 1e-3
    found, expected = model.fit(events), exact.fit(events)
    assert found.valid
    for name in expected.names:
        assert found.values[name] == pytest.approx(expected.values[name], rel=1e-6)
        assert found.errors[name] == pytest.approx(expected.errors[name], rel=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pdf.Product([pdf.Gaussian(X, Y, 1), pdf.Gaussian(Y, X, 1)]).parameters, "conditional on each other"),
        (lambda: pdf.Product([pdf.Sum([pdf.Uniform(X)], yields=[N]), 1 + X]).parameters, "what its yields mean"),
        (lambda: pdf.Product([pdf.Uniform(X), 1 + Y]), "An efficiency"),
        (lambda: pdf.Sum([pdf.Uniform(X), pdf.Uniform(Y)], fractions=[0.5]), "the same ones"),
        (lambda: pdf.Sum([pdf.Uniform(X)], yields=[N], reference={"x": [(0, 2), (1, 3)]}), "overlap"),
        (lambda: pdf.MultivariateNormal([X, Y], [0, 0], [[1, 2], [2, 1]]), "not positive definite.*'y'"),
        (lambda: pdf.Convolution(pdf.Uniform(X), pdf.Gaussian(X, 0, Z)).parameters, "use Decay"),
        (lambda: pdf.Projection(pdf.Uniform(X), "y"), "no observable named 'y'"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(fg.InputError, match=message):
        build()


def test_a_flat_discrete_density():
    model = pdf.Uniform(fg.Observable.discrete("tag", [-1, 0, 1]))
    assert model.pdf(1) == pytest.approx(1 / 3)
    assert set(model.sample(50, seed=1)) == {-1, 0, 1}


@pytest.mark.parametrize("low", [-1, 5])
def test_the_fractions_of_a_kernel_refer_to_its_window(low):
    x, middle = fg.Observable("x", low, low + 10), low + 5
    kernel = pdf.Sum([pdf.Gaussian(x, 0, 0.2), pdf.Gaussian(x, 0, 0.8)], fractions=[0.7])
    expected = stats.norm.pdf(0, 0, np.hypot(0.1, [0.2, 0.8])) @ [0.7, 0.3]
    assert pdf.Convolution(pdf.Gaussian(x, middle, 0.1), kernel).pdf(middle) == pytest.approx(expected, rel=1e-6)


def test_a_convolution_is_not_extrapolated():
    wide, kernel = fg.Observable("wide", -4, 8), pdf.Gaussian(fg.Observable("shift", -3, 3), 0, 0.4)
    with pytest.raises(fg.InputError, match="'inner' holds a convolution"):
        pdf.Convolution(pdf.Convolution(pdf.BreitWigner(X, 1, 1), kernel, name="inner"), kernel).pdf(0)
    twice = pdf.Convolution(pdf.Convolution(pdf.BreitWigner(wide, 1, 1), kernel), kernel, x=X)
    assert_allclose(twice.pdf([0, 1, 4]), pdf.Voigtian(X, 1, 1, 0.4 * math.sqrt(2)).pdf([0, 1, 4]), rtol=1e-6)


def test_fractions_that_differ_by_event_inside_a_sum_with_yields():
    signal = pdf.Sum([pdf.Gaussian(X, 1, 0.2), pdf.Gaussian(X, 3, 0.2)], fractions=[Z])
    model = pdf.Sum([signal, pdf.Uniform(X)], yields=[fg.Parameter("s", 300), fg.Parameter("n", 100)])
    assert model.expected() == pytest.approx(400)
    data = model.sample(seed=1, given={"z": np.linspace(0, 1, 50)})
    x, z = data["x"], data["z"]
    heights = 300 * (z * normal(x, 1, 0.2) + (1 - z) * normal(x, 3, 0.2)) + 25
    assert fg.NLL(model, data)({}) == pytest.approx(400 - np.log(heights).sum())
    result = model.fit(data)
    assert fg.sweights(result)["s"].sum() == pytest.approx(result.values["s"], abs=0.1)
    assert fg.yields(result)["x"].total.sum_error == pytest.approx(math.sqrt(len(x)), rel=1e-3)
    assert pdf.Product([model, pdf.Uniform(Z)]).integrate([0, 0], [2, 0.5]) == pytest.approx(0.15625, rel=1e-5)


@pytest.mark.parametrize("numerical", [False, True])
def test_yields_of_a_conditional_density_in_a_fit_range(numerical):
    sigma = 0.3 + Z
    peak = pdf.Custom(X, lambda x, s: np.exp(-0.5 * ((x - 1) / s) ** 2), s=sigma, name="gaussian")
    model = pdf.Sum(
        [peak if numerical else pdf.Gaussian(X, 1, sigma), pdf.Uniform(X)], fractions=[fg.Parameter("f", 0.6)]
    )
    z, weights = np.array([0.1, 0.5, 0.9]), np.array([1, 2, 0.5])
    nll = fg.NLL(model, {"x": [0.5, 1, 1.5], "z": z}, weights=weights, ranges={"x": (0, 2)})
    inside = 0.6 * np.array([quad(lambda x, s=s: normal(x, 1, s), 0, 2) for s in 0.3 + z])
    found = fg.yields(nll)["x"]
    assert found.samples["gaussian"].sum == pytest.approx(weights @ (inside / (inside + 0.2)))
    assert found.total.sum == pytest.approx(3.5)


@pytest.mark.parametrize(
    "build",
    [
        lambda model: fg.NLL(model, []),
        lambda model: fg.NLL(model, [9.0]),
        lambda model: fg.NLL(model, [1, 2], weights=[1, -1]),
        lambda model: fg.BinnedNLL(model, [0, 0], [0, 1, 4]),
    ],
)
def test_a_category_without_data_is_named(build):
    with pytest.raises(fg.InputError, match="of 'barrel'"):
        build(pdf.Gaussian(X, A, 1, name="barrel"))
