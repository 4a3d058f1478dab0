"""The region of a plane of signal points that is excluded."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import Outcome, reported
from fitgraph.inference.frames import frame
from fitgraph.inference.hypothesis.asymptotics import BAND, tail
from fitgraph.inference.hypothesis.toy_limits import has_tail
from fitgraph.model.variables import by_name, number, unknown_name
from fitgraph.optimize.convergence import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Significances are cut here, or one point far inside would pull the contour right up to its neighbours.
_MAX_SIGMAS = 5.0
_BAND_COLUMNS = ("expected_minus_2", "expected_minus_1", "expected", "expected_plus_1", "expected_plus_2")


class Plane(NamedTuple):
    """The signal points that lie in it, with all their coordinates, and the two labels that span it."""

    names: tuple[str, ...]
    coordinates: dict[str, Floats]
    axes: tuple[str, str]

    @classmethod
    def of(cls, labels: Sequence[str], points: Mapping[str, Sequence[Any]], axes: Any, where: Any) -> Plane:
        try:
            columns = dict(zip(labels, np.array(list(points.values()), float).T, strict=True))
        except ValueError:
            raise InputError("A contour needs a number for each coordinate of each point of the patchset.") from None
        kept = np.ones(len(points), bool)
        for key, value in by_name(where, "{'m_neutralino': 60}").items():
            kept &= np.isclose(_column(columns, key), number(value, f"The value of '{key}'"), 1e-9, 1e-12)
        if kept.sum() < 3:
            raise InputError(f"A contour needs at least three points, and there are {kept.sum()}.")
        columns = {label: each[kept] for label, each in columns.items()}
        axes = [label for label, each in columns.items() if np.ptp(each)][:2] if axes is None else axes
        if isinstance(axes, str) or len(axes) != 2:
            raise InputError(f"A contour needs two coordinates that vary, of {listed(labels)}.")
        columns |= {key: _column(columns, key) for key in axes}
        flat, whole = (
            np.column_stack([columns[key] - columns[key].mean() for key in keys]) for keys in (axes, columns)
        )
        if np.linalg.matrix_rank(flat) < 2:
            raise InputError(f"The points lie on one line in {listed(axes)}, so they have no contour.")
        if len(np.unique(flat, axis=0)) < len(flat) or np.linalg.matrix_rank(whole, 1e-6 * abs(whole).max()) > 2:
            raise InputError(
                f"The points do not lie in one plane of {listed(labels)}. Choose one with where=, by the value of a "
                f"label or of a difference, such as '{labels[-2]}-{labels[-1]}'."
            )
        return cls(tuple(np.array(list(points), object)[kept]), columns, (axes[0], axes[1]))


def _column(columns: Mapping[str, Floats], key: str) -> Floats:
    """That of a label, or of two with a minus between them."""
    if key in columns:
        return columns[key]
    pairs = {f"{a}-{b}": (a, b) for a in columns for b in columns}
    if (pair := pairs.get(str(key).replace(" - ", "-"))) is None:
        raise unknown_name(key, columns, "label")
    return columns[pair[0]] - columns[pair[1]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Exclusion(Outcome):
    """CLs at each signal point of a plane, as `exclusion` returns it.

    It prints as a table. A point whose test is not valid has NaN, and is left out of the contours.

    Attributes
    ----------
    names : tuple of str
        The names of the signal points.
    coordinates : dict of str to numpy.ndarray
        For each label of the patchset, its value at each point.
    axes : tuple of str
        The two coordinates that span the plane.
    observed : numpy.ndarray
        The observed CLs at each point.
    expected : numpy.ndarray
        For each point, a row with the expected CLs at -2, -1, 0, 1 and 2 σ.
    level : float
        The confidence level.
    seed : int or None
        The seed that repeats the toys, or None if there were none.
    valid : bool
        True if there are no `problems`.
    problems : tuple of str
        A sentence for each reason not to trust the numbers.

    Examples
    --------
    The background and the patchset usually come from HEPData. These have one bin and three points:

    >>> import hashlib, json
    >>> background = {
    ...     "channels": [{"name": "SR", "samples": [{"name": "background", "data": [50], "modifiers": []}]}],
    ...     "observations": [{"name": "SR", "data": [50]}],
    ...     "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
    ...     "version": "1.0.0",
    ... }
    >>> def point(name, masses, events):
    ...     signal = {"name": "signal", "data": [events], "modifiers": [{"name": "mu", "type": "normfactor"}]}
    ...     patch = [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]
    ...     return {"metadata": {"name": name, "values": masses}, "patch": patch}
    >>> points = [point("A", [200, 0], 30), point("B", [400, 0], 5), point("C", [200, 100], 10)]
    >>> digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
    >>> metadata = {"labels": ["m1", "m2"], "digests": {"sha256": digest}}
    >>> exclusion = fg.exclusion(fg.load_patchset({"metadata": metadata, "patches": points}), background)
    >>> exclusion.observed.round(2), exclusion.excluded
    (array([0.  , 0.49, 0.18]), ('A',))
    """

    names: tuple[str, ...]
    coordinates: dict[str, Floats]
    axes: tuple[str, str]
    observed: Floats
    expected: Floats
    level: float
    seed: int | None = None

    @property
    def excluded(self) -> tuple[str, ...]:
        """The names of the points whose observed CLs is below 1 - `level`."""
        return tuple(name for name, cls in zip(self.names, self.observed, strict=True) if cls < 1 - self.level)

    def contour(self, sigmas: int | None = None) -> list[Floats]:
        """Return the lines that bound the excluded region.

        The significance of CLs is interpolated linearly between neighbouring points, so a line ends where they do.

        Parameters
        ----------
        sigmas : {-2, -1, 0, 1, 2}, optional
            Which expected contour to give, with 0 for the median. By default it is the observed one.

        Returns
        -------
        list of numpy.ndarray
            The separate lines on which CLs is 1 - `level`. Each has a column for each of `axes`.

        Examples
        --------
        >>> import hashlib, json
        >>> background = {
        ...     "channels": [{"name": "SR", "samples": [{"name": "background", "data": [50], "modifiers": []}]}],
        ...     "observations": [{"name": "SR", "data": [50]}],
        ...     "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        ...     "version": "1.0.0",
        ... }
        >>> def point(name, masses, events):
        ...     signal = {"name": "signal", "data": [events], "modifiers": [{"name": "mu", "type": "normfactor"}]}
        ...     patch = [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]
        ...     return {"metadata": {"name": name, "values": masses}, "patch": patch}
        >>> points = [point("A", [200, 0], 30), point("B", [400, 0], 5), point("C", [200, 100], 10)]
        >>> digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
        >>> metadata = {"labels": ["m1", "m2"], "digests": {"sha256": digest}}
        >>> exclusion = fg.exclusion(fg.load_patchset({"metadata": metadata, "patches": points}), background)
        >>> (line,) = exclusion.contour()
        >>> line.round()
        array([[313.,   0.],
               [200.,  72.]])
        """
        import networkx

        points, triangles, heights = self._surface(sigmas)
        crossings = networkx.Graph()
        for corners in triangles.tolist():
            sides = (tuple(sorted(pair)) for pair in zip(corners, corners[1:] + corners[:1], strict=True))
            if crossed := [(a, b) for a, b in sides if (heights[a] > 0) != (heights[b] > 0)]:
                crossings.add_edge(*crossed)
        lines = []
        for sides_in_line in networkx.connected_components(crossings):
            line = crossings.subgraph(sides_in_line)
            steps = list(networkx.eulerian_path(line, min(line, key=lambda side: (line.degree(side), side))))
            a, b = np.array([steps[0][0], *(end for _, end in steps)]).T
            lines.append(points[a] + (points[b] - points[a]) * (heights[a] / (heights[a] - heights[b]))[:, None])
        return lines

    def _surface(self, sigmas: int | None) -> tuple[Floats, Any, Floats]:
        """The valid points, their triangles, and how many σ each lies within the excluded region."""
        from scipy.spatial import Delaunay, QhullError
        from scipy.special import ndtri

        if sigmas is not None and sigmas not in BAND:
            raise InputError(f"sigmas must be -2, -1, 0, 1 or 2, or None for the observed contour, not {sigmas!r}.")
        cls = self.observed if sigmas is None else self.expected[:, BAND.index(sigmas)]
        kept = np.isfinite(cls)
        points = np.column_stack([self.coordinates[key][kept] for key in self.axes])
        heights = np.minimum(-ndtri(np.minimum(cls[kept], 1) / 2), _MAX_SIGMAS) + ndtri((1 - self.level) / 2)
        try:
            triangles = Delaunay(points / [np.ptp(self.coordinates[key]) for key in self.axes]).simplices
        except (QhullError, ValueError):
            triangles = np.empty((0, 3), int)
        return points, triangles, heights

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each signal point.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            Indexed by name, with a column for each coordinate. CLs is in `observed`, `expected_minus_2`,
            `expected_minus_1`, `expected`, `expected_plus_1` and `expected_plus_2`. Then come `excluded` and `valid`,
            which is that of the point's own test. `attrs` has `valid`, `problems` and `level`.

        Examples
        --------
        >>> import hashlib, json
        >>> background = {
        ...     "channels": [{"name": "SR", "samples": [{"name": "background", "data": [50], "modifiers": []}]}],
        ...     "observations": [{"name": "SR", "data": [50]}],
        ...     "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        ...     "version": "1.0.0",
        ... }
        >>> def point(name, masses, events):
        ...     signal = {"name": "signal", "data": [events], "modifiers": [{"name": "mu", "type": "normfactor"}]}
        ...     patch = [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]
        ...     return {"metadata": {"name": name, "values": masses}, "patch": patch}
        >>> points = [point("A", [200, 0], 30), point("B", [400, 0], 5), point("C", [200, 100], 10)]
        >>> digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
        >>> metadata = {"labels": ["m1", "m2"], "digests": {"sha256": digest}}
        >>> exclusion = fg.exclusion(fg.load_patchset({"metadata": metadata, "patches": points}), background)
        >>> exclusion.to_pandas()[["m1", "m2", "observed", "excluded", "valid"]].round(2)
                  m1     m2  observed  excluded  valid
        point
        A      200.0    0.0      0.00      True   True
        B      400.0    0.0      0.49     False   True
        C      200.0  100.0      0.18     False   True
        """
        columns = {
            "observed": self.observed,
            **dict(zip(_BAND_COLUMNS, self.expected.T, strict=True)),
            "excluded": self.observed < 1 - self.level,
            "valid": ~np.isnan(self.observed),
        }
        named, index = self.coordinates.items(), ("point", self.names)
        return frame(columns, self.problems, named=named, index=index, level=self.level)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the observed contour over the expected band.

        Parameters
        ----------
        path : str or path, optional
            A file to save the figure to. Its extension chooses the format.
        **options
            `xlabel` and `ylabel` name the axes.
            Every plot also takes `title`, `ax`, `experiment`, `luminosity` and `labels`.
            The manual's page "Plots in detail" lists all the options.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> from pathlib import Path
        >>> import hashlib, json
        >>> background = {
        ...     "channels": [{"name": "SR", "samples": [{"name": "background", "data": [50], "modifiers": []}]}],
        ...     "observations": [{"name": "SR", "data": [50]}],
        ...     "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        ...     "version": "1.0.0",
        ... }
        >>> def point(name, masses, events):
        ...     signal = {"name": "signal", "data": [events], "modifiers": [{"name": "mu", "type": "normfactor"}]}
        ...     patch = [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]
        ...     return {"metadata": {"name": name, "values": masses}, "patch": patch}
        >>> points = [point("A", [200, 0], 30), point("B", [400, 0], 5), point("C", [200, 100], 10)]
        >>> digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
        >>> metadata = {"labels": ["m1", "m2"], "digests": {"sha256": digest}}
        >>> exclusion = fg.exclusion(fg.load_patchset({"metadata": metadata, "patches": points}), background)
        >>> figure = exclusion.plot("exclusion.png")
        >>> Path("exclusion.png").exists()
        True
        """
        return display.plot_exclusion(self, path, **options)

    def __repr__(self) -> str:
        return display.exclusion_table(self)


def exclusion_of(
    plane: Plane, rows: Floats, problems: Mapping[int, Sequence[str]], level: float, toys: int | None, seed: int | None
) -> Exclusion:
    """From a row for each point, of the observed CLs and the band; and by row the problems."""
    if toys is not None:
        # An empty tail stands for half a toy, and a band whose tail must be empty is not known.
        shares = np.array([tail(-sigmas) for sigmas in BAND])
        rows = np.maximum(rows, np.minimum(0.5 / (toys * np.append(1, shares)), (1 - level) / 2))
        rows[:, 1:][:, [not has_tail(toys, each, level) for each in shares]] = np.nan
    rows = np.where(np.isin(np.arange(len(rows)), list(problems))[:, None], np.nan, rows)
    sentences = [f"The point '{plane.names[row]}' is left out. {each[0]}" for row, each in problems.items()]
    return Exclusion(
        **plane._asdict(),
        observed=rows[:, 0],
        expected=rows[:, 1:],
        level=level,
        seed=seed,
        problems=reported(sentences, 4),
    )
