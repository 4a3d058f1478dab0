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
from fitgraph.inference.frames import frame
from fitgraph.model.variables import unknown_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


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
    """Draws from a Bayesian posterior, as `posterior` returns them.

    It prints as a table.

    Attributes
    ----------
    draws : dict of str to numpy.ndarray
        The draws of each free parameter, with one chain after another.
    r_hat : dict of str to float
        For each parameter, how far the chains disagree. It is near 1 if they agree.
    effective_draws : dict of str to float
        For each parameter, how many independent draws these are worth: in the bulk, or in a tail if that is fewer.
    divergences : int
        The number of draws at which the sampler lost its path, so that it may have missed part of the posterior.
    chains : int
        The number of chains.
    seed : int
        The seed that repeats them.
    blind : tuple of str
        The parameters whose values include a hidden offset.
    valid : bool
        False if there are any `divergences`, an `r_hat` over 1.01, under 400 `effective_draws` of a parameter, or
        draws at which the model makes no sense.
    problems : tuple of str
        A sentence for each reason not to trust the draws.

    References
    ----------
    A. Vehtari et al., Bayesian Analysis 16 (2021) 667, for R-hat and the effective draws.

    Examples
    --------
    >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
    >>> posterior = fg.posterior(nll, seed=1)
    >>> draws = posterior.draws["mass"]
    >>> print(len(draws), f"{draws.mean():.0f} ± {draws.std():.0f}")
    16000 125 ± 2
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
        """The names of the free parameters."""
        return tuple(self.draws)

    def _of(self, parameter: Any) -> Floats:
        if (name := getattr(parameter, "name", parameter)) not in self.draws:
            raise unknown_name(name, self.draws, "free parameter")
        return self.draws[name]

    def interval(self, parameter: Any, level: float = 0.68, *, shortest: bool = False) -> tuple[float, float]:
        """Return a credible interval of one parameter.

        Parameters
        ----------
        parameter : str or Parameter
            A free parameter.
        level : float, default 0.68
            The probability that the interval holds.
        shortest : bool, default False
            Whether to give the shortest such interval. By default it is the central one, with equal tails.

        Returns
        -------
        tuple of float
            The lower and the upper end.

        Examples
        --------
        >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
        >>> posterior = fg.posterior(nll, seed=1)
        >>> low, high = posterior.interval("mass", 0.95)
        >>> print(f"{low:.0f} to {high:.0f}")
        121 to 129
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
        """Return the Bayesian upper limit on one parameter.

        Parameters
        ----------
        parameter : str or Parameter
            A free parameter.
        level : float, default 0.95
            The probability that the parameter lies below the limit.

        Returns
        -------
        float
            That quantile of the draws.

        Examples
        --------
        No event is seen, and the prior of the signal is flat:

        >>> nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=0)
        >>> print(f"{fg.posterior(nll, seed=1).upper_limit('signal'):.0f}")
        3
        """
        check_level(level)
        return float(np.quantile(self._of(parameter), level))

    def error(self, parameter: Any, quantile: float = 0.95) -> float:
        """Return the Monte Carlo error of a quantile, such as an upper limit.

        This is the error from the finite number of draws, and not the width of the posterior.

        Parameters
        ----------
        parameter : str or Parameter
            A free parameter.
        quantile : float, default 0.95
            The probability below the quantile. For an upper limit it is the `level`.

        Returns
        -------
        float
            The standard error of that quantile, from ArviZ.

        Examples
        --------
        >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
        >>> posterior = fg.posterior(nll, seed=1)
        >>> posterior.error("mass", 0.95) < 0.2
        True
        """
        check_level(quantile)
        by_chain = self._of(parameter).reshape(self.chains, -1)
        return float(np.ravel(imported("arviz").mcse(by_chain, method="quantile", prob=quantile))[0])

    def to_arviz(self) -> Any:
        """Return the draws in the form that ArviZ's plots and diagnostics take.

        Returns
        -------
        arviz.InferenceData
            The draws by chain, and which of them diverged.

        Examples
        --------
        >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
        >>> posterior = fg.posterior(nll, seed=1)
        >>> posterior.to_arviz().posterior["mass"].shape
        (4, 4000)
        """
        by_chain = {name: each.reshape(self.chains, -1) for name, each in self.draws.items()}
        return imported("arviz").from_dict(posterior=by_chain, sample_stats={"diverging": self._diverging})

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each draw.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            A column for each free parameter, then `chain`, `draw` (its number in the chain), `diverging` and `valid`,
            which is that of the whole posterior. `attrs` has `valid`, `problems`, `blind` and `seed`.

        Examples
        --------
        >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
        >>> posterior = fg.posterior(nll, seed=1)
        >>> table = posterior.to_pandas()
        >>> len(table), list(table.columns)
        (16000, ['mass', 'chain', 'draw', 'diverging', 'valid'])
        """
        chain, draw = np.indices(self._diverging.shape)
        columns = {"chain": chain.ravel(), "draw": draw.ravel(), "diverging": self._diverging.ravel()}
        return frame(columns, self.problems, named=self.draws.items(), blind=self.blind, seed=self.seed)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw a corner plot: the posterior of each parameter, and the contours of each pair.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `parameters` lists those to draw, by default the first six.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> nll = fg.GaussianConstraint(fg.Parameter("mass", 120), 125, 2)
        >>> posterior = fg.posterior(nll, seed=1)
        >>> figure = posterior.plot("corner.png")
        >>> Path("corner.png").exists()
        True
        """
        return display.plot_posterior(self, path, **options)

    def __repr__(self) -> str:
        return display.posterior_table(self)
