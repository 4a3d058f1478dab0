"""Keys, histograms and the descriptions of classes, against uproot."""

import random

import boost_histogram as bh
import numpy as np
import pytest
import uproot

import fitgraph as fg
from fitgraph.formats.root_files import RootFiles
from fitgraph.formats.root_io.histograms import HISTOGRAMS
from fitgraph.formats.root_io.layouts import plain


def assert_same_histogram(ours, theirs):
    assert np.array_equal(
        ours.contents, theirs.values().ravel()
    ) and ours.contents.dtype == theirs.values().dtype.newbyteorder("=")
    assert np.array_equal(ours.variances, theirs.variances().ravel()) if theirs.weighted else ours.variances is None
    for own, axis in zip(ours.axes, theirs.axes, strict=True):
        assert np.array_equal(own.edges, axis.edges()) and own.title == axis.member("fTitle")


def written(path, compression):
    rng = np.random.default_rng(1)
    axes = [bh.axis.Regular(300, 0, 1), bh.axis.Variable([0, 0.1, 0.5, 1]), bh.axis.Regular(2, 0, 1)]
    with uproot.recreate(path, compression=compression) as file:
        file["a/b/one"] = np.ones(2), np.arange(3.0)
        for count, name in enumerate(["a/b/one", "two", "x" * 300], 1):
            histogram = bh.Histogram(*axes[:count], storage=bh.storage.Weight())
            file[name] = histogram.fill(*rng.random((count, 50)), weight=rng.random(50))
    return path


@pytest.mark.parametrize("compression", [None, uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1), uproot.ZSTD(1)])
def test_each_compression_and_number_of_axes_and_the_latest_cycle(tmp_path, compression):
    path = written(tmp_path / "shapes.root", compression)
    with RootFiles() as files, uproot.open(path) as theirs:
        assert files.file(path).classes == dict(theirs.classnames(cycle=False))
        for name in "a/b/one", "two", "x" * 300:
            assert_same_histogram(files.file(path).histogram(name), theirs[name])


def test_files_that_root_wrote(shared_data):
    paths = sorted({each.name: each for each in shared_data.rglob("*.root")}.values())
    compared = 0
    for path in [each for each in paths if each.parent.name != "roofit"] + paths[-3:]:
        with RootFiles() as files, uproot.open(path) as theirs:
            file = files.file(path)
            assert file.classes == dict(theirs.classnames(cycle=False))
            for name in [name for name, kind in file.classes.items() if kind in HISTOGRAMS][::7][:10]:
                assert_same_histogram(file.histogram(name), theirs[name])
                compared += 1
            for kind, versions in theirs.file.streamers.items():
                for version, streamer in versions.items():
                    ours = file._layouts._streamers[plain(kind)][version].elements()
                    assert [(e.name, e.length) for e in ours] == [(e.name, e.array_length) for e in streamer.elements]
    assert compared > 30


@pytest.mark.parametrize("compression", [uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1)])
def test_a_damaged_file_gives_the_same_contents_or_an_error(tmp_path, compression):
    path, rng, errors = written(tmp_path / "shapes.root", compression), random.Random(1), 0
    with RootFiles() as files:
        whole, sound, key = path.read_bytes(), files.file(path).histogram("two"), files.file(path)._by_path["two"]
    for trial in range(150):
        data = bytearray(whole[: rng.randrange(len(whole))] if trial % 3 == 0 else whole)
        place = key.position + rng.randrange(key.stored_size) if trial % 3 == 1 else rng.randrange(2000)
        data[place : place + 1] = rng.randbytes(1)
        path.write_bytes(data)
        try:
            with RootFiles() as files:
                assert np.array_equal(files.file(path).histogram("two").contents, sound.contents)
        except fg.InputError:
            errors += 1
    assert errors > 30
