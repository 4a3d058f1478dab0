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
    """Start values, bounds and constraints that replace the defaults of a modifier's parameters.

    The fields are pyhf's. Except for `fixed`, each is stored with one entry for each of the modifier's parameters. If
    it has only one, a single number or pair will do. A field that is left out keeps its default.

    Parameters
    ----------
    name : str
        The name of the modifier.
    inits : float or list, optional
        The start values.
    bounds : pair or list of pairs, optional
        The lower and upper bounds.
    fixed : bool, optional
        Whether all its parameters are held at their start values.
    auxdata : float or list, optional
        What the constraints measured: the centre of a Gaussian, or a Poisson count.
    sigmas : float or list, optional
        The widths of Gaussian constraints.
    factors : float or list, optional
        For Poisson constraints, the count that is expected when the parameter is 1.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> channel = hf.Channel("SR", [8], [signal, background])
    >>> workspace = fg.Workspace([channel], settings=[hf.Setting("mu", bounds=(-1, 5))])
    >>> print(f"{fg.fit(workspace.nll()).values['mu']:.2f}")
    -0.40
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
    """One way to fit a workspace: a parameter of interest, and settings for the parameters.

    Parameters
    ----------
    name : str
        The name that `measurement=` chooses it by.
    poi : str or Parameter, optional
        The parameter of interest.
    settings : list of Setting, optional
        At most one for each modifier.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> both = [hf.Measurement("full", "mu"), hf.Measurement("statistical", "mu", [hf.Setting("rate", fixed=True)])]
    >>> channel = hf.Channel("SR", [15], [signal, background])
    >>> fg.fit(fg.Workspace([channel], measurements=both, measurement="statistical").nll()).fixed
    ('rate',)
    """

    name: str
    poi: str | None = None
    settings: Sequence[Setting] = ()

    def __post_init__(self) -> None:
        checked_name(self.name, "measurement")
        object.__setattr__(self, "poi", getattr(self.poi, "name", self.poi) or None)
        object.__setattr__(self, "settings", tuple_of(Setting, self.settings, f"The settings of '{self.name}'"))
        refuse_repeats((f"settings for '{s.name}'" for s in self.settings), f"The measurement '{self.name}'")
