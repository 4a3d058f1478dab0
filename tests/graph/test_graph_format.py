"""Graphs as JSON: every operation comes back as it was, and a damaged file says what is wrong."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import fitgraph as fg
from fitgraph import Graph
from fitgraph.autodiff.derive import gradient
from fitgraph.graph import document, loops, ops
from fitgraph.graph import structural as s
from fitgraph.graph.document.builders import argument_count
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import OPERATIONS, constant, placeholder, table
from fitgraph.graph.opaque import with_slopes
from fitgraph.graph.shapes import Dim

X, FREE = placeholder("x", (2, 3)), placeholder("free", (Dim("n"),))
VALUES = [np.array([[0.2, 0.5, 0.9], [1.3, -0.4, 2.0]]), np.array([0.5, 1.5, 4.0, 2.0])]
INDICES = table([2, 0, 2])
ORDERED = [ops.polygamma(1), ops.exprel(2), *map(fg.graph.node.operation, ["faddeeva_real[1]", "faddeeva_imag[2]"])]
ELEMENTWISE = [op for name, op in OPERATIONS.items() if isinstance(op, Elementwise) and "[" not in name] + ORDERED
SPECIAL_ARGUMENTS = {"to_float64": [X > 1], "where": [X > 1, X, X * X]}
NODES = {
    **{
        op.name: op(*SPECIAL_ARGUMENTS.get(op.name, ([X, X * X + 0.5, X + 1] * 2)[: argument_count(op)]))
        for op in ELEMENTWISE
        if op not in (ops.linked, ops.held_times)
    },
    "constant": ops.minimum(X, np.inf),
    "table": X * table([np.nan, -np.inf, -0.0]),
    "arange": FREE * s.arange(Dim("n")),
    "size": FREE / s.size(Dim("n")),
    "broadcast": s.broadcast_to(X, (4, 2, 3)),
    "reshape": s.reshape(X, (3, 2)),
    "transpose": s.transpose(X, (-1, -2)),
    "sum": s.sum_along(FREE, -1, per_term=True),
    "largest": s.max_along(X, -2),
    "running_sum": s.cumsum_along(X, -1, backwards=True),
    "gather": s.gather(X, INDICES, -1),
    "segment_sum": s.segment_sum(X, INDICES, 4, -1),
    "window": s.window(X, 1, 3, -1),
    "stack": s.stack([X, X * X], -2),
    "concatenate": s.concatenate([X, X * X], -2),
    "slopes": with_slopes(X * X, [(constant(7.0), X)]),
}


def as_text_and_back(graph):
    return json.loads(json.dumps(document.document_of(graph), allow_nan=False))


def value_and_gradients(graph):
    (output,) = graph.outputs
    total = s.sum_to(ops.sin(cast(output, "float64")), ())
    with np.errstate(all="ignore"):
        return evaluate([output, *gradient(total, graph.inputs)], dict(zip(graph.inputs, VALUES, strict=True)))


@pytest.mark.parametrize("name", NODES)
def test_operation_keeps_its_values_and_gradients(name):
    graph = Graph((X, FREE), (NODES[name],))
    content = as_text_and_back(graph)
    assert name in [record["op"] for record in content["nodes"]]
    for found, expected in zip(value_and_gradients(fg.load(content)), value_and_gradients(graph), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_every_operation_is_tested_and_documented():
    page = (Path(__file__).parents[2] / "docs" / "graph-format.md").read_text(encoding="utf-8")
    names = {re.sub(r"\[\d+\]", "[n]", name) for name in OPERATIONS} - {
        "linked",
        "held_times",
        "host",
        "assemble",
        "gram",
        "dense",
    }
    assert names - {re.sub(r"\[\d+\]", "[n]", name) for name in NODES} == {"input", loops.LOOP.name, loops.RESULT.name}
    assert not [name for name in (*names, "fail") if f"`{name}`" not in page]


def halved(x):
    while x > 1:
        x = x / 2
    return x


def derivative(x):
    return fg.grad(lambda y: special.gammaln(y) * y**2.5)(x)


@pytest.mark.parametrize("function", [halved, derivative])
def test_traced_function_keeps_its_values_and_gradients(function):
    loaded = fg.load(as_text_and_back(fg.function(function).graph(1.0)))
    assert loaded(5.0) == pytest.approx(function(5.0), rel=1e-14)
    assert fg.grad(loaded)(5.0) == pytest.approx(fg.grad(function)(5.0), rel=1e-14)


def test_cycle_is_saved_with_its_check_of_convergence(tmp_path):
    system = fg.System({"u": lambda u, c: u * u + c}, guesses={"u": 0.0})
    fg.save(system.graph(c=0.0), tmp_path / "cycle.json")
    loaded = fg.load(tmp_path / "cycle.json")
    assert loaded(c=0.16) == pytest.approx(0.2)
    assert fg.grad(loaded)(0.16) == pytest.approx(1 / 0.6)
    with pytest.raises(fg.FitgraphError, match=r"The cycle of 'u' did not converge by newton: its residual is \d"):
        loaded(c=1.0)


def test_names_and_scopes_are_kept():
    with fg.scope("a<b"):
        x = fg.placeholder(name='"x" & é')
        content = as_text_and_back(fg.Graph.of(np.sin(x) + 2))
    assert as_text_and_back(fg.load(content)) == content
    assert fg.load(content)(**{'a<b/"x" & é': 0.0}) == 2


@pytest.fixture
def content():
    """Its nodes are the input, a constant, their product and its sum."""
    return as_text_and_back(fg.Graph.of(np.sum(2.0 * fg.placeholder((None,), name="x"))))


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (None, {"version": 2}, "format version 2, and this fitgraph reads up to 1"),
        (None, {"format": "fitgraph.session"}, "not a file of the format 'fitgraph.graph', but 'fitgraph.session'"),
        (None, {"nodes": None}, "Expected `array`, got `null` in nodes"),
        (None, {"inputs": []}, "at inputs: it must list each input node once"),
        (None, {"outputs": [4]}, "at outputs: 4 is not the position of an earlier node"),
        (0, {"dtype": "float32"}, "'float32' in nodes[0].dtype"),
        (0, {"shape": [-1]}, "at nodes[0]: a length is negative"),
        (0, {"shape": [2**40]}, "at nodes[0]: the shape is too large"),
        (1, {"values": ["2"]}, "at nodes[1]: Invalid enum value '2' in values[0]"),
        (1, {"values": [1, 2]}, "at nodes[1]: 2 values do not fill the shape ()"),
        (2, {"op": "times"}, "at nodes[2]: there is no operation 'times'"),
        (2, {"op": "host"}, "at nodes[2]: there is no operation 'host'"),
        (2, {"op": "sin[2]"}, "at nodes[2]: there is no operation 'sin[2]'"),
        (2, {"args": [0, 3]}, "at nodes[2]: 3 is not the position of an earlier node"),
        (2, {"args": [0, 0, 1]}, "at nodes[2]: 'multiply' cannot take 3 arguments"),
        (2, {"shape": [3]}, "at nodes[2]: it is really float64[n0], not float64[3]"),
        (3, {"attr": [0, False]}, "at nodes[3]: the axis 0 is not a negative number"),
        (3, {"op": "size", "args": [], "attr": "m", "dtype": "int64"}, "no input has the free length 'm'"),
    ],
)
def test_malformed_file_says_where_and_why(content, position, change, message, tmp_path):
    (content if position is None else content["nodes"][position]).update(change)
    (path := tmp_path / "graph.json").write_text(json.dumps(content))
    with pytest.raises(fg.InputError, match=rf"graph\.json.*{re.escape(message)}"):
        fg.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_that_another_tool_saved_again(content, encoding, tmp_path):
    (path := tmp_path / "graph.json").write_text(json.dumps(content, indent=4, sort_keys=True), encoding=encoding)
    assert fg.load(path)(np.array([1.0, 3.0])) == 8


def test_graph_that_would_not_load_leaves_the_old_file(tmp_path):
    (path := tmp_path / "graph.json").write_text("old")
    with pytest.raises(fg.InputError, match=r"would not load again.*too large"):
        fg.save(fg.Graph.of(fg.placeholder((2**20, 2**20))), path)
    assert path.read_text() == "old"


def test_length_without_its_placeholder_is_refused():
    x = fg.placeholder((None,), name="x")
    with pytest.raises(fg.InputError, match="List it in `inputs`"):
        fg.Graph.of(np.ones_like(x))
    assert fg.Graph.of(np.ones_like(x), [x])(np.zeros(2)).tolist() == [1, 1]
