"""A graph ready to run: its data-only part evaluated once, and the rest compiled."""

from __future__ import annotations

import copy
import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from fitgraph.codegen.layout import BRIEF, routines_of, symbolic_lengths
from fitgraph.codegen.llvm.target import Target, host
from fitgraph.codegen.runtime.frame import Frame, as_input, word_of
from fitgraph.codegen.runtime.kernels import kernel_for
from fitgraph.codegen.schedule import cost, each_in_own_memory, is_pointwise
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Graph, Node, dependants, placeholder, toposort
from fitgraph.graph.ops import to_float64
from fitgraph.graph.rewrite import strip_markers, with_leaves, without_vector_products
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import BROADCAST, SIZE, SUM

# Data-only work that costs more than this per element becomes a stored column.
_CHEAP = 16


class Runnable(Protocol):
    def __call__(self, *arguments: Any) -> list[NDArray[Any]]: ...

    def working_bytes(self) -> int: ...


class Interpreted:
    """A stand-in for `Program`, and for what that binds, which runs in NumPy and compiles nothing."""

    def __init__(self, graph: Graph, varying: int) -> None:
        self._evaluate = Evaluator(strip_markers(graph.outputs), graph.inputs)
        self._data: Sequence[Any] = ()

    def bind(self, data: Sequence[Any], sizes: dict[Dim, int] | None = None) -> Interpreted:
        bound = copy.copy(self)
        bound._data = data
        return bound

    def __call__(self, *arguments: Any) -> list[NDArray[Any]]:
        return self._evaluate([*arguments, *self._data])

    def working_bytes(self) -> int:
        return 0


class Separated:
    """The first `varying` inputs of the graph change from call to call. The rest are data."""

    def __init__(self, graph: Graph, varying: int) -> None:
        outputs = without_vector_products(strip_markers(graph.outputs))
        self.arguments = graph.inputs[:varying]
        columns = _data_columns(outputs, self.arguments)
        self._columns, self._data = columns, graph.inputs[varying:]
        self._precompute = Evaluator(columns, self._data)
        inputs = [
            placeholder(("kernel", i), node.shape, node.dtype) for i, node in enumerate([*self.arguments, *columns])
        ]
        outputs = with_leaves(outputs, dict(zip([*self.arguments, *columns], inputs, strict=True)))
        self.graph = Graph(tuple(inputs), each_in_own_memory(outputs))
        self.dims = symbolic_lengths(self.graph)

    def columns_and_lengths(
        self, data: Sequence[Any], sizes: dict[Dim, int] | None
    ) -> tuple[list[NDArray[Any]], list[int]]:
        """`sizes` gives the symbolic lengths that the data do not settle."""
        sizes = dict(sizes or {})
        columns = self._precompute(data, sizes)
        return columns, [sizes[dim] for dim in self.dims]


class Program(Separated):
    def __init__(self, graph: Graph, varying: int, target: Target | None = None) -> None:
        super().__init__(graph, varying)
        self.kernel = kernel_for(self.graph, target or host())
        # How many temporary arrays there are of each extents.
        self.temporaries = Counter(buffer.extents for buffer in self.kernel.layout.temporaries).items()
        self.routines = routines_of(self.graph)
        self._renewals: dict[tuple[int, ...], tuple[list[int], list[int], Evaluator]] = {}

    def bind(self, data: Sequence[Any], sizes: dict[Dim, int] | None = None) -> Bound:
        return Bound(self, *self.columns_and_lengths(data, sizes))

    def renewed(self, data: Sequence[Any], changed: tuple[int, ...], lengths: Iterable[int]) -> dict[int, NDArray[Any]]:
        """By position, the columns that depend on the data at the positions `changed`."""
        if changed not in self._renewals:
            stale = dependants(toposort(self._columns), [self._data[i] for i in changed])
            positions = [i for i, node in enumerate(self._columns) if node in stale]
            columns = [self._columns[i] for i in positions]
            # The lengths of one array may be known from another alone.
            needed = set(toposort(columns))
            dims = {n for node in needed for n in ((node.attr,) if node.op is SIZE else node.shape)}
            used = [i for i, node in enumerate(self._data) if node in needed or not dims.isdisjoint(node.shape)]
            self._renewals[changed] = positions, used, Evaluator(columns, [self._data[i] for i in used])
        positions, used, evaluate = self._renewals[changed]
        arrays = evaluate([data[i] for i in used], dict(zip(self.dims, lengths, strict=True)))
        return dict(zip(positions, arrays, strict=True))


class Bound:
    """A program with its data. Threads may share it: each gets a frame of its own."""

    def __init__(self, program: Program, columns: list[NDArray[Any]], lengths: list[int]) -> None:
        self._program, self._local, self.layout = program, threading.local(), program.kernel.layout
        # By slot.
        self.lengths = dict(zip(self.layout.dims, lengths, strict=True))
        self._words: dict[int, int] = {}
        self.columns = list(columns)
        self._take(dict(enumerate(columns)))

    def _take(self, columns: Mapping[int, NDArray[Any]]) -> None:
        for position, column in columns.items():
            buffer = self.layout.inputs[len(self._program.arguments) + position]
            self.columns[position] = column = as_input(column, buffer, self.lengths)
            self._words[buffer.slot] = word_of(column)

    def with_data(self, data: Sequence[Any], changed: tuple[int, ...]) -> Bound:
        """On data of the same shapes, which differ only at those positions."""
        other = copy.copy(self)
        other._local, other._words, other.columns = threading.local(), dict(self._words), list(self.columns)
        other._take(self._program.renewed(data, changed, self.lengths.values()))
        return other

    @property
    def is_native(self) -> bool:
        """Whether it never calls back to the user's Python."""
        return not self._program.routines

    def words(self) -> dict[int, int]:
        """By slot, what a frame holds of the data and their lengths."""
        return self._words | self.lengths

    def slot_of(self, dim: Dim) -> int:
        return self.layout.dims[self._program.dims.index(dim)]

    def working_bytes(self, lengths: Mapping[int, int] | None = None) -> int:
        """About how much memory a frame's temporary arrays take."""
        own = self.lengths | dict(lengths or {})
        return 8 * sum(count * math.prod([own.get(n, -n) for n in each]) for each, count in self._program.temporaries)

    def new_frame(self, lengths: Mapping[int, int] | None = None) -> Frame:
        """A frame with the data in place, whose first inputs are still to be set."""
        frame = Frame(self._program.kernel, list((self.lengths | dict(lengths or {})).values()), self._program.routines)
        frame.share_inputs(dict(zip(self._words, self.columns, strict=True)), self._words)
        return frame

    def __call__(self, *arguments: Any, skip_hessian: bool = False) -> list[NDArray[Any]]:
        """The outputs, which this thread's next call overwrites. If `skip_hessian`, assembled matrices mean nothing."""
        frame, inputs = getattr(self._local, "state", (None, ()))
        if frame is None or frame.is_running:
            frame = self.new_frame()
            inputs = [frame.own_input(position) for position in range(len(self._program.arguments))]
            self._local.state = frame, inputs
        for array, argument in zip(inputs, arguments, strict=True):
            array[...] = argument
        frame.slots[BRIEF] = skip_hessian
        return frame.run()


def _data_columns(outputs: Sequence[Node], arguments: Sequence[Node]) -> list[Node]:
    """The data-only nodes that the kernel takes as inputs, in the order that it first meets them."""
    order = toposort(outputs)
    varying = dependants(order, [*arguments, *filter(calls_python, order)])
    work: dict[Node, int] = {}
    taken: set[Node] = set()
    as_large: set[Node] = set()
    for node in order:
        if node in varying or node.op in (CONSTANT, SIZE):
            continue
        work[node] = min(10**6, cost(node) + sum(work.get(arg, 0) for arg in node.args if arg.shape == node.shape))
        # An array of more axes is stored only in place of one as large.
        if any(arg.shape == node.shape and (arg in taken or arg in as_large) for arg in node.args):
            as_large.add(node)
        is_column = node.ndim == 1 or (node.ndim > 1 and node in as_large and node.dtype == "float64")
        costly_column = is_column and (work[node] > _CHEAP or (node.dtype == "int64" and node.args))
        # NumPy would need an array for each event to count some of them, as those with a weight. A loop needs none.
        if node.op is SUM and not node.shape and node.args[0].op is to_float64 and node.args[0] not in taken:
            continue
        if node.op in (INPUT, TABLE) or (node.op is not BROADCAST and (costly_column or not is_pointwise(node))):
            taken.add(node)
    return [node for node in toposort(outputs, taken) if node in taken]
