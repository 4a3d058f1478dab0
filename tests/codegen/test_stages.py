"""Loops that run in stages give the evaluator's results, on both sides of each tile's and chunk's end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import INPUTS, THETA, X, compiled, random_inputs, random_nodes

from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.codegen.layout import CHUNK
from fitgraph.codegen.llvm.stages import TILE, early_stages
from fitgraph.codegen.schedule import schedule
from fitgraph.graph import ops
from fitgraph.graph import structural as s
from fitgraph.graph.evaluate import evaluate


def assert_staged_and_right(outputs, seed, width):
    assert any(early_stages(step)[0] for step in schedule(outputs) if step.shape == X.shape)
    run = compiled(outputs, width)
    for length in 0, 1, TILE - 1, TILE, TILE + 1, CHUNK + TILE + 3:
        inputs = random_inputs(seed, length)
        for ours, reference in zip(
            run(*inputs), evaluate(outputs, dict(zip(INPUTS, inputs, strict=True))), strict=True
        ):
            assert_allclose(ours, reference, rtol=1e-9, atol=1e-10, equal_nan=False)


@pytest.mark.parametrize(("seed", "width"), [(0, 2), (1, 4), (2, 8), (4, 8)])
def test_random_graphs(seed, width):
    nodes = random_nodes(seed, steps=12, structural=0)
    assert_staged_and_right([nodes[0], *gradient_and_hessian(nodes[0], THETA)], seed, width)


def test_results_and_masks_of_early_stages():
    first = ops.exp(X * s.element(THETA, 0))
    mask = first > 1
    second = ops.log(ops.where(mask, first, 2 - first))
    last = ops.sin(second) * ops.tanh(second)
    assert_staged_and_right([first, mask, s.stack([second, last]), s.sum_along(ops.where(mask, last, 0))], 0, None)


def test_the_nan_of_a_branch_stays_out_of_its_sum():
    run = compiled([s.sum_along(ops.where(X > 0, ops.sqrt(X * s.element(THETA, 0)), 0))])
    assert run(np.ones(4), np.array([-1.0, 4, 9]), np.zeros(3, int))[0] == 5
