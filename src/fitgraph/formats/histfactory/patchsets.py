"""`PatchSet`: the signal patches that are published with a background workspace."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.histfactory import documents
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.histfactory.patches import Patch, patches_from
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.model.variables import unknown_name
from fitgraph.parallel.executors import Workers


class UnknownPatchError(InputError, KeyError):
    """Also a KeyError, as a mapping must raise."""

    def __str__(self) -> str:
        return str(self.args[0])


class PatchSet(Mapping[str, Patch]):
    """The signal patches that are published with a background workspace, as a mapping by name.

    `load_patchset` returns it.

    Attributes
    ----------
    labels : tuple of str
        What the `values` of each patch stand for, such as the masses of two particles.
    description : str
        The authors' description of the set.

    Examples
    --------
    >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
    >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
    >>> metadata = {"labels": ["mass"], "digests": {"sha256": "0" * 64}}
    >>> patchset = fg.load_patchset({"metadata": metadata, "patches": [point]})
    >>> list(patchset), patchset.labels
    (['light'], ('mass',))
    """

    def __init__(self, patches: list[Patch], labels: tuple[str, ...], description: str = "") -> None:
        self.labels, self.description = labels, description
        self._by_name = {patch.name: patch for patch in patches}
        self._by_values = {patch.values: patch for patch in patches}
        self._last: tuple[object, Background] | None = None

    def __getitem__(self, key: Any) -> Patch:
        """Return the patch of one signal point.

        Parameters
        ----------
        key : str or tuple
            The name of the point, or its values in the order of `labels`.

        Returns
        -------
        Patch
            What `load` takes in `patches=`.

        Examples
        --------
        >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
        >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
        >>> metadata = {"labels": ["mass"], "digests": {"sha256": "0" * 64}}
        >>> patchset = fg.load_patchset({"metadata": metadata, "patches": [point]})
        >>> patchset["light"].values, patchset[(300,)].name
        ((300,), 'light')
        """
        patch = self._by_values.get(tuple(key)) if isinstance(key, tuple | list) else self._by_name.get(key)
        if patch is None:
            raise UnknownPatchError(str(unknown_name(key, self._by_name, "point")))
        return patch

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return f"<PatchSet of {len(self)} patches in ({', '.join(self.labels)})>"

    def apply(self, background: Any, name: Any, *, patches: Any = (), **options: Any) -> Workspace:
        """Return the workspace of one signal point.

        It does what `fg.load(background, patches=[patchset[name], *patches], **options)` does, but reads an unchanged
        file only once.

        Parameters
        ----------
        background : str, path or dict
            The workspace that the set was made for, as `load` takes it.
        name : str or tuple
            The name of the point, or its values.
        patches : list, optional
            Further patches, applied after the point's own.
        **options
            `measurement`, `poi` and `interpolation`, as for `load`.

        Returns
        -------
        Workspace
            The patched workspace.

        Raises
        ------
        InputError
            If the set's digest is not that of `background`.

        Examples
        --------
        >>> import hashlib, json, pathlib
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> fg.save(fg.Workspace([hf.Channel("SR", [10], [signal, background])], poi="mu"), "workspace.json")
        >>> text = json.dumps(json.loads(pathlib.Path("workspace.json").read_text()), sort_keys=True)
        >>> digests = {"sha256": hashlib.sha256(text.encode()).hexdigest()}
        >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
        >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
        >>> patchset = fg.load_patchset({"metadata": {"labels": ["mass"], "digests": digests}, "patches": [point]})
        >>> patchset.apply("workspace.json", "light").channels[0].samples[0].nominal
        (8.0,)
        """
        chosen = [self[name], *patches_from(patches)]
        version, last = _version(background), self._last
        if last is None or version is None or last[0] != version:
            last = self._last = version, Background.read(background)
        return last[1].workspace(chosen, **options)

    def map(
        self, function: Callable[[Workspace], Any], background: Any, *, executor: Any = None, **options: Any
    ) -> dict[str, Any]:
        """Call a function on the workspace of every signal point.

        Parameters
        ----------
        function : callable
            It takes a `Workspace`.
        background : str, path or dict
            The workspace that the set was made for, as `load` takes it.
        executor : Executor or Dask client, optional
            Shares out the points.
        **options
            `patches`, `measurement`, `poi` and `interpolation`, as for `apply`.

        Returns
        -------
        dict
            What the function returns, by the name of each point.

        Examples
        --------
        >>> import hashlib, json, pathlib
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> fg.save(fg.Workspace([hf.Channel("SR", [10], [signal, background])], poi="mu"), "workspace.json")
        >>> text = json.dumps(json.loads(pathlib.Path("workspace.json").read_text()), sort_keys=True)
        >>> digests = {"sha256": hashlib.sha256(text.encode()).hexdigest()}
        >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
        >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
        >>> patchset = fg.load_patchset({"metadata": {"labels": ["mass"], "digests": digests}, "patches": [point]})
        >>> patchset.map(lambda each: round(float(fg.hypotest(each.nll(), each.poi).cls), 2), "workspace.json")
        {'light': 0.04}
        """
        extra = patches_from(options.pop("patches", ()))
        workers = Workers(executor, functools.partial(_applying, function, Background.read(background), extra, options))
        found = {patch.name: answer for patch, answer in workers.map(list(self.values()))}
        return {name: found[name] for name in self}


def _applying(
    function: Callable[[Workspace], Any], background: Background, extra: list[Patch], options: dict[str, Any]
) -> Callable[[Patch], Any]:
    return lambda patch: function(background.workspace([patch, *extra], **options))


def _version(source: Any) -> object:
    """What changes when a file does, or None for any other source."""
    if not isinstance(source, str | os.PathLike):
        return None
    path, member = sources.split_member(source)
    if not os.path.isfile(path):
        return None
    status = path.stat()
    return path.resolve(), member, status.st_ino, status.st_size, status.st_mtime_ns


def load_patchset(source: str | os.PathLike[str] | Mapping[str, Any]) -> PatchSet:
    """Read a pyhf patchset, such as the signal points that a search publishes on HEPData.

    Parameters
    ----------
    source : str, path or dict
        A JSON file, plain or gzipped; a `.tar.gz` that holds one patchset; "-" for standard input; or a parsed dict.

    Returns
    -------
    PatchSet
        The patches by name.

    Examples
    --------
    >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
    >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
    >>> metadata = {"labels": ["mass"], "digests": {"sha256": "0" * 64}}
    >>> patchset = fg.load_patchset({"metadata": metadata, "patches": [point]})
    >>> patchset
    <PatchSet of 1 patches in (mass)>
    """
    if isinstance(source, Mapping):
        text, label = documents.encoded(source, "the patchset"), "the patchset"
    else:
        text, label, _ = sources.read(source, "patchset", lambda data: b'"patches"' in data and b'"digests"' in data)
    try:
        spec = _decoded(text, label)
        _check_points(spec)
    except documents.Fault as fault:
        raise InputError(f"In {label} at ${fault.path}: {fault.problem}. It is not a valid patchset.") from None
    patches = [
        Patch(each.patch, f"'{point.name}' of {label}", point.name, point.values, spec.metadata.digests)
        for each in spec.patches
        for point in [each.metadata]
    ]
    return PatchSet(patches, spec.metadata.labels, spec.metadata.description)


def _decoded(text: bytes, label: str) -> Any:
    """Each patch stays as text until it is used."""
    import msgspec

    from fitgraph.formats.histfactory import schema

    documents.check_depth(text, label)
    spec: Any
    try:
        spec = msgspec.json.decode(text, type=schema.PatchSet[msgspec.Raw])
    except (msgspec.DecodeError, UnicodeError):
        # The slower parser locates the fault, and lets a NaN spoil only the patch that holds it.
        spec = documents.converted(documents.parsed(text, label), schema.PatchSet[Any])
        for each in spec.patches:
            each.patch = documents.encoded(each.patch, label)
    else:
        for each in spec.patches:
            each.patch = msgspec.json.format(each.patch, indent=-1)
    return spec


def _check_points(spec: Any) -> None:
    first: dict[Any, int] = {}
    for index, each in enumerate(spec.patches):
        point, path = each.metadata, f".patches[{index}].metadata"
        if len(point.values) != len(spec.metadata.labels):
            problem = f"'{point.name}' has {len(point.values)} values for {len(spec.metadata.labels)} labels"
            raise documents.Fault(f"{path}.values", problem)
        for key in point.name, point.values:
            if first.setdefault(key, index) != index:
                raise documents.Fault(path, f"{key!r} appears twice, here and at $.patches[{first[key]}]")
