"""Write the small models in `fixtures/` that the demo, the docs and the tests use.

The classifier tells whether a 12x12 picture holds a horizontal bar, a vertical bar or
a ring. It is trained here, and written once by TensorFlow and once by ONNX's helpers.
"""

from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
from onnx import numpy_helper, parser

FOLDER = Path(__file__).parents[1] / "fixtures"
SIZE = 12
SHAPES = {
    "conv/filter": (3, 3, 1, 8),
    "conv/bias": (8,),
    "dense/kernel": (8, 3),
    "dense/bias": (3,),
}
ONNX_GRAPH = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_fixtures">
classifier (float[batch, 12, 12, 1] image) => (float[batch, 3] logits) {
    [to_channels_first] planes = Transpose <perm = [0, 3, 1, 2]> (image)
    [conv] edges = Conv <pads = [1, 1, 1, 1]> (planes, conv_filter, conv_bias)
    [relu] active = Relu (edges)
    [pool] peaks = GlobalMaxPool (active)
    [flatten] features = Flatten (peaks)
    [dense] logits = Gemm (features, dense_kernel, dense_bias)
}
"""


def pictures(count, random):
    labels = np.arange(count) % 3
    images = random.normal(0, 0.1, (count, SIZE, SIZE, 1)).astype("float32")
    for image, label in zip(images, labels, strict=True):
        top, left = random.integers(1, SIZE - 5, 2)
        patch = image[top : top + 5, left : left + 5]
        if label == 2:
            patch += np.pad(np.zeros((3, 3)), 1, constant_values=1)[..., None]
        else:
            (patch if label == 0 else patch.swapaxes(0, 1))[2] += 1
    return images, labels


def network(image, weights):
    edges = tf.nn.conv2d(image, weights["conv/filter"], 1, "SAME", name="conv/Conv2D")
    active = tf.nn.relu(tf.nn.bias_add(edges, weights["conv/bias"]))
    scores = tf.matmul(tf.reduce_max(active, [1, 2]), weights["dense/kernel"])
    return tf.add(scores, weights["dense/bias"], name="logits")


def train(random):
    weights = {
        name: tf.Variable(random.normal(0, 0.3, shape).astype("float32"))
        for name, shape in SHAPES.items()
    }
    images, labels = pictures(192, random)
    for _ in range(400):
        with tf.GradientTape() as tape:
            logits = network(images, weights)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = tf.reduce_mean(losses)
        for name, gradient in tape.gradient(loss, weights).items():
            weights[name].assign_sub(0.2 * gradient)
    return {name: variable.numpy() for name, variable in weights.items()}


def write_tensorflow(weights):
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder("float32", [None, SIZE, SIZE, 1], "image")
        network(image, {name: tf.constant(x, name=name) for name, x in weights.items()})
    data = graph.as_graph_def().SerializeToString(deterministic=True)
    (FOLDER / "classifier.pb").write_bytes(data)


def write_onnx(weights):
    model = parser.parse_model(ONNX_GRAPH)
    for name, array in weights.items():
        stored = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array
        model.graph.initializer.append(
            numpy_helper.from_array(stored, name.replace("/", "_"))
        )
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / "classifier.onnx")


if __name__ == "__main__":
    random = np.random.default_rng(0)
    trained = train(random)
    write_tensorflow(trained)
    write_onnx(trained)
    np.save(FOLDER / "images.npy", pictures(6, random)[0])
