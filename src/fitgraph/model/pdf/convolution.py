"""The convolution of two densities, by FFT on a grid and interpolation between its points."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.fourier import circular_convolution
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import substitute, without_models
from fitgraph.graph.structural import gather, running_sum, sum_along
from fitgraph.model import mixture
from fitgraph.model.density import Density
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite
from fitgraph.model.pdf.pieces import horner
from fitgraph.model.points import POINTS, along, column
from fitgraph.model.quadrature import with_values
from fitgraph.model.regions import Interval
from fitgraph.model.shape import Shape, added
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array

# The share of the probability by which a grid twice as fine may differ.
_TOLERANCE = 1e-3
# Row k: the coefficients, in rising powers of the place within a cell, of the cubic that is 1 at point k - 1.
_CUBICS = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True)).T


class Convolution(Composite):
    """`signal` smeared by `kernel`, the density of the shift, over whose observable's range the shift runs.

    A kernel of the signal's own observable shifts by up to half of its range each way. The signal's formula goes on
    beyond its range, unless `x` gives the result a range of its own. `points` is the length of the transform.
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
        for density in (density for density in inner if not density.is_line):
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
        grid, x = self._grid(inner, self.points), self.observable
        check = functools.partial(self._too_coarse, inner, grid)
        return Density.of(Shape(self.label, (x,), grid.at(column(x)), {}, grid.integral, trusted=True, check=check))

    @property
    def _signal_goes_on(self) -> bool:
        return self.observable.node is self.signal.observable.node

    @property
    def _kernel_is_centred(self) -> bool:
        return self.kernel.observable.node in (self.signal.observable.node, self.observable.node)

    def _grid(self, inner: Sequence[Density], points: int) -> _Grid:
        (own,), (shift,) = inner[0].observables, inner[1].observables
        half = (own.high - own.low) / 2
        window = (-half, half) if self._kernel_is_centred else (shift.low, shift.high)
        support = (-math.inf, math.inf) if self._signal_goes_on else (own.low, own.high)
        return _Grid(inner[0], support, inner[1], window, self.observable, points)

    @functools.cached_property
    def _finer(self) -> dict[_Grid, _Grid]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_finer"}

    def _too_coarse(self, inner: Sequence[Density], grid: _Grid, values: Mapping[str, float]) -> str | None:
        finer = self._finer.get(grid) or self._finer.setdefault(grid, self._grid(inner, 2 * self.points))
        points = table(np.linspace(self.observable.low, self.observable.high, 2 * self.points + 1))
        coarse, fine = evaluate(without_models(with_values([grid.at(points), finer.at(points)], values)), {})
        with np.errstate(all="ignore"):
            if (difference := abs(coarse / coarse.sum() - fine / fine.sum()).sum()) <= _TOLERANCE:
                return None
        return (
            f"The convolution '{self.label}' changes by {difference:.1g} on a finer grid. "
            "Raise its points=, or narrow the range of the kernel's observable."
        )


def _has_convolution(pdf: Pdf) -> bool:
    return isinstance(pdf, Convolution) or (isinstance(pdf, Composite) and any(map(_has_convolution, pdf._inner())))


class _Grid:
    """The densities are taken at the middles of cells, which puts their convolution at the edges.

    The cells have a round width and start at 0, so that a step at a round number falls on an edge.
    """

    def __init__(
        self, signal: Density, support: Interval, kernel: Density, window: Interval, x: Observable, points: int
    ) -> None:
        least = (x.high - x.low + window[1] - window[0]) / (points - 12)
        decade = 10.0 ** math.floor(math.log10(least))
        self._step = step = decade * next(each for each in (1, 1.25, 2, 2.5, 4, 5, 10) if each * decade >= least)
        first, self._start = math.floor(window[0] / step), math.floor(x.low / step) - 2
        shifts = math.ceil(window[1] / step) - first
        self._cells = math.ceil(x.high / step) + 2 - self._start
        sampled = self._sampled(
            signal,
            self._start - first - shifts,
            points,
            support,
            (x.low - window[1] - 3 * step, x.high - window[0] + 3 * step),
        )
        smearing = self._kernel(kernel, first, points, window)
        whole = circular_convolution(sampled, smearing)
        heights = gather(whole, table(np.minimum(np.arange(points) + shifts - 1, points - 1)))
        # The transform leaves rounding noise of either sign where the result should be 0.
        self._heights = heights + (1e-13 / points) * _total(sampled) * _total(smearing)
        self._areas = running_sum(
            added(self._shifted(k) * weight for k, weight in enumerate(_CUBICS @ (1 / np.arange(1, 5))))
        )

    def _shifted(self, k: int) -> Node:
        (points,) = self._heights.shape
        assert isinstance(points, int)
        return gather(self._heights, table(np.clip(np.arange(points) + k - 2, 0, points - 1)))

    def _kernel(self, kernel: Density, first: int, count: int, window: Interval) -> Node:
        """Its fractions refer to the window, where that is not the range of its observable."""
        (x,) = kernel.observables
        if len(kernel.parts) == 1 or window == (x.low, x.high):
            return self._sampled(kernel, first, count, window, window)
        each = [(share, self._sampled(Density.of(one), first, count, window, window)) for share, one in kernel.parts]
        return added(heights * (share / sum_along(heights)) for share, heights in each)

    def _sampled(self, density: Density, first: int, count: int, support: Interval, needed: Interval) -> Node:
        """Times the share of each cell that is in the support. Where the formula makes no sense, it counts as 0."""
        edges = np.clip((first + np.arange(count + 1)) * self._step, *support)
        middles = (edges[:-1] + edges[1:]) / 2
        shares = np.diff(edges) / self._step * (edges[1:] > needed[0]) * (edges[:-1] < needed[1])
        (_, factor), *others = density.parts
        formula = mixture.density(density.components()) if others else factor.shapes()[0].heights
        (x,) = density.observables
        (heights,) = substitute([along(formula, x)], {POINTS: table(middles)})
        inside = table((x.low <= middles) & (middles <= x.high) & (shares > 0))
        return ops.where(
            inside | ((table(shares) > 0) & (heights > 0) & (heights < math.inf)), heights * table(shares), 0
        )

    def _place(self, x: Node) -> tuple[Node, Node]:
        position = x * table(1 / self._step) - table(float(self._start))
        cell = ops.stop_gradient(ops.floor(position))
        cell = ops.where(cell > 1, ops.minimum(cell, table(self._cells - 2.0)), 1)
        return cast(cell, "int64"), position - cell

    def _blended(self, cell: Node, t: Node, rows: Any) -> Node:
        """The four heights around a cell, each times the polynomial in its row."""
        return added(gather(self._heights, cell + (k - 1)) * horner(t, row) for k, row in enumerate(rows.tolist()))

    def at(self, x: Node) -> Node:
        # Beside a kink, where the result falls to 0, the cubic dips below that.
        return ops.absolute(self._blended(*self._place(x), _CUBICS))

    def integral(self, low: Array, high: Array) -> Array:
        return Array((self._up_to(high.node) - self._up_to(low.node)) * table(self._step))

    def _up_to(self, x: Node) -> Node:
        cell, t = self._place(x)
        return gather(self._areas, cell) + t * self._blended(cell, t, _CUBICS / np.arange(1, 5))


def _total(vector: Node) -> Node:
    return ops.stop_gradient(sum_along(ops.absolute(vector)))
