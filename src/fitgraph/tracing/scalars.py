"""Where Python's own numbers differ from NumPy's: booleans add up, integers do not wrap, and `round` is decimal."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import CONSTANT, Node
from fitgraph.graph.structural import arange, gather
from fitgraph.tracing.recording import active, guarded


class Kind(enum.IntEnum):
    """What a value would be if the code were run. An operator's result has the highest kind of its operands."""

    PYTHON = 0
    # A model's parameter, which counts as a Python number, except that ~ on its comparisons is NumPy's.
    PARAMETER = 1
    # Python's on some paths through the code, and NumPy's on others.
    MIXED = 2
    NUMPY = 3
    # An array of float32, which NumPy compares with a Python number in that precision.
    SINGLE = 4


def kind_of(value: Any) -> Kind:
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return Kind.PYTHON
    return getattr(value, "_kind", Kind.NUMPY)


def kind_of_either(a: Any, b: Any) -> Kind:
    first, second = sorted([kind_of(a), kind_of(b)])
    return (
        min(second, Kind.NUMPY) if (first < Kind.MIXED) == (second < Kind.MIXED) and first != Kind.MIXED else Kind.MIXED
    )


def note_that_kinds_matter() -> None:
    """The trace then serves only arguments of the same kinds."""
    if trace := active.get():
        trace.kinds_matter = True


def within_64_bits(value: Node, estimate: Node) -> Node:
    """An integer whose size is about `estimate`. If that does not fit, an index out of range stops the kernel."""
    return value + gather(arange(1), guarded(cast(~(ops.absolute(estimate) < 2.0**63), "int64")))


def may_overflow(name: str, a: Node, b: Node) -> bool:
    """A counter's small step does not, so that loops pay nothing."""
    if name in ("add", "subtract"):
        return not any(each.dtype == "bool" or (each.op is CONSTANT and abs(each.attr) < 2**31) for each in (a, b))
    return name in ("multiply", "power") and "bool" not in (a.dtype, b.dtype)


def as_single(x: Node) -> Node:
    """The nearest float32."""
    if x.op is CONSTANT:
        with np.errstate(over="ignore"):
            return ops.to_float64(float(np.float32(x.attr)))
    exponent = ops.maximum(ops.floor(ops.log(ops.absolute(x)) * (1 / np.log(2))), -126.0)
    # A product of exact powers of two, one for each bit of the exponent.
    bits = ((ops.fmod(ops.floor((exponent + 126) * 0.5**k), 2) > 0, 2.0 ** (2**k)) for k in range(8))
    spacing = functools.reduce(ops.multiply, (ops.where(is_set, factor, 1.0) for is_set, factor in bits), 2.0**-149)  # type: ignore[arg-type]
    return ops.stop_gradient(ops.where(exponent < 128, ops.rint(x / spacing) * spacing, x))


def rounded(x: Node, digits: int) -> Node:
    """Python's `round`, which decides by the exact value: 2.675 lies below the half, although 2.675 × 100 does not."""
    scale, high = 10.0**digits, as_single(x)
    product = x * scale
    # For up to ten digits both products are exact.
    excess = (high * scale - ops.floor(product) - 0.5) + (x - high) * scale
    is_false_tie = ops.equal(product, ops.floor(product) + 0.5) & ops.not_equal(excess, 0)
    whole = ops.where(is_false_tie, ops.floor(product) + (excess > 0), ops.rint(product))
    return ops.where(ops.absolute(product) < 2.0**52, whole / scale, ops.stop_gradient(x))
