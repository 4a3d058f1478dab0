"""The asymmetric Gaussian, log-normal and gamma constraints, against SciPy's distributions."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg

B, MU = fg.Parameter("b", 4.5, 0.01, 30), fg.Parameter("mu", 2, -20, 40)
MAKE = {
    "split": lambda subject: fg.AsymmetricGaussianConstraint(subject, 4, 0.3, 0.6),
    "log-normal": lambda subject: fg.LogNormalConstraint(subject, 4, 1.3),
    "gamma": lambda subject: fg.GammaConstraint(subject, 16, 0.25),
}
LOG_DENSITY = {
    "split": lambda b: stats.norm.logpdf((b - 4) / (0.3 if b < 4 else 0.6)) - math.log(0.45),
    "log-normal": lambda b: stats.norm.logpdf(math.log(4), math.log(b), math.log(1.3)),
    "gamma": lambda b: stats.poisson.logpmf(16, b / 0.25),
}
ONE_SIGMA = {"split": (3.7, 4.6), "log-normal": (4 / 1.3, 4 * 1.3), "gamma": (3, 5)}
each_kind = pytest.mark.parametrize("kind", MAKE)


def counting(kind):
    return fg.PoissonConstraint(MU + B, 12) + MAKE[kind](B)


@each_kind
def test_value_and_minimum(kind):
    for b in 2.5, 4, 7:
        assert MAKE[kind](B)(b) == pytest.approx(-LOG_DENSITY[kind](b), rel=1e-12)
        assert MAKE[kind](B * MU)({"b": b / 2, "mu": 2}) == pytest.approx(-LOG_DENSITY[kind](b), rel=1e-12)
    result = fg.fit(MAKE[kind](B))
    assert result.valid and result.values["b"] == pytest.approx(4, abs=1e-3)


@each_kind
def test_among_the_constraints_of_a_fit(kind):
    model = fg.pdf.Gaussian(fg.Observable("x", -20, 30), B, 2)
    data = model.sample(20, seed=1)
    nll = fg.NLL(model, data, constraints=[MAKE[kind](B)])
    assert nll(5) == pytest.approx(-stats.norm.logpdf(data, 5, 2).sum() - LOG_DENSITY[kind](5), rel=1e-12)
    assert pickle.loads(pickle.dumps(nll))(5) == nll(5)


@each_kind
@pytest.mark.parametrize("b", [3.1, 5.2])
def test_asimov_data_return_the_truth(kind, b):
    result = fg.fit(fg.asimov(counting(kind), {"mu": 6, "b": b}))
    assert result.valid and dict(result.values) == pytest.approx({"mu": 6, "b": b}, abs=2e-3)
    assert fg.pulls(result)["b"].value == pytest.approx(0, abs=2e-3)


@each_kind
def test_toys_draw_the_measurement(kind):
    """With nothing else to say where b is, each fit returns the measurement."""
    study = fg.toys(counting(kind), 1000, values={"mu": 10, "b": 5}, seed=1)
    assert study.valid.all()
    found = np.asarray(study.values["b"])
    if kind == "gamma":
        counts = np.round(found / 0.25)
        assert abs(counts.mean() - 20) < 0.5 and abs(counts.var() - 20) < 3
    elif kind == "log-normal":
        assert stats.kstest(found, stats.lognorm(math.log(1.3), scale=5).cdf).pvalue > 1e-3
    else:
        # A measurement below the truth has the truth on its high side.
        shares = np.where(found < 5, 4 / 3 * stats.norm.cdf(found, 5, 0.6), 1 - 2 / 3 * stats.norm.sf(found, 5, 0.3))
        assert stats.kstest(shares, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("kind", ["split", "log-normal"])
@pytest.mark.parametrize("other", [2.5, 6])
def test_pulls_and_goodness_of_fit(kind, other):
    """The pull is the root of twice the constraint's rise."""
    result = fg.fit(MAKE[kind](B) + fg.GaussianConstraint(1 * B + 1, other + 1, 0.5))
    b, error = result.values["b"], result.errors["b"]
    square = 2 * (LOG_DENSITY[kind](4) - LOG_DENSITY[kind](b))
    width = b * math.log(1.3) if kind == "log-normal" else 0.3 if b < 4 else 0.6
    assert fg.pulls(result)["b"] == pytest.approx((math.copysign(math.sqrt(square), b - 4), error / width))
    goodness = fg.goodness_of_fit(result)
    assert (goodness.statistic, goodness.ndof) == pytest.approx((square + ((b - other) / 0.5) ** 2, 1))


def test_goodness_of_fit_with_a_gamma():
    result = fg.fit(MAKE["gamma"](B) + fg.PoissonConstraint(1 * B + 0, 9))
    assert fg.goodness_of_fit(result).statistic == pytest.approx(2 * (16 * math.log(16 / 20) + 9 * math.log(9 / 5)))


@each_kind
def test_ranking_moves_by_each_side(kind):
    ranking = fg.rank(counting(kind), "mu", prefit=True, around="constraint")
    assert ranking.shifts["b"] == pytest.approx([4 - end for end in ONE_SIGMA[kind]], abs=5e-3)


@pytest.mark.parametrize(("kind", "text"), [("split", "4 -0.3 +0.6"), ("log-normal", "4 ×/÷ 1.3"), ("gamma", "4 ± 1")])
def test_diagram(kind, text, tmp_path):
    fg.draw(counting(kind), tmp_path / "model.dot")
    assert text in (tmp_path / "model.dot").read_text(encoding="utf-8")


@each_kind
@pytest.mark.parametrize("subject", [B, 2 * B + 1])
def test_hs3_round_trip(kind, subject, tmp_path):
    model = fg.pdf.Gaussian(fg.Observable("x", -20, 30), B, 2)
    nll = fg.NLL(model, [3.0, 6.5], constraints=[MAKE[kind](subject)])
    fg.save(nll, tmp_path / "model.json")
    loaded = fg.load(tmp_path / "model.json").nll()
    assert [loaded(b) for b in (1, 7)] == pytest.approx([nll(b) for b in (1, 7)], rel=1e-13)
    assert fg.pulls(loaded).get("b", ()) == pytest.approx(fg.pulls(nll).get("b", ()), rel=1e-6)


def test_a_file_with_the_measurement_as_the_variable(tmp_path):
    path, constraint = tmp_path / "model.json", MAKE["split"](B)
    nll = fg.NLL(fg.pdf.Gaussian(fg.Observable("x", -20, 30), B, 2), [3.0], constraints=[constraint])
    fg.save(nll, path)
    document = json.loads(path.read_text())
    (entry,) = (each for each in document["distributions"] if each["type"] == "bifurkated_gaussian_dist")
    entry |= {"x": entry["mean"], "mean": entry["x"], "sigmaL": entry["sigmaR"], "sigmaR": entry["sigmaL"]}
    path.write_text(json.dumps(document))
    assert fg.load(path).nll()(7) == pytest.approx(nll(7), rel=1e-13)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fg.AsymmetricGaussianConstraint(B, 4, -0.3, 0.6), "sigma_low .* without the sign"),
        (lambda: fg.AsymmetricGaussianConstraint(B, math.inf, 0.3, 0.6), "mean must be finite"),
        (lambda: fg.LogNormalConstraint(B, 4, 0.2), "1.2 for 20%"),
        (lambda: fg.LogNormalConstraint(B, 0, 1.2), "median must be finite and above 0"),
        (lambda: fg.LogNormalConstraint(4, B, 1.2), "applies to a Parameter"),
        (lambda: fg.GammaConstraint(B, -1), "count must be finite and not negative"),
        (lambda: fg.GammaConstraint(B, 3, 0), "scale must be finite and above 0"),
        (lambda: fg.fit(fg.LogNormalConstraint(fg.Parameter("k", -1), 1, 1.2)), "needs a positive value, and has -1"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(fg.FitgraphError, match=message):
        make()
