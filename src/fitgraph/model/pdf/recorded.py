"""A density whose shape is already a graph, as one read from a file is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to
from fitgraph.model.density.samples import Sample
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array


class Recorded(Pdf):
    """`heights` is an expression of observables, parameters and the leaves in `inputs`, which says what each is."""

    def __init__(
        self,
        observables: Sequence[Observable],
        heights: Array,
        inputs: Mapping[Node, Array] | None = None,
        sample: Sample | None = None,
        *,
        name: str = "",
    ) -> None:
        self.name, self.x, self.heights, self._simulated = name, tuple(observables), heights, sample
        self.inputs = dict(inputs or {})
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.x

    def shape(self, *xs: Array) -> Any:
        own = {each.node: broadcast_to(x.node, POINTS.shape) for each, x in zip(self.x, xs, strict=True)}
        values = substitute([value.node for value in self.inputs.values()], own)
        given = {
            leaf: broadcast_to(value, POINTS.shape) if leaf.shape else value
            for leaf, value in zip(self.inputs, values, strict=True)
        }
        return Array(substitute([self.heights.node], given or own)[0])
