"""The methods of `scipy.stats` distributions, frozen or not."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, lift
from fitgraph.tracing.scipy.distributions import CONTINUOUS, DISCRETE

METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf")


def _real(value: Any) -> Any:
    return Array(lift(value)).astype(float)


class Frozen:
    def __init__(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if name not in CONTINUOUS | DISCRETE:
            raise cannot(f"scipy.stats.{name}", "Write its formula with NumPy and scipy.special.")
        self._name, self._law, self._is_discrete = name, (CONTINUOUS | DISCRETE)[name], name in DISCRETE
        names = [*self._law.shapes.split(), "loc", *["scale"] * (not self._is_discrete)]
        given = dict(zip(names, args, strict=False))
        if (
            len(args) > len(names)
            or kwargs.keys() - {*names[len(args) :]}
            or {*self._law.shapes.split()} - {*given, *kwargs}
        ):
            raise TypeError(f"scipy.stats.{name} takes {', '.join(names)}.")
        self._given = {key: _real(each) for key, each in ({"loc": 0.0, "scale": 1.0} | given | dict(kwargs)).items()}

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        formula = (
            self._law.ppf
            if method == "ppf"
            else self._law.log_density
            if method.endswith(("pdf", "pmf"))
            else self._law.cdf
        )
        if method not in METHODS or formula is None:
            raise cannot(f"scipy.stats.{self._name}.{method}", "Write its formula with NumPy and scipy.special.")
        return lambda x: self._computed(method, _real(x))

    def _computed(self, method: str, x: Any) -> Any:
        law, loc, scale = self._law, self._given["loc"], self._given["scale"]
        shapes = [self._given[name] for name in law.shapes.split()]
        positive = (law.shapes if law.positive is None else law.positive).split()
        is_valid = functools.reduce(np.logical_and, (self._given[name] > 0 for name in positive), scale > 0)
        if "p" in self._given:
            is_valid = is_valid & (self._given["p"] >= 0) & (self._given["p"] <= 1)
        if callable(law.support):
            is_valid = is_valid & np.less_equal(*law.support(*shapes))
        if method == "ppf":
            assert law.ppf
            return np.where(is_valid & (x >= 0) & (x <= 1), loc + scale * law.ppf(x, *shapes), np.nan)
        z, (low, high) = (x - loc) / scale, law.support(*shapes) if callable(law.support) else law.support
        if method.endswith(("pdf", "pmf")):
            is_outside = (z < low) | (z > high) | (self._is_discrete and z != np.floor(z))
            logarithm = law.log_density(z, *shapes) - np.log(scale)
            found = (
                np.where(is_outside, -np.inf, logarithm)
                if method.startswith("log")
                else np.where(is_outside, 0.0, np.exp(logarithm))
            )
            return np.where(is_valid, found, np.nan)
        plain, ends = method.removeprefix("log"), (0.0, 1.0) if method.endswith("cdf") else (1.0, 0.0)
        z = np.floor(z) if self._is_discrete else z
        inner = (getattr(law, method) or (lambda *a: np.log(getattr(law, plain)(*a))))(z, *shapes)
        below, above = ends if method == plain else (0.0 if each else -math.inf for each in ends)
        found = np.where(z < low if self._is_discrete else z <= low, below, np.where(z >= high, above, inner))
        return np.where(is_valid, found, np.nan)


class MultivariateNormal:
    def __init__(self, mean: Any = None, cov: Any = 1.0) -> None:
        covariance = _real(cov)
        self._mean = _real(
            np.atleast_1d(_real(np.zeros(known(*covariance.node.shape[:1]) or 1) if mean is None else mean))
        )
        (self._size,) = known(*self._mean.node.shape)
        self._covariance = covariance if covariance.ndim == 2 else covariance * np.eye(self._size)

    def logpdf(self, x: Any) -> Any:
        lower, point = np.linalg.cholesky(self._covariance), _real(x)
        offsets = (point[..., None] if self._size == 1 and point.ndim < 2 else point) - self._mean
        pulls = np.sum(offsets[..., None, :] * np.linalg.inv(lower), axis=-1)
        return np.squeeze(
            -0.5 * (np.sum(pulls * pulls, axis=-1) + self._size * math.log(2 * math.pi))
            - np.sum(np.log(np.diag(lower)))
        )

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


def stand_in(function: Any) -> Callable[..., Any] | None:
    """For a distribution, which is called to freeze it, or for a method of one."""
    owner, method = getattr(function, "__self__", function), getattr(function, "__name__", "")
    kind = type(owner).__name__

    def frozen(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if kind == "multivariate_normal_gen":
            return MultivariateNormal(
                *args, **{key: each for key, each in kwargs.items() if key != "allow_singular" or each}
            )
        if kind == "multivariate_normal_frozen":
            return MultivariateNormal(owner.mean, owner.cov)
        law = getattr(owner, "dist", owner)
        name = getattr(law, "name", kind.removesuffix("_gen"))
        return Frozen(name, args, kwargs) if law is owner else Frozen(name, owner.args, owner.kwds)

    def call(*args: Any, **kwargs: Any) -> Any:
        if owner is function:
            return frozen(args, kwargs)
        x = args[0] if args else kwargs.pop(next(key for key in ("x", "k", "q") if key in kwargs))
        if not hasattr(distribution := frozen(args[1:], kwargs), method):
            raise cannot(f"scipy.stats.multivariate_normal.{method}", "Write its formula with NumPy.")
        return getattr(distribution, method)(x)

    return call if kind.endswith(("_gen", "_frozen")) else None
