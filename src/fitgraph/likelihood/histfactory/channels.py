"""Channels and their samples, checked as they are built."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory.axes import Flattened, check_axes
from fitgraph.likelihood.histfactory.modifiers import (
    BinFactors,
    Bins,
    Factor,
    Modifier,
    StatError,
    bin_contents,
    checked_name,
)

T = TypeVar("T")


def tuple_of(kind: type[T], items: Any, what: str) -> tuple[T, ...]:
    if not isinstance(items, list | tuple):
        raise InputError(f"{what} must be a list, not {items!r:.60}.")
    for item in items:
        if not isinstance(item, kind):
            raise InputError(f"{what} must each be a {kind.__name__}, not {item!r:.60}.")
    return tuple(items)


def refuse_repeats(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{where} has {name} {'twice' if count == 2 else f'{count} times'}.")


@dataclass(frozen=True)
class Sample:
    """One process in a channel: its expected contents, and the modifiers that change them.

    Parameters
    ----------
    name : str
        The name of the process.
    nominal : array_like or histogram
        The expected contents of each bin, as a list, an array or a UHI histogram. Several axes are flattened.
    modifiers : list of Modifier, optional
        Its free factors and systematic uncertainties.

    Notes
    -----
    The shifts of all `HistoSys` modifiers are added to `nominal`, and the sum is multiplied by the factors of all the
    other modifiers.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> hf.Sample("signal", [2, 6, 7], [hf.NormFactor("mu"), hf.NormSys("efficiency", 0.9, 1.1)]).nominal
    (2.0, 6.0, 7.0)
    """

    name: str
    nominal: Bins
    modifiers: Sequence[Modifier] = ()

    def __post_init__(self) -> None:
        checked_name(self.name, "sample")
        where = f"The sample '{self.name}'"
        modifiers = tuple(map(self._with_errors, tuple_of(Modifier, self.modifiers, f"The modifiers of '{self.name}'")))
        object.__setattr__(self, "nominal", bin_contents(self.nominal, where))
        object.__setattr__(self, "modifiers", modifiers)
        refuse_repeats((f"the {modifier}" for modifier in modifiers), where)
        check_axes(self._histograms(), where)
        for modifier in modifiers:
            lengths = [len(modifier._stored(field)) for field in modifier.binned]
            lengths += [len(modifier.parameters)] if isinstance(modifier, BinFactors) else []
            for length in modifier.expression.shape if isinstance(modifier, Factor) else lengths:
                if length != len(self.nominal):
                    raise InputError(f"{where} has {len(self.nominal)} bins, and its {modifier} has {length}.")

    def _histograms(self) -> Iterator[tuple[str, Any]]:
        """Those that have axes, each with what to call it."""
        if isinstance(self.nominal, Flattened):
            yield f"the nominal contents of '{self.name}'", self.nominal
        for modifier in self.modifiers:
            for field in modifier.binned:
                if getattr(contents := modifier._stored(field), "axes", None):
                    yield f"the '{field}' of the {modifier} of '{self.name}'", contents

    def _with_errors(self, modifier: Modifier) -> Modifier:
        if not isinstance(modifier, StatError) or modifier.errors is not None:
            return modifier
        variances = self.nominal.variances() if hasattr(self.nominal, "variances") else None
        if variances is None:
            raise InputError(f"The {modifier} needs errors, since '{self.name}' is not a histogram with variances.")
        return dataclasses.replace(modifier, errors=np.sqrt(np.ravel(variances)))


@dataclass(frozen=True)
class PositiveSample(Sample):
    """Its contents are cut off at 0 once they are morphed, as in ROOT's HistFactory."""


@dataclass(frozen=True)
class Channel:
    """One region of an analysis: the observed histogram, and the samples whose sum predicts it.

    Parameters
    ----------
    name : str
        The name of the region.
    observed : array_like or histogram
        The observed count in each bin.
    samples : list of Sample
        The processes, each with the same bins and a name of its own.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> channel = hf.Channel("SR", [15], [signal, background])
    >>> channel.observed, [sample.name for sample in channel.samples]
    ((15.0,), ['signal', 'background'])
    """

    name: str
    observed: Bins
    samples: Sequence[Sample]

    def __post_init__(self) -> None:
        checked_name(self.name, "channel")
        where = f"The channel '{self.name}'"
        object.__setattr__(self, "observed", bin_contents(self.observed, f"The observation of '{self.name}'"))
        object.__setattr__(self, "samples", tuple_of(Sample, self.samples, f"The samples of '{self.name}'"))
        if not self.samples or not self.observed:
            raise InputError(f"{where} has no {'bins' if self.samples else 'samples'}.")
        refuse_repeats((f"the sample '{sample.name}'" for sample in self.samples), where)
        if (least := min(self.observed)) < 0:
            raise InputError(f"{where} has a negative observed count ({least:g}) in bin {self.observed.index(least)}.")
        check_axes([("the observation", self.observed), *(h for s in self.samples for h in s._histograms())], where)
        for sample in self.samples:
            if len(sample.nominal) != len(self.observed):
                raise InputError(
                    f"{where} has {len(self.observed)} observed bins, and its sample '{sample.name}' has "
                    f"{len(sample.nominal)}."
                )
