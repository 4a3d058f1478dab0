"""The look-elsewhere effect: the significance of the largest excess anywhere in a range."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, doubts_about, problem_for, reported
from fitgraph.inference.frames import frame, grid_columns
from fitgraph.inference.hypothesis import excursions
from fitgraph.inference.hypothesis.asymptotics import tail
from fitgraph.inference.hypothesis.hypotest import Significance
from fitgraph.inference.hypothesis.search_grid import Axis, checked_axes, filled
from fitgraph.inference.hypothesis.tester import check_regularity
from fitgraph.inference.hypothesis.toy_statistics import TIE, binomial_error, share_from, too_few_toys, too_many_failed
from fitgraph.inference.toys.ensemble import Ensemble, Streams, checked_count, checked_seed, fingerprint
from fitgraph.likelihood.loss import Loss, Tables
from fitgraph.linalg import blas_threads
from fitgraph.model.variables import describe
from fitgraph.optimize import envelopes
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Rows, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_TOYS, _MIN_TOYS = 1000, 50
_METHODS = ("toys", "upcrossings")
# With fewer toys than this beyond the data, counting them says little.
_MIN_COUNTED = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Search(Significance):
    """The significance of the largest excess anywhere in a range, which allows for the look-elsewhere effect.

    `significance` returns one if it is given `search`. It has all that a `Significance` has, and `z` and `p_value`
    are global.

    Attributes
    ----------
    local_z : float
        The asymptotic significance of the largest excess, as if its place had been known beforehand.
    local_p_value : float
        The p-value of that.
    best : dict of str to float
        The values of all parameters at the largest excess.
    names : tuple of str
        The parameters that were searched in.
    points : numpy.ndarray or tuple of numpy.ndarray
        The values that were tested. For two parameters it is a pair of arrays, as in a `Scan`.
    local_p_values : numpy.ndarray
        The asymptotic p-value at each of `points`.
    method : str
        How the global p-value was found: "toys" or "upcrossings".
    toys : int
        The number of toys.
    blind : tuple of str
        The parameters whose values include a hidden offset.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> peak = fg.pdf.Gaussian(x, fg.Parameter("mass", 1), 0.5)
    >>> model = fg.pdf.Sum([peak, fg.pdf.Uniform(x)], yields=[fg.Parameter("ns", 40, 0), 500])
    >>> nll = fg.NLL(model, model.sample(seed=1))
    >>> search = fg.significance(nll, "ns", search={"mass": [-3, -1, 1, 3]}, toys=100, seed=1)
    >>> print(f"{search.local_z:.1f} locally and {search.z:.1f} globally, at {search.best['mass']}")
    3.3 locally and 2.8 globally, at 1.0
    """

    local_z: float
    local_p_value: float
    best: dict[str, float]
    names: tuple[str, ...]
    points: Any = field(repr=False)
    local_p_values: Floats = field(repr=False)
    method: str
    toys: int
    blind: tuple[str, ...] = ()

    @property
    def trials_factor(self) -> float:
        """The global p-value over the local one."""
        return self.p_value / self.local_p_value if self.local_p_value else math.nan

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each point of the search.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            A column for each parameter that was searched in, then `local_p_value` and `valid`, which is that of the
            whole search. `attrs` has `valid`, `problems`, `blind`, `local_z`, and the global `z` and `p_value`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> peak = fg.pdf.Gaussian(x, fg.Parameter("mass", 1), 0.5)
        >>> model = fg.pdf.Sum([peak, fg.pdf.Uniform(x)], yields=[fg.Parameter("ns", 40, 0), 500])
        >>> nll = fg.NLL(model, model.sample(seed=1))
        >>> search = fg.significance(nll, "ns", search={"mass": [-3, -1, 1, 3]}, toys=100, seed=1)
        >>> search.to_pandas().round(3)
           mass  local_p_value  valid
        0  -3.0          0.392   True
        1  -1.0          0.117   True
        2   1.0          0.001   True
        3   3.0          0.380   True
        """
        return frame(
            {"local_p_value": self.local_p_values.ravel()},
            self.problems,
            named=grid_columns(self.names, self.points),
            blind=self.blind,
            local_z=self.local_z,
            z=self.z,
            p_value=self.p_value,
        )

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the local p-value over the range of the search, or for two parameters a map of the local significance.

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
        >>> peak = fg.pdf.Gaussian(x, fg.Parameter("mass", 1), 0.5)
        >>> model = fg.pdf.Sum([peak, fg.pdf.Uniform(x)], yields=[fg.Parameter("ns", 40, 0), 500])
        >>> nll = fg.NLL(model, model.sample(seed=1))
        >>> search = fg.significance(nll, "ns", search={"mass": [-3, -1, 1, 3]}, toys=100, seed=1)
        >>> figure = search.plot("search.png")
        >>> Path("search.png").exists()
        True
        """
        return display.plot_search(self, path, **options)


class _Scanner:
    """Scans data or toys. `problem` starts at the data's fit with no signal, and holds the axes' parameters."""

    def __init__(self, problem: Problem, poi: int, axes: Sequence[Axis], seed: int) -> None:
        self._poi, self._axes, self._indices = poi, axes, [each.position for each in axes]
        self.ensemble = Ensemble(problem, problem.start, Streams(seed, 1))
        self.places = np.array(list(itertools.product(*(each.points for each in axes))))
        self.shapes = {"highest": (), "euler": (len(axes),)}
        self._on_grids: dict[int, Any] = {}

    def _fit(self, problem: Problem, x: Floats, held: Sequence[int], problems: list[str]) -> Point:
        own = problem.starting(x, held)
        where = describe({problem.loss.names[index]: x[index] for index in [*held, *self._indices]})
        if not own.is_finite(start := own.at(x)):
            cause = problem.loss._why_not_finite(problem.named(x))
            raise InputError(f"The likelihood or its derivatives are not finite{where}. {cause or ''}".strip())
        point = envelopes.minimise(own, start, for_errors=False)
        problems += [f"The fit{where} is not valid. {each}" for each in doubts_about(own, point)[:1]]
        return point

    def at(self, problem: Problem, null: Floats, number: int, problems: list[str]) -> Point:
        """The fit with a signal at one place."""
        x = null.copy()
        x[self._indices] = self.places[number]
        return self._fit(problem, x, (), problems)

    def significances(self, rises: Floats) -> Floats:
        q = rises / self.ensemble.problem.loss.errordef
        return np.sqrt(np.where(q > TIE, q, 0)).reshape([len(each.points) for each in self._axes])

    def __call__(self, _: None, numbers: range) -> Rows:
        found, done = Rows.blank(len(numbers), self.shapes), 0
        for group in self.ensemble.groups(numbers):
            with np.errstate(all="ignore"), blas_threads.suited_to(len(self.ensemble.problem.start), inverts=True):
                null, values = self._together(group)
            for row, tables in enumerate(group):
                problems: list[str] = []
                try:
                    z = self.significances(self._completed(tables, null[row], values[row], problems))
                    found.arrays["highest"][done + row] = excursions.highest(z, self._axes)
                    found.arrays["euler"][done + row] = excursions.euler_characteristics(z)
                except FitgraphError as error:
                    problems.append(str(error))
                if problems:
                    found.problems[done + row] = (problems[0],)
            done += len(group)
        return found

    def _together(self, group: Sequence[Tables]) -> tuple[Floats, Floats]:
        """Each toy's fit with no signal; and its minima without one and at each place, or NaN where those failed."""
        ensemble = self.ensemble
        start, values = (
            np.tile(ensemble.problem.start, (len(group), 1)),
            np.full((len(group), 1 + len(self.places)), math.nan),
        )
        if (evaluate := ensemble.evaluator(group)) is None:
            return start, values
        null = ensemble.minima(evaluate, start, [self._poi])
        values[:, 0], rows = null.value, np.flatnonzero(np.isfinite(null.value))
        start[rows] = null.x[rows]
        for number, place in enumerate(self.places):
            x = start.copy()
            x[:, self._indices] = place
            own = evaluate if not (compiled := self._compiled_for(number)) else ensemble.evaluator(group, compiled)
            if own:
                values[:, 1 + number] = ensemble.minima(own, x, (), rows).value
        return start, values

    def _compiled_for(self, number: int) -> Any:
        """Numerical integrals need grids that suit the signal's place."""
        problem = self.ensemble.problem
        if number not in self._on_grids and problem.objective.grids:
            x = problem.start.copy()
            x[self._indices] = self.places[number]
            self._on_grids[number] = problem.loss._compiled_at(x)
        return self._on_grids.get(number)

    def _completed(self, tables: Tables, null: Floats, values: Floats, problems: list[str]) -> Floats:
        """How far a signal at each place lowers the loss. The full minimiser does what the batch has left."""
        if np.isnan(values).any():
            problem = self.ensemble.problem_of(tables)
            if np.isnan(values[0]):
                null, values[0] = self._fit(problem, null, [self._poi], problems)[:2]
            for number in np.flatnonzero(np.isnan(values[1:])).tolist():
                values[1 + number] = self.at(problem, null, number, problems).value
        return values[0] - values[1:]  # type: ignore[no-any-return]


def searched(
    loss: Loss, poi: Any, search: Mapping[Any, Any], toys: Any, method: Any, running: Running, options: FitOptions
) -> Search:
    from scipy.special import log_ndtr, ndtr, ndtri_exp

    if method is not None and method not in _METHODS:
        raise InputError(f"There is no method {method!r}. The choices are {listed(_METHODS)}.")
    count = _TOYS if toys is None else checked_count(toys, "The number of toys of a search", _MIN_TOYS)
    seed, problems = checked_seed(options.get("seed"), running.checkpoint), list[str]()
    given, (index,) = problem_for(loss, [poi], options)
    given.loss._require_model()
    axes = checked_axes(given, index, search)
    problem, null = _without_signal(given, index, axes, problems)
    axes = filled(Ensemble(problem, null.x, Streams(seed)), index, axes)
    scanner, names = _Scanner(problem, index, axes, seed), tuple(loss.names[each.position] for each in axes)
    fits = [scanner.at(problem, null.x, number, problems)[:2] for number in range(len(scanner.places))]
    z = scanner.significances(null.value - np.array([value for _, value in fits]))
    best = _polished(problem, fits[int(z.argmax())][0], axes)
    problems += check_regularity(problem.matching(best.x), best, index)
    Fits(problem, problems, best).check_samples([index])
    settings = {
        "parameter_of_interest": loss.names[index],
        "minimum": round(null.value, 3),
        "search": [names, *(each.points.round(6).tolist() for each in axes)],
    }
    with running.campaign(
        functools.partial(_Scanner, problem, index, axes, seed) if running.executor else lambda: scanner,
        lambda: fingerprint("search", seed, given, given.start, **settings),
    ) as campaign:
        found = campaign.run(range(count), scanner.shapes, min(scanner.ensemble.batch, 128))
    method, log_p, error = _global(found, excursions.highest(z, axes), method, problems)
    if method != "toys" and not any(each.is_range for each in axes):
        # A few points cannot give more chances than their number.
        log_p = min(log_p, float(log_ndtr(-z.max())) + math.log(z.size))
    local_z = math.sqrt(max(null.value - best.value, 0) / problem.loss.errordef)
    return Search(
        _captions=loss._table.captions(),
        z=max(-float(ndtri_exp(log_p)), 0.0),
        p_value=math.exp(log_p),
        error=error,
        local_z=local_z,
        local_p_value=tail(local_z),
        best=problem.named(best.x),
        names=names,
        points=axes[0].points if len(axes) == 1 else tuple(each.points for each in axes),
        local_p_values=ndtr(-z),
        method=method,
        toys=count,
        seed=seed,
        failed_toys=len(found.problems),
        blind=tuple(each.name for each in loss._blindings),
        problems=reported(problems + too_many_failed(len(found.problems), count), stacklevel=4),
    )


def _without_signal(given: Problem, poi: int, axes: Sequence[Axis], problems: list[str]) -> tuple[Problem, Point]:
    """The problem of a signal that is not negative, started from the fit with none; and that fit."""
    name, indices = given.loss.names[poi], [each.position for each in axes]
    if given.lower[poi] > 0:
        raise InputError(f"A significance tests {name} = 0, which its lower bound ({given.lower[poi]:g}) excludes.")
    x, lower, upper = given.start.copy(), given.lower.copy(), given.upper.copy()
    x[poi], lower[poi], upper[poi], x[indices] = 0, 0, math.inf, [each.points[0] for each in axes]
    problem = dataclasses.replace(given, lower=lower, upper=upper).starting(x, indices)
    null = Fits(problem.starting(x, [poi]), problems, data=" with no signal").best
    for axis in axes:
        moved = np.where(np.arange(len(x)) == axis.position, axis.points[0] + 0.7 * np.ptp(axis.points), null.x)
        if not abs(problem.objective.value(moved) - null.value) < 1e-3 * problem.loss.errordef:
            raise InputError(
                f"The likelihood depends on '{given.loss.names[axis.position]}' even with {name} = 0, so there is "
                "nothing to search in it. Leave it out of search=, and it is profiled."
            )
    return problem.starting(null.x), null


def _polished(problem: Problem, x: Floats, axes: Sequence[Axis]) -> Point:
    """The best point of the scan, and then the best fit between its neighbours."""
    own = problem.starting(x)
    point, lower, upper, fixed = own.at(x), own.lower.copy(), own.upper.copy(), own.fixed.copy()
    for position, points, _ in (each for each in axes if each.is_range):
        place = int(points.searchsorted(x[position]))
        lower[position], upper[position] = points[max(place - 1, 0)], points[min(place + 1, len(points) - 1)]
        fixed[position] = False
    own = dataclasses.replace(own, lower=lower, upper=upper, fixed=fixed)
    found = envelopes.minimise(own, point, for_errors=False) if own.is_finite(point) else point
    return found if found.value < point.value and not own.is_meaningless(found.x) else point


def _global(found: Rows, z: float, method: str | None, problems: list[str]) -> tuple[str, float, float]:
    """The method, the logarithm of the p-value, and the error of the p-value."""
    highest, euler = found.arrays["highest"], found.arrays["euler"]
    share, count = share_from(highest, z), len(highest)
    if method == "toys" or (method is None and share * count >= _MIN_COUNTED - 1e-6):
        problems += [too_few_toys(count)] * (not share)
        return "toys", math.log(share) if share else -math.inf, binomial_error(share, count)
    if not len(euler := euler[np.isfinite(highest)]):
        raise FitgraphError(f"No toy of the search could be fitted. {found.problems[0][0]}")
    # The formula is asymptotic, so it is tried on the toys' own tail.
    level = float(np.nanquantile(highest, 1 - min(3 * _MIN_COUNTED / count, 0.2)))
    (log_p, relative), seen = excursions.extrapolated(euler, level), share_from(highest, level)
    if abs(log_p - math.log(seen)) > 0.2 + 3 * math.hypot(relative, binomial_error(seen, count) / seen):
        problems.append(
            f"The up-crossings predict that {math.exp(log_p):.2g} of the toys exceed {level:.2f} σ, and {seen:.2g} do. "
            "There are too few events or points for the formula. Use more toys, and method='toys'."
        )
    log_p, relative = excursions.extrapolated(euler, z)
    return "upcrossings", log_p, relative * math.exp(log_p)
