"""Each public function, class and method has a docstring that fits its signature, and an example that runs.

Examples may use `np` and `fg`, and run in an empty folder. Choose some with -k and part of a module's path.
"""

import doctest
import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString

import fitgraph as fg

API = runpy.run_path(str(Path(__file__).resolve().parent.parent / "tools" / "list_api.py"))
REFERENCE = API["Reference"]()


def public():
    """Functions, classes, and members of classes, each with the names of the arguments that a user gives it."""
    found = {}
    for value in (value for values in REFERENCE.namespaces.values() for value in values.values()):
        if inspect.isfunction(function := API["function_of"](value)):
            found[function] = list(inspect.signature(function).parameters)
    for kind in REFERENCE.classes:
        is_made = kind in REFERENCE.names and API["constructor"](kind)
        arguments = list(inspect.signature(kind.__init__).parameters)[1:] if is_made else []
        found[kind] = [name for name in arguments if name != API["INTERNAL_ARGUMENTS"].get(kind)]
        for member in REFERENCE.own_members(kind).values():
            if isinstance(member, API["PROPERTIES"]):
                found[API["function_of"](member)] = None
            elif member is not None:
                names = list(inspect.signature(function := API["function_of"](member)).parameters)
                found[function] = names[not isinstance(member, staticmethod) :]
    return dict(sorted(found.items(), key=lambda item: name_of(item[0])))


def name_of(value):
    return f"{value.__module__.removeprefix('fitgraph.')}.{value.__qualname__}"


def names_in(entries):
    return [name.strip().lstrip("\\*") for entry in entries for name in entry.name.split(",")]


PUBLIC = public()


@pytest.mark.parametrize("value", PUBLIC, ids=name_of)
def test_it_is_documented(value, tmp_path, monkeypatch):
    text = inspect.cleandoc(value.__doc__ or "")
    parts, arguments = NumpyDocString(text), PUBLIC[value]
    assert len(parts["Summary"]) == 1 and parts["Summary"][0].endswith("."), "It needs a sentence of one line first."
    if arguments is None:
        return
    assert names_in(parts["Parameters"]) == arguments
    assert all(entry.desc for entry in parts["Parameters"])
    if inspect.isclass(value):
        own = REFERENCE.own_members(value)
        fields = {name for name, member in own.items() if member is None}
        assert fields - set(arguments) <= set(names_in(parts["Attributes"])) <= set(REFERENCE.members(value))
    else:
        assert bool(parts["Returns"] or parts["Yields"]) == (value.__annotations__["return"] not in (None, "None"))

    if name_of(value).startswith("inference.bayes"):
        pytest.importorskip("nutpie")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "fg": fg}, name_of(value), None, 0)
    assert any(example.want for example in test.examples), "It needs an example that shows a result."
    assert not any(example.options.get(doctest.SKIP) for example in test.examples)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, out=report.append).failed, "".join(report)
