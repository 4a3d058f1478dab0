"""The minimiser on functions written in NumPy, with each form of Hessian. SciPy is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from fitgraph.linalg.assembly import Piece, as_arrowhead, as_dense, as_products
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import BoundedProblem

# Rosenbrock's function of (x₀, xᵢ, xᵢ₊₁) for each of several pairs, with a pull that differs between them.
PLACES = np.array([[0, i, i + 1] for i in range(1, 13, 2)])
WIDTH, PULLS = 13, np.linspace(-1, 1, 13)


class Valleys:
    is_exact = has_cheap_gradient = False

    def __init__(self, form):
        self.form, self.shared = form, {}

    def gradient(self, x):
        slopes = np.bincount(PLACES.ravel(), np.ravel([optimize.rosen_der(each) for each in x[PLACES]]))
        return optimize.rosen(x[PLACES].T).sum() + PULLS @ x, slopes + PULLS

    def _piece(self, x):
        return Piece(PLACES, np.array([optimize.rosen_hess(each) for each in x[PLACES]]))

    def hessian(self, x):
        return *self.gradient(x), as_dense([self._piece(x)], WIDTH)

    def curvature(self, x):
        (value, slopes, dense), piece = self.hessian(x), self._piece(x)
        forms = {
            "dense": dense,
            "arrowhead": as_arrowhead([piece], np.arange(WIDTH) > 0),
            "products": LargeHessian(dense.dot, lambda _: [as_products(piece, WIDTH)], WIDTH, self.shared),
        }
        assert_allclose(np.asarray(forms[self.form]), dense, atol=1e-9)
        return value, slopes, forms[self.form]


@pytest.mark.parametrize("form", ["dense", "arrowhead", "products"])
@pytest.mark.parametrize("seed", range(8))
def test_the_minimum_in_a_box(form, seed):
    generator = np.random.default_rng(seed)
    lower, upper = np.full(WIDTH, 0.1), generator.uniform(0.8, 2, WIDTH)
    start, fixed = generator.uniform(lower, upper), np.arange(WIDTH) == 3
    problem = BoundedProblem(Valleys(form), start, lower, upper, fixed)
    found = trust_region.minimise(problem, problem.at(start))
    box = optimize.Bounds(np.where(fixed, start, lower), np.where(fixed, start, upper))
    expected = optimize.minimize(problem.objective.gradient, start, jac=True, bounds=box, method="L-BFGS-B", tol=1e-15)
    assert found.converged
    assert_allclose(found.x, expected.x, atol=1e-4)
    free = problem.free_at(found)
    block = np.ix_(free, free)
    inverse = np.asarray(found.factor_on(free).unscaled_inverse())
    assert_allclose(inverse[block], np.linalg.inv(np.asarray(found.hessian)[block]), rtol=1e-7, atol=1e-12)
