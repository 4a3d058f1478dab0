"""A Dask cluster with no workers says that it is waiting, and goes on when one joins."""

import warnings

import dask.array
import numpy as np
import pytest
from cluster_models import assert_identical, write_patchset
from distributed import Client, LocalCluster

import fitgraph as fg

NLL = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=6)


@pytest.fixture
def client(tmp_path):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "local_directory": str(tmp_path)}
    # Even with no dashboard the scheduler serves HTTP, by default on one fixed port of every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, silence_logs=50, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            yield client


def waited_for(client, run):
    """What `run` returns, if it warns once. A worker joins half a second after the warning, or else much later."""
    said, loop = [], client.cluster.loop

    def join_after(seconds):
        loop.add_callback(loop.call_later, seconds, client.cluster.scale, 1)

    def show(message, category, *_):
        if category is fg.FitgraphWarning:
            said.append((str(message), len(client.nthreads())))
            join_after(0.5)

    join_after(30)
    with warnings.catch_warnings():
        warnings.simplefilter("always", fg.FitgraphWarning)
        warnings.showwarning = show
        found = run()
    ((message, workers),) = said
    assert "no workers" in message and "waiting" in message and workers == 0
    return found


def test_toys_wait_and_then_say_nothing_once_there_is_a_worker(client):
    study = waited_for(client, lambda: fg.toys(NLL, 20, seed=1, executor=client))
    assert_identical(study, fg.toys(NLL, 20, seed=1, executor=client))


def test_an_analysis_of_several_rounds_says_it_once(client):
    test = waited_for(client, lambda: fg.hypotest(NLL, "signal", 5, toys=100, seed=1, executor=client))
    assert test.cls == fg.hypotest(NLL, "signal", 5, toys=100, seed=1).cls


def test_a_scan_waits(client):
    scan = waited_for(client, lambda: fg.scan(NLL, "signal", [1, 3, 5], executor=client))
    assert np.allclose(scan.twice_delta_nll, fg.scan(NLL, "signal", [1, 3, 5]).twice_delta_nll)


def test_a_patchset_waits(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_patchset()
    patchset = fg.load_patchset("points.json")
    found = waited_for(client, lambda: patchset.map(lambda each: each.poi, "background.json", executor=client))
    assert found == {"light": "mu", "heavy": "mu"}


def test_partitioned_events_wait(client):
    x = fg.Observable("x", 0, 1)
    model, events = fg.pdf.Exponential(x, fg.Parameter("slope", -1)), np.linspace(0, 1, 50)
    with client.as_current(), dask.config.set(scheduler=client):
        nll = waited_for(client, lambda: fg.NLL(model, dask.array.from_array(events, 25)))
        assert nll([-1.0]) == pytest.approx(fg.NLL(model, events)([-1.0]))
