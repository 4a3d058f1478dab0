"""A system takes a short cut when it is called as before, which must change nothing."""

import pickle

import numpy as np
from numpy.testing import assert_allclose

import fitgraph as fg


def scaled(z, a):
    return a * z


def test_results_are_the_callers_own_and_follow_the_inputs():
    system = fg.System([scaled])
    inputs = [(np.arange(n) + a, a) for a in (1.0, 2.0, 3.0) for n in (2, 3)]
    results = [system(a=a, z=z) if a == 2 else system(z=z, a=a) for z, a in inputs]
    slopes = [system.jacobian("scaled", "a", {"z": z, "a": a}) for z, a in inputs]
    for (z, a), result, slope in zip(inputs, results, slopes, strict=True):
        assert_allclose(result["scaled"], a * z)
        assert_allclose(slope["scaled"]["a"], z)


def test_a_changed_setting_and_eager_mode_are_noticed():
    settings, seen = {"gain": 2.0}, []

    def amplified(x):
        return settings["gain"] * x

    system = fg.System([amplified])
    assert [system(x=1.0)["amplified"] for _ in range(3)] == [2, 2, 2]
    settings["gain"] = 5.0
    assert system(x=1.0)["amplified"] == 5
    watched = fg.System({"y": lambda x: seen.append(type(x)) or x})
    watched(x=1.0), watched(x=1.0)
    with fg.mode(graph=False):
        watched(x=1.0)
    assert issubclass(seen[-1], float)


def test_a_used_system_can_be_pickled():
    system = fg.System([scaled])
    system(z=1.0, a=2.0)
    assert pickle.loads(pickle.dumps(system))(z=3.0, a=2.0)["scaled"] == 6
