"""What sampling a posterior returns."""

from __future__ import annotations

import importlib
import math
import os
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import Outcome, check_level
from fitgraph.model.variables import unknown_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def imported(name: str) -> Any:
    try:
        with warnings.catch_warnings():
            # ArviZ announces its next major version as it is imported.
            warnings.simplefilter("ignore", FutureWarning)
            return importlib.import_module(name)
    except ImportError:
        raise InputError("A posterior needs nutpie and ArviZ: pip install 'fitgraph[bayes]'.") from None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Outcome):
    """`draws` has an array for each free parameter, with one chain after another.

    It is not `valid` with any `divergences`, an `r_hat` over 1.01, or under 400 `effective_draws` in the bulk or the
    tails of a parameter.
    """

    draws: dict[str, Floats]
    r_hat: dict[str, float]
    effective_draws: dict[str, float]
    divergences: int
    chains: int
    seed: int
    blind: tuple[str, ...]
    _diverging: Mask = field()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.draws)

    def _of(self, parameter: Any) -> Floats:
        if (name := getattr(parameter, "name", parameter)) not in self.draws:
            raise unknown_name(name, self.draws, "free parameter")
        return self.draws[name]

    def interval(self, parameter: Any, level: float = 0.68, *, shortest: bool = False) -> tuple[float, float]:
        """The ends of the central interval that holds this probability, or else of the `shortest`.

        Example:
            low, high = posterior.interval("mu", 0.95)
        """
        check_level(level)
        draws = np.sort(self._of(parameter))
        if not shortest:
            low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
            return float(low), float(high)
        inside = min(math.ceil(level * len(draws)), len(draws) - 1)
        first = int((draws[inside:] - draws[:-inside]).argmin())
        return float(draws[first]), float(draws[first + inside])

    def upper_limit(self, parameter: Any, level: float = 0.95) -> float:
        """The value that the parameter lies below with this probability.

        Example:
            posterior.upper_limit("mu", 0.95), posterior.error("mu", 0.95)
        """
        check_level(level)
        return float(np.quantile(self._of(parameter), level))

    def error(self, parameter: Any, quantile: float = 0.95) -> float:
        """The Monte Carlo error of a quantile, such as the upper limit at that level."""
        check_level(quantile)
        by_chain = self._of(parameter).reshape(self.chains, -1)
        return float(np.ravel(imported("arviz").mcse(by_chain, method="quantile", prob=quantile))[0])

    def to_arviz(self) -> Any:
        """ArviZ's `InferenceData`, with the draws by chain and which of them diverged."""
        by_chain = {name: each.reshape(self.chains, -1) for name, each in self.draws.items()}
        return imported("arviz").from_dict(posterior=by_chain, sample_stats={"diverging": self._diverging})

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw a corner plot of `parameters`, by default the first six; and save that if `path` is given."""
        return display.plot_posterior(self, path, **options)

    def __repr__(self) -> str:
        return display.posterior_table(self)
