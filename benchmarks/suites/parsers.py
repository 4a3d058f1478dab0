"""Time and peak memory of each reader with ten times the input, along each axis on which an input can grow."""

from benchmarks.bench import Bench, NoResult
from benchmarks.report import Table, at_most, duration

# Above 10, since the larger input leaves the processor's caches, and tables grow by doubling. A square would give 100.
TARGET = 15


def run(bench: Bench) -> Table:
    header = ["Reader: what grows", "n", "Time at 10n", "Ratio", "Memory at 10n", "Ratio", "Target"]
    table = Table("parsers: from n to 10n", header)
    for case in bench.measure("fitgraph", "parser_cases:names"):
        try:
            small, large = bench.measure("fitgraph", "parser_cases:measure", case=case, scale=bench.scale)
        except NoResult as reason:
            table.failures.append(f"{case} {reason}")
            continue
        time, memory = (large[key] / small[key] for key in ("seconds", "bytes"))
        figures = duration(large["seconds"]), f"{time:.1f}×", f"{large['bytes'] / 1e6:.1f} MB", f"{memory:.1f}×"
        table.add(case, f"{small['size']:,}", *figures, at_most(max(time, memory), TARGET))
    return table
