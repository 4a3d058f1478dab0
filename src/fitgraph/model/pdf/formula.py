"""A density from a formula in ROOT's syntax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.pdf.arguments import observable_list
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Value, as_value, unknown_name
from fitgraph.tracing.array import Array


class Formula(Pdf):
    """A density from a formula in ROOT's syntax, as RooGenericPdf takes it.

    The formula need not be normalised: that is done by numerical integration. To write it in Python, use `Custom`.

    Parameters
    ----------
    x : Observable or list of Observable
        The observables.
    text : str
        The formula. It refers to observables by their names, and to the other arguments by their keywords. `@0`, `@1`,
        ... or `x[0]`, `x[1]`, ... count through the observables and then the keywords. The text is parsed, and never
        run as code.
    name : str, optional
        The name in plots and messages.
    **parameters : Value
        What each other name in the formula stands for.

    Raises
    ------
    InputError
        If the text cannot be parsed, has an unknown name, leaves a keyword unused, or divides two integers. ROOT makes
        `1/2` equal to 0, so write `1./2`.

    Examples
    --------
    >>> m = fg.Observable("m", 0, 20)
    >>> fg.pdf.Formula(m, "m * exp(-m/tau)", tau=fg.Parameter("tau", 1, 0.1, 10)).pdf([1, 3]).round(3)
    array([0.368, 0.149])
    """

    def __init__(self, x: Observable | Sequence[Observable], text: str, /, *, name: str = "", **parameters: Value):
        observables = observable_list(x, "Formula")
        names = [*(each.name for each in observables), *parameters]
        if len(set(names)) < len(names):
            raise InputError(f"A name is given to Formula twice: {', '.join(names)}.")
        self.name, self.x, self._expression = name, observables, parse_formula(text)
        self.arguments = {key: as_value(value, f"The '{key}' of Formula") for key, value in parameters.items()}
        used, known = {*self._expression.mentioned}, self._bound(*observables)
        if (unknown := first_of(each for each in self._expression.names if each not in known)) is not None:
            raise InputError(f"In the formula {text!r}: {unknown_name(unknown, names, 'variable')}")
        for place, key in enumerate(parameters, len(observables)):
            if not used & {key, f"@{place}"}:
                raise InputError(f"The formula {text!r} does not use its argument '{key}'.")
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.x

    def _bound(self, *xs: Any) -> dict[str, Any]:
        """What each name in the text stands for."""
        named = {each.name: x for each, x in zip(self.x, xs, strict=True)} | self.arguments
        return named | {f"@{place}": value for place, value in enumerate(named.values())}

    def shape(self, *xs: Array) -> Any:
        return self._expression.evaluate(self._bound(*xs))
