"""The classes of CMS Combine."""

from fitgraph.formats.hs3.classes import Reader

CLASSES: dict[str, Reader] = {}
