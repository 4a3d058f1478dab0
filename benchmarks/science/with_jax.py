"""The Gaussian process in JAX, and the fit of differential equations in SciPy, which is installed with it."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from benchmarks.science import problems
from benchmarks.timing import Job, cold_and_warm

jax.config.update("jax_enable_x64", True)


def time_gaussian_process(points: int) -> dict:
    def build() -> Job:
        both = jax.jit(jax.value_and_grad(problems.gaussian_process(points, jnp)))
        return lambda: {"answer": np.hstack(both(problems.KERNEL_START)).tolist()}

    return cold_and_warm(build)


def time_ode() -> dict:
    y = problems.counted_prey()

    def fit() -> dict:
        return {"answer": optimize.curve_fit(problems.prey, problems.TIMES, y, problems.ODE_START)[0].tolist()}

    return cold_and_warm(lambda: fit)
