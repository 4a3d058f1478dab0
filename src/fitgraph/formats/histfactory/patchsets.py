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
    """Patches by name, or by the tuple of their `values`, which `labels` names."""

    def __init__(self, patches: list[Patch], labels: tuple[str, ...], description: str = "") -> None:
        self.labels, self.description = labels, description
        self._by_name = {patch.name: patch for patch in patches}
        self._by_values = {patch.values: patch for patch in patches}
        self._last: tuple[object, Background] | None = None

    def __getitem__(self, key: Any) -> Patch:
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
        """`fg.load(background, patches=[self[name], *patches], **options)`, reading an unchanged file only once."""
        chosen = [self[name], *patches_from(patches)]
        version, last = _version(background), self._last
        if last is None or version is None or last[0] != version:
            last = self._last = version, Background.read(background)
        return last[1].workspace(chosen, **options)

    def map(
        self, function: Callable[[Workspace], Any], background: Any, *, executor: Any = None, **options: Any
    ) -> dict[str, Any]:
        """`function(self.apply(background, name, **options))` by name, on an executor or a Dask client if given."""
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
    """Read a pyhf patchset: JSON, plain or gzipped, the only one in a `.tar.gz`, "-" for standard input, or a dict."""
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
