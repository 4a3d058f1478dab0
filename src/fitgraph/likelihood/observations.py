"""Losses made of measured numbers that a graph predicts: counts, and normal measurements."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator, evaluate
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.structural import broadcast_to, sum_along
from fitgraph.likelihood.cumulative import Binned, Cumulatives, data_in
from fitgraph.likelihood.loss import CountedBins, Draw, Loss, Tables
from fitgraph.model.density.log_scale import Scaled
from fitgraph.model.density.positivity import PositivityCheck
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.variables import leaf_values, parameter_leaves

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest


@dataclass(frozen=True)
class Observation:
    """`data` is a table, a number or a vector. It is normal about `expected` with `sigmas`, or else Poisson."""

    data: Node
    expected: Node
    sigmas: Node | None = None

    @property
    def array(self) -> Floats:
        return self.data.attr.array  # type: ignore[no-any-return]

    def deviance(self) -> Node:
        """Twice the log-likelihood ratio to a perfect prediction. An empty bin needs no positive rate."""
        data, expected = self.data, self.expected
        if self.sigmas is not None:
            pull = (data - expected) * (1 / self.sigmas)
            return pull * pull
        return poisson_deviance(data, expected)

    def negative_log_likelihood(self) -> Node:
        data = self.data
        if self.sigmas is not None:
            perfect = broadcast_to(ops.log(self.sigmas * math.sqrt(2 * math.pi)), data.shape)
        else:
            perfect = data - ops.where(data > 0, data * ops.log(data), 0.0) + ops.gammaln(data + 1)
        return summed(0.5 * self.deviance()) + summed(perfect)


def poisson_deviance(counts: Node, expected: Node | Scaled) -> Node:
    """A sum of weights may be negative."""
    rate = expected if isinstance(expected, Scaled) else Scaled(expected)
    # As a ratio, which keeps the digits that n·log(rate) would lose for large counts.
    size = ops.absolute(counts)
    return 2 * (rate.value() - counts - ops.where(size > 0, counts * rate.over(Scaled(size)).log(), 0.0))


def deviance_of_counts(counts: Floats, expected: Floats) -> Floats:
    return evaluate([poisson_deviance(table(counts), table(expected))], {})[0]


def summed(node: Node) -> Node:
    return sum_along(node, per_term=True) if node.shape else node


class ObservedLoss(Loss):
    """Other data for the same model reuse everything that was built and compiled."""

    _observations: tuple[Observation, ...]

    @staticmethod
    def _likelihood_of(observations: Sequence[Observation]) -> Node:
        return functools.reduce(operator.add, (each.negative_log_likelihood() for each in observations))

    def _build(self) -> None:
        self._define(self._likelihood_of(self._observations), self._table.wholes(), 0.5)

    def _expected(self, values: Mapping[str, float]) -> list[Floats]:
        nodes = [each.expected for each in self._observations]
        if "_expectation" not in vars(self):
            leaves = parameter_leaves(nodes)
            outputs = [*strip_markers(nodes), *(each.data for each in self._observations)]
            self._expectation = leaves, Evaluator(outputs, list(leaves))
        leaves, expectation = self._expectation
        return expectation(leaf_values(leaves, values))[: len(nodes)]

    def _evaluated(self, nodes: Sequence[Node], values: Mapping[str, float]) -> list[Floats]:
        # The data come along because they tell the symbolic lengths.
        data = [each.data for each in self._observations]
        return evaluate([*with_values(nodes, values), *data], {})[: len(nodes)]

    def _checked_expectation(self, values: Mapping[str, float], what: str) -> list[Floats]:
        expected = self._expected(values)
        for each, array in zip(self._observations, expected, strict=True):
            if not np.isfinite(array).all() or (each.sigmas is None and (array < 0).any()):
                cause = self._why_not_finite(values) or "A prediction is not finite, or is a negative count."
                raise InputError(f"There are no {what} at these values. {cause}")
        return expected

    def _asimov(self, values: Mapping[str, float]) -> Self:
        return self._with_data(self._checked_expectation(values, "Asimov data"))

    def _toys(self, values: Mapping[str, float]) -> Draw:
        return self._scattered_about(self._checked_expectation(values, "toys"), values)

    def _resampled(self) -> Draw:
        starts = dict(zip(self.names, self._defaults[0].tolist(), strict=True))
        return self._scattered_about([each.array for each in self._observations], starts)

    def _data_tables(self) -> dict[Hashable, Node]:
        own = () if self._is_auxiliary else self._observations
        return {(place, each.array.shape, each.sigmas is None): each.data for place, each in enumerate(own)}

    def _channel_bins(self) -> list[slice]:
        """Of the first observation, the stretches that are histograms of their own."""
        return [slice(None)]

    def _cumulatives(self, values: Mapping[str, float]) -> list[Cumulatives]:
        first = self._observations[0]
        if self._is_auxiliary or not first.array.ndim:
            return []
        if first.sigmas is not None:
            return super()._cumulatives(values)
        # One bin has no shape to compare.
        if not (stretches := [bins for bins in self._channel_bins() if len(first.array[bins]) > 1]):
            return []

        def cumulatives(tables: Tables, fitted: Mapping[str, float]) -> list[Binned]:
            counts, expected = (
                data_in(tables, first.data),
                np.broadcast_to(self._expected(fitted)[0], first.array.shape),
            )
            return [Binned(counts[bins], expected[bins]) for bins in stretches]

        return [cumulatives]

    def _scattered_about(self, means: Sequence[Floats], values: Mapping[str, float]) -> Draw:
        sigmas = self._evaluated([each.sigmas or each.data for each in self._observations], values)
        laws = [
            (each.data, np.broadcast_to(mean, each.array.shape), sigma if each.sigmas else None)
            for each, mean, sigma in zip(self._observations, means, sigmas, strict=True)
        ]

        # NumPy takes as long to draw no numbers as a few.
        laws, empty = [each for each in laws if each[1].size], {data: mean for data, mean, _ in laws if not mean.size}

        def draw(generator: Generator) -> Tables:
            return {
                data: np.asarray(generator.poisson(mean), float)
                if sigma is None
                else np.asarray(mean + sigma * generator.standard_normal(mean.shape))
                for data, mean, sigma in laws
            } | empty

        return draw

    def _with_tables(self, tables: Tables) -> Self:
        return self._with_data([tables[each.data] for each in self._observations])

    @functools.cached_property
    def _positivity(self) -> PositivityCheck:
        rates = [each.expected for each in self._observations if each.sigmas is None]
        return PositivityCheck(rates, [each.data for each in self._observations])

    def _may_be_negative(self, points: Mapping[str, Floats]) -> Any:
        return self._positivity(points)

    def _with_data(self, arrays: Sequence[Floats]) -> Self:
        pairs = list(zip(self._observations, arrays, strict=True))
        tables = {each.data: table(np.broadcast_to(array, each.array.shape), each.data.shape) for each, array in pairs}
        other = object.__new__(type(self))
        vars(other).update(vars(self), _copies={}, _scatters={})
        other._observations = tuple(dataclasses.replace(each, data=tables[each.data]) for each in self._observations)
        other._at_start, other._local = self._at_start.with_tables(tables), threading.local()
        # Most uses need only the compiled form, so the graph is made when it is asked for.
        vars(other).pop("_node", None)
        other._make_node = lambda: substitute([self._node], tables)[0]
        return other

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        terms = self._evaluated([each.deviance() for each in self._observations], values)
        return float(sum(term.sum() for term in terms)), sum(term.size for term in terms)

    def _plot_axes(self) -> list[str]:
        """A constraint is shown among the pulls, and one number alone makes no plot."""
        return [] if self._is_auxiliary or sum(each.array.size for each in self._observations) < 2 else [""]

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.observation_panel import observation_panel

        return observation_panel(self, request)

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        pairs = zip(self._observations, self._expected(values), strict=True)
        return [CountedBins(np.ravel(rates), deviance_of_counts) for each, rates in pairs if each.sigmas is None]
