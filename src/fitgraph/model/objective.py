"""A loss as the minimiser sees it: compiled functions of one vector."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.autodiff import numerical
from fitgraph.autodiff.curvature import TooDenseError
from fitgraph.autodiff.derive import gradient
from fitgraph.autodiff.hessian import gradient_and_hessian, hessian_times
from fitgraph.autodiff.linearise import linearised
from fitgraph.autodiff.sparse_hessian import SparseHessian, is_suited
from fitgraph.autodiff.sparse_jacobian import dense, jacobians
from fitgraph.codegen.batch import Batch
from fitgraph.codegen.blocks import Blocks
from fitgraph.codegen.cuda.program import CudaBatch, CudaBound, CudaProgram
from fitgraph.codegen.program import Bound, Interpreted, Program, Runnable
from fitgraph.codegen.recent import Recent
from fitgraph.graph.additivity import is_additive
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.loops import calls_python, everywhere_in
from fitgraph.graph.node import Graph, Node, ordered, placeholder, table
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import separate_data, substitute, without_models
from fitgraph.graph.shapes import Dim, learn_sizes
from fitgraph.graph.structural import element, gather
from fitgraph.model.large import LargeHessian
from fitgraph.model.quadrature import Adapted, Floats, Quadrature, integrals_in
from fitgraph.model.variables import Parameter, parameter_leaves

# A Hessian whose dense Jacobians need more than this is built from Hessian-vector products instead.
_MOST_WORKING_BYTES = 2**30
# From this many parameters on, sparse Jacobians and Krylov steps are faster than a dense Hessian at every step.
LARGE = 800
_CACHE_BYTES = 2**23
THINNING, _LEAST_THINNED = 17, 300_000


AnyProgram = Program | Interpreted | CudaProgram
# In place of a device: no compilation.
EAGER = "numpy"


class _Programs:
    """The derivatives of one structure of loss, each compiled when first needed.

    The graph maps (θ, *data) to (value, *errors of its quadratures). Each program's outputs end with those.
    """

    def __init__(self, graph: Graph, device: str) -> None:
        kinds = {"cpu": Program, EAGER: Interpreted}
        self._kind: Callable[[Graph, int], AnyProgram] = kinds.get(device) or functools.partial(
            CudaProgram, device=device
        )
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._theta, self._value = graph.inputs[0], graph.outputs[0]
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
        nodes = everywhere_in(without_models(gradient(self._value, [self._theta])))
        return list(dict.fromkeys(n.attr.approximates for n in nodes if n.op is HOST and n.attr.approximates))

    @functools.cached_property
    def _second_order(self) -> tuple[Node, Node] | None:
        try:
            return gradient_and_hessian(self._value, self._theta)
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
            derivatives = None if any(map(calls_python, ordered(self._outputs))) else self._second_order
            self._on_toys[drawn] = derivatives and self._kind(
                Graph(inputs, (*derivatives, *self._outputs)), 1 + len(drawn)
            )
        return self._on_toys[drawn]

    def is_additive(self, events: Dim) -> bool:
        if events not in self._additive:
            has_calls = any(map(calls_python, ordered(self._outputs)))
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


_programs: Recent[_Programs] = Recent(128)


def closed(
    nodes: Sequence[Node], parameters: Sequence[Parameter], grids: Mapping[Quadrature, Adapted]
) -> tuple[Node, list[Node]]:
    """One vector θ; and as functions of it the nodes, followed by the errors of their quadratures."""
    results: dict[Node, Node] = {}
    errors = []
    for integral, grid in grids.items():
        own = integral.on(grid)
        results[integral.leaf()], error = substitute(own, results) if integrals_in(own) else own
        errors.append(error)
    nodes = [*(substitute(nodes, results) if results else nodes), *errors]
    leaves, positions = parameter_leaves(nodes), {parameter.name: i for i, parameter in enumerate(parameters)}
    theta = placeholder("θ", (Dim("θ") if any(leaf.shape for leaf in leaves) else len(parameters),))
    picked = {}
    for leaf, names in leaves.items():
        indices = [positions[name] for name in names]
        picked[leaf] = gather(theta, table(indices, leaf.shape)) if leaf.shape else element(theta, indices[0])
    return theta, substitute(nodes, picked)


def value_and_jacobian(node: Node, parameters: Sequence[Parameter], theta: Floats) -> tuple[Floats, Floats]:
    """Of a vector, in NumPy."""
    source, (node, *_) = closed([node], parameters, grids_at([node], parameters, theta))
    (node,) = linearised([node], {source})
    slopes = dense(jacobians([node], source).get(node, {}), node.shape, source.shape[0])
    value, jacobian = evaluate([node, slopes], {source: theta})
    return value, jacobian


class Compiled:
    """A loss with a grid for each integral, and its data bound to the programs. Threads may share it."""

    def __init__(self, value: Node, parameters: Sequence[Parameter], grids: Mapping[Quadrature, Adapted]) -> None:
        self.grids = grids
        theta, outputs = closed([value], parameters, grids)
        graph, self._tables = separate_data(Graph((theta,), tuple(outputs)))
        self._graph, self._device = graph, "cpu"
        self._bounds: dict[AnyProgram, Runnable] = {}
        # What another loss has bound already, and where the tables differ from its own in nothing but their values.
        self._like: tuple[dict[AnyProgram, Runnable], tuple[int, ...]] = {}, ()
        self._sizes = {length: len(parameters) for length in graph.inputs[0].shape if isinstance(length, Dim)}

    def with_tables(self, replacements: Mapping[Node, Node]) -> Compiled:
        """The same loss on other data."""
        other = Compiled.__new__(Compiled)
        other.grids, other._graph, other._sizes, other._device = self.grids, self._graph, self._sizes, self._device
        other._tables = [replacements.get(node, node) for node in self._tables]
        other._bounds, other._like = {}, ({}, ())
        if replacements:
            other._programs = self._programs
        if all(old.attr.array.shape == new.attr.array.shape for old, new in replacements.items()):
            other._like = self._bounds, tuple(i for i, node in enumerate(self._tables) if node in replacements)
        return other

    def on(self, device: str) -> Compiled:
        if device == self._device:
            return self
        others: dict[str, Compiled] = vars(self).setdefault("_others", {})
        if device not in others:
            other = self.with_tables({})
            other._device, others[device] = device, other
        return others[device]

    @functools.cached_property
    def _programs(self) -> _Programs:
        # A graph that calls Python is never built again, and would keep the user's objects alive in the cache.
        if any(map(calls_python, ordered(self._graph.outputs))):
            return _Programs(self._graph, self._device)
        return _programs.get((self._graph, self._device), lambda: _Programs(self._graph, self._device))

    def approximated(self) -> list[str]:
        """The functions in it whose first derivatives are numerical."""
        return self._programs.approximated

    def _bound(self, program: AnyProgram) -> Runnable:
        data, (known, changed) = [node.attr.array for node in self._tables], self._like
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
        return bound if bound and bound.working_bytes() <= _MOST_WORKING_BYTES else None

    @functools.cached_property
    def _hessian_times(self) -> Runnable:
        return self._bound(self._programs.hessian_times)

    def batch(self, toys: Sequence[Mapping[Node, Floats]]) -> Batch | CudaBatch | None:
        """The gradient, Hessian, value and quadrature errors on many sets of data, if that can be compiled."""
        if self.is_large:
            return None
        drawn = tuple(i for i, node in enumerate(self._tables) if node in toys[0])
        known = vars(self).setdefault("_on_toys", {})
        if drawn not in known:
            sizes, leaves = dict(self._sizes), self._graph.inputs[1:]
            for i in drawn:
                learn_sizes(leaves[i].shape, self._tables[i].attr.array.shape, sizes)
            program = self._programs.hessian_on_toys(drawn)
            bound = program and program.bind(
                [t.attr.array for i, t in enumerate(self._tables) if i not in drawn], sizes
            )
            known[drawn] = bound if bound and bound.working_bytes() <= _MOST_WORKING_BYTES // 8 else None
        bound, datasets = known[drawn], [[toy[self._tables[i]] for i in drawn] for toy in toys]
        return bound.batch(datasets) if isinstance(bound, CudaBound) else bound and Batch.of(bound, datasets)

    @functools.cached_property
    def thinned(self) -> tuple[Compiled, Compiled, float] | None:
        """On a share of its longest sample, and on none of it; and how many events each of that share stands for."""
        pairs = list(zip(self._graph.inputs[1:], self._tables, strict=True))
        lengths = {leaf.shape[0]: len(node.attr.array) for leaf, node in pairs if leaf.shape}
        events = max(lengths, key=lengths.__getitem__, default=0)
        if not isinstance(events, Dim) or lengths[events] < _LEAST_THINNED or self._device != "cpu" or self.is_large:
            return None
        if any(events in leaf.shape[1:] for leaf, _ in pairs) or not self._programs.is_additive(events):
            return None
        # Evenly, since the events may be sorted; and by a prime, since samples may be interleaved.
        some, none = (
            self.with_tables({n: table(n.attr.array[rows], n.shape) for leaf, n in pairs if events in leaf.shape})
            for rows in (slice(None, None, THINNING), slice(0))
        )
        return some, none, lengths[events] / -(-lengths[events] // THINNING)

    @property
    def is_large(self) -> bool:
        return max(self._sizes.values(), default=0) >= LARGE and not self.grids and self._programs.is_tabular

    @functools.cached_property
    def _sparse_hessian(self) -> Runnable:
        return self._bound(self._programs.sparse_hessian[1])

    def large_hessian(self, theta: Floats, shared: dict[str, Any]) -> LargeHessian:
        def terms() -> Any:
            return self._programs.sparse_hessian[0].terms(self._sparse_hessian(theta), len(theta))

        return LargeHessian(lambda vector: self._hessian_times(theta, vector)[0].copy(), terms, len(theta), shared)

    def hessian(self, theta: Floats) -> list[Any]:
        if self.is_large:
            slopes, *rest = self.gradient(theta)
            return [slopes, np.asarray(self.large_hessian(theta, {})), *rest]
        if self._hessian:
            return self._hessian(theta)
        rows = np.array([self._hessian_times(theta, direction)[0].copy() for direction in np.eye(len(theta))])
        slopes, *rest = self.gradient(theta)
        return [slopes, (rows + rows.T) / 2, *rest]


def _named(parameters: Sequence[Parameter], theta: Floats) -> dict[str, float]:
    return dict(zip((parameter.name for parameter in parameters), theta.tolist(), strict=True))


def grids_at(nodes: Sequence[Node], parameters: Sequence[Parameter], theta: Floats) -> dict[Quadrature, Adapted]:
    return {integral: integral.adapt(_named(parameters, theta)) for integral in integrals_in(nodes)}


def compile_at(value: Node, parameters: Sequence[Parameter], theta: Floats) -> Compiled:
    """With grids adapted at `theta`."""
    return Compiled(value, parameters, grids_at([value], parameters, theta))


class Objective:
    """One caller's view of a loss. It adapts the grids again whenever a quadrature reports too large an error."""

    def __init__(
        self, value: Callable[[], Node], parameters: Sequence[Parameter], compiled: Compiled, *, device: str
    ) -> None:
        self._value, self._parameters, self._device = value, parameters, device
        self._use(compiled)
        self.evaluations = 0
        self._shared: dict[str, Any] = {}

    def _use(self, compiled: Compiled) -> None:
        self._compiled = compiled.on(self._device)

    def approximated(self) -> list[str]:
        return self._compiled.approximated()

    def of(self, value: Node, theta: Floats) -> Objective:
        """For another function of the same parameters, always with exact derivatives."""
        return Objective(
            lambda: value, self._parameters, compile_at(value, self._parameters, theta), device=self._device
        )

    @property
    def grids(self) -> Mapping[Quadrature, Adapted]:
        return self._compiled.grids

    def adapt_if_inaccurate(self, theta: Floats) -> bool:
        """Check each grid against one made afresh at `theta`, and say whether that replaced them."""
        values = _named(self._parameters, theta) if self.grids else {}
        fresh = {integral: integral.adapt(values) for integral in self.grids}
        if all(integral.agrees(grid, fresh[integral], values) for integral, grid in self.grids.items()):
            return False
        self._use(Compiled(self._value(), self._parameters, fresh))
        return True

    def value(self, theta: Floats) -> float:
        return float(self._run("value", theta, 1)[0])

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        slopes, value, *_ = self._run("gradient", theta, 2)
        return float(value), slopes.copy()

    def hessian(self, theta: Floats) -> tuple[float, Floats, Floats]:
        slopes, curvature, value, *_ = self._run("hessian", theta, 3)
        return float(value), slopes.copy(), curvature.copy()

    def thinned(self) -> Objective | None:
        """An estimate from a share of the events, if there are many."""
        return _Thinned(self) if type(self) is Objective and self._compiled.thinned else None

    def curvature(self, theta: Floats) -> tuple[float, Floats, Any]:
        """As `hessian`, but that of a large model is left to be worked out as far as it is needed."""
        if not self._compiled.is_large or isinstance(self, NumericalObjective):
            return self.hessian(theta)
        return *self.gradient(theta), self._compiled.large_hessian(theta.copy(), self._shared)

    def _run(self, program: str, theta: Floats, results: int) -> list[Any]:
        self.evaluations += 1
        outputs: list[Any] = getattr(self._compiled, program)(theta)
        if all(error <= 1 for error in outputs[results:]):
            return outputs
        self._use(compile_at(self._value(), self._parameters, theta))
        return getattr(self._compiled, program)(theta)  # type: ignore[no-any-return]


class _Thinned(Objective):
    """It keeps its grids for longer, since a start needs few digits."""

    def __init__(self, whole: Objective) -> None:
        vars(self).update(vars(whole))

    def _run(self, program: str, theta: Floats, results: int) -> list[Any]:
        outputs = self._estimated(program, theta)
        if all(error <= 1e5 for error in outputs[results:]):
            return outputs
        self._use(compile_at(self._value(), self._parameters, theta))
        return self._estimated(program, theta)

    def _estimated(self, program: str, theta: Floats) -> list[Any]:
        if not self._compiled.thinned:
            return getattr(self._compiled, program)(theta)  # type: ignore[no-any-return]
        *parts, scale = self._compiled.thinned
        some, none = (getattr(part, program)(theta) for part in parts)
        return [rest + scale * (both - rest) for both, rest in zip(some, none, strict=True)]


class NumericalObjective(Objective):
    """With every derivative by finite differences."""

    def approximated(self) -> list[str]:
        return ["the whole loss"]

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        return self.value(theta), numerical.jacobian(self.value, theta)

    def hessian(self, theta: Floats) -> tuple[float, Floats, Floats]:
        matrix = np.zeros((len(theta), len(theta)))
        for i in range(len(theta)):

            def slopes_from(x: float, i: int = i) -> Floats:
                there = np.where(np.arange(len(theta)) == i, x, theta)
                return numerical.jacobian(lambda rest: self.value(np.concatenate([there[:i], rest])), there[i:])

            matrix[i, i:] = matrix[i:, i] = numerical.slope(slopes_from, theta[i], order=2)
        return *self.gradient(theta), matrix
