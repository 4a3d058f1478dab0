"""The loops of a `dense` node: a block of the product stays in registers while it is summed."""

from __future__ import annotations

import itertools

from fitgraph.codegen.llvm.access import Access
from fitgraph.codegen.llvm.builder import Function, Module
from fitgraph.codegen.llvm.elementary import mul_add
from fitgraph.graph.node import Node
from fitgraph.graph.shapes import known


def emit(node: Node, main: Access) -> None:
    rows, matrix = node.args
    count = main.count(rows.shape[:-1])
    arguments = [main.base(node), main.base(rows), main.base(matrix), count]
    main.code.do(f"call void @{_routine(main.code.module, *known(*matrix.shape))}({', '.join(map(str, arguments))})")


def _routine(module: Module, depth: int, width: int) -> str:
    name, lanes = f"dense{depth}x{width}", module.target.width
    if name in module.definitions:
        return name
    code = Function(module, name, ["ptr", "ptr", "ptr", "i64"])
    result, rows, matrix, count = code.parameters
    sums = 16 if module.target.has("avx512f") or module.target.has("neon") else 8
    across = min(-(-width // lanes), sums // 4)
    down, zero = min(sums // across, 8), code.literal(0, lanes=lanes)
    numbers = code.lane_numbers(lanes)
    with code.loop(0, count, down) as (i, _), code.loop(0, width, across * lanes) as (j, _):
        # Past the end, the last row is done again.
        places = [code.intrinsic("llvm.smin", i + a, count - 1) for a in range(down)]
        starts = [code.address(rows, "double", place * depth) for place in places]
        masks = [numbers < width - (j + b * lanes) for b in range(across)]
        with code.loop(0, depth) as (k, loop):
            totals = {cell: loop.carry(zero) for cell in itertools.product(range(down), range(across))}
            line = code.address(matrix, "double", k * width + j)
            right = [code.masked_load(code.address(line, "double", b * lanes), mask) for b, mask in enumerate(masks)]
            for a, start in enumerate(starts):
                left = code.load("double", code.address(start, "double", k)).spread(lanes)
                for b in range(across):
                    loop.update(totals[a, b], mul_add(left, right[b], totals[a, b]))
        for (a, b), total in totals.items():
            cell = code.address(result, "double", places[a] * width + j + b * lanes)
            code.do(code.call_text(f"llvm.masked.store.{zero.suffix}.p0", "void", [total, cell, masks[b]]))
    code.finish()
    return name
