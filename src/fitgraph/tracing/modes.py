"""Whether code is compiled and derivatives are exact. Each thread has its own setting."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fitgraph.errors import InputError


class _Mode(threading.local):
    # None compiles functions and losses, and runs a lone pdf() or integrate() eagerly.
    graph: bool | None = None
    autograd: bool = True


current = _Mode()


def set_mode(*, graph: bool | None = None, autograd: bool | None = None) -> None:
    """`graph=False` runs your code as plain Python, and True compiles everything.

    `autograd=False` takes all derivatives numerically. What is left out stays as it is.
    """
    for name, value in ("graph", graph), ("autograd", autograd):
        if value is not None and not isinstance(value, bool):
            raise InputError(f"'{name}' must be True or False, not {value!r}.")
    current.graph = current.graph if graph is None else graph
    current.autograd = current.autograd if autograd is None else autograd


def reset_mode() -> None:
    """Go back to the default modes."""
    current.graph, current.autograd = None, True


@contextmanager
def mode(*, graph: bool | None = None, autograd: bool | None = None) -> Iterator[None]:
    """`set_mode` for the length of a `with` block."""
    before = current.graph, current.autograd
    set_mode(graph=graph, autograd=autograd)
    try:
        yield
    finally:
        current.graph, current.autograd = before
