"""The likelihood of a datacard."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.likelihood.combine.parts import CardParameter, Formula
from fitgraph.likelihood.combine.rates import CardRates
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.loss import Draw, Prior, Tables
from fitgraph.likelihood.observations import Observation


@dataclass(frozen=True)
class SplitNormal(Observation):
    """Has the width `above` where more is expected than was measured, and else `below`. `sigmas` is their mean."""

    below: Node = field(kw_only=True)
    above: Node = field(kw_only=True)

    def deviance(self) -> Node:
        excess = self.expected - self.data
        pull = excess * ops.where(excess < 0, 1 / self.below, 1 / self.above)
        return pull * pull


class CardNLL(WorkspaceNLL):
    def __init__(
        self, channels: Sequence[Channel], parameters: Sequence[CardParameter], formulas: Mapping[str, Formula]
    ) -> None:
        self._channels, self._sets = list(channels), parameters
        self._assemble(lambda theta: CardRates(channels, parameters, theta, formulas))

    def _side_widths(self) -> list[Floats]:
        own: list[Any] = [
            each for each in self._sets if each.constraint == "gaussian" and each.name not in self._dropped
        ]
        return [np.array([each.sigmas[0] + side * each.skew for each in own], float) for side in (-1, 1)]

    def _constraints(self) -> list[Observation]:
        normal, counted = super()._constraints()
        below, above = (table(each, normal.data.shape) for each in self._side_widths())
        return [SplitNormal(normal.data, normal.expected, normal.sigmas, below=below, above=above), counted]

    def _priors(self) -> dict[str, Prior]:
        # These parameters are counts, where HistFactory's are factors.
        pairs = zip(self._constrained["poisson"], self._observations[2].array.tolist(), strict=True)
        return super()._priors() | {self.names[i]: Prior(count, math.sqrt(max(count, 1.0))) for i, count in pairs}

    def _toys(self, values: Mapping[str, float]) -> Draw:
        symmetric, (below, above) = super()._toys(values), self._side_widths()
        if (below == above).all():
            return symmetric
        data, means = self._observations[1].data, self._expected(values)[1]

        def draw(generator: Generator) -> Tables:
            tables = symmetric(generator)
            # A measurement above the truth has the truth below it.
            widths = np.where(generator.random(len(means)) * (below + above) < below, below, -above)
            return tables | {data: means + widths * np.abs(generator.standard_normal(len(means)))}

        return draw
