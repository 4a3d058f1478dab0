"""Warnings about names that are allowed to match nothing, but look like a misspelling of one that would match."""

from __future__ import annotations

import difflib
import re
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from fitgraph.errors import FitgraphWarning
from fitgraph.model.variables import unknown_name

if TYPE_CHECKING:
    from fitgraph.likelihood.loss import Loss

# Each is compared with every name of the model, which may have thousands.
_MAX_COMPARED = 20


def likely_meant(name: str, names: Collection[str]) -> str | None:
    """A name that differs as by a slip of the fingers, and not only in its numbers, as theta_1 and theta_2 do."""
    for other in [] if name in names else difflib.get_close_matches(name, names, 1):
        is_slip = (
            sorted(other.lower()) == sorted(name.lower()) or difflib.SequenceMatcher(None, name, other).ratio() >= 0.75
        )
        if is_slip and re.sub(r"\d+", "0", other) != re.sub(r"\d+", "0", name):
            return other
    return None


def warn_caller(message: str) -> None:
    """At the user's own line, however deep in the package this is called."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    level = next((level for level, name in enumerate(modules, 1) if not name.startswith("fitgraph.")), 2)
    warnings.warn(message, FitgraphWarning, stacklevel=level)


def misspelt_constraints(loss: Loss) -> tuple[str, ...]:
    """A sentence for each parameter that only one of the user's constraints has, and that is named like the model's."""
    parts = list(_parts_of(loss))
    constrained = Counter(name for part in parts if part._is_users_constraint for name in part.names)
    if not constrained:
        return ()
    model = dict.fromkeys(name for part in parts if not part._is_users_constraint for name in part._own_names())
    stray = [name for name, uses in constrained.items() if uses == 1 and name not in model]
    return tuple(
        f"The constraint on '{name}' has no effect on the model. {unknown_name(name, model, 'model parameter')}"
        for name in stray[:_MAX_COMPARED]
        # If the similar one is constrained too, the user knows of both, as with correlated jes_a and jes_b.
        if (meant := likely_meant(name, model)) and meant not in constrained
    )


def _parts_of(loss: Loss) -> Iterator[Loss]:
    """Its terms, with their constraints and the channels that they mask."""
    for term in loss._terms():
        yield term
        for inner in (*getattr(term, "constraints", ()), *term._masked):
            yield from _parts_of(inner)
