"""Results as pandas tables: the same numbers, still blind, and never looking more valid than they are."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fitgraph as fg
from fitgraph.inference.hypothesis.exclusion import Plane, exclusion_of

hf = fg.histfactory
X = fg.Observable("x", -5, 5)
MEAN, SIGMA = fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5)
GAUSSIAN = fg.pdf.Gaussian(X, MEAN, SIGMA)
EVENTS = GAUSSIAN.sample(200, seed=1)
NLL = fg.NLL(GAUSSIAN, EVENTS)
POISSON = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=10)


def counting(name="background"):
    signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    background = hf.Sample(name, [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    return fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()


def amplitude_fit():
    x, g = fg.Observable("x", 0, 1), fg.Parameter("g", 1, 0, 10)
    model = fg.pdf.Custom(x, lambda x, g: (1 + g * x) ** 2, g=g)
    return model.fit(model.sample(500, seed=1)), {"flat": 1 + 0j, "rising": g * x + 0j}


def search():
    peak = fg.pdf.Gaussian(X, fg.Parameter("mass", 1), fg.Parameter("width", 0.5, 0.1, 2))
    model = fg.pdf.Sum([peak, fg.pdf.Uniform(X)], yields=[fg.Parameter("ns", 10, 0), 500])
    points = {"mass": [-3, -1, 1, 3], "width": [0.4, 0.6, 0.8]}
    return fg.significance(fg.NLL(model, model.sample(seed=1)), "ns", search=points, toys=50, seed=1)


def posterior():
    pytest.importorskip("nutpie")
    return fg.posterior(fg.GaussianConstraint(fg.Parameter("chain", 0), 1, 2), draws=2000, chains=2, seed=1)


def spoilt(result):
    return dataclasses.replace(result, problems=("It went wrong.",))


def assert_marked(table, problems):
    assert table.attrs["valid"] is (not problems) and table.attrs["problems"] == problems
    assert len(table) and table["valid"].dtype == bool and (table["valid"] == (not problems)).all()
    # Parquet keeps `attrs` as JSON.
    json.dumps(table.attrs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fg.fit(NLL),
        lambda: fg.fit(NLL).check(restarts=1, toys=0),
        lambda: fg.scan(NLL, "mean", [0, 0.1]),
        lambda: fg.rank(counting(), "mu"),
        lambda: fg.upper_limit(counting(), "mu"),
        lambda: fg.hypotest(counting(), "mu"),
        lambda: fg.feldman_cousins(POISSON, "signal", toys=200, seed=1),
        search,
        posterior,
    ],
)
def test_validity_is_in_a_column_and_in_attrs(make):
    assert_marked((result := make()).to_pandas(), ())
    assert_marked(spoilt(result).to_pandas(), ("It went wrong.",))


def test_yields_and_fractions_of_an_invalid_fit_say_so():
    result, components = amplitude_fit()
    for make in (lambda each: fg.yields(each)["x"], lambda each: fg.fit_fractions(each, components)):
        assert_marked(make(result).to_pandas(), ())
        with pytest.warns(fg.FitgraphWarning, match="went wrong"):
            assert_marked(make(spoilt(result)).to_pandas(), ("It went wrong.",))


def test_a_fit_has_a_row_for_each_parameter_also_after_saving(tmp_path):
    result = fg.fit(NLL, fixed={"mean": 0.5}, bounds={"sigma": (1.5, 5)}, start={"sigma": 2})
    table = result.to_pandas()
    assert table.index.name == "parameter"
    assert table["value"].to_dict() == {"mean": 0.5, "sigma": 1.5} and table["error"].to_dict() == result.errors
    assert table["fixed"].tolist() == [True, False] and table["at_bound"].tolist() == [False, True]
    fg.save(result, tmp_path / "result.json")
    pd.testing.assert_frame_equal(fg.load(tmp_path / "result.json").to_pandas(), table)


def test_blind_values_stay_blind():
    nll = fg.NLL(fg.pdf.Gaussian(X, fg.blind(MEAN, "a phrase", 1), SIGMA), EVENTS)
    result = fg.fit(nll)
    table, shown = result.to_pandas(), json.loads(result.to_json())["values"]
    assert table["value"].to_dict() == shown and table["blind"].to_dict() == {"mean": True, "sigma": False}
    assert abs(shown["mean"] - fg.unblind(result, "a phrase")["mean"]) > 0.05
    study, scan = fg.toys(nll, 3, seed=1).to_pandas(), fg.scan(nll, "mean", [0, 1]).to_pandas()
    assert study.attrs["truth"] == pytest.approx(shown) and scan.attrs["best"] == pytest.approx(shown, abs=1e-4)
    assert table.attrs["blind"] == study.attrs["blind"] == scan.attrs["blind"] == ("mean",)


def test_each_row_of_a_grid_has_its_own_coordinates():
    scan = fg.scan(NLL, ("mean", "sigma"), ([-0.1, 0, 0.1], [0.9, 1.1]))
    assert np.array_equal(
        scan.to_pandas().pivot(index="mean", columns="sigma", values="twice_delta_nll"), scan.twice_delta_nll
    )
    found = search()
    assert np.array_equal(
        found.to_pandas().pivot(index="mass", columns="width", values="local_p_value"), found.local_p_values
    )
    assert fg.scan(NLL, ["mean"], [[0.1, 0]]).to_pandas()["mean"].tolist() == [0.1, 0]


def test_a_ranking_has_no_pull_for_a_free_factor():
    ranking = fg.rank(counting(), "mu")
    row = ranking.to_pandas().loc["rate"]
    assert (row["shift_down"], row["shift_up"]) == ranking.shifts["rate"] and row["impact"] == ranking.impacts["rate"]
    assert (row["pull"], row["pull_error"]) == fg.pulls(ranking.result)["rate"]
    ranking = fg.rank(counting(), "rate")
    row = ranking.to_pandas().loc["mu"]
    assert np.isnan(row["pull"]) and np.isnan(row["pull_error"]) and row["value"] == ranking.result.values["mu"]
    assert fg.rank(NLL, "mean", fixed=["sigma"]).to_pandas().empty


def test_limits_and_tests_have_the_same_rows():
    limit, test = fg.upper_limit(counting(), "mu"), fg.hypotest(counting(), "mu", 2)
    limits, tests = limit.to_pandas(), test.to_pandas()
    pd.testing.assert_frame_equal(limits[["kind", "quantile"]], tests[["kind", "quantile"]])
    assert limits["limit"].tolist() == [limit.observed, *limit.expected]
    assert tests["cls"].tolist() == [test.cls, *test.expected]
    limit = fg.upper_limit(POISSON, "signal", quantiles=[], toys=400, seed=1)
    assert limit.to_pandas()[["kind", "error"]].values.tolist() == [["observed", limit.error]]


def test_an_interval_accepts_only_points_inside_it():
    interval = fg.feldman_cousins(POISSON, "signal", toys=200, seed=1)
    table = interval.to_pandas()
    assert np.array_equal(table["p_value"], interval.p_values) and 0 < table["accepted"].sum() < len(table)
    assert table["signal"][table["accepted"]].between(interval.lower, interval.upper).all()


def test_failed_toys_keep_their_rows():
    study = fg.toys(NLL, 3, seed=1, first=10)
    assert_marked(study.to_pandas(), ())
    table = dataclasses.replace(study, valid=np.array([True, False, True]), problems={1: ("No.", "Never.")}).to_pandas()
    assert table["valid"].to_dict() == {10: True, 11: False, 12: True} and table["problems"][11] == "No. Never."
    assert table.attrs["valid"] is False and table.attrs["problems"] == ("1 of 3 toys are not valid.",)
    for ending, arrays in {"": study.values, "_error": study.errors, "_pull": study.pulls}.items():
        assert np.array_equal(table["sigma" + ending], arrays["sigma"])


def test_an_exclusion_marks_each_point():
    plane = Plane.of(["m1", "m2"], {"A": [2, 0], "B": [4, 0], "C": [2, 1]}, None, None)
    rows = np.outer([0.01, 0.1, 0.01], [1, 2, 3, 4, 5, 6])
    with pytest.warns(fg.FitgraphWarning, match="left out"):
        table = exclusion_of(plane, rows, {2: ["It went wrong."]}, 0.95, None, None).to_pandas()
    assert table["valid"].to_dict() == {"A": True, "B": True, "C": False} and table.attrs["valid"] is False
    assert table["excluded"].tolist() == [True, False, False] and table["m1"].tolist() == [2, 4, 2]
    assert table.loc["B", ["expected_minus_2", "expected", "expected_plus_2"]].tolist() == rows[1, 1::2].tolist()


def test_an_interference_has_both_names():
    fractions = fg.fit_fractions(*amplitude_fit())
    table = fractions.to_pandas()
    assert table["interferes_with"].isna().tolist() == [True, True, False]
    assert table.loc[2, ["component", "interferes_with"]].tolist() == ["flat", "rising"]
    assert table["value"].sum() == pytest.approx(1) and table["error"].tolist() == list(fractions.errors.values())


def test_a_name_that_is_taken_gets_an_underscore():
    table = fg.yields(counting("total"))["region"].to_pandas()
    assert table[["signal", "total_", "total", "observed"]].values.tolist() == [[12, 50, 62, 66], [6, 60, 66, 62]]
    assert (table["total_error_"] > 0).all()


def test_draws_are_numbered_by_chain():
    found = posterior()
    table = found.to_pandas()
    assert np.array_equal(
        table.pivot(index="chain", columns="draw", values="chain_"), found.draws["chain"].reshape(2, -1)
    )


def test_changing_a_table_leaves_the_result_alone():
    study = fg.toys(NLL, 3, seed=1)
    table = study.to_pandas()
    table.loc[0, "mean"] = table.attrs["truth"]["mean"] = 99
    assert study.values["mean"][0] != 99 and study.truth["mean"] != 99


def test_without_pandas_the_error_says_what_to_install(monkeypatch):
    result = fg.fit(NLL)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(fg.InputError, match=r'pip install "fitgraph\[pandas\]"'):
        result.to_pandas()


def test_pandas_is_not_imported_until_a_table_is_asked_for():
    script = "import sys, fitgraph as fg; fg.fit, fg.toys, fg.rank, fg.upper_limit; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
