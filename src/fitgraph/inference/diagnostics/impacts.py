"""How the nuisance parameters are pulled, and what they do to the parameter of interest."""

from __future__ import annotations

import fnmatch
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, Outcome, poi_index, reported
from fitgraph.inference.fit.fitting import fit, result_at
from fitgraph.inference.fit.refits import refits
from fitgraph.inference.fit.result import Result
from fitgraph.inference.frames import frame
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


Pair = tuple[float, float]


class Pull(NamedTuple):
    """The pull and post-fit error of one constrained parameter, as `pulls` returns them.

    Attributes
    ----------
    value : float
        The fitted value minus the centre of the constraint, in widths of the constraint.
    error : float
        The fitted error in widths of the constraint. It is below 1 if the data constrain the parameter further.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> value, error = fg.pulls(nll)["rate"]
    >>> print(f"{value:.2f} ± {error:.2f}")
    -0.23 ± 0.94
    """

    value: float
    error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(Outcome):
    """The nuisance parameters in order of their impact on the parameter of interest, as `rank` returns them.

    Attributes
    ----------
    poi : str
        The parameter of interest.
    names : tuple of str
        The other parameters, with the largest impact first.
    shifts : dict of str to tuple of float
        The change in the parameter of interest when each is held 1 σ lower, and 1 σ higher.
    impacts : dict of str to float
        The size of the larger of those two changes. It is positive if the two parameters rise together.
    pulls : dict of str to float
        The pull of each, or NaN if it has no constraint.
    result : Result
        The free fit.
    valid : bool
        True if there are no `problems`.
    problems : tuple of str
        A sentence for each reason not to trust the numbers.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> ranking = fg.rank(nll, "mu")
    >>> down, up = ranking.shifts["rate"]
    >>> print(ranking.names, f"{down:+.2f} {up:+.2f}")
    ('rate',) +0.49 -0.48
    """

    poi: str
    names: tuple[str, ...]
    impacts: dict[str, float] = field(repr=False)
    shifts: dict[str, tuple[float, float]] = field(repr=False)
    pulls: dict[str, float] = field(repr=False)
    result: Result = field(repr=False)

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each ranked parameter, the largest impact first.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            Indexed by name, with the columns `impact`, `shift_down`, `shift_up`, `pull`, `pull_error`, the fitted
            `value` and `error`, and `valid`, which is that of the whole ranking. `attrs` has `valid`, `problems`,
            `blind` and `poi`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> fg.rank(nll, "mu").to_pandas()[["impact", "pull", "pull_error"]].round(2)
                   impact  pull  pull_error
        parameter
        rate        -0.49 -0.23        0.94
        """
        names, result, pulled = self.names, self.result, _pulls(self.result)
        columns = {
            "impact": [self.impacts[name] for name in names],
            "shift_down": [self.shifts[name][0] for name in names],
            "shift_up": [self.shifts[name][1] for name in names],
            "pull": [self.pulls[name] for name in names],
            "pull_error": [pulled[name].error if name in pulled else math.nan for name in names],
            "value": [result.values[name] for name in names],
            "error": [result.errors[name] for name in names],
        }
        return frame(columns, self.problems, index=("parameter", names), blind=result.blind, poi=self.poi)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the largest impacts, with the pulls of those parameters.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `top` is how many parameters to draw: 20 by default, and None for all. `xlabel` names the impacts' axis.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> figure = fg.rank(nll, "mu").plot("ranking.png", top=10)
        >>> Path("ranking.png").exists()
        True
        """
        return display.plot_ranking(self, path, **options)


def fitted(loss: Loss | Result, options: FitOptions) -> Result:
    if isinstance(loss, Result) and options:
        raise InputError(f"A result is already fitted, so {listed(options)} cannot apply. Give its loss instead.")
    return loss if isinstance(loss, Result) else fit(loss, **options)


def pulls(loss: Loss | Result, **options: Unpack[FitOptions]) -> dict[str, Pull]:
    """Return the pull and post-fit error of each constrained nuisance parameter.

    Parameters
    ----------
    loss : Loss or Result
        The result of a fit, or a loss, which is then fitted.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. A result takes none of them.

    Returns
    -------
    dict of str to Pull
        A `value` and an `error` for each free parameter that has a constraint.

    Notes
    -----
    For a constraint with the centre θ₀ and the width Δθ, the pull is (θ - θ₀) / Δθ and its error is σ / Δθ, where
    θ ± σ is the fitted value.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> for name, pull in fg.pulls(fg.fit(nll)).items():
    ...     print(f"{name}: {pull.value:.2f} ± {pull.error:.2f}")
    rate: -0.23 ± 0.94
    """
    result = fitted(loss, options)
    reported(list(result.problems))
    return _pulls(result)


def _pulls(result: Result) -> dict[str, Pull]:
    return {
        name: Pull(*auxiliary.pull(result.values[name], result.errors[name]))
        for name, auxiliary in result.loss._auxiliaries().items()
        if name not in result.fixed
    }


def _with_errors(loss: Loss | Result, poi: Any, options: FitOptions) -> tuple[Result, int]:
    index = poi_index(loss.loss if isinstance(loss, Result) else Problem.of(loss).loss, poi)
    result = fitted(loss, options)
    if result.names[index] in result.fixed:
        raise InputError(f"The parameter of interest '{result.names[index]}' is fixed, so nothing has an impact on it.")
    if not result.valid:
        raise FitgraphError(f"Impacts need a valid fit. {result.problems[0]}")
    if result.names[index] in result.at_bound:
        message = f"'{result.names[index]}' is fitted on its bound, which hides impacts on it. Widen its bounds."
        warnings.warn(message, FitgraphWarning, stacklevel=3)
    return result, index


def rank(
    loss: Loss | Result,
    poi: Any,
    *,
    method: str = "refit",
    prefit: bool = False,
    around: str = "fit",
    executor: Any = None,
    **options: Unpack[FitOptions],
) -> Ranking:
    """Rank the nuisance parameters by their impact on the parameter of interest.

    An impact is how far the parameter of interest moves when another parameter is held 1 σ lower or higher.

    Parameters
    ----------
    loss : Loss or Result
        The result of a fit, or a loss, which is then fitted.
    poi : str or Parameter
        The parameter of interest. It must be free. If it is fitted on a bound, impacts are hidden, with a warning.
    method : {"refit", "covariance"}, default "refit"
        Whether to make two more fits for each parameter, or to take the linear estimate from the covariance.
    prefit : bool, default False
        Whether σ is the width of the parameter's constraint, if it has one, in place of its fitted error.
    around : {"fit", "constraint"}, default "fit"
        Whether each is moved from its fitted value, or from the centre of its constraint. The second leaves out the
        parameters that have no constraint.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the refits.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. A result takes none of them.

    Returns
    -------
    Ranking
        The impacts and pulls, largest impact first.

    Raises
    ------
    FitgraphError
        If the fit is not valid.

    Notes
    -----
    With "covariance", moving a parameter θ by Δθ moves the parameter of interest μ by Δθ × cov(μ, θ) / var(θ).

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> print(f"{fg.rank(nll, 'mu').impacts['rate']:.2f}")
    -0.49
    >>> print(f"{fg.rank(nll, 'mu', prefit=True).impacts['rate']:.2f}")
    -0.52
    """
    if method not in ("refit", "covariance"):
        raise InputError(f"There is no method {method!r}. The choices are 'refit' and 'covariance'.")
    if around not in ("fit", "constraint"):
        raise InputError(f"Parameters are moved around the 'fit' or their 'constraint', not around {around!r}.")
    result, index = _with_errors(loss, poi, options)
    problems: list[str] = []
    moves = _moves(result, index, prefit, around)
    shifts = _refitted(result, index, moves, problems, executor) if method == "refit" else _linear(result, index, moves)
    if isinstance(shifts, Result):
        return rank(shifts, poi, method=method, prefit=prefit, around=around, executor=executor)
    impacts = {name: _impact(*pair) for name, pair in shifts.items()}
    names, pulled = sorted(impacts, key=lambda name: -np.nan_to_num(abs(impacts[name]))), _pulls(result)
    return Ranking(
        poi=result.names[index],
        names=tuple(names),
        impacts={name: impacts[name] for name in names},
        shifts={name: shifts[name] for name in names},
        pulls={name: pulled[name].value if name in pulled else math.nan for name in names},
        result=result,
        problems=reported(problems),
    )


def _moves(result: Result, poi: int, prefit: bool, around: str) -> dict[int, Pair]:
    """The lower and the higher value that each ranked parameter is held at."""
    auxiliaries, moves = result.loss._auxiliaries(), {}
    for index, name in enumerate(result.names):
        if index == poi or result._problem.fixed[index] or (around == "constraint" and name not in auxiliaries):
            continue
        centre = auxiliaries[name].centre if around == "constraint" else result.values[name]
        ends = centre - result.errors[name], centre + result.errors[name]
        moves[index] = auxiliaries[name].one_sigma(centre) if prefit and name in auxiliaries else ends
    return moves


def _linear(result: Result, poi: int, moves: Mapping[int, Pair]) -> dict[str, Pair]:
    names, best, covariance, shifts = result.names, result._point.x, result.covariance, {}
    for index, ends in moves.items():
        down, up = (float(covariance[poi, index] / covariance[index, index] * (end - best[index])) for end in ends)
        shifts[names[index]] = down, up
    return shifts


def _refitted(
    result: Result, poi: int, moves: Mapping[int, Pair], problems: list[str], executor: Any
) -> dict[str, Pair] | Result:
    """Or else a lower minimum that a refit led to."""
    names, problem, best = result.names, result._problem, result._point
    fits, shifts = Fits(problem, problems, best), {}
    fits.check_samples([poi])
    targets = [{i: min(max(end, problem.lower[i]), problem.upper[i])} for i, ends in moves.items() for end in ends]
    found = refits(fits, targets, executor, are_near=True)
    for index, ends in moves.items():
        points = {end: next(found) for end in ends}
        if fits.best.value < best.value - 1e-4 * problem.unit(best.value):
            return result_at(problem, fits.best)
        for end in (end for end in ends if points[end] is None):
            problems.append(f"The likelihood is not finite with '{names[index]}' held at {end:.3g}.")
        down, up = (float(point.x[poi] - best.x[poi]) if (point := points[end]) else math.nan for end in ends)
        shifts[names[index]] = down, up
    return shifts


def _impact(down: float, up: float) -> float:
    """If one refit failed, the other stands for both."""
    if math.isnan(down) or math.isnan(up):
        return up if math.isnan(down) else -down
    return math.copysign(max(abs(down), abs(up)), up - down)


def grouped_impacts(
    loss: Loss | Result,
    poi: Any,
    groups: Mapping[str, Sequence[str] | str] | None = None,
    **options: Unpack[FitOptions],
) -> dict[str, float]:
    """Split the error of the parameter of interest into the parts that groups of parameters cause.

    Parameters
    ----------
    loss : Loss or Result
        The result of a fit, or a loss, which is then fitted.
    poi : str or Parameter
        The parameter of interest. It must be free.
    groups : mapping, optional
        By the name of each group, its parameters: names, or patterns such as `"JES_*"`, singly or in a list. The name
        of a modifier stands for all its bins.
    **options
        `start`, `fixed`, `bounds`, `restarts` and `seed`, as for `fit`. A result takes none of them.

    Returns
    -------
    dict of str to float
        The impact of each group, and three more entries. "systematic" is the impact of all constrained parameters,
        "statistical" is the error that is left without them, and "total" is the whole error.

    Raises
    ------
    FitgraphError
        If the fit is not valid.

    Notes
    -----
    A group's impact is √(σ² - s²), where σ is the whole error and s is the error with the group fixed. Both come from
    the covariance, with no further fit.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> impacts = fg.grouped_impacts(nll, "mu", {"background": ["rate"]})
    >>> {name: round(impact, 2) for name, impact in impacts.items()}
    {'background': 0.5, 'systematic': 0.5, 'statistical': 0.59, 'total': 0.78}
    """
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError(f"The groups must be a mapping such as {{'jets': ['JES_*']}}, not {groups!r:.60}.")
    result, index = _with_errors(loss, poi, options)
    floating = {name: i for i, name in enumerate(result.names) if i != index and name not in result.fixed}
    correlation, total = result.correlation, result.errors[result.names[index]]

    def impact(names: Sequence[str]) -> float:
        held = [floating[name] for name in names if name in floating]
        shared = correlation[held, index]
        return total * math.sqrt(shared @ np.linalg.solve(correlation[np.ix_(held, held)], shared))

    found = {group: impact(_members(group, patterns, result.names)) for group, patterns in (groups or {}).items()}
    systematic = impact(list(result.loss._auxiliaries()))
    summary = {"systematic": systematic, "statistical": math.sqrt(max(total**2 - systematic**2, 0)), "total": total}
    if (group := first_of(found.keys() & summary.keys())) is not None:
        raise InputError(f"The name '{group}' is kept for the summary. Give the group another.")
    return found | summary


def _members(group: str, patterns: Sequence[str] | str, names: Sequence[str]) -> list[str]:
    """A modifier's name stands for all of its bins."""
    members = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        exact = [name for name in names if pattern in (name, name.partition("[")[0])]
        if not (matches := exact or [name for name in names if fnmatch.fnmatchcase(name, pattern)]):
            raise InputError(f"'{pattern}' in the group '{group}' matches no parameter. {unknown_name(pattern, names)}")
        members += matches
    return list(dict.fromkeys(members))
