"""`fit`: minimise a loss, check the minimum, and work out the errors."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit import sample_errors, weighted_errors
from fitgraph.inference.fit.result import Result
from fitgraph.inference.fit.summary import Minimum
from fitgraph.likelihood.compiled.objective import Objective
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.python_check import compare_with_python
from fitgraph.likelihood.unbinned import NLL
from fitgraph.linalg import blas_threads
from fitgraph.model.pdf.envelope import by_index
from fitgraph.model.variables import ByName, describe
from fitgraph.optimize import (
    corners,
    envelopes,
    external,
    flat_minima,
    other_starts,
    quasi_newton,
    refinement,
    trust_region,
)
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.conditioning import Whitened
from fitgraph.optimize.convergence import check_convergence, listed
from fitgraph.optimize.multistart import minima
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.profile import LowerMinimumError, Profile
from fitgraph.optimize.staged_start import staged_prefit
from fitgraph.optimize.subsample_start import subsample_prefit

Minimiser = Callable[[Problem, Point], Point]
_MINIMISERS: dict[str, Minimiser] = {
    "newton": trust_region.minimise,
    "minuit": external.with_minuit,
    "scipy": external.with_scipy,
}


def fit(
    loss: Loss,
    *,
    start: Mapping[Any, float] | None = None,
    fixed: Mapping[Any, float | bool] | Sequence[Any] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    restarts: int = 0,
    seed: Any = 0,
    minimizer: str = "newton",
    errors: str = "sandwich",
) -> Result:
    """Minimise a loss, and return the best values of its parameters with their errors.

    No parameter is changed: the fitted values are in the result. Look at `result.valid` before you use them.

    Parameters
    ----------
    loss : Loss
        What to minimise, such as an `NLL` or a workspace's `nll()`.
    start : mapping, optional
        Start values by name, in place of the parameters' own.
    fixed : mapping or sequence, optional
        The parameters to hold. In a mapping, a number holds the parameter at that value, True holds it at its
        start, and False releases it. A list of names holds each at its start.
    bounds : mapping, optional
        `(lower, upper)` by name, in place of the parameters' own. None means no bound on that side.
    restarts : int, default 0
        How many more fits to run from random starts, to look for other minima. The lowest is returned, and
        `result.minima` lists them all.
    seed : int, default 0
        The seed of those random starts.
    minimizer : {"newton", "minuit", "scipy"}, default "newton"
        The built-in trust-region Newton method, iminuit (which must be installed), or SciPy.
    errors : {"sandwich", "sumw2", "uncorrected"}, default "sandwich"
        How the errors allow for event weights. It has no effect on a fit without weights.

    Returns
    -------
    Result
        The values, errors and covariance, and whether the fit is valid.

    Raises
    ------
    InputError
        If the loss or its derivatives are not finite at the start.

    Notes
    -----
    The covariance is 2 × errordef × H⁻¹, where H is the Hessian (the matrix of second derivatives) of the loss at
    its minimum. For a negative log-likelihood, errordef is 0.5. With weights the covariance is H⁻¹ D H⁻¹. For
    "sandwich", D is Σ w² g gᵀ, where g is the gradient of an event's log density. For "sumw2", it is the Hessian
    with the weights squared.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, model.sample(1000, seed=1))
    >>> result = fg.fit(nll)
    >>> result.valid
    True
    >>> print(f"{result.values['mean']:.3f} ± {result.errors['mean']:.3f}")
    0.018 ± 0.031
    >>> fg.fit(nll, fixed={"sigma": 1}).fixed
    ('sigma',)
    """
    if minimizer not in _MINIMISERS:
        raise InputError(f"There is no minimizer {minimizer!r}. The choices are {listed(_MINIMISERS)}.")
    problem = dataclasses.replace(Problem.of(loss, start, fixed, bounds), errors=weighted_errors.checked_method(errors))
    found = lowest_minima(problem, restarts, seed, minimizer)
    return result_at(problem, found[0], minimizer, found if restarts else ())


def lowest_minima(problem: Problem, restarts: int, seed: Any, minimizer: str = "newton") -> list[Point]:
    if not isinstance(restarts, int | np.integer) or restarts < 0:
        raise InputError(f"restarts must be a whole number, 0 or more, not {restarts!r}.")
    first = find_minimum(problem, minimizer)

    def search(restart: Problem) -> Point:
        # On grids of its own, and with no refinement, which a poor minimum would use up.
        own = copy.copy(problem.objective)
        point = find_minimum(dataclasses.replace(restart, objective=own), minimizer, refines=False)
        problem.objective.evaluations = own.evaluations
        return point

    lowest, *others = (minima(problem, first, restarts, seed, search) if restarts else []) or [first]
    if lowest is not first and problem.objective.grids:
        lowest = find_minimum(problem.starting(lowest.x), minimizer)
    return [lowest, *others]


def find_minimum(
    problem: Problem, minimizer: str = "newton", *, for_errors: bool = True, refines: bool = True
) -> Point:
    minimise = _MINIMISERS[minimizer] if for_errors else functools.partial(trust_region.minimise, for_errors=False)

    def staged(problem: Problem, start: Point) -> Point:
        return minimise(problem, staged_prefit(problem, start))

    first = subsample_prefit(problem)
    if first:
        point = minimise(problem, first)
    else:
        point = staged(problem, _checked_start(problem, quasi_newton.approached(problem, problem.start)))
    point = other_starts.lowest(problem, point, staged)
    point = envelopes.lowest(problem, point, lambda own, start: other_starts.lowest(own, staged(own, start), staged))
    if problem.switching:
        problem = _with_choice_of(problem, point)
        return _checked(problem, point, minimise, for_errors, refines)._replace(alternatives=point.alternatives)
    return _checked(problem, point, minimise, for_errors, refines)


def _with_choice_of(problem: Problem, point: Point) -> Problem:
    chosen = problem.matching(point.x)
    return chosen.starting(np.where(chosen.fixed, point.x, problem.start))


def _checked(problem: Problem, point: Point, minimise: Minimiser, for_errors: bool, refines: bool) -> Point:
    compare_with_python(problem.loss, problem.named(point.x))
    if refines:
        point = refinement.with_remarks(problem, refinement.refined(problem, point, minimise))
    if type(problem.objective) is Objective and problem.loss._misses_slopes_at(point.x):
        point = point.doubted(
            "The loss iterates or jumps, and at the minimum its derivatives miss that. Start there, or use "
            "fg.mode(autograd=False)."
        )
    smooth = problem
    if moving := corners.moving(problem, point.x):
        point = corners.allowed_for(problem, point, moving)
        smooth = problem.starting(point.x, [problem.index(name) for each in moving for name in each.names])
    if not for_errors:
        return point
    checked = flat_minima.checked(smooth, point, minimise)
    return point._replace(doubts=(*point.doubts, *checked.doubts[len(point.doubts) :])) if moving else checked


def _checked_start(problem: Problem, x: Floats) -> Point:
    point = problem.at(x)
    if problem.is_finite(point):
        return point
    values = problem.named(point.x)
    if not math.isfinite(point.value):
        cause = problem.loss._why_not_finite(values)
        raise InputError(cause or f"The loss is {point.value} at the start{describe(values)}.")
    # A start of 0 under a root or a power has a value and no slope, so step off it.
    room = np.minimum(problem.upper - problem.lower, np.maximum(abs(point.x), 1)) * 1e-6
    nudged = problem.at(
        np.where(problem.fixed, point.x, point.x + np.where(point.x + room < problem.upper, room, -room))
    )
    if problem.is_finite(nudged):
        return nudged
    broken = ~problem.fixed & ~(np.isfinite(point.gradient) & np.isfinite(point.hessian.diagonal()))
    names = np.array(problem.loss.names)[broken if broken.any() else ~problem.fixed]
    raise InputError(f"The derivatives of the loss in {listed(names)} are not finite at the start{describe(values)}.")


def result_at(problem: Problem, point: Point, minimizer: str = "newton", found: Sequence[Point] = ()) -> Result:
    problem = _with_choice_of(problem, point) if problem.switching else problem
    loss, floating = problem.loss, ~problem.fixed
    names, values = np.array(loss.names, object), problem.named(point.x)
    with np.errstate(all="ignore"), blas_threads.suited_to(len(point.x), inverts=True):
        inverse, covered, edm, problems, _ = check_convergence(problem, point)
        unit, notes = loss._unit(max(point.value, 0.0), int(floating.sum())), list(point.notes)
        covariance = 2 * unit * inverse
        plain = covariance.diagonal().copy()
        if corrects := loss._is_weighted and problem.errors != "uncorrected":
            covariance = 2 * loss.errordef * weighted_errors.corrected(problem, point, np.asarray(inverse), covered)
            problems += weighted_errors.problems_with(covariance, loss.names)
        if (of_samples := sample_errors.added_covariance(problem, point, inverse, covered)) is not None:
            covariance = np.asarray(covariance) + of_samples
            growth = np.nanmax(np.sqrt(covariance.diagonal() / (covariance - of_samples).diagonal()), initial=1) - 1
            notes.append(f"Errors include that of the normalising sample, which adds up to {growth:.1%}.")
        root = None
        if isinstance(point.factor, Whitened):
            notes.append(
                "The parameters are so strongly correlated that the covariance has too few digits to be used "
                "elsewhere. Measure the variables from the middle of the data to avoid that."
            )
            root = None if corrects or of_samples is not None else point.factor.root * math.sqrt(2 * unit)
    try:
        for index in np.flatnonzero(floating & ~covered):
            covariance[index, index] = plain[index] = (
                math.nan if problems or corrects else _one_sided_error(problem, point, int(index)) ** 2
            )
    except LowerMinimumError as lower:
        point = find_minimum(problem.starting(lower.point.x), minimizer)
        return result_at(problem, point, minimizer, [point, *found] if found else ())
    if problem.switching:
        factors = envelopes.widening(point.x, np.sqrt(np.maximum(plain, 0)) * covered, point.alternatives)
        covariance, plain = np.asarray(covariance) * np.outer(factors, factors), plain * factors**2
        root = None if root is None else factors[:, None] * root
        notes.append(_note_on_envelopes(problem, values))
    problems += [*point.doubts, *loss._problems(values)]
    samples = [term for term in loss._terms() if isinstance(term, NLL)]
    return Result(
        loss=loss,
        values=ByName(values),
        errors=ByName(problem.named(np.sqrt(np.where(covariance.diagonal() < 0, np.nan, covariance.diagonal())))),
        _covariance=covariance,
        fval=point.value,
        edm=edm,
        fixed=tuple(names[problem.fixed]),
        at_bound=tuple(names[floating & ((point.x <= problem.lower) | (point.x >= problem.upper))]),
        problems=tuple(problems),
        notes=(*notes, *loss._misspellings, *_notes(problem, point, plain), *weighted_errors.notes_on(problem)),
        events=sum(sample.events for sample in samples),
        events_outside=sum(sample.events_outside for sample in samples),
        minima=tuple(Minimum(each.value, problem.named(each.x)) for each in found or [point]),
        minimizer=minimizer,
        evaluations=problem.objective.evaluations,
        _plain_variances=plain,
        _covariance_root=root,
        _blindings=loss._blindings,
        _problem=problem,
        _point=point._replace(factor=None),
    )


def _note_on_envelopes(problem: Problem, values: Mapping[str, float]) -> str:
    free = [
        each for name, each in by_index(problem.loss._envelopes).items() if problem.index(name) in problem.switching
    ]
    chosen = (f"{each.index.name} chose '{each.pdfs[int(values[each.index.name])].label}'" for each in free[:5])
    return f"Errors come from the envelope, in which {', '.join(chosen)}{' and so on' * (len(free) > 5)}."


def _one_sided_error(problem: Problem, point: Point, index: int) -> float:
    """For a parameter on a bound, where the curvature says nothing."""
    unit, slope = problem.unit(point.value), point.gradient[index]
    # The profile is seldom much wider than the loss is with the others held.
    curvature = point.hessian.diagonal()[index]
    guess = min(unit / abs(slope), 3 * math.sqrt(unit / curvature) if curvature > 0 else math.inf)
    return abs(Profile(problem, point).crossing(index, 1 if slope > 0 else -1, unit, guess)[0])


def _notes(problem: Problem, point: Point, variances: Floats) -> list[str]:
    notes = []
    if approximated := problem.objective.approximated():
        notes.append(f"The derivatives of {listed(approximated)} are numerical.")
    unit = problem.unit(point.value)
    for index in np.flatnonzero(~problem.fixed & ~problem.free_at(point)):
        if (slope := abs(point.gradient[index])) * math.sqrt(variances[index]) > 10 * unit:
            notes.append(
                f"'{problem.loss.names[index]}' is pressed against its bound, where the curvature overstates its "
                f"error: the slope alone gives {unit / slope:.2g}. Use minos."
            )
    return notes
