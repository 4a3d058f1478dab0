"""Systems of pure functions."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from tracing.test_control_flow import iterate
from tracing_checks import finite_differences

import fitgraph as fg


def m1(a, b):
    return math.exp(a**2 * math.sin(b)) / (1 + a**2)


def m2(c, m1):
    v = 0.531
    for _ in range(3):
        v = c * v + m1
    return v


def m3(m2, c, d, e):
    return iterate(m2, c, d, e)


def m4(m1, f):
    return m1 + f


AT = {"a": 1, "b": 0.5, "c": 2, "d": 0.1, "e": 0.2, "f": 3}


@pytest.mark.parametrize("graph", [True, False])
def test_four_models(graph):
    assert {fg.System(order).order for order in itertools.permutations([m1, m2, m3, m4])} == {("m1", "m2", "m3", "m4")}
    system, inputs = fg.System([m3, m1, m4, m2]), dict(AT)
    expected = {"m1": 0.8075731482210419, "m2": 9.901012037547295, "m3": 1.9113901980206618, "m4": 3.8075731482210418}
    other = system.replace(m4=lambda a, m3: a + m3)
    with fg.mode(graph=graph):
        assert system(**inputs) == system(inputs) == pytest.approx(AT | expected, abs=1e-12)
        assert other({name: AT[name] for name in other.inputs})["m4"] == pytest.approx(2.911390198020662, abs=1e-12)
    assert inputs == AT and system.inputs == tuple("abcdef") and other.inputs == tuple("abcde") and not system.cycles
    assert "host" not in repr([node.op for node in fg.graph.node.toposort(system.graph(AT).outputs)])


def test_jacobian_and_chosen_outputs():
    system = fg.System([m1, m2, m3, m4])
    slopes = system.jacobian(of=["m3", "m4"], wrt=["a", "c"], at=AT)
    assert slopes["m3"]["c"] == pytest.approx(finite_differences(lambda c: system(AT, c=c)["m3"], 2.0), rel=1e-7)
    assert slopes["m4"]["a"] == pytest.approx(finite_differences(lambda a: m1(a, 0.5), 1.0)) and slopes["m4"]["c"] == 0
    assert system.compute("m1", {"a": 1.0, "b": 0.5}) == {"m1": pytest.approx(m1(1, 0.5))}


def test_several_outputs_renaming_defaults_and_nesting():
    @fg.outputs("total", "difference")
    def both(x, y=2.0):
        return x + y, x - y

    @fg.outputs("product")
    def times(total, difference):
        return {"product": total * difference}

    inner = fg.System([both, times])
    twin = inner.rename(x="product", total="t", difference="d", product="again")
    system = fg.System([twin, inner, fg.rename(m4, m1="again", f="x", m4="last")])
    assert both(3.0) == (5, 1) and system.inputs == ("x", "y")
    assert system(x=3.0) == {
        "x": 3,
        "y": 2,
        "total": 5,
        "difference": 1,
        "product": 5,
        "t": 7,
        "d": 3,
        "again": 21,
        "last": 24,
    }
    assert system.jacobian("product", "y", {"x": 3.0}) == {"product": {"y": -4}}
    assert fg.System({"square": lambda x: x * x})(x=3)["square"] == 9


def test_a_model_that_changes_its_argument_reaches_nothing_else():
    def a(v):
        v *= 2
        return v.sum()

    def b(v, a):
        return v.sum() + a

    v = np.ones(3)
    assert fg.System([a, b])(v=v)["b"] == 9 and v.tolist() == [1, 1, 1]


def test_untraceable_model_is_a_callback():
    def root(v):
        return optimize.brentq(lambda t: t**3 - v.sum(), 0, 10, xtol=1e-15, rtol=1e-15, full_output=True)[0]

    def doubled(root):
        return 2 * root

    system = fg.System([root, doubled])
    with pytest.warns(fg.FitgraphWarning, match="'root' runs as a Python callback"):
        assert system(v=np.array([3.0, 5.0]))["doubled"] == pytest.approx(4)
    assert_allclose(system.jacobian("doubled", "v", {"v": np.array([3.0, 5.0])})["doubled"]["v"], 1 / 6, rtol=1e-7)


def y1(x, z, y2):
    return z[0] ** 2 + z[1] + x - 0.2 * y2


def y2(z, y1):
    return math.sqrt(y1) + z[0] + z[1]


def f(x, z, y1, y2):
    return x**2 + z[1] + y1 + math.exp(-y2)


SELLAR = {"x": 1.0, "z": np.array([5.0, 2.0])}


@pytest.mark.parametrize("solver", ["newton", "gauss-seidel"])
def test_sellar(solver):
    system = fg.System([f, y2, y1], solver=solver)
    values, slopes = system(SELLAR), system.jacobian(["f"], ["x", "z"], SELLAR)["f"]
    assert system.cycles == (("y1", "y2"),) and system.inputs == ("x", "z")
    assert (values["y1"], values["y2"]) == pytest.approx((25.58830237, 12.05848815), abs=1e-8)
    assert_allclose([slopes["x"], *slopes["z"]], [2.980614, 9.610011, 1.784485], atol=1e-6)
    bounds, constraints = {"x": (0, 10), "z": ([-10, 0], 10)}, {"y1": (3.16, None), "y2": (None, 24)}
    best = system.optimize("f", ["x", "z"], SELLAR, bounds=bounds, constraints=constraints)
    assert best.valid and best.objective == pytest.approx(3.18339395, abs=1e-8)
    with fg.mode(graph=False):
        assert system(SELLAR)["f"] == pytest.approx(values["f"], rel=1e-13)


def test_higher_derivatives_through_a_cycle_and_a_fit():
    system = fg.System({"root": lambda root, p: (root + p / root) / 2 + 0.3 * (math.sqrt(p) - root)})

    def root(p):
        return system(p=p)["root"]

    assert fg.grad(fg.grad(fg.grad(root)))(4.0) == pytest.approx(3 / 8 * 4**-2.5, rel=1e-12)
    data = np.random.default_rng(0).normal(3, 1, 1000)
    result = fg.pdf.Gaussian(fg.Observable("x", -9, 15), root(fg.Parameter("p", 4, 0.1)), 1).fit(data)
    assert result.values["p"] == pytest.approx(data.mean() ** 2)
    assert result.errors["p"] == pytest.approx(2 * data.mean() / math.sqrt(1000), rel=1e-6)


def test_guesses_choose_the_root():
    models = {"u": lambda u, p: u - (u * u - p)}
    assert fg.System(models, guesses={"u": -5.0})(p=4.0)["u"] == pytest.approx(-2)
    assert_allclose(fg.System(models)(p=np.array([4.0, 9.0]))["u"], [2, 3])


def test_a_long_chain():
    links = (fg.rename(m4, m1=f"x{i}", m4=f"x{i + 1}") for i in range(3000))
    assert fg.System(links).jacobian("x3000", ["x0", "f"], {"x0": 0.0, "f": 1.0}) == {"x3000": {"x0": 1, "f": 3000}}


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda s: s(a=1, bb=2), r"Missing inputs: 'b', 'f'\. Unexpected inputs: 'bb' \(did you mean 'b'\?\)"),
        (lambda s: s(a=1, b=2, f=3, m1=4), "'m1' cannot be given"),
        (lambda s: s.jacobian("m5", "a", {}), "No model computes 'm5'"),
        (lambda s: s.replace(m7=m4), "no model 'm7'"),
        (lambda s: fg.System([s, fg.outputs("m1")(m2)]), "Both 'm1' and 'm2' compute 'm1'"),
        (lambda s: fg.System([lambda x: x]), "no name"),
        (
            lambda s: fg.System({"u": lambda v: v * v + 1, "v": lambda u: u})(),
            r"cycle of 'u', 'v' did not.*residual is",
        ),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(fg.FitgraphError, match=message):
        act(fg.System([m1, m4]))
