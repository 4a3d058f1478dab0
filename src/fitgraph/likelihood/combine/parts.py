"""What a datacard's model is made of, besides the channels that it shares with HistFactory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory.channels import Sample
from fitgraph.likelihood.histfactory.modifiers import Bins, Modifier, NormFactor, with_varied_contents
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.model.formula.parser import Expression


@dataclass(frozen=True)
class LogNormal(Modifier):
    """The factors on the yield at -1 and at +1."""

    low: float
    high: float
    kind = "lnN"


@dataclass(frozen=True)
class LogUniform(LogNormal):
    kind = "lnU"


@with_varied_contents
@dataclass(frozen=True)
class Morph(Modifier):
    """The contents, with the nominal sum, where the parameter times `scale` is -1 and +1."""

    low: Bins
    high: Bins
    scale: float
    kind, binned = "shape", ("low", "high")


@dataclass(frozen=True)
class LogMorph(Morph):
    """Interpolates the logarithm of the contents."""

    kind = "shapeN"


@dataclass(frozen=True)
class RateParam(NormFactor):
    """A factor that is a parameter, or the value of a formula."""

    kind = "rateParam"


@dataclass(frozen=True)
class Sideband(Modifier):
    """A factor that is the number of events expected in a control region."""

    kind = "gmN"


@dataclass(frozen=True)
class BinErrors(Modifier):
    """Errors of the simulation. By bin, `shared` names the parameter of the total, and `own` the process's own."""

    errors: Bins
    shared: Mapping[int, str] = field(hash=False)
    own: Mapping[int, str] = field(hash=False)
    kind, binned = "autoMCStats", ("errors",)


@dataclass(frozen=True)
class Process(Sample):
    """If it `keeps_sum`, the morphed contents are scaled back to the nominal sum."""

    keeps_sum: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({type(each) for each in self.modifiers if isinstance(each, Morph)}) > 1:
            raise InputError(f"Both shape and shapeN apply to the process '{self.name}'.")


@dataclass(frozen=True)
class CardParameter(ParameterSet):
    """One parameter that is declared. If it is `standalone`, it stays in the fit when no channel uses it."""

    standalone: bool = False


class Formula(NamedTuple):
    """`arguments` name parameters or other formulas. Those have a lower `depth`."""

    expression: Expression
    arguments: Mapping[str, str]
    depth: int


def bin_parameter(channel: str, place: int | None = None, process: str | None = None) -> str:
    """Combine's name for the autoMCStats of a channel, of one of its bins, or of one process in that."""
    return f"prop_bin{channel}" + ("" if place is None else f"_bin{place}") + (f"_{process}" if process else "")


def free(name: str, start: float, bounds: tuple[float, float], fixed: bool = False) -> CardParameter:
    return CardParameter(name, True, [start], [bounds], [fixed])


def normal(name: str, mean: float, low: float, high: float, bounds: tuple[float, float]) -> CardParameter:
    sigma, skew = (high + low) / 2, (high - low) / 2
    return CardParameter(name, True, [mean], [bounds], [False], "gaussian", [mean], [sigma], skew=skew)


def counted(name: str, start: float, count: float) -> CardParameter:
    """The mean of a Poisson count. The upper bound lies over 7 σ away."""
    bounds = 0.0, count + 8 * count**0.5 + 30
    return CardParameter(name, True, [start], [bounds], [False], "poisson", [count], factors=[1.0])
