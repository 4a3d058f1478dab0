"""Hypatia, Bukin and the D* background at the edges of their parameters, against mpmath."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from shape_oracles import dstar_background, log_bukin, log_hypatia

import fitgraph as fg
from fitgraph import pdf
from fitgraph.model.pdf.bessel import log_scaled_k

X, DELTA_M = fg.Observable("x", -8, 8), fg.Observable("dm", 139, 160)
POINTS = np.array([0.1, -7.9, -2.2, -0.7, 0.1001, 1.3, 7.5])
HYPATIA = (-2.5, 0, 0, 1.2, 0.1, 1.5, 2, 2.5, 3)


def parameters(values):
    return [fg.Parameter(f"p{i}", value) for i, value in enumerate(values)]


def test_bessel_function():
    orders, zs = (
        each.ravel() for each in np.meshgrid([0, 1e-4, 0.5, 1.5, 2.6, 7.3, 150.5], [1e-10, 1e-4, 0.3, 9, 1e4])
    )
    exact = [float(mp.log(mp.mpf(z) ** order * mp.besselk(order, z))) for order, z in zip(orders, zs, strict=True)]
    assert_allclose(fg.function(log_scaled_k)(orders, zs), exact, rtol=1e-14, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "oracle", "values"),
    [
        (pdf.Hypatia, log_hypatia, (-0.01, 0, 0.02, 1.2, 0.1, 100, 1, 1, 0)),
        (pdf.Hypatia, log_hypatia, (-60, 0, 0, 9, 0.1, 0, 2, 0.2, 100)),
        (pdf.Hypatia, log_hypatia, (-0.01, 1e-7, 0, 1.2, 0.1, 100, 1, 100, 1)),
        (pdf.Hypatia, log_hypatia, (-60.2, 5e-5, 0, 1.2, 0.1, 2.5, 3.3, 1000, 0.5)),
        (pdf.Hypatia, log_hypatia, (0.5, 1e-3, -0.1, 1.2, 0.1, 100, 1, 100, 1)),
        (pdf.Hypatia, log_hypatia, (7.2, 900, 0.3, 1.2, 0.1, 1, 0.5, 2, 20)),
        *((pdf.Bukin, log_bukin, (0.1, 1.1, xi, -0.3, 0.01)) for xi in (0, 1e-12, 0.002, -0.5, 1.5)),
        (pdf.Bukin, log_bukin, (0.1, 1.1, 0.1, 0, 0)),
    ],
)
def test_peaks_at_the_edges(kind, oracle, values):
    with mp.workdps(25):
        exact = np.array([float(oracle(x, *values) - oracle(POINTS[0], *values)) for x in POINTS])
    heights = kind(X, *values).pdf(POINTS)
    assert_allclose(heights / heights[0], np.exp(exact), rtol=1e-9)


@pytest.mark.parametrize("values", [(139.57, 0.1, -5, 0), (139.57, 2, 0, -9), (139.57, -30, 3, 10), (139, 1e4, 0, 0)])
def test_dstar_background_at_the_edges(values):
    points = np.array([141, 139, 139.57, 139.570001, 150, 159.9])
    with mp.workdps(30):
        exact = np.array([float(dstar_background(x, *values)) for x in points])
    heights = pdf.DstarBackground(DELTA_M, *values).pdf(points)
    assert_allclose(heights / heights[0], exact / exact[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("kind", "oracle", "values", "varied"),
    [
        (pdf.Bukin, log_bukin, (0.2, 1.1, 0, -0.3, 0), (0, 1, 2, 3, 4)),
        (pdf.Hypatia, log_hypatia, HYPATIA, (0, 2, 3, 4, 5, 6)),
        # Here the order of the Bessel function changes sign, and then its pole would swamp the derivatives.
        (pdf.Hypatia, log_hypatia, (0.5, 0.7, 0, 1.2, 0.2, 9, 2, 9, 3), (0, 1)),
        (pdf.Hypatia, log_hypatia, (-2.7, 1e-7, 0, 1.2, 0.2, 1.5, 2, 2.5, 3), (1, 3)),
    ],
)
def test_exact_derivatives(kind, oracle, values, varied):
    """The difference of two events' losses has no normalisation in it."""
    model, events = kind(X, *parameters(values)), (-2.2, 0.7)
    first, second = (fg.NLL(model, [x]) for x in events)

    def difference(*moved):
        own = [dict(zip(varied, moved, strict=True)).get(i, value) for i, value in enumerate(values)]
        return oracle(events[1], *own) - oracle(events[0], *own)

    units, at = np.eye(len(varied), dtype=int), [values[i] for i in varied]
    with mp.workdps(60):
        h = mp.mpf("1e-14")
        f = functools.cache(lambda *steps: difference(*(a + int(n) * h for a, n in zip(at, steps, strict=True))))
        gradient = [float((f(*a) - f(*-a)) / (2 * h)) for a in units]
        hessian = [
            [float((f(*a + b) - f(*a - b) - f(*b - a) + f(*-a - b)) / (4 * h * h)) for b in units] for a in units
        ]
    assert np.isfinite(first.hessian()).all()
    assert_allclose((first.grad() - second.grad())[list(varied)], gradient, rtol=1e-8, atol=1e-12)
    assert_allclose((first.hessian() - second.hessian())[np.ix_(varied, varied)], hessian, rtol=1e-7, atol=1e-11)


def test_a_fixed_zeta_of_zero_fits_like_the_number():
    held = [fg.Parameter(f"p{i}", value, fixed=i not in (0, 3)) for i, value in enumerate(HYPATIA)]
    plain = pdf.Hypatia(X, held[0], 0, 0, *held[3:])
    data = plain.sample(2000, seed=1)
    one, other = plain.fit(data), pdf.Hypatia(X, *held).fit(data)
    assert one.valid and other.valid
    for name in "p0", "p3":
        assert (other.values[name], other.errors[name]) == pytest.approx((one.values[name], one.errors[name]), rel=1e-6)
    assert "arcsinh" in other.loss.source() and "arcsinh" not in one.loss.source(), "Only one needs a Bessel function."


def test_hypatia_can_depend_on_a_category():
    tag, shift = fg.Observable.discrete("tag", [-1, 1]), fg.Parameter("shift", 0.3)

    def model(mean):
        return pdf.Hypatia(X, -2.5, 0.7, 0, 1.2, mean, *HYPATIA[5:])

    tags = np.array([1, -1, 1, 1, -1, -1, 1])
    heights = np.where(tags > 0, model(0.3).pdf(POINTS), model(-0.3).pdf(POINTS))
    assert fg.NLL(model(shift * tag), {"x": POINTS, "tag": tags})() == pytest.approx(-np.log(heights).sum(), rel=1e-9)
    with pytest.raises(fg.InputError, match="each event's 'error' only if 'zeta' is a plain 0"):
        model(fg.Observable("error", 0, 1))


@pytest.mark.parametrize(
    ("kind", "x", "values"),
    [
        (pdf.Hypatia, X, (-2.5, 0.7, *HYPATIA[2:])),
        (pdf.Hypatia, X, HYPATIA),
        (pdf.Bukin, X, (0.1, 1.1, 0.2, -0.3, 0.01)),
        (pdf.DstarBackground, DELTA_M, (139.57, 2, 1, -1)),
    ],
)
def test_hs3_round_trip(kind, x, values, tmp_path):
    model, points = kind(x, *parameters(values[:1]), *values[1:], name="shape"), np.linspace(x.low, x.high, 9)
    with pytest.warns(fg.FitgraphWarning, match="ROOT will not"):
        fg.save(model, tmp_path / "shape.json")
    loaded = fg.load(tmp_path / "shape.json").pdf("shape")
    assert type(loaded) is kind and getattr(loaded, "_is_student", False) == (values is HYPATIA)
    assert_allclose(loaded.pdf(points), model.pdf(points), rtol=1e-13)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (pdf.Hypatia, (0.5, *HYPATIA[1:]), "'lambda_' of Hypatia must be negative"),
        (pdf.Hypatia, (-2, -0.1, *HYPATIA[2:]), "'zeta' of Hypatia must be 0 or more"),
        (pdf.Hypatia, (-2, 0, 0, 0, *HYPATIA[4:]), "'sigma' of Hypatia must be positive"),
        (pdf.Hypatia, (*HYPATIA[:5], -1.5, 2, 2, 2), "'alpha_low' of Hypatia must be 0 or more"),
        (pdf.Bukin, (0, -1, 0, 0, 0), "'width' of Bukin must be positive"),
        (pdf.Bukin, (0, 1, math.inf, 0, 0), "'xi' of Bukin must be finite"),
        (pdf.DstarBackground, (0, 1, 0, 0), "'threshold' of DstarBackground must be positive"),
        (pdf.DstarBackground, (1, 0, 0, 0), "'c' of DstarBackground cannot be 0"),
    ],
)
def test_bad_arguments(kind, values, message):
    with pytest.raises(fg.InputError, match=message):
        kind(X, *values)
