"""A parameter that is an array fits as its elements do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
        fg.fit(loss).minos("v")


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
