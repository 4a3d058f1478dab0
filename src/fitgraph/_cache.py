"""A bounded cache in memory."""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Generic, TypeVar

T = TypeVar("T")


class LRUCache(Generic[T]):
    """Keeps the values that were asked for last. Safe to share between threads."""

    clearings: ClassVar[int] = 0
    _instances: ClassVar[weakref.WeakSet[LRUCache[Any]]] = weakref.WeakSet()
    _instances_lock = threading.RLock()

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.RLock()
        with LRUCache._instances_lock:
            self._instances.add(self)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        # Made under the lock, so that threads which want the same value make it once.
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
            value = self._values[key] = make()
            if len(self._values) > self._capacity:
                self._values.popitem(last=False)
            return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()

    @staticmethod
    def clear_all() -> None:
        with LRUCache._instances_lock:
            LRUCache.clearings += 1
            caches = list(LRUCache._instances)
        for cache in caches:
            cache.clear()

    @staticmethod
    def _after_fork() -> None:
        LRUCache._instances_lock = threading.RLock()
        for cache in LRUCache._instances:
            cache._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LRUCache._after_fork)
