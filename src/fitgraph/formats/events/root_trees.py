"""Events in a TTree or an RNTuple of a ROOT file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats import root_files
from fitgraph.formats.events.event_source import EventSource
from fitgraph.formats.faults import reading
from fitgraph.model.data.columns import list_names

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple", "ROOT::Experimental::RNTuple")


def open_tree(path: Path, tree: str | None) -> EventSource:
    """A tree, whose branches stay in the file until they are used: all of them may not fit in memory."""
    absolute = path.absolute()
    with _root_file(path) as file:
        version = _version(path)
        tree = _choose_tree(path, file.classnames(cycle=False), tree)
        names, rows = list(file[tree].keys()), int(file[tree].num_entries)
    label = f"'{path}:{tree}'"

    def read(position: int) -> NDArray[Any]:
        # The file is opened again for each branch, so that Events holds nothing that needs closing.
        with _root_file(absolute) as file:
            if _version(absolute) != version:
                raise InputError(f"The file '{path}' has changed since it was opened. Read it again.")
            return _flat_array(file[tree][names[position]].array(), f"Branch {names[position]!r} of {label}")

    return EventSource(label, names, rows, read)


@contextmanager
def _root_file(path: Path) -> Iterator[Any]:
    with reading(path, "a ROOT file"), root_files.opened(path) as file:
        yield file


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _choose_tree(path: Path, classes: dict[str, str], tree: str | None) -> str:
    trees = [name for name, class_name in classes.items() if class_name in _TREE_CLASSES]
    if not trees:
        contents = ", ".join(sorted(set(classes.values()))) or "nothing"
        raise InputError(f"There is no tree in '{path}'. Events need a TTree or an RNTuple, and it holds {contents}.")
    if tree is None and len(trees) > 1:
        raise InputError(
            f"There are {len(trees)} trees in '{path}': {list_names(trees)}. Choose one, as in '{path}:{trees[0]}'."
        )
    if tree is None:
        return trees[0]
    # A name may end in a cycle number, as in "events;2".
    if tree.strip("/").partition(";")[0] not in trees:
        raise InputError(f"There is no tree {tree!r} in '{path}'. Its trees are {list_names(trees)}.")
    return tree


def _flat_array(branch: Any, subject: str) -> NDArray[Any]:
    if branch.ndim != 1 or branch.fields:
        raise InputError(
            f"{subject} is jagged or nested ({branch.type.content}), not one number per event. "
            "Select or flatten its values with uproot and Awkward Array, and fit the resulting array."
        )
    array: NDArray[Any] = branch.to_numpy()
    return array
