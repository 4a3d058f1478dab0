"""A measurement: the parameter of interest, and settings that replace the modifiers' defaults."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory.channels import refuse_repeats, tuple_of
from fitgraph.likelihood.histfactory.modifiers import bin_contents, checked_name
from fitgraph.model.variables import checked_bounds


@dataclass(frozen=True)
class Setting:
    """Replaces defaults of the parameters of the modifier `name`. The fields are pyhf's.

    Each is stored with one entry for each parameter. A single number or pair stands for a modifier with one.
    """

    name: str
    inits: Any = None
    bounds: Any = None
    fixed: bool | None = None
    auxdata: Any = None
    sigmas: Any = None
    factors: Any = None

    def __post_init__(self) -> None:
        checked_name(self.name, "parameter")
        for field in "inits", "auxdata", "sigmas", "factors":
            if (given := getattr(self, field)) is not None:
                listed = given if isinstance(given, list | tuple | np.ndarray) else [given]
                object.__setattr__(self, field, bin_contents(listed, f"The '{field}' of '{self.name}'"))
        if self.bounds is not None:
            pairs = np.atleast_2d(np.array(self.bounds, object))
            if pairs.ndim != 2 or pairs.shape[1] != 2:
                raise InputError(
                    f"The bounds of '{self.name}' must be pairs of (lower, upper), not {self.bounds!r:.60}."
                )
            object.__setattr__(self, "bounds", tuple(checked_bounds(self.name, *pair) for pair in pairs))
        if self.fixed is not None and not isinstance(self.fixed, bool):
            raise InputError(f"The 'fixed' of '{self.name}' must be true or false, not {self.fixed!r:.60}.")


@dataclass(frozen=True)
class Measurement:
    """A parameter of interest, and settings for the parameters."""

    name: str
    poi: str | None = None
    settings: Sequence[Setting] = ()

    def __post_init__(self) -> None:
        checked_name(self.name, "measurement")
        object.__setattr__(self, "poi", getattr(self.poi, "name", self.poi) or None)
        object.__setattr__(self, "settings", tuple_of(Setting, self.settings, f"The settings of '{self.name}'"))
        refuse_repeats((f"settings for '{s.name}'" for s in self.settings), f"The measurement '{self.name}'")
