"""A helper for iterables."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def first_of(items: Iterable[T]) -> T | None:
    """The first item, or None if there is none."""
    return next(iter(items), None)
