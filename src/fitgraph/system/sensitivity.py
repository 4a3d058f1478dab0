"""The derivative of an optimum in a fixed input, from its first-order conditions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph.autodiff import numerical
from fitgraph.errors import InputError
from fitgraph.system.optimisation import Design, limits_of

_ACTIVE = 1e-6


def sensitivity(design: Design, values: Mapping[str, Any], wrt: str) -> dict[str, Any]:
    """The gradient of the Lagrangian and the active limits stay 0. Its Hessian is from differences of that gradient."""
    system, objective, names, at, bounds, constraints = design
    at = system._with_defaults({**at, **{name: values[name] for name in names}}, [wrt])
    if wrt in names or wrt not in at:
        raise InputError(f"'{wrt}' is not one of the inputs that were held fixed.")
    point = {name: np.asarray(at[name], float) for name in (*names, wrt)}
    outputs, ends = [objective, *constraints], np.cumsum([each.size for each in point.values()])
    count, z = int(ends[-2]), np.concatenate([each.ravel() for each in point.values()])

    def slopes(z: Any) -> Any:
        """Rows for the objective, the constraints and the bounds."""
        there = {
            name: part.reshape(point[name].shape)[()] for name, part in zip(point, np.split(z, ends[:-1]), strict=True)
        }
        found = system.jacobian(outputs, list(point), at | there)
        rows = [np.hstack([np.reshape(found[of][name], (-1, point[name].size)) for name in point]) for of in outputs]
        return np.vstack([*rows, np.eye(count, len(z))])

    limited, matrix = system.compute(list(constraints), at) if constraints else {}, slopes(z)
    now = np.concatenate([*map(np.ravel, limited.values()), z[:count]])
    lower, upper = map(
        np.concatenate,
        zip(limits_of(constraints, limited), limits_of(bounds, {n: point[n] for n in names}), strict=True),
    )
    sizes = np.maximum(abs(matrix[1:, :count]) @ abs(z[:count]), 1e-6)
    active = matrix[1:][is_active := np.minimum(now - lower, upper - now) <= _ACTIVE * sizes]
    multipliers = np.linalg.lstsq(active[:, :count].T, -matrix[0, :count])[0]
    weights = np.zeros(len(matrix))
    weights[0], weights[1:][is_active] = 1.0, multipliers
    hessian = numerical.jacobian(lambda z: (weights @ slopes(z))[:count], z)
    conditions = np.block(
        [[hessian[:, :count], active[:, :count].T], [active[:, :count], np.zeros((len(active),) * 2)]]
    )
    try:
        moves = np.linalg.solve(conditions, -np.vstack([hessian[:, count:], active[:, count:]]))[:count]
    except np.linalg.LinAlgError:
        raise InputError(
            "The optimum has no derivative: it is not unique, or its active limits are not independent."
        ) from None
    parts = zip(names, np.split(moves, ends[:-2]), strict=True)
    found = {name: part.reshape(point[name].shape + point[wrt].shape)[()] for name, part in parts}
    return found | {objective: (weights @ matrix)[count:].reshape(point[wrt].shape)[()]}
