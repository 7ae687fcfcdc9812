import numpy as np
import pytest
import tensorflow as tf

import converter
from tests.families.cases import (
    fixed,
    i32,
    i64,
    ints,
    normal,
    onnx_op,
    run_onnx_runtime,
    strings,
    tf_graph,
    tf_op,
)
from tests.families.routes import reshaped, table
from tests.formats.onnx_text import load

X = normal(2, 3, 4)


def heads(x):
    sizes = tf.raw_ops.Shape(input=x)
    return tf.reshape(x, [sizes[0], sizes[1] * sizes[2], 1])


CASES = [
    tf_op("Identity", strings(["a"])),
    tf_op("Snapshot", X),
    tf_op("DeepCopy", X),
    tf_op("Copy", X, tensor_name="x"),
    tf_op("CopyHost", X),
    onnx_op("Identity", X),
    # Finite differences see through the barrier.
    tf_graph("StopGradient", lambda x: x * tf.stop_gradient(x), X).but(
        skip="differences"
    ),
    tf_op("PreventGradient", X, message="no").but(refused="gradient"),
    tf_op("EnsureShape", X, shape=[2, None, 4]),
    tf_op("Shape", X),
    tf_op("Shape", normal(), out_type="int64"),
    tf_op("ShapeN", [X, normal(0)]),
    tf_op("Size", X),
    tf_op("Rank", X),
    onnx_op("Size", normal()),
    onnx_op("Shape", X, opset=13),
    onnx_op("Shape", X, start=-9, end=-1),
    onnx_op("Shape", X, start=1, end=0),
    tf_op("Reshape", X, fixed([4, -1], "int32")),
    tf_op("Reshape", X, i64(-1, 2, 2)),
    tf_op("Reshape", normal(0, 3), fixed([3, 0], "int32")),
    tf_op("Reshape", normal(0, 3), i32(0, -1)),
    tf_op("Reshape", normal(2, 0, 3), fixed([0, -1], "int32")),
    tf_op("Reshape", X, i32(5, -1)).but(fails=True),
    tf_op("Reshape", X, i32(-1, -1)).but(fails=True),
    tf_graph("Reshape", heads, X),
    onnx_op("Reshape", X, fixed([0, -1, 0, 1]), opset=7),
    onnx_op("Reshape", X, i64(0, -1, 2, 1)),
    onnx_op("Reshape", normal(3, 0), i64(0, 3), allowzero=1),
    onnx_op("Flatten", X, opset=9),
    onnx_op("Flatten", X, axis=-1),
    onnx_op("Flatten", normal(0, 2), axis=2),
    onnx_op("Flatten", X, axis=4).but(fails=True),
    tf_op("Squeeze", normal(1, 3, 1)),
    tf_op("Squeeze", normal(1, 3, 1), squeeze_dims=[-1, 0]),
    onnx_op("Squeeze", normal(1, 3, 1), axes=[0], opset=11),
    onnx_op("Squeeze", normal(1, 3, 1), i64(-1)),
    onnx_op("Squeeze", normal(1, 3, 1)),
    onnx_op("Squeeze", normal(1, 3, 0), i64(1)).but(fails=True),
    tf_op("ExpandDims", X, fixed(-2, "int32")),
    tf_op("ExpandDims", X, np.int32(3)),
    tf_op("ExpandDims", X, np.int32(4)).but(fails=True),
    onnx_op("Unsqueeze", X, axes=[4, 0], opset=11),
    onnx_op("Unsqueeze", X, i64(-1, 1)),
    onnx_op("Unsqueeze", normal(), i64(0)),
    onnx_op("Unsqueeze", X, i64(1, 1)).but(fails=True),
    tf_op("Fill", i32(2, 3), normal()),
    tf_op("Fill", fixed([2], "int64"), strings("a")),
    tf_op("Fill", i32(-1), normal()).but(fails=True),
    tf_op("Empty", i32(2, 1), dtype="float32", init=True),
    tf_op("ZerosLike", strings(["a"])),
    tf_op("ZerosLike", X),
    tf_op("OnesLike", ints(2) > 0),
    onnx_op("ConstantOfShape", i64(2, 0)),
    onnx_op("ConstantOfShape", i64(), value=i32(7), opset=9),
    tf_op("BroadcastTo", normal(3, 1), i32(2, 3, 4)),
    tf_op("BroadcastTo", normal(3, 2), i32(3, 1)).but(fails=True),
    tf_op("BroadcastArgs", i32(2, 1, 0), i32(3, 1)),
    tf_op("BroadcastArgs", i32(2), i32(3)).but(fails=True),
    onnx_op("Expand", normal(3, 1), i64(2, 1, 4)),
    onnx_op("Expand", X, fixed([1]), opset=8),
]

test_case = table(CASES)


def test_sizes_stay_symbolic_through_shape_arithmetic():
    model = reshaped(tf_graph("Reshape", heads, X), "sizes")
    a, b, c = model.inputs["x0"].shape
    assert model.outputs["y0"].shape == (a, b * c, 1)


def test_a_size_of_0_from_a_shape_never_gives_another_shape_than_onnx_does():
    model = load("""g (float[1, N, 4] x) => (y) <int64[1] rest = {-1}> {
        count = Shape<start = 1, end = 2>(x)
        sizes = Concat<axis = 0>(count, rest)
        y = Reshape(x, sizes)
    }""")
    assert model.outputs["y"].shape == model.inputs["x"].shape[1:]
    assert model(x=np.ones((1, 3, 4)))["y"].shape == (3, 4)
    with pytest.raises(converter.ConverterError, match="would copy"):
        model(x=np.ones((1, 0, 4)))  # ONNX gives [1, 0], against the declared type.


def test_an_expansion_to_nothing_survives_onnx_runtimes_optimiser(tmp_path):
    load("""g (float[2, 1] x) => (y) <int64[2] sizes = {2, 0}> {
        none = Expand(x, sizes)
        y = Neg(none)
    }""").save(path := tmp_path / "model.onnx")
    (y,) = run_onnx_runtime(str(path), ["y"], {"x": normal(2, 1)})
    assert y.shape == (2, 0)


def test_ensure_shape_fails_at_run_time():
    model = reshaped(tf_op("EnsureShape", X, shape=[2, None, 4]), "sizes")
    with pytest.raises(converter.ConverterError, match="shape"):
        model.run({"x0": X[:1]})
