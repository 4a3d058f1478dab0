"""A fit with errors of a made-up combination of very many parameters, which no peer is asked for."""

from benchmarks.bench import Bench
from benchmarks.report import Table, at_most, duration


def run(bench: Bench, bins: int) -> Table:
    found = bench.measure("fitgraph", "binned.with_fitgraph:fit_combination", channels=bench.scaled(530), bins=bins)
    table = Table(f"A fit with errors of {found['parameters']:,} parameters", ["Quantity", "Measured", "Target"])
    seconds, gigabytes = found["building"] + found["fitting"], found["peak_bytes"] / 1e9
    table.add("Building the model", duration(found["building"]))
    table.add("The fit, cold", duration(found["fitting"]))
    table.add("Both", duration(seconds), at_most(seconds, 135, " s"))
    table.add("Peak memory", f"{gigabytes:.2f} GB", at_most(gigabytes, 6, " GB"))
    if not found["valid"]:
        table.failures.append("the fit is not valid")
    return table
