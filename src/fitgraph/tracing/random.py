"""Random numbers that compiled code draws afresh on every call. All share one stream, which `seed` restarts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import INPUT, Node, constant, dtype_of, toposort
from fitgraph.graph.opaque import Routine, host_call
from fitgraph.graph.shapes import Shape, broadcast_shapes
from fitgraph.tracing.array import Array, cannot, holds_traced, lift, symbolic_shape
from fitgraph.tracing.drawn import Drawn, as_node, drawn
from fitgraph.tracing.recording import active

__all__ = ["exponential", "normal", "poisson", "seed", "uniform"]

_generator = np.random.default_rng()


def seed(seed: Any = None) -> None:
    """Restart the one stream of random numbers that all of `fg.random` shares.

    Call it before a compiled function, and not inside one.

    Parameters
    ----------
    seed : int, optional
        The seed, or anything else that `np.random.default_rng` takes. Without one, the stream is unpredictable.

    Examples
    --------
    >>> fg.random.seed(1)
    >>> first = fg.random.normal()
    >>> fg.random.seed(1)
    >>> print(fg.random.normal() == first)
    True
    """
    global _generator
    if active.get():
        raise cannot("fg.random.seed inside traced code", "Call it before the function.")
    _generator = np.random.default_rng(seed)


class _Draw(Routine):
    is_random = True

    def __init__(self, draw: Callable[..., Any]) -> None:
        self._draw = draw

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        return self._draw(_generator, *values, size=shape)


def _standard(draw: Callable[..., Any], size: Any, settings: tuple[Any, ...], *values: Any) -> Any:
    trace = active.get()
    if trace is None and not holds_traced((settings, size)):
        size = np.broadcast_shapes(*map(np.shape, settings)) if size is None else size
        return _drawn_now(draw, size, values)
    nodes = [lift(as_node(each)) for each in settings]
    shape = functools.reduce(broadcast_shapes, (n.shape for n in nodes)) if size is None else symbolic_shape(size)
    arguments = [lift(as_node(value)) for value in values]
    if trace is not None:
        return Array(trace.add_effect(_Draw(draw), shape, arguments))
    # Only a session's placeholders and variables have `initial`. A parameter here would make a likelihood random.
    if any(node.op is INPUT and not hasattr(node.attr, "initial") for node in toposort(nodes)):
        raise cannot("fg.random of a parameter or an observable outside a function", "Draw inside one.")
    return Array(_node(draw, shape, arguments))


def _node(draw: Callable[..., Any], shape: Shape, values: Sequence[Node]) -> Node:
    return host_call(_Draw(draw), shape, constant(0.0), constant(True), values)


def _drawn_now(draw: Callable[..., Any], size: Any, values: tuple[Any, ...]) -> Any:
    numbers = draw(_generator, *map(np.asarray, values), size=size)[()]
    recipes = [value.recipe if isinstance(value, Drawn) else lift(value) for value in values]
    known = [recipe for recipe in recipes if recipe]
    recipe = cast(_node(draw, numbers.shape, known), dtype_of(numbers)) if len(known) == len(recipes) else None
    return drawn(numbers, recipe)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    """Draw Gaussian random numbers, which are new at each call of compiled code.

    The derivatives are those of `loc + scale * z`, with the standard normal draw z held fixed.

    Parameters
    ----------
    loc : float or array, default 0
        The mean.
    scale : float or array, default 1
        The standard deviation.
    size : int or tuple of int, optional
        The shape of the result. The default is that of the other arguments.

    Returns
    -------
    number or array
        The draws, which are traced values inside compiled code.

    Examples
    --------
    >>> fg.random.seed(1)
    >>> smeared = fg.function(lambda x: fg.random.normal(x, 0.1))
    >>> print(f"{smeared(5.0):.2f} {smeared(5.0):.2f}")
    5.03 5.08
    """
    return loc + scale * _standard(np.random.Generator.standard_normal, size, (loc, scale))


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Draw uniform random numbers, which are new at each call of compiled code.

    Parameters
    ----------
    low, high : float or array, default 0 and 1
        The ends of the range.
    size : int or tuple of int, optional
        The shape of the result. The default is that of the other arguments.

    Returns
    -------
    number or array
        The draws, which are traced values inside compiled code.

    Examples
    --------
    >>> fg.random.seed(1)
    >>> print(f"{fg.random.uniform(0, 10):.2f}")
    5.12
    """
    return low + (high - low) * _standard(np.random.Generator.random, size, (low, high))


def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    """Draw exponential random numbers, which are new at each call of compiled code.

    Parameters
    ----------
    scale : float or array, default 1
        The mean, such as a lifetime.
    size : int or tuple of int, optional
        The shape of the result. The default is that of the other arguments.

    Returns
    -------
    number or array
        The draws, which are traced values inside compiled code.

    Examples
    --------
    >>> fg.random.seed(1)
    >>> print(f"{fg.random.exponential(2.2):.2f}")
    2.36
    """
    return scale * _standard(np.random.Generator.standard_exponential, size, (scale,))


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    """Draw Poisson counts, which are new at each call of compiled code.

    They are integers, and so have no derivative.

    Parameters
    ----------
    lam : float or array, default 1
        The expected count.
    size : int or tuple of int, optional
        The shape of the result. The default is that of the other arguments.

    Returns
    -------
    number or array
        The draws, which are traced values inside compiled code.

    Examples
    --------
    >>> fg.random.seed(1)
    >>> print(fg.random.poisson(5.0, size=3))
    [7 3 4]
    """
    return _standard(np.random.Generator.poisson, size, (lam,), lam).astype(int)
