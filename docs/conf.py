"""Sphinx's settings. A page for each public object is written to objects/ as a build starts."""

import inspect
import runpy
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

import fitgraph as fg

DOCS = Path(__file__).resolve().parent
API = runpy.run_path(str(DOCS.parent / "tools" / "list_api.py"))
REFERENCE = API["Reference"]()
GROUPS = {
    "fg": "Functions and classes",
    "fg.pdf": "Densities",
    "fg.histfactory": "Parts of a workspace",
    "fg.random": "Random numbers",
    "": "Results and other returned objects",
}

project, release, copyright = "fitgraph", fg.__version__, "the fitgraph developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_copy_source = "furo", "fitgraph", False
html_static_path, html_css_files = ["static"], ["manual.css"]
# MathML needs no script from the network.
html_math_renderer = "mathml"
strip_signature_backslash = True
default_role, myst_heading_anchors, smartquotes_action = "literal", 4, "D"
napoleon_google_docstring, napoleon_use_ivar = False, True
autodoc_typehints, add_module_names, toc_object_entries_show_parents = "none", False, "hide"


def heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}\n"


def page(title: str, module: str, name: str, value: Any) -> Iterator[str]:
    yield heading(title)
    yield f".. currentmodule:: {module}\n"
    if not inspect.isclass(value):
        yield f".. autofunction:: {name}{API['signature'](value)}"
        return
    # A class that is only returned shows no arguments.
    yield f".. autoclass:: {name}{(value in REFERENCE.names and API['constructor'](value)) or '()'}"
    if members := [key for key, member in REFERENCE.own_members(value).items() if member is not None]:
        yield f"   :inherited-members:\n   :members: {', '.join(members)}"
    if base := REFERENCE.base_of(value):
        name = REFERENCE.name(base)
        yield f"\nIt also has everything that :doc:`{name} <{file_of(name, base)}>` has."


def file_of(title: str, value: Any) -> str:
    """Some file systems cannot tell `fg.Function` from `fg.function`."""
    return f"{title}-class" if inspect.isclass(value) else title


def write_objects() -> None:
    shutil.rmtree(folder := DOCS / "objects", ignore_errors=True)
    folder.mkdir()
    returned = {kind.__name__: kind for kind in sorted(REFERENCE.classes - REFERENCE.names.keys(), key=REFERENCE.name)}
    for prefix, values in {**REFERENCE.namespaces, "": returned}.items():
        # So that the search shows the names that users write, and not the package's inner modules.
        module = prefix or "returned"
        sys.modules[module] = ModuleType(module)
        vars(sys.modules[module]).update(values)
        entries, files = [], []
        for name, value in values.items():
            title = f"{prefix}.{name}".lstrip(".")
            if name in API["MEANINGS"]:
                entries.append(f"`{title}`\n   {API['MEANINGS'][name]}\n")
                continue
            files.append(file := file_of(title, value))
            (folder / f"{file}.rst").write_text("\n".join(page(title, module, name, value)) + "\n", encoding="utf-8")
            entries.append(f":doc:`{title} <{file}>`\n   {API['summary'](value)}\n")
        preface = "The examples assume `import numpy as np` and `import fitgraph as fg`.\n"
        tree = ".. toctree::\n   :hidden:\n\n" + "".join(f"   {file}\n" for file in files)
        text = "\n".join([heading(GROUPS[prefix]), preface, *entries, tree])
        (folder / f"all-{prefix or 'returned'}.rst").write_text(text, encoding="utf-8")


def visit_math(writer: Any, node: nodes.Element) -> None:
    if isinstance(node, nodes.math):
        writer.body.append(convert(node.astext()))
    else:
        writer.body += [
            f'<div class="formula">{convert(part, display="block")}</div>'
            for part in node.astext().strip().split("\n\n")
        ]
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (visit_math, None), (visit_math, None))
    write_objects()
