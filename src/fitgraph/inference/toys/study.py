"""What a toy study returns."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats, Mask
from fitgraph.inference.fit.conditional_fits import check_level
from fitgraph.likelihood.loss import Loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ToyStudy:
    """Arrays with an entry for each toy, failed ones included. `problems` has the reasons, by position.

    A toy that could not be fitted at all has NaN. `truth` has the values that the toys were drawn at, and NaN
    for a parameter that their model lacks.
    """

    values: dict[str, Floats]
    errors: dict[str, Floats]
    fval: Floats
    valid: Mask
    problems: dict[int, tuple[str, ...]]
    truth: dict[str, float]
    fixed: tuple[str, ...]
    blind: tuple[str, ...]
    seed: int
    first: int
    _loss_of: Callable[[int], Loss] = field()

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.values)

    @property
    def failed(self) -> int:
        return int((~self.valid).sum())

    @property
    def pulls(self) -> dict[str, Floats]:
        """(value - truth) / error, which is NaN for a fixed parameter."""
        return {
            name: (values - self.truth[name]) / np.where(self.errors[name] > 0, self.errors[name], np.nan)
            for name, values in self.values.items()
        }

    def coverage(self, level: float = 0.6826894921370859) -> dict[str, float]:
        """The share of all toys whose symmetric interval at this level holds the truth. A failed toy is a miss."""
        check_level(level)
        reach, pulls = NormalDist().inv_cdf((1 + level) / 2), self.pulls
        return {
            name: float(np.mean(self.valid & (abs(pulls[name]) <= reach)))
            for name in pulls
            if name not in self.fixed and not np.isnan(self.truth[name])
        }

    def loss(self, position: int) -> Loss:
        """The loss on one toy's data, to look into it."""
        return self._loss_of(self.first + range(len(self))[position])

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the pulls of the valid toys, with their mean and width; and save that if `path` is given."""
        return display.plot_toys(self, path, **options)

    def __repr__(self) -> str:
        return display.toy_table(self)
