"""A parameter that is an array fits as its elements do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph.graph.node import toposort

X = fg.Observable("x", 0, 4)
EVENTS = np.random.default_rng(0).triangular(0, 1, 4, 400)


def smoothing(count):
    y, v = np.sin(np.arange(count)), fg.Parameter("v", np.zeros(count), -5, 5)
    return y, fg.Loss(lambda v: 0.5 * np.sum((v - y) ** 2) + 0.5 * np.sum(np.diff(v) ** 2), [v])


@pytest.mark.parametrize("count", [3, 300, 1000])
def test_a_linear_problem(count):
    y, loss = smoothing(count)
    result, differences = fg.fit(loss), np.diff(np.eye(count), axis=0)
    covariance = np.linalg.inv(np.eye(count) + differences.T @ differences)
    assert result.valid and result.names[-1] == f"v[{count - 1}]"
    assert_allclose(result.values["v"], covariance @ y, atol=1e-5)
    assert_allclose(result.covariance, covariance, atol=1e-9)
    assert len(toposort([loss._node])) == len(toposort([smoothing(5)[1]._node]))


def test_settings_by_array_and_by_element():
    _, loss = smoothing(3)
    assert loss({"v": [1, 2, 3]}) == loss({"v[0]": 1, "v[1]": 2, "v[2]": 3}) == loss([1, 2, 3])
    assert list(fg.fit(loss, fixed={"v[1]": 2, "v": 1}).values.values()) == [1, 2, 1]
    assert fg.fit(loss, start={"v": 1.5}, bounds={"v": (1, [2, 2, 3])}).at_bound == loss.names
    with pytest.raises(fg.InputError, match="3 elements"):
        fg.fit(loss, start={"v": [1, 2]})
    with pytest.raises(fg.InputError, match="Name an element"):
        fg.fit(loss).contour("v", "v[1]")


def polynomial(x, c):
    return 1 + np.polyval(c, x - 2) ** 2


@pytest.mark.parametrize("graph", [None, False])
@pytest.mark.parametrize(
    "model",
    [
        lambda c: fg.pdf.Chebyshev(X, c),
        lambda c: fg.pdf.Custom(X, polynomial, c=c),
        lambda c: fg.pdf.Custom(X, lambda x, c: np.exp(c[0] * x + c[1] * x * x), c=c),
    ],
)
def test_in_a_density(model, graph):
    whole, parts = fg.Parameter("c", [0.1, -0.2]), [fg.Parameter("c[0]", 0.1), fg.Parameter("c[1]", -0.2)]
    with fg.mode(graph=graph):
        found, expected = model(whole).fit(EVENTS[EVENTS < 3.5]), model(parts).fit(EVENTS[EVENTS < 3.5])
    assert found.values == pytest.approx(expected.values, rel=1e-5)
    assert found.errors == pytest.approx(expected.errors, rel=1e-4, nan_ok=True)


def test_constrained_saved_and_pickled(tmp_path):
    c = fg.Parameter("c", [0.1, -0.2])
    nll = fg.NLL(fg.pdf.Custom(X, polynomial, c=c), EVENTS, constraints=[fg.GaussianConstraint(c, [0, 0], [1, 2])])
    assert fg.pulls(fg.fit(nll)).keys() == {"c[0]", "c[1]"}
    assert pickle.loads(pickle.dumps(nll))() == nll()
    fg.save(nll, tmp_path / "model.json")
    assert fg.load(tmp_path / "model.json").nll()({"c": [0.3, 0.1]}) == pytest.approx(nll({"c": [0.3, 0.1]}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 7], 0, 5), r"'v\[1\]' \(7\) is outside"), (([[1, 2]],), "flat array"), (([1, 2], [0, 0, 0]), "like it")],
)
def test_bad_settings(arguments, message):
    with pytest.raises(fg.InputError, match=message):
        fg.Parameter("v", *arguments)


def test_it_cannot_be_changed():
    def changes(v):
        v[0] = 1
        return v.sum()

    with pytest.raises(fg.InputError, match="in place"):
        fg.Loss(changes, [fg.Parameter("v", np.ones(2))])


def test_indexed_by_a_category():
    side = fg.Observable.discrete("side", ["left", "right"])
    model, sides = fg.pdf.Gaussian(X, fg.Parameter("mean", [1.0, 3.0])[side], 0.1), np.array(["left", "right"] * 50)
    data = model.sample(seed=1, given={"side": sides})
    assert_allclose(model.fit(data).values["mean"], [data["x"][sides == each].mean() for each in side.labels])


COUNTS = np.array([4.0, 9.0, 25.0])
RATES = fg.Parameter("rate", np.full(3, 5.0), 0)


@pytest.mark.filterwarnings("ignore:.*constrains a function of several parameters", "ignore:Only fitgraph will read")
@pytest.mark.parametrize(
    ("expected", "observed", "scale"),
    [(RATES, COUNTS, 1), (2 * RATES, [4, 0, 25], 2), (list(RATES), COUNTS, 1), (RATES, 7, 1)],
)
def test_a_poisson_constraint_on_an_array(expected, observed, scale, tmp_path):
    loss, at = fg.PoissonConstraint(expected, observed), np.array([3.0, 0.5, 20.0])
    exact = -stats.poisson.logpmf(observed, scale * at).sum()
    assert loss({"rate": at}) == pytest.approx(exact, rel=1e-13)
    assert_allclose(loss.grad(at), scale - observed / at, rtol=1e-13)
    control = fg.NLL(fg.pdf.Uniform(X), EVENTS)
    fg.save(control + loss, tmp_path / "loss.json")
    saved = fg.load(tmp_path / "loss.json").nll()({"rate": at})
    assert saved == pytest.approx(exact + len(EVENTS) * np.log(4), rel=1e-13)


def test_pulls_toys_and_asimov_data_of_poisson_counts():
    counting, other = fg.PoissonConstraint(RATES, COUNTS), np.array([6.0, 5.0, 35.0])
    pulls = fg.pulls(counting + fg.Loss(lambda rate: np.sum(rate - other * np.log(rate)), [RATES]))
    assert_allclose([pulls[f"rate[{i}]"][0] for i in range(3)], (other - COUNTS) / 2 / COUNTS**0.5, atol=1e-5)
    truth = np.array([30.0, 60.0, 90.0])
    asimov = fg.fit(fg.asimov(counting, {"rate": truth}))
    assert_allclose([asimov.values["rate"], asimov.errors["rate"] ** 2], [truth, truth], rtol=1e-5)
    study = fg.toys(counting, 1000, values={"rate": truth}, seed=1)
    fitted = np.array([study.values[f"rate[{i}]"] for i in range(3)])
    assert_allclose(fitted, fitted.round(), atol=1e-3)
    assert_allclose(fitted.mean(axis=1), truth, atol=1)
    assert_allclose(np.cov(fitted) / np.outer(truth, truth) ** 0.5, np.eye(3), atol=0.15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fg.PoissonConstraint(RATES, [1, 2]), "3 observed counts, not 2"),
        (lambda: fg.PoissonConstraint(RATES, [1, -2, 3]), "not negative, not -2"),
        (lambda: fg.PoissonConstraint(RATES[0], [1, 2]), "of one rate must be a number"),
        (lambda: fg.asimov(fg.PoissonConstraint(RATES - np.array([0, 6, 0]), COUNTS)), "at index 1 is -1"),
    ],
)
def test_poisson_counts_that_do_not_fit(make, message):
    with pytest.raises(fg.InputError, match=message):
        make()


@pytest.mark.parametrize("saved", [False, True])
def test_a_result_takes_the_name_of_an_array(saved, tmp_path):
    v, a = fg.Parameter("v", np.zeros(3), -9, [7, 8, 9]), fg.Parameter("a", 0)
    covariance = np.diag([1.0, 2, 3, 4]) + 0.5
    result = fg.fit(fg.GaussianConstraint([a, *v], [0, 1, 2, 3], covariance=covariance))
    if saved:
        fg.save(result, tmp_path / "result.json")
        result = fg.load(tmp_path / "result.json")
    for given in (["v"], [v], "v", v):
        assert_allclose(result.covariance_of(given), covariance[1:, 1:])
    order = [1, 2, 3, 0, 2]
    assert_allclose(result.covariance_of(["v", a, "v[1]"]), covariance[np.ix_(order, order)])
    assert_allclose(result.errors["v"] ** 2, covariance.diagonal()[1:])
    assert_allclose(result.propagate("v").covariance, covariance[1:, 1:])
    for total in (result.propagate(lambda a, v=None: a + v.sum()), result.propagate(lambda b, w: b + w.sum(), a, "v")):
        assert_allclose([total.value, total.error**2], [6, covariance.sum()])
    with pytest.raises(fg.InputError, match="no parameter named 'w'"):
        result.covariance_of(["v", "w"])


def test_a_long_array_is_fitted_with_no_object_for_each_element(monkeypatch):
    count = 20_000
    measured, v = np.sin(np.arange(count)), fg.Parameter("v", np.zeros(count))
    monkeypatch.setattr(type(v.node.attr), "element", lambda *_: pytest.fail("An element became an object."))
    result = fg.fit(fg.Loss(lambda v: 0.5 * np.sum((v - 1) ** 2), [v]) + fg.GaussianConstraint(v, measured, 1.0))
    assert result.valid
    np.testing.assert_allclose(result.values["v"], (measured + 1) / 2, atol=1e-6)
    np.testing.assert_allclose(result.errors["v"], 0.5**0.5)


def test_slices_keep_the_hessian_sparse():
    count = 1000
    measured, v = np.sin(np.arange(count)), fg.Parameter("v", np.zeros(count))
    result = fg.fit(fg.Loss(lambda v: 0.5 * (np.sum((v - measured) ** 2) + np.sum(np.diff(v) ** 2)), [v]))
    differences = np.diff(np.eye(count), axis=0)
    covariance = np.linalg.inv(np.eye(count) + differences.T @ differences)
    assert result.valid and not isinstance(result._point.hessian, np.ndarray)
    np.testing.assert_allclose(result.values["v"], covariance @ measured, atol=1e-5)
    np.testing.assert_allclose(result.errors["v"], np.sqrt(covariance.diagonal()))
