"""The `fitgraph` command."""

import io
import sys


def main() -> None:
    """Run the command on `sys.argv`, and exit with its status."""
    from fitgraph.cli.app import app_for

    # Tables have letters such as σ, which the code page that Windows gives a pipe or a file lacks.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    app_for("".join(sys.argv[1:2]))(prog_name="fitgraph")
