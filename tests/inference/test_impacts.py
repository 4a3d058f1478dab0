"""Pulls, rankings, grouped impacts and yields, against linear algebra and pyhf."""

import math

import numpy as np
import pytest
from inference_models import bump, counting, hf, in_pyhf, search
from pytest import approx
from scipy import stats

import fitgraph as fg


def linear():
    """mu + 3a - 2b is measured as 5 ± 1 and a as 1.5 ± 0.5, with the constraints a = 1 ± 0.5 and b = 0 ± 0.25."""
    mu, a, b = (fg.Parameter(name, 0) for name in ("mu", "a", "b"))
    data = fg.LeastSquares(
        lambda x, mu, a, b: np.where(x, a, mu + 3 * a - 2 * b), [0, 1], [5, 1.5], [1, 0.5], [mu, a, b]
    )
    return data + fg.GaussianConstraint(a, 1, 0.5) + fg.GaussianConstraint(b, 0, 0.25)


ERROR_OF_A = 0.5 / math.sqrt(2)


def test_pulls_are_in_widths_of_the_constraint():
    found = fg.pulls(linear())
    assert list(found) == ["a", "b"]
    assert [*found["a"], *found["b"]] == approx([0.5, ERROR_OF_A / 0.5, 0, 1], abs=1e-9)
    assert list(fg.pulls(linear(), fixed=["b"])) == ["a"]


def test_pulls_of_a_workspace():
    result = fg.fit(search((80, 40, 31)).nll())
    found = fg.pulls(result)
    assert not {"mu", "k_top"} & found.keys()
    for name, centre, width in ("jes", 0, 1), ("stat[0]", 1, 2 / 40), ("fake_shape[2]", 1, 1.5 / 5):
        assert found[name] == approx(((result.values[name] - centre) / width, result.errors[name] / width))


@pytest.mark.parametrize("method", ["refit", "covariance"])
@pytest.mark.parametrize(
    ("options", "shifts"),
    [
        ({}, (3 * ERROR_OF_A, -3 * ERROR_OF_A)),
        ({"prefit": True}, (1.5, -1.5)),
        ({"prefit": True, "around": "constraint"}, (2.25, -0.75)),
    ],
)
def test_ranking_of_a_linear_model(method, options, shifts):
    ranking = fg.rank(linear(), "mu", method=method, **options)
    assert ranking.names == ("a", "b")
    assert [*ranking.shifts["a"], *ranking.shifts["b"]] == approx([*shifts, -0.5, 0.5])
    assert ranking.impacts == approx({"a": -shifts[0], "b": 0.5})
    assert ranking.pulls == approx({"a": 0.5, "b": 0}, abs=1e-9)


def test_refits_agree_with_pyhf():
    workspace = search()
    ranking = fg.rank(workspace.nll(), "mu")
    values, errors = ranking.result.values, ranking.result.errors
    assert set(ranking.names) == set(values) - {"mu"}
    assert math.isnan(ranking.pulls["k_top"])
    assert sorted(ranking.names, key=lambda name: -abs(ranking.impacts[name])) == list(ranking.names)
    with in_pyhf(workspace) as (pyhf, model, data):
        names = model.config.par_names

        def estimate(held):
            start, fixed = [held.get(name, values[name]) for name in names], [name in held for name in names]
            return pyhf.infer.mle.fit(data, model, start, fixed_params=fixed)[model.config.poi_index]

        best = estimate({})
        for name in "theory", "k_top", "jes", "fake_shape[2]":
            shifts = [estimate({name: values[name] + sign * errors[name]}) - best for sign in (-1, 1)]
            assert ranking.shifts[name] == approx(shifts, abs=1e-5)


def test_around_the_constraints_only_constrained_parameters_are_ranked():
    nll = search().nll()
    ranking = fg.rank(nll, "mu", prefit=True, around="constraint")
    assert set(ranking.names) == set(nll.names) - {"mu", "k_top"}
    refits = [fg.fit(nll, fixed={"jes": value}).values["mu"] - ranking.result.values["mu"] for value in (-1, 1)]
    assert ranking.shifts["jes"] == approx(refits, abs=1e-6)


def test_a_refit_with_no_likelihood_leaves_the_other_side():
    mu, a = fg.Parameter("mu", 1), fg.Parameter("a", 1)
    loss = fg.Loss(lambda mu, a: (mu + a) ** 2 - 1e-9 * np.log(a), [mu, a]) + fg.GaussianConstraint(a, 1, 2)
    with pytest.warns(fg.FitgraphWarning, match="not finite with 'a'"):
        ranking = fg.rank(loss, "mu")
    assert not ranking.valid
    assert ranking.impacts == approx({"a": -2})


def test_grouped_impacts_of_a_linear_model():
    found = fg.grouped_impacts(linear(), "mu", {"first": "a", "both": ["a", "b", "a"]})
    systematic = math.hypot(3 * ERROR_OF_A, 0.5)
    summary = {"systematic": systematic, "statistical": 1, "total": math.hypot(1, systematic)}
    assert found == approx({"first": 3 * ERROR_OF_A, "both": systematic} | summary)


def test_a_group_is_what_fixing_it_takes_from_the_error():
    nll = search().nll()
    result = fg.fit(nll)
    found = fg.grouped_impacts(result, "mu", {"fakes": "fake_*", "mc": "stat", "one bin": "stat[2]", "none": []})
    assert found["none"] == 0
    for group, prefix in ("fakes", "fake_"), ("mc", "stat"), ("one bin", "stat[2]"):
        held = fg.fit(nll, fixed={name: value for name, value in result.values.items() if name.startswith(prefix)})
        assert found[group] == approx(math.sqrt(result.errors["mu"] ** 2 - held.errors["mu"] ** 2), rel=1e-5)


def test_without_constraints_the_error_is_statistical():
    error = math.sqrt(27) / 10
    assert fg.grouped_impacts(counting(10, 20, 27), "mu") == approx(
        {"systematic": 0, "statistical": error, "total": error}
    )
    assert fg.rank(counting(10, 20, 27), "mu").names == ()


def test_impacts_that_cannot_be_had():
    nll = search().nll()
    with pytest.warns(fg.FitgraphWarning, match="on its bound"):
        fg.rank(search((55, 30, 9)).nll(), "mu", method="covariance")
    for call, message in [
        (lambda: fg.rank(nll, None), "signal patch"),
        (lambda: fg.rank(nll, "mu", fixed=["mu"]), "is fixed"),
        (lambda: fg.rank(nll, "mu", method="hesse"), "no method"),
        (lambda: fg.rank(nll, "mu", around="start"), "around"),
        (lambda: fg.rank(fg.fit(nll), "mu", fixed=["jes"]), "already fitted"),
        (lambda: fg.grouped_impacts(nll, "mu", {"jets": "JES*"}), "matches no parameter"),
        (lambda: fg.grouped_impacts(nll, "mu", {"total": "jes"}), "kept for the summary"),
        (lambda: fg.grouped_impacts(nll, "mu", ["jes"]), "mapping"),
    ]:
        with pytest.raises(fg.InputError, match=message):
            call()
    with pytest.raises(fg.FitgraphError, match="valid fit"):
        fg.rank(fg.Loss(lambda a, b: (a + b) ** 2, [fg.Parameter("a", 1), fg.Parameter("b", 1)]), "a")


def test_yields_before_the_fit():
    modifiers = [hf.HistoSys("shape", [9, 22], [11, 18]), hf.ShapeSys("bins", [3, 4])]
    samples = [hf.Sample("signal", [1, 2], [hf.NormFactor("mu")]), hf.Sample("background", [10, 20], modifiers)]
    region = fg.yields(fg.Workspace([hf.Channel("region", [12, 25], samples)]).nll(), {"mu": 2})["region"]
    assert list(region.observed) == [12, 25]
    assert [*region.samples["signal"].values, *region.samples["signal"].errors] == [2, 4, 0, 0]
    assert [*region.total.values, *region.total.errors] == approx([12, 24, math.hypot(1, 3), math.hypot(2, 4)])
    assert (region.total.sum, region.total.sum_error) == approx((36, math.hypot(1 - 2, 3, 4)))


def test_yields_after_the_fit_agree_with_differences_in_pyhf():
    workspace = search()
    result = fg.fit(workspace.nll())
    found = fg.yields(result)
    with in_pyhf(workspace) as (_, model, _):
        order = [result.names.index(name) for name in model.config.par_names]
        best = np.array(list(result.values.values()))

        def rates(x):
            return model.main_model.expected_data(x[order], return_by_sample=True)[:, 1:]

        slopes = np.stack([(rates(best + step) - rates(best - step)) / 2e-6 for step in 1e-6 * np.eye(len(best))], -1)
        expected = dict(zip(model.config.samples, zip(rates(best), slopes, strict=True), strict=True))
        expected["total"] = rates(best).sum(0), slopes.sum(0)
    for name, (values, slope) in expected.items():
        ours = found["signal"].total if name == "total" else found["signal"].samples[name]
        covariance = slope @ result.covariance @ slope.T
        assert [*ours.values, ours.sum] == approx([*values, values.sum()])
        assert [*ours.errors, ours.sum_error] == approx(np.sqrt([*covariance.diagonal(), covariance.sum()]))


@pytest.mark.parametrize("extended", [True, False])
def test_unbinned_yields_are_those_in_the_fit_range(extended):
    model = bump(extended=extended)
    result = fg.fit(fg.NLL(model, model.sample(700, seed=1), ranges={"x": (4, 9)}))
    found = fg.yields(result)["x"]
    assert [*found.observed, found.total.sum] == approx([result.events] * 2)
    assert found.total.sum_error == approx(math.sqrt(result.events) * extended, rel=1e-6, abs=1e-6)
    if extended:
        signal, share = next(iter(found.samples.values())), stats.norm.sf(4, 4.3, 0.4)
        assert (signal.sum, signal.sum_error) == approx((share * result.values["nsig"], share * result.errors["nsig"]))


def test_yields_of_a_sum_keep_channels_of_one_name_apart():
    found = fg.yields(counting(10, 20, 27) + counting(1, 5, 4))
    assert {name: channel.total.sum for name, channel in found.items()} == {"region": 30, "region_2": 6}
    with pytest.raises(fg.InputError, match="predicts no yields"):
        fg.yields(linear())
    with pytest.raises(fg.InputError, match="its own values"):
        fg.yields(fg.fit(counting(10, 20, 27)), {"mu": 1})


def test_a_formula_that_is_wrong_only_in_a_refit_is_reported():
    class Line(fg.pdf.Pdf):
        x: fg.Observable
        slope: fg.Value

        def shape(self, x):
            return 1 + self.slope * x

        def integral(self, low, high):
            return (high - low + self.slope * (high**2 - low**2) / 2) * np.where(self.slope > 0.6, 1.1, 1)

    x, slope, count = fg.Observable("x", 0, 1), fg.Parameter("slope", 0, -0.9, 2), fg.Parameter("count", 50, 0, 200)
    model = fg.pdf.Sum([Line(x, slope)], yields=[count])
    result = fg.fit(fg.NLL(model, np.linspace(0.01, 0.99, 20)) + fg.GaussianConstraint(slope, 0, 2))
    assert result.valid and result.values["slope"] + result.errors["slope"] > 0.6
    with pytest.warns(fg.FitgraphWarning, match="integral"):
        assert not fg.rank(result, "count").valid
