"""Formulas in ROOT's syntax."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fitgraph as fg
from fitgraph.graph.evaluate import evaluate
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import as_value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2^3^2", 512),
        ("-a**2", -4),
        ("a^-1*3", 1.5),
        ("7 - a - 1 + 6/a/3", 5),
        ("!0 + 1", 2),
        ("7 % 4", 3),
        ("1./2 + 1e-1 + .5E1", 5.6),
        ("a > 1 && a <= 2 || 0", 1),
        ("(a == 2) + (a != 2) + (a >= 3)", 1),
        ("a < 1 ? 5 : a < 3 ? 6 : 7", 6),
        ("@0 * x[1]", 12),
        ("TMath::Pi() - pi + e", math.e),
        ("std::pow(a, 3) + TMath::Sq(a) + max(a, 3)", 15),
        ("TMath::Gaus(1, 0, a)", math.exp(-0.125)),
        ("TMath::Sign(a, -1) * TMath::Erf(a)", -2 * math.erf(2)),
        ("PI + M_PI_2 + TMath::PiOver4() + 45*TMath::DegToRad()", 2 * math.pi),
        ("log(EULER) + M_LN2*M_LOG2E + kTRUE", 3),
        ("round(a + .5) - round(-a - .5) + TMath::Nint(a + .5) + int(-a/3) + trunc(a + .9)", 10),
        ("TMath::Binomial(5, a) + TMath::Factorial(a + 2) + exp2(a)", 38),
        ("TMath::Beta(a, 3) * ROOT::Math::tgamma(5)", 2),
        ("TMath::Sign(a, -1)/2 + max(a, 1)/2", 0),
        ("+".join("a" * 5000), 10_000),
    ],
    ids=lambda each: str(each)[:30],
)
def test_values(text, expected):
    values = {"a": 2.0, "@0": 3.0, "@1": 4.0}
    assert parse_formula(text).compute(values) == pytest.approx(expected)
    traced = parse_formula(text).evaluate({name: as_value(each, name) for name, each in values.items()})
    assert evaluate([traced.node], {})[0] == pytest.approx(expected)


def test_names():
    assert parse_formula("b * sin(a) + pi * b + x[1] + @1").names == ("b", "a", "@1")
    assert parse_formula("e").compute({"e": 5.0}) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "character 1: expected a number"),
        ("a +* 2", "character 4"),
        ("(a", r"expected '\)', found the end"),
        ("a b", "character 3: expected an operator"),
        ("a = 1", "character 3"),
        ("pow(a)", "takes 2 arguments, not 1"),
        ("__import__('os')", "no function '__import__'"),
        ("a.real", "character 2"),
        ("gaus(0)", "no function 'gaus'"),
        ("landau(0)", "no function 'landau'"),
        ("TMath::Sign(1, a)/2", "ROOT would round"),
        ("max(1, 3)/2", "ROOT would round"),
        ("int(a)/3", "ROOT would round"),
        ("1/2*a", "character 2: ROOT would round"),
        ("(a > 1)/2", "ROOT would round"),
        ("(" * 500 + "a" + ")" * 500, "nested more than"),
        ("-" * 500 + "a", "nested more than"),
        ("a" * 100_001, "longer than"),
    ],
    ids=lambda each: each[:20],
)
def test_refusals(text, message):
    with pytest.raises(fg.InputError, match=message):
        parse_formula(text)


def test_a_formula_density():
    x, slope, points = fg.Observable("x", 0, 2), fg.Parameter("slope", -0.5), np.array([0.1, 1.5])
    for text in "exp(c*x)", "exp(@1*x[0])":
        assert_allclose(fg.pdf.Formula(x, text, c=slope).pdf(points), fg.pdf.Exponential(x, slope).pdf(points), 1e-12)
    with pytest.raises(fg.InputError, match="no variable named 'd'"):
        fg.pdf.Formula(x, "c + d*x", c=slope)
    with pytest.raises(fg.InputError, match="does not use its argument 'c'"):
        fg.pdf.Formula(x, "x", c=slope)


def landau(mean, sigma):
    return stats.landau(mean + sigma * math.log(math.pi / 2), sigma * math.pi / 2)


BALL = stats.crystalball(1.2, 3, 2, 0.5)
DENSITIES = {
    "TMath::Landau(x, 1, .5)": lambda x: 0.5 * landau(1, 0.5).pdf(x),
    "TMath::Landau(x, 1, .5, kTRUE)": lambda x: landau(1, 0.5).pdf(x),
    "TMath::Landau(x, 1, -.5)": np.zeros_like,
    "TMath::LandauI(x)": lambda x: landau(0, 1).cdf(x),
    "ROOT::Math::landau_pdf(x, 2, 1)": lambda x: landau(1, 2).pdf(x),
    "ROOT::Math::landau_cdf(x, 2, 1)": lambda x: landau(1, 2).cdf(x),
    "TMath::BetaDist(x, 2, 3)": stats.beta(2, 3).pdf,
    "TMath::CauchyDist(x, 1, 2)": stats.cauchy(1, 2).pdf,
    "TMath::GammaDist(x, 3, .2, 2)": stats.gamma(3, 0.2, 2).pdf,
    "TMath::LaplaceDist(x, 1, 2)": stats.laplace(1, 2).pdf,
    "TMath::LogNormal(x, .5, .2, 2)": stats.lognorm(0.5, 0.2, 2).pdf,
    "TMath::Poisson(x, 2)": lambda x: np.where(x < 0, 0, stats.gamma.pdf(2, abs(x) + 1)),
    "TMath::Student(x, 3)": stats.t(3).pdf,
    "TMath::Voigt(x, .5, 2)": lambda x: special.voigt_profile(x, 0.5, 1),
    "TMath::BreitWignerRelativistic(abs(x), 2, .5)": lambda x: stats.rel_breitwigner.pdf(abs(x), 4, scale=0.5),
    "ROOT::Math::breitwigner_pdf(x, 3, 1)": stats.cauchy(1, 1.5).pdf,
    "ROOT::Math::cauchy_pdf(x, 3, 1)": stats.cauchy(1, 3).pdf,
    "ROOT::Math::chisquared_pdf(x, 3)": stats.chi2(3).pdf,
    "ROOT::Math::crystalball_function(x, 1.2, 3, .5, 2)": lambda x: BALL.pdf(x) / BALL.pdf(2),
    "ROOT::Math::crystalball_function(-x, -1.2, 3, .5, -2)": lambda x: BALL.pdf(x) / BALL.pdf(2),
    "ROOT::Math::exponential_pdf(x, 2, .2)": stats.expon(0.2, 0.5).pdf,
    "ROOT::Math::gamma_pdf(x, 3, 2, .2)": stats.gamma(3, 0.2, 2).pdf,
    "ROOT::Math::gaussian_pdf(x, 2, 1)": stats.norm(1, 2).pdf,
    "ROOT::Math::lognormal_pdf(x, 1, .5)": stats.lognorm(0.5, scale=math.e).pdf,
    "ROOT::Math::normal_cdf(x, 2, 1)": stats.norm(1, 2).cdf,
    "ROOT::Math::normal_cdf_c(x, 2, 1)": stats.norm(1, 2).sf,
    "ROOT::Math::tdistribution_pdf(x, 3, 1)": stats.t(3, 1).pdf,
}


@pytest.mark.parametrize("text", DENSITIES)
def test_densities_against_scipy(text):
    if "andau" in text and not hasattr(stats, "landau"):
        pytest.skip("SciPy has Landau's distribution from version 1.15")
    x, formula = np.array([-0.5, 0.4, 1.7, 6.0]), parse_formula(text)
    assert_allclose(formula.compute({"x": x}), DENSITIES[text](x), rtol=1e-9)
    assert_allclose(fg.function(lambda x: formula.evaluate({"x": x}))(x), DENSITIES[text](x), rtol=1e-9)


def test_a_landau_formula_fits_as_the_built_in_one():
    x, mean, sigma = fg.Observable("x", 0, 30), fg.Parameter("mean", 6, 0, 20), fg.Parameter("sigma", 1.5, 0.2, 5)
    built_in, formula = fg.pdf.Landau(x, mean, sigma), fg.pdf.Formula(x, "TMath::Landau(x, m, s)", m=mean, s=sigma)
    events = built_in.sample(300, seed=2)
    expected, found = built_in.fit(events), formula.fit(events)
    assert found.valid and dict(found.values) == pytest.approx(dict(expected.values), rel=1e-5)
    assert dict(found.errors) == pytest.approx(dict(expected.errors), rel=1e-5)
