"""Template models that trip other fitters. The answers come from closed forms."""

import subprocess
import sys

import numpy as np
import pytest
from workspace_specs import assert_same_likelihood, modifier, pyhf_model, sample, spec_of

import fitgraph as fg
from fitgraph.likelihood.histfactory import Channel, HistoSys, NormFactor, NormSys, Sample, ShapeSys, StatError


def single(observed, *samples, **options):
    return fg.Workspace([Channel("SR", observed, list(samples))], poi="mu", **options).nll()


def signal(*nominal):
    return Sample("signal", nominal, [NormFactor("mu")])


def rate(variation, alpha, nominal=1.0, **options):
    """With nothing observed, the likelihood is the rate plus the constraint."""
    nll = single([0], Sample("top", [nominal], [variation]), **options)
    return nll([alpha]) - alpha**2 / 2 - np.log(2 * np.pi) / 2


def test_an_empty_bin_adds_nothing():
    nll, alone = single([0, 6], signal(0, 4)), single([6], signal(4))
    assert fg.fit(nll).values["mu"] == pytest.approx(1.5, abs=1e-5)
    assert nll([0.7]) == alone([0.7])
    assert nll.grad([0.7]) == alone.grad([0.7]) and nll.hessian([0.7]) == alone.hessian([0.7])


def test_a_staterror_without_yield_is_fixed():
    nll = single([0, 5], Sample("top", [0, 5], [StatError("stat", [0.3, 0.5])]))
    assert [(p.start, p.fixed) for p in nll.parameters] == [(1, True), (1, False)]
    assert np.diag(nll.hessian({})) == pytest.approx([1, 5 + 0.1**-2])


@pytest.mark.parametrize("kind", ["staterror", "shapesys"])
def test_a_fixed_factor_keeps_its_constraint(kind):
    top = sample("top", [0, 5, 7], modifier("stat", kind, [0.3, 0.5, 0]))
    spec = spec_of({"SR": ([1, 5, 6], sample("signal", [1, 1, 1], modifier("mu", "normfactor")), top)})
    assert_same_likelihood(fg.load(spec).nll(), *pyhf_model(spec))


def test_a_staterror_on_a_negative_yield():
    negative, rest = Sample("interference", [-2], [StatError("stat", [1])]), Sample("top", [20])
    with pytest.warns(fg.FitgraphWarning, match=r"'stat\[0\]' is fixed"):
        assert single([18], negative, rest).parameters[0].fixed
    assert not single([18], negative, Sample("top", [20], [StatError("stat", [2])])).parameters[0].fixed


def test_a_staterror_across_channels():
    def channel(*nominal):
        return nominal, sample("top", nominal, modifier("stat", "staterror", [1.0] * len(nominal)))

    spec = spec_of({"SR": channel(5, 6), "CR": channel(20, 30)}, poi="")
    assert_same_likelihood(fg.load(spec).nll(), *pyhf_model(spec))


def test_a_normsys_of_zero_is_refused():
    with pytest.raises(fg.InputError, match="normsys 'xsec' is 0"):
        NormSys("xsec", 0, 1.2)


def test_a_repeated_normfactor_is_refused():
    with pytest.raises(fg.InputError, match="'top' has the normfactor 'k' twice"):
        Sample("top", [1], [NormFactor("k"), NormFactor("k")])


def test_default_interpolation():
    assert rate(NormSys("a", 0.8, 1.3), 0.5) == pytest.approx(1.138283, abs=5e-7)
    assert rate(HistoSys("a", [8], [14]), 0.5, 10) == pytest.approx(11.896484, abs=5e-7)


@pytest.mark.parametrize(("alpha", "expected"), [(1, 14), (1.5, 16.5), (-2, 7), (1 + 1e-12, 14), (-1 - 1e-12, 8)])
def test_quadratic_interpolation_is_continuous(alpha, expected):
    assert rate(HistoSys("a", [8], [14]), alpha, 10, interpolation="code2") == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("code", ["code4p", "code0", "code2"])
def test_a_minimum_on_a_bound_beside_a_histosys(code):
    result = fg.fit(single([40], signal(6), Sample("top", [40], [HistoSys("a", [32], [48])]), interpolation=code))
    assert result.valid
    assert dict(result.values) == pytest.approx({"mu": 0, "a": 0}, abs=1e-4)


@pytest.mark.parametrize(
    ("code", "variation"), [("code0", HistoSys("a", [44], [46])), ("code1", NormSys("a", 1.1, 1.2))]
)
def test_a_minimum_in_a_kink(code, variation):
    result = fg.fit(single([30], Sample("top", [40], [variation]), interpolation=code))
    assert result.valid and result.values["a"] == pytest.approx(0, abs=1e-9)


def test_huge_backgrounds():
    result = fg.fit(single([4e6, 1e6], signal(3000, 8000), Sample("top", [4e6, 1e6], [ShapeSys("s", [8e5, 2e5])])))
    assert result.valid
    assert dict(result.values) == pytest.approx({"mu": 0, "s[0]": 1, "s[1]": 1}, abs=1e-4)


def test_a_tiny_signal():
    nll = single([30], signal(0.01), Sample("top", [30]))
    assert fg.hypotest(nll, "mu", 1.0).cls == pytest.approx(0.998543, abs=5e-7)
    assert fg.hypotest(nll, "mu", 0.0).cls == 1


def counting(observed):
    return single(observed, signal(12, 11), Sample("top", [50, 52], [ShapeSys("s", [3, 7])]))


def test_cls_with_its_band():
    test = fg.hypotest(counting([51, 48]), "mu", 1.0)
    expected = [0.052515, 0.002606, 0.013820, 0.064453, 0.235256, 0.573036]
    assert [test.cls, *test.expected] == pytest.approx(expected, abs=1e-5)
    # Those are pyhf's at its default tolerance, and these at a tolerance of 1e-13.
    converged = [0.05251552, 0.00260640, 0.01382064, 0.06445515, 0.23526090, 0.57304165]
    assert [test.cls, *test.expected] == pytest.approx(converged, abs=1e-7)


def test_asimov_data_are_at_the_profiled_values():
    def region(name, observed, nominal, *others):
        return Channel(name, [observed], [Sample("top", [nominal], [NormFactor("k")]), *others])

    nll = fg.Workspace([region("SR", 20, 10, signal(5)), region("CR", 200, 100)]).nll()
    assert fg.fit(nll, fixed={"mu": 0.0}).values["k"] == pytest.approx(2, abs=1e-5)
    test = fg.hypotest(nll, "mu", 1.0)
    assert test.expected[2] == pytest.approx(test.cls, abs=1e-6)


def test_a_limit_does_not_depend_on_earlier_ones(tmp_path):
    def workspace(observed):
        return fg.Workspace(
            [Channel("SR", observed, [signal(12, 11), Sample("top", [50, 52], [ShapeSys("s", [3, 7])])])]
        )

    limits = [fg.upper_limit(workspace(observed).nll(), "mu") for observed in ([70, 66], [51, 48])]
    fg.save(workspace([51, 48]), tmp_path / "b.json")
    script = "import fitgraph as fg; x = fg.upper_limit(fg.load('b.json').nll(), 'mu'); print(x.observed, *x.expected)"
    fresh = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert list(map(float, fresh.stdout.split())) == [limits[1].observed, *limits[1].expected]


def test_a_negative_rate_names_its_bin():
    with pytest.raises(fg.InputError, match=r"negative \(-2\) in bin 1 of the channel 'SR'"):
        fg.fit(single([5, 5], signal(1, 1), Sample("top", [4, -3])))
