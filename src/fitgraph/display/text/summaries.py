"""Tests, limits, scans and rankings as plain text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fitgraph.display.text.columns import aligned, printable
from fitgraph.display.text.rounding import rounded

if TYPE_CHECKING:
    from fitgraph.inference.bayes.posterior import Posterior
    from fitgraph.inference.diagnostics.fit_fractions import FitFractions
    from fitgraph.inference.diagnostics.impacts import Ranking
    from fitgraph.inference.diagnostics.scans import Scan
    from fitgraph.inference.diagnostics.verification import Verdict
    from fitgraph.inference.fit.result import Result
    from fitgraph.inference.hypothesis.exclusion import Exclusion


def band(observed: float, expected: Sequence[float]) -> dict[str, float]:
    return dict(zip(("observed", "-2σ", "-1σ", "expected", "+1σ", "+2σ"), (observed, *expected), strict=True))


def numbers(heading: str, row: Mapping[str, float], errors: Sequence[float] = ()) -> str:
    rows = [list(row), [f"{value:.4g}" for value in row.values()], [f"±{error:.2g}" for error in errors]]
    return f"{printable(heading)}\n\n" + aligned(rows if errors else rows[:2], ">" * len(row))


def minos_table(result: Result, intervals: Mapping[str, tuple[float, float]]) -> str:
    rows = [["Minos", "value", "lower", "upper"]]
    for name, (down, up) in intervals.items():
        rows.append([name, rounded(result.values[name], result.errors[name])[0], f"{down:+z.3g}", f"{up:+z.3g}"])
    return aligned(rows, "<>>>")


def fraction_table(fractions: FitFractions) -> str:
    def row(name: str, value: float, error: float) -> list[str]:
        # What is 0 or 1 by symmetry has an error of mere rounding.
        return [name, *((f"{100 * value:z.2f}", "0") if error < 1e-8 else rounded(100 * value, 100 * error))]

    entries = [(name, fractions.values[name], fractions.errors[name]) for name in fractions.names]
    rows = [["Fit fraction", "%", "error"], *(row(name, *rest) for name, *rest in entries if isinstance(name, str))]
    rows.append(row("Sum", fractions.sum.value, fractions.sum.error))
    if pairs := [row(" × ".join(name), *rest) for name, *rest in entries if not isinstance(name, str)]:
        rows += [[""] * 3, ["Interference", "%", "error"], *pairs]
        rows.append(row("Total with interference", fractions.total.value, fractions.total.error))
    return aligned(rows, "<>>")


def check_table(verdict: Verdict) -> str:
    words = {True: "ok", False: "FAILED", None: "not made"}
    rows = [["Check", "of", "found", "expected", ""], *([*row[:4], words[row.passed]] for row in verdict.comparisons)]
    heading = "The checks pass" if verdict.valid else "The checks do NOT pass"
    return "\n".join(
        [heading, "", aligned(rows, "<<>><"), *(f"Problem: {printable(each)}" for each in verdict.problems)]
    )


def scan_table(scan: Scan) -> str:
    axes = scan.points if isinstance(scan.points, tuple) else [scan.points]
    points = zip(itertools.product(*axes), scan.twice_delta_nll.ravel(), strict=True)
    rows = [[*(f"{x:.5g}" for x in place), f"{rise:.4f}"] for place, rise in points]
    best = ", ".join(f"{printable(name)} = {scan.best[name]:.5g}" for name in scan.names)
    return f"Best fit: {best}\n\n" + aligned([[*scan.names, "2ΔNLL"], *rows], ">" * (len(axes) + 1))


def ranking_table(ranking: Ranking, top: int) -> str:
    value, error = rounded(ranking.result.values[ranking.poi], ranking.result.errors[ranking.poi])
    rows = [["parameter", "at -1σ", "at +1σ", "pull"]]
    for name in ranking.names[:top]:
        pull = "" if math.isnan(ranking.pulls[name]) else f"{ranking.pulls[name]:+z.2f}"
        rows.append([name, *(f"{shift:+.3g}" for shift in ranking.shifts[name]), pull])
    more = f"\nand {len(ranking.names) - top:,} more" if len(ranking.names) > top else ""
    return f"Impacts on {printable(ranking.poi)} = {value} ± {error}\n\n{aligned(rows, '<>>>')}{more}"


def posterior_table(posterior: Posterior) -> str:
    rows = [["parameter", "mean", "sd", "16%", "84%", "R-hat", "effective", ""]]
    for name, draws in posterior.draws.items():
        spread = float(draws.std())
        ends = [rounded(end, spread)[0] for end in posterior.interval(name, 0.68)]
        checks = f"{posterior.r_hat[name]:.3f}", f"{posterior.effective_draws[name]:,.0f}"
        rows.append([name, *rounded(float(draws.mean()), spread), *ends, *checks, "blind" * (name in posterior.blind)])
    heading = (
        f"{'Valid' if posterior.valid else 'INVALID'} posterior: {posterior.chains} chains of "
        f"{len(draws) // posterior.chains:,} draws from seed {posterior.seed}, {posterior.divergences:,} divergences"
    )
    return f"{heading}\n\n{aligned(rows, '<>>>>>><')}"


def exclusion_table(exclusion: Exclusion) -> str:
    rows, excluded = [["point", *exclusion.coordinates, *band(0, [0] * 5), ""]], set(exclusion.excluded)
    for row, name in enumerate(exclusion.names):
        place = (f"{each[row]:g}" for each in exclusion.coordinates.values())
        if math.isnan(exclusion.observed[row]):
            rows.append([name, *place, *[""] * 6, "INVALID"])
        else:
            cls = (f"{each:.3g}" for each in (exclusion.observed[row], *exclusion.expected[row]))
            rows.append([name, *place, *cls, "excluded" * (name in excluded)])
    count, level = len(exclusion.names), 100 * exclusion.level
    heading = f"CLs at {count:,} points, of which {len(excluded):,} are excluded at {level:g}% CL"
    return f"{heading}\n\n{aligned(rows, '<' + '>' * (len(rows[0]) - 2) + '<')}"
