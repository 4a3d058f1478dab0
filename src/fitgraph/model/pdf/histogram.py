"""A density from a histogram of any number of observables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.binning import _discrete_axis, _discrete_mask, _slack
from fitgraph.model.data.histogram import Axis, Bins, _axis_from, _given_axes, refuse_profile
from fitgraph.model.integration.cells import bin_indices
from fitgraph.model.pdf.arguments import contents, increasing, observable_list
from fitgraph.model.pdf.pieces import Pieces
from fitgraph.model.pdf.template import Template
from fitgraph.model.pdf.tensor_spline import Basis, Hats, Steps, TensorSpline
from fitgraph.model.variables import Observable, Value
from fitgraph.tracing.array import Array, holds_traced


class Histogram(Template):
    """A density from a histogram, such as a template from simulation or an efficiency map.

    Each count is spread evenly over its bin, and the density is 0 outside the edges.

    Parameters
    ----------
    x : Observable or list of Observable
        The observable of each axis.
    counts : array_like or histogram
        The counts, 0 or more, as numbers or parameters. A common factor has no effect, so make at least one a plain
        number. With no `edges`, give what `np.histogram`, `np.histogram2d` or `np.histogramdd` returns, or a histogram
        of hist, boost-histogram or uproot.
    edges : array_like or list of array_like, optional
        The bin edges of each axis, as plain numbers. The axis of a discrete observable needs none: give None for it.
    order : {0, 1}, default 0
        0 for steps. 1 for straight lines between the centres of the bins, which are flat in the outer half bins. A
        fitted `shift` or `scale` needs 1, or else `smear`.
    density : bool, default False
        Whether the counts are heights already, as in an efficiency map, and are not to be divided by the bins' sizes.
    shift : Value or dict, optional
        How far the shape is moved. For several observables this, `scale` and `about` are dicts by name.
    scale : Value or dict, optional
        The factor by which it is stretched. It needs `about`.
    about : Value or dict, optional
        The point that the stretching leaves in its place.
    smear : Value, optional
        The standard deviation of a Gaussian that it is convolved with. This is only for one observable.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    What the histogram has at u appears at about + scale·(u - about) + shift, and is then smeared. Without smearing, its
    integral over any box is exact.

    RooFit calls it RooHistPdf. With `order=1` and uneven bins, that divides by the sum of the counts, while this
    divides by the integral.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 4)
    >>> fg.pdf.Histogram(x, counts=[10, 30, 60], edges=[0, 1, 2, 4]).pdf([0.5, 1.5, 3]).round(3)
    array([0.1, 0.3, 0.3])
    >>> fg.pdf.Histogram(x, np.histogram([0.5, 1.2, 1.7, 3.1], 2, (0, 4)), order=1).pdf([1, 2, 3]).round(3)
    array([0.375, 0.25 , 0.125])
    """

    _advice_when_negative: ClassVar[str] = "Give the counts a lower bound of 0."

    def __init__(
        self,
        x: Observable | Sequence[Observable],
        counts: Any,
        edges: Any = None,
        *,
        order: int = 0,
        density: bool = False,
        shift: Any = None,
        scale: Any = None,
        about: Any = None,
        smear: Value | None = None,
        name: str = "",
    ) -> None:
        observables = observable_list(x, "Histogram")
        if not isinstance(order, int | np.integer) or order not in (0, 1):
            raise InputError(f"The order of Histogram must be 0 or 1, not {order!r}.")
        self.name, self.order, self.density = name, int(order), bool(density)
        self.x = observables[0] if len(observables) == 1 else observables
        bins = _bins_from(counts, edges, observables)
        self.counts = contents(bins.counts.ravel(), "The counts of Histogram")
        heights: Any = np.reshape(
            np.stack(self.counts) if isinstance(self.counts, list) else self.counts, bins.counts.shape
        )
        self.counts = heights if isinstance(heights, np.ndarray) else self.counts
        self._all_edges: list[Any] = [axis.edges for axis in bins.axes]
        self.edges: Any = self._all_edges[0] if len(observables) == 1 else self._all_edges
        self._take_options(observables, shift, scale, about, smear)
        if len(observables) == 1:
            self._tabulate_line(heights if density else heights / np.diff(self.edges))
        else:
            self._tabulate_box(heights)
        self._refuse_moving_steps(self._motions)
        self.__post_init__()

    def _advice_on_steps(self, axis: int) -> str | None:
        x = self.observables[axis]
        if self.smear is not None or x.values:
            return None
        if self.order == 0:
            return "Use Histogram(..., order=1), which interpolates between the centres of the bins."
        # A fit finds a step at an outer edge in one observable. In several it looks along only one line.
        if len(self.observables) > 1:
            heights, is_inside = self._table.coefficients, np.isfinite(self._table.bases[axis].support)
            if is_inside.any() and (
                isinstance(heights, Array) or heights.take([0, -1], axis).compress(is_inside, axis).any()
            ):
                return (
                    f"It ends inside the range of '{x.name}'. Give it bins up to the ends of that, or empty outer bins."
                )
        return None

    def _tabulate_line(self, heights: Any) -> None:
        edges, rows = self.edges, [heights]
        low, high = _support(self.observable, edges)
        outside = heights[0] if low == -math.inf else 0.0, heights[-1] if high == math.inf else 0.0
        if self.order and not self.observable.values:
            edges = np.concatenate([edges[:1], _centres(edges), edges[-1:]])
            heights = np.concatenate([heights[:1], heights, heights[-1:]])
            rows = [heights[:-1], (heights[1:] - heights[:-1]) / np.diff(edges)]
        self._set_line(Pieces, edges, rows, outside)

    def _tabulate_box(self, heights: Any) -> None:
        bases: list[Basis] = []
        for axis, (x, edges) in enumerate(zip(self.observables, self.edges, strict=True)):
            if x.values:
                # One bin for each value, with its share of the bin that it lies in.
                values = np.array(x.values)
                bins = bin_indices({x.name: values}, {x.name: edges})
                heights = np.take(heights, np.maximum(bins, 0), axis)
                factors = (bins >= 0) / (1 if self.density else np.bincount(bins + 1)[bins + 1])
                bases.append(Steps(np.concatenate([values[:1], _centres(values), values[-1:]])))
            else:
                factors = np.ones(len(edges) - 1) if self.density else 1 / np.diff(edges)
                is_stepwise, support = self.order == 0 or len(edges) == 2, _support(x, edges)
                bases.append(Steps(edges, support) if is_stepwise else Hats(_centres(edges), support))
            heights = heights * factors.reshape(-1, *[1] * (len(self.edges) - axis - 1))
        self._table = TensorSpline(bases, heights)


def _centres(edges: Floats) -> Floats:
    return (edges[:-1] + edges[1:]) / 2


def _support(x: Observable, edges: Floats) -> tuple[float, float]:
    """A histogram that reaches an end of the range was cut off there, so a shift must not bring in a step to 0."""
    return (
        -math.inf if edges[0] <= x.low + _slack(x, edges) else float(edges[0]),
        math.inf if edges[-1] >= x.high - _slack(x, edges) else float(edges[-1]),
    )


def _bins_from(counts: Any, edges: Any, observables: Sequence[Observable]) -> Bins:
    """With the axes in the order of the observables, and checked edges on each."""
    counts, axes = _counts_and_axes(counts, edges, observables)
    if len(axes) != len(observables):
        wanted = "one axis" if len(observables) == 1 else f"{len(observables)} axes"
        raise InputError(f"Histogram needs a histogram with {wanted}, not {len(axes)}: one for each observable.")
    counts = _as_array(counts)
    if counts.ndim != len(axes):
        raise InputError(
            f"The counts of Histogram must be a list of numbers with a dimension for each observable, but have the "
            f"shape {counts.shape}. For events, use np.histogramdd first."
        )
    bins = Bins(counts, tuple(axes), None).in_order_of([x.name for x in observables], "The histogram", "Histogram")
    checked = []
    for place, x in enumerate(observables):
        own, where = bins.axes[place].edges, f" in '{x.name}'" * (len(axes) > 1)
        if x.values:
            bins, own = _discrete_axis(bins, place, x, np.array(x.values), None)
        if own is None:
            raise InputError(f"Histogram needs an axis with edges{where}, not one of categories.")
        own = increasing(own, f"The edges of Histogram{where}")
        if len(own) != (count := bins.counts.shape[place]) + 1:
            raise InputError(
                f"Histogram needs one more edge than counts{where}, but has {len(own)} edges and {count} counts."
            )
        if x.values and where and bins.counts.dtype != object:
            _discrete_mask(x, own, np.array(x.values), [(x.low, x.high)], np.moveaxis(bins.counts, place, 0))
        checked.append(Axis(x.name, own))
    return bins._replace(axes=tuple(checked))


def _counts_and_axes(counts: Any, edges: Any, observables: Sequence[Observable]) -> tuple[Any, list[Axis]]:
    if edges is not None:
        return counts, _given_axes(edges)
    if hasattr(counts, "axes") and callable(getattr(counts, "values", None)):
        refuse_profile(counts, "The histogram")
        return counts.values(), list(map(_axis_from, counts.axes))
    is_discrete = all(x.values for x in observables)
    is_from_numpy = isinstance(counts, tuple) and len(counts) > 1 and np.iterable(counts[0])
    if is_from_numpy and (not is_discrete or _as_array(counts[0]).ndim == len(observables)):
        return counts[0], _given_axes(counts[1] if len(counts) == 2 else counts[1:])
    if is_discrete:
        return counts, [Axis()] * len(observables)
    raise InputError("Histogram needs edges, unless it is given the result of np.histogram or a histogram object.")


def _as_array(counts: Any) -> Any:
    """Of objects, if there are parameters among the counts."""
    if isinstance(counts, np.ndarray) and counts.dtype == object:
        counts = counts.tolist()
    try:
        if not holds_traced(counts):
            return np.array(counts, float)
        if isinstance(counts, Array) and not counts.ndim:
            single = np.empty((), object)
            single.fill(counts)
            return single
        return np.stack([_as_array(each).astype(object) for each in counts])
    except (TypeError, ValueError):
        raise InputError(f"The counts of Histogram must be a list of numbers, not {counts!r:.80}.") from None
