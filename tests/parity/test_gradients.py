"""`check --gradients`."""

import pytest
import tensorflow as tf

import converter
from converter import ops
from converter.testing import assert_parity
from tests.parity import models
from tests.parity.models import graph_def, onnx_model, plant


def half_the_gradient(result, *_):
    return (result + ops.stop_gradient(result)) / 2


@pytest.fixture(scope="module", params=["onnx", "graph_def", "saved_model"])
def network(request, tmp_path_factory):
    def blocks(x):
        return models.tensorflow_blocks(x, 1)

    if request.param == "onnx":
        return "onnx", models.onnx_network(1)
    if request.param == "graph_def":
        return "tensorflow", graph_def(blocks, x=[None, 8, 8, 4])
    folder = tmp_path_factory.mktemp("saved")
    matrix = tf.Variable(models.weights(4, 4), name="matrix")
    return "tensorflow", models.saved_model(
        folder, lambda x: blocks(x @ matrix), [matrix], x=[None, 8, 8, 4]
    )


def test_right_values_with_a_wrong_gradient_are_a_mismatch(network, monkeypatch):
    format, model = network
    report = assert_parity(model, gradients=True)
    names = [output.name for output in report.outputs]
    assert names == ["y", "gradient of 'x'", "gradient of the weights"]
    assert not report.warnings
    plant(
        monkeypatch,
        format,
        "AddV2" if format == "tensorflow" else "Add",
        half_the_gradient,
    )
    value, *gradients = converter.check(model, gradients=True).outputs
    assert value.ok and not any(gradient.ok for gradient in gradients)


def test_a_model_with_integer_inputs_is_checked_by_its_weights():
    model = onnx_model("""g (int64[5] i) => (float[5, 2] y)
        <float[3, 2] table = {1, 2, 3, 4, 5, 6}> { h = Gather(table, i) y = Sin(h) }""")
    assert (
        assert_parity(model, gradients=True).outputs[1].name
        == "gradient of the weights"
    )


@pytest.mark.parametrize("version_2", [False, True])
def test_finite_differences_stand_in_only_for_an_old_loop(version_2):
    def loop(x):
        return tf.while_loop(
            lambda i, _: i < 3, lambda i, h: (i + 1, tf.sin(h)), (0, x)
        )[1]

    report = assert_parity(
        graph_def(loop, version_2, x=[3]), outputs=["y"], gradients=True
    )
    assert ("finite differences" in str(report.warnings)) != version_2


def test_a_model_with_nothing_to_differentiate_is_refused():
    model = onnx_model("g (int64[5] i) => (int64[5] y) { y = Neg(i) }")
    with pytest.raises(converter.ConverterError, match="needs a float"):
        converter.check(model, gradients=True)
