"""The parameters of a loss, in order and by name."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from fitgraph._typing import Floats
from fitgraph.model.variables import Caption, Parameter, ParameterArray, distinct


class ParameterTable:
    """Those of `earlier`, and then the new ones. An array stays one object until its `elements` are asked for."""

    def __init__(self, parameters: Iterable[Parameter] = (), earlier: ParameterTable | None = None) -> None:
        # By the name of each number, the parameter or the array that holds it.
        self._owners: dict[str, Parameter] = dict(earlier._owners) if earlier else {}
        for whole in parameters:
            names = whole.node.attr.names if isinstance(whole, ParameterArray) else [whole.name]
            for name in names:
                if (first := self._owners.setdefault(name, whole)).node is not whole.node:
                    distinct([_element(first, name), _element(whole, name)])
        self.names = tuple(self._owners)

    def __getitem__(self, name: str) -> Parameter:
        return _element(self._owners[name], name)

    def wholes(self) -> list[Parameter]:
        return list({id(each): each for each in self._owners.values()}.values())

    @functools.cached_property
    def elements(self) -> tuple[Parameter, ...]:
        return tuple(map(self.__getitem__, self.names))

    def captions(self) -> dict[str, Caption]:
        """Of those that have a label or a unit."""
        return {name: self[name]._caption for name, whole in self._owners.items() if any(whole._caption)}

    def settings(self) -> Floats:
        """Four rows: the starts, the lower and upper bounds, and which are fixed."""
        columns = [
            each.node.attr.rows[:, _index(each, name)]
            if isinstance(each, ParameterArray)
            else (each.start, each.lower, each.upper, each.fixed)
            for name, each in self._owners.items()
        ]
        return np.array(columns, float).reshape(-1, 4).T


def _index(array: ParameterArray, name: str) -> int:
    return int(name[len(array.name) + 1 : -1])


def _element(whole: Parameter, name: str) -> Parameter:
    return whole.node.attr.element(_index(whole, name)) if isinstance(whole, ParameterArray) else whole
