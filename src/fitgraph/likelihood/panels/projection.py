"""The projection of a histogram on one of its axes."""

from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import segment_sum


class Projection:
    """Sums over all axes but one, of the bins with flat indices `used`. `kept` are the bins of that axis with any."""

    def __init__(self, used: Any, shape: tuple[int, ...], place: int) -> None:
        self.kept, self._targets = np.unique(np.unravel_index(used, shape)[place], return_inverse=True)

    def __call__(self, contents: Floats) -> Floats:
        return np.bincount(self._targets, contents).astype(float)

    def of_node(self, contents: Node) -> Node:
        return segment_sum(contents, table(self._targets), len(self.kept))
