"""A quick run of each target in fuzzing.py, and the faults that longer runs have found."""

import json
import math
from pathlib import Path

import fuzzing
import numpy as np
import pytest
from formats.test_onnx import X, model_of
from workspace_specs import two_bins

import fitgraph as fg

CASES = {"formula": 80, "workspace": 60, "patch": 60, "xml": 60, "datacard": 400, "hs3": 150, "events": 150}
CASES |= {"graph": 100, "result": 200, "network": 25, "roofit": 40}


@pytest.mark.parametrize(("name", "count"), CASES.items())
def test_only_our_own_errors_come_out(name, count):
    assert 0 < sum(fuzzing.is_accepted(name, seed) for seed in range(count)) < count


def test_half_of_a_surrogate_pair():
    with pytest.raises(fg.InputError, match="not valid Unicode"):
        fg.load(json.loads(json.dumps(two_bins()).replace("normfactor", r"\ud800")))
    saved = json.loads((Path(__file__).parent / "formats" / "version_1" / "result.json").read_text())
    with pytest.raises(fg.InputError, match="not a valid result"):
        fg.load(saved | {"notes": ["\ud800"]})


@pytest.mark.parametrize(("nominal", "error"), [(1e170, 3.0), (50.0, 1e170), (1e-170, 3.0)])
def test_an_error_out_of_all_proportion_to_its_yield(nominal, error):
    spec = two_bins()
    sample = spec["channels"][0]["samples"][1]
    sample["data"][0], sample["modifiers"][0]["data"][0] = nominal, error
    with pytest.raises(fg.InputError, match=r"'stat\[0\]' are too large"):
        fg.load(spec).nll()


def graph_of(*records):
    nodes = [dict(zip(("op", "args", "shape", "dtype", "attr"), record, strict=False)) for record in records]
    inputs = [number for number, node in enumerate(nodes) if node["op"] == "input"]
    content = {"nodes": nodes, "inputs": inputs, "outputs": [len(nodes) - 1]}
    return fg.load({"format": "fitgraph.graph", "version": 1} | content)


@pytest.mark.parametrize("dtype", ["float64", "int64", "bool"])
def test_a_cast_to_the_same_type(dtype):
    graph = graph_of(("input", [], [2], dtype), (f"to_{dtype}", [0], [2], dtype))
    assert graph(np.ones(2, dtype)).tolist() == [1, 1]


def test_an_index_out_of_range_as_a_graph_runs():
    graph = graph_of(("input", [], [2], "float64"), ("input", [], [1], "int64"), ("gather", [0, 1], [1], "float64", -1))
    with pytest.raises(fg.FitgraphError, match="out of range"):
        graph(np.ones(2), np.array([2]))


@pytest.mark.parametrize("axes", [math.inf, 2**62])
def test_an_axis_that_overflows(axes):
    with pytest.raises(fg.InputError, match="node 0"):
        fg.from_onnx(model_of([("ReduceSum", ["x", np.array([axes])])]))(X)


def test_constants_that_broadcast_beyond_any_memory():
    steps = [("ConstantOfShape", [np.array(shape)]) for shape in ([2**24, 1], [1, 2**24])]
    with pytest.raises(fg.InputError, match="node 2"):
        fg.from_onnx(model_of([*steps, ("Add", [0, 1])]))(X)


@pytest.mark.parametrize("operator", ["Erf", "Abs", "Where"])
def test_an_operator_with_the_wrong_number_of_inputs(operator):
    with pytest.raises(fg.InputError, match="node 0"):
        fg.from_onnx(model_of([(operator, ["x", "x"])]))(X)


def test_an_output_with_no_name():
    model = model_of([("Relu", ["x"])])
    model.graph.output[0].name = ""
    with pytest.raises(fg.InputError, match="computes its output ''"):
        fg.from_onnx(model)
