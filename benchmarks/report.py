"""Results as Markdown, which reads well in a terminal too."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Speedup(NamedTuple):
    """How many times as fast as the fastest peer that agrees."""

    job: str
    peer: str
    cold: float
    warm: float


@dataclass
class Table:
    """A suite's results. A failure is a wrong answer or a crash of fitgraph; a missed target is not one."""

    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    speedups: list[Speedup] = field(default_factory=list)

    def add(self, *cells: str) -> None:
        self.rows.append([*cells, *[""] * (len(self.header) - len(cells))])

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * width for width in widths]
        grid = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [self.header, rule, *self.rows]]
        remarks = [f"- {note}" for note in self.notes] + [f"- FAILED: {failure}" for failure in self.failures]
        return "\n\n".join(filter(None, [f"## {self.title}", "\n".join(grid), "\n".join(remarks)]))


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def at_least(value: float, target: float | None) -> str:
    if target is None:
        return "no target"
    return f"at least {target:g}×: {'met' if value >= target else 'MISSED'}"


def at_most(value: float, target: float, unit: str = "×") -> str:
    return f"at most {target:g}{unit}: {'met' if value <= target else 'MISSED'}"


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", details)
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in details.split()), None)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    parts = [
        model[1] if model else platform.processor(),
        vectors,
        f"{cores} cores",
        f"{memory / 2**30:.0f} GiB",
        f"{platform.system()} {platform.machine()}",
        f"Python {platform.python_version()}",
    ]
    return ", ".join(filter(None, parts))
