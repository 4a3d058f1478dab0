"""Prints graphs as Python with NumPy."""

from __future__ import annotations

import keyword
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fitgraph.codegen.text.listing import Listing, Names, Text, as_comment, infix, operators, plain, stays_inline, uses
from fitgraph.errors import InputError
from fitgraph.graph import loops, ops
from fitgraph.graph import structural as s
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import CONSTANT, TABLE, Node, Op, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.shapes import Dim, Length, Shape

_RESERVED = {*keyword.kwlist, "np", "special", "segment_sum", "float", "int", "bool", "slice"}
_OPERATORS = operators("&", "|", "^")
_CALLS = {
    "to_float64": "np.float64({})",
    "to_int64": "np.int64({})",
    "to_bool": "np.bool_({})",
    "modulus": "np.sqrt({})",
    "sech": "np.reciprocal(np.cosh({}))",
    "faddeeva_real": "special.wofz(np.add({}, np.multiply(1j, {}))).real",
    "faddeeva_imag": "special.wofz(np.add({}, np.multiply(1j, {}))).imag",
}
_SEGMENT_SUM = """

def segment_sum(values, segments, shape, axis):
    total = np.zeros(shape, np.asarray(values).dtype)
    np.add.at(total, (..., segments, *[slice(None)] * (-axis - 1)), values)
    return total
"""
# Of the node, its shape and its arguments.
_STRUCTURAL: dict[Op, Callable[..., str]] = {
    s.ARANGE: lambda node, shape: f"np.arange(*{shape})",
    s.BROADCAST: lambda node, shape, x: f"np.broadcast_to({x}, {shape})",
    s.RESHAPE: lambda node, shape, x: f"np.reshape({x}, {shape})",
    s.TRANSPOSE: lambda node, shape, x: f"np.moveaxis({x}, {node.attr}, {tuple(range(-len(node.attr), 0))})",
    s.SUM: lambda node, shape, x: f"np.sum({x}{f', axis={node.attr[0]}' if node.shape else ''})",
    s.LARGEST: lambda node, shape, x: f"np.max({x}, axis={node.attr[0]})",
    s.RUNNING_SUM: lambda node, shape, x: (
        "np.flip(np.flip({0}, {1}).cumsum({1}), {1})" if node.attr[1] else "np.cumsum({}, axis={})"
    ).format(x, node.attr[0]),
    s.GATHER: lambda node, shape, x, indices: f"np.take({x}, {indices}, axis={node.attr})",
    s.SEGMENT_SUM: lambda node, shape, x, segments: f"segment_sum({x}, {segments}, {shape}, {node.attr})",
    s.WINDOW: lambda node, shape, x: (
        f"np.take({x}, np.arange({node.attr[1]}, {node.attr[1] + node.shape[node.attr[0]]}), axis={node.attr[0]})"
    ),
    s.STACK: lambda node, shape, *xs: f"np.stack([{', '.join(xs)}], axis={node.attr})",
    s.CONCATENATE: lambda node, shape, *xs: f"np.concatenate([{', '.join(xs)}], axis={node.attr})",
}


def _number(value: float) -> Text:
    if isinstance(value, float) and not math.isfinite(value):
        return Text("np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf", 7)
    return Text(repr(value), 7 if repr(value).startswith("-") else 9)


class _Printer:
    def __init__(self, listing: Listing, names: Names, tables: dict[Node, str]) -> None:
        self._names, self._tables, self._wanted = names, tables, listing.names
        self._dims: dict[Dim, str] = {}
        self._lines: list[str] = []
        self._indent = "    "
        graph = plain(listing.graph)
        given = {node: Text(names.like(listing.names[node])) for node in graph.inputs}
        self._nodes = list(loops.everywhere_in(graph.outputs))
        self._prologue(given)
        results = [text.code for text in self._block(graph.outputs, given)]
        self._line(f"return {(listing.shape_of_result or ', '.join(['{}'] * len(results))).format(*results)}")
        # Both sides of a choice are computed, and the other one may overflow or be NaN.
        quiet = '@np.errstate(all="ignore")\n' if any(node.op is ops.where for node in self._nodes) else ""
        self.text = quiet + f"def {{}}({', '.join(text.code for text in given.values())}):\n", "\n".join(self._lines)

    def _line(self, code: str) -> None:
        self._lines.append(self._indent + code)

    def _prologue(self, given: Mapping[Node, Text]) -> None:
        divides = any(node.op is ops.divide for node in self._nodes)
        shaped = [n for n in self._nodes if n.op in (s.SIZE, s.ARANGE, s.BROADCAST, s.RESHAPE, s.SEGMENT_SUM)]
        needed = {length for node in shaped for length in (node.attr, *node.shape) if isinstance(length, Dim)}
        for node, (name, _) in given.items():
            if node.shape or (divides and node.dtype == "float64"):
                self._line(f"{name} = np.asarray({name}, np.{node.dtype})")
            for axis, length in enumerate(node.shape):
                if length in needed and length not in self._dims and isinstance(length, Dim):
                    self._dims[length] = self._names.like("n")
                    self._line(f"{self._dims[length]} = {name}.shape[{axis}]")

    def _length(self, length: Length) -> str:
        return self._dims.get(length, "") if isinstance(length, Dim) else str(length)

    def _shape(self, shape: Shape) -> str:
        return f"({', '.join(map(self._length, shape))}{',' * (len(shape) == 1)})"

    def _block(self, outputs: Sequence[Node], given: Mapping[Node, Text]) -> list[Text]:
        texts, order = dict(given), toposort(outputs, given)
        count, states = uses(order, outputs), {}
        for node in order:
            if node in texts:
                continue
            if node.op is loops.LOOP:
                states[node] = self._loop(node, [texts[arg] for arg in node.args])
                continue
            text = states[node.args[0]][node.attr] if node.op is loops.RESULT else self._expression(node, texts)
            if node in self._wanted or not (node.op is CONSTANT or stays_inline(text, count[node])):
                text = self._assigned(text, self._wanted.get(node))
            texts[node] = text
        return [texts[node] for node in outputs]

    def _assigned(self, text: Text, wanted: str | None = None) -> Text:
        name = self._names.like(wanted) if wanted else self._names.fresh()
        self._line(f"{name} = {text.code}")
        return Text(name)

    def _loop(self, node: Node, args: Sequence[Text]) -> list[Text]:
        body = plain(loops.runnable(node))
        count = len(body.outputs)
        given = [a if i >= count and a.code.isidentifier() else self._assigned(a) for i, a in enumerate(args)]
        self._line(f"while {f'np.any({given[0].code})' if node.shape else given[0].code}:")
        self._indent += "    "
        following = self._block(body.outputs, dict(zip(body.inputs, given, strict=True)))
        self._line(f"{', '.join(state.code for state in given[:count])} = {', '.join(each.code for each in following)}")
        self._indent = self._indent[:-4]
        return given[:count]

    def _expression(self, node: Node, texts: Mapping[Node, Text]) -> Text:
        op, args = node.op, [texts[arg] for arg in node.args]
        if op is CONSTANT:
            return _number(node.attr)
        if op is TABLE:
            return Text(self._tables.setdefault(node, f"TABLE_{len(self._tables) + 1}"))
        if op is s.SIZE:
            return Text(self._length(node.attr))
        if op is s.GATHER and node.attr == -node.args[0].ndim:
            return Text(f"{args[0].within(9)}[{args[1].code}]")
        if op in _STRUCTURAL:
            return Text(_STRUCTURAL[op](node, self._shape(node.shape), *(arg.code for arg in args)))
        if op is HOST:
            if not getattr(node.attr, "name", "").startswith("scipy."):
                raise InputError("There is no source for code that calls back into Python or draws random numbers.")
            return Text(f"{node.attr.name.removeprefix('scipy.')}({', '.join(arg.code for arg in args[3:])})")
        assert isinstance(op, Elementwise)
        if op.name in _OPERATORS:
            return infix(*_OPERATORS[op.name], *args)
        return Text(f"-{args[0].within(8)}", 7) if op is ops.negative else Text(_call(op, [arg.code for arg in args]))


def _call(op: Elementwise, args: list[str]) -> str:
    family, _, order = op.name.rstrip("]").partition("[")
    if family == "exprel" and (n := int(order)):
        return f"(special.hyp1f1({n + 1}, {n + 2}, {args[0]}) / {n + 1})"
    if family == "polygamma":
        args = [order, *args]
    return (
        _CALLS[family].format(*args)
        if family in _CALLS
        else f"{'np' if hasattr(np, family) else 'special'}.{family}({', '.join(args)})"
    )


def _table(name: str, node: Node) -> str:
    items = textwrap.fill(
        ", ".join(_number(x).code for x in node.attr.array.ravel().tolist()), 116, break_on_hyphens=False
    )
    reshaped = f".reshape({node.shape})" if node.ndim > 1 else ""
    return f"{name} = np.array([\n{textwrap.indent(items, '    ')}\n], np.{node.dtype}){reshaped}\n"


def python_source(listings: Sequence[Listing], header: Sequence[str]) -> str:
    tables: dict[Node, str] = {}
    functions, outer = [], Names(_RESERVED)
    for listing in listings:
        head, body = _Printer(listing, Names(_RESERVED | {f"TABLE_{n}" for n in range(999)}), tables).text
        functions.append(f"\n\n{head.format(outer.like(listing.name))}{body}\n")
    code = "".join(functions)
    imports = "import numpy as np\n" * ("np." in code or bool(tables)) + "from scipy import special\n" * (
        "special." in code
    )
    comment = "".join(f"# {as_comment(line)}".rstrip() + "\n" for line in header)
    data = "".join(f"\n{_table(name, node)}" for node, name in tables.items())
    return comment + imports + data + _SEGMENT_SUM * ("segment_sum(" in code) + code
