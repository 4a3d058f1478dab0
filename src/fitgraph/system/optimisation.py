"""Optimises an output of a system: from names and limits to a problem in vectors, and back."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph.errors import InputError
from fitgraph.system.minimising import minimise
from fitgraph.system.optimality import NonlinearProgram

if TYPE_CHECKING:
    from fitgraph.system.system import System


# SciPy's other methods only warn, and then report a success that ignores the limits.
_CONSTRAINED = ("slsqp", "trust-constr", "cobyla", "cobyqa")
_BOUNDED = (*_CONSTRAINED, "l-bfgs-b", "tnc", "powell", "nelder-mead")


class Design(NamedTuple):
    """What is to be optimised. `names` are the inputs that are varied."""

    system: System
    objective: str
    names: Sequence[str]
    at: Mapping[str, Any]
    bounds: Mapping[str, Any]
    constraints: Mapping[str, Any]


@dataclass(frozen=True)
class Optimum:
    """The result of `System.optimize`.

    Attributes
    ----------
    values : dict
        The inputs, the objective and the constrained outputs at the optimum, by name.
    objective : float
        The value of the objective there.
    valid : bool
        Whether the point passed fitgraph's own tests of a local optimum.
    message : str
        Which test failed, or that the optimisation succeeded.
    architecture : str
        The architecture that was used: "mdf", "idf" or "sand".

    Examples
    --------
    >>> system = fg.System({"fence": lambda width, area: 2 * (width + area / width)})
    >>> best = system.optimize("fence", "width", {"width": 1.0, "area": 9.0}, bounds={"width": (0.1, 10)})
    >>> print(best.valid, f"{best.values['width']:.2f}")
    True 3.00
    """

    values: dict[str, Any]
    objective: float
    valid: bool
    message: str
    architecture: str = "mdf"
    _design: Design | None = field(default=None, repr=False, compare=False)

    def derivative(self, wrt: str) -> dict[str, Any]:
        """Compute how the optimum moves when an input that was held fixed changes.

        The bounds and constraints that the optimum has reached are taken to stay reached.

        Parameters
        ----------
        wrt : str
            The name of an input that was not varied.

        Returns
        -------
        dict
            The derivative of the objective and of each varied input, by name, with the axes of `wrt` last.

        Raises
        ------
        InputError
            If the optimum is not valid or not unique.

        Examples
        --------
        >>> system = fg.System({"fence": lambda width, area: 2 * (width + area / width)})
        >>> best = system.optimize("fence", "width", {"width": 1.0, "area": 9.0}, bounds={"width": (0.1, 10)})
        >>> print(f"{best.derivative('area')['width']:.3f}")
        0.167
        """
        from fitgraph.system.sensitivity import sensitivity

        if not self.valid or self._design is None:
            raise InputError(f"Only a valid optimum has derivatives. {self.message}")
        return sensitivity(self._design, self.values, wrt)

    def __getstate__(self) -> dict[str, Any]:
        # A system's functions may be ones that cannot be pickled.
        return vars(self) | {"_design": None}


def limits_of(given: Mapping[str, Any], like: Mapping[str, Any]) -> tuple[Any, Any]:
    """Lower and upper limits for all the elements of `like`, as vectors."""
    sides: tuple[list[Any], list[Any]] = [], []
    for name, value in like.items():
        pair = given.get(name, (None, None))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"The limits of '{name}' must be (lower, upper), not {pair!r}.")
        try:
            lower, upper = (
                [free if each is None else float(each) for each in np.broadcast_to(limit, np.shape(value)).flat]
                for limit, free in zip(pair, (-np.inf, np.inf), strict=True)
            )
        except (TypeError, ValueError):
            raise InputError(
                f"The limits of '{name}' must be numbers that fit its shape {np.shape(value)}, not {pair!r:.60}."
            ) from None
        if not np.less_equal(lower, upper).all():
            raise InputError(f"The lower limit of '{name}' must not be above the upper one, as in {pair!r:.60}.")
        sides[0].extend(lower)
        sides[1].extend(upper)
    return np.array(sides[0], float), np.array(sides[1], float)


def optimise(design: Design, maximize: bool, method: str, options: Mapping[str, Any]) -> Optimum:
    system, objective, names, at, bounds, constraints = design
    for what, given, able in (("constraints", constraints, _CONSTRAINED), ("bounds", bounds, _BOUNDED)):
        if given and isinstance(method, str) and method.lower() not in able:
            raise InputError(f"The method {method!r} cannot keep to {what}. These can: {', '.join(able)}.")
    outputs, sign = [objective, *constraints], -1.0 if maximize else 1.0
    system.jacobian(outputs, names, at)
    start = {name: np.asarray(at[name], float) for name in names}
    ends = np.cumsum([value.size for value in start.values()])[:-1]

    def inputs(x: Any) -> dict[str, Any]:
        return {**at, **{n: part.reshape(start[n].shape)[()] for n, part in zip(names, np.split(x, ends), strict=True)}}

    @functools.lru_cache(maxsize=1)
    def values_at(key: bytes) -> Any:
        values = system.compute(outputs, inputs(np.frombuffer(key)))
        return np.concatenate(
            [sign * np.ravel(values[objective]), *(np.ravel(values[of]) for of in constraints)], dtype=float
        )

    @functools.lru_cache(maxsize=1)
    def evaluated(key: bytes) -> tuple[Any, Any]:
        vector, slopes = values_at(key), system.jacobian(outputs, names, inputs(np.frombuffer(key)))
        matrix = np.vstack(
            [np.hstack([np.reshape(slopes[of][n], (-1, start[n].size)) for n in names]) for of in outputs]
        )
        matrix[0] *= sign
        return vector, matrix

    first = system.compute(outputs, inputs(x0 := np.concatenate([value.ravel() for value in start.values()])))
    if np.ndim(first[objective]):
        raise InputError(f"The objective '{objective}' must be one number.")
    limited = {name: first[name] for name in constraints}
    lower, upper = map(np.concatenate, zip(limits_of(constraints, limited), limits_of(bounds, start), strict=True))
    labels = [name for each in (limited, start) for name, value in each.items() for _ in range(np.size(value))]
    problem = NonlinearProgram(lambda x: evaluated(x.tobytes()), lower, upper, labels, lambda x: values_at(x.tobytes()))
    x, fault = minimise(problem, x0, method, options)
    values = inputs(x) | system.compute(outputs, inputs(x))
    return Optimum(values, float(values[objective]), not fault, fault or "Optimization terminated successfully")
