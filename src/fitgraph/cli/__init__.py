"""The `fitgraph` command."""

import atexit
import gc
import io
import sys


def main() -> None:
    """Run the command on `sys.argv`, and exit with its status."""
    # Imports and graphs make many objects and little garbage. The usual collections would take a fifth of a short run.
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
    # Tables have letters such as σ, which the code page that Windows gives a pipe or a file lacks.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    if sys.argv[1:2] == ["combine"]:
        from fitgraph.cli.commands.combine import directly

        directly(sys.argv[2:])
    from fitgraph.cli.app import app_for

    app_for("".join(sys.argv[1:2]))(prog_name="fitgraph")
