"""Draws events from a density at fixed values. A sampler is made once, and keeps no memory of its draws."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.density.density import Columns, Density, Joint, Marginal
from fitgraph.model.density.inverse_cdf import Inversion, cannot_sample
from fitgraph.model.density.rejection import BATCH, Rejection
from fitgraph.model.density.samples import Sample
from fitgraph.model.density.shape import Shape
from fitgraph.model.ranges import Region, intervals_of, is_inside

# From a count, a generator and the columns that the density is conditional on, to its own columns.
Sampler = Callable[[int, Generator, Columns], dict[str, Floats]]

_MAX_TRIES = 1 << 24


def sampler(density: Density, values: Mapping[str, float], region: Region, *, compiled: bool = False) -> Sampler:
    own = {x.name: region[x.name] for x in density.observables if x.name in region}
    if density.is_line:
        (x,) = density.observables
        inverse = Inversion([density.as_integral(values, interval) for interval in intervals_of(x, own)])
        draw = inverse.compiled() if compiled else lambda count, generator: inverse(generator.random(count))
        return lambda count, generator, given: {x.name: draw(count, generator)}
    whole = _mixture(density, values, compiled)
    return _within(whole, own, density.label) if own else whole


def _rows(given: Columns, chosen: NDArray[np.intp]) -> Columns:
    return {name: each[chosen] for name, each in given.items()}


def _mixture(density: Density, values: Mapping[str, float], compiled: bool) -> Sampler:
    if len(density.parts) == 1:
        return _of_factor(density.parts[0].factor, values, compiled)
    weights = [part.weight for part in density.parts]
    fixed = {weight: density.at(weight, values) for weight in weights if not weight.shape}
    if any(weight < 0 for weight in fixed.values()):
        whole = Shape(density.label, density.observables, density.normalised(), density.discrete)
        return Rejection(whole, values, compiled)
    samplers = [_of_factor(part.factor, values, compiled) for part in density.parts]

    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        shares = [fixed[weight] if weight in fixed else density.at(weight, values, given) for weight in weights]
        if any((share < 0).any() for share in shares):
            raise InputError(f"A fraction of '{density.label}' is negative for some events, so it cannot be sampled.")
        *steps, total = itertools.accumulate(shares)
        place = generator.random(count) * total
        parts = sum(place >= step for step in steps)
        events = {x.name: np.empty(count) for x in density.observables}
        for number, of_part in enumerate(samplers):
            chosen = np.flatnonzero(parts == number)
            for name, each in of_part(len(chosen), generator, _rows(given, chosen)).items() if len(chosen) else ():
                events[name][chosen] = each
        return events

    return draw


def _of_factor(factor: Shape | Joint | Marginal, values: Mapping[str, float], compiled: bool) -> Sampler:
    if isinstance(factor, Shape):
        if (alone := Density.of(factor)).is_line:
            return sampler(alone, values, {})
        if factor.sample and not factor.conditions:
            return _resampling(factor, factor.sample, values)
        return Rejection(factor, values, compiled)
    inner = [
        sampler(each, values, {}, compiled=compiled)
        for each in (factor.densities if isinstance(factor, Joint) else [factor.density])
    ]

    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        columns = dict(given)
        for each in inner:
            columns |= each(count, generator, columns)
        return {x.name: columns[x.name] for x in factor.observables}

    return draw


def _resampling(shape: Shape, sample: Sample, values: Mapping[str, float]) -> Sampler:
    """From the simulated events themselves, with replacement, since their own distribution is not known."""
    masses = Density.of(shape).at(shape.heights, values, sample.columns) * sample.weights
    if not ((masses >= 0) & (masses < np.inf)).all():
        raise cannot_sample(shape.label, masses, list(sample.columns.values()))
    ends = np.cumsum(masses)
    return lambda count, generator, _: dict(
        _rows(sample.columns, ends.searchsorted(generator.random(count) * ends[-1]))
    )


def _within(whole: Sampler, region: Region, label: str) -> Sampler:
    def draw(count: int, generator: Generator, given: Columns) -> dict[str, Floats]:
        events = whole(count, generator, given)
        pending, copies = np.flatnonzero(~is_inside(events, region)), 1
        while len(pending):
            rows = np.tile(pending, copies)
            again = whole(len(rows), generator, _rows(given, rows))
            inside = is_inside(again, region)
            for name, each in again.items():
                events[name][rows[inside]] = each[inside]
            pending = np.setdiff1d(pending, rows[inside])
            if len(rows) > _MAX_TRIES // 4 and not inside.any():
                raise InputError(f"Next to no events of '{label}' fall in the fit range, so it cannot be sampled.")
            copies = 2 * copies if not inside.any() else max(min(2 * copies, BATCH // max(len(pending), 1)), 1)
        return events

    return draw
