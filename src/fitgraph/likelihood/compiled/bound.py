"""A loss's graph as a function of one vector, with its data bound to its programs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.autodiff.hessian.sparse_jacobian import dense, jacobians
from fitgraph.autodiff.linearise import linearised
from fitgraph.codegen.runtime.batch import Batch
from fitgraph.codegen.runtime.blocks import Blocks
from fitgraph.codegen.runtime.program import Bound, Program, Runnable
from fitgraph.codegen.schedule import cost
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Graph, Node, table, toposort
from fitgraph.graph.shapes import Dim, learn_sizes, resolve
from fitgraph.likelihood.compiled.derivatives import AnyProgram, Programs, programs_of
from fitgraph.likelihood.compiled.structure import on_grids, pack_parameters, separated
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.model.integration.adaptive import Adapted, Quadrature, integrals_in

if TYPE_CHECKING:
    from fitgraph.codegen.cuda.program import CudaBatch

# A Hessian whose dense Jacobians need more than this is built from Hessian-vector products instead.
_MAX_WORKING_BYTES = 2**30
# Each thread of a batch has its own.
MAX_BATCH_BYTES = 2**27
# From this many parameters on, sparse Jacobians and Krylov steps are faster than a dense Hessian at every step.
LARGE = 800
_CACHE_BYTES = 2**23
SUBSAMPLING, _MIN_SUBSAMPLED = 17, 300_000
# Fewer events are subsampled too, if their number times the parameters times the instructions for each is this large.
_MIN_COSTLY, _MIN_PER_PARAMETER, _MIN_WORK = 50_000, 4000, 3e8


def value_and_jacobian(node: Node, names: Sequence[str], theta: Floats) -> tuple[Floats, Floats]:
    """Of a vector, in NumPy."""
    source, (node, *_) = pack_parameters(on_grids([node], grids_at([node], names, theta)), names)
    (node,) = linearised([node], {source})
    slopes = dense(jacobians([node], source).get(node, {}), node.shape, source.shape[0])
    value, jacobian = evaluate([node, slopes], {source: theta})
    return value, jacobian


class Compiled:
    """A loss with a grid for each integral, and its data bound to the programs. Threads may share it."""

    def __init__(self, value: Node, names: Sequence[str], grids: Mapping[Quadrature, Adapted]) -> None:
        self.grids = grids
        graph, self.tables = separated(on_grids([value], grids), names)
        self._graph, self.device = graph, "cpu"
        self._bounds: dict[AnyProgram, Runnable] = {}
        # What another loss has bound already, and where the tables differ from its own in nothing but their values.
        self._like: tuple[dict[AnyProgram, Runnable], tuple[int, ...]] = {}, ()
        self._sizes = {length: len(names) for length in graph.inputs[0].shape if isinstance(length, Dim)}

    def with_tables(self, replacements: Mapping[Node, Node]) -> Compiled:
        """The same loss on other data."""
        other = Compiled.__new__(Compiled)
        other.grids, other._graph, other._sizes, other.device = self.grids, self._graph, self._sizes, self.device
        other.tables = [replacements.get(node, node) for node in self.tables]
        other._bounds, other._like = {}, ({}, ())
        if replacements:
            other._programs = self._programs
        if all(old.attr.array.shape == new.attr.array.shape for old, new in replacements.items()):
            other._like = self._bounds, tuple(i for i, node in enumerate(self.tables) if node in replacements)
        return other

    def on(self, device: str) -> Compiled:
        if device == self.device:
            return self
        others: dict[str, Compiled] = vars(self).setdefault("_others", {})
        if device not in others:
            other = self.with_tables({})
            other.device, others[device] = device, other
        return others[device]

    @functools.cached_property
    def _programs(self) -> Programs:
        return programs_of(self._graph, self.device)

    @property
    def structure(self) -> Graph:
        """One and the same object for losses that differ only in their data."""
        return self._graph

    def approximated(self) -> list[str]:
        """The functions in it whose first derivatives are numerical."""
        return self._programs.approximated

    @functools.cached_property
    def gauss_newton(self) -> Compiled:
        """With a Hessian that leaves out what is costly, or itself if nothing is."""
        if not self._programs.has_costly_hessian:
            return self
        other = self.with_tables({})
        other._programs = Programs(self._graph, self.device, gauss_newton=True)
        return other

    @property
    def iterates(self) -> bool:
        return self._programs.iterates

    @property
    def compared(self) -> set[object]:
        return self._programs.compared

    def _bound(self, program: AnyProgram) -> Runnable:
        data, (known, changed) = [node.attr.array for node in self.tables], self._like
        if isinstance(like := known.get(program), Bound):
            return like.with_data(data, changed)
        bound = program.bind(data, self._sizes)
        if isinstance(program, Program) and isinstance(bound, Bound) and len(program.arguments) == 1:
            for dim in program.dims if bound.working_bytes() > _CACHE_BYTES else ():
                if (blocks := Blocks.of(bound, dim)) and self._programs.is_additive(dim):
                    return blocks
        self._bounds[program] = bound
        return bound

    @functools.cached_property
    def value(self) -> Runnable:
        return self._bound(self._programs.value)

    @functools.cached_property
    def gradient(self) -> Runnable:
        return self._bound(self._programs.gradient)

    @functools.cached_property
    def _hessian(self) -> Runnable | None:
        bound = self._programs.hessian and self._bound(self._programs.hessian)
        return bound if bound and bound.working_bytes() <= _MAX_WORKING_BYTES else None

    @functools.cached_property
    def _hessian_times(self) -> Runnable:
        return self._bound(self._programs.hessian_times)

    def hessian_times(self, theta: Floats, direction: Floats) -> Floats:
        return self._hessian_times(theta, direction)[0].copy()

    def batch(self, toys: Sequence[Mapping[Node, Floats]]) -> Batch | CudaBatch | None:
        """The gradient, Hessian, value and quadrature errors on many sets of data, if that can be compiled."""
        if self.is_large:
            return None
        drawn = tuple(i for i, node in enumerate(self.tables) if node in toys[0])
        known = vars(self).setdefault("_on_toys", {})
        if drawn not in known:
            sizes, leaves = dict(self._sizes), self._graph.inputs[1:]
            for i in drawn:
                learn_sizes(leaves[i].shape, self.tables[i].attr.array.shape, sizes)
            program = self._programs.hessian_on_toys(drawn)
            bound = program and program.bind([t.attr.array for i, t in enumerate(self.tables) if i not in drawn], sizes)
            known[drawn] = bound if bound and bound.working_bytes() <= MAX_BATCH_BYTES else None
        bound, datasets = known[drawn], [[toy[self.tables[i]] for i in drawn] for toy in toys]
        return Batch.of(bound, datasets) if isinstance(bound, Bound) else bound and bound.batch(datasets)

    @functools.cached_property
    def subsampled(self) -> tuple[Compiled, Compiled, float] | None:
        """On a share of its longest sample, and on none of it; and how many events each of that share stands for."""
        pairs = list(zip(self._graph.inputs[1:], self.tables, strict=True))
        lengths = {leaf.shape[0]: len(node.attr.array) for leaf, node in pairs if leaf.shape}
        events = max(lengths, key=lengths.__getitem__, default=0)
        if (
            not isinstance(events, Dim)
            or self.device != "cpu"
            or self.is_large
            or not self._is_long(events, lengths[events])
        ):
            return None
        if any(events in leaf.shape[1:] for leaf, _ in pairs) or not self._programs.is_additive(events):
            return None
        # Evenly, since the events may be sorted; and by a prime, since samples may be interleaved.
        some, none = (
            self.with_tables({n: table(n.attr.array[rows], n.shape) for leaf, n in pairs if events in leaf.shape})
            for rows in (slice(None, None, SUBSAMPLING), slice(0))
        )
        return some, none, lengths[events] / -(-lengths[events] // SUBSAMPLING)

    def _is_long(self, events: Dim, count: int) -> bool:
        """Whether a pass over that many events takes far longer than Python's share of a step."""
        (width,) = resolve(self._graph.inputs[0].shape, self._sizes)
        if not max(_MIN_COSTLY, _MIN_PER_PARAMETER * width) <= count < _MIN_SUBSAMPLED:
            return count >= _MIN_SUBSAMPLED
        return (
            count * width * sum(cost(node) for node in toposort(self._graph.outputs) if events in node.shape)
            > _MIN_WORK
        )

    @functools.cached_property
    def _has_matrix(self) -> bool:
        return any(each.ndim > 1 for each in self.tables)

    @property
    def is_large(self) -> bool:
        """Whether its Hessian is an operator: for very many parameters, or for variations that are matrices."""
        has_many = max(self._sizes.values(), default=0) >= LARGE or self._has_matrix
        return has_many and not self.grids and self._programs.is_tabular

    @functools.cached_property
    def _sparse_hessian(self) -> Runnable:
        return self._bound(self._programs.sparse_hessian[1])

    def hessian_terms(self, theta: Floats, squares_only: bool) -> Any:
        """Of a large model, the sparse products that its Hessian is the sum of."""
        plan, tables = self._programs.sparse_hessian[0], dict(zip(self._graph.inputs[1:], self.tables, strict=True))
        matrices = [tables[each].attr.array for each in plan.matrices]
        return plan.terms([*self._sparse_hessian(theta), *matrices], len(theta), squares_only)

    def curvature(self, theta: Floats, shared: dict[str, Any]) -> list[Any]:
        """As `hessian`, but that of a large model is an operator, which is worked out as far as it is needed."""
        if not self.is_large:
            slopes, matrix, *rest = self.hessian(theta)
            return [slopes, matrix.copy(), *rest]
        (slopes, *rest), theta = self.gradient(theta), theta.copy()
        times, terms = (functools.partial(each, theta) for each in (self.hessian_times, self.hessian_terms))
        return [slopes, LargeHessian(times, terms, len(theta), shared), *rest]

    def kernel(self, program: str) -> Bound | None:
        """The "value", "gradient" or "hessian", if that is one native call."""
        bound = (None if self.is_large else self._hessian) if program == "hessian" else getattr(self, program)
        return bound if isinstance(bound, Bound) and bound.is_native else None

    @functools.cached_property
    def skips_hessian(self) -> Bound | None:
        """The Hessian's program, if a brief run of it is far faster and gives the gradient and the value."""
        bound = None if self.is_large or self.grids or not self._programs.is_tabular else self._hessian
        return bound if isinstance(bound, Bound) else None

    def hessian(self, theta: Floats) -> list[Any]:
        if self.is_large:
            slopes, operator, *rest = self.curvature(theta, {})
            return [slopes, np.asarray(operator), *rest]
        if self._hessian:
            return self._hessian(theta)
        rows = np.array([self.hessian_times(theta, direction) for direction in np.eye(len(theta))])
        slopes, *rest = self.gradient(theta)
        return [slopes, (rows + rows.T) / 2, *rest]


def named(names: Sequence[str], theta: Floats) -> dict[str, float]:
    return dict(zip(names, theta.tolist(), strict=True))


def grids_at(nodes: Sequence[Node], names: Sequence[str], theta: Floats, level: int = 0) -> dict[Quadrature, Adapted]:
    return {integral: integral.adapt(named(names, theta), level) for integral in integrals_in(nodes)}


def compile_at(value: Node, names: Sequence[str], theta: Floats, level: int = 0) -> Compiled:
    """With grids adapted at `theta`."""
    return Compiled(value, names, grids_at([value], names, theta, level))
