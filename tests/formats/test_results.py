"""Results as JSON and LaTeX."""

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fitgraph as fg

AWKWARD = "[<a>&$b_1$\\\"'%#μ"
VERSION_1 = Path(__file__).parent / "version_1" / "result.json"


def fitted():
    parameters = [fg.Parameter(AWKWARD, 1), fg.Parameter("tiny", 0), fg.Parameter("held", 2.5, fixed=True)]
    return fg.fit(fg.Loss(lambda a, b, c: (a + 1.5) ** 2 / 0.04 + (b / 1e-9 - 30) ** 2, parameters, errordef=1))


def undetermined():
    return fg.fit(fg.Loss(lambda a, b: a**2, [fg.Parameter("a", 1), fg.Parameter("b", 1)]))


@pytest.mark.parametrize("make", [fitted, undetermined])
def test_a_saved_result_opens_again(make, tmp_path):
    result, path = make(), tmp_path / "result.json"
    fg.save(result, path)
    content = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (content["format"], content["version"], content["values"]) == ("fitgraph.result", 1, result.values)
    for saved in fg.load(path), fg.load(content):
        assert (saved.values, saved.valid, saved.problems) == (result.values, result.valid, result.problems)
        assert_array_equal(saved.covariance, result.covariance)
        assert (repr(saved), saved.to_json()) == (repr(result), result.to_json())
    with pytest.raises(dataclasses.FrozenInstanceError):
        saved.fval = 0


def test_a_file_of_version_1():
    saved = fg.load(VERSION_1)
    assert (saved.names, saved.fixed, saved.blind) == (("mean", "width", "held"), ("held",), ("mean",))
    assert saved.valid
    assert fg.unblind(saved, "purple walrus") == {"mean": pytest.approx(2)}
    np.testing.assert_allclose(saved.covariance[:2, :2], [[0.04, -0.03], [-0.03, 0.09]])
    assert saved.propagate(lambda mean, width: mean + width).error == pytest.approx(math.sqrt(0.07))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"values": {"mean": "1"}}, "not a valid result"),
        ({"errors": {}}, "each of its 'names'"),
        ({"covariance": [[1]]}, "3 rows of 3"),
        ({"fixed": ["other"]}, "'other'"),
        ({"valid": False}, "'problems'"),
    ],
)
def test_a_damaged_file_is_refused(change, message, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(fg.InputError, match=f"bad.json.*{message}"):
        fg.load(tmp_path / "bad.json")


def test_latex():
    name = r"{[}\textless{}a\textgreater{}\&\$b\_1\$\textbackslash{}\texttt{\char34}\textquotesingle{}\%\#$\mu$"
    assert fitted().to_latex().splitlines()[4:7] == [
        name + r" & $-1.50$ & ${}\pm 0.20$ &  \\",
        r"tiny & $(3.00$ & ${}\pm 0.10) \times 10^{-8}$ &  \\",
        r"held & $2.5$ &  & fixed \\",
    ]
    assert "Invalid fit" in undetermined().to_latex()
    assert r"\mathrm{NaN}" in undetermined().to_latex()
