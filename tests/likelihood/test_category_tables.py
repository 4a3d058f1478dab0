"""One histogram or one table that holds all the categories of a simultaneous fit."""

import pickle

import boost_histogram as bh
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitgraph as fg
from fitgraph import Parameter, pdf

X, Y = fg.Observable("x", 0, 10), fg.Observable("y", 0, 1)
YEAR, TAG = fg.Observable.discrete("year", ["2017", "2018"]), fg.Observable.discrete("tag", [0, 1])
PEAKS = {"2017": (4, 100), "2018": (6, 200)}


def category(label, signal=None, name=""):
    mean, count = PEAKS[label]
    yields = [Parameter(f"ns{label}", count, 0) if signal is None else signal, Parameter(f"nb{label}", 300, 0)]
    return pdf.Sum([pdf.Gaussian(X, mean, 0.5, name=name), pdf.Uniform(X)], yields=yields)


MODEL = pdf.Simultaneous(YEAR, {label: category(label) for label in PEAKS})
DATA, EDGES = MODEL.sample(seed=1), np.linspace(0, 10, 21)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, len(DATA["x"]))
EXPECTED = np.array([n * np.diff(stats.norm.cdf(EDGES, mean, 0.5)) + 15 for mean, n in PEAKS.values()])


def counted(weights):
    return np.array([np.histogram(DATA["x"], EDGES, weights=weights * (DATA["year"] == key))[0] for key in PEAKS])


def filled(axis, column, first=True, **options):
    axes, columns = [axis, bh.axis.Variable(EDGES)], [column, DATA["x"]]
    step = 1 if first else -1
    return bh.Histogram(*axes[::step], storage=bh.storage.Weight()).fill(*columns[::step], **options)


def named(axis, name):
    axis.name = name
    return axis


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("axis", "column"),
    [
        (bh.axis.StrCategory(["2018", "2017"]), DATA["year"]),
        (named(bh.axis.StrCategory([], growth=True), "year"), DATA["year"]),
        (bh.axis.IntCategory([2018, 2017]), DATA["year"].astype(int)),
        (bh.axis.Integer(0, 2), DATA["year"].astype(int) - 2017),
    ],
)
def test_a_histogram_with_a_category_axis(axis, column, first):
    histogram, counts = filled(axis, column, first), counted(1.0)
    assert fg.BinnedNLL(MODEL, histogram)() == pytest.approx(special.kl_div(counts, EXPECTED).sum(), rel=1e-10)
    assert fg.Chi2(MODEL, histogram)() == pytest.approx(((counts - EXPECTED) ** 2 / EXPECTED).sum(), rel=1e-10)


def test_weights_errors_and_a_choice_of_categories():
    histogram = filled(bh.axis.StrCategory(["2018", "2017"]), DATA["year"], weight=WEIGHTS)
    squares, errors = (counted(WEIGHTS) - EXPECTED) ** 2, np.arange(1.0, 41).reshape(2, 20)
    assert fg.Chi2(MODEL, histogram)() == pytest.approx((squares / counted(WEIGHTS**2)).sum())
    assert fg.Chi2(MODEL, histogram, errors=errors[::-1])() == pytest.approx((squares / errors**2).sum())
    assert fg.Chi2(MODEL, histogram, variances=errors[::-1])() == pytest.approx((squares / errors).sum())
    late = filled(bh.axis.StrCategory(["2018"]), DATA["year"])
    exact = special.kl_div(counted(1.0), EXPECTED)[1].sum()
    assert fg.BinnedNLL(MODEL, late, ranges={YEAR: "2018"})() == pytest.approx(exact)


def test_categories_with_their_observables_in_another_order():
    flat, falling = pdf.Uniform(Y), pdf.Exponential(X, Parameter("slope", -0.2))
    model = pdf.Simultaneous(TAG, {0: pdf.Product([falling, flat]), 1: pdf.Product([flat, falling])})
    histogram = bh.Histogram(bh.axis.Regular(3, 0, 10), bh.axis.IntCategory([1, 0]), bh.axis.Regular(3, 0, 1))
    histogram[...] = counts = np.arange(18.0).reshape(3, 2, 3)
    shares = np.diff(stats.truncexpon.cdf(np.linspace(0, 10, 4), 2, scale=5))[:, None, None] / 3
    exact = special.kl_div(counts, shares * counts.sum(axis=(0, 2), keepdims=True)).sum()
    assert fg.BinnedNLL(model, histogram)() == pytest.approx(exact)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ([bh.axis.StrCategory(["2017", "2018", "2019"])], "'2019' for 'year', which has no density"),
        ([bh.axis.IntCategory([2017, 2019])], "'2019' for 'year', which has no density"),
        ([bh.axis.StrCategory(["2017"])], "no bin '2018' for 'year'"),
        ([named(bh.axis.StrCategory(["2017", "2018"]), "era")], "'era'.*'year'"),
        ([bh.axis.Regular(2, 0, 2)], "axis for 'year' must be one of categories"),
        ([], "1 axis.*'year'"),
    ],
)
def test_an_axis_that_disagrees(axes, message):
    with pytest.raises(fg.InputError, match=message):
        fg.BinnedNLL(MODEL, bh.Histogram(bh.axis.Variable(EDGES), *axes))


def test_categories_with_other_observables_need_a_dict():
    model = pdf.Simultaneous(TAG, {0: pdf.Uniform(X), 1: pdf.Uniform(Y)})
    with pytest.raises(fg.InputError, match="tag = 0 has no 'y'"):
        fg.Chi2(model, bh.Histogram(bh.axis.Variable(EDGES), bh.axis.Regular(2, 0, 1), bh.axis.Integer(0, 2)))


def splot(label, weights=1.0, low=0):
    """The signal's and the background's weights in one category, by the paper's formula."""
    w = weights * ((DATA["year"] == label) & (DATA["x"] >= low))
    peak = stats.norm(PEAKS[label][0], 0.5)
    f = np.array([peak.pdf(DATA["x"]) / (peak.cdf(10) - peak.cdf(low)), np.full(len(w), 1 / (10 - low))])
    share = optimize.brentq(lambda s: w @ ((f[0] - f[1]) / (s * f[0] + (1 - s) * f[1])), 0.01, 0.9, xtol=1e-15)
    ratios = f / (w.sum() * np.array([share, 1 - share]) @ f)
    return np.linalg.inv((ratios * w) @ ratios.T) @ ratios * w


@pytest.mark.parametrize(("weights", "low"), [(None, 0), (WEIGHTS, 2)])
def test_sweights_of_each_row(weights, low):
    nll = fg.NLL(MODEL, pd.DataFrame(DATA), weights=weights, ranges={"x": (low, 10)})
    result = fg.fit(pickle.loads(pickle.dumps(nll)) + fg.GaussianConstraint(Parameter("other", 0), 0, 1))
    for found in (fg.sweights(result), fg.sweights(result, nll)):
        assert list(found) == ["ns2017", "nb2017", "ns2018", "nb2018"]
        exact = np.concatenate([splot(label, 1.0 if weights is None else weights, low) for label in PEAKS])
        assert_allclose(list(found.values()), exact, atol=1e-8)
    assert_allclose(fg.sweights(result, "2018")["ns2018"], exact[2, DATA["year"] == "2018"], atol=1e-8)


@pytest.mark.parametrize("name", ["signal", ""])
def test_sweights_of_a_component_in_all_categories(name):
    total = Parameter("total", 300, 0)
    model = pdf.Simultaneous(YEAR, {key: category(key, total * n / 300, name) for key, (_, n) in PEAKS.items()})
    found = fg.sweights(model.fit(DATA))[name or "gaussian"]
    assert_allclose(found, splot("2017")[0] + splot("2018")[0], atol=1e-8)


def test_sweights_of_categories_that_are_left_out_empty_or_all_background():
    found = fg.sweights(MODEL.fit(DATA, ranges={"year": "2018"}))
    assert_allclose(list(found.values()), splot("2018"), atol=1e-8)
    run, rate = fg.Observable.discrete("run", [1000001, 1000002, 1000003]), Parameter("rate", 300, 0)
    control = pdf.Sum([pdf.Uniform(X)], yields=[rate])
    model = pdf.Simultaneous(run, dict(zip(run.values, [control, category("2018"), control], strict=True)))
    found = fg.sweights(model.fit({"x": DATA["x"], "run": DATA["year"].astype(int) - 2017 + 1000001}))
    assert_allclose(list(found.values()), [DATA["year"] == "2017", *splot("2018")], atol=1e-8)


def test_sweights_that_have_no_one_table_or_meaning():
    nll, samples = fg.NLL(MODEL, DATA), {label: DATA["x"][DATA["year"] == label] for label in PEAKS}
    for loss in (fg.NLL(MODEL, samples), fg.toys(nll, 1, seed=1).loss(0)):
        with pytest.raises(fg.InputError, match="not one table"):
            fg.sweights(fg.fit(loss))
    twice = fg.fit(nll + fg.NLL(MODEL, DATA))
    for choice in (None, "2017"):
        with pytest.raises(fg.InputError, match=r"Name it: sweights\(result, nll\)"):
            fg.sweights(twice, choice)
    wide = pdf.Sum([pdf.Gaussian(X, 5, 9), pdf.Gaussian(X, 6, 0.5)], fractions=[Parameter("f", 0.6, 0, 1)])
    narrow = pdf.Sum([pdf.Gaussian(X, 4, 0.5), pdf.Uniform(X)], fractions=[Parameter("g", 0.3, 0, 1)])
    with pytest.raises(fg.InputError, match="'gaussian' may be a different component"):
        fg.sweights(pdf.Simultaneous(YEAR, {"2017": narrow, "2018": wide}).fit(DATA))


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE"), ("false", " true")])
def test_a_text_column_of_booleans(words, tmp_path):
    x, tags = np.array([1.5, 4.25, 6.5, 7.0]), [1, 0, 0, 1]
    (tmp_path / "e.csv").write_text("x,tag\n" + "".join(f"{a},{words[b]}\n" for a, b in zip(x, tags, strict=True)))
    events, means = fg.read_events(tmp_path / "e.csv"), np.array([4, 6])[tags]
    exact = stats.truncnorm.pdf(x, -means, 10 - means, means)
    split = pdf.Simultaneous(TAG, {0: pdf.Gaussian(X, 4, 1), 1: pdf.Gaussian(X, 6, 1)})
    labelled = fg.Observable.discrete("tag", [each.strip() for each in words])
    by_label = pdf.Simultaneous(labelled, dict(zip(labelled.labels, split.pdfs.values(), strict=True)))
    for model in (split, by_label, pdf.Gaussian(X, 4 + 2 * TAG, 1)):
        assert fg.NLL(model, events)() == pytest.approx(-np.log(exact).sum())
        assert_allclose(model.pdf(events), exact)


@pytest.mark.parametrize("cell", ["", "Ture"])
def test_an_odd_cell_among_booleans(cell, tmp_path):
    (tmp_path / "e.csv").write_text(f"x,tag\n1.5,True\n2.5,{cell}\n3.5,False\n")
    with pytest.raises(fg.InputError, match=f"'{cell}' among True and False at line 3"):
        fg.NLL(pdf.Gaussian(X, 4 + 2 * TAG, 1), fg.read_events(tmp_path / "e.csv"))
