"""How one set of fetches is run: as one kernel, or with its costly independent branches side by side."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fitgraph.codegen.llvm.mapper import Copy, by_row
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.codegen.runtime.frame import Frame
from fitgraph.codegen.runtime.program import Program
from fitgraph.graph import loops
from fitgraph.graph.node import INPUT, Graph, Node, placeholder, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import REDUCTIONS, SIZE

_MANY_ELEMENTS = 200_000


class _Task:
    """Computes some nodes from the inputs and from the results of other tasks."""

    def __init__(self, outputs: Sequence[Node], others: set[Node]) -> None:
        self.outputs = outputs
        self.needs = [node for node in toposort(outputs, others) if node.op is INPUT or node in others]
        inputs = {node: placeholder(("task", i), node.shape, node.dtype) for i, node in enumerate(self.needs)}
        self._program = Program(Graph(tuple(inputs.values()), tuple(substitute(outputs, inputs))), len(inputs))
        self._sizes: dict[Dim, int] | None = None

    def new_frame(self, sizes: dict[Dim, int]) -> Frame:
        return self._program.bind([], sizes).new_frame()

    def __call__(self, known: Mapping[Node, Any], sizes: dict[Dim, int]) -> list[Any]:
        if sizes != self._sizes:
            self._frame, self._sizes = self.new_frame(sizes), sizes
        return self._frame.run_once([known[node] for node in self.needs])


def _is_costly(node: Node) -> bool:
    if node.op in REDUCTIONS:
        return math.prod(n if isinstance(n, int) else 1 for n in node.args[0].shape) >= _MANY_ELEMENTS
    return node.op in (HOST, loops.RESULT)


def _stages(outputs: Sequence[Node]) -> list[list[list[Node]]]:
    """The costly nodes, by how many lie behind them. The results of one loop stay together."""
    depth: dict[Node, int] = {}
    stages: dict[int, dict[Node, list[Node]]] = {}
    for node in toposort(outputs):
        depth[node] = max((depth[arg] for arg in node.args), default=0) + _is_costly(node)
        if _is_costly(node):
            owner = node.args[0] if node.op is loops.RESULT else node
            stages.setdefault(depth[node], {}).setdefault(owner, []).append(node)
    return [list(stages[number].values()) for number in sorted(stages)]


class Plan:
    def __init__(self, outputs: Sequence[Node]) -> None:
        self._outputs = outputs
        self.inputs = [node for node in toposort(outputs) if node.op is INPUT]
        lengths = (n for node in toposort(outputs) for n in ([node.attr] if node.op is SIZE else node.shape))
        self.free_lengths = {n for n in lengths if isinstance(n, Dim)}

    @functools.cached_property
    def _whole(self) -> _Task:
        return _Task(self._outputs, set())

    @functools.cached_property
    def _tasks(self) -> list[list[_Task]]:
        stages = _stages(self._outputs)
        # Random numbers must be drawn in one order.
        draws = any(node.op is HOST and node.attr.is_random for node in loops.everywhere_in(self._outputs))
        if draws or all(len(stage) == 1 for stage in stages):
            return [[self._whole]]
        tasks, earlier = [], set[Node]()
        for stage in (*stages, [list(self._outputs)]):
            tasks.append([_Task(group, earlier) for group in stage])
            earlier = earlier.union(*stage)
        return tasks

    def run(self, given: Mapping[Node, Any], sizes: dict[Dim, int]) -> list[Any]:
        known = dict(given)
        for stage in self._tasks:
            if len(stage) == 1:
                results = [stage[0](known, sizes)]
            else:
                with ThreadPoolExecutor(thread_limit()) as pool:
                    results = list(pool.map(lambda task: task(known, sizes), stage))
            for task, own in zip(stage, results, strict=True):
                known.update(zip(task.outputs, own, strict=True))
        return results[0]

    def repeat(
        self, given: Mapping[Node, Any], sizes: dict[Dim, int], steps: int, updated: Sequence[Node]
    ) -> tuple[list[Any], list[Any]]:
        """The history of each fetch, and the last values of the variables that the last outputs are assigned to."""
        frame, count = self._whole.new_frame(sizes), len(self._outputs) - len(updated)
        inputs = {node: frame.own_input(position) for position, node in enumerate(self._whole.needs)}
        for node, array in inputs.items():
            array[...] = given[node]
        # A delegate can give a variable its value without reading it.
        inputs |= {node: np.array(given[node]) for node in updated if node not in inputs}
        histories = [np.empty((steps, *output.shape), output.dtype) for output in frame.outputs[:count]]
        copies = list(map(by_row, frame.outputs, histories))
        copies += [
            Copy(own, inputs[node], own.nbytes, 0) for own, node in zip(frame.outputs[count:], updated, strict=True)
        ]
        frame.repeat(steps, copies)
        return histories, [inputs[node].copy() for node in updated]
