"""A SavedModel made from an ONNX network suits TensorFlow 2 and TensorFlow Lite."""

from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import converter
from tests.families.cases import run_onnx_runtime
from tests.formats.onnx_text import parse

FIXTURES = Path(__file__).parents[2] / "fixtures"

# As PyTorch exports it, with sizes that are read at run time.
TRANSFORMER = """
block (int64[batch, time] tokens, int64[batch, time] mask) => (float[batch, time, 8] y)
    <int64 zero = {0}, int64 one = {1}, int64[2] heads = {2, 4}, int64[1] rest = {-1},
     int64[2] middle = {1, 2}, float scale = {0.5}, float hidden = {-10000},
     float root = {1.4142135}, float unit = {1}> {
    sizes = Shape(tokens)
    time = Gather(sizes, one)
    places = Range(zero, time, one)
    word = Gather(words, tokens)
    place = Gather(positions, places)
    x = Add(word, place)

    normal = LayerNormalization(x, gain, bias)
    packed = MatMul(normal, projection)
    q, k, v = Split<axis = -1, num_outputs = 3>(packed)
    by_head = Concat<axis = 0>(sizes, heads)
    q4 = Reshape(q, by_head)
    k4 = Reshape(k, by_head)
    v4 = Reshape(v, by_head)
    query = Transpose<perm = [0, 2, 1, 3]>(q4)
    key = Transpose<perm = [0, 2, 3, 1]>(k4)
    value = Transpose<perm = [0, 2, 1, 3]>(v4)
    products = MatMul(query, key)
    scores = Mul(products, scale)
    mask4 = Unsqueeze(mask, middle)
    scores_shape = Shape(scores)
    spread = Expand(mask4, scores_shape)
    is_visible = Cast<to = 9>(spread)
    visible = Where(is_visible, scores, hidden)
    weights = Softmax(visible)
    mixed = MatMul(weights, value)
    by_time = Transpose<perm = [0, 2, 1, 3]>(mixed)
    flat = Concat<axis = 0>(sizes, rest)
    attended = Reshape(by_time, flat)
    residual = Add(x, attended)

    wide = MatMul(residual, up)
    scaled = Div(wide, root)
    error = Erf(scaled)
    gate = Add(error, unit)
    gated = Mul(wide, gate)
    active = Mul(gated, scale)
    narrow = MatMul(active, down)
    total = Add(residual, narrow)
    y = LayerNormalization(total, gain, bias)
}
"""
WEIGHT_SHAPES = {
    "words": (20, 8),
    "positions": (16, 8),
    "gain": (8,),
    "bias": (8,),
    "projection": (8, 24),
    "up": (8, 16),
    "down": (16, 8),
}


def classifier():
    images = np.load(FIXTURES / "images.npy")
    return (FIXTURES / "classifier.onnx").read_bytes(), {"image": images}


def transformer():
    random, proto = np.random.default_rng(0), parse(TRANSFORMER)
    proto.graph.initializer.extend(
        numpy_helper.from_array(random.normal(0, 0.5, shape).astype("float32"), name)
        for name, shape in WEIGHT_SHAPES.items()
    )
    feeds = {"tokens": random.integers(0, 20, (3, 5)), "mask": np.tri(3, 5, 2, "int64")}
    return proto.SerializeToString(), feeds


@pytest.fixture(scope="module", params=[classifier, transformer])
def saved(request, tmp_path_factory):
    """The SavedModel's folder, its feeds, and ONNX Runtime's results for the source."""
    source, feeds = request.param()
    model, folder = converter.load(source), tmp_path_factory.mktemp("network") / "saved"
    model.save(folder, format="saved_model")
    results = run_onnx_runtime(source, list(model.outputs), feeds)
    return str(folder), feeds, dict(zip(model.outputs, results, strict=True))


def assert_results(found, expected):
    assert found.keys() == expected.keys()
    for name, want in expected.items():
        np.testing.assert_allclose(found[name], want, 1e-4, 1e-5, strict=True)


def test_tensorflow_2_loads_it(saved):
    import tensorflow as tf

    folder, feeds, expected = saved
    loaded = tf.saved_model.load(folder)
    tensors = {name: tf.constant(x) for name, x in feeds.items()}
    assert_results(loaded.signatures["serving_default"](**tensors), expected)


@pytest.mark.filterwarnings("ignore:(?s).*tf.lite.Interpreter is deprecated")
def test_tensorflow_lite_needs_only_its_built_in_ops(saved):
    import tensorflow as tf

    folder, feeds, expected = saved
    lite = tf.lite.TFLiteConverter.from_saved_model(folder)
    lite.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    interpreter = tf.lite.Interpreter(model_content=lite.convert())
    assert_results(interpreter.get_signature_runner()(**feeds), expected)
