"""Simultaneous fits: their terms share kernels, and give what one whole graph gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import Parameter, pdf
from fitgraph.likelihood.compiled.bound import compile_at
from fitgraph.linalg.schur import Arrowhead

X, MEAN = fg.Observable("x", 0, 10), Parameter("mean", 5, 0, 10)
YEAR = fg.Observable.discrete("year", ["2017", "2018"])


def category(i, signal=100):
    parts = [pdf.Gaussian(X, MEAN, Parameter(f"s{i}", 0.5, 0.05, 3)), pdf.Exponential(X, Parameter(f"k{i}", -0.1))]
    return pdf.Sum(parts, yields=[Parameter(f"ns{i}", signal, 0), Parameter(f"nb{i}", 300, 0)])


def terms(count):
    g = np.random.default_rng(0)
    return [fg.NLL(category(i), np.append(g.normal(5, 0.5, 100), g.uniform(0, 10, 300 + i))) for i in range(count)]


MODEL = pdf.Simultaneous(YEAR, {"2017": category(0), "2018": category(1, 200)})
DATA = MODEL.sample(seed=1)


def by_hand(data=DATA, **options):
    return sum(fg.NLL(each, data["x"][data["year"] == label], **options) for label, each in MODEL.pdfs.items())


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        pd.DataFrame(DATA).astype({"year": "category"}),
        DATA | {"year": DATA["year"].astype(int)},
        DATA | {"year": DATA["year"].astype(float) - 2017},
        {label: DATA["x"][DATA["year"] == label] for label in YEAR.labels},
    ],
)
def test_a_simultaneous_fit_is_the_sum_of_its_categories(data):
    found, expected = MODEL.fit(data, ranges={"x": (1, 9)}), fg.fit(by_hand(ranges={"x": (1, 9)}))
    assert found.valid and (found.values, found.errors, found.events) == (
        expected.values,
        expected.errors,
        expected.events,
    )


@pytest.mark.parametrize("kind", [fg.BinnedNLL, fg.Chi2])
def test_binned_categories(kind):
    histograms = {label: np.histogram(DATA["x"][DATA["year"] == label], 20, (0, 10)) for label in YEAR.labels}
    expected = fg.fit(sum(kind(MODEL.pdfs[label], each) for label, each in histograms.items()))
    assert fg.fit(kind(MODEL, histograms)).values == expected.values
    counts = {label: each[0] for label, each in histograms.items()}
    assert kind(MODEL, counts, np.linspace(0, 10, 21))(expected.values) == pytest.approx(expected.fval)
    assert list(fg.yields(kind(MODEL, counts | {"2017": np.zeros(20)}, np.linspace(0, 10, 21)))) == ["2017", "2018"]


def test_the_density_and_its_samples():
    expected = MODEL.pdfs["2018"].pdf(4.5) * 500 / 900
    assert MODEL.pdf({"x": [4.5, 1], "year": ["2018", "2017"]})[0] == pytest.approx(expected)
    assert MODEL.expected() == 900 and MODEL.integrate(0, 10) == pytest.approx(1)
    years = MODEL.sample(5000, seed=2)["year"]
    assert stats.binomtest(int((years == "2018").sum()), 5000, 5 / 9).pvalue > 0.01


def test_without_yields_the_categories_are_given():
    y, tag = fg.Observable("y", 0, 1), fg.Observable.discrete("tag", [-1, 1])
    model = pdf.Simultaneous(tag, {-1: pdf.Gaussian(X, MEAN, 1), 1: pdf.Exponential(y, MEAN - 6)})
    tags = np.tile([1, -1, -1], 100)
    data = model.sample(seed=1, given={"tag": tags})
    assert np.array_equal(data["tag"], tags) and np.array_equal(np.isnan(data["x"]), tags == 1)
    assert abs(model.fit(data).values["mean"] - 5) < 0.25


def test_toys_limits_yields_and_plots(tmp_path):
    nll = fg.NLL(MODEL, DATA, constraints=[fg.GaussianConstraint(MEAN, 5, 0.1)])
    result, study = fg.fit(nll), fg.toys(nll, 100, seed=1)
    assert not study.failed and abs(study.pulls["ns1"].std() - 1) < 0.25
    assert study.values["k0"][7] == pytest.approx(fg.fit(study.loss(7)).values["k0"], abs=1e-5)
    assert fg.upper_limit(nll, "ns0", fixed=["s0"]).valid and list(fg.yields(result)) == ["2017", "2018"]
    assert [axes.get_title("left") for axes in result.plot(tmp_path / "fit.png").axes[::2]] == ["2017", "2018"]
    assert pickle.loads(pickle.dumps(nll))() == nll()
    assert fg.sweights(result, "2018")["ns1"].sum() == pytest.approx(result.values["ns1"], rel=1e-4)


def test_weights_and_a_choice_of_categories():
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(DATA["x"]))
    late = DATA["year"] == "2018"
    found = MODEL.fit(DATA | {"w": weights}, weights="w", ranges={"year": "2018"})
    assert found.errors == pytest.approx(MODEL.pdfs["2018"].fit(DATA["x"][late], weights=weights[late]).errors)


def test_a_category_with_no_events_counts_its_yield(tmp_path):
    late = {name: each[DATA["year"] == "2018"] for name, each in DATA.items()}
    nll = fg.NLL(MODEL, late)
    assert nll() == pytest.approx(fg.NLL(MODEL.pdfs["2018"], late["x"])() + 400)
    fg.fit(nll, fixed=["s0", "k0", "ns0", "nb0"]).plot(tmp_path / "fit.png")


def test_a_label_in_an_expression():
    model = pdf.Gaussian(X, np.where(YEAR == "2018", MEAN, 2), 0.5)
    data = model.sample(seed=1, given={"year": ["2017", "2018"] * 200})
    assert model.fit(data).values["mean"] == pytest.approx(data["x"][data["year"] == "2018"].mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pdf.Simultaneous(YEAR, {"2017": category(0)}), "no density for '2018'"),
        (lambda: pdf.Simultaneous(YEAR, MODEL.pdfs | {"2019": category(2)}), "'2019'"),
        (lambda: MODEL.fit({"x": [1, 2], "year": ["2017", "2016"]}), "'2016' at row 1"),
        (lambda: MODEL.fit({"2017": [1, 2]}), "'2018'"),
        (lambda: pdf.Product([MODEL, X]).fit(DATA), "outermost"),
        (lambda: YEAR == "2016", "'2016'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fg.InputError, match=message):
        call()


def test_like_terms_share_a_kernel_and_an_edit_compiles_one():
    fg.fit(sum(terms(2)))
    before = fg.cache_info().compilations
    assert fg.fit(sum(terms(12))).valid and fg.cache_info().compilations == before
    odd = fg.NLL(pdf.Custom(X, lambda x, m: 1.25 + np.cos(x - m) ** 4, m=MEAN), [1.0, 5.0])
    fg.fit(sum(terms(3)) + odd)
    assert fg.cache_info().compilations <= before + 1


def test_the_terms_add_up_to_the_whole_graph():
    shape = pdf.Custom(X, lambda x, m: 1 / np.cosh(x - m), m=MEAN)
    chi2 = fg.Chi2(category(1), np.histogram(DATA["x"], 10, (0, 10)))
    loss = sum(terms(2)) + chi2 + sum(fg.NLL(shape, DATA["x"][i::9]) for i in range(9))
    at = np.array([each.start for each in loss.parameters]) * 1.3
    gradient, hessian, value, *_ = compile_at(loss._node, loss.names, at).hessian(at)
    assert loss(at) == pytest.approx(value, rel=1e-10)
    assert_allclose(loss.grad(at), gradient, rtol=1e-7)
    assert_allclose(loss.hessian(at), hessian, rtol=1e-7, atol=1e-12)


def test_many_categories_go_through_the_schur_complement(monkeypatch):
    def loss():
        parts = terms(45)
        return sum(parts) + sum(fg.GaussianConstraint(each.parameters[1], 0.5, 0.1) for each in parts[::2])

    options = {"fixed": {"k3": 0.0}, "bounds": {"ns5": (0, 50)}, "start": {"ns5": 10}}
    found = fg.fit(loss(), **options)
    monkeypatch.setattr("fitgraph.linalg.assembly._MIN_FOR_SCHUR", 1000)
    expected = fg.fit(loss(), **options)
    assert isinstance(found._point.hessian, Arrowhead) and isinstance(expected._point.hessian, np.ndarray)
    assert found.valid and found.at_bound == ("ns5",)
    assert found.values == pytest.approx(expected.values, rel=1e-6, abs=1e-7)
    assert_allclose(found.covariance, expected.covariance, rtol=1e-5, atol=1e-12)
    assert found.minos("s7") == pytest.approx(expected.minos("s7"), rel=1e-4)
    assert pickle.loads(pickle.dumps(found)).errors == found.errors


def test_an_undetermined_parameter_among_many_is_named():
    idle = fg.NLL(category("x"), np.linspace(0, 3, 100))
    result = fg.fit(sum(terms(45)) + idle)
    assert not result.valid and "'sx'" in result.problems[0]


def test_a_large_workspace_with_dense_terms(monkeypatch):
    def loss():
        nll = fg.Workspace(fg.histfactory.combination(channels=2)).nll()
        first, second, third = nll.parameters[:3]
        correlated = fg.GaussianConstraint(
            [second, third], [second.start, third.start], covariance=[[1, 0.5], [0.5, 1]]
        )
        return nll + fg.NLL(pdf.Gaussian(X, MEAN + first, 1), DATA["x"][:50]) + correlated

    expected = fg.fit(loss())
    monkeypatch.setattr("fitgraph.likelihood.compiled.bound.LARGE", 10)
    found = fg.fit(loss())
    assert found.valid and not isinstance(found._point.hessian, np.ndarray)
    assert found.values == pytest.approx(expected.values, abs=1e-3)
    assert found.errors == pytest.approx(expected.errors, rel=1e-3)


@pytest.mark.filterwarnings("ignore::fitgraph.FitgraphWarning")
@pytest.mark.parametrize("index", [YEAR, fg.Observable.discrete("tag", [-1, 1])])
def test_saved_as_hs3(index, tmp_path):
    model = pdf.Simultaneous(index, dict(zip(index.labels or index.values, MODEL.pdfs.values(), strict=True)))
    nll = fg.NLL(model, data := model.sample(seed=1))
    for subject in model, nll:
        fg.save(subject, tmp_path / "model.json")
        loaded = fg.load(tmp_path / "model.json")
        assert (loaded.nll() if subject is nll else fg.NLL(loaded.pdf(), data))() == pytest.approx(nll(), rel=1e-12)


@pytest.mark.filterwarnings("ignore::fitgraph.FitgraphWarning")
def test_labels_of_a_condition_are_saved(tmp_path):
    fg.save(pdf.Gaussian(X, MEAN + YEAR, 1), tmp_path / "model.json")
    assert fg.load(tmp_path / "model.json").pdf().pdf({"x": 6, "year": "2018"}) == pytest.approx(0.39894, abs=1e-4)


def test_a_saddle_between_shared_and_local_parameters_is_left():
    def term(a, b):
        return (a * b - 1) ** 2 + 0.1 * a**2 + 0.1 * b**2

    result = fg.fit(sum(fg.Loss(term, [Parameter("a", 0), Parameter(f"b{i}", 0)]) for i in range(160)))
    assert result.valid and result.fval == pytest.approx(160 * 0.19)


def test_a_sum_as_a_constraint():
    constraints = fg.GaussianConstraint(MEAN, 5, 0.1) + fg.GaussianConstraint(MEAN, 5.1, 0.2)
    assert fg.NLL(MODEL, DATA, constraints=[constraints])() == pytest.approx(by_hand()() + constraints())
