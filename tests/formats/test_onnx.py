"""Networks against onnxruntime, and fits with them."""

import pickle

import numpy as np
import onnx
import pytest
from derivative_checks import check_derivatives
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper

import fitgraph as fg
from fitgraph.codegen.runtime.blocks import Blocks
from fitgraph.formats.onnx.operators import OPERATORS
from fitgraph.graph.additivity import is_additive
from fitgraph.graph.node import toposort

MACHINE_LEARNING = ("Scaler", "Normalizer", "LinearClassifier", "LinearRegressor", "ArrayFeatureExtractor", "ZipMap")
RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(7, 6)).astype(np.float32)


def normal(*shape):
    return RANDOM.normal(0, 0.5, shape).astype(np.float32)


def model_of(steps, inputs=None, opset=22):
    """Each step is (operator, inputs, attributes). An array is a weight, and a number is that step's output."""
    nodes, weights = [], []
    for number, (operator, given, *attributes) in enumerate(steps):
        names = []
        for each in given:
            if not isinstance(each, str | int):
                weights.append(numpy_helper.from_array(np.asarray(each), f"w{len(weights)}"))
            names.append(each if isinstance(each, str) else f"v{each}" if isinstance(each, int) else weights[-1].name)
        outputs = [f"v{number}", *["rest"] * (operator in ("Split", "LinearClassifier"))]
        domain = "ai.onnx.ml" * (operator in MACHINE_LEARNING)
        nodes.append(helper.make_node(operator, names, outputs, domain=domain, **dict(*attributes)))
    declared = [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", k]) for n, k in (inputs or {"x": 6}).items()]
    output = helper.make_tensor_value_info(f"v{len(steps) - 1}", TensorProto.FLOAT, None)
    sets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "network", declared, [output], weights)
    return helper.make_model(graph, opset_imports=sets, ir_version=10)


UNARY = "Identity Neg Abs Exp Sin Cos Erf Tanh Sigmoid Relu Softplus Softsign Mish HardSwish Selu Gelu Dropout Softmax"
ONE, SIZE = np.float32(1), np.array([1])
REDUCTIONS = ("Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
CASES = {
    "activations": [*((name, ["x"]) for name in UNARY.split()), ("Sum", list(range(len(UNARY.split()))))],
    "with attributes": [
        *((name, ["x"], {"alpha": 0.3}) for name in ("LeakyRelu", "Elu", "Celu", "HardSigmoid")),
        ("Gelu", ["x"], {"approximate": "tanh"}),
        ("LogSoftmax", ["x"], {"axis": 1}),
        ("PRelu", ["x", normal(6)]),
        ("Clip", ["x", "", ONE]),
        ("Concat", list(range(8)), {"axis": -1}),
    ],
    "arithmetic": [
        ("Pow", ["x", 2 * ONE]),
        ("Add", [0, ONE]),
        ("Sqrt", [1]),
        ("Log", [1]),
        ("Reciprocal", [2]),
        ("Div", [3, 2]),
        ("Less", ["x", ONE]),
        ("Greater", ["x", ONE / 2]),
        ("Where", [6, 4, 5]),
        ("Where", [7, 8, 2]),
        ("Max", [9, "x"]),
        ("Min", [10, 3]),
        ("Sub", [11, 0]),
        ("Mul", [12, normal(6)]),
    ],
    "layers": [
        ("Scaler", ["x"], {"offset": normal(6), "scale": normal(6)}),
        ("Gemm", [0, normal(37, 6), normal(37)], {"transB": 1, "alpha": 0.7, "beta": 1.5}),
        ("BatchNormalization", [1, normal(37), normal(37), normal(37), 1 + normal(37) ** 2], {"epsilon": 0.1}),
        ("LayerNormalization", [2, normal(37), normal(37)]),
        ("MatMul", [3, normal(37, 9)]),
        ("Gemm", [4, normal(9, 2)]),
    ],
    "shapes": [
        ("Reshape", ["x", np.array([0, 2, -1])]),
        ("Transpose", [0], {"perm": [0, 2, 1]}),
        ("Flatten", [1]),
        ("Split", [2, np.array([4, 2])], {"axis": 1}),
        ("Slice", [3, SIZE, np.array([2**63 - 1]), SIZE]),
        ("Gather", ["x", np.array([5, -2, 0])], {"axis": 1}),
        ("Mul", [4, 5]),
        ("Unsqueeze", [6, SIZE]),
        ("ReduceSum", [7, np.array([-1])]),
        ("Squeeze", [8, SIZE]),
        ("ReduceMean", ["rest", SIZE]),
        ("Add", [9, 10]),
        ("Reshape", [11, np.array([-1, 1])]),
    ],
    "computed shapes": [
        ("Shape", ["x"]),
        ("Gather", [0, np.array(0)]),
        ("Unsqueeze", [1, np.array([0])]),
        ("Constant", [], {"value_ints": [2]}),
        ("Concat", [2, 3], {"axis": 0}),
        ("Equal", [4, np.array(-1)]),
        ("Where", [5, np.array([1, 1]), 4]),
        ("Cast", [6], {"to": TensorProto.INT64}),
        ("Expand", [normal(2), 7]),
        ("ConstantOfShape", [4], {"value": numpy_helper.from_array(normal(1))}),
        ("Concat", ["x", 8, 9], {"axis": 1}),
    ],
    "other functions": [
        ("Tanh", ["x"]),
        ("Cosh", ["x"]),
        ("Acosh", [1]),
        *((name, [0]) for name in ("Tan", "Sinh", "Asin", "Acos", "Atan", "Asinh", "Atanh")),
        *((name, ["x"]) for name in ("Floor", "Ceil", "Round", "Sign", "ThresholdedRelu")),
        ("Mean", [0, 1, "x"]),
        ("Concat", list(range(16)), {"axis": 1}),
    ],
    "logic": [
        ("Floor", ["x"]),
        ("LessOrEqual", [0, 0 * ONE]),
        ("GreaterOrEqual", [0, -ONE]),
        *((name, [1, 2]) for name in ("And", "Or", "Xor")),
        ("IsNaN", ["x"]),
        ("Not", [6]),
        ("Concat", list(range(1, 8)), {"axis": 1}),
        ("CastLike", [8, "x"]),
        ("Concat", [9, "x"], {"axis": 1}),
    ],
    "reductions": [
        *((f"Reduce{name}", ["x", SIZE]) for name in REDUCTIONS),
        ("ReduceLogSum", [3, SIZE]),
        *(("LpNormalization", ["x"], {"p": p}) for p in (1, 2)),
        *(("Normalizer", ["x"], {"norm": norm}) for norm in ("L1", "L2", "MAX")),
        ("Concat", list(range(13)), {"axis": 1}),
    ],
    "positions": [
        ("Floor", ["x"]),
        ("ArgMax", [0], {"axis": 1}),
        ("ArgMin", [0], {"axis": -1, "select_last_index": 1}),
        ("ArrayFeatureExtractor", [normal(6), 1]),
        ("Reshape", [3, np.array([-1, 1])]),
        ("Gather", [normal(6), 2]),
        ("ArrayFeatureExtractor", ["x", np.array([4, 1])]),
        ("Concat", [4, 5, 6], {"axis": 1}),
    ],
    **{
        f"linear, {transform}": [
            (
                "LinearClassifier",
                ["x"],
                {"coefficients": normal(18), "intercepts": normal(3), "classlabels_ints": [7, -1, 2]}
                | {"post_transform": transform},
            ),
            ("Cast", [0], {"to": TensorProto.FLOAT}),
            ("Unsqueeze", [1, SIZE]),
            ("LinearRegressor", ["x"], {"coefficients": normal(12), "intercepts": normal(2), "targets": 2}),
            ("Concat", [2, "rest", 3], {"axis": 1}),
        ]
        for transform in ("NONE", "LOGISTIC", "SOFTMAX")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_values_match_onnxruntime(name):
    onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no wheel for the newest Python")
    model = model_of(CASES[name])
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    network = pickle.loads(pickle.dumps(fg.from_onnx(model)))
    assert_allclose(network(X), expected, rtol=1e-5, atol=2e-6 * abs(expected).max())


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_differences(name):
    network = pickle.loads(pickle.dumps(fg.from_onnx(model_of(CASES[name]))))
    x, direction = X.astype(float), np.random.default_rng(2).normal(size=X.shape)
    slope = (np.sum(np.sin(network(x + 1e-6 * direction))) - np.sum(np.sin(network(x - 1e-6 * direction)))) / 2e-6
    assert np.sum(fg.grad(lambda x: np.sum(np.sin(network(x))))(x) * direction) == pytest.approx(slope, rel=1e-6)


def test_every_operator_is_tested():
    # onnxruntime has Swish only in its latest operator sets.
    assert OPERATORS.keys() - {step[0] for steps in CASES.values() for step in steps} == {"Swish", "ZipMap"}
    assert_allclose(fg.from_onnx(model_of([("Swish", ["x"])]))(X), X / (1 + np.exp(-X.astype(float))))


def classifier(activation="Tanh"):
    steps = [("Concat", ["x", "theta"], {"axis": 1}), ("Gemm", [0, normal(8, 24), normal(24)]), (activation, [1])]
    steps += [("Gemm", [2, normal(24, 17), normal(17)]), ("Tanh", [3]), ("Gemm", [4, normal(17, 1)])]
    return fg.from_onnx(model_of(steps, {"x": 6, "theta": 2}))


@pytest.mark.parametrize(("events", "activation"), [(50, "Elu"), (20_003, "Tanh")])
def test_loss_of_a_parameterised_network(events, activation):
    network, x = classifier(activation), np.random.default_rng(3).normal(size=(events, 6))
    a, b = fg.Parameter("a", 0.3), fg.Parameter("b", 1.2)
    nll = fg.RatioNLL(lambda x, a, b: network(x, theta=[a, a * b]), x, [a, b], expected=100 * b)
    assert nll() == pytest.approx(120 - events * np.log(120) - network(x, [0.3, 0.36]).sum(), rel=1e-12)
    check_derivatives(nll)
    assert isinstance(nll._at_start._hessian, Blocks) == (events > 50)


def test_a_network_of_the_data_alone_is_not_in_the_kernel():
    network, mu = classifier(), fg.Parameter("mu", 0.5, 0, 1)
    nll = fg.RatioNLL(lambda x, mu: np.log(1 - mu + mu * np.exp(network(x, [0.0, 1.0]))), X, [mu])
    check_derivatives(nll)
    assert {"dense", "tanh", "exp"} <= {node.op.name for node in toposort([nll._node])}
    kernel = nll._at_start._programs.hessian.graph
    assert {"dense", "tanh", "exp"}.isdisjoint(node.op.name for node in toposort(kernel.outputs))


def test_a_reference_sample_gives_tests_and_toys():
    generator, mu = np.random.default_rng(4), fg.Parameter("mu", 0.0, -1, 1)
    data = generator.normal(0.1, 1, 400)
    nll = fg.RatioNLL(lambda x, mu: mu * x, data, [mu], reference=generator.normal(size=100_000))
    exact = fg.NLL(fg.pdf.Gaussian(fg.Observable("x", -10, 10), mu, 1), data)
    assert fg.upper_limit(nll, "mu").observed == pytest.approx(fg.upper_limit(exact, "mu").observed, abs=0.01)
    assert_allclose(fg.toys(nll, 5, seed=1).errors["mu"], 0.05, rtol=0.03)
    with pytest.raises(fg.InputError, match="need reference="):
        fg.hypotest(fg.RatioNLL(lambda x, mu: mu * x, data, [mu]), "mu")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of([("Relu", ["x"]), ("Conv", [0, normal(1, 1, 3)])]), r"node 1 \(Conv\) is not supported"),
        (model_of([("Relu", ["x"], {"leak": 1})]), "attribute 'leak'"),
        (model_of([("Add", ["x", 1]), ("Relu", [0])]), "reads 'v1', which nothing before it computes"),
        (model_of([("Relu", ["x"])], opset=9), "operator set is 9"),
        (model_of([("Mul", ["x", np.float32("nan")])]), "hold NaN"),
        (model_of([("MatMul", ["x", normal(5, 9)])]), r"Cannot apply node 0 \(MatMul\)"),
        (model_of([("Relu", ["x"])], {"x": 4}), r"must have the shape \(events, 4\)"),
        (b"\xff not a network", "not an ONNX file"),
        ("absent.onnx", "Cannot read 'absent.onnx'"),
    ],
    ids=range(9),
)
def test_refusals(model, message):
    with pytest.raises(fg.InputError, match=message):
        fg.from_onnx(model)(X)


def test_weights_in_a_file_of_their_own(tmp_path):
    model = model_of(CASES["layers"])
    expected = fg.from_onnx(model)(X)
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, size_threshold=0)
    assert_allclose(fg.from_onnx(tmp_path / "net.onnx")(X), expected)


def test_eager_mode_gives_numbers():
    network = classifier()
    with fg.mode(graph=False):
        found = network(X, [0.0, 1.0])
    assert isinstance(found, np.ndarray)
    assert_allclose(found, network(X, [0.0, 1.0]), rtol=1e-12)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_file_for_one_batch_size_takes_any_number_of_events(batch):
    def exported(steps):
        model = model_of(steps)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
        return fg.from_onnx(model)

    network = exported([("Reshape", ["x", np.array([batch, -1])]), ("Softmax", [0])])
    assert_allclose(network(X), fg.from_onnx(model_of([("Softmax", ["x"])]))(X), rtol=1e-12)
    with pytest.raises(fg.InputError, match="dynamic first axis"):
        exported([("Flatten", ["x"], {"axis": 0}), ("Softmax", [0])])(X[:5])


def test_a_loop_for_each_event_that_reads_them_all_is_not_additive():
    def is_additive_with(pull):
        def log_ratio(x, a):
            return fg.while_loop(
                lambda s: s[1] < abs(s[0]), lambda s: (s[0] / 2 + a * pull(x, s[0]), s[1] + 1), (x, 0.0)
            )[0]

        nll = fg.RatioNLL(log_ratio, X[:, 0], [fg.Parameter("a", 0.01)])
        return is_additive(nll._node, nll._tables["x"].shape[0])

    assert is_additive_with(lambda x, y: np.sin(y))
    assert not is_additive_with(lambda x, y: np.sum(np.exp(-((x - y) ** 2))))


def test_reductions_at_their_extremes():
    far = fg.from_onnx(model_of([("ReduceLogSumExp", ["x", SIZE], {"keepdims": 0})]))
    assert_allclose(far(np.full((2, 6), [[900], [-900]])), np.log(6) + np.array([900, -900]))
    squares = fg.from_onnx(model_of([("ReduceSumSquare", ["x"], {"noop_with_empty_axes": 1})]))
    assert_allclose(squares(X), X.astype(float) ** 2)


@pytest.mark.parametrize(("classes", "labels"), [(np.array([-1, 1]), [-1, 1]), (np.array(["qcd", "top"]), [0, 1])])
def test_a_classifier_gives_labels_and_probabilities(classes, labels):
    """In the form that scikit-learn's exporter gives it."""
    weights = normal(6, 1)
    steps = [("MatMul", ["x", weights]), ("Sigmoid", [0]), ("Sub", [ONE, 1]), ("Concat", [2, 1], {"axis": 1})]
    steps += [("ZipMap", [3], {"classlabels_int64s": labels}), ("ArgMax", [3], {"axis": 1})]
    model = model_of([*steps, ("ArrayFeatureExtractor", [classes, 5]), ("Reshape", [6, np.array([-1])])])
    model.graph.output.add().name = "v4"
    network, logits = fg.from_onnx(model), (X.astype(float) @ weights)[:, 0]
    found, probabilities = network(X)
    assert found.tolist() == np.where(logits > 0, labels[1], labels[0]).tolist()
    assert_allclose(np.log(probabilities[:, 1] / probabilities[:, 0]), logits)
    mu = fg.Parameter("mu", 0.5)
    nll = fg.RatioNLL(lambda x, mu: mu * network(x)[1][:, 1], X, [mu])
    assert nll() == pytest.approx(-0.5 * probabilities[:, 1].sum())


def test_a_linear_model_in_an_old_operator_set():
    steps = [("LinearRegressor", ["x"], {"coefficients": [1.0] * 6}), ("Cast", [0], {"to": TensorProto.FLOAT})]
    assert_allclose(fg.from_onnx(model_of(steps, opset=9))(X), X.astype(float).sum(1, keepdims=True))
