"""The convolution of two densities, by FFT on a grid and interpolation between its points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, added
from fitgraph.graph.structural import cumsum_along, element, gather
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Density
from fitgraph.model.density.shape import Shape
from fitgraph.model.integration.breakpoint_search import suspects
from fitgraph.model.integration.convolution import CellLayout, CellMoments, Convolved
from fitgraph.model.observable_leaves import along, column
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite
from fitgraph.model.pdf.pieces import horner
from fitgraph.model.ranges import Interval, require_finite
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array

# Row k: the coefficients, in rising powers of the place within a cell, of the cubic that is 1 at point k - 1.
_CUBICS = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True)).T


class Convolution(Composite):
    r"""One density smeared by another, such as a line shape by the detector's resolution.

    Both must be densities of one continuous observable, with no yields. For a resolution that differs by event, use
    `Decay` or `Voigtian`.

    Parameters
    ----------
    signal : Pdf
        The true distribution. Unless `x` is given, its formula goes on beyond its range, so nothing wraps round or is
        lost at the ends.
    kernel : Pdf
        The density of the shift, measured minus true. The shift runs over the range of the kernel's observable. If that
        is the observable of the signal or the result, it runs to half the width of the signal's range each way.
    x : Observable, optional
        The observable of the result, if it is not the signal's. The signal then ends with its own range.
    points : int, default 4096
        The least number of grid points, a power of two from 256 to 65,536. The grid grows where the result needs that.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \int \mathrm{signal}(x - u) \, \mathrm{kernel}(u) \, du

    It is computed on a grid by a fast Fourier transform, and interpolated with cubics. The ranges of the result and the
    kernel must be finite. RooFit calls it RooFFTConvPdf.

    Examples
    --------
    >>> mass, shift = fg.Observable("mass", 70, 110), fg.Observable("shift", -10, 10)
    >>> line = fg.pdf.RelativisticBreitWigner(mass, 91.19, 2.5)
    >>> fg.pdf.Convolution(line, fg.pdf.Gaussian(shift, 0, 1.5)).pdf([88, 91.19]).round(3)
    array([0.057, 0.158])
    """

    def __init__(
        self, signal: Pdf, kernel: Pdf, *, x: Observable | None = None, points: int = 4096, name: str = ""
    ) -> None:
        if not isinstance(signal, Pdf) or not isinstance(kernel, Pdf) or not isinstance(x, Observable | None):
            raise InputError("Convolution takes two densities, and as x= perhaps the Observable of the result.")
        if signal.extended or kernel.extended:
            raise InputError("Convolution takes densities with no yields. Give the yields to a Sum of convolutions.")
        if not isinstance(points, int) or points & (points - 1) or not 256 <= points <= 65536:
            raise InputError(f"points must be a power of two from 256 to 65,536, not {points!r}.")
        self.name, self.signal, self.kernel, self.x, self.points = name, signal, kernel, x, points
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return (self.signal.observable if self.x is None else self.x,)

    def _inner(self) -> Sequence[Pdf]:
        return [self.signal, self.kernel]

    def _composed(self, inner: Sequence[Density]) -> Density:
        if (density := first_of(density for density in inner if not density.is_line)) is not None:
            raise InputError(
                f"A convolution needs densities of one continuous observable alone, which '{density.label}' is not. "
                "For a resolution that differs by event, use Decay or Voigtian."
            )
        for pdf, goes_on in (self.signal, self._signal_goes_on), (self.kernel, self._kernel_is_centred):
            if goes_on and _has_convolution(pdf):
                raise InputError(
                    f"'{pdf.label}' holds a convolution, which is known only in its own range, and '{self.label}' "
                    "needs it beyond that. Give the inner one an Observable with a wider range, and the outer one x=."
                )
        (own,), (shift,), x = inner[0].observables, inner[1].observables, self.observable
        for each in x, shift:
            require_finite(each, f"The FFT of the convolution '{self.label}'")
        half = (own.high - own.low) / 2
        window = (-half, half) if self._kernel_is_centred else (shift.low, shift.high)
        # A little more than the result's range needs, for the interpolation at its ends.
        margin = 8 * (x.high - x.low + window[1] - window[0]) / self.points
        low, high = x.low - window[1] - margin, x.high - window[0] + margin
        if not self._signal_goes_on:
            low, high = max(low, own.low), min(high, own.high)
        if not low < high:
            raise InputError(f"The convolution '{self.label}' is 0 throughout the range of {x!r}.")
        signal, kernel = self._moments(inner[0], (low, high)), self._kernel_moments(inner[1], window)
        is_built_in = all(shape.trusted for density in inner for shape in density.shapes())
        has_hidden_corners = not is_built_in and bool(suspects(signal.formula) or suspects(kernel.formula))
        flags = has_hidden_corners, self._kernel_is_centred
        cubic = _Interpolation(Convolved(signal, kernel, (x.low, x.high), self.points, self.label, *flags))
        return Density.of(Shape(self.label, (x,), cubic.at(column(x)), {}, cubic.integral, trusted=True))

    @property
    def _signal_goes_on(self) -> bool:
        return self.observable.node is self.signal.observable.node

    @property
    def _kernel_is_centred(self) -> bool:
        return self.kernel.observable.node in (self.signal.observable.node, self.observable.node)

    def _moments(self, density: Density, interval: Interval) -> CellMoments:
        """A lone shape needs no norm, which may be 0 on its own range."""
        (_, factor), *others = density.parts
        formula = log_sum_exp.density(density.components()) if others else factor.shapes()[0].heights
        (x,) = density.observables
        return CellMoments(along(formula, x), *interval, self.label, (x.low, x.high))

    def _kernel_moments(self, kernel: Density, window: Interval) -> CellMoments:
        """Its fractions refer to the window, where that is not the range of its observable."""
        (x,) = kernel.observables
        if len(kernel.parts) == 1 or window == (x.low, x.high):
            return self._moments(kernel, window)
        parts = [(share, self._moments(Density.of(factor), window)) for share, factor in kernel.parts]
        formula = added(each.formula * (share / each.leaf()) for share, each in parts)
        return CellMoments(formula, *window, self.label, (x.low, x.high))


def _has_convolution(pdf: Pdf) -> bool:
    if isinstance(pdf, Convolution) or (pdf._is_built_in() and getattr(pdf, "smear", None) is not None):
        return True
    return isinstance(pdf, Composite) and any(map(_has_convolution, pdf._inner()))


class _Interpolation:
    """A cubic through the four edges around each cell."""

    def __init__(self, convolved: Convolved) -> None:
        self._heights, layout = convolved.leaf(), CellLayout(convolved).leaf()
        self._step, self._start, self._cells = (element(layout, i) for i in range(3))

    def _place(self, x: Node) -> tuple[Node, Node]:
        position = x * (1 / self._step) - self._start
        cell = ops.stop_gradient(ops.floor(position))
        cell = ops.where(cell > 1, ops.minimum(cell, self._cells - 2), 1)
        return cast(cell, "int64"), position - cell

    def _blended(self, cell: Node, t: Node, rows: Any) -> Node:
        """The four heights around a cell, each times the polynomial in its row."""
        terms: list[Node] = [
            gather(self._heights, cell + (k - 1)) * horner(t, row) for k, row in enumerate(rows.tolist())
        ]
        return added(terms)

    def at(self, x: Node) -> Node:
        # Beside a kink, where the result falls to 0, the cubic dips below that.
        return ops.absolute(self._blended(*self._place(x), _CUBICS))

    def integral(self, low: Array, high: Array) -> Array:
        return Array((self._up_to(high.node) - self._up_to(low.node)) * self._step)

    def _up_to(self, x: Node) -> Node:
        """In cells, and up to a constant."""
        (cell, t), rows = self._place(x), _CUBICS / np.arange(1, 5)
        sums = cumsum_along(self._heights) - self._heights
        whole: Node = added(gather(sums, cell + (k - 1)) * weight for k, weight in enumerate(rows.sum(axis=1).tolist()))
        return whole + t * self._blended(cell, t, rows)
