"""Long loops over lists: each against itself run as plain Python, and with code that does not grow."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tracing_checks import finite_differences

import fitgraph as fg
from fitgraph.graph.node import toposort

AT = np.array([0.7, 1.9])
OFFSET = 0.25


def term(value, mean, sigma):
    return 0.5 * ((value - mean) / sigma) ** 2 + math.log(sigma)


def sums(length):
    rng = np.random.default_rng(0)
    array, weights = rng.normal(1, 2, length), rng.uniform(0.5, 2, length)
    points, counts = array.tolist(), rng.integers(5, 400, length).tolist()
    pairs = list(zip(points, weights.tolist(), strict=True))

    def plain(m, s):
        total = 0.0
        for v in points:
            total += term(v, m, s)
        return total

    def tuples_and_two_sums(m, s):
        first, second = m, 0
        for v, w in pairs:
            first = w * term(v + OFFSET, m, s) + first
            second = second - np.exp(-w * s) + v * m
        return first + second * v

    def zipped_arrays(m, s):
        total = 0.0
        for i, (v, w) in enumerate(zip(array, weights, strict=True), 1):
            total += w * term(v, (m, s, m * s)[i % 3], s) / i**0.3
        return total

    def branches(m, s):
        total = 0.0
        for v in points:
            if v < -2:
                continue
            if v > m:
                total += np.sqrt(v - m + 0.5) * s
            elif v > s - 3:
                total -= np.log(m - v + 0.5)
            if v * s > 4:
                continue
            total += m * v
        return total

    def large_integers(m, s):
        total = 0.0
        for k in counts:
            total += 100 * s - k * math.log(100 * s + m) + math.log(math.factorial(k))
        return total

    def nested_in_a_dict(m, s):
        total = 0.0
        for name, values in {f"channel {i}": points[i::10] for i in range(10)}.items():
            for v in values:
                total += term(v, m, s) * len(name)
        return total

    def appended(m, s):
        terms, count = [], 0
        for v in points:
            terms.append(term(v, m, s))
            count += 1
        return sum(terms[:count], 2.0)

    def left_early(m, s):
        total = 0.0
        for i, v in enumerate(points):
            if i == length - 7:
                break
            total += term(v, m, s)
        return total

    def elements(m, s):
        total = 0.0
        for residual, w in zip(list((array - m) / s), weights, strict=True):
            total += w * residual**2
        return total

    functions = [plain, tuples_and_two_sums, zipped_arrays, branches, large_integers, nested_in_a_dict, appended]
    return {each.__name__: each for each in (*functions, left_early, elements)} | {
        "generator": lambda m, s: sum(term(v, m, s) for v in points if v > -1),
        "fsum": lambda m, s: math.fsum(term(v, m, s) for v in points),
        "np.sum": lambda m, s: np.sum([w * term(v, m, s) for v, w in pairs]),
        "np.array": lambda m, s: np.array([term(v, m, s) if v > 0 else v * m for v in points]) @ weights,
    }


def loss_of(function):
    return fg.Loss(function, [fg.Parameter("m", 0.0), fg.Parameter("s", 1.0, 0.01)])


def assert_as_python(function):
    loss = loss_of(function)
    assert loss(AT) == pytest.approx(function(*AT), rel=1e-13)
    assert_allclose(loss.grad(AT), finite_differences(lambda v: function(*v), AT, 1e-5), rtol=1e-6)
    assert_allclose(loss.hessian(AT), finite_differences(loss.grad, AT, 1e-5), rtol=1e-6, atol=1e-6)
    return len(toposort([loss._node]))


@pytest.mark.parametrize("name", sums(1))
def test_a_long_sum_has_pythons_value_in_little_code(name):
    assert assert_as_python(sums(400)[name]) < 400


TIMES = np.linspace(0.1, 3, 230)
POINTS = np.random.default_rng(1).normal(size=230).tolist()
PAIRS = list(zip(TIMES.tolist(), POINTS, strict=True))


def smoothed(m, s):
    level, total = m, 0.0
    for v in POINTS:
        level = level + (v - level) / s
        total += v * m + level**2
        if v > 2:
            total = -total
    return level + total


def kalman_filter(m, s):
    state, total = (m, s), 0.0
    for i, (t, v) in enumerate(zip(TIMES, POINTS[:-3], strict=False), 2):
        level, variance = state[0], state[1] + t * m / i
        total += term(v, level, math.sqrt(variance + s))
        state = level + variance / (variance + s) * (v - level), variance * s / (variance + s)
    return total


def sum_of_arrays(m, s):
    expected = np.ones(4)
    for t, v in PAIRS:
        expected += t * np.exp(-(((np.arange(4) - v - m) / s) ** 2))
    return np.sum(np.log(expected))


def stopped(m, s):
    level = m
    for v in POINTS:
        level = 0.99 * level + abs(v) / s
        if level > 30:
            break
    return level


@pytest.mark.parametrize("function", [smoothed, kalman_filter, sum_of_arrays, stopped])
def test_a_recurrence_has_pythons_value_in_little_code(function):
    assert assert_as_python(function) < 400


def needs_the_item(m, s):
    level, names = m, dict.fromkeys(POINTS, "ab")
    for v in POINTS:
        level = level / s + len(names[v]) * v
    return level


def needs_the_count(m, s):
    level, count = m, 0
    for v in POINTS:
        level = level / s + v
        count += 1
    return level + sum(POINTS[: count // 2])


def changes_the_list(m, s):
    level, own = m, list(POINTS)
    for v in own:
        level = level / s + v
        if v == POINTS[100]:
            own[-1] = 5.0
    return level


def shares_the_iterator(m, s):
    level, items = m, iter(POINTS)
    for v in items:
        level = level / s + v
        if v == POINTS[100]:
            break
    return level + next(items)


def uses_up_the_iterator(m, s):
    level, items = m, iter(POINTS)
    for v in items:
        level = level / s + v
    return level + len(list(items))


def takes_two_at_once(m, s):
    level, items = m, iter(POINTS * 2)
    for a, b in zip(items, items, strict=True):
        level = level / s + a * b
    return level


@pytest.mark.parametrize(
    "function",
    [needs_the_item, needs_the_count, changes_the_list, shares_the_iterator, uses_up_the_iterator, takes_two_at_once],
)
def test_a_recurrence_that_needs_python_keeps_its_value(function):
    assert fg.function(function)(*AT) == pytest.approx(function(*AT), rel=1e-13)


def test_a_recurrence_keeps_its_side_effects(capsys):
    def noisy(m, s):
        level = m
        for i, v in enumerate(POINTS):
            level = level / s + v
            if i % 100 == 99:
                print(i)
        return level

    fg.function(noisy)(*AT)
    assert capsys.readouterr().out.split() == ["99", "199"]


@pytest.mark.parametrize("odd", [math.inf, -math.inf, math.nan])
def test_a_term_that_is_not_finite_shows_in_the_sum(odd):
    points = [*np.linspace(2, 3, 150).tolist(), odd, *np.linspace(3, 4, 150).tolist()]
    np.testing.assert_equal(fg.function(lambda m: sum(v * m for v in points))(1.5), odd)


def test_zipped_arguments_and_a_sum_for_each_element():
    x, y = np.random.default_rng(2).normal(size=(2, 250))

    def squares(slope, x, y):
        total = 0.0
        for a, b in zip(x, y, strict=True):
            total += (b - slope * a) ** 2
        return total

    def distances(at):
        return sum(abs(at - v) for v in x.tolist()) if at > 0 else 0.0

    assert fg.function(squares)(0.3, x, y) == pytest.approx(squares(0.3, x, y), rel=1e-13)
    assert_allclose(fg.grad(squares, "y")(0.3, x, y), 2 * (y - 0.3 * x), rtol=1e-13)
    assert_allclose(fg.function(distances)(y[:5]), [distances(at) for at in y[:5]], rtol=1e-13)


def test_a_fit_follows_a_change_of_the_list():
    points = np.random.default_rng(3).normal(1, 2, 300).tolist()
    loss = loss_of(lambda m, s: sum(term(v, m, s) for v in points))
    for _ in range(2):
        result = fg.fit(loss)
        assert result.valid
        assert_allclose([result.values["m"], result.values["s"]], [np.mean(points), np.std(points)], atol=1e-4)
        points[7] += 30
