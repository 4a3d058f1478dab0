"""HistFactory XML with ROOT histograms is read as pyhf reads it, where ROOT agrees."""

import json
import re
import warnings

import boost_histogram as bh
import numpy as np
import pyhf.readxml
import pytest
import uproot
from workspace_specs import assert_same_likelihood, pyhf_model

import fitgraph as fg
from fitgraph.formats import root_files

TOP = """<!DOCTYPE Combination SYSTEM 'HistFactorySchema.dtd'>
<Combination>
  <Input>./config/channel.xml</Input>
  <Measurement Name="fit" Lumi="2" LumiRelErr="0.05">
    <POI>mu</POI>
    <ParamSetting Const="True" Val="0.5">alpha_xsec mu</ParamSetting>
  </Measurement>
</Combination>"""
CHANNEL = """<Channel Name="SR" InputFile="data/all.root" HistoPath="SR">
  <Data HistoName="data"/><StatErrorConfig RelErrorThreshold="0" ConstraintType="Gaussian"/>
  <Sample Name="signal" HistoName="signal" NormalizeByTheory="True">
    <NormFactor Name="mu" Val="1" Low="0" High="5"/>
    <NormFactor Name="k" Val="1" Low="0" High="2" Const="True"/>
    <StatError Activate="True" HistoName="relative"/>
  </Sample>
  <Sample Name="top" HistoName="top" HistoPath="/SR/" NormalizeByTheory="True">
    <StatError Activate="True"/>
    <OverallSys Name="xsec" Low="0.9" High="1.2"/>
    <HistoSys Name="jes" HistoNameLow="low" HistoPathLow="SR" HistoNameHigh="high" HistoFileHigh="data/more.root"/>
    <ShapeSys Name="shape" HistoName="relative" ConstraintType="Poisson"/>
    <ShapeFactor Name="free"/>
  </Sample>
</Channel>"""


def histogram(values, variances=None):
    made = bh.Histogram(bh.axis.Regular(len(values), 0, 1), storage=bh.storage.Weight())
    made[...] = np.column_stack([values, values if variances is None else variances])
    return made


@pytest.fixture
def configure(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "config").mkdir()
    with uproot.recreate(tmp_path / "data/all.root") as file:
        for name, values in {"SR/data": [60, 45], "SR/signal": [5, 3], "SR/low": [47, 39], "three": [1, 1, 1]}.items():
            file[name] = histogram(values)
        file["SR/top"], file["relative"] = histogram([50, 40], [9, 16]), histogram([0.1, 0.2])
        file["note"] = "text"
    with uproot.recreate(tmp_path / "data/more.root") as file:
        file["high"] = histogram([54, 41])

    def configure(old="", new=""):
        assert old in TOP + CHANNEL
        (tmp_path / "config/top.xml").write_text(TOP.replace(old, new))
        (tmp_path / "config/channel.xml").write_text(CHANNEL.replace(old, new))
        return tmp_path / "config/top.xml"

    return configure


def read_by_pyhf(config, root):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        spec = pyhf.readxml.parse(config, root)
        for file, _ in vars(pyhf.readxml)["__FILECACHE__"].values():
            file.close()
        pyhf.readxml.clear_filecache()
    return spec


def assert_as_pyhf(workspace, spec, tmp_path):
    fg.save(workspace, tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text()) == spec
    assert_same_likelihood(workspace.nll(), *pyhf_model(spec))


@pytest.mark.parametrize(
    ("name", "ignored"),
    [
        ("multichannel_histfactory/config/example.xml", set()),
        ("xmlimport_input/config/example.xml", {"ConstraintTerm", "StatErrorConfig"}),
        ("xmlimport_input/config/examples/example_DataDriven.xml", {"StatErrorConfig"}),
        ("xmlimport_input/config/examples/example_ShapeSys.xml", {"StatErrorConfig"}),
    ],
)
def test_examples_of_root(published, name, ignored, tmp_path):
    with pytest.warns(fg.FitgraphWarning, match="OutputFilePrefix") as caught:
        workspace = fg.load(published / "xml" / name)
    assert set(re.findall(r"(?<!of )<(\w+)>", str(caught[0].message))) == ignored
    assert_as_pyhf(workspace, read_by_pyhf(published / "xml" / name, published / "xml" / name.split("/")[0]), tmp_path)


def test_two_dimensions_are_flattened(published):
    with pytest.warns(fg.FitgraphWarning):
        workspace = fg.load(published / "xml/xmlimport_input/config/examples/example_ShapeSys2D.xml")
    assert len(workspace.channels[0].observed) == 4 and fg.fit(workspace.nll()).valid


def test_every_modifier(configure, tmp_path):
    assert_as_pyhf(fg.load(configure()), read_by_pyhf(configure(), tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Poisson"', '"Gaussian"', 'ConstraintType="Gaussian" of <ShapeSys>'),
        (' ConstraintType="Poisson"', "", "hist2workspace has a Gaussian. This concerns 'shape'"),
        ('Threshold="0"', 'Threshold="0.1"', "hist2workspace follows the StatErrorConfig"),
        ("alpha_xsec", "xsec", "hist2workspace skips the name. This concerns 'xsec'"),
        ('Name="jes"', 'Name="jes" InputFile="x.root"', 'InputFile="x.root" of <HistoSys>'),
        ('Const="True"/>', 'Const="true"/>', 'Const="true" of <NormFactor>'),
        ('Lumi="2"', 'Lumi="2" BinLow="1"', 'BinLow="1" of <Measurement>'),
        ("<POI>mu</POI>", "<POI>mu</POI><POI>k</POI><Asimov/>", "<POI>, <Asimov> in .*top.xml"),
        ("<ShapeFactor", "<HistoFactor", "<HistoFactor> in .*channel.xml"),
    ],
)
def test_what_is_ignored_is_named(configure, tmp_path, old, new, message):
    with pytest.warns(fg.FitgraphWarning, match=message):
        workspace = fg.load(configure(old, new))
    assert_as_pyhf(workspace, read_by_pyhf(configure(old, new), tmp_path), tmp_path)


def test_other_layouts(configure, tmp_path, monkeypatch):
    expected = fg.load(configure()).channels
    monkeypatch.chdir(tmp_path / "config")
    assert fg.load("top.xml").channels == expected
    for old, new in ("./config/", ""), ("data/", "../data/"), ("data/", f"{tmp_path}/data/"):
        assert fg.load(configure(old, new)).channels == expected
    with pytest.warns(fg.FitgraphWarning, match="read in its place"):
        assert fg.load(configure("data/", f"{tmp_path}/moved/away/data/")).channels == expected


def test_patches_apply(configure):
    patch = [{"op": "replace", "path": "/observations/0/data/0", "value": 7}]
    assert fg.load(configure(), patches=[patch]).channels[0].observed == (7, 45)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Low="0.9"', 'Low="0,9"', r"line 10 \(Channel 'SR', Sample 'top', OverallSys 'xsec'\): Low must be a number"),
        (' High="1.2"', "", "'xsec'.*High is missing"),
        ('Low="0.9"', 'Low="0"', r"top\.xml.*sample 'top', modifier 'xsec'.*positive"),
        ('HistoName="top"', 'HistoName="ttbar"', "Sample 'top'.*no histogram 'SR/ttbar'"),
        ('HistoName="top"', 'HistoName="note"', "not a histogram"),
        ('"shape" HistoName="relative"', '"shape" HistoName="three"', "'shape'.*3 bins"),
        ("more.root", "none.root", "'jes'.*no file 'data/none.root'"),
        ("data/more.root", "config/top.xml", "as a ROOT file"),
        ("channel.xml", "none.xml", r"top\.xml' at line 3.*no file"),
        ("channel.xml", "top.xml", "must be <Channel>"),
        ('<Data HistoName="data"/>', "", "no <Data>"),
        ("<POI>mu</POI>", "", "no <POI>"),
        ('ByTheory="True"', 'ByTheory="yes"', "must be True or False"),
        ("alpha_xsec", "gamma_stat_SR_bin_0", "gamma_stat_SR_bin_0"),
        ('<ShapeFactor Name="free"/>', '<NormFactor Name="mu" Val="1" Low="0" High="9"/>', "'mu'.*differs"),
        ("</Channel>", "", r"channel\.xml' as XML.*line"),
        ("<POI>", "<a>" * 100, "limit of 64 levels"),
        ("'HistFactorySchema.dtd'", "'x.dtd' [<!ENTITY poi 'mu'>]", "entities such as 'poi'"),
        ("'HistFactorySchema.dtd'", "'x.dtd' [<!ENTITY other SYSTEM 'channel.xml'>]", "entities such as 'other'"),
    ],
)
def test_faults_are_located(configure, old, new, message):
    with pytest.raises(fg.InputError, match=message):
        fg.load(configure(old, new))


def test_the_dtd_is_not_read(configure, tmp_path):
    (tmp_path / "config/HistFactorySchema.dtd").write_text("<!ENTITY poi 'mu'>")
    with pytest.raises(fg.InputError, match="entities such as 'poi'"):
        fg.load(configure("<POI>mu", "<POI>&poi;"))


def test_a_channel_file_is_not_a_workspace(configure):
    with pytest.raises(fg.InputError, match="root is <Combination>"):
        fg.load(configure().with_name("channel.xml"))


def test_each_of_many_channels_reads_the_file_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(root_files, "_MAX_OPEN", 2)
    for count in range(1, 6):
        (folder := tmp_path / f"c{count}").mkdir()
        with uproot.recreate(folder / "own.root") as file:
            file["h"] = histogram([count])
        body = '<Data HistoName="h"/><Sample Name="s" HistoName="h" NormalizeByTheory="True"/>'
        (folder / "c.xml").write_text(f'<Channel Name="c{count}" InputFile="own.root">{body}</Channel>')
    inputs = "</Input><Input>".join(f"c{count}/c.xml" for count in range(1, 6))
    (tmp_path / "top.xml").write_text(TOP.replace("./config/channel.xml", inputs))
    assert [channel.observed[0] for channel in fg.load(tmp_path / "top.xml").channels] == [1, 2, 3, 4, 5]


def top_yield(workspace, **values):
    return fg.yields(workspace.nll(), {"xsec": 0} | values)["SR"].samples["top"].sum


@pytest.mark.parametrize(
    ("attribute", "message", "moved"),
    [
        ("", "pyhf does that only for", 2.1),
        ('NormalizeByTheory="true"', "pyhf does that only for", 2.1),
        ('NormalizeByTheory="False"', "(?s)pyhf leaves it unscaled.*6.40 gives it to every sample", 2),
    ],
)
def test_every_sample_is_multiplied_by_the_luminosity(configure, attribute, message, moved):
    with pytest.warns(fg.FitgraphWarning, match=message):
        workspace = fg.load(configure('"/SR/" NormalizeByTheory="True"', f'"/SR/" {attribute}'))
    assert (top_yield(workspace), top_yield(workspace, lumi=2.1)) == pytest.approx((2 * 90, moved * 90))


def test_each_measurement_has_its_own_luminosity(configure):
    path = configure('"/SR/" NormalizeByTheory="True"', '"/SR/" NormalizeByTheory="False"')
    second = '<Measurement Name="more" Lumi="3" LumiRelErr="0"><POI>mu</POI></Measurement></Combination>'
    path.write_text(TOP.replace("</Combination>", second))
    with pytest.warns(fg.FitgraphWarning, match="nominal_lumi"):
        assert top_yield(fg.load(path, measurement="more")) == pytest.approx(3 * 90)


def test_an_exact_luminosity_is_fixed(configure):
    exact = fg.fit(fg.load(configure('LumiRelErr="0.05"', 'LumiRelErr="0"')).nll())
    held = fg.fit(fg.load(configure("</POI>", '</POI><ParamSetting Const="True">Lumi</ParamSetting>')).nll())
    assert exact.valid and dict(exact.values) == pytest.approx(dict(held.values))


def test_modifiers_inherit_the_histogram_path(configure, tmp_path):
    assert fg.load(configure(' HistoPathLow="SR"', "")).channels == fg.load(configure()).channels
    with uproot.update(tmp_path / "data/all.root") as file:
        file["SR/relative"] = histogram([0.5, 0.25])
    with pytest.warns(fg.FitgraphWarning, match="pyhf takes the one at the top of the file.*'SR/relative'"):
        signal, top = fg.load(configure()).channels[0].samples
    errors = {each.kind: each.errors for each in (*top.modifiers, *signal.modifiers) if hasattr(each, "errors")}
    assert errors == {"staterror": (2.5, 0.75), "shapesys": (25, 10)}


def test_statistical_errors_in_another_file(configure):
    path = configure('True" HistoName="relative"', 'True" HistoName="high" InputFile="data/more.root"')
    with pytest.warns(fg.FitgraphWarning, match="read from its InputFile"):
        assert fg.load(path).channels[0].samples[0].modifiers[-1].errors == (5 * 54, 3 * 41)


def test_a_factor_whose_name_begins_with_alpha(configure):
    path = configure('Name="k" Val="1" Low="0" High="2" Const="True"', 'Name="alpha_s" Val="1" Low="0" High="2"')
    path.write_text(TOP.replace("alpha_xsec", "alpha_s"))
    with pytest.warns(fg.FitgraphWarning, match="pyhf misses it"):
        assert {each.name: each for each in fg.load(path).nll().parameters}["alpha_s"].fixed
