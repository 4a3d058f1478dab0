"""Prints graphs as self-contained C99, with the loops that the compiler would make."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from fitgraph.codegen.schedule import Step, each_in_own_memory, holder, schedule, stands_alone
from fitgraph.codegen.text.c_body import Body, Printer, running_term
from fitgraph.codegen.text.c_expressions import TYPES, number
from fitgraph.codegen.text.c_functions import DEFINITIONS
from fitgraph.codegen.text.listing import Listing, Names, Text, as_comment, plain
from fitgraph.errors import InputError
from fitgraph.graph import loops
from fitgraph.graph import structural as s
from fitgraph.graph.node import TABLE, Node, placeholder, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim, Length, Shape

_WORDS = """auto break case char const continue default do double else enum extern float for goto if inline int long
register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while asm typeof
bool true false main linux unix done status malloc calloc free memcpy memset size_t llabs isfinite isnan isinf signbit
NAN INFINITY NULL EOF errno y0 y1 yn j0 j1 jn gamma index div abs rand random time exit nan fabs sqrt cbrt exp exp2
expm1 log log2 log10 log1p logb pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc lgamma
tgamma floor ceil trunc round rint fmod hypot copysign remainder fmax fmin fma modf frexp ldexp system signal step
select finite"""


class _Reserved:
    def __contains__(self, name: object) -> bool:
        return name in _WORDS.split() or bool(re.fullmatch(r"(fg_|table_)[a-z0-9]+|(M|FP|HUGE)_[A-Z]\w*", str(name)))


class _Printer(Printer):
    """A function with one scalar result returns it. Any others go through pointers."""

    leave = "goto done;"

    def __init__(self, listing: Listing, name: str, tables: dict[Node, str]) -> None:
        super().__init__(_Reserved())
        self.wanted, self._tables = listing.names, tables
        self._declarations: list[str] = []
        self._arrays: list[str] = []
        graph = plain(listing.graph)
        self._stored = {node: self.names.like(listing.names[node]) for node in graph.inputs}
        dims = dict.fromkeys(n for node in graph.inputs for n in node.shape if isinstance(n, Dim))
        self._dims = {dim: self.names.like("n") for dim in dims}
        parameters = [f"long long {n}" for n in self._dims.values()]
        parameters += [
            f"{'const ' * bool(n.shape)}{TYPES[n.dtype]} {'*' * bool(n.shape)}{self._stored[n]}" for n in graph.inputs
        ]
        self.legend = [self._described(self._stored[node], node, "in") for node in graph.inputs if node.shape]
        returned, outputs = None, self._run(graph.outputs)
        for node, wanted in zip(outputs, listing.results, strict=True):
            if returned is None and node is outputs[0] and node.dtype == "float64" and not node.shape:
                returned = self.read(node, []).code
                continue
            parameters.append(f"{TYPES[node.dtype]} *{(target := self.names.like(wanted))}")
            self.legend.append(self._described(target, node, "out"))
            self._copy(node, target if node.shape else f"*{target}")
        self.signature = f"{'double' if returned else 'int'} {name}({', '.join(parameters) or 'void'})"
        self.text = self._finished(returned)

    def _described(self, name: str, node: Node, role: str) -> str:
        return f"{name}{''.join(f'[{self.length(n)}]' for n in node.shape) or '[1]'}: {role}"

    def _finished(self, returned: str | None) -> str:
        ending = [f"return {returned or 0};"]
        if self.can_fail or self._arrays:
            self._declarations.append("double status = NAN;" if returned else "int status = 1;")
            ending = [f"status = {returned or 0};", "done:", *(f"free({a});" for a in self._arrays), "return status;"]
        if self._arrays:
            self._declarations.append(f"if ({' || '.join(f'!{array}' for array in self._arrays)}) goto done;")
        lines = [*(f"    {line}" for line in self._declarations), *self.lines]
        lines += [line if line == "done:" else f"    {line}" for line in ending]
        return f"{self.signature}\n{{\n" + "\n".join(lines) + "\n}\n"

    @contextmanager
    def _loops(self, shape: Shape) -> Iterator[list[Text]]:
        indices = [self.names.fresh("i") for _ in shape]
        with ExitStack() as nest:
            for i, length in zip(indices, shape, strict=True):
                nest.enter_context(self.braces(f"for (long long {i} = 0; {i} < {self.length(length)}; {i}++)"))
            yield list(map(Text, indices))

    def length(self, length: Length) -> str:
        return self._dims[length] if isinstance(length, Dim) else str(length)

    def count(self, shape: Shape) -> str:
        return " * ".join(map(self.length, shape))

    def place(self, node: Node) -> str:
        """The variable that holds the node, declared when it is first asked for."""
        if node not in self._stored:
            name = self._stored[node] = (
                self.names.like(self.wanted[node]) if node in self.wanted else self.names.fresh()
            )
            if node.shape:
                self._declarations.append(
                    f"{TYPES[node.dtype]} *{name} = calloc({self.count(node.shape)} + 1, sizeof *{name});"
                )
                self._arrays.append(name)
            else:
                self._declarations.append(f"{TYPES[node.dtype]} {name} = 0;")
        return self._stored[node]

    def _copy(self, node: Node, target: str) -> None:
        if node.shape:
            self.line(f"memcpy({target}, {self.place(holder(node))}, {self.count(node.shape)} * sizeof *{target});")
        else:
            self.line(f"{target} = {self.read(node, []).code};")

    def _run(self, outputs: Sequence[Node]) -> Sequence[Node]:
        tables = [node for node in toposort(outputs) if node.op is TABLE]
        inputs = {node: placeholder(node.attr, node.shape, node.dtype) for node in tables}
        self._stored |= {
            inputs[node]: self._tables.setdefault(node, f"table_{len(self._tables) + 1}") for node in tables
        }
        self.wanted = dict(zip(substitute(list(self.wanted), inputs), self.wanted.values(), strict=True))
        outputs = each_in_own_memory(substitute(outputs, inputs))
        states: dict[Node, list[str]] = {}
        for step in schedule(outputs):
            node = step.nodes[0] if step.nodes else None
            if node is None or not stands_alone(node):
                self._step(step)
            elif node.op is loops.LOOP:
                states[node] = self._loop(node)
            elif node.op is loops.RESULT:
                self._stored[node] = states[node.args[0]][node.attr]
            elif node.op is s.RUNNING_SUM:
                with self._loops(node.shape) as indices:
                    running_term(self, node, indices)
            else:
                raise InputError(
                    "There is no C for code that calls back into Python or SciPy, or draws random numbers."
                )
        return outputs

    def _loop(self, node: Node) -> list[str]:
        body, outer = plain(loops.runnable(node)), self._stored
        given = {}
        for position, (arg, own) in enumerate(zip(node.args, body.inputs, strict=True)):
            if position >= len(body.outputs) and arg.shape:
                given[own] = self.place(holder(arg))
            else:
                given[own] = self.place(placeholder(object(), arg.shape, arg.dtype))
                self._copy(arg, given[own])
        self._stored, flag, turn = dict(given), given[body.inputs[0]], self.names.fresh("turn")
        going, self.can_fail = f"memchr({flag}, 1, {self.count(node.shape)})" if node.shape else flag, True
        with self.braces(f"for (long long {turn} = 0; {going}; {turn}++)"):
            self.line(f"if ({turn} == {loops.most_turns(node)}) goto done;")
            for following, state in zip(self._run(body.outputs), body.inputs, strict=False):
                self._copy(following, given[state])
        self._stored = outer
        self.line(" ".join(f"(void){given[each]};" for each in body.inputs))
        return [given[state] for state in body.inputs]

    def _step(self, step: Step) -> None:
        totals = [node for node in step.nodes if node.op in (*s.REDUCTIONS, s.SEGMENT_SUM)]
        lost = {
            n: self.names.fresh("lost")
            for n in totals
            if n.op is s.SUM and n.attr[1] and not n.shape and n.dtype == "float64"
        }
        for node in totals:
            lowest = -float("inf") if node.dtype == "float64" else -(2**63)
            with self._loops(node.shape) as indices:
                self.line(f"{self.read(node, indices).code} = {number(lowest if node.op is s.LARGEST else 0).code};")
        for name in lost.values():
            self.line(f"double {name} = 0;")

        def accumulate(node: Node, indices: Sequence[Text], term: Text) -> None:
            total = self.read(node, indices).code
            if node in lost:
                self.line(f"fg_add(&{total}, &{lost[node]}, {term.code});")
            elif node.op is s.LARGEST:
                self.line(f"{total} = fg_maximum({total}, {term.code});")
            else:
                self.line(f"{total} += {term.code};")

        with self._loops(step.shape) as indices:
            Body(self, step, indices, accumulate).write()
        for node, name in lost.items():
            self.line(f"{self.place(node)} += {name};")


def _table(name: str, node: Node) -> str:
    items = ", ".join(number(value).code for value in node.attr.array.ravel().tolist()) or "0"
    rows = textwrap.indent(textwrap.fill(items, 116, break_on_hyphens=False), "    ")
    return f"\nstatic const {TYPES[node.dtype]} {name}[] = {{\n{rows}\n}};\n"


def c_source(listings: Sequence[Listing], header: Sequence[str]) -> str:
    tables: dict[Node, str] = {}
    outer = Names(_Reserved())
    printers = [_Printer(listing, outer.like(listing.name), tables) for listing in listings]
    code = "".join(f"\n{printer.text}" for printer in printers)
    lines = [*map(as_comment, header), "", "C99: compile with the maths library (-lm). Declare and call:"]
    for printer in printers:
        lines += ["", f"    {printer.signature};", *(f"        {line}" for line in printer.legend)]
    lines += [
        "",
        "Arrays are contiguous, with the last index fastest. A function of type double returns its first result,",
    ]
    lines += [
        "and one of type int returns 0. If an index is out of range, a loop does not end or memory runs out, they"
    ]
    lines += ["return NaN and 1."]
    comment = "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */\n"
    includes = "#include <math.h>\n" + "#include <stdlib.h>\n#include <string.h>\n"
    helpers = "".join(definition for name, definition in DEFINITIONS.items() if f"{name}(" in code)
    return comment + includes + helpers + "".join(_table(name, node) for node, name in tables.items()) + code
