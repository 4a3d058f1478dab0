"""Linear propagation of a fit's covariance, with exact derivatives."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import reshape
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.variables import Parameter, ParameterArray
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.recording import recording

if TYPE_CHECKING:
    from fitgraph.inference.fit.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A number or an array, with errors that were propagated from a fit.

    Attributes
    ----------
    value : float or numpy.ndarray
        The quantity at the fitted values.
    error : float or numpy.ndarray
        Its error, in the same shape. It is NaN where it depends on a parameter that the fit does not determine.
    blind : bool
        Whether it is computed from blind values.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> edges = result.propagate(lambda mean, sigma: mean + np.array([-1, 1]) * sigma)
    >>> edges.value.round(2), edges.error.round(2)
    (array([-0.98,  1.01]), array([0.04, 0.04]))
    """

    value: Any
    error: Any
    blind: bool
    _slopes: Floats = field()
    _of_parameters: Floats = field()

    @classmethod
    def of(cls, value: Floats, slopes: Floats, covariance: Floats, *, blind: bool = False) -> Estimate:
        """`slopes` has a row for each element of `value`."""
        variances = (_product(slopes, covariance) * slopes).sum(axis=1, where=slopes != 0)
        # A variance that has cancelled down to rounding is not known.
        uncorrelated = (slopes * slopes * covariance.diagonal()).sum(axis=1, where=slopes != 0)
        error = np.sqrt(np.where(variances < 1e-14 * uncorrelated, np.nan, variances)).reshape(value.shape)
        if value.ndim:
            return cls(value, error, blind, slopes, covariance)
        return cls(float(value), float(error), blind, slopes, covariance)

    @property
    def covariance(self) -> Floats:
        """The covariance between the elements of `value`, in the order of `np.ravel`."""
        return _product(self._slopes, _product(self._slopes, self._of_parameters).T)

    def __repr__(self) -> str:
        return display.estimate_text(self)


def _product(slopes: Floats, matrix: Floats) -> Floats:
    """An undetermined parameter spoils only what depends on it."""
    unknown = ~np.isfinite(matrix)
    with np.errstate(invalid="ignore"):
        product = slopes @ np.where(unknown, 0, matrix)
    return np.where((slopes != 0) @ unknown, np.nan, product) if unknown.any() else product


def propagate(summary: Summary, subject: Any, parameters: Sequence[Any]) -> Estimate:
    node = expression_of(summary, subject, parameters)
    shape = known(*node.shape)
    value, slopes = linearised_at(reshape(cast(node, "float64"), (math.prod(shape),)), summary.values)
    blind = any(each.name in summary.blind for each in parameters_in([node]))
    return summary._estimate(value.reshape(shape), slopes, blind=blind)


def expression_of(summary: Summary, subject: Any, parameters: Sequence[Any] = ()) -> Node:
    """What `propagate` is given, as a graph of parameters alone."""
    if callable(subject):
        node = _traced(subject, [parameter_named(summary, each) for each in parameters or _arguments(subject, summary)])
    elif parameters:
        raise InputError("Only a function is followed by its parameters. Put several expressions in a list.")
    else:
        node = _expression(summary, subject)
    if (x := first_of(observables_in([node]))) is not None:
        raise InputError(f"The expression depends on the observable '{x.name}'. For a model's curve, use band.")
    refuse_offsets([node], "This expression", "Use the parameter itself, which stays blind, or fg.unblind.")
    return node


def _expression(summary: Summary, subject: Any) -> Node:
    def resolved(item: Any) -> Any:
        if isinstance(item, list | tuple) and item:
            return list(map(resolved, item))
        if not isinstance(item, Array | str):
            # A number is most likely the result of integrate() or of arithmetic on fitted values.
            raise InputError(
                f"propagate takes an expression of parameters, a name, a list of those or a function, not {item!r:.60}."
            )
        return parameter_named(summary, item) if isinstance(item, str) else item

    return lift(resolved(subject))


def parameter_named(summary: Summary, given: Any) -> Parameter:
    if isinstance(given, Parameter):
        return given
    if (names := summary._names_of(given)) == [given]:
        return summary._parameter(given)
    # Leaves are interned, so with the settings of its elements this is the array parameter that was fitted.
    settings = [(p.start, p.lower, p.upper, p.fixed) for p in map(summary._parameter, names)]
    return ParameterArray(given, *zip(*settings, strict=True))


def _arguments(function: Callable[..., Any], summary: Summary) -> list[str]:
    """Those that take a position, up to the first with a default that names no parameter."""
    names = []
    for each in inspect.signature(function).parameters.values():
        is_fitted = each.name in summary.values or f"{each.name}[0]" in summary.values
        if each.kind > each.POSITIONAL_OR_KEYWORD or not (each.default is each.empty or is_fitted):
            break
        names.append(each.name)
    return names


def _traced(function: Callable[..., Any], parameters: Sequence[Parameter]) -> Node:
    with recording() as trace:
        if (result := call(function, *parameters)) is None:
            raise InputError("The function to propagate returned None. Is its `return` missing?")
        return trace.with_effects(lift(result))
