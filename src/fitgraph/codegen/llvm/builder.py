"""Writes LLVM IR as text. Values overload Python's operators, so that routines read like formulas."""

from __future__ import annotations

import struct
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager

from fitgraph.codegen.llvm.target import Target

_SUFFIXES = {"double": "f64"}
# Calls go through the GOT. The loader reserves no room for PLT stubs, and aborts on one.
_ATTRIBUTES = "nounwind nonlazybind"


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.definitions: dict[str, str] = {}
        # Functions whose speed hardly matters, since their instructions run about once in a call.
        self.unhurried: set[str] = set()

    def declare(self, name: str, result: str, parameters: Sequence[str]) -> None:
        if name not in self.definitions:
            self.definitions[name] = f"declare {result} @{name}({', '.join(parameters)}) {_ATTRIBUTES}"

    def text(self, without: Container[str] = ()) -> str:
        """Functions that it is `without` are only declared."""
        parts = (
            "declare" + text.removeprefix("define").partition(" {\n")[0]
            if name in without and text.startswith("define")
            else text
            for name, text in self.definitions.items()
        )
        flags = '!llvm.module.flags = !{!1}\n!1 = !{i32 7, !"RtLibUseGOT", i32 1}\n'
        return "\n\n".join([f'target triple = "{self.target.triple}"', *parts, flags])


def _arithmetic(real: str, integer: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        operands = (other, self) if reflected else (self, other)
        return self.code.binary(real if self.kind == "double" else integer, *operands)

    return apply


class Value:
    """A register or literal: `lanes` elements of type `kind`."""

    __slots__ = ("code", "kind", "lanes", "name", "text", "type")

    def __init__(self, code: Function, kind: str, lanes: int, name: str) -> None:
        self.code, self.kind, self.lanes, self.name = code, kind, lanes, name
        self.type = vector_type(kind, lanes)
        self.text = f"{self.type} {name}"

    @property
    def suffix(self) -> str:
        """The type as the names of intrinsics spell it."""
        return ("" if self.lanes == 1 else f"v{self.lanes}") + _SUFFIXES.get(self.kind, self.kind)

    def __str__(self) -> str:
        return self.text

    # These never contract into fused multiply-adds, which would break error-free transformations.
    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", True)
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")

    def __neg__(self) -> Value:
        return self.code.pure(self.kind, self.lanes, f"fneg {self}") if self.kind == "double" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.kind == "i1" else -1)

    def __abs__(self) -> Value:
        return self.code.intrinsic("llvm.fabs", self) if self.kind == "double" else (self < 0).select(-self, self)

    def select(self, chosen: Value | float, otherwise: Value | float) -> Value:
        a, b = self.code.matched([chosen, otherwise], self.lanes)
        return self.code.pure(a.kind, a.lanes, f"select {self}, {a}, {b}")

    def convert(self, instruction: str, kind: str) -> Value:
        return self.code.pure(kind, self.lanes, f"{instruction} {self} to {vector_type(kind, self.lanes)}")

    def lane(self, index: int) -> Value:
        return self if self.lanes == 1 else self.code.pure(self.kind, 1, f"extractelement {self}, i32 {index}")

    def as_bits(self) -> Value:
        return self.code.pure(f"i{self.lanes}", 1, f"bitcast {self} to i{self.lanes}")

    def anywhere(self) -> Value:
        return self if self.lanes == 1 else self.as_bits().differs(0)

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.code, self.kind, lanes, f"splat ({self})")
        vector = vector_type(self.kind, lanes)
        first = self.code.pure(self.kind, lanes, f"insertelement {vector} poison, {self}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.code.pure(self.kind, lanes, f"shufflevector {first}, {vector} poison, {mask}")


def vector_type(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


class Loop:
    """A counted loop. `carry` starts a value that passes from one turn to the next, `update` ends it."""

    def __init__(self, code: Function) -> None:
        self._code = code
        self.phis: list[str] = []
        self._before = code.block
        self.head, self.latch = code.fresh("loop"), code.fresh("next")
        self._initial: dict[str, Value] = {}

    def carry(self, initial: Value) -> Value:
        value = Value(self._code, initial.kind, initial.lanes, self._code.fresh("c"))
        self._initial[value.name] = initial
        return value

    def update(self, carried: Value, following: Value) -> None:
        first = self._initial[carried.name].name
        self.phis.append(
            f"{carried.name} = phi {carried.type} [{first}, {self._before}], [{following.name}, {self.latch}]"
        )


class Function:
    """One function under construction. Repeated pure instructions are emitted once."""

    def __init__(self, module: Module, name: str, parameters: Sequence[str], result: str = "void") -> None:
        self.module, self.name, self._result = module, name, result
        self.parameters = [Value(self, kind, 1, f"%p{index}") for index, kind in enumerate(parameters)]
        self.block = "%start"
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._seen: dict[str, Value] = {}
        self._seen_in_prologue: dict[str, Value] = {}
        self._count = 0

    def finish(self, result: Value | None = None) -> None:
        head = f"{self._result} @{self.name}({', '.join(map(str, self.parameters))})"
        body = [*self._prologue, "br label %start", "start:", *self._lines, f"ret {result or 'void'}"]
        self.module.definitions[self.name] = f"define {head} {_ATTRIBUTES} {{\n  " + "\n  ".join(body) + "\n}"

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"%{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def effect(self, kind: str, lanes: int, instruction: str) -> Value:
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, kind, lanes, name)

    def pure(self, kind: str, lanes: int, instruction: str) -> Value:
        value = self._seen.get(instruction) or self._seen_in_prologue.get(instruction)
        if value is None:
            value = self._seen[instruction] = self.effect(kind, lanes, instruction)
        return value

    @contextmanager
    def prologue(self) -> Iterator[None]:
        """Emit at the start of the function, outside every loop."""
        saved = self._lines, self._seen
        self._lines, self._seen = self._prologue, self._seen_in_prologue
        yield
        self._lines, self._seen = saved

    def literal(self, number: float, kind: str = "double", lanes: int = 1) -> Value:
        if kind == "double":
            text = "0x" + struct.pack(">d", number).hex()
        else:
            text = str(bool(number)).lower() if kind == "i1" else str(int(number))
        return Value(self, kind, 1, text).spread(lanes)

    def lane_numbers(self, lanes: int) -> Value:
        text = "0" if lanes == 1 else f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>"
        return Value(self, "i64", lanes, text)

    def symbol(self, name: str) -> Value:
        return Value(self, "ptr", 1, name)

    def matched(self, operands: Sequence[Value | float], lanes: int = 1) -> list[Value]:
        """The operands as values of one type."""
        kind = "double"
        for operand in operands:
            if isinstance(operand, Value):
                kind, lanes = operand.kind, max(lanes, operand.lanes)
        return [x.spread(lanes) if isinstance(x, Value) else self.literal(x, kind, lanes) for x in operands]

    def binary(self, instruction: str, left: Value | float, right: Value | float) -> Value:
        are_alike = isinstance(left, Value) and isinstance(right, Value) and left.lanes == right.lanes
        a, b = (left, right) if are_alike else self.matched([left, right])
        assert isinstance(a, Value) and isinstance(b, Value)
        return self.pure("i1" if "cmp" in instruction else a.kind, a.lanes, f"{instruction} {a.text}, {b.name}")

    def call_text(self, name: str, result: str, args: Sequence[Value]) -> str:
        self.module.declare(name, result, [arg.type for arg in args])
        return f"call {result} @{name}({', '.join(map(str, args))})"

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        args = self.matched(operands)
        first = args[0]
        return self.pure(first.kind, first.lanes, self.call_text(f"{name}.{first.suffix}", first.type, args))

    def libm(self, name: str, *args: Value) -> Value:
        """A function of the C library, lane by lane."""
        lanes = args[0].lanes
        if lanes == 1:
            return self.pure("double", 1, self.call_text(name, "double", args))
        # In a loop, since each call in the code costs the register allocator dearly.
        result, *memories = (self.stack(lanes) for _ in range(len(args) + 1))
        for value, memory in zip(args, memories, strict=True):
            self.store(value, memory)
        with self.loop(0, lanes) as (lane, _):
            scalars = [self.load("double", self.address(memory, "double", lane)) for memory in memories]
            self.store(self.libm(name, *scalars), self.address(result, "double", lane))
        return self.load("double", result, lanes)

    def stack(self, count: int) -> Value:
        """Room for that many 8-byte numbers."""
        with self.prologue():
            return self.effect("ptr", 1, f"alloca double, i64 {count}, align 64")

    def address(self, base: Value, kind: str, offset: Value | int) -> Value:
        lanes, index = (offset.lanes, offset.text) if isinstance(offset, Value) else (1, f"i64 {offset}")
        return base if index == "i64 0" else self.pure("ptr", lanes, f"getelementptr {kind}, {base.text}, {index}")

    def load(self, kind: str, pointer: Value, lanes: int = 1) -> Value:
        return self.effect(kind, lanes, f"load {vector_type(kind, lanes)}, {pointer}, align 1")

    def masked_load(self, pointer: Value, mask: Value) -> Value:
        zeros = self.literal(0, lanes=mask.lanes)
        call = self.call_text(f"llvm.masked.load.{zeros.suffix}.p0", zeros.type, [pointer, mask, zeros])
        return self.effect("double", mask.lanes, call)

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def clear(self, memory: Value, size: Value) -> None:
        """By the C library, since LLVM's unoptimised code calls its own memset through the PLT."""
        self.do(self.call_text("memset", "ptr", [memory, self.literal(0, "i32"), size]))

    def copy(self, target: Value, source: Value, size: Value) -> None:
        self.do(self.call_text("memcpy", "ptr", [target, source, size]))

    def label(self, name: str) -> None:
        self.block = name
        self._lines.append(f"{name[1:]}:")

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[tuple[Value, Loop]]:
        """`for index in range(start, stop, step)`. Carried values hold their results afterwards."""
        loop, body, end = Loop(self), self.fresh("body"), self.fresh("end")
        index = loop.carry(start if isinstance(start, Value) else self.literal(start, "i64"))
        seen = dict(self._seen)
        self.do(f"br label {loop.head}")
        self.label(loop.head)
        phis_at = len(self._lines)
        self.do(f"br {index < stop}, label {body}, label {end}")
        self.label(body)
        yield index, loop
        self.do(f"br label {loop.latch}")
        self.label(loop.latch)
        loop.update(index, index + step)
        self.do(f"br label {loop.head}")
        self._lines[phis_at:phis_at] = loop.phis
        self.label(end)
        self._seen = seen

    @contextmanager
    def unlikely(self, condition: Value, rarity: int = 100_000) -> Iterator[None]:
        then, end, seen = self.fresh("rare"), self.fresh("join"), dict(self._seen)
        self.do(f'br {condition}, label {then}, label {end}, !prof !{{!"branch_weights", i32 1, i32 {rarity}}}')
        self.label(then)
        yield
        self.do(f"br label {end}")
        self.label(end)
        self._seen = seen

    def leave(self) -> None:
        """Return at once."""
        self.do("ret void")
        self.label(self.fresh("unreached"))

    def rarely(self, condition: Value, special: Callable[[], Value], usual: Value) -> Value:
        """`special()` in the lanes where the condition holds; not computed when it holds in none."""
        before = self.block
        with self.unlikely(condition.anywhere()):
            merged = condition.select(special(), usual)
            inside = self.block
        return self.effect(
            usual.kind, usual.lanes, f"phi {usual.type} [{usual.name}, {before}], [{merged.name}, {inside}]"
        )
