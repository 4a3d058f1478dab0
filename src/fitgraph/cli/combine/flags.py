"""Combine's flags, with its defaults."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from fitgraph.cli import messages
from fitgraph.errors import InputError

Flags = argparse.Namespace
_SWITCH, _REPEATED = object(), object()
# By spellings: a default that gives the type, a type, a tuple of choices that begins with the default, or a kind.
_COMMON: dict[str, Any] = {
    "-d --datacard": str,
    "-m --mass": float,
    "-n --name": "Test",
    "-s --seed": int,
    "-t --toys": 0,
    "-C --cl": 0.95,
    "--rMin": float,
    "--rMax": float,
    "--expectSignal": float,
    "--toysFrequentist": _SWITCH,
    "--toysNoSystematics": _SWITCH,
    "--bypassFrequentistFit": _SWITCH,
    "--saveToys": _SWITCH,
    "--toysFile": str,
    "--snapshotName": str,
    "--setParameters": "",
    "--setParameterRanges": "",
    "--freezeParameters": "",
    "--freezeNuisanceGroups": "",
    "--floatParameters": "",
    "--redefineSignalPOIs": "",
    "--keyword-value": _REPEATED,
    "--physics-model": str,
    "--PO --physics-option": _REPEATED,
    "--channel-masks": _SWITCH,
}
_BY_METHOD: dict[str, dict[str, Any]] = {
    "AsymptoticLimits": {
        "--run": ("both", "observed", "expected", "blind"),
        "--singlePoint": float,
        "--noFitAsimov": _SWITCH,
    },
    "Significance": {"--pvalue": _SWITCH, "--significance": _SWITCH},
    "MultiDimFit": {
        "--algo": ("none", "singles", "grid", "fixed", "impact"),
        "-P --parameters": _REPEATED,
        "--floatOtherPOIs": int,
        "--points": 50,
        "--gridPoints": "",
        "--firstPoint": 0,
        "--lastPoint": int,
        "--alignEdges": 0,
        "--fixedPointPOIs": "",
        "--saveInactivePOI": 0,
        "--saveNLL": _SWITCH,
        "--saveWorkspace": _SWITCH,
        "--saveFitResult": _SWITCH,
    },
    "FitDiagnostics": {
        "--saveShapes": _SWITCH,
        "--saveWithUncertainties": _SWITCH,
        "--saveNormalizations": _SWITCH,
        "--skipBOnlyFit": _SWITCH,
        "--out": ".",
    },
    "GoodnessOfFit": {"--algo --algorithm": ("saturated", "KS", "AD"), "--fixedSignalStrength": float},
    "ChannelCompatibilityCheck": {"-g --group": _REPEATED, "--fixedSignalStrength": float, "--saveFitResult": _SWITCH},
    "HybridNew": {
        "--LHCmode": ("", "LHC-limits", "LHC-significance", "LHC-feldman-cousins"),
        "--frequentist": _SWITCH,
        "--testStat": ("LHC",),
        "--rule": ("CLs",),
        "-T --toysH": 500,
        "-i --iterations": 1,
        "--clsAcc": 0.005,
        "--singlePoint": str,
        "--expectedFromGrid": float,
        "--pvalue": _SWITCH,
    },
    "MarkovChainMC": {"-i --iteration": 10_000},
    "GenerateOnly": {},
}
# These tune Minuit, or how exactly and how noisily Combine works. The first take a value.
_TUNING = (
    "--rRelAcc --rAbsAcc --robustFit --robustHesse --stepSize --setRobustFitAlgo --setRobustFitStrategy "
    "--setRobustFitTolerance --setCrossingTolerance --maxFailedSteps --minosAlgo --cminDefaultMinimizerType "
    "--cminDefaultMinimizerAlgo --cminDefaultMinimizerStrategy --cminDefaultMinimizerTolerance "
    "--cminDefaultMinimizerPrecision --cminFallbackAlgo --cminApproxPreFitTolerance --cminPreFit "
    "--cminDiscreteMinTol --X-rtd --fork --tries --burnInSteps --proposal --hintMethod -H --numToysForShapes "
    "--verbose -v "
)
_TUNING_SWITCHES = [
    "--cminPreScan",
    "--cminRunAllDiscreteCombinations",
    "--picky",
    "--saveHybridResult",
    "--forceRecreateNLL",
    "-U",
]
# Of the switches that --X-rtd sets, only these leave the likelihood as it is.
_HARMLESS = ("MINIMIZER_", "FITTER_", "FAST_VERTICAL_MORPH", "OPTIMIZE_BOUNDS")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. 'fitgraph combine -M METHOD --help' lists the flags.")


def parse(words: Sequence[str]) -> Flags:
    first = _Parser(add_help=False, allow_abbrev=False)
    first.add_argument("-M", "--method", choices=list(_BY_METHOD), default="AsymptoticLimits")
    method = first.parse_known_args(words)[0].method
    parser = _Parser("fitgraph combine", parents=[first], description="Run a job of CMS Combine's on a datacard.")
    parser.add_argument("card", nargs="?")
    for spellings, kind in (_COMMON | _BY_METHOD[method]).items():
        long = next(each for each in spellings.split() if each.startswith("--"))
        parser.add_argument(*spellings.split(), dest=long[2:].replace("-", "_"), **_settings(kind))
    for name in _TUNING.split() + _TUNING_SWITCHES:
        parser.add_argument(
            name,
            dest="tuning",
            action=_Noted,
            nargs=int(name not in _TUNING_SWITCHES),
            default=[],
            help=argparse.SUPPRESS,
        )
    # argparse would take such a number for a flag.
    words = [f"{float(word):.17f}" if re.fullmatch(r"-\d+\.?\d*[eE][-+]?\d+", word) else word for word in words]
    # To text2workspace.py, -P is a physics model, which has a colon.
    pairs = zip(words, [*words[1:], ""], strict=True)
    flags = parser.parse_args(["--physics-model" if word == "-P" and ":" in after else word for word, after in pairs])
    if bool(flags.card) == bool(flags.datacard):
        raise InputError("Name one datacard.")
    if not flags.toys and (flags.toysFile or flags.saveToys):
        raise InputError("--toysFile and --saveToys need a number of toys, with -t.")
    if flags.toysFrequentist and flags.toysNoSystematics:
        raise InputError("--toysFrequentist and --toysNoSystematics exclude each other.")
    if flags.tuning:
        messages.note(f"These only tune Combine, and are not needed: {', '.join(dict.fromkeys(flags.tuning))}.")
    flags.card = flags.card or flags.datacard
    return flags


class _Noted(argparse.Action):
    def __call__(self, parser: Any, namespace: Flags, values: Any, option_string: str | None = None) -> None:
        if option_string == "--X-rtd" and not values[0].startswith(_HARMLESS):
            raise InputError(f"--X-rtd {values[0]} may change the model, and is not supported.")
        namespace.tuning = [*namespace.tuning, option_string]


def _settings(kind: Any) -> dict[str, Any]:
    if kind is _SWITCH:
        return {"action": "store_true"}
    if kind is _REPEATED:
        return {"action": "append", "default": []}
    if isinstance(kind, tuple):
        return {"choices": kind, "default": kind[0]}
    return {"type": kind} if isinstance(kind, type) else {"type": type(kind), "default": kind}
