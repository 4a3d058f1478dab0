"""Seeded trees of densities, whose loss, gradient and Hessian must be those of their twins in `density_twins`.

For a longer search: python tests/support/random_models.py SECONDS [FIRST_SEED]
"""

import functools
import math
import random
import re
import sys
import warnings
from dataclasses import dataclass, replace

import numpy as np
from density_twins import Convolution, Efficiency, Leaf, Point, Product, Sum, Twin, around
from scipy import special
from seed_search import Failure, main, names_in, raised

MAX_FREE = 4
# Finite differences step by this share of a parameter's scale.
STEP = 0.01
# A case is no test if the twin is less sure than this, for each event and in the parameters' scales.
MAX_TWIN_ERROR = 1e-4
X_RANGES = [(0.0, 10.0), (-3.0, 5.0), (5000.0, 5600.0), (0.001, 0.003)]
Y_RANGE = (-1.0, 2.0)

CUSTOM = {
    "bump": "def bump(x, mean, sigma):\n    return 0.05 + 1 / np.cosh((x - mean) / sigma)",
    "cusp": "def cusp(x, mean, sigma):\n    return np.exp(-abs(x - mean) / sigma)",
    "tailed": "def tailed(x, mean, sigma):\n    t = (x - mean) / sigma\n"
    "    if t < 1:\n        return math.exp(-t * t / 2)\n    return math.exp(0.5 - t)",
    "horns": "def horns(x, a, b):\n    return np.where((x > a) & (x < b), 0.1 + ((2 * x - a - b) / (b - a)) ** 2, 0)",
    "ledge": "def ledge(x, a, sigma):\n    return np.where(x > a, np.exp(-(x - a) / sigma), 0)",
}


def crystal_ball(x, mean, sigma, alpha, n):
    t = (x - mean) / sigma
    return np.where(t > -alpha, -t * t / 2, -(alpha**2) / 2 - n * np.log1p(-alpha / n * np.minimum(t + alpha, 0)))


# By name: the logarithm of the shape, and the kinks. All take a place, a width and then the numbers in EXTRAS.
PEAKS = {
    "Gaussian": (lambda x, m, s: -(((x - m) / s) ** 2) / 2, None),
    "BreitWigner": (lambda x, m, w: -np.log((x - m) ** 2 + w * w / 4), None),
    "CrystalBall": (crystal_ball, lambda m, s, alpha, n: [m - alpha * s]),
    "StudentT": (lambda x, m, s, n: -(n + 1) / 2 * np.log1p(((x - m) / s) ** 2 / n), None),
    "JohnsonSU": (
        lambda x, m, s, g, d: -((g + d * np.arcsinh((x - m) / s)) ** 2) / 2 - np.log(np.hypot(x - m, s)),
        None,
    ),
    "BifurcatedGaussian": (lambda x, m, a, b: -(((x - m) / np.where(x < m, a, b)) ** 2) / 2, lambda m, a, b: [m]),
    "Voigtian": (lambda x, m, w, s: np.log(special.voigt_profile(x - m, s, w / 2)), None),
    "bump": (lambda x, m, s: np.log(0.05 + 1 / np.cosh((x - m) / s)), None),
    "cusp": (lambda x, m, s: -abs(x - m) / s, lambda m, s: [m]),
    "tailed": (lambda x, m, s: np.where(x < m + s, -(((x - m) / s) ** 2) / 2, 0.5 - (x - m) / s), lambda m, s: [m + s]),
}
# None stands for a second width.
EXTRAS = {"CrystalBall": [1.3, 3.0], "StudentT": [4.0], "JohnsonSU": [0.6, 1.4]}
EXTRAS |= {"BifurcatedGaussian": [None], "Voigtian": [None]}


class Builder:
    """Makes the twins of one model, and keeps each parameter's value and the scale on which it matters."""

    def __init__(self, rng):
        self.rng, self.values, self.scales = rng, {}, {}
        self.ranges = {"x": rng.choice(X_RANGES), "y": Y_RANGE}
        self.resolution = self.share("x", 0.008, 0.03)
        self.ranges["s"] = (-(reach := float(f"{9 * self.resolution:.2g}")), reach)

    def share(self, name, least, most):
        low, high = self.ranges[name]
        return (high - low) * self.rng.uniform(least, most)

    def place(self, name, least=0.25, most=0.75):
        return float(f"{self.ranges[name][0] + self.share(name, least, most):.6g}")

    def parameter(self, value, scale=None):
        name = f"p{len(self.values)}"
        self.values[name], self.scales[name] = float(f"{value:.6g}"), scale or abs(value)
        return name

    def peak(self, name, kind=None, centre=None, width=None, blur=0.0):
        kind, width = kind or self.rng.choice(list(PEAKS)), width or self.share(name, 0.03, 0.2)
        names = [
            self.parameter(self.place(name) if centre is None else centre, max(width, blur)),
            self.parameter(width),
        ]
        names += [self.parameter((each or width) * self.rng.uniform(0.8, 1.3)) for each in EXTRAS.get(kind, [])]
        code = f"pdf.{kind}({name}, {', '.join(names)})"
        code = f"pdf.Custom({name}, {kind}, mean={names[0]}, sigma={names[1]})" if kind in CUSTOM else code
        formula, kinks = PEAKS[kind]
        return Leaf(kind, code, name, names, formula, lambda *p: (around(p[0], p[1]), kinks(*p) if kinks else []))

    def background(self, name):
        (low, high), kind = self.ranges[name], self.rng.choice(["Exponential", "Chebyshev", "Bernstein", "Uniform"])
        if kind == "Exponential":
            return self.exponential(name)
        uniform = self.rng.uniform
        names = [self.parameter(uniform(-0.4, 0.4), 0.3) for _ in range(2 * (kind == "Chebyshev"))]
        names += [self.parameter(uniform(0.3, 2)) for _ in range(3 * (kind == "Bernstein"))]

        def formula(x, *c):
            z = (x - low) / (high - low)
            if kind == "Bernstein":
                return np.log(c[0] * (1 - z) ** 2 + 2 * c[1] * z * (1 - z) + c[2] * z * z)
            return np.log(np.polynomial.chebyshev.chebval(2 * z - 1, [1, *c]))

        code = f"pdf.{kind}({name}, [{', '.join(names)}])" if names else f"pdf.Uniform({name})"
        return Leaf(kind, code, name, names, formula, lambda *_: ([], []))

    def exponential(self, name):
        low, high = self.ranges[name]
        slope = self.parameter(self.rng.uniform(-6, 3) / (high - low), 1 / (high - low))
        code = f"pdf.Exponential({name}, {slope})"
        return Leaf("Exponential", code, name, [slope], lambda x, k: k * (x - low), lambda k: ([], []))

    def edged(self, scale):
        """A shape that is 0 beyond an edge that moves."""
        a = self.parameter(self.place("x", 0.2, 0.4), scale)
        if self.rng.random() < 0.5:
            b = self.parameter(self.place("x", 0.55, 0.8), scale)

            def horns(x, a, b):
                return np.where((x > a) & (x < b), np.log(0.1 + ((2 * x - a - b) / (b - a)) ** 2), -np.inf)

            return Leaf("horns", f"pdf.Custom(x, horns, a={a}, b={b})", "x", [a, b], horns, lambda *p: ([], list(p)))
        sigma = self.parameter(self.share("x", 0.1, 0.3))

        def ledge(x, a, s):
            return np.where(x > a, (a - x) / s, -np.inf)

        code = f"pdf.Custom(x, ledge, a={a}, sigma={sigma})"
        return Leaf("ledge", code, "x", [a, sigma], ledge, lambda a, s: ([], [a]))

    def efficiency(self, name, with_y=False):
        width = self.share(name, 0.08, 0.3)
        names = [self.parameter(self.place(name), width), self.parameter(width)]
        text = f"1 / (1 + np.exp(({names[0]} - {name}) / {names[1]}{' + y' * with_y}))"

        def formula(x, *p):
            return special.log_expit((x - p[-2]) / p[-1] - (p[0] if with_y else 0))

        kind = f"efficiency in {name}{' and y' * with_y}"
        return Efficiency(kind, text, name, names, formula, lambda *p: (around(p[-2], p[-1]), []), with_y)

    def convolution(self):
        rng, sigma = self.rng, self.resolution
        style = rng.choice(["narrow", "narrow", "broad", "edged", "edged", "sum"])
        if style == "edged":
            signal = self.edged(sigma)
        else:
            width = sigma * (10 ** rng.uniform(-2.5, -0.5) if style == "narrow" else rng.uniform(1, 3))
            signal = self.peak("x", rng.choice(["BreitWigner", "BreitWigner", "Gaussian", "cusp"]), None, width, sigma)
        places = [self.values[name] for name in signal.parameters[: 1 + (signal.kind == "horns")]]
        signal.kind = f"narrow {signal.kind}" if style == "narrow" else signal.kind
        signal = self.sum([signal, self.exponential("x")]) if style == "sum" else signal
        kernel = self.peak("s", rng.choice(["Gaussian", "Gaussian", "BifurcatedGaussian"]), 0.2 * sigma, sigma)
        return Convolution(signal, kernel, places, sigma)

    def sum(self, children, is_extended=False, may_refer=False):
        rng, count = self.rng, len(children)
        reference = None
        if may_refer and rng.random() < 0.2 and not any(n.accuracy > 1e-9 for c in children for n in c.nodes()):
            reference = {(name := children[0].own): (self.place(name, 0.05, 0.2), self.place(name, 0.6, 0.95))}
        if is_extended:
            return Sum("yields", children, [self.parameter(rng.uniform(5, 40)) for _ in children], reference)
        names = [self.parameter(rng.uniform(0.1, 0.8 / (count - 1)), 0.2) for _ in children[1:]]
        return Sum(rng.choice(["fractions", "recursive"]), children, names, reference)

    def tree(self, name, depth, may_convolve=False):
        """A density of one observable, with no yields."""
        rng = self.rng
        choice = rng.choice(["sum", "sum", "efficiency", "product", "edged", *["convolution"] * 3 * may_convolve])
        if choice == "convolution":
            return self.convolution()
        if not depth or (choice == "edged" and name != "x"):
            return self.peak(name) if rng.random() < 0.65 else self.background(name)
        first = self.tree(name, depth - 1, may_convolve and (choice == "sum" or rng.random() < 0.5))
        if choice == "edged":
            return self.sum([self.edged(self.share("x", 0.03, 0.1)), self.background(name)])
        if choice == "sum":
            return self.sum([first, *(self.tree(name, depth - 1) for _ in range(rng.randint(1, 2)))], may_refer=True)
        return Product("Product", [first, self.efficiency(name) if choice == "efficiency" else self.background(name)])

    def conditional(self):
        """p(x | y): a peak whose place or width moves with y, perhaps over a background."""
        rng, width = self.rng, self.share("x", 0.06, 0.15)
        kind = rng.choice(["Gaussian", "Gaussian", "BreitWigner", "bump"])
        names = [self.parameter(self.place("x", 0.4, 0.6), width), self.parameter(width)]
        is_shift = rng.random() < 0.6
        names.append(self.parameter(rng.uniform(0.3, 1) * width if is_shift else rng.uniform(0.1, 0.3)))
        mean, sigma = ("{0} + {2} * y", "{1}") if is_shift else ("{0}", "{1} * (1 + {2} * y)")
        code = (
            f"pdf.Custom(x, bump, mean={mean}, sigma={sigma})" if kind == "bump" else f"pdf.{kind}(x, {mean}, {sigma})"
        )

        def moved(y, m, s, k):
            return (m + k * y, s) if is_shift else (m, s * (1 + k * y))

        leaf = Leaf(
            f"conditional {kind}",
            code.format(*names),
            "x",
            names,
            lambda x, *p: PEAKS[kind][0](x, *moved(*p)),
            lambda *p: (around(*moved(*p)), []),
            True,
        )
        return self.sum([leaf, self.background("x")]) if rng.random() < 0.25 else leaf

    def joint(self):
        """A density of x and y, with no yields."""
        rng = self.rng
        first = self.conditional() if rng.random() < 0.7 else self.tree("x", rng.randint(0, 1))
        both = Product("joint Product", [first, self.tree("y", int(rng.random() < 0.2))])
        name = rng.choice([None, None, "x", "x", "y", "xy"])
        return Product("Product", [both, self.efficiency(name[0], name == "xy")]) if name else both

    def model(self):
        rng = self.rng
        style = rng.choice(
            ["one", "one", "yields", "yields", "nested", "conditional", "joint", "joint", "joint sum", "apart"]
        )
        if style == "one":
            return self.tree("x", rng.randint(0, 2), True)
        if style == "conditional":
            density = self.conditional()
            return rng.choice([density, Product("Product", [density, self.efficiency("x")])])
        if style == "joint":
            return self.joint()
        if style == "joint sum":
            flat = Product("joint Product", [self.background("x"), self.background("y")])
            return self.sum([self.joint(), flat], rng.random() < 0.6)
        extended = self.sum([self.tree("x", rng.randint(0, 1), True), self.tree("x", rng.randint(0, 1))], True, True)
        if style == "nested":
            return Sum("own", [extended, self.sum([self.peak("x"), self.background("x")], True)], [])
        return Product("joint Product", [extended, self.tree("y", 1)]) if style == "apart" else extended


@functools.cache
def stencil(reach, derivative):
    """The weights of the central difference on 2 × reach + 1 points."""
    powers = np.vander(np.arange(-reach, reach + 1.0), increasing=True).T
    return np.linalg.solve(powers, math.factorial(derivative) * np.eye(2 * reach + 1)[derivative])


def derivatives(samples, step):
    """The first and second derivatives from nine samples, to eighth order, and their distance from sixth order."""
    samples = np.array(samples) - samples[4]
    fine, coarse = (
        np.array([stencil(reach, k) @ samples[4 - reach : 5 + reach] / step**k for k in (1, 2)]) for reach in (4, 3)
    )
    return fine, abs(fine - coarse)


@dataclass
class Case:
    """`cuts` has the fit ranges as shares of the observables' ranges. A binned loss moves them to its edges."""

    seed: int
    builder: Builder
    twin: Twin
    free: list
    loss: str
    cuts: dict
    is_weighted: bool
    size: int = 40
    outcome: str = "agreed"

    @property
    def kind(self):
        parts = sorted({node.kind for node in self.twin.nodes()})
        return f"{self.loss} of {', '.join(parts)}" + ", in a range" * bool(self.cuts) + ", weighted" * self.is_weighted

    def smaller(self):
        # The parameters of a convolution's signal have the scales of the smeared shape.
        for child in () if isinstance(self.twin, Convolution) else self.twin.children:
            if not isinstance(child, Efficiency) and "x" in child.own:
                yield replace(self, twin=child)
        if self.is_weighted:
            yield replace(self, is_weighted=False)
        yield from (replace(self, cuts={k: v for k, v in self.cuts.items() if k != name}) for name in self.cuts)
        if self.loss != "NLL":
            yield replace(self, loss="NLL")
        if self.size > 4:
            yield replace(self, size=4)

    @functools.cached_property
    def _names(self):
        return [name for node in self.twin.nodes() for name in node.parameters]

    @functools.cached_property
    def _free(self):
        return [name for name in self.free if name in self._names][:MAX_FREE]

    @functools.cached_property
    def _at(self):
        return Point(self.builder.values, self.builder.ranges, 12, {})

    @functools.cached_property
    def _is_convolved(self):
        return any(isinstance(node, Convolution) for node in self.twin.nodes())

    @functools.cached_property
    def _edges(self):
        return np.linspace(*self.builder.ranges["x"], 13)

    @functools.cached_property
    def _region(self):
        def place(name, share):
            low, high = self.builder.ranges[name]
            return float(low + share * (high - low) if self.loss == "NLL" else self._edges[round(12 * share)])

        cuts = {name: cut for name, cut in self.cuts.items() if name in self.twin.own}
        return {name: [(place(name, a), place(name, b)) for a, b in cut] for name, cut in cuts.items()}

    def _bins(self):
        intervals = self._region.get("x", [self.builder.ranges["x"]])
        pairs = zip(self._edges, self._edges[1:], strict=False)
        return np.array([any(low <= a and b <= high for low, high in intervals) for a, b in pairs])

    @functools.cached_property
    def _bin_regions(self):
        """Each with whether it lies in a far tail."""
        regions = [{"x": [pair]} for pair in np.transpose([self._edges[:-1], self._edges[1:]])[self._bins()]]
        return [(each, not self._is_convolved and self.twin.log_probability(self._at, each) < -8) for each in regions]

    def _log_contents(self, at):
        return np.array([self.twin.log_probability(at, region, None, is_far) for region, is_far in self._bin_regions])

    @functools.cached_property
    def _data(self):
        """Counts, or events at nodes of the twin's own grid, drawn by their probability."""
        rng, at, twin = np.random.default_rng(self.seed), self._at, self.twin
        if self.loss != "NLL":
            contents, counts = self._log_contents(at), np.zeros(12)
            counts[self._bins()] = rng.multinomial(self.size, np.exp(contents - special.logsumexp(contents)))
            # An outlier, unless it would lie beyond the tails that a convolution is good for.
            reached = np.flatnonzero(self._bins())[contents > (-12 if self._is_convolved else -np.inf)]
            counts[rng.choice(reached)] += self.loss == "BinnedNLL"
            return {"counts": counts * (rng.uniform(0.5, 2, 12).round(2) if self.is_weighted else 1)}
        given = rng.uniform(*Y_RANGE, (self.size, 1)) if twin.is_conditional else None
        columns, weights = twin.grid(at, self._region, given, True)
        chances = twin.log(at, columns) + weights
        for name in twin.own:
            margin = 12 * STEP * max(self._length_scales(name))
            for kink in twin.kinks(at, name):
                chances = np.where(abs(columns[name] - kink) < margin, -np.inf, chances)
        chosen = rng.choice(chances.size, self.size, p=np.exp(chances - special.logsumexp(chances)).ravel())
        data = {name: np.broadcast_to(columns[name], chances.shape).ravel()[chosen] for name in sorted(twin.reads)}
        weights = rng.choice([-0.3, 0.0, 0.5, 1.0, 1.7, 2.4], self.size - 1)
        return data | ({"w": np.append(weights, 2.0)} if self.is_weighted else {})

    def _length_scales(self, name):
        """How far a kink moves when each parameter changes by its scale."""
        kinks = np.array(self.twin.kinks(self._at, name))
        moved = (self._moved(np.eye(len(self._free))[i]) for i in range(len(self._free)))
        return [0.0, *(abs(np.array(self.twin.kinks(at, name)) - kinks).max(initial=0) for at in moved)]

    def _step(self):
        """Short enough that no kink crosses the edge of a bin or of a range."""
        steps = [STEP]
        for name in self.twin.own:
            edges = [*self._edges] if self.loss != "NLL" else [*np.ravel(self._region.get(name, []))]
            edges += [end for node in self.twin.nodes() for end in (node.reference or {}).get(name, ())]
            speed = 2 * max(self._length_scales(name))
            steps += [
                abs(kink - edge) / (5 * speed) for kink in self.twin.kinks(self._at, name) for edge in edges if speed
            ]
        return min(steps)

    def _moved(self, shares):
        values, scales = self.builder.values, self.builder.scales
        changed = {name: values[name] + share * scales[name] for name, share in zip(self._free, shares, strict=True)}
        return self._at._replace(values=values | changed)

    def _expected(self, at):
        twin, data = self.twin, self._data
        if self.loss != "NLL":
            counts, logs = data["counts"][self._bins()], self._log_contents(at)
            logs += np.log(twin.total(at)) if twin.is_extended else np.log(counts.sum()) - special.logsumexp(logs)
            if self.loss == "Chi2":
                return np.sum(np.where(counts > 0, (counts - np.exp(logs)) ** 2 / np.exp(logs), np.exp(logs)))
            return np.sum(np.exp(logs) - counts + special.xlogy(counts, counts) - np.where(counts, counts * logs, 0))
        columns, weights = {name: data[name][:, None] for name in twin.reads}, data.get("w", np.ones(self.size))
        logs = twin.log(at, columns)
        inside = twin.log_probability(at, self._region, columns.get("y"), True) if self._region else 0.0
        if twin.is_extended:
            return twin.total(at) * np.exp(inside) - weights @ (logs[:, 0] + np.log(twin.total(at)))
        return -weights @ (logs - inside)[:, 0]

    def script(self):
        values, scales, code = self.builder.values, self.builder.scales, self.twin.code
        lines = ["import math", "import numpy as np", "import fitgraph as fg", "from fitgraph import pdf"]
        lines += [source for name, source in CUSTOM.items() if name in code]
        used = [name for name in self.builder.ranges if re.search(rf"\b{name}\b", code)]
        lines += [f"{name} = fg.Observable({name!r}, *{self.builder.ranges[name]})" for name in used]
        # The start is elsewhere, so that a grid which is laid out for it has to follow.
        lines += [f"{n} = fg.Parameter({n!r}, {values[n] + 0.2 * scales[n]:.6g})" for n in self._free]
        code = re.sub(r"\bp\d+\b", lambda name: name[0] if name[0] in self._free else repr(values[name[0]]), code)
        with np.errstate(all="ignore"):
            data = {name: column.tolist() for name, column in self._data.items()}
        if self.loss == "NLL":
            given = repr(data) + ", weights='w'" * self.is_weighted
        else:
            given = f"{data['counts']}, np.linspace(*{self.builder.ranges['x']}, 13)"
            given += f", variances={[2 * count for count in data['counts']]}" * self.is_weighted
        ranges = f", ranges={self._region}" if self._region else ""
        lines += [f"model = {code}", f"loss = fg.{self.loss}(model, {given}{ranges})"]
        return "\n".join([*lines, f"values = { {name: values[name] for name in self._free} }", ""])

    def _is_documented(self):
        """Whether the manual covers it. A convolution is not known far out in its tails."""
        if not self._free or (self.loss != "NLL" and self.twin.reads != {"x"}):
            return False
        inside = self.twin.log_probability(self._at, self._region, np.zeros((1, 1)))
        return bool(np.all(inside > (-7 if self._is_convolved else -np.inf)))

    def failure(self):
        with np.errstate(all="ignore"):
            if not self._is_documented():
                self.outcome = "not covered"
                return None
            source = self.script()
        try:
            with warnings.catch_warnings(action="ignore"), names_in(source) as names:
                loss, values = names["loss"], names["values"]
                order = [loss.names.index(name) for name in self._free]
                got = loss(values), loss.grad(values)[order], loss.hessian(values)[np.ix_(order, order)]
        except Exception as error:
            # The manual's limit on a conditional density with no closed form, where the whole must be integrated.
            is_integrated = self._region or "efficiency" in self.kind
            if is_integrated and "conditional bump" in self.kind and "normalised numerically for each" in str(error):
                self.outcome = "refused as documented"
                return None
            return raised(error)
        with np.errstate(all="ignore"):
            return self._compared(*got)

    def _compared(self, value, gradient, hessian):
        """Along each parameter and two mixed directions, in the parameters' scales."""
        data, centre, step = self._data, self._expected(self._at), self._step()
        # The twin's own error: a finer rule, and the rounding of the sum.
        doubt = abs(self._expected(self._at._replace(order=16)) - centre)
        count = abs(data["counts"]).sum() if "counts" in data else abs(data.get("w", np.ones(self.size))).sum()
        count += self.twin.total(self._at) + abs(centre) * (self.loss == "Chi2")
        rounding = 1e-13 * (abs(centre) + count)
        # Each density and each normalisation may be off by what the manual promises, for every event.
        promised = count * sum(node.accuracy for node in self.twin.nodes()) * (2 + (self.loss == "Chi2"))
        checks = [("value", "", centre, value, doubt + rounding, promised)]
        scales = np.array([self.builder.scales[name] for name in self._free])
        mixed = np.random.default_rng(self.seed).uniform(-0.7, 0.7, (2 * (len(scales) > 1), len(scales))).round(2)
        for direction in [*np.eye(len(scales)), *mixed]:
            samples = [self._expected(self._moved(k * step * direction)) if k else centre for k in range(-4, 5)]
            (slope, curvature), errors = derivatives(samples, step)
            v, along = direction * scales, f" along {dict(zip(self._free, (direction * scales).tolist(), strict=True))}"
            # An error that varies over a tenth of the scale is ten times as large in each further derivative.
            checks.append(
                ("gradient", along, slope, gradient @ v, errors[0] + 10 * doubt + rounding / step, 10 * promised)
            )
            own = errors[1] + 100 * doubt + rounding / step**2
            checks.append(("Hessian", along, curvature, v @ hessian @ v, own, 100 * promised))
        for what, along, expected, got, own, allowed in checks:
            if not own < MAX_TWIN_ERROR * (count + abs(expected)):
                self.outcome = "twin unsure"
            elif not abs(got - expected) <= 3 * own + allowed:
                return Failure(what, f"expected {expected:.12g} ± {3 * own + allowed:.2g}, got {got:.12g}{along}")
        return None


def far_tail(builder):
    """A narrow peak near one end, for a range or a count that lies tens of widths away."""
    kind = builder.rng.choice(["Gaussian", "Gaussian", "BifurcatedGaussian", "CrystalBall", "tailed", "cusp"])
    peaks = [builder.peak("x", kind, builder.place("x", 0.1, 0.15), builder.share("x", 0.012, 0.05)) for _ in range(2)]
    peaks[0].kind = peaks[1].kind = f"far {kind}"
    return builder.rng.choice(
        [peaks[0], peaks[0], builder.sum(peaks), Product("Product", [peaks[0], builder.efficiency("x")])]
    )


def case(seed):
    rng = random.Random(seed)
    builder, is_far = Builder(rng), rng.random() < 0.12
    twin = far_tail(builder) if is_far else builder.model()
    loss = rng.choice(["NLL", "NLL", "BinnedNLL", "BinnedNLL", "Chi2"][: 5 - is_far]) if twin.reads == {"x"} else "NLL"
    pairs = [[(0.17, 0.83)], [(0.0, 0.33), (0.58, 1.0)], [(0.08, 0.25), (0.42, 0.58), (0.75, 0.92)], [(0.5, 1.0)]]
    cuts = {name: rng.choice(pairs) for name in twin.own if rng.random() < 0.4}
    if is_far and (loss == "NLL" or rng.random() < 0.5):
        cuts = {"x": rng.choice([[(0.67, 0.92)], [(0.5, 0.58), (0.75, 1.0)]])}
    free = rng.sample(list(builder.values), len(builder.values))
    return Case(seed, builder, twin, free, loss, cuts, loss != "Chi2" and rng.random() < 0.3)


if __name__ == "__main__":
    sys.exit(main(case, *sys.argv[1:]))
