import gzip
import subprocess
import sys
import tracemalloc
from collections.abc import Mapping

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from fitgraph.errors import InputError
from fitgraph.formats.events.reading import read_events
from fitgraph.model.data.columns import numeric_column

MASSES = [89.9557, 88.5, 90.0]
CLEAN = "Run,Type,px,M\n165617,G,-46.25,89.9557\n165617,T,7.5,88.5\n165618,G,0.125,90\n"
DECIMAL_COMMAS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="events.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_events(tmp_path / name, **options)

    return read


SAME_TABLE = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": DECIMAL_COMMAS,
    "tabs and decimal commas": DECIMAL_COMMAS.replace(";", "\t"),
    "spaces and decimal commas": DECIMAL_COMMAS.replace(";", " "),
    "aligned": "  " + CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(";", '","') + '"\n' for line in DECIMAL_COMMAS.splitlines()),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n   \n,,,\n"),
    "title": "Dimuons, run 2011\n\n" + CLEAN,
    "padded title": "Dimuons,,,\nEvents,3,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + DECIMAL_COMMAS,
    "group names": "id,id,muon,pair\n" + CLEAN,
    "comments": "# made by a script\n" + CLEAN.replace("165618", "#1,G,2,3\n# a remark\n165618"),
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "other names": CLEAN.replace("Run,Type,px,M", "RUN , type , PX , m "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{i},{line}\n" for i, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
    "signs and exponents": CLEAN.replace("-46.25", "−4.625E+01").replace("7.5", "+7.5"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_text_as_people_save_it(read_text, text):
    events = read_text(text)
    assert len(events) == 4
    assert events["M"].tolist() == MASSES
    assert events["px"].tolist() == [-46.25, 7.5, 0.125]
    assert events["Run"].tolist() == [165617, 165617, 165618]
    assert events["Type"].tolist() == ["G", "T", "G"]


@pytest.mark.parametrize(
    "text",
    [
        "M\n89.9557\n88.5\n90\n",
        "M\n89,9557\n88,5\n90\n",
        "M\n89,9557\n88,5\n90,0\n",
        'M\n"89,9557"\n"88,5"\n90\n',
        "Z masses of 2011\n\nM\n89.9557\n\n  \n88.5\n90\n",
        "89.9557\n88.5\n90\n",
        "# M\n89.9557\n88.5\n90\n",
        "# made by a script\n89.9557\n88.5\n90\n",
    ],
)
def test_single_column(read_text, text):
    assert numeric_column(read_text(text), "M", only=True).tolist() == MASSES


def test_whole_numbers_under_two_names_are_two_columns(read_text):
    assert read_text("a,b\n1,2\n3,4\n5,x\n")["a"].tolist() == [1, 3, 5]
    assert read_text("a,b\n1,2\n3,4\n")["b"].tolist() == [2, 4]


def test_columns_without_a_header_are_numbered(read_text):
    events = read_text("1.5 2\n3.5 4\n", "events.txt")
    assert events["0"].tolist() == [1.5, 3.5]
    with pytest.raises(InputError, match="No header"):
        numeric_column(events, "M", only=True)


def test_numbers_round_trip(read_text):
    values = np.random.default_rng(1).integers(0, 2**64, 5000, dtype=np.uint64).view(np.float64)
    values = np.append(values[np.isfinite(values)], [5e-324, -0.0])
    events = read_text("x,id\n" + "".join(f"{value!r},{2**62 + 1}\n" for value in values.tolist()))
    assert events["x"].tobytes() == values.tobytes()
    assert events["id"][0] == 2**62 + 1


@pytest.mark.parametrize("cell", ["nan", "NaN", "inf", "1e999", "n/a", "#DIV/0!", "about 88", "88.5 GeV", ""])
@pytest.mark.parametrize(("replaced", "line"), [("89.9557", 5), ("88.5", 8)])
def test_bad_cell_names_its_line_and_harms_only_its_column(read_text, cell, replaced, line):
    events = read_text("Title\n" + CLEAN.replace(replaced, cell).replace("\n", "\n\n \n"))
    assert events["px"].tolist() == [-46.25, 7.5, 0.125]
    assert "M" in events
    with pytest.raises(InputError, match=f"{cell or 'empty cell'}.* line {line}"):
        numeric_column(events, "M")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M,x\nG,1\nT,2\n", "'G'.* line 2"),
        ("M,x\n#N/A,1\n88.5,2\n", "'#N/A' at line 2"),
        ("x,M\n1.5,\n2.5,\n", "empty cell at line 2"),
        ("M\nn/a\n88.5\n", "'n/a' at line 2"),
        ('M\n89.5\n""\n88.5\n', "empty cell at line 3"),
        ("M\n89,5 GeV\n88,5 GeV\n", r"line 2 \('89,5 GeV'\)"),
        ("x,M\nmm,GeV\n1,88.5\n", r"line 2 \('mm,GeV'\).*units"),
        ("x,M\n1,89.5\n2,88.5\n3\n", r"line 4 \('3'\) has 1 cell where"),
        ("x,M\n1,89,5\n2,88,5\n", "line 1 .* does not name the 3 columns"),
        ('M,note\n89.5,"a\n88.5,b\n87.5,c\n', "line 2 .* quote"),
        ("x;M\n1;89,5\n2;88.5\n3;87,5\n", "'88.5' at line 3, but its decimal mark is ','"),
        ("x;M\n1,5;1.234\n2,5;2.345\n", "'1.234' at line 2, which is ambiguous"),
        ('x,M\n1.5,"1,234"\n2.5,987\n', "'1,234' at line 2, which is ambiguous"),
        ("89,5\n88,25\n", "commas .* ambiguous.* decimal="),
        ("M,M\n1.5,2\n", "2 columns named 'M'"),
        ("x,y\n1.5,2\n", "no column 'M'.* 'x', 'y'"),
        ("x,M\n", "no events"),
        ("\n \n", "empty"),
        ("", "empty"),
    ],
)
def test_bad_text_names_the_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        numeric_column(read_text(text), "M", only=True)


def test_decimal_settles_ambiguity(read_text):
    assert read_text("89,5\n88,25\n", decimal=",")["0"].tolist() == [89.5, 88.25]
    assert read_text("89,5\n88,25\n", decimal=".")["1"].tolist() == [5, 25]
    assert read_text("x;M\n1;1,234\n", decimal=",")["M"].tolist() == [1.234]
    assert read_text("x;M\n1;1.234\n", decimal=".")["M"].tolist() == [1.234]


def test_other_columns_settle_ambiguity(read_text):
    assert read_text("x;M\n0,5;1,234\n")["M"].tolist() == [1.234]
    assert read_text("x,M\n1,1.234\n")["M"].tolist() == [1.234]


def test_events_are_a_read_only_mapping(read_text):
    events = read_text(CLEAN)
    assert isinstance(events, Mapping)
    assert list(dict(events)) == ["Run", "Type", "px", "M"]
    assert "m" in events
    assert "y" not in events
    assert events.get("y", 7) == 7
    assert repr(events).endswith("events.csv': 3 rows; columns 'Run', 'Type', 'px', 'M'>")
    with pytest.raises(KeyError, match=r"^There is no column 'y'"):
        events["y"]
    with pytest.raises(ValueError, match="read-only"):
        events["M"][0] = 0


def test_exact_name_comes_first(read_text):
    events = read_text("pt,PT\n1.5,2.5\n")
    assert (events["pt"][0], events["PT"][0]) == (1.5, 2.5)
    with pytest.raises(InputError, match=r"ambiguous.*'pt', 'PT'"):
        events["Pt"]


def write_root(path, trees, method="mktree"):
    with uproot.recreate(path) as file:
        for name, branches in trees.items():
            getattr(file, method)(name, branches)


WRITERS = {
    "events.CSV": lambda path, data: pd.DataFrame(data).to_csv(path, index=False),
    "events.tsv.gz": lambda path, data: pd.DataFrame(data).to_csv(path, index=False, sep="\t"),
    "events.parquet": lambda path, data: pq.write_table(pa.table(data), path),
    "events.npy": lambda path, data: np.save(path, pd.DataFrame(data).to_records(index=False)),
    "events.npz": lambda path, data: np.savez(path, **data),
    "tree.root": lambda path, data: write_root(path, {"folder/events": data}),
    "rntuple.root": lambda path, data: write_root(path, {"events": data}, "mkrntuple"),
}


@pytest.fixture(params=WRITERS)
def event_file(request, tmp_path):
    path = tmp_path / request.param
    WRITERS[request.param](path, {"M": np.array(MASSES), "n": np.arange(3)})
    return path


def test_every_format(event_file):
    events = read_events(event_file)
    assert (list(events), events.rows) == (["M", "n"], 3)
    assert numeric_column(events, "m").tolist() == MASSES
    assert events["n"].tolist() == [0, 1, 2]


def test_choosing_columns(event_file):
    assert {name: array.tolist() for name, array in read_events(event_file, ["m"]).items()} == {"M": MASSES}
    with pytest.raises(InputError, match=r"no column 'mass'.*'M', 'n'"):
        read_events(event_file, "mass")


@pytest.mark.parametrize("event_file", list(WRITERS)[1:], indirect=True)
def test_truncated_file(event_file):
    event_file.write_bytes(event_file.read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        read_events(event_file, "M")


def test_unusable_paths(tmp_path):
    (tmp_path / "events.xlsx").write_text(CLEAN)
    (tmp_path / "wide.csv").write_text(CLEAN, encoding="utf-16")
    (tmp_path / "empty.csv.gz").write_bytes(gzip.compress(b""))
    causes = {"no.csv": "not exist", "": "directory", "events.xlsx": "unknown", "wide.csv": "UTF-8"}
    for name, message in {**causes, "empty.csv.gz": "is empty"}.items():
        with pytest.raises(InputError, match=message):
            read_events(tmp_path / name)


def test_plain_numpy_arrays(tmp_path):
    np.save(tmp_path / "one.npy", MASSES)
    np.savez(tmp_path / "one.npz", MASSES)
    np.save(tmp_path / "two.npy", np.column_stack([np.arange(3), MASSES]))
    assert numeric_column(read_events(tmp_path / "one.npy"), "M", only=True).tolist() == MASSES
    assert numeric_column(read_events(tmp_path / "one.npz"), "M", only=True).tolist() == MASSES
    assert read_events(tmp_path / "two.npy")["1"].tolist() == MASSES
    with pytest.raises(InputError, match="no column names"):
        numeric_column(read_events(tmp_path / "one.npy"), "M")


def test_pickles_are_refused(tmp_path):
    objects = np.array([{}, None])
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "mixed.npz", M=MASSES, notes=objects)
    assert read_events(tmp_path / "mixed.npz")["M"].tolist() == MASSES
    with pytest.raises(InputError, match="pickled"):
        read_events(tmp_path / "objects.npy")
    with pytest.raises(InputError, match=r"'notes'.*pickled"):
        read_events(tmp_path / "mixed.npz", "notes")


def test_parquet_with_nulls_and_lists(tmp_path):
    pq.write_table(pa.table({"M": [1.5, None], "jets": [[1.0], []]}), tmp_path / "events.parquet")
    events = read_events(tmp_path / "events.parquet")
    with pytest.raises(InputError, match="no value at row 1"):
        numeric_column(events, "M")
    with pytest.raises(InputError, match=r"'jets'.*one number per event"):
        events["jets"]


def test_choosing_a_tree(tmp_path):
    path = tmp_path / "two.root"
    write_root(path, {"a": {"M": np.zeros(1)}, "b": {"M": np.array(MASSES)}})
    assert read_events(f"{path}:b")["M"].tolist() == read_events(path, tree="b")["M"].tolist() == MASSES
    with pytest.raises(InputError, match=r"2 trees.*'a', 'b'"):
        read_events(path)
    with pytest.raises(InputError, match=r"no tree 'c'.*'a', 'b'"):
        read_events(path, tree="c")


@pytest.mark.parametrize("method", ["mktree", "mkrntuple"])
def test_jagged_branch_is_refused_only_when_used(tmp_path, method):
    branches = {"M": np.array(MASSES), "jets": ak.Array([[1.0], [], [2.0, 3.0]])}
    write_root(tmp_path / "events.root", {"events": branches}, method)
    events = read_events(tmp_path / "events.root")
    assert events["M"].tolist() == MASSES
    with pytest.raises(InputError, match=r"'jets'.*jagged"):
        events["jets"]


def test_root_file_rewritten_before_use(tmp_path):
    write_root(tmp_path / "events.root", {"events": {"M": np.zeros(1)}})
    events = read_events(tmp_path / "events.root")
    write_root(tmp_path / "events.root", {"events": {"M": np.arange(5000.0)}})
    with pytest.raises(InputError, match="has changed"):
        events["M"]


@pytest.mark.parametrize("name", ["Zmumu_Run2011A_masses.csv", "peakdata3_Upsilon1S.csv"])
def test_cms_tables(shared_data, name):
    events = read_events(shared_data / "events" / name)
    header, *rows = (line.split(",") for line in (shared_data / "events" / name).read_text().splitlines())
    assert list(events) == header
    for column, cells in zip(header, zip(*rows, strict=True), strict=True):
        assert events[column].tolist() == [cell if column.startswith("Type") else float(cell) for cell in cells]


def test_cms_tree(shared_data):
    path = shared_data / "events" / "uproot-Zmumu.root"
    events = read_events(path)
    with uproot.open(path) as file:
        for name in ("M", "Type"):
            assert events[name].tolist() == file["events"][name].array().tolist()


def test_file_libraries_are_imported_lazily():
    script = "import sys, fitgraph.formats.events.reading; print({'pandas', 'pyarrow', 'uproot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("data", "only"),
    [
        ({"M": MASSES, "text": ["a", "b", "c"]}, False),
        ({" m": np.array(MASSES, dtype=">f8")}, False),
        (pd.DataFrame({"M": MASSES, "column_names": 1}), False),
        (pd.DataFrame({"M": MASSES}, dtype="Float64"), False),
        (pd.DataFrame({"M": MASSES}, dtype=object), False),
        (pd.Series(MASSES, name="M"), False),
        (pa.table({"M": MASSES}), False),
        (np.rec.fromarrays([MASSES, [1, 2, 3]], names="M,n"), False),
        (pd.DataFrame(MASSES), True),
        (pd.Series(MASSES, index=[5, 6, 7]), True),
        (pa.array(MASSES), True),
        (MASSES, True),
        (np.array(MASSES)[:, None], True),
        (np.ma.array(MASSES), True),
    ],
)
def test_column_from_any_data(data, only):
    column = numeric_column(data, "M", only=only)
    assert (type(column), column.dtype, column.flags.c_contiguous) == (np.ndarray, np.float64, True)
    assert column.tolist() == MASSES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": MASSES, "y": MASSES}, "no column 'M'.*'x', 'y'"),
        (pd.DataFrame([[1, 2]], columns=["M", "M"]), "2 columns named"),
        ([1.0, np.nan], "NaN.* row 1"),
        (np.append(np.zeros(100_000), -np.inf), r"\(-inf\) at row 100000"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), "masked value at row 1"),
        (pd.Series([1, None], dtype="Int64"), "row 1"),
        (pa.table({"M": [1.0, None]}), "row 1"),
        ([1.0, None], "None.* row 1"),
        (pd.DataFrame({"M": ["1.5", "abc"]}), "'abc'.* row 1"),
        ([1.5, "abc"], "'abc'.* row 1"),
        ([[1.0], [2.0, 3.0]], "not a flat array"),
        (np.zeros((3, 2)), r"shape \(3, 2\)"),
        ([1j], "complex"),
        (None, "not an array"),
        ("events.csv", r"fg\.read_events\('events.csv'\)"),
    ],
)
def test_bad_data_names_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        numeric_column(data, "M", only=True)


def test_plain_array_cannot_serve_several_observables():
    with pytest.raises(InputError, match="no column names"):
        numeric_column(MASSES, "M")


def test_float64_is_neither_copied_nor_masked_whole(tmp_path):
    mapped = np.memmap(tmp_path / "values", dtype=np.float64, mode="w+", shape=2_000_000)
    tracemalloc.start()
    column = numeric_column({"M": mapped}, "M")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.shares_memory(column, mapped)
    assert peak < len(mapped) / 4


def test_a_table_of_very_many_columns(tmp_path):
    count = 25_000
    lines = [",".join(f"{prefix}{i}" for i in range(count)) for prefix in ("c", "1.", "2.")]
    (tmp_path / "wide.csv").write_text("\n".join(lines))
    events = read_events(tmp_path / "wide.csv")
    assert len(events) == count and events["c24999"].tolist() == [1.24999, 2.24999]


@pytest.mark.parametrize("row", [0, 1, 2])
def test_lines_longer_than_a_block(read_text, row):
    notes = ["x" * 3_000_000 if each == row else "x" for each in range(3)]
    text = "M,note\n" + "".join(f"{mass},{note}\n" for mass, note in zip(MASSES, notes, strict=True))
    assert read_text(text)["M"].tolist() == MASSES


def test_a_header_longer_than_a_block(read_text):
    names = ",".join(f"{'branch' * 500}{index}" for index in range(800))
    assert read_text(f"{names},M\n" + "".join(f"{'0,' * 800}{mass}\n" for mass in MASSES))["M"].tolist() == MASSES


def test_text_that_expands_without_end(tmp_path):
    (tmp_path / "events.csv.gz").write_bytes(gzip.compress(b"7\n" * 2**20) * 60)
    with pytest.raises(InputError, match="expands over the limit"):
        read_events(tmp_path / "events.csv.gz")


def test_a_file_or_a_column_that_does_not_fit_in_memory(tmp_path, read_text, monkeypatch):
    with (tmp_path / "events.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**57,)})
    with pytest.raises(InputError, match=r"not enough memory to read '.*events\.npy'"):
        read_events(tmp_path / "events.npy")
    monkeypatch.setattr("fitgraph.formats.events.delimited.parse_column", lambda *_: np.empty(2**57))
    with pytest.raises(MemoryError, match="not enough memory to read the column 'M'"):
        read_text(CLEAN)["M"]


def test_awkward_records():
    records = ak.Array({"M": MASSES, "jets": [[1.0], [], [2.0, 3.0]], "pt": [1.0, None, 2.0]})
    assert numeric_column(records, "m").tolist() == numeric_column(records["M"], "x", only=True).tolist() == MASSES
    for name, message in ("jets", "not a flat array"), ("eta", "no column 'eta'"), ("pt", "'pt'"):
        with pytest.raises(InputError, match=message):
            numeric_column(records, name)
