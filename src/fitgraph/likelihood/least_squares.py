"""Curve fitting by least squares."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.autodiff.derive import jvp
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Dim, Length, UnknownLengthError
from fitgraph.graph.structural import broadcast_to, concatenate
from fitgraph.likelihood.cumulative import Cumulatives
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.loss import Draw, Loss, Tables, is_eager, parameter_list
from fitgraph.likelihood.measured_points import MeasuredPoints
from fitgraph.likelihood.observations import ObservedLoss, summed
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.data.covariance import cholesky_of
from fitgraph.model.density.user_function import Formula, warn_of_order
from fitgraph.model.variables import Parameter, describe, unknown_name
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import call

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest

_PARTS = {"real": np.real, "imag": np.imag}


class LeastSquares(ObservedLoss):
    r"""The χ² between a curve and measured points.

    Parameters
    ----------
    function : callable
        The curve, written with NumPy, and called as `function(x, *parameters)`. It may be complex if `y` is.
    x : array_like
        One array, or a tuple of arrays (or the rows of a matrix) for several variables.
    y : array_like
        The measured values, real or complex.
    errors : float, array_like or None
        The errors of `y`. Real ones apply to both parts of a complex `y`, and complex ones give each part its own.
        With None and no `covariance`, one common error is estimated from the residuals.
    parameters : list of Parameter
        What `function` takes after `x`, in that order.
    x_errors : float or array_like, optional
        The errors of `x`, with an entry for each variable if there are several.
    covariance : array_like, optional
        The covariance of `y`, to which any `errors` are added in quadrature. For a complex `y` it applies to each
        part, or is twice as large and has all real parts first.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Notes
    -----
    .. math:: \chi^2 = \sum_i \frac{(y_i - f(x_i))^2}{\sigma_i^2}

    With `x_errors`, :math:`\sigma_i^2` is the effective variance :math:`\sigma_{y,i}^2 + (f'(x_i)\,\sigma_{x,i})^2`.
    With a covariance :math:`V`, the loss is :math:`r^T V^{-1} r` for the vector of residuals :math:`r`.

    Examples
    --------
    >>> a, b = fg.Parameter("a", 0), fg.Parameter("b", 1)
    >>> loss = fg.LeastSquares(lambda x, a, b: a + b * x, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], 0.2, [a, b])
    >>> result = fg.fit(loss)
    >>> print(f"{result.values['b']:.2f} ± {result.errors['b']:.2f}")
    1.94 ± 0.09
    """

    _has_curve = True
    _observations: tuple[MeasuredPoints]

    def __init__(
        self,
        function: Callable[..., Any],
        x: Any,
        y: Any,
        errors: Any,
        parameters: Sequence[Parameter],
        *,
        x_errors: Any = None,
        covariance: Any = None,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        listed = parameter_list(parameters, "LeastSquares")
        warn_of_order(function, listed, skipped=1)
        self.function, self._is_complex = function, np.iscomplexobj(y)
        parts = [finite_floats(each, "y") for each in ([np.real(y), np.imag(y)] if self._is_complex else [y])]
        self._count, y = len(parts[0]), np.concatenate(parts) if self._is_complex else parts[0]
        if not len(y):
            raise InputError("The sample is empty: y has no values.")
        several = (isinstance(x, tuple | list) and bool(x) and np.ndim(x[0]) > 0) or np.ndim(x) == 2
        self.x = tuple(self._like_y(row, "Each row of x") for row in x) if several else self._like_y(x, "x")
        self._has_scale = errors is not None or covariance is not None
        self._x_errors = self._checked_x_errors(x_errors)
        may_be_zero = covariance is not None or (bool(self._x_errors) and not self._is_complex)
        self.errors = None if errors is None else self._y_errors(errors, may_be_zero)
        self._root = None if covariance is None else self._covariance_root(covariance)
        if self._root is not None:
            self.errors = np.linalg.norm(self._root, axis=1)
        self._listed, self._observations = listed, (MeasuredPoints(table(y), constant(0.0)),)
        self._build()
        if not self._has_scale:
            self._least_unit = 1e-20 * float(np.mean(self.y**2)) or 1e-300

    def _build(self) -> None:
        try:
            # In eager mode a trace that needs the length would fail unseen, and leave the derivatives to differences.
            is_known = self._is_complex or self._root is not None or is_eager()
            self._trace(self._count if is_known else Dim(object()))
        except UnknownLengthError:
            self._trace(self._count)
        self._define(summed(self._observations[0].deviance()), self._listed, 1.0)

    @property
    def y(self) -> Floats:
        """If they are complex, all real parts and then all imaginary ones. So are `errors`."""
        return self._observations[0].array

    @property
    def _variables(self) -> tuple[Floats, ...]:
        return self.x if isinstance(self.x, tuple) else (self.x,)

    def _like_y(self, values: Any, subject: str) -> Floats:
        array = finite_floats(values, subject)
        if len(array) != self._count:
            raise InputError(f"{subject} has {len(array)} values, and y has {self._count}.")
        return array

    def _checked_errors(self, errors: Any, subject: str, may_be_zero: bool, name: str = "Errors") -> Floats:
        array = self._like_y(errors if np.ndim(errors) else np.full(self._count, errors), subject)
        if (row := first_of(np.flatnonzero(array < 0 if may_be_zero else array <= 0))) is not None:
            rule = "must not be negative" if may_be_zero else "must be positive"
            raise InputError(f"{name} {rule}, and the one at row {row} (counting from 0) is {array[row]:g}.")
        return array

    def _y_errors(self, errors: Any, may_be_zero: bool) -> Floats:
        if not (self._is_complex and np.iscomplexobj(errors)):
            return np.tile(self._checked_errors(errors, "errors", may_be_zero), 1 + self._is_complex)
        names = "Real parts of errors", "Imaginary parts of errors"
        pairs = zip(_PARTS.values(), names, strict=True)
        return np.concatenate([self._checked_errors(part(errors), "errors", may_be_zero, name) for part, name in pairs])

    def _checked_x_errors(self, given: Any) -> dict[int, Floats]:
        """By the number of each variable that has any."""
        if given is None:
            return {}
        if not self._has_scale:
            raise InputError("x_errors need errors or a covariance of y to be weighed against. If y is exact, give 0.")
        count, rows = len(self._variables), given if isinstance(self.x, tuple) else [given]
        if not hasattr(rows, "__len__") or len(rows) != count:
            raise InputError(f"x has {count} variables, so x_errors needs an entry for each. Give 0 for an exact one.")
        found = (self._checked_errors(0 if row is None else row, "x_errors", True, "x_errors") for row in rows)
        return {number: errors for number, errors in enumerate(found) if errors.any()}

    def _covariance_root(self, covariance: Any) -> Floats:
        """With the errors added, so a covariance that is singular by itself will do beside those."""
        what, count = "The covariance of y", self._count
        try:
            matrix = np.asarray(covariance).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(f"{what} must be a matrix of real numbers, not {covariance!r:.60}.") from None
        names = [f"y[{row}]" for row in range(count)]
        if self._is_complex:
            names = [f"{name}.{part}" for part in _PARTS for name in names]
            matrix = block_diag(matrix, matrix) if matrix.shape == (count, count) else matrix
        if self.errors is None or matrix.shape != (len(names), len(names)):
            return cholesky_of(matrix, names, what)
        root = cholesky_of(matrix + np.diag(self.errors**2), names, what)
        # The margin lets through a singular matrix whose entries were rounded.
        if (spectrum := np.linalg.eigvalsh(matrix))[0] < -1e-2 * spectrum[-1]:
            raise InputError(f"{what} is not positive definite: it has the eigenvalue {spectrum[0]:.3g}.")
        return root

    def _functions(self) -> dict[str, Callable[..., Any]]:
        """The real ones that it is made of, by their axis in a plot."""
        if not self._is_complex:
            return {"": self.function}
        return {name: _part_of(self.function, part) for name, part in _PARTS.items()}

    def _trace(self, length: Length) -> None:
        self._columns = [table(each, (length,)) for each in self._variables]
        x = tuple(map(Array, self._columns)) if isinstance(self.x, tuple) else Array(self._columns[0])
        self._parts = [Formula(each, [x, *self._listed], (length,), is_eager()) for each in self._functions().values()]
        self._formula = self._parts[0]
        expected = _joined([each.node for each in self._parts])
        shifts = tuple(self._moved_by(number, errors) for number, errors in self._x_errors.items())
        sigmas = constant(1.0) if self.errors is None else table(self.errors, expected.shape)
        data = table(self.y, expected.shape)
        self._observations = (MeasuredPoints(data, expected, sigmas, self._root, shifts, self._is_complex),)

    def _moved_by(self, variable: int, steps: Floats) -> Node:
        """The first-order change of the function when each point takes its step in that variable."""
        x = self._columns[variable]
        changes = jvp([each.node for each in self._parts], {x: table(steps, x.shape)})
        return _joined([broadcast_to(each, x.shape) for each in changes])

    def _user_code(self) -> list[tuple[Formula, Mapping[str, Floats]]]:
        return [(each, {}) for each in self._parts]

    def _unit(self, value: float, free: int) -> float:
        if self._has_scale:
            return 1.0
        if len(self.y) <= free:
            raise InputError(f"With errors=None, {free} free parameters need more than {self._count} points.")
        return value / (len(self.y) - free)

    def _resampled(self) -> Draw:
        return Loss._resampled(self)

    def _data_tables(self) -> dict[Hashable, Node]:
        measured = {("x", number): self._columns[number] for number in self._x_errors}
        return {("y", *(each.tobytes() for each in self._variables)): self._observations[0].data, **measured}  # type: ignore[dict-item]

    def _cumulatives(self, values: Mapping[str, float]) -> list[Cumulatives]:
        return Loss._cumulatives(self, values)

    def _toys(self, values: Mapping[str, float]) -> Draw:
        """The measured x are taken as the true ones, and a toy measures them again."""
        (mean,), data = self._checked_expectation(values, "toys"), self._observations[0].data
        root, errors = self._root, 1.0 if self.errors is None else self.errors
        measured = [(self._columns[number], self._variables[number], own) for number, own in self._x_errors.items()]

        def draw(generator: Generator) -> Tables:
            noise = generator.standard_normal(len(mean))
            tables = {data: mean + (errors * noise if root is None else root @ noise)}
            return tables | {node: x + own * generator.standard_normal(len(x)) for node, x, own in measured}

        return draw

    def _with_tables(self, tables: Tables) -> Self:
        if not self._x_errors:
            return super()._with_tables(tables)
        rows = tuple(tables.get(node, x) for node, x in zip(self._columns, self._variables, strict=True))
        points = MeasuredPoints(table(tables[self._observations[0].data]), constant(0.0))
        other = object.__new__(type(self))
        changed = {"x": rows if isinstance(self.x, tuple) else rows[0], "_observations": (points,)}
        other.__setstate__(self.__getstate__() | changed)
        old, new = ([each._observations[0].data, *each._columns] for each in (self, other))
        other._at_start = self._at_start.with_tables(dict(zip(old, new, strict=True)))
        return other

    def _predicted(self, values: Mapping[str, float]) -> Floats:
        return self._expected(values)[0]

    def _curve_at(self, points: Floats, axis: str) -> Node:
        x = table(points, (Dim(object()),))
        curve = Formula(self._functions()[axis], [Array(x), *self._listed], x.shape, is_eager()).node
        # The points come along because they tell the length, even of a flat curve.
        return curve + 0 * x

    def _linearised_curve(self, points: Floats, axis: str | None, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        if isinstance(self.x, tuple):
            raise InputError("A band needs a function of one variable. For several, use propagate.")
        if self._is_complex and axis is None:
            curves, slopes = zip(*(self._linearised_curve(points, part, values) for part in _PARTS), strict=True)
            return np.array(curves), np.concatenate(slopes)
        if self._is_complex and axis not in _PARTS:
            raise unknown_name(axis, _PARTS, "part")
        return linearised_at(self._curve_at(points, axis if axis and self._is_complex else ""), values)

    def _plot_axes(self) -> list[str]:
        return list(self._functions())

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.curve_panel import curve_panel

        return curve_panel(self, request)

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        """The effective variance needs each value of the function to depend on its own x alone."""
        for number, errors in self._x_errors.items():
            factors = np.random.default_rng(0).uniform(1, 2, self._count)
            even, uneven = self._evaluated([self._moved_by(number, errors * each) for each in (1, factors)], values)
            if abs(uneven - even * np.resize(factors, len(even))).max() > 1e-5 * abs(uneven).max():
                return ["The function combines different values of x. With x_errors it must treat each by itself."]
        return []

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        curve, (variances,) = self._predicted(values), self._evaluated([self._observations[0].variances()], values)
        is_usable = (variances > 0) & (variances < np.inf)
        for what, numbers, wrong in (
            ("function", curve, ~np.isfinite(curve)),
            ("effective variance", variances, ~is_usable),
        ):
            if (row := first_of(np.flatnonzero(wrong))) is not None:
                return f"The {what} is {numbers[row]} at row {row % self._count} (counting from 0){describe(values)}."
        return None


def _joined(parts: Sequence[Node]) -> Node:
    return concatenate(parts) if len(parts) > 1 else parts[0]


def _part_of(function: Callable[..., Any], part: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def real_function(*arguments: Any) -> Any:
        value = call(function, *arguments)
        return None if value is None else part(value)

    return real_function
