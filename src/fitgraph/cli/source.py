"""Where a command's workspace comes from."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fitgraph._iterables import first_of
from fitgraph.cli import options
from fitgraph.cli.cards import Card
from fitgraph.cli.groups import Group
from fitgraph.errors import InputError
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.datacard.reader import read_datacard
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.histfactory.patches import Patch, patches_from
from fitgraph.formats.histfactory.patchsets import load_patchset
from fitgraph.formats.loading import with_mask
from fitgraph.formats.sources import split_member, split_root
from fitgraph.likelihood.histfactory.workspace import Workspace


@dataclass(frozen=True)
class Patching:
    patch: options.Patch = None
    patchset: options.Patchset = None
    name: options.Name = None


@dataclass(frozen=True)
class Choices:
    """What to make of the file."""

    measurement: options.Measurement = None
    card: Card = None
    poi: options.Poi = None
    interpolation: options.Interpolation = None
    snapshot: options.Snapshot = None


PatchingOptions = Annotated[Patching, Group(Patching)]
ChoicesOptions = Annotated[Choices, Group(Choices)]


@dataclass(frozen=True)
class Points:
    """The files once they are read, in a form that can be sent to another process."""

    choices: Choices
    background: Background
    signals: dict[str, Patch]
    patches: list[Patch]
    labels: tuple[str, ...] = ()

    def load(self, name: str | None) -> Workspace:
        """With the point's patch, if one is named, and then the others."""
        choices, patches = self.choices, self.patches if name is None else [self.signals[name], *self.patches]
        found = self.background.workspace(
            patches,
            measurement=choices.measurement,
            poi=choices.poi,
            interpolation=choices.interpolation,
            snapshot=choices.snapshot,
        )
        return with_mask(found, (choices.card or {}).get("mask"))


@dataclass(frozen=True)
class Source:
    """The options as they were given."""

    workspace: str
    patching: Patching
    choices: Choices

    def __post_init__(self) -> None:
        patching, choices = self.patching, self.choices
        if patching.name is not None and patching.patchset is None:
            raise InputError("--name chooses a point of a patchset. Add --patchset FILE.")
        if not is_datacard(self.workspace):
            if any(value or value == 0 for option, value in (choices.card or {}).items() if option != "mask"):
                raise InputError("--mass, --keyword, --strength and --freeze apply only to a datacard.")
        elif patching.patch or patching.patchset or choices.measurement or choices.interpolation or choices.snapshot:
            raise InputError("A datacard takes no --patch, --patchset, --measurement, --snapshot or --interpolation.")
        if self._files.count("-") > 1:
            raise InputError("Standard input can be read only once, and a workspace that is left out is read from it.")
        if self.workspace == "-" and sys.stdin.isatty():
            raise InputError("Name a file, or pipe a workspace to standard input.")

    @property
    def _files(self) -> list[str]:
        return [self.workspace, *(self.patching.patch or []), *filter(None, [self.patching.patchset])]

    @property
    def is_whole_patchset(self) -> bool:
        return self.patching.patchset is not None and self.patching.name is None

    def protect(self, *outputs: os.PathLike[str] | None) -> None:
        """Refuse outputs that would overwrite an input, or that have nowhere to go."""
        paths = [Path(each).expanduser().resolve() for each in outputs if each]
        if (path := first_of(each for each in paths if paths.count(each) > 1)) is not None:
            raise InputError(f"'{path}' is named for two outputs. Choose another name for one.")
        for each in filter(None, outputs):
            _check_destination(Path(each), [split_root(split_member(file)[0])[0] for file in self._files])

    def load(self) -> Workspace:
        if is_datacard(self.workspace):
            return read_datacard(self.workspace, self.choices.poi, **(self.choices.card or {}))
        if self.is_whole_patchset:
            raise InputError("This command takes one point of the patchset. Add --name POINT; 'inspect' lists them.")
        return self.points().load(self.patching.name)

    def points(self) -> Points:
        background, signals, labels = Background.read(self.workspace), {}, tuple[str, ...]()
        if self.patching.patchset is not None:
            patchset, chosen = load_patchset(self.patching.patchset), self.patching.name
            signals = {name: patchset[name] for name in (patchset if chosen is None else [chosen])}
            labels = patchset.labels
        for patch in signals.values():
            background.verify(patch)  # The wrong background is one mistake, not one for each point.
        return Points(self.choices, background, signals, patches_from(self.patching.patch), labels)


def _check_destination(output: Path, sources: list[Path]) -> None:
    """Before the work is done, which may take minutes."""
    target = output.expanduser().resolve()
    if any(target == source.resolve() for source in sources):
        raise InputError(f"'{output}' is the input file, and would be overwritten. Choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write '{output}': there is no folder '{output.parent}'.")
    if target.is_dir():
        raise InputError(f"Cannot write '{output}': it is a folder.")
