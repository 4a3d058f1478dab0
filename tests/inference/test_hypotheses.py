"""Hypothesis tests, significance and goodness of fit, against closed forms, SciPy and pyhf."""

import math

import numpy as np
import pytest
from inference_models import (
    SIGMAS,
    bump,
    bump_rate,
    cls_of,
    counting,
    counting_q,
    deviance,
    expected_cls_of,
    hf,
    in_pyhf,
    line,
    search,
)
from pytest import approx
from scipy import optimize, stats

import fitgraph as fg


@pytest.mark.parametrize("observed", [0, 3, 20, 24, 45])
@pytest.mark.parametrize("mu", [0.3, 1.0, 4.0])
def test_qtilde_of_a_counting_experiment(observed, mu):
    test = fg.hypotest(counting(10, 20, observed), "mu", mu)
    q, q_asimov = counting_q(10, 20, observed, mu), counting_q(10, 20, 20, mu)
    assert test.valid
    assert (test.q, test.q_asimov) == approx((q, q_asimov), abs=1e-8)
    assert test.cls == approx(cls_of(q, q_asimov), rel=1e-7)
    assert test.cls == approx(test.p_value / test.clb)
    assert test.expected == approx(expected_cls_of(q_asimov), rel=1e-7)


@pytest.mark.parametrize("observed", [8, 20, 26])
def test_q_lets_the_estimate_be_negative(observed):
    test = fg.hypotest(counting(10, 20, observed, bounds=(-1.9, 10)), "mu", statistic="q")
    q = counting_q(10, 20, observed, 1, lowest=-1.9)
    assert test.cls == approx(cls_of(q, counting_q(10, 20, 20, 1), tilde=False), rel=1e-7)


def test_qtilde_keeps_the_estimate_above_zero_whatever_the_bounds():
    assert fg.hypotest(counting(10, 20, 8, (-1.9, 10)), "mu").cls == approx(fg.hypotest(counting(10, 20, 8), "mu").cls)
    with pytest.warns(fg.FitgraphWarning, match="may be negative|lower bound"):
        assert not fg.hypotest(counting(10, 20, 8), "mu", statistic="q").valid


def test_far_tails_do_not_underflow_to_nan():
    test = fg.hypotest(counting(100, 10_000, 5_000), "mu")
    assert test.clb == 0
    assert test.cls == approx(cls_of(counting_q(100, 1e4, 5e3, 1), counting_q(100, 1e4, 1e4, 1)), rel=1e-6, abs=0)


@pytest.mark.parametrize("bounds", [(0, 10), (-1.9, 10)])
@pytest.mark.parametrize("observed", [10, 20, 35, 110])
def test_discovery_in_a_counting_experiment(observed, bounds):
    nll, z = counting(10, 20, observed, bounds), math.sqrt(deviance(observed, 20)) * (observed > 20)
    found, test = fg.significance(nll, "mu"), fg.hypotest(nll, "mu", 0, statistic="q0")
    assert found.z == approx(z, abs=1e-6)
    assert found.p_value == approx(stats.norm.sf(z), rel=1e-6, abs=0)
    assert test.p_value == test.cls == approx(found.p_value)
    assert test.expected == approx(stats.norm.sf(math.sqrt(deviance(30, 20)) - SIGMAS))


def test_q0_expects_the_signal_it_is_given():
    test = fg.hypotest(counting(1, 20, 24, (0, 100)), "mu", 15, statistic="q0")
    assert (test.q, test.q_asimov) == approx((deviance(24, 20), deviance(35, 20)))


def test_significance_with_a_measured_background_is_that_of_li_and_ma():
    on, off, tau = 31, 48, 3.0
    signal, background = hf.Sample("s", [5], [hf.NormFactor("mu")]), hf.Sample("b", [16], [hf.NormFactor("k")])
    sideband = hf.Sample("b", [16 * tau], [hf.NormFactor("k")])
    nll = fg.Workspace([hf.Channel("on", [on], [signal, background]), hf.Channel("off", [off], [sideband])]).nll()
    rate = (on + off) / (1 + tau)
    assert fg.significance(nll, "mu").z == approx(math.sqrt(deviance(on, rate) + deviance(off, tau * rate)), rel=1e-8)


def test_events_without_any_background_are_infinitely_significant():
    with pytest.warns(fg.FitgraphWarning, match="not finite"):
        found = fg.significance(counting(2, 0, 3), "mu")
    assert (found.z, found.p_value, found.valid) == (math.inf, 0, False)


@pytest.mark.parametrize(
    "call",
    [
        lambda nll: fg.significance(nll, "mu"),
        lambda nll: fg.hypotest(nll, "mu", 1, statistic="t"),
        lambda nll: fg.hypotest(nll, "mu", 40),
    ],
)
def test_an_estimate_held_down_by_its_bound_is_warned_of(call):
    with pytest.warns(fg.FitgraphWarning, match="upper bound"):
        call(counting(1, 20, 50))


def measurement(value, lower):
    """A unit normal measurement, for which the asymptotic formulae are exact."""
    return fg.GaussianConstraint(fg.Parameter("mu", 1, lower), value, 1.0)


@pytest.mark.parametrize("lower", [None, 0])
@pytest.mark.parametrize(("observed", "mu"), [(-1.2, 0.7), (0.4, 2.5), (2.6, 0.7), (1.1, 0.0)])
def test_t_follows_the_exact_distribution_of_a_normal_measurement(observed, mu, lower):
    def t(x):
        return (x - mu) ** 2 - (np.minimum(x, 0) ** 2 if lower == 0 else 0)

    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    with_signal, without = t(mu + normal), t(normal)
    test = fg.hypotest(measurement(observed, lower), "mu", mu, statistic="t")
    assert test.q == approx(t(observed))
    assert test.cls == test.p_value == approx(np.mean(with_signal >= t(observed)), abs=2e-5)
    assert test.clb == approx(np.mean(without >= t(observed)), abs=2e-5)
    band = [np.mean(with_signal >= each) for each in np.quantile(without, stats.norm.sf(SIGMAS))]
    # With no signal and a bound, half of all outcomes have t = 0, and the median lies on the edge of those.
    compared = [0, 1, 3, 4] if (mu, lower) == (0, 0) else range(5)
    assert [test.expected[i] for i in compared] == approx([band[i] for i in compared], abs=1e-4)


def test_t_tests_a_parameter_that_cannot_be_zero():
    events = np.random.default_rng(1).normal(0, 1.1, 200)
    nll = fg.NLL(fg.pdf.Gaussian(fg.Observable("x", -20, 20), 0, fg.Parameter("sigma", 1, 0.1, 3)), events)
    variance = np.mean(events**2)
    test = fg.hypotest(nll, "sigma", 1.1, statistic="t")
    assert test.p_value == approx(stats.chi2.sf(200 * (variance / 1.21 - 1 - math.log(variance / 1.21)), 1))
    assert np.isnan(test.expected).all()
    with pytest.raises(fg.InputError, match="outside the bounds"):
        fg.hypotest(nll, "sigma", 0.05, statistic="t")


@pytest.mark.parametrize(
    ("statistic", "observed", "bounds", "mu"),
    [
        ("qtilde", (62, 48, 31), (0, 10), 2.0),
        ("qtilde", (55, 30, 9), (0, 10), 0.6),
        ("q", (55, 30, 9), (-0.8, 10), 0.6),
        ("q0", (62, 48, 24), (0, 10), 0.0),
    ],
)
def test_agrees_with_pyhf(statistic, observed, bounds, mu):
    workspace = search(observed, bounds)
    with in_pyhf(workspace) as (pyhf, model, data):
        cls, band = pyhf.infer.hypotest(mu, data, model, test_stat=statistic, return_expected_set=True)
    test = fg.hypotest(workspace.nll(), workspace.poi, mu, statistic=statistic)
    assert [test.cls, *test.expected] == approx([float(cls), *map(float, band)], rel=1e-5)


def test_unbinned_cls_agrees_with_scipy():
    events = bump().sample(values={"nsig": 15}, seed=2)
    grid, weights = np.polynomial.legendre.leggauss(400)
    grid, weights = 5 * (grid + 1), 5 * weights

    def minimum(x, w, nsig=None):
        def twice_nll(p):
            s, b = 10 * p[2] if nsig is None else nsig, 100 * p[0]
            return 2 * (s + b - np.sum(w * np.log(bump_rate(x, s, b, p[1]))))

        start = [6, -0.25, 1][: 2 if nsig is not None else 3]
        return optimize.minimize(twice_nll, start, method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10})

    nbkg, slope = minimum(events, 1, 0).x
    weights = weights * bump_rate(grid, 0, 100 * nbkg, slope)
    q = minimum(events, 1, 45).fun - minimum(events, 1).fun
    q_asimov = minimum(grid, weights, 45).fun - minimum(grid, weights, 0).fun
    test = fg.hypotest(fg.NLL(bump(), events), "nsig", 45)
    assert (test.q, test.q_asimov, test.cls) == approx((q, q_asimov, cls_of(q, q_asimov)), rel=1e-7)


def test_least_squares_gives_the_normal_tests():
    loss, design, y = line()
    estimate, error = np.linalg.lstsq(design, y)[0][1], 0.5 * math.sqrt(np.linalg.inv(design.T @ design)[1, 1])
    assert fg.significance(loss, "gradient").z == approx(estimate / error)
    test = fg.hypotest(loss, "gradient", 0.5)
    assert test.cls == approx(stats.norm.sf((0.5 - estimate) / error) / stats.norm.cdf(estimate / error))


def test_a_sum_of_losses_tests_like_one_workspace():
    workspace = search()
    parts = workspace.prune(channels=["control"]).nll() + workspace.prune(channels=["signal"]).nll()
    whole = workspace.nll()
    assert fg.hypotest(parts, "mu", 2).expected == approx(fg.hypotest(whole, "mu", 2).expected, rel=1e-6)
    assert fg.hypotest(parts, "mu", 2).cls == approx(fg.hypotest(whole, "mu", 2).cls, rel=1e-6)


def test_fixed_nuisance_parameters_stay_fixed():
    workspace = search()
    with in_pyhf(workspace) as (pyhf, model, data):
        names = model.config.par_names
        start = [1.1 if name == "k_top" else x for name, x in zip(names, model.config.suggested_init(), strict=True)]
        cls = pyhf.infer.hypotest(2.0, data, model, init_pars=start, fixed_params=[name == "k_top" for name in names])
    assert fg.hypotest(workspace.nll(), "mu", 2, fixed={"k_top": 1.1}).cls == approx(float(cls), rel=1e-5)


def test_goodness_of_fit_is_the_ratio_to_the_saturated_model():
    workspace = search((80, 40, 31))
    with in_pyhf(workspace) as (pyhf, model, data):
        twice_nll = float(pyhf.infer.mle.fit(data, model, return_fitted_val=True)[1])
        constraints = float(model.constraint_logpdf(np.array(data[4:]), np.array(model.config.suggested_init())))
    statistic = twice_nll + 2 * (stats.poisson.logpmf(data[:4], data[:4]).sum() + constraints)
    for found in fg.goodness_of_fit(workspace.nll()), fg.goodness_of_fit(fg.fit(workspace.nll())):
        assert (found.statistic, found.ndof, found.p_value) == approx((statistic, 2, stats.chi2.sf(statistic, 2)))


def test_goodness_of_fit_counts_what_is_free():
    nll = search().nll()
    assert fg.goodness_of_fit(nll, fixed={"mu": 1}).ndof == 3
    assert fg.goodness_of_fit(nll, fixed={"jes": 0.5}).ndof == 2
    assert math.isnan(fg.goodness_of_fit(counting(10, 20, 25)).p_value)
    with pytest.raises(fg.InputError, match="already fitted"):
        fg.goodness_of_fit(fg.fit(nll), fixed={"mu": 1})


def test_goodness_of_fit_of_a_constrained_line_is_its_chi_square():
    loss, design, y = line()
    found = fg.goodness_of_fit(loss + fg.GaussianConstraint(loss.parameters[0], 0.5, 0.25))
    (chi2,) = np.linalg.lstsq(np.vstack([design / 0.5, [4, 0]]), np.append(y / 0.5, 2))[1]
    assert (found.statistic, found.ndof, found.p_value) == approx((chi2, 11, stats.chi2.sf(chi2, 11)))


@pytest.mark.parametrize("test", [fg.hypotest, fg.upper_limit, fg.significance])
def test_tests_need_a_model_and_a_parameter_of_interest(test):
    mu = fg.Parameter("mu", 1, 0, 10)
    bare = fg.Loss(lambda mu: (mu - 1) ** 2, [mu])
    for loss in bare, bare + fg.GaussianConstraint(mu, 1, 1):
        with pytest.raises(fg.InputError, match="bare Loss"):
            test(loss, "mu")
    with pytest.raises(fg.InputError, match="without errors"):
        test(line(None)[0], "gradient")
    for poi in None, "mu_SIG":
        with pytest.raises(fg.InputError, match="signal patch is probably missing"):
            test(counting(10, 20, 20), poi)
    with pytest.raises(fg.InputError, match="Expected a loss"):
        test(search(), "mu")


def test_goodness_of_fit_needs_bins():
    unbinned = fg.NLL(bump(), bump().sample(seed=1))
    for loss in unbinned, unbinned + counting(10, 20, 20):
        with pytest.raises(fg.InputError, match="needs bins"):
            fg.goodness_of_fit(loss)
    with pytest.raises(fg.InputError, match="bare Loss"):
        fg.goodness_of_fit(fg.Loss(lambda a: a * a, [fg.Parameter("a", 1)]))


@pytest.mark.parametrize(
    "arguments", [{"value": -1}, {"value": math.nan}, {"value": math.inf}, {"value": "one"}, {"statistic": "qmu"}]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(fg.InputError):
        fg.hypotest(counting(10, 20, 20), "mu", **arguments)
