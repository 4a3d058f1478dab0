"""The vector routines beside mpmath: samples, exact values and the measure of error that docs/accuracy.md states.

The tests use a small sample of this, and tools/measure_accuracy.py a large one.
"""

import dataclasses
import math
from collections.abc import Callable

import mpmath as mp
import numpy as np

from fitgraph.codegen.llvm.target import Target, host
from fitgraph.codegen.runtime.program import Program
from fitgraph.graph import ops
from fitgraph.graph.node import Graph, placeholder
from fitgraph.graph.shapes import Dim

SMALLEST_NORMAL = 2.0**-1022
LARGEST = np.finfo(float).max
LAST_FINITE_EXP = 709.782712893384
LAST_FINITE_COSH = 710.4758600739439
SPECIAL_BOUND = 1e-13

TARGETS = {f"width {width}": dataclasses.replace(host(), width=width) for width in (2, 4, 8)}
if host().triple.startswith("x86_64"):
    TARGETS["no FMA"] = Target(host().triple, "x86-64", "", 2)


class Draw:
    """Seeded batches of `count` numbers."""

    def __init__(self, count, seed):
        self.count, self.rng = count, np.random.default_rng(seed)

    def even(self, low, high):
        return self.rng.uniform(low, high, self.count)

    def whole(self, low, high):
        return np.rint(self.even(low, high))

    def decades(self, low, high):
        return 10 ** self.even(low, high)

    def signed(self, low, high):
        return np.copysign(self.decades(low, high), self.even(-1, 1))

    def near(self, points):
        """From the points themselves to 10% away."""
        return self.rng.choice(np.ravel(points), self.count) * (1 + self.signed(-17, -1))


def _exp_sample(d):
    joints = np.arange(-8, 9) * math.log(2) / 2
    edges = [LAST_FINITE_EXP, 709.78, -708.3964185322641, -745.1332191019411, -37.5, -40]
    return [d.even(-746, 710), d.even(-2, 2), d.even(-45, 45), d.signed(-323, 0), d.near(joints), d.near(edges), edges]


def _log_sample(d):
    return [d.decades(-323, 308), d.even(0.5, 2), d.even(0, 20), d.near([1, 2, 0.5, 2**0.5, 0.5**0.5, SMALLEST_NORMAL])]


def _log1p_sample(d):
    joints = [2**0.5 - 1, 0.5**0.5 - 1, 1, -0.5, 2.0**-54, -(2.0**-54), 2.0**-53, 2.0**53]
    return [
        d.decades(-1, 308),
        d.even(-1, 2),
        d.signed(-323, 0),
        d.signed(-18, 0),
        d.decades(-16, 0) - 1,
        d.near(joints),
    ]


def _angle_sample(d):
    # Doubles that lie unusually close to a multiple of π/2, and the switch to the C library.
    hard = [45.553093477052, 355, 52174, 14461176.67027838, 411557987, 1e9, 1e22]
    multiples = [d.whole(1, 1000) * (math.pi / 2), np.rint(d.decades(3, 9)) * (math.pi / 2)]
    eighths = d.near(np.arange(-16, 17) * math.pi / 4)
    return [d.even(-7, 7), d.signed(-323, 0), d.signed(0, 10), d.signed(9, 308), eighths, *multiples, hard]


def _hyperbolic_sample(d):
    edges = [0.625, math.log(2) / 2, 19.06, 354.9, 700, 708.4, LAST_FINITE_EXP, LAST_FINITE_COSH, 745.5]
    return [d.even(-2, 2), d.even(-25, 25), d.even(-750, 750), d.signed(-323, 0), d.near(edges), edges]


def _pow_sample(d):
    # Exponents that spread the result over all doubles, where an error in the logarithm counts most.
    bases = d.decades(-323, 308), d.even(0.5, 2), 1 + d.signed(-15, -1), d.near([2**0.5, 0.5**0.5])
    spread = [(x, d.even(-746, 710) / np.log(x)) for x in bases]
    return [*spread, (d.even(0, 10), d.even(-10, 10)), (-d.decades(-3, 3), d.whole(-100, 100))]


def _erf_sample(d):
    return [d.even(-6, 6), d.even(0, 28), d.even(-1, 1), d.signed(-323, 0), d.near([0.5, -0.5, 4, 26.55, 27.2])]


def _gamma_sample(d):
    zeros = [1, 2, 1.4616321449683622, -2.4570247382208006, -2.7476826467274127, -0.5040830082644554, -1.5734984731623]
    joints = [*np.arange(0.5, 9), 1.4116321449683622, 1.5116321449683622]
    poles = d.whole(-40, -1) + d.signed(-13, -0.3)
    wide = [d.decades(-323, 308), d.signed(-20, 9), d.even(0, 20), d.even(-20, 0)]
    return [*wide, d.near(zeros), d.near(joints), poles, d.whole(-1000, 0) - 0.5]


def _exprel_sample(d):
    joints = [1, -1, 1.5, -1.5, 2, -2, 709.78]
    wide = [d.even(-5, 5), d.even(-50, 50), d.even(-750, 720), d.signed(-323, 0), -d.decades(0, 308)]
    return [*wide, d.near(joints), [709.781, 710, 716, 716.4]]


def _faddeeva_sample(d):
    step = math.sqrt(math.pi / 12)
    nodes = np.arange(1, 56) * step / 4
    diagonal = d.signed(0, 4)
    return [
        (d.even(-8, 8), d.even(0, 8)),
        (d.even(-30, 30), d.decades(-20, 1)),
        (d.even(-30, 30), np.zeros(d.count)),
        (np.zeros(d.count), d.even(-26, 30)),
        (d.signed(-12, 12), d.decades(-12, 12)),
        (d.signed(-300, 300), d.decades(-300, 300)),
        (d.near(nodes), d.decades(-10, 0)),
        (d.signed(-8, 1), d.near([math.pi / step])),
        (d.even(-8, 8), d.even(-8, 0)),
        (d.signed(-6, 3), -d.decades(-6, 1.4)),
        (diagonal, -np.sqrt(np.abs(diagonal**2 + d.even(-50, 50)))),
    ]


def _polygamma(order, x):
    if x > 0:
        # mpmath ends its series at an absolute size, which is too early where the whole value is tiny.
        if order and x > 1e15:
            return (-1) ** (order + 1) * mp.factorial(order - 1) / x**order * (1 + order / (2 * x))
        return mp.psi(order, x)
    # mpmath would take |x| steps to reach the positive side.
    cot = mp.cospi(x) / mp.sinpi(x)
    poles = [cot, -(1 + cot**2), 2 * cot * (1 + cot**2)][order] * mp.pi ** (order + 1)
    return (-1) ** order * _polygamma(order, 1 - x) - poles


def _faddeeva(x, y):
    """w(x + iy), with each part good to 80 bits or more even where it is far smaller than the other."""
    z = mp.mpc(x, y)
    if y < 0:
        return 2 * mp.exp(-z * z) - _faddeeva(-x, -y)
    if abs(z) > 40:
        # DLMF 7.12.1. What it leaves out near the real axis, exp(-x²), is below every double.
        series, ratio = 1, 1 / (2 * z * z)
        for k in range(14, 0, -1):
            series = 1 + (2 * k - 1) * ratio * series
        return 1j * series / (mp.sqrt(mp.pi) * z)
    if not y:
        return mp.exp(-x * x) * mp.mpc(1, mp.erfi(x))
    with mp.extraprec(sum(abs(mp.mag(part)) for part in (x, y) if part)):
        return mp.exp(-z * z) * mp.erfc(-1j * z)


def _faddeeva_floor(x, y):
    return 2 * mp.exp(y * y - x * x) if y < 0 else 0


@dataclasses.dataclass(frozen=True)
class Routine:
    op: Callable
    exact: Callable
    sample: Callable
    bound: float
    # Where a zero comes from two terms that cancel: their size, below which the error's divisor does not fall.
    floor: Callable = lambda *_: 0
    arity: int = 1

    @property
    def in_ulp(self):
        return self.bound >= 1

    def points(self, count, seed):
        """One row for each argument."""
        points = np.hstack([np.atleast_2d(batch) for batch in self.sample(Draw(count, seed))])
        return points[:, np.isfinite(points).all(axis=0)]

    def truth(self, points):
        """Rows of: the nearest double, what that misses in units of the error, and that unit."""
        rows = []
        with mp.workprec(120):
            for point in points.T.tolist():
                args = [mp.mpf(x) for x in point]
                exact = self.exact(*args)
                nearest = float(exact)
                if math.isinf(nearest):
                    rows.append((nearest, 0, 1))
                    continue
                size = max(abs(exact), self.floor(*args), SMALLEST_NORMAL)
                unit = math.ldexp(1, mp.frexp(size)[1] - 53) if self.in_ulp else min(float(size), LARGEST)
                rows.append((nearest, float((exact - nearest) / unit), unit))
        return np.array(rows).T

    def errors(self, values, truth):
        nearest, missed, unit = truth
        with np.errstate(all="ignore"):
            errors = np.abs(np.where(values == nearest, 0, (values - nearest) / unit) - missed)
        return np.where(np.isnan(errors), np.inf, errors)


def _polygamma_routine(order):
    def floor(x):
        return abs(_polygamma(order, 1 - x)) if x < 0 and order % 2 == 0 else 0

    return Routine(ops.polygamma(order), lambda x: _polygamma(order, x), _gamma_sample, SPECIAL_BOUND, floor)


def _exprel_routine(order):
    def exact(x):
        return mp.hyp1f1(order + 1, order + 2, x) / (order + 1)

    return Routine(ops.exprel(order), exact, _exprel_sample, SPECIAL_BOUND)


def _faddeeva_routine(op, part):
    return Routine(op, lambda x, y: part(_faddeeva(x, y)), _faddeeva_sample, SPECIAL_BOUND, _faddeeva_floor, arity=2)


ROUTINES = {
    "exp": Routine(ops.exp, mp.exp, _exp_sample, 2),
    "expm1": Routine(ops.expm1, mp.expm1, _exp_sample, 2),
    "log": Routine(ops.log, mp.log, _log_sample, 2),
    "log1p": Routine(ops.log1p, mp.log1p, _log1p_sample, 2),
    "pow": Routine(ops.power, mp.power, _pow_sample, 2, arity=2),
    "sin": Routine(ops.sin, mp.sin, _angle_sample, 2),
    "cos": Routine(ops.cos, mp.cos, _angle_sample, 2),
    "tanh": Routine(ops.tanh, mp.tanh, _hyperbolic_sample, 2),
    "tan": Routine(ops.tan, mp.tan, _angle_sample, 4),
    "sinh": Routine(ops.sinh, mp.sinh, _hyperbolic_sample, 4),
    "cosh": Routine(ops.cosh, mp.cosh, _hyperbolic_sample, 4),
    "sech": Routine(ops.sech, mp.sech, _hyperbolic_sample, 4),
    "expit": Routine(ops.expit, lambda x: 1 / (1 + mp.exp(-x)), _hyperbolic_sample, 4),
    "erf": Routine(ops.erf, mp.erf, _erf_sample, SPECIAL_BOUND),
    "erfc": Routine(ops.erfc, mp.erfc, _erf_sample, SPECIAL_BOUND),
    "gammaln": Routine(ops.gammaln, lambda x: mp.loggamma(x).real, _gamma_sample, SPECIAL_BOUND, lambda x: int(x < 0)),
    **{f"polygamma({order})": _polygamma_routine(order) for order in range(3)},
    **{f"exprel({order})": _exprel_routine(order) for order in range(4)},
    "faddeeva_real": _faddeeva_routine(ops.faddeeva_real, mp.re),
    "faddeeva_imag": _faddeeva_routine(ops.faddeeva_imag, mp.im),
}


class Compiled:
    """Every routine in one kernel, each with arguments and a length of its own."""

    def __init__(self, target):
        self._dims = {name: Dim(name) for name in ROUTINES}
        inputs = {
            name: [placeholder((name, i), (self._dims[name],)) for i in range(routine.arity)]
            for name, routine in ROUTINES.items()
        }
        outputs = tuple(routine.op(*inputs[name]) for name, routine in ROUTINES.items())
        graph = Graph(tuple(node for nodes in inputs.values() for node in nodes), outputs)
        self._program = Program(graph, len(graph.inputs), target)

    def __call__(self, name, points):
        sizes = {dim: len(points[0]) if other == name else 0 for other, dim in self._dims.items()}
        arguments = [
            points[i] if other == name else () for other, routine in ROUTINES.items() for i in range(routine.arity)
        ]
        return self._program.bind([], sizes)(*arguments)[list(ROUTINES).index(name)]
