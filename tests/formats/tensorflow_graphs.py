"""Building TensorFlow graphs, and holding an import of them against TensorFlow."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

import converter

v1 = tf.compat.v1


@contextmanager
def graph_mode(control_flow_v2=False):
    """A new default graph, whose conds and loops are those of TensorFlow 1 or 2."""
    v1.enable_control_flow_v2() if control_flow_v2 else v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()


def assert_same(got, want):
    want = np.asarray(want, object if isinstance(want, bytes) else None)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    else:
        assert got.tolist() == want.tolist()


def assert_runs_alike(model, run, calls):
    """Make the calls in turn. Where TensorFlow raises, so must the model."""
    for feeds in calls:
        try:
            expected = run(feeds)
        except tf.errors.OpError:
            with np.testing.assert_raises(converter.ConverterError):
                model.run(feeds)
            continue
        results = model.run(feeds)
        assert set(results) == set(expected)
        for name, want in expected.items():
            assert_same(results[name], want)
            declared = model.outputs[name].shape
            sizes = zip(declared or (), np.shape(want), strict=declared is not None)
            assert all(a == b for a, b in sizes if isinstance(a, int))


def trace(function, arguments, control_flow_v2=False):
    """The graph of a function, with placeholders of unknown sizes, and its outputs."""
    with graph_mode(control_flow_v2) as graph:
        inputs = [
            v1.placeholder(array.dtype, [None] * array.ndim, f"x{position}")
            for position, array in enumerate(map(np.asarray, arguments))
        ]
        outputs = [tf.identity(y).name for y in tf.nest.flatten(function(*inputs))]
    return graph, outputs


def check_graph(function, *calls, control_flow_v2=False):
    """Import a function's graph, and compare it on each tuple of arguments."""
    graph, outputs = trace(function, calls[0], control_flow_v2)
    feeds = [{f"x{i}:0": x for i, x in enumerate(call)} for call in calls]
    model = converter.load(graph.as_graph_def(), inputs=list(feeds[0]), outputs=outputs)
    with v1.Session(graph=graph) as session:
        fetches = {name: name for name in outputs}
        assert_runs_alike(model, lambda feeds: session.run(fetches, feeds), feeds)
    return model


def check_saved_model(folder, *calls, signature="serving_default"):
    """Import a SavedModel, and compare it on each dictionary of feeds."""
    model = converter.load(folder, signature=signature)
    with v1.Session(graph=tf.Graph()) as session:
        keys = v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        fetches = {key: info.name for key, info in keys[signature].outputs.items()}
        inputs = keys[signature].inputs

        def run(feeds):
            return session.run(fetches, {inputs[k].name: x for k, x in feeds.items()})

        assert_runs_alike(model, run, calls)
    return model


def save_function(folder, function, example, **owned):
    """Save a function of `x` as a SavedModel that holds the objects in `owned`."""
    module, example = tf.Module(), np.asarray(example)
    for name, value in owned.items():
        setattr(module, name, value)
    spec = tf.TensorSpec([None] * example.ndim, example.dtype, "x")
    served = tf.function(function, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, str(folder), signatures=served)
    return folder
