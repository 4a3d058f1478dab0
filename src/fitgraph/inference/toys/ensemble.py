"""Toys of one loss at one point: their data, in groups, and a way to evaluate a whole group at once."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.likelihood.compiled.terms import AnyCompiled
from fitgraph.likelihood.loss import Draw, Tables, is_eager
from fitgraph.likelihood.python_check import compare_with_python
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.optimize import batched_newton, corners, envelopes
from fitgraph.optimize.batched_newton import Evaluate, Minima, Rows
from fitgraph.optimize.problem import Problem
from fitgraph.parallel import checkpoints
from fitgraph.parallel.checkpoints import Where
from fitgraph.tracing import modes

_MAX_IN_GROUP = 256
# Toys that are fitted one by one are slow, and a batch of them is lost to an interrupt.
_MAX_ALONE = 16
_PILOT_FAMILY, _MAX_PILOTS = 3, 64
_MAX_NUMBERS = 1 << 21
# The step of PCG64's own `jumped`: the golden ratio of its period.
_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835


def checked_count(count: Any, what: str, least: int = 1) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not least <= int(count) <= 10**9:
        raise InputError(f"{what} must be a whole number from {least} to a billion, not {count!r}.")
    return int(count)


def checked_seed(seed: Any, checkpoint: Where | None = None) -> int:
    """For None, that of the run in the checkpoint, or else a fresh one."""
    seed = checkpoints.seed_in(checkpoint) if seed is None else seed
    if seed is not None and (not isinstance(seed, numbers.Integral) or int(seed) < 0):
        raise InputError(f"The seed of toys must be a whole number, 0 or more, not {seed!r}.")
    return int(SeedSequence().generate_state(1)[0] if seed is None else seed)


def fingerprint(kind: str, seed: int | None, problem: Problem, near: Floats, **more: Any) -> dict[str, Any]:
    """For a checkpoint. The model and its data are known by the loss at a few points, which outlasts a release."""
    steps = np.sin(np.arange(1, len(near) + 1)) * np.where(near == 0, 1, near)
    steps[[problem.index(each.index) for each in problem.loss._envelopes]] = 0
    points = [np.clip(near + share * steps, problem.lower, problem.upper) for share in (0, 1e-3, -3e-2)]
    for index in problem.switching:
        choices = np.arange(problem.lower[index], problem.upper[index] + 1)
        points += [np.where(np.arange(len(near)) == index, choice, near) for choice in choices]
    held, objective = problem.held, problem.loss._objective()
    return {
        "kind": kind,
        "seed": seed,
        "parameters": problem.loss.names,
        "bounds or fixed parameters": [
            each.tolist() for each in (problem.lower, problem.upper, held, problem.start[held])
        ],
        **{key.replace("_", " "): value for key, value in more.items()},
        "model or data": [objective.value(point) for point in points],
    }


class Streams:
    """Random numbers for each toy, which depend only on the seed, the `family` and the toy's number."""

    def __init__(self, seed: int, family: int = 0) -> None:
        self._bits = PCG64(SeedSequence(seed, spawn_key=(family,)))
        self._start, self._generator = self._bits.state, Generator(self._bits)

    def of(self, number: int) -> Generator:
        """Good until the next call."""
        self._bits.state = self._start
        self._bits.advance(number * _JUMP % 2**128)
        return self._generator


class Ensemble:
    """`problem` has the bounds and the fixed parameters of the toys' fits, which start at `truth`.

    The toys come from the model at `truth`, unless there is another way to `draw` them.
    """

    def __init__(self, problem: Problem, truth: Floats, streams: Streams, draw: Draw | None = None) -> None:
        loss, named = problem.loss, problem.named(truth)
        loss._require_model()
        compare_with_python(loss, named)
        self._draw, self._streams = draw or loss._toys(named), streams
        self.problem = dataclasses.replace(problem, samples_are_exact=True).starting(
            np.where(problem.held, problem.start, np.clip(truth, problem.lower, problem.upper))
        )
        # Kinks need the full minimiser's care, and a wrong formula is to be reported for each toy.
        is_plain = not (loss._kinked_at_zero or corners.moving(problem, truth) or loss._problems(named))
        is_plain &= envelopes.combinations(problem) is not None
        (pilot,) = self.pilots(1)
        if draw and any(isinstance(each, RowIntegral) for each in loss._at_start.grids):
            # Such a normalisation is laid out for the data's own columns.
            columns = (node for node, name in loss._events().items() if name != "weights")
            is_plain &= all(pilot.get(node) is node.attr.array for node in columns)
        size = sum(array.size for array in pilot.values()) + 2 * len(truth) ** 2
        self._pilots = min(_MAX_NUMBERS // size + 1, _MAX_PILOTS)
        self.compiled: AnyCompiled | None = None
        self._informations: dict[envelopes.Choice, Floats] = {}
        if (
            is_plain
            and loss._toys_share_graph()
            and not is_eager()
            and modes.current.autograd
            and not loss._misses_slopes
        ):
            self.compiled = loss._compiled_at(truth) if loss._at_start.grids else loss._at_start
        # With room to spare, since the toys vary in size.
        self.batch = max(min(int(0.9 * _MAX_NUMBERS / size), _MAX_IN_GROUP if self.compiled else _MAX_ALONE), 1)

    def data(self, number: int) -> Tables:
        return self._draw(self._streams.of(number))

    def pilots(self, count: int) -> list[Tables]:
        """Toys that are the same for every seed."""
        streams = Streams(0, _PILOT_FAMILY)
        return [self._draw(streams.of(number)) for number in range(count)]

    def groups(self, numbers: range) -> Iterator[list[Tables]]:
        group, size = list[Tables](), 0
        for number in numbers:
            group.append(tables := self.data(number))
            size += sum(array.size for array in tables.values()) + 2 * len(self.problem.start) ** 2
            if len(group) == _MAX_IN_GROUP or size > _MAX_NUMBERS or number == numbers[-1]:
                yield group
                group, size = [], 0

    def problem_of(self, tables: Tables) -> Problem:
        loss = self.problem.loss._with_tables(tables)
        return dataclasses.replace(self.problem, loss=loss, objective=loss._objective())

    def evaluator(self, group: Sequence[Tables], compiled: AnyCompiled | None = None) -> Evaluate | None:
        """None if the toys must be fitted one by one."""
        batch = (compiled or self.compiled).on(self.problem.loss.device).batch(group) if self.compiled else None
        if batch is None:
            return None

        def evaluate(rows: Rows, x: Floats) -> tuple[Floats, Floats, Floats]:
            gradient, hessian, value, *errors = batch(rows, x)
            for error in errors:
                value[rows[~(error[rows] <= 1)]] = np.nan
            return value, gradient, hessian

        return evaluate

    def _information(self, choice: envelopes.Choice) -> Floats:
        """The mean Hessian at the start, over the pilots."""
        if choice not in self._informations:
            evaluate, x = self.evaluator(self.pilots(self._pilots)), self.problem.start.copy()
            assert evaluate
            x[list(self.problem.switching)] = choice
            hessians = evaluate(np.arange(self._pilots), np.tile(x, (self._pilots, 1)))[2]
            free = ~self.problem.matching(x).fixed
            self._informations[choice] = batched_newton.made_positive(
                np.where(np.outer(free, free), hessians.mean(0), 0)
            )
        return self._informations[choice]

    def minima_by_choice(
        self, evaluate: Evaluate, start: Floats, held: Sequence[int] = (), rows: Rows | None = None
    ) -> Iterator[tuple[Problem, Minima]]:
        """For each choice of the envelopes. Minima at which the model may make no sense do not count as converged."""
        for choice in envelopes.combinations(self.problem) or ():
            start = start.copy()
            start[:, list(self.problem.switching)] = choice
            problem = self.problem.starting(start[0], held)
            found = batched_newton.minimise(
                problem, evaluate, start, functools.partial(self._information, choice), rows
            )
            if len(sound := np.flatnonzero(found.converged)):
                points = dict(zip(problem.loss.names, found.x[sound].T, strict=True))
                found.converged[sound] = ~np.asarray(problem.loss._may_be_negative(points))
            yield problem, found

    def minima(self, evaluate: Evaluate, start: Floats, held: Sequence[int] = (), rows: Rows | None = None) -> Lowest:
        return Lowest.among([found for _, found in self.minima_by_choice(evaluate, start, held, rows)])


class Lowest(NamedTuple):
    """For each toy, the lowest minimum over the envelopes' choices, and its number. NaN unless all have converged."""

    x: Floats
    value: Floats
    choice: Rows

    @classmethod
    def among(cls, found: Sequence[Minima]) -> Lowest:
        values = np.array([np.where(each.converged, each.value, np.nan) for each in found])
        choice = values.argmin(axis=0)
        return cls(np.array([each.x for each in found])[choice, np.arange(len(choice))], values.min(axis=0), choice)
