"""`write_tensorboard`."""

from __future__ import annotations

import io
import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fitgraph import files
from fitgraph.display.diagrams.boxes import enclosing
from fitgraph.display.diagrams.operations import arguments_in, graph_from, number_in
from fitgraph.display.text.columns import printable
from fitgraph.errors import InputError
from fitgraph.graph import labels
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Graph, Node

# TensorBoard has its own symbols for these.
_OPERATIONS = {INPUT: "Placeholder", CONSTANT: "Const", TABLE: "Const"}


def write_tensorboard(subject: Any, /, folder: str | os.PathLike[str]) -> Path:
    """Write a graph of any size to a file that TensorBoard can show.

    View it with `tensorboard --logdir FOLDER`. This needs `pip install 'fitgraph[tensorboard]'`, but not TensorFlow.

    Parameters
    ----------
    subject : Graph, Array, or list or dict of Array
        The graph, or the nodes that it computes.
    folder : str or path
        The folder, which is made if necessary. TensorBoard shows only the last graph in each folder.

    Returns
    -------
    pathlib.Path
        The new event file.

    Examples
    --------
    >>> fg.write_tensorboard(2 * fg.placeholder(name="x"), "logs").name
    'events.out.tfevents...'
    """
    graph = graph_from(subject, "What is written for TensorBoard, unless it is an fg.Graph,")
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"The log needs a folder such as 'logs', not {folder!r}.")
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError as error:
        raise InputError("fg.write_tensorboard needs TensorBoard: pip install 'fitgraph[tensorboard]'.") from error
    stream, now = io.BytesIO(), time.time()
    for event in Event(wall_time=now, file_version="brain.Event:2"), Event(wall_time=now, graph_def=_encoded(graph)):
        RecordWriter(stream).write(event.SerializeToString())
    # TensorBoard reads files in the order of their names, and shows the last graph.
    file = Path(os.path.expanduser(folder), f"events.out.tfevents.{now:.6f}.{uuid.uuid4().hex[:8]}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder '{folder}': {error.strerror or error}.") from error
    files.write(file, stream.getvalue())
    return file


def _encoded(graph: Graph) -> Any:
    from tensorboard.compat.proto import graph_pb2, types_pb2

    types = {"float64": types_pb2.DT_DOUBLE, "int64": types_pb2.DT_INT64, "bool": types_pb2.DT_BOOL}
    arguments, message = arguments_in(graph), graph_pb2.GraphDef()
    names = _names(arguments)
    for node, args in arguments.items():
        record = message.node.add(name=names[node], op=_OPERATIONS.get(node.op, node.op.name))
        record.input.extend(names[arg] for arg in args)
        record.attr["dtype"].type = types.get(node.dtype, types_pb2.DT_VARIANT)
        shape = record.attr["_output_shapes"].list.shape.add()
        for length in node.shape:
            shape.dim.add(size=length if isinstance(length, int) else -1)
        if (number := number_in(node)) is not None:
            record.attr["value"].s = number.encode()
    return message.SerializeToString()


def _plain(name: str) -> str:
    """Without what TensorBoard takes for a scope, the number of an output or a control input."""
    return re.sub(r"[/:^]", "_", printable(name))


def _names(nodes: Collection[Node]) -> dict[Node, str]:
    """Each differs from the others, and from every scope's."""
    scopes = {node: tuple(map(_plain, labels.scope_of(node))) for node in nodes}
    taken = {"/".join(outer) for scope in set(scopes.values()) for outer in enclosing(scope)}
    names, repeats = {}, Counter[str]()
    for node, scope in scopes.items():
        name = stem = "/".join([*scope, _plain(labels.own_name(node))])
        while name in taken:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem]}"
        taken.add(name)
        names[node] = name
    return names
