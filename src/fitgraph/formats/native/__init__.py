"""fitgraph's own format for workspaces, which holds what pyhf JSON and HS3 cannot: datacards, mixtures and masks."""

from collections.abc import Mapping
from typing import Any

FORMAT, VERSION = "fitgraph.workspace", 1


def is_native(document: Any) -> bool:
    return isinstance(document, Mapping) and document.get("format") == FORMAT
