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
from fitgraph.inference.frames import frame
from fitgraph.likelihood.loss import Loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ToyStudy:
    """The fits of many toys, as `toys` returns them.

    Each array has an entry for each toy, failed ones included. A toy that could not be fitted at all has NaN. The
    study prints as a table of pulls and coverage, and `len` gives the number of toys.

    Attributes
    ----------
    values : dict of str to numpy.ndarray
        The fitted values of each parameter.
    errors : dict of str to numpy.ndarray
        Their errors.
    fval : numpy.ndarray
        The loss at each toy's minimum.
    valid : numpy.ndarray of bool
        Whether each toy's fit is valid.
    problems : dict of int to tuple of str
        By position, the reasons why a toy is not valid.
    truth : dict of str to float
        The values that the toys were drawn at. It is NaN for a parameter that the model they came from lacks.
    fixed : tuple of str
        The parameters that were held.
    blind : tuple of str
        The parameters whose values include a hidden offset.
    seed : int
        The seed that repeats the toys.
    first : int
        The number of the first toy.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, model.sample(1000, seed=1))
    >>> study = fg.toys(nll, 100, seed=1)
    >>> print(len(study), study.failed, f"{study.values['mean'].std():.3f}")
    100 0 0.030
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
    _captions: dict[str, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all parameters."""
        return tuple(self.values)

    @property
    def failed(self) -> int:
        """The number of toys whose fits are not valid."""
        return int((~self.valid).sum())

    @property
    def pulls(self) -> dict[str, Floats]:
        """By parameter, (value - truth) / error for each toy, which is NaN for a fixed parameter."""
        return {
            name: (values - self.truth[name]) / np.where(self.errors[name] > 0, self.errors[name], np.nan)
            for name, values in self.values.items()
        }

    def coverage(self, level: float = 0.6826894921370859) -> dict[str, float]:
        """Return the share of toys whose error bar holds the true value.

        The interval is symmetric, and a toy that is not valid counts as a miss.

        Parameters
        ----------
        level : float, optional
            The confidence level of the interval. The default is that of ±1 σ, 68.27%.

        Returns
        -------
        dict of str to float
            The share for each free parameter that has a true value. It is near `level` if the errors are right.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> nll = fg.NLL(model, model.sample(1000, seed=1))
        >>> fg.toys(nll, 100, seed=1).coverage(0.95)
        {'mean': 0.96, 'sigma': 0.94}
        """
        check_level(level)
        reach, pulls = NormalDist().inv_cdf((1 + level) / 2), self.pulls
        return {
            name: float(np.mean(self.valid & (abs(pulls[name]) <= reach)))
            for name in pulls
            if name not in self.fixed and not np.isnan(self.truth[name])
        }

    def loss(self, position: int) -> Loss:
        """Return the loss on one toy's data, so that you can fit or plot that toy by itself.

        Parameters
        ----------
        position : int
            The toy's position in the study's arrays.

        Returns
        -------
        Loss
            The loss with that toy as its data.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> nll = fg.NLL(model, model.sample(1000, seed=1))
        >>> study = fg.toys(nll, 10, seed=1)
        >>> again = fg.fit(study.loss(3))
        >>> print(f"{again.values['sigma']:.3f} {study.values['sigma'][3]:.3f}")
        0.983 0.983
        """
        return self._loss_of(self.first + range(len(self))[position])

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each toy, failed ones included.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            Indexed by the toy's number. Each parameter has a column of its name, and two that end in `_error` and
            `_pull`. Then come the toy's `fval`, its `problems` as text, and whether it is `valid`. `attrs` has `valid`
            (whether all toys are), `problems`, `blind`, `truth` and `seed`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> nll = fg.NLL(model, model.sample(1000, seed=1))
        >>> table = fg.toys(nll, 3, seed=1).to_pandas()
        >>> table[["mean", "mean_error", "mean_pull", "valid"]].round(2)
             mean  mean_error  mean_pull  valid
        toy
        0   -0.01        0.03      -0.84   True
        1    0.02        0.03       0.02   True
        2    0.03        0.03       0.26   True
        """
        kinds = {"": self.values, "_error": self.errors, "_pull": self.pulls}
        reasons = [" ".join(self.problems.get(position, ())) for position in range(len(self))]
        return frame(
            {"fval": self.fval, "problems": reasons, "valid": self.valid},
            [f"{self.failed:,} of {len(self):,} toys are not valid."] if self.failed else [],
            named=[(name + ending, arrays[name]) for ending, arrays in kinds.items() for name in self.names],
            index=("toy", range(self.first, self.first + len(self))),
            blind=self.blind,
            truth=dict(self.truth),
            seed=self.seed,
        )

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the pulls of the valid toys, with their mean and width.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `parameters` lists those to draw. Otherwise `top`, 12 by default, are drawn whose pulls are farthest from
            a unit Gaussian.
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
        >>> figure = fg.toys(nll, 100, seed=1).plot("pulls.png", parameters=["mean"])
        >>> Path("pulls.png").exists()
        True
        """
        return display.plot_toys(self, path, **options)

    def __repr__(self) -> str:
        return display.toy_table(self)
