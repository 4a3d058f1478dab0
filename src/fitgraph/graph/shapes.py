"""Array shapes, whose lengths may be unknown until a graph runs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import zip_longest


@dataclass(frozen=True, slots=True)
class Dim:
    """A symbolic length, such as the number of events. Equal labels mean equal lengths."""

    label: Hashable

    def __hash__(self) -> int:
        return hash(self.label)

    def __repr__(self) -> str:
        return self.label if isinstance(self.label, str) else "n"


Length = int | Dim
Shape = tuple[Length, ...]


class UnknownLengthError(Exception):
    """An operation needs the actual values of some symbolic lengths."""

    def __init__(self, *lengths: Length) -> None:
        super().__init__(f"This operation needs known lengths, and got {lengths}.")
        self.dims = frozenset(length for length in lengths if isinstance(length, Dim))


def known(*lengths: Length) -> tuple[int, ...]:
    """The lengths as integers, if none is symbolic."""
    numbers = tuple(length for length in lengths if isinstance(length, int))
    if len(numbers) < len(lengths):
        raise UnknownLengthError(*lengths)
    return numbers


def resolve(shape: Shape, sizes: Mapping[Dim, int]) -> tuple[int, ...]:
    return tuple([length if isinstance(length, int) else sizes[length] for length in shape])


def learn_sizes(shape: Shape, actual: tuple[int, ...], sizes: dict[Dim, int]) -> None:
    """Record what an array's actual shape says of the symbolic one, refusing a contradiction."""
    pairs = zip(shape, actual, strict=False)
    expected = [sizes.setdefault(length, size) if isinstance(length, Dim) else length for length, size in pairs]
    if tuple(expected) != actual or len(shape) != len(actual):
        raise ValueError(f"Expected an array of shape {tuple(sizes.get(n, n) for n in shape)}, and got {actual}.")  # type: ignore[arg-type]


def broadcast_shapes(first: Shape, second: Shape) -> Shape:
    """NumPy's broadcasting rule. A symbolic length matches only itself and 1."""
    if not second or first == second:
        return first
    if not first:
        return second
    result: list[Length] = []
    for a, b in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if a != b and a != 1 and b != 1:
            known(a, b)
            raise ValueError(f"Arrays of shapes {first} and {second} cannot be broadcast together.")
        result.append(b if a == 1 else a)
    return tuple(reversed(result))
