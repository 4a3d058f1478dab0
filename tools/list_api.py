"""Print docs/api.md from the public names, the classes that they return, and the command.

python tools/list_api.py > docs/api.md
"""

import ast
import dataclasses
import functools
import inspect
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import typer.main

import fitgraph as fg
from fitgraph.cli.app import app
from fitgraph.display.plots import (
    exclusion_plot,
    goodness_plot,
    interval_plot,
    limit_plot,
    posterior_plot,
    ranking_plot,
    result_plot,
    scan_plot,
    search_plot,
    toy_plot,
)
from fitgraph.formats.hs3.workspace import HS3Workspace
from fitgraph.inference.fit.summary import Summary
from fitgraph.inference.hypothesis.search import Search
from fitgraph.likelihood.combine.workspace import Datacard

INTRODUCTION = """\
# API reference

This page lists the public interface, which later releases keep: the names that `import fitgraph as fg` gives, their
arguments, the fields and methods of what they return, and the command's flags. The rest of the manual explains them.

Nothing else is public, even if it has no underscore: not the modules inside the package, other attributes, the names
of classes that lack `fg.` here, or the wording of messages. A default of `...` means that the argument can be left out.
`tools/list_api.py` writes this page from the code.\
"""
PREFACES = {
    "fg.histfactory": "The parts of a [workspace](workspaces.md). Each class has its arguments as fields.",
    "fg.pdf": "Each has the fields and methods of [`Pdf`](#fgpdfpdf).",
}
# For names that cannot have a docstring.
MEANINGS = {
    "__version__": "The release, as a string.",
    "Value": "The type of a density's argument: a number, a parameter or an expression.",
}

# Left out of `__all__`, where `from fitgraph import *` would hide Python's own.
UNLISTED = ["print", "random"]
# What `fg.load` and `fg.significance` return besides the classes that their annotations name.
LOADED = [Search, Datacard, HS3Workspace, Summary]
# Exported for annotations and `isinstance`. Their constructors are internal.
NOT_MADE_DIRECTLY = (fg.Array, fg.Graph, fg.Result)
# The graph's own classes are not for users, and neither is a member that hands one out.
INTERNAL = ("fitgraph.autodiff.", "fitgraph.codegen.", "fitgraph.graph.")
# By class, the members that only the library's own modules share.
INTERNAL_MEMBERS = {
    "Array": "node",
    "BinnedLoss": "counts edges ranges variances",
    "Estimate": "of",
    "Events": "numeric_column",
    "LeastSquares": "errors function x y",
    "Loss": "has_hessian",
    "Modifier": "binned kind",
    "NLL": "ranges",
    "Patch": "label text",
    "RatioNLL": "expected reference x",
    "TemplateNLL": "counts edges labels templates variances yields",
    "TraceError": "needs",
    "Workspace": "origin",
}
INTERNAL_ARGUMENTS = {fg.Workspace: "origin"}
PLOTS = {
    **{f'Result.plot(kind="{kind}")': function for kind, function in result_plot._KINDS.items()},
    "Exclusion.plot()": exclusion_plot.plot_exclusion,
    "GoodnessOfFit.plot()": goodness_plot.plot_goodness,
    "Interval.plot()": interval_plot.plot_interval,
    "Limit.plot()": limit_plot.plot_limit,
    "Posterior.plot()": posterior_plot.plot_posterior,
    "Ranking.plot()": ranking_plot.plot_ranking,
    "Scan.plot()": scan_plot.plot_scan,
    "Search.plot()": search_plot.plot_search,
    "ToyStudy.plot()": toy_plot.plot_toys,
}
PROPERTIES = (property, functools.cached_property)


def is_ours(kind: Any) -> bool:
    return inspect.isclass(kind) and kind.__module__.startswith("fitgraph.")


def exported(module: Any = fg, prefix: str = "fg") -> dict[str, dict[str, Any]]:
    """By namespace, the objects by name."""
    found: dict[str, dict[str, Any]] = {prefix: {}}
    for name in sorted({*module.__all__, *(UNLISTED if module is fg else ())}, key=lambda name: (name.lower(), name)):
        if inspect.ismodule(value := getattr(module, name)):
            found |= exported(value, f"{prefix}.{name}")
        else:
            found[prefix][name] = value
    return found


@functools.cache
def syntax(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(sys.modules[module]))


@functools.cache
def look_up(path: str, module: str) -> Any:
    """What a dotted name means in a module, which may import it only in a function or for type checking."""
    first, *rest = path.split(".")
    if (value := vars(sys.modules[module]).get(first)) is None:
        for node in ast.walk(syntax(module)):
            is_our_import = isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fitgraph")
            if is_our_import and first in (alias.name for alias in node.names):
                value = pkgutil.resolve_name(f"{node.module}.{first}")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), rest, value)


def classes_in(annotation: Any, module: str) -> list[type]:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return [value for word in re.findall(r"\b[A-Z_]\w*", text) if is_ours(value := look_up(word, module))]


def function_of(member: Any) -> Any:
    for holder in ("fget", "func", "__func__"):
        member = getattr(member, holder, member)
    return inspect.unwrap(member)


def returned_by(member: Any) -> list[type]:
    function = function_of(member)
    if not inspect.isfunction(function) or not function.__module__.startswith("fitgraph."):
        return []
    return classes_in(function.__annotations__.get("return", ""), function.__module__)


@functools.cache
def fields_of(kind: type) -> dict[str, list[type]]:
    """The attributes that a class declares or that its methods set, each with the classes that it is said to hold."""
    (definition,) = (
        node for node in syntax(kind.__module__).body if isinstance(node, ast.ClassDef) and node.name == kind.__name__
    )
    found: dict[str, list[type]] = {}
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            found[ast.unparse(node.target)] = classes_in(ast.unparse(node.annotation), kind.__module__)
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            found.setdefault(node.attr, [])
    return found


def signature(function: Any, skip: int = 0, without: str = "") -> str:
    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        # Such a default has an address in its repr.
        default = Ellipsis if " at 0x" in repr(parameter.default) else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    given = [each for each in inspect.signature(function).parameters.values() if each.name not in without.split()]
    parts = str(inspect.Signature([plain(each) for each in given[skip:]])).replace("=Ellipsis", "=...")
    parts = re.sub(r"<class '(\w+)'>", r"\1", parts)
    # `**options: Unpack[Options]` takes the keys of that dictionary and no others.
    for each in given:
        if each.kind is each.VAR_KEYWORD and "Unpack" in str(each.annotation):
            kinds = classes_in(each.annotation, inspect.unwrap(function).__module__)
            keys = [f"{key}=..." for kind in kinds for key in kind.__annotations__]
            has_star = any(other.kind in (other.KEYWORD_ONLY, other.VAR_POSITIONAL) for other in given)
            parts = parts.replace(f"**{each.name}", ", ".join(keys if has_star else ["*", *keys]))
    return parts


def constructor(kind: type) -> str:
    if kind in NOT_MADE_DIRECTLY or issubclass(kind, Exception):
        return ""
    # Not the class's own signature, which is that of `__new__` if it has one.
    return signature(kind.__init__, skip=1, without=INTERNAL_ARGUMENTS.get(kind, ""))


def summary(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    # Dataclasses and named tuples make up a docstring from their fields.
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text.partition("\n")[0]


def table(heading: str, rows: list[tuple[str, str]], second: str = "Meaning") -> str:
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join([f"| {heading} | {second} |", "|---|---|", *lines])


class Reference:
    def __init__(self) -> None:
        self.namespaces = exported()
        self.names = {
            value: f"{prefix}.{name}"
            for prefix, values in self.namespaces.items()
            for name, value in values.items()
            if is_ours(value)
        }
        waiting = [*self.names, *LOADED]
        for value in (value for values in self.namespaces.values() for value in values.values()):
            waiting += [kind for kind in returned_by(value) if not self.is_internal(kind)]
        self.classes: set[type] = set()
        while waiting:
            if (kind := waiting.pop()) not in self.classes:
                self.classes.add(kind)
                waiting += [each for _, kinds in self.members(kind).values() for each in kinds]

    def is_internal(self, kind: type) -> bool:
        return kind not in self.names and (kind.__name__.startswith("_") or f"{kind.__module__}.".startswith(INTERNAL))

    def members(self, kind: type, covered: tuple[type, ...] = ()) -> dict[str, tuple[Any, list[type]]]:
        """By name, each method or property, or None for a field, with the classes that it gives."""
        found: dict[str, tuple[Any, list[type]]] = {}
        for owner in (each for each in reversed(kind.__mro__) if is_ours(each) and each not in covered):
            found |= {name: (None, kinds) for name, kinds in fields_of(owner).items()}
            for name, member in vars(owner).items():
                if inspect.isfunction(function_of(member)):
                    found[name] = member, returned_by(member)
        return {
            name: (member, kinds)
            for name, (member, kinds) in sorted(found.items())
            if not any(name in INTERNAL_MEMBERS.get(each.__name__, "").split() for each in kind.__mro__)
            if (name in ("__call__", "__getitem__") or not name.startswith("_"))
            and not any(map(self.is_internal, kinds))
        }

    def name(self, kind: type) -> str:
        return self.names.get(kind, kind.__name__)

    def base_of(self, kind: type) -> type | None:
        return next((each for each in kind.__mro__[1:] if each in self.classes), None)

    def own_members(self, kind: type) -> dict[str, Any]:
        """Those that it adds to its nearest listed base. An override is used as the member that it replaces."""
        if issubclass(kind, fg.pdf.Pdf) and kind is not fg.pdf.Pdf:
            return {}
        base = self.base_of(kind)
        inherited, own = self.members(base) if base else {}, self.members(kind, base.__mro__ if base else ())
        return {name: member for name, (member, _) in own.items() if name not in inherited}

    def entry(self, kind: type) -> tuple[list[str], list[tuple[str, str]], str]:
        """The fields and methods that it adds to its nearest listed base, and that base's name."""
        base, fields, methods = self.base_of(kind), [], []
        for name, member in self.own_members(kind).items():
            if member is None or isinstance(member, PROPERTIES):
                fields.append(name)
            else:
                call = signature(function_of(member), skip=not isinstance(member, staticmethod))
                methods.append((f"`{name}{call}`", summary(function_of(member))))
        return fields, methods, self.name(base) if base else ""

    def namespace(self, prefix: str) -> Iterator[str]:
        rows = [
            (f"`{name}`", MEANINGS[name])
            if name in MEANINGS
            else (f"`{name}{(constructor if inspect.isclass(value) else signature)(value)}`", summary(value))
            for name, value in self.namespaces[prefix].items()
        ]
        yield f"## `{prefix}`"
        if prefix in PREFACES:
            yield PREFACES[prefix]
        yield table("Name", rows)

    def objects(self) -> Iterator[str]:
        yield "## Fields and methods"
        yield "Fields are for reading. A class with no arguments above is returned by a call, and not made directly."
        for kind in sorted(self.classes, key=lambda kind: (self.name(kind).removeprefix("fg."), kind.__module__)):
            if issubclass(kind, fg.pdf.Pdf) and kind is not fg.pdf.Pdf:
                continue
            fields, methods, base = self.entry(kind)
            arguments = re.findall(r"\w+", constructor(kind)) if dataclasses.is_dataclass(kind) else []
            # A dataclass that only keeps its arguments is described by its signature.
            if kind in self.names and arguments and not methods and set(fields) <= set(arguments):
                continue
            sentences = [
                summary(kind) if kind not in self.names else "",
                base and f"It has all that `{base}` has.",
                f"Fields: {', '.join(f'`{name}`' for name in fields)}." if fields else "",
            ]
            if kind is fg.Array:
                names = (re.sub(r"\(.*\)", "", call) for call, _ in methods)
                sentences, methods = [*sentences, f"Methods, as NumPy's: {', '.join(names)}."], []
            if any(sentences) or methods:
                yield f"### `{self.name(kind)}`"
            if any(sentences):
                yield "\n".join(wrapped(sentence) for sentence in sentences if sentence)
            if methods:
                yield table("Method", methods)


def wrapped(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def plot_section() -> str:
    rows = [(f"`{call}`", f"`{signature(function, skip=2).strip('(*, ')[:-1]}`") for call, function in PLOTS.items()]
    preface = (
        "The keywords that each `plot` takes after its `path`. [Plots in detail](reference/plots.md) explains them."
    )
    return "\n\n".join(["## Plots", preface, table("Call", rows, "Options")])


def commands(command: Any, name: str = "fitgraph") -> Iterator[tuple[str, str]]:
    """Each command with its arguments, and its flags."""
    arguments, flags = [], []
    for each in command.params:
        if each.param_type_name == "argument":
            text = each.name.upper() + "..." * (each.nargs < 0)
            arguments.append(text if each.required else f"[{text}]")
        elif not each.hidden:
            values = "" if each.is_flag else " X" * each.nargs
            is_plain = each.is_flag or each.default in (None, (), [])
            default = "" if is_plain else f" ({getattr(each.default, 'value', each.default)})"
            flags.append(f"`{'/'.join([*each.opts, *each.secondary_opts])}{values}`{default}")
    yield f"`{' '.join([name, *arguments])}`", ", ".join(flags)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def command_section() -> str:
    return "\n\n".join(
        [
            "## The command",
            "`X` stands for a value, and defaults are in brackets. [The command](command.md) explains the flags.",
            table("Command", list(commands(typer.main.get_command(app))), "Flags"),
        ]
    )


def page() -> str:
    reference = Reference()
    return "\n\n".join(
        [
            INTRODUCTION,
            *(part for prefix in reference.namespaces for part in reference.namespace(prefix)),
            *reference.objects(),
            plot_section(),
            command_section(),
        ]
    )


if __name__ == "__main__":
    print(page())
