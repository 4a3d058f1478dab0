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
    """Choose, for this thread, whether your code is compiled and whether derivatives are exact.

    The choice holds until `reset_mode`. A setting that is left out stays as it is.

    Parameters
    ----------
    graph : bool, optional
        False runs your code as plain Python, so that `print` and a debugger see real values. True compiles
        everything, even a single call of a density's `pdf` or `integrate`.
    autograd : bool, optional
        False takes all derivatives numerically.

    Examples
    --------
    >>> fg.set_mode(graph=False)
    >>> fg.function(lambda x: print("x is", x))(2.0)
    x is 2.0
    >>> fg.reset_mode()
    """
    for name, value in ("graph", graph), ("autograd", autograd):
        if value is not None and not isinstance(value, bool):
            raise InputError(f"'{name}' must be True or False, not {value!r}.")
    current.graph = current.graph if graph is None else graph
    current.autograd = current.autograd if autograd is None else autograd


def reset_mode() -> None:
    """Undo `set_mode`, so that this thread has compiled code and exact derivatives again.

    Examples
    --------
    >>> fg.set_mode(autograd=False)
    >>> fg.reset_mode()
    >>> print(fg.grad(lambda x: x**3)(2.0))
    12.0
    """
    current.graph, current.autograd = None, True


@contextmanager
def mode(*, graph: bool | None = None, autograd: bool | None = None) -> Iterator[None]:
    """Choose, for one `with` block, whether your code is compiled and whether derivatives are exact.

    Parameters
    ----------
    graph, autograd : bool, optional
        As for `set_mode`: `graph=False` runs your code as plain Python, and `autograd=False` takes all derivatives
        numerically.

    Returns
    -------
    context manager
        It puts the earlier settings back at the end of the block.

    Examples
    --------
    >>> with fg.mode(autograd=False):
    ...     print(f"{fg.grad(np.sin)(1.0):.4f}")
    0.5403
    """
    before = current.graph, current.autograd
    set_mode(graph=graph, autograd=autograd)
    try:
        yield
    finally:
        current.graph, current.autograd = before
