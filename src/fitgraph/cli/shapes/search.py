"""Finds the minimum without start values: fits the background, then adds the peaks one at a time.

Every step uses the same compiled loss, in which a peak that has no place yet is held at a yield of 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.cli.settings import Settings
from fitgraph.cli.shapes.bumps import Bump, find_bumps
from fitgraph.cli.shapes.components import Component, build_model
from fitgraph.cli.shapes.guesses import Values, as_bump, background_starts, peak_starts, splits
from fitgraph.cli.shapes.parameters import least_sigma, make_parameters
from fitgraph.cli.shapes.sample import Sample
from fitgraph.errors import InputError
from fitgraph.inference.fit.fitting import fit
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.unbinned import NLL

Bounds = dict[str, tuple[float, float]]

# A larger sample is searched through its quantiles, which keep its shape and add almost no noise.
_MAX_EVENTS = 100_000
_BUMPS_TRIED = 4
_MAX_ORDERS = 6
# A valid minimum is preferred to a lower invalid one only if it describes the data about as well.
_VALID_MARGIN = 2.0
# A Voigtian's sigma below this part of its width hardly changes its shape, so the fit could not determine it.
_MIN_SIGMA_PER_WIDTH = 0.02
# For the same reason a trial's width may outgrow its start only so far. Wider bumps get trials of their own.
_MAX_WIDENING = 10


def fit_shapes(
    components: Sequence[Component], sample: Sample, settings: Settings, minimizer: str = "newton"
) -> Result:
    """The extended fit of the components' sum to the sample."""
    search = _Search(components, sample, settings)
    return search.fit(
        search.loss.to(settings.device), search.start(), {}, minimizer=minimizer, restarts=settings.restarts
    )


class _Search:
    def __init__(self, components: Sequence[Component], sample: Sample, settings: Settings) -> None:
        self._x = x = sample.observable
        self._components, self._settings = components, settings
        self._peaks = [part for part in components if part.is_peak]
        self._backgrounds = [part for part in components if not part.is_peak]
        self._yields = [part.names["yield"] for part in components]
        inside = (x.low <= sample.values) & (sample.values <= x.high)
        events = np.sort(sample.values[inside])
        self._narrowest = least_sigma(x, events)
        self._parameters = make_parameters(components, x, self._narrowest, settings)
        self._model = build_model(components, x, self._parameters)
        self.loss = NLL(self._model, sample.values, weights=sample.weights)
        if sample.weights is not None:
            events = _unweighted(sample.values[inside], sample.weights[inside])
        self._events = _quantiles(events, _MAX_EVENTS)
        # From the yields of the whole sample to those of the search.
        self._share = len(self._events) / self.loss._total()
        self._margin = _VALID_MARGIN * len(self._events) / len(events)
        is_whole = sample.weights is None and self._share == 1
        self._thinned = self.loss if is_whole else NLL(self._model, self._events)
        self._given = self._scaled(settings.start | settings.fixed, self._share)
        self._stand_ins = {name: parameter.start for name, parameter in self._parameters.items()}
        self._fresh = background_starts(self._backgrounds, x, self._events)

    def start(self) -> Values:
        """The best minimum found, as start values for the whole sample."""
        smooth = self._best(self._fits(self._fresh, [])) if self._backgrounds else None
        found = self._best([self._with_peaks(order, smooth) for order in self._orders()])
        return self._in_order(self._scaled(found.values, 1 / self._share)) | self._settings.fixed

    def fit(self, loss: NLL, start: Values, bounds: Bounds, **options: Any) -> Result:
        """Fit from the nearest point to `start` that the bounds allow."""
        limits = {name: (parameter.lower, parameter.upper) for name, parameter in self._parameters.items()}
        for peak in self._peaks:
            sigma = peak.names["sigma"]
            if "width" in peak.names and sigma not in self._settings.fixed | self._settings.bounds:
                lower, upper = limits[sigma]
                limits[sigma] = min(max(lower, _MIN_SIGMA_PER_WIDTH * peak.own(start)["width"]), upper), upper
        limits |= bounds
        inside = {name: min(max(start[name], lower), upper) for name, (lower, upper) in limits.items()}
        return fit(loss, start=inside, bounds=limits, **options)

    def _orders(self) -> list[list[Component]]:
        """The orders in which to add the peaks, since the first takes the clearest bump whatever its shape."""
        located = [peak for peak in self._peaks if peak.names["mean"] in self._settings.names]
        others = [peak for peak in self._peaks if peak not in located]
        orders: dict[tuple[object, ...], list[Component]] = {}
        for order in itertools.islice(itertools.permutations(others), 720):
            kinds = tuple(peak if self._is_set(peak) else peak.shape for peak in order)
            orders.setdefault(kinds, [*located, *order])
        # Placed first, a small peak may spread under a larger one that is still missing, so it is also tried last.
        last = [[*others, *located]] if located and others else []
        return list(orders.values())[:_MAX_ORDERS] + last

    def _with_peaks(self, order: list[Component], best: Result | None) -> Result:
        for count, peak in enumerate(order):
            best = self._best(self._fits(list(self._starts(peak, order[:count], best)), order[: count + 1]))
        assert best is not None
        return best

    def _starts(self, peak: Component, placed: list[Component], before: Result | None) -> Iterator[Values]:
        """Ways to add a peak to the fit so far."""
        values = before.values if before else self._stand_ins | dict.fromkeys(self._yields, 0.0)
        # A polynomial that was fitted without this peak has bent itself to it, so it is also tried flat.
        polynomials = [part for part in self._backgrounds if part.shape == "chebyshev"]
        flat = {name: 0.0 for part in polynomials for argument, name in part.names.items() if argument != "yield"}
        for bump in self._bumps(peak, before, first=not placed):
            rest = self._scaled(values, max(1 - bump.events / len(self._events), 0.1))
            for own in peak_starts(peak, bump):
                yield rest | own
                yield rest | flat | own
        for other in placed:
            for old, new in splits(as_bump(other, values)):
                for kept, own in itertools.product(peak_starts(other, old), peak_starts(peak, new)):
                    yield values | kept | own

    def _bumps(self, peak: Component, before: Result | None, first: bool) -> list[Bump]:
        events, span = self._events, self._x.high - self._x.low

        def expected(x: Floats) -> Floats:
            if before is None:
                return np.full_like(x, len(events) / span)
            density = self._model._density
            return len(events) * density.at(density.normalised(), before.values, {self._x.name: x})

        bumps = find_bumps(events, expected, _BUMPS_TRIED)
        if first or not bumps:
            # The peak may be most of the sample.
            low, middle, high = np.quantile(events, [0.16, 0.5, 0.84])
            bumps.append(Bump(middle, (high - low) / 2 or span / 10, len(events) / 2))
        if before is None:
            # With nothing beneath it, only a wide peak gives every event a density above zero.
            bumps.append(Bump(float(events.mean()), float(events.std()) or span / 10, len(events)))
        if peak.names["mean"] in self._given:
            bumps += [Bump(0.0, span / parts, len(events) / 20) for parts in (20, 100, 500)]
        return bumps

    def _fits(self, starts: list[Values], placed: list[Component]) -> list[Result]:
        """A fit from each distinct start at which the likelihood is finite."""
        waiting: Values = {}
        for peak in self._peaks:
            if peak not in placed:
                waiting |= peak.named(peak.own(self._stand_ins) | {"yield": 0.0})
        held = {name: self._given[name] for name in self._settings.fixed} | waiting
        # The bounds of a yield are for the whole sample, and one that is waiting must be free to be 0.
        bounds = {name: (0.0, math.inf) for name in self._yields if name in self._settings.bounds}
        bounds |= dict.fromkeys(held, (-math.inf, math.inf))
        results, errors = [], []
        complete = (self._stand_ins | start | self._given for start in starts)
        for start in {tuple(start.values()): start for start in complete}.values():
            try:
                results.append(self.fit(self._thinned, start, self._width_bounds(start) | bounds, fixed=held))
            except InputError as error:
                errors.append(error)
        if not results:
            raise errors[-1]
        return results

    def _width_bounds(self, start: Values) -> Bounds:
        return {
            name: (0.0, min(_MAX_WIDENING * as_bump(peak, start).sigma, self._parameters[name].upper))
            for peak in self._peaks
            if (name := peak.names.get("width")) and name not in self._settings.names
        }

    def _best(self, results: list[Result]) -> Result:
        def rank(result: Result) -> tuple[bool, float]:
            return self._has_spike(result), result.fval + (0 if result.valid else self._margin)

        return min(results, key=rank)

    def _has_spike(self, result: Result) -> bool:
        """Whether a peak has shrunk onto a few events, where a low minimum means nothing."""
        bumps = [as_bump(peak, result.values) for peak in self._peaks if peak.names["sigma"] not in result.fixed]
        narrow = (self._x.high - self._x.low) / 100
        return any(b.sigma < 1.5 * self._narrowest or (b.events < 3.5 and b.sigma < narrow) for b in bumps)

    def _in_order(self, values: Values) -> Values:
        """Repeats of a shape are interchangeable, so they are numbered by rising mean or slope."""
        toposort = dict(values)
        for spelling in {part.spelling for part in self._components}:
            alike = [part for part in self._components if part.spelling == spelling and not self._is_set(part)]
            rising = sorted((part.own(values) for part in alike), key=lambda own: list(own.values()))
            for part, own in zip(alike, rising, strict=True):
                toposort |= part.named(own)
        return toposort

    def _is_set(self, component: Component) -> bool:
        return any(name in self._settings.names for name in component.names.values())

    def _scaled(self, values: Values, factor: float) -> Values:
        return {name: value * factor if name in self._yields else value for name, value in values.items()}


def _unweighted(values: Floats, weights: Floats) -> Floats:
    """Ordered events with the same distribution, as many as would be as precise.

    Negative weights would lead a search astray: the likelihood grows without limit as the density at one goes to 0.
    """
    order, total = np.argsort(values), weights.sum()
    running = np.cumsum(weights[order]) / total
    rising = (np.maximum.accumulate(running) + np.minimum.accumulate(running[::-1])[::-1]) / 2
    count = math.ceil(total**2 / (weights @ weights))
    events: Floats = values[order][rising.searchsorted((np.arange(count) + 0.5) / count)]
    return events


def _quantiles(ordered_events: Floats, most: int) -> Floats:
    if len(ordered_events) <= most:
        return ordered_events
    return np.take(ordered_events, (2 * np.arange(most) + 1) * len(ordered_events) // (2 * most))
