"""Hessians where many parameters meet in one event, against Hessian-vector products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph.autodiff.hessian.dense import gradient_and_hessian, hessian_times
from fitgraph.codegen.llvm.target import Target, host
from fitgraph.codegen.runtime.program import Program
from fitgraph.graph import ops
from fitgraph.graph.assembly import GRAM
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Graph, placeholder, table, toposort
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import element, sum_along

COUNT = 39
THETA, X = placeholder("theta", (COUNT,)), placeholder("x", (Dim("events"),))
P = [element(THETA, i) for i in range(COUNT)]


def bumps(x):
    return sum(P[i] * ops.exp(-P[i + 1] * (x - P[i + 2]) * (x - P[i + 2])) for i in range(0, COUNT, 3))


def intensity(x):
    real, imaginary = (
        sum(P[i] * part(P[i + 1] + i * x) for i in range(0, COUNT - 1, 2)) for part in (ops.cos, ops.sin)
    )
    return real * real + imaginary * imaginary + P[-1]


def normalised(shape):
    return sum_along(ops.log(shape(X) / sum_along(shape(table(np.linspace(0, 1, 7)))) + P[0] * X))


LOSSES = {
    "bumps": lambda: normalised(bumps),
    "amplitude": lambda: normalised(intensity),
    "untaken NaN": lambda: sum_along(ops.where(X > 0.4, ops.log(bumps(ops.sqrt(X - 0.4))), P[1] * P[2] * X)),
    "two sums": lambda: sum_along(ops.sin(bumps(X)) * ops.log(intensity(X))),
}


@pytest.mark.parametrize("name", LOSSES)
def test_hessian(name):
    loss, generator = LOSSES[name](), np.random.default_rng(1)
    _, hessian = gradient_and_hessian(loss, THETA)
    assert any(node.op is GRAM for node in toposort([hessian]))
    narrow = Target(host().triple, host().cpu, host().features, 2)
    program = Program(Graph((THETA, X), (hessian,)), 2, narrow if name == "bumps" else None)
    theta, direction = generator.uniform(0.5, 1.5, (2, COUNT))
    product = hessian_times(loss, THETA, table(direction))
    for events in 1, 203, 9001:
        x = generator.random(events)
        (expected, interpreted) = evaluate([product, hessian], {THETA: theta, X: x})
        (found,) = program.bind([], {X.shape[0]: events})(theta, x)
        assert_allclose(found @ direction, expected, rtol=1e-9, atol=1e-11 * abs(expected).max())
        assert_allclose(found, interpreted, rtol=1e-9, atol=1e-11 * abs(found).max())


@pytest.mark.parametrize("width", ["fixed", "floating"])
def test_a_sample_gives_the_same_norm_by_moments_or_event_by_event(width):
    x, generator = fg.Observable("x", 0, 2), np.random.default_rng(2)
    a, b, gamma = fg.Parameter("a", 0.7), fg.Parameter("b", -0.4), fg.Parameter("gamma", 0.3)

    def shape(x, a, b, gamma):
        return abs(1 - (a + 1j * b) / (1 - x - 1j * gamma)) ** 2 * (2 - x) / (3 + a) + b * b * x + np.sqrt(x)

    simulated, weights, data = generator.uniform(0, 2, 500), generator.random(500), generator.uniform(0, 2, 50)
    given = {"a": a, "b": b, "gamma": 0.3 if width == "fixed" else gamma}
    nll = fg.NLL(fg.pdf.Custom(x, shape, sample=simulated, sample_weights=weights, **given), data)
    norm = 2 * np.average(shape(simulated, 0.7, -0.4, 0.3), weights=weights)
    assert nll() == pytest.approx(-np.log(shape(data, 0.7, -0.4, 0.3) / norm).sum(), rel=1e-12)
    has_sample = any(getattr(node.attr, "array", np.empty(0)).size == 500 for node in toposort([nll._node]))
    assert has_sample == (width == "floating")


def test_a_series_whose_coefficients_come_from_few_parameters_against_its_formula():
    orders = np.arange(12)
    vector = ops.exp(-P[0] * table(orders * 1.0)) * ops.cos(P[1] + P[2] * table(orders * 1.0))
    series = sum(element(vector, k) * ops.cos(k * X) for k in range(12))
    loss = sum_along(ops.log(4 + series + P[0] * P[3] * X))
    _, hessian = gradient_and_hessian(loss, THETA)
    theta, x = np.linspace(0.6, 1.4, COUNT), np.random.default_rng(3).random(203)
    (found,) = Program(Graph((THETA, X), (hessian,)), 2).bind([], {X.shape[0]: len(x)})(theta, x)

    def formula(p):
        terms = np.exp(-p[0] * orders) * np.cos(p[1] + p[2] * orders) * np.cos(np.outer(x, orders))
        return np.log(4 + terms.sum(axis=1) + p[0] * p[3] * x).sum()

    def slopes(p):
        return np.array([formula(p + 1e-30j * step).imag / 1e-30 for step in np.eye(4)])

    expected = [(slopes(theta[:4] + step) - slopes(theta[:4] - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    assert_allclose(found[:4, :4], expected, rtol=1e-7)
    assert not found[4:].any()
