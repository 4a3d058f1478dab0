"""What a product or a sum is normalised over: joint densities, and samples of simulated events."""

import numpy as np
import pytest
from scipy import integrate, stats

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

X, Y, Z = Observable("x", -9, 9), Observable("y", -2, 2), Observable("z", 0, 1)
GIVEN_Y, OF_Y, EFFICIENCY = pdf.Gaussian(X, Y, 1), pdf.Gaussian(Y, 0.3, 0.8), 1 / (1 + np.exp(-2 * X))
POINT = {"x": 0.7, "y": -0.4, "z": 0.5}


def smeared(x, y):
    return stats.norm.pdf(x, y) / (1 + np.exp(-2 * x))


def of_y(y):
    return stats.truncnorm.pdf(y, -2.3 / 0.8, 1.7 / 0.8, 0.3, 0.8)


def accepted(y):
    return integrate.quad(smeared, -9, 9, (y,))[0]


@pytest.mark.parametrize(
    "factors",
    [
        [pdf.Product([GIVEN_Y, OF_Y]), EFFICIENCY],
        [EFFICIENCY, pdf.Product([pdf.Product([OF_Y, GIVEN_Y]), pdf.Uniform(Z)])],
        [pdf.Product([GIVEN_Y, OF_Y]), pdf.Custom(X, lambda x: 1 / (1 + np.exp(-2 * x)))],
    ],
)
def test_an_efficiency_reshapes_the_whole_of_a_joint_density(factors):
    norm = integrate.quad(lambda y: of_y(y) * accepted(y), -2, 2)[0]
    assert pdf.Product(factors).pdf(POINT) == pytest.approx(smeared(0.7, -0.4) * of_y(-0.4) / norm, rel=1e-7)


@pytest.mark.parametrize("factors", [[pdf.Product([GIVEN_Y, EFFICIENCY]), OF_Y], [GIVEN_Y, OF_Y, EFFICIENCY]])
def test_a_conditional_factor_stays_conditional(factors):
    assert pdf.Product(factors).pdf(POINT) == pytest.approx(smeared(0.7, -0.4) / accepted(-0.4) * of_y(-0.4), rel=1e-7)


@pytest.mark.filterwarnings("ignore::fitgraph.FitgraphWarning")
@pytest.mark.parametrize("nested", [False, True])
def test_hs3_keeps_the_difference(nested, tmp_path):
    joint = [GIVEN_Y, pdf.Gaussian(Y, Parameter("mean", 0.3), 0.8)]
    nll = fg.NLL(pdf.Product([*([pdf.Product(joint)] if nested else joint), EFFICIENCY]), {"x": [0.7], "y": [-0.4]})
    fg.save(nll, tmp_path / "model.json")
    assert fg.load(tmp_path / "model.json").nll()() == pytest.approx(nll(), rel=1e-9)


C, K = Observable("c", -1, 1), Parameter("k", 0.5, -1, 5)


def draw(generator, count, shape):
    tries = generator.uniform(-1, 1, 8 * count)
    return tries[generator.uniform(0, 1.5, len(tries)) < shape(tries)][:count]


def angular(sample, **options):
    return pdf.Custom(C, lambda c, k: 1 + k * c * c, k=K, sample={"c": sample}, **options)


def acceptance(c):
    return 1 - 0.8 * c * c


def test_densities_on_different_measures_cannot_be_added():
    generator = np.random.default_rng(1)
    simulated, flat = draw(generator, 5000, acceptance), generator.uniform(-1, 1, 5000)
    for other in pdf.Uniform(C), angular(flat):
        with pytest.raises(fg.InputError, match="different distributions of 'c'"):
            pdf.Sum([angular(simulated), other], fractions=[0.5]).pdf(0.0)
    with pytest.raises(fg.InputError, match="different distributions of 'c'"):
        parts = [pdf.Product([each, pdf.Uniform(Z)]) for each in (pdf.Uniform(C), angular(simulated))]
        pdf.Sum(parts, fractions=[0.5]).pdf({"c": 0.0, "z": 0.5})


def test_those_on_one_measure_can():
    generator = np.random.default_rng(1)
    simulated = draw(generator, 50_000, acceptance)
    for first in (
        angular(generator.uniform(-1, 1, 50_000)),
        angular(simulated, sample_weights=1 / acceptance(simulated)),
    ):
        mixed = pdf.Sum([first, pdf.Uniform(C)], fractions=[0.5])
        assert mixed.pdf(0.0) == pytest.approx(0.25 + 0.5 / (2 + 1 / 3), rel=2e-3)
    assert pdf.Sum([angular(simulated), angular(draw(generator, 3000, acceptance))], fractions=[0.5]).pdf(0.0) > 0


def alone(generator):
    events = draw(generator, 4000, lambda c: acceptance(c) * (1 + 0.5 * c * c))
    return fg.NLL(angular(draw(generator, 1000, acceptance)), events)


def with_a_background(generator):
    simulated = draw(generator, 1500, acceptance)
    slanted = pdf.Custom(C, lambda c: 1 + 0.9 * c, sample={"c": simulated})
    model = pdf.Sum([angular(simulated), slanted], yields=[Parameter("ns", 3000), Parameter("nb", 1500)])
    signal = draw(generator, generator.poisson(3000), lambda c: acceptance(c) * (1 + 0.5 * c * c))
    return fg.NLL(
        model, np.append(signal, draw(generator, generator.poisson(1500), lambda c: acceptance(c) * (1 + 0.9 * c)))
    )


def as_a_ratio(generator):
    events = draw(generator, 4000, lambda c: acceptance(c) * (1 + 0.5 * c * c))
    return fg.RatioNLL(lambda c, k: np.log1p(k * c * c), events, [K], reference=draw(generator, 1000, acceptance))


@pytest.mark.parametrize("make", [alone, with_a_background, as_a_ratio])
def test_errors_include_that_of_a_small_sample(make):
    truth = {"k": 0.5} | ({"ns": 3000, "nb": 1500} if make is with_a_background else {})
    study = fg.toys(make, 120, seed=2, values=truth)
    assert all(0.8 < pulls.std() < 1.2 for pulls in study.pulls.values())


def test_a_small_sample_reaches_minos_and_tests():
    nll = alone(np.random.default_rng(1))
    result = fg.fit(nll)
    assert "normalising sample" in result.notes[0]
    assert np.ptp(result.minos("k")) / 2 == pytest.approx(result.errors["k"], rel=0.05)
    with pytest.warns(fg.FitgraphWarning, match="normalising sample adds"):
        assert not fg.significance(nll, "k").valid
    # Its own toys are drawn from the sample, which for them is exact.
    assert 0.85 < fg.toys(nll, 200, seed=1).pulls["k"].std() < 1.15
