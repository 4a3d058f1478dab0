"""Where a study's toys come from, and how a run of them is fitted."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit import weighted_errors
from fitgraph.inference.fit.fitting import find_minimum, result_at
from fitgraph.inference.fit.result import Result
from fitgraph.inference.toys.ensemble import Ensemble, Lowest, Streams
from fitgraph.likelihood.loss import Draw, Loss, Tables
from fitgraph.linalg import blas_threads
from fitgraph.model.variables import by_element, complete, unknown_name
from fitgraph.model.variables import number as as_number
from fitgraph.optimize import batched_newton
from fitgraph.optimize.envelopes import Alternative, widening
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Rows, Shapes


def shapes_of(problem: Problem) -> Shapes:
    """What a study keeps of each toy."""
    return {"values": problem.start.shape, "errors": problem.start.shape, "fval": ()}


def _fit_alone(found: Rows, row: int, problem: Callable[[], Problem]) -> None:
    """With the full minimiser."""
    for array in found.arrays.values():
        array[row] = math.nan
    try:
        result = result_at(own := problem(), find_minimum(own))
    except FitgraphError as error:
        found.problems[row] = (str(error),)
        return
    found.arrays["values"][row], found.arrays["errors"][row] = [*result.values.values()], [*result.errors.values()]
    found.arrays["fval"][row] = result.fval
    if result.problems:
        found.problems[row] = result.problems


def _problem(loss: Any, options: tuple[Any, Any, str]) -> Problem:
    fixed, bounds, errors = options
    return dataclasses.replace(Problem.of(loss, None, fixed, bounds), errors=weighted_errors.checked_method(errors))


def _truth(problem: Problem, values: Mapping[Any, float]) -> Floats:
    given, chosen = by_element(values, problem.loss._positions), complete(problem.loss.parameters, values)
    return np.array([chosen[name] if name in given else start for name, start in problem.named(problem.start).items()])


def _fitted_values(problem: Problem) -> Mapping[str, float]:
    result = result_at(problem, find_minimum(problem))
    if not result.valid:
        raise FitgraphError(f"Toys are drawn at the fit, which is not valid. {result.problems[0]} Or give values=.")
    return result.values


class OtherModel(NamedTuple):
    """The model that a bias study draws from."""

    loss: Loss
    values: Mapping[str, float]

    @classmethod
    def of(cls, given: Any, values: Any, fitted: Any) -> OtherModel:
        """`values` may also give the truth of a parameter that only the `fitted` loss has."""
        if not isinstance(given, Loss | Result):
            raise InputError(f"drawn_from= takes a loss or the result of a fit, not a {type(given).__name__}.")
        loss = Problem.of(given.loss if isinstance(given, Result) else given).loss
        loss._require_model()
        known = Problem.of(fitted).loss._positions | loss._positions
        chosen = {name: as_number(each, f"The value of '{name}'") for name, each in by_element(values, known).items()}
        if (name := first_of(chosen.keys() - known.keys())) is not None:
            raise unknown_name(name, known)
        if isinstance(given, Result):
            given._warn_if_invalid()
            return cls(loss, given.values | chosen)
        held = {name: value for name, value in chosen.items() if name in loss._positions}
        return cls(loss, {**_fitted_values(Problem.of(loss, None, held)), **chosen})

    def draw_for(self, loss: Loss, values: Mapping[str, float]) -> Draw:
        """The data are this model's, and the centres of constraints are drawn from those of the loss."""
        theirs, ours = self.loss._data_tables(), loss._data_tables()
        if theirs.keys() != ours.keys():
            raise InputError(
                "drawn_from= must be a model of the same data: the same terms, observables, ranges and bins."
            )
        observed = [{key: node.attr.array.tobytes() for key, node in each.items()} for each in (theirs, ours)]
        if any(own != observed[1][key] and own in observed[1].values() for key, own in observed[0].items()):
            raise InputError("drawn_from= has the same data in other terms. Add up both losses in the same order.")
        data, rest = self.loss._toys({name: self.values[name] for name in self.loss.names}), loss._toys(values)

        def draw(generator: Generator) -> Tables:
            drawn = data(generator)
            return rest(generator) | {ours[key]: drawn[node] for key, node in theirs.items() if node in drawn}

        return draw


class ModelToys:
    """Toys that a loss draws from its own model, or that come from `other`."""

    def __init__(
        self, loss: Any, seed: int, values: Any, options: tuple[Any, Any, str], other: OtherModel | None = None
    ) -> None:
        self.problem, self.seed, self.other, self._local = _problem(loss, options), seed, other, threading.local()
        self.problem.loss._require_model()
        if other:
            own = self.problem.named(find_minimum(self.problem, for_errors=False).x)
            indices = {each.index.name for each in self.problem.loss._envelopes}
            values = own | {name: value for name, value in other.values.items() if name in own.keys() - indices}
        self.truth = _truth(self.problem, _fitted_values(self.problem) if values is None else values)

    def _draw(self) -> Draw | None:
        return self.other and self.other.draw_for(self.problem.loss, self.problem.named(self.truth))

    def loss_of(self, number: int) -> Loss:
        loss = self.problem.loss
        draw = self._draw() or loss._toys(self.problem.named(self.truth))
        return loss._with_tables(draw(Streams(self.seed).of(number)))

    @property
    def batch(self) -> int:
        return self._ensemble().batch

    def _ensemble(self) -> Ensemble:
        """Each thread has its own, since drawing changes it."""
        if not hasattr(self._local, "ensemble"):
            self._local.ensemble = Ensemble(self.problem, self.truth, Streams(self.seed), self._draw())
        return self._local.ensemble  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def fitter(self) -> Callable[[range], Iterator[Rows]]:
        """For one thread."""
        ensemble, loss, scatter = self._ensemble(), self.problem.loss, None
        if ensemble.compiled and loss._is_weighted and self.problem.errors != "uncorrected":
            scatter = loss._compiled_at(self.truth, scatter=self.problem.errors)
        return lambda numbers: (found for _, found in fitted_groups(ensemble, scatter, numbers))


def fitted_groups(ensemble: Ensemble, scatter: Any, numbers: range) -> Iterator[tuple[list[Tables], Rows]]:
    """The data and the fits of each group of toys. `scatter` is what corrects errors for weights, if anything does."""
    for group in ensemble.groups(numbers):
        with np.errstate(all="ignore"), blas_threads.suited_to(len(ensemble.problem.start), inverts=True):
            found = _together(ensemble, group, scatter)
        for row in np.flatnonzero(~(found.arrays["errors"] >= 0).all(axis=1)).tolist():
            _fit_alone(found, row, functools.partial(ensemble.problem_of, group[row]))
        yield group, found


def _together(ensemble: Ensemble, group: Sequence[Tables], scatter: Any) -> Rows:
    """A toy that this cannot settle has errors of NaN."""
    problem, evaluate, rows = ensemble.problem, ensemble.evaluator(group), np.arange(len(group))
    of_scatter = scatter and ensemble.evaluator(group, scatter)
    if evaluate is None or (scatter and (of_scatter is None or problem.switching)):
        return Rows.blank(len(group), shapes_of(problem))
    unit, minima, errors = problem.loss.errordef, [], []
    for own, found in ensemble.minima_by_choice(evaluate, np.tile(problem.start, (len(group), 1))):
        covariance = batched_newton.inverses(found.hessian, ~own.fixed)
        if of_scatter:
            middle_value, _, middle = of_scatter(rows, found.x)
            covariance = covariance @ np.where(np.outer(~own.fixed, ~own.fixed), middle, 0) @ covariance
            found.converged[~np.isfinite(middle_value)] = False
        minima.append(found)
        errors.append(np.sqrt(2 * unit * covariance.diagonal(axis1=1, axis2=2)))
    x, value, choice = Lowest.among(minima)
    chosen = np.array(errors)[choice, rows]
    if problem.switching:
        others = [
            Alternative(0, each.x, (each.value - value) / unit, own) for each, own in zip(minima, errors, strict=True)
        ]
        chosen = chosen * widening(x, chosen, others)
    return Rows({"values": x, "errors": np.where(np.isnan(value)[:, None], math.nan, chosen), "fval": value}, {})


class UserToys:
    """Toys that the user's function makes."""

    batch, other = 1, None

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
            np.where(problem.held, problem.start, np.clip(self.truth, problem.lower, problem.upper))
        )

    def fitter(self) -> Callable[[range], Iterator[Rows]]:
        return self._fitted

    def _fitted(self, numbers: range) -> Iterator[Rows]:
        for each in numbers:
            found = Rows.blank(1, shapes_of(self.problem))
            _fit_alone(found, 0, functools.partial(self._problem_of, each))
            yield found
