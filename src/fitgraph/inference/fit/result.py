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
    """The result of a fit: its numbers, and the loss that profiles and plots need.

    `fit` returns one. It has all that a `Summary` has, such as `values`, `errors` and `valid`, and prints as a table.

    Attributes
    ----------
    loss : Loss
        The loss that was minimised.
    evaluations : int
        How many times the fit evaluated the loss.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> result.valid, result.names
    (True, ('mean', 'sigma'))
    >>> print(f"{result.values['sigma']:.3f} ± {result.errors['sigma']:.3f}")
    0.995 ± 0.022
    """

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
        """Return asymmetric errors from the profile likelihood, as Minuit's MINOS does.

        An interval that reaches a bound first ends there, with a warning.

        Parameters
        ----------
        parameter : str, Parameter, Array or callable, optional
            A parameter or its name, an expression of parameters such as `nsig / nref`, or a function whose arguments
            are named after parameters. By default, all free parameters.
        sigma : float, default 1.0
            The number of standard deviations.

        Returns
        -------
        tuple of float, or dict
            The negative and the positive distance from the fitted value to the ends of the interval. With no
            `parameter`, or an array parameter, it is a dict of such pairs by name.

        Raises
        ------
        FitgraphError
            If the fit is not valid, or if the profile passes a lower minimum.

        Notes
        -----
        The profile is the loss with one quantity held, minimised over all else. The interval ends where the profile
        has risen by sigma² × errordef, which for a likelihood is where 2 ΔNLL = sigma². With weights or a normalising
        sample, that rise is scaled by the ratio of the corrected variance to the uncorrected one.

        References
        ----------
        F. James and M. Roos, Comput. Phys. Commun. 10 (1975) 343.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(20, seed=1))
        >>> down, up = result.minos("sigma")
        >>> print(f"{result.values['sigma']:.2f} {down:+.2f} {up:+.2f}")
        0.87 -0.12 +0.16
        """
        return minos(self, parameter, sigma)

    def check(self, *, restarts: int = 10, toys: int = 300, seed: int = 0) -> Verdict:
        """Run slower, independent checks of this fit.

        It compares the minimum with those of restarts and with Minuit's, if iminuit is installed. It also compares the
        compiled loss with NumPy's, the derivatives with finite differences, each error with the profile likelihood,
        and the pulls of toys with a unit Gaussian.

        Parameters
        ----------
        restarts : int, default 10
            The number of fits from random starts. 0 leaves that check out.
        toys : int, default 300
            The number of toys. 0 leaves that check out.
        seed : int, default 0
            The seed of the random numbers.

        Returns
        -------
        Verdict
            It has `valid` and `problems`, and prints as a table.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> result.check(restarts=2, toys=50).valid
        True
        """
        from fitgraph.inference.diagnostics.verification import check

        return check(self, restarts, toys, seed)

    def contour(self, first: Any, second: Any, /, level: float = 0.68, *, points: int = 40) -> Floats:
        """Return the contour of the profile likelihood in two parameters.

        Parameters
        ----------
        first, second : str or Parameter
            Two different free parameters.
        level : float, default 0.68
            The confidence that the contour holds the true values of both.
        points : int, default 40
            The number of points, from 4 to 10,000.

        Returns
        -------
        numpy.ndarray
            A row `(first, second)` for each point. The first row is repeated at the end, which closes the curve.

        Raises
        ------
        FitgraphError
            If the fit is not valid or has weights, or if the contour does not close.

        Notes
        -----
        On the contour, 2 ΔNLL = -2 ln(1 - level), the quantile of a χ² with two degrees of freedom: 2.28 at 68%.
        Points are found along rays from the minimum, so use `scan` for a region that curls round or has several parts.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> points = result.contour("mean", "sigma", points=8)
        >>> points.shape
        (9, 2)
        >>> print(f"sigma from {points[:, 1].min():.2f} to {points[:, 1].max():.2f}")
        sigma from 0.96 to 1.03
        """
        from fitgraph.inference.fit.contours import contour

        return contour(self, first, second, level, points)

    def band(self, points: Any, *, observable: Any = None, loss: Loss | None = None, factor: Any = None) -> Estimate:
        """Return the fitted curve at some points, with its errors.

        For a density, the curve is in events per unit of the observable. For `LeastSquares` it is the function. For
        the bins of workspaces and templates, use `yields`.

        Parameters
        ----------
        points : array_like
            Where to evaluate the curve.
        observable : str or Observable, optional
            Which observable the points are in, if the model has several. The others are integrated over.
        loss : Loss, optional
            Which term to take, if the fit is of a sum of losses.
        factor : Array or Pdf, optional
            An efficiency of a `Product`, such as `1 - np.exp(-a * t)`, to give in place of the curve.

        Returns
        -------
        Estimate
            The curve in `value`, and in `error` its linearly propagated error at each point.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> band = result.band([0, 1, 2])
        >>> band.value.round(), band.error.round()
        (array([401., 246.,  55.]), array([9., 8., 5.]))
        """
        estimate = band(self, points, loss, observable, factor)
        self._warn_if_invalid()
        return estimate

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the data against the fitted model, or another view of the fit.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `kind` chooses the plot: "curves", "yields", "asymmetry", "efficiency", "pulls", "correlations" or
            "contour". The default is "yields" for a workspace, and "curves" for most other fits. Curves take
            `observable`, `bins`, `where`, `band` and `log`, and yields take `prefit`, `channels`, `signal`, `edges`
            and `per_width`.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> figure = result.plot("fit.png", bins=25)
        >>> Path("fit.png").exists()
        True
        """
        return display.plot_result(self, path, **options)

    def report(self, path: str | os.PathLike[str] | None = None, *, title: str = "Fit report", poi: Any = None) -> str:
        """Return a report of the fit as one HTML page that needs no other file.

        It has the fit's validity, the data against the model, and the parameters, yields, pulls and correlations.

        Parameters
        ----------
        path : str or path, optional
            A file to write the page to.
        title : str, default "Fit report"
            The heading of the page.
        poi : str or Parameter, optional
            A parameter of interest. It is put first, with the other parameters' impacts on it.

        Returns
        -------
        str
            The page, which also shows in a notebook.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> page = result.report("fit.html", title="My first fit")
        >>> "My first fit" in page
        True
        """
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
