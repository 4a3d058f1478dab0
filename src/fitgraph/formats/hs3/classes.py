"""The classes of RooFit that HS3 has no type for, by name: the built-in ones, and those that users add."""

from __future__ import annotations

import functools
import importlib
import inspect
import keyword
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import UNREADABLE, Index
from fitgraph.formats.hs3.scope import Scope
from fitgraph.formats.hs3.shapes import density_or_constraint
from fitgraph.model.pdf.base import Pdf
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import traced_call

Function = TypeVar("Function", bound=Callable[..., Any])
# It gets an entry with the arguments as its keys, and the plain members under "members".
Reader = Callable[[Scope, Entry], Any]
DENSITY, FUNCTION = "fitgraph_roofit_dist", "fitgraph_roofit_function"
_added: dict[str, Reader] = {}


def roofit_class(name: str) -> Callable[[Function], Function]:
    """Supply the formula of a class in a RooWorkspace that fitgraph lacks.

    Decorate a function that does what the class's `evaluate` does, in NumPy. A density need not be normalised, and may
    also be returned as one of `fg.pdf`. Name the arguments after the members that the function needs, with or without
    the underscores around them. A proxy comes as an expression, a list proxy as a list, and any other member as it
    was stored.

    Parameters
    ----------
    name : str
        The name of the C++ class. Without template arguments, it stands for every instance of the template.

    Returns
    -------
    callable
        A decorator, which registers the function and returns it unchanged.

    Examples
    --------
    After this, `load` can build a model that has a `SechPdf` with the members `x`, `mean` and `width`:

    >>> @fg.roofit_class("SechPdf")
    ... def sech(x, mean, width):
    ...     return 1 / np.cosh((x - mean) / width)
    >>> print(f"{sech(1.0, 0.0, 1.0):.3f}")
    0.648
    """
    if not isinstance(name, str):
        raise InputError('roofit_class takes the name of the class, as in @fg.roofit_class("MyOwnPdf").')

    def register(function: Function) -> Function:
        _added[name] = reader_of(function)
        return function

    return register


def reader_of(function: Callable[..., Any]) -> Reader:
    def read(scope: Scope, entry: Entry) -> Any:
        members, given = entry.child("members").content, {}
        for name, parameter in inspect.signature(function).parameters.items():
            if (key := name.strip("_")) in _arguments(entry):
                given[name] = (scope.values if isinstance(entry.get(key), list) else scope.value)(entry, key)
            elif key in members:
                given[name] = _stored(members[key])
            elif parameter.default is parameter.empty:
                listed = ", ".join([*_arguments(entry), *members])
                raise entry.error(f"The function for {entry.type} takes '{name}', and the members are: {listed:.500}.")
        found = traced_call(function, **given)
        if isinstance(found, Pdf) and entry.flag("is_density"):
            return found
        if not isinstance(found, Array | float | int) or np.ndim(found):
            raise entry.error(f"The function for {entry.type} must return one number, not {found!r:.60}.")
        return density_or_constraint(scope, entry, found) if entry.flag("is_density") else found

    return read


def _stored(value: Any) -> Any:
    return np.array(value) if isinstance(value, list) and all(type(each) is float for each in value) else value


def _arguments(entry: Entry) -> list[str]:
    return [key for key in entry.content if key not in ("name", "type", "members", "is_density")]


@functools.cache
def _built_in() -> dict[str, Reader]:
    """Imported late, since they are written with `reader_of`."""
    modules = (importlib.import_module(f"fitgraph.formats.hs3.{name}_classes") for name in ("roofit", "combine"))
    return {name: reader for module in modules for name, reader in module.CLASSES.items()}


def reader_for(kind: str) -> Reader | None:
    names = kind, kind.partition("<")[0]
    return next((known[name] for known in (_added, _built_in()) for name in names if name in known), None)


def unsupported_in(index: Index) -> list[tuple[str, str, str]]:
    """The name and the class of each object that cannot be built, and why."""
    entries = (each for key in ("distributions", "functions", "data") for each in index.sections[key].values())
    return [
        (each.name, each.text("class"), each.text("problem", "Supply its formula with fg.roofit_class."))
        for each in entries
        if (kind := each.content.get("type")) == UNREADABLE
        or (kind in (DENSITY, FUNCTION) and not reader_for(each.text("class")))
    ]


def read_class(scope: Scope, entry: Entry) -> Any:
    kind, arguments, members = entry.text("class"), entry.get("arguments", dict), entry.get("members", dict)
    if (reader := reader_for(kind)) is None:
        names = ", ".join(f"{name}_" if keyword.iskeyword(name) else name for name in [*arguments, *members])
        listed = ", ".join([*(f"{key} = {each}" for key, each in arguments.items()), *members])
        raise entry.error(
            f"fitgraph lacks the class {kind:.100}. Its members are: {listed:.600}. Supply its formula with\n\n"
            f'    @fg.roofit_class("{kind:.100}")\n    def formula({names:.600}):\n'
            "        return ...  # what its evaluate() returns, in NumPy"
        )
    content = {**arguments, "name": entry.name, "type": kind, "members": members, "is_density": entry.type == DENSITY}
    return reader(scope, Entry(content, entry.place, entry.label))
