"""Diagrams of systems, graphs and models, and the log for TensorBoard."""

import contextlib
import itertools
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app
from fitgraph.display.diagrams.boxes import Arrow, Diagram
from fitgraph.display.diagrams.layout import layout_of

AWKWARD = "<b>&amp;\"'\\N"


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def texts(picture):
    return [each.text for each in elements(picture.svg, "text")]


def places(picture, words):
    return [(float(e.get("x")), float(e.get("y"))) for e in elements(picture.svg, "text") if e.text == words]


def step(name="x", scope="update"):
    x = fg.Variable(1.0, name=name)
    with fg.scope(scope), fg.scope("inner"):
        return x.assign(np.sin(x) * 2.5 + np.sin(x + 1))


def workspace(name="signal", channels=1):
    h = fg.histfactory
    samples = [h.Sample(name, [5.0], [h.NormFactor("mu")]), h.Sample("top", [9.0], [h.StatError("stat", [1.0])])]
    return fg.Workspace([h.Channel(f"SR{n}", [12], samples) for n in range(channels)], poi="mu")


def test_an_xdsm_has_inputs_above_feedback_below_and_outputs_at_the_side():
    first = fg.outputs("u")(lambda p, v: p + v / 2)
    second = fg.outputs("v")(lambda u: u / 2)

    def total(u):
        return u

    picture = fg.draw(fg.System({"one": fg.outputs("u", "w")(first), "v": second, "total": total}))
    [one], [p], [w] = places(picture, "one"), places(picture, "p"), places(picture, "w")
    assert p[1] < one[1] and w[0] > places(picture, "total")[-1][0]
    assert any(x == p[0] and y > one[1] for x, y in places(picture, "v"))
    assert any(x > p[0] and y == one[1] for x, y in places(picture, "u"))
    assert "↺ u" in texts(fg.draw(fg.System({"u": lambda u: u / 2})))


def test_a_graph_shows_operations_numbers_and_scopes():
    picture = fg.draw({"step": step()})
    assert {"x", "sin", "assign", "update", "inner"} <= set(texts(picture)) and "2.5" in picture.svg
    assert places(picture, "x")[0] < min(places(picture, "sin")) < places(picture, "assign")[0]
    assert picture.dot.count("subgraph") == 2 and picture.dot.count("{") == picture.dot.count("}")
    assert picture._repr_svg_() == picture.svg


def test_a_model_shows_a_shared_parameter_once():
    x, mean = fg.Observable("M", 0, 9), fg.Parameter("mu", 4, 0, 9)
    parts = [fg.pdf.Gaussian(x, mean, 1.5, name="core"), fg.pdf.Gaussian(x, mean + 1, 2.0)]
    nll = fg.NLL(fg.pdf.Sum(parts, fractions=[0.5]), [3.0, 4.0], constraints=[fg.GaussianConstraint(mean, 4, 0.5)])
    found = texts(fg.draw(nll + workspace().rename(modifiers={"mu": "k"}).nll()))
    assert found.count("mu") == found.count("M") == 1
    assert {"core: Gaussian", "sigma = 1.5", "expression", "4 ± 0.5", "2 events", "SR0"} <= set(found)


def test_a_workspace_shows_its_samples_while_they_fit():
    assert {"SR0", "signal", "top", "staterror", "mu"} <= set(texts(fg.draw(workspace())))
    found = texts(fg.draw(workspace(channels=120)))
    assert "SR119" in found and "top" not in found
    with pytest.raises(fg.InputError, match="400 channels"):
        fg.draw(workspace(channels=400))


@pytest.mark.parametrize(
    "make",
    [
        step,
        lambda name: step(scope=name),
        workspace,
        lambda name: fg.System({name: lambda a: a}),
        lambda name: fg.pdf.Gaussian(fg.Observable("x", 0, 1), fg.Parameter(name, 0.5), 1),
    ],
)
def test_names_stay_text(make):
    picture = fg.draw(make(AWKWARD))
    assert AWKWARD in texts(picture)
    assert r"<b>&amp;amp;\"'\\N" in picture.dot
    assert r"a\x00\n" in texts(fg.draw(make("a\0\n")))


@pytest.mark.parametrize("seed", range(10))
def test_boxes_do_not_overlap_and_frames_hold_only_their_own(seed):
    random, diagram = np.random.default_rng(seed), Diagram()
    scopes = [(), ("a",), ("a", "b"), ("a", "c"), ("d",)]
    for _ in range(30):
        diagram.add("operation", *["line"] * random.integers(1, 4), scope=scopes[random.integers(5)])
    diagram.arrows += [Arrow(a, b) for a, b in random.integers(30, size=(45, 2)).tolist() if a != b]
    layout = layout_of(diagram)
    for a, b in itertools.combinations(layout.boxes, 2):
        assert a.columns != b.columns or abs(a.y - b.y) > (a.height + b.height) / 2
    for (scope, (top, bottom)), box in itertools.product(layout.frames.items(), layout.boxes):
        assert (box.columns[0] in top.columns and top.y < box.y < bottom.y) == (box.scope[: len(scope)] == scope)


def chain(scopes):
    node = fg.placeholder(name="start")
    for scope in scopes:
        with fg.scope(scope) if scope else contextlib.nullcontext():
            for _ in range(1000):
                node = np.sin(node)
    return node


def test_large_subjects_collapse_or_are_refused():
    assert texts(fg.draw(chain("aba"))) == ["start", "a", "2,000 nodes", "b", "1,000 nodes"]
    with pytest.raises(fg.InputError, match=r"2,001 nodes.*fg\.scope"):
        fg.draw(chain(["", ""]))
    with pytest.raises(fg.InputError, match="201 models"):
        fg.draw(fg.System({f"m{n}": lambda a: a for n in range(201)}))


def test_the_suffix_picks_the_format(tmp_path):
    for name, field in ("a.svg", "svg"), ("a.DOT", "dot"), ("a.gv", "dot"):
        assert getattr(fg.draw(step("μ"), tmp_path / name), field) == (tmp_path / name).read_text(encoding="utf-8")
    for subject, path, message in (step(), tmp_path / "a.png", "suffix"), (3, None, "takes a"), ([], None, "no nodes"):
        with pytest.raises(fg.InputError, match=message):
            fg.draw(subject, path)


def test_the_command_draws_workspaces_and_graphs(tmp_path):
    def run(*words):
        return CliRunner().invoke(app, ["draw", *map(str, words)])

    fg.save(workspace(), tmp_path / "w.json")
    fg.save(fg.Graph.of(np.cos(fg.placeholder(name="angle"))), tmp_path / "g.json")
    assert run(tmp_path / "w.json", "--output-file", tmp_path / "w.svg").exit_code == 0
    assert ">SR0<" in (tmp_path / "w.svg").read_text(encoding="utf-8")
    assert ">angle<" in run(tmp_path / "g.json").stdout
    assert run(tmp_path / "g.json", "-p", tmp_path / "w.json").exit_code == 2


def test_tensorboard_reads_the_log(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    file = fg.write_tensorboard([step("a:1"), fg.placeholder((None, 3), name="update")], tmp_path / "new" / "logs")
    nodes = {node.name: node for node in EventAccumulator(str(file.parent)).Reload().Graph().node}
    assert {"a_1", "update_1", "update/inner/sin", "update/inner/sin_1"} <= nodes.keys()
    assert all(name in nodes for node in nodes.values() for name in node.input)
    assert [dim.size for dim in nodes["update_1"].attr["_output_shapes"].list.shape[0].dim] == [-1, 3]


def test_a_missing_tensorboard_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(fg.InputError, match=r"fitgraph\[tensorboard\]"):
        fg.write_tensorboard(step(), tmp_path)


def test_an_xdsm_shows_the_solver_and_the_optimiser():
    system = fg.System({"u": lambda p, u: p + u / 2, "cost": lambda u, q: (u - q) ** 2}, solver="gauss-seidel")
    picture = fg.draw(system.optimize("cost", "p", {"p": 0.0, "q": 3.0}))
    [optimiser], [solver] = places(picture, "optimiser"), places(picture, "solver: gauss-seidel")
    assert optimiser < solver and any(y == optimiser[1] for _, y in places(picture, "p"))
    assert any(x < solver[0] and y > solver[1] for x, y in places(picture, "cost"))


def test_a_graph_shows_the_names_of_outputs_and_the_order_of_operands():
    a, b = fg.placeholder(name="a"), fg.placeholder(name="b")
    picture = fg.draw({"ratio": b / a})
    assert "→ ratio" in texts(picture)
    numbers = {line.split('"')[1]: line.split()[0] for line in picture.dot.splitlines() if "fillcolor" in line}
    assert any(line.split()[0] == numbers["b"] and '[label="operand 1"]' in line for line in picture.dot.splitlines())
    assert "operand 1" not in texts(fg.draw([a + b, a * b]))
