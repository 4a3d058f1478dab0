"""`Background`: a workspace that is read once and patched many times."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fitgraph.errors import InputError
from fitgraph.formats import native, sources
from fitgraph.formats.histfactory import documents
from fitgraph.formats.histfactory.patches import Patch, Patched, patches_from
from fitgraph.formats.hs3.index import is_hs3
from fitgraph.likelihood.histfactory.workspace import Workspace

if TYPE_CHECKING:
    from fitgraph.formats.histfactory.json_reader import KnownSamples
    from fitgraph.likelihood.histfactory.axes import Axis

_OTHER_KEYS = (b'"hs3_version"', f'"{native.FORMAT}"'.encode())


class Background:
    """A workspace as it was read, which `fg.load` and `PatchSet.apply` take in place of a path.

    It is parsed, hashed and checked once, and each patched workspace shares the samples that its patch leaves alone.
    It pickles as its JSON text, which each process parses only the first time, so it can go with every job:

        background = Background.read("BkgOnly.json")
        jobs = [pool.submit(work, background, patch) for patch in patchset.values()]

    where `work` calls `fg.load(background, patches=[patch])`. A patch pickles without the rest of its set.
    """

    def __init__(self, document: Any, label: str) -> None:
        self._document, self.label = document, label
        self._digests: dict[str, str] = {}
        # By channel, those of the histograms behind an XML file.
        self._axes: dict[str, list[Axis]] = {}
        self._samples: KnownSamples = dict.fromkeys(map(id, _samples_in(document)))

    @staticmethod
    def read(source: Any) -> Background:
        """From anything that `fg.load` takes."""
        if isinstance(source, Background):
            return source
        if isinstance(source, Mapping):
            return _from_text(documents.encoded(source, "the workspace"), "the workspace")
        if sources.is_root(source):
            from fitgraph.formats.roofit.reading import read_document

            return Background(*read_document(source))
        content = sources.read(source, "workspace", _is_workspace)
        if sources.is_xml(content.data):
            from fitgraph.formats.histfactory.xml_reader import document_from_xml

            axes: dict[str, list[Axis]] = {}
            background = Background(document_from_xml(content, axes), content.label)
            background._axes = axes
            return background
        return Background(documents.parsed(content.data, content.label), content.label)

    def __repr__(self) -> str:
        return f"<Background from {self.label}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_text, (self._text, self.label)

    def workspace(self, patches: Any = (), **options: Any) -> Workspace:
        """For an HS3 file, an object that has a workspace's `poi` and `nll`."""
        from fitgraph.formats.histfactory.json_reader import workspace_from  # Here, because it imports msgspec.

        patches = patches_from(patches)
        patched = Patched(self._document, self.label)
        for patch in patches:
            self.verify(patch)
            patched.apply(patch)
        label = self.label + (f" patched by {' and '.join(patch.label for patch in patches)}" if patches else "")
        if (snapshot := options.pop("snapshot", None)) is not None and not is_hs3(patched.document):
            raise InputError("Only a RooWorkspace or an HS3 file has snapshots.")
        if native.is_native(patched.document):
            from fitgraph.formats.native import reader

            return reader.workspace_from(patched.document, label, **options)
        if is_hs3(patched.document):
            from fitgraph.formats.hs3.workspace import HS3Workspace

            return HS3Workspace(patched.document, label, snapshot=snapshot, **options)  # type: ignore[return-value]
        return workspace_from(patched.document, label, self._samples, self._axes, **options)

    def verify(self, patch: Patch) -> None:
        """Refuse an item of a patchset that was made for another background."""
        for algorithm, expected in patch.digests.items():
            if algorithm not in self._digests:
                self._digests[algorithm] = hashlib.new(algorithm, self._text, usedforsecurity=False).hexdigest()
            if self._digests[algorithm] != expected.lower():
                raise InputError(
                    f"The patch {patch.label} is for another workspace: it expects the {algorithm} digest "
                    f"{expected:.64}, and {self.label} has {self._digests[algorithm]}. "
                    "Use the unedited background that was published with it."
                )

    @functools.cached_property
    def _text(self) -> bytes:
        return documents.encoded(self._document, self.label)


@functools.lru_cache(maxsize=2)
def _from_text(text: bytes, label: str) -> Background:
    background = Background(documents.parsed(text, label), label)
    background._text = text
    return background


def _samples_in(document: Any) -> list[Any]:
    try:
        return [sample for channel in document["channels"] for sample in channel["samples"] if isinstance(sample, dict)]
    except (KeyError, TypeError):
        return []  # A patch may still mend it. If none does, the reader says what is wrong.


def _is_workspace(data: bytes) -> bool:
    """A guess from the keys alone, which spares parsing a patchset of many megabytes."""
    return (b'"observations"' in data and b'"measurements"' in data) or any(key in data for key in _OTHER_KEYS)
