"""A fit with errors in which every systematic moves every bin, beside rabbit."""

from benchmarks.agreement import Tolerance, differences
from benchmarks.bench import Bench, NoResult
from benchmarks.report import Speedup, Table, at_least, at_most, duration

# Bins, systematics, the least speed-ups cold and warm, and the most memory in GB.
SIZES = {"dense": (3000, 1000, 3, 5, 0.7), "dense-large": (10_000, 4000, 1, 1, 6)}


def run(bench: Bench, name: str) -> Table:
    *sizes, least_cold, least_warm, most_memory = SIZES[name]
    bins, systematics = map(bench.scaled, sizes)
    table, fits = Table(f"{name}: {bins:,} bins, {systematics:,} systematics", ["Tool", "Cold", "Warm", "Memory"]), {}
    for tool in ["fitgraph", *{"rabbit"}.intersection(bench.peers)]:
        try:
            fits[tool] = fit = bench.measure(tool, f"dense.with_{tool}:time_fit", bins=bins, systematics=systematics)
            table.add(tool, duration(fit["cold"]), duration(fit["warm"]), f"{fit['peak_bytes'] / 1e9:.2f} GB")
        except NoResult as reason:
            (table.failures if tool == "fitgraph" else table.notes).append(f"{tool} {reason}")
    if ours := fits.get("fitgraph"):
        table.notes.append(f"memory: {at_most(ours['peak_bytes'] / 1e9, most_memory, ' GB')}")
        table.failures += ["the fit is not valid"] * (not ours["valid"])
    if ours and (peer := fits.get("rabbit")):
        table.notes.append(
            "rabbit's signal strength differs by {:.3f} σ, its error by {:.2%}".format(*differences(peer, ours))
        )
        if not Tolerance().agree(peer, ours):
            table.failures.append("rabbit does not confirm fitgraph's answer")
            return table
        cold, warm = (peer[phase] / ours[phase] for phase in ("cold", "warm"))
        table.notes.append(f"cold: {cold:.1f}×; {at_least(cold, least_cold)}")
        table.notes.append(f"warm: {warm:.1f}×; {at_least(warm, least_warm)}")
        table.speedups.append(Speedup(name, "rabbit", cold, warm))
    return table
