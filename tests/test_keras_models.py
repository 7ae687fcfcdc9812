"""Keras 3 models, exported as users do and held to TensorFlow by every route."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import converter
from tests.families.cases import normal, run_onnx_runtime

# Keras says so of the layers within Bidirectional, though it masks their steps.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")


def masked_recurrence(x):
    is_given = keras.ops.any(keras.ops.not_equal(x, 0), -1)
    both_ways = layers.Bidirectional(layers.GRU(2, return_sequences=True))
    return both_ways(x, mask=is_given)


def causal_attention(x):
    x = layers.Conv1D(4, 2, padding="causal", dilation_rate=2)(x)
    mixed = layers.GroupQueryAttention(2, 4, 2)(x, x, use_causal_mask=True)
    return layers.GroupNormalization(2)(x + mixed)


def padded_channels(x):
    wider = keras.ops.pad(x[:, None], [(0, 0), (0, 0), (0, 0), (1, 0)])
    return layers.Conv2D(2, 1, padding="same")(wider)


STEPS = normal(2, 5, 3)
STEPS[0, 3:] = 0


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5, strict=True)


@pytest.fixture(
    scope="module", params=[masked_recurrence, causal_attention, padded_channels]
)
def exported(request, tmp_path_factory):
    """Our model, with an unknown batch and length, and the Keras model."""
    keras.utils.set_random_seed(0)
    entry = keras.Input([None, 3], name="x")
    source = keras.Model(entry, request.param(entry))
    folder = tmp_path_factory.mktemp("keras")
    source.export(folder, verbose=False)
    return converter.load(folder), source


@pytest.mark.parametrize("x", [STEPS, STEPS[:1, :1]], ids=["batch", "one step"])
def test_it_runs(exported, x):
    model, source = exported
    assert_close(*model(x=x).values(), source(x).numpy())


def test_it_runs_in_onnx_runtime(exported, tmp_path):
    model, source = exported
    model.save(path := tmp_path / "model.onnx")
    (found,) = run_onnx_runtime(str(path), list(model.outputs), {"x": STEPS})
    assert_close(found, source(STEPS).numpy())


def test_it_runs_in_tensorflow_with_its_optimizers_on(exported, tmp_path):
    model, source = exported
    model.save(tmp_path / "saved", format="saved_model")
    loaded = tf.saved_model.load(tmp_path / "saved")
    (found,) = loaded.signatures["serving_default"](x=tf.constant(STEPS)).values()
    assert_close(found.numpy(), source(STEPS).numpy())


def test_its_gradient_is_that_of_keras(exported):
    model, source = exported
    x = tf.constant(STEPS)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = source(x)
    seed = normal(*y.shape)
    found = model.vjp({"x": STEPS}, dict.fromkeys(model.outputs, seed), wrt=["x"])
    assert_close(found["x"], tape.gradient(y, x, tf.constant(seed)).numpy())
