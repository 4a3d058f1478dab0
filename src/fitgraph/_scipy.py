"""SciPy's compiled routines, without the time that importing their packages takes.

`scipy.linalg` and `scipy.special` need 0.2 s for their support of other array libraries, which is a third of a short
command. Their extension modules need 0.01 s, and hold the very objects that the packages export.
"""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any


def _extension(name: str) -> ModuleType | None:
    if name not in sys.modules:
        import scipy

        folder = os.path.join(scipy.__path__[0], name.split(".")[1])
        if (spec := importlib.machinery.PathFinder.find_spec(name, [folder])) is None or spec.loader is None:
            return None
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        sys.modules[name] = module
    return sys.modules[name]


class Routines:
    """Stands in for a public module. What its `extension` lacks in this version of SciPy comes from the module."""

    def __init__(self, public: str, extension: str) -> None:
        self._public, self._extension = public, functools.partial(_extension, extension)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._extension(), name, None) or getattr(importlib.import_module(self._public), name)
        setattr(self, name, found)
        return found


blas = Routines("scipy.linalg.blas", "scipy.linalg._fblas")
lapack = Routines("scipy.linalg.lapack", "scipy.linalg._flapack")
special = Routines("scipy.special", "scipy.special._special_ufuncs")
