"""Upper limits, against closed forms solved by SciPy, and pyhf."""

import numpy as np
import pytest
from inference_models import bump, counting, counting_limits, hf, in_pyhf, search
from pytest import approx
from scipy import stats

import fitgraph as fg


def check(limit, observed, expected):
    assert limit.valid
    assert [limit.observed, *limit.expected] == approx([observed, *expected], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("signal", "background", "observed"),
    [
        (10, 20, 20),
        (10, 20, 0),
        (10, 20, 9),
        (10, 20, 70),
        (3, 0.01, 0),
        (3, 0.01, 2),
        (3, 0, 0),
        (1e-7, 30, 33),
        (1e-7, 30, 22),
        (1e8, 30, 33),
        (1e8, 30, 22),
        (3000, 4e6, 4.001e6),
        (100, 1e4, 5e3),
        (1, 10, 5000),
    ],
)
def test_counting_experiments(signal, background, observed):
    limit = fg.upper_limit(counting(signal, background, observed, (0, None)), "mu")
    check(limit, *counting_limits(signal, background, observed))


@pytest.mark.parametrize("level", [0.3, 0.68, 0.9, 0.9999])
def test_levels_and_quantiles(level):
    quantiles = [0.9, 0.001, 0.5]
    limit = fg.upper_limit(counting(10, 20, 23), "mu", level=level, quantiles=quantiles)
    assert (limit.level, limit.quantiles) == (level, tuple(quantiles))
    check(limit, *counting_limits(10, 20, 23, level, stats.norm.ppf(quantiles)))


def test_one_quantile_or_none():
    check(fg.upper_limit(counting(10, 20, 23), "mu", quantiles=0.5), *counting_limits(10, 20, 23, sigmas=[0]))
    check(fg.upper_limit(counting(10, 20, 23), "mu", quantiles=[]), *counting_limits(10, 20, 23, sigmas=[]))


def test_with_the_statistic_q():
    limit = fg.upper_limit(counting(10, 20, 12, (-1.9, 10)), "mu", statistic="q")
    check(limit, *counting_limits(10, 20, 12, lowest=-19))


@pytest.mark.parametrize("observed", [20, 40])
def test_a_limit_above_the_bound_is_found_and_warned_of(observed):
    with pytest.warns(fg.FitgraphWarning, match="above the upper bound"):
        limit = fg.upper_limit(counting(0.5, 20, observed), "mu")
    check(limit, *counting_limits(0.5, 20, observed))


def test_a_limit_does_not_remember_other_data():
    def limits(observed):
        limit = fg.upper_limit(search(observed).nll(), "mu")
        return limit.observed, limit.expected

    alone = limits((55, 30, 9))
    assert limits((62, 48, 31))[0] > 2 * alone[0]
    assert limits((55, 30, 9)) == alone


def test_pyhf_finds_cls_of_five_percent_at_the_limits():
    workspace = search()
    limit = fg.upper_limit(workspace.nll(), "mu")
    with in_pyhf(workspace) as (pyhf, model, data):
        assert float(pyhf.infer.hypotest(limit.observed, data, model)) == approx(0.05, rel=1e-5)
        for index in 0, 4:
            band = pyhf.infer.hypotest(limit.expected[index], data, model, return_expected_set=True)[1]
            assert float(band[index]) == approx(0.05, rel=1e-5)
    observed, expected = limit.curve([0, limit.observed, *limit.expected])
    assert [*observed[:2], *expected[2:].diagonal()] == approx([1, *[0.05] * 6], rel=1e-5)


@pytest.mark.parametrize(("poi", "extended"), [("nsig", True), ("fraction", False)])
@pytest.mark.parametrize("width", [0.4, 1e-3])
def test_unbinned_limits_invert_the_test(poi, extended, width):
    model = bump(width, extended=extended)
    nll = fg.NLL(model, model.sample(600, {poi: 0}, seed=4), ranges={"x": [(0.5, 6), (7, 10)]})
    limit = fg.upper_limit(nll, poi)
    assert limit.valid
    assert fg.hypotest(nll, poi, limit.observed).cls == approx(0.05, rel=1e-5)
    assert [fg.hypotest(nll, poi, x).expected[i] for i, x in enumerate(limit.expected)] == approx([0.05] * 5, rel=1e-5)


def test_a_signal_whose_place_is_free_has_a_limit():
    model = bump(shape_fixed=False)
    nll = fg.NLL(model, model.sample(values={"nsig": 60}, seed=4))
    with pytest.warns(fg.FitgraphWarning, match="does not depend on 'mean'"):
        limit, result = fg.upper_limit(nll, "nsig"), fg.fit(nll)
    assert not limit.valid
    assert limit.observed == approx(result.values["nsig"] + result.minos("nsig", stats.norm.isf(0.05))[1], rel=1e-3)
    assert (np.diff(limit.expected) > 0).all()


def test_no_limit_where_the_data_cannot_tell():
    with pytest.raises(fg.FitgraphError, match="no upper limit"):
        fg.upper_limit(counting(0, 20, 20), "mu")
    # The signal can always be traded for this factor.
    samples = [hf.Sample("s", [5], [hf.NormFactor("mu"), hf.NormFactor("k")]), hf.Sample("b", [20])]
    with pytest.raises(fg.FitgraphError, match="no upper limit"):
        fg.upper_limit(fg.Workspace([hf.Channel("region", [22], samples)]).nll(), "mu")


@pytest.mark.parametrize(
    "arguments", [{"level": 95}, {"level": 0}, {"quantiles": [-1, 0, 1]}, {"quantiles": "all"}, {"statistic": "q0"}]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(fg.InputError):
        fg.upper_limit(counting(10, 20, 20), "mu", **arguments)
