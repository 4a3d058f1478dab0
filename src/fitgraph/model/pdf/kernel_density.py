"""Kernel estimates of a density from events: which kernels there are, and how wide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.data.unbinned import events_from
from fitgraph.model.pdf import kernel_tables
from fitgraph.model.pdf.arguments import observable_list
from fitgraph.model.pdf.pieces import EvenPieces, horner
from fitgraph.model.pdf.template import Template, for_each_observable
from fitgraph.model.pdf.tensor_spline import TensorSpline
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable, Value, number

_MAX_BANDWIDTHS = 50_000


class KernelDensity(Template):
    r"""A smooth density estimated from events, for a template from a simulation too small to bin.

    It puts a Gaussian, the kernel, at each event in the range. The sum is tabulated once, so the cost of a fit does not
    grow with the number of kernels.

    Parameters
    ----------
    x : Observable or list of Observable
        Up to three observables, with finite ranges. If there are several, none can be discrete.
    data : array_like or table
        The events, in any form that a fit takes.
    bandwidth : float or list of float, optional
        The standard deviation of the kernels, for each observable. The default is Silverman's rule.
    weights : array_like or str, optional
        The weight of each event, or the name of their column. They may be negative.
    mirror : {"low", "high", "both"} or dict, optional
        The ends of the range in which the events are reflected, for a density that does not fall to 0 there. For
        several observables it can be a dict by name.
    adaptive : bool, default False
        Whether kernels are narrower where events are denser. `bandwidth` is then that of a first estimate, the pilot,
        from which the widths follow.
    rho : float, default 1
        A factor on the bandwidth. A larger one gives a smoother density.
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
    For events xᵢ with weights wᵢ and kernels of widths hᵢ,

    .. math:: f(x) \propto \sum_i \frac{w_i}{h_i} \exp\left(-\frac{(x - x_i)^2}{2 h_i^2}\right)

    In d observables, Silverman's rule is h = s·(4 / ((d + 2)·n))^(1/(d + 4)), where s is the events' standard deviation
    and n = (Σw)² / Σw² their effective number. An adaptive kernel has the width h / √(12·σ·p^(1/d)), where p is the
    pilot estimate at its event, and σ^(2d) is the determinant of the events' covariance.

    With `adaptive=True` it is RooFit's RooKeysPdf, or in several observables RooNDKeysPdf with `rotate=false`.

    References
    ----------
    K. Cranmer, Comput. Phys. Commun. 136 (2001) 198, arXiv:hep-ex/0011057.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> simulated = np.random.default_rng(1).normal(size=1000)
    >>> fg.pdf.KernelDensity(x, simulated).pdf([0, 2]).round(2)
    array([0.4 , 0.06])
    """

    _advice_when_negative: ClassVar[str] = "Negative weights outweigh the others there. Use a larger bandwidth."

    def __init__(
        self,
        x: Observable | Sequence[Observable],
        data: Any,
        bandwidth: Any = None,
        *,
        weights: Any = None,
        mirror: Any = None,
        adaptive: bool = False,
        rho: float = 1.0,
        shift: Any = None,
        scale: Any = None,
        about: Any = None,
        smear: Value | None = None,
        name: str = "",
    ) -> None:
        observables = _checked_observables(x)
        for each in observables:
            require_finite(each, "The table of KernelDensity")
        self.name = name
        self._take_options(observables, shift, scale, about, smear)
        mirrors = _mirrors(mirror, observables)
        events = events_from(data, observables, weights)
        points = np.column_stack([events.columns[each.name] for each in observables])
        shares = (np.ones(len(points)) if events.weights is None else events.weights) / events.total
        points, shares = points[shares != 0], shares[shares != 0]
        images = _with_images(points, mirrors)
        copies, is_line = len(images) // len(points), len(observables) == 1
        if bandwidth is None:
            widths = _silverman(points, shares, copies if is_line and adaptive else 1, is_line and not adaptive)
        else:
            what = "The bandwidth of KernelDensity"
            widths = np.array([_positive(each, what) for each in for_each_observable(bandwidth, observables, what)])
        widths = widths * _positive(rho, "The 'rho' of KernelDensity")
        _check_resolution(observables, widths)
        self.bandwidth = float(widths[0]) if is_line else tuple(widths.tolist())
        image_shares = np.tile(shares, copies)
        if is_line and not adaptive:
            self._set_rows(kernel_tables.of_one_width(observables[0], images[:, 0], image_shares, widths[0]))
        elif not adaptive:
            self._tabulate(images, image_shares, np.broadcast_to(widths, images.shape))
        else:
            self._tabulate(images, image_shares, _adapted(images, shares, widths))
        self.__post_init__()

    def _tabulate(self, points: Floats, shares: Floats, widths: Floats) -> None:
        _check_resolution(self.observables, least := widths.min(axis=0))
        lows, highs = np.array([(x.low, x.high) for x in self.observables]).T
        bases = kernel_tables.spline_bases(lows, highs, least)
        coefficients = kernel_tables.spline_coefficients(bases, points, shares, widths)
        if len(bases) == 1:
            self._set_rows(kernel_tables.spline_rows(bases[0], coefficients))
        else:
            self._table = TensorSpline(bases, coefficients)

    def _set_rows(self, rows: Floats) -> None:
        edges = np.linspace(self.observable.low, self.observable.high, rows.shape[1] + 1)
        self._set_line(EvenPieces, edges, list(rows), (rows[0, 0], horner(edges[-1] - edges[-2], list(rows[:, -1]))))


def _checked_observables(x: Any) -> tuple[Observable, ...]:
    observables = observable_list(x, "KernelDensity")
    if len(observables) not in kernel_tables.SPLINES:
        raise InputError(f"KernelDensity takes up to three observables, not {len(observables)}. Use a Histogram.")
    if len(observables) > 1 and (discrete := first_of(each for each in observables if each.values)) is not None:
        raise InputError(
            f"'{discrete.name}' is discrete, so kernels cannot spread over it. Make a KernelDensity for each of its "
            "values and join them with Simultaneous, or use a Histogram."
        )
    return observables


def _positive(given: Any, what: str) -> float:
    if not 0 < (value := number(given, what)) < math.inf:
        raise InputError(f"{what} must be positive and finite, not {value:g}.")
    return value


def _check_resolution(observables: Sequence[Observable], widths: Floats) -> None:
    for x, width in zip(observables, widths, strict=True):
        if x.high - x.low > _MAX_BANDWIDTHS * width:
            raise InputError(
                f"The bandwidth of KernelDensity ({width:g}) is too small to tabulate: the range of '{x.name}' is more "
                f"than {_MAX_BANDWIDTHS:,} times as wide. Narrow the range, or give a larger bandwidth."
            )


def _mirrors(given: Any, observables: Sequence[Observable]) -> list[list[float]]:
    """The ends of each observable that reflect."""
    what, found = "The 'mirror' of KernelDensity", []
    listed = [given] * len(observables) if isinstance(given, str) else for_each_observable(given, observables, what)
    for x, mirror in zip(observables, listed, strict=True):
        ends = {None: [], "low": [x.low], "high": [x.high], "both": [x.low, x.high]}
        if not isinstance(mirror, str | None) or mirror not in ends:
            raise InputError(f"{what} must be 'low', 'high', 'both' or None, not {mirror!r}.")
        found.append(ends[mirror])
    return found


def _with_images(points: Floats, mirrors: Sequence[Sequence[float]]) -> Floats:
    """The points, followed by whole copies of them."""
    for axis, ends in enumerate(mirrors):
        is_reflected = np.arange(len(mirrors)) == axis
        points = np.concatenate([points, *(np.where(is_reflected, 2 * end - points, points) for end in ends)])
    return points


def _covariance(points: Floats, shares: Floats) -> Floats:
    centred = points - shares @ points
    return (centred.T * shares) @ centred


def _silverman(points: Floats, shares: Floats, copies: int, is_unbiased: bool) -> Floats:
    """σ·(4 / (d + 2)n)^(1 / (d + 4)), for the effective number of events. RooKeysPdf counts the mirror images too."""
    inverse_count, variances, dimensions = shares @ shares, np.diag(_covariance(points, shares)), points.shape[1]
    if not (variances.min() > 0 and inverse_count < 1 and np.ptp(points, axis=0).all()):
        raise InputError("The events of KernelDensity have no spread to choose a bandwidth from. Give bandwidth=.")
    sigmas = np.sqrt(variances / (1 - inverse_count if is_unbiased else 1))
    return sigmas * (4 / (dimensions + 2) * inverse_count / copies) ** (1 / (dimensions + 4))  # type: ignore[no-any-return]


def _adapted(images: Floats, shares: Floats, bandwidths: Floats) -> Floats:
    """Abramson's widths with RooFit's constants: bandwidth / √(12·σ·f^(1/d)), for a pilot estimate f."""
    points, dimensions, copies = images[: len(shares)], len(bandwidths), len(images) // len(shares)
    covariance = _covariance(points, shares)
    determinant = np.linalg.det(covariance)
    if not (np.ptp(points, axis=0).all() and determinant > 1e-12 * abs(np.diag(covariance).prod()) > 0):
        raise InputError(
            "The events of KernelDensity have no spread in some direction, so kernels cannot adapt to them. "
            "Use adaptive=False."
        )
    # In RooKeysPdf each image has its own width, and a share of the weight. In RooNDKeysPdf it has its event's.
    places, image_shares = (
        (images, np.tile(shares, copies) / copies) if dimensions == 1 else (points, np.tile(shares, copies))
    )
    bases = kernel_tables.spline_bases(places.min(axis=0), places.max(axis=0), bandwidths)
    table = kernel_tables.spline_coefficients(bases, images, image_shares, np.broadcast_to(bandwidths, images.shape))
    # Negative weights may outweigh an event's own kernel, which is otherwise the least that the estimate can be.
    own = abs(image_shares[: len(places)]) / np.prod(math.sqrt(2 * math.pi) * bandwidths)
    pilot = np.maximum(kernel_tables.spline_heights(bases, table, places), own)
    factors = 1 / np.sqrt(12 * (math.sqrt(determinant) * pilot) ** (1 / dimensions))
    factors = np.maximum(factors, math.sqrt(2) / 10) if dimensions == 1 else np.tile(factors, copies)
    return factors[:, None] * bandwidths
