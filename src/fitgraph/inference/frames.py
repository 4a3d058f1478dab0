"""Results as pandas tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Column = tuple[str, Any]


def frame(
    columns: Mapping[str, Any],
    problems: Sequence[str],
    *,
    named: Iterable[Column] = (),
    index: Column | None = None,
    **attrs: Any,
) -> DataFrame:
    """`named` are the columns that the user named, such as parameters. They come first, and yield to `columns`.

    Every table has a `valid` column, since `attrs` are neither printed nor written to CSV.
    """
    try:
        import pandas
    except ImportError:
        raise InputError('to_pandas needs pandas: pip install "fitgraph[pandas]".') from None
    own, first = {**columns, "valid": columns.get("valid", not problems)}, dict[str, Any]()
    for name, values in named:
        while name in own or name in first:
            name += "_"
        first[name] = values
    table = pandas.DataFrame(first | own, index=None if index is None else pandas.Index(index[1], name=index[0]))
    table.attrs.update(valid=not problems, problems=tuple(problems), **attrs)
    return table


def grid_columns(names: Sequence[str], points: Floats | tuple[Floats, ...]) -> list[Column]:
    """The coordinates of each point of a line or a grid, in the order in which values on it are ravelled."""
    axes = points if isinstance(points, tuple) else (points,)
    return [(name, each.ravel()) for name, each in zip(names, np.meshgrid(*axes, indexing="ij"), strict=True)]


def band_columns(quantiles: Sequence[float]) -> dict[str, Any]:
    """What tells the rows of an observed number and its expected band apart."""
    return {"kind": ["observed"] + ["expected"] * len(quantiles), "quantile": [np.nan, *quantiles]}
