"""Every kind of routine compiles for processors other than this one, and runs right on an x86-64 without AVX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.codegen.llvm import loops, mapper, native
from fitgraph.codegen.llvm.target import Target, host
from fitgraph.codegen.runtime.program import Program, Separated
from fitgraph.graph import ops
from fitgraph.graph import structural as s
from fitgraph.graph.document.builders import argument_count
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.loops import everywhere_in
from fitgraph.graph.node import OPERATIONS, Graph, placeholder, table
from fitgraph.graph.shapes import Dim
from fitgraph.tracing.array import Array

TARGETS = {
    "aarch64": Target("aarch64-unknown-linux-gnu", "generic", "+neon", 2),
    "x86-64": Target("x86_64-unknown-linux-gnu", "x86-64", "", 2),
}
ELF_MACHINES = {"aarch64": 183, "x86-64": 62}
THETA, X = placeholder("theta", (20,)), placeholder("x", (Dim("events"),))


def elementwise(x=X):
    special = {"to_float64": [x > 1], "where": [x > 1, x, x * x]}
    chosen = [op for name, op in OPERATIONS.items() if isinstance(op, Elementwise) and "[" not in name]
    chosen = [op for op in chosen if op not in (ops.linked, ops.held_times)] + [ops.polygamma(1), ops.exprel(2)]
    return [op(*special.get(op.name, ([x, x * x + 0.5, x + 1] * 2)[: argument_count(op)])) for op in chosen]


def scalars():
    """Enough of them to be compiled without optimisation."""
    return [*elementwise(s.element(THETA, 3)), *elementwise(s.element(THETA, 4)), *assemble()]


def gram():
    total = sum(s.element(THETA, i) * ops.exp(-s.element(THETA, i + 1) * X) for i in range(0, 20, 2))
    return gradient_and_hessian(s.sum_along(ops.log(total)), THETA)


def dense():
    return [((Array(X)[:, None] * Array(THETA)) @ np.linspace(0, 1, 220).reshape(20, 11)).node]


def assemble():
    places = table(np.arange(60) % 20)
    rates = s.segment_sum(ops.exp(s.gather(THETA, places, -1)), table(np.arange(60) // 4), 15, -1)
    return gradient_and_hessian(s.sum_along(ops.log(rates)), THETA)


def loop():
    def halved(x):
        while x > 0.1:
            x = x / 2
        return x

    return [fg.function(halved)(Array(s.sum_along(X, -1, per_term=True))).node, s.cumsum_along(X, -1), s.max_along(X)]


def machine_of(code):
    assert code.startswith(b"\x7fELF")
    return int.from_bytes(code[18:20], "little")


@pytest.mark.parametrize("make", [elementwise, scalars, gram, dense, assemble, loop])
@pytest.mark.parametrize("name", TARGETS)
def test_kernel(name, make):
    target, graph = TARGETS[name], Graph((THETA, X), tuple(make()))
    assert make in (elementwise, scalars) or make.__name__ in {node.op.name for node in everywhere_in(graph.outputs)}
    if target.triple != host().triple:
        module, _ = loops.emit(Separated(graph, 2).graph, target)
        assert set(map(machine_of, native.object_code(module))) == {ELF_MACHINES[name]}
        return
    theta, x = np.linspace(0.5, 1.5, 20), np.linspace(0.05, 0.95, 37)
    with np.errstate(all="ignore"):
        expected = evaluate(graph.outputs, {THETA: theta, X: x})
    found = Program(graph, 2, target).bind([], {X.shape[0]: len(x)})(theta, x)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(("make", "objects"), [(scalars, 2), (elementwise, 1), (lambda: [*scalars(), *loop()], 1)])
def test_only_code_that_runs_once_is_left_unoptimised(make, objects):
    module, _ = loops.emit(Separated(Graph((THETA, X), tuple(make())), 2).graph, TARGETS["x86-64"])
    assert len(native.object_code(module)) == objects


@pytest.mark.parametrize("name", TARGETS)
def test_the_caller_of_kernels(name, monkeypatch):
    monkeypatch.setattr(mapper, "host", lambda: TARGETS[name])
    monkeypatch.setattr(native, "loaded", list)
    assert machine_of(*mapper.mapper.__wrapped__()) == ELF_MACHINES[name]
