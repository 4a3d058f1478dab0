"""New processes, beside one that only imports the libraries that fitgraph cannot do without."""

import os
import subprocess
import sys

from benchmarks.bench import Bench
from benchmarks.binned.files import DATA
from benchmarks.report import Table, at_most, duration
from benchmarks.timing import best_time

BASE, FOR_A_FIT = "import numpy, scipy.linalg, llvmlite.binding", "from fitgraph import NLL, fit, pdf; pdf.Gaussian"
CARD = DATA.parent / "combine" / "repository" / "data" / "ci" / "htt_multiple_regions.txt"


def _seconds(bench: Bench, *words: str, repeats: int = 8) -> float:
    # With byte code, as an installed package has.
    variables = os.environ | {"PYTHONPYCACHEPREFIX": str(bench.folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    variables["FITGRAPH_CACHE_DIR"] = str(bench.folder / "second-run")
    command = [sys.executable, *words]
    return best_time(lambda: subprocess.run(command, env=variables, check=True, capture_output=True), repeats, 20)[0]


def _beside_base(bench: Bench, title: str, label: str, words: list[str], target: float) -> Table:
    table, base = Table(title, ["Process", "Time", "Ratio", "Target"]), _seconds(bench, "-c", BASE)
    ratio = _seconds(bench, *words) / base
    table.add(BASE, duration(base))
    table.add(label, duration(ratio * base), f"{ratio:.2f}×", at_most(ratio, target))
    return table


def run(bench: Bench) -> Table:
    return _beside_base(bench, "imports: what a fit needs", FOR_A_FIT, ["-c", FOR_A_FIT], 1.2)


def run_second(bench: Bench) -> Table:
    title = "second-run: a limit on a datacard, with its kernel in the cache"
    if not CARD.exists():
        return Table(title, [], notes=[f"Not run: there is no {CARD}. Set FITGRAPH_TEST_DATA."])
    return _beside_base(
        bench, title, f"fitgraph limit {CARD.name}", ["-m", "fitgraph", "limit", str(CARD), "--mass", "125"], 2
    )
