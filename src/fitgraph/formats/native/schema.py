"""The layout of the file. The model's own classes check the numbers. An infinite bound is null."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fitgraph.formats.histfactory.schema import Strict
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.combine import parts
from fitgraph.likelihood.histfactory import modifiers

Positive = Annotated[float, Meta(gt=0, le=1e300)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Bounds = tuple[float | None, float | None]


class Named(Strict):
    name: str
    type: str


class Ends(Named):
    low: Positive
    high: Positive


class Templates(Named):
    low: list[float]
    high: list[float]


class Morph(Templates):
    scale: Positive


class Errors(Named):
    errors: list[float]


class StatError(Errors):
    constraint: str


class BinErrors(Errors):
    shared: list[tuple[int, str]]
    own: list[tuple[int, str]]


class BinFactors(Named):
    parameters: list[str]


class Input(Strict):
    name: str
    start: float
    bounds: Bounds
    fixed: bool


class Factor(Named):
    inputs: list[Input]
    graph: dict[str, Any]


# The modifiers that each kind of channel takes, with their layouts.
HISTFACTORY: dict[type[modifiers.Modifier], type[Struct]] = {
    **dict.fromkeys([hf.NormFactor, hf.Lumi, hf.ShapeFactor], Named),
    hf.NormSys: Ends,
    hf.HistoSys: Templates,
    hf.ShapeSys: Errors,
    hf.StatError: StatError,
    hf.Factor: Factor,
    modifiers.BinFactors: BinFactors,
}
COMBINE: dict[type[modifiers.Modifier], type[Struct]] = {
    **dict.fromkeys([hf.NormFactor, parts.RateParam, parts.Sideband], Named),
    parts.LogNormal: Ends,
    parts.LogUniform: Ends,
    parts.Morph: Morph,
    parts.LogMorph: Morph,
    parts.BinErrors: BinErrors,
    hf.Factor: Factor,
    modifiers.BinFactors: BinFactors,
}


class Sample(Strict):
    name: str
    nominal: list[float]
    modifiers: list[dict[str, Any]]
    keeps_sum: bool = False
    is_positive: bool = False


class Axis(Strict):
    edges: Annotated[list[Finite], Meta(min_length=2)]
    name: str = ""
    title: str = ""


class Channel(Strict):
    name: str
    interpolation: Literal["Combine"] | dict[str, str]
    observed: list[float]
    samples: list[Sample]
    axis: Axis | None = None


class Setting(Strict):
    name: str
    inits: list[float] | None = None
    bounds: list[Bounds] | None = None
    fixed: bool | None = None
    auxdata: list[float] | None = None
    sigmas: list[float] | None = None
    factors: list[float] | None = None


class Measurement(Strict):
    name: str
    poi: str | None
    settings: list[Setting]


class Gaussian(Strict, tag_field="type", tag="gaussian"):
    mean: Finite
    sigma: Positive
    skew: Finite


class Poisson(Strict, tag_field="type", tag="poisson"):
    count: Annotated[float, Meta(ge=0, le=1e300)]
    factor: Positive = 1.0


class Parameter(Input):
    constraint: Gaussian | Poisson | None
    standalone: bool


class Formula(Strict):
    name: str
    expression: str
    arguments: dict[str, str]


class Densities(Strict):
    hs3: dict[str, Any]
    analysis: str | None
    likelihood: dict[str, Any]
    channels: dict[str, str]
    constraints: list[str]
    parameters: dict[str, str]


class Workspace(Strict):
    format: str
    version: int
    channels: list[Channel]
    densities: list[Densities]
    masked: list[str]
    parameters: list[Parameter]
    formulas: list[Formula]
    groups: dict[str, list[str]]
    measurements: Annotated[list[Measurement], Meta(min_length=1)]
