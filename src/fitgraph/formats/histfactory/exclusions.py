"""Tests every point in one plane of a patchset."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.histfactory.patches import Patch, patches_from
from fitgraph.formats.histfactory.patchsets import PatchSet
from fitgraph.inference.fit.conditional_fits import check_level
from fitgraph.inference.hypothesis.exclusion import Exclusion, Plane, exclusion_of
from fitgraph.inference.hypothesis.hypotest import hypotest
from fitgraph.inference.hypothesis.toy_limits import check_enough
from fitgraph.inference.hypothesis.toy_statistics import too_few_toys
from fitgraph.inference.toys.ensemble import checked_count, checked_seed
from fitgraph.parallel.campaign import Progress, Rows, Running

_SHAPES = {"cls": (6,)}


def problems_of_point(problems: Sequence[str], clb: float, toys: int | None, level: float) -> tuple[str, ...]:
    """A point at which no toy with signal is as extreme as the data is excluded, if enough without one are."""
    is_excluded = toys is not None and toys * clb * (1 - level) >= 3
    return tuple(each for each in problems if not (is_excluded and toys and each == too_few_toys(toys)))


@dataclass(frozen=True)
class _Tests:
    background: Background
    signals: Sequence[Patch]
    patches: Sequence[Patch]
    level: float
    of_workspace: Mapping[str, Any]
    of_test: Mapping[str, Any]

    def prepared(self) -> _Tests:
        return self

    def __call__(self, _: None, numbers: range) -> Rows:
        found = Rows.blank(len(numbers), _SHAPES)
        for row, number in enumerate(numbers):
            try:
                workspace = self.background.workspace([self.signals[number], *self.patches], **self.of_workspace)
                test = hypotest(workspace.nll(), workspace.poi, **self.of_test)
                found.arrays["cls"][row] = test.cls, *test.expected
                problems = problems_of_point(test.problems, test.clb, self.of_test["toys"], self.level)
            except FitgraphError as error:
                problems = (str(error),)
            if problems:
                found.problems[row] = problems
        return found


def exclusion(
    patchset: PatchSet,
    background: Any,
    *,
    axes: Sequence[str] | None = None,
    where: Mapping[str, float] | None = None,
    level: float = 0.95,
    toys: int | None = None,
    seed: int | None = None,
    patches: Any = (),
    measurement: str | None = None,
    poi: str | None = None,
    interpolation: Any = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
) -> Exclusion:
    """Compute CLs at each signal point of a patchset, for the contours of the excluded region.

    Each point is tested at its nominal signal, where the parameter of interest is 1.

    Parameters
    ----------
    patchset : PatchSet
        From `load_patchset`.
    background : str, path or dict
        The workspace that it patches, as `load` takes it.
    axes : pair of str, optional
        Two labels, or differences such as "m_stop-m_neutralino". By default, the first two labels that vary.
    where : dict, optional
        The values of labels or differences that choose one plane, if the points fill several.
    level : float, default 0.95
        The confidence level.
    toys : int, optional
        How many toys to draw for each hypothesis, in place of the asymptotic formulae.
    seed : int, optional
        The seed of the toys. By default a new one, which the result records.
    patches : list, optional
        Further patches, applied after each point's own.
    measurement : str, optional
        The name of the measurement, by default the first.
    poi : str, optional
        The parameter of interest, in place of the measurement's.
    interpolation : str or list of str, optional
        pyhf's interpolation codes, as for `load`.
    executor : Executor or Dask client, optional
        Shares out the points.
    checkpoint : str or path, optional
        A file that keeps finished points, so that an interrupted run can resume.
    progress : bool or callable, optional
        Reports progress as for `toys`, with a point as the unit of work.

    Returns
    -------
    Exclusion
        The observed and expected CLs of each point, with `excluded`, `contour()` and `plot()`.

    Examples
    --------
    A patchset of three points, each of which sets the signal's yield:

    >>> import hashlib, json, pathlib
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> fg.save(fg.Workspace([hf.Channel("SR", [10], [signal, background])], poi="mu"), "workspace.json")
    >>> text = json.dumps(json.loads(pathlib.Path("workspace.json").read_text()), sort_keys=True)
    >>> digests = {"sha256": hashlib.sha256(text.encode()).hexdigest()}
    >>> def point(name, masses, events):
    ...     change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [events]}
    ...     return {"metadata": {"name": name, "values": masses}, "patch": [change]}
    >>> points = [point("A", [300, 0], 20), point("B", [600, 0], 4), point("C", [600, 200], 2)]
    >>> patchset = fg.load_patchset({"metadata": {"labels": ["m1", "m2"], "digests": digests}, "patches": points})
    >>> fg.exclusion(patchset, "workspace.json").excluded
    ('A',)
    """
    if not isinstance(patchset, PatchSet):
        raise InputError(f"The first argument must come from fg.load_patchset, and is a {type(patchset).__name__}.")
    check_level(level)
    running, of_test = Running(executor, checkpoint, progress), {"toys": toys}
    if toys is not None:
        check_enough(checked_count(toys, "The number of toys"), level, "A contour")
        of_test["seed"] = checked_seed(seed, checkpoint)
    plane = Plane.of(patchset.labels, {name: each.values for name, each in patchset.items()}, axes, where)
    of_workspace = {"measurement": measurement, "poi": poi, "interpolation": interpolation}
    signals = [patchset[name] for name in plane.names]
    tests = _Tests(Background.read(background), signals, patches_from(patches), level, of_workspace, of_test)
    tests.background.verify(signals[0])

    def fingerprint() -> dict[str, Any]:
        return {
            "kind": "exclusion",
            "seed": of_test.get("seed"),
            "workspace": digest(tests.background._text, *(each.text for each in tests.patches)),
            "points": digest(*(each.text for each in signals)),
            "options": [toys, toys and level, of_workspace],
        }

    with running.campaign(tests.prepared, fingerprint, "Points") as campaign, warnings.catch_warnings():
        # Each point's problems come back with it.
        warnings.simplefilter("ignore", FitgraphWarning)
        found = campaign.run(range(len(signals)), _SHAPES, 1)
    return exclusion_of(plane, found.arrays["cls"], found.problems, level, toys, of_test.get("seed"))


def digest(*texts: bytes) -> str:
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
