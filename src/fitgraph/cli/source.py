"""Where a command's workspace comes from."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from fitgraph.cli import output
from fitgraph.errors import InputError
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.datacard.reader import CardOptions, read_datacard
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.histfactory.patches import Patch, patches_from
from fitgraph.formats.histfactory.patchsets import load_patchset
from fitgraph.formats.sources import split_member
from fitgraph.model.histfactory.workspace import Workspace


@dataclass(frozen=True)
class Source:
    """The options as they were given."""

    workspace: str
    patches: list[str] | None = None
    patchset: str | None = None
    name: str | None = None
    measurement: str | None = None
    poi: str | None = None
    interpolation: list[str] | None = None
    card: CardOptions | None = None

    def __post_init__(self) -> None:
        if self.name is not None and self.patchset is None:
            raise InputError("--name chooses a point of a patchset. Add --patchset FILE.")
        if self.card and not is_datacard(self.workspace):
            raise InputError("--mass, --keyword, --strength, --mask and --freeze apply only to a datacard.")
        if (self.patches or self.patchset or self.measurement or self.interpolation) and is_datacard(self.workspace):
            raise InputError("A datacard takes no --patch, --patchset, --measurement or --interpolation.")
        if self._files.count("-") > 1:
            raise InputError("Standard input can be read only once, and a workspace that is left out is read from it.")
        if self.workspace == "-" and sys.stdin.isatty():
            raise InputError("Name a file, or pipe a workspace to standard input.")

    @property
    def _files(self) -> list[str]:
        return [self.workspace, *(self.patches or []), *([] if self.patchset is None else [self.patchset])]

    @property
    def is_whole_patchset(self) -> bool:
        return self.patchset is not None and self.name is None

    def protect(self, *outputs: Path | None) -> None:
        """Refuse outputs that would overwrite an input, or that have nowhere to go."""
        paths = [each.expanduser().resolve() for each in outputs if each]
        for path in (each for each in paths if paths.count(each) > 1):
            raise InputError(f"'{path}' is named for two outputs. Choose another name for one.")
        for each in filter(None, outputs):
            output.check_destination(each, [split_member(file)[0] for file in self._files])

    def load(self) -> Workspace:
        if is_datacard(self.workspace):
            return read_datacard(self.workspace, self.poi, **(self.card or {}))
        if self.is_whole_patchset:
            raise InputError("This command takes one point of the patchset. Add --name POINT; 'inspect' lists them.")
        return self.points().load(self.name)

    def points(self) -> Points:
        background, signals = Background.read(self.workspace), {}
        if self.patchset is not None:
            patchset = load_patchset(self.patchset)
            signals = {name: patchset[name] for name in (patchset if self.name is None else [self.name])}
        for patch in signals.values():
            background.verify(patch)  # The wrong background is one mistake, not one for each point.
        return Points(self, background, signals, patches_from(self.patches))


@dataclass(frozen=True)
class Points:
    """The files once they are read, in a form that can be sent to another process."""

    source: Source
    background: Background
    signals: dict[str, Patch]
    patches: list[Patch]

    def load(self, name: str | None) -> Workspace:
        """With the point's patch, if one is named, and then the others."""
        source, patches = self.source, self.patches if name is None else [self.signals[name], *self.patches]
        return self.background.workspace(
            patches, measurement=source.measurement, poi=source.poi, interpolation=source.interpolation
        )
