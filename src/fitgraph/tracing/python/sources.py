"""Finds the syntax tree of a function, and makes sure that it is the code that is running."""

from __future__ import annotations

import ast
import dis
import itertools
import linecache
import os
import sys
import types
import warnings
from collections.abc import Iterator

from fitgraph._cache import LRUCache

Definition = ast.FunctionDef | ast.Lambda
_parsed: LRUCache[tuple[list[str], dict[int, list[Definition]]]] = LRUCache(32)

_LIBRARIES = frozenset(["fitgraph", "numpy", "scipy", "pandas", "matplotlib", "mpmath", "iminuit", "_pytest"])
_STANDARD_FOLDER = os.path.dirname(ast.__file__)


def is_library(module: str) -> bool:
    """Whether code of this module is taken as it is: neither rewritten nor watched for changes."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    # The user's own wave.py or signal.py may have taken the name.
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return file.startswith(_STANDARD_FOLDER) or not file.endswith(".py")


def _definitions(text: str) -> dict[int, list[Definition]]:
    """By the line that their code starts on."""
    found: dict[int, list[Definition]] = {}
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            found.setdefault(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))), []).append(node)
    return found


def definition_of(function: types.FunctionType) -> Definition | None:
    """None if there is no source, or if the file has been edited since."""
    code = function.__code__
    try:
        # linecache gives the same list for as long as the file is the same, and the entry keeps it alive.
        lines = linecache.getlines(code.co_filename, function.__globals__)
        _, candidates = _parsed.get(id(lines), lambda: (lines, _definitions("".join(lines)))) if lines else ([], {})
    except SyntaxError:
        return None
    named = [
        node for node in candidates.get(code.co_firstlineno, ()) if getattr(node, "name", "<lambda>") == code.co_name
    ]
    # pytest rewrites the assertions of test modules, so their code differs from their source.
    if any(name.startswith("@py") for each in _nested(code) for name in (*each.co_varnames, *each.co_names)):
        return named[0] if len(named) == 1 else None
    return next((node for node in named if _essence(compiled(node, code)) == _essence(code)), None)


def compiled(node: Definition, like: types.CodeType, also_free: tuple[str, ...] = ()) -> types.CodeType:
    """The code of a definition, with the free variables and the class that `like` has."""
    scopes = like.co_qualname.split(".")
    owners = [name for name, following in itertools.pairwise(scopes) if "<locals>" not in (name, following)]
    owner = next((name for name in reversed(owners) if name.isidentifier()), "_")
    free = [name for name in (*like.co_freevars, *also_free) if name != "__class__"]
    module = ast.parse(f"def outer({', '.join(free)}):\n class {owner}: pass")
    holder = module.body[0].body[0]  # type: ignore[attr-defined]
    holder.body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    if owner not in free:
        module.body[0].body.insert(0, ast.Global([owner]))  # type: ignore[attr-defined]
    with warnings.catch_warnings(action="ignore"):
        code = compile(ast.fix_missing_locations(module), like.co_filename, "exec", dont_inherit=True)
    for _ in range(3):
        # The last, since decorators and defaults may hold lambdas.
        code = [each for each in code.co_consts if isinstance(each, types.CodeType)][-1]
    return code


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _essence(code: types.CodeType) -> list[object]:
    """The names, numbers and operators in order, which do not depend on what was compiled along with it."""
    found: list[object] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for each in _nested(code):
        for instruction in dis.get_instructions(each):
            if isinstance(instruction.argval, int | float | complex) and instruction.opname == "LOAD_CONST":
                found.append(repr(instruction.argval))
            elif instruction.opname.startswith(("BINARY", "UNARY", "COMPARE", "LOAD_FAST", "STORE_FAST", "LOAD_DEREF")):
                found.append((instruction.opname, instruction.argval))
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SMALL_INT"):
                found.append(instruction.argval)
    return found
