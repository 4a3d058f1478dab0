"""The normal density of several observables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.evaluate import evaluate
from fitgraph.model.data.covariance import cholesky_of
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.pdf.arguments import observable_list
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Parameter, Value, as_values, variables_in
from fitgraph.tracing.array import Array


class MultivariateNormal(Pdf):
    r"""A Gaussian in up to four observables, which may be correlated.

    Parameters
    ----------
    x : list of Observable
        The observables.
    mean : list of Value
        The position of the peak in each observable.
    covariance : matrix of Value
        The covariance matrix, as an array or a list of rows. It must be symmetric and positive definite at the start
        values. Its entries can depend on parameters, but not on observables.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    .. math:: f(x) \propto \exp\left(-\frac{1}{2} (x - \mu)^T C^{-1} (x - \mu)\right)

    Here μ is `mean` and C is `covariance`. It is normalised over the observables' ranges by numerical integration.
    RooFit calls it RooMultiVarGaussian.

    Examples
    --------
    >>> x, y = fg.Observable("x", -5, 5), fg.Observable("y", -5, 5)
    >>> peak = fg.pdf.MultivariateNormal([x, y], mean=[0, 0], covariance=[[1, 0.5], [0.5, 1]])
    >>> peak.pdf({"x": [1, 1], "y": [1, -1]}).round(3)
    array([0.094, 0.025])
    """

    def __init__(self, x: Sequence[Observable], mean: Sequence[Value], covariance: Any, *, name: str = "") -> None:
        self.name, self.x = name, observable_list(x, "MultivariateNormal")
        self.mean = as_values(mean, "The mean of MultivariateNormal")
        if len(self.mean) != len(self.x):
            raise InputError(f"MultivariateNormal has {len(self.x)} observables, and needs a mean for each.")
        what = "The covariance of MultivariateNormal"
        rows = [as_values(row, f"Each row of {what.lower()}") for row in covariance] if np.iterable(covariance) else []
        cholesky_of([[_at_start(entry) for entry in row] for row in rows], [each.name for each in self.x], what)
        self.covariance = [entry for row in rows for entry in row]
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.x

    def log_shape(self, *xs: Array) -> Any:
        count, lower, pulls = len(xs), dict[tuple[int, int], Any](), list[Any]()
        for i in range(count):
            for j in range(i + 1):
                rest = self.covariance[i * count + j] - sum(lower[i, k] * lower[j, k] for k in range(j))
                lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
            pulls.append((xs[i] - self.mean[i] - sum(lower[i, k] * pulls[k] for k in range(i))) * (1 / lower[i, i]))
        return -0.5 * sum(pull * pull for pull in pulls)


def _at_start(value: Array) -> float:
    if variables_in(Observable, [value.node]):
        raise InputError("The covariance of MultivariateNormal cannot depend on an observable.")
    starts = {parameter.name: parameter.start for parameter in variables_in(Parameter, [value.node])}
    return float(evaluate(with_values([value.node], starts), {})[0])
