"""What histograms and kernel estimates share: a table that parameters can shift, scale and smear."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.model.density.density import Density
from fitgraph.model.density.user_function import MovingStepsError, ShapeFormula
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.box_table import BoxTable, Motion
from fitgraph.model.pdf.convolution import Convolution
from fitgraph.model.pdf.peaks import Gaussian
from fitgraph.model.pdf.pieces import Pieces
from fitgraph.model.pdf.tensor_spline import TensorSpline
from fitgraph.model.variables import Observable, Parameter, Value, as_value, by_name, unknown_name, variables_in
from fitgraph.tracing.array import Array, lift


class Template(Pdf):
    """A subclass calls `_take_options`, and then sets `_table`: `Pieces` for one observable, else a `TensorSpline`."""

    def _take_options(self, observables: Sequence[Observable], shift: Any, scale: Any, about: Any, smear: Any) -> None:
        owner = type(self).__name__
        self.x = observables[0] if len(observables) == 1 else tuple(observables)
        given = {"shift": shift, "scale": scale, "about": about}
        self.shift, self.scale, self.about = (
            _for_each(value, observables, f"The '{key}' of {owner}") for key, value in given.items()
        )
        self.smear = None if smear is None else as_value(smear, f"The 'smear' of {owner}")
        for x, motion in zip(observables, self._motions, strict=True):
            if (motion.scale is None) != (motion.about is None):
                raise InputError(
                    f"{owner} takes scale= together with about=, the value of '{x.name}' that stays in its place."
                )
            if x.values and any(each is not None for each in (*motion, smear)):
                raise InputError(f"'{x.name}' is discrete, so {owner} cannot shift, scale or smear it.")
        for key, value in ("scale", scale), ("smear", smear):
            if isinstance(value, int | float) and not 0 < value < math.inf:
                raise InputError(f"The '{key}' of {owner} must be positive and finite, not {value}.")
        if smear is not None and len(observables) > 1:
            raise InputError(f"Only a {owner} of one observable can be smeared.")
        needed = variables_in(Observable, [each.node for each in self._moving()])
        is_conditional = len(observables) == 1 and smear is None
        if (other := first_of(x for x in needed if not is_conditional or x.name == self.observable.name)) is not None:
            raise InputError(f"The shift, scale and smearing of this {owner} cannot depend on '{other.name}'.")

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.x if isinstance(self.x, tuple) else (self.x,)

    @property
    def _motions(self) -> list[Motion]:
        return list(map(Motion, self.shift, self.scale, self.about))

    def _moving(self) -> list[Array]:
        return [each for each in (*self.shift, *self.scale, *self.about, self.smear) if each is not None]

    @property
    def _has_end_point(self) -> bool:  # type: ignore[override]
        return bool(self._moving())

    def _advice_on_steps(self, axis: int) -> str | None:
        """How to be rid of its steps along an axis, if it has any."""
        return None

    def _set_line(self, kind: type[Pieces], edges: Floats, rows: Sequence[Any], outside: tuple[Any, Any]) -> None:
        """`_pieces` is the shape of a template that nothing moves, which in a convolution ends with its edges."""
        self._table: Any = kind(edges, rows, outside)
        if not self._moving():
            self._pieces = kind(edges, rows)

    def _formula(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        return self._pieces.at if hasattr(self, "_pieces") and self._is_built_in() else self.shape, {}

    def shape(self, *xs: Any) -> Any:
        if len(xs) != len(self.observables):
            names = ", ".join(x.name for x in self.observables)
            raise InputError(f"The shape of '{self.label}' takes one argument for each observable: shape({names}).")
        if self.smear is not None:
            raise InputError(
                f"'{self.label}' is smeared, so it has no shape() to call. Give it shift= and scale=, multiply it in "
                "a Product, or smear the whole Custom with Convolution."
            )
        self._refuse_moving_steps([[x] for x in xs])
        return self._table.at(*(motion.in_table(Array(lift(x))) for motion, x in zip(self._motions, xs, strict=True)))

    def integral(self, low: Value, high: Value) -> Any:
        if isinstance(self._table, TensorSpline) or self.smear is not None:
            return None
        (motion,) = self._motions
        table = getattr(self, "_pieces", self._table) if self._is_built_in() else self._table
        return motion.stretched(table.integral(motion.in_table(low), motion.in_table(high)))

    def _closed_forms(self, heights: Node) -> Sequence[ClosedForm]:
        pieces = getattr(self, "_pieces", None)
        if type(pieces) is not Pieces or not self._is_built_in():
            return ()
        return [ClosedForm(self.observable.name, (heights,), self.integral, pieces)]

    def _box_table(self) -> BoxTable | None:
        if not isinstance(self._table, TensorSpline) or type(self).shape is not Template.shape:
            return None
        return BoxTable(self.observables, self._table, self._motions)

    def _refuse_moving_steps(self, values: Sequence[Sequence[Any]]) -> None:
        """`values` has for each axis what decides the place in the table."""
        for axis, own in enumerate(values):
            parameters = variables_in(Parameter, [each.node for each in own if isinstance(each, Array)])
            free = first_of(each for each in parameters if not each.fixed)
            if free is not None and (advice := self._advice_on_steps(axis)):
                raise MovingStepsError(
                    f"The steps of '{self.label}' would move with '{free.name}', so the likelihood would jump at each "
                    f"event. {advice}"
                )

    def _density_for(self, *, eager: bool) -> Density:
        if self.smear is None:
            return super()._density_for(eager=eager)
        known = vars(self).setdefault("_densities", {})
        if not known:
            # The kernel takes the shift, so that no step of the table moves with it.
            sharp, (shift,) = copy.copy(self), self.shift
            sharp.shift, sharp.smear, sharp._simulated = [None], None, None
            kernel = Gaussian(self.observable, 0.0 if shift is None else shift, self.smear)
            known["smeared"] = Convolution(sharp, kernel, name=self.label)
            if self._simulated:
                known["smeared"]._take_sample(*self._simulated)
        return known["smeared"]._density_for(eager=eager)  # type: ignore[no-any-return]

    def _user_formulas(self, *, eager: bool) -> list[ShapeFormula]:
        if self.smear is None:
            return super()._user_formulas(eager=eager)
        smeared: Convolution = vars(self)["_densities"]["smeared"]
        return smeared._user_formulas(eager=eager)


def for_each_observable(given: Any, observables: Sequence[Observable], what: str) -> list[Any]:
    """From a list or a dict by name, with None for those left out. One observable needs neither."""
    names = [x.name for x in observables]
    if hasattr(given, "items"):
        named = by_name(given)
        if (name := first_of(named.keys() - set(names))) is not None:
            raise unknown_name(name, names, "observable")
        return [named.get(name) for name in names]
    if given is None:
        return [None] * len(names)
    listed = list(given) if isinstance(given, list | tuple) or getattr(given, "shape", ()) != () else [given]
    if len(listed) != len(names):
        raise InputError(f"{what} must be a list with an entry for each of {', '.join(names)}, or a dict by name.")
    return listed


def _for_each(given: Any, observables: Sequence[Observable], what: str) -> list[Array | None]:
    return [None if each is None else as_value(each, what) for each in for_each_observable(given, observables, what)]
