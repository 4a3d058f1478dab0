"""What a fit returns."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.inference.fit.bands import band
from fitgraph.inference.fit.minos import minos
from fitgraph.inference.fit.propagation import Estimate
from fitgraph.inference.fit.summary import Summary
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import Parameter
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import check_convergence
from fitgraph.optimize.problem import Problem
from fitgraph.tracing.array import Array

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

    @overload
    def minos(self, parameter: None = None, sigma: float = 1.0) -> dict[str, tuple[float, float]]: ...

    @overload
    def minos(self, parameter: str | Array | Callable[..., Any], sigma: float = 1.0) -> tuple[float, float]: ...

    def minos(self, parameter: Any = None, sigma: float = 1.0) -> tuple[float, float] | dict[str, tuple[float, float]]:
        """(negative, positive) distances to where the profile has risen by `sigma`² × errordef.

        `parameter` is one, its name, an expression of parameters, or a function whose arguments are named after them.
        Without it the answer is a dict of all free parameters by name, and for an array parameter one of its elements.

        An interval that reaches a bound first ends there, with a warning. With weights or a normalising sample, the
        rise is scaled by the ratio of the corrected variance to the uncorrected one.

            down, up = result.minos(nsig / nref)
        """
        return minos(self, parameter, sigma)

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

    @property
    def _is_corrected(self) -> bool:
        """Whether the errors differ from those of the curvature, for weights or a normalising sample."""
        return not np.allclose(np.square(list(self.errors.values())), self._plain_variances, 1e-12, 0, equal_nan=True)

    @functools.cached_property
    def _plain_covariance(self) -> Floats:
        """Before any such correction."""
        if not self._is_corrected:
            return self.covariance
        with np.errstate(all="ignore"):
            inverse = np.asarray(check_convergence(self._problem, self._point).inverse)
        covariance: Floats = 2 * self._problem.unit(self.fval) * inverse
        np.fill_diagonal(covariance, self._plain_variances)
        return covariance

    def _parameter(self, name: str) -> Parameter:
        return self.loss._table[name]
