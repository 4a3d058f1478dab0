"""A fitted model's curve with its errors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.inference.fit.propagation import Estimate
from fitgraph.likelihood.loss import Loss
from fitgraph.model.data.columns import finite_floats

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


def band(result: Result, points: Any, loss: Loss | None, observable: Any, factor: Any) -> Estimate:
    x = finite_floats(np.atleast_1d(points), "The list of points")
    if not len(x):
        raise InputError("The list of points is empty.")
    if factor is not None:
        from fitgraph.likelihood.panels.density_curve import linearised_factor

        if loss is not None or observable is not None:
            raise InputError("A factor has one observable and belongs to no term, so leave out observable= and loss=.")
        return result._estimate(*linearised_factor(factor, x, result.values))
    term = _term(result, loss)
    return result._estimate(*term._linearised_curve(x, getattr(observable, "name", observable), result.values))


def _term(result: Result, loss: Loss | None) -> Loss:
    terms = [each for each in (loss or result.loss)._terms() if each._has_curve]
    if not terms:
        raise InputError("A band needs a density or a function. For workspaces and templates, use fg.yields.")
    if len(terms) > 1:
        raise InputError(f"This fit has {len(terms)} curves. Choose one by its term of the sum, with loss=.")
    return terms[0]
