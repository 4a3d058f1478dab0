"""The ways that parameters change a sample. Modifiers of one name share their parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory.axes import Axis, Flattened, Packed, axis_of, flattened
from fitgraph.model.data.histogram import refuse_profile
from fitgraph.model.variables import number
from fitgraph.tracing.array import Array

# Stored as a tuple of floats. Given as a sequence, an array of any number of axes or a UHI histogram.
Bins = Any
T = TypeVar("T")
# From this many bins on, the contents of a variation are kept as an array.
_MIN_PACKED = 128


def bin_contents(given: Bins, what: str) -> tuple[float, ...]:
    """Finite numbers, one for each bin. A histogram or an array of several axes is flattened."""
    axes = given.axes if isinstance(given, Flattened) else None
    if hasattr(given, "axes") and callable(getattr(given, "values", None)):
        refuse_profile(given, what)
        given, axes = np.ravel(given.values()), tuple(map(axis_of, given.axes))
    try:
        if isinstance(given, np.ndarray | list | tuple) and len(given) and hasattr(given[0], "__len__"):
            array = np.asarray(given)
            given, axes = array.ravel(), tuple(map(Axis, array.shape)) if array.ndim > 1 else None
        contents = tuple(map(float, given if not isinstance(given, str | bytes | dict) else [None]))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a list of numbers or a histogram, not {given!r:.60}.") from None
    if not math.isfinite(sum(contents)):
        for index, value in enumerate(contents):
            if not math.isfinite(value):
                raise InputError(f"{what} is {'NaN' if math.isnan(value) else value} in bin {index}.")
    return contents if axes is None else flattened(contents, axes)


def _packed(given: Bins, what: str) -> tuple[float, ...] | Packed:
    is_plain = type(given) is np.ndarray and given.ndim == 1 and given.dtype == float
    if is_plain and len(given) >= _MIN_PACKED and np.isfinite(given).all():
        return Packed(given.copy(), None)
    contents = bin_contents(given.tolist() if is_plain else given, what)
    return Packed(np.array(contents), getattr(contents, "axes", None)) if len(contents) >= _MIN_PACKED else contents


def with_varied_contents(kind: type[T]) -> type[T]:
    """Makes the fields `low` and `high` of a dataclass read as tuples, however they are stored."""

    def field(name: str) -> property:
        def read(modifier: Modifier) -> Bins:
            contents = modifier._stored(name)
            return contents.unpacked() if isinstance(contents, Packed) else contents

        return property(read, lambda modifier, contents: vars(modifier).update({name: contents}))

    for name in "low", "high":
        setattr(kind, name, field(name))
    return kind


def checked_name(name: Any, of: str) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"The name of a {of} must be a string that is not empty, not {name!r:.60}.")


@dataclass(frozen=True)
class Modifier:
    """What changes a sample's contents. Those of one name share their parameters."""

    name: str
    # As pyhf spells it.
    kind: ClassVar[str]
    # The fields that have a number for each bin.
    binned: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        checked_name(self.name, self.kind)
        for field in self.binned:
            if (given := self._stored(field)) is not None:
                checked = _packed if field in ("low", "high") else bin_contents
                vars(self)[field] = checked(given, f"The '{field}' of {self}")

    def _stored(self, field: str) -> Bins:
        """Its contents as something that NumPy takes, with no conversion."""
        return vars(self)[field]

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"


@dataclass(frozen=True)
class NormFactor(Modifier):
    """A free factor, by default from 1 within [0, 10]."""

    kind = "normfactor"


@dataclass(frozen=True)
class Lumi(Modifier):
    """A factor with a Gaussian constraint, whose centre and width come from its `Setting`."""

    name: str = "lumi"
    kind = "lumi"


@dataclass(frozen=True)
class ShapeFactor(Modifier):
    """A free factor for each bin."""

    kind = "shapefactor"


@dataclass(frozen=True)
class NormSys(Modifier):
    """The factors at -1 σ and at +1 σ."""

    low: float
    high: float
    kind = "normsys"

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in "low", "high":
            factor = getattr(self, field)
            if type(factor) is not float:
                object.__setattr__(self, field, factor := number(factor, f"The {field} factor of {self}"))
            if not 0 < factor < math.inf:
                raise InputError(
                    f"The {field} factor of {self} is {factor:g}. It must be positive, since it is interpolated as "
                    "a power. Use a small positive factor, or a histosys."
                )


@with_varied_contents
@dataclass(frozen=True)
class HistoSys(Modifier):
    """The sample's contents at -1 σ and at +1 σ."""

    low: Bins
    high: Bins
    kind, binned = "histosys", ("low", "high")


@dataclass(frozen=True)
class ShapeSys(Modifier):
    """A factor for each bin of one sample, with a Poisson constraint from absolute `errors`."""

    errors: Bins
    kind, binned = "shapesys", ("errors",)


@dataclass(frozen=True)
class StatError(Modifier):
    """A factor for each bin, shared by the samples that name it, and constrained by their summed `errors`.

    Without `errors`, they come from the variances of the sample's histogram.
    """

    errors: Bins = None
    constraint: Literal["gaussian", "poisson"] = "gaussian"
    kind, binned = "staterror", ("errors",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.constraint not in ("gaussian", "poisson"):
            raise InputError(f"The constraint of {self} must be 'gaussian' or 'poisson', not {self.constraint!r}.")


@dataclass(frozen=True, eq=False)
class Factor(Modifier):
    """Any expression of `fg.Parameter`s: one number, or one for each bin.

    A parameter that has the name of a modifier is that modifier's, and takes its definition from there.
    """

    expression: Array
    kind = "factor"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.expression, Array) or self.expression.ndim > 1:
            raise InputError(f"The {self} must be an expression of fg.Parameter, not {self.expression!r:.60}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and (self.name, self.expression.node) == (other.name, other.expression.node)

    def __hash__(self) -> int:
        return hash((self.name, self.expression.node))


@dataclass(frozen=True)
class BinFactors(Modifier):
    """A declared parameter for each bin, by name, or "" for none."""

    parameters: tuple[str, ...]
    kind = "binfactors"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "parameters", tuple(self.parameters))
