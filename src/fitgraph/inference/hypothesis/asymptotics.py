"""p-values from the asymptotic formulae of Cowan, Cranmer, Gross and Vitells (2011), arXiv:1007.1727.

`q` is the observed statistic, and `q_asimov` its value on the Asimov data of the other hypothesis.
"""

from __future__ import annotations

import math

from fitgraph._scipy import special

# The standard deviations of the expected band, in the order that gives rising CLs.
BAND = (-2.0, -1.0, 0.0, 1.0, 2.0)


def log_tail(z: float) -> float:
    """The logarithm of the normal probability above z."""
    if z < 30:
        return math.log(0.5 * math.erfc(z * math.sqrt(0.5)))
    return -0.5 * z * z - math.log(z * math.sqrt(2 * math.pi)) + math.log1p((3 / z**2 - 1) / z**2)


def tail(z: float) -> float:
    return math.exp(log_tail(z))


def significances(q: float, q_asimov: float, *, bounded: bool) -> tuple[float, float]:
    """Those of CLs+b and CLb. `bounded` says that the best fit is kept from going below 0."""
    root, asimov = math.sqrt(q), math.sqrt(q_asimov)
    if bounded and root > asimov > 0:
        return (q + q_asimov) / (2 * asimov), (q - q_asimov) / (2 * asimov)
    return root, root - asimov


def log_cls(q: float, q_asimov: float, *, bounded: bool) -> float:
    if math.isinf(q) or math.isinf(q_asimov):
        return -math.inf
    with_signal, without = significances(q, q_asimov, bounded=bounded)
    return log_tail(with_signal) - log_tail(without)


def log_expected_cls(q_asimov: float, sigmas: float) -> float:
    """For data that fluctuate upwards by `sigmas`."""
    return log_tail(math.sqrt(q_asimov) - sigmas) - log_tail(-sigmas)


def two_sided(t: float, t_asimov: float, *, bounded: bool) -> tuple[float, float]:
    """The probability of a t (if `bounded`, a t̃) at least as large: at the tested value, and with no signal."""
    root = math.sqrt(t)
    if math.isinf(t):
        return 0.0, 0.0
    if bounded and t_asimov == 0:
        return (tail(root), tail(root)) if t > 0 else (1.0, 1.0)
    with_signal, without = significances(t, t_asimov, bounded=bounded)
    return tail(root) + tail(with_signal), tail(root + math.sqrt(t_asimov)) + tail(without)


def expected_two_sided(t_asimov: float, sigmas: float, *, bounded: bool) -> float:
    """That quantile of the p-value with no signal. Fluctuations both ways raise t, so it has no closed form."""
    low, high = 0.0, math.sqrt(t_asimov) + 2 * abs(sigmas) + 1
    if not math.isfinite(high):
        return math.nan if math.isnan(high) else 0.0
    for _ in range(50):
        root = (low + high) / 2
        is_below = two_sided(root**2, t_asimov, bounded=bounded)[1] > tail(-sigmas)
        low, high = (root, high) if is_below else (low, root)
    return two_sided(low**2, t_asimov, bounded=bounded)[0]


def chi2_tail(statistic: float, ndof: float) -> float:
    """The chance of a χ² above `statistic`."""
    return float(special.gammaincc(ndof / 2, max(statistic, 0.0) / 2))
