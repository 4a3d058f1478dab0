"""A density fitted to a histogram as RooFit fits it: by its heights at the centres of the bins."""

from __future__ import annotations

import functools

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import gather, sum_along
from fitgraph.likelihood.binned import BinnedNLL
from fitgraph.likelihood.observations import summed
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Density
from fitgraph.model.density.log_scale import Scaled
from fitgraph.model.integration.cells import mesh_of


class CentredNLL(BinnedNLL):
    """The unbinned likelihood of events at the centres. Its predictions are scaled to the density's total."""

    def _of_data(self) -> Node:
        density, edges, counts = self._density, self._binning.edges, table(self.counts)
        self._tables = {"counts": counts, "variances": table(self.counts if self.variances is None else self.variances)}
        centres = mesh_of({name: (each[1:] + each[:-1]) / 2 for name, each in edges.items()})
        volumes = functools.reduce(np.multiply.outer, map(np.diff, edges.values())).ravel()[self._binning.used]
        heights = [weight * Density.of(factor).normalised() for weight, factor in density.parts]
        nodes, _ = density.on([log_sum_exp.log_density(density.components()), *heights], centres)
        logarithms, *heights = (gather(each, table(self._binning.used)) for each in nodes)
        total = density.total if density.extended else sum_along(counts)
        parts = [each * table(volumes) for each in heights]
        scale = total / sum_along(sum(parts[1:], parts[0]))
        self._parts, self._expectation = [each * scale for each in parts], Scaled(scale * table(volumes), logarithms)
        self._contents = sum(self._parts[1:], self._parts[0])
        # With these constants it is about half the deviance, which keeps its digits where counts are large.
        perfect = ops.log(ops.where(counts > 0, counts, 1.0) / table(volumes))
        logarithms = logarithms if density.extended else logarithms + ops.log(total)
        return total - sum_along(counts) - summed(ops.where(ops.equal(counts, 0), 0.0, counts * (logarithms - perfect)))
