"""Decay times, with mixing and a resolution that is a sum of Gaussians."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, added, table
from fitgraph.graph.rewrite import substitute
from fitgraph.model.integration.adaptive import parameters_in, with_values
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.observable_leaves import POINTS, in_columns
from fitgraph.model.pdf.arguments import is_endless, is_number, observable_list, require_positive
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.pieces import Ends, Pieces
from fitgraph.model.pdf.smeared_exponential import SmearedExponential
from fitgraph.model.ranges import point_in
from fitgraph.model.variables import Observable, Parameter, Value, as_value, variables_in
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.captured import Datum

_SIDES = {"positive": (1,), "negative": (-1,), "both": (1, -1)}
# The closed form with a cubic loses the fourth power of this ratio to rounding.
_MAX_LIFETIME_PER_PIECE = 50.0
# In lifetimes.
_FAR = 60.0


class _Basis(NamedTuple):
    """A function of time with its coefficient: by side the rate of an exponential, or a part of the oscillation."""

    coefficient: Any
    rates: Mapping[int, Any]
    part: Literal["real", "imag"] | None = None


class Decay(Pdf):
    r"""The distribution of a decay time, with the detector's resolution and the mixing of neutral mesons.

    With only a lifetime it is an exponential. The resolution and the coefficients can depend on other observables, such
    as each event's error or flavour tag.

    Parameters
    ----------
    t : Observable or list of Observable
        The time, or a list of the time and other observables that the coefficients depend on, such as a tag or angles.
        The density is joint in those listed, and conditional on any others.
    lifetime : Value
        The mean lifetime τ, which must be positive.
    sigma : Value, optional
        The width of a Gaussian resolution. By default there is none.
    bias : Value, default 0
        The mean of that Gaussian. With no `sigma` the decay starts sharply at `bias`, which then cannot be fitted.
    name : str, optional
        The name in plots and messages.
    delta_m : Value, default 0
        The mixing frequency Δm, in the inverse units of `t`.
    delta_gamma : Value, default 0
        The difference ΔΓ of the two decay widths, in the inverse units of `t`.
    cosh : Value, default 1
        The coefficient A of the cosh term.
    sinh : Value, default 0
        The coefficient B of the sinh term.
    cos : Value, default 0
        The coefficient C of the cos term.
    sin : Value, default 0
        The coefficient S of the sin term.
    resolution : list of tuple, optional
        A sum of Gaussians in place of `sigma` and `bias`, with (fraction, bias, sigma) for each. The fractions are
        those before the range cuts anything off, and must add up to 1 at the start values. The last can be None, for
        what the others leave.
    sides : {"positive", "negative", "both"}, default "positive"
        The sign that the true time can have. Use "both" for the difference of two decay times, as at a B factory.

    Notes
    -----
    The true time is distributed as

    .. math::

        e^{-|t|/\tau} \left[A \cosh\frac{\Delta\Gamma t}{2} + B \sinh\frac{\Delta\Gamma t}{2}
        + C \cos \Delta m t + S \sin \Delta m t\right]

    That is convolved with the resolution, and integrated over time, in closed form. Terms that a plain 0 removes cost
    nothing. It is RooFit's RooBDecay with a RooGaussModel, or a RooAddModel of those, but with its own order of
    arguments. It also covers RooDecay, RooBMixDecay and RooBCPEffDecay.

    Examples
    --------
    The resolution moves some events to negative times.

    >>> t = fg.Observable("t", -2, 10)
    >>> fg.pdf.Decay(t, fg.Parameter("lifetime", 1.5, 0.1, 5), sigma=0.3).pdf([-0.3, 1, 3]).round(3)
    array([0.096, 0.349, 0.092])

    Mixed and unmixed events oscillate with opposite signs.

    >>> mixed = fg.Observable.discrete("mixed", [0, 1])
    >>> mixing = fg.pdf.Decay([t, mixed], 1.5, delta_m=0.5, cos=1 - 2 * mixed)
    >>> mixing.pdf({"t": 1, "mixed": [0, 1]}).round(3)
    array([0.322, 0.021])
    """

    t: Observable | Sequence[Observable]
    lifetime: Value
    sigma: Value | None = None
    bias: Value = 0.0
    _: KW_ONLY
    delta_m: Value = 0.0
    delta_gamma: Value = 0.0
    cosh: Value = 1.0
    sinh: Value = 0.0
    cos: Value = 0.0
    sin: Value = 0.0
    resolution: Sequence[tuple[Value | None, Value, Value]] | None = None
    sides: Literal["positive", "negative", "both"] = "positive"

    _advice_when_negative: ClassVar[str] = "Bound the coefficients, so that the cosh term outweighs the others."

    def __post_init__(self) -> None:
        if not isinstance(self.t, Observable | list | tuple):
            raise InputError(f"The 't' of Decay must be an Observable, not {self.t!r}.")
        if self.observables[0].values:
            raise InputError(f"The first observable of Decay is its time, and '{self.observable.name}' is discrete.")
        if not isinstance(self.sides, str) or self.sides not in _SIDES:
            raise InputError(f"The 'sides' of Decay must be 'positive', 'negative' or 'both', not {self.sides!r}.")
        self.sigma = None if is_number(self.sigma, 0) else self.sigma
        require_positive(self, "lifetime", "sigma")
        if self.resolution is not None:
            if self.sigma is not None or not is_number(self.bias, 0):
                raise InputError("Decay takes either resolution=, or sigma and bias.")
            self.resolution = _checked_resolution(self.resolution)
            # Flat, so that its parameters are declared in order.
            self._of_resolution = [each for row in self.resolution for each in row]
        elif self.sigma is not None:
            self.sigma = as_value(self.sigma, "The 'sigma' of Decay")
        elif isinstance(self.bias, Array) and any(not p.fixed for p in variables_in(Parameter, [self.bias.node])):
            raise InputError("Without a sigma, the bias of Decay is the place of a step, which cannot be fitted.")
        optional = ("delta_m", "delta_gamma", "cosh", "sinh", "cos", "sin")
        self._has = frozenset(name for name in optional if not is_number(getattr(self, name), 0))
        super().__post_init__()
        if not self._bases():
            raise InputError("Decay is 0 everywhere: give one of its terms a coefficient.")

    @property
    def observables(self) -> tuple[Observable, ...]:
        return observable_list(self.t, "Decay")

    def _bases(self) -> list[_Basis]:
        rate, half, bases = 1 / self.lifetime, 0.5 * self.delta_gamma, []
        plain = [self.cos] if "cos" in self._has and "delta_m" not in self._has else []
        if "delta_gamma" not in self._has:
            plain += [self.cosh] if "cosh" in self._has else []
        elif self._has & {"cosh", "sinh"}:
            bases.append(_Basis(0.5 * (self.cosh + self.sinh), {1: rate - half, -1: rate + half}))
            bases.append(_Basis(0.5 * (self.cosh - self.sinh), {1: rate + half, -1: rate - half}))
        if plain:
            bases.append(_Basis(sum(plain), {1: rate, -1: rate}))
        parts: dict[str, Any] = {"cos": "real", "sin": "imag"} if "delta_m" in self._has else {}
        return bases + [
            _Basis(getattr(self, name), {1: rate, -1: rate}, parts[name]) for name in parts if name in self._has
        ]

    def _exponentials(self) -> list[tuple[Any, SmearedExponential]]:
        """One for each Gaussian and side, with its weight."""
        gaussians: Any = self.resolution or [(1, self.bias, self.sigma)]
        return [
            (fraction, SmearedExponential(side, bias, None if sigma is None else np.abs(sigma), not number))
            for fraction, bias, sigma in gaussians
            for number, side in enumerate(_SIDES[self.sides])
        ]

    def _in_time(self, t: Array) -> tuple[Any, list[Any]]:
        """An exponent, and each basis over its exponential. So the logarithm stays finite far out on either side."""
        bases, exponentials, rate = self._bases(), self._exponentials(), 1 / self.lifetime
        if len(bases) == len(exponentials) == 1 and not bases[0].part:
            ((_, only),) = exponentials
            shift, alone = only.split(t, bases[0].rates[only.side])
            return shift, [alone]
        slowest = rate - 0.5 * np.abs(self.delta_gamma) if "delta_gamma" in self._has else rate
        shift = functools.reduce(np.maximum, (each.envelope(t, slowest) for _, each in exponentials))

        def value(basis: _Basis, each: SmearedExponential) -> Any:
            if basis.part is None:
                return each.relative(t, basis.rates[each.side], shift)
            cosine, sine = each.wave(t, rate, self.delta_m, shift)
            return cosine if basis.part == "real" else each.side * sine

        return shift, [added(weight * value(basis, each) for weight, each in exponentials) for basis in bases]

    def shape(self, t: Array, *_: Array) -> Any:
        shift, values = self._in_time(t)
        return np.exp(shift) * added(
            basis.coefficient * each for basis, each in zip(self._bases(), values, strict=True)
        )

    def integral(self, low: Value, high: Value) -> Any:
        return added(basis.coefficient * self._area(basis, low, high) for basis in self._bases())

    def _area(self, basis: _Basis, low: Value, high: Value, pieces: Pieces | None = None, known: Any = None) -> Any:
        """The integral of a basis, or of its product with a piecewise polynomial."""
        low, high = self._finite(basis, low, high)
        areas, ends = [], None
        if pieces:
            # The bases share their work only if they share these tables.
            ends = known.setdefault((lift(low), lift(high), pieces), pieces.ends(low, high, self.observable))
        for weight, each in self._exponentials():
            rates = basis.rates[each.side], self.delta_m if basis.part else None
            area = each.integral_times(ends, *rates) if ends else each.integral(low, high, *rates)
            if pieces and pieces.least_width < np.inf:
                # The parameters have moved so far from their start that the digits are lost.
                area = area * np.where(
                    abs(rates[0]) * Datum(10 * _MAX_LIFETIME_PER_PIECE * pieces.least_width) > 1, 1.0, np.nan
                )
            areas.append(weight * (each.side * area.imag if basis.part == "imag" else area.real))
        return added(areas)

    def _finite(self, basis: _Basis, low: Any, high: Any) -> tuple[Any, Any]:
        """In place of an infinite end, one beyond which nothing is left. It is NaN unless the exponential falls."""
        if not is_endless(low, high):
            return low, high
        reaches = []
        for _, each in self._exponentials():
            rate, sigma = basis.rates[each.side], 0.0 if each.sigma is None else each.sigma
            reaches.append(np.abs(each.bias) + 30 * sigma + np.where(rate > 0, _FAR / rate, np.nan))
        reach = functools.reduce(np.maximum, reaches)._without_derivative()
        first, last = (0.0 if is_endless(end) else end for end in (low, high))
        return np.minimum(last, 0.0) - reach if is_endless(low) else low, np.maximum(first, 0.0) + reach if is_endless(
            high
        ) else high

    def _closed_forms(self, heights: Node) -> Sequence[ClosedForm]:
        (shift, values), t = self._in_time(Array(POINTS)), self.observable
        scale, known = in_columns(ops.exp(shift.node), t), dict[object, Ends]()

        def area(basis: _Basis, sign: int, low: Value, high: Value, pieces: Pieces | None = None) -> Any:
            scales = [
                *(1 / abs(rate) for rate in basis.rates.values()),
                *(each.sigma for _, each in self._exponentials() if each.sigma is not None),
            ]
            if pieces and not max(map(_typical, scales)) < _MAX_LIFETIME_PER_PIECE * pieces.least_width:
                return None
            return sign * self._area(basis, low, high, pieces, known)

        forms = []
        for basis, value in zip(self._bases(), values, strict=True):
            # A product moves a factor's sign outwards.
            sign = -1 if value.node.op is ops.negative else 1
            own = functools.partial(area, basis, sign)
            forms.append(ClosedForm(t.name, (scale, in_columns(sign * value.node, t)), own, None, own))
        return forms


def _typical(value: Any) -> float:
    """At the parameters' start values, and the middle of any observable's range."""
    middles = {x.node: table(point_in(x, 0.5)) for x in variables_in(Observable, [value.node])}
    starts = {each.name: each.start for each in parameters_in([value.node])}
    return float(evaluate(with_values(substitute([value.node], middles), starts), {})[0])


def _checked_resolution(given: Any) -> list[tuple[Any, Any, Any]]:
    is_list = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
    if not is_list or not all(isinstance(row, list | tuple | np.ndarray) and len(row) == 3 for row in given):
        raise InputError(f"The resolution of Decay must be a list of (fraction, bias, sigma), not {given!r:.200}.")
    rows: list[tuple[Any, Any, Any]] = []
    for number, (fraction, bias, sigma) in enumerate(given, 1):
        if fraction is None and number == len(given):
            fraction = 1.0 - sum(row[0] for row in rows)
        named = {"fraction": fraction, "bias": bias, "sigma": sigma}
        fraction, bias, width = (as_value(each, f"The {key} of resolution {number}") for key, each in named.items())
        if not isinstance(sigma, Array) and not 0 < sigma < np.inf:
            raise InputError(f"The sigma of resolution {number} must be positive and finite, not {sigma}.")
        rows.append((fraction, bias, width))
    fractions = [_typical(row[0]) for row in rows]
    listed = ", ".join(f"{each:g}" for each in fractions[: len(rows) - (given[-1][0] is None)])
    if min(fractions) < -1e-9 or abs(sum(fractions) - 1) > 1e-6:
        raise InputError(
            f"The resolution fractions of Decay ({listed}) must each lie in [0, 1], and add up to 1. "
            "Give None as the last, for what the others leave."
        )
    return rows
