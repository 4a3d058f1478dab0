"""Fit fractions and interference fractions of an amplitude fit."""

from __future__ import annotations

import functools
import inspect
import itertools
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node
from fitgraph.graph.structural import broadcast_to, reshape
from fitgraph.inference.fit.propagation import Estimate, parameter_named
from fitgraph.inference.fit.result import Result
from fitgraph.inference.frames import frame
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.loss import is_eager
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.density.density import Density
from fitgraph.model.density.samples import Sample, sample_of
from fitgraph.model.density.shape import Shape
from fitgraph.model.density.user_function import ShapeFormula
from fitgraph.model.integration.adaptive import integrals_in, parameters_in
from fitgraph.model.observable_leaves import POINTS, in_columns, observables_in
from fitgraph.model.pdf import Custom, Formula, Pdf
from fitgraph.model.pdf.composite import Composite
from fitgraph.model.ranges import point_in
from fitgraph.optimize.convergence import listed
from fitgraph.tracing.array import Traced, is_complex, lift
from fitgraph.tracing.python.calls import call

if TYPE_CHECKING:
    from pandas import DataFrame

Key = str | tuple[str, str]
# As functions of columns: an intensity alone, or the real and imaginary parts of an amplitude.
_Parts = list[Node]
_MAX_QUADRATURE_ERROR = 1e-5
_PROBES = 4096


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitFractions:
    """The fit fractions and interference fractions of an amplitude fit, which print as a table.

    Attributes
    ----------
    names : tuple
        The name of each component, and then a pair of names for each interference.
    values : dict
        The fraction for each of `names`.
    errors : dict
        The error of each fraction.
    covariance : numpy.ndarray
        The covariance of the fractions, in the order of `names`.
    sum : Estimate
        The sum of the components' fractions.
    total : Estimate
        That sum plus the interference. It is 1 if the components make up the whole shape.

    Examples
    --------
    >>> x, a = fg.Observable("x", 0, 1), fg.Parameter("a", 2, 0, 10)
    >>> model = fg.pdf.Custom(x, lambda x, a: 1 + a * x, a=a)
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> fractions = fg.fit_fractions(result, {"flat": 1, "rising": a * x})
    >>> print(fractions.names, f"{fractions.total.value:.2f}")
    ('flat', 'rising') 1.00
    """

    names: tuple[Key, ...]
    values: dict[Key, float]
    errors: dict[Key, float]
    covariance: Floats
    sum: Estimate
    total: Estimate
    _problems: tuple[str, ...] = ()

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each component and each interference.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            The columns `component`, `interferes_with` (which is missing for a component's own fraction), `value`,
            `error` and `valid`, which is that of the fit. `attrs` has `valid` and `problems`.

        Examples
        --------
        >>> x, a = fg.Observable("x", 0, 1), fg.Parameter("a", 2, 0, 10)
        >>> model = fg.pdf.Custom(x, lambda x, a: 1 + a * x, a=a)
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> fractions = fg.fit_fractions(result, {"flat": 1, "rising": a * x})
        >>> fractions.to_pandas()[["component", "value", "error"]].round(2)
          component  value  error
        0      flat   0.48   0.05
        1    rising   0.52   0.05
        """
        columns = {
            "component": [key if isinstance(key, str) else key[0] for key in self.names],
            "interferes_with": [None if isinstance(key, str) else key[1] for key in self.names],
            "value": [self.values[key] for key in self.names],
            "error": [self.errors[key] for key in self.names],
        }
        return frame(columns, self._problems)

    def __repr__(self) -> str:
        return display.fraction_table(self)


def fit_fractions(
    result: Result,
    components: Mapping[str, Any],
    *,
    density: Pdf | str | None = None,
    sample: Any = None,
    sample_weights: Any = None,
) -> FitFractions:
    r"""Return the share that each component has of a fitted shape, with errors.

    Parameters
    ----------
    result : Result
        A fit of a density.
    components : mapping
        By name, an expression of observables and parameters, or a function. A function takes the observables and
        then, by name, any arguments of the `Custom` or parameters of the fit. A real component is an intensity. A
        complex one is an amplitude, and each pair of amplitudes also gets an interference fraction.
    density : Pdf or str, optional
        The density that they are parts of, or its name, if the model has several that could be.
    sample : table of events, optional
        Events to integrate over, such as phase space with no efficiency. By default the integrals are taken as the
        density's own is, so they include the efficiency if its sample has passed the detector.
    sample_weights : array_like or str, optional
        The weights of those events, or the name of their column.

    Returns
    -------
    FitFractions
        The fractions, their errors and their covariance.

    Notes
    -----
    For amplitudes A and the fitted shape I, the fit fractions and interference fractions are

    .. math::

        F_i = \frac{\int |A_i|^2 \, dx}{\int I \, dx}, \qquad
        F_{ij} = \frac{\int 2\,\mathrm{Re}(A_i A_j^*) \, dx}{\int I \, dx}

    The errors are propagated linearly from the fit's covariance. They leave out the statistical error of the
    integrals themselves.

    Examples
    --------
    >>> x, a = fg.Observable("x", 0, 1), fg.Parameter("a", 2, 0, 10)
    >>> model = fg.pdf.Custom(x, lambda x, a: 1 + a * x, a=a)
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> fractions = fg.fit_fractions(result, {"flat": 1, "rising": a * x})
    >>> print(f"{fractions.values['rising']:.2f} ± {fractions.errors['rising']:.2f}")
    0.52 ± 0.05
    """
    if not isinstance(result, Result):
        raise InputError(f"fit_fractions takes the result of a fit, with its model, not a {type(result).__name__}.")
    if not isinstance(components, Mapping) or not components or not all(isinstance(n, str) for n in components):
        raise InputError(f"The components must be a dict by name, such as {{'rho': rho}}, not {components!r:.60}.")
    pdf = _chosen(result, components, density)
    entries = {name: _parts(result, pdf, name, entry) for name, entry in components.items()}
    integrals = _Integrals(result, pdf, sample, sample_weights)
    rows: dict[Key, Floats] = {name: integrals.of_component(name, parts) for name, parts in entries.items()}
    amplitudes = [name for name, parts in entries.items() if len(parts) == 2]
    for a, b in itertools.combinations(amplitudes, 2):
        # As |A + B|² - |A|² - |B|², since quadrature holds a relative error, and the interference may be 0.
        both = [first + second for first, second in zip(entries[a], entries[b], strict=True)]
        rows[a, b] = integrals.of(_intensity(both)) - rows[a] - rows[b]
    table, whole = np.array(list(rows.values())), integrals.whole
    values = table[:, 0] / whole[0]
    slopes = (table[:, 1:] - np.outer(values, whole[1:])) / whole[0]
    estimate, count = result._estimate(values, slopes), len(entries)
    if 0 < len(amplitudes) < count and abs(values.sum() - 1) > 1e-4:
        real = listed(name for name in entries if name not in amplitudes)
        message = f"The fractions add up to {values.sum():.4g}, with {real} taken as intensity for being real."
        warnings.warn(f"{message} Add 0j to a real amplitude.", FitgraphWarning, stacklevel=2)
    result._warn_if_invalid()
    return FitFractions(
        names=tuple(rows),
        values=dict(zip(rows, estimate.value.tolist(), strict=True)),
        errors=dict(zip(rows, estimate.error.tolist(), strict=True)),
        covariance=estimate.covariance,
        sum=result._estimate(np.array(values[:count].sum()), slopes[:count].sum(axis=0, keepdims=True)),
        total=result._estimate(np.array(values.sum()), slopes.sum(axis=0, keepdims=True)),
        _problems=result.problems,
    )


def _within(pdf: Pdf) -> Iterator[Pdf]:
    yield pdf
    for each in pdf._inner() if isinstance(pdf, Composite) else ():
        yield from _within(each)


def _shape_of(pdf: Pdf) -> Shape | None:
    """None if it is made of several that are normalised apart."""
    (_, factor), *others = pdf._density_for(eager=is_eager()).parts
    return factor if isinstance(factor, Shape) and not others else None


def _chosen(result: Result, components: Mapping[str, Any], given: Pdf | str | None) -> Pdf:
    models = (term.model for term in result.loss._terms() if isinstance(term, ModelLoss))
    pdfs = [pdf for pdf in dict.fromkeys(each for model in models for each in _within(model)) if _shape_of(pdf)]
    if not pdfs:
        raise InputError("Fit fractions need a fit of a density.")
    if given is None:
        # The scale of a built-in shape is its own affair, so components cannot be parts of it.
        found = [pdf for pdf in pdfs if isinstance(pdf, Formula) or not pdf._is_built_in()]
        found = found if len(found) == 1 else [pdf for pdf in found if _holds(result, pdf, components)]
    else:
        found = [given] if isinstance(given, Pdf) else [pdf for pdf in pdfs if pdf.label == given]
    if len(found) != 1 or not _shape_of(found[0]):
        raise InputError(
            "Choose the one shape that the components are parts of, with density= and the object or its name. "
            f"The choices are {listed(pdf.label for pdf in pdfs)}."
        )
    return found[0]


def _holds(result: Result, pdf: Pdf, components: Mapping[str, Any]) -> bool:
    """Whether the components use only its observables and parameters, and some of those parameters."""
    try:
        nodes = [node for name, entry in components.items() for node in _parts(result, pdf, name, entry)]
    except InputError:
        return False
    return set() < {each.name for each in parameters_in(nodes)} <= {each.name for each in pdf.parameters}


def _parts(result: Result, pdf: Pdf, name: str, entry: Any) -> _Parts:
    if isinstance(entry, Traced | numbers.Number):
        nodes = [cast(lift(each), "float64") for each in ([entry.real, entry.imag] if is_complex(entry) else [entry])]  # type: ignore[union-attr]
        if nodes[0].shape:
            raise InputError(f"The component '{name}' must be one value for each event, not an array.")
        nodes = [broadcast_to(in_columns(node), POINTS.shape) for node in nodes]
    elif callable(entry):
        nodes = _traced(pdf, entry, _keywords(result, pdf, name, entry))
    else:
        raise InputError(f"The component '{name}' must be an expression or a function, not {entry!r:.60}.")
    own = {x.name for x in pdf._density_for(eager=is_eager()).needs}
    if (x := first_of(x for x in observables_in(nodes) if x.name not in own)) is not None:
        raise InputError(f"The component '{name}' depends on '{x.name}', and the density '{pdf.label}' does not.")
    return nodes


def _keywords(result: Result, pdf: Pdf, name: str, function: Callable[..., Any]) -> dict[str, Any]:
    known, count = pdf.arguments if isinstance(pdf, Custom) else {}, len(pdf.observables)
    signature, found = inspect.signature(function), dict[str, Any]()
    for place, each in enumerate(signature.parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            found |= known
        elif place >= count or each.kind is each.KEYWORD_ONLY:
            if each.name in known:
                found[each.name] = known[each.name]
            elif each.name in result.values or f"{each.name}[0]" in result.values:
                found[each.name] = parameter_named(result, each.name)
    try:
        signature.bind(*pdf.observables, **found)
    except TypeError as error:
        raise InputError(
            f"The function of '{name}' must take {listed(x.name for x in pdf.observables)}, and then by name any "
            f"arguments of '{pdf.label}' or parameters of the fit: {error}."
        ) from None
    return found


def _traced(pdf: Pdf, function: Callable[..., Any], keywords: dict[str, Any]) -> _Parts:
    kinds = set()

    def part(take: Callable[[Any], Any]) -> Node:
        @functools.wraps(function)
        def heights(*xs: Any, **given: Any) -> Any:
            value = call(function, *xs, **given)
            kinds.add(is_complex(value))
            return None if value is None else take(value)

        return in_columns(ShapeFormula(heights, keywords, [], pdf.observables, is_eager()).node, pdf.observable)

    real = part(np.real)
    return [real, part(np.imag)] if True in kinds else [real]


def _intensity(parts: _Parts) -> Node:
    return parts[0] if len(parts) == 1 else parts[0] * parts[0] + parts[1] * parts[1]


def _uniform(density: Density) -> dict[str, Floats]:
    """At random, since a grid could lie on a line along which the amplitudes cancel."""
    generator, discrete = np.random.default_rng(0), density.discrete
    return {
        x.name: generator.choice(discrete[x.name], _PROBES)
        if x.name in discrete
        else point_in(x, generator.random(_PROBES))
        for x in density.needs
    }


class _Integrals:
    """Each is a row: the value, and its derivative in each parameter."""

    def __init__(self, result: Result, pdf: Pdf, sample: Any, weights: Any) -> None:
        shape, self._density = _shape_of(pdf), pdf._density_for(eager=is_eager())
        assert shape
        if sample is None and weights is not None:
            raise InputError("fit_fractions has sample_weights but no sample.")
        if sample is None and (x := first_of(shape.conditions)) is not None:
            raise InputError(f"'{pdf.label}' is conditional on '{x.name}', so give a sample= that has that column too.")
        self._shape, self._values = shape, result.values
        self._sample: Sample | None = (
            shape.sample if sample is None else sample_of(sample, weights, self._density.needs)
        )
        self.whole = self._row(shape.heights, f"The shape of '{pdf.label}'")
        points = self._sample.columns if self._sample else _uniform(self._density)
        points = {name: each[:: len(each) // (2 * _PROBES) + 1] for name, each in points.items()}
        is_empty = self._density.at(shape.heights, self._values, points) == 0
        self._beyond = {name: each[is_empty] for name, each in points.items()} if is_empty.any() else None

    def of_component(self, name: str, parts: _Parts) -> Floats:
        heights = _intensity(parts)
        with np.errstate(all="ignore"):
            strays = np.count_nonzero(self._density.at(heights, self._values, self._beyond)) if self._beyond else 0
        if strays > 1:
            raise InputError(
                f"The component '{name}' is not 0 in a region where '{self._shape.label}' is. Give it the same "
                "boundary, or give a sample= that lies inside."
            )
        return self.of(heights, f"The component '{name}'")

    def of(self, heights: Node, what: str = "An interference term") -> Floats:
        if self._sample:
            return self._row(heights, what)
        # On top of the whole shape, so that quadrature has a scale even for a component that vanishes.
        return self._row(self._shape.heights + heights, what) - self.whole

    def _row(self, heights: Node, what: str) -> Floats:
        refuse_offsets([heights], "The fit fractions", "Compute them once the fit is unblinded.")
        density = self._density
        norm = Shape(density.label, density.needs, heights, density.discrete, sample=self._sample).norm
        with np.errstate(all="ignore"):
            value, slopes = linearised_at(reshape(norm, (1,)), self._values)
        if not np.isfinite(value).all():
            raise InputError(f"{what} has the integral {value[0]}. It must be finite wherever the density is defined.")
        errors = (each.adapt(self._values).relative_error for each in integrals_in([norm]))
        if (error := max(errors, default=0.0)) > _MAX_QUADRATURE_ERROR:
            raise InputError(f"{what} cannot be integrated to better than {error:.1g} by quadrature. Give a sample=.")
        return np.append(value, slopes)
