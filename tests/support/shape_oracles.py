"""Bukin, Hypatia and the D* background in mpmath, in their published forms."""

import mpmath as mp


def log_bukin(x, peak, width, xi, rho_low, rho_high):
    # The formula is 0 / 0 at xi = 0, so it is taken next to that, with digits to spare.
    with mp.workdps(2 * mp.mp.dps + 30):
        xi = xi or mp.mpf(10) ** -(mp.mp.dps // 2)
        full, root = width * 2 * mp.sqrt(2 * mp.log(2)), mp.sqrt(1 + mp.mpf(xi) ** 2)
        for side, rho in (-1, rho_low), (1, rho_high):
            half = peak + full / 2 * (xi / root + side)
            if side * (x - half) > 0:
                slope = 4 * mp.log(2) * xi * root / (full * mp.log(root + xi) * (root + side * xi) ** 2)
                return rho * ((x - half) / (peak - half)) ** 2 - mp.log(2) - side * slope * (x - half)
        return -mp.log(2) * (mp.log(1 + 4 * xi * root * (x - peak) / full) / mp.log(1 + 2 * xi * (xi - root))) ** 2


def log_hypatia(x, order, zeta, beta, sigma, mean, alpha_low, n_low, alpha_high, n_high):
    order, sigma, d = mp.mpf(order), mp.mpf(sigma), mp.mpf(x) - mean
    delta = sigma * mp.sqrt(zeta * mp.besselk(order, zeta) / mp.besselk(order + 1, zeta)) if zeta else sigma

    def core(d):
        r = mp.sqrt(1 + (d / delta) ** 2)
        return beta * d + mp.log(
            r ** (order - 0.5) * (mp.besselk(order - 0.5, zeta * r) if zeta else r ** (order - 0.5))
        )

    for start, n, side in (-alpha_low * sigma, n_low, -1), (alpha_high * sigma, n_high, 1):
        if side * (d - start) > 0:
            return core(start) - (n * mp.log(1 - mp.diff(core, start) * (d - start) / n) if n else 0)
    return core(d)


def dstar_background(x, threshold, c, a, b):
    ratio = mp.mpf(x) / threshold
    return max((1 - mp.exp(-(mp.mpf(x) - threshold) / c)) * ratio**a + b * (ratio - 1), 0) if ratio > 1 else 0
