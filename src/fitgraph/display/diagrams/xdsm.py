"""A system as an extended design structure matrix: values leave a model along its row and enter down a column."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fitgraph.display.diagrams import svg
from fitgraph.display.diagrams.boxes import Arrow, Box, Diagram, first_few, shown
from fitgraph.errors import InputError
from fitgraph.system.optimisation import Design
from fitgraph.system.running import solver_of
from fitgraph.system.system import System

MAX_MODELS = 200
_MAX_NAMES = 8
_GAP = 18
_SLANT = 6
_CYCLE = 'fill="#d55e00" fill-opacity="0.05" stroke="#d55e00" stroke-dasharray="5 4"'

# By row and column. The models are numbered from 1: row 0 has the inputs, and the last column the outputs.
Cells = dict[tuple[int, int], Box]


class _Step(NamedTuple):
    """A box on the diagonal."""

    lines: tuple[str, ...]
    inputs: Sequence[str]
    outputs: Sequence[str]
    kind: str = "function"


def _steps_of(system: System, design: Design | None) -> list[_Step]:
    steps = []
    if design:
        steps.append(_Step(("optimiser",), [design.objective, *design.constraints], design.names, "result"))
    for block in system._blocks:
        for n, model in enumerate(block.models):
            solver = [f"solver: {solver_of(block, system._solver)}"] if block.feedback and not n else []
            steps.append(_Step((shown(model.name), *solver), list(model.inputs.values()), model.outputs))
    return steps


def cells_of(system: System, design: Design | None = None) -> Cells:
    models = _steps_of(system, design)
    if (count := len(system.order)) > MAX_MODELS:
        raise InputError(f"The system has {count:,} models, and at most {MAX_MODELS} can be drawn. Draw a part.")
    if not models:
        raise InputError("The system has no models to draw.")
    rows = {name: row for row, model in enumerate(models, 1) for name in model.outputs}
    read = {name for model in models for name in model.inputs}
    solved = {name for block in system._blocks if block.feedback for model in block.models for name in model.outputs}
    solved |= {design.objective, *design.names} if design else set()
    names, side = defaultdict(list), len(models) + 1
    for column, model in enumerate(models, 1):
        for name in dict.fromkeys(model.inputs):
            names[rows.get(name, 0), column].append(name)
        for name in model.outputs:
            if name in solved or name not in read:
                names[column, side].append(name)
    cells: Cells = {}
    for (row, column), listed in names.items():
        kind = "input" if row == 0 else "result" if column == side else "feedback" if row > column else "data"
        cells[row, column] = Box(tuple(map(shown, first_few(listed, _MAX_NAMES))), kind)
    for n, model in enumerate(models, 1):
        # What a model feeds back to itself has no cell of its own.
        own = (f"↺ {name}" for name in cells[n, n].lines) if (n, n) in cells else ()
        cells[n, n] = Box((*model.lines, *own), model.kind)
    return cells


def flow_of(cells: Cells) -> Diagram:
    """The same boxes, joined by arrows."""
    numbers = {place: number for number, place in enumerate(cells)}
    arrows = []
    for (row, column), number in numbers.items():
        if row != column and (row, row) in numbers:
            arrows.append(Arrow(numbers[row, row], number))
        if row != column and (column, column) in numbers:
            arrows.append(Arrow(number, numbers[column, column]))
    return Diagram(list(cells.values()), arrows)


def xdsm_svg(system: System, cells: Cells) -> str:
    count = sum(row == column for row, column in cells)
    widths, heights = [0.0] * (count + 2), [0.0] * (count + 1)
    for (row, column), box in cells.items():
        width, height = svg.size_of(box)
        widths[column], heights[row] = max(widths[column], width + 2 * _SLANT + _GAP), max(heights[row], height + _GAP)
    lefts, tops = [0, *itertools.accumulate(widths)], [0, *itertools.accumulate(heights)]
    xs, ys = ([(a + b) / 2 for a, b in itertools.pairwise(edges)] for edges in (lefts, tops))
    parts, first = [], 1 + count - len(system.order)
    for block in system._blocks:
        end = first + len(block.models)
        if block.feedback:
            width, height = lefts[end] - lefts[first], tops[end] - tops[first]
            parts.append(svg.rectangle(lefts[first] + 2, tops[first] + 2, width - 4, height - 4, _CYCLE))
        first = end
    for n in range(1, count + 1):
        across, down = [xs[c] for r, c in cells if r == n], [ys[r] for r, c in cells if c == n]
        path = f"M{min(across):.1f} {ys[n]:.1f}H{max(across):.1f}M{xs[n]:.1f} {min(down):.1f}V{max(down):.1f}"
        parts.append(f'<path d="{path}" stroke="#c3c9cf" stroke-width="5"/>')
    parts += [(svg.titled if r == c else _slanted)(box, xs[c], ys[r]) for (r, c), box in cells.items()]
    return svg.document(lefts[-1], tops[-1], parts)


def _slanted(box: Box, x: float, y: float) -> str:
    width, height = svg.size_of(box)
    path = f"M{x - width / 2 + _SLANT:.1f} {y - height / 2:.1f}h{width:.1f}l{-2 * _SLANT} {height}h{-width:.1f}z"
    lines = (svg.text(name, x, y + svg.line_offset(box, n), 'text-anchor="middle"') for n, name in enumerate(box.lines))
    return f'<path d="{path}" {svg.paint(box)}/>' + "".join(lines)
