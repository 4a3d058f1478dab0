"""Where each tool runs. Peers get environments of their own, since their requirements conflict."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


class Unavailable(Exception):
    """An environment cannot be created on this machine."""


@dataclass(frozen=True)
class Environment:
    """The interpreter that runs the benchmarks, which has fitgraph installed."""

    name: str
    reported_packages: tuple[str, ...]

    @property
    def python(self) -> Path:
        return Path(sys.executable)

    def ensure_installed(self) -> None:
        pass

    def versions(self) -> str:
        script = "import sys, importlib.metadata as m; print(*(f'{p} {m.version(p)}' for p in sys.argv[1:]), sep=', ')"
        return self._output_of(script, *self.reported_packages)

    def _output_of(self, script: str, *arguments: str) -> str:
        return subprocess.check_output([self.python, "-c", script, *arguments], text=True).strip()


@dataclass(frozen=True)
class PeerEnvironment(Environment):
    """A virtual environment under `.peers/`, created on first use."""

    requirements: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return REPOSITORY / ".peers" / self.name

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def ensure_installed(self) -> None:
        # Written last, so that an interrupted installation is tried again.
        stamp, wanted = self.folder / ".installed", " ".join(self.requirements)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        for command in self._install_commands():
            print(" ".join(map(str, command)), file=sys.stderr)
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise Unavailable(f"could not install {wanted}")
        stamp.write_text(wanted)

    def _install_commands(self) -> list[list[str | Path]]:
        return [
            [sys.executable, "-m", "venv", self.folder],
            [self.python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *self.requirements],
        ]


class RootEnvironment(PeerEnvironment):
    """ROOT, from conda-forge."""

    def _install_commands(self) -> list[list[str | Path]]:
        if not shutil.which("micromamba"):
            raise Unavailable("installing ROOT needs micromamba on the PATH")
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        return [["micromamba", "create", *options, "--prefix", self.folder, *self.requirements]]

    def versions(self) -> str:
        return self._output_of("import ROOT; print('ROOT', ROOT.gROOT.GetVersion())")


_OWN = Environment("fitgraph", ("fitgraph", "llvmlite", "numpy", "scipy"))
_JAX = PeerEnvironment(
    "jax",
    reported_packages=("jax", "iminuit", "numba", "numba-stats", "pyhf", "nextstat", "numpyro"),
    requirements=("jax", "iminuit", "numba-stats", "pyhf", "nextstat", "pyarrow", "numpyro"),
)
_ZFIT = PeerEnvironment("zfit", reported_packages=("zfit", "tensorflow", "iminuit"), requirements=("zfit",))
_OPENMDAO = PeerEnvironment("openmdao", reported_packages=("openmdao",), requirements=("openmdao",))
_RABBIT = PeerEnvironment("rabbit", ("rabbit-fit", "tensorflow"), requirements=("rabbit-fit", "tf_keras"))
_ROOT = RootEnvironment("root", reported_packages=(), requirements=("root_base=6.40.00", "numpy"))

ENVIRONMENTS = {
    "fitgraph": _OWN,
    "jax": _JAX,
    "jax-cuda": PeerEnvironment(
        "jax-cuda", reported_packages=("jax", "iminuit"), requirements=("jax[cuda13]", "iminuit")
    ),
    "numba": _JAX,
    "pyhf": _JAX,
    "nextstat": _JAX,
    "zfit": _ZFIT,
    "roofit": _ROOT,
    "openmdao": _OPENMDAO,
    "rabbit": _RABBIT,
}
PEERS = [tool for tool in ENVIRONMENTS if tool != "fitgraph"]
