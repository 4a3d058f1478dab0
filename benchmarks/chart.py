"""The chart of the performance page: each job's speed-up, cold and warm."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.report import Speedup

TITLES = {
    "formula": "Own formula, 100,000 events",
    "peak": "Gaussian peak, 1 million events",
    "mass": "Crystal Ball, 1 million events",
    "cls-sbottom": "CLs, 64 parameters",
    "ranking": "Ranking, 64 parameters",
    "fit-327": "Fit, 327 parameters",
    "dense": "3,000 bins, 1,000 systematics",
}
SERIES = {"cold": ("First run, with compilation", "#d55e00", "s"), "warm": ("Each later run", "#0072b2", "o")}


def draw(speedups: Sequence[Speedup], path: Path) -> None:
    """A job that was run several times gets its medians."""
    from matplotlib.figure import Figure

    runs = filter(None, ([each for each in speedups if each.job == job] for job in TITLES))
    rows = [own[0]._replace(cold=median(s.cold for s in own), warm=median(s.warm for s in own)) for own in runs]
    figure = Figure((7.5, 1.3 + 0.45 * len(rows)), layout="constrained")
    ax = figure.subplots()
    ax.hlines(range(len(rows)), [row.cold for row in rows], [row.warm for row in rows], color="0.8", zorder=1)
    for phase, (label, colour, marker) in SERIES.items():
        ax.plot([getattr(row, phase) for row in rows], range(len(rows)), marker, color=colour, label=label)
        for place, row in enumerate(rows):
            value = getattr(row, phase)
            side = -1 if value == min(row.cold, row.warm) else 1
            text, alignment = f"{value:.{0 if value >= 10 else 1}f}", "right" if side < 0 else "left"
            ax.annotate(text, (value, place), (7 * side, 0), textcoords="offset points", ha=alignment, va="center")
    ax.axvline(1, color="0.4", linewidth=0.8, linestyle=":", zorder=0)
    ax.set(xscale="log", xlim=(0.3, 250), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel("Times as fast as the fastest peer that gives the same answer")
    ax.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    ax.set_yticks(range(len(rows)), [f"{TITLES[row.job]}\nagainst {row.peer}" for row in rows], fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=130)
