"""A fit's events and settings in one file, since the peers' environments cannot import the examples."""

import json
from dataclasses import dataclass

import numpy as np

from benchmarks.unbinned.workloads import Parameter


@dataclass
class Problem:
    """`constraints` has the centre and the width of each Gaussian. `constants` has the model's fixed numbers."""

    events: dict[str, np.ndarray]
    ranges: dict[str, tuple[float, float]]
    parameters: dict[str, Parameter]
    constraints: dict[str, tuple[float, float]]
    constants: dict

    def save(self, path: str) -> None:
        settings = {name: each for name, each in vars(self).items() if name != "events"}
        np.savez(path, settings=json.dumps(settings), **self.events)

    @classmethod
    def read(cls, path: str) -> "Problem":
        with np.load(path) as file:
            events = dict(file)
        settings = json.loads(events.pop("settings").item())
        settings["parameters"] = {name: Parameter(*each) for name, each in settings["parameters"].items()}
        return cls(events, **settings)
