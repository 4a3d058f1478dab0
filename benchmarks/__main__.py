"""The command behind `make bench`."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import chart
from benchmarks.bench import Bench
from benchmarks.environments import PEERS
from benchmarks.report import describe_hardware
from benchmarks.suites import (
    analyses,
    clusters,
    combine,
    custom,
    dense,
    fits,
    flavour,
    gradients,
    imports,
    large,
    parsers,
    passes,
    scaling,
    science,
    searches,
    systems,
    toys,
    workspaces,
)

SUITES = {
    "formula": partial(fits.run, workload="formula"),
    "mass": partial(fits.run, workload="mass"),
    "peak": partial(fits.run, workload="peak"),
    **{name: partial(workspaces.run, name=name) for name in workspaces.TASKS},
    "toys": toys.run,
    "toys-sbottom": toys.run_sbottom,
    "combine": combine.run,
    "root-file": workspaces.run_root,
    "root-reading": workspaces.run_reading,
    "toys-card": searches.run_cards,
    "toy-limit": searches.run_limit,
    "posterior": searches.run_posterior,
    **{name: partial(analyses.run, workload=name) for name in analyses.TITLES},
    "neural": analyses.run_neural,
    **{name: partial(flavour.run, workload=name) for name in flavour.TITLES},
    "fit-15000": partial(large.run, bins=20),
    "fit-100000": partial(large.run, bins=180),
    **{name: partial(dense.run, name=name) for name in dense.SIZES},
    "large-toys": toys.run_large,
    "split": passes.run_split,
    "second-run": imports.run_second,
    "card-loading": combine.run_loading,
    "gpu": fits.run_on_gpu,
    "gradients": gradients.run,
    "scaling": scaling.run,
    "passes": passes.run,
    "imports": imports.run,
    "parsers": parsers.run,
    "custom": custom.run,
    "science": science.run,
    "systems": systems.run,
    "workers": clusters.run_workers,
    "huge": clusters.run_huge,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time fitgraph beside its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all but gpu)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all; none if left empty")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply every sample size, for a quick trial")
    parser.add_argument("--runs", type=int, default=1, help="how often to run the suites")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the speed-ups of the main suites")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    if not arguments.scale > 0:
        parser.error("--scale must be positive")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(describe_hardware())
    if arguments.scale != 1:
        print(f"Samples are scaled by {arguments.scale:g}; the targets are set for the full size.")
    failed, speedups = False, []
    with tempfile.TemporaryDirectory(prefix="fitgraph-bench-") as folder:
        bench = Bench(Path(folder), arguments.peers, arguments.scale)
        for name in arguments.runs * (arguments.suites or [name for name in SUITES if name != "gpu"]):
            table = SUITES[name](bench)
            print(f"\n{table}", flush=True)
            failed |= bool(table.failures)
            speedups += table.speedups
    if arguments.chart:
        chart.draw(speedups, arguments.chart)
    print()
    for environment in bench.environments_used:
        print(f"- {environment.versions()}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
