"""The command's output does not depend on the system's code page."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "status", "stream"),
    [("demo --table", 0, "stdout"), ("fit events.csv --column absent --model gaussian", 2, "stderr")],
)
def test_a_pipe_gets_utf_8(arguments, status, stream, tmp_path):
    (tmp_path / "events.csv").write_text("σ\n1\n2\n2.5\n3\n1.7\n", encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "fitgraph", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    assert "σ" in getattr(done, stream).decode("utf-8")
