"""Compiles each structure of graph once: per process in memory, and per machine on disk."""

from __future__ import annotations

import functools
import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

import llvmlite

from fitgraph._cache import LRUCache
from fitgraph.codegen.layout import Buffer, Layout, routines_of, symbolic_lengths
from fitgraph.codegen.llvm import loops, native
from fitgraph.codegen.llvm.target import Target
from fitgraph.codegen.runtime import store
from fitgraph.graph.loops import LOOP
from fitgraph.graph.node import INPUT, Graph, toposort
from fitgraph.graph.opaque import Routine
from fitgraph.graph.shapes import Dim

# What this process has done: "traces", "compilations" and "hits".
counts: Counter[str] = Counter()


class Kernel:
    def __init__(self, objects: list[bytes], layout: Layout) -> None:
        self.layout = layout
        self.call = native.loaded(objects)
        self.working_memory = functools.lru_cache(4)(layout.working_memory)


in_memory: LRUCache[Kernel] = LRUCache(256)


def kernel_for(graph: Graph, target: Target) -> Kernel:
    key = fingerprint(graph, target)
    before = counts["compilations"]
    kernel = in_memory.get(key, lambda: _from_disk(key) or _compiled(key, graph, target))
    counts["hits"] += counts["compilations"] == before
    return kernel


@functools.cache
def _compiler_version() -> str:
    """Changes with any edit to the code that decides what a graph compiles to."""
    package = Path(__file__).parents[2]
    sources = sorted(path for layer in ("graph", "codegen") for path in (package / layer).rglob("*.py"))
    return llvmlite.__version__ + hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()  # type: ignore[no-any-return]


def fingerprint(graph: Graph, target: Target | str) -> str:
    """A digest of the structure alone, with no names or data in it."""
    names: dict[object, str] = {dim: f"n{number}" for number, dim in enumerate(symbolic_lengths(graph))}
    names |= {routine: f"routine{number}" for number, routine in enumerate(routines_of(graph))}
    return hashlib.sha256(repr([_compiler_version(), target, _structure(graph, names)]).encode()).hexdigest()


def _structure(graph: Graph, names: dict[object, str]) -> list[object]:
    numbers = {node: number for number, node in enumerate(dict.fromkeys([*graph.inputs, *toposort(graph.outputs)]))}
    inputs = set(graph.inputs)
    lines: list[object] = [[numbers[node] for node in graph.outputs]]
    for node in numbers:
        shape = [names.get(n, n) for n in node.shape]
        if node in inputs:
            lines.append((INPUT.name, shape, node.dtype))
        else:
            attr = (_structure(node.attr.graph, names), node.attr.counted) if node.op is LOOP else node.attr
            attr = names[attr] if isinstance(attr, Dim | Routine) else attr
            lines.append((node.op.name, [numbers[arg] for arg in node.args], attr, shape, node.dtype))
    return lines


def _compiled(key: str, graph: Graph, target: Target) -> Kernel:
    module, layout = loops.emit(graph, target)
    objects = native.object_code(module)
    counts["compilations"] += 1
    store.write(key, json.dumps([layout, [each.hex() for each in objects]], default=vars).encode())
    return Kernel(objects, layout)


def _from_disk(key: str) -> Kernel | None:
    content = store.read(key)
    if content is None:
        return None
    fields, objects = json.loads(content)
    for name in "inputs", "outputs", "temporaries", "partial_sums":
        fields[name] = _buffers(fields[name])
    fields["host_calls"] = list(map(_buffers, fields["host_calls"]))
    return Kernel(list(map(bytes.fromhex, objects)), Layout(**fields))


def _buffers(items: list[dict[str, Any]]) -> list[Buffer]:
    return [Buffer(item["slot"], tuple(item["extents"]), item["dtype"]) for item in items]
