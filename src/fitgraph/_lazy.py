"""Packages whose parts are imported when one of their names is first used."""

import gc
import sys
from collections.abc import Callable, Mapping
from typing import Any


def attributes(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. `homes` has the names of each of its modules, between spaces."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        # Imports make many objects and no garbage.
        if collects := gc.isenabled():
            gc.disable()
        try:
            # As `from home import name`, which also finds a submodule.
            found = getattr(__import__(f"{package}.{home_of[name]}", fromlist=[name]), name)
        finally:
            if collects:
                gc.enable()
        setattr(sys.modules[package], name, found)
        return found

    return find, lambda: sorted([*home_of, *{"__version__"} & vars(sys.modules[package]).keys()])
