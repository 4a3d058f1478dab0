"""Random numbers drawn outside a trace. They are plain numbers, except to a session, which draws them again.

`fg.random.normal()` cannot know whether it is about to be printed or added to a node. So its result carries the graph
that would draw it, and arithmetic extends that graph. It enters other graphs as a table, which a session replaces.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fitgraph.errors import InputError, TraceError
from fitgraph.graph.node import Node, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.tracing.array import Array, holds_traced, lift
from fitgraph.tracing.captured import Captured, Datum
from fitgraph.tracing.trees import flatten, unflatten

# Keeps a long simulation in plain Python from recording itself.
MAX_DEPTH = 1000

_recipes: WeakKeyDictionary[Node, Node | None] = WeakKeyDictionary()


def _method(name: str) -> Callable[..., Any]:
    def call(array: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    return lambda self, *args, **kwargs: applied(call, self, *args, **kwargs)


class Drawn(np.lib.mixins.NDArrayOperatorsMixin, Captured):
    """`_recipe` is the node that draws it anew, or None if it went through code that cannot be traced."""

    _recipe: Node | None = None
    _depth = 0
    # The values that the recipe stands for, which a change in place leaves behind.
    _original: Any = None

    @property
    def recipe(self) -> Node | None:
        return self._recipe if self._recipe and np.array_equal(self._original, _plain(self), equal_nan=True) else None

    @property
    def node(self) -> Node:
        """The same node while the values are the same, so that a session compiles it once."""
        recipe = self.recipe
        if recipe is None or "_table" not in vars(self):
            self._table = table(np.array(_plain(self)))
            _recipes[self._table] = recipe
        return self._table

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return applied(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return applied(function, *args, **kwargs)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)

    sum, mean, std, var, max, min = map(_method, ("sum", "mean", "std", "var", "max", "min"))
    astype, reshape, ravel, cumsum, clip, copy = map(_method, ("astype", "reshape", "ravel", "cumsum", "clip", "copy"))


class _Scalar(Drawn):
    # The mixin would write into a number.
    __iadd__, __isub__, __imul__ = Drawn.__add__, Drawn.__sub__, Drawn.__mul__
    __itruediv__, __ifloordiv__ = Drawn.__truediv__, Drawn.__floordiv__
    __imod__, __ipow__ = Drawn.__mod__, Drawn.__pow__

    def __hash__(self) -> int:
        return hash(_plain(self))


class _Real(_Scalar, Datum):  # type: ignore[misc]
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_plain(self), name)


class _Count(_Scalar, np.int64):  # type: ignore[misc]
    pass


class _Numbers(Drawn, np.ndarray):  # type: ignore[misc]
    def __getitem__(self, key: Any) -> Any:
        # A loop over a long array must not compare all of it with the original for each element.
        if self.size > MAX_DEPTH and isinstance(key, int | np.integer):
            return drawn(_plain(self)[key], None)
        return applied(operator.getitem, self, key)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


def _plain(value: Any) -> Any:
    if isinstance(value, _Numbers):
        return np.asarray(value) if value.ndim else np.asarray(value)[()]
    if isinstance(value, _Real):
        return np.float64(float(value))
    return np.int64(int(value)) if isinstance(value, _Count) else value


def drawn(values: Any, recipe: Node | None, depth: int = 0) -> Any:
    """The values with their recipe. Whatever a graph could not hold is returned as it is."""
    if not isinstance(values, np.ndarray | np.generic) or values.dtype not in (np.float64, np.int64, np.bool_):
        return values
    scalars: dict[type, Any] = {np.float64: _Real, np.int64: _Count}
    result: Any = scalars[type(values)](values) if type(values) in scalars else np.asarray(values).view(_Numbers)
    if recipe and depth <= MAX_DEPTH and recipe.shape == values.shape and recipe.dtype == values.dtype.name:
        result._recipe, result._depth, result._original = recipe, depth, values.copy()
    return result


def applied(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function` on the values and, for the result's recipe, on the recipes."""
    leaves: list[Any] = []
    structure = flatten((args, kwargs), leaves)

    def call(convert: Callable[[Drawn], Any]) -> Any:
        given, keywords = unflatten(structure, (convert(x) if isinstance(x, Drawn) else x for x in leaves))
        return function(*given, **keywords)

    if holds_traced(leaves):
        return call(as_node)
    sources = [leaf for leaf in leaves if isinstance(leaf, Drawn)]
    recipes, recipe = {id(source): source.recipe for source in sources}, None
    try:
        if all(recipes.values()) and kwargs.get("out") is None:
            recipe = lift(call(lambda source: Array(recipes[id(source)])))  # type: ignore[arg-type]
    except (TraceError, TypeError, ValueError, IndexError):
        # NumPy has the last word on the numbers. Only a session needs the recipe, and it says so.
        recipe = None
    return drawn(call(_plain), recipe, 1 + max((source._depth for source in sources), default=0))


def as_node(value: Any) -> Any:
    """Drawn numbers as a node that a session draws again; anything else as it is."""
    return Array(value.node) if isinstance(value, Drawn) else value


def redrawn(outputs: Sequence[Node]) -> list[Node]:
    """The outputs with a fresh draw in place of each table of drawn numbers."""
    recipes: Mapping[Node, Any] = {node: _recipes[node] for node in toposort(outputs) if node in _recipes}
    if not all(recipes.values()):
        raise InputError(
            "Numbers from fg.random cannot be drawn again in each run, since they were changed in place or went "
            f"through a call that cannot be traced, or through more than {MAX_DEPTH:,} operations or single elements. "
            "Wrap them in fg.constant to keep them as they are."
        )
    return substitute(outputs, recipes) if recipes else list(outputs)
