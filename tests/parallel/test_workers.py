"""Many fits, and partitioned ones, on threads, processes and one real Dask cluster."""

import json
import multiprocessing
import os
import pickle
import signal
import socket
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster_models import COUNTS, X, assert_identical, peak, write_patchset
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli import executors
from fitgraph.cli.app import app
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.likelihood.dask_partitions import Partitions
from fitgraph.parallel.executors import WorkerDiedError, Workers

MODEL = peak()
EVENTS = np.asarray(MODEL.sample(seed=1))
NLL = fg.NLL(MODEL, EVENTS)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("dask"))}
    # Even with no dashboard the scheduler serves HTTP, by default on one fixed port of every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, silence_logs=50, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            yield client


@pytest.fixture
def on_cluster(client):
    import dask

    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes", "client"])
def executor(request):
    return request.getfixturevalue(request.param)


def kill_a_worker(client):
    os.kill(next(iter(client.run(os.getpid).values())), getattr(signal, "SIGKILL", signal.SIGTERM))


def test_toys_are_the_same_to_the_bit(executor):
    assert_identical(fg.toys(NLL, 300, seed=1, executor=executor), fg.toys(NLL, 300, seed=1))

    def make(generator):
        return fg.NLL(MODEL, MODEL.sample(seed=generator))

    assert_identical(*(fg.toys(make, 5, seed=1, values={}, executor=each) for each in (executor, None)))


def test_local_code_with_a_branch_and_a_blind_parameter_runs_on_workers(on_cluster):
    def ramp(x, slope):
        if x > 5.3:
            return 1 + slope * (x - 5.3)
        return 1.0

    model = fg.pdf.Custom(X, ramp, slope=fg.blind(fg.Parameter("slope", 3, 0), "a phrase", 0.1))
    events = np.asarray(model.sample(500, seed=1))
    nll = fg.NLL(model, events)
    assert_identical(*(fg.toys(nll, 20, seed=1, executor=each) for each in (on_cluster, None)))
    assert_same_fit(fg.NLL(model, da.from_array(events, 300)) + COUNTS, nll + COUNTS)


def test_tests_from_toys_are_the_same_to_the_bit(executor):
    there, here = (fg.hypotest(COUNTS, "mu", toys=200, seed=2, executor=each) for each in (executor, None))
    assert (there.cls, there.expected) == (here.cls, here.expected)
    assert len({fg.significance(COUNTS, "mu", toys=200, seed=2, executor=each).z for each in (executor, None)}) == 1


def test_an_interval_is_the_same(threads):
    counting = fg.PoissonConstraint(fg.Parameter("mu", 1, 0) + 3, observed=3)
    there, here = (fg.feldman_cousins(counting, "mu", level=0.7, toys=40, seed=2, executor=e) for e in (threads, None))
    np.testing.assert_array_equal(there.p_values, here.p_values)


def test_scans_and_rankings_agree(executor):
    grid = ("mu", "rate"), (np.linspace(0, 3, 5), [-1, 0, 1])
    there, here = (fg.scan(COUNTS, *grid, executor=each).twice_delta_nll for each in (executor, None))
    np.testing.assert_allclose(there, here, atol=1e-6)
    assert fg.rank(COUNTS, "mu", executor=executor).impacts == pytest.approx(fg.rank(COUNTS, "mu").impacts, abs=1e-3)


def test_a_lower_minimum_that_a_worker_finds_counts(threads):
    wells = fg.Loss(lambda a, b: (a * a - 1) ** 2 + 0.3 * a + b * b, [fg.Parameter("a", 1), fg.Parameter("b", 0.5)])
    assert fg.scan(wells, "a", np.linspace(-1.5, 1.5, 13), executor=threads).best["a"] < 0


def test_a_worker_prepares_once_and_keeps_to_one_thread(executor):
    def prepare():
        mark = os.urandom(8)
        return lambda _: (mark, thread_limit(), {each["num_threads"] for each in blas()})

    def blas():
        return [each for each in threadpool_info() if each["user_api"] == "blas"]

    workers, before = Workers(executor, prepare), (thread_limit(), blas())
    found = [answer for _ in range(2) for _, answer in workers.map(range(8))]
    assert len({mark for mark, *_ in found}) <= workers.count
    assert all(limits == [1, {1}] for _, *limits in found)
    assert (thread_limit(), blas()) == before


def test_the_mode_and_errors_cross_over(executor):
    def prepare():
        from fitgraph.tracing import modes

        return lambda task: modes.current.autograd if task else fg.Parameter("a", 2, 0, 1)

    with fg.mode(autograd=False):
        workers = Workers(executor, prepare)
    assert list(workers.map([1])) == [(1, False)]
    with pytest.raises(fg.InputError, match="'a'"):
        list(workers.map([0]))


def test_what_cannot_be_used_is_refused(processes):
    with pytest.raises(fg.InputError, match="executor= takes"):
        fg.toys(NLL, 5, executor=4)
    lock = multiprocessing.get_context("spawn").Lock()._semlock
    with pytest.raises(fg.InputError, match="cannot be sent"):
        fg.toys(lambda _: lock and NLL, 5, values={}, executor=processes)


def test_a_broken_pool_is_reported():
    with ThreadPoolExecutor(1) as pool:
        pool._broken = "gone"
        with pytest.raises(WorkerDiedError):
            fg.toys(NLL, 5, executor=pool)


def test_patchsets_and_commands(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_patchset()

    def run(command):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    cluster, one = f"--scheduler {client.scheduler.address}", "--name light"
    files = "background.json --patchset points.json"
    for command in f"cls {files}", f"toys {files} {one} -n 50 --seed 1", f"cls {files} {one} --toys 50 --seed 1":
        assert run(f"{command} {cluster}") == run(f"{command} --jobs 1")
    for command, key in ("scan --points 5", "twice_delta_nll"), ("rank", "impacts"):
        there, here = (run(f"{command} {files} {one} {where}")[key] for where in (cluster, ""))
        assert there == pytest.approx(here, abs=1e-3)
    points = fg.load_patchset("points.json")
    found = points.map(lambda each: fg.hypotest(each.nll(), each.poi).cls, "background.json", executor=client)
    assert found == {name: point["CLs_obs"] for name, point in run(f"cls {files} --jobs 1").items()}


def test_an_unreachable_scheduler_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    write_patchset()
    with socket.socket() as closed:
        # Bound but not listening, so that nothing else can take the port.
        closed.bind(("127.0.0.1", 0))
        command = f"cls background.json --patchset points.json --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}"
        for extra, message in ("", "No Dask scheduler answered"), ("--jobs 2", "Keep one"):
            done = CliRunner().invoke(app, f"{command} {extra}".split())
            assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr


def assert_same_fit(there, here, **options):
    found, expected = fg.fit(there, **options), fg.fit(here, **options)
    assert found.valid and found.names == expected.names
    assert (found.events, found.events_outside) == (expected.events, expected.events_outside)
    assert found.fval == pytest.approx(expected.fval, rel=1e-11)
    assert found.values == pytest.approx(expected.values, rel=1e-6)
    assert found.errors == pytest.approx(expected.errors, rel=1e-5)
    return found, expected


def test_a_partitioned_fit_takes_one_round_trip_for_each_step(on_cluster, monkeypatch):
    nll, trips, each = fg.NLL(MODEL, da.from_array(EVENTS, 250)), [], Partitions.each
    assert len(on_cluster.who_has(on_cluster.futures_of(nll._partitions._parts))) == 3
    monkeypatch.setattr(Partitions, "each", lambda *arguments: trips.append(1) or each(*arguments))
    found, expected = assert_same_fit(nll, NLL)
    assert len(trips) == found.evaluations == expected.evaluations
    assert found.minos("nsig") == pytest.approx(expected.minos("nsig"), rel=1e-5)


def test_a_weighted_frame_with_a_range_and_a_constraint():
    # Sorted, so that whole partitions lie outside the range, and one has only negative weights.
    frame = pd.DataFrame({"x": np.sort(EVENTS), "w": np.random.default_rng(1).uniform(0.5, 1.5, len(EVENTS))})
    frame.loc[200:204, "w"] = -0.2
    options = {"weights": "w", "ranges": {"x": (5.1, 5.6)}}
    options["constraints"] = [fg.GaussianConstraint(fg.Parameter("mean", 5.28, 5.2, 5.4), 5.281, 0.002)]
    parts = dd.from_pandas(frame, 1).repartition(divisions=[0, 20, 200, 205, len(frame) - 1])
    there, here = fg.NLL(MODEL, parts, **options), fg.NLL(MODEL, frame, **options)
    for errors in "sandwich", "sumw2":
        assert_same_fit(there, here, errors=errors)


def test_partitions_need_no_cluster():
    there = fg.NLL(MODEL, {"x": da.from_array(EVENTS, 300)}, device="cpu")
    assert fg.fit(there, minimizer="scipy").fval == pytest.approx(fg.fit(NLL).fval, abs=1e-4)
    with pytest.warns(fg.FitgraphWarning, match="does not depend on 'mean'"):
        assert fg.hypotest(there, "nsig", 220).cls == pytest.approx(fg.hypotest(NLL, "nsig", 220).cls, rel=1e-4)


def test_what_partitions_cannot_do_is_refused():
    parts = da.from_array(EVENTS, 300)
    result = fg.fit(fg.NLL(MODEL, parts))
    for needs_events in result.plot, result.loss.source, lambda: fg.sweights(result), lambda: fg.toys(result.loss, 2):
        with pytest.raises(fg.InputError, match="stay on the workers"):
            needs_events()
    with pytest.raises(fg.InputError, match="cannot be pickled"):
        pickle.dumps(result.loss)
    for data, weights, message in [
        (da.from_array(np.append(EVENTS[:310], np.nan), 300), None, r"partition 1: .*NaN.* row 10"),
        (parts + 10, None, "empty"),
        (parts, -parts, "sum to"),
        (parts, parts[1:], "differ in length"),
        (parts, EVENTS, "must be Dask arrays"),
        (da.ones((4, 2)), None, "shape"),
        ({"y": parts}, None, "no column 'x'"),
    ]:
        with pytest.raises(fg.InputError, match=message):
            fg.NLL(MODEL, data, weights=weights)
    with pytest.raises(fg.InputError, match=r"negative .* of partition 0"):
        fg.pdf.Chebyshev(X, [fg.Parameter("c", 3)]).fit(parts)


def test_a_killed_worker_changes_nothing(on_cluster):
    partitioned, counts = fg.NLL(MODEL, da.from_array(EVENTS, 200)), []
    before = partitioned.hessian()

    def progress(done):
        if not counts:
            kill_a_worker(on_cluster)
        counts.append(done)

    assert_identical(
        fg.toys(NLL, 4000, seed=3, values={}, executor=on_cluster, progress=progress),
        fg.toys(NLL, 4000, seed=3, values={}),
    )
    assert counts == sorted(set(counts)) and counts[-1] == 4000
    assert_same_fit(partitioned, NLL)
    np.testing.assert_array_equal(partitioned.hessian(), before)
