"""The path for thousands of parameters, against the dense one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph.likelihood.compiled import bound
from fitgraph.linalg.sparse_hessian import LargeHessian

hf = fg.histfactory


def assert_same_fit(large, dense):
    assert isinstance(large._point.hessian, LargeHessian) and isinstance(dense._point.hessian, np.ndarray)
    assert large.valid and dense.valid and large.at_bound == dense.at_bound
    assert large.fval == pytest.approx(dense.fval, abs=1e-7)
    values, errors = (
        np.array([list(getattr(r, key).values()) for r in (large, dense)]) for key in ("values", "errors")
    )
    assert (abs(values[0] - values[1]) <= 1e-4 * errors[1]).all()
    assert_allclose(*errors, rtol=1e-4)
    assert_allclose(large.correlation, dense.correlation, atol=1e-4)


def test_1500_parameters(monkeypatch):
    nll = fg.Workspace(hf.combination()).nll()
    large = fg.fit(nll)
    assert len(large.names) == 1500
    block = large.covariance_of(["mu", "stat_3[2]"])
    assert "covariance" not in vars(large)
    monkeypatch.setattr(bound, "LARGE", 10**6)
    # From near the minimum, since each dense step takes a second.
    dense = fg.fit(nll, start={name: value + 0.02 * large.errors[name] for name, value in large.values.items()})
    assert_same_fit(large, dense)
    assert_allclose(block, dense.covariance_of(["mu", "stat_3[2]"]), rtol=1e-4)


def awkward():
    """Several parameters to a bin, a factor on its bound, and an expression."""
    factor = hf.Factor("curve", np.exp(0.3 * fg.Parameter("k", 0.5, -3, 3)))
    signal = hf.Sample("signal", [5, 9, 0], [hf.NormFactor("mu"), hf.NormSys("a", 0.9, 1.2)])
    first = hf.Sample(
        "first", [50, 30, 20], [hf.ShapeSys("s", [5, 4, 3]), hf.HistoSys("a", [45, 30, 22], [57, 31, 15])]
    )
    second = hf.Sample("second", [10, 20, 30], [hf.StatError("t", [1, 2, 2]), factor, hf.NormSys("b", 0.8, 1.1)])
    return fg.Workspace([hf.Channel("region", [52, 41, 57], [signal, first, second])]).nll()


def test_inference_gives_the_dense_answers(monkeypatch):
    def answers():
        nll = awkward()
        result, limit = fg.fit(nll, fixed={"b": 0.2}), fg.upper_limit(nll, "mu")
        study = fg.toys(nll, 2, seed=1, values={"mu": 2}, fixed=["k"])
        return result, [*result.minos("a"), limit.observed, *limit.expected, *study.values["mu"]]

    dense, expected = answers()
    monkeypatch.setattr(bound, "LARGE", 1)
    large, found = answers()
    assert_same_fit(large, dense)
    assert large.at_bound == ("mu",)
    assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    assert pickle.loads(pickle.dumps(large)).minos("a") == pytest.approx(large.minos("a"), rel=1e-4)


def test_an_undetermined_parameter_is_named(monkeypatch):
    monkeypatch.setattr(bound, "LARGE", 1)
    sample = hf.Sample("only", [10, 20], [hf.NormFactor("a"), hf.NormFactor("b")])
    result = fg.fit(fg.Workspace([hf.Channel("region", [12, 25], [sample])]).nll())
    assert "'a' and 'b'" in result.problems[0]


@pytest.mark.parametrize("minimizer", ["minuit", "scipy"])
def test_other_minimizers(monkeypatch, minimizer):
    monkeypatch.setattr(bound, "LARGE", 1)
    result = fg.fit(awkward(), minimizer=minimizer)
    assert result.valid and result.fval == pytest.approx(fg.fit(awkward()).fval, abs=1e-5)


def test_beside_many_events(monkeypatch):
    events, centre = np.random.default_rng(1).normal(size=3000), fg.Parameter("centre", 0.1)

    def fitted():
        return fg.fit(awkward() + fg.RatioNLL(lambda x, m: -np.log(1 + (x - m) ** 2), events, [centre]))

    dense = fitted()
    monkeypatch.setattr(bound, "LARGE", 1)
    assert_same_fit(fitted(), dense)


def test_a_signal_region_with_no_events(monkeypatch):
    signal = hf.Sample("signal", [2.0], [hf.NormFactor("mu"), hf.NormSys("a", 0.9, 1.2)])
    background = hf.Sample("background", [1.0], [hf.NormSys("b", 0.8, 1.1)])
    workspace = fg.Workspace([hf.Channel("region", [0], [signal, background])])
    dense = fg.fit(workspace.nll())
    monkeypatch.setattr(bound, "LARGE", 1)
    large = fg.fit(workspace.nll())
    assert large.valid and large.at_bound == ("mu",) and large.fval == pytest.approx(dense.fval, abs=1e-7)


def test_a_loss_that_levels_off_is_invalid_beside_a_large_workspace(monkeypatch):
    monkeypatch.setattr(bound, "LARGE", 1)
    nll = fg.Workspace(hf.combination(channels=1)).nll()
    result = fg.fit(nll + fg.Loss(lambda a: np.exp(-a), [fg.Parameter("a", 0.0)]))
    assert isinstance(result._point.hessian, LargeHessian)
    assert not result.valid and "levels off" in result.problems[0]


def test_a_curvature_that_is_not_finite_counts_only_in_a_free_parameter(monkeypatch):
    monkeypatch.setattr(bound, "LARGE", 1)
    nll = fg.Workspace(hf.combination(channels=1)).nll()
    a, b = fg.Parameter("a", 0.0, 0, 1), fg.Parameter("b", 0.0)
    loss = nll + fg.Loss(lambda a, b: a**1.5 - a + (b - 1) ** 2, [a, b])
    free, held = fg.fit(loss), fg.fit(loss, fixed=["a"])
    assert free.valid and free.values["a"] == pytest.approx(4 / 9, abs=1e-4)
    assert held.valid and held.errors["b"] == pytest.approx(0.5**0.5)
