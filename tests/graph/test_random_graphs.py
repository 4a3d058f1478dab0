"""Properties that hold for every graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import INPUTS, PARAMETERS, THETA, compiled, random_inputs, random_nodes

from fitgraph.autodiff.derive import gradient, jacobian, jvp
from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import table

LENGTHS = (0, 1, 3, 8, 13, 37)


def evaluated(outputs, inputs):
    return evaluate(outputs, dict(zip(INPUTS, inputs, strict=True)))


def differences(node, inputs):
    """Fourth-order central differences, with the parameters along the last axis."""
    theta, *data = inputs

    def at(step):
        return evaluated([node], [theta + step, *data])[0]

    steps = 1e-5 * np.eye(PARAMETERS)
    return np.stack([(8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / 12e-5 for h in steps], axis=-1)


def assert_compiled_equals_evaluator(outputs, seed, width):
    run = compiled(outputs, width)
    for length in LENGTHS:
        inputs = random_inputs(seed, length)
        for ours, reference in zip(run(*inputs), evaluated(outputs, inputs), strict=True):
            assert np.isfinite(reference).all()
            assert_allclose(ours, reference, rtol=1e-10, atol=1e-11, strict=True)


@pytest.mark.parametrize("width", [2, 4, 8])
@pytest.mark.parametrize("seed", range(12))
def test_compiled_values_and_gradients_equal_the_evaluator(seed, width):
    nodes = random_nodes(seed + 100 * width)
    assert_compiled_equals_evaluator([*nodes, *gradient(nodes[0], [THETA])], seed, width)


@pytest.mark.parametrize("width", [2, 4, 8])
@pytest.mark.parametrize("seed", range(8))
def test_compiled_hessians_equal_the_evaluator(seed, width):
    scalar = random_nodes(seed + 10 * width, steps=14, structural=0.5 * (seed % 2))[0]
    assert_compiled_equals_evaluator([scalar, *gradient_and_hessian(scalar, THETA)], seed, width)


@pytest.mark.parametrize("seed", range(40))
def test_both_modes_equal_finite_differences(seed):
    scalar, *arrays = random_nodes(seed)
    direction = np.random.default_rng(seed).normal(size=PARAMETERS)
    for length in 0, 1, 13:
        inputs = random_inputs(seed, length)
        for node in scalar, arrays[-1]:
            expected = differences(node, inputs)
            whole, forward = evaluated([jacobian(node, THETA), *jvp([node], {THETA: table(direction)})], inputs)
            assert_allclose(whole, expected, rtol=1e-6, atol=1e-8)
            assert_allclose(forward, expected @ direction, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("structural", [0, 0.35, 0.6])
@pytest.mark.parametrize("seed", range(40))
def test_hessian_equals_forward_over_reverse_and_finite_differences(seed, structural):
    scalar = random_nodes(seed, structural=structural)[0]
    slopes, hessian = gradient_and_hessian(scalar, THETA)
    oracle = jacobian(gradient(scalar, [THETA])[0], THETA)
    for length in 0, 1, 13:
        inputs = random_inputs(seed, length)
        ours, expected = evaluated([hessian, oracle], inputs)
        assert_allclose(ours, expected, rtol=1e-10, atol=1e-11)
    assert_allclose(ours, differences(slopes, inputs), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_thread_count_changes_no_bit(seed, monkeypatch):
    scalar = random_nodes(seed, steps=14, structural=0)[0]
    run, inputs = compiled([scalar, *gradient_and_hessian(scalar, THETA)]), random_inputs(seed, 200_003)
    results = []
    for threads in "1", "2", "5":
        monkeypatch.setenv("FITGRAPH_THREADS", threads)
        results.append([output.tobytes() for output in run(*inputs)])
    assert results[0] == results[1] == results[2]
