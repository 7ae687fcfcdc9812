"""Planted faults, which the check must trace to their node."""

import numpy as np
import pytest
import tensorflow as tf

import converter
from converter.parity import runners
from converter.testing import assert_parity
from tests.parity import models
from tests.parity.models import graph_def, onnx_model, plant

ONNX_OPS = "Conv LeakyRelu MaxPool Transpose MatMul Tanh ReduceMean Sub Softmax Mul Add"
TENSORFLOW_OPS = (
    "Conv2D BiasAdd LeakyRelu MaxPool ReverseV2 Exp Atan2 Mean Sub Softmax Mul"
)
FAULTS = [
    lambda result, *_: result * 1.02,
    lambda result, *_: result + 0.02,
    lambda result, *_: -result,
]


@pytest.fixture(scope="module")
def networks():
    return {
        "onnx": models.onnx_network(),
        "tensorflow": graph_def(models.tensorflow_blocks, x=[None, 8, 8, 4]),
    }


@pytest.mark.parametrize("format", ["onnx", "tensorflow"])
def test_sound_mappers_pass_at_every_node(networks, format):
    report = assert_parity(networks[format], trace=True)
    assert report.fault is None and len(report.diagnosis.nodes) >= 50


@pytest.mark.parametrize(
    ("format", "op"),
    [("onnx", op) for op in ONNX_OPS.split()]
    + [("tensorflow", op) for op in TENSORFLOW_OPS.split()],
)
def test_a_faulty_mapper_is_named(networks, monkeypatch, format, op):
    plant(monkeypatch, format, op, FAULTS[(len(op) + 1) % 3])
    report = converter.check(networks[format], samples=1, rtol=1e-5, atol=1e-5)
    assert not report.ok
    assert (report.fault.name, report.fault.op) == (f"block0/{op}", op)
    assert {node.op for node in report.diagnosis.nodes if node.own > 1} == {op}


def test_a_fault_comes_with_attributes_and_input_types(networks, monkeypatch):
    plant(monkeypatch, "tensorflow", "MaxPool", lambda _, x: x)
    fault = converter.check(networks["tensorflow"], samples=1).fault
    assert fault.name == "block0/MaxPool"
    assert fault.attributes["ksize"] == "[1, 3, 3, 1]"
    assert fault.inputs == {"block0/LeakyRelu": "float32[2,8,8,4]"}


def test_assert_parity_shows_the_report(networks, monkeypatch):
    plant(monkeypatch, "onnx", "Add")
    with pytest.raises(AssertionError, match=r"(?s)differs.*fault is 'block0/Add'"):
        assert_parity(networks["onnx"])


def test_rounding_is_blamed_on_no_node(networks):
    report = converter.check(networks["onnx"], rtol=0, atol=0)
    assert not report.ok and report.fault is None
    assert "only accumulated rounding" in report.diagnosis.summary


def test_a_fault_of_the_plan_is_not_called_rounding(networks, monkeypatch):
    run = runners.Model.run
    monkeypatch.setattr(runners.Model, "run", lambda *a: {"y": run(*a)["y"] + 1})
    assert "fuses nodes" in converter.check(networks["onnx"]).diagnosis.summary


def test_a_fault_that_makes_a_later_node_fail_is_found(monkeypatch):
    model = onnx_model("""g (float[4] table, int64[n] i) => (float[n] y) {
        j = Abs(i)
        y = Gather(table, j) }""")
    plant(monkeypatch, "onnx", "Abs", lambda result, _: result + 100)
    assert converter.check(model, ranges={"i": (0, 3)}).fault.op == "Abs"


def test_a_fault_is_found_inside_the_calls_of_a_saved_model(tmp_path, monkeypatch):
    scale = tf.Variable(models.weights(4))
    inner = tf.function(
        lambda x: models.tensorflow_blocks(x * scale, 1), autograph=False
    )
    folder = models.saved_model(tmp_path, inner, [scale], x=[None, 8, 8, 4])
    plant(monkeypatch, "tensorflow", "Atan2")
    assert converter.check(folder).fault.name.endswith("PartitionedCall/block0/Atan2")


def test_a_fault_that_shows_only_through_state_is_found(tmp_path, monkeypatch):
    total = tf.Variable([0.0, 0.0])

    def step(x):
        before = tf.math.sin(total.read_value())
        total.assign_add(x)
        return before

    folder = models.saved_model(tmp_path, step, [total], x=[2])
    assert converter.check(folder).ok
    plant(monkeypatch, "tensorflow", "Sin")
    assert converter.check(folder).fault.op == "Sin"


def _loop(x):
    def body(i, h, steps):
        h = tf.math.sin(h) + x
        return i + 1, h, steps.write(i, h)

    start = (0, x, tf.TensorArray(tf.float32, 4))
    return tf.tanh(
        tf.while_loop(lambda i, *_: i < 4, body, start, name="steps")[2].stack()
    )


@pytest.mark.parametrize("version_2", [False, True])
def test_a_fault_in_a_loop_names_the_loop(monkeypatch, version_2):
    model = graph_def(_loop, version_2, x=[3])
    plant(monkeypatch, "tensorflow", "Sin")
    assert converter.check(model, outputs=["y"]).fault.name == "steps"


@pytest.mark.parametrize("version_2", [False, True])
def test_a_fault_in_a_branch_names_its_node(monkeypatch, version_2):
    def nested(x, flag):
        def inner():
            return tf.cond(tf.reduce_sum(x * x) > 0, lambda: tf.math.sin(x), lambda: x)

        return tf.cond(flag, inner, lambda: tf.math.cos(x))

    model = graph_def(nested, version_2, x=[3], flag=("bool", []))
    plant(monkeypatch, "tensorflow", "Sin")
    assert converter.check(model, outputs=["y"]).fault.op == "Sin"


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (
            """y = If(flag) <then_branch = a () => (float[3] p) { p = Sin(x) },
                else_branch = b () => (float[3] p) { p = Cos(x) }> }""",
            "Sin",
        ),
        (
            """n = Constant<value_int = 3>()
            y = Loop(n, flag, x) <body = b (int64 i, bool c, float[3] h)
                => (bool d, float[3] k) { d = Identity(c) k = Sin(h) }> }""",
            "Loop",
        ),
        (
            """y = local.f(x) }
            <domain: "local", opset_import: ["": 18]>
            f (a) => (b) { c = Cos(a) b = Sin(c) }""",
            "Sin",
        ),
    ],
)
def test_a_fault_in_an_onnx_subgraph_is_found(monkeypatch, body, op):
    model = onnx_model("g (float[3] x, bool flag) => (float[3] y) {" + body)
    plant(monkeypatch, "onnx", "Sin")
    assert converter.check(model).fault.op == op


@pytest.mark.parametrize(
    ("format", "op", "file"),
    [("onnx", "Conv", "model.onnx"), ("tensorflow", "Atan2", "model.pb")],
)
def test_the_repro_fails_until_the_mapper_is_mended(
    networks, monkeypatch, tmp_path, format, op, file
):
    plant(monkeypatch, format, op)
    converter.check(networks[format], repro=tmp_path / "bug", rtol=1e-5, atol=1e-5)
    model, feeds = tmp_path / "bug" / file, dict(np.load(tmp_path / "bug/inputs.npz"))
    report = converter.check(model, feeds=feeds)
    assert report.fault.op == op and len(report.diagnosis.nodes) == 1
    monkeypatch.undo()
    (actual,) = converter.load(model).run(feeds).values()
    (expected,) = np.load(tmp_path / "bug/expected.npz").values()
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_the_repro_does_not_overwrite_the_model(networks, tmp_path):
    model = models.saved(networks["onnx"], tmp_path / "model.onnx")
    with pytest.raises(converter.ConverterError, match="overwrite"):
        converter.check(model, repro=tmp_path)
