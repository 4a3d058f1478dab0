"""Fit fractions against sums in NumPy, with finite differences for their errors."""

import itertools

import numpy as np
import pytest

import fitgraph as fg

S, C = fg.Observable("s", 0.4, 3), fg.Observable("c", -1, 1)
MASS = fg.Parameter("mass", 1.5, 1, 2)
COUPLING = fg.Parameter("re", 0.6) + 1j * fg.Parameter("im", 0.4)
FLAT = fg.Parameter("flat", 0.8)


def rho(s, c, mass):
    return c / (mass - s - 0.3j)


def f0(s, c, coupling):
    return coupling / (1 - s - 0.4j)


def smooth(s, c, flat):
    return flat + 0j


def intensity(s, c, mass, coupling, flat):
    return abs(rho(s, c, mass) + f0(s, c, coupling) + flat) ** 2


AMPLITUDES = {"rho": rho, "f0": f0, "smooth": smooth}


def amplitude_model(**options):
    return fg.pdf.Custom([S, C], intensity, mass=MASS, coupling=COUPLING, flat=FLAT, **options)


def phase_space(count, seed):
    generator = np.random.default_rng(seed)
    return {"s": generator.uniform(0.4, 3, count), "c": generator.uniform(-1, 1, count)}


def assert_as_numpy(found, result, events, weights):
    def fractions(vector):
        v, s, c = dict(zip(result.names, vector, strict=True)), events["s"], events["c"]
        parts = [rho(s, c, v["mass"]), f0(s, c, v["re"] + 1j * v["im"]), v["flat"] + 0 * s]
        terms = [abs(a) ** 2 for a in parts] + [2 * (a * np.conj(b)).real for a, b in itertools.combinations(parts, 2)]
        return np.array(terms) @ weights / (abs(sum(parts)) ** 2 @ weights)

    best = np.array(list(result.values.values()))
    slopes = np.transpose([(fractions(best + h) - fractions(best - h)) / 2e-6 for h in 1e-6 * np.eye(len(best))])
    covariance = slopes @ result.covariance @ slopes.T
    assert found.names == ("rho", "f0", "smooth", ("rho", "f0"), ("rho", "smooth"), ("f0", "smooth"))
    np.testing.assert_allclose(list(found.values.values()), fractions(best), atol=1e-8)
    np.testing.assert_allclose(found.covariance, covariance, atol=1e-6 * covariance.max())
    assert found.errors["f0"] == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-6)
    assert found.sum.error == pytest.approx(covariance[:3, :3].sum() ** 0.5, rel=1e-6)
    assert found.total.value == pytest.approx(1, abs=1e-8)


@pytest.fixture(scope="module")
def on_sample():
    simulated = phase_space(8000, 1)
    efficiency = 0.2 + simulated["s"] / 4
    model = amplitude_model(sample=simulated, sample_weights=efficiency)
    return model.fit(model.sample(1000, seed=1)), simulated, efficiency


def test_on_the_normalising_sample_and_on_another(on_sample):
    result, simulated, efficiency = on_sample
    assert_as_numpy(fg.fit_fractions(result, AMPLITUDES), result, simulated, efficiency)
    other = phase_space(3000, 2) | {"w": np.linspace(1, 2, 3000)}
    assert_as_numpy(fg.fit_fractions(result, AMPLITUDES, sample=other, sample_weights="w"), result, other, other["w"])


def test_by_quadrature_in_a_sum_where_interference_vanishes():
    background = fg.pdf.Custom([S, C], lambda s, c, k: 1 + k * c * c, k=fg.Parameter("k", 1, fixed=True), name="bkg")
    model = fg.pdf.Sum([amplitude_model(), background], fractions=[0.9])
    result = model.fit(model.sample(1000, seed=1))
    found = fg.fit_fractions(result, {"rho": rho(S, C, MASS), "f0": f0(S, C, COUPLING), "smooth": FLAT + 0j})
    nodes, weights = np.polynomial.legendre.leggauss(80)
    s, c = np.meshgrid(1.7 + 1.3 * nodes, nodes)
    assert_as_numpy(found, result, {"s": s.ravel(), "c": c.ravel()}, np.outer(weights, weights).ravel())
    rows = [line.split() for line in repr(found).splitlines()]
    assert ["rho", "×", "f0", "0.00", "0"] in rows
    assert float(rows[1][1]) == pytest.approx(100 * found.values["rho"], abs=0.1)
    with pytest.raises(fg.InputError, match="choices are 'intensity' and 'bkg'"):
        fg.fit_fractions(result, {"one": 1.0})
    share = fg.fit_fractions(result, {"one": 1.0}, density="bkg")
    assert share.values["one"] == pytest.approx(0.75, abs=1e-8)


def test_intensities_take_parameters_by_name(on_sample):
    result = on_sample[0]
    found = fg.fit_fractions(result, {"f0": lambda s, c, re, im: abs(f0(s, c, re + 1j * im)) ** 2})
    assert found.names == ("f0",)
    assert found.errors["f0"] == pytest.approx(fg.fit_fractions(result, {"f0": f0}).errors["f0"], rel=1e-9)
    with pytest.warns(fg.FitgraphWarning, match="Add 0j"):
        fg.fit_fractions(result, AMPLITUDES | {"smooth": FLAT})


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"a": lambda s, c, unknown: s}, "function of 'a'.*unknown"),
        ({"a": fg.Observable("t", 0, 1)}, "depends on 't'"),
        ({"a": "rho"}, "expression or a function"),
        ({"a": np.sqrt(C)}, "integral nan"),
        ([rho], "dict by name"),
    ],
)
def test_mistakes_are_named(on_sample, components, message):
    with pytest.raises(fg.InputError, match=message):
        fg.fit_fractions(on_sample[0], components)


def test_a_component_must_keep_to_the_boundary_and_stay_blind():
    model = fg.pdf.Custom(C, lambda c, k: np.where(c > 0, 1 + k * k * c, 0), k=FLAT)
    events = model.sample(300, seed=1)
    result = model.fit(events)
    with pytest.raises(fg.InputError, match="same boundary"):
        fg.fit_fractions(result, {"flat": 1.0})
    found = fg.fit_fractions(result, {"flat": np.where(C > 0, 1, 0)})
    assert found.values["flat"] == pytest.approx(1 / (1 + result.values["flat"] ** 2 / 2), rel=1e-8)
    blinded = fg.pdf.Custom(C, model.function, k=fg.blind(FLAT, "a phrase", 0.1)).fit(events)
    with pytest.raises(fg.InputError, match="give away"):
        fg.fit_fractions(blinded, {"flat": np.where(C > 0, 1, 0)})
