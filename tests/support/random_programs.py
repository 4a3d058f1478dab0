"""Seeded programs on booleans, integers, views, masks, empty arrays and float32, with plain Python as the oracle.

`fg.function(f)` must give what `f` gives, or raise a FitgraphError. Where `f` raises, it must raise too.
The exceptions are those of the manual: IEEE arithmetic, 64 bits for narrower types, and floats for large powers.
For a longer search: python tests/support/random_programs.py SECONDS [FIRST_SEED]
"""

import contextlib
import copy
import math
import random
import re
import sys
import warnings
from dataclasses import dataclass, replace

import numpy as np
from seed_search import Failure, main, names_in, raised

import fitgraph as fg

# A capital in braces is a variable of that sort (see SORTS), and a lower-case word is one of CHOICES.
# A line without " = " is an expression, which gets a new name.
BOOLEANS = """
{F} {compare} {F}; {I} {compare} {I}; {S} {compare} {real}; {B} {arithmetic} {B}; {B} + {B} + {B}; {B} {logic} {B}
~{B}; -{B}; +{B}; abs({B}); not {S}; {B} is True; {B} is not False; {B} == True; {B} {arithmetic} {S}; {B} ** {B}
sum([{B}, {B}, {B}]); sum({F} > t for t in (0, 1, 2)); ({F} > 0) + ({F} > 1); ({F} > 0) - ({F} < 0); ~({F} > 1)
{S} and {S}; {S} or {S}; {S} if {B} else {S}; max({B}, {B}); min({B}, {S}); bool({S}); int({B}); float({B})
isinstance({F} > 0, bool); isinstance(p, int); isinstance(n, float); (1.5, 2.5)[int({B})]; [1.5, 2.5][{B}]
any([{B}, {B}]) + all([{B}, {B}]); math.isnan({F}) + math.isfinite({F}); np.isfinite({F}) + ({F} > 0); {F} ** {B}
np.add({B}, {B}); np.logical_not({S}) + {B}; np.where({B}, {B}, {B}) + {B}; np.sqrt({F} * {F}); math.fabs({F})
{B} += {B}; 0 < {F} < 2; {B} // True; round({B}); np.sum([{B}, {B}])
"""
INTEGERS = """
{I} {arithmetic} {I}; {I} * {I}; {I} * {I} * {I}; {I} {arithmetic} {integer}; {I} // {I}; {I} % {I}; {I} / {I}; -{I}
{S} // {real}; {S} % {real}; {I} // {integer}; {I} % {integer}; divmod({S}, {S})[{bit}]; abs({I}); {I} ** {power}
{integer} ** ({I} % 70); 2 ** -({I} % 4); {I} ** ({I} % 5); int({F}); int({F} * {real}); round({F})
round({F}, {digits})
round({I}, {digits}); math.floor({S}); math.ceil({S}); math.trunc({F}); float({I}); {I} {compare} {F}; ~{I}; {I} + {F}
{I} {compare} {I} + 1; max({I}, {I}); min({I}, {F}); {I} {logic} {I}; {I} << 3; {I} >> 1; math.fmod({S}, {real})
math.factorial({I} % 25); math.prod([{I}, {I}, {I}]); sum([{I}, {I}, {I}]); math.fsum([{F}, {F}, -{F}]); pow({I}, 2)
np.round({S}, {digits}); np.floor({S}); np.sign({I}); np.int64({I} % 1000); np.square({I}); np.abs({I}); {I} *= {I}
"""
LOOPS = [
    "for _ in range({I} % 30): {I} *= 7",
    "for t in range(1, {I} % 26): {I} = {I} * t + 1",
    "if {B}: {I} = {I} * {I}",
    "if {B}: {S} = {S}",
    "for t in (0, 1, 2): {B} += {F} > t",
]
VIEWS = """
{A}.ravel(); {A}.flatten(); {A}.reshape(-1); {A}.T; {A}.T.ravel(); {A}.T.reshape(-1); {M}.reshape({M}.shape[::-1])
np.diag({A}); {A}[{slice}]; {M}[:, {slice}]; {M}[{bit}]; {M}[:, {bit}]; {A}[{slice}].ravel(); {A}[None]; {A}[...]
{A}[[0, 1]]; {A}.copy(); np.asarray({A}); np.array({A}); np.ascontiguousarray({A}); +{A}; {A} * 1; {A}.real; {A}
{A}.astype(float); np.flip({A}); np.squeeze({A}); np.atleast_1d({A}); np.swapaxes({M}, 0, 1); np.expand_dims({A}, 0)
np.broadcast_to({A}, {A}.shape); np.roll({A}, 1); {V}[{bit}]; np.einsum('ij->ji', {M}); np.take({A}, [0]); {A}.sum()
{V}.reshape(-1, 1); np.copy({M}.T).ravel(); ({M}.T * 2).ravel(); np.asarray({A}, dtype=float); np.diff({A}, 0)
np.broadcast_arrays({A}, 1.0)[0]; np.zeros(3); np.arange(4.0); {M}[{bit}, {bit}]; {A}.conj(); np.moveaxis({M}, 0, 1)
"""
WRITES = """
{A} {update} {small}; {A} {update} {S}; {A} {update} {A}; {A}[{slice}] = {S}; {A}[{bit}] = {S}; {A}[...] = {small}
{A}[{slice}] {update} {small}; {M}[:, {bit}] = {S}; {V}[1:] = {V}[:-1]; {V}[1:] += {V}[:-1]; {A}[[0, 0]] += 1
{M} += {M}.T; {V}[0], {V}[1] = {V}[1], {V}[0]; {M}[0], {M}[1] = {M}[1], {M}[0]; _ = np.multiply({A}, 2, out={A})
if {B}: {A}[0] = {small}; for t in {M}: t *= 2; {V}[{I} % 2] = {S}; {V}[[0, 1, 0]] = [1, 2, 3]
"""
MASKS = """
{A} {compare} {real}; {A} {compare} {S}; {A}[{K}]; {A}[{A} > {real}]; {V}[{V} > {real}]; {V}[~{K}]
{K} {logic} {K}; ~{K}; {K}.{reduce}(); sum({V}); max({V})
{K} {arithmetic} {K}; -{K}; {K} * {A}; {K} + 1; {K}.astype(int); {A}.{reduce}(); {V}[{V} > {real}].{reduce}()
np.{reduce}({A}); {M}.{reduce}(axis={bit}); len({A}); {A}.size; {A}.shape[0]; {V}[0]; {V}[-1]; {V}[{slice}]
np.count_nonzero({A}); np.where({K}, {A}, {S}); {A}[{K}] = {S}; {A}[{K}] {update} {small}; {A}[{K}] = {A}[{K}] * 2
np.cumsum({A}); np.diff({V}); np.dot({V}, {V}); np.concatenate([{V}, {V}]); {A} {arithmetic} {A}; {A} {arithmetic} {S}
abs({A}); np.clip({A}, 0, 1); {M}[{M}[:, 0] > {real}]; np.linalg.norm({A}); np.maximum({A}, {S}); np.append({V}, {S})
np.sign({A}); np.searchsorted(np.array([0.0, 1.0]), {V}); np.trapezoid({V}); np.average({V}); np.outer({V}, {V})
"""
NUMERIC_TYPES = """
{A} {arithmetic} {A}; {A} {arithmetic} {S}; {A} {compare} {real}; {A} {compare} {S}; {A} // {integer}; {A} % {integer}
{A} ** {power}; {A} * {A}; {A} / 2; {A}.astype({dtype}); np.round({A}, {digits}); np.floor({A}); {A}.{reduce}(); -{A}
{A} {update} {S}; {A}[{bit}] = {S}; {V}[{bit}]; np.array([{S}, {S}]); np.full_like({A}, {S}); np.zeros(2, {dtype})
np.cumprod({A} % 9)
np.where({A} > 1, {A}, {S}); np.zeros_like({A}) + {S}; np.float32({F}); np.reciprocal(abs({A}) + 1)
~{A}; {A}.sum(dtype={dtype}); np.array([{S}, {S}], dtype={dtype}); np.isclose({A}, {real}); np.dot({V}, {V})
{A} {logic} {A}
"""
CHOICES = {
    "compare": ["<", "<=", ">", ">=", "==", "!="],
    "arithmetic": ["+", "+", "-", "*"],
    "logic": ["&", "|", "^"],
    "update": ["+=", "*=", "-=", "//=", "/="],
    "reduce": ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all", "std"],
    "slice": ["1:", ":-1", "::2", "::-1", ":", "5:", ":0", "-2:"],
    "real": ["0.1", "1", "-1.5", "2.5", "100.0"],
    "integer": ["2", "3", "(-7)", "10", "1000003", "4611686018427387904"],
    "small": ["2", "10", "0.5"],
    "power": ["0", "2", "3", "7", "-1"],
    "digits": ["0", "1", "2", "-1"],
    "dtype": ["int", "float", "bool", "np.float32", "np.int32", "np.uint8"],
    "bit": ["0", "1"],
}
SORTS = {
    "B": lambda x: isinstance(x, bool | np.bool_),
    "I": lambda x: isinstance(x, int | np.integer) and not isinstance(x, bool),
    "F": lambda x: isinstance(x, float | np.floating),
    "S": lambda x: isinstance(x, int | float | np.generic),
    "A": lambda x: isinstance(x, np.ndarray) and x.ndim > 0,
    "V": lambda x: isinstance(x, np.ndarray) and x.ndim == 1,
    "M": lambda x: isinstance(x, np.ndarray) and x.ndim == 2,
    "K": lambda x: isinstance(x, np.ndarray) and x.ndim > 0 and x.dtype == bool,
}
# Mostly exact in binary, so that a fused multiply-add cannot decide a comparison.
REALS = [-2.5, -1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 1.5, 2.5, 3.0, 7.75]
ODD_REALS = [0.1, 2.675, 0.285, 1e16, -1e20, math.inf, math.nan]
INTS = [-7, -2, -1, 0, 1, 2, 3, 5, 12, 25]
LARGE_INTS = [2**31, 3_037_000_500, -5_000_000_000, 2**53 + 1, 2**62 + 3, -(2**63), 10**20]


def templates(*texts):
    return [each.strip() for text in texts for each in re.split(r"[;\n]", text) if each.strip()]


def literal(value):
    return repr(value).replace("nan", "math.nan").replace("inf", "math.inf")


def argument(rng, name, length):
    """The source of a value for the argument of this name."""

    def real():
        return rng.choice(ODD_REALS if rng.random() < 0.12 else REALS)

    def integer(large=LARGE_INTS[:-1]):
        return rng.choice(large if rng.random() < 0.3 else INTS)

    def array(element, dtype, count=length):
        return f"np.array({literal([element() for _ in range(count)])}, {dtype})"

    sources = {
        "x": lambda: literal(real()),
        "y": lambda: literal(real()),
        "s": lambda: f"np.float64({literal(real())})",
        "n": lambda: repr(integer(LARGE_INTS)),
        "m": lambda: repr(integer(LARGE_INTS)),
        "k": lambda: f"np.int64({integer()})",
        "p": lambda: rng.choice(["True", "False"]),
        "q": lambda: rng.choice(["np.True_", "np.False_"]),
        "v": lambda: array(real, "float"),
        "w": lambda: array(integer, "int"),
        "mask": lambda: array(lambda: rng.random() < 0.5, "bool"),
        "single": lambda: array(lambda: rng.choice([*REALS, 0.1, 0.1]), "np.float32"),
        "small": lambda: array(lambda: rng.choice([0, 1, 3, 100, 200]), "np.uint8"),
        "grid": lambda: f"{array(lambda: rng.choice(REALS), 'float', 2 * length)}.reshape(2, {length})",
        "turned": lambda: f"{array(lambda: rng.choice(REALS), 'float', 2 * length)}.reshape({length}, 2).T",
    }
    return sources[name]()


# The arguments, the statements, and the lengths that arrays may have.
FAMILIES = {
    "booleans": ("x y s n p q", templates(BOOLEANS) + LOOPS[3:], [3]),
    "integers": ("x y n m k p", templates(INTEGERS) + LOOPS, [3]),
    "events": ("x y n p", [t for t in templates(BOOLEANS, INTEGERS) + LOOPS if "np." not in t], [3]),
    "views": ("x n p v grid turned", templates(VIEWS, WRITES, WRITES), [2, 3]),
    "masks": ("x n v mask grid", templates(MASKS), [0, 0, 1, 3, 4]),
    "types": ("x n v w single small", templates(NUMERIC_TYPES), [0, 2, 3, 3]),
}
MIXING = r"{S} (and|or|if) |(min|max)\({[BI]}|{S} = {S}|\*\* -?\(?{[BI]|factorial"
WIDER = {"float32": float, "uint8": int}
EVENTS = "np.array([-1.5, 0.5, 1.0, 2.5])"
IMPORTS = "import math\nimport numpy as np\nimport fitgraph as fg\n"


def evaluated(source):
    return eval(source, {"np": np, "math": math})


@dataclass
class Program:
    """Each of `lines` is a statement and its template. Each of `calls` has the source of every argument, by name.

    With `per_event`, x is an array, and a branch on it makes the function apply to each element.
    """

    lines: list
    results: list
    calls: list
    per_event: bool
    outcome: str = "agreed"

    @property
    def kind(self):
        """The last statement, or after a change in place the one that made the view."""
        made = [template for line, template in self.lines if re.match(r"t\d+ = ", line)]
        return made[-1] if made else self.lines[-1][1] if self.lines else "an argument"

    def _body(self):
        returned = f"({', '.join(self.results)},)"
        guard = [f"if x > 99: return ({'0, ' * len(self.results)})"] * self.per_event
        return [*guard, *(line for line, _ in self.lines), f"return {returned}"]

    def _arguments(self):
        return [name for name in self.calls[0] if re.search(rf"\b{name}\b", "\n".join(self._body()))]

    def source(self):
        return f"{IMPORTS}def f({', '.join(self._arguments())}):\n" + "".join(f"    {x}\n" for x in self._body())

    def script(self):
        calls = (", ".join(call[name] for name in self._arguments()) for call in self.calls)
        return self.source() + "".join(f"print(fg.function(f)({call}))\n" for call in calls)

    def smaller(self):
        if len(self.calls) > 1:
            yield from (replace(self, calls=[call]) for call in self.calls)
        if len(self.results) > 1:
            yield from (replace(self, results=[name]) for name in self.results)
        for i in reversed(range(len(self.lines))):
            lines = self.lines[:i] + self.lines[i + 1 :]
            made = {line.split(" = ")[0] for line, _ in lines}
            results = [name for name in self.results if name in made or name in self.calls[0]] or ["x"]
            if set(re.findall(r"\bt\d+", " ".join(line for line, _ in lines))) <= made:
                yield replace(self, lines=lines, results=results)

    def _plain(self, function, arguments):
        if not self.per_event:
            return function(*copy.deepcopy(arguments))
        rows = [function(x, *arguments[1:]) for x in arguments[0].tolist()]
        return tuple(np.array(column, object) for column in zip(*rows, strict=True))

    def failure(self):
        with names_in(self.source()) as names, warnings.catch_warnings(action="ignore"):
            compiled = fg.function(names["f"])
            failures = (self._failure_of(names["f"], compiled, call) for call in self.calls)
            return next(filter(None, failures), None)

    def _failure_of(self, function, compiled, call):
        arguments = [evaluated(call[name]) for name in self._arguments()]
        try:
            expected = self._plain(function, arguments)
        except Exception as error:
            expected = error
        try:
            got = compiled(*arguments)
        except fg.FitgraphError:
            self.outcome = "refused"
            return None
        except Exception as error:
            return None if isinstance(expected, Exception) or _is_fair(error) else raised(error)
        if not all(map(is_same, (evaluated(call[name]) for name in self._arguments()), arguments)):
            return Failure("a changed argument", f"they are now {arguments}")
        if self._leaves_exact_floats(call):
            return None
        if isinstance(expected, Exception):
            # A value that nothing uses need not be computed.
            is_unused = any(name not in self.results for name in re.findall(r"\bt\d+", self.source()))
            is_allowed = is_unused or follows_ieee(expected) or _only_numpy_refuses(expected)
            return None if is_allowed else Failure("no error", f"expected {expected!r}, got {got}")
        # The manual does not promise the rounding of float32 arithmetic.
        tolerance = 1e-6 if "single" in self._arguments() or "float32" in self.source() else 1e-13
        widened = self._widened(call) or expected
        for name, mine, wide, theirs in zip(self.results, expected, widened, got, strict=True):
            theirs = np.broadcast_to(theirs, mine.shape) if self.per_event else theirs
            if _is_beyond_int64(mine, theirs):
                break
            if not is_same(mine, theirs, tolerance) and not is_same(wide, theirs, tolerance):
                return Failure("another value", f"{name}: expected {mine!r}, got {theirs!r}")
        return None

    def _leaves_exact_floats(self, call):
        """An argument beyond 64 bits is a float. Python's floor of a NumPy integer goes through one too."""
        sizes = [abs(int(x)) for name in self._arguments() if SORTS["I"](x := evaluated(call[name]))]
        return max(sizes, default=0) >= (2**31 if re.search("floor|ceil|trunc", self.source()) else 2**63)

    def _widened(self, call):
        """What Python gives with 64 bits in place of each narrower type."""
        source = re.sub(r"np\.(int32|uint8)", "np.int64", self.source())
        source = re.sub(r"(astype\(|[ =])np\.float32\)", r"\g<0>.astype(float)", source)
        source = re.sub(r"np\.float32\(\w+\)", r"np.float64(\g<0>)", source)
        arguments = [evaluated(call[name]) for name in self._arguments()]
        wide = [x.astype(WIDER.get(x.dtype.name, x.dtype)) if isinstance(x, np.ndarray) else x for x in arguments]
        with contextlib.suppress(Exception):
            exec(source, names := {})
            return self._plain(names["f"], wide)
        return None


def _is_fair(error):
    """A power must fit a float. NumPy alone lets an empty mask have the wrong shape."""
    return re.search(r"too large to convert to float|A mask of (shape \(|length )0", str(error))


def _only_numpy_refuses(error):
    """Arithmetic that has a plain meaning, but that NumPy's types cannot hold."""
    booleans = "boolean subtract|boolean negative|__round__|BoolDType|'bool'"
    return re.search(
        f"{booleans}|read-only|C long|same_kind|cannot convert float|out of bounds for u?int|negative integer",
        repr(error),
    )


def _is_beyond_int64(expected, got):
    """NumPy's integers wrap where a power, a product or a sum as a float does not."""
    is_numpy = isinstance(expected, np.ndarray | np.integer) and expected.dtype.kind in "iu"
    return is_numpy and np.asarray(got).dtype == float and (abs(got) >= 2.0**53).any()


def follows_ieee(error):
    """The manual's one exception: arithmetic gives an infinity or NaN where Python raises."""
    return isinstance(error, ZeroDivisionError) or re.search(r"math domain|out of range'\)|in fsum", str(error))


def is_same(expected, got, tolerance=0.0):
    """Two integers must be equal. A float must be within rounding."""
    if np.shape(expected) != np.shape(got):
        return False
    pairs = zip(np.ravel(expected).tolist(), np.ravel(got).tolist(), strict=True)
    return all(a == b or (a != a and b != b) or _is_close(a, b, tolerance) for a, b in pairs)


def _is_close(a, b, tolerance):
    is_real = isinstance(a, float) or isinstance(b, float)
    return is_real and abs(a) < 2**1023 and math.isclose(a, b, rel_tol=tolerance)


def filled(rng, template, variables):
    """The template with a variable in each place, or None if one sort has none. Recent variables are preferred."""
    chosen = {}

    def fill(match):
        if (key := match[1]) in CHOICES:
            return rng.choice(CHOICES[key])
        names = [name for name, value in variables.items() if SORTS[key](value)]
        # A mask has to fit the array that it is made from.
        if key not in chosen or (key in "BIFS" or rng.random() < 0.25):
            chosen[key] = rng.choices(names, [1.6**i for i in range(len(names))])[0]
        return chosen[key]

    sorts = [key for key in re.findall(r"{(\w+)}", template) if key in SORTS]
    if not all(any(map(SORTS[key], variables.values())) for key in sorts):
        return None
    return re.sub(r"{(\w+)}", fill, template)


def run(lines, call):
    """The variables after these lines, or None if they raise."""
    variables = {name: evaluated(source) for name, source in call.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            exec("\n".join(lines), scope := {"np": np, "math": math, **variables})
    except Exception:
        return None
    return {name: value for name, value in scope.items() if name in call or re.fullmatch(r"t\d+", name)}


def program(seed):
    """Each line is run as it is written, so that the next can choose among variables by their actual types."""
    rng, family = random.Random(seed), list(FAMILIES)[seed % len(FAMILIES)]
    names, statements, lengths = FAMILIES[family]
    names, length = ["x", *rng.sample(names.split()[1:], len(names.split()) - 1)], rng.choice(lengths)
    calls = [{name: argument(rng, name, n) for name in names} for n in (length, length, rng.choice(lengths))]
    lines, variables, count = [], run([], calls[0]), rng.randint(2, 7)
    mixed = set()
    while variables and len(lines) < count:
        template = rng.choice(statements)
        if (line := filled(rng, template, variables)) is None:
            continue
        if not re.search(r" [-+*/]*= |^for ", line):
            line = f"t{len(lines)} = {line}"
        after = run([*(each for each, _ in lines), line], calls[0])
        # Now and then a program ends in a line that Python refuses.
        if after or rng.random() < 0.1:
            lines.append((line, template))
            # What the manual says is widened, to a number or a float, is not used again as a boolean or an integer.
            mixed |= {line.split()[-3 if line.startswith("if") else 0]} if re.search(MIXING, template) else set()
            variables = after and {name: x for name, x in after.items() if name not in mixed or isinstance(x, float)}
    text = "\n".join(line for line, _ in lines)
    results = [name for name in names if re.search(rf"\b{name}\b", text)] + re.findall(r"^t\d+", text, re.M)
    calls = [call | {"x": EVENTS} for call in calls] if family == "events" else calls
    return Program(lines, results or ["x"], calls, family == "events")


if __name__ == "__main__":
    sys.exit(main(program, *sys.argv[1:]))
