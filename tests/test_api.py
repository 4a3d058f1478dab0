"""docs/api.md is current, which pins the public names, their signatures and the command's flags."""

import ast
import importlib
import runpy
from pathlib import Path

import pytest

import fitgraph as fg

ROOT = Path(__file__).resolve().parent.parent
ADVICE = (
    "The public interface has changed. If released programs keep working (see CONTRIBUTING.md), "
    "run: python tools/list_api.py > docs/api.md"
)


@pytest.fixture(scope="module")
def pages():
    """The page as it is written and as the code gives it, each as (the library's lines, the command's)."""
    written = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    current = runpy.run_path(str(ROOT / "tools" / "list_api.py"))["page"]()
    return [[part.splitlines() for part in page.split("\n## The command\n")] for page in (written, current)]


def test_names_and_signatures_are_pinned(pages):
    (written, _), (current, _) = pages
    assert current == written, ADVICE


def test_subcommands_and_flags_are_pinned(pages):
    (_, written), (_, current) = pages
    assert current == written, ADVICE


def test_type_checkers_see_the_names_that_programs_get():
    statements = ast.walk(ast.parse(Path(fg.__file__).read_text(encoding="utf-8")))
    imports = [statement for statement in statements if isinstance(statement, ast.ImportFrom)]
    declared = {alias.name: each.module for each in imports for alias in each.names}
    assert set(declared) == set(dir(fg)) == {*fg.__all__, "print", "random"}
    for name, module in declared.items():
        assert getattr(fg, name) is getattr(importlib.import_module(module), name)
