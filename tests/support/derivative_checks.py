"""Compares a loss's derivatives with finite differences."""

import numpy as np
from numpy.testing import assert_allclose


def check_derivatives(loss, step=1e-5, rtol=2e-6):
    at = np.array([parameter.start for parameter in loss.parameters])
    shifts = step * np.diag(np.maximum(abs(at), 0.1))
    for function, exact in (loss, loss.grad(at)), (loss.grad, loss.hessian(at)):
        slopes = [(function(at + shift) - function(at - shift)) / (2 * shift.sum()) for shift in shifts]
        assert_allclose(exact, slopes, rtol=rtol, atol=rtol * abs(exact).max())
