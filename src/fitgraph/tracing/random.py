"""Random numbers that compiled code draws afresh on every call. All share one stream, which `seed` restarts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.graph.opaque import Routine
from fitgraph.graph.shapes import broadcast_shapes
from fitgraph.tracing.array import Array, cannot, holds_traced, lift, symbolic_shape
from fitgraph.tracing.recording import active

__all__ = ["exponential", "normal", "poisson", "seed", "uniform"]

_generator = np.random.default_rng()


def seed(seed: Any = None) -> None:
    """Restart the stream. The seed is as `np.random.default_rng` takes it."""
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
    if trace is None:
        if holds_traced(settings):
            raise cannot("fg.random outside a function, a density or a loss", "Draw inside one.")
        return draw(_generator, *values, size=np.broadcast_shapes(*map(np.shape, settings)) if size is None else size)[
            ()
        ]
    shape = functools.reduce(broadcast_shapes, (lift(each).shape for each in settings))
    return Array(
        trace.add_effect(_Draw(draw), shape if size is None else symbolic_shape(size), list(map(lift, values)))
    )


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    """The derivatives in `loc` and `scale` are those of `loc + scale × draw`."""
    return loc + scale * _standard(np.random.Generator.standard_normal, size, (loc, scale))


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Uniform draws, new at each call of the compiled function."""
    return low + (high - low) * _standard(np.random.Generator.random, size, (low, high))


def exponential(scale: Any = 1.0, size: Any = None) -> Any:
    """Exponential draws with the mean `scale`, new at each call of the compiled function."""
    return scale * _standard(np.random.Generator.standard_exponential, size, (scale,))


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    """Integers, which have no derivative."""
    return _standard(np.random.Generator.poisson, size, (lam,), lam).astype(int)
