"""Binned template models, as in HistFactory and pyhf: the parts that a `Workspace` is built from."""

from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.combinations import combination
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.modifiers import (
    Factor,
    HistoSys,
    Lumi,
    NormFactor,
    NormSys,
    ShapeFactor,
    ShapeSys,
    StatError,
)

__all__ = [
    "Channel",
    "Factor",
    "HistoSys",
    "Lumi",
    "Measurement",
    "NormFactor",
    "NormSys",
    "Sample",
    "Setting",
    "ShapeFactor",
    "ShapeSys",
    "StatError",
    "combination",
]
