"""What a suite measures with: each measurement is one function call in a new process."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.environments import ENVIRONMENTS, REPOSITORY, Environment, Unavailable

TIME_LIMIT_SECONDS = 1800


class NoResult(Exception):
    """A measurement could not start, or did not finish."""


@dataclass
class Bench:
    folder: Path
    peers: list[str]
    scale: float
    environments_used: list[Environment] = field(default_factory=list)

    def scaled(self, events: int) -> int:
        return max(1, round(events * self.scale))

    def sample(self, workload: str, events: int) -> str:
        """The path of a sample. It is drawn once, so every tool reads the same bits whatever its NumPy."""
        path = self.folder / f"{workload}-{events}.npy"
        if not path.exists():
            # Not drawn here: children inherit this process's peak memory, which would spoil their own.
            self.measure("fitgraph", "unbinned.samples:save", workload=workload, events=events, path=str(path))
        return str(path)

    def measure(self, tool: str, function: str, **options: Any) -> Any:
        """The result of `function` ("module:name") in the environment of `tool`, with an empty fitgraph cache."""
        return self.measure_process(tool, function, **options)[0]

    def measure_process(
        self,
        tool: str,
        function: str,
        *,
        threads: int | None = None,
        limit: int = TIME_LIMIT_SECONDS,
        cache: str | None = None,
        **arguments: Any,
    ) -> tuple[Any, float]:
        """That result, and the seconds from the start of its process to the end. It is stopped after `limit`.

        Processes that name one `cache` share their kernels.
        """
        environment = ENVIRONMENTS[tool]
        try:
            environment.ensure_installed()
        except Unavailable as error:
            raise NoResult(f"not run: {error}") from None
        if environment not in self.environments_used:
            self.environments_used.append(environment)

        print(f"  {function} {json.dumps(arguments)}", file=sys.stderr)
        command = [environment.python, "-m", "benchmarks.worker", function, json.dumps(arguments)]
        folder = str(self.folder / cache) if cache else tempfile.mkdtemp(prefix="cache-", dir=self.folder)
        variables = os.environ | {"FITGRAPH_CACHE_DIR": folder}
        if threads is not None:
            variables["FITGRAPH_THREADS"] = str(threads)
        start = perf_counter()
        try:
            process = subprocess.run(
                command, cwd=REPOSITORY, env=variables, capture_output=True, text=True, timeout=limit
            )
        except subprocess.TimeoutExpired:
            raise NoResult(f"stopped after {limit} s") from None
        if process.returncode:
            print(process.stderr, file=sys.stderr)
            raise NoResult(f"crashed with exit status {process.returncode}")
        return json.loads(process.stdout), perf_counter() - start
