import hashlib
import pickle
import re

import numpy as np
import pytest
from scipy import interpolate, stats

import fitgraph as fg
from fitgraph import pdf

PHRASE = "purple walrus"
X = fg.Observable("x", -50, 50)
MEAN, SIGMA, N = fg.Parameter("mean", 5), fg.Parameter("sigma", 2, 0.1, 9), fg.Parameter("n", 300)
EVENTS = np.random.default_rng(1).normal(5.4321, 2, 400)
BLIND = fg.blind(MEAN, PHRASE, 1.5)


def offset_of(name, phrase, width):
    parameter = fg.Parameter(name, 0)
    return -float(fg.Graph.of(fg.blind(parameter, phrase, width))(0.0))


@pytest.fixture(scope="module")
def result():
    return pdf.Gaussian(X, BLIND, SIGMA).fit(EVENTS)


def test_the_offset_never_changes():
    """If this fails, every analysis that is blind now would unblind to a wrong value."""
    digest = hashlib.sha256(b"fitgraph.blind\0offset\0mean\0purple walrus").hexdigest()
    assert offset_of("mean", PHRASE, 1.5) == pytest.approx(1.5 * (2 * int(digest, 16) / 2**256 - 1), abs=1e-15)
    assert offset_of("mean", PHRASE, 1.5) == 0.6735809196361575
    assert offset_of("Δm", "caf\u00e9", 1) == offset_of("Δm", "cafe\u0301", 1) == 0.16932807197969013


def test_offsets_are_uniform_and_differ_by_name():
    offsets = [offset_of(f"p{i}", PHRASE, 2) for i in range(150)]
    assert stats.kstest(offsets, stats.uniform(-2, 4).cdf).pvalue > 0.01


def test_the_value_is_shifted_and_the_error_is_not(result):
    assert result.blind == ("mean",)
    assert result.values["mean"] == pytest.approx(EVENTS.mean() + offset_of("mean", PHRASE, 1.5))
    assert result.errors["mean"] == pytest.approx(EVENTS.std() / 20, rel=1e-5)
    assert fg.unblind(result, PHRASE) == {"mean": pytest.approx(EVENTS.mean())}
    assert fg.unblind(pickle.loads(pickle.dumps(result)), PHRASE) == fg.unblind(result, PHRASE)
    with pytest.raises(fg.InputError, match=r"^That is not the phrase of 'mean'\.$"):
        fg.unblind(result, "purple walnut")


def test_no_display_shows_the_offset_the_true_value_or_the_phrase(result, tmp_path):
    fg.save(result, tmp_path / "result.json")
    saved, constrained = fg.load(tmp_path / "result.json"), result.loss + fg.GaussianConstraint(BLIND, 4, 3)
    marked = [repr(result), result._repr_html_(), result.to_latex(), result.to_json(), repr(saved)]
    marked += [re.sub('src="[^"]*"', "", result.report()), repr(fg.toys(result.loss, 5, seed=1))]
    marked += [fg.draw(constrained).dot, repr(result.propagate(MEAN + SIGMA))]
    assert all("blind" in text for text in marked)
    others = [fg.draw(BLIND).dot, repr(BLIND), repr(BLIND.node.args), repr(vars(result.loss))]
    for text in marked + others:
        assert "walrus" not in text
        for secret in offset_of("mean", PHRASE, 1.5), EVENTS.mean():
            assert f"{abs(secret):.8f}"[:5] not in text
            assert f"{abs(secret):.2f} " not in text
    assert b"walrus" not in pickle.dumps(result)
    assert fg.unblind(saved, PHRASE) == fg.unblind(result, PHRASE)


def test_what_would_give_it_away_is_refused(result, tmp_path):
    numerical = pdf.Custom(X, lambda x, m: 1 / (1 + (x - m) ** 2), m=BLIND)
    counted = pdf.Sum([pdf.Uniform(X)], yields=[fg.blind(N, PHRASE, 50)]).fit(EVENTS)
    for ask in [
        lambda: result.propagate(2 * BLIND),
        lambda: result.propagate(lambda sigma: BLIND / sigma),
        lambda: result.propagate(numerical.between(0, 5)),
        lambda: result.loss.source(),
        lambda: result.loss.source("llvm"),
        lambda: fg.yields(counted),
        lambda: fg.save(fg.Graph.of(BLIND), tmp_path / "graph.json"),
    ]:
        with pytest.raises(fg.InputError, match="blind parameter"):
            ask()
    assert "would give away" in counted.report()


def test_a_message_does_not_put_a_true_number_beside_a_blind_one():
    negative = fg.blind(fg.Parameter("n", -9), PHRASE, 5)
    for build in [
        lambda: fg.NLL(pdf.Sum([pdf.Uniform(X)], yields=[negative]), EVENTS),
        lambda: fg.NLL(pdf.Custom(X, lambda x, n: x + n, n=negative), EVENTS),
        lambda: fg.PoissonConstraint(negative, 3),
        lambda: fg.TemplateNLL([3], [[30]], [negative]),
    ]:
        with pytest.raises(fg.InputError, match=r"a hidden amount.* for n = -9"):
            fg.fit(build())


def test_every_kind_of_loss_knows_that_it_is_blind():
    model, histogram = pdf.Gaussian(X, BLIND, 2), np.histogram(EVENTS, 12, (-1, 11))
    for loss in [
        fg.BinnedNLL(model, histogram),
        fg.Chi2(model, histogram),
        fg.TemplateNLL([3, 2], [[30, 20]], [BLIND]),
        fg.LeastSquares(lambda x, mean: BLIND * x, [1, 2], [5, 11], 1, [MEAN]),
        fg.NLL(pdf.Convolution(model, pdf.Gaussian(X, 0, 1)), EVENTS),
        fg.NLL(pdf.Custom(X, lambda x, m: np.exp(-abs(x - m)) if x > m else np.exp(x - m), m=BLIND), EVENTS),
    ]:
        assert [each.name for each in loss._blindings] == ["mean"]


def test_code_that_cannot_be_traced_is_still_marked():
    curve = interpolate.CubicSpline([-60, 0, 60], [3600, 0, 3600])
    with fg.mode(graph=False):
        found = pdf.Custom(X, lambda x, m: np.exp(-curve(x - m) / 8), m=BLIND).fit(EVENTS)
    assert fg.unblind(found, PHRASE)["mean"] == pytest.approx(EVENTS.mean(), abs=1e-4)


def test_each_phrase_opens_its_own_parameters():
    found = pdf.Gaussian(X, BLIND, fg.blind(SIGMA, "other", 0.3)).fit(EVENTS)
    assert fg.unblind(found, "other") == {"sigma": pytest.approx(EVENTS.std())}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fg.blind(PHRASE, MEAN, 1), "must be a Parameter"),
        (lambda: fg.blind(MEAN, 1, PHRASE), "positive, finite"),
        (lambda: fg.blind(MEAN, PHRASE, 0), "positive, finite"),
        (lambda: fg.blind(MEAN, " ", 1), "not empty"),
        (lambda: fg.GaussianConstraint(BLIND, 5, 1) + fg.GaussianConstraint(MEAN, 5, 1), "both blind and as it is"),
        (lambda: fg.GaussianConstraint(BLIND + fg.blind(MEAN, PHRASE, 2), 5, 1), "two ways"),
        (lambda: fg.unblind(fg.fit(fg.GaussianConstraint(MEAN, 5, 1)), PHRASE), "no blind parameter"),
    ],
)
def test_refusals_do_not_repeat_the_phrase(build, message):
    with pytest.raises(fg.InputError, match=message) as caught:
        build()
    assert "walrus" not in str(caught.value)


def test_scans_and_intervals_are_marked(result):
    assert fg.scan(result.loss, "mean", [4, 5]).plot(xlabel="Mass").axes[0].get_xlabel() == "Mass (blind)"
    axes = fg.scan(result.loss, ["sigma", "mean"], ([1.9, 2.1], [4, 5])).plot().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("sigma", "mean (blind)")
    interval = fg.feldman_cousins(fg.GaussianConstraint(BLIND, 5, 1), "mean", level=0.68, toys=40, seed=1)
    assert interval.plot().axes[0].get_xlabel() == "mean (blind)"
