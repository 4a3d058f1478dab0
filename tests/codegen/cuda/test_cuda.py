"""The CUDA back end against the LLVM one."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import INPUTS, THETA, compiled, random_inputs, random_nodes
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph import pdf
from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.cli.app import app
from fitgraph.codegen.cuda.program import CudaProgram
from fitgraph.graph.node import Graph
from fitgraph.graph.rewrite import separate_data

CASES = runpy.run_path(str(Path(__file__).parents[2] / "model" / "test_conformance.py"))["CASES"]
QUICK = ("voigtian", "custom")
X, hf = fg.Observable("x", 5, 5.6), fg.histfactory
MODEL = pdf.Sum(
    [pdf.Gaussian(X, fg.Parameter("mu", 5.28, 5.2, 5.4), 0.02), pdf.Exponential(X, fg.Parameter("slope", -2))],
    yields=[fg.Parameter("nsig", 80, 0), fg.Parameter("nbkg", 120, 0)],
)


def assert_close(found, expected, tolerance, terms=0):
    """Relative to the largest element, or to the size of the `terms` of a sum in which they cancel."""
    size = np.max(abs(expected), initial=terms)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance * size, strict=True)


def assert_same_loss(loss, tolerance, at=None, terms=(0, 0, 0)):
    """The value, the gradient and the Hessian, each with its entry of `terms`."""
    at = np.array([parameter.start for parameter in loss.parameters]) if at is None else at
    found, expected = (each._objective().hessian(at) for each in (loss.to("cuda"), loss))
    for ours, theirs, size in zip(found, expected, terms, strict=True):
        assert_close(ours, theirs, tolerance, size)


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.exhaustive) for n in CASES])
def test_every_density(name, tolerance):
    model, given = CASES[name].model, CASES[name].given
    assert_same_loss(fg.NLL(model, model.sample(300, seed=1, given=given or None)), tolerance)


def test_a_workspace(tolerance):
    signal = hf.Sample("signal", [5, 9, 1], [hf.NormFactor("mu"), hf.NormSys("a", 0.9, 1.2), hf.Lumi()])
    first = hf.Sample(
        "first", [50, 30, 20], [hf.ShapeSys("s", [5, 4, 3]), hf.HistoSys("a", [45, 30, 22], [57, 31, 15])]
    )
    second = hf.Sample("second", [10, 20, 30], [hf.StatError("t", [1, 2, 2]), hf.NormSys("b", 0.8, 1.1)])
    lumi = hf.Setting("lumi", inits=[1], auxdata=[1], sigmas=[0.02], bounds=[[0.5, 1.5]])
    nll = fg.Workspace([hf.Channel("region", [62, 0, 57], [signal, first, second])], settings=[lumi]).nll()
    assert_same_loss(nll, tolerance, np.random.default_rng(1).uniform(0.8, 1.2, len(nll.names)))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(2, 30))])
def test_random_graphs(seed, tolerance):
    nodes = random_nodes(seed, steps=14, structural=0.5)
    outputs = [*nodes, *gradient_and_hessian(nodes[0], THETA)]
    graph, tables = separate_data(Graph(INPUTS, tuple(outputs)))
    program, reference = CudaProgram(graph, 1, "cuda:0"), compiled(outputs)
    for length in 0, 1, 37, 5003:
        theta, *data = random_inputs(seed, length)
        found = program.bind([*data, *(each.attr.array for each in tables)])(theta)
        for ours, expected in zip(found, reference(theta, *data), strict=True):
            assert_close(ours, expected, 10 * tolerance)


def test_a_fit_and_its_toys(tolerance):
    events = MODEL.sample(seed=1)
    results = [fg.toys(fg.NLL(MODEL, events, device=device), 20, seed=1) for device in ("cuda", "cpu")]
    for name in results[0].names:
        assert_close(results[0].values[name], results[1].values[name], 1000 * tolerance)
        assert_close(results[0].errors[name], results[1].errors[name], 1000 * tolerance)


def halvings(x, limit):
    count = 0
    while x > limit:
        x, count = x / 2, count + 1
    return np.sin(x) * count


def test_functions_with_loops_and_their_derivatives(tolerance):
    def total(x, scale):
        return halvings(scale, 0.1) * np.sum(np.cumsum(x) * np.max(x)), x > 2

    function, x = fg.function(device="cuda")(total), np.array([1.0, 4.0, 2.5])
    assert_close(function(x, 3.0)[0], total(x, 3.0)[0], tolerance)
    assert function(x, 3.0)[1].tolist() == [False, True, True]
    assert_close(fg.grad(fg.function(halvings, device="cuda"))(3.0, 0.1), fg.grad(halvings)(3.0, 0.1), tolerance)
    model = pdf.Custom(X, lambda x, a: 9 + halvings(a * x, 1.0), a=fg.Parameter("a", 2.5))
    # Each event is halved four times. The shape is so flat that its normalisation all but cancels the events' terms.
    events = np.linspace(5, 5.6, 50)
    rate = events / 16
    shape = 9 + 4 * np.sin(2.5 * rate)
    slope, curvature = 4 * rate * np.cos(2.5 * rate) / shape, (9 - shape) * rate**2 / shape
    terms = [np.sum(abs(each)) for each in (np.log(shape), slope, curvature - slope**2)]
    assert_same_loss(fg.NLL(model, events), tolerance, terms=terms)


def test_only_parameters_and_sums_cross_the_bus(stand_in):
    nll = fg.NLL(MODEL, MODEL.sample(20_000, seed=1), device="cuda:1")
    first = nll.hessian()
    assert sum(stand_in.traffic) > 160_000
    stand_in.traffic.clear()
    assert (nll.hessian() == first).all()
    assert sum(stand_in.traffic) < 3000
    assert "__global__" in nll.source("cuda")
    assert_close(first, nll.to("cpu").hessian(), 1e-12)


def test_errors_name_their_cause(stand_in, monkeypatch):
    events, mu = np.array([5.3]), fg.Parameter("mu", 1)
    with pytest.raises(fg.FitgraphError, match="calls back into Python"):
        fg.Loss(lambda mu: fg.py_function(np.cos, mu), [mu], device="cuda")()
    with pytest.raises(fg.FitgraphError, match="CUDA sees 2 GPUs"):
        fg.NLL(MODEL, events, device="cuda:2")
    with pytest.raises(fg.InputError, match="no device 'gpu'"):
        fg.NLL(MODEL, events, device="gpu")
    with pytest.raises(fg.InputError, match="One loss uses one GPU"):
        fg.NLL(MODEL, events, device="cuda") + fg.NLL(MODEL, events, device="cuda:1")
    with pytest.raises(IndexError):
        fg.function(lambda x, i: x[i], device="cuda")(np.ones(3), np.array([0, 7]))

    def failing(error):
        def fail(*args):
            raise error

        return fail

    monkeypatch.setattr(stand_in, "empty", failing(stand_in.OutOfMemoryError("8 bytes")))
    with pytest.raises(fg.FitgraphError, match="out of memory"):
        fg.Loss(lambda mu: mu * mu, [mu], device="cuda")()
    monkeypatch.setattr(stand_in.RawModule, "compile", failing(RuntimeError("libnvrtc.so.13 is missing")))
    with pytest.raises(fg.FitgraphError, match=r"needs NVRTC.*libnvrtc"):
        fg.Loss(lambda mu: np.cos(mu), [mu], device="cuda")()
    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", failing(stand_in.CUDARuntimeError("no driver")))
    with pytest.raises(fg.FitgraphError, match=r"needs an NVIDIA GPU.*no driver"):
        fg.NLL(MODEL, events, device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(fg.FitgraphError, match="needs CuPy"):
        fg.NLL(MODEL, events, device="cuda")


def test_the_command_takes_a_device(stand_in, tmp_path):
    np.save(tmp_path / "events.npy", MODEL.sample(seed=1))
    arguments = ["fit", str(tmp_path / "events.npy"), "--range", "5", "5.6", "--model", "exponential", "--json"]
    found, expected = (json.loads(CliRunner().invoke(app, [*arguments, "--device", d]).stdout) for d in ("cuda", "cpu"))
    assert stand_in.sources
    assert found["values"] == pytest.approx(expected["values"], rel=1e-9)
