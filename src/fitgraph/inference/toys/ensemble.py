"""Toys of one loss at one point: their data, in groups, and a way to evaluate a whole group at once."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.likelihood.compiled.terms import AnyCompiled
from fitgraph.likelihood.loss import Tables, is_eager
from fitgraph.likelihood.python_check import compare_with_python
from fitgraph.optimize import batched_newton, corners
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.executors import Workers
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


def checked_seed(seed: Any) -> int:
    """A fresh one for None."""
    if seed is not None and (not isinstance(seed, numbers.Integral) or int(seed) < 0):
        raise InputError(f"The seed of toys must be a whole number, 0 or more, not {seed!r}.")
    return int(SeedSequence().generate_state(1)[0] if seed is None else seed)


def tasks_of(numbers: range, batch: int, workers: Workers[Any, Any]) -> list[range]:
    """A task for a worker has several batches, to outweigh its cost; and more where many share one scheduler."""
    return workers.split(numbers, batch if workers.count == 1 else 8 * batch * (1 + workers.count // 128))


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
    """`problem` has the bounds and the fixed parameters of the toys' fits, which start at `truth`."""

    def __init__(self, problem: Problem, truth: Floats, streams: Streams) -> None:
        loss, named = problem.loss, problem.named(truth)
        loss._require_model()
        compare_with_python(loss, named)
        self._draw, self._streams = loss._toys(named), streams
        self.problem = dataclasses.replace(problem, samples_are_exact=True).starting(
            np.where(problem.fixed, problem.start, np.clip(truth, problem.lower, problem.upper))
        )
        # Kinks need the full minimiser's care, and a wrong formula is to be reported for each toy.
        is_plain = not (loss._kinked_at_zero or corners.moving(problem, truth) or loss._problems(named))
        size = sum(array.size for array in self._draw(Streams(0, _PILOT_FAMILY).of(0)).values()) + 2 * len(truth) ** 2
        self._pilots = min(_MAX_NUMBERS // size + 1, _MAX_PILOTS)
        self.compiled: AnyCompiled | None = None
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

    def evaluator(self, group: Sequence[Tables], compiled: AnyCompiled | None = None) -> batched_newton.Evaluate | None:
        """None if the toys must be fitted one by one."""
        batch = (compiled or self.compiled).on(self.problem.loss.device).batch(group) if self.compiled else None
        if batch is None:
            return None

        def evaluate(rows: batched_newton.Rows, x: Floats) -> tuple[Floats, Floats, Floats]:
            gradient, hessian, value, *errors = batch(rows, x)
            for error in errors:
                value[rows[~(error[rows] <= 1)]] = np.nan
            return value, gradient, hessian

        return evaluate

    @functools.cached_property
    def _information(self) -> Floats:
        """The mean Hessian at the start, over toys that are the same for every seed."""
        streams = Streams(0, _PILOT_FAMILY)
        evaluate = self.evaluator([self._draw(streams.of(number)) for number in range(self._pilots)])
        assert evaluate
        return evaluate(np.arange(self._pilots), np.tile(self.problem.start, (self._pilots, 1)))[2].mean(axis=0)  # type: ignore[no-any-return]

    def minima(self, problem: Problem, evaluate: batched_newton.Evaluate, start: Floats) -> batched_newton.Minima:
        """Those at which the model may make no sense do not count as converged."""
        found = batched_newton.minimise(problem, evaluate, start, lambda: self._information)
        sound: Mask = found.converged & ~np.asarray(
            problem.loss._may_be_negative(dict(zip(problem.loss.names, found.x.T, strict=True)))
        )
        return found._replace(converged=sound)
