"""`from_onnx`: reads a network, and checks all of it before anything runs."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphError, InputError
from fitgraph.formats.onnx.operators import OPERATORS, SEVERAL_OUTPUTS, SINCE
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.shapes import Length, UnknownLengthError
from fitgraph.graph.structural import broadcast_to
from fitgraph.tracing import modes
from fitgraph.tracing.array import Array, holds_traced, lift
from fitgraph.tracing.function import Function
from fitgraph.tracing.recording import active

_OLDEST_OPSET = 11
_UNCHANGED = ("Cast", "Identity")
_MAX_BYTES = 1 << 30


class _Step(NamedTuple):
    place: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Network:
    """A neural network that `from_onnx` has read, which can be called and differentiated like a NumPy function.

    Attributes
    ----------
    inputs : tuple of str
        The names of its inputs, in order.
    outputs : tuple of str
        The names of its outputs, in order.

    Examples
    --------
    >>> import onnx
    >>> text = '''<ir_version: 8, opset_import: ["": 17]>
    ... net (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }'''
    >>> onnx.save(onnx.parser.parse_model(text), "network.onnx")
    >>> network = fg.from_onnx("network.onnx")
    >>> network.inputs, network.outputs
    (('x',), ('y',))
    """

    def __init__(
        self,
        shapes: Mapping[str, list[int | None]],
        outputs: Sequence[str],
        steps: Sequence[_Step],
        known: dict[str, Any],
    ) -> None:
        self.inputs, self.outputs = tuple(shapes), tuple(outputs)
        self._shapes, self._steps, self._known = shapes, steps, known

    def __repr__(self) -> str:
        return f"<Network from {', '.join(self.inputs)} to {', '.join(self.outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self._shapes, self.outputs, self._steps, self._known)

    @functools.cached_property
    def _compiled(self) -> Function:
        return Function(self._run)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Evaluate the network, in float64.

        An input may lack its first axis, which runs over events, and then holds for all of them. A last axis of length
        1 may be left out too.

        Parameters
        ----------
        *args : array_like
            The inputs, in the order of `inputs`.
        **kwargs : array_like
            The inputs, by name.

        Returns
        -------
        ndarray or tuple of ndarray
            Its output, or a tuple in the order of `outputs` if it has several.

        Examples
        --------
        >>> import onnx
        >>> text = '''<ir_version: 8, opset_import: ["": 17]>
        ... net (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }'''
        >>> onnx.save(onnx.parser.parse_model(text), "network.onnx")
        >>> network = fg.from_onnx("network.onnx")
        >>> network(x=[[1, 1], [2, 3]]).ravel()
        array([3., 8.])
        """
        given = dict(zip(self.inputs, args, strict=False)) | kwargs
        if given.keys() != set(self.inputs) or len(args) + len(kwargs) != len(given):
            raise InputError(f"The network takes each of these inputs once: {', '.join(self.inputs)}.")
        values = [given[name] for name in self.inputs]
        if holds_traced(values):
            return self._run(*values)
        arrays = [np.asarray(value, float) for value in values]
        if modes.current.graph is not False or active.get():
            return self._compiled(*arrays)
        found = evaluate(strip_markers([lift(each) for each in self._outputs_for(arrays)]), {})
        return found[0] if len(found) == 1 else tuple(found)

    def _run(self, *values: Any) -> Any:
        results = self._outputs_for(values)
        return results[0] if len(results) == 1 else results

    def _outputs_for(self, values: Sequence[Any]) -> tuple[Any, ...]:
        fitted = self._fitted([Array(lift(value)).astype(float) for value in values])
        found = self._known | fitted
        # The number of events that the file was exported for, if it has one, and the number given.
        batches = [(shape[0], fitted[name].node.shape[0]) for name, shape in self._shapes.items() if len(shape) > 1]
        exported, events = max(batches, key=lambda pair: pair[0] or 0, default=(None, None))
        is_resized = exported not in (None, events)
        for place, operator, inputs, outputs, attributes in self._steps:
            arguments = [found[name] if name else None for name in inputs]
            try:
                if is_resized and operator == "Reshape":
                    arguments = _for_all_events(arguments, exported, events)
                results = OPERATORS[operator](*arguments, **attributes)
            except (ValueError, IndexError, TypeError, ArithmeticError, MemoryError, FitgraphError) as error:
                raise InputError(f"Cannot apply {place}: {error}") from None
            found.update(zip(outputs, results if isinstance(results, tuple) else [results], strict=False))
        for name in self.outputs:
            if is_resized and isinstance(found[name], Array) and events not in found[name].node.shape:
                raise InputError(
                    f"The network was exported for a batch of {exported}, and its output '{name}' mixes the events "
                    "of any other. Export it with a dynamic first axis."
                )
        return tuple(found[name] for name in self.outputs)

    def _fitted(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """Each with the axes that the network declares."""
        fitted: dict[str, Any] = {}
        for (name, wanted), array in zip(self._shapes.items(), arrays, strict=True):
            given: Any = array
            if array.ndim < len(wanted) and wanted[-1] == 1:
                given = given[..., None]
            if given.ndim == len(wanted) - 1:
                given = given[None]
            pairs = list(zip(given.node.shape[1:], wanted[1:], strict=False))
            if unknown := [actual for actual, length in pairs if length and not isinstance(actual, int)]:
                raise UnknownLengthError(*unknown)
            if given.ndim != len(wanted) or any(length and actual != length for actual, length in pairs):
                shown = ", ".join(map(str, ["events", *(length or "any" for length in wanted[1:])]))
                raise InputError(f"The network's input '{name}' must have the shape ({shown}), not {array.node.shape}.")
            fitted[name] = given
        batched = [name for name, wanted in self._shapes.items() if len(wanted) > 1]
        events = {fitted[name].node.shape[0] for name in batched} - {1}
        if len(events) > 1:
            raise InputError(f"The network's inputs {', '.join(batched)} have different numbers of events.")
        if events:
            column = next(fitted[name] for name in batched if fitted[name].node.shape[0] != 1)
            fitted |= {name: _repeated(fitted[name], column) for name in batched}
        return fitted


def _for_all_events(arguments: list[Any], exported: int | None, events: Length | None) -> list[Any]:
    """Those of a Reshape. An exporter that traces one batch writes the size of that into the shape."""
    x, shape = arguments
    if (
        isinstance(x, Array)
        and isinstance(shape, np.ndarray)
        and (x.node.shape[:1], *shape[:1]) == ((events,), exported)
    ):
        return [x, np.array([events, *shape[1:]], object)]
    return arguments


def _repeated(array: Array, like: Array) -> Array:
    return Array(broadcast_to(array.node, (like.node.shape[0], *array.node.shape[1:])))


def from_onnx(source: Any) -> Network:
    """Read a dense neural network from an ONNX file, for use in a density, a loss or a compiled function.

    It needs the package onnx: `pip install 'fitgraph[onnx]'`.

    Parameters
    ----------
    source : str, path, bytes or onnx.ModelProto
        The file, its contents, or the loaded model.

    Returns
    -------
    Network
        A function of the network's inputs.

    Raises
    ------
    InputError
        If the file cannot be read, or has an operator that is not supported.

    Examples
    --------
    >>> import onnx
    >>> text = '''<ir_version: 8, opset_import: ["": 17]>
    ... net (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }'''
    >>> onnx.save(onnx.parser.parse_model(text), "network.onnx")
    >>> network = fg.from_onnx("network.onnx")
    >>> network([[1, 1], [2, 3]]).ravel()
    array([3., 8.])
    """
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise FitgraphError("Reading a network needs the package onnx: pip install 'fitgraph[onnx]'.") from None
    is_path = isinstance(source, str | os.PathLike)
    where = f"'{os.fspath(source)}'" if is_path else "the ONNX model"
    if not is_path and not isinstance(source, bytes | onnx.ModelProto):
        raise InputError(f"from_onnx takes a path, bytes or an onnx.ModelProto, not {type(source).__name__}.")
    try:
        if is_path:
            if os.path.getsize(source := os.path.expanduser(source)) > _MAX_BYTES:
                raise InputError(f"it is larger than {_MAX_BYTES >> 30} GB")
            source = onnx.load(source, format="protobuf")
        model = onnx.load_model_from_string(source) if isinstance(source, bytes) else source
        return _network(model)
    except (OSError, DecodeError, ValueError, TypeError, KeyError, onnx.checker.ValidationError) as error:
        reason = (
            "it is not an ONNX file" if isinstance(error, DecodeError) else getattr(error, "strerror", None) or error
        )
        raise InputError(f"Cannot read {where}: {str(reason).rstrip('.')}.") from None


def _network(model: Any) -> Network:
    graph = model.graph
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    if not graph.output:
        raise InputError("it has no network")
    # skl2onnx states the oldest set that will do, which for a linear model is very old.
    if opset < _OLDEST_OPSET and not all(n.domain == "ai.onnx.ml" or n.op_type in _UNCHANGED for n in graph.node):
        raise InputError(f"its operator set is {opset}. Export it with {_OLDEST_OPSET} or later")
    known = {tensor.name: _initial(tensor, graph) for tensor in graph.initializer}
    shapes = {
        each.name: [axis.dim_value or None for axis in each.type.tensor_type.shape.dim]
        for each in graph.input
        if each.name not in known
    }
    steps, defined = [], {"", *known, *shapes}
    for number, node in enumerate(graph.node):
        step = _step(node, f"node {number} ({node.op_type}{f' {node.name!r}' if node.name else ''})", opset)
        if (name := first_of(set(step.inputs) - defined)) is not None:
            raise InputError(f"{step.place} reads '{name}', which nothing before it computes")
        steps.append(step)
        defined.update(step.outputs if step.operator in SEVERAL_OUTPUTS else step.outputs[:1])
    if (name := first_of({each.name for each in graph.output} - (defined - {""}))) is not None:
        raise InputError(f"nothing that is supported computes its output '{name}'")
    return Network(shapes, [each.name for each in graph.output], steps, known)


def _step(node: Any, place: str, opset: int) -> _Step:
    import onnx

    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or node.op_type not in OPERATORS:
        raise InputError(f"{place} is not supported. Only dense networks are")
    attributes = {}
    for each in node.attribute:
        value = onnx.helper.get_attribute_value(each)
        attributes[each.name] = _array(value) if isinstance(value, onnx.TensorProto) else value
    parameters = inspect.signature(OPERATORS[node.op_type]).parameters
    if (name := first_of(attributes.keys() - parameters.keys())) is not None:
        raise InputError(f"{place} has the attribute '{name}', which is not supported")
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    if opset < SINCE.get(node.op_type, 0):
        attributes["is_old"] = True
    return _Step(place, node.op_type, tuple(node.input), tuple(node.output), attributes)


def _initial(tensor: Any, graph: Any) -> Any:
    """A classifier's labels, if they are text, become their positions."""
    readers = {node.op_type for node in graph.node if tensor.name in node.input}
    if tensor.data_type == tensor.STRING and readers == {"ArrayFeatureExtractor"}:
        return np.arange(len(tensor.string_data))
    return _array(tensor)


def _array(tensor: Any) -> Any:
    import onnx

    if onnx.external_data_helper.uses_external_data(tensor):
        raise InputError(f"the weights '{tensor.name}' are in another file. Give the path of the network")
    array = onnx.numpy_helper.to_array(tensor)
    array = array.astype(bool if array.dtype.kind == "b" else np.int64 if array.dtype.kind in "iu" else float)
    if np.isnan(array).any():
        raise InputError(f"the weights '{tensor.name}' hold NaN")
    return array
