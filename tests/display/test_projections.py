"""Windows, derived variables, asymmetries and efficiencies, against closed forms and plain NumPy sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import pdf
from fitgraph.display.plots.fit_panels import panels_of, share_panels_of

M, T, X, Y = fg.Observable("m", 5, 5.6), fg.Observable("t", 0, 6), fg.Observable("x", 0, 1), fg.Observable("y", 0, 1)
Q, W = fg.Observable.discrete("q", [-1, 0, 1]), fg.Observable("w", 0, 0.5)
A, N, B = fg.Parameter("a", 0.6, -1, 1), fg.Parameter("n", 3000, 0), fg.Parameter("b", 2000, 0)
EDGES = np.linspace(0, 6, 13)


def pulls_against(panel, expected):
    counts = np.round(panel.y)
    deviance = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, expected))
    return np.sign(counts - expected) * np.sqrt(deviance)


def decay(lifetime):
    return stats.truncexpon(6 / lifetime, scale=lifetime)


def midpoints(count, high=1):
    return (np.arange(count) + 0.5) * (high / count)


@pytest.fixture(scope="module")
def mass_and_time():
    signal = pdf.Product([pdf.Gaussian(M, 5.28, 0.02), pdf.Exponential(T, -1 / 1.5)], name="signal")
    model = pdf.Sum([signal, pdf.Product([pdf.Uniform(M), pdf.Exponential(T, -2)], name="flat")], yields=[N, B])
    data = model.sample(seed=1)
    return model.fit(data), data


@pytest.fixture(scope="module")
def plane():
    """(1 + a·x·y) / (1 + a/4)"""
    model = pdf.Custom([X, Y], lambda x, y, a: 1 + a * x * y, a=A)
    data = model.sample(20_000, seed=1)
    return model.fit(data), data


@pytest.fixture(scope="module")
def mixing():
    """Conditional on the tag and the mistag, with more positive tags than negative ones."""
    generator, count = np.random.default_rng(1), 20_000
    given = {"q": generator.choice([-1.0, 0, 1], count, p=[0.2, 0.3, 0.5]), "w": 0.5 * generator.beta(2, 3, count)}
    model = pdf.Decay(T, 1.5, delta_m=2.0, cos=A * Q * (1 - 2 * W))
    data = model.sample(seed=2, given=given)
    return model.fit(data), data


def mixing_rate(t, data, rows, a):
    """Summed over some of the events' rows."""
    size, rate = a * data["q"][rows] * (1 - 2 * data["w"][rows]), 1 / 1.5 - 2j
    norms = 1.5 * (1 - np.exp(-4)) + size * ((1 - np.exp(-6 * rate)) / rate).real
    return np.exp(-t / 1.5) * ((1 / norms).sum() + np.cos(2 * t) * (size / norms).sum())


@pytest.mark.parametrize("inside", [True, False])
def test_a_window_or_its_sidebands(mass_and_time, inside):
    (result, data), near = mass_and_time, abs(M - 5.28) < 0.04
    (panel,) = panels_of(result, "t", EDGES, band=True, where=near if inside else ~near)
    shares = np.array([stats.norm.cdf(2) - stats.norm.cdf(-2), 0.08 / 0.6])
    shares, yields = shares if inside else 1 - shares, np.array([result.values["n"], result.values["b"]])
    shapes = 0.5 * shares[:, None] * [decay(each).pdf(panel.curve_x) for each in (1.5, 0.5)]
    assert_allclose(panel.y, np.histogram(data["t"][(abs(data["m"] - 5.28) < 0.04) == inside], EDGES)[0])
    assert_allclose([curve for _, curve in panel.components], yields[:, None] * shapes, rtol=1e-9)
    assert_allclose(panel.band, np.sqrt(np.sum(shapes * (result.covariance @ shapes), axis=0)), rtol=1e-7)
    expected = (yields * shares) @ [np.diff(decay(each).cdf(EDGES)) for each in (1.5, 0.5)]
    assert_allclose(panel.pulls, pulls_against(panel, expected), atol=1e-6)


def test_a_window_in_the_drawn_observable_narrows_its_axis(mass_and_time):
    result, _ = mass_and_time
    upper, _ = result.plot(observable=M, where=(abs(M - 5.28) > 0.06) & (M < 5.5)).axes
    assert upper.get_xlim() == pytest.approx((5, 5.5))
    assert upper.get_legend().get_texts()[-1].get_text() == "Not selected"
    x, curve = upper.lines[1].get_xydata().T
    assert np.isnan(curve[abs(x - 5.28) < 0.059]).all()
    assert np.isfinite(curve[abs(x - 5.28) > 0.061]).all()


def test_a_window_inside_a_fit_range():
    model = pdf.Product([pdf.Exponential(T, -1 / 1.5), pdf.Polynomial(X, [A])])
    result = model.fit(model.sample(2000, seed=1), ranges={"x": (0.2, 1), "t": (1, 6)})
    (panel,) = panels_of(result, "t", 10, where=X < 0.5)
    a = result.values["a"]
    share = (0.3 + a * 0.105) / (0.8 + a * 0.48) / decay(1.5).sf(1)
    assert_allclose(panel.curve, 0.5 * result.events * share * decay(1.5).pdf(panel.curve_x), rtol=1e-9)


def test_a_cut_that_is_no_box(plane):
    result, data = plane
    (panel,) = panels_of(result, "x", 20, band=True, where=Y < X)
    a, x, edges = result.values["a"], panel.curve_x, np.linspace(0, 1, 21)
    assert_allclose(panel.y, np.histogram(data["x"][data["y"] < data["x"]], edges)[0])
    assert_allclose(panel.curve, 1000 * (x + a * x**3 / 2) / (1 + a / 4), atol=2)
    expected = 20_000 * np.diff(edges**2 / 2 + a * edges**4 / 8) / (1 + a / 4)
    assert_allclose(panel.pulls, pulls_against(panel, expected), atol=0.1)
    slope = 1000 * (x**3 / 2 - x / 4) / (1 + a / 4) ** 2
    assert_allclose(panel.band, abs(slope) * result.errors["a"], atol=0.01 * panel.band.max())


def test_a_derived_variable_and_its_label(plane):
    (result, data), edges = plane, np.linspace(0, 2, 21)
    (panel,) = panels_of(result, {"$sum$": X + Y}, {"$sum$": edges})
    a, z = result.values["a"], panel.curve_x

    def density(z):
        low, high = np.maximum(z - 1, 0), np.minimum(z, 1)
        return (high - low + a * (z * (high**2 - low**2) / 2 - (high**3 - low**3) / 3)) / (1 + a / 4)

    assert_allclose(panel.y, np.histogram(data["x"] + data["y"], edges)[0])
    assert_allclose(panel.curve, 2000 * density(z), atol=0.015 * panel.curve.max())
    expected = 2000 * density(midpoints(20_000, 2)).reshape(20, -1).mean(axis=1)
    assert_allclose(panel.pulls, pulls_against(panel, expected), atol=0.1)
    labels = [result.plot(observable=each).axes[1].get_xlabel() for each in ({"$sum$": X + Y}, X * Y)]
    assert labels == ["$sum$", "f(x, y)"]


def test_a_parameter_in_an_expression_takes_its_fitted_value(plane):
    result, data = plane
    assert panels_of(result, "y", where=X < A)[0].y.sum() == (data["x"] < result.values["a"]).sum()


def test_three_observables_that_do_not_factorise():
    z = fg.Observable("z", 0, 1)
    model = pdf.Custom([X, Y, z], lambda x, y, z, a: 1 + a * x * y * z**2, a=A)
    result = model.fit(model.sample(2000, seed=1))
    a, (of_x, _, of_z) = result.values["a"], panels_of(result, bins=10, where=Y > 0.5)
    assert_allclose(of_x.curve, 200 * (0.5 + a * of_x.curve_x / 8) / (1 + a / 12), rtol=1e-4)
    assert_allclose(of_z.curve, 200 * (0.5 + a * of_z.curve_x**2 * 3 / 16) / (1 + a / 12), rtol=1e-4)


def test_a_small_narrow_peak_with_a_resolution_for_each_event():
    error, generator = fg.Observable("error", 1, 2), np.random.default_rng(1)
    errors = generator.uniform(1, 2, 5000)
    model = pdf.Sum([pdf.Gaussian(X, 0.413, 2e-5 * error), pdf.Uniform(X)], fractions=[fg.Parameter("f", 0.005, 0, 1)])
    x = np.append(generator.normal(0.413, 2e-5 * errors[:25]), generator.random(4975))
    result = model.fit({"x": x, "error": errors})
    (panel,) = panels_of(result, bins=10)
    assert_allclose(
        panel.pulls, pulls_against(panel, 5000 * (0.1 + result.values["f"] * ((np.arange(10) == 4) - 0.1))), atol=1e-3
    )


def test_a_density_that_is_normalised_on_a_sample():
    generator, edges = np.random.default_rng(1), np.linspace(0, 1, 11)
    x, y = generator.random((2, 200_000))
    x, y = x[x + y < 1], y[x + y < 1]
    model = pdf.Custom([X, Y], lambda x, y, a: 1 + a * x, a=A, sample={"x": x, "y": y})
    result = model.fit(model.sample(20_000, seed=2))
    (panel,) = panels_of(result, 1 - X - Y, edges, where=X > 0.1)
    a, z = result.values["a"], np.minimum(panel.curve_x, 0.9)
    masses = 20_000 * (1 + a * x) / (1 + a * x).sum() * (x > 0.1)
    expected, variances = (np.histogram(1 - x - y, edges, weights=each)[0] for each in (masses, masses**2))
    with np.errstate(invalid="ignore"):
        exact = pulls_against(panel, expected) / np.sqrt(1 + variances / expected)
    assert_allclose(panel.pulls[:9], exact[:9], atol=1e-6)
    smooth = 2000 * (0.9 - z + a * ((1 - z) ** 2 - 0.01) / 2) / (1 / 2 + a / 6)
    assert_allclose(panel.curve, smooth, atol=0.02 * smooth.max())


def test_a_cut_on_conditional_columns(mixing):
    result, data = mixing
    (panel,) = panels_of(result, "t", EDGES, where=(Q == 1) & (W < 0.2))
    rows = (data["q"] == 1) & (data["w"] < 0.2)
    assert_allclose(panel.y, np.histogram(data["t"][rows], EDGES)[0])
    assert_allclose(panel.curve, 0.5 * mixing_rate(panel.curve_x, data, rows, result.values["a"]), rtol=3e-4)


def test_an_asymmetry_in_a_conditional_tag(mixing):
    result, data = mixing
    (panel,) = share_panels_of(result, "q", "t", EDGES, band=True)
    plus, minus = (np.histogram(data["t"][data["q"] == q], EDGES)[0] for q in (1, -1))
    assert_allclose(panel.y, (plus - minus) / (plus + minus))
    level = stats.chi2.cdf(1, 1)
    wilson = [stats.binomtest(k, n).proportion_ci(level, "wilson") for k, n in zip(plus, plus + minus, strict=True)]
    assert_allclose(panel.y + [[-1], [1]] * panel.y_errors, 2 * np.transpose(wilson) - 1)

    def rates(t, a):
        return np.array([mixing_rate(t, data, data["q"] == q, a) for q in (1, -1)])

    def asymmetry(a):
        return -np.diff(rates(panel.curve_x, a), axis=0)[0] / rates(panel.curve_x, a).sum(axis=0)

    a = result.values["a"]
    assert_allclose(panel.curve, asymmetry(a), atol=2e-4)
    assert_allclose(panel.band, abs(asymmetry(a + 1e-4) - asymmetry(a)) * 1e4 * result.errors["a"], atol=5e-5)
    expected = rates(midpoints(12_000, 6), a).reshape(2, 12, -1).sum(axis=2)
    share, total = expected[0] / expected.sum(axis=0), plus + minus
    deviance = 2 * (stats.binom.logpmf(plus, total, plus / total) - stats.binom.logpmf(plus, total, share))
    assert_allclose(panel.pulls, np.sign(plus / total - share) * np.sqrt(deviance), atol=0.01)


def test_a_folded_asymmetry(mixing):
    result, data = mixing
    (panel,) = share_panels_of(result, Q, T % 2, np.linspace(0, 2, 9), where=W < 0.3)
    rows = [(data["q"] == q) & (data["w"] < 0.3) for q in (1, -1)]
    plus, minus = (
        sum(mixing_rate(panel.curve_x + k, data, own, result.values["a"]) for k in (0, 2, 4)) for own in rows
    )
    assert_allclose(panel.curve, (plus - minus) / (plus + minus), atol=0.005)


def test_a_product_of_two_tags_that_are_observables():
    final = fg.Observable.discrete("final", [-1, 1])
    model = pdf.Custom([T, Q, final], lambda t, q, f, a: np.exp(-t) * (1 + a * q * f * np.cos(t)), a=A)
    result = model.fit(model.sample(2000, seed=1))
    upper, lower = result.plot(kind="asymmetry", tag=Q * final).axes
    t, curve = upper.lines[1].get_xydata().T
    assert (upper.get_ylabel(), lower.get_xlabel()) == ("Asymmetry", "t")
    assert_allclose(curve, result.values["a"] * np.cos(t), atol=1e-6)
    (panel,) = panels_of(result, Q * final)
    mean_cosine = (1 + np.exp(-6) * (np.sin(6) - np.cos(6))) / 2 / (1 - np.exp(-6))
    assert_allclose(panel.curve[::2], 2000 / 3 * (1 + result.values["a"] * mean_cosine * panel.ticks), rtol=1e-4)


def test_pulls_of_an_asymmetry_with_negative_weights_are_a_unit_normal():
    """A background with another asymmetry is subtracted by a sideband."""
    generator, count = np.random.default_rng(1), 40_000
    signs = [np.where(generator.random(count) < share, 1.0, -1.0) for share in (0.8, 0.3, 0.3)]
    data = {"x": generator.random(3 * count), "q": np.concatenate(signs)}
    model = pdf.Custom([X, Q], lambda x, q, a: abs(q) + a * q, a=A)
    result = model.fit(data, weights=np.repeat([1.0, 1, -1], count))
    (panel,) = share_panels_of(result, Q, X, 200)
    assert np.std(panel.pulls) == pytest.approx(1, abs=0.12)
    assert np.std((panel.y - 0.6) / panel.y_errors[0]) == pytest.approx(1, abs=0.12)


def test_an_efficiency_that_is_conditional_on_its_variable():
    accepted, generator = fg.Observable.discrete("accepted", ["no", "yes"]), np.random.default_rng(1)
    efficiency = 0.9 - A * X**2
    model = pdf.Custom(accepted, lambda k, e: np.where(k == 1, e, 1 - e), e=efficiency)
    data = model.sample(seed=1, given={"x": generator.beta(2, 2, 3000)})
    result, edges = model.fit(data), np.linspace(0, 1, 6)
    (panel,) = share_panels_of(result, accepted == "yes", None, edges, band=True, is_asymmetry=False)
    passed, total = (np.histogram(x, edges)[0] for x in (data["x"][data["accepted"] == "yes"], data["x"]))
    assert_allclose(panel.y, passed / total)
    assert_allclose(panel.curve, 0.9 - result.values["a"] * panel.curve_x**2)
    assert_allclose(panel.band, result.errors["a"] * panel.curve_x**2, atol=1e-12)
    share = np.histogram(data["x"], edges, weights=0.9 - result.values["a"] * data["x"] ** 2)[0] / total
    deviance = 2 * (stats.binom.logpmf(passed, total, passed / total) - stats.binom.logpmf(passed, total, share))
    assert_allclose(abs(panel.pulls), np.sqrt(deviance), atol=1e-6)
    assert result.plot(kind="efficiency", passed="accepted").axes[0].get_ylabel() == "Efficiency"
    assert panels_of(result)[0].tick_labels == ["no", "yes"]


@pytest.mark.parametrize("is_spline", [False, True])
def test_a_fitted_efficiency_factor(is_spline):
    factor = pdf.Spline(T, [0, 6], [A, 1], order=1) if is_spline else A + (1 - A) * T / 6
    model = pdf.Product([pdf.Exponential(T, -0.5), factor])
    result, t = model.fit(model.sample(2000, seed=1)), np.linspace(0, 6, 5)
    band, a = result.band(t, factor=factor), result.values["a"]
    assert_allclose([band.value, band.error], [a + (1 - a) * t / 6, result.errors["a"] * (1 - t / 6)], atol=1e-12)
    (axes,) = result.plot(kind="efficiency", factor=factor).axes
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(a - result.errors["a"])


def test_categories_can_be_chosen_or_compared():
    year = fg.Observable.discrete("year", ["2017", "2018"])
    pdfs = {"2017": pdf.Sum([pdf.Exponential(T, -1 / 1.5)], yields=[N]), "2018": pdf.Sum([pdf.Uniform(T)], yields=[B])}
    model = pdf.Simultaneous(year, pdfs)
    data = model.sample(seed=1)
    result = model.fit(data)
    (panel,) = panels_of(result, where=(year == "2018") & (T > 3))
    assert (panel.title, panel.y.sum()) == ("2018", ((data["year"] == "2018") & (data["t"] > 3)).sum())
    (panel,) = share_panels_of(result, year == "2017")
    first, second = result.values["n"] * decay(1.5).pdf(panel.curve_x), result.values["b"] / 6
    assert_allclose(panel.curve, (first - second) / (first + second), atol=1e-9)
    with pytest.raises(fg.InputError, match="never negative"):
        result.plot(kind="asymmetry", tag=year)
    histograms = {each: np.histogram(data["t"][data["year"] == each], EDGES)[0] for each in year.labels}
    binned = fg.fit(fg.BinnedNLL(model, histograms, EDGES))
    assert [each.title for each in panels_of(binned, where=year == "2017")] == ["2017"]
    with pytest.raises(fg.InputError, match="'t' only in an unbinned fit"):
        binned.plot(where=T > 3)


def test_a_ridge_that_the_points_miss_gives_a_warning():
    ridge, flat = (pdf.Product([each, pdf.Uniform(Y)]) for each in (pdf.Gaussian(X, Y**2, 1e-9), pdf.Uniform(X)))
    x, y = np.random.default_rng(1).random((2, 400))
    x[:200] = y[:200] ** 2
    result = pdf.Sum([ridge, flat], fractions=[fg.Parameter("f", 0.5, 0, 1)]).fit({"x": x, "y": y})
    with pytest.warns(fg.FitgraphWarning, match="numerical error"):
        panels_of(result, X + Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": W > 0.7}, "None of the fitted events passes where=, the condition on 'w'"),
        ({"where": T - 1}, "true or false, and this one of 't' is a number"),
        ({"where": "t > 1"}, "condition on observables, not 't > 1'"),
        ({"where": M > 5}, "In where=: There is no observable named 'm'"),
        ({"where": T > N}, "no parameter named 'n'"),
        ({"observable": T * M}, "In observable=: There is no observable named 'm'"),
        ({"observable": 2 * A}, "expression of observables"),
        ({"kind": "asymmetry"}, "needs tag="),
        ({"kind": "asymmetry", "tag": "qq"}, "Did you mean 'q'"),
        ({"kind": "asymmetry", "tag": Q, "where": Q == 0}, "0 for every selected event"),
        ({"kind": "efficiency", "passed": Q}, "is -1 for an event"),
        ({"kind": "efficiency", "factor": T * W}, "depends on 't' and 'w'"),
        ({"kind": "efficiency", "factor": A * T, "bins": 3}, "bins= does not apply"),
    ],
)
def test_refusals(mixing, options, message):
    with pytest.raises(fg.InputError, match=message):
        mixing[0].plot(**options)
