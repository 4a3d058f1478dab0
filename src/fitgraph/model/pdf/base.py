"""What every density is: a shape, its normalisation, and what users can ask of it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import numbers
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, cast, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError, TraceError
from fitgraph.graph.node import Node, constant
from fitgraph.model.data.columns import coded, column_labels, finite_floats
from fitgraph.model.data.unbinned import events_from
from fitgraph.model.density import sampling
from fitgraph.model.density.checks import probes, problem_with
from fitgraph.model.density.density import Density
from fitgraph.model.density.samples import Sample, sample_of
from fitgraph.model.density.shape import GENERAL_ADVICE, Corner, Shape
from fitgraph.model.density.user_function import ShapeFormula
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.observable_leaves import in_columns
from fitgraph.model.parameter_table import ParameterTable
from fitgraph.model.ranges import is_inside
from fitgraph.model.variables import (
    Observable,
    Parameter,
    Value,
    as_value,
    complete,
    distinct,
    number,
    unknown_name,
    whole_variables_in,
)
from fitgraph.tracing import modes
from fitgraph.tracing.array import Array, holds_traced
from fitgraph.tracing.python.calls import call

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result
    from fitgraph.model.pdf.box_table import BoxTable

Values = Mapping[Any, float] | None
_MAX_EAGER = 10_000
_OF_LOSS = ("weights", "constraints", "ranges", "device")
_OF_SAMPLE = ("sample", "sample_weights")


def _taking_sample(init: Callable[..., None]) -> Callable[..., None]:
    """A field cannot do this, since `sample` is also the name of a method."""
    if "sample" in inspect.signature(init).parameters:
        return init

    @functools.wraps(init)
    def with_sample(self: Pdf, /, *args: Any, **options: Any) -> None:
        # A formula may have a parameter of that name.
        names = [key for key in _OF_SAMPLE if not isinstance(options.get(key), Array | numbers.Real)]
        data, weights = (options.pop(key, None) if key in names else None for key in _OF_SAMPLE)
        init(self, *args, **options)
        if data is not None or weights is not None:
            self._take_sample(data, weights)

    return with_sample


@dataclass_transform(eq_default=False)
@dataclasses.dataclass(eq=False, repr=False)
class Pdf:
    """The base class of every probability density, and of those that you write.

    A subclass lists its arguments as annotated fields, the observable first, and defines `shape` or `log_shape`.
    It may add `integral`; without that it is normalised by numerical integration.

    Every density also takes `sample=`, simulated events to be normalised on, and `sample_weights=` for those, as in
    `fg.pdf.Exponential(t, slope, sample={"t": simulated})`.

    Parameters
    ----------
    name : str, optional
        What plots, yields and messages call the density.

    Examples
    --------
    >>> class Ramp(fg.pdf.Pdf):
    ...     x: fg.Observable
    ...     slope: fg.Value
    ...     def shape(self, x):
    ...         return 1 + self.slope * x
    >>> ramp = Ramp(fg.Observable("x", 0, 1), 2.0)
    >>> print(f"{ramp.pdf(1.0):.2f}")
    1.50
    """

    name: str = dataclasses.field(default="", kw_only=True)
    _advice_when_negative: ClassVar[str] = GENERAL_ADVICE
    _has_end_point: ClassVar[bool] = False
    _simulated = cast("Sample | None", None)

    def __init_subclass__(cls) -> None:
        has_fields = any(
            not str(kind).startswith(("ClassVar", "typing.ClassVar")) for kind in inspect.get_annotations(cls).values()
        )
        dataclasses.dataclass(eq=False, repr=False, init=has_fields and "__init__" not in vars(cls))(cls)
        if "__init__" in vars(cls) or cls.__init__ is Pdf.__init__:
            cls.__init__ = _taking_sample(cls.__init__)  # type: ignore[method-assign]

    def _take_sample(self, data: Any, weights: Any) -> None:
        if data is None:
            raise InputError(f"{type(self).__name__} has sample_weights but no sample.")
        vars(self).pop("_densities", None)
        self._simulated = sample_of(data, weights, self.observables)

    def _refuse_arithmetic(self, other: Any) -> NoReturn:
        raise InputError("Densities take no + or *. Use fg.pdf.Sum([a, b], yields=[...]) or fg.pdf.Product([a, b]).")

    __add__ = __radd__ = __mul__ = __rmul__ = _refuse_arithmetic
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, what = getattr(self, field.name, None), f"The '{field.name}' of {type(self).__name__}"
            if field.type in (Value, "Value", "fg.Value"):
                setattr(self, field.name, as_value(value, what))
            elif field.type in (Observable, "Observable", "fg.Observable") and not isinstance(value, Observable):
                raise InputError(f"{what} must be an Observable, not {value!r}.")
        ParameterTable(self._declared())

    def __setattr__(self, name: str, value: Any) -> None:
        if "_densities" in vars(self):
            raise AttributeError("A density cannot be changed once it has been used. Build another.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_densities", "parameters")}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.label}' of {', '.join(x.name for x in self.observables)}>"

    def shape(self, *xs: Any, **_: Any) -> Any:
        """Return the density up to a constant factor.

        A subclass defines this or `log_shape`, in NumPy code, with its parameters as attributes of `self`.

        Parameters
        ----------
        *xs : array_like
            The values of each observable, in the order of `observables`.
        **_
            Not used. It lets a subclass name its own arguments.

        Returns
        -------
        array_like
            The height at each point, which must not be negative.

        Examples
        --------
        >>> class Ramp(fg.pdf.Pdf):
        ...     x: fg.Observable
        ...     slope: fg.Value
        ...     def shape(self, x):
        ...         return 1 + self.slope * x
        >>> ramp = Ramp(fg.Observable("x", 0, 1), 2.0)
        >>> print(f"{ramp.pdf(1.0) / ramp.pdf(0.0):.2f}")
        3.00
        """
        if type(self).log_shape is Pdf.log_shape:
            raise InputError(f"{type(self).__name__} defines neither shape(self, x) nor log_shape(self, x).")
        return np.exp(call(self.log_shape, *xs))

    def log_shape(self, *xs: Any, **_: Any) -> Any:
        """Return the logarithm of `shape`.

        Define this one in a subclass whose shape could underflow.

        Parameters
        ----------
        *xs : array_like
            The values of each observable, in the order of `observables`.
        **_
            Not used. It lets a subclass name its own arguments.

        Returns
        -------
        array_like
            The logarithm of the height at each point.

        Examples
        --------
        >>> class Bell(fg.pdf.Pdf):
        ...     x: fg.Observable
        ...     def log_shape(self, x):
        ...         return -0.5 * x**2
        >>> print(f"{Bell(fg.Observable('x', -5, 5)).pdf(0.0):.3f}")
        0.399
        """
        return np.log(call(self.shape, *xs))

    def integral(self, low: Value, high: Value) -> Any:
        """Return the integral of `shape` in closed form, or None if there is none.

        A subclass may define this to spare the numerical integration. To get a probability, use `integrate`.

        Parameters
        ----------
        low, high : float or expression
            The ends of the integral.

        Returns
        -------
        expression or None
            The integral of the shape, which is not normalised.

        Examples
        --------
        >>> class Ramp(fg.pdf.Pdf):
        ...     x: fg.Observable
        ...     slope: fg.Value
        ...     def shape(self, x):
        ...         return 1 + self.slope * x
        ...     def integral(self, low, high):
        ...         return high - low + self.slope * (high**2 - low**2) / 2
        >>> print(f"{Ramp(fg.Observable('x', 0, 1), 2.0).integrate(0, 0.5):.3f}")
        0.375
        """
        return None

    @property
    def label(self) -> str:
        """The name in plots and messages, which is `name` or else that of the class in lower case."""
        return self.name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def observables(self) -> tuple[Observable, ...]:
        """The observables that the density is normalised over.

        A subclass with several lists them here, in the order that `shape` takes them.
        """
        for value in self._arguments():
            if isinstance(value, Observable):
                return (value,)
        raise InputError(f"{type(self).__name__} has no Observable among its arguments.")

    @property
    def observable(self) -> Observable:
        """The first of `observables`."""
        return self.observables[0]

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that the density depends on, in the order that they were written."""
        return distinct([*self._declared(), *parameters_in(self._for_lone_call().nodes())])

    @property
    def extended(self) -> bool:
        """Whether the model also predicts the number of events."""
        return False

    def pdf(self, x: ArrayLike | Mapping[str, ArrayLike], values: Values = None) -> Any:
        """Return the normalised density at some points.

        It integrates to 1 over the ranges of the observables, and is 0 outside them.

        Parameters
        ----------
        x : array_like or mapping
            The points. A density of several observables, or a conditional one, takes a mapping of them by name.
        values : mapping, optional
            The values of the parameters by name, such as `result.values`. One that is left out has its start value.

        Returns
        -------
        float or numpy.ndarray
            The density at each point.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> model.pdf([0, 1]).round(3)
        array([0.399, 0.242])
        >>> print(f"{model.pdf(1, {'mean': 1}):.3f}")
        0.399
        """
        if holds_traced([x, values]):
            listed = ", ".join(each.name for each in self.observables)
            raise TraceError(
                f"pdf() of '{self.label}' takes numbers. In a traced function write .shape({listed}), the density up "
                "to a factor, whose arguments may be expressions such as x - shift."
            )
        given = self._columns(x)
        arrays = np.broadcast_arrays(*given.values())
        density, chosen = self._for_lone_call(arrays[0].size), complete(self.parameters, values)
        columns = {name: each.ravel() for name, each in zip(given, arrays, strict=True)}
        inside = is_inside(columns, {each.name: [(each.low, each.high)] for each in self.observables})
        for name in density.discrete.keys() & {each.name for each in self.observables}:
            inside &= np.isin(columns[name], density.discrete[name])
        heights = np.where(np.isnan(list(columns.values())).any(axis=0), np.nan, 0.0)
        if (inside := inside & np.isfinite(list(columns.values())).all(axis=0)).any():
            columns = {name: each[inside] for name, each in columns.items()}
            heights[inside] = density.at(density.normalised(), chosen, columns)
            if not (heights[inside] >= 0).all() and (problem := problem_with(density, chosen, columns)):
                warnings.warn(problem, FitgraphWarning, stacklevel=2)
        return heights.reshape(arrays[0].shape)[()]

    def integrate(self, low: Any, high: Any, values: Values = None) -> float:
        """Return the probability that an event lies in a range.

        Parameters
        ----------
        low, high : float or list of float
            The ends of the range. For several observables, each is a list in their order.
        values : mapping, optional
            The values of the parameters by name, such as `result.values`. One that is left out has its start value.

        Returns
        -------
        float
            The probability. For one with an error, give `between` to `Result.propagate`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> print(f"{model.integrate(-1, 1):.3f}")
        0.683
        """
        density, chosen = self._for_lone_call(), complete(self.parameters, values)
        return float(density.at(self._weight_between(density, low, high) / density.total, chosen))

    def between(self, low: Any, high: Any) -> Array:
        """Return the yield in a range as an expression of the parameters.

        For a model with no yields it is the probability. `Result.propagate` gives its value and error.

        Parameters
        ----------
        low, high : float or list of float
            The ends of the range. For several observables, each is a list in their order.

        Returns
        -------
        expression
            The yield or the probability.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> share = result.propagate(model.between(-1, 1))
        >>> print(f"{share.value:.1f} ± {share.error:.2f}")
        0.7 ± 0.01
        """
        return Array(self._weight_between(self._density, low, high))

    def _weight_between(self, density: Density, low: Any, high: Any) -> Node:
        region = {}
        if (other := first_of(density.conditions)) is not None:
            raise InputError(
                f"'{self.label}' cannot be integrated by itself: it depends on each event's '{other.name}'."
            )
        lows, highs = (list(end) if np.ndim(end) else [end] for end in (low, high))
        if not len(lows) == len(highs) == len(self.observables):
            raise InputError(
                f"An integral needs a low and a high end for each of: {', '.join(x.name for x in self.observables)}."
            )
        for x, low, high in zip(self.observables, lows, highs, strict=True):
            if number(low, "The low end of an integral") > number(high, "The high end of an integral"):
                raise InputError(f"The low end of an integral ({low:g}) is above its high end ({high:g}).")
            low, high = max(low, x.low), min(high, x.high)
            if low > high or (low == high and x.name not in density.discrete):
                return constant(0.0)
            region[x.name] = [(low, high)]
        return density.weight_in(region)

    def expected(self, values: Values = None) -> float:
        """Return the number of events that an extended model predicts over the whole range.

        Parameters
        ----------
        values : mapping, optional
            The values of the parameters by name, such as `result.values`. One that is left out has its start value.

        Returns
        -------
        float
            The sum of the yields.

        Raises
        ------
        InputError
            If the model has no yields.

        Examples
        --------
        >>> flat = fg.pdf.Uniform(fg.Observable("x", -5, 5))
        >>> model = fg.pdf.Sum([flat], yields=[fg.Parameter("n", 200, 0)])
        >>> round(model.expected({"n": 250}))
        250
        """
        if not self.extended:
            raise InputError(f"The model '{self.label}' has no yields, so it predicts no number of events.")
        return float(self._density.at(self._density.total, complete(self.parameters, values)))

    def sample(self, n: int | None = None, values: Values = None, *, seed: Any = None, given: Any = None) -> Any:
        """Draw random events from the density.

        Parameters
        ----------
        n : int, optional
            The number of events. By default an extended model draws a Poisson number around its yield.
        values : mapping, optional
            The values of the parameters by name, such as `result.values`. One that is left out has its start value.
        seed : int or numpy.random.Generator, optional
            Anything that `numpy.random.default_rng` takes.
        given : mapping, optional
            The other columns of a conditional density. There is an event for each row, or if `n` is another number,
            the rows are drawn at random.

        Returns
        -------
        numpy.ndarray or dict
            The events, as a dict of arrays by name if the density needs several columns.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> events = model.sample(1000, {"mean": 2}, seed=1)
        >>> len(events), round(events.mean())
        (1000, 2)
        """
        if n is not None and (not isinstance(n, numbers.Real) or n < 0 or n % 1 != 0):
            raise InputError(f"The number of events must be a whole number, 0 or more, not {n!r}.")
        density, generator, chosen = self._density, np.random.default_rng(seed), complete(self.parameters, values)
        if (other := first_of(density.conditions if given is None else ())) is not None:
            raise InputError(
                f"'{self.label}' cannot be sampled by itself: it depends on each event's '{other.name}'. "
                f"Add given={{'{other.name}': values}}."
            )
        columns = events_from(given, density.conditions).columns if density.conditions else {}
        if problem := problem_with(density, chosen, probes(density, {}, columns)):
            raise InputError(problem)
        rows = len(next(iter(columns.values()), []))
        if n is not None:
            count = int(n)
        else:
            count = rows if columns and not self.extended else generator.poisson(self.expected(chosen))
        if columns and count != rows:
            picked = generator.integers(rows, size=count)
            columns = {name: each[picked] for name, each in columns.items()}
        events = sampling.sampler(density, chosen, {})(count, generator, columns)
        events = {**events, **columns}
        events |= {x.name: np.take(x.labels, events[x.name].astype(int)) for x in density.needs if x.labels}
        if len(density.needs) == 1:
            return events[self.observable.name]
        return {x.name: events[x.name] for x in density.needs}

    def fit(self, data: Any, **options: Any) -> Result:
        """Fit the density to events by unbinned maximum likelihood.

        This is short for `fg.fit(fg.NLL(model, data))`.

        Parameters
        ----------
        data : array_like or mapping
            The events, in any form that `NLL` takes.
        **options
            `weights`, `constraints`, `ranges` and `device` go to `NLL`. The others, such as `start` and `fixed`, go to
            `fg.fit`.

        Returns
        -------
        Result
            The fitted values, their errors and whether the fit is valid.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, {"mean": 1}, seed=1))
        >>> print(result.valid, f"{result.values['mean']:.0f} ± {result.errors['mean']:.2f}")
        True 1 ± 0.03
        """
        from fitgraph.inference.fit.fitting import fit
        from fitgraph.likelihood.unbinned import NLL

        of_loss = {key: options.pop(key) for key in _OF_LOSS if key in options}
        known = [*inspect.signature(fit).parameters, *_OF_LOSS][1:]
        if (option := first_of(options.keys() - set(known))) is not None:
            raise unknown_name(option, known, "option")
        return fit(NLL(self, data, **of_loss), **options)

    @property
    def _density(self) -> Density:
        """Traced if that can be done and the mode allows it."""
        if modes.current.graph is None:
            with contextlib.suppress(TraceError):
                return self._density_for(eager=False)
        return self._density_for(eager=not modes.current.graph)

    def _for_lone_call(self, points: int = 0) -> Density:
        """Eager by default, but not for so many points that a branch for each would take seconds."""
        return self._density_for(eager=True) if modes.current.graph is None and points <= _MAX_EAGER else self._density

    def _density_for(self, *, eager: bool) -> Density:
        eager = eager and not self._is_built_in()
        known = vars(self).setdefault("_densities", {})
        if eager not in known or not known[eager][0].is_current(eager):
            formula = ShapeFormula(*self._formula(), list(self._arguments()), self.observables, eager)
            heights = in_columns(formula.node, self.observable)
            shape = Shape(
                self.label,
                self.observables,
                heights,
                self._discrete(),
                self.integral if self._integral_fits_shape() else None,
                self._simulated,
                self._advice_when_negative,
                self._is_built_in(),
                eager,
                self._has_end_point,
                () if self._simulated else self._closed_forms(heights),
                None if self._simulated else self._box_table(),
            )
            known[eager] = formula, Density.of(shape)
        return known[eager][1]  # type: ignore[no-any-return]

    def _user_formulas(self, *, eager: bool) -> list[ShapeFormula]:
        """Of a density that `_density_for` has made."""
        return [] if self._is_built_in() else [vars(self)["_densities"][eager][0]]

    def _discrete(self) -> dict[str, Floats]:
        """The values of each observable that takes only some. The shape is summed over those."""
        return {x.name: np.array(x.values) for x in self.observables if x.values}

    def _closed_forms(self, heights: Node) -> Sequence[ClosedForm]:
        """Of factors in the shape, for products and sums over other observables to use."""
        return ()

    def _kinks_at(self, values: Mapping[str, float]) -> list[Corner]:
        """Those in the parameters alone, which no search along an observable finds."""
        return [kink for each in self._arguments() if isinstance(each, Pdf) for kink in each._kinks_at(values)]

    def _box_table(self) -> BoxTable | None:
        return None

    def _formula(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        """A function of x, and its other arguments."""
        return self.shape, {}

    def _is_built_in(self) -> bool:
        return type(self).__module__.startswith("fitgraph.")

    def _integral_fits_shape(self) -> bool:
        """Not if it is inherited by a class that changes the shape."""
        defining = (vars(kind) for kind in type(self).__mro__)
        return "integral" in next(each for each in defining if {"shape", "log_shape", "integral"} & each.keys())

    def _arguments(self) -> Iterator[Any]:
        for value in self.__getstate__().values():
            items = list(value.values()) if isinstance(value, dict) else [value]
            yield from (part for item in items for part in (item if isinstance(item, list | tuple) else [item]))

    def _declared(self) -> list[Parameter]:
        """The parameters in the order that the user wrote them."""
        found: list[Parameter] = []
        for value in self._arguments():
            if isinstance(value, Parameter):
                # The object itself, which has its own label.
                found.append(value)
            elif isinstance(value, Pdf | Array):
                found += value._declared() if isinstance(value, Pdf) else whole_variables_in(Parameter, [value.node])
        return found

    def _columns(self, x: Any) -> dict[str, Floats]:
        needs = self._for_lone_call().needs
        names = [observable.name for observable in needs]

        def floats(values: Any, of: Observable) -> Floats:
            if of.labels:
                return coded(values, of.name, of.labels)
            if of.values and (array := np.asarray(values)).dtype.kind in "OTU":
                return finite_floats(array.ravel(), f"'{of.name}'").reshape(array.shape)
            return np.asarray(values, float)

        if (labels := column_labels(x)) is not None:
            if set(names) <= set(labels):
                return {each.name: floats(x[each.name], each) for each in needs}
        elif len(names) == 1:
            return {names[0]: floats(x, needs[0])}
        raise InputError(f"The density '{self.label}' needs a value for each of: {', '.join(names)}. Give a dict.")
