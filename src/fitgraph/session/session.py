"""`Session`: runs nodes, and keeps the values of variables."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fitgraph._cache import LRUCache
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.labels import full_name
from fitgraph.graph.node import INPUT, Node, placeholder, toposort
from fitgraph.graph.shapes import Dim, learn_sizes
from fitgraph.session.delegates import Delegate, check_target, with_delegates
from fitgraph.session.plans import Plan
from fitgraph.session.saving import read_variables, write_variables
from fitgraph.tracing.array import Array
from fitgraph.tracing.drawn import as_node, redrawn
from fitgraph.tracing.graphs import nodes_in
from fitgraph.tracing.recording import open_sessions
from fitgraph.tracing.trees import flatten, unflatten


class Session:
    """An object that computes the values of nodes, and keeps those of variables between runs.

    Each session has its own values for the variables, which begin at their initial ones. In a `with` block it is the
    session that `Array.eval` uses, and it is closed at the end.

    Examples
    --------
    >>> x = fg.placeholder(name="x")
    >>> with fg.Session() as session:
    ...     print(session.run(2 * x, feed={x: 3.0}))
    6.0
    """

    def __init__(self) -> None:
        self._values: dict[Node, Any] = {}
        # From a file, by name, for the variables that no run has met yet.
        self._restored: dict[str, Any] = {}
        self._in_file: set[str] = set()
        self._delegates: list[Delegate] = []
        self._plans: LRUCache[tuple[Plan, list[Node], list[Node]]] = LRUCache(64)
        self._lock, self._is_closed = threading.RLock(), False

    def __enter__(self) -> Self:
        self._check_open()
        open_sessions.set((*open_sessions.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        open_sessions.set(tuple(each for each in open_sessions.get() if each is not self))
        self.close()

    def close(self) -> None:
        """Free the variables and the compiled code, as the end of a `with` block does.

        Examples
        --------
        >>> session = fg.Session()
        >>> session.close()
        >>> session.run(fg.constant(1.0))
        Traceback (most recent call last):
        fitgraph.errors.InputError: The session is closed. ...
        """
        self._is_closed, self._values, self._restored = True, {}, {}
        self._plans.clear()

    def _check_open(self) -> None:
        if self._is_closed:
            raise InputError("The session is closed. Run it inside its `with` block, or make a new one.")

    def run(self, fetches: Any, feed: Mapping[Any, Any] | None = None, *, steps: int | None = None) -> Any:
        """Compute the values of nodes, and carry out the assignments that they need.

        Every read of a variable sees its value from before the run. A run that fails changes no variable.

        Parameters
        ----------
        fetches : Array, or list or dict of Array
            The nodes to compute.
        feed : dict, optional
            Values by node, or by the full name of a placeholder or a variable. Any node can be fed, and what it is
            computed from is then skipped.
        steps : int, optional
            Repeat the run this many times, in compiled code and with the same feed. Each result then has a new first
            axis of this length.

        Returns
        -------
        number, ndarray, list or dict
            The values, arranged as `fetches` are.

        Examples
        --------
        >>> x, factor = fg.Variable(1.0), fg.placeholder(name="factor")
        >>> fg.Session().run(x.assign(factor * x), {"factor": 2}, steps=4)
        array([ 2.,  4.,  8., 16.])
        """
        if steps is not None and (not isinstance(steps, int | np.integer) or steps < 0):
            raise InputError(f"steps must be a whole number, 0 or more, not {steps!r}.")
        if feed is not None and not isinstance(feed, Mapping):
            raise InputError(f"feed must be a dict of values by node or by name, not {feed!r:.60}.")
        leaves: list[Any] = []
        structure = flatten(fetches, leaves)
        nodes = tuple(nodes_in(list(map(as_node, leaves)), "The fetches"))
        fed = {_fed_node(key, nodes): value for key, value in (feed or {}).items()}
        with self._lock:
            self._check_open()
            plan, stand_ins, updated = self._plans.get((nodes, tuple(fed)), lambda: self._plan(nodes, list(fed)))
            sizes: dict[Dim, int] = {}
            given = {new: _checked(old, value, sizes) for new, (old, value) in zip(stand_ins, fed.items(), strict=True)}
            unfed = [node for node in (*plan.inputs, *updated) if node not in given]
            _check_fed(unfed, plan.free_lengths - sizes.keys())
            given |= {node: self._value_of(node) for node in unfed}
            if steps is None:
                outputs = plan.run(given, sizes)
                results, following = outputs[: len(nodes)], [np.array(value) for value in outputs[len(nodes) :]]
            else:
                results, following = plan.repeat(given, sizes, int(steps), updated)
            self._values.update(zip(updated, following, strict=True))
            for node in updated if self._restored else ():
                self._restored.pop(full_name(node), None)
        return unflatten(structure, iter(results))

    def _plan(self, fetches: Sequence[Node], fed: Sequence[Node]) -> tuple[Plan, list[Node], list[Node]]:
        """Also the inputs that stand for what is fed, and the variables whose new values are the last outputs."""
        stand_ins = {node: node if node.op is INPUT else placeholder(object(), node.shape, node.dtype) for node in fed}
        assignments: dict[Node, Node] = {}
        for node in toposort(fetches, stand_ins):
            if node.op is ops.assign and node not in stand_ins:
                variable = node.args[1] if node.args[1].op is INPUT else node.args[1].args[0]
                if assignments.setdefault(variable, node) is not node:
                    raise InputError(f"The variable '{full_name(variable)}' is assigned twice in one run.")
        outputs = [*fetches, *(cast(node, variable.dtype) for variable, node in assignments.items())]
        plan = Plan(redrawn(with_delegates(outputs, self._delegates, stand_ins)))
        return plan, list(stand_ins.values()), list(assignments)

    def _value_of(self, node: Node) -> Any:
        if node not in self._values:
            name = full_name(node)
            if name in self._in_file and name not in self._restored:
                raise InputError(f"Two variables are named '{name}', and the other has taken the restored value.")
            self._values[node] = _checked(node, self._restored.get(name, node.attr.initial), {}, "restored value")
            self._restored.pop(name, None)
        return self._values[node]

    def delegate(self, target: Array | str, implementation: Callable[..., Any], *, inputs: Any = None) -> None:
        """Run a function of your own in place of part of the graph, in this session only.

        Parameters
        ----------
        target : Array or str
            A node, the name of a scope, or the name of an elementwise operation such as "sin", which is then replaced
            everywhere.
        implementation : callable
            A Python function of arrays, or a `ctypes` function of doubles, which is called for each element.
        inputs : list of Array, optional
            The nodes whose values it gets. The default is the arguments of the operation, or the nodes that enter the
            scope in the order of their first use.

        Examples
        --------
        >>> angle = fg.placeholder(name="angle")
        >>> with fg.Session() as session:
        ...     session.delegate("sin", lambda x: x)  # the small-angle approximation
        ...     print(session.run(np.sin(angle), {angle: 0.25}))
        0.25
        """
        self._check_open()
        if not callable(implementation) or not isinstance(target, Array | str):
            raise InputError("A delegate needs a node or a name, and a function.")
        if isinstance(target, str):
            check_target(target)
        given = None if inputs is None else nodes_in(inputs, "The inputs of a delegate")
        self._delegates.append(Delegate(target if isinstance(target, str) else target.node, implementation, given))
        self._plans.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the values of the variables that the session has run or restored to a JSON file.

        Parameters
        ----------
        path : str or path
            The file to write. It holds the variables by name, and not the graph.

        Examples
        --------
        >>> count = fg.Variable(0, name="count")
        >>> with fg.Session() as session:
        ...     history = session.run(count.assign(count + 1), steps=3)
        ...     session.save("state.json")
        >>> import json, pathlib
        >>> json.loads(pathlib.Path("state.json").read_text())["variables"]["count"]["values"]
        [3]
        """
        with self._lock:
            self._check_open()
            by_name = dict(self._restored)
            for node, value in self._values.items():
                if by_name.setdefault(full_name(node), value) is not value:
                    raise InputError(f"Two variables are named '{full_name(node)}', so they cannot be told apart.")
        write_variables(path, by_name)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Set the variables to the values in a file that `save` wrote.

        They are matched by name. Variables that are not in the file go back to their initial values.

        Parameters
        ----------
        path : str or path
            The file to read.

        Examples
        --------
        >>> count = fg.Variable(0, name="count")
        >>> with fg.Session() as session:
        ...     history = session.run(count.assign(count + 1), steps=3)
        ...     session.save("state.json")
        >>> with fg.Session() as session:
        ...     session.restore("state.json")
        ...     print(session.run(count))
        3
        """
        restored = read_variables(path)
        with self._lock:
            self._check_open()
            for node in self._values:
                _checked(node, restored.get(full_name(node), self._values[node]), {}, "restored value")
            self._values, self._restored, self._in_file = {}, restored, set(restored)


def _check_fed(unfed: Sequence[Node], unknown_lengths: set[Dim]) -> None:
    names = [f"'{full_name(node)}'" for node in unfed if getattr(node.attr, "initial", None) is None]
    if len(names) > 1:
        raise InputError(f"The placeholders {', '.join(names)} were not fed. Give them in feed={{...}}.")
    if names:
        raise InputError(f"The placeholder {names[0]} was not fed. Give it in feed={{...}}.")
    if unknown_lengths:
        raise InputError(
            "The fetches need the length of a placeholder that was not fed. Give it in feed={...}, by node."
        )


def _fed_node(key: Any, fetches: Sequence[Node]) -> Node:
    if isinstance(key, Array):
        return key.node
    leaves = [node for node in toposort(fetches) if node.op is INPUT]
    matches = [node for node in leaves if full_name(node) == key]
    if len(matches) != 1:
        names = ", ".join(repr(full_name(node)) for node in leaves) or "none"
        raise InputError(f"{key!r} is not the name of exactly one input of this run. Those are: {names}.")
    return matches[0]


def _is_exact(array: Any, dtype: str) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((array == array.astype(dtype)).all())


def _checked(node: Node, value: Any, sizes: dict[Dim, int], what: str = "value") -> Any:
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiub" or (node.dtype != "float64" and not _is_exact(array, node.dtype)):
            raise ValueError(f"It is of type {node.dtype}, and cannot take {value!r:.60}.")
        learn_sizes(node.shape, array.shape, sizes)
    except ValueError as error:
        raise InputError(f"The {what} for '{full_name(node)}' does not fit. {error}") from None
    return np.asarray(array, node.dtype)
