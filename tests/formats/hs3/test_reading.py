"""Types that the suite's fixtures lack, and files that are refused."""

import gzip
import json
import pickle

import numpy as np
import pytest
from hs3_models import templates
from numpy.testing import assert_allclose
from scipy import integrate, stats

import fitgraph as fg
from fitgraph.formats.conversion import document_in

GAUSSIAN = {"name": "peak", "type": "gaussian_dist", "x": "x", "mean": "m", "sigma": 1}
BINS = {"axes": [{"name": "x", "edges": [1, 2, 5]}], "contents": [3, 4]}
EVENTS = np.array([1.5, 2.5, 4.0])


def file_with(*distributions, functions=(), **others):
    variables = [{"name": "m", "value": 2.2}, {"name": "s", "value": 0.6}, {"name": "n", "value": 5, "const": True}]
    events = {"name": "events", "type": "unbinned", "axes": [{"name": "x", "min": 1, "max": 5}]}
    return {
        "metadata": {"hs3_version": "0.2"},
        "distributions": [{"name": "model"} | each for each in distributions],
        "functions": list(functions),
        "data": [events | {"entries": EVENTS[:, None].tolist()}, {"name": "bins", "type": "binned", **BINS}],
        "parameter_points": [{"name": "default_values", "parameters": variables}],
    } | others


def two_tails(x):
    low, high = stats.crystalball(1, 5), stats.crystalball(0.8, 3)
    return low.pdf((x - 2.2) / 0.6) / low.pdf(0) if x < 2.2 else high.pdf((2.2 - x) / 0.9) / high.pdf(0)


def function(kind, **keys):
    return [{"type": "density_function_dist", "function": "f"}], [{"name": "f", "type": kind, **keys}]


BALL = {"type": "crystalball_dist", "m": "x", "m0": "m", "sigma_L": "s", "alpha_L": 1, "n_L": "n"}
TRUTH = {"name": "truth", "type": "truth_model_function", "x": "x"}
SQUARE = {"name": "square", "type": "product", "factors": ["x", "x"]}
TYPES = {
    "two widths": ([BALL | {"sigma_R": 0.9, "alpha_R": 0.8, "n_R": 3}], [], two_tails),
    "one tail": ([BALL | {"sigma_R": "s"}], [], stats.crystalball(1, 5, 2.2, 0.6).pdf),
    "of a function": ([GAUSSIAN | {"name": "model", "x": "square"}], [SQUARE], lambda x: stats.norm.pdf(x * x, 2.2)),
    "polynomial": ([{"type": "polynomial_dist", "x": "x", "coefficients": ["m", "0.5"]}], [], lambda x: 2.2 + x / 2),
    "powers": ([{"type": "power_sum_dist", "x": "x", "coefficients": [2], "exponents": ["s"]}], [], lambda x: x**0.6),
    "exponent": (
        [{"type": "legacy_exp_poly_dist", "x": "x", "coefficients": [1, 0, -0.1]}],
        [],
        stats.norm(0, 5**0.5).pdf,
    ),
    "continued": (
        [{"type": "poisson_dist", "x": "x", "mean": 2, "integer": False}],
        [],
        lambda x: stats.gamma.pdf(2, x + 1),
    ),
    "both sides": (
        [{"type": "decay_dist", "t": "x", "tau": "m", "resolutionModel": "truth", "decayType": 1}, TRUTH],
        [],
        lambda x: np.exp(-x / 2.2),
    ),
    "histogram": (*function("histogram", data=BINS), lambda x: 3 if x < 2 else 4),
    "weighted sum": (*function("weighted_sum", samples=["x", 2], coefficients=["s"]), lambda x: 0.6 * x + 0.8),
    "interpolation": (
        *function("interpolation0d", vars=["x", "m"], nom=2, low=[1, 1], high=[3, 2.5], interpolationCodes=[4, 0]),
        lambda x: 2 * 1.5**x + 0.5 * 2.2,
    ),
}


@pytest.mark.parametrize("name", TYPES)
def test_types(name):
    distributions, functions, shape = TYPES[name]
    model = fg.load(file_with(*distributions, functions=functions)).pdf("model")
    norm = integrate.quad(shape, 1, 5, points=[1.6, 2, 2.2, 2.92], epsabs=0, epsrel=1e-12)[0]
    assert_allclose(model.pdf(EVENTS), [shape(x) / norm for x in EVENTS], rtol=1e-9)


def test_an_extended_sum_of_functions():
    model = {"type": "weighted_sum_dist", "samples": ["square"], "coefficients": ["s"], "extended": True}
    assert fg.load(file_with(model, functions=[SQUARE])).pdf().expected() == pytest.approx(0.6 * 124 / 3)


def test_constraints_count_once_and_bins_are_taken_at_their_centres():
    constraint = {"name": "known", "type": "gaussian_dist", "x": "n", "mean": "m", "sigma": 2}
    product = {"type": "product_dist", "factors": ["peak", "known"]}
    both = {"name": "both", "distributions": ["model"] * 2, "data": ["events", "bins"], "aux_distributions": ["known"]}
    workspace = pickle.loads(pickle.dumps(fg.load(file_with(product, GAUSSIAN, constraint, likelihoods=[both]))))
    peak = stats.truncnorm(-1.2, 2.8, 2.2).logpdf
    expected = peak(EVENTS).sum() + peak([1.5, 3.5]) @ [3, 4] + stats.norm.logpdf(5, 2.2, 2)
    assert workspace.nll()() == pytest.approx(-expected, rel=1e-12)


def test_what_is_not_used_does_not_block():
    workspace = fg.load(file_with({"type": "unheard_of"}, GAUSSIAN), measurement="peak:events")
    assert workspace.nll().names == ("m",)
    with pytest.raises(fg.InputError, match=r"distributions\[0\] \('model'\): The type 'unheard_of' is not supported"):
        workspace.nll("model", "events")


def chain(name, target):
    return {"name": name, "type": "sum", "summands": [target]}


def doubling(kind, last):
    level = {"type": kind, "coefficients": [0.5]}
    return [level | {"name": f"d{i}", "summands": [f"d{i + 1}"] * 2} for i in range(50)] + [last | {"name": "d50"}]


def bins_on(axes, count):
    listed = [{"name": f"x{i}", "min": 0, "max": 1, "nbins": count} for i in range(axes)]
    return [{"name": "events", "type": "binned", "axes": listed, "contents": [1]}]


PEAK = GAUSSIAN | {"name": "model"}
DECAY = {"type": "decay_dist", "t": "x", "tau": "m", "resolutionModel": "d0", "decayType": 0}
BAD = {
    "more than 10,000 distributions": file_with(
        {"type": "product_dist", "factors": ["d0"]}, *doubling("mixture_dist", GAUSSIAN)
    ),
    r"\('d37'\): It is made of more than": file_with(DECAY, *doubling("mixture_model", TRUTH)),
    "from 1 to 32 'axes', not 70": file_with(PEAK, data=bins_on(70, 1)),
    "'contents' has 1 numbers where 10000": file_with(PEAK, data=bins_on(32, 10**7)),
    "more than 1,000 coefficients": file_with({"type": "bernstein_poly_dist", "x": "x", "coefficients": [1] * 3000}),
    r"\('model'\): There is no variable named 'mm'. Did you mean 'm'": file_with(PEAK | {"mean": "mm"}),
    "no distribution named 'gone'": file_with({"type": "product_dist", "factors": ["gone"]}),
    "circular: a -> b -> a": file_with(PEAK | {"mean": "a"}, functions=[chain("a", "b"), chain("b", "a")]),
    "circular: model -> model": file_with({"type": "mixture_dist", "summands": ["model"]}),
    "nested more than": file_with(PEAK | {"mean": "f0"}, functions=[chain(f"f{i}", f"f{i + 1}") for i in range(2000)]),
    "The key 'skew' is not supported": file_with(PEAK | {"skew": 1}),
    "The key 'x' is missing": file_with({"type": "uniform_dist"}),
    "Expected a name or a finite number": file_with(PEAK | {"mean": None}),
    "a class that it cannot export": file_with({}),
    "also that of distributions": file_with(PEAK, PEAK | {"sigma": 2}),
    r"\('model'\): Cannot read the formula .* character 3": file_with({"type": "generic_dist", "expression": "x ;"}),
    "depends on none of the observables": file_with(PEAK | {"x": "n"}),
    "is 0.3, and this fitgraph reads up to 0.2": file_with(PEAK, metadata={"hs3_version": "0.3"}),
    "extension has the version 2": file_with(PEAK, misc={"fitgraph": {"version": 2}}),
    "The class 'Custom' is not supported": file_with({"type": "fitgraph_dist", "class": "Custom"}),
    r"data\[0\] \('events'\): 'entries' has 2 numbers where 1": file_with(
        PEAK, data=[{"name": "events", "type": "unbinned", "axes": BINS["axes"], "entries": [[1, 2]]}]
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files(message):
    with pytest.raises(fg.InputError, match=message):
        fg.load(BAD[message]).nll("model", "events")


def channel_with(change):
    document = json.loads(json.dumps(document_in(templates(), "hs3")[0]))
    change(next(each for each in document["distributions"] if each["name"] == "model_CR")["samples"][0], document)
    return fg.load(document)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sample, _: sample["data"].pop("contents"), r"samples\[0\].data: The key 'contents' is missing"),
        (lambda sample, _: sample["data"].update(contents=[1]), "has 1 numbers where 2 are needed"),
        (lambda sample, _: sample["modifiers"][0].update(type="odd"), r"modifiers\[0\] .*'odd' is not supported"),
        (lambda sample, _: sample["modifiers"][0].update(interpolation=1), "interpolation differs"),
        (lambda sample, _: sample["modifiers"][0].update(constraint_name="gone"), "no distribution named 'gone'"),
    ],
)
def test_bad_channels(change, message):
    with pytest.raises(fg.InputError, match=message):
        channel_with(change).nll()


def test_one_constant_bin():
    def hold(_, document):
        next(p for p in document["parameter_points"][0]["parameters"] if p["name"] == "stat_bin_1")["const"] = True

    fixed = {p.name for p in channel_with(hold).nll().parameters if p.fixed}
    assert fixed == {"stat[1]", "few[2]"}


def test_gzip_and_patches(tmp_path):
    (tmp_path / "model.json.gz").write_bytes(gzip.compress(json.dumps(file_with(PEAK)).encode()))
    patch = [{"op": "replace", "path": "/distributions/0/sigma", "value": "s"}]
    assert fg.load(tmp_path / "model.json.gz", patches=[patch]).nll(data="events").names == ("m", "s")


def test_a_graph_that_lists_its_observable_twice():
    model = fg.pdf.Custom(fg.Observable("x", 0, 1), lambda x: np.interp(x, [0, 0.5, 1], [1, 3, 2]))
    document, _ = document_in(model, "hs3")
    document["distributions"][0]["x"] *= 2
    with pytest.raises(fg.InputError, match="each once"):
        fg.load(document).pdf()


@pytest.mark.parametrize("constraint", ["Gauss", "Poisson"])
@pytest.mark.parametrize(("is_constant", "expected"), [(False, [3, 0.5]), (True, [1, 1])])
def test_a_shapesys_of_zeros_is_free_unless_it_is_constant(constraint, is_constant, expected):
    names = ["gamma_qcd_bin_0", "gamma_qcd_bin_1"]
    modifier = {"name": "qcd", "type": "shapesys", "parameters": names, "constraint_type": constraint}
    sample = {"name": "qcd", "data": {"contents": [1, 8]}, "modifiers": [modifier | {"data": {"vals": [0, 0]}}]}
    starts = [{"name": name, "value": 1, "const": is_constant} for name in names]
    channel = {"type": "histfactory_dist", "axes": BINS["axes"], "samples": [sample]}
    document = file_with(channel, parameter_points=[{"name": "default_values", "parameters": starts}])
    values = fg.fit(fg.load(document).nll(data="bins")).values
    assert [values["gamma_qcd[0]"], values["gamma_qcd[1]"]] == pytest.approx(expected, rel=1e-4)
