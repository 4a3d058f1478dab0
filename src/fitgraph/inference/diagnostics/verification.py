"""`Result.check`: the slower, independent checks that a careful analyst makes of a fit."""

from __future__ import annotations

import importlib.util
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitgraph import display
from fitgraph.errors import FitgraphError, FitgraphWarning
from fitgraph.inference.fit.conditional_fits import Outcome
from fitgraph.inference.fit.fitting import lowest_minima
from fitgraph.inference.frames import frame
from fitgraph.inference.toys.ensemble import checked_count, checked_seed
from fitgraph.inference.toys.run import toys as toy_study
from fitgraph.likelihood.compiled.derivatives import EAGER
from fitgraph.likelihood.compiled.objective import Objective
from fitgraph.optimize import corners

if TYPE_CHECKING:
    from pandas import DataFrame

    from fitgraph.inference.fit.result import Result

# Profiles are made for this many parameters at most, and Minuit is run on no more than that many.
_MAX_PROFILES, _MAX_FOR_MINUIT = 40, 60


class Comparison(NamedTuple):
    """One row of the table that `Result.check` makes.

    Attributes
    ----------
    check : str
        The kind of check, such as "Restarts", "Profile" or "Toys".
    subject : str
        What was compared.
    found : str
        What the check found.
    expected : str
        What that was compared with.
    passed : bool or None
        False if the two differ by too much, and None if the check could not be made.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> first = result.check(restarts=2, toys=0).comparisons[0]
    >>> first.check, first.subject, first.passed
    ('Restarts', 'the lowest of 2', True)
    """

    check: str
    subject: str
    found: str
    expected: str
    passed: bool | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdict(Outcome):
    """The outcome of `Result.check`, which prints as a table.

    Attributes
    ----------
    comparisons : tuple of Comparison
        The rows of the table.
    valid : bool
        True if the fit is valid and no comparison failed.
    problems : tuple of str
        The fit's own problems, and a sentence for each comparison that failed.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> verdict = result.check(restarts=2, toys=0)
    >>> verdict.valid, verdict.problems
    (True, ())
    """

    comparisons: tuple[Comparison, ...]

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each comparison.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            The columns `check`, `subject`, `found`, `expected`, `passed` and `valid`, which is that of the whole
            verdict. `passed` is missing for a check that was not made. `attrs` has `valid` and `problems`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> table = result.check(restarts=2, toys=0).to_pandas()
        >>> table[["check", "subject", "passed"]].head(2)
                  check          subject  passed
        0      Restarts  the lowest of 2    True
        1  Machine code         the loss    True
        """
        columns = {name: [getattr(row, name) for row in self.comparisons] for name in Comparison._fields}
        return frame(columns, self.problems).astype({"passed": "boolean"})

    def __repr__(self) -> str:
        return display.check_table(self)


def check(result: Result, restarts: int, toys: int, seed: int) -> Verdict:
    restarts, toys = checked_count(restarts, "restarts", 0), checked_count(toys, "The number of toys", 0)
    seed, rows = checked_seed(seed), list[Comparison]()
    with warnings.catch_warnings(action="ignore", category=FitgraphWarning), np.errstate(all="ignore"):
        rows += _restarts(result, restarts, seed) if restarts else []
        if result.valid and len(result.fixed) < len(result.names):
            rows += [*_derivatives(result, seed), *_profiles(result), *_minuit(result)]
            rows += _toys(result, toys, seed) if toys else []
    rows = [row if row.passed is None else row._replace(passed=bool(row.passed)) for row in rows]
    failures = [
        f"{row.check}: {row.subject} is {row.found}, against {row.expected}." for row in rows if row.passed is False
    ]
    return Verdict(comparisons=tuple(rows), problems=(*result.problems, *failures))


def _inside(result: Result) -> list[str]:
    """Free and not on a bound; those without a constraint first, which are usually the ones that are quoted."""
    auxiliaries = result.loss._auxiliaries()
    return sorted((n for n in result.names if n not in result.fixed + result.at_bound), key=auxiliaries.__contains__)


def _restarts(result: Result, count: int, seed: int) -> Iterator[Comparison]:
    problem = result._problem.starting(result._point.x)
    lowest = min(lowest_minima(problem, count, seed)[0].value, result.fval)
    is_same = result.fval - lowest < 0.01 * problem.unit(lowest)
    yield Comparison("Restarts", f"the lowest of {count}", f"{lowest:.4f}", f"{result.fval:.4f}", is_same)


def _derivatives(result: Result, seed: int) -> Iterator[Comparison]:
    """Half a standard deviation from the minimum, where the gradient is not 0."""
    problem, x = result._problem, result._point.x
    objective, unit = problem.objective, problem.unit(result.fval)
    plain = Objective(result.loss._compiled_at, result.loss.names, result.loss._at_start, device=EAGER).value(x)
    value = objective.value(x)
    is_same = abs(value - plain) < 1e-3 * unit + 1e-9 * abs(value)
    yield Comparison("Machine code", "the loss", f"{value:.6f}", f"NumPy's {plain:.6f}", is_same)
    if corners.moving(problem, x) or result.loss._kinked_at_zero:
        yield Comparison("Derivatives", "the loss has kinks", "", "", None)
        return
    room, curvature = np.minimum(x - problem.lower, problem.upper - x), result._point.hessian.diagonal()
    sigma = np.where(problem.fixed | ~(curvature > 0), 0, np.minimum(np.sqrt(2 * unit / curvature), room))
    direction = (
        sigma * np.random.default_rng(seed).choice([-1, 1], len(x)) / math.sqrt(int(np.count_nonzero(sigma)) or 1)
    )
    there, step = x + 0.5 * direction, 0.02
    point = problem.at(there)
    (low, low_slope), (high, high_slope) = (objective.gradient(there + sign * step * direction) for sign in (-1, 1))
    for subject, exact, difference in (
        ("a slope", point.gradient @ direction, (high - low) / (2 * step)),
        ("a curvature", direction @ (point.hessian @ direction), (high_slope - low_slope) @ direction / (2 * step)),
    ):
        is_close = abs(exact - difference) <= 0.01 * max(abs(difference), 0.1 * unit)
        yield Comparison("Derivatives", subject, f"{exact:.5g}", f"{difference:.5g} by differences", is_close)


def _profiles(result: Result) -> Iterator[Comparison]:
    names = _inside(result)
    for name in names[:_MAX_PROFILES]:
        error, index = result.errors[name], result.names.index(name)
        try:
            sides = result.minos(name)
        except FitgraphError as failure:
            yield Comparison("Profile", f"the interval of '{name}'", "missing", str(failure).rstrip("."), False)
            continue
        bounds = result._problem.lower[index], result._problem.upper[index]
        reach = [
            abs(side) / error
            for side, bound in zip(sides, bounds, strict=True)
            if abs(side) < 0.999 * abs(bound - result.values[name])
        ]
        is_close = all(2 / 3 < each < 3 / 2 for each in reach) and (len(reach) < 2 or 0.85 < np.mean(reach) < 1.18)
        yield Comparison(
            "Profile", f"the interval of '{name}'", "{:+.3g} {:+.3g}".format(*sides), f"±{error:.3g}", bool(is_close)
        )
    if len(names) > _MAX_PROFILES:
        yield Comparison("Profile", f"{len(names) - _MAX_PROFILES:,} more parameters", "", "", None)


def _minuit(result: Result) -> Iterator[Comparison]:
    """From the fit's own start, and with none of its derivatives."""
    problem, names = result._problem, _inside(result)
    if not importlib.util.find_spec("iminuit") or not 0 < len(names) <= _MAX_FOR_MINUIT:
        yield Comparison("Minuit", f"needs iminuit, and 1 to {_MAX_FOR_MINUIT} free parameters", "", "", None)
        return
    from iminuit import Minuit

    minuit = Minuit(problem.objective.value, problem.start, name=result.names)
    minuit.errordef, minuit.tol = problem.unit(result.fval), 0.01
    minuit.limits, minuit.fixed = list(zip(problem.lower, problem.upper, strict=True)), problem.fixed
    sigmas = dict(zip(result.names, np.sqrt(result._plain_variances), strict=True))
    minuit.errors = [sigma if sigma > 0 else 1.0 for sigma in sigmas.values()]
    excess = (minuit.migrad().fval - result.fval) / minuit.errordef
    if not minuit.valid or not excess < 0.01:
        yield Comparison("Minuit", "did not reach the minimum", f"{minuit.fval:.4f}", f"{result.fval:.4f}", None)
        return
    yield Comparison("Minuit", "the minimum", f"{minuit.fval:.4f}", f"{result.fval:.4f}", excess > -0.01)
    # Its change of variables distorts errors near a bound, and its small steps those across kinks.
    room = dict(
        zip(result.names, np.minimum(result._point.x - problem.lower, problem.upper - result._point.x), strict=True)
    )
    is_smooth = not (problem.switching or corners.moving(problem, result._point.x))
    if is_smooth and all(room[n] > 2 * sigmas[n] for n in result.names if n not in result.fixed):
        errors = minuit.hesse().errors
        worst = max(names, key=lambda name: abs(math.log(errors[name] / sigmas[name])))
        is_close = abs(errors[worst] / sigmas[worst] - 1) < 0.1 if minuit.accurate else None
        yield Comparison("Minuit", f"the error of '{worst}'", f"{errors[worst]:.3g}", f"{sigmas[worst]:.3g}", is_close)


def _toys(result: Result, count: int, seed: int) -> Iterator[Comparison]:
    problem = result._problem
    fixed = {
        name: result.values[name] if held else False for name, held in zip(result.names, problem.held, strict=True)
    }
    bounds = dict(zip(result.names, zip(problem.lower, problem.upper, strict=True), strict=True))
    try:
        study = toy_study(
            result.loss, count, seed=seed, values=result.values, fixed=fixed, bounds=bounds, errors=problem.errors
        )
    except FitgraphError:
        yield Comparison("Toys", "the loss cannot draw them", "", "", None)
        return
    yield Comparison(
        "Toys", "the number of invalid fits", f"{study.failed}", f"{count // 20} at most", study.failed <= count // 20
    )
    if (valid := count - study.failed) < 20:
        return
    # A bias must be both significant and large enough to matter.
    margin = 3.5 / math.sqrt(valid)
    for name in _inside(result)[:_MAX_PROFILES]:
        pulls, (low, high) = study.pulls[name][study.valid], bounds[name]
        if min(result.values[name] - low, high - result.values[name]) < 2 * result.errors[name]:
            yield Comparison("Toys", f"'{name}' is within 2 σ of a bound", "", "", None)
            continue
        mean, width = float(np.nanmean(pulls)), float(np.nanstd(pulls))
        is_close = abs(mean) < 0.1 + margin and abs(width - 1) < 0.05 + margin * math.sqrt(0.5)
        yield Comparison("Toys", f"the pull of '{name}'", f"{mean:+.2f} ± {width:.2f}", "0 ± 1", is_close)
