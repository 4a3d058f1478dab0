"""A constraint that came with the models of several terms is one measurement."""

import json
import pickle
import warnings

import numpy as np
import pytest

import fitgraph as fg

hf = fg.histfactory


def channel(name, observed, *modifiers):
    signal = hf.Sample("s", [10.0, 5.0], [hf.NormFactor("mu")])
    background = hf.Sample("b", [100.0, 60.0], [hf.NormSys("rate", 0.8, 1.2), *modifiers])
    return hf.Channel(name, observed, [signal, background])


CHANNELS = [
    channel("a", [104, 63], hf.ShapeSys("bins", [9, 5])),
    channel("b", [95, 70], hf.NormSys("own", 0.9, 1.1)),
    channel("c", [118, 58], hf.NormSys("own", 0.95, 1.05)),
]
JOINED = fg.Workspace(CHANNELS).nll()
TERMS = [fg.Workspace([each]).nll() for each in CHANNELS]


@pytest.mark.parametrize(
    "summed", [sum(TERMS), TERMS[0] + (TERMS[1] + TERMS[2]), pickle.loads(pickle.dumps(sum(TERMS[::-1])))]
)
def test_a_sum_is_the_joined_workspace(summed):
    found, expected = fg.fit(summed), fg.fit(JOINED)
    assert found.fval == pytest.approx(expected.fval)
    assert found.errors == pytest.approx(expected.errors, rel=1e-6)
    assert fg.pulls(found)["rate"] == pytest.approx(fg.pulls(expected)["rate"], rel=1e-5)
    assert fg.goodness_of_fit(found).ndof == fg.goodness_of_fit(expected).ndof
    assert fg.upper_limit(summed, "mu").observed == pytest.approx(fg.upper_limit(JOINED, "mu").observed, rel=1e-5)


def test_toys_draw_it_once():
    study = fg.toys(sum(TERMS), 400, seed=1, bounds={"mu": (-20, 20)})
    assert 0.88 < study.pulls["rate"].std() < 1.12


def test_asimov_data_keep_their_own_centres():
    truth = {"rate": 0.5, "own": -0.4}
    terms = [fg.asimov(each, {k: v for k, v in truth.items() if k in each.names}) for each in TERMS]
    assert fg.fit(sum(terms)).values["own"] == pytest.approx(-0.4, abs=1e-5)


def card(folder, name, line):
    rows = [f"bin {name}", "observation 100", f"bin {name} {name}", "process s b", "process 0 1", "rate 10 100"]
    (folder / f"{name}.txt").write_text("\n".join([*rows, "scale rateParam * b 1 [0,3]", line, ""]))
    return fg.load(folder / f"{name}.txt").nll()


def test_cards(tmp_path):
    first, second = (card(tmp_path, name, "scale param 1 -0.1/+0.2 [0,3]") for name in "ab")
    at = {"r": 1.0, "scale": 1.2}
    counts = 130 - 100 * np.log(130) - (110 - 100 * np.log(110))
    assert (first + second)(at) - (first + second)({"r": 1.0, "scale": 1.0}) == pytest.approx(2 * counts + 0.5)
    with pytest.raises(fg.InputError, match="different constraints named 'scale'"):
        first + card(tmp_path, "c", "scale param 1 -0.1/+0.3 [0,3]")


X, MEAN = fg.Observable("x", -5, 5), fg.Parameter("mean", 0.1, -2, 2)


def unbinned(constraint):
    return fg.NLL(fg.pdf.Gaussian(X, MEAN, 1), [0.3, -0.2], constraints=[constraint])


def test_hs3_files(tmp_path):
    losses = []
    for number, sigma in enumerate([0.5, 0.5, 0.25]):
        fg.save(unbinned(fg.GaussianConstraint(MEAN, 0, sigma)), tmp_path / f"{number}.json")
        losses.append(fg.load(tmp_path / f"{number}.json").nll())
    assert fg.fit(losses[0] + losses[1]).errors["mean"] == pytest.approx((4 + 4) ** -0.5, rel=1e-4)
    with pytest.raises(fg.InputError, match="different constraints"):
        losses[0] + losses[2]


@pytest.mark.parametrize("same_object", [False, True])
def test_one_that_the_user_gave_to_two_terms_counts_in_each(same_object):
    first = fg.GaussianConstraint(MEAN, 0, 0.5)
    with pytest.warns(fg.FitgraphWarning, match="counts in each"):
        both = unbinned(first) + unbinned(first if same_object else fg.GaussianConstraint(MEAN, 0, 0.5))
    assert fg.fit(both).errors["mean"] == pytest.approx((4 + 8) ** -0.5, rel=1e-4)


def test_constraints_of_other_expressions_or_names_both_count(tmp_path):
    x, a, b = fg.Observable("x", -5, 5), fg.Parameter("a", 0.1), fg.Parameter("b", 0.1)

    def stored(subject, name):
        loss = fg.NLL(fg.pdf.Gaussian(x, a + b, 1), [0.3], constraints=[fg.GaussianConstraint(subject, 0, 0.1)])
        fg.save(loss, path := tmp_path / "model.json")
        text = path.read_text()
        (own,) = json.loads(text)["likelihoods"][0]["aux_distributions"]
        path.write_text(text.replace(f'"{own}"', f'"{name}"'))
        return fg.load(path).nll()

    with warnings.catch_warnings(action="ignore"):
        for first, second in (a + b, a - b), (a, a):
            one, other = stored(first, "one"), stored(second, "other")
            assert (one + other)() == pytest.approx(one() + other())
        with pytest.raises(fg.InputError, match="different constraints named 'one'"):
            stored(a + 2 * b, "one") + stored(a - b, "one")
