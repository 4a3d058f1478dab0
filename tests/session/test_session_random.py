"""fg.random in a session's graph draws at each run and step, and elsewhere still gives plain numbers."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fitgraph as fg

# A step as a function of a node that is 2, with its mean and standard deviation.
STEPS = {
    "normal": (lambda two: fg.random.normal(), 0, 1),
    "scaled": (lambda two: 1 + np.sqrt(0.25) * fg.random.normal(), 1, 0.5),
    "through NumPy": (lambda two: -np.log(fg.random.uniform()), 1, 1),
    "summed": (lambda two: fg.random.normal(size=4).sum(), 0, 2),
    "indexed": (lambda two: (two * fg.random.exponential(size=3))[1], 2, 2),
    "unpacked": (lambda two: sum(fg.random.normal(size=4)), 0, 2),
    "chosen": (lambda two: np.where(fg.random.uniform() < 0.5, two, -two), 0, 2),
    "in a branch": (lambda two: np.where(two > 0, fg.random.normal(), 0), 0, 1),
    "counted": (lambda two: fg.random.poisson(4.0), 4, 2),
    "two draws": (lambda two: fg.random.normal() - fg.random.normal(), 0, 2**0.5),
    "of nodes": (lambda two: fg.random.normal(two, two), 2, 2),
    "a count of a node": (lambda two: fg.random.poisson(2 * two), 4, 2),
    "of a draw": (lambda two: fg.random.poisson(fg.random.exponential()), 1, 2**0.5),
}


@pytest.mark.parametrize("name", STEPS)
def test_each_step_draws_and_a_seed_repeats_it(name):
    step, mean, sigma = STEPS[name]
    x = fg.Variable(0.0)
    walk = x.assign(x + step(fg.Variable(2.0)))
    with fg.Session() as session:
        fg.random.seed(3)
        history = session.run(walk, steps=2000)
    with fg.Session() as session:
        fg.random.seed(3)
        assert_array_equal([session.run(walk) for _ in range(5)], history[:5])
    assert np.diff(history).mean() == pytest.approx(mean, abs=0.1 * sigma)
    assert np.diff(history).std() == pytest.approx(sigma, rel=0.15)


def test_a_draw_has_one_value_in_a_run():
    noise, x = fg.random.normal(size=2), fg.Variable(np.zeros(2))
    with fg.Session() as session:
        alone, doubled, assigned = session.run([noise, x * 0 + 2 * noise, x.assign(noise)], steps=3)
    assert len(set(alone.ravel())) == 6
    assert_array_equal(doubled, 2 * alone)
    assert_array_equal(assigned, alone)


def test_free_lengths_and_gradients():
    scale = fg.placeholder((None,))
    draw = fg.random.normal(0.0, scale)
    with fg.Session() as session:
        value, slope = session.run([draw, fg.gradients(draw, scale)], {scale: [1.0, 2.0, 4.0]})
        assert len(set(session.run(fg.random.uniform(size=scale.shape) + 0 * scale, {scale: np.ones(5)}))) == 5
    assert_allclose(slope * [1, 2, 4], value)
    assert len(set(slope)) == 3


def test_a_constant_or_an_initial_value_is_drawn_once():
    noise = fg.random.normal(size=2)
    with fg.Session() as session:
        assert_array_equal(session.run(fg.constant(noise) + fg.Variable(noise), steps=2), [2 * noise] * 2)


def test_what_cannot_be_drawn_again_is_refused():
    changed = fg.random.normal(size=3)
    changed[0] = 1.0
    for noise in changed, np.unwrap(fg.random.normal(size=3)):
        with fg.Session() as session, pytest.raises(fg.InputError, match="cannot be drawn again"):
            session.run(fg.Variable(0.0) + noise)
    with pytest.raises(fg.TraceError, match="of a parameter"):
        fg.random.normal(fg.Parameter("mean", 0.0))


def test_outside_a_session_they_are_numbers():
    fg.random.seed(5)
    number, array, count = fg.random.normal(), fg.random.uniform(size=50), fg.random.poisson(3.0)
    twin = np.random.default_rng(5)
    assert isinstance(number, float) and json.loads(json.dumps(number)) == twin.standard_normal()
    plain = twin.random(50)
    assert isinstance(array, np.ndarray) and array.tolist() == plain.tolist()
    assert isinstance(count, np.integer) and len(range(count)) == twin.poisson(3.0)
    assert repr(array) == repr(plain) and type(pickle.loads(pickle.dumps(array))) is np.ndarray
    assert np.median(array[array > 0.5]) == np.median(plain[plain > 0.5]) and len({number, count}) == 2
    assert_array_equal(np.histogram(array)[0], np.histogram(plain)[0])
    assert fg.function(lambda x: (x * array).sum() + number)(2.0) == pytest.approx(2 * plain.sum() + float(number))
    model = fg.pdf.Gaussian(fg.Observable("x", -9, 9), fg.Parameter("mean", 0.0) + number, 1.0)
    assert model.fit(array).values["mean"] == pytest.approx(plain.mean() - float(number), abs=1e-3)
    array *= 2
    number += 1
    assert array[0] == 2 * plain[0] and number == np.random.default_rng(5).standard_normal() + 1
