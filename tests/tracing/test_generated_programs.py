"""Seeded small programs agree with plain Python wherever that returns a number."""

import math
import random
import runpy

import numpy as np
import pytest

import fitgraph as fg

NAMES = ["x", "y", "z"]


def expression(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*NAMES, *NAMES, repr(round(rng.uniform(-2, 2), 2)), "1"])
    a, b = expression(rng, depth - 1), expression(rng, depth - 1)
    forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"math.sin({a})", f"math.tanh({a})", f"abs({a})"]
    forms += [
        f"min({a}, {b})",
        f"max({a}, {b})",
        f"({a} / (1.5 + abs({b})))",
        f"math.sqrt({a})",
        f"out[{rng.randrange(2)}]",
    ]
    return rng.choice(forms) if rng.random() < 0.9 else f"({a} if {condition(rng, 0)} else {b})"


def condition(rng, depth=1):
    # An offset keeps equal expressions, which may round differently, from deciding a branch.
    simple = f"{expression(rng, 1)} {rng.choice(['<', '>', '<=', '>='])} {expression(rng, 1)} + 0.0123"
    if depth == 0:
        return simple
    other = condition(rng, 0)
    return rng.choice(
        [simple, simple, f"{simple} and {other}", f"not ({simple} or {other})", f"-1 < {expression(rng, 1)} < 1.1"]
    )


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.random() if depth else 1.0
        if kind < 0.35:
            lines += [f"if {condition(rng)}:", *indented(rng, depth, in_loop)]
            for head in rng.choice([[], ["else:"], [f"elif {condition(rng)}:", "else:"]]):
                lines += [head, *indented(rng, depth, in_loop)]
        elif kind < 0.5:
            counter = f"n{depth}"
            lines += [f"{counter} = 0", f"while {counter} < 4 and ({condition(rng)}):", f"    {counter} += 1"]
            lines += indented(rng, depth, True)
        elif kind < 0.6:
            lines += [
                f"for i{depth} in range({rng.choice(['2', '12', 'int(2 + math.sin(x) * 1.9)'])}):",
                *indented(rng, depth, True),
            ]
            lines += ["else:", *indented(rng, 1, in_loop)] if rng.random() < 0.3 else []
        else:
            target, assigns = rng.choice([*NAMES, "out[0]", "out[1]"]), rng.choice(["=", "=", "+="])
            lines.append(f"{target} {assigns} math.atan({expression(rng)})")
    return lines


def indented(rng, depth, in_loop):
    jump = rng.choice([f"return {expression(rng)}", *["break", "continue"] * in_loop])
    ending = rng.choice([[], [], [], [jump], [f"if {condition(rng)}:", f"    {jump}"]])
    return [f"    {line}" for line in [*block(rng, depth - 1, in_loop), *ending]]


def program(seed):
    rng = random.Random(seed)
    body = [
        "z = 0.5",
        f"out = {rng.choice(['np.zeros(2)', '[0.0, 1.0]'])}",
        *block(rng, 3, False),
        "return x + 2 * y - z + out[0] * out[1]",
    ]
    return "import math\nimport numpy as np\n\ndef f(x, y):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_plain_python(seed, tmp_path):
    (path := tmp_path / "program.py").write_text(program(seed))
    plain = runpy.run_path(str(path))["f"]

    def answer(x, y):
        try:
            return plain(x, y)
        except ValueError:
            return math.nan

    points = np.random.default_rng(seed).uniform(-1, 2, (40, 2))
    expected = np.array([answer(*point) for point in points.tolist()])
    points, expected = points[np.isfinite(expected)], expected[np.isfinite(expected)]
    np.testing.assert_allclose(
        fg.function(lambda x, y: plain(x, y) if x < 9 else 0.0)(*points.T), expected, 1e-9, 1e-12
    )
    both = fg.value_and_grad(plain)
    for (x, y), value in zip(points.tolist(), expected, strict=True):
        below, above = (value - answer(x - 1e-6, y)) / 1e-6, (answer(x + 1e-6, y) - value) / 1e-6
        found, slope = both(x, y)
        assert found == pytest.approx(value, rel=1e-9, abs=1e-12)
        # A root of exactly 0 has no finite slope to multiply by.
        if abs(above - below) < 1e-4 and (math.isfinite(slope) or "sqrt" not in program(seed)):
            assert slope == pytest.approx((above + below) / 2, rel=1e-5, abs=1e-6)
