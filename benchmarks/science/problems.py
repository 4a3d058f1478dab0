"""Models as scientists write them, with nothing of any one tool."""

import numpy as np

TIMES = np.linspace(0, 30, 61)
ODE_START, ODE_ERROR = (1.01, 0.79), 0.05
KERNEL_START = np.array([0.0, 0.0, -4.0])


def gaussian_process(points: int, xp=np):
    """Its negative log-likelihood, in the logarithms of a height, a squared length and the noise."""
    x = np.linspace(0, 10, points)
    y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=points)

    def nll(p):
        covariance = xp.exp(p[0]) * xp.exp(-0.5 * (x[:, None] - x) ** 2 / xp.exp(p[1])) + xp.exp(p[2]) * xp.eye(points)
        return 0.5 * y @ xp.linalg.solve(covariance, y) + 0.5 * xp.linalg.slogdet(covariance)[1]

    return nll


def prey(t, a, b):
    """Of Lotka and Volterra's equations."""
    from scipy import integrate

    def rates(_, y):
        return [a * y[0] - y[0] * y[1], y[0] * y[1] - b * y[1]]

    return integrate.solve_ivp(rates, (0, 30), [2.0, 1.0], t_eval=t, rtol=1e-6, atol=1e-9).y[0]


def counted_prey() -> np.ndarray:
    return prey(TIMES, 1.0, 0.8) + np.random.default_rng(0).normal(0, ODE_ERROR, len(TIMES))
