"""Writes a value to the precision that its error supports."""

from __future__ import annotations

import math

# Beyond this, a float64 has no more digits to show.
_MAX_DIGITS = 15


def rounded(value: float, error: float) -> tuple[str, str]:
    """The error to two significant digits, and the value to the same place. Both share any power of ten."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.6g}", f"{error:.2g}"
    last, first = _exponent(error) - 1, _exponent(max(abs(value), error))
    if first - last >= _MAX_DIGITS or abs(first) > 300:
        return f"{value:.{_MAX_DIGITS}g}", f"{error:.2g}"
    if -4 < first < 7:
        return _to_place(value, last), _to_place(error, last)
    value_text, error_text = (f"{_to_place(number / 10.0**first, last - first)}e{first}" for number in (value, error))
    return value_text, error_text


def _exponent(number: float) -> int:
    """After rounding to two digits, so that 0.0996 counts as 0.10."""
    return int(f"{number:.1e}".partition("e")[2])


def _to_place(number: float, place: int) -> str:
    return f"{round(number, -place):z.{max(-place, 0)}f}"
