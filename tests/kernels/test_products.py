"""Few rows times large weights, which BLAS is given in transposed order."""

import numpy as np
import pytest
from onnx import numpy_helper

import converter
from converter.kernels.products import FixedWeights
from tests.formats.onnx_text import parse

INPUTS, OUTPUTS = 512, 800


def whole_numbers(*shape):
    """Their sums are exact in float32, in any order."""
    return np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)


def loaded(shape, nodes, weights):
    proto = parse(f"g (float[{shape}] x) => (float[] y) {{ {nodes} }}", opset=17)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    return converter.load(proto)


def test_the_sizes_here_take_the_transposed_way():
    assert FixedWeights(whole_numbers(INPUTS, OUTPUTS)).prefers_columns(20)


@pytest.mark.parametrize("rows", [0, 1, 20, 300])
def test_a_layer_gives_rows_in_the_usual_order(rows):
    x, weights = whole_numbers(rows, INPUTS), whole_numbers(INPUTS, OUTPUTS)
    nodes = "p = MatMul(x, weights) gate = Sigmoid(p) y = Mul(p, gate)"
    y = loaded(f"n, {INPUTS}", nodes, weights)(x=x / 64)["y"]
    product = x.astype(float) @ weights / 64
    np.testing.assert_allclose(y, product / (1 + np.exp(-product)), 1e-5, 1e-6)
    assert y.flags.c_contiguous


@pytest.mark.parametrize("batch", [0, 1, 3, 20])
def test_a_wide_convolution_of_a_small_image(batch):
    x, filters = (
        whole_numbers(batch, INPUTS, 4, 5),
        whole_numbers(OUTPUTS, INPUTS, 1, 1),
    )
    nodes = "p = Conv(x, weights) y = Relu(p)"
    product = np.einsum("nihw,oi->nohw", x, filters[..., 0, 0])
    y = loaded(f"n, {INPUTS}, h, w", nodes, filters)(x=x)["y"]
    np.testing.assert_array_equal(y, np.maximum(product, 0), strict=True)
