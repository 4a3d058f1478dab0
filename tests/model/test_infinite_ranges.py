"""Densities on infinite ranges, against SciPy."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import fitgraph as fg
from fitgraph.autodiff.derive import gradient
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.rewrite import strip_markers
from fitgraph.model.integration.adaptive import Integral, integrals_in, with_values
from fitgraph.model.observable_leaves import along

INF = math.inf
LINE, POSITIVE = fg.Observable("x", -INF, INF), fg.Observable("x", 0, INF)
WHOLE, ABOVE, BELOW = (-INF, INF), (0.4, INF), (-INF, 1.7)


def free(*starts):
    return [fg.Parameter(f"p{i}", start) for i, start in enumerate(starts)]


def numbers(nodes, values):
    return np.array(evaluate(strip_markers(with_values(nodes, values)), {}), float)


def with_derivatives(node, parameters):
    slopes = gradient(node, [p.node for p in parameters])
    return [node, *slopes, *(each for slope in slopes for each in gradient(slope, [p.node for p in parameters]))]


def by_quadrature(shape, values):
    (x,) = shape.observables
    integral = Integral(along(shape.heights, x), x.low, x.high, "", extrapolates=True)
    return integral.on(integral.adapt(values))


CLOSED = [
    (kind, starts, ends)
    for kind, starts, ranges in [
        ("Gaussian", (1, 0.7), [WHOLE, ABOVE, BELOW]),
        ("BifurcatedGaussian", (1, 0.7, 1.2), [WHOLE, ABOVE]),
        ("Exponential", (-0.7,), [ABOVE]),
        ("Exponential", (0.7,), [BELOW]),
        ("CrystalBall", (1, 0.7, 1.2, 1.1), [WHOLE, BELOW]),
        ("CrystalBall", (1, 0.7, -1.2, 3), [ABOVE]),
        ("CrystalBall", (1, 0.3, 1.2, 0.5), [ABOVE]),
        ("DoubleCrystalBall", (1, 0.7, 1.2, 2, 0.8, 5), [WHOLE, ABOVE]),
        ("BreitWigner", (1, 0.7), [WHOLE, ABOVE, BELOW]),
        ("RelativisticBreitWigner", (1, 0.7), [WHOLE, ABOVE, BELOW]),
        ("Voigtian", (1, 0.7, 0.4), [WHOLE]),
        ("JohnsonSU", (1, 0.7, 0.5, 1.2), [WHOLE, ABOVE]),
        ("Novosibirsk", (1, 0.7, 0.3), [WHOLE, BELOW]),
        ("Landau", (1, 0.7), [WHOLE, ABOVE, BELOW]),
        ("LogNormal", (1, 1.7), [WHOLE, ABOVE]),
        ("Argus", (3, -2), [ABOVE]),
    ]
    for ends in ranges
]


@pytest.mark.parametrize(("kind", "starts", "ends"), CLOSED, ids=str)
def test_a_closed_form_agrees_with_scipy_and_its_derivatives_with_quadrature(kind, starts, ends):
    parameters = free(*starts)
    model, values = getattr(fg.pdf, kind)(fg.Observable("x", *ends), *parameters), {p.name: p.start for p in parameters}
    (shape,) = model._density.shapes()
    assert not integrals_in([shape.norm])
    closed = numbers(with_derivatives(shape.norm, parameters), values)
    numerical, error = by_quadrature(shape, values)
    assert numbers([error], values) < 1
    assert numbers(with_derivatives(numerical, parameters), values) == pytest.approx(
        closed, abs=1e-7 * abs(closed).max()
    )
    # In the logarithm of the distance, where a power law falls quickly.
    heights = Integral(along(shape.heights, model.observable), *ends, "")
    area = 0.0
    for sign, end in zip((-1, 1), ends, strict=True):
        edges = np.linspace(-30, min(math.log(abs(end - 1)), 225), 3000)
        area += integrate.fixed_quad(
            lambda t, sign=sign, edges=edges: (
                np.diff(edges)
                @ (heights.at(1 + sign * (d := np.exp(edges[:-1, None] + np.diff(edges)[:, None] * t)), values) * d)
            ),
            0,
            1,
            n=20,
        )[0]
    assert closed[0] == pytest.approx(area, rel=1e-5 if kind == "Argus" else 1e-7)


def peak(x, mean, sigma):
    return np.exp(-0.5 * ((x - mean) / sigma) ** 2)


ROOT = math.sqrt(2 * math.pi)
SHAPES = {
    "B mass": (WHOLE, lambda x: peak(x, 5280, 15), 15 * ROOT),
    "far below 0": (WHOLE, lambda x: peak(x, -3e9, 2e6), 2e6 * ROOT),
    "lifetime": ((0, INF), lambda x: np.exp(-x / 1e-12), 1e-12),
    "tiny scale": ((0, INF), lambda x: np.exp(-x / 1e-45), 1e-45),
    "huge scale": ((0, INF), lambda x: np.exp(-x / 1e40), 1e40),
    "two scales": (WHOLE, lambda x: peak(x, 1e-9, 1e-10) * 1e10 + peak(x, 5280, 15), 16 * ROOT),
    "peak on a slope": ((0, INF), lambda x: np.exp(-x / 3000) + peak(x, 5280, 15), 3000 + 15 * ROOT),
    "power": ((1, INF), lambda x: x**-2.7, 1 / 1.7),
    "barely falling": ((1, INF), lambda x: x**-1.01, 100),
    "power that overflows": ((0, INF), lambda x: (1 + x**10) ** -0.11, special.beta(0.1, 0.01) / 10),
    "divergent end": ((0, INF), lambda x: x**-0.9 * np.exp(-x), special.gamma(0.1)),
    "logistic": (WHOLE, lambda x: np.exp(x) / (1 + np.exp(x)) ** 2, 1),
    "Planck": ((0, INF), lambda x: x**3 / (np.exp(x) - 1), math.pi**4 / 15),
    "Gumbel": (WHOLE, lambda x: np.exp(-x - np.exp(-x)), 1),
    "box": (WHOLE, lambda x: np.where(abs(x - 5280) < 40, 1.0, 0.0), 80),
    "cut power": ((1, INF), lambda x: np.where(x < 1000, x**-2.0, 0.0), 0.999),
    "oscillating": ((0, INF), lambda x: np.exp(-x / 1.5) * (1 + np.cos(17.8 * x)), 1.5 + 1.5 / (1 + 26.7**2)),
    "wide log-normal": ((0, INF), lambda x: peak(np.log(x), 3, 5) / x, 5 * ROOT),
    "large exponent": ((0, INF), lambda x: np.exp(-x * x / 2 + 30 * x - 200), math.exp(250) * ROOT),
}


@pytest.mark.parametrize("eager", [False, True], ids=["traced", "called"])
@pytest.mark.parametrize("name", SHAPES)
def test_quadrature_finds_the_area_at_any_place_and_scale(name, eager):
    ends, function, area = SHAPES[name]
    (shape,) = fg.pdf.Custom(fg.Observable("x", *ends), function)._density_for(eager=eager).shapes()
    assert numbers([shape.norm], {})[0] == pytest.approx(area, rel=1e-9, abs=0)


def test_a_signed_integrand():
    (shape,) = fg.pdf.Custom(LINE, lambda x: (1 - x * x) / (1 + x * x) ** 2 - peak(x, 40, 1))._density.shapes()
    integral = Integral(along(shape.heights, LINE), -INF, INF, "")
    assert integral.adapt({}).integral == pytest.approx(-ROOT, rel=1e-10)


@pytest.mark.parametrize(
    ("model", "oracle"),
    [
        (fg.pdf.Gamma(POSITIVE, 0.3, 2), stats.gamma(0.3, scale=2)),
        (fg.pdf.Gamma(LINE, 4000, 2, 5), stats.gamma(4000, 5, 2)),
        (fg.pdf.StudentT(LINE, 5280, 15, 0.7), stats.t(0.7, 5280, 15)),
        (fg.pdf.BreitWigner(LINE, 91, 2.5), stats.cauchy(91, 1.25)),
        (fg.pdf.Exponential(POSITIVE, -1e12), stats.expon(scale=1e-12)),
        (fg.pdf.Decay(POSITIVE, 1.5), stats.expon(scale=1.5)),
        (fg.pdf.Decay(LINE, 1.5, 0.3), stats.exponnorm(5, scale=0.3)),
        (fg.pdf.Formula(POSITIVE, "x*exp(-x/t)", t=3.0), stats.gamma(2, scale=3)),
        (fg.pdf.Histogram(LINE, [1, 3], [0, 1, 2]), stats.rv_histogram(([1, 3], [0, 1, 2]), density=False)),
    ],
    ids=lambda each: getattr(each, "label", ""),
)
def test_pdf_integrate_and_sample(model, oracle):
    points = oracle.ppf([0.01, 0.4, 0.999])
    assert model.pdf(points) == pytest.approx(oracle.pdf(points), rel=1e-9, abs=0)
    assert model.pdf([-INF, INF]).tolist() == [0, 0]
    assert model.integrate(-INF, points[1]) == pytest.approx(0.4, rel=1e-9)
    assert model.integrate(points[2], INF) == pytest.approx(0.001, rel=1e-8)
    assert stats.kstest(model.sample(20_000, seed=1), oracle.cdf).pvalue > 0.01


def same_fit(result, other):
    assert result.valid, result.problems
    assert other.valid, other.problems
    for name, error in other.errors.items():
        assert result.values[name] == pytest.approx(other.values[name], abs=0.03 * error)
        assert result.errors[name] == pytest.approx(error, rel=1e-3, abs=0)


def test_a_gaussian_has_the_moments_of_its_data_and_quadrature_follows_it_from_far_off():
    data = np.random.default_rng(1).normal(5280, 15, 500)
    mean, sigma = fg.Parameter("mean", 4000), fg.Parameter("sigma", 300, 1e-3)
    result = fg.pdf.Gaussian(LINE, mean, sigma).fit(data)
    assert [result.values["mean"], result.values["sigma"]] == pytest.approx([data.mean(), data.std()], abs=0.01)
    assert result.errors["mean"] == pytest.approx(data.std() / math.sqrt(500), rel=1e-3)
    same_fit(fg.pdf.Custom(LINE, peak, mean=mean, sigma=sigma).fit(data), result)


def test_a_fit_steps_back_from_a_power_that_has_no_integral():
    data, x = stats.pareto(0.1).rvs(300, random_state=1), fg.Observable("x", 1, INF)
    loss = fg.NLL(fg.pdf.Custom(x, lambda x, n: x**-n, n=fg.Parameter("n", 4)), data)
    result, exact = fg.fit(loss), 1 / np.log(data).mean()
    assert result.valid
    assert result.values["n"] - 1 == pytest.approx(exact, rel=1e-3)
    assert result.errors["n"] == pytest.approx(exact / math.sqrt(300), rel=1e-3)
    assert not any(np.isfinite(loss({"n": n})) for n in (1, 0.9, -2))
    assert loss({"n": 2}) == pytest.approx(2 * np.log(data).sum(), rel=1e-9)


class Ramp(fg.pdf.Pdf):
    """Its closed form is inf × 0 at an infinite end."""

    x: fg.Observable
    tau: fg.Value

    def shape(self, x):
        return x * np.exp(-x / self.tau)

    def integral(self, low, high):
        return self.tau * ((low + self.tau) * np.exp(-low / self.tau) - (high + self.tau) * np.exp(-high / self.tau))


def test_an_undefined_closed_form_gives_way_to_quadrature():
    data, tau = np.random.default_rng(1).gamma(2, 1e-12, 400), fg.Parameter("tau", 3e-12, 1e-14, 1e-10)
    result = Ramp(POSITIVE, tau).fit(data)
    assert result.values["tau"] == pytest.approx(data.mean() / 2, rel=1e-3, abs=0)
    same_fit(fg.pdf.Product([fg.pdf.Exponential(POSITIVE, -1 / tau), 1 * POSITIVE]).fit(data), result)


def test_a_shape_that_is_negative_beside_a_distant_peak_is_not_valid():
    model = fg.pdf.Custom(LINE, lambda x, m: peak(x, m, 15) * (1 + (x - 5280) / 75), m=fg.Parameter("m", 5280))
    result = model.fit(np.random.default_rng(1).normal(5280, 15, 100))
    assert not result.valid
    assert "is negative" in result.problems[0]


def test_a_kink_that_moves_is_noticed():
    data = np.random.default_rng(1).laplace(5280, 15, 301)
    arguments = {"m": fg.Parameter("m", 5270), "b": fg.Parameter("b", 10, 1)}
    results = [
        fg.pdf.Custom(x, lambda x, m, b: np.exp(-abs(x - m) / b), **arguments).fit(data)
        for x in (LINE, fg.Observable("x", 4500, 6000))
    ]
    same_fit(*results)


@pytest.mark.parametrize(
    "model",
    [
        fg.pdf.Uniform(POSITIVE),
        fg.pdf.Polynomial(POSITIVE, [0.1]),
        fg.pdf.Exponential(POSITIVE, fg.Parameter("slope", 0.1)),
        fg.pdf.Exponential(LINE, -1),
        fg.pdf.CrystalBall(LINE, 0, 1, 1, 1),
        fg.pdf.Spline(LINE, [0, 1, 2, 3], [1, 2, 2, 1]),
        fg.pdf.Formula(POSITIVE, "1/(1+x)"),
        fg.pdf.Formula(POSITIVE, "1/((2+x)*log(2+x))"),
        fg.pdf.Formula(POSITIVE, "exp(x)"),
        fg.pdf.Formula(POSITIVE, "exp(-x + 1e-4*x*x)"),
        fg.pdf.Formula(LINE, "exp(-x*x) + 1e-30"),
        fg.pdf.Formula(LINE, "(1 + x^8)^(-0.125)"),
    ],
    ids=lambda model: model.label,
)
def test_an_integral_that_does_not_exist_is_an_error(model):
    message = f"'{model.label}' cannot be normalised: .* over x from .* to inf"
    with pytest.raises(fg.FitgraphError, match=message):
        model.sample(10)
    with pytest.raises(fg.FitgraphError, match=message):
        fg.pdf.Sum([model], yields=[fg.Parameter("n", 2)]).fit(np.array([0.5, 1.5]))


OTHER = fg.Observable("y", 0.5, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fg.pdf.Chebyshev(LINE, [0.1]),
        lambda: fg.pdf.Bernstein(POSITIVE, [1, 2]),
        lambda: fg.pdf.Poisson(POSITIVE, 3),
        lambda: fg.pdf.KernelDensity(LINE, np.arange(5.0)),
        lambda: fg.pdf.Convolution(fg.pdf.Landau(LINE, 0, 1), fg.pdf.Gaussian(LINE, 0, 1)).pdf(0),
        lambda: fg.pdf.Custom(LINE, lambda x: x * x, sample=np.arange(5.0)),
        lambda: fg.pdf.MultivariateNormal([LINE, OTHER], [0, 1], [[1, 0.5], [0.5, 1]]).sample(1),
    ],
)
def test_what_needs_a_finite_range_says_so(make):
    with pytest.raises(fg.InputError, match=r"needs a finite range, and that of 'x' is \[.*, inf\]"):
        make()


def test_a_power_law_is_normalised_for_each_event():
    x, scales = np.array([0.0, 3.0, -40.0]), np.array([0.5, 1.0, 2.0])
    found = fg.pdf.StudentT(LINE, 0, OTHER, 3).pdf({"x": x, "y": scales})
    np.testing.assert_allclose(found, stats.t.pdf(x, 3, 0, scales), rtol=1e-8)


def spectrum(x):
    signal = fg.pdf.Gaussian(x, 5, 0.3)
    background = fg.pdf.Exponential(x, fg.Parameter("slope", -0.4, -5, 5))
    return fg.pdf.Sum([signal, background], yields=[fg.Parameter("s", 60, 0), fg.Parameter("b", 900, 0)])


def test_a_sum_behaves_as_on_a_range_that_cuts_nothing_off():
    models = [spectrum(x) for x in (POSITIVE, fg.Observable("x", 0, 200))]
    data = models[0].sample(seed=1)
    results = [model.fit(data) for model in models]
    same_fit(*results)
    same_fit(pickle.loads(pickle.dumps(models[0])).fit(data), results[1])
    same_fit(*(m.fit(data, ranges={"x": [(0, 1), (2, m.observable.high)]}) for m in models))
    same_fit(*(fg.fit(fg.BinnedNLL(m, *np.histogram(data, 20, (1, 11)))) for m in models))
    same_fit(*(fg.fit(fg.asimov(fg.NLL(m, data))) for m in models))
    first, second = (fg.hypotest(fg.NLL(m, data), "s", 100) for m in models)
    assert first.cls == pytest.approx(second.cls, rel=1e-3)
    assert fg.sweights(results[0])["s"].sum() == pytest.approx(results[0].values["s"], rel=1e-3)
    with pytest.raises(fg.InputError, match="reach outside"):
        fg.BinnedNLL(models[0], *np.histogram(data, 20, (-1, 11)))


def test_toys_and_asimov_data_of_a_power_law_tail():
    model = fg.pdf.StudentT(LINE, fg.Parameter("mean", 3), 2, fg.Parameter("ndf", 1.5, 0.2, 20))
    loss = fg.NLL(model, model.sample(500, seed=1))
    result = fg.fit(fg.asimov(loss), start={"mean": 2, "ndf": 3})
    assert [result.values["mean"], result.values["ndf"]] == pytest.approx([3, 1.5], abs=2e-3)
    study = fg.toys(loss, 40, values={"mean": 3, "ndf": 1.5}, seed=1)
    assert study.valid.all()
    assert abs(np.mean(study.values["ndf"]) - 1.5) < 0.1


def test_products_and_conditional_columns():
    error, scale = fg.Observable("error", 0, INF), fg.Parameter("scale", 1.2, 0.1, 5)
    given = fg.pdf.Gaussian(LINE, 5280, scale * error)
    data = fg.pdf.Product([given, fg.pdf.Gamma(error, 9, 1)]).sample(3000, seed=1)
    pulls = (data["x"] - 5280) / data["error"]
    assert stats.kstest(pulls / 1.2, "norm").pvalue > 0.01
    joint = fg.pdf.Product([given, fg.pdf.Gamma(error, 9, 1)]).fit(data)
    assert 5100 < joint.plot(observable="x", bins=5).axes[0].get_xlim()[0] < 5260
    assert given.fit(data).values["scale"] == pytest.approx(np.sqrt(np.mean(pulls**2)), rel=1e-3)
    both = fg.pdf.Product([fg.pdf.Gaussian(LINE, 5280, 10 * scale), fg.pdf.Exponential(error, -0.1)])
    assert fg.fit(fg.asimov(fg.NLL(both, data))).errors["scale"] == pytest.approx(1.2 / math.sqrt(6000), rel=1e-6)
    assert both.integrate([5280, 10], [INF, INF]) == pytest.approx(0.5 / math.e)


def test_a_plot_follows_the_data():
    model = fg.pdf.BreitWigner(LINE, fg.Parameter("mean", 91), 2.5)
    figure = model.fit(model.sample(5000, seed=1)).plot(band=True)
    low, high = figure.axes[0].get_xlim()
    assert 60 < low < 80
    assert 100 < high < 120


@pytest.mark.parametrize("x", [LINE, POSITIVE, fg.Observable("x", -INF, 7)], ids=repr)
def test_hs3_keeps_an_infinite_range(x, tmp_path):
    parts = [fg.pdf.Gaussian(x, fg.Parameter("mean", 1), 2), fg.pdf.Gaussian(x, 0, 3)]
    model = fg.pdf.Sum(parts, fractions=[0.6], reference={"x": (x.low, 4)})
    loss, path = (
        fg.NLL(model, model.sample(50, seed=1), ranges={"x": [(x.low, 1), (2, x.high)]}),
        tmp_path / "model.json",
    )
    with pytest.warns(fg.FitgraphWarning, match="Only fitgraph"):
        fg.save(loss, path)
    assert "Infinity" not in path.read_text()
    again = fg.load(path).nll()
    assert again.ranges == loss.ranges
    assert again({"mean": 1.3}) == pytest.approx(loss({"mean": 1.3}), rel=1e-12)


def test_a_binned_chi2_has_open_outer_bins():
    model = fg.pdf.Gaussian(LINE, fg.Parameter("mean", 0.1), 1)
    data = model.sample(2000, seed=1)
    found = fg.goodness_of_fit(result := model.fit(data), bins=[-1.0, 0.0, 1.0])
    edges = [-np.inf, -1, 0, 1, np.inf]
    expected = 2000 * np.diff(stats.norm.cdf(edges, result.values["mean"]))
    assert found.statistic == pytest.approx(stats.chisquare(np.histogram(data, edges)[0], expected).statistic)
    assert fg.goodness_of_fit(result, bins=20).p_value > 0.01
