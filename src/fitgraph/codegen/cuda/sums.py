"""Sums, maxima and segment sums on a GPU, with no atomics, so that the order of additions is always the same.

Each element of a result has some lanes, which are threads that add up a share of its terms in scratch memory. Two more
kernels fold the lanes together. Their number depends on the arrays' lengths alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from fitgraph.codegen.cuda.printer import KernelPrinter
from fitgraph.codegen.layout import CALLBACK
from fitgraph.codegen.schedule import Step
from fitgraph.codegen.text.c_body import Body
from fitgraph.codegen.text.c_expressions import TYPES, number
from fitgraph.codegen.text.listing import Text
from fitgraph.graph.node import Node
from fitgraph.graph.shapes import Shape
from fitgraph.graph.structural import LARGEST, SEGMENT_SUM

# A GPU cannot call Python, so that slot is free.
SCRATCH = CALLBACK
FOLD = 256
_MIN_TERMS = 8


class Group(NamedTuple):
    """Nodes of one step, of one operation, type and shape, which sum over its axes from `first` to before `last`."""

    nodes: list[Node]
    first: int
    last: int

    @classmethod
    def all_in(cls, nodes: Sequence[Node], ndim: int) -> list[Group]:
        groups: dict[object, Group] = {}
        for node in nodes:
            last = ndim + 1 + (node.attr if node.op is SEGMENT_SUM else node.attr[0])
            first = last - (node.args[1].ndim if node.op is SEGMENT_SUM else 1)
            groups.setdefault((node.op, node.dtype, node.shape, first, last), cls([], first, last)).nodes.append(node)
        return list(groups.values())

    @property
    def most_cells(self) -> int:
        """Of scratch memory for each node. Every lane of a segment sum has a whole result, so that needs more."""
        return 1 << 21 if self.nodes[0].op is SEGMENT_SUM else 1 << 17


def most_lanes(most_cells: int, outputs: int, span: int) -> int:
    """Times `outputs`: no less than what the kernels use at these lengths, or at any shorter ones."""
    return min(max(outputs, most_cells), outputs * max(span // _MIN_TERMS, 1))


class Sums:
    """Writes the three kernels of a group. Lane l of element e of node k is at (k × outputs + e) × lanes + l."""

    def __init__(self, group: Group, shape: Shape) -> None:
        self._group, self._shape, self._like = group, shape, group.nodes[0]
        lowest = -math.inf if self._like.dtype == "float64" else -(2**63)
        self._start, self._kind = number(lowest if self._like.op is LARGEST else 0).code, TYPES[self._like.dtype]

    def _begin(self, out: KernelPrinter) -> None:
        span = out.count(self._shape[self._group.first : self._group.last])
        out.line(f"const long long outputs = {out.count(self._like.shape)}, span = {span};")
        out.line(f"const long long lanes = fg_lanes({self._group.most_cells}, outputs, span / {_MIN_TERMS});")
        out.line(f"{self._kind} *scratch = ({self._kind} *)frame[{SCRATCH}];")

    def _added(self, total: str, term: str, *, per_term: bool) -> str:
        if self._like.op is LARGEST:
            return (
                f"{total} = fg_maximum({total}, {term});"
                if self._kind == "double"
                else f"if ({term} > {total}) {total} = {term};"
            )
        return (
            f"fg_add(&{total}, &{total}_lost, {term});"
            if per_term and self._kind == "double"
            else f"{total} += {term};"
        )

    def terms(self, out: KernelPrinter, step: Step) -> None:
        group, shape, is_scatter = self._group, self._shape, self._like.op is SEGMENT_SUM
        kept, totals = (
            shape[: group.first] + shape[group.last :],
            {node: f"sum{k}" for k, node in enumerate(group.nodes)},
        )

        def cell(node: Node, indices: Sequence[Text]) -> str:
            return f"scratch[({group.nodes.index(node)} * outputs + {out.offset(node.shape, indices)}) * lanes + lane]"

        def accumulate(node: Node, indices: Sequence[Text], term: Text) -> None:
            total = cell(node, indices) if is_scatter else totals[node]
            out.line(self._added(total, term.within(6), per_term=not is_scatter and node.attr[1]))

        self._begin(out)
        with out.threads(f"{out.count(kept)} * lanes") as thread:
            out.line(f"const long long lane = {thread} % lanes, element = {thread} / lanes;")
            outer = out.indices("element", kept)
            for node, total in totals.items():
                if is_scatter:
                    own = cell(node, [*outer[: group.first], Text("k"), *outer[group.first :]])
                    out.line(f"for (long long k = 0; k < {out.length(node.shape[node.attr])}; k++) {own} = 0;")
                else:
                    out.line(f"{self._kind} {total} = {self._start}, {total}_lost = 0;")
            with out.braces("for (long long term = lane; term < span; term += lanes)"):
                inner = out.indices("term", shape[group.first : group.last])
                Body(out, step, [*outer[: group.first], *inner, *outer[group.first :]], accumulate).write()
            for node, total in {} if is_scatter else totals.items():
                out.line(f"{cell(node, outer)} = {total} + {total}_lost;")

    def _fold(self, out: KernelPrinter, head: str) -> None:
        out.line(f"{self._kind} sum = {self._start}, sum_lost = 0;")
        out.line(f"for ({head}) {self._added('sum', 'own[lane]', per_term=True)}")

    def first_fold(self, out: KernelPrinter) -> None:
        self._begin(out)
        out.line(f"if (lanes <= {FOLD}) return;")
        with out.threads(f"{len(self._group.nodes)} * outputs * {FOLD}") as thread:
            out.line(f"{self._kind} *own = scratch + {thread} / {FOLD} * lanes;")
            self._fold(out, f"long long lane = {thread} % {FOLD}; lane < lanes; lane += {FOLD}")
            out.line(f"own[{thread} % {FOLD}] = sum + sum_lost;")

    def last_fold(self, out: KernelPrinter) -> None:
        self._begin(out)
        with out.threads(f"{len(self._group.nodes)} * outputs") as thread:
            out.line(f"const {self._kind} *own = scratch + {thread} * lanes;")
            self._fold(out, f"long long lane = 0; lane < lanes && lane < {FOLD}; lane++")
            for k, node in enumerate(self._group.nodes):
                target = f"{out.place(node)}[{thread} % outputs]" if node.shape else out.place(node)
                out.line(f"if ({thread} / outputs == {k}) {target} = sum + sum_lost;")
