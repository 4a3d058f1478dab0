"""Densities of x and y by brute force, in plain NumPy: the oracle for `random_models`. Nothing here uses fitgraph.

Each is written in logarithms, and normalised by Gauss-Legendre quadrature on panels that it names itself. It also knows
the `code` that builds its counterpart. Arrays of x run along the last axis, and those of y along the one before.
"""

import functools
from typing import NamedTuple

import numpy as np


class Point(NamedTuple):
    """Parameter values by name, the ranges by observable, and the number of nodes in a panel."""

    values: dict
    ranges: dict
    order: int
    norms: dict

    def of(self, arguments):
        return [self.values[name] for name in arguments]


@functools.cache
def _rule(order):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def around(centre, width):
    """Panel edges that widen with the distance from a peak."""
    steps = np.concatenate([[0.8, 2, 4.5], 9 * 3 ** np.arange(9)])
    return [centre, *(centre + sign * step * width for step in steps for sign in (-1, 1))]


def panels(low, high, breaks, order, is_graded=False):
    """Nodes and log weights along the last axis. Graded panels shrink towards both ends, as a far tail needs."""
    shares = 0.4 ** np.arange(1, 10) if is_graded else np.array([1 / 3])
    edges = [low, high, *(low + (high - low) * shares), *(high - (high - low) * shares)]
    edges += [each for each in breaks if np.any((each > low) & (each < high))]
    edges = np.concatenate(np.broadcast_arrays(*map(np.atleast_1d, edges)), axis=-1)
    edges = np.sort(np.clip(edges, low, high), axis=-1)
    # Edges beyond the ends make empty panels. Each row keeps only as many as the fullest needs.
    first, count = (edges == low).sum(-1, keepdims=True) - 1, ((edges > low) & (edges < high)).sum(-1).max() + 2
    edges = np.take_along_axis(edges, np.minimum(first + np.arange(count), edges.shape[-1] - 1), -1)
    (nodes, weights), widths = _rule(order), np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), np.log(widths * weights).reshape(shape)


def _log_sum(terms, axis):
    """As scipy.special.logsumexp, which takes five times as long."""
    largest = np.maximum(terms.max(axis, keepdims=True), -1e300)
    return largest + np.log(np.exp(terms - largest).sum(axis, keepdims=True))


def _joined(intervals, breaks, order, is_graded):
    parts = [panels(low, high, breaks, order, is_graded) for low, high in intervals]
    lead = np.broadcast_shapes(*(nodes.shape[:-1] for nodes, _ in parts))
    return [
        np.concatenate([np.broadcast_to(a, lead + a.shape[-1:]) for a in each], -1) for each in zip(*parts, strict=True)
    ]


class Twin:
    """`own` has the observables that it is a density of. It is conditional on y if it `reads` y and does not own it."""

    children = ()
    parameters = ()
    is_extended = False
    reference = None
    # What the manual promises for the relative error.
    accuracy = 1e-9

    def nodes(self):
        return [self, *(node for child in self.children for node in child.nodes())]

    @property
    def reads(self):
        return set(self.own).union(*(child.reads for child in self.children))

    @property
    def is_conditional(self):
        return self.reads != set(self.own)

    def breaks(self, at, name, y):
        return [each for child in self.children for each in child.breaks(at, name, y)]

    def kinks(self, at, name):
        """Where it is not smooth, which finite differences must not move across an event."""
        return [each for child in self.children for each in child.kinks(at, name)]

    def total(self, at):
        return 1.0

    def grid(self, at, region, y=None, is_graded=False):
        """Nodes by observable, and their log weights. `region` has lists of intervals; other ranges are whole."""
        columns, weights = {"y": y}, 0.0
        for name in sorted(self.own, reverse=True):
            intervals = region.get(name, [at.ranges[name]])
            nodes, own = _joined(intervals, self.breaks(at, name, columns["y"]), at.order, is_graded and name in region)
            is_outer = name == "y" and len(self.own) == 2
            columns[name], weights = (nodes[:, None], own[:, None]) if is_outer else (nodes, weights + own)
        return columns, weights

    def _integral(self, function, at, region, y, is_graded=False):
        columns, weights = self.grid(at, region, y, is_graded)
        terms = function(at, columns) + weights
        return _log_sum(terms, -1) if self.is_conditional else _log_sum(terms, None).item()

    def log_probability(self, at, region, y=None, is_graded=False):
        return self._integral(self.log, at, region, y, is_graded)

    def log(self, at, columns):
        if self.is_conditional:
            return self.shape(at, columns) - self._integral(self.shape, at, {}, columns["y"])
        key = self, at.order, *at.of(name for node in self.nodes() for name in node.parameters)
        if key not in at.norms:
            at.norms[key] = self._integral(self.shape, at, {}, None)
        return self.shape(at, columns) - at.norms[key]


class Leaf(Twin):
    """`formula(x, *values)` is the logarithm of the shape, and `marks(*values)` gives its panel edges and its kinks.

    If it is conditional, both take y before the values.
    """

    def __init__(self, kind, code, own, parameters, formula, marks, is_conditional=False):
        self.kind, self.code, self.own, self.parameters = kind, code, own, parameters
        self._formula, self._marks, self._is_conditional = formula, marks, is_conditional

    @property
    def reads(self):
        return set(self.own) | ({"y"} if self._is_conditional else set())

    def _arguments(self, at, y):
        return [y] * self._is_conditional + at.of(self.parameters)

    def shape(self, at, columns):
        return self._formula(columns[self.own], *self._arguments(at, columns.get("y")))

    def breaks(self, at, name, y):
        return [each for marks in self._marks(*self._arguments(at, y)) for each in marks] if name == self.own else []

    def kinks(self, at, name):
        return self._marks(*self._arguments(at, 0.0))[1] if name == self.own else []


class Efficiency(Leaf):
    """A factor that is no density."""

    def log(self, at, columns):
        return self.shape(at, columns)


class Product(Twin):
    def __init__(self, kind, children):
        self.kind, self.children = kind, children
        self.own = "".join(sorted({name for child in children for name in child.own}))
        self.code = f"pdf.Product([{', '.join(child.code for child in children)}])"
        self.is_extended = any(child.is_extended for child in children)

    def total(self, at):
        return np.prod([child.total(at) for child in self.children])

    def shape(self, at, columns):
        return sum(child.log(at, columns) for child in self.children)

    def log(self, at, columns):
        # p(x | y) p(y) is normalised as it is.
        is_joint = all(len(child.own) == 1 and not isinstance(child, Efficiency) for child in self.children)
        return self.shape(at, columns) if is_joint and len(self.own) == 2 else super().log(at, columns)


class Sum(Twin):
    """`style` is "yields", "fractions", "recursive", or "own" where the children have the yields."""

    def __init__(self, style, children, parameters, reference=None):
        self.kind, self.children, self.parameters = (
            f"Sum of {style}" + " in a reference" * bool(reference),
            children,
            parameters,
        )
        self._style, self.reference, self.own = style, reference, children[0].own
        self.is_extended = style in ("yields", "own")
        listed = f"[{', '.join(parameters)}]"
        options = {"yields": f", yields={listed}", "fractions": f", fractions={listed}", "own": ""}
        options["recursive"] = f", fractions={listed}, recursive=True"
        ending = f", reference={reference!r}" if reference else ""
        self.code = f"pdf.Sum([{', '.join(child.code for child in children)}]{options[style]}{ending})"

    def _coefficients(self, at):
        given = at.of(self.parameters)
        if self._style == "own":
            given = [child.total(at) for child in self.children]
        elif self._style == "fractions":
            given = [*given, 1 - sum(given)]
        elif self._style == "recursive":
            given = np.cumprod([1, *(1 - np.array(given))]) * [*given, 1]
        if self.reference:
            region = {name: [interval] for name, interval in self.reference.items()}
            given = given / np.exp([child.log_probability(at, region) for child in self.children])
        return np.array(given)

    def total(self, at):
        return self._coefficients(at).sum() if self.is_extended else 1.0

    def log(self, at, columns):
        shares = (coefficients := self._coefficients(at)) / coefficients.sum()
        terms = (np.log(share) + child.log(at, columns) for share, child in zip(shares, self.children, strict=True))
        return functools.reduce(np.logaddexp, terms)


class Convolution(Twin):
    """The signal's formula goes on beyond its range, and the shift runs over the range of the kernel's observable."""

    kind, own, accuracy = "Convolution", "x", 1e-7
    reads = frozenset("x")

    def __init__(self, signal, kernel, features, width):
        """`features(at)` are the places where the signal changes fast, which the kernel spreads over `width`."""
        self.children, self._features, self._width = (signal, kernel), features, width
        self.code = f"pdf.Convolution({signal.code}, {kernel.code})"
        if "Bifurcated" in self.code:
            # The manual's bound. Smooth shapes do better.
            self.accuracy = 2e-6

    def shape(self, at, columns):
        (signal, kernel), x = self.children, columns["x"][..., None]
        breaks = [*kernel.breaks(at, "s", None), *(x - each for each in signal.breaks(at, "x", None))]
        shift, weights = panels(*at.ranges["s"], breaks, at.order)
        terms = signal.log(at, {"x": x - shift}) + kernel.log(at, {"s": shift}) + weights
        return np.log(np.exp(terms).sum(axis=-1))

    def breaks(self, at, name, y):
        return [each for place in self._features for each in around(place, self._width)] if name == "x" else []

    def kinks(self, at, name):
        return []
