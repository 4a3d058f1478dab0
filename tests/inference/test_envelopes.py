"""Discrete profiling, against separate fits of every choice."""

import pickle

import numpy as np
import pytest
from scipy import optimize
from scipy.interpolate import CubicSpline
from scipy.stats import norm

import fitgraph as fg

X = fg.Observable("x", 100, 180)
EDGES = np.linspace(100, 180, 41)
NS = fg.Parameter("ns", 60, -1000, 1000)


def backgrounds(tag=""):
    return [
        fg.pdf.Exponential(X, fg.Parameter(f"slope{tag}", -0.03, -1, 1)),
        fg.pdf.Custom(X, lambda x, power: (x / 100) ** power, power=fg.Parameter(f"power{tag}", -4, -20, 5)),
        fg.pdf.Chebyshev(X, [fg.Parameter(f"c1{tag}", -0.9, -2, 2), fg.Parameter(f"c2{tag}", 0.25, -1, 1)]),
    ]


def model_with(background, tag=""):
    return fg.pdf.Sum([fg.pdf.Gaussian(X, 125, 3), background], yields=[NS, fg.Parameter(f"nb{tag}", 3000, 0)])


def events(shape, seed):
    return model_with(backgrounds()[shape]).sample(seed=seed)


def loss(background, data, binned=True, tag=""):
    model = model_with(background, tag)
    return fg.BinnedNLL(model, np.histogram(data, EDGES)[0], EDGES) if binned else fg.NLL(model, data)


def penalised(data, binned=True, tag="", **options):
    """The minimum of each shape by itself, with half a unit for each of its parameters."""
    fits = [fg.fit(loss(each, data, binned, tag), **options) for each in backgrounds(tag)]
    return fits, np.array([each.fval for each in fits]) + np.array([0.5, 0.5, 1.0])


@pytest.mark.parametrize("binned", [True, False])
@pytest.mark.parametrize("shape", [0, 1, 2])
def test_a_fit_takes_the_lowest_penalised_minimum(shape, binned):
    data = events(shape, 1)
    (fits, minima), result = penalised(data, binned), fg.fit(loss(fg.pdf.Envelope(backgrounds()), data, binned))
    assert result.valid and result.values["pdf_index"] == minima.argmin()
    assert result.fval == pytest.approx(minima.min(), abs=1e-5)
    assert result.values["ns"] == pytest.approx(fits[minima.argmin()].values["ns"], abs=0.02)
    assert set(result.names) - set(result.fixed) == set(fits[minima.argmin()].names)


def test_scans_and_errors_follow_the_envelope():
    data = events(0, 7)
    nll = loss(fg.pdf.Envelope(backgrounds()), data)
    result, points = fg.fit(nll), np.linspace(-30, 150, 7)

    def rise(ns):
        return 2 * (penalised(data, fixed={"ns": ns})[1].min() - result.fval)

    np.testing.assert_allclose(fg.scan(nll, "ns", points).twice_delta_nll, list(map(rise, points)), atol=1e-4)
    best = result.values["ns"]
    ends = [optimize.brentq(lambda ns: rise(ns) - 1, best, best + side, xtol=0.01) - best for side in (-100, 100)]
    assert result.minos("ns") == pytest.approx(ends, abs=0.05)
    assert result.errors["ns"] == pytest.approx((ends[1] - ends[0]) / 2, rel=0.01)
    assert result.errors["ns"] > 1.05 * fg.fit(nll, fixed={"pdf_index": result.values["pdf_index"]}).errors["ns"]


def test_a_test_profiles_the_choice():
    data = events(1, 3)
    nll = loss(fg.pdf.Envelope(backgrounds()), data)
    rises = [2 * (penalised(data, fixed={"ns": ns})[1].min() - penalised(data)[1].min()) for ns in (0, 130)]
    assert fg.significance(nll, "ns").z ** 2 == pytest.approx(rises[0], abs=1e-4)
    assert fg.hypotest(nll, "ns", 130).q == pytest.approx(rises[1], abs=1e-4)
    formulae, toys = (fg.upper_limit(nll, "ns", quantiles=[], **more) for more in ({}, {"toys": 600, "seed": 1}))
    assert formulae.valid and toys.valid and toys.observed == pytest.approx(formulae.observed, rel=0.15)


def test_toys_choose_as_single_fits_do():
    study = fg.toys(loss(fg.pdf.Envelope(backgrounds()), events(0, 1)), 40, seed=1)
    assert not study.failed and len(set(study.values["pdf_index"])) > 1
    for number in range(0, 40, 4):
        result = fg.fit(study.loss(number))
        assert study.values["pdf_index"][number] == result.values["pdf_index"]
        assert study.values["ns"][number] == pytest.approx(result.values["ns"], abs=0.05)
        assert study.errors["ns"][number] == pytest.approx(result.errors["ns"], rel=0.005)


@pytest.mark.parametrize("shape", [0, 1, 2])
def test_the_interval_covers_whichever_shape_is_true(shape):
    data = events(shape, 1)
    truth = fg.fit(loss(backgrounds()[shape], data))
    study = fg.toys(loss(fg.pdf.Envelope(backgrounds()), data), 2000, seed=1, drawn_from=truth, values={"ns": 60})
    assert study.failed < 5 and 0.64 <= study.coverage()["ns"] <= 0.74


@pytest.mark.parametrize("binned", [True, False])
def test_a_bias_study_finds_the_bias_of_asimov_data(binned):
    (fitted, true, _), data = backgrounds(), events(1, 1)
    study = fg.toys(
        loss(fitted, data, binned),
        400,
        seed=1,
        drawn_from=loss(true, data, binned),
        values={"ns": 60, "nb": 3000, "power": -4},
    )
    shape = np.diff(EDGES**-3.0) / (180**-3.0 - 100**-3.0)
    asimov = fg.BinnedNLL(model_with(fitted), 3000 * shape + 60 * np.diff(norm.cdf(EDGES, 125, 3)), EDGES)
    wanted, found = fg.fit(asimov).values["ns"], study.values["ns"]
    assert study.truth["ns"] == 60 and abs(wanted - 60) > 20 and abs(found.mean() - wanted) < 4 * found.std() / 20


def test_a_bias_study_needs_the_same_bins():
    data = events(0, 1)
    coarse = fg.BinnedNLL(model_with(backgrounds()[1]), *np.histogram(data, 10, (100, 180)))
    with pytest.raises(fg.InputError, match="same data"):
        fg.toys(loss(backgrounds()[0], data), 5, drawn_from=coarse)


def test_many_envelopes_find_the_best_combination_without_trying_all():
    tags, points = "abcdef", np.linspace(20, 110, 19)
    data = {tag: events(number % 3, number) for number, tag in enumerate(tags)}
    nll = sum(loss(fg.pdf.Envelope(backgrounds(tag), index=tag), data[tag], tag=tag) for tag in tags)
    result = fg.fit(nll)
    # With the one shared parameter held, each category chooses by itself.
    profiles = np.array([[penalised(data[tag], tag=tag, fixed={"ns": ns})[1] for ns in points[::3]] for tag in tags])
    fine = CubicSpline(points[::3], profiles, axis=1)(grid := np.linspace(20, 110, 901))
    total = fine.min(axis=2).sum(axis=0)
    assert result.valid and result.fval == pytest.approx(total.min(), abs=2e-3)
    assert [result.values[tag] for tag in tags] == fine[:, total.argmin()].argmin(axis=1).tolist()
    assert result.errors["ns"] == pytest.approx(np.ptp(grid[total < total.min() + 0.5]) / 2, rel=0.03)
    assert result.evaluations < 3**6


def test_an_index_can_be_shared_fixed_or_clash():
    first, second = events(0, 1), events(0, 2)

    def both(index):
        parts = zip("ab", (first, second), strict=True)
        return sum(loss(fg.pdf.Envelope(backgrounds(tag), index=index), data, tag=tag) for tag, data in parts)

    apart = [
        fg.fit(loss(backgrounds("a")[i], first, tag="a") + loss(backgrounds("b")[i], second, tag="b")) for i in range(3)
    ]
    wanted = np.array([each.fval for each in apart]) + np.array([1, 1, 2])
    assert fg.fit(both("shape")).fval == pytest.approx(wanted.min(), abs=1e-5)
    assert fg.fit(both("shape"), fixed={"shape": 2}).fval == pytest.approx(wanted[2], abs=1e-5)
    with pytest.raises(fg.InputError, match="Two envelopes have the index"):
        both(None)
    with pytest.raises(fg.InputError, match="whole number"):
        fg.fit(both("shape"), fixed={"shape": 0.5})


@pytest.mark.filterwarnings("ignore:Only fitgraph will read")
def test_it_is_saved_and_pickled(tmp_path):
    exponential, _, polynomial = backgrounds()
    nll = loss(fg.pdf.Envelope([exponential, polynomial], penalty=0.25), events(2, 1))
    fg.save(nll, tmp_path / "model.json", format="hs3")
    wanted = fg.fit(nll)
    for other in fg.load(tmp_path / "model.json").nll(), pickle.loads(pickle.dumps(nll)):
        assert fg.fit(other).values == pytest.approx(wanted.values, rel=1e-4)


def test_bad_envelopes_are_named():
    with pytest.raises(fg.InputError, match="same observables"):
        fg.pdf.Envelope([backgrounds()[0], fg.pdf.Uniform(fg.Observable("y", 0, 1))])
    with pytest.raises(fg.InputError, match="not negative"):
        fg.pdf.Envelope(backgrounds(), penalty=-1)
    with pytest.raises(fg.InputError, match="cannot hold another"):
        fg.pdf.Envelope([fg.pdf.Envelope(backgrounds())])


def test_a_bias_study_from_background_alone_and_with_terms_out_of_order():
    first, second = events(0, 1), events(0, 2)[:1500]
    alone = fg.pdf.Sum([backgrounds()[0]], yields=[fg.Parameter("nb", 100, 0)])
    truth = fg.BinnedNLL(alone, np.histogram(first, EDGES)[0], EDGES)
    study = fg.toys(loss(backgrounds()[0], first), 200, seed=1, drawn_from=truth, values={"ns": 0})
    assert study.truth["nb"] == pytest.approx(len(first)) and abs(study.pulls["ns"].mean()) < 0.25
    a, b = loss(backgrounds("a")[0], first, tag="a"), loss(backgrounds("b")[0], second, tag="b")
    with pytest.raises(fg.InputError, match="same order"):
        fg.toys(a + b, 5, drawn_from=b + a)
