"""Profile scans in one and two parameters."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, Outcome, problem_for, reported
from fitgraph.inference.fit.refits import refits
from fitgraph.inference.frames import frame, grid_columns
from fitgraph.inference.hypothesis.calibration import calibration
from fitgraph.inference.toys.ensemble import checked_seed
from fitgraph.likelihood.loss import Loss
from fitgraph.model.data.columns import finite_floats
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Outcome):
    """The profile likelihood of one or two parameters, as `scan` returns it.

    Attributes
    ----------
    names : tuple of str
        The parameters that were scanned.
    points : numpy.ndarray or tuple of numpy.ndarray
        The values that they were held at. For two parameters it is a pair of arrays.
    twice_delta_nll : numpy.ndarray
        The rise of the profile above the minimum, which is 1 at one standard deviation. It is infinite where the
        likelihood is zero or undefined. For two parameters, `[i, j]` is at the i-th value of the first and the j-th
        of the second.
    uncalibrated : numpy.ndarray
        The same before toys corrected it. Without toys the two are equal.
    best : dict of str to float
        The values of all parameters in the free fit.
    blind : tuple of str
        The parameters whose values include a hidden offset.
    seed : int or None
        The seed that repeats the toys, or None if there were none.
    valid : bool
        True if there are no `problems`.
    problems : tuple of str
        A sentence for each reason not to trust the numbers.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, model.sample(1000, seed=1))
    >>> scan = fg.scan(nll, ("mean", "sigma"), ([-0.1, 0, 0.1], [0.9, 1.1]))
    >>> scan.names, scan.twice_delta_nll.shape
    (('mean', 'sigma'), (3, 2))
    """

    names: tuple[str, ...]
    points: Any
    twice_delta_nll: Floats
    best: dict[str, float]
    blind: tuple[str, ...] = ()
    uncalibrated: Floats
    seed: int | None = None

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each point of the scan.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            A column for each scanned parameter, then `twice_delta_nll`, `uncalibrated` and `valid`, which is that of
            the whole scan. `attrs` has `valid`, `problems`, `blind` and `best`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> nll = fg.NLL(model, model.sample(1000, seed=1))
        >>> fg.scan(nll, "mean", [-0.1, 0, 0.1]).to_pandas().round(1)
           mean  twice_delta_nll  uncalibrated  valid
        0  -0.1             14.0          14.0   True
        1   0.0              0.3           0.3   True
        2   0.1              6.8           6.8   True
        """
        columns = {"twice_delta_nll": self.twice_delta_nll.ravel(), "uncalibrated": self.uncalibrated.ravel()}
        named = grid_columns(self.names, self.points)
        return frame(columns, self.problems, named=named, blind=self.blind, best=dict(self.best))

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the profile, or for two parameters its 68% and 95% contours.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `xlabel` and `ylabel` name the axes.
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
        >>> nll = fg.NLL(model, model.sample(1000, seed=1))
        >>> figure = fg.scan(nll, "mean", np.linspace(-0.1, 0.1, 11)).plot("scan.png")
        >>> Path("scan.png").exists()
        True
        """
        return display.plot_scan(self, path, **options)


def scan(
    loss: Loss,
    poi: Any,
    points: Any,
    *,
    executor: Any = None,
    toys: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Scan:
    r"""Scan the profile likelihood in one or two parameters.

    At each point, those parameters are held and the loss is minimised over all the others.

    Parameters
    ----------
    loss : Loss
        The likelihood, such as an `NLL` or a workspace's `nll()`.
    poi : str, Parameter or a pair of those
        What to scan. It floats in the free fit, even if the model fixes it.
    points : array_like or a pair of those
        The values to hold it at, within its bounds. For two parameters, `(xs, ys)` gives a grid.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the points and the toys.
    toys : int, optional
        The number of toys that calibrate the rise, so that it can be read as a χ². A weighted fit needs them. It
        takes at least 158.
    checkpoint : str or path, optional
        A file that keeps the finished toys, so that an interrupted run can resume.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of toys that are done.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. `seed` also seeds the toys.

    Returns
    -------
    Scan
        The rise of the profile at each point.

    Notes
    -----
    The rise is that of the loss above the free fit, divided by its errordef. For a likelihood L, that is

    .. math:: 2\,\Delta\mathrm{NLL}(\mu) = -2 \ln \frac{\max_\theta L(\mu, \theta)}{L(\hat\mu, \hat\theta)}

    where θ are the other parameters, and hats mark the free fit.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, model.sample(1000, seed=1))
    >>> fg.scan(nll, "mean", [-0.1, 0, 0.1]).twice_delta_nll.round(1)
    array([14. ,  0.3,  6.8])
    """
    running = Running(executor, checkpoint, progress)
    if toys is None:
        running.refuse_checkpoint()
    several = isinstance(poi, list | tuple)
    pois = list(poi) if several else [poi]
    given = list(points) if several and np.iterable(points) else [points]
    problem, indices = problem_for(loss, pois, options, takes_weights=toys is not None)
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2) or len(given) != len(indices):
        raise InputError("A scan takes one parameter and its points, or two different ones and a pair (xs, ys).")
    axes = [_checked_points(problem, index, values) for index, values in zip(indices, given, strict=True)]
    problems: list[str] = []
    fits = Fits(problem, problems)
    fits.check_samples(indices)
    minima = np.full([len(axis) for axis in axes], np.inf)
    places = _outwards([axis - fits.best.x[index] for index, axis in zip(indices, axes, strict=True)])
    targets = [{index: axis[i] for index, axis, i in zip(indices, axes, place, strict=True)} for place in places]
    for place, point in zip(places, refits(fits, targets, executor), strict=True):
        minima[place] = point.value if point else np.inf
    rise, seed = np.maximum(minima - fits.best.value, 0) / problem.unit(fits.best.value), None
    calibrated = rise
    if toys is not None:
        seed = checked_seed(options.get("seed"), checkpoint)
        calibrated = calibration(fits, indices, toys, seed, running)(rise)
    return Scan(
        _captions=loss._table.captions(),
        names=tuple(loss.names[index] for index in indices),
        points=tuple(axes) if several else axes[0],
        twice_delta_nll=calibrated,
        uncalibrated=rise,
        seed=seed,
        best=problem.named(fits.best.x),
        blind=tuple(each.name for each in loss._blindings),
        problems=reported(problems),
    )


def _checked_points(problem: Problem, index: int, given: Any) -> Floats:
    name, lower, upper = problem.loss.names[index], problem.lower[index], problem.upper[index]
    if np.isscalar(given):
        raise InputError(f"A scan of '{name}' needs a list of points, such as np.linspace(0, 1, 20), not {given!r}.")
    points = finite_floats(given, f"The list of points for '{name}'").copy()
    if not len(points):
        raise InputError(f"The list of points for '{name}' is empty.")
    if (point := first_of(points[(points < lower) | (points > upper)])) is not None:
        raise InputError(f"The point {point:g} is outside the bounds of '{name}', [{lower:g}, {upper:g}]. Widen those.")
    return points


def _outwards(offsets: list[Floats]) -> list[tuple[int, ...]]:
    """Up from the minimum and then down from it, so that each fit starts from a neighbour."""
    if not offsets:
        return [()]
    order = sorted(range(len(offsets[0])), key=lambda i: (offsets[0][i] < 0, abs(offsets[0][i])))
    rest = _outwards(offsets[1:])
    return [(i, *others) for i in order for others in rest]
