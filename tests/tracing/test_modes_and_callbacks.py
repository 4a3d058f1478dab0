"""Eager mode, calls back into Python, and caches."""

import collections
import copy
import math
import pickle
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import fitgraph as fg
from fitgraph import Parameter, pdf

X = fg.Observable("x", -5, 7)
MEAN, SIGMA = Parameter("mean", 0.5), Parameter("sigma", 1.3, 0.01, 9)
DATA = np.random.default_rng(0).normal(1, 1, 300)


def crystal_ball(x, mean, sigma, alpha, n):
    t = (x - mean) / sigma
    if t > -alpha:
        return math.exp(-0.5 * t * t)
    return (n / alpha) ** n * math.exp(-0.5 * alpha**2) * (n / alpha - alpha - t) ** -n


def assert_same_fit(ours, reference, rel=1e-5):
    assert ours.valid and reference.valid
    for name, error in reference.errors.items():
        assert ours.values[name] == pytest.approx(reference.values[name], abs=1e-3 * error)
        assert ours.errors[name] == pytest.approx(error, rel=rel)


def test_hand_written_crystal_ball():
    shape = {"mean": MEAN, "sigma": SIGMA, "alpha": Parameter("alpha", 1, 0.2, 5), "n": Parameter("n", 3, 1.1, 50)}
    built_in, by_hand = pdf.CrystalBall(X, **shape), pdf.Custom(X, crystal_ball, **shape)
    data = built_in.sample(20_000, {"sigma": 0.5}, seed=1)
    assert_same_fit(by_hand.fit(data), built_in.fit(data))
    assert_allclose(by_hand.pdf(data[:20]), built_in.pdf(data[:20]), rtol=1e-9)


def test_shape_written_for_one_number_without_a_branch():
    model = pdf.Custom(X, lambda x, a: np.sum(np.array([1, x * x, a]) ** 2), a=Parameter("a", 2))
    assert fg.NLL(model, [1.0])(2) == pytest.approx(-math.log(6 / (60 + (7**5 + 5**5) / 5)))


@pytest.mark.parametrize("with_grad", [False, True])
def test_scipy_density_matches_its_twin(with_grad):
    def partials(x, mean, sigma):
        t, height = (x - mean) / sigma, stats.norm.pdf(x, mean, sigma)
        return -t / sigma * height, t / sigma * height, (t * t - 1) / sigma * height

    grad = partials if with_grad else None
    model = pdf.Custom(X, lambda x, m, s: fg.py_function(stats.norm.pdf, x, m, s, grad=grad), m=MEAN, s=SIGMA)
    result = model.fit(DATA)
    assert_same_fit(result, pdf.Gaussian(X, MEAN, SIGMA).fit(DATA))
    assert ("derivatives of 'pdf' are numerical" in str(result)) is not with_grad


@pytest.mark.parametrize(("centre", "width"), [(0.0, 1.0), (1e-9, 1.0), (5280.0, 0.05), (3e-12, 1e-13)])
def test_numerical_derivatives_do_not_depend_on_units(centre, width):
    def through(mean):
        return fg.py_function(lambda m: stats.norm.pdf(centre + 0.7 * width, m, width), mean)

    height = stats.norm.pdf(0.7) / width
    assert fg.grad(through)(centre) == pytest.approx(0.7 * height / width, rel=1e-7)
    assert fg.hessian(through)(centre) == pytest.approx((0.49 - 1) * height / width**2, rel=1e-5)


def test_callbacks_with_a_shape_and_with_errors():
    v = np.array([3.0, 1.0, 2.0])
    assert_allclose(
        fg.jacobian(lambda v: fg.py_function(np.sort, v, shape=v.shape) ** 2)(v),
        [[0, 2, 0], [0, 0, 4], [6, 0, 0]],
        atol=1e-8,
    )
    with pytest.raises(fg.InputError, match="element by element"):
        fg.jacobian(lambda v: fg.py_function(np.cumsum, v))(v)
    with pytest.raises(fg.InputError, match="shape="):
        fg.function(lambda v: fg.py_function(np.sum, v))(v)
    root = fg.function(lambda x: fg.py_function(math.sqrt, x))
    with pytest.raises(ValueError, match=r"math domain error|expected a nonnegative"):
        root(-1.0)
    assert root(4.0) == 2

    def only_positive(x):
        assert (x > 0).all()
        return np.log(x)

    guarded = fg.function(lambda x: fg.py_function(only_positive, x) if x > 0 else 7.0)
    assert guarded(np.array([1.0, -1.0])).tolist() == [0, 7]


def test_custom_derivative():
    @fg.custom_derivative(grad=lambda x, k: (k * grows(x, k), x * grows(x, k)))
    def grows(x, k):
        return fg.py_function(np.exp, k * x)

    clipped = fg.custom_derivative(lambda x: np.floor(x), lambda x: 1.0)
    assert grows(1.0, 2.0) == fg.function(grows)(1.0, 2.0) == math.exp(2)
    assert fg.hessian(grows)(1.0, 2.0) == 4 * math.exp(2)
    assert fg.grad(lambda v, k: np.sum(grows(v, k)), 1)(np.ones(3), 2.0) == pytest.approx(3 * math.exp(2), rel=1e-15)
    assert fg.grad(lambda x: clipped(x) ** 2)(2.5) == 4


def test_print_runs_on_every_call_in_order(capsys):
    @fg.function
    def talkative(x):
        fg.print("first", x)
        if x > 1:
            fg.print("large")
        while x > 1:
            x /= 2
            fg.print("now", x, sep=": ")
        fg.print("last")
        return x

    talkative(0.5), talkative(0.5), fg.grad(talkative)(4.0)
    assert capsys.readouterr().out == "first 0.5\nlast\n" * 2 + "first 4.0\nlarge\nnow: 2.0\nnow: 1.0\nlast\n"


def test_random_is_fresh_and_reproducible():
    @fg.function
    def noisy(x):
        return fg.random.normal(x, 2.0), fg.random.normal(x, 2.0), fg.random.uniform(size=3).sum()

    runs = []
    for graph in True, True, False:
        fg.random.seed(7)
        with fg.mode(graph=graph):
            runs.append([noisy(1.0), noisy(1.0)])
    assert len(set(np.ravel(runs[0]))) == 6
    assert runs[0] == runs[1]
    assert_allclose(runs[0], runs[2], rtol=1e-15)
    per_event = fg.function(lambda x: fg.random.normal() if x > 0 else 0.0)(np.ones(2000))
    assert stats.kstest(per_event, "norm").pvalue > 1e-3


def test_eager_mode_sees_real_values_and_compiles_nothing():
    seen = []

    def spy(x, m, s):
        seen.append((x, m))
        return math.exp(-0.5 * ((x - m) / s) ** 2) if x > -9 else 0.0

    model, reference = pdf.Custom(X, spy, m=MEAN, s=SIGMA), pdf.Gaussian(X, MEAN, SIGMA).fit(DATA[:30])
    before = fg.cache_info().compilations
    assert model.pdf(0.5) == pytest.approx(stats.norm.pdf(0, 0, 1.3), rel=1e-4)
    assert seen and all(isinstance(x, np.ndarray | float) and m == 0.5 for x, m in seen)
    nll = fg.NLL(model, DATA[:30])
    seen.clear()
    with fg.mode(graph=False):
        assert fg.grad(spy)(1.0, 0.0, 1.0) == pytest.approx(-math.exp(-0.5), rel=1e-14)
        assert seen == [(1.0, 0.0)]
        result = fg.fit(nll)
    assert_same_fit(result, reference)
    assert (DATA[0], 0.5) in [pair for pair in seen if np.ndim(pair[0]) == 0] and not result.notes
    assert fg.cache_info().compilations == before
    with fg.mode(graph=True):
        assert pdf.Custom(X, lambda x: np.cosh(x / 7.7)).pdf([0.0]) > 0
    assert fg.cache_info().compilations > before


def test_eager_mode_is_the_way_out():
    model = pdf.Custom(X, lambda x, m, s: stats.powernorm.pdf(x, 1, m, s), m=MEAN, s=SIGMA)
    assert model.integrate(0.5, 7) == pytest.approx(0.5, abs=1e-4)
    assert len(model.sample(10, seed=1)) == 10
    with pytest.raises(fg.TraceError, match="eager"):
        model.fit(DATA)
    with fg.mode(graph=False):
        result = model.fit(DATA)
        with pytest.warns(fg.FitgraphWarning, match="numerical"):
            assert fg.grad(lambda x: stats.powernorm.cdf(x, 1))(0.3) == pytest.approx(stats.norm.pdf(0.3))
    assert_same_fit(result, pdf.Gaussian(X, MEAN, SIGMA).fit(DATA))
    assert "numerical" in result.notes[0]


def test_lone_call_finds_a_narrow_peak_and_reads_closures():
    model = pdf.Custom(X, lambda x: SIGMA + np.exp(-0.5 * ((x - 3.0969) / 1e-5) ** 2) / 1e-5)
    assert model.pdf(0.0, {"sigma": 2}) == pytest.approx(2 / (24 + math.sqrt(2 * math.pi)), rel=1e-9)


def test_without_autograd():
    def f(v, y):
        return np.sum(np.sin(v) * y**2)

    arguments, nll = (np.array([0.3, 1.1]), 2.0), fg.NLL(pdf.Gaussian(X, MEAN, SIGMA), DATA)
    exact = fg.grad(f)(*arguments), fg.hessian(f)(*arguments), fg.jvp(f, arguments, arguments), fg.fit(nll)
    with fg.mode(autograd=False):
        assert_allclose(fg.grad(f)(*arguments), exact[0], rtol=1e-9)
        assert_allclose(fg.hessian(f)(*arguments), exact[1], atol=1e-6)
        assert_allclose(fg.jvp(f, arguments, arguments), exact[2], rtol=1e-9)
        assert fg.grad(fg.custom_derivative(lambda x: x * x, lambda x: 0.0))(3.0) == pytest.approx(6)
        result = fg.fit(nll)
    assert_same_fit(result, exact[3])
    assert "numerical" in result.notes[0] and not exact[3].notes


def test_modes_are_per_thread():
    from fitgraph.tracing.modes import current

    found = []
    fg.set_mode(graph=False)
    try:
        with fg.mode(autograd=False):
            thread = threading.Thread(target=lambda: found.append((current.graph, current.autograd)))
            thread.start()
            thread.join()
            found.append((current.graph, current.autograd))
        found.append((current.graph, current.autograd))
    finally:
        fg.reset_mode()
    assert found == [(None, True), (False, False), (False, True)] and current.graph is None


SCALE = 2.0


def scaled(x):
    return SCALE * x


def test_nothing_read_from_outside_goes_stale(monkeypatch):
    offset, table, options, settings = 1.0, np.array([1.0]), {"k": [1.0]}, types.SimpleNamespace(k=1.0)

    def f(x):
        return scaled(x) + offset + table[0] + options["k"][0] + settings.k

    compiled, model = fg.function(f), pdf.Custom(fg.Observable("x", 0, 1), f)
    loss, nll = fg.Loss(f, [MEAN]), fg.NLL(model, [0.5, 1.0]) + fg.GaussianConstraint(MEAN, 0, 1)

    def check():
        assert compiled(1.0) == loss(1.0) == f(1.0)
        assert model.pdf(1.0) == pytest.approx(f(1.0) / f(0.5))
        assert nll(0) == pytest.approx(math.log(f(0.5) / f(1.0) * math.sqrt(2 * math.pi)))

    check()
    compilations = fg.cache_info().compilations
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    check()
    offset = 5.0
    check()
    assert fg.cache_info().compilations == compilations
    table[0] = 7.0
    check()
    options["k"][0] = 11.0
    check()
    settings.k = 13.0
    with pytest.warns(fg.FitgraphWarning, match="'k', which it reads from outside"):
        check()


def test_retracing_warns_and_names_the_argument():
    f = fg.function(lambda x, label: x * len(label))
    with pytest.warns(fg.FitgraphWarning, match="argument 'label'"):
        for length in range(10):
            assert f(1.0, "a" * length) == length


def test_scan_over_ranges_compiles_once():
    model = pdf.Custom(X, lambda x, m, s: np.exp(-np.sqrt(1 + ((x - m) / s) ** 2)), m=MEAN, s=SIGMA)
    fg.clear_cache(disk=True)
    assert fg.cache_info() == (0, 0, 0, 0)
    for low in np.linspace(-5, -1, 100):
        assert model.fit(DATA, ranges={"x": (low, 7)}).valid
    assert fg.cache_info().compilations == 1


def test_subclass_that_changes_the_shape_gets_its_own_integral():
    class Tilted(pdf.Gaussian):
        def shape(self, x):
            return super().shape(x) * (6 + x)

    class Careless(Tilted):
        def integral(self, low, high):
            return 1.0

    model = Tilted(X, MEAN, SIGMA)
    assert integrate.quad(lambda x: model.pdf(x), -5, 7)[0] == pytest.approx(1)
    assert "its shape integrates to" in " ".join(Careless(X, MEAN, 1.0).fit(DATA).problems)


# To find a ufunc, pickle asks every module that has been imported.
@pytest.mark.filterwarnings("ignore:the .* private module is deprecated")
def test_models_and_results_pickle():
    model = pdf.Sum([pdf.Voigtian(X, 2 * MEAN, 0.1, SIGMA), pdf.Custom(X, special.expit)], fractions=[0.9])
    result = fg.fit(fg.NLL(model, DATA) + fg.GaussianConstraint(MEAN, 0.5, 0.1))
    for other in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert fg.fit(other.loss).values == result.values
        assert other.minos("mean") == result.minos("mean")


def test_less_obvious_changes_are_noticed():
    class Settings:
        k = 2.0

    def helper():
        return helper.k

    settings, queue, labelled, helper.k = Settings(), collections.deque([2.0]), np.array(["a", 2.0], object), 2.0
    changes = [
        (lambda x: x * settings.k, lambda: setattr(settings, "k", 5.0)),
        (lambda x: x * queue[0], lambda: queue.appendleft(5.0)),
        (lambda x: x * labelled[1], lambda: labelled.put(1, 5.0)),
        (lambda x: x * helper(), lambda: setattr(helper, "k", 5.0)),
    ]
    for function, change in changes:
        compiled = fg.function(function)
        assert compiled(1.0) == 2
        change()
        assert compiled(1.0) == 5


def test_a_callback_may_call_its_own_function():
    @fg.function
    def triangular(v):
        return fg.py_function(lambda u: triangular(float(u) - 1) if u > 0 else 0.0, v) + v

    assert triangular(3.0) == 6


def test_pullback_keeps_its_arguments():
    a = np.array([1.0, 2.0])
    pull = fg.vjp(lambda v: v**3, a)[1]
    a *= 10
    assert pull(np.ones(2))[0].tolist() == [3, 12]


@pytest.mark.parametrize("kind", ["curve", "bare", "no autograd"])
def test_an_opaque_model_needs_one_numerical_hessian(kind):
    calls, x = [], np.linspace(0, 4, 40)

    def curve(x, a, b, c):
        return a * np.exp(-b * x) + c * x

    def counted(*values):
        calls.append(values)
        return curve(x, *values)

    y = curve(x, 5, 1.3, 0.4) + np.random.default_rng(1).normal(0, 0.1, len(x))
    parameters = [fg.Parameter("a", 1), fg.Parameter("b", 0.5), fg.Parameter("c", 0.1)]
    exact = fg.fit(fg.LeastSquares(curve, x, y, 0.1, parameters))
    loss = fg.LeastSquares(lambda _, *values: fg.py_function(counted, *values, shape=40), x, y, 0.1, parameters)
    if kind == "bare":
        loss = fg.Loss(lambda *p: fg.py_function(lambda *v: np.sum((counted(*v) - y) ** 2) * 100, *p), parameters, 1)
    with fg.mode(autograd=kind != "no autograd"):
        result, used = fg.fit(loss), len(calls)
        loss.hessian(result.values)
        one_hessian = len(calls) - used
    assert result.valid and result.values == pytest.approx(exact.values, abs=1e-5)
    assert result.errors == pytest.approx(exact.errors, rel=1e-4)
    assert used < 3.5 * one_hessian and exact.evaluations > 6
