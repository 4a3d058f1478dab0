"""The derivatives of functions by finite differences, in the same structures as the exact ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.autodiff import iterations, numerical
from fitgraph.errors import InputError
from fitgraph.tracing.trees import flatten, unflatten

At = Callable[[Any], Any]


def _leaves(tree: Any) -> tuple[Any, list[Any]]:
    leaves: list[Any] = []
    structure = flatten(tree, leaves, lists_as_arrays=True, pairs=True)
    return structure, [np.asarray(leaf, float)[()] for leaf in leaves]


def _vector(tree: Any) -> Any:
    return np.concatenate([np.ravel(leaf) for leaf in _leaves(tree)[1]])


def jacobian(arguments: Any, at: At, order: int = 1) -> Any:
    (inner, given), (outer, results) = _leaves(arguments), _leaves(at(arguments))

    def columns(position: int) -> list[Any]:
        def along(value: Any) -> Any:
            return _vector(at(unflatten(inner, iter([*given[:position], value, *given[position + 1 :]]))))

        parts = np.split(numerical.jacobian(along, given[position], order), np.cumsum([r.size for r in results[:-1]]))
        return [part.reshape(r.shape + given[position].shape)[()] for part, r in zip(parts, results, strict=True)]

    return unflatten(outer, (unflatten(inner, iter(row)) for row in zip(*map(columns, range(len(given))), strict=True)))


def gradient(arguments: Any, at: At) -> Any:
    if isinstance(result := at(arguments), tuple | dict) or np.ndim(result):
        raise InputError("A gradient needs a function that returns one number. Use fg.jacobian, or sum the result.")
    return jacobian(arguments, at)


def hessian(arguments: Any, at: At) -> Any:
    return jacobian(arguments, lambda moved: jacobian(moved, at), order=2)


def jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    (structure, given), directions = _leaves(primals), _leaves(tangents)[1]

    def along(distance: Any) -> Any:
        return function(*_moved(structure, given, directions, distance))

    return function(*primals), jacobian(0.0, along)


def vjp(function: Callable[..., Any], primals: Any, cotangent: Any) -> Any:
    return jacobian(primals, lambda moved: _vector(function(*moved)) @ _vector(cotangent))


def contradicts(arguments: Any, at: At, derivative: Any) -> bool:
    """Whether the function's values contradict its Jacobian, along one direction."""
    (structure, given), blocks = _leaves(arguments), _leaves(derivative)[1]
    steps = [iterations.direction_from(x) for x in given]
    parts = [
        np.ravel(np.tensordot(block, steps[i % len(given)], given[i % len(given)].ndim))
        for i, block in enumerate(blocks)
    ]
    slope = np.concatenate([sum(parts[i : i + len(given)]) for i in range(0, len(parts), len(given))])
    return iterations.is_contradicted(slope, lambda t: _vector(at(_moved(structure, given, steps, t))))


def contradicts_jvp(function: Callable[..., Any], result: Any, primals: Any, tangents: Any) -> bool:
    (structure, given), steps = _leaves(primals), _leaves(tangents)[1]
    scale = 1 / np.max(abs(_vector(tangents)) / iterations.direction_from(_vector(primals)), initial=1e-300)
    slope = scale * _vector(result[1])
    return iterations.is_contradicted(slope, lambda t: _vector(function(*_moved(structure, given, steps, scale * t))))


def contradicts_vjp(function: Callable[..., Any], result: Any, primals: Any, cotangent: Any) -> bool:
    return contradicts(primals, lambda moved: _vector(function(*moved)) @ _vector(cotangent), result)


def _moved(structure: Any, given: list[Any], steps: list[Any], distance: float) -> Any:
    return unflatten(structure, (x + distance * step for x, step in zip(given, steps, strict=True)))
