"""Made-up combinations of many channels, to try a fit at scale."""

from __future__ import annotations

import numpy as np

from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.modifiers import HistoSys, Modifier, NormFactor, NormSys, StatError

_SAMPLES, _RATES, _SHAPES, _COMMON = 20, 40, 10, 30


def combination(channels: int = 53, seed: int = 0, *, bins: int = 20) -> list[Channel]:
    """Generate the channels of a large synthetic workspace, to try a fit at scale.

    Each channel has 20 samples, and a statistical error for each bin. Each sample has 40 rate and 10 shape
    systematics, of which 10 are among 30 that run through the whole combination. It shares the others with nearby
    channels. Every five channels have a free background, and the signal strength is "mu". The data are drawn with
    every systematic pulled.

    Parameters
    ----------
    channels : int, default 53
        How many channels. With 20 bins each, 53 have 1,500 parameters, and 530 have ten times that.
    seed : int, default 0
        The seed of the random templates and data.
    bins : int, default 20
        The number of bins in each channel.

    Returns
    -------
    list of Channel
        What `Workspace` takes.

    Examples
    --------
    >>> fg.Workspace(fg.histfactory.combination(2), poi="mu")
    <Workspace of 2 channels and 40 bins, measuring 'mu'>
    """
    generator, free = np.random.default_rng(seed), -(-channels // 5)
    count = max(round(1500 * channels / 53) - channels * 20 - free - 1, _COMMON + 60)
    pulls, found = generator.normal(0, 0.7, count), []
    for channel in range(channels):
        nearby = _COMMON + (channel * (count - _COMMON) // channels + np.arange(min(150, count - _COMMON))) % (
            count - _COMMON
        )
        size, samples, truth = 10 ** generator.uniform(0.5, 2.5), [], np.zeros(bins)
        for number in range(_SAMPLES):
            slope = 2 if number == 0 else generator.uniform(-4, 0)
            nominal = (
                size * 10 ** generator.uniform(-1.5, 0) * np.exp(slope * np.linspace(0, 1, bins) - 3 * (number == 0))
            )
            common, own = generator.choice(_COMMON, 10, False), generator.choice(nearby, _RATES + _SHAPES - 10, False)
            chosen = generator.permutation(np.append(common, own)).tolist()
            modifiers: list[Modifier] = [NormFactor("mu" if number == 0 else f"norm_{channel // 5}")] * (number < 2)
            ups, tilts = generator.normal(0, 0.03, _RATES), generator.normal(0, 0.04, (_SHAPES, 2))
            for index, up in zip(chosen, ups.tolist(), strict=False):
                modifiers.append(NormSys(f"theta_{index}", 1 - 0.9 * up, 1 + up))
            shifts = nominal * (tilts @ [np.linspace(-1, 1, bins), np.cos(np.linspace(0, 6, bins))])
            for index, shift in zip(chosen[_RATES:], shifts, strict=True):
                modifiers.append(HistoSys(f"theta_{index}", nominal - 0.8 * shift, nominal + shift))
            if number:
                modifiers.append(StatError(f"stat_{channel}", 0.1 * np.sqrt(nominal)))
            samples.append(Sample(f"sample_{number}", nominal, modifiers))
            truth += (nominal + pulls[chosen[_RATES:]] @ shifts) * np.exp(pulls[chosen[:_RATES]] @ ups)
        found.append(Channel(f"channel_{channel}", generator.poisson(truth), samples))
    return found
