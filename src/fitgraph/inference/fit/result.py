"""What a fit returns."""

from __future__ import annotations

import math
import os
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.fit.bands import band
from fitgraph.inference.fit.propagation import Estimate
from fitgraph.inference.fit.summary import Summary
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import Parameter, describe, number
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.profile import LowerMinimumError, Profile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitgraph.inference.diagnostics.verification import Verdict


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Summary):
    """A fit's numbers together with its loss, which profiles and plots need."""

    loss: Loss
    evaluations: int
    # Before any correction for weights or a normalising sample.
    _plain_variances: Floats = field()
    _problem: Problem = field()
    _point: Point = field()

    def minos(self, parameter: Any, sigma: float = 1.0) -> tuple[float, float]:
        """(negative, positive) distances to where the profile has risen by `sigma`² × errordef.

        An interval that reaches a bound first ends there, with a warning. With weights or a normalising sample, the
        rise is scaled by the ratio of the parameter's corrected variance to its uncorrected one.
        """
        problem, point = self._problem, self._point
        index = problem.index(parameter)
        name = self.names[index]
        if problem.fixed[index]:
            raise InputError(f"'{name}' is fixed, so it has no interval.")
        if not 0 < number(sigma, "sigma") < math.inf:
            raise InputError(f"sigma must be positive, not {sigma}.")
        if not self.valid:
            raise FitgraphError(f"Minos needs a valid fit. {self.problems[0]}")
        profile, rise = Profile(problem, point), sigma**2 * problem.unit(point.value)
        if self.loss._is_weighted and (problem.errors == "uncorrected" or not self.errors[name] > 0):
            raise FitgraphError(f"Minos on a weighted fit needs a corrected error of '{name}', and there is none.")
        if self._plain_variances[index] > 0:
            rise *= self.errors[name] ** 2 / self._plain_variances[index]
        try:
            sides = [profile.crossing(index, direction, rise, sigma * self.errors[name]) for direction in (-1, 1)]
        except LowerMinimumError as lower:
            raise FitgraphError(
                f"The profile of '{name}' passes a lower minimum ({lower.point.value:.10g} against {self.fval:.10g})"
                f"{describe(problem.named(lower.point.x))}. Fit again from there."
            ) from None
        for distance, cut_short in sides:
            if cut_short:
                message = f"The interval of '{name}' ends at {self.values[name] + distance:.6g}, where the parameter"
                warnings.warn(f"{message} can go no further.", FitgraphWarning, stacklevel=2)
        return float(sides[0][0]) + 0.0, float(sides[1][0])

    def check(self, *, restarts: int = 10, toys: int = 300, seed: int = 0) -> Verdict:
        """Run slower, independent checks of this fit. The verdict has `valid` and `problems`, and prints as a table.

        It compares the minimum with that many `restarts` and with Minuit's, if iminuit is installed; the machine code
        with NumPy; the derivatives with differences; each error with the profile; and the pulls of that many `toys`
        with a unit Gaussian. A count of 0 leaves that check out, and `seed` decides the random numbers.

            verdict = model.fit(data).check(toys=500)
            print(verdict)
        """
        from fitgraph.inference.diagnostics.verification import check

        return check(self, restarts, toys, seed)

    def contour(self, first: Any, second: Any, /, level: float = 0.68, *, points: int = 40) -> Floats:
        """The profile's contour that holds both parameters with this confidence: rows of two, the first again last."""
        from fitgraph.inference.fit.contours import contour

        return contour(self, first, second, level, points)

    def band(self, points: Any, *, observable: Any = None, loss: Loss | None = None, factor: Any = None) -> Estimate:
        """The fitted curve at `points`, with its errors. For a density that is events per unit of the observable.

        `loss` chooses a term of a sum. `factor`, such as `1 - np.exp(-a * t)`, gives that efficiency instead.
        """
        estimate = band(self, points, loss, observable, factor)
        self._warn_if_invalid()
        return estimate

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the data against the model, or `kind="pulls"`, `"correlations"` or `"contour"`; save it to `path`."""
        return display.plot_result(self, path, **options)

    def report(self, path: str | os.PathLike[str] | None = None, *, title: str = "Fit report", poi: Any = None) -> str:
        """One HTML page that needs no other file, also written to `path`. A `poi` is put first, with impacts on it."""
        return display.report_page(self, path, title, poi)

    def _parameter(self, name: str) -> Parameter:
        return self.loss._table[name]
