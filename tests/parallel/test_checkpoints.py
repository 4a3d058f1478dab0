"""Campaigns that are stopped and resumed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cluster_models import COUNTS, assert_identical, counts, write_patchset
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli import batch
from fitgraph.cli.app import app
from fitgraph.parallel import checkpoints

FILE = Path("toys.checkpoint")
TRUTH = {"mu": 2.0}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toys(count, loss=COUNTS, **options):
    return fg.toys(loss, count, **{"seed": 1, "values": TRUTH} | options)


def numbers_kept():
    records = filter(None, map(checkpoints._parsed, FILE.read_bytes().splitlines()[1:]))
    return sorted(each["first"] + i for each in records for i in range(len(checkpoints.unpacked(each["fval"]))))


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.mark.parametrize("threads", [0, 2])
def test_an_interrupt_keeps_what_is_done(threads):
    def interrupt(done):
        raise KeyboardInterrupt

    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        toys(600, checkpoint=FILE, progress=interrupt, executor=pool if threads else None)
    assert 0 < len(numbers_kept()) < 600
    assert_identical(toys(600, seed=None, checkpoint=FILE), toys(600))
    assert numbers_kept() == list(range(600))


def test_a_study_can_grow_and_be_read_in_part():
    toys(30, first=20, checkpoint=FILE)
    toys(10, first=100, checkpoint=FILE)
    for first, count in (0, 70), (25, 10), (45, 60):
        assert_identical(toys(count, first=first, checkpoint=FILE), toys(count, first=first))
    assert numbers_kept() == list(range(110))


def test_failed_toys_are_kept_with_their_reasons():
    def make(generator):
        return COUNTS if generator.random() < 0.5 else COUNTS + fg.Loss(lambda a: a * a, [fg.Parameter("a", 1)])

    with pytest.warns(fg.FitgraphWarning, match="not valid"):
        assert_identical(*(toys(8, make, checkpoint=FILE) for _ in range(2)))
    assert numbers_kept() == list(range(8))


def test_a_write_that_was_cut_short_or_damaged_is_done_again():
    expected = toys(300, checkpoint=FILE)
    whole = FILE.read_bytes()
    header = whole.index(b"\n")
    damaged = whole[: header + 99] + b"?" + whole[header + 100 :]
    for content in *(whole[:end] for end in (0, header - 5, header, header + 1, header + 50, -1)), damaged:
        FILE.write_bytes(content)
        assert_identical(toys(300, checkpoint=FILE), expected)
        assert numbers_kept() == list(range(300))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"values": {"mu": 2.001}}, "true values"),
        ({"loss": counts((61, 59))}, "model or data"),
        ({"fixed": ["rate"]}, "fixed parameters"),
        ({"bounds": {"mu": (0, 50)}}, "bounds"),
    ],
)
def test_that_of_another_run_is_refused_and_left_alone(change, named):
    toys(3, checkpoint=FILE)
    before = FILE.read_bytes()
    with pytest.raises(fg.InputError, match=f"another run.*{named}"):
        toys(3, checkpoint=FILE, **change)
    assert FILE.read_bytes() == before


def test_other_files_are_refused_and_left_alone():
    newer = checkpoints._line({"format": checkpoints.FORMAT, "version": 2})
    for content, message in (b"notes", "not a checkpoint"), (b"\x80\x04K\x01.\n", "not a"), (newer, "version 2"):
        FILE.write_bytes(content)
        with pytest.raises(fg.InputError, match=message):
            toys(3, checkpoint=FILE)
        assert FILE.read_bytes() == content
    for path, message in (".", "ordinary file"), ("no/folder", "Cannot open"), (True, "path of a file"):
        with pytest.raises(fg.InputError, match=message):
            toys(3, checkpoint=path)


def test_version_1_is_still_read():
    shutil.copy(Path(__file__).with_name("version-1.checkpoint"), FILE)
    before, study = FILE.read_bytes(), toys(4, checkpoint=FILE)
    assert FILE.read_bytes() == before
    np.testing.assert_allclose(study.values["mu"], [2.57515, 2.61208, 2.07157, 2.00069], atol=1e-4)


def test_a_patchset_resumes(monkeypatch):
    write_patchset()
    command = f"cls background.json --patchset points.json --jobs 1 --toys 50 --checkpoint {FILE}"
    expected, asked, report = run(command).stdout, [], batch.Job.report
    FILE.write_bytes(FILE.read_bytes()[:-9])
    monkeypatch.setattr(batch.Job, "report", lambda job, name, patch: asked.append(name) or report(job, name, patch))
    assert (run(command).stdout, asked) == (expected, ["heavy"])
    for option, named in (
        ("--test-poi 2", "its options"),
        ("--fix scale=0", "its parameters"),
        ("--name light", "its kind"),
    ):
        assert named in run(f"{command} {option}").stderr
    write_patchset((56, 29))
    assert "its workspace" in run(command).stderr


def test_another_process_is_refused_while_the_file_is_open():
    script = f"from fitgraph.parallel.checkpoints import opened\nwith opened('{FILE}', {{}}): pass"

    def complaint():
        return subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).stderr

    with checkpoints.opened(FILE, {}):
        assert b"in use by another run" in complaint()
    assert not complaint()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("stop", "options"), [("SIGKILL", ""), ("SIGINT", "--jobs 2")])
def test_a_driver_that_is_stopped_resumes(stop, options):
    write_patchset()
    command = "toys background.json --patchset points.json --name light --seed 1 -n"
    arguments = [sys.executable, "-m", "fitgraph", *f"{command} 300000 --checkpoint {FILE} {options}".split()]
    # A shell ignores interrupts on behalf of a background job, which the child would inherit.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as driver:
        signal.signal(signal.SIGINT, before)
        try:
            while driver.poll() is None and not (FILE.exists() and FILE.read_bytes().count(b"\n") > 1):
                time.sleep(0.01)
            assert "in use" in run(f"{command} 5 --checkpoint {FILE}").stderr
        finally:
            os.killpg(driver.pid, getattr(signal, stop))
        said = driver.communicate(timeout=60)[1]
    assert "Traceback" not in said and ("resumes" in said) == (stop == "SIGINT")
    count = numbers_kept()[-1] + 50
    assert json.loads(run(f"{command} {count} --checkpoint {FILE}").stdout) == json.loads(
        run(f"{command} {count}").stdout
    )
    assert numbers_kept() == list(range(count))
