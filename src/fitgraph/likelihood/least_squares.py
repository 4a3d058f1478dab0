"""Curve fitting by least squares."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Dim, Length, UnknownLengthError
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.loss import is_eager, parameter_list
from fitgraph.likelihood.observations import Observation, ObservedLoss, summed
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.density.user_function import Formula, warn_of_order
from fitgraph.model.variables import Parameter, describe
from fitgraph.tracing.array import Array

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest


class LeastSquares(ObservedLoss):
    """Σ ((y - function(x, *parameters)) / errors)². With `errors=None` the scale comes from the residuals.

    `x` is one array, or a tuple of arrays (or the rows of a matrix) for several variables.
    """

    _has_curve = True

    def __init__(
        self,
        function: Callable[..., Any],
        x: Any,
        y: Any,
        errors: Any,
        parameters: Sequence[Parameter],
        *,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        listed = parameter_list(parameters, "LeastSquares")
        warn_of_order(function, listed, skipped=1)
        self.function, y = function, finite_floats(y, "y")
        self._count = len(y)
        if not len(y):
            raise InputError("The sample is empty: y has no values.")
        several = (isinstance(x, tuple | list) and bool(x) and np.ndim(x[0]) > 0) or np.ndim(x) == 2
        self.x = tuple(self._like_y(row, "Each row of x") for row in x) if several else self._like_y(x, "x")
        self._has_scale = errors is not None
        self.errors = None if errors is None else self._checked_errors(errors)
        self._listed, self._observations = listed, (Observation(table(y), constant(0.0)),)
        self._build()
        if errors is None:
            self._least_unit = 1e-20 * float(np.mean(self.y**2)) or 1e-300

    def _build(self) -> None:
        try:
            self._observations = (self._trace(Dim(object())),)
        except UnknownLengthError:
            self._observations = (self._trace(self._count),)
        self._define(summed(self._observations[0].deviance()), self._listed, 1.0)

    @property
    def y(self) -> Floats:
        return self._observations[0].array

    def _like_y(self, values: Any, subject: str) -> Floats:
        array = finite_floats(values, subject)
        if len(array) != self._count:
            raise InputError(f"{subject} has {len(array)} values, and y has {self._count}.")
        return array

    def _checked_errors(self, errors: Any) -> Floats:
        array = self._like_y(errors if np.ndim(errors) else np.full(self._count, errors), "errors")
        if (array <= 0).any():
            row = int(np.argmax(array <= 0))
            raise InputError(f"Errors must be positive, and the one at row {row} (counting from 0) is {array[row]:g}.")
        return array

    def _trace(self, length: Length) -> Observation:
        def column(values: Floats) -> Array:
            return Array(table(values, (length,)))

        x = tuple(map(column, self.x)) if isinstance(self.x, tuple) else column(self.x)
        self._formula = Formula(self.function, [x, *self._listed], (length,), is_eager())
        sigmas = constant(1.0) if self.errors is None else column(self.errors).node
        return Observation(column(self.y).node, self._formula.node, sigmas)

    def _unit(self, value: float, free: int) -> float:
        if self._has_scale:
            return 1.0
        if self._count <= free:
            raise InputError(f"With errors=None, {free} free parameters need more than {self._count} points.")
        return value / (self._count - free)

    def _predicted(self, values: Mapping[str, float]) -> Floats:
        return self._expected(values)[0]

    def _curve_at(self, points: Floats) -> Node:
        x = table(points, (Dim(object()),))
        curve = Formula(self.function, [Array(x), *self._listed], x.shape, is_eager()).node
        # The points come along because they tell the length, even of a flat curve.
        return curve + 0 * x

    def _linearised_curve(self, points: Floats, axis: str | None, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        if isinstance(self.x, tuple):
            raise InputError("A band needs a function of one variable. For several, use propagate.")
        return linearised_at(self._curve_at(points), values)

    def _plot_axes(self) -> list[str]:
        return [""]

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.curve_panel import curve_panel

        return curve_panel(self, request)

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        curve = self._predicted(values)
        if (row := first_of(np.flatnonzero(~np.isfinite(curve)))) is not None:
            return f"The function is {curve[row]} at row {row} (counting from 0){describe(values)}."
        return None
