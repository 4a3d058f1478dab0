"""A loss as the minimiser sees it: compiled functions of one vector."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.autodiff import numerical
from fitgraph.codegen.runtime.batch import Batch
from fitgraph.graph.node import Node
from fitgraph.likelihood.compiled.bound import MAX_BATCH_BYTES, named
from fitgraph.likelihood.compiled.terms import AnyCompiled, CompiledSum
from fitgraph.model.density.samples import SampleSum
from fitgraph.model.integration.adaptive import Adapted, Quadrature

# What was compiled before, and the errors that its quadratures have now.
Earlier = tuple[AnyCompiled, Sequence[Any]] | None
# With grids adapted at a point, for a level of refinement.
Compile = Callable[[Floats, int, Earlier], AnyCompiled]


class Objective:
    """One caller's view of a loss. It adapts the grids again whenever a quadrature reports too large an error."""

    def __init__(self, compile_at: Compile, names: Sequence[str], compiled: AnyCompiled, *, device: str) -> None:
        self._compile_at, self._names, self._device = compile_at, names, device
        self._use(compiled)
        self.evaluations = self.level = 0
        self._shared: dict[str, Any] = {}

    def _use(self, compiled: AnyCompiled) -> None:
        self._compiled = compiled.on(self._device)

    def approximated(self) -> list[str]:
        return self._compiled.approximated()

    def of(self, compile_at: Compile, at_start: AnyCompiled, theta: Floats) -> Objective:
        """For another function of the same parameters, always with exact derivatives."""
        return Objective(compile_at, self._names, at_start, device=self._device).at_level(self.level, theta)

    @property
    def grids(self) -> Mapping[Quadrature, Adapted]:
        return self._compiled.grids

    def doubtful_grids(self, theta: Floats) -> list[Quadrature]:
        """Those that the next level of refinement does not confirm at `theta`."""
        values = named(self._names, theta) if self.grids else {}
        return [each for each, grid in self.grids.items() if not each.agrees(grid, values, self.level + 1)]

    def refined(self, theta: Floats) -> Objective:
        other = copy.copy(self)
        other.level += 1
        other.adapt(theta)
        return other

    def at_level(self, level: int, theta: Floats) -> Objective:
        """With grids as fine as those of an earlier fit."""
        if level != self.level:
            self.level = level
            self.adapt(theta)
        return self

    def sample_sums(self) -> list[Node]:
        return [each for each in self._compiled.tables if isinstance(each.attr, SampleSum)]

    def with_tables_at(self, replacements: Mapping[Node, Node], theta: Floats) -> tuple[float, Floats]:
        """The value and gradient on other values of some tables, and on the present grids."""
        slopes, _, value, *_ = self._compiled.with_tables(replacements).hessian(theta)
        return float(value), slopes.copy()

    def adopt(self, other: Objective) -> None:
        """Go on with its grids."""
        self._compiled, self.level = other._compiled, other.level

    def adapt(self, theta: Floats) -> None:
        self._use(self._compile_at(theta, self.level, None))

    def value(self, theta: Floats) -> float:
        return float(self._run("value", theta, 1)[0])

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        slopes, value, *_ = self._run("gradient", theta, 2)
        return float(value), slopes.copy()

    def hessian(self, theta: Floats) -> tuple[float, Floats, Floats]:
        slopes, curvature, value, *_ = self._run("hessian", theta, 3)
        return float(value), slopes.copy(), curvature.copy()

    @property
    def is_exact(self) -> bool:
        """Whether the derivatives are those of the whole loss, to rounding."""
        return type(self) is Objective and not self.approximated()

    @property
    def is_native(self) -> bool:
        """Whether the gradient is machine code on this processor alone, with no grids to adapt."""
        if type(self) is not Objective or self.grids:
            return False
        parts = (
            [term.compiled for term in self._compiled.terms]
            if isinstance(self._compiled, CompiledSum)
            else [self._compiled]
        )
        return all(each.kernel("gradient") for each in parts)

    def at_many_points(self, count: int) -> Batch | None:
        """The gradient, Hessian and value for each of that many rows, if they are one native call."""
        if type(self) is not Objective or self.grids or isinstance(self._compiled, CompiledSum):
            return None
        bound = self._compiled.kernel("hessian")
        return Batch(bound, {}, count) if bound and bound.working_bytes() <= MAX_BATCH_BYTES else None

    def hessian_times(self, theta: Floats, direction: Floats) -> Floats:
        return self._compiled.hessian_times(theta, direction)

    @property
    def has_cheap_gradient(self) -> bool:
        return type(self) is Objective and self._compiled.skips_hessian is not None

    def without_hessian(self, theta: Floats) -> tuple[float, Floats]:
        """As `gradient`, where that is cheap, with nothing more to compile. The next call overwrites the array."""
        assert self._compiled.skips_hessian
        self.evaluations += 1
        slopes, _, value = self._compiled.skips_hessian(theta, skip_hessian=True)
        return float(value), slopes

    def subsampled(self) -> Objective | None:
        """An estimate from a share of the events, if there are many."""
        return _Subsampled(self) if type(self) is Objective and self._compiled.subsampled else None

    def gauss_newton(self) -> Objective | None:
        """With a rough Hessian, if the exact one costs many gradients."""
        return None if self._compiled.gauss_newton is self._compiled else _GaussNewton(self)

    def curvature(self, theta: Floats) -> tuple[float, Floats, Any]:
        """As `hessian`, but that of a large model is left to be worked out as far as it is needed."""
        if type(self) is not Objective:
            return self.hessian(theta)
        slopes, curvature, value, *_ = self._run("curvature", theta, 3, self._shared)
        return float(value), slopes.copy(), curvature

    def _run(self, program: str, theta: Floats, results: int, *more: Any) -> list[Any]:
        self.evaluations += 1
        outputs: list[Any] = getattr(self._compiled, program)(theta, *more)
        if all(error <= 1 for error in outputs[results:]):
            return outputs
        self._use(self._compile_at(theta, self.level, (self._compiled, outputs[results:])))
        return getattr(self._compiled, program)(theta, *more)  # type: ignore[no-any-return]


class _Subsampled(Objective):
    """It keeps its grids for longer, since a start needs few digits."""

    def __init__(self, whole: Objective) -> None:
        vars(self).update(vars(whole))

    def _run(self, program: str, theta: Floats, results: int, *more: Any) -> list[Any]:
        outputs = self._estimated(program, theta)
        if all(error <= 1e5 for error in outputs[results:]):
            return outputs
        self.adapt(theta)
        return self._estimated(program, theta)

    def _estimated(self, program: str, theta: Floats) -> list[Any]:
        if not self._compiled.subsampled:
            return getattr(self._compiled, program)(theta)  # type: ignore[no-any-return]
        *parts, scale = self._compiled.subsampled
        some, none = (getattr(part, program)(theta) for part in parts)
        return [rest + scale * (both - rest) for both, rest in zip(some, none, strict=True)]


class _GaussNewton(Objective):
    def __init__(self, whole: Objective) -> None:
        vars(self).update(vars(whole), _compiled=whole._compiled.gauss_newton)

    def _use(self, compiled: AnyCompiled) -> None:
        self._compiled = compiled.on(self._device).gauss_newton


class NumericalObjective(Objective):
    """With every derivative by finite differences."""

    def approximated(self) -> list[str]:
        return ["the whole loss"]

    def gauss_newton(self) -> Objective:
        return _WithoutCurvature(self)

    def gradient(self, theta: Floats) -> tuple[float, Floats]:
        return self.value(theta), numerical.jacobian(self.value, theta)

    def hessian(self, theta: Floats) -> tuple[float, Floats, Floats]:
        matrix = np.zeros((len(theta), len(theta)))
        for i in range(len(theta)):

            def slopes_from(x: float, i: int = i) -> Floats:
                there = np.where(np.arange(len(theta)) == i, x, theta)
                return numerical.jacobian(lambda rest: self.value(np.concatenate([there[:i], rest])), there[i:])

            matrix[i, i:] = matrix[i:, i] = numerical.slope(slopes_from, theta[i], order=2)
        return *self.gradient(theta), matrix


class _WithoutCurvature(NumericalObjective):
    def __init__(self, whole: Objective) -> None:
        vars(self).update(vars(whole))

    def hessian(self, theta: Floats) -> tuple[float, Floats, Floats]:
        return *self.gradient(theta), np.zeros((len(theta), len(theta)))
