"""The derivatives of one structure of loss, as programs that any data can be bound to."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from fitgraph._cache import LRUCache
from fitgraph.autodiff.derive import gradient
from fitgraph.autodiff.hessian.dense import gradient_and_hessian, hessian_times
from fitgraph.autodiff.hessian.edge_pushing import TooDenseError
from fitgraph.autodiff.hessian.sparse_hessian import SparseHessian, is_suited
from fitgraph.autodiff.iterations import iterates
from fitgraph.codegen.runtime.program import Interpreted, Program
from fitgraph.graph.additivity import is_additive
from fitgraph.graph.loops import LOOP, calls_python, everywhere_in
from fitgraph.graph.node import Graph, Node, placeholder, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.shapes import Dim

if TYPE_CHECKING:
    from fitgraph.codegen.cuda.program import CudaProgram

AnyProgram: TypeAlias = "Program | Interpreted | CudaProgram"
# In place of a device: no compilation.
EAGER = "numpy"


def _on_gpu(graph: Graph, varying: int, device: str) -> CudaProgram:
    from fitgraph.codegen.cuda.program import CudaProgram

    return CudaProgram(graph, varying, device)


class Programs:
    """The derivatives of one structure of loss, each compiled when first needed.

    The graph maps (θ, *data) to (value, *errors of its quadratures). Each program's outputs end with those.
    """

    def __init__(self, graph: Graph, device: str, *, gauss_newton: bool = False) -> None:
        self._gauss_newton = gauss_newton
        kinds = {"cpu": Program, EAGER: Interpreted}
        self._kind: Callable[[Graph, int], AnyProgram] = kinds.get(device) or functools.partial(_on_gpu, device=device)
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._theta, self._value = graph.inputs[0], graph.outputs[0]
        # The user's functions that have been compared with plain Python, in a loss of this structure.
        self.compared: set[object] = set()
        self._additive: dict[Dim, bool] = {}
        self._on_toys: dict[tuple[int, ...], AnyProgram | None] = {}

    def _with(self, *derivatives: Node) -> AnyProgram:
        return self._kind(Graph(self._inputs, (*derivatives, *self._outputs)), 1)

    @functools.cached_property
    def value(self) -> AnyProgram:
        return self._with()

    @functools.cached_property
    def gradient(self) -> AnyProgram:
        return self._with(*gradient(self._value, [self._theta]))

    @functools.cached_property
    def approximated(self) -> list[str]:
        if not any(node.op is HOST for node in everywhere_in([self._value])):
            return []
        nodes = everywhere_in(strip_markers(gradient(self._value, [self._theta])))
        return list(dict.fromkeys(n.attr.approximates for n in nodes if n.op is HOST and n.attr.approximates))

    @functools.cached_property
    def has_costly_hessian(self) -> bool:
        """Whether second derivatives are differences of differences, or are carried through a loop in NumPy."""
        has_loop = self._kind is Interpreted and any(node.op is LOOP for node in toposort([self._value]))
        return has_loop or bool(self.approximated)

    @functools.cached_property
    def iterates(self) -> bool:
        return iterates([self._value])

    @functools.cached_property
    def _second_order(self) -> tuple[Node, Node] | None:
        try:
            return gradient_and_hessian(self._value, self._theta, gauss_newton=self._gauss_newton)
        except TooDenseError:
            return None

    @functools.cached_property
    def hessian(self) -> AnyProgram | None:
        return self._second_order and self._with(*self._second_order)

    def hessian_on_toys(self, drawn: tuple[int, ...]) -> AnyProgram | None:
        """With the data at these positions as arguments, so that nothing is worked out from them in advance."""
        if drawn not in self._on_toys:
            data = self._inputs[1:]
            inputs = (self._theta, *(data[i] for i in drawn), *(each for i, each in enumerate(data) if i not in drawn))
            derivatives = None if any(map(calls_python, toposort(self._outputs))) else self._second_order
            self._on_toys[drawn] = derivatives and self._kind(
                Graph(inputs, (*derivatives, *self._outputs)), 1 + len(drawn)
            )
        return self._on_toys[drawn]

    def is_additive(self, events: Dim) -> bool:
        if events not in self._additive:
            has_calls = any(map(calls_python, toposort(self._outputs)))
            self._additive[events] = not has_calls and all(is_additive(each, events) for each in self._outputs)
        return self._additive[events]

    @functools.cached_property
    def is_tabular(self) -> bool:
        """Whether the parameters enter through index tables, and a sparse Hessian can be made."""
        return self._kind is not Interpreted and isinstance(self._theta.shape[0], Dim) and is_suited(self._value)

    @functools.cached_property
    def sparse_hessian(self) -> tuple[SparseHessian, AnyProgram]:
        plan = SparseHessian(self._value, self._theta)
        return plan, self._kind(Graph(self._inputs, tuple(plan.outputs)), 1)

    @functools.cached_property
    def hessian_times(self) -> AnyProgram:
        direction = placeholder("direction", self._theta.shape)
        product = hessian_times(self._value, self._theta, direction)
        return self._kind(Graph((self._theta, direction, *self._inputs[1:]), (product,)), 2)


_recent: LRUCache[Programs] = LRUCache(128)


def programs_of(graph: Graph, device: str) -> Programs:
    # A graph that calls Python is never built again, and would keep the user's objects alive in the cache.
    if (graph, device) not in _recent and any(map(calls_python, toposort(graph.outputs))):
        return Programs(graph, device)
    return _recent.get((graph, device), lambda: Programs(graph, device))
