"""Binned fits in several observables, against SciPy and iminuit."""

import pickle

import boost_histogram as bh
import numpy as np
import pytest
import uproot
from derivative_checks import check_derivatives
from iminuit import Minuit, cost
from numpy.testing import assert_allclose
from scipy import integrate, stats

import fitgraph as fg
from fitgraph import pdf
from fitgraph.display.plots.fit_plot import panels_of
from fitgraph.graph.node import TABLE, toposort

X, Y, TAG = fg.Observable("x", 0, 4), fg.Observable("y", 0, 2), fg.Observable.discrete("tag", [-1, 1])
MEAN, SIGMA = fg.Parameter("mean", 2, 0, 4), fg.Parameter("sigma", 0.6, 0.01, 3)
SLOPE, N = fg.Parameter("slope", -0.7), fg.Parameter("n", 2000, 0)
EDGES = [np.array([0, 0.9, 1.6, 2, 2.9, 4]), np.array([0, 0.3, 1, 2.0])]
COUNTS = np.random.default_rng(0).poisson(100, (5, 3)).astype(float)


def peak(x, m, s):
    return np.exp(-0.5 * ((x - m) / s) ** 2)


def decay():
    return pdf.Exponential(Y, SLOPE)


def product():
    return pdf.Product([pdf.Gaussian(X, MEAN, SIGMA), decay()])


def conditional_density(x, y):
    return stats.norm.pdf(x, 2 + 0.3 * y, 0.6) / np.ptp(stats.norm.cdf([0, 4], 2 + 0.3 * y, 0.6)) * np.exp(-0.7 * y)


def ridge(x, y, m, s, k):
    return peak(x, m + 0.3 * y, s) * np.exp(k * y)


def joint():
    return pdf.Custom([X, Y], ridge, m=MEAN, s=SIGMA, k=SLOPE)


MODELS = {
    "product": (product, lambda x, y: peak(x, 2, 0.6) * np.exp(-0.7 * y)),
    "joint": (joint, lambda x, y: peak(x, 2 + 0.3 * y, 0.6) * np.exp(-0.7 * y)),
    "conditional": (lambda: pdf.Product([pdf.Gaussian(X, MEAN + 0.3 * Y, SIGMA), decay()]), conditional_density),
    "numerical conditional": (
        lambda: pdf.Product([pdf.Custom(X, peak, m=MEAN + 0.3 * Y, s=SIGMA), decay()]),
        conditional_density,
    ),
    "efficiency": (
        lambda: pdf.Product([product(), 1 + X * Y]),
        lambda x, y: peak(x, 2, 0.6) * np.exp(-0.7 * y) * (1 + x * y),
    ),
}


def shares_of(density, edges=EDGES):
    (xs, x_weights), (ys, y_weights) = (gauss(each) for each in edges)
    heights = np.array([density(xs, y) for y in ys.ravel()]).reshape(*ys.shape, *xs.shape)
    areas = np.einsum("jbia,ia,jb->ij", heights, x_weights, y_weights)
    return areas / areas.sum()


def gauss(edges):
    nodes, weights = np.polynomial.legendre.leggauss(30)
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half * (nodes + 1), half * weights


def expected(loss, values=None):
    (channel,) = fg.yields(loss, values).values()
    return channel.total.values


def histogram(*axes, counts=COUNTS, names=()):
    made = bh.Histogram(*axes)
    made[...] = counts
    for axis, name in zip(made.axes, names, strict=False):
        axis.name = name
    return made


def named(names=("y", "x"), counts=COUNTS):
    return histogram(*map(bh.axis.Variable, EDGES[::-1]), counts=counts.T, names=names)


@pytest.mark.parametrize("name", MODELS)
def test_values_and_derivatives(name):
    build, density = MODELS[name]
    loss, means = fg.BinnedNLL(pdf.Sum([build()], yields=[N]), COUNTS, EDGES), 2000 * shares_of(density)
    assert_allclose(expected(loss), means.ravel(), rtol=1e-7)
    assert loss() == pytest.approx((stats.poisson.logpmf(COUNTS, COUNTS) - stats.poisson.logpmf(COUNTS, means)).sum())
    check_derivatives(loss)
    assert pickle.loads(pickle.dumps(loss))() == pytest.approx(loss(), rel=1e-12)


@pytest.mark.parametrize("sigma", [0.2, 0.02])
def test_the_grid_follows_a_peak_that_narrows(sigma):
    def strip(y, low, high):
        return np.ptp(stats.norm.cdf([low, high], 1.7 + 0.3 * y, sigma)) * np.exp(-0.7 * y)

    x_bins, y_bins = (np.column_stack([each[:-1], each[1:]]) for each in EDGES)
    areas = np.array([[integrate.quad(strip, *y, tuple(x), epsabs=1e-13)[0] for y in y_bins] for x in x_bins])
    loss = fg.Chi2(joint(), COUNTS, EDGES, errors="observed")
    loss()
    chi2 = ((COUNTS - COUNTS.sum() * areas / areas.sum()) ** 2 / COUNTS).sum()
    assert loss({"mean": 1.7, "sigma": sigma}) == pytest.approx(chi2, rel=3e-7)


@pytest.mark.parametrize("tilt", [0, 0.37])
def test_a_kink_that_moves_across_bins(tilt):
    def strip(y, low, high, mean):
        return np.ptp(stats.laplace.cdf([low, high], mean + tilt * y)) * (1 + y)

    model = pdf.Custom([X, Y], lambda x, y, m: np.exp(-abs(x - m - tilt * y)) * (1 + y), m=fg.Parameter("m", 1.3))
    loss, (x_bins, y_bins) = fg.BinnedNLL(model, COUNTS, EDGES), (np.column_stack([e[:-1], e[1:]]) for e in EDGES)
    for mean in 1.3, 1.6, 2.5:
        areas = [integrate.quad(strip, *y, (*x, mean), epsabs=1e-11)[0] for x in x_bins for y in y_bins]
        assert loss(mean) == pytest.approx(COUNTS.sum() * stats.entropy(COUNTS.ravel(), areas), rel=1e-7)
    if not tilt:
        check_derivatives(loss)


def test_an_edge_that_cuts_across_bins():
    model = pdf.Custom([X, Y], lambda x, y: 1.0 * (x > 2 * y))
    loss = fg.BinnedNLL(pdf.Sum([model], yields=[N]), np.ones((2, 2)), [[0, 3, 4], [0, 1, 2]])
    assert_allclose(expected(loss), 2000 * np.array([2, 0.25, 1, 0.75]) / 4, rtol=1e-7)


def test_a_fit_range_far_in_a_tail():
    model = pdf.Product([pdf.Gaussian(X, fg.Parameter("m", -40), 1.0), decay()])
    loss = fg.BinnedNLL(model, [[70, 20], [8, 2]], [[0, 0.05, 0.1], [0, 1, 2]])
    tails = stats.norm.logsf([40, 40.05, 40.1])
    shares = np.outer(np.diff(np.exp(tails - tails[0])), np.diff(np.exp([0, -0.7, -1.4])))
    assert loss() == pytest.approx(100 * stats.entropy([70, 20, 8, 2], shares.ravel()), rel=1e-9)


def test_a_fit_agrees_with_iminuit():
    def cdf(xy, mean, sigma, slope, n):
        x = stats.truncnorm.cdf(xy[0], -mean / sigma, (4 - mean) / sigma, mean, sigma)
        return n * x * np.expm1(slope * xy[1]) / np.expm1(2 * slope)

    model = pdf.Sum([product()], yields=[N])
    events = model.sample(seed=1)
    filled = np.histogram2d(events["x"], events["y"], EDGES)
    result, minuit = (
        fg.fit(fg.BinnedNLL(model, filled)),
        Minuit(cost.ExtendedBinnedNLL(filled[0], EDGES, cdf), 2, 0.6, -0.7, 2000),
    )
    minuit.tol = 1e-4
    minuit.migrad().hesse()
    assert result.valid
    assert 2 * result.fval == pytest.approx(minuit.fval, abs=1e-5)
    assert_allclose([result.errors[name] for name in minuit.parameters], minuit.errors, rtol=2e-3)
    assert fg.goodness_of_fit(result).ndof == 11


def test_each_form_of_histogram(tmp_path):
    model, plain = product(), histogram(*map(bh.axis.Variable, EDGES))
    with uproot.recreate(tmp_path / "h.root") as file:
        file["plain"], file["named"] = plain, named()
    with uproot.open(tmp_path / "h.root") as file:
        # uproot writes no names of axes, which ROOT's SetName does.
        for axis, name in zip(file["named"].axes, "yx", strict=True):
            axis._members["fName"] = name
        forms = [(COUNTS, *EDGES), (COUNTS, EDGES), plain, named(), named(["y"]), file["plain"], file["named"]]
        losses = [fg.BinnedNLL(model, each) for each in forms]
    losses += [fg.BinnedNLL(model, COUNTS.T, {Y: EDGES[1], "x": EDGES[0]}), fg.BinnedNLL(model, COUNTS.tolist(), EDGES)]
    assert {loss() for loss in losses} == {fg.BinnedNLL(model, COUNTS, EDGES)()}


def tagged(tag=TAG):
    return pdf.Custom([Y, tag], lambda y, q, k: np.exp(k * y) * (2 + q * y / 2), k=SLOPE)


def test_discrete_axes():
    counts, y = COUNTS[:2].T, bh.axis.Variable(EDGES[1])
    areas = [
        [
            integrate.quad(lambda y, q: np.exp(-0.7 * y) * (2 + q * y / 2), *EDGES[1][i : i + 2], (q,))[0]
            for q in (-1, 1)
        ]
        for i in range(3)
    ]
    for loss in [
        fg.BinnedNLL(tagged(), counts, [EDGES[1], None]),
        fg.BinnedNLL(tagged(), counts, [EDGES[1], [-2, 0, 2]]),
        fg.BinnedNLL(tagged(), histogram(y, bh.axis.IntCategory([1, -1]), counts=counts[:, ::-1])),
        fg.BinnedNLL(tagged(), histogram(y, bh.axis.Integer(-1, 2), counts=np.insert(counts, 1, 0, axis=1))),
    ]:
        assert loss() == pytest.approx(counts.sum() * stats.entropy(counts.ravel(), np.ravel(areas)), rel=1e-7)
        assert len(loss.counts) == 6


def test_labels_are_matched_by_name(monkeypatch):
    year = fg.Observable.discrete("year", [0, 1])
    labels = property(lambda x: ("2017", "2018") if x.name == "year" else None)
    monkeypatch.setattr(fg.Observable, "labels", labels, raising=False)
    counts, y = COUNTS[:2].T, bh.axis.Variable(EDGES[1])
    loss = fg.BinnedNLL(tagged(year), histogram(y, bh.axis.StrCategory(["2018", "2017"]), counts=counts[:, ::-1]))
    assert loss() == fg.BinnedNLL(tagged(year), counts, [EDGES[1], None])()
    assert panels_of(fg.fit(loss), "year")[0].tick_labels == ["2017", "2018"]
    with pytest.raises(
        fg.InputError, match=r"categories \['2016', '2017'\] for 'year', which takes \['2017', '2018'\]"
    ):
        fg.BinnedNLL(tagged(year), histogram(y, bh.axis.StrCategory(["2016", "2017"]), counts=counts))


def test_a_density_normalised_on_a_sample():
    generator = np.random.default_rng(3)
    sample = {"x": generator.uniform(0, 4, 20_000), "y": 2 * generator.power(2, 20_000)}
    model = pdf.Custom([X, Y], lambda x, y, m: peak(x, m + 0.3 * y, 1.0), m=MEAN, sample=sample)
    sums = np.histogram2d(*sample.values(), EDGES, weights=peak(sample["x"], 2 + 0.3 * sample["y"], 1.0))[0]
    result = fg.fit(fg.BinnedNLL(model, 500 * sums / sums.sum(), EDGES), start={"mean": 1.5})
    assert result.valid
    assert result.values["mean"] == pytest.approx(2, abs=1e-4)


def test_three_observables_with_one_independent():
    z, z_edges = fg.Observable("z", 0, 1), [0, 0.25, 1]
    model = pdf.Product([pdf.Gaussian(X, MEAN + 0.3 * Y, SIGMA), pdf.Uniform(z), decay()])
    loss = fg.BinnedNLL(model, np.ones((5, 2, 3)), [EDGES[0], z_edges, EDGES[1]])
    shares = np.einsum("ik,j->ijk", shares_of(conditional_density), np.diff(z_edges))
    assert_allclose(expected(loss), 30 * shares.ravel(), rtol=1e-7)


def test_a_projection():
    loss = fg.BinnedNLL(pdf.Projection(joint(), X), COUNTS[:, 0], EDGES[0])
    assert_allclose(expected(loss), COUNTS[:, 0].sum() * shares_of(MODELS["joint"][1]).sum(axis=1), rtol=1e-7)


def test_ranges_weights_and_projections():
    ranges, kept = {"x": [(0, 1.6), (2, 4)], "y": (0.3, 2)}, np.ix_([0, 1, 3, 4], [1, 2])
    loss = fg.Chi2(product(), COUNTS, EDGES, variances=2 * COUNTS, ranges=ranges)
    counts, shares = COUNTS[kept], shares_of(MODELS["product"][1])[kept]
    assert loss() == pytest.approx(((counts - counts.sum() * shares / shares.sum()) ** 2 / (2 * counts)).sum())
    result = fg.fit(loss)
    for axis, panel in enumerate(panels_of(result, band=True)):
        sums = counts.sum(axis=1 - axis)
        model = expected(result).reshape(4, 2).sum(axis=1 - axis)
        assert_allclose(panel.pulls, (sums - model) / np.sqrt(2 * sums), atol=1e-9)
    assert [panel.x_label for panel in panels_of(result, "y")] == ["y"]


def test_toys_asimov_data_and_a_test():
    background = pdf.Product([pdf.Uniform(X), pdf.Uniform(Y)])
    signal = pdf.Product([pdf.Gaussian(X, 2 + 0.3 * Y, SIGMA), pdf.Exponential(Y, -0.7)])
    model = pdf.Sum([signal, background], yields=[fg.Parameter("s", 300, 0), N])
    constraint = fg.GaussianConstraint(SIGMA, 0.6, 0.05)
    truth = expected(fg.BinnedNLL(model, COUNTS, EDGES)).reshape(5, 3)
    loss = fg.BinnedNLL(model, truth, EDGES, constraints=[constraint])
    result = fg.fit(fg.asimov(loss, {"s": 400}))
    assert result.valid
    assert result.values["s"] == pytest.approx(400, abs=0.1)
    study = fg.toys(loss, 40, seed=1)
    assert np.mean(study.values["n"]) == pytest.approx(2000, abs=60)
    assert fg.hypotest(loss, "s", 1000).cls < 0.01


def test_templates_agree_with_iminuit():
    generator = np.random.default_rng(2)
    templates = generator.poisson([900 * shares_of(conditional_density), np.full((5, 3), 30)]).astype(float)
    yields = [fg.Parameter("signal", 150, 0), fg.Parameter("background", 900, 0)]
    loss = fg.TemplateNLL((COUNTS, *EDGES), templates, yields)
    assert 2 * loss() == pytest.approx(cost.Template(COUNTS, EDGES, templates, method="da")(150, 900), rel=1e-10)
    data = histogram(*map(bh.axis.Variable, EDGES), names="xy")
    assert fg.TemplateNLL(data, [named(counts=each) for each in templates], yields)() == loss()
    (panel,) = panels_of(fg.fit(loss), "y", band=True)
    assert_allclose(panel.y * np.diff(EDGES[1]) / 0.7, COUNTS.sum(axis=0))


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_does_not_depend_on_the_data_or_grow_with_the_bins(name):
    def operations(count):
        edges = [np.linspace(0, 4, count + 1), np.linspace(0, 2, count + 1)]
        node = fg.BinnedNLL(MODELS[name][0](), np.full((count, count), count), edges)._node
        return [
            (each.op, each.attr if not each.args and each.op.name == "constant" else TABLE) for each in toposort([node])
        ]

    assert operations(3) == operations(30)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: fg.BinnedNLL(m, named(["y", "mass"])), r"2 axes \('y', 'mass'\), but the model .* \('x', 'y'\)"),
        (lambda m: fg.BinnedNLL(m, COUNTS[:, 0], EDGES[0]), r"1 axis, but the model 'product' has 2 \('x', 'y'\)"),
        (lambda m: fg.BinnedNLL(decay(), named()), r"2 axes \('y', 'x'\), but the model 'exponential' has 1 \('y'\)"),
        (lambda m: fg.BinnedNLL(m, COUNTS.T, EDGES), "3 bins on axis 0 need 4 edges, not 6"),
        (lambda m: fg.BinnedNLL(m, COUNTS.T, EDGES[::-1]), "reach outside the range of .*'y'"),
        (lambda m: fg.BinnedNLL(m, COUNTS, EDGES[0]), "edges for each of 2 axes"),
        (lambda m: fg.BinnedNLL(m, COUNTS), "needs the bin edges of 'x'"),
        (lambda m: fg.BinnedNLL(m, COUNTS, EDGES, variances=COUNTS.T), "each of its 5 × 3 bins"),
        (lambda m: fg.BinnedNLL(m, COUNTS - 200 * np.eye(5, 3, 1), EDGES), r"negative .* in bin \(0, 1\)"),
        (lambda m: fg.BinnedNLL(m, COUNTS, EDGES, ranges={"y": (0, 1.5)}), "'y' ends at 1.5, inside a bin"),
        (lambda m: fg.Chi2(m, COUNTS, EDGES, errors=np.eye(5, 3)), "from 0 to 0.9 of 'x' and from 0.3 to 1 of 'y'"),
        (lambda m: fg.BinnedNLL(pdf.Gaussian(X, Y, SIGMA), COUNTS, EDGES), "conditional on 'y'"),
        (lambda m: fg.BinnedNLL(tagged(), COUNTS[:3], [EDGES[1], [-2, -0.5, 0.5, 2]]), "from -0.5 to 0.5, where"),
        (lambda m: fg.TemplateNLL(COUNTS, [COUNTS.T], [N]), "other bins than the data on axis 0"),
        (lambda m: fg.TemplateNLL(COUNTS.T, [named(), named("xy")], [N, N]), "other bins .* on the axis 'y'"),
        (lambda m: fg.TemplateNLL(named(), [named("yz")], [N]), r"\('y', 'z'\), but the data has 2 \('y', 'x'\)"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(fg.InputError, match=message):
        build(product())
