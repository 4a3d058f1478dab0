"""A loss inside a compiled function, and a bare term beside a likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import histfactory as hf

X, MEAN, WIDTH = fg.Observable("x", -5, 5), fg.Parameter("mean", 0.1), fg.Parameter("width", 1.2, 0.1, 5)
EVENTS = np.random.default_rng(0).normal(0, 1, 200)
PEAK = fg.pdf.Gaussian(X, MEAN, WIDTH)


def workspace(*modifiers):
    samples = [hf.Sample("s", [5, 8], [hf.NormFactor("mu")]), hf.Sample("b", [50, 40], list(modifiers))]
    return fg.Workspace([hf.Channel("c", [57, 45], samples)]).nll()


@pytest.mark.parametrize(
    "make",
    [
        lambda: fg.NLL(PEAK, EVENTS),
        lambda: fg.NLL(fg.pdf.Custom(X, lambda x, m, w: 1 / np.cosh((x - m) / w), m=MEAN, w=WIDTH), EVENTS),
        lambda: fg.Chi2(PEAK, np.histogram(EVENTS, 6, (-5, 5))) + fg.GaussianConstraint(MEAN, 0, 1),
        lambda: workspace(hf.NormSys("rate", 0.9, 1.2), hf.ShapeSys("bins", [3, 4])),
    ],
)
def test_values_and_derivatives_at_many_points(make):
    nll = make()
    start = np.array([each.start for each in nll.parameters])
    points = start + np.random.default_rng(1).uniform(-0.2, 0.2, (6, len(start)))
    assert_allclose(fg.vmap(nll)(points), [nll(each) for each in points], rtol=1e-9)
    assert_allclose(fg.vmap(fg.grad(lambda v: 2 * nll(v)))(points), [2 * nll.grad(each) for each in points], rtol=1e-7)
    assert_allclose(fg.hessian(lambda v: nll(v))(points[0]), nll.hessian(points[0]), rtol=1e-7, atol=1e-9)
    assert_allclose(fg.function(lambda v: nll.grad(v))(points[0]), nll.grad(points[0]), rtol=1e-7)


def test_a_loss_in_other_variables():
    nll, logarithm = fg.NLL(PEAK, EVENTS), fg.Parameter("logarithm", 0)
    result = fg.fit(fg.Loss(lambda mean, logarithm: nll({"mean": mean, "width": np.exp(logarithm)}), [MEAN, logarithm]))
    assert np.exp(result.values["logarithm"]) == pytest.approx(fg.fit(nll).values["width"])


def test_a_penalty_is_held_fixed_in_tests_and_toys():
    nll = workspace(hf.NormFactor("k"))
    penalised = nll + fg.Loss(lambda k: 0.5 * ((k - 1) / 0.1) ** 2, [nll.parameters[nll.names.index("k")]])

    def profile(loss, mu):
        return 2 * (fg.fit(loss, fixed={"mu": mu}).fval - fg.fit(loss).fval)

    test = fg.hypotest(penalised, "mu", 2.0)
    expected = fg.asimov(penalised, fg.fit(penalised, fixed={"mu": 0}).values)
    assert test.valid and (test.q, test.q_asimov) == pytest.approx(
        (profile(penalised, 2), profile(expected, 2)), abs=1e-6
    )
    study = fg.toys(penalised, 20, seed=1, values={"mu": 3, "k": 1})
    assert study.values["k"][3] == pytest.approx(fg.fit(study.loss(3)).values["k"], abs=1e-5)
    with pytest.raises(fg.InputError, match="bare Loss"):
        fg.hypotest(penalised.terms[1] + penalised.terms[1], "k")


def test_a_bare_likelihood_is_no_penalty():
    mu, b = fg.Parameter("mu", 1, 0), fg.Parameter("b", 10, 1)
    counting = fg.Loss(lambda mu, b: mu + b - 20 * np.log(mu + b), [mu, b])
    for other in fg.GaussianConstraint(b, 10, 1), fg.PoissonConstraint(b, 10):
        with pytest.raises(fg.InputError, match="bare Loss"):
            fg.upper_limit(counting + other, "mu")


def test_an_outer_trace_follows_what_the_loss_reads():
    settings = {"centre": 5.0}
    inner = fg.Loss(lambda mean: (mean - settings["centre"]) ** 2, [MEAN])
    outer, mapped = fg.Loss(lambda mean: inner(mean), [MEAN]), fg.vmap(inner)
    for centre in 5.0, 1.0:
        settings["centre"] = centre
        assert fg.fit(outer).values["mean"] == pytest.approx(centre)
        assert mapped(np.zeros((2, 1)))[0] == centre**2


def test_traced_values_by_name_are_read_as_plain_ones_are():
    loss = fg.Loss(lambda v: np.sum(v * v), [fg.Parameter("v", np.ones(3))])
    by_name = fg.function(lambda v: loss({"v": v, "of_another_term": 1.0}))
    assert (by_name(2.0), by_name(np.arange(3.0))) == (12, 5)
    with pytest.raises(fg.InputError, match="3 elements"):
        by_name(np.ones(2))


def test_a_penalty_that_the_data_pull_against_is_a_problem():
    nll = workspace(hf.NormFactor("k"))
    penalty = fg.Loss(lambda k: 0.5 * ((k - 1.8) / 0.2) ** 2, [nll.parameters[nll.names.index("k")]])
    with pytest.warns(fg.FitgraphWarning, match="biases 'mu'"):
        assert not fg.hypotest(nll + penalty, "mu").valid
