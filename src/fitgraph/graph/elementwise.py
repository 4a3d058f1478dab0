"""What an elementwise operation is, and how one is applied: typed, broadcast and simplified."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fitgraph.graph.node import CONSTANT, OPERATIONS, DType, Node, Op, Operand, as_node, constant, intern
from fitgraph.graph.shapes import Shape, broadcast_shapes
from fitgraph.graph.simplify import REWRITES
from fitgraph.graph.structural import BROADCAST, broadcast_to

# A partial derivative is a factor, None for zero, or a boolean node: 1 where it holds, and
# elsewhere a zero that also discards NaN and infinity.
Partials = Callable[..., Sequence[Operand | None]]
Typing = Literal["real", "number", "comparison", "logic", "choice", "float64", "int64", "bool"]


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Op):
    """One operation: its NumPy meaning, its spelling in LLVM, and its derivatives.

    `typing` is the rule for types, or the target type of a cast. `llvm` is an instruction (two, split
    by "|", for floats and integers), an "@intrinsic", a "routine:" of ours or a "libm:" function.
    `partials(out, *args)` gives one partial derivative per argument. `cost` counts instructions, roughly.
    """

    numpy: Callable[..., Any]
    typing: Typing
    llvm: str
    partials: Partials | None = None
    cost: int = 1

    def evaluate(self, node: Node, values: list[Any], sizes: Any) -> Any:
        return self.numpy(*values)

    def __call__(self, *operands: Operand) -> Node:
        shape: Shape = ()
        args, has_broadcast, are_floats = [], False, True
        # One plain loop, since this is the most frequent call of a cold start.
        for each in operands:
            args.append(arg := each if type(each) is Node else as_node(each))
            are_floats &= arg.dtype == "float64"
            if arg.shape:
                shape = broadcast_shapes(shape, arg.shape) if shape and shape != arg.shape else arg.shape
                has_broadcast |= arg.op is BROADCAST
        dtype: DType = "float64"
        if not (are_floats and self.typing in ("real", "number")):
            args, dtype = _typed(self.typing, args)
            if self.typing == args[0].dtype:
                # LLVM has no cast from a type to itself.
                return args[0]
        if has_broadcast:
            # Broadcasting last keeps work on small arrays small, and out of the loops over large ones.
            return broadcast_to(self(*[arg.args[0] if arg.op is BROADCAST else arg for arg in args]), shape)
        if args[0].op is CONSTANT and not shape and all(arg.op is CONSTANT for arg in args):
            with np.errstate(all="ignore"):
                return constant(self.numpy(*[np.array(arg.attr, arg.dtype) for arg in args]))
        rewrite = REWRITES.get(self.name)
        simpler = rewrite(*args) if rewrite else None
        if simpler is not None:
            return broadcast_to(simpler, shape)
        return intern(self, tuple(args), None, shape, dtype)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    if dtype == "float64" and node.op is CONSTANT:
        return constant(float(node.attr))
    return OPERATIONS[f"to_{dtype}"](node)


def common_type(nodes: Sequence[Node]) -> DType:
    types = [node.dtype for node in nodes]
    return "float64" if "float64" in types else "int64" if "int64" in types else "bool"


def _typed(typing: Typing, args: list[Node]) -> tuple[list[Node], DType]:
    """The arguments cast as the operation needs them, and the type of its result."""
    match typing:
        case "real":
            return [cast(arg, "float64") for arg in args], "float64"
        case "comparison" if args[0].dtype == args[-1].dtype == "float64":
            return args, "bool"
        case "choice" if args[0].dtype == "bool" and args[1].dtype == args[2].dtype:
            return args, args[1].dtype
        case "number" | "comparison":
            dtype: DType = "float64" if common_type(args) == "float64" else "int64"
            return [cast(arg, dtype) for arg in args], dtype if typing == "number" else "bool"
        case "logic":
            return [cast(arg, "bool") for arg in args], "bool"
        case "choice":
            dtype = common_type(args[1:])
            return [cast(args[0], "bool"), *(cast(arg, dtype) for arg in args[1:])], dtype
        case _:
            return args, typing
