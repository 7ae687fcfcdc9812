import numpy as np
import onnx
import pytest

import converter

TEXT = """
<ir_version: 10, opset_import: ["": 21]>
layers (float[n, 100] x) => (float[n, 100] y) {
    a = %s(x, w)
    b = Tanh(a)
    y = %s(b, w)
}"""


@pytest.mark.parametrize("op", ["MatMul", "Gemm<transB = 1>"])
@pytest.mark.parametrize("suffix", ["onnx", "pb"])
def test_a_weight_that_layers_share_is_written_once(tmp_path, op, suffix):
    weight = np.random.default_rng(0).random((100, 100), np.float32)
    source = onnx.parser.parse_model(TEXT % (op, op))
    source.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    converter.load(source).save(path := tmp_path / f"model.{suffix}")
    assert path.stat().st_size < 1.5 * weight.nbytes
