"""pyhf JSON, patches, patchsets and archives, good and bad."""

import copy
import gzip
import io
import json
import pickle
import sys
import tarfile

import jsonpatch
import numpy as np
import pyhf
import pytest
from workspace_specs import modifier, sample, two_bins

import fitgraph as fg
from fitgraph.formats import sources
from fitgraph.formats.histfactory import documents, patches
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.loading import is_workspace

TOP = "/channels/0/samples/1"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    with open(name, "wb") as stream:
        stream.write(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name


def archive(members):
    with tarfile.open("all.tar.gz", "w:gz") as tar:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return "all.tar.gz"


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def patchset_for(spec):
    def point(mass):
        operations = [add("/channels/0/samples/0", sample("new", [mass / 100, 1.0], modifier("mu", "normfactor")))]
        return {"metadata": {"name": f"m{mass}", "values": [mass, "left"]}, "patch": operations}

    digests = {name: pyhf.utils.digest(spec, name) for name in ("md5", "sha256")}
    metadata = {"digests": digests, "labels": ["mass", "hand"], "description": "", "references": {}}
    return {"metadata": metadata, "patches": [point(100), point(200)], "version": "1.0.0"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_and_standard_input(pack, encoding, monkeypatch):
    data, expected = pack(json.dumps(two_bins()).encode(encoding)), fg.load(two_bins()).channels
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert fg.load(write("w.json", data)).channels == fg.load("-").channels == expected


def test_a_dict_may_hold_arrays():
    spec = two_bins()
    spec["observations"][0]["data"] = np.array([51, 48])
    assert fg.load(spec).channels == fg.load(two_bins()).channels


def test_options():
    spec = two_bins()
    spec["measurements"].append({"name": "other", "config": {"poi": "jes", "parameters": []}})
    assert [fg.load(spec, **o).poi for o in ({}, {"measurement": "other"}, {"poi": "xsec"})] == ["mu", "jes", "xsec"]
    with pytest.raises(fg.InputError, match="Did you mean 'other'"):
        fg.load(spec, measurement="others")


def test_workspaces_are_told_from_event_files():
    workspaces = ["-", "a.JSON", "a.json.gz", "a.xml", "a.tar.gz", "a.tgz:A/b.json", write("bare", two_bins())]
    events = ["a.csv", "a.csv.gz", "a.root:tree", "a.parquet", ".", write("masses.txt", b"91.2\n")]
    assert all(map(is_workspace, workspaces)) and not any(map(is_workspace, events))


IN_TOP = r"\$\.channels\[0\]\.samples\[1\]"
NAMES = r" \(channel 'SR', sample 'top'"


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (replace(f"{TOP}/modifiers/0/data", [1.0]), rf"{IN_TOP}\.modifiers\[0\]{NAMES}, modifier 'stat'\).*1 bins"),
        (replace(f"{TOP}/modifiers/2/data/hi_data", [1, 2, 3]), rf"{NAMES}, modifier 'jes'\).*3 bins"),
        (replace(f"{TOP}/modifiers/1/type", "overall"), rf"\[1\]\.type{NAMES}, modifier 'xsec'\).*'overall'.*normsys"),
        (add(f"{TOP}/modifiers/-", modifier("stat", "shapesys", [1, 1])), rf"\[3\]{NAMES}, modifier 'stat'\).*twice"),
        (replace(f"{TOP}/data/1", float("nan")), rf"{IN_TOP}\.data{NAMES}\).*NaN in bin 1"),
        (replace(f"{TOP}/data/1", "52"), rf"{IN_TOP}\.data\[1\]{NAMES}\).*`str`"),
        (replace(f"{TOP}/data/1", True), rf"{IN_TOP}\.data\[1\]"),
        (replace(f"{TOP}/data/1", 10**400), rf"{IN_TOP}\.data"),
        (replace(f"{TOP}/modifiers/0/data/0", float("inf")), rf"{NAMES}, modifier 'stat'\).*inf in bin 0"),
        (replace(f"{TOP}/modifiers/1/data/lo", 0), rf"{NAMES}, modifier 'xsec'\).*positive"),
        (replace(f"{TOP}/modifiers/1/data/lo", float("nan")), rf"{NAMES}, modifier 'xsec'\)"),
        ({"op": "remove", "path": f"{TOP}/modifiers/1/data/hi"}, rf"{NAMES}, modifier 'xsec'\).*`hi`"),
        (add(f"{TOP}/modifers", []), rf"{IN_TOP}{NAMES}\).*`modifers`"),
        (replace(f"{TOP}/name", "signal"), rf"{IN_TOP} .*twice"),
        (replace("/observations/0/name", "CR"), r"\$\.channels\[0\] \(channel 'SR'\).*no observation"),
        (replace("/observations/0/data", [1, 2, 3]), r"sample 'signal'\).*2 bins.*\$\.observations\[0\]\.data has 3"),
        (replace("/observations/0/data/0", -1), r"\$\.observations\[0\]\.data \(observation 'SR'\).*negative"),
        (add("/observations/-", {"name": "SR", "data": [1, 2]}), r"\$\.observations\[1\].*twice"),
        (add("/measurements/0/config/parameters/-", {"name": "mu", "bounds": [[2, 1]]}), r"parameter 'mu'\).*above"),
        (add("/measurements/0/config/parameters/-", {"name": "mu", "inits": [1, 2]}), "2 'inits' for 'mu'"),
        (add(f"{TOP}/modifiers/-", modifier("mu", "shapefactor")), "'mu' of the sample 'top' in the channel 'SR'"),
        (replace("/channels", []), r"\$\.channels"),
        (replace("/version", "2.0.0"), r"\$\.version"),
    ],
)
def test_faults_are_located(operation, message):
    with pytest.raises(fg.InputError, match=rf"^In 'w\.json'.*{message}"):
        fg.load(write("w.json", jsonpatch.apply_patch(two_bins(), [operation]))).nll()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b'{"channels": [', "line 1 column 15"),
        (b'{"channels": [], "channels": []}', "repeats the key 'channels'"),
        (b"\xff\x00\x81 binary", "as JSON"),
        (b"[]", "If it is a patch"),
        (b"3", "Expected `object`"),
        (b'{"patches": []}', "is a patchset"),
        (gzip.compress(b"{}" * 100, mtime=0)[:-12], "cut short"),
        (b"[" * 1_000_000, "limit of 64 levels"),
    ],
    ids=range(9),
)
def test_other_content(content, message):
    with pytest.raises(fg.InputError, match=rf"'w\.json'.*{message}"):
        fg.load(write("w.json", content))


@pytest.mark.parametrize(("source", "message"), [("no.json", "no.json"), (".", "directory"), (3, "Expected a path")])
def test_other_sources(source, message):
    with pytest.raises(fg.InputError, match=message):
        fg.load(source)


def test_brackets_in_names_are_not_nesting():
    spec, name = two_bins(), '\\"' + "[" * 100 + "\\"
    spec["channels"][0]["samples"][1]["name"] = name
    assert fg.load(spec).channels[0].samples[1].name == name


def test_limits_on_size(monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    monkeypatch.setattr(sources, "MAX_COMPRESSED_BYTES", 2**15)
    large = b" " * 2**21
    for source in write("a.json", large), write("b.json.gz", gzip.compress(large)), archive({"w.json": large}):
        with pytest.raises(fg.InputError, match="limit of 1 MiB uncompressed"):
            fg.load(source)
    with pytest.raises(fg.InputError, match="limit of 1 MiB uncompressed"):
        fg.load(archive({f"{i}.json.gz": gzip.compress(large[: 2**19]) for i in range(4)}))
    with pytest.raises(fg.InputError, match="MiB compressed"):
        fg.load(write("c.json.gz", gzip.compress(np.random.default_rng(0).bytes(2**16))))
    monkeypatch.setattr(sources, "MAX_MEMBERS", 3)
    with pytest.raises(fg.InputError, match="limit of 3 members"):
        fg.load(archive(dict.fromkeys("abcd", b"")))


def test_a_file_that_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(sources, "EXPANSION_CHECKED_FROM", 2**20)
    text = np.random.default_rng(0).bytes(3 * 2**19 + 5).hex().encode()
    assert sources.read(write("w.json.gz", gzip.compress(text, 1)), "workspace", bool).data == text


def test_a_huge_expansion_is_refused_early():
    with pytest.raises(fg.InputError, match="limit of 400 times"):
        fg.load(write("w.json.gz", gzip.compress(b" " * 2**22) * 1000))


class TestPatches:
    def test_every_operation_leaves_the_background_alone(self):
        operations = [
            {"op": "test", "path": f"{TOP}/name", "value": "top"},
            {"op": "copy", "from": TOP, "path": "/channels/0/samples/-"},
            replace("/channels/0/samples/2/name", "Wjets"),
            {"op": "remove", "path": "/channels/0/samples/2/modifiers/0"},
            {"op": "move", "from": f"{TOP}/modifiers/1", "path": "/channels/0/samples/0/modifiers/0"},
            {"op": "move", "from": "/channels/0/samples/0", "path": "/channels/0/samples/2"},
            replace("/channels/0/samples/0/data/0", 49.0),
        ]
        spec, given = two_bins(), copy.deepcopy(operations)
        background, expected = Background.read(spec), fg.load(jsonpatch.apply_patch(spec, operations)).channels
        for form in [given], given, [write("a.json", given[:3]), given[3:]], write("b.json", given):
            assert fg.load(background, patches=form).channels == expected
        assert fg.load(background).channels == fg.load(write("w.json", two_bins())).channels
        assert (spec, given) == (two_bins(), operations)

    @pytest.mark.parametrize(
        ("operation", "message"),
        [
            (add("/channels/3/samples/0", {}), "another workspace"),
            (add("/channels/0/samples/7", {}), r"\(channel 'SR'\).*another workspace"),
            (add("/channels/-/samples/0", {}), "another workspace"),
            (add(f"{TOP}/name/0/x", 1), "another workspace"),
            ({"op": "test", "path": f"{TOP}/name", "value": "Z"}, "sample 'top'.*test fails"),
            ({"op": "copy", "from": "/nothing", "path": "/x"}, "from '/nothing'"),
            ({"op": "move", "from": "/channels", "path": "/channels/0"}, "into itself"),
            ({"op": "add", "path": "/x"}, "needs a 'value'"),
            ({"op": "append", "path": "/x"}, "'op' is one of"),
            (add("channels", 1), "starts with '/'"),
            (3, "is an object"),
        ],
    )
    def test_misfits(self, operation, message):
        with pytest.raises(fg.InputError, match=rf"In 'p\.json' at \$\[0\].*{message}"):
            fg.load(two_bins(), patches=[write("p.json", [operation])])

    def test_a_fault_names_the_patch_too(self):
        patch = write("p.json", [add("/channels/0/samples/0", sample("new", [1.0]))])
        with pytest.raises(fg.InputError, match=r"'w\.json' patched by 'p\.json'.*sample 'new'.*1 bins"):
            fg.load(write("w.json", two_bins()), patches=[patch])

    def test_copies_are_limited(self, monkeypatch):
        monkeypatch.setattr(patches, "MAX_COPIED_BYTES", 2**16)
        with pytest.raises(fg.InputError, match="over the limit"):
            fg.load(two_bins(), patches=[[{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 20])


class TestPatchSets:
    def test_a_mapping_by_name_and_values(self):
        patchset = fg.load_patchset(write("set.json.gz", gzip.compress(json.dumps(patchset_for(two_bins())).encode())))
        assert list(patchset) == ["m100", "m200"] and patchset.labels == ("mass", "hand")
        assert patchset[200.0, "left"] is patchset["m200"] and patchset["m200"].values == (200, "left")
        assert "m300" not in patchset and patchset.get("m300") is None
        with pytest.raises(fg.InputError, match="Did you mean 'm100'"):
            patchset["m10"]

    def test_the_digest_is_pyhfs(self):
        spec = two_bins()
        spec["channels"][0]["samples"][1]["name"] = "tt̄"
        patchset = fg.load_patchset(patchset_for(spec))
        workspace = patchset.apply(write("w.json", json.dumps(spec, indent=3).encode()), "m200", poi="jes")
        assert (workspace.channels[0].samples[0].nominal, workspace.poi) == ((2, 1), "jes")
        with pytest.raises(fg.InputError, match=r"'m200'.*another workspace.*digest"):
            fg.load(two_bins(), patches=[patchset["m200"]])
        with pytest.raises(fg.InputError, match="digest"):
            patchset.apply(write("w.json", two_bins()), "m200")

    def test_the_background_is_read_and_hashed_once(self, monkeypatch):
        patchset, path = fg.load_patchset(patchset_for(two_bins())), write("w.json", two_bins())
        first = patchset.apply(path, "m100")
        monkeypatch.delattr(sources, "read")
        monkeypatch.delattr(documents, "encoded")
        monkeypatch.delattr("hashlib.new")
        assert patchset.apply(path, "m200").channels[0].samples[2] is first.channels[0].samples[2]

    def test_jobs_are_pickled_and_parsed_once(self):
        patchset, background = fg.load_patchset(patchset_for(two_bins())), Background.read(write("w.json", two_bins()))
        (first, _), (second, patch) = (pickle.loads(pickle.dumps((background, each))) for each in patchset.values())
        assert first is second
        assert fg.load(second, patches=[patch]).channels == patchset.apply(two_bins(), "m200").channels

    def test_a_nan_spoils_only_its_own_patch(self):
        spec = patchset_for(two_bins())
        spec["patches"][0]["patch"][0]["value"]["data"][1] = float("nan")
        patchset = fg.load_patchset(write("set.json", spec))
        patchset.apply(two_bins(), "m200")
        with pytest.raises(fg.InputError, match=r"'m100' of 'set\.json'.*sample 'new'.*NaN"):
            patchset.apply(two_bins(), "m100")

    @pytest.mark.parametrize(
        ("operation", "message"),
        [
            (replace("/patches/1/metadata/name", "m100"), "'m100' appears twice"),
            (replace("/patches/1/metadata/values/0", 100), "appears twice"),
            (replace("/patches/1/metadata/values", [1]), "1 values for 2 labels"),
            (replace("/metadata/digests", {}), r"\$\.metadata\.digests"),
            (replace("", two_bins()), "not a valid patchset"),
        ],
    )
    def test_faults(self, operation, message):
        with pytest.raises(fg.InputError, match=rf"'set\.json'.*{message}"):
            fg.load_patchset(write("set.json", jsonpatch.apply_patch(patchset_for(two_bins()), [operation])))


class TestArchives:
    def test_nothing_is_extracted(self, tmp_path):
        spec = two_bins()
        path = archive({"./a/._bkg.json": spec, "./a/bkg.json": spec, "a/set.json": patchset_for(spec), "README": b"x"})
        assert len(fg.load_patchset(path).apply(path, "m100").channels[0].samples) == 3
        assert [each.name for each in tmp_path.iterdir()] == [path]

    def test_one_of_several_is_chosen(self):
        path = archive({"A/bkg.json": two_bins(), "B/bkg.json": two_bins(), "B/p.json": [replace(f"{TOP}/name", "Z")]})
        with pytest.raises(fg.InputError, match=r"more than one workspace.*'all\.tar\.gz:A/bkg\.json'"):
            fg.load(path)
        assert fg.load(f"{path}:B/bkg.json", patches=[f"{path}:p.json"]).channels[0].samples[1].name == "Z"
        with pytest.raises(fg.InputError, match=r"no patchset in.*B/p\.json"):
            fg.load_patchset(path)
