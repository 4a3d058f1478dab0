"""Sessions with unusual delegates, mistaken feeds and damaged files."""

import json

import numpy as np
import pytest

import fitgraph as fg


def restored(folder, variables):
    (path := folder / "session.json").write_text(
        json.dumps({"format": "fitgraph.session", "version": 1, "variables": variables})
    )
    session = fg.Session()
    session.restore(path)
    return session


def test_bad_feeds():
    x, n, u = fg.placeholder(name="x"), fg.placeholder(dtype=int, name="n"), fg.placeholder((None,), name="u")
    for fetch, feed, message in [
        (x + n, {}, "'[xn]', '[xn]' were not fed"),
        (fg.gradients(x * x, u), {x: 1}, "length of a placeholder that was not fed"),
        (x, [1], "feed must be a dict"),
        (n, {n: np.nan}, "cannot take nan"),
    ]:
        with pytest.raises(fg.InputError, match=message):
            fg.Session().run(fetch, feed)


def test_a_delegate_is_not_ignored():
    x, session = fg.placeholder(name="x"), fg.Session()
    with fg.scope("exp"):
        y = 3 * np.tanh(x)
    session.delegate("exp", lambda x: 100.0)
    assert session.run(y, {x: 1}) == 100 and session.run(np.exp(x), {x: 1}) == 100
    with pytest.raises(fg.InputError, match="not an elementwise operation"):
        session.delegate("running_sum", np.cumsum)


def test_the_inputs_of_a_delegate_see_what_is_fed():
    x, session = fg.placeholder(name="x"), fg.Session()
    middle, y = 7 * x, np.sin(x)
    session.delegate(y, lambda value: value, inputs=[middle + 1])
    assert session.run(y, {x: 1, middle: 100}) == 101


def test_steps_of_an_update_that_does_not_read_its_variable():
    v, session = fg.Variable(1.0), fg.Session()
    session.delegate(update := v.assign(2 * v), lambda: 3.0, inputs=[])
    assert session.run(update, steps=2).tolist() == [3, 3] and session.run(v) == 3


def test_a_restored_value_belongs_to_one_variable(tmp_path):
    saved = {"v": {"shape": [], "dtype": "float64", "values": [3]}}
    v, session = fg.Variable(0.0, name="v"), restored(tmp_path, saved)
    assert session.run(v) == 3
    with pytest.raises(fg.InputError, match="Two variables are named 'v'"):
        session.run(fg.Variable(9.0, name="v"))
    session = restored(tmp_path, saved)
    session.run(v.assign(v + 1), {v: 10})
    session.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["variables"]["v"]["values"] == [11]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ([], "no 'variables'"),
        ({"v": {"shape": [], "values": [1]}}, "variable 'v': it needs"),
        ({"v": {"shape": [2], "dtype": "float64", "values": [1]}}, r"variable 'v': 1 values do not fill"),
    ],
)
def test_damaged_session_files(variables, message, tmp_path):
    with pytest.raises(fg.InputError, match=message):
        restored(tmp_path, variables)
