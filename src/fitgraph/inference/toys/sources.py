"""Where a study's toys come from, and how a run of them is fitted."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit import weighted_errors
from fitgraph.inference.fit.fitting import find_minimum, result_at
from fitgraph.inference.toys.ensemble import Ensemble, Streams
from fitgraph.likelihood.loss import Loss, Tables
from fitgraph.linalg import blas_threads
from fitgraph.model.variables import by_element, complete
from fitgraph.optimize import batched_newton
from fitgraph.optimize.problem import Problem
from fitgraph.parallel import checkpoints


class Fitted(NamedTuple):
    """For a group of toys."""

    x: Floats
    errors: Floats
    fval: Floats
    problems: dict[int, tuple[str, ...]]

    @classmethod
    def blank(cls, count: int, width: int) -> Fitted:
        return cls(np.full((count, width), math.nan), np.full((count, width), math.nan), np.full(count, math.nan), {})

    def put(self, start: int, part: Fitted) -> slice:
        """From row `start` on, leaving out what falls outside. Returns the rows."""
        low, high = (min(max(end, 0), len(self.x)) for end in (start, start + len(part.x)))
        for own, given in zip(self[:3], part[:3], strict=True):
            own[low:high] = given[low - start : high - start] if low < high else own[:0]
        self.problems.update((start + row, each) for row, each in part.problems.items() if low <= start + row < high)
        return slice(low, high)

    def record(self, first: int) -> dict[str, Any]:
        arrays = dict(zip(("values", "errors", "fval"), map(checkpoints.packed, self[:3]), strict=True))
        return {"first": first, **arrays, "problems": list(self.problems.items())}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Fitted:
        x, errors, fval = (checkpoints.unpacked(record[key]) for key in ("values", "errors", "fval"))
        problems = {row: tuple(each) for row, each in record["problems"]}
        return cls(x.reshape(len(fval), -1), errors.reshape(len(fval), -1), fval, problems)

    def fit(self, row: int, problem: Callable[[], Problem]) -> None:
        """With the full minimiser."""
        try:
            result = result_at(own := problem(), find_minimum(own))
        except FitgraphError as error:
            self.problems[row] = (str(error),)
            return
        self.x[row], self.errors[row], self.fval[row] = (
            [*result.values.values()],
            [*result.errors.values()],
            result.fval,
        )
        if result.problems:
            self.problems[row] = result.problems


def _problem(loss: Any, options: tuple[Any, Any, str]) -> Problem:
    fixed, bounds, errors = options
    return dataclasses.replace(Problem.of(loss, None, fixed, bounds), errors=weighted_errors.checked_method(errors))


def _truth(problem: Problem, values: Mapping[Any, float]) -> Floats:
    given, chosen = by_element(values, problem.loss._positions), complete(problem.loss.parameters, values)
    return np.array([chosen[name] if name in given else start for name, start in problem.named(problem.start).items()])


class ModelToys:
    """Toys that a loss draws from its own model."""

    def __init__(self, loss: Any, seed: int, values: Any, options: tuple[Any, Any, str], first: int) -> None:
        self.problem, self.seed, self._local = _problem(loss, options), seed, threading.local()
        self.problem.loss._require_model()
        if values is None:
            result = result_at(self.problem, find_minimum(self.problem))
            if not result.valid:
                raise FitgraphError(
                    f"Toys are drawn at the fit, which is not valid. {result.problems[0]} Or give values=."
                )
            values = result.values
        self.truth = _truth(self.problem, values)

    def loss_of(self, number: int) -> Loss:
        loss = self.problem.loss
        return loss._with_tables(loss._toys(self.problem.named(self.truth))(Streams(self.seed).of(number)))

    @property
    def batch(self) -> int:
        return self._ensemble().batch

    def _ensemble(self) -> Ensemble:
        """Each thread has its own, since drawing changes it."""
        if not hasattr(self._local, "ensemble"):
            self._local.ensemble = Ensemble(self.problem, self.truth, Streams(self.seed))
        return self._local.ensemble  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def fitter(self) -> Callable[[range], Iterator[Fitted]]:
        """For one thread."""
        ensemble, loss, scatter = self._ensemble(), self.problem.loss, None
        if ensemble.compiled and loss._is_weighted and self.problem.errors != "uncorrected":
            scatter = loss._compiled_at(self.truth, scatter=self.problem.errors)
        return lambda numbers: (found for _, found in fitted_groups(ensemble, scatter, numbers))


def fitted_groups(ensemble: Ensemble, scatter: Any, numbers: range) -> Iterator[tuple[list[Tables], Fitted]]:
    """The data and the fits of each group of toys. `scatter` is what corrects errors for weights, if anything does."""
    for group in ensemble.groups(numbers):
        with np.errstate(all="ignore"), blas_threads.suited_to(len(ensemble.problem.start), inverts=True):
            found = _together(ensemble, group, scatter)
        for row in np.flatnonzero(~(found.errors >= 0).all(axis=1)).tolist():
            found.x[row] = found.errors[row] = found.fval[row] = math.nan
            found.fit(row, functools.partial(ensemble.problem_of, group[row]))
        yield group, found


def _together(ensemble: Ensemble, group: Sequence[Tables], scatter: Any) -> Fitted:
    """A toy that this cannot settle has errors of NaN."""
    problem, evaluate = ensemble.problem, ensemble.evaluator(group)
    of_scatter = scatter and ensemble.evaluator(group, scatter)
    if evaluate is None or (scatter and of_scatter is None):
        return Fitted.blank(len(group), len(problem.start))
    x, value, hessian, converged = ensemble.minima(problem, evaluate, np.tile(problem.start, (len(group), 1)))
    covariance = batched_newton.inverses(hessian, ~problem.fixed)
    if of_scatter:
        middle_value, _, middle = of_scatter(np.arange(len(group)), x)
        covariance = covariance @ np.where(np.outer(~problem.fixed, ~problem.fixed), middle, 0) @ covariance
        converged &= np.isfinite(middle_value)
    errors = np.sqrt(2 * problem.loss.errordef * covariance.diagonal(axis1=1, axis2=2))
    return Fitted(x, np.where(converged[:, None], errors, math.nan), value, {})


class UserToys:
    """Toys that the user's function makes."""

    batch = 1

    def __init__(self, make: Any, seed: int, values: Any, options: tuple[Any, Any, str], first: int) -> None:
        if values is None:
            raise InputError("Toys that a function makes need values=, the true values that their pulls refer to.")
        self._make, self.seed, self._options = make, seed, options
        self.problem = _problem(self.loss_of(first), options)
        self.truth = _truth(self.problem, values)

    def loss_of(self, number: int) -> Loss:
        return self._make(Streams(self.seed).of(number))  # type: ignore[no-any-return]

    def _problem_of(self, number: int) -> Problem:
        problem = _problem(self.loss_of(number), self._options)
        if problem.loss.names != self.problem.loss.names:
            raise InputError(f"This toy has other parameters than the first: {', '.join(problem.loss.names)}.")
        return problem.starting(
            np.where(problem.fixed, problem.start, np.clip(self.truth, problem.lower, problem.upper))
        )

    def fitter(self) -> Callable[[range], Iterator[Fitted]]:
        return self._fitted

    def _fitted(self, numbers: range) -> Iterator[Fitted]:
        for each in numbers:
            found = Fitted.blank(1, len(self.truth))
            found.fit(0, functools.partial(self._problem_of, each))
            yield found
