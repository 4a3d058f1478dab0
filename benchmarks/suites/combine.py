"""Combine's jobs as whole processes, against the times that were recorded with them."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import uproot

from benchmarks.bench import Bench
from benchmarks.binned.files import DATA
from benchmarks.card_cases import PROCESSES
from benchmarks.report import Table, at_least, duration

FOLDER = DATA.parent / "combine"
HIGHER_TARGET = ("dimuon-limit", "dimuon-envelope-fit", "template-toy-limit")
# What these imports took on the machine that Combine ran on.
IMPORTS, IMPORT_SECONDS = "import numpy, scipy.linalg, llvmlite.binding", 0.3


def _timed(words: list[str], folder: str) -> float:
    start = perf_counter()
    variables = os.environ | {"FITGRAPH_CACHE_DIR": f"{folder}/cache"}
    subprocess.run([sys.executable, *words], cwd=folder, env=variables, capture_output=True, check=True)
    return perf_counter() - start


def run(bench: Bench) -> Table:
    table = Table(
        "combine: whole processes, with an empty cache", ["Job", "Combine", "fitgraph", "Ratio", "Off by", "Target"]
    )
    if not FOLDER.is_dir():
        table.notes.append(f"Not run: there are no cards at {FOLDER}. Set FITGRAPH_TEST_DATA.")
        return table
    scale = min(_timed(["-c", IMPORTS], str(bench.folder)) for _ in range(5)) / IMPORT_SECONDS
    table.notes.append(
        f"Combine's times are recorded ones, with text2workspace, times {scale:.2f} for this machine's speed."
    )
    for name, job in json.loads((FOLDER / "jobs.json").read_text()).items():
        folder = tempfile.mkdtemp(dir=bench.folder)
        Path(folder, "data").symlink_to(FOLDER / "repository" / "data")
        flags = shlex.split(f"-m {job.get('mass', 125)} {job['flags']} {job.get('model', '')}")
        seconds = _timed(["-m", "fitgraph", "combine", str(FOLDER / "repository" / job["card"]), *flags], folder)
        found, theirs = (
            uproot.open(next(Path(folder).glob("higgsCombine*")))["limit"],
            scale * sum(job["seconds"].values()),
        )
        wanted = {key: each for key, each in job["limit_tree"].items() if key != "limitErr"}
        off = max(
            (abs(found[key].array(library="np") - each) / np.maximum(np.abs(each), 1)).max()
            for key, each in wanted.items()
        )
        verdict = at_least(theirs / seconds, 8 if name in HIGHER_TARGET else 4)
        table.add(name, duration(theirs), duration(seconds), f"{theirs / seconds:.1f}", f"{off:.4f}", verdict)
    return table


def run_loading(bench: Bench) -> Table:
    systematics, folder = bench.scaled(100), tempfile.mkdtemp(dir=bench.folder)
    table = Table(f"card-loading: a card with {2 * PROCESSES * systematics:,} varied templates", ["Job", "Time"])
    bench.measure("fitgraph", "card_cases:write", folder=folder, systematics=systematics)
    ours, peer = (
        bench.measure("fitgraph", f"card_cases:time_{tool}", folder=folder) for tool in ("fitgraph", "uproot")
    )
    table.add("fg.load", duration(ours["seconds"]))
    table.add("uproot, reading the histograms alone", duration(peer["seconds"]))
    ratio = peer["seconds"] / ours["seconds"]
    table.notes.append(f"{ratio:.1f}× as fast; {at_least(ratio, 5)}")
    table.failures += ["the yields differ"] * (not np.isclose(ours["total"], peer["total"], rtol=1e-12))
    return table
