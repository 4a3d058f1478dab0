"""Turns what a library raises on a damaged file into a message for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fitgraph.errors import InputError


class _TooLargeError(InputError, MemoryError):
    """It is a MemoryError too, for programs that catch those."""


def out_of_memory(label: str) -> InputError:
    return _TooLargeError(
        f"There is not enough memory to read {label}. Split it, or keep events in Parquet or ROOT files and read only "
        "the columns that are needed."
    )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report a library's failure on a file as bad input."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except MemoryError as error:
        raise out_of_memory(f"'{path}'") from error
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot open '{path}': {error.strerror or error}.") from error
    # Damaged bytes make the libraries raise nearly every kind of exception.
    except Exception as error:
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"Cannot read '{path}' as {kind} ({detail}). The file is damaged, cut short or in another format: "
            "copy or write it again, or correct its extension."
        ) from error
