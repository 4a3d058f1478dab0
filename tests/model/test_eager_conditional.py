"""In eager mode, a user's function may have arguments that depend on other observables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg

X, Y, Z = fg.Observable("x", -2, 3), fg.Observable("y", 0, 1), fg.Observable("z", 1, 2)
MEAN = fg.Parameter("mean", 0.1)
DATA = {"x": np.linspace(-1.5, 2, 6), "y": np.linspace(0, 1, 6), "z": np.linspace(2, 1, 6)}


def with_numpy(x, m, s):
    return np.exp(-0.5 * ((x - m) / s) ** 2)


def untraceable(x, m, s):
    heights = np.zeros(len(x))
    heights[:] = stats.norm.pdf(x, m, s)
    return heights


def for_one_number(x, m, s):
    return np.exp(-0.5 * ((x - m if x > m else m - x) / s) ** 2)


@pytest.mark.parametrize("function", [with_numpy, untraceable, for_one_number])
@pytest.mark.parametrize("has_widths", [False, True])
def test_a_gaussian_whose_mean_depends_on_a_column(function, has_widths):
    def exact(mean):
        m, s = mean + 0.3 * DATA["y"], DATA["z"] if has_widths else 1
        return stats.truncnorm.logpdf(DATA["x"], (-2 - m) / s, (3 - m) / s, m, s)

    with fg.mode(graph=False):
        model = fg.pdf.Custom(X, function, m=MEAN + 0.3 * Y, s=Z if has_widths else 1.0)
        nll = fg.NLL(model, DATA)
        assert_allclose(model.pdf(DATA), np.exp(exact(0.1)), rtol=1e-9)
        assert nll() == pytest.approx(-exact(0.1).sum(), rel=1e-9)
        assert nll.grad()[0] == pytest.approx((exact(0.1 - 1e-5) - exact(0.1 + 1e-5)).sum() / 2e-5, rel=1e-6)
