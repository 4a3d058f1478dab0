"""ONNX's operators, each a function of its inputs and attributes. To support another, add it here.

A value is a traced array, or a NumPy one if it does not depend on the inputs. The result of Shape is an array of
objects, which may hold the symbolic number of events.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.graph import ops, structural
from fitgraph.graph.shapes import Dim, Shape, broadcast_shapes, known
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.numpy.special import erf, erfc

_FLOATS, _INTEGERS, _BOOLEAN = (1, 10, 11, 16), (2, 3, 4, 5, 6, 7, 12, 13), 9
_MAX_ELEMENTS = 1 << 24


def _shape(x: Any) -> Shape:
    return x.node.shape if isinstance(x, Array) else np.shape(x)


def _lengths(values: Any) -> list[Any]:
    if isinstance(values, Array):
        raise ValueError("a shape, an axis or an index depends on the values of the inputs")
    return [each if isinstance(each, Dim) else int(each) for each in np.ravel(values)]


def _reshaped(x: Any, shape: list[Any]) -> Any:
    if not isinstance(x, Array):
        return np.reshape(x, shape)
    if -1 in shape:
        rest = list(x.node.shape)
        for length in (length for length in shape if isinstance(length, Dim)):
            rest.remove(length)
        free, taken = (
            [n for n in rest if isinstance(n, Dim)],
            math.prod(n for n in shape if isinstance(n, int) and n > 0),
        )
        is_events = len(free) == 1 and math.prod(n for n in rest if isinstance(n, int)) == taken
        shape[shape.index(-1)] = free[0] if is_events else math.prod(known(*rest)) // taken
    return Array(structural.reshape(x.node, tuple(shape)))


def _reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    return _reshaped(x, [_shape(x)[i] if n == 0 and not allowzero else n for i, n in enumerate(_lengths(shape))])


def _flatten(x: Any, axis: int = 1) -> Any:
    def joined(lengths: Shape) -> Any:
        lengths = tuple(n for n in lengths if n != 1)
        return lengths[0] if len(lengths) == 1 else math.prod(known(*lengths))

    return _reshaped(x, [joined(_shape(x)[:axis]), joined(_shape(x)[axis:])])


def _unsqueeze(x: Any, axes: Any) -> Any:
    shape, places = list(_shape(x)), _lengths(axes)
    for place in sorted(place % (len(shape) + len(places)) for place in places):
        shape.insert(place, 1)
    return _reshaped(x, shape)


def _squeeze(x: Any, axes: Any = None) -> Any:
    shape = _shape(x)
    dropped = [i for i, n in enumerate(shape) if n == 1] if axes is None else [a % len(shape) for a in _lengths(axes)]
    return _reshaped(x, [n for i, n in enumerate(shape) if i not in dropped])


def _expand(x: Any, shape: Any) -> Any:
    whole = broadcast_shapes(_shape(x), tuple(_lengths(shape)))
    if math.prod(n for n in whole if isinstance(n, int)) > _MAX_ELEMENTS:
        raise ValueError(f"the shape {whole} is too large")
    if isinstance(x, Array) or any(isinstance(n, Dim) for n in whole):
        return Array(structural.broadcast_to(lift(x), whole))
    return np.broadcast_to(x, known(*whole))


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    index, count = [slice(None)] * len(_shape(x)), len(_lengths(starts))
    axes, steps = range(count) if axes is None else _lengths(axes), [1] * count if steps is None else _lengths(steps)
    for start, end, axis, step in zip(_lengths(starts), _lengths(ends), axes, steps, strict=True):
        if (start, step) != (0, 1) or end < 2**31 - 1:
            index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _split(x: Any, split: Any = None, axis: int = 0, num_outputs: int = 1) -> Any:
    (length,) = known(_shape(x)[axis])
    edges = np.cumsum([0, *([-(-length // num_outputs)] * num_outputs if split is None else _lengths(split))])
    return tuple(_slice(x, edges[i], edges[i + 1], axis) for i in range(num_outputs))


def _cast(x: Any, to: int, saturate: int = 1) -> Any:
    if to not in (*_FLOATS, *_INTEGERS, _BOOLEAN):
        raise ValueError(f"the type {to} is not supported")
    is_shape = isinstance(x, np.ndarray) and x.dtype == object
    return x if is_shape else x.astype(float if to in _FLOATS else bool if to == _BOOLEAN else np.int64)


def _constant(
    value: Any = None, value_float: Any = None, value_floats: Any = None, value_int: Any = None, value_ints: Any = None
) -> Any:
    (given,) = (each for each in (value, value_float, value_floats, value_int, value_ints) if each is not None)
    return np.asarray(given)


def _gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    product = (a.T if transA else a) @ (b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + beta * c


def _divide(a: Any, b: Any) -> Any:
    return a / b if "f" in (np.dtype(a.dtype).kind, np.dtype(b.dtype).kind) else np.trunc(a / b).astype(np.int64)


def _sigmoid(x: Any) -> Any:
    return Array(ops.expit(lift(x)))


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _gelu(x: Any, approximate: bytes = b"none") -> Any:
    if approximate == b"tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * erfc(-x * math.sqrt(0.5))


def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _log_softmax(x: Any, axis: int | None = None, is_old: bool = False) -> Any:
    """Before operator set 13 it runs over every axis from `axis` on, which is 1 by default."""
    x = Array(lift(x))
    axes = tuple(range((1 if axis is None else axis) % x.ndim, x.ndim)) if is_old else -1 if axis is None else axis
    shifted = x - np.max(x, axes, keepdims=True)._without_derivative()
    return shifted - np.log(np.sum(np.exp(shifted), axes, keepdims=True))


def _batch_normalisation(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> Any:
    if training_mode:
        raise ValueError("it is in training mode, where events affect each other. Export it for inference")
    scale, bias, mean, variance = (np.reshape(v, (-1,) + (1,) * (x.ndim - 2)) for v in (scale, bias, mean, variance))
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


def _layer_normalisation(
    x: Any, scale: Any, bias: Any = None, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - np.mean(x, axes, keepdims=True)
    scaled = centred * (1 / np.sqrt(np.mean(centred * centred, axes, keepdims=True) + epsilon)) * scale
    return scaled if bias is None else scaled + bias


def _dropout(x: Any, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> Any:
    if training_mode is not None and any(_lengths(training_mode)):
        raise ValueError("it is in training mode, and so random. Export it for inference")
    return x


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = () if axes is None else tuple(_lengths(axes))
        if noop_with_empty_axes and not chosen:
            # Only the reduction is left out: ReduceSumSquare still squares.
            return function(x[..., None], (-1,), keepdims=False)
        return function(x, chosen or None, keepdims=bool(keepdims))

    return reduce


def _log_sum_exp(x: Any, axes: Any, keepdims: bool) -> Any:
    peak = np.max(Array(lift(x)), axes, keepdims=True)._without_derivative()
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return np.log(np.sum(np.exp(x - peak), axes, keepdims=keepdims)) + np.sum(peak, axes, keepdims=keepdims)


def _norm(x: Any, axes: Any, keepdims: bool, p: int = 2) -> Any:
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")
    if p == 1:
        return np.sum(np.abs(x), axes, keepdims=keepdims)
    return Array(ops.modulus(lift(np.sum(x * x, axes, keepdims=keepdims))))


def _over(x: Any, norm: Any) -> Any:
    """A row of zeros stays as it is."""
    return np.where(norm == 0, x, x / norm)


def _normaliser(x: Any, norm: bytes = b"MAX") -> Any:
    if norm == b"MAX":
        return _over(x, np.max(x, -1, keepdims=True))
    return _over(x, _norm(x, -1, True, {b"L1": 1, b"L2": 2}.get(norm, 0)))


def _position(find: Callable[..., Any]) -> Callable[..., Any]:
    def position(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        found = known(_shape(x)[axis])[0] - 1 - find(np.flip(x, axis), axis) if select_last_index else find(x, axis)
        return _unsqueeze(found, [axis]) if keepdims else found

    return position


def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    x = Array(lift(x)) if isinstance(indices, Array) else x
    return x[(slice(None),) * (axis % len(_shape(x))) + (indices, ...)]


def _features(x: Any, indices: Any) -> Any:
    found = _gather(x, _reshaped(indices, [-1]), -1)
    return _unsqueeze(found, [0]) if len(_shape(x)) == 1 else found


def _transformed(scores: Any, transform: bytes) -> Any:
    if transform not in (b"NONE", b"LOGISTIC", b"SOFTMAX"):
        raise ValueError("the post_transform must be NONE, LOGISTIC or SOFTMAX")
    if transform == b"NONE":
        return scores
    return _sigmoid(scores) if transform == b"LOGISTIC" else np.exp(_log_softmax(scores))


def _linear_regressor(
    x: Any, coefficients: Any, intercepts: Any = 0.0, targets: int = 1, post_transform: bytes = b"NONE"
) -> Any:
    return _transformed(x @ np.reshape(coefficients, (targets, -1)).T + np.array(intercepts), post_transform)


def _linear_classifier(
    x: Any,
    coefficients: Any,
    intercepts: Any = 0.0,
    classlabels_ints: Any = (),
    classlabels_strings: Any = (),
    multi_class: int = 0,
    post_transform: bytes = b"NONE",
) -> Any:
    labels = np.array(classlabels_ints or range(len(classlabels_strings)), np.int64)
    if len(coefficients) != len(labels) * known(_shape(x)[-1])[0]:
        raise ValueError("it must have a coefficient for each class and feature")
    scores = _linear_regressor(x, coefficients, intercepts, len(labels))
    return _gather(labels, np.argmax(scores, -1)), _transformed(scores, post_transform)


def _of_one(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """NumPy would take a second input for the array to write to."""
    return lambda x: function(x)


def _of_all(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *xs: functools.reduce(function, xs)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """One with no attributes."""
    return lambda *xs: function(*xs)


_PLAIN: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "MatMul": operator.matmul,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Pow": operator.pow,
    "Neg": operator.neg,
    "Reciprocal": lambda x: 1 / x,
    "Abs": _of_one(np.abs),
    "Sqrt": _of_one(np.sqrt),
    "Exp": _of_one(np.exp),
    "Log": _of_one(np.log),
    **{name: _of_one(getattr(np, name.lower())) for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{f"A{name}": _of_one(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _of_one(getattr(np, name.lower())) for name in ("Floor", "Ceil", "Sign")},
    "Round": _of_one(np.rint),
    "Erf": _of_one(erf),
    "Tanh": _of_one(np.tanh),
    "Sigmoid": _sigmoid,
    "Relu": lambda x: np.maximum(x, 0.0),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Softplus": lambda x: np.logaddexp(x, 0.0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0.0)),
    "HardSwish": lambda x: x * _clip(x / 6 + 0.5, 0.0, 1.0),
    "Clip": _clip,
    "Where": lambda condition, a, b: np.where(condition, a, b),
    "Equal": operator.eq,
    "Less": operator.lt,
    "Greater": operator.gt,
    "LessOrEqual": operator.le,
    "GreaterOrEqual": operator.ge,
    "Not": _of_one(np.logical_not),
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "IsNaN": _of_one(np.isnan),
    "ArrayFeatureExtractor": _features,
    "Expand": _expand,
    "Slice": _slice,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(function) for name, function in _PLAIN.items()},
    "Sum": _of_all(operator.add),
    "Mean": lambda *xs: functools.reduce(operator.add, xs) / len(xs),
    "Max": _of_all(np.maximum),
    "Min": _of_all(np.minimum),
    "Gemm": _gemm,
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "ThresholdedRelu": lambda x, alpha=1.0: np.where(x > alpha, x, 0.0),
    "Elu": _elu,
    "Celu": lambda x, alpha=1.0: alpha * _elu(x / alpha),
    "Selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * _elu(x, alpha),
    "Gelu": _gelu,
    "Swish": lambda x, alpha=1.0: x * _sigmoid(alpha * x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: _clip(alpha * x + beta, 0.0, 1.0),
    "LogSoftmax": _log_softmax,
    "Softmax": lambda x, axis=None, is_old=False: np.exp(_log_softmax(x, axis, is_old)),
    "BatchNormalization": _batch_normalisation,
    "LayerNormalization": _layer_normalisation,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - np.array(offset)) * np.array(scale),
    "Normalizer": _normaliser,
    "LpNormalization": lambda x, axis=-1, p=2: _over(x, _norm(x, axis, True, p)),
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    # The probabilities stay an array, with a column for each class.
    "ZipMap": lambda x, classlabels_int64s=(), classlabels_strings=(): x,
    "Dropout": _dropout,
    "ReduceSum": _reduction(np.sum),
    "ReduceMean": _reduction(np.mean),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceL1": _reduction(functools.partial(_norm, p=1)),
    "ReduceL2": _reduction(_norm),
    "ReduceSumSquare": _reduction(lambda x, axes, keepdims: np.sum(x * x, axes, keepdims=keepdims)),
    "ReduceLogSum": _reduction(lambda x, axes, keepdims: np.log(np.sum(x, axes, keepdims=keepdims))),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ArgMax": _position(np.argmax),
    "ArgMin": _position(np.argmin),
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "Split": _split,
    "Gather": _gather,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Shape": lambda x, start=0, end=None: np.array(_shape(x)[start:end], object),
    "Cast": _cast,
    "CastLike": lambda x, like, saturate=1: x.astype(like.dtype),
    "Constant": _constant,
    "ConstantOfShape": lambda shape, value=0.0: _expand(np.reshape(value, ()), shape),
}
# Of the others, only the first output is computed.
SEVERAL_OUTPUTS = ("Split", "LinearClassifier")
# The operator set from which these have their present meaning.
SINCE = {"Softmax": 13, "LogSoftmax": 13}
