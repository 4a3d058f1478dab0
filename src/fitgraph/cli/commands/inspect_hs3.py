"""What `fitgraph inspect` says of an HS3 file or a RooWorkspace."""

from typing import Any

from fitgraph.display.text.columns import aligned
from fitgraph.formats.hs3.classes import unsupported_in
from fitgraph.formats.hs3.workspace import HS3Workspace
from fitgraph.model.data.columns import list_names


def contents(workspace: HS3Workspace) -> tuple[dict[str, Any], str]:
    """As a record and as a table. Nothing is built, so this also works on a file whose model is refused."""
    index, chosen = workspace._index, workspace._analysis or workspace._likelihood
    record: dict[str, Any] = {
        key: [
            (name, str(each.content.get("class", each.content.get("type", ""))))
            for name, each in index.sections[key].items()
        ]
        for key in ("distributions", "functions", "data")
    }
    record["variables"] = [
        (index.own_name(name), each.value, each.low, each.high, each.is_constant)
        for name, each in workspace._scope().variables.items()
    ]
    record |= {"measurements": list(index.sections["analyses"] | index.sections["likelihoods"]), "poi": workspace.poi}
    variables = [
        (name, *("" if each is None else f"{each:.6g}" for each in numbers), "constant" * is_constant)
        for name, *numbers, is_constant in record["variables"]
    ]
    measurements = [
        (f"{name} (*)", workspace.poi or "") if chosen is not None and name == chosen.name else (name, "")
        for name in record["measurements"]
    ]
    tables = [([key, "type"], record[key], "<<") for key in ("distributions", "functions", "data")]
    tables += [
        (["variable", "value", "lower", "upper", ""], variables, "<>>><"),
        (["measurement", "poi"], measurements, "<<"),
    ]
    if index.is_roofit:
        sets = workspace.sets
        record |= {
            "snapshots": workspace.snapshots,
            "sets": sets,
            "ranges": list(workspace.ranges),
            "unsupported": unsupported_in(index),
        }
        tables += [
            (["snapshot"], [[name] for name in workspace.snapshots], "<"),
            (["range"], [[name] for name in record["ranges"]], "<"),
            (["set", "members"], [(name, list_names(list(each))) for name, each in sets.items()], "<<"),
            (["unsupported", "class", "why"], record["unsupported"], "<<<"),
        ]
    return record, "\n\n".join(aligned([head, *rows], sides) for head, rows, sides in tables if rows)
