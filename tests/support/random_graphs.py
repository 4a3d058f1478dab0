"""Seeded random graphs of a parameter vector and two columns, and ways to run them."""

import dataclasses

import numpy as np

from fitgraph.codegen.llvm.target import host
from fitgraph.codegen.runtime.program import Program
from fitgraph.graph import ops
from fitgraph.graph import structural as s
from fitgraph.graph.node import Graph, constant, placeholder, table
from fitgraph.graph.rewrite import separate_data
from fitgraph.graph.shapes import Dim, UnknownLengthError

PARAMETERS = 4
EVENTS = Dim("events")
THETA = placeholder("theta", (PARAMETERS,))
X = placeholder("x", (EVENTS,))
SEGMENTS = placeholder("segments", (EVENTS,), "int64")
INPUTS = (THETA, X, SEGMENTS)

# Each keeps moderate values moderate, and is smooth except on a set that random points miss.
UNARY = [
    ops.sin,
    ops.cos,
    ops.tanh,
    ops.erf,
    ops.arctan,
    ops.negative,
    ops.absolute,
    lambda a: ops.exp(-(a * a)),
    lambda a: ops.log(1.5 + a * a),
    lambda a: ops.log1p(a * a),
    lambda a: ops.expm1(ops.sin(a)),
    lambda a: ops.sqrt(1 + a * a),
    lambda a: ops.erfc(a) * 0.5,
    lambda a: ops.gammaln(2.5 + ops.sin(a)),
    lambda a: ops.exprel()(ops.tanh(a)),
    lambda a: ops.where(a > 0.2, ops.sqrt(a), ops.log(1 - a)),
    lambda a: ops.tanh(a) * ops.tanh(a),
]
BINARY = [
    ops.add,
    ops.subtract,
    lambda a, b: ops.tanh(a) * b,
    lambda a, b: a / (1 + b * b),
    lambda a, b: ops.maximum(a, b + 0.137),
    lambda a, b: ops.minimum(a, b + 0.071),
    lambda a, b: ops.power(1.5 + ops.sin(a), ops.tanh(b)),
    lambda a, b: ops.where(a < b + 0.053, a * 0.5, ops.cos(b)),
    lambda a, b: ops.faddeeva_real(a, 1.2 + ops.sin(b)),
]


def _moved(rng, a, b):
    """A structural operation on `a`, which may raise if the shapes do not suit it."""
    axis = -int(rng.integers(1, a.ndim + 1))
    length = a.shape[axis]
    match int(rng.integers(10)):
        case 0:
            return ops.tanh(s.sum_along(a, axis, per_term=bool(rng.integers(2))) * 0.1)
        case 1 if length == 3:
            return s.gather(a, SEGMENTS, axis)
        case 2 if length == EVENTS:
            return ops.tanh(s.segment_sum(a, SEGMENTS, 3, axis) * 0.1)
        case 3 if isinstance(length, int):
            return s.gather(a, table(rng.integers(0, length, 3)), axis)
        case 4 if isinstance(length, int):
            return s.segment_sum(a, table(rng.integers(0, 3, length)), 3, axis)
        case 5 if a.ndim == 1:
            return s.reshape(a, (length, 1))
        case 6 if a.ndim == 2:
            return s.transpose(a, (-1, -2))
        case 7 if isinstance(length, int) and length > 1:
            return s.concatenate([s.window(a, 1, length, axis), ops.sin(s.window(a, 0, 1, axis))], axis)
        case 8 if a.shape == b.shape:
            return s.stack([a, b, a * 0.5], axis)
        case 9 if isinstance(length, int):
            return s.element(a, int(rng.integers(length)), axis)
    raise ValueError


def random_nodes(seed, steps=25, structural=0.35):
    """A scalar that depends on most of the graph, then the last few nodes."""
    rng = np.random.default_rng(seed)
    pool = [X, *(s.element(THETA, i) for i in range(PARAMETERS)), constant(0.7)]
    pool += [THETA, s.window(THETA, 0, 3)] if structural else []
    made = []
    while len(made) < steps:
        a, b = (pool[int(len(pool) * rng.random() ** 0.6)] for _ in range(2))
        try:
            if a.shape and rng.random() < structural:
                node = _moved(rng, a, b)
            elif rng.random() < 0.35:
                node = UNARY[rng.integers(len(UNARY))](a)
            else:
                node = BINARY[rng.integers(len(BINARY))](a, b if rng.random() < 0.8 else X)
        except (ValueError, UnknownLengthError):
            continue
        if node.ndim <= 2 and node.shape.count(EVENTS) <= 1:
            pool.append(node)
            made.append(node)
    return [sum(s.sum_to(ops.sin(node + 0.3), ()) for node in made[-8:]), *made[-3:]]


def random_inputs(seed, length):
    rng = np.random.default_rng([seed, length])
    return rng.normal(size=PARAMETERS), rng.normal(size=length), rng.integers(0, 3, length)


def compiled(outputs, width=None):
    """A function of (theta, x, segments)."""
    graph, tables = separate_data(Graph(INPUTS, tuple(outputs)))
    program = Program(graph, 1, dataclasses.replace(host(), width=width or host().width))
    return lambda theta, *data: [
        output.copy() for output in program.bind([*data, *(t.attr.array for t in tables)])(theta)
    ]
