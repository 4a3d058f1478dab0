"""What the reader of each event format hands to `Events`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fitgraph.model.data.columns import describe_row


@dataclass(frozen=True)
class EventSource:
    """A file's columns. Each is converted only on request, so that a bad one harms only those who use it."""

    label: str
    names: Sequence[str]
    rows: int
    read: Callable[[int], NDArray[Any]]
    locate: Callable[[int], str] = describe_row
    #: False if the file has no names, so that `names` are mere positions.
    named: bool = True
    #: Added to the message about a missing column.
    advice: str = ""


def position_names(count: int) -> list[str]:
    """Names for columns that have none."""
    return [str(position) for position in range(count)]
