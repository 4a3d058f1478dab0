"""`Loss`: a function of named parameters to be minimised."""

from __future__ import annotations

import copy
import functools
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.autodiff import iterations
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, toposort
from fitgraph.likelihood.compiled.bound import Compiled, compile_at
from fitgraph.likelihood.compiled.derivatives import EAGER
from fitgraph.likelihood.compiled.objective import Earlier, NumericalObjective, Objective
from fitgraph.likelihood.compiled.source import source_of
from fitgraph.likelihood.compiled.terms import AnyCompiled
from fitgraph.likelihood.misspellings import misspelt_constraints
from fitgraph.likelihood.traced import traced_value, traced_vector
from fitgraph.model.density.blinding import Blinding, blindings_in, offsets_in, refuse_offsets
from fitgraph.model.density.shape import Corner
from fitgraph.model.density.user_function import Formula, warn_of_order
from fitgraph.model.integration.adaptive import integrals_in, whole_parameters_in
from fitgraph.model.parameter_table import ParameterTable
from fitgraph.model.variables import Observable, Parameter, complete, number, variables_in
from fitgraph.tracing import derivatives, modes
from fitgraph.tracing.array import holds_traced

if TYPE_CHECKING:
    from fitgraph.likelihood.cumulative import Cumulatives
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest
    from fitgraph.model.pdf.envelope import Envelope

# What a copy of a loss makes afresh.
_DERIVED = frozenset(
    [
        "_node",
        "_make_node",
        "_expectation",
        "_local",
        "_at_start",
        "_formula",
        "_density",
        "_copies",
        "_positions",
        "_defaults",
        "_constraint_widths",
        "_positivity",
        "_cancellation_checks",
        "_scatters",
        "_probes",
        "_tables",
        "_logarithms",
        "_in_range",
        "_weights",
        "_parts",
        "_contents",
        "_places",
        "_constraints_by_key",
        "_unused_by_choice",
        "_uses",
        "_misspellings",
    ]
)


def is_eager() -> bool:
    return modes.current.graph is False


def parameter_list(parameters: Any, owner: str) -> list[Parameter]:
    listed = [parameters] if isinstance(parameters, Parameter) else parameters
    if not isinstance(listed, list | tuple) or not all(isinstance(parameter, Parameter) for parameter in listed):
        raise InputError(f"The parameters of {owner} must be a list of fg.Parameter, not {parameters!r}.")
    return list(listed)


class Auxiliary(NamedTuple):
    """What a constraint says of a parameter."""

    centre: float
    width: float

    def pull(self, value: float, error: float) -> tuple[float, float]:
        """A fitted value's shift from the centre, and its error, in standard deviations of the constraint."""
        return (value - self.centre) / self.width, error / self.width

    def one_sigma(self, around: float) -> tuple[float, float]:
        return around - self.width, around + self.width

    def __str__(self) -> str:
        return f"{self.centre:.6g} ± {self.width:.6g}"


class NamedConstraint(NamedTuple):
    """A constraint that came with a model. `law` has its kind, what was measured, and its widths."""

    name: str
    parameters: tuple[str, ...]
    law: tuple[Any, ...]


class Prediction(NamedTuple):
    """A vector of expected contents, the (channel, sample, slice) of each part, and each channel's data."""

    node: Node
    places: list[tuple[str, str, slice]]
    observed: dict[str, Floats]


class CountedBins(NamedTuple):
    """Expected Poisson counts, and what each adds to the deviance as a function of (count, expected)."""

    expected: Floats
    term: Callable[[Floats, Floats], Floats]


# The data of one toy, by the table that each array takes the place of.
Tables = dict[Node, Floats]
Draw = Callable[[Generator], Tables]


def all_of(draws: Sequence[Draw]) -> Draw:
    if len(draws) == 1:
        return draws[0]
    return lambda generator: {node: array for draw in draws for node, array in draw(generator).items()}


class Loss:
    r"""A function of named parameters, to be minimised by `fit`.

    Use it for a cost function of your own. It is also the base of every likelihood, χ² and constraint. Losses add
    with `+` or `sum`, and share their parameters by name.

    Parameters
    ----------
    function : callable
        Written with NumPy. It is called as `function(*parameters)`, and returns one number.
    parameters : list of Parameter
        The function's arguments, in its order.
    errordef : float, default 0.5
        How far the loss rises at one standard deviation: 0.5 for a negative log-likelihood, and 1 for a χ².
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Attributes
    ----------
    names : tuple of str
        The names of all parameters, in the order that vectors of values and derivatives have.

    Notes
    -----
    A fit's covariance is :math:`2 \cdot \mathrm{errordef} \cdot H^{-1}`, where :math:`H` is the Hessian at the
    minimum. In a sum of losses whose `errordef` differ, each is rescaled to 0.5.

    Examples
    --------
    >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
    >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
    >>> result = fg.fit(loss)
    >>> print(f"{result.values['b']:.2f} ± {result.errors['b']:.2f}")
    2.00 ± 0.50
    """

    # False where the size of the errors is estimated from the residuals.
    _has_scale = True
    # Such an estimate is 0 for exact data, so convergence is judged in units no smaller than this.
    _least_unit = 0.0
    # The parameters in which the slope jumps at 0. The derivative there is that on the positive side.
    _kinked_at_zero: frozenset[str] = frozenset()
    # Whether events have weights, so that the curvature alone does not give the errors.
    _is_weighted = False
    # False where the parameters only scale and interpolate fixed templates.
    _has_shapes = True
    # Whether it is a measurement of a nuisance parameter, and not of the data.
    _is_auxiliary = False
    _blindings: tuple[Blinding, ...] = ()
    _envelopes: tuple[Envelope, ...] = ()
    device = "cpu"
    # For iminuit, which fails on a Hessian wherever a start has negative curvature.
    has_hessian = False
    _formula: Formula | None = None
    _make_node: Callable[[], Node]

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[Parameter],
        errordef: float = 0.5,
        *,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        listed = parameter_list(parameters, "Loss")
        if not 0 < number(errordef, "errordef") < math.inf:
            raise InputError(f"errordef must be positive, not {errordef}: 0.5 for a log-likelihood, 1 for a χ².")
        warn_of_order(function, listed)
        self._function, self._listed, self.errordef = function, listed, errordef
        self._build()

    def _build(self) -> None:
        """Make the graph, for the present mode and from what the user's code reads now."""
        self._formula = Formula(self._function, self._listed, (), is_eager())
        self._define(self._formula.node, self._listed, self.errordef)

    def _is_current(self) -> bool:
        return self._formula is None or self._formula.is_current(is_eager())

    def _up_to_date(self) -> Self:
        """This loss, or if the mode or something that it reads has changed since, a copy that is up to date."""
        if self._is_current():
            return self
        copies = vars(self).setdefault("_copies", {})
        if (known := copies.get(is_eager())) is None or not known._is_current():
            known = copies[is_eager()] = copy.copy(self)
        return known  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()

    def _define(self, node: Node, parameters: Sequence[Parameter], errordef: float) -> None:
        leaves = [each for each in toposort([node]) if not each.args]
        if (observable := first_of(variables_in(Observable, leaves))) is not None:
            raise InputError(f"The loss depends on the observable '{observable.name}', and has no data for it.")
        self._node, self._blindings = node, blindings_in(node) if offsets_in(leaves) else ()
        self._declare(ParameterTable([*parameters, *whole_parameters_in(leaves)]))
        self.errordef = float(errordef)
        self._local = threading.local()

    def _declare(self, table: ParameterTable) -> None:
        self._table, self.names = table, table.names

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters in the order of `names`, with one `Parameter` for each element of an array."""
        return self._table.elements

    @parameters.setter
    def parameters(self, parameters: Sequence[Parameter]) -> None:
        self._declare(ParameterTable(parameters))

    def to(self, device: str) -> Self:
        """Return the same loss, computed on another device.

        Parameters
        ----------
        device : str
            "cpu", "cuda", or "cuda:1" and so on.

        Returns
        -------
        Loss
            A copy. This loss stays where it is.

        Examples
        --------
        >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
        >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
        >>> loss.to("cpu").device
        'cpu'
        """
        other = object.__new__(type(self))
        vars(other).update(vars(self), device=checked_device(device), _local=threading.local(), _copies={})
        return other

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.names)} parameters>"

    def __call__(self, *values: Any) -> float:
        """Return the value of the loss.

        The values may be traced, so a loss can be part of a compiled function.

        Parameters
        ----------
        *values : mapping, array_like or floats
            A mapping by name, or one vector or separate numbers in the order of `names`. A parameter that a mapping
            leaves out is at its start value. With no arguments, they all are.

        Returns
        -------
        float
            The loss at those values.

        Examples
        --------
        >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
        >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
        >>> print(loss({"a": 3, "b": 2}), loss([3, 2]), loss(3, 2))
        4.0 4.0 4.0
        """
        loss = self._up_to_date()
        if holds_traced(values):
            return traced_value(self, traced_vector(loss, values))  # type: ignore[no-any-return]
        return loss._own_objective().value(loss._vector(values))

    def grad(self, *values: Any) -> Floats:
        """Return the first derivatives of the loss.

        Parameters
        ----------
        *values : mapping, array_like or floats
            A mapping by name, or one vector or separate numbers in the order of `names`. A parameter that a mapping
            leaves out is at its start value. With no arguments, they all are.

        Returns
        -------
        ndarray
            The derivative in each parameter, in the order of `names`.

        Examples
        --------
        >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
        >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
        >>> loss.grad({"a": 3, "b": 3})
        array([4., 8.])
        """
        loss = self._up_to_date()
        if holds_traced(values):
            return derivatives.grad(lambda v: self(v))(traced_vector(loss, values))  # type: ignore[no-any-return]
        return loss._own_objective().gradient(loss._vector(values))[1]

    def hessian(self, *values: Any) -> Floats:
        """Return the second derivatives of the loss.

        Parameters
        ----------
        *values : mapping, array_like or floats
            A mapping by name, or one vector or separate numbers in the order of `names`. A parameter that a mapping
            leaves out is at its start value. With no arguments, they all are.

        Returns
        -------
        ndarray
            A square matrix, with rows and columns in the order of `names`.

        Examples
        --------
        >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
        >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
        >>> loss.hessian({"a": 1, "b": 2})
        array([[2., 0.],
               [0., 8.]])
        """
        loss = self._up_to_date()
        if holds_traced(values):
            return derivatives.hessian(lambda v: self(v))(traced_vector(loss, values))  # type: ignore[no-any-return]
        return loss._own_objective().hessian(loss._vector(values))[2]

    def source(self, language: str = "python", *, values: Mapping[Any, float] | None = None) -> str:
        """Return source code that computes the loss and its gradient.

        Parameters
        ----------
        language : {"python", "c", "llvm", "cuda"}, default "python"
            The language to write.
        values : dict, optional
            The parameter values, by name, that the grids of numerical integrals are made for. By default, the start.

        Returns
        -------
        str
            The code.

        Examples
        --------
        >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 0)
        >>> loss = fg.Loss(lambda a, b: (a - 1) ** 2 + 4 * (b - 2) ** 2, [a, b], errordef=1)
        >>> "def loss(" in loss.source()
        True
        """
        with modes.mode(graph=True):
            loss = self._up_to_date()
        refuse_offsets([loss._node], "The source of this loss")
        name = "nll" if "NLL" in type(loss).__name__ else "loss"
        return source_of(name, loss._node, loss.names, loss._vector((values or {},)), loss._events(), language)

    def _events(self) -> dict[Node, str]:
        """The columns of events in the graph, with their names."""
        return {}

    def __add__(self, other: Loss) -> Loss:
        from fitgraph.likelihood.sum import added

        return added(self, other) if isinstance(other, Loss) else NotImplemented

    def __radd__(self, other: int) -> Loss:
        """Lets the built-in `sum` add losses."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    @property
    def _parameters(self) -> dict[str, tuple[float, float]]:
        """Where iminuit looks for names and limits."""
        return {parameter.name: (parameter.lower, parameter.upper) for parameter in self.parameters}

    def _terms(self) -> Sequence[Loss]:
        return [self]

    def _unit(self, value: float, free: int) -> float:
        """How far the loss rises at one standard deviation, given its minimum over `free` parameters."""
        return self.errordef

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return None

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        """What makes a minimum at these values meaningless, although the loss is finite."""
        return []

    def _corners(self, values: Mapping[str, float]) -> list[Corner]:
        return []

    @property
    def _is_bare(self) -> bool:
        """Whether it is a plain function with no data, which toys and Asimov data leave as it is."""
        return type(self)._toys is Loss._toys

    @property
    def _has_bare_term(self) -> bool:
        parts = [*self._terms(), *(each for term in self._terms() for each in getattr(term, "constraints", ()))]
        return any(term._is_bare for part in parts for term in part._terms())

    def _require_model(self) -> None:
        """Refuse a loss that cannot say what data it expects."""
        if self._is_bare or not self._has_scale:
            raise InputError(
                "Tests and toys need a model of the data, which a bare Loss (or LeastSquares without errors) lacks. "
                "Use an NLL or a workspace; fg.scan and minos work on any loss."
            )

    def _asimov(self, values: Mapping[str, float]) -> Loss:
        """The loss on the data that are expected at these values."""
        return self

    def _toys(self, values: Mapping[str, float]) -> Draw:
        return lambda _: {}

    def _with_tables(self, tables: Tables) -> Loss:
        """The loss on a toy's data."""
        return self

    def _resampled(self) -> Draw:
        """Bootstrap toys, which scatter about the data and not about the model."""
        if self._is_bare:
            return lambda _: {}
        raise InputError(f"A {type(self).__name__} cannot be resampled, as the toys of a weighted fit are.")

    def _data_tables(self) -> dict[Hashable, Node]:
        """Without those of constraints. Another model of the same data has the same keys."""
        if self._is_bare or self._is_auxiliary:
            return {}
        raise InputError(f"A {type(self).__name__} cannot share its toys with another model.")

    def _cumulatives(self, values: Mapping[str, float]) -> list[Cumulatives]:
        """What sets its data beside the model's distribution function, near these values."""
        if self._is_bare or self._is_auxiliary:
            return []
        raise InputError(f"A {type(self).__name__} has no distribution function. Use the statistic 'saturated'.")

    def _unused(self, values: Mapping[str, float]) -> frozenset[str]:
        """The parameters that belong only to densities which the envelopes' indices do not choose."""
        return frozenset()

    def _penalising(self, counted: frozenset[tuple[str, int, str]]) -> Loss:
        """The loss without the envelopes' penalties that other terms have counted."""
        return self

    def _toys_share_graph(self) -> bool:
        """Whether a toy differs in nothing but the tables that are drawn."""
        return True

    def _may_be_negative(self, points: Mapping[str, Floats]) -> Any:
        """For many points at once, a mask outside which there are no `_problems` that depend on the point."""
        return False

    def _score_covariance(self, method: str) -> Node:
        """A node whose Hessian is the variance of the gradient, in the units of a likelihood's own Hessian."""
        return self._node

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        """Twice the log-likelihood ratio to the saturated model, and the number of measurements in it."""
        if self._is_bare:
            raise InputError("Goodness of fit needs a saturated model, which a bare Loss lacks. Leave that term out.")
        raise InputError(
            "Goodness of fit needs bins: an unbinned likelihood has no saturated model. For an NLL, give bins=, "
            "or statistic='ad' or 'ks'."
        )

    @property
    def _is_users_constraint(self) -> bool:
        """Whether it was made in Python to constrain parameters that other terms should have."""
        return False

    def _own_names(self) -> Sequence[str]:
        """Those of its parameters, without any that only its `constraints` have."""
        return self.names

    @functools.cached_property
    def _misspellings(self) -> tuple[str, ...]:
        return misspelt_constraints(self)

    def _named_constraints(self) -> list[NamedConstraint]:
        return []

    def _without(self, constraints: set[str]) -> Loss | None:
        """The loss without the named constraints, or None if that leaves nothing."""
        raise NotImplementedError

    def _user_code(self) -> list[tuple[Formula, Mapping[str, Floats]]]:
        """The user's functions in the loss, each with events to try it on."""
        return [(self._formula, {})] if self._formula else []

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        return []

    def _auxiliaries(self) -> dict[str, Auxiliary]:
        return {}

    def _predictions(self) -> list[Prediction]:
        return []

    # The parameter of interest of the workspace that it comes from.
    _poi: str | None = None
    # The name of the workspace's channel that it is, if that differs from the name that its density gives.
    _workspace_channel: str | None = None
    # The terms that a workspace's masks have left out of the fit. The first term keeps them for yields and plots.
    _masked: tuple[Loss, ...] = ()
    # Whether its plot is a stack of the samples in `_predictions`.
    _is_stacked = False
    # Whether a plot chooses the bins, as it does for unbinned events.
    _takes_bins = False
    # Whether it has a `_linearised_curve`.
    _has_curve = False

    @property
    def _title(self) -> str:
        return ""

    def _plot_axes(self) -> list[str]:
        """The observables that it has a `_panel` in. An axis that is no observable has an empty name."""
        return []

    def _panel(self, request: PanelRequest) -> Panel:
        raise NotImplementedError

    def _linearised_curve(self, points: Floats, axis: str | None, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        """The model at any points, and its Jacobian with a column for each of `values`."""
        raise NotImplementedError

    @functools.cached_property
    def _node(self) -> Node:
        return self._make_node()

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @functools.cached_property
    def _defaults(self) -> tuple[Any, ...]:
        """Arrays of the start values, the lower and upper bounds, and which parameters are fixed."""
        *numbers, fixed = self._table.settings()
        return *numbers, fixed != 0

    @functools.cached_property
    def _constraint_widths(self) -> Floats:
        """Infinite for a parameter with no constraint."""
        auxiliaries = self._auxiliaries()
        return np.array([auxiliaries[name].width if name in auxiliaries else math.inf for name in self.names])

    @functools.cached_property
    def _at_start(self) -> Any:
        return self._compiled_at(self._defaults[0])

    def _compiled_at(self, theta: Floats, level: int = 0, earlier: Earlier = None, *, scatter: str = "") -> AnyCompiled:
        """With grids adapted at `theta`. If `scatter` names a method, it is of `_score_covariance`."""
        return compile_at(self._score_covariance(scatter) if scatter else self._node, self.names, theta, level)

    def _scatter_at_start(self, method: str) -> AnyCompiled:
        """`_score_covariance`, on the grids of the start."""
        known = vars(self).setdefault("_scatters", {})
        if method not in known:
            node, grids = self._score_covariance(method), self._at_start.grids
            known[method] = Compiled(node, self.names, {each: grids[each] for each in integrals_in([node])})
        return known[method]  # type: ignore[no-any-return]

    @functools.cached_property
    def _misses_slopes(self) -> bool:
        return self._misses_slopes_at(self._defaults[0])

    def _misses_slopes_at(self, start: Floats) -> bool:
        """Whether it holds a search, such as a bisection, or a hidden step, whose effect its derivatives miss."""
        if not self._at_start.iterates and not any(each.may_miss_slopes for each in self._at_start.grids):
            return False
        device = EAGER if is_eager() else self.device
        objective = Objective(self._compiled_at, self.names, self._at_start, device=device)
        _, lower, upper, _ = self._defaults
        step = iterations.direction_from(start)
        step = np.minimum(step, (upper - lower) / 100) * np.where(upper - start > start - lower, 1, -1)

        def along(distance: float) -> Floats:
            value, gradient, hessian = objective.hessian(start + (2 + distance) * step)
            return np.array([value, gradient @ step, step @ hessian @ step])

        slopes = along(0.0)[1:]
        return not np.isfinite(slopes).all() or iterations.is_contradicted(slopes, lambda t: along(t)[:2])

    def _objective(self, start: Floats | None = None) -> Objective:
        misses = self._misses_slopes or (start is not None and self._misses_slopes_at(start))
        kind = Objective if modes.current.autograd and not misses else NumericalObjective
        return kind(self._compiled_at, self.names, self._at_start, device=EAGER if is_eager() else self.device)

    def _own_objective(self) -> Objective:
        key, known = f"{modes.current.graph} {modes.current.autograd}", vars(self._local)
        return known.get(key) or known.setdefault(key, self._objective())  # type: ignore[no-any-return]

    def _vector(self, values: tuple[Any, ...]) -> Floats:
        if not values or (len(values) == 1 and hasattr(values[0], "items")):
            return np.array(list(complete(self.parameters, values[0] if values else None).values()))
        try:
            vector = np.asarray(values[0] if len(values) == 1 and np.ndim(values[0]) else values, float)
        except (TypeError, ValueError):
            raise InputError(f"A loss takes numbers, or a mapping by name, not {values!r}.") from None
        if vector.shape != (len(self.names),):
            raise InputError(f"The loss takes {len(self.names)} values, in the order of its names, not {vector.size}.")
        return vector
