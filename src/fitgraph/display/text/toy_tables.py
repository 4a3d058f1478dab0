"""A toy study in a few numbers for each parameter."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.display.text.columns import aligned, printable

if TYPE_CHECKING:
    from fitgraph.inference.toys.study import ToyStudy

_MAX_PROBLEMS = 3


class PullSummary(NamedTuple):
    """The errors are those of a normal sample."""

    mean: float
    mean_error: float
    width: float
    width_error: float

    @classmethod
    def of(cls, pulls: Floats) -> PullSummary:
        if (count := len(pulls)) < 2:
            return cls(float(pulls[0]) if count else math.nan, math.nan, math.nan, math.nan)
        width = float(pulls.std(ddof=1))
        return cls(float(pulls.mean()), width / math.sqrt(count), width, width / math.sqrt(2 * (count - 1)))

    def texts(self) -> tuple[str, str]:
        return f"{self.mean:+z.3f} ± {self.mean_error:.3f}", f"{self.width:.3f} ± {self.width_error:.3f}"


def valid_pulls(study: ToyStudy) -> dict[str, Floats]:
    """For each free parameter that has a true value."""
    pulls, known = study.pulls, study.coverage()
    return {name: each[study.valid & np.isfinite(each)] for name, each in pulls.items() if name in known}


def toy_heading(study: ToyStudy) -> str:
    return f"{len(study):,} toy{'s' * (len(study) != 1)} from seed {study.seed}, {study.failed:,} failed"


def toy_table(study: ToyStudy) -> str:
    rows, coverage = [["parameter", "truth", "pull mean", "pull width", "within 1σ", ""]], study.coverage()
    for name, pulls in valid_pulls(study).items():
        numbers = f"{study.truth[name]:.5g}", *PullSummary.of(pulls).texts(), f"{coverage[name]:.1%}"
        rows.append([name, *numbers, "blind" * (name in study.blind)])
    blocks = [toy_heading(study), aligned(rows, "<>>>><")]
    if study.failed:
        lines = ["Failed toys are left out of the pulls, and count as not within 1σ."]
        for position in sorted(study.problems)[:_MAX_PROBLEMS]:
            lines.append(f"Toy {study.first + position:,}: {printable(study.problems[position][0])}")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
