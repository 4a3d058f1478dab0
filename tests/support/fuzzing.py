"""Seeded mutations of valid inputs. Each target makes one case from a seed, and reads and uses it.

`PYTHONPATH=tests python tests/support/fuzzing.py TARGET SECONDS [FIRST_SEED]` runs one for longer, and lists
each kind of fault.
"""

import atexit
import copy
import faulthandler
import functools
import json
import math
import random
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from card_files import COUNTING, HISTOGRAMS, TEMPLATES, write_card, write_histograms
from formats.hs3.test_reading import GAUSSIAN, TYPES, file_with
from graph.test_graph_format import FREE, NODES, X, as_text_and_back, halved
from hs3_models import simultaneous, templates
from workspace_specs import random_spec

import fitgraph as fg
from fitgraph import Graph
from fitgraph.formats.conversion import document_in
from fitgraph.formats.faults import reading
from fitgraph.formats.roofit.reading import document_in as roofit_document
from fitgraph.formats.root_files import RootFile
from fitgraph.formats.root_io.records import Record
from fitgraph.model.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS

# Of the models that are accepted. Compiling takes far longer than reading.
COMPILED_SHARE = 0.1
ROOT_FILE = Path(__file__).parents[1] / "formats" / "roofit" / "contents.root"
INTEGERS = [0, 1, -1, 2, -2, 3, -3, 7, 33, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.5, 1e-320, 1e-170, 1e170, 1e308, -1e308, math.inf, -math.inf, math.nan]
ODD = [*INTEGERS, *FLOATS, 10**400, None, True, False, "", "\0", "\ud800", "nan", "a[0]", [], [[]], [None], {}]


def places_in(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places_in(tree[key])


def mutated_json(valid, rng):
    document = copy.deepcopy(valid)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places = list(places_in(document))
        parent, key = rng.choice(places)
        match rng.randrange(8):
            case 0:
                del parent[key]
            case 1 if isinstance(parent, list):
                parent.insert(key, copy.deepcopy(parent[key]))
            case 2 | 3:
                parent[key] = copy.deepcopy(rng.choice([other[at] for other, at in places if at == key]))
            case 4 | 5 | 6 if isinstance(parent[key], int | float):
                parent[key] = rng.choice(INTEGERS if isinstance(parent[key], int) else FLOATS)
            case _:
                parent[key] = copy.deepcopy(rng.choice(ODD))
    return document


def random_formula(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return [rng.choice(["x", "x", "a", "@0", "x[1]", "0", "1", "2", ".5", "1e999", "1e-320", "1e30", *CONSTANTS])]
    if rng.random() < 0.5:
        name = rng.choice(list(FUNCTIONS))
        count = rng.randint(FUNCTIONS[name].fewest, FUNCTIONS[name].most)
        arguments = [word for _ in range(count) for word in (",", *random_formula(rng, depth - 1))]
        return [f"TMath::{name}", "(", *arguments[1:], ")"]
    sign, (a, b, c) = rng.choice(list(OPERATORS)), (random_formula(rng, depth - 1) for _ in range(3))
    inner = [*a, "?", *b, ":", *c] if sign == "?:" else [sign[-1], *a] if "unary" in sign else [*a, sign, *b]
    return ["(", *inner, ")"]


def formula(rng):
    words = [*random_formula(rng, 3), "+", "a", "*", "x"]
    odd = [*"()?:,^-!@[].e\0٣²\ud800", "", "**", "::", "@9", "y", "9" * 5000, "(" * 200, "-" * 2000, "x^" * 300]
    for _ in range(rng.choice([0, 1, 2])):
        place = rng.randrange(len(words))
        words[place : place + rng.randrange(2)] = [rng.choice(words + odd)]
    density = fg.pdf.Formula(fg.Observable("x", 0, 2), " ".join(words), a=fg.Parameter("a", 0.5))
    density.pdf(np.array([0.5, 1.5]))
    if rng.random() < COMPILED_SHARE:
        fg.NLL(density, np.array([0.5, 1.5])).hessian()


def use(loaded, rng):
    repr(loaded)
    nll = loaded.nll()
    if rng.random() < COMPILED_SHARE:
        nll()


def workspace(rng):
    use(fg.load(mutated_json(random_spec(rng.randrange(20)), rng)), rng)


def patch(rng):
    valid = [
        {"op": "add", "path": "/channels/0/samples/0/modifiers/-", "value": {"name": "k", "type": "normfactor"}},
        {"op": "copy", "from": "/channels/0/samples/0/data", "path": "/observations/0/data"},
        {"op": "move", "from": "/channels/0/samples/0", "path": "/channels/0/samples/-"},
        {"op": "test", "path": "/version", "value": "1.0.0"},
        {"op": "replace", "path": "/channels/0/samples/0/name", "value": "renamed"},
        {"op": "remove", "path": "/version"},
    ]
    operations = mutated_json(valid, rng) if rng.random() < 0.5 else valid
    if operations is valid:
        chosen = rng.choice(operations)
        key = rng.choice([key for key in ("from", "path") if key in chosen])
        chosen[key] = mutated_text(chosen[key], ["-", "-1", "00", "9" * 5000, "~", "~1", "", "name", "٣"], rng, "/")
    use(fg.load(random_spec(0), patches=[operations]), rng)


def mutated_text(text, odd, rng, separator=" "):
    rows = [line.split(separator) for line in text.splitlines()]
    words = [word for row in rows for word in row] + odd * 3
    for _ in range(rng.randint(1, 2)):
        row = rng.choice(rows)
        place = rng.randrange(len(row) + 1)
        match rng.randrange(6):
            case 0:
                rows.insert(rng.randrange(len(rows)), list(row))
            case 1:
                del row[place:]
            case 2:
                row.insert(place, rng.choice(words))
            case _:
                row[place : place + 1] = [rng.choice(words)]
    return "\n".join(map(separator.join, rows))


@functools.cache
def folder():
    made = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, made)
    write_histograms(made / "shapes.root", HISTOGRAMS)
    return made


CARD_LINES = """\
f rateParam a sig @0*@1 p,e
p param 1 -0.1/+0.2 [0,2]
e extArg 2
nuisance edit add * a n lnN 1.1 addq
nuisance edit split sig a|b n n1 n2 1.2 0.9/1.1
nuisance edit merge * * n1 n2
nuisance edit changepdf n.* lnN
nuisance edit rename n1 m
nuisance edit drop s.* a m
nuisance edit freeze m
"""
ODD_WORDS = "* ? [ ( / 1/ [1,1] [inf,inf] [const] $ $MASS r FAKE lnU gmN shape? shapeN [b-a]"
ODD_NUMBERS = ["0", "-1", "1e999", "1e-320", "1e29", "1e-29", "nan", "9" * 5000, "\0", "٣", ""]


def datacard(rng):
    text = rng.choice([COUNTING, COUNTING, TEMPLATES + "* autoMCStats 90 1\n"]) + CARD_LINES
    odd = ODD_WORDS.split()
    use(fg.load(write_card(folder(), mutated_text(text, odd + ODD_NUMBERS, rng))), rng)


XML = {
    "top.xml": """<Combination><Input>channel.xml</Input>
<Measurement Name="m" Lumi="2" LumiRelErr="0.1"><POI>mu</POI>
<ParamSetting Const="True" Val="0.5">alpha_xsec</ParamSetting></Measurement></Combination>""",
    "channel.xml": """<Channel Name="a" InputFile="shapes.root"><Data HistoName="a_data_obs"/>
<Sample Name="bkg" HistoName="a_bkg" NormalizeByTheory="True"><StatError Activate="True"/>
<NormFactor Name="mu" Val="1" Low="0" High="5"/>
<OverallSys Name="xsec" Low="0.9" High="1.2"/>
<HistoSys Name="jes" HistoNameLow="a_bkg_jesDown" HistoNameHigh="a_bkg_jesUp"/>
<ShapeSys Name="shape" HistoName="a_sig"/>
</Sample></Channel>""",
}


def xml(rng):
    odd, chosen = [*ODD_NUMBERS, "inf", "/", ".", "..", "&amp;", "lumi", "top.xml", "a.tar:b"], rng.choice(list(XML))
    for name, text in XML.items():
        (folder() / name).write_text(mutated_text(text, odd, rng, '"') if name == chosen else text, "utf-8")
    use(fg.load(folder() / "top.xml"), rng)


def events(rng):
    odd = [*ODD_NUMBERS, '"', '""', "#", "#N/A", ";", "\t", "\n", "\r", " ", "1,5", "−2", "+-1", "M"]
    text = mutated_text("# Run 7\nM,pt,kind\n91.2,1e3,Z\n-0.5,12,W\n1.234,7,Z\n", odd, rng, ",")
    (folder() / "events.csv").write_text(text.replace(",", rng.choice(",,;\t ")), "utf-8")
    dict(fg.read_events(folder() / "events.csv", decimal=rng.choice([None, None, ",", "."])))


@functools.cache
def hs3_files():
    x, y, a = fg.Observable("x", 1, 5), fg.Observable("y", 1, 2), fg.Parameter("a", 0.4, 0, 1)
    peak, flat = fg.pdf.Gaussian(x, 2, a), fg.pdf.Uniform(x)
    models = [
        fg.pdf.Sum([fg.pdf.Voigtian(x, 2, a, 1), flat], fractions=[a], reference={"x": (1, 3)}),
        fg.pdf.Product([fg.pdf.Chebyshev(x, [a]), fg.pdf.Exponential(y, a), 1 + x * y]),
        fg.pdf.Convolution(peak, fg.pdf.Gaussian(fg.Observable("shift", -1, 1), 0, a / 4)),
        fg.pdf.Sum([fg.pdf.Spline(x, [1, 3, 5], [1, a, 2]), fg.pdf.Histogram(x, [1, 2], [1, 2, 5])], yields=[a, 2]),
    ]
    losses = [simultaneous(), simultaneous(custom=True), *(fg.NLL(each, {"x": [2.0], "y": [1.5]}) for each in models)]
    losses.append(fg.Loss(lambda a: a * a, [a]))
    saved = [json.loads(json.dumps(document_in(each, "hs3")[0])) for each in (*losses, *[templates()] * 3)]
    others = [GAUSSIAN, {"name": "flat", "type": "uniform_dist", "x": ["x", "s"]}]
    kinds = [
        {"type": "fft_conv_pdf", "conv_var": "x", "pdf1": "peak", "pdf2": "peak"},
        {"type": "projected_dist", "input_pdf": "flat", "observables": ["s"]},
        {"type": "extend_pdf", "pdf": "peak", "norm": "n"},
        {"type": "multivariate_normal_dist", "x": ["x"], "mean": ["m"], "covariances": [[1.0]]},
    ]
    domains = [{"name": "d", "type": "product_domain", "axes": [{"name": "s", "min": 0.0, "max": 1.0}]}]
    likelihood = {"name": "both", "distributions": ["model"] * 2, "data": ["events", "bins"]}
    parts = [*(each[:2] for each in TYPES.values()), *(([each, *others], []) for each in kinds)]
    return saved + [file_with(*own, functions=more, likelihoods=[likelihood], domains=domains) for own, more in parts]


def hs3(rng):
    use(fg.load(mutated_json(rng.choice(hs3_files()), rng)), rng)


@functools.cache
def unpacked_workspace():
    with ROOT_FILE.open("rb") as stream:
        file = RootFile(ROOT_FILE, stream)
        return file._content(key := file._keys.top["w"]), key.length, file._layouts


def roofit(rng):
    """The bytes are changed once they are unpacked, or the checksum would catch nearly all."""
    valid, key_length, layouts = unpacked_workspace()
    data = bytearray(valid)
    for _ in range(rng.choice([1, 2, 5])):
        place, word = rng.randrange(len(data)), rng.choice([b"\0", b"\1", b"\xff" * 4, b"\x7f\xff", rng.randbytes(1)])
        data[place : place + len(word)] = word

    class Changed(RootFile):
        def decoded(self, key):
            with reading(self.path, "a ROOT file"):
                return Record(bytes(data), key_length, "RooWorkspace", layouts).top

    with ROOT_FILE.open("rb") as stream:
        content, _ = roofit_document(Changed(ROOT_FILE, stream), "w")
    use(fg.load(content), rng)


@functools.cache
def graphs():
    groups = [list(NODES.values())[-15:], *(list(NODES.values())[i::12] for i in range(3))]
    made = [Graph((X, FREE), tuple(group[i::4])) for group in groups for i in range(4)]
    cycle = fg.System({"u": lambda u, c: u * u + c}, guesses={"u": 0.0})
    return list(map(as_text_and_back, [*made, fg.function(halved).graph(1.0), cycle.graph(c=0.0)]))


def graph(rng):
    content = mutated_json(rng.choice(graphs()), rng)
    loaded = fg.load(content)
    # Loading bounds neither the time nor the memory of a run.
    lengths = [n for record in content["nodes"] for n in record["shape"] if isinstance(n, int)]
    if max(lengths, default=0) < 100 and '"counted": true' not in json.dumps(content):
        shapes = [[n if isinstance(n, int) else 4 for n in node.shape] for node in loaded.inputs]
        loaded(*(np.full(shape, 0.2, node.dtype) for shape, node in zip(shapes, loaded.inputs, strict=True)))


def result(rng):
    valid = json.loads((Path(__file__).parents[1] / "formats" / "version_1" / "result.json").read_text())
    saved = fg.load(mutated_json(valid, rng))
    repr(saved), saved.to_json(), saved.to_latex(), saved.correlation, saved._repr_html_()
    fg.unblind(saved, "purple walrus")


def network(rng):
    from formats.test_onnx import CASES, model_of
    from formats.test_onnx import X as EVENTS
    from onnx import helper, numpy_helper

    from fitgraph.formats.onnx.operators import OPERATORS

    model = model_of(rng.choice(list(CASES.values())))
    node, kind = rng.choice(model.graph.node), rng.randrange(9)
    match kind:
        case 0:
            node.op_type = rng.choice(list(OPERATORS))
        case 1:
            names, place = rng.choice([node.input, node.input, node.output]), rng.randrange(3)
            known = ["", "x", "v0", "v1", *(each.name for each in model.graph.initializer)]
            names[:] = [*names[:place], *rng.sample(known, rng.randrange(2)), *names[place + 1 :]]
        case 2 | 3 if attributes := [each for node in model.graph.node for each in node.attribute]:
            attribute, value = rng.choice(attributes), rng.choice([*INTEGERS, *FLOATS, "text"])
            attribute.CopyFrom(helper.make_attribute(attribute.name, rng.choice([value, value, [value] * 2])))
        case 4 | 5 if model.graph.initializer:
            tensor, value = rng.choice(model.graph.initializer), rng.choice(INTEGERS * 2 + FLOATS)
            shape = rng.choice([tuple(tensor.dims)] * 4 + [(), (0,), (2,), (1, 1), (40,)])
            tensor.CopyFrom(numpy_helper.from_array(np.full(shape, value), tensor.name))
        case 6:
            axes = model.graph.input[0].type.tensor_type.shape.dim
            axes[1].dim_value = rng.choice(INTEGERS)
            del axes[rng.randrange(4) :]
    data = bytearray(model.SerializeToString())
    for _ in range(rng.randint(1, 3) * (kind > 6)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    fg.from_onnx(bytes(data))(EVENTS)


TARGETS = {
    each.__name__: each
    for each in (formula, workspace, patch, xml, datacard, hs3, roofit, events, graph, result, network)
}


def is_accepted(name, seed):
    """False if the case is refused with a message for the user. Any other error is a fault, and is raised."""
    # A case of absurd numbers may well overflow.
    with warnings.catch_warnings(action="ignore"):
        try:
            TARGETS[name](random.Random(seed))
        except fg.FitgraphError:
            return False
    return True


def main(name, seconds, first="0"):
    faulthandler.enable()
    seed, accepted, faults, end = int(first), 0, set(), time.process_time() + float(seconds)
    while time.process_time() < end:
        print(seed, end="\r", file=sys.stderr)
        faulthandler.dump_traceback_later(20, exit=True)
        try:
            accepted += is_accepted(name, seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next((f"{f.filename}:{f.lineno}" for f in frames[::-1] if "fitgraph" in f.filename), "")
            if (type(error), place) not in faults:
                print(f"seed {seed}: {place}: {error!r:.200}", flush=True)
            faults.add((type(error), place))
        seed += 1
    print(f"{name}: {seed - int(first)} cases, {accepted} accepted, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
