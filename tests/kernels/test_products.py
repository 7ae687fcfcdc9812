"""Few rows times large weights, which BLAS is given in transposed order."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import converter
from converter.kernels.products import FixedWeights

INPUTS, OUTPUTS = 512, 800


def whole_numbers(*shape):
    """Their sums are exact in float32, in any order."""
    return np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)


def loaded(tmp_path, nodes, weights):
    sizes = ["n", INPUTS, "h", "w"][: weights.ndim]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, sizes)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(
        nodes, "g", [x], [y], [numpy_helper.from_array(weights, "weights")]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    return converter.load(path)


def test_the_sizes_here_take_the_transposed_way():
    assert FixedWeights(whole_numbers(INPUTS, OUTPUTS)).prefers_columns(20)


@pytest.mark.parametrize("rows", [0, 1, 20, 300])
def test_a_layer_gives_rows_in_the_usual_order(tmp_path, rows):
    x, weights = whole_numbers(rows, INPUTS), whole_numbers(INPUTS, OUTPUTS)
    nodes = [
        helper.make_node("MatMul", ["x", "weights"], ["product"]),
        helper.make_node("Sigmoid", ["product"], ["gate"]),
        helper.make_node("Mul", ["product", "gate"], ["y"]),
    ]
    y = loaded(tmp_path, nodes, weights)(x=x / 64)["y"]
    product = x.astype(float) @ weights / 64
    np.testing.assert_allclose(y, product / (1 + np.exp(-product)), 1e-5, 1e-6)
    assert y.flags.c_contiguous


@pytest.mark.parametrize("batch", [0, 1, 3, 20])
def test_a_wide_convolution_of_a_small_image(tmp_path, batch):
    x, filters = (
        whole_numbers(batch, INPUTS, 4, 5),
        whole_numbers(OUTPUTS, INPUTS, 1, 1),
    )
    nodes = [
        helper.make_node("Conv", ["x", "weights"], ["product"]),
        helper.make_node("Relu", ["product"], ["y"]),
    ]
    product = np.einsum("nihw,oi->nohw", x, filters[..., 0, 0])
    y = loaded(tmp_path, nodes, filters)(x=x)["y"]
    np.testing.assert_array_equal(y, np.maximum(product, 0), strict=True)
