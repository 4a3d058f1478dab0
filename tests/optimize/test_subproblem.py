"""The minimiser's linear algebra, and its shortcuts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph.linalg.cholesky import Factor
from fitgraph.optimize import lbfgs
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.subproblem import Quadratic, with_third_order


@pytest.mark.parametrize(("size", "held"), [(1, 0), (7, 2), (49, 0), (131, 20)])
def test_factor_of_a_block(size, held):
    rng = np.random.default_rng(size)
    root, vector, chosen = rng.normal(size=(size, size + 5)), rng.normal(size=size), rng.permutation(size) >= held
    matrix, block = root @ root.T, np.ix_(chosen, chosen)
    expected = np.zeros_like(matrix)
    expected[block] = np.linalg.inv(matrix[block])
    matrix[~chosen] = matrix[:, ~chosen] = np.nan
    factor = Factor.of(matrix, chosen)
    assert_allclose(factor.unscaled_inverse(), expected, atol=1e-12)
    assert_allclose(factor.solve(vector), expected @ vector, atol=1e-11)
    assert Factor.of(-matrix, chosen) is None


def test_third_order_is_chebyshevs_step_along_the_last_one():
    """For g = x + x²/2 + x³/6 the cubic through two points is exact."""

    def at(x):
        return Point(np.array([x]), 0.0, np.array([x + x**2 / 2 + x**3 / 6]), np.array([[1 + x + x**2 / 2]]))

    here, scale = at(0.2), np.array([3.0])
    model = Quadratic(here.gradient, here.hessian, np.array([True]), scale)
    newton = -here.gradient / 1.22
    found = with_third_order(model, model.factor, newton * scale, here, at(0.9))
    assert found / scale == pytest.approx(newton - 0.5 * 1.2 * newton**2 / 1.22, rel=1e-13)


@pytest.fixture(scope="module")
def nll():
    return fg.Workspace(fg.histfactory.combination(6)).nll()


def test_a_brief_run_gives_the_value_and_gradient_and_spoils_nothing(nll):
    problem = Problem.of(nll)
    x = problem.start + 0.01 * np.sin(np.arange(len(problem.start)))
    whole = problem.at(x)
    problem.objective.without_hessian(problem.start)
    value, gradient = problem.objective.without_hessian(x)
    assert value == whole.value and (gradient == whole.gradient).all()
    assert (problem.at(x).hessian == whole.hessian).all()


@pytest.mark.parametrize("options", [{}, {"fixed": {"mu": 2.0}}, {"bounds": {"mu": (3, 10)}, "start": {"mu": 5}}])
def test_a_fit_with_lbfgs_steps_ends_at_the_exact_minimum(nll, options):
    found = fg.fit(nll, **options)
    assert found.valid and len(nll.names) >= lbfgs.MIN_PARAMETERS
    free = np.array([name not in found.fixed + found.at_bound for name in nll.names])
    errors, hessian = np.array(list(found.errors.values())), nll.hessian(found.values)
    assert abs(np.linalg.solve(hessian[np.ix_(free, free)], nll.grad(found.values)[free]) / errors[free]).max() < 1e-6
    if not found.at_bound:
        assert errors[free] ** 2 == pytest.approx(np.linalg.inv(hessian[np.ix_(free, free)]).diagonal(), rel=2e-6)


def test_other_data_bound_in_part_give_what_a_fresh_binding_gives(nll):
    nll.hessian()
    x = Problem.of(nll).start + 0.01
    asimov = fg.asimov(nll, {"mu": 2.0})
    fresh = pickle.loads(pickle.dumps(asimov))
    assert (asimov.hessian(x) == fresh.hessian(x)).all() and (asimov.hessian(x) != nll.hessian(x)).any()


def test_a_pickled_point_leaves_its_factor_behind():
    matrix, chosen = np.diag([4.0, 9.0]), np.ones(2, bool)
    point = pickle.loads(pickle.dumps(Point(np.zeros(2), 0.0, np.zeros(2), matrix, True, Factor.of(matrix, chosen))))
    assert point.factor is None and point.factor_on(chosen).solve(np.array([4.0, 18.0])).tolist() == [1, 2]
