"""Fits in threads, after `fork` and under `spawn` give the serial results."""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph._cache import LRUCache
from fitgraph.likelihood import histfactory as hf


def ramp(x, k):
    if x < 1:
        return 1 + k * x
    return 1 + k


def unbinned():
    """Enough events for the kernel to start threads."""
    x = fg.Observable("x", -5, 5)
    model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0.1), fg.Parameter("sigma", 1.2, 0.1, 5))
    return fg.NLL(model, np.random.default_rng(0).normal(size=300_000).clip(-4, 4))


def traced():
    model = fg.pdf.Custom(fg.Observable("x", 0, 2), ramp, k=fg.Parameter("k", 0.5, 0, 10))
    return fg.NLL(model, model.sample(500, seed=1))


def workspace():
    """Enough parameters for the fit to limit the threads of BLAS."""
    signal = hf.Sample("signal", np.linspace(1, 9, 30), [hf.NormFactor("mu")])
    background = hf.Sample("background", np.full(30, 50.0), [hf.StatError("stat", np.full(30, 3.0))])
    return fg.Workspace([hf.Channel("search", np.arange(45, 75), [signal, background])], poi="mu").nll()


LOSSES = [unbinned, traced, workspace]


def fitted(make):
    result = fg.fit(make())
    assert result.valid
    return [result.fval, *result.values.values()], result.covariance.tolist()


def assert_same(found, expected):
    for (minimum, covariance), (serial_minimum, serial_covariance) in zip(found, expected, strict=True):
        assert minimum == serial_minimum
        # Its last bit depends on the number of threads that BLAS has, which another fit may be limiting.
        errors = np.sqrt(np.diag(serial_covariance))
        assert_allclose(np.subtract(covariance, serial_covariance) / np.outer(errors, errors), 0, atol=1e-13)


def in_processes(method):
    """The last loss is new to the children of a fork, so they run inherited kernels and compile their own."""
    for make in LOSSES[:-1] if method == "fork" else []:
        fitted(make)
    with ProcessPoolExecutor(2 if method == "fork" else 1, multiprocessing.get_context(method)) as pool:
        return list(pool.map(fitted, LOSSES))


@pytest.fixture(scope="module")
def serial():
    return [fitted(make) for make in LOSSES]


def test_threads_that_trace_compile_and_fit_at_once(serial, tmp_path, monkeypatch):
    monkeypatch.setenv("FITGRAPH_CACHE_DIR", str(tmp_path))
    LRUCache.clear_all()
    with ThreadPoolExecutor(6) as pool:
        assert_same(pool.map(fitted, LOSSES * 3), serial * 3)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes(method, serial, tmp_path):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {method}")
    if (method, sys.platform) == ("fork", "darwin"):
        pytest.skip("the system's own libraries do not survive a fork on macOS")
    # In a script, since pytest has threads of its own, and its modules cannot be imported by a child.
    environment = os.environ | ({"FITGRAPH_CACHE_DIR": str(tmp_path)} if method == "fork" else {})
    done = subprocess.run([sys.executable, __file__, method], capture_output=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    assert_same(json.loads(done.stdout), serial)


if __name__ == "__main__":
    print(json.dumps(in_processes(sys.argv[1])))
