"""What is saved loads back with the same likelihood, or is refused."""

import json
import pickle
import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from hs3_models import composed, points_near, simultaneous, templates
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import histfactory as hf
from fitgraph import pdf

CASES = runpy.run_path(str(Path(__file__).parents[2] / "model" / "test_conformance.py"))["CASES"]
X, Y, TAG = fg.Observable("x", 0, 4), fg.Observable("y", 1, 2), fg.Observable.discrete("tag", [-1, 1])
A, B = fg.Parameter("a", 0.4, 0, 1), fg.Parameter("b ü", 0.7, fixed=True)
PARTS = [pdf.Gaussian(X, 2, A), pdf.Uniform(X), pdf.Exponential(X, -B)]


@pytest.fixture
def again(tmp_path):
    def save_and_load(subject, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fg.save(subject, tmp_path / "model.json", **options)
        json.loads(text := (tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
        others = [each.message for each in caught if "ROOT will not" not in str(each.message)]
        assert (len(others) < len(caught)) == bool(re.search('"type": "fitgraph_(?!graph_loss)', text))
        for each in others:
            warnings.warn(each, stacklevel=1)
        return fg.load(tmp_path / "model.json")

    return save_and_load


def assert_same_density(loaded, model, columns):
    assert sorted(map(repr, loaded.parameters)) == sorted(map(repr, model.parameters))
    assert set(map(repr, loaded.observables)) == set(map(repr, model.observables))
    values = {p.name: p.start * 1.01 for p in model.parameters}
    assert_allclose(loaded.pdf(columns, values), model.pdf(columns, values), rtol=1e-9)


def assert_same_loss(loaded, loss):
    assert sorted(map(repr, loaded.parameters)) == sorted(map(repr, loss.parameters))
    for point in points_near(loss):
        assert loaded(point) == pytest.approx(loss(point), rel=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_every_built_in_density(again, name):
    case = CASES[name]
    assert_same_density(again(case.model).pdf(), case.model, case.grid(30) | case.rows[-1])


def test_the_cases_leave_out_no_density():
    tested = {type(case.model).__name__ for case in CASES.values()}
    assert tested == set(pdf.__all__) - {"Pdf", "Simultaneous", "Envelope"}, "those have tests of their own"


SIMULATED = dict(zip("xy", np.random.default_rng(0).uniform([0, 1], [4, 2], (50, 2)).T, strict=True))
OTHERS = {
    "formula": pdf.Formula([X, Y], "x > 1 && y < 3 ? TMath::Gaus(x, a*y) : 1e-2 + @3", a=A, b=B),
    "conditional": pdf.Gaussian(X, A * Y, 1),
    "conditional formula": pdf.Formula(X, "1 + c*x", c=A * Y),
    "conditional times its condition": pdf.Product([pdf.Gaussian(X, A * Y, 1), pdf.Exponential(Y, B)]),
    "argument of its own observable": pdf.Exponential(X, -A * X),
    "discrete": pdf.Custom([X, TAG], lambda x, tag, a: 2 + a * tag * np.cos(x), a=A),
    "simulated": pdf.Custom([X, Y], lambda x, y, a: 1 + a * x * y, a=A, sample=SIMULATED),
    "recursive": pdf.Sum(PARTS, fractions=[A, B], recursive=True),
    "reference": pdf.Sum(PARTS, fractions=[A, 0.1], reference={"x": (1, 3)}),
    "fraction by event": pdf.Sum(PARTS[:2], fractions=[A / Y]),
    "kernel of its own": pdf.Convolution(PARTS[2], pdf.Gaussian(fg.Observable("shift", -1, 1), 0, A / 4)),
    "function beyond formulas": pdf.Gaussian(X, np.interp(A, [0, 0.5, 1], [1, 2, 4]), 1),
    "decay of variables": pdf.Decay(X, A, B, A),
    "fixed histogram": pdf.Histogram(X, [1, 5, 2], [0, 1, 3, 4]),
    "fixed covariance": pdf.MultivariateNormal([X, Y], [A, 1], [[2, 0.3], [0.3, 1]]),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_densities(again, name):
    columns = {"x": np.array([0.2, 1.7, 3.1]), "y": np.array([1.1, 1.9, 1.5]), "tag": np.array([1, -1, 1])}
    loaded = again(OTHERS[name]).pdf()
    assert_same_density(loaded, OTHERS[name], columns)
    assert_same_density(again(pickle.loads(pickle.dumps(loaded))).pdf(), OTHERS[name], columns)


def test_a_simultaneous_fit(again):
    assert_same_loss(again(simultaneous(custom=True)).nll(), simultaneous(custom=True))


def test_a_fit_range(again):
    loss = fg.NLL(pdf.Sum(PARTS[:2], fractions=[A]), [0.5, 0.7, 2, 3.5], ranges={"x": [(0, 1), (3, 4)]})
    assert_same_loss(again(loss).nll(), loss)


def test_a_workspace_and_back_to_pyhf(again):
    loaded = again(templates(), format="hs3")
    assert loaded.poi == "mu"
    assert_same_loss(loaded.nll(), templates().nll())
    back = again(again(loaded), format="pyhf")
    assert {each.name for each in back.channels} == {"SR 1", "CR"}
    assert_same_loss(back.nll(), templates().nll())


def test_a_factor_of_a_workspace(again):
    sample = hf.Sample("s", [4, 5], [hf.Factor("f", np.cos(A) ** 2), hf.NormSys("n", 0.8, 1.1)])
    workspace = fg.Workspace([hf.Channel("c", [3, 6], [sample])], interpolation="code1")
    assert_same_loss(again(workspace, format="hs3").nll(), workspace.nll())


@pytest.mark.parametrize(
    "make", [lambda: fg.Chi2(PARTS[0], [3, 9, 8, 2], [0, 1, 2, 3, 4]), lambda: templates(interpolation="code0").nll()]
)
def test_other_losses_keep_their_values_and_warn(again, make):
    with pytest.warns(fg.FitgraphWarning, match="no tests, toys or plots"):
        loaded = again(loss := make()).nll()
    assert loaded.errordef == loss.errordef
    assert_same_loss(loaded, loss)


@pytest.mark.parametrize(
    "make",
    [
        lambda mean: pdf.Gaussian(X, mean, 1),
        lambda mean: pdf.Custom(X, lambda x, mean: 9 + x * mean, mean=mean),
        lambda mean: fg.NLL(pdf.Voigtian(X, mean, 1, 1), [1.0, 2.0]),
        lambda mean: fg.GaussianConstraint(mean, 0, 1),
    ],
)
def test_blind_parameters_are_refused(tmp_path, make):
    with pytest.raises(fg.InputError, match="would give away the blind parameter 'a'"):
        fg.save(make(fg.blind(A, "walrus", 0.1)), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("no space left")

    result = fg.fit(fg.Loss(lambda a: (a - 0.5) ** 2, [A]))
    (path := tmp_path / "old.json").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    for subject in PARTS[0], result:
        with pytest.raises(fg.InputError, match="no space left"):
            fg.save(subject, path)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_file_of_version_1():
    expected = simultaneous(custom=True) + fg.NLL(pdf.Voigtian(X, 2, A, 0.5), [1.0, 2.5])
    assert_same_loss(fg.load(Path(__file__).with_name("version_1.json")).nll(), expected)


@pytest.mark.parametrize("name", composed())
def test_compositions_use_only_what_root_reads(again, tmp_path, name):
    assert_same_loss(again(loss := composed()[name]).nll(), loss)
    content = json.loads((tmp_path / "model.json").read_text())
    for each in content["distributions"] + content.get("functions", []):
        assert not each["type"].startswith("fitgraph")
        assert each["type"] != "mixture_dist" or each["coefficients"]


def test_a_sum_of_sums_with_an_empty_part(again):
    loaded, values = again(loss := composed()["sum of sums"]).nll(), {"signal": 0.0}
    assert loaded(values) == pytest.approx(loss(values), rel=1e-12)


@pytest.mark.parametrize(
    "make", [lambda a, b: fg.GaussianConstraint(a / b, 0.5, 0.1), lambda a, b: fg.PoissonConstraint(a + b, 3)]
)
def test_a_constraint_on_several_parameters_says_how_to_fit_in_root(again, make):
    mean = fg.Parameter("mean", 2)
    loss = fg.NLL(pdf.Gaussian(X, mean, A), [1.0, 2.5]) + make(A, mean)
    with pytest.warns(fg.FitgraphWarning, match=r"GlobalObservables\(nom_"):
        assert_same_loss(again(loss).nll(), loss)
