"""ONNX's linear quantisation, and the ops that wrap a float op in it."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

import converter
from tests.families.cases import (
    fixed,
    floats,
    ints,
    normal,
    onnx_op,
    uniform,
)
from tests.families.routes import load, table

TIES = floats(-1e9, -300, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 7.5, 126.5, 7e4, np.inf)
ONE, HALF = fixed(1, "float32"), fixed(0.5, "float32")
NO_TENSORFLOW = {"refused": "to_tensorflow"}


def stored(*shape, dtype="uint8"):
    limits = ml_dtypes.iinfo(dtype)
    return ints(*shape, low=int(limits.min), high=int(limits.max) + 1).astype(dtype)


def scales(*shape, dtype="float32"):
    return uniform(*shape, low=0.01, high=0.05, dtype=dtype)


def quantize(*inputs, **options):
    return onnx_op("QuantizeLinear", *inputs, **options)


def dequantize(*inputs, **options):
    return onnx_op("DequantizeLinear", *inputs, **options)


def rare(x, dtype, expect, **options):
    """The specification's results: ONNX Runtime cannot hand these dtypes to Python."""
    case = quantize(floats(*x), ONE, fixed(0, dtype), opset=25, **options)
    return case.but(
        expect=[np.array(expect).astype(dtype)], skip="to_onnx", **NO_TENSORFLOW
    )


def affine(dtype, scale=0.03, zero=7):
    return fixed(scale, "float32"), fixed(zero, dtype)


def qlinear(op, *inputs, **attributes):
    # ONNX Runtime folds the scales together, so a near tie may fall the other way.
    return onnx_op(f"com.microsoft.QLinear{op}", *inputs, **attributes).but(atol=1)


def unary(op, *shape, dtype="uint8", out=(0.02, 3), **attributes):
    x = stored(*shape, dtype=dtype)
    return qlinear(op, x, *affine(dtype), *affine(dtype, *out), **attributes)


def binary(op, dtype):
    a, b = stored(3, 1, 5, dtype=dtype), stored(4, 5, dtype=dtype)
    return qlinear(
        op, a, *affine(dtype), b, *affine(dtype, 0.01, 90), *affine(dtype, 0.1)
    )


def softmax(opset, dtype, zero):
    case = unary("Softmax", 2, 3, 4, dtype=dtype, out=(1 / 256, zero), axis=1)
    return case.but(attributes={"axis": 1, "opset": opset})


CASES = [
    *(quantize(TIES, ONE, fixed(3, t)) for t in ("uint8", "int8", "uint16", "int16")),
    quantize(normal(2, 3), scales(), opset=10),
    quantize(normal(5), scales(1), stored(1), opset=13),
    quantize(normal(2, 3, 4), scales(3), stored(3, dtype="int8"), opset=13),
    quantize(
        normal(2, 3, 4), fixed(scales(4)), axis=-1, output_dtype=TensorProto.INT16
    ),
    quantize(normal(2, 7), scales(2, 3), stored(2, 3), block_size=3),
    quantize(
        normal(9, 9, dtype="float16"), scales(dtype="float16"), stored(), opset=19
    ),
    quantize(normal(0, 3), HALF),
    quantize(floats(2049, 2051), ONE, fixed(0, "int16"), opset=23, precision=10).but(
        expect=[np.int16([2048, 2052])]
    ),
    quantize(np.int32([-3, 5, 999]), fixed(2, "int32"), fixed(1, "int8")).but(
        expect=[np.int8([-1, 3, 127])]
    ),
    quantize(normal(2, 3), scales(4), stored(4)).but(fails=True),
    quantize(normal(2, 7), scales(2, 2), stored(2, 2), block_size=3).but(fails=True),
    rare([-9, -2.5, 6.5, 7.5], ml_dtypes.int4, [-8, -2, 6, 7]),
    rare([-1, 0.5, 1.5, 4], ml_dtypes.uint2, [0, 0, 2, 3]),
    rare([-99, 0.25, 0.75, 2.5, 5], ml_dtypes.float4_e2m1fn, [-6, 0, 1, 2, 4]),
    rare([-np.inf, 17, 19, 500], ml_dtypes.float8_e4m3fn, [-448, 16, 20, 448]),
    rare([9, -1e6], ml_dtypes.float8_e5m2, [8, -np.inf], saturate=0),
    *(
        dequantize(stored(2, 3, dtype=t), scales(), stored(dtype=t))
        for t in ("uint8", "int8", "uint16", "int16")
    ),
    dequantize(ints(4, low=-(2**31), high=2**31), scales(), opset=10),
    dequantize(stored(3, 2), scales(3), stored(3), axis=0, opset=13),
    dequantize(stored(5, 2), scales(3, 2), stored(3, 2), axis=0, block_size=2),
    dequantize(stored(5), scales(dtype="float16"), stored(), opset=19),
    dequantize(np.int8([-3, 5]), HALF, opset=23, output_dtype=TensorProto.FLOAT16).but(
        expect=[np.float16([-1.5, 2.5])]
    ),
    *(
        dequantize(
            fixed(stored(3, 8, dtype=t)),
            scales(3, 2),
            fixed(stored(3, 2, dtype=t)),
            block_size=4,
            opset=25,
        )
        for t in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2)
    ),
    dequantize(fixed(normal(6, dtype=ml_dtypes.float8_e4m3fn)), scales()),
    dequantize(fixed([-6, 1.5], ml_dtypes.float4_e2m1fn), floats(2), opset=23).but(
        expect=[floats(-12, 3)]
    ),
    onnx_op(
        "com.microsoft.QuantizeLinear", normal(2, 3), scales(), stored(dtype="int16")
    ),
    onnx_op(
        "com.microsoft.DequantizeLinear", stored(2, 3), scales(3), stored(3), axis=1
    ),
    *(
        onnx_op("DynamicQuantizeLinear", x, outputs=3).but(refused="gradient")
        for x in (normal(4, 9), uniform(5), -uniform(5), floats(0, 0))
    ),
    *(binary(op, dtype) for op in ("Add", "Mul") for dtype in ("uint8", "int8")),
    qlinear(
        "Add", np.uint8([1, 250]), HALF, None, np.uint8([4, 9]), ONE, None, HALF
    ).but(expect=[np.uint8([9, 255])], atol=0),
    unary("Sigmoid", 40, dtype="int8", out=(1 / 256, -128)),
    unary("LeakyRelu", 40, dtype="int8", alpha=0.2),
    softmax(13, "uint8", 0),
    softmax(11, "int8", -128),
    unary("AveragePool", 1, 2, 6, 5, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    unary("AveragePool", 1, 2, 6, kernel_shape=[3], pads=[1, 1], count_include_pad=1),
    unary(
        "AveragePool",
        1,
        5,
        5,
        3,
        kernel_shape=[2, 2],
        strides=[2, 2],
        channels_last=1,
        ceil_mode=1,
    ),
    unary("GlobalAveragePool", 2, 3, 4, 5),
    unary("GlobalAveragePool", 2, 3, 4, 5, dtype="int8", channels_last=1),
    qlinear(
        "Concat",
        *affine("uint8"),
        *(stored(2, 3), *affine("uint8")),
        *(stored(2, 1), *affine("uint8", 0.02, 99)),
        axis=-1,
    ),
    qlinear(
        "Where",
        normal(2, 3) > 0,
        *(stored(2, 3), *affine("uint8")),
        *(stored(3), *affine("uint8", 0.02, 99)),
        *affine("uint8", 0.04),
    ),
]
test_case = table(CASES)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(2**-10, 8, width=32), st.integers(-128, 127))
def test_near_ties_round_as_in_onnx_runtime(scale, zero):
    x = (np.arange(-300, 300, dtype="float32") + 0.5) * np.float32(scale)
    case = quantize(x, fixed(scale, "float32"), fixed(zero, "int8"))
    np.testing.assert_array_equal(load(case).run(case.feeds)["y0"], case.expected[0])


def qdq_network():
    """Two convolutions and a dense layer, as ONNX Runtime's quantiser writes them."""
    text = """
    <ir_version: 10, opset_import: ["": 21]>
    network (float[n, 8, 6, 6] x) => (float[n, 40] y) {
        xq = QuantizeLinear(x, s, z)
        a = DequantizeLinear(xq, s, z)
        w1 = DequantizeLinear<axis = 0>(w1q, ws)
        b1 = DequantizeLinear<axis = 0>(b1q, bs)
        c1 = Conv<pads = [1, 1, 1, 1]>(a, w1, b1)
        c1q = QuantizeLinear(c1, s, z)
        b = DequantizeLinear(c1q, s, z)
        w2 = DequantizeLinear<axis = 0>(w2q, ws)
        c2 = Conv(b, w2)
        c2q = QuantizeLinear(c2, s, z)
        c = DequantizeLinear(c2q, s, z)
        rows = Flatten(c)
        w3 = DequantizeLinear(w3q, t)
        y = MatMul(rows, w3)
    }"""
    proto, weight_scales = onnx.parser.parse_model(text), scales(16) / 20
    weights = {
        "s": np.float32(0.03),
        "t": np.float32(0.001),
        "z": np.uint8(128),
        "ws": weight_scales,
        "bs": weight_scales * np.float32(0.03),
        "b1q": ints(16, low=-999, high=999),
        "w1q": stored(16, 8, 3, 3, dtype="int8") // 2,
        "w2q": stored(16, 16, 1, 1, dtype="int8") // 2,
        "w3q": stored(576, 40, dtype="int8"),
    }
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()
    )
    return proto


def test_a_qdq_model_keeps_its_nodes(tmp_path):
    source, feeds = qdq_network(), {"x": normal(2, 8, 6, 6)}
    converter.load(source).save(path := tmp_path / "model.onnx")
    written = onnx.load(path).graph.node
    wanted = [node.op_type.replace("Flatten", "Reshape") for node in source.graph.node]
    assert sorted(node.op_type for node in written) == sorted(wanted)
    # ONNX Runtime's own fusions would round the last product's input again.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    (expected,), (found,) = (
        onnxruntime.InferenceSession(model, options).run(None, feeds)
        for model in (source.SerializeToString(), path)
    )
    np.testing.assert_array_equal(found, expected)
    ours = converter.load(source).run(feeds)["y"]
    np.testing.assert_allclose(ours, expected, atol=0.01)  # A step or two.


@pytest.mark.parametrize("suffix", ["onnx", "pb", "gport"])
def test_weights_stay_small(tmp_path, suffix):
    source = qdq_network()
    converter.load(source).save(path := tmp_path / f"model.{suffix}")
    assert path.stat().st_size < 2 * source.ByteSize()


def test_a_gradient_through_quantisation_is_refused():
    model, x = converter.load(qdq_network()), normal(1, 8, 6, 6)
    with pytest.raises(converter.ConverterError, match="QuantizeLinear"):
        model.vjp({"x": x}, {"y": normal(1, 40)}, wrt=["x"])
