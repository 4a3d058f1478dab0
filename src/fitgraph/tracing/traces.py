"""One recording of a function for one kind of arguments, and how to run it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.codegen.runtime.frame import Frame
from fitgraph.codegen.runtime.program import Program
from fitgraph.errors import TraceError
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.loops import everywhere_in
from fitgraph.graph.node import INPUT, Graph, Node, dtype_of, placeholder, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.shapes import Dim, learn_sizes
from fitgraph.graph.structural import SIZE, sum_to
from fitgraph.tracing.array import Array, lift, refuse_special_arrays
from fitgraph.tracing.python.calls import call as call_traced
from fitgraph.tracing.python.choices import Raise
from fitgraph.tracing.recording import recording
from fitgraph.tracing.scalars import Kind, kind_of
from fitgraph.tracing.trees import flatten, unflatten
from fitgraph.tracing.watch import Watch


@dataclass(frozen=True)
class _Argument:
    """The label of a traced argument."""

    position: int

    def __repr__(self) -> str:
        return f"argument{self.position}"


# Among what is fixed for a trace, this says that it depends on which numbers are Python's and which NumPy's.
NUMBER_KINDS = "number kinds"


class Call:
    """The arguments of one call, split into what a trace depends on and what it does not."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves: list[Any] = []
        self.structure = flatten((args, kwargs), self.leaves, lists_as_arrays=True, pairs=True)
        # Equal lengths share a symbol, so that arrays which broadcast together also do in the trace.
        self.dims: dict[int, Dim] = {}
        self.number_kinds = tuple(map(_number_kind, self.leaves))
        # The order in memory decides whether a reshaped array is a view.
        self.transposed = frozenset(
            i
            for i, each in enumerate(self.leaves)
            if isinstance(each, np.ndarray) and each.ndim > 1 and not each.flags.c_contiguous
        )
        self.kinds = tuple(self._kind(position) for position in range(len(self.leaves)))

    def _kind(self, position: int) -> tuple[Any, Any]:
        leaf = self.leaves[position]
        if isinstance(leaf, float):
            return "float64", ()
        if isinstance(leaf, bool) or not (isinstance(leaf, int | list) or hasattr(type(leaf), "__array__")):
            return "static", (type(leaf), leaf if type(leaf).__hash__ else _ByIdentity(leaf))
        refuse_special_arrays(leaf)
        if isinstance(leaf, int) and abs(leaf) >= 2**63:
            return "static", (int, leaf)
        array = self.leaves[position] = np.asarray(leaf)
        shape = tuple(n if n <= 1 else self.dims.setdefault(n, Dim(f"n{len(self.dims)}")) for n in array.shape)
        return "float32" if _number_kind(array) is Kind.SINGLE else dtype_of(array), shape

    def values_of(self, fixed: frozenset[Any]) -> frozenset[Any]:
        lengths = {dim: length for length, dim in self.dims.items()}
        known: dict[Any, Any] = {**lengths, NUMBER_KINDS: self.number_kinds}
        return frozenset(
            (item, known[item] if item in known else self.leaves[item.position].tobytes()) for item in fixed
        )

    def features(self, fixed: frozenset[Any]) -> dict[int | str, list[Any]]:
        """By argument, all that a trace depends on."""
        found: dict[int | str, list[Any]] = {}
        for position, (owner, kind, leaf) in enumerate(zip(self.owners(), self.kinds, self.leaves, strict=True)):
            lengths = kind[0] != "static" and not fixed.isdisjoint(kind[1]) and np.shape(leaf)
            found.setdefault(owner, []).append((kind, lengths, _Argument(position) in fixed and str(leaf)))
        return found

    def owners(self) -> list[int | str]:
        """For each leaf, the position or keyword of the argument that it is part of."""
        args, kwargs = unflatten(self.structure, iter(self.leaves))
        found: list[int | str] = []
        for key, value in (*enumerate(args), *kwargs.items()):
            leaves: list[Any] = []
            flatten(value, leaves, lists_as_arrays=True, pairs=True)
            found += [key] * len(leaves)
        return found


def _number_kind(leaf: Any) -> Kind:
    return Kind.SINGLE if getattr(leaf, "dtype", None) == np.float32 else kind_of(leaf)


class _ByIdentity:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other._value is self._value


def needed_values(error: TraceError) -> frozenset[Any]:
    """The integer arguments and lengths that would let tracing go on, if it depends on nothing else."""
    leaves = [node for node in toposort([error.needs] if error.needs else []) if node.op in (INPUT, SIZE)]
    if all(node.op is SIZE or (isinstance(node.attr, _Argument) and node.dtype != "float64") for node in leaves):
        return frozenset(node.attr for node in leaves)
    return frozenset()


class Trace:
    """With the lengths and integers in `fixed` at their actual values."""

    def __init__(self, function: Callable[..., Any], call: Call, fixed: frozenset[Any], quiet: bool) -> None:
        lengths = {dim: length for length, dim in call.dims.items() if dim in fixed}
        self.inputs: dict[int, Node] = {}
        leaves = list(call.leaves)
        for position, (dtype, shape) in enumerate(call.kinds):
            if _Argument(position) in fixed:
                leaves[position] = leaves[position].copy() if shape else leaves[position].item()
            elif dtype != "static":
                node = placeholder(
                    _Argument(position), tuple(lengths.get(n, n) for n in shape), dtype.replace("32", "64")
                )
                self.inputs[position], leaves[position] = node, Array(node, call.number_kinds[position])
        args, kwargs = unflatten(call.structure, iter(leaves))
        results: list[Any] = []
        with recording({dim: length for length, dim in call.dims.items()}, quiet=quiet) as trace:
            trace.transposed = {self.inputs[i] for i in call.transposed & self.inputs.keys()}
            self.structure = flatten(call_traced(function, *args, **kwargs), results, pairs=True)
            self._constants = {i: leaf for i, leaf in enumerate(results) if leaf is None or isinstance(leaf, str)}
            outputs = [lift(0 if i in self._constants else leaf) for i, leaf in enumerate(results)]
        self.results, self.kinds_matter = len(outputs), trace.kinds_matter
        self._differentiates_iterations = trace.differentiates_iterations
        self.graph = Graph(
            tuple(self.inputs.values()), (*outputs, *([sum_to(trace.effect, ())] if trace.effect else []))
        )
        for node in toposort(self.graph.outputs):
            if node.op is INPUT and node not in self.graph.inputs:
                raise TraceError(f"The function uses {node.attr!r}, which has no value here. Pass it as an argument.")
        static = [leaf for leaf, (dtype, _) in zip(call.leaves, call.kinds, strict=True) if dtype == "static"]
        self.watch = Watch([function, *trace.functions.values(), *static])
        self._local = threading.local()

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph, len(self.graph.inputs))

    @functools.cached_property
    def needs_checking(self) -> bool:
        """Whether a derivative in it may not be the function's, and running it again shows nowhere."""
        routines = (node.attr for node in everywhere_in(self.graph.outputs) if node.op is HOST)
        return self._differentiates_iterations and all(isinstance(each, Raise) for each in routines)

    def sizes(self, call: Call) -> dict[Dim, int]:
        sizes: dict[Dim, int] = {}
        for position, node in self.inputs.items():
            learn_sizes(node.shape, np.shape(call.leaves[position]), sizes)
        return sizes

    def frame(self, call: Call) -> Frame:
        lengths = tuple(call.dims)
        if getattr(self._local, "lengths", None) != lengths or self._local.frame.is_running:
            self._local.frame, self._local.lengths = self.program.bind([], self.sizes(call)).new_frame(), lengths
        return self._local.frame  # type: ignore[no-any-return]

    def run(self, call: Call) -> Any:
        return self.shaped(self.frame(call).run_once([call.leaves[position] for position in self.inputs]))

    def run_on(self, device: str, call: Call) -> Any:
        key, known = (device, tuple(call.dims)), vars(self._local).get("on_device", [None])
        if known[0] != key:
            from fitgraph.codegen.cuda.program import CudaProgram

            program = CudaProgram(self.graph, len(self.graph.inputs), device)
            known = self._local.on_device = key, program.bind([], self.sizes(call))
        return self.shaped([each[()] for each in known[1](*(call.leaves[position] for position in self.inputs))])

    def evaluate(self, call: Call) -> Any:
        """In NumPy, with no compilation."""
        evaluator = Evaluator(strip_markers(self.graph.outputs), self.graph.inputs)
        return self.shaped([np.array(x)[()] for x in evaluator([call.leaves[position] for position in self.inputs])])

    def shaped(self, results: list[Any]) -> Any:
        for position, constant in self._constants.items():
            results[position] = constant
        return results[0] if self.structure is None else unflatten(self.structure, iter(results))
