"""Rewrites a function so that each branch, loop, call and assignment into an object asks the runtime first.

The result runs in one frame, on the original lines, so tracebacks and debuggers still work. With real values it
does what the original does. Functions defined inside it are rewritten when they are called.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator
from typing import Any

from fitgraph.tracing.python.sources import Definition

RUNTIME = "_fg"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_FUNCTION = """
with _fg.Flow() as _flow:
    BODY
    return _flow.returning(None)
return _flow.result()
"""
_IF = """
OWN = _flow.branch(TEST, NAMES)
if OWN.first:
    with OWN:
        BODY
if OWN.switch():
    VARIABLES = OWN.values
if OWN.second:
    with OWN:
        ORELSE
if OWN.merge():
    VARIABLES = OWN.values
"""
_LOOP = """
OWN = _flow.loop(NAMES, KEPT, ITERABLE)
while not OWN.done:
    with OWN:
        if OWN.begin(TEST if OWN.going else False):
            VARIABLES = OWN.values
        if OWN.runs:
            ITEM
            for _once in (0,):
                BODY
    if OWN.end():
        VARIABLES = OWN.values
"""


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Without looking inside nested scopes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, _COMPREHENSIONS):
            pending += [each.target for each in ast.walk(node) if isinstance(each, ast.NamedExpr)]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias | ast.MatchAs | ast.MatchStar):
            names.add((getattr(node, "asname", None) or node.name or "_").partition(".")[0])
    return names


def _filled(template: str, at: ast.AST, own: str = "", **parts: Any) -> list[ast.stmt]:
    """The template's statements, on the first line of `at`, with its capitals replaced."""

    class Filler(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> Any:
            part = parts.get(getattr(node.value, "id", ""))
            return (part or ast.copy_location(ast.Pass(), node)) if isinstance(part, list) else self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> Any:
            node.id = own if node.id == "OWN" else node.id
            return parts.get(node.id, node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, at).end_lineno = at.lineno  # type: ignore[attr-defined]
        node.end_col_offset = at.col_offset  # type: ignore[attr-defined]
    return Filler().visit(tree).body  # type: ignore[no-any-return]


def _runtime(name: str, at: ast.AST, *args: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(RUNTIME, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(args), []), at)


def _lazily(node: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)


def _can_wait(nodes: Iterable[ast.AST]) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    every = (each for node in nodes for each in ast.walk(node))
    return not any(isinstance(each, ast.NamedExpr) or getattr(each, "id", "") == "super" for each in every)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: Definition) -> None:
        body = function.body if isinstance(function.body, list) else [function.body]
        self._function, self._count = function, 0
        self._loops: list[str] = []
        self._shared = {
            n for each in _own_nodes(body) if isinstance(each, ast.Global | ast.Nonlocal) for n in each.names
        }
        self._local = (
            _assigned(body) | {a.arg for a in ast.walk(function.args) if isinstance(a, ast.arg)}
        ) - self._shared
        self._reads = [
            node.target if isinstance(node, ast.AugAssign) else node
            for node in ast.walk(function)
            if isinstance(node, ast.AugAssign) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        ]

    def block(self, statements: Iterable[ast.stmt]) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for statement in statements:
            simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign)
            for name in sorted(_assigned([statement]) & self._shared) if simple else ():
                found += _filled(f"_fg.before_sharing({name!r})", statement)
            rewritten = self.visit(statement)
            found += rewritten if isinstance(rewritten, list) else [rewritten]
        return found

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (*_SCOPES, ast.pattern)):
            return node
        blocks = {name: getattr(node, name, None) for name in ("body", "orelse", "finalbody")}
        blocks = {name: block for name, block in blocks.items() if isinstance(block, list)}
        for name in blocks:
            setattr(node, name, [])
        super().generic_visit(node)
        for name, block in blocks.items():
            setattr(node, name, self.block(block))  # type: ignore[arg-type]
        return node

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"_{stem}{self._count}"

    def _variables(self, nodes: Iterable[ast.AST]) -> dict[str, ast.expr]:
        names = tuple(sorted(_assigned(nodes) - self._shared))
        targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
        return {"NAMES": ast.Constant(names), "VARIABLES": ast.Tuple(targets, ast.Store())}  # type: ignore[arg-type]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        variables = self._variables([*node.body, *node.orelse])
        parts = {"TEST": self._condition(node.test), "BODY": self.block(node.body), "ORELSE": self.block(node.orelse)}
        return _filled(_IF, node, self._fresh("if"), **parts, **variables)

    def visit_While(self, node: ast.While | ast.For) -> list[ast.stmt]:
        own, head = self._fresh("loop"), node.test if isinstance(node, ast.While) else node.target
        variables, inside = (
            self._variables([head, *node.body]),
            {id(n) for s in (head, *node.body) for n in ast.walk(s)},
        )
        kept = tuple({read.id for read in self._reads if isinstance(read, ast.Name) and id(read) not in inside})
        if isinstance(node, ast.While):
            parts: dict[str, Any] = {"TEST": self._condition(node.test), "ITERABLE": ast.Constant(...), "ITEM": []}
        else:
            item = _filled("TARGET = OWN.item", node, own, TARGET=self.visit(node.target))
            parts = {"TEST": ast.Constant(True), "ITERABLE": self.visit(node.iter), "ITEM": item}
        self._loops.append(own)
        body = self.block(node.body)
        self._loops.pop()
        loop = _filled(_LOOP, node, own, BODY=body, KEPT=ast.Constant(kept), **parts, **variables)  # type: ignore[arg-type]
        if not node.orelse:
            return loop
        completed = ast.Attribute(ast.Name(own, ast.Load()), "completed", ast.Load())
        return loop + self.visit_If(ast.copy_location(ast.If(completed, node.orelse, []), node))

    visit_For = visit_While

    def visit_Break(self, node: ast.Break | ast.Continue) -> list[ast.stmt]:
        return _filled(f"OWN.jump(breaks={isinstance(node, ast.Break)})\nbreak", node, self._loops[-1])

    visit_Continue = visit_Break

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return _filled("return _flow.returning(VALUE)", node, VALUE=self.visit(node.value or ast.Constant(None)))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        node.exc = node.exc and _runtime("raised", node, self.visit(node.exc))
        return node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        failure = _filled(
            "raise AssertionError(MESSAGE)" if node.msg else "raise AssertionError", node, MESSAGE=node.msg
        )
        return self.visit_If(ast.copy_location(ast.If(node.test, [], failure), node))

    def visit_Try(self, node: ast.Try) -> ast.AST:
        caught = tuple(
            n.id for each in node.handlers if each.type for n in ast.walk(each.type) if isinstance(n, ast.Name)
        )
        self.generic_visit(node)
        if node.handlers:
            (guard,) = _filled(
                f"try:\n with _fg.trying({caught}):\n  BODY\nexcept _fg.INTERNAL:\n raise", node, BODY=node.body
            )
            node.body, node.handlers = guard.body, guard.handlers + node.handlers  # type: ignore[attr-defined]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node)) if node.value else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, before = node.target, []
        if not isinstance(target, ast.Name):
            own, place = self._fresh("place"), self.visit(target)
            key = place.slice if isinstance(place, ast.Subscript) else None
            before = _filled("OWN = OWNER", node, own, OWNER=place.value)
            place.value = ast.Name(own, ast.Load())
            if key:
                index = ast.Subscript(_runtime("keys", node), key, ast.Load())
                before += _filled("OWN = KEY", node, own + "key", KEY=index)
                place.slice = ast.Name(own + "key", ast.Load())
            target = place
        old = copy.copy(target)
        old.ctx = ast.Load()
        value = _runtime(
            "updated", node, ast.Constant(type(node.op).__name__), _runtime("seen", node, old), self.visit(node.value)
        )
        return [*before, ast.copy_location(ast.Assign([target], value), node)]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load) or node.id == "super":
            return node
        return _runtime("seen" if node.id in self._local else "seen_outside", node, node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        node.value = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            # Inside a class, Python changes a name that begins with two underscores.
            is_private = node.attr.startswith("__")
            return (
                _runtime("seen", node, node)
                if is_private
                else _runtime("attribute", node, node.value, ast.Constant(node.attr))
            )
        node.value = _runtime("Attributes", node, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        node.value, node.slice = _runtime("Items", node, self.visit(node.value)), self.visit(node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if getattr(node.func, "id", "") != "super":
            node.func = _runtime("callee", node, node.func)
        return node

    def visit_List(self, node: ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp) -> ast.expr:
        self.generic_visit(node)
        return _runtime("born", node, node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    visit_Dict = visit_Set = visit_ListComp = visit_DictComp = visit_SetComp = visit_List

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return _runtime("born", node, self.generic_visit(node))  # type: ignore[arg-type]

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        node.value = self.visit(node.value)
        node.format_spec = node.format_spec and self.generic_visit(node.format_spec)  # type: ignore[assignment]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = ast.Constant(type(node.op).__name__)
        return _runtime("arithmetic", node, name, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        name = {ast.Not: "negated", ast.Invert: "inverted"}.get(type(node.op))
        return _runtime(name, node, node.operand) if name else node

    def _condition(self, node: ast.expr) -> ast.expr:
        """Where only the truth of the result matters, the operands of `and` and `or` may be of any kinds."""
        if isinstance(node, ast.BoolOp):
            return self.visit_BoolOp(node, truth_only=True)
        return self.visit(node)  # type: ignore[no-any-return]

    def visit_BoolOp(self, node: ast.BoolOp, truth_only: bool = False) -> ast.expr:
        can_wait = _can_wait(node.values[1:])
        node.values = [_runtime("as_bool", v, self._condition(v)) if truth_only else self.visit(v) for v in node.values]
        is_and = ast.Constant(isinstance(node.op, ast.And))
        return _runtime("connected", node, is_and, node.values[0], *map(_lazily, node.values[1:])) if can_wait else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        can_wait = _can_wait([node.body, node.orelse])
        node.test, node.body, node.orelse = self._condition(node.test), self.visit(node.body), self.visit(node.orelse)
        return _runtime("cond", node, node.test, _lazily(node.body), _lazily(node.orelse)) if can_wait else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        can_wait = _can_wait(node.comparators)
        self.generic_visit(node)
        if not can_wait or (
            len(node.ops) == 1 and not isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot)
        ):
            return node
        names = ast.Constant(tuple(type(op).__name__ for op in node.ops))  # type: ignore[arg-type]
        return _runtime("compared", node, names, node.left, *map(_lazily, node.comparators))


def rewritten(original: Definition) -> Definition:
    node = copy.deepcopy(original)
    rewriter = _Rewriter(node)
    if isinstance(node, ast.Lambda):
        node.body = rewriter.visit(node.body)
    else:
        node.body = _filled(_FUNCTION, node.body[0], BODY=rewriter.block(node.body))
    return node
