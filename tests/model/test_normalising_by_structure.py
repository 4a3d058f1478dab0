"""Conditional densities, per-event limits and samples, against sums and quadratures in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitgraph as fg
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.integration.conditional import RowIntegral

P, pdf = fg.Parameter, fg.pdf
X, Y = fg.Observable("x", 0, 4), fg.Observable("y", -1, 1)
U, V, Q = fg.Observable("u", 0.2, 1), fg.Observable("v", 0, 0.5), fg.Observable.discrete("q", [-1, 1])
ARGUMENTS = {"a": P("a", 0.6, 0.1, 2), "b": P("b", 0.3, -1, 1), "u": U, "v": V, "q": Q}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)

# Each with the columns that are left inside an integral.
SHAPES = {
    "mistag": (
        lambda x, y, a, b, u, v, q: np.exp(-a * x) * (1 + q * (1 - 2 * v) * b * np.cos(3 * x)) * (2 + u * y * y),
        "",
    ),
    "squared": (lambda x, y, a, b, u, v, q: abs(1 / (x - 2 - 1j * a) + q * (u + v) * b * y) ** 2, ""),
    "odd": (lambda x, y, a, b, u, v, q: 3 + np.sin(a * (x - 2)) * q * u * b + v * y * np.sin(a * y * (x - 2)), ""),
    "branch": (lambda x, y, a, b, u, v, q: np.where(q > 0, np.exp(-a * x) + u, 1 + v * b * x * y * y), ""),
    "smooth": (lambda x, y, a, b, u, v, q: np.exp(-a * u * x) * (1 + q * v * b * np.cos(x)) * (1 + y * y), "u"),
    "tied": (lambda x, y, a, b, u, v, q: np.exp(-a * u * x * (1 + y * y)) * (1 + q * v * b * y * y), "u"),
    "two": (lambda x, y, a, b, u, v, q: np.exp(-a * u * x * (1 + v * y)) * (2 + q * b * y), "uv"),
}


def events(count, seed=0):
    generator = np.random.default_rng(seed)
    found = {each.name: generator.uniform(each.low, each.high, count) for each in (X, Y, U, V)}
    return found | {"q": generator.choice([-1.0, 1.0], count)}


def plain_nll(shape, data, a, b, points, weights):
    given = [data[name] for name in "uvq"]
    norms = shape(*points, a, b, *(each[:, None] for each in given)) @ weights
    return -np.log(shape(data["x"], data["y"], a, b, *given) / norms).sum()


def assert_derivatives(loss, plain):
    at, steps = np.array([0.7, 0.4]), 1e-3 * np.eye(2)
    assert loss.names == ("a", "b")

    def slopes(f, x):
        return np.array([(8 * (f(x + h) - f(x - h)) - f(x + 2 * h) + f(x - 2 * h)) / 12e-3 for h in steps])

    with fg.mode(graph=False):
        assert loss(at) == pytest.approx(plain(*at), abs=1e-6)
        assert_allclose(loss.grad(at), slopes(lambda v: plain(*v), at), rtol=1e-6, atol=1e-6)
        assert_allclose(loss.hessian(at), slopes(loss.grad, at), rtol=1e-6, atol=1e-5)


def custom(shape, **options):
    """Traced, also where the loss is not compiled."""
    return pdf.Product([pdf.Uniform(X), pdf.Uniform(Y), shape(X, Y, **ARGUMENTS)], **options)


@pytest.mark.parametrize("name", SHAPES)
def test_a_conditional_density_of_two_observables(name):
    (shape, left), data = SHAPES[name], events(20 if name == "two" else 120)
    loss = fg.NLL(model := custom(shape), data)
    rows = [each for each in integrals_in([model._density.normalised()]) if isinstance(each, RowIntegral)]
    assert {x.name for each in rows for x in each.row_conditions} == set(left)
    points = [each.ravel() for each in np.meshgrid(2 + 2 * NODES, NODES)]
    weights = 2 * np.outer(WEIGHTS, WEIGHTS).ravel()
    assert_derivatives(loss, lambda a, b: plain_nll(shape, data, a, b, points, weights))


@pytest.mark.parametrize("name", ["mistag", "squared", "tied"])
def test_a_conditional_density_on_a_sample_with_its_error(name):
    (shape, _), simulated = SHAPES[name], events(600, 1)
    model = pdf.Custom([X, Y], shape, sample=simulated, **ARGUMENTS)
    data = pdf.Custom([X, Y], shape, **ARGUMENTS).sample(400, seed=3, given=events(400))
    points, weights = [simulated["x"], simulated["y"]], np.full(600, 8 / 600)
    result = model.fit(data, bounds={"b": (-3, 3)})
    best = np.array(list(result.values.values()))
    assert result.valid and result.fval == pytest.approx(plain_nll(shape, data, *best, points, weights), abs=1e-6)
    # How the gradient moves with each simulated event's weight, whose total is fixed.
    given = [data[name][:, None] for name in "uvq"]

    def shares(v):
        heights = shape(*points, *v, *given)
        return (heights / heights.sum(axis=1, keepdims=True)).sum(axis=0)

    moves = np.array([(shares(best + h) - shares(best - h)) / 2e-5 for h in 1e-5 * np.eye(2)])
    inverse = np.linalg.inv(result.loss.hessian(best))
    assert_allclose(result.covariance, inverse + inverse @ moves @ moves.T @ inverse, rtol=1e-3)


@pytest.mark.parametrize("sample", [None, events(200_000, 1)], ids=["quadrature", "sample"])
def test_sampling_follows_each_row(sample):
    shape, given = SHAPES["tied"][0], {"u": [0.2, 1.0], "v": [0.5, 0.5], "q": [1, -1]}
    drawn = pdf.Custom([X, Y], shape, sample=sample, **ARGUMENTS).sample(6000, seed=1, given=given)
    x, y = np.meshgrid(np.linspace(0, 4, 401)[1::2], np.linspace(-1, 1, 201)[1::2], indexing="ij")
    for u, v, q in zip(*given.values(), strict=True):
        own = drawn["u"] == u
        counts = np.histogram2d(drawn["x"][own], drawn["y"][own], (4, 4), [(0, 4), (-1, 1)])[0].ravel()
        shares = shape(x, y, 0.6, 0.3, u, v, q).reshape(4, 50, 4, 25).sum(axis=(1, 3)).ravel()
        assert stats.chisquare(counts, shares / shares.sum() * counts.sum()).pvalue > 1e-3


def test_five_observables_that_separate_need_no_sample():
    axes = [fg.Observable(name, 0, 1) for name in "abcde"]
    model = pdf.Custom(axes, lambda a, b, c, d, e, k: np.exp(-k * a) * (b + c * d) + k * e * b, k=P("k", 2.0))
    point = dict(zip("abcde", [0.1, 0.2, 0.3, 0.4, 0.5], strict=True))
    norm = -np.expm1(-2) / 2 * 0.75 + 0.5
    with fg.mode(graph=True):
        assert model.pdf(point) == pytest.approx((np.exp(-0.2) * 0.32 + 0.2) / norm, rel=1e-12)
    drawn = model.sample(20_000, seed=1)
    assert drawn["e"].mean() == pytest.approx((-np.expm1(-2) / 2 * 0.375 + 1 / 3) / norm, abs=0.008)


LOW, HIGH = fg.Observable("low", 0, 2), fg.Observable("high", 2, 5)


def limited(count):
    generator = np.random.default_rng(4)
    return {
        "x": generator.exponential(1.2, count),
        "low": generator.uniform(0, 1, count),
        "high": generator.uniform(2, 5, count),
    }


def test_limits_by_event_keep_closed_forms_and_fractions():
    parts = [pdf.Exponential(X, P("slope", -1, -5, -0.1)), pdf.Gaussian(X, 1, 0.3)]
    data = limited(2000)
    loss = fg.NLL(pdf.Sum(parts, fractions=[0.9]), data, ranges={"x": (LOW, HIGH)})
    x, low, high = np.array(list(data.values()))[
        :, (data["low"] < data["x"]) & (data["x"] < np.minimum(data["high"], 4))
    ]
    assert not loss._at_start.grids and (loss.events, loss.events_outside) == (len(x), 2000 - len(x))

    def plain(slope):
        laws = [(0.9, stats.truncexpon(-4 * slope, scale=-1 / slope)), (0.1, stats.truncnorm(-1 / 0.3, 10, 1, 0.3))]
        return -np.log(
            sum(f * law.pdf(x) for f, law in laws) / sum(f * (law.cdf(high) - law.cdf(low)) for f, law in laws)
        ).sum()

    result, expected = fg.fit(loss), optimize.minimize_scalar(plain, bounds=(-3, -0.2), options={"xatol": 1e-8})
    assert result.valid and result.fval == pytest.approx(expected.fun, abs=1e-7)
    assert result.values["slope"] == pytest.approx(expected.x, abs=1e-5)


def test_yields_with_limits_by_event_count_the_events_within():
    parts = [pdf.Decay(X, P("tau", 1, 0.2, 5)), pdf.Gaussian(X, 1, 0.1)]
    model = pdf.Sum(parts, yields=[P("n", 500, 0), P("peak", 10)])
    result = model.fit(limited(2000), ranges={"x": (LOW, 4)})
    assert result.valid and result.values["n"] + result.values["peak"] == pytest.approx(result.events, abs=0.01)
    assert abs(result.values["tau"] - 1.2) < 3 * result.errors["tau"]


@pytest.mark.parametrize(
    ("ends", "message"),
    [((P("edge", 0.1), 4), "parameter 'edge'"), ((X / 2, 4), "itself"), ((LOW + 9, 4), "None of the")],
)
def test_bad_limits(ends, message):
    with pytest.raises(fg.InputError, match=message):
        fg.NLL(pdf.Exponential(X, P("slope", -1)), limited(100), ranges={"x": ends})


def test_toys_that_draw_a_conditional_column_are_normalised_for_their_own():
    shape = pdf.Custom(X, lambda x, a, u: np.exp(-a * u * x * x), a=P("a", 3.0, 0.1, 20), u=U)
    model = pdf.Product([shape, pdf.Uniform(U)])
    assert not fg.NLL(model, model.sample(300, seed=1))._toys_share_graph()
    assert fg.NLL(shape, model.sample(300, seed=1))._toys_share_graph()


class Own(pdf.Pdf):
    x: fg.Observable
    slope: fg.Value

    def log_shape(self, x):
        return self.slope * x


SLOPE = P("slope", -0.8, -3, 3)
ON_SAMPLES = {
    "built in": (lambda **k: pdf.Exponential(X, SLOPE, **k), lambda x, y: np.exp(-0.8 * x)),
    "subclass": (lambda **k: Own(X, SLOPE, **k), lambda x, y: np.exp(-0.8 * x)),
    "formula": (lambda **k: pdf.Formula(X, "exp(slope * x)", slope=SLOPE, **k), lambda x, y: np.exp(-0.8 * x)),
    "product": (
        lambda **k: pdf.Product([pdf.Exponential(X, SLOPE), pdf.Gaussian(Y, 0, 1)], **k),
        lambda x, y: np.exp(-0.8 * x - y * y / 2),
    ),
}


@pytest.mark.filterwarnings("ignore:Only fitgraph will read")
@pytest.mark.parametrize("name", ON_SAMPLES)
def test_any_density_takes_a_sample(name, tmp_path):
    (make, shape), simulated, points = ON_SAMPLES[name], events(500, 1), events(5)
    weights = 1 + simulated["x"]
    model = make(sample=simulated, sample_weights=weights, name="model")
    volume = 8 if name == "product" else 4
    norm = volume * np.average(shape(simulated["x"], simulated["y"]), weights=weights)
    fg.save(model, tmp_path / "model.json")
    for each in model, fg.load(tmp_path / "model.json").pdf("model"), pdf.Product([model]):
        assert_allclose(each.pdf(points), shape(points["x"], points["y"]) / norm)


def test_a_sum_normalises_each_of_its_densities_on_the_sample():
    simulated, x = {"x": 4 * np.random.default_rng(1).random(4000) ** 0.5}, np.array([0.5, 3.0])
    model = pdf.Sum(
        [pdf.Exponential(X, SLOPE), pdf.Uniform(X)], yields=[P("n", 300, 0), P("m", 100, 0)], sample=simulated
    )
    assert_allclose(model.pdf(x), (0.75 * np.exp(-0.8 * x) / np.exp(-0.8 * simulated["x"]).mean() + 0.25) / 4)
    result = model.fit(model.sample(seed=1), fixed=["m"])
    assert result.valid and "normalising sample" in result.notes[0]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda x, y: x < 3, "x above 2.999"),
        (lambda x, y: abs(y) > 0.3, "y from -0.25 to -0.125"),
        (lambda x, y: (x < 2) | (y < 0), "x from 2.667 to 4 and y from 0.3333 to 1"),
    ],
)
def test_a_sample_that_does_not_cover_the_data(cut, message):
    simulated = events(10_000, 1)
    kept = cut(simulated["x"], simulated["y"])
    model = ON_SAMPLES["product"][0](sample={name: each[kept] for name, each in simulated.items()})
    with pytest.raises(fg.InputError, match=f"does not cover the data: it has no event with {message}"):
        fg.NLL(model, events(1000))


def test_a_peak_beyond_the_last_simulated_event_is_no_gap():
    simulated = {"x": np.linspace(0.002, 4, 1000)}
    data = stats.expon.rvs(scale=0.02, size=1000, random_state=1)
    assert (data < 0.002).sum() > 50
    assert fg.NLL(pdf.Exponential(X, P("slope", -50)), data).events == 1000
    assert fg.NLL(pdf.Exponential(X, P("slope", -50), sample=simulated), data).events == 1000


@pytest.mark.parametrize("kind", ["smeared", "two axes", "morphing"])
def test_templates_take_a_sample(kind):
    def make(**options):
        if kind == "smeared":
            return pdf.Histogram(X, [1, 3, 2], [0, 1, 2, 4], smear=P("smear", 0.2), **options)
        if kind == "two axes":
            return pdf.Histogram([X, Y], [[1, 3], [2, 5]], [[0, 1, 4], [-1, 0, 1]], **options)
        return pdf.Morphing(P("m", 0.3), {0: pdf.Gaussian(X, 1, 0.5), 1: pdf.Gaussian(X, 2, 0.7)}, **options)

    simulated, plain, points = events(300, 1), make(), events(5)
    norm = plain.pdf(simulated).mean() * (8 if kind == "two axes" else 4)
    assert_allclose(make(sample=simulated).pdf(points), plain.pdf(points) / norm, rtol=1e-6)


def test_a_narrow_peak_that_moves_with_a_column_is_sampled():
    given = {"u": np.linspace(0.2, 1, 1500), "v": np.tile([0.1, 0.4], 750)}
    drawn = pdf.Gaussian(X, 3 * U, 0.05 * V).sample(seed=1, given=given)
    assert stats.kstest((drawn["x"] - 3 * drawn["u"]) / (0.05 * drawn["v"]), "norm").pvalue > 1e-3


def _polynomial(x, c, a):
    d = x - c
    return (1 + a * d * d) * (1 + 0.1 * d**4) * np.exp((5280 - x) / 3)


# Each with the range of x, the declared range of the column, and the values that it takes.
HARD = {
    "terms that diverge": (lambda x, c, a: (1 - np.exp(-a * c * x)) / x, (0, 5), (0.5, 2), [0.5, 1.1, 2]),
    "at 0": (lambda x, c, a: (1 + x * x - np.cos(a * c * x)) / abs(x), (-2, 3), (0.5, 2), [0.5, 1.1, 2]),
    "a sentinel": (
        lambda x, c, a: np.where(c > 0, np.exp(-a * x / np.sqrt(c)), np.exp(-a * x)),
        (0, 5),
        (-1, 2),
        [-1, 1],
    ),
    "powers of a difference": (_polynomial, (5275, 5285), (0, 1e4), [5278, 5281.5]),
    "a step between the nodes": (
        lambda x, c, a: np.exp(-np.where((c > 41) & (c < 42), 3 * a, a) * x),
        (0, 5),
        (0, 100),
        np.linspace(0, 100, 200),
    ),
    "a bump between the nodes": (
        lambda x, c, a: np.exp(-a * x * (1 + np.exp(-((c - 50 * a / 1.3) ** 2)))),
        (0, 5),
        (0, 100),
        np.linspace(0, 100, 200),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_shapes_that_must_not_be_expanded_or_interpolated(name):
    shape, (low, high), declared, rows = HARD[name]
    x, c, rows = fg.Observable("x", low, high), fg.Observable("c", *declared), np.array(rows, float)
    point, middle = low + 0.3 * (high - low), max(low, 0)
    points = np.concatenate([a + (b - a) * (NODES + 1) / 2 for a, b in ((low, middle), (middle, high))])
    weights = np.concatenate([(b - a) * WEIGHTS / 2 for a, b in ((low, middle), (middle, high))])
    with np.errstate(all="ignore"):
        expected = shape(point, rows, 1.3) / (shape(points[weights > 0], rows[:, None], 1.3) @ weights[weights > 0])
    model = pdf.Product([pdf.Uniform(x), shape(x, c, P("a", 1.3))])
    assert_allclose(model.pdf({"x": point, "c": rows}), expected, rtol=1e-8)


def test_terms_that_cancel_only_for_the_real_rows_make_a_fit_invalid():
    x, y, c = fg.Observable("x", 5279, 5281), fg.Observable("y", 0.9999, 1.0001), fg.Observable("c", 0, 1e4)
    model = pdf.Product([pdf.Uniform(x), pdf.Uniform(y), 1 + P("a", 1, 0.1, 2) * (x - c * y) ** 2])
    result = model.fit({"x": np.linspace(5279, 5281, 50), "y": np.ones(50), "c": np.full(50, 5280.0)})
    assert any("lost its digits" in each for each in result.problems)


def test_a_step_in_a_resolution_is_not_interpolated_away():
    run = fg.Observable("run", 0, 100)
    model = pdf.Decay(X, 1.5, np.where((run > 41) & (run < 42), P("wide", 0.5), 0.2), delta_m=2.0, cos=0.5)
    data = {"x": np.linspace(0, 4, 30_000), "run": np.linspace(0, 100, 30_000)}
    with fg.mode(graph=False):
        assert fg.NLL(model, data)() == pytest.approx(-np.log(model.pdf(data)).sum(), abs=1e-7)


@pytest.mark.parametrize("width", [0.002, P("width", 0.002, fixed=True)], ids=["moments", "events"])
def test_the_error_of_a_large_sample_does_not_depend_on_its_order_or_miss_a_peak(width, monkeypatch):
    from fitgraph.inference.fit import sample_errors

    def shape(x, q, n):
        return 1 + 0.1 * q * x + n * np.exp(-0.5 * ((x - 2) / width) ** 2)

    generator, n = np.random.default_rng(1), P("n", 50, 0, 1e4)
    simulated = {"x": generator.uniform(0, 4, 100_000), "q": np.tile([-1, 1], 50_000)}
    data = pdf.Custom([X, Q], shape, n=n, sample=simulated).sample(20_000, seed=1)
    some = pdf.Custom([X, Q], shape, n=n, sample=simulated).fit(data)
    monkeypatch.setattr(sample_errors, "_ROWS_PER_SUM", 10**6)
    every = pdf.Custom([X, Q], shape, n=n, sample=simulated).fit(data)
    assert some.errors["n"] == pytest.approx(every.errors["n"], rel=0.02)
    assert every.errors["n"] > 2 * every._plain_variances[0] ** 0.5


def test_a_column_in_one_factor_of_two():
    model = pdf.Product([pdf.Uniform(X), pdf.Uniform(Y), (2 + X) * np.exp(-P("a", 0.6) * U * Y)])
    assert model.pdf({"x": 1, "y": 0, "u": 0.5}) == pytest.approx(3 / (16 * 2 * np.sinh(0.3) / 0.3))


def test_a_range_in_a_factor_that_is_conditional_on_a_sampled_one():
    simulated = {"y": np.random.default_rng(1).triangular(-1, 1, 1, 2000)}
    model = pdf.Product([pdf.Exponential(Y, 0.3, sample=simulated), pdf.Exponential(X, Y - 1.1)])
    weights, slopes = np.exp(0.3 * simulated["y"]), simulated["y"] - 1.1
    expected = np.average(np.expm1(slopes) / np.expm1(4 * slopes), weights=weights)
    assert model.integrate([-1, 0], [1, 1]) == pytest.approx(expected, rel=1e-10)


def test_a_range_in_a_factor_that_is_conditional_on_two_modelled_columns():
    model = pdf.Product([pdf.Exponential(X, -U * (1 + V)), pdf.Uniform(U), pdf.Uniform(V)])
    slopes = -np.outer(0.6 + 0.4 * NODES, 1.25 + 0.25 * NODES)
    expected = WEIGHTS @ (np.expm1(slopes) / np.expm1(4 * slopes)) @ WEIGHTS / 4
    assert model.integrate([0, 0.2, 0], [1, 1, 0.5]) == pytest.approx(expected, rel=1e-9)


def test_an_efficiency_as_a_density_of_passing_in_eager_mode():
    passed = fg.Observable.discrete("passed", [0, 1])
    model = pdf.Custom(passed, lambda c, e: np.where(c == 1, e, 1 - e), e=P("a", 0.2) * X)
    assert_allclose(model.pdf({"x": [1, 2, 3], "passed": [1, 0, 1]}), [0.2, 0.6, 0.6])
