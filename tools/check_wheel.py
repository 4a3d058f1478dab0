"""Builds the wheel, and runs the demo and some fits with no compiler and the oldest libraries that it allows.

With --tests, and any of pytest's arguments, it goes on to run the tests there.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
MEAN, SIGMA = 91.0, 2.0


# A workspace through JSON and a patch, a ROOT file through each compression, and a system's ordering.
LIBRARIES = """
import numpy as np, uproot, fitgraph as fg
hf = fg.histfactory
samples = [hf.Sample("s", [5], [hf.NormFactor("mu")]), hf.Sample("b", [50], [hf.NormSys("rate", 0.9, 1.1)])]
fg.save(fg.Workspace([hf.Channel("a", [40], samples)], poi="mu"), "workspace.json")
patch = [{"op": "replace", "path": "/observations/0/data/0", "value": 60}]
assert abs(fg.fit(fg.load("workspace.json", patches=[patch]).nll()).values["mu"] - 2) < 1e-4
open("card.txt", "w").write("imax 1\\njmax 1\\nkmax 0\\nshapes * * shapes.root $PROCESS\\nbin a\\nobservation -1\\n"
    "bin a a\\nprocess s b\\nprocess 0 1\\nrate -1 -1")
for compression in uproot.LZ4(1), uproot.ZSTD(1):
    with uproot.recreate("shapes.root", compression=compression) as file:
        file.update({name: (np.full(99, n), np.arange(100.0)) for name, n in dict(s=1.0, b=5.0, data_obs=8.0).items()})
        file["events"] = {"x": np.arange(5.0)}
    assert abs(fg.fit(fg.load("card.txt").nll()).values["r"] - 3) < 1e-4
    assert fg.read_events("shapes.root")["x"].sum() == 10
def area(side): return side * side
assert fg.System([area])(side=3.0)["area"] == 9
"""


def oldest_libraries() -> list[str]:
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [re.sub(r">=([^,]+).*", r"==\1", each) for each in project["dependencies"]]


def run(*command: str | Path, folder: Path, environment: dict[str, str] | None = None) -> str:
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=600
    ).stdout


def built_wheel(folder: Path) -> Path:
    run(*PIP, "wheel", "--no-deps", REPOSITORY, folder=folder)
    (wheel,) = folder.glob("fitgraph-*-py3-none-any.whl")
    source = REPOSITORY / "src"
    files = [path for path in (source / "fitgraph").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    with zipfile.ZipFile(wheel) as archive:
        missing = {path.relative_to(source).as_posix() for path in files} - set(archive.namelist())
    assert not missing, f"the wheel lacks {sorted(missing)}"
    return wheel


def installed(wheel: Path, folder: Path) -> Path:
    """The folder of a new environment's commands."""
    venv.create(folder / "venv", symlinks=True)
    commands = folder / "venv" / "bin"
    # Compiling every module of every dependency to bytecode would take most of the time.
    options = ["--no-compile", "--only-binary", ":all:"]
    run(*PIP, "--python", commands / "python", "install", *options, wheel, *oldest_libraries(), folder=folder)
    return commands


def check_commands(commands: Path, folder: Path) -> None:
    def fitgraph(*arguments: str) -> dict:
        environment = {"PATH": str(commands), "HOME": str(folder), "LANG": "C.UTF-8"}
        environment |= {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
        return json.loads(run(commands / "fitgraph", *arguments, "--json", folder=folder, environment=environment))

    assert fitgraph("demo")["valid"]
    assert (folder / "fitgraph-demo.png").read_bytes().startswith(b"\x89PNG")

    generator = random.Random(0)
    masses = [generator.gauss(MEAN, SIGMA) for _ in range(4000)] + [generator.uniform(70, 110) for _ in range(1000)]
    (folder / "events.csv").write_text("\n".join(["M", *map(str, masses)]))
    fit = fitgraph("fit", "events.csv", "--column", "M", "--range", "70", "110", "--model", "gaussian+exponential")
    assert fit["valid"], fit
    for name, truth in {"mean": MEAN, "sigma": SIGMA}.items():
        assert abs(fit["values"][name] - truth) < 4 * fit["errors"][name] < 0.2, fit


def run_tests(python: Path, wheel: Path, arguments: list[str]) -> None:
    run(*PIP, "--python", python, "install", f"{wheel}[dev]", *oldest_libraries(), folder=wheel.parent)
    # Old libraries warn of what has since been deprecated in the new ones around them.
    options = ["-n", "2", "-W", "ignore::DeprecationWarning", *arguments]
    subprocess.run([python, "-m", "pytest", *options], cwd=REPOSITORY, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="fitgraph-wheel-") as name:
        folder = Path(name)
        wheel = built_wheel(folder)
        check_commands(commands := installed(wheel, folder), folder)
        run(commands / "python", "-c", LIBRARIES, folder=folder)
        print(f"{wheel.name} installs, and fits with no compiler.")
        if sys.argv[1:2] == ["--tests"]:
            run_tests(commands / "python", wheel, sys.argv[2:])


if __name__ == "__main__":
    main()
