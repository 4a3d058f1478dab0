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
            """The contents of each bin at one standard deviation, as a tuple."""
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
    """The base of the ways in which parameters change a sample's contents.

    Attributes
    ----------
    name : str
        Modifiers of the same name share their parameters.

    Examples
    --------
    >>> sample = fg.histfactory.Sample("signal", [5], [fg.histfactory.NormFactor("mu")])
    >>> sample.modifiers[0].name
    'mu'
    """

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
    r"""A free factor on all bins of a sample, such as a signal strength.

    Parameters
    ----------
    name : str
        The name of its parameter. Modifiers of the same name share that parameter.

    Notes
    -----
    A bin's contents :math:`\nu` become :math:`\mu\nu`. The parameter :math:`\mu` has no constraint. It starts at 1
    within [0, 10], unless a `Setting` says otherwise.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
    >>> print(f"{fg.yields(workspace.nll(), {'mu': 2})['SR'].samples['signal'].sum:.1f}")
    10.0
    """

    kind = "normfactor"


@dataclass(frozen=True)
class Lumi(Modifier):
    r"""A factor for the uncertainty of the luminosity, with a Gaussian constraint.

    Parameters
    ----------
    name : str, default "lumi"
        The name of its parameter. A `Setting` of this name must give the constraint's width, as `sigmas`.

    Notes
    -----
    A bin's contents :math:`\nu` become :math:`\lambda\nu`. The constraint adds :math:`(\lambda - a)^2 / 2\sigma^2` to
    the loss, where :math:`a` is the setting's `auxdata`, by default 1.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> channel = hf.Channel("SR", [100], [hf.Sample("background", [100], [hf.Lumi()])])
    >>> workspace = fg.Workspace([channel], settings=[hf.Setting("lumi", sigmas=0.02)])
    >>> print(f"{fg.yields(workspace.nll())['SR'].total.sum_error:.1f}")
    2.0
    """

    name: str = "lumi"
    kind = "lumi"


@dataclass(frozen=True)
class ShapeFactor(Modifier):
    r"""A free factor for each bin, such as for a background whose shape comes from a control region.

    Parameters
    ----------
    name : str
        The name of its parameters, which are `name[0]`, `name[1]` and so on.
        Samples that share the name must have the same number of bins.

    Notes
    -----
    The contents :math:`\nu_b` of a bin become :math:`\gamma_b\nu_b`. The factors have no constraint. They start at 1
    within [0, 10], unless a `Setting` says otherwise.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> channel = hf.Channel("CR", [20, 5], [hf.Sample("fakes", [10, 10], [hf.ShapeFactor("shape")])])
    >>> fg.fit(fg.Workspace([channel]).nll()).values["shape"].round(2)
    array([2. , 0.5])
    """

    kind = "shapefactor"


@dataclass(frozen=True)
class NormSys(Modifier):
    r"""A systematic uncertainty on a sample's total yield.

    Parameters
    ----------
    name : str
        The name of its parameter. Modifiers of the same name share that parameter.
    low : float
        The factor on the sample at -1 σ, such as 0.9. It must be positive.
    high : float
        The factor at +1 σ, such as 1.1.

    Notes
    -----
    The parameter :math:`\alpha` starts at 0 within [-5, 5], and its constraint adds :math:`\alpha^2 / 2` to the loss.
    The factor is :math:`\mathrm{high}^\alpha` for :math:`\alpha \ge 1`, and :math:`\mathrm{low}^{-\alpha}` for
    :math:`\alpha \le -1`. Between those, the default interpolation "code4" is the polynomial of degree 6 that is 1 at
    0 and joins them with two continuous derivatives. With "code1", the two powers meet at 0.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
    >>> print(f"{fg.yields(workspace.nll(), {'rate': 2})['SR'].samples['background'].sum:.1f}")
    12.1
    """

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
    r"""A systematic uncertainty on a sample's shape, given by two varied histograms.

    Parameters
    ----------
    name : str
        The name of its parameter. Modifiers of the same name share that parameter.
    low : array_like or histogram
        The sample's contents at -1 σ.
    high : array_like or histogram
        The sample's contents at +1 σ.

    Notes
    -----
    The parameter :math:`\alpha` starts at 0 within [-5, 5], and its constraint adds :math:`\alpha^2 / 2` to the loss.
    A bin with the nominal contents :math:`\nu`, and :math:`\nu_\pm` at ±1 σ, is shifted by

    .. math:: \alpha\,\frac{\nu_+ - \nu_-}{2} + g(\alpha) \left(\frac{\nu_+ + \nu_-}{2} - \nu\right).

    With the default interpolation "code4p", :math:`g` is :math:`(15\alpha^2 - 10\alpha^4 + 3\alpha^6) / 8` within ±1,
    and :math:`|\alpha|` beyond. With "code0" it is :math:`|\alpha|` everywhere. With "code2" it is :math:`\alpha^2`
    within ±1, and :math:`2|\alpha| - 1` beyond.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> sample = hf.Sample("background", [10, 20], [hf.HistoSys("scale", low=[12, 18], high=[8, 22])])
    >>> nll = fg.Workspace([hf.Channel("SR", [10, 20], [sample])]).nll()
    >>> fg.yields(nll, {"scale": 0.5})["SR"].total.values.round(2)
    array([ 9., 21.])
    """

    low: Bins
    high: Bins
    kind, binned = "histosys", ("low", "high")


@dataclass(frozen=True)
class ShapeSys(Modifier):
    r"""An uncertainty on each bin of one sample, independent between bins, with Poisson constraints.

    Parameters
    ----------
    name : str
        The name of its parameters, which are `name[0]`, `name[1]` and so on.
        No other sample may use it.
    errors : array_like
        The absolute error of each bin.

    Notes
    -----
    The contents :math:`\nu_b` of a bin become :math:`\gamma_b\nu_b`. For an error :math:`\sigma_b`, the constraint is
    a Poisson count of :math:`\tau_b = (\nu_b / \sigma_b)^2` events where :math:`\gamma_b\tau_b` are expected. A bin
    with no yield or no error has its factor fixed at 1.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> sample = hf.Sample("background", [10, 20], [hf.ShapeSys("sideband", [2, 3])])
    >>> nll = fg.Workspace([hf.Channel("SR", [10, 20], [sample])]).nll()
    >>> fg.yields(nll)["SR"].total.errors.round(2)
    array([2., 3.])
    """

    errors: Bins
    kind, binned = "shapesys", ("errors",)


@dataclass(frozen=True)
class StatError(Modifier):
    r"""The statistical error of the simulation, as one factor for each bin that several samples share.

    Parameters
    ----------
    name : str
        The name of its parameters, which are `name[0]`, `name[1]` and so on.
        The samples of a channel that give the same name share them.
    errors : array_like, optional
        The absolute error of each bin of this sample. By default they come from the variances of its histogram.
    constraint : {"gaussian", "poisson"}, default "gaussian"
        The kind of constraint.

    Notes
    -----
    In each bin, a factor :math:`\gamma` multiplies all the samples :math:`s` that share it. Its relative error is

    .. math:: \delta = \frac{\sqrt{\sum_s \sigma_s^2}}{\sum_s \nu_s}.

    A Gaussian constraint adds :math:`(\gamma - 1)^2 / 2\delta^2` to the loss. A Poisson one is a count of
    :math:`1 / \delta^2` events where :math:`\gamma / \delta^2` are expected. A bin with no yield or no error has its
    factor fixed at 1.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> top = hf.Sample("top", [30], [hf.StatError("stat", [3])])
    >>> jets = hf.Sample("jets", [70], [hf.StatError("stat", [4])])
    >>> nll = fg.Workspace([hf.Channel("SR", [100], [top, jets])]).nll()
    >>> fg.yields(nll)["SR"].total.errors.round(2)
    array([5.])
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
    """A factor on a sample that is any expression of parameters.

    Parameters
    ----------
    name : str
        A name for the factor. Its parameters have their own names.
    expression : expression of Parameter
        One number, or one for each bin. A parameter that has the name of a modifier is that modifier's, and takes its
        start, bounds and constraint from there.

    Examples
    --------
    A signal that grows as the square of a coupling:

    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.Factor("strength", fg.Parameter("kappa", 1, 0, 5) ** 2)])
    >>> result = fg.fit(fg.Workspace([hf.Channel("SR", [20], [signal])]).nll())
    >>> print(f"{result.values['kappa']:.2f}")
    2.00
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
