"""Toy studies: drawing, fitting and errors. Each tool has its own random numbers, so their spreads are compared."""

import numpy as np

from benchmarks.bench import Bench, NoResult
from benchmarks.binned.files import DATA
from benchmarks.report import Table, at_least, at_most, duration

LABELS = {"fitgraph": "fitgraph", "nextstat": "NextStat", "roofit": "RooFit", "pyhf": "pyhf + JAX"}
# In standard errors. Among a hundred comparisons, one of 3 is to be expected.
TOLERANCE = 4.5


def _off_by(study: dict, ours: dict) -> tuple[float, float]:
    """The largest difference of a parameter's mean, and of its width, in standard errors."""
    theirs = np.array([study["spreads"][name] for name in ours["spreads"]])
    own = np.array(list(ours["spreads"].values()))
    errors = np.hypot(theirs[:, 1], own[:, 1]) / np.sqrt(ours["toys"]) + 1e-12
    return float(np.max(abs(theirs - own)[:, 0] / errors)), float(np.max(abs(theirs - own)[:, 1] / errors) * 2**0.5)


def _compare(bench: Bench, table: Table, count: int, path: str | None, targets: dict[str, float]) -> None:
    studies = {}
    for tool in ["fitgraph", *(tool for tool in targets if tool in bench.peers)]:
        try:
            studies[tool] = bench.measure(tool, f"toys.with_{tool}:time_toys", count=count, path=path, limit=300)
        except NoResult as reason:
            (table.failures if tool == "fitgraph" else table.notes).append(f"{LABELS[tool]} {reason}")
    if (ours := studies.pop("fitgraph", None)) is None:
        return
    table.add("fitgraph", duration(ours["cold"]), duration(ours["warm"]), f"{ours['valid']:,}")
    offsets = {tool: _off_by(study, ours) for tool, study in studies.items()}
    for tool, study in studies.items():
        times = duration(study["cold"]), duration(study["warm"])
        table.add(LABELS[tool], *times, f"{study['valid']:,}", *(f"{each:.1f}" for each in offsets[tool]))
        if max(offsets[tool]) > TOLERANCE:
            table.notes.append(f"{LABELS[tool]} differs: not counted")
            continue
        cold, warm = (study[phase] / ours[phase] for phase in ("cold", "warm"))
        table.notes.append(f"{LABELS[tool]}: cold {cold:.1f}×, warm {warm:.1f}×; {at_least(warm, targets[tool])}")
    if studies and min(map(max, offsets.values())) > TOLERANCE:
        table.failures.append("no peer's toys are distributed like fitgraph's")


def _table(title: str) -> Table:
    return Table(title, ["Tool", "Cold", "Warm", "Valid", "Means off by", "Widths off by"])


def run(bench: Bench) -> Table:
    count = max(bench.scaled(1000), 50)
    table = _table(f"toys: {count:,} toys of about 2,000 events, Gaussian plus exponential")
    _compare(bench, table, count, None, {"nextstat": 5, "roofit": 40})
    few, many = (bench.measure("fitgraph", "toys.with_fitgraph:measure_memory", count=n) for n in (count, 100 * count))
    net = [(each["peak_bytes"] - each["result_bytes"]) / 1e6 for each in (few, many)]
    table.notes.append(
        f"Peak memory, results aside: {net[0]:.0f} MB, and {net[1]:.0f} MB for {100 * count:,} toys "
        f"({many['failed']} failed); {at_most(net[1] / net[0], 1.1)}"
    )
    return table


def run_sbottom(bench: Bench) -> Table:
    count = max(bench.scaled(200), 50)
    table = _table(f"toys-sbottom: {count:,} toys of sbottom A at its initial values")
    if not DATA.is_dir():
        table.notes.append(f"Not run: there are no workspaces at {DATA}. Set FITGRAPH_TEST_DATA.")
        return table
    path = str(bench.folder / "toys-sbottom.json")
    bench.measure("fitgraph", "binned.files:write_json", workspace="sbottom", poi=None, path=path)
    _compare(bench, table, count, path, {"nextstat": 20, "pyhf": 20})
    return table


def run_large(bench: Bench) -> Table:
    table = Table("large-toys: 100 toys of a Gaussian plus an exponential", ["Events in each", "Cold", "Warm"])
    for events in map(bench.scaled, (1000, 10_000, 100_000)):
        study = bench.measure("fitgraph", "toys.with_fitgraph:time_large_toys", events=events)
        table.add(f"{events:,}", duration(study["cold"]), duration(study["warm"]))
        table.failures += [f"toys of {events:,} events are not valid"] * (study["valid"] < 100)
    table.notes.append("This is MoreFit's benchmark. MoreFit is not packaged, so it is not run.")
    return table
