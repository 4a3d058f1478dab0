"""What tests and limits ask of a calculator, whether it uses the asymptotic formulae or toys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from fitgraph._typing import Floats


class PValues(NamedTuple):
    """The fields of `HypoTest`."""

    cls: float
    expected: tuple[float, ...]
    p_value: float
    clb: float
    q: float
    q_asimov: float
    error: float = 0.0


class Limits(NamedTuple):
    """The observed limit comes first in `values` and `errors`, and then that of each quantile.

    `curve` gives CLs with a row for each point, and its columns in that order.
    """

    values: Sequence[float]
    errors: Sequence[float]
    curve: Callable[[Sequence[float]], Floats]
    points: tuple[float, ...] = ()


class Calculator(Protocol):
    def test(self, value: float) -> PValues: ...

    def discovery(self) -> tuple[float, float, float]:
        """The significance, its p-value, and the Monte Carlo error of that."""

    def limits(self, level: float, quantiles: Sequence[float]) -> Limits: ...

    def account(self) -> dict[str, Any]:
        """The fields of a result that tell how it went: its `problems`, after a warning, and those of any toys."""
