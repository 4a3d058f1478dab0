"""Seeded trees of densities have the loss, gradient and Hessian of their brute-force twins."""

import numpy as np
import pytest
import random_models
from density_twins import Convolution, Point
from numpy.testing import assert_allclose
from scipy import special
from seed_search import report, shrunk

# Few convolutions, since each takes seconds to compile.
SEEDS = [3, 7, 12, 15, 22, 23, 24, 25, 26, 27, 31, 33, 36, 74, 98, 113, 197, 321]


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_its_twin(seed):
    case = random_models.case(seed)
    failure = case.failure()
    assert not failure, report(*shrunk(case, failure))
    assert case.outcome == "agreed"


@np.errstate(divide="ignore")
def test_the_twin_of_a_narrow_line_is_a_voigt_profile():
    builder = random_models.case(0).builder
    sigma, centre = builder.resolution, builder.place("x")
    line, kernel = builder.peak("x", "BreitWigner", centre, sigma / 300), builder.peak("s", "Gaussian", 0.0, sigma)
    at, x = Point(builder.values, builder.ranges, 12, {}), centre + sigma * np.array([-7, -1, 0, 0.3, 4])
    (mean, width), (_, sigma) = at.of(line.parameters), at.of(kernel.parameters)
    ratios = np.exp(Convolution(line, kernel, [centre], sigma).log(at, {"x": x}))
    ratios /= special.voigt_profile(x - mean, sigma, width / 2)
    assert_allclose(ratios, ratios[0], 1e-10)
