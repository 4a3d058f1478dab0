"""pyhf's toy calculator, and NumPyro's NUTS on pyhf's likelihood, both on JAX."""

import json
from pathlib import Path
from time import perf_counter

import numpy as np
import pyhf


def _model(path: str) -> tuple[pyhf.Model, list[float]]:
    pyhf.set_backend("jax", "scipy")
    workspace = pyhf.Workspace(json.loads(Path(path).read_text()), validate=False)
    model = workspace.model(validate=False)
    return model, workspace.data(model)


def time_point(path: str, value: float, toys: int) -> dict:
    """The seconds for one toy of each hypothesis, once everything is compiled."""
    model, data = _model(path)
    np.random.seed(1)  # noqa: NPY002  pyhf draws from the global generator.
    for count in 2, toys:
        calculator = pyhf.infer.calculators.ToyCalculator(data, model, ntoys=count, track_progress=False)
        start = perf_counter()
        distributions = calculator.distributions(value)
        seconds = perf_counter() - start
    q = float(calculator.teststatistic(value))
    return {"seconds": seconds / toys, "q": q, "tails": [float(each.pvalue(q)) for each in distributions]}


def time_posterior(path: str, draws: int, chains: int, saved: str) -> dict:
    """Flat within the bounds. The warm-up is timed, and compilation is not."""
    import jax
    import numpyro

    model, data = _model(path)
    config, data = model.config, jax.numpy.array(data)
    start, free = jax.numpy.array(config.suggested_init()), np.flatnonzero(~np.array(config.suggested_fixed()))
    low, high = np.array(config.suggested_bounds())[free].T

    def density() -> None:
        x = numpyro.sample("x", numpyro.distributions.Uniform(low, high))
        numpyro.factor("likelihood", model.logpdf(start.at[free].set(x), data)[0])

    first = numpyro.infer.init_to_value(values={"x": start[free]})
    kernel = numpyro.infer.NUTS(density, init_strategy=first)

    @jax.jit
    def chain(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        sampler = numpyro.infer.MCMC(kernel, num_warmup=400, num_samples=draws, progress_bar=False)
        sampler.run(key)
        return sampler.get_samples()["x"], sampler.get_extra_fields()["diverging"]

    compiled = chain.lower(jax.random.key(0)).compile()
    begun = perf_counter()
    x, diverging = map(np.array, zip(*(compiled(jax.random.key(seed)) for seed in range(chains)), strict=True))
    seconds = perf_counter() - begun
    np.savez(saved, **{config.par_names[index]: x[..., place] for place, index in enumerate(free)})
    return {"seconds": seconds, "divergences": int(diverging.sum())}
