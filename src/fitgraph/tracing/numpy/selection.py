"""`x[mask]` for a traced mask. Its length varies, so it keeps every element and remembers which ones count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.tracing.array import Array, Traced, cannot


def _refusal() -> Exception:
    return cannot(
        "this use of elements chosen by a traced mask, which can only be summed or assigned through the same mask",
        "Use np.where.",
    )


class Selection(np.lib.mixins.NDArrayOperatorsMixin, Traced):
    def __init__(self, whole: Any, mask: Array) -> None:
        self.whole, self.mask = whole, mask

    def under(self, mask: Array) -> Any:
        if mask.node is not self.mask.node:
            raise _refusal()
        return self.whole

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)
        if method != "__call__" or options or any(np.ndim(x) for x in inputs if not isinstance(x, Selection)):
            raise _refusal()
        return Selection(ufunc(*(x.under(self.mask) if isinstance(x, Selection) else x for x in inputs)), self.mask)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if function not in (np.sum, np.mean) or len(args) > 1 or kwargs:
            raise _refusal()
        return self.sum() if function is np.sum else self.mean()

    def sum(self) -> Any:
        return np.sum(np.where(self.mask, self.whole, 0))

    def mean(self) -> Any:
        return self.sum() / self.size

    @property
    def size(self) -> Any:
        return np.sum(self.mask)

    @property
    def dtype(self) -> Any:
        return self.whole.dtype

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A traced array has no attribute '{name}'.")
        raise _refusal()

    def __getitem__(self, *_: Any) -> Any:
        raise _refusal()

    def __len__(self) -> int:
        raise _refusal()

    __bool__ = __iter__ = __float__ = __index__ = __len__
    __setitem__ = __array__ = __getitem__
