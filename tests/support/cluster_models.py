"""Small models for the tests of workers and checkpoints. The checkpoint in clusters/ is of `COUNTS`."""

import hashlib
import json
from pathlib import Path

import numpy as np

import fitgraph as fg

hf = fg.histfactory
X = fg.Observable("x", 5, 5.6)


def counts(observed=(61, 58)):
    signal = hf.Sample("signal", [12, 11], [hf.NormFactor("mu")])
    background = hf.Sample("background", [50, 52], [hf.ShapeSys("bins", [3, 7]), hf.NormSys("rate", 0.95, 1.05)])
    return fg.Workspace([hf.Channel("region", list(observed), [signal, background])]).nll()


COUNTS = counts()


def peak():
    shapes = [fg.pdf.Gaussian(X, fg.Parameter("mean", 5.28, 5.2, 5.4), 0.02), fg.pdf.Uniform(X)]
    return fg.pdf.Sum(shapes, yields=[fg.Parameter("nsig", 200, 0), fg.Parameter("nbkg", 500, 0)])


def assert_identical(study, expected):
    assert (study.names, study.problems) == (expected.names, expected.problems)
    for name in expected.names:
        np.testing.assert_array_equal(study.values[name], expected.values[name])
        np.testing.assert_array_equal(study.errors[name], expected.errors[name])
    np.testing.assert_array_equal(study.fval, expected.fval)


def write_patchset(observed=(56, 28)):
    """background.json and points.json, in the current folder."""
    modifiers = [{"name": "scale", "type": "normsys", "data": {"lo": 0.9, "hi": 1.15}}]
    background = {
        "version": "1.0.0",
        "channels": [{"name": "SR", "samples": [{"name": "background", "data": [50, 20], "modifiers": modifiers}]}],
        "observations": [{"name": "SR", "data": observed}],
        "measurements": [{"name": "free", "config": {"poi": "mu", "parameters": []}}],
    }
    points = []
    for name, data in ("light", [5, 8]), ("heavy", [1, 4]):
        sample = {"name": "signal", "data": data, "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}
        patch = [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]
        points.append({"metadata": {"name": name, "values": data[:1]}, "patch": patch})
    digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
    metadata = {"references": {"hepdata": "ins1"}, "description": "", "digests": {"sha256": digest}, "labels": ["m"]}
    Path("background.json").write_text(json.dumps(background))
    Path("points.json").write_text(json.dumps({"metadata": metadata, "patches": points, "version": "1.0.0"}))
