"""A Gaussian constraint with another width on each side, as a datacard's `param` line can give."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node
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


def split_normal_offsets(generator: Generator, below: Floats, above: Floats) -> Floats:
    """Draw each measurement minus its truth. A measurement above the truth has the truth below it."""
    widths = np.where(generator.random(len(below)) * (below + above) < below, below, -above)
    return widths * np.abs(generator.standard_normal(len(below)))
