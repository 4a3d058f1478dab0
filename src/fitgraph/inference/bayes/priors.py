"""The priors that a user gives."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.variables import by_name
from fitgraph.optimize.problem import Problem

# The logarithm of a density, up to a constant, at each of some values.
LogDensity = Callable[[Floats], Floats]


@dataclass(frozen=True)
class OfEach:
    """A function of one number, as a `LogDensity`."""

    function: Callable[[Any], Any]

    def __call__(self, values: Floats) -> Floats:
        return np.array([self.function(each) for each in values], float)


def with_priors(problem: Problem, priors: Mapping[Any, Any] | None) -> tuple[Problem, dict[int, LogDensity]]:
    """The problem with its bounds narrowed to where the priors are not 0; and those by the index of their parameter."""
    loss, found = problem.loss, dict[int, LogDensity]()
    lower, upper, start = problem.lower.copy(), problem.upper.copy(), problem.start.copy()
    for key, prior in by_name(priors, "{'mu': scipy.stats.expon(scale=2)}").items():
        elements = [] if key in loss._positions else [each for each in loss.names if each.startswith(f"{key}[")]
        for name in elements or [key]:
            if problem.fixed[index := problem.index(name)]:
                raise InputError(f"'{name}' is fixed, so it takes no prior. Release it with fixed={{'{name}': False}}.")
            if getattr(prior, "__name__", "") in ("pdf", "pmf") or hasattr(prior, "freeze"):
                raise InputError(
                    f"The prior of '{name}' must be a distribution with its arguments, such as stats.expon(scale=2), "
                    "or the logarithm of a density."
                )
            if hasattr(prior, "logpdf") and hasattr(prior, "support"):
                low, high = map(float, prior.support())
                lower[index], upper[index], found[index] = max(lower[index], low), min(upper[index], high), prior.logpdf
            elif callable(prior):
                found[index] = OfEach(prior)
            else:
                raise InputError(
                    f"The prior of '{name}' must be a continuous distribution from scipy.stats, or a function that "
                    f"gives the logarithm of a density, not {prior!r:.60}. A flat prior takes bounds=."
                )
            if not lower[index] < upper[index]:
                raise InputError(f"The prior of '{name}' is 0 everywhere within its bounds.")
            if not lower[index] <= start[index] <= upper[index]:
                middle = (lower[index] + upper[index]) / 2
                start[index] = middle if math.isfinite(middle) else np.clip(start[index], lower[index], upper[index])
    return dataclasses.replace(problem, start=start, lower=lower, upper=upper), found
