"""Keeps BLAS to one thread for matrices of moderate size.

More gain nothing there, and on a busy machine their waiting for each other can make a fit ten times slower.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from fitgraph._scipy import lapack

# LAPACK starts threads for an inverse sooner than for a factorisation.
_SIZES, _SIZES_OF_INVERSES = range(96, 1500), range(24, 1500)
_lock = threading.Lock()
# For each block that is under way, the numbers of threads from before the first.
_before: list[list[int]] = []


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    # SciPy has a BLAS of its own, which must be loaded to be found.
    _ = lapack.dpotrf
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set(counts: Iterable[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=False):
        library.set_num_threads(count)
        # threadpoolctl 3.8 ignores other threads until this one lets go, and one of those may be the last to leave.
        getattr(library, "clear_controlling_thread", lambda: None)()


def suited_to(size: int, *, inverts: bool = False) -> AbstractContextManager[None]:
    return one_thread() if size in (_SIZES_OF_INVERSES if inverts else _SIZES) else nullcontext()


@contextmanager
def one_thread() -> Iterator[None]:
    """Some libraries have one setting and some one for each thread, so each block makes it and the last restores it."""
    with _lock:
        _before.append(_before[0] if _before else [library.num_threads for library in _libraries()])
        _set(itertools.repeat(1))
    try:
        yield
    finally:
        with _lock:
            counts = _before.pop()
            if not _before:
                _set(counts)
