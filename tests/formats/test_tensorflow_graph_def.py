"""Frozen graphs: their encodings, their inputs and outputs, and their faults."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import converter
from converter import ConverterError
from tests.formats.tensorflow_graphs import graph_mode, v1

W = np.float32([[1, -2], [3, 4], [-5, 6]])
X = np.float32([[1, 2, 3], [-4, 5, 0]])
Y = np.maximum(X @ W, 0)


@pytest.fixture
def graph():
    with graph_mode() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.nn.relu(tf.matmul(x, tf.constant(W, name="w"), name="product"), "y")
    return graph.as_graph_def()


def node(graph, name):
    return next(node for node in graph.node if node.name == name)


@pytest.mark.parametrize(
    "encode",
    [
        lambda graph: graph,
        lambda graph: graph.SerializeToString(),
        lambda graph: str(graph).encode(),
        lambda graph: str(graph).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda graph: v1.GraphDef(node=reversed(graph.node)),
    ],
    ids=["proto", "binary", "text", "bom_and_crlf", "unsorted"],
)
def test_encodings(graph, encode):
    model = converter.load(encode(graph))
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["y"])
    assert list(model.parameters) == ["w"]
    np.testing.assert_array_equal(model(x=X)["y"], Y)


def test_running_loads_no_heavy_package(graph, tmp_path):
    (tmp_path / "m.pb").write_bytes(graph.SerializeToString())
    script = """import converter, sys
converter.load("m.pb")(x=[[1, 2, 3]])
print(*{"tensorflow", "onnx", "ml_dtypes", "scipy", "rich"} & set(sys.modules))"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert printed.strip() == b""


def test_names_are_kept_as_typed(graph):
    model = converter.load(graph, inputs=["x:0"], outputs=["y:0", "product", "x"])
    assert list(model.inputs) == ["x:0"]
    assert list(model(x=X)) == ["y:0", "product", "x"]


def test_a_cut_tensor_keeps_its_type(graph):
    model = converter.load(graph, inputs=["product"])
    assert list(model.inputs) == ["product"]
    assert model.inputs["product"].shape[1:] == (2,)
    np.testing.assert_array_equal(model(product=X @ W)["y"], Y)


def test_cutting_off_an_op_that_is_unknown(graph):
    node(graph, "product").op = "Acme"
    model = converter.load(graph, inputs=["product"])
    assert model.inputs["product"].dtype == np.float32
    np.testing.assert_array_equal(model(product=X @ W)["y"], Y)


def test_shapes_and_constants(graph):
    assert converter.load(graph, shapes={"x:0": (5, 3)}).outputs["y"].shape == (5, 2)
    model = converter.load(graph, constants={"x": X.tolist()})
    np.testing.assert_array_equal(model()["y"], Y, strict=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": ["prodct"]}, r"nearest names are \['product'\]"),
        ({"outputs": ["y:1"]}, "has 1 outputs"),
        ({"inputs": ["x", "x:0"]}, "are one tensor"),
        ({"shapes": {"y": (1, 2)}}, "a shape is given for 'y'"),
        ({"constants": {"x": "text"}}, "'x'"),
        ({"signature": "predict"}, "no signature 'predict'"),
        ({"tags": ["serve"]}, "has no tags"),
    ],
)
def test_bad_selections(graph, options, cause):
    with pytest.raises(ConverterError, match=cause):
        converter.load(graph, **options)


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, ())])
def test_an_empty_shape_once_meant_unknown(producer, shape):
    with graph_mode() as graph:
        tf.identity(v1.placeholder(tf.float32, [], "x"))
    graph = graph.as_graph_def()
    graph.versions.producer = producer
    assert converter.load(graph).inputs["x"].shape == shape


def test_the_second_kind_of_placeholder(graph):
    node(graph, "x").op = "PlaceholderV2"
    np.testing.assert_array_equal(converter.load(graph)(x=X)["y"], Y)


def test_a_placeholder_with_a_default():
    with graph_mode() as graph:
        tf.negative(v1.placeholder_with_default(2.0, [], "rate"), "y")
    assert converter.load(graph.as_graph_def())()["y"] == -2
    assert converter.load(graph.as_graph_def(), inputs=["rate"])(rate=5)["y"] == -5


def test_a_list_that_an_optimiser_folded():
    items = tf.raw_ops.TensorListScatterV2(
        tensor=W[:1], indices=[1], element_shape=[2], num_elements=3
    )
    folded = tf.raw_ops.SerializeTensor(tensor=items).numpy()
    with graph_mode() as graph:
        handle = v1.placeholder(tf.variant, [], "list")
        tf.raw_ops.TensorListStack(
            input_handle=handle, element_shape=[2], element_dtype=tf.float32, name="y"
        )
    graph = graph.as_graph_def()
    node(graph, "list").op = "Const"
    node(graph, "list").attr["value"].tensor.ParseFromString(folded)
    assert converter.load(graph)()["y"].tolist() == [[0, 0], [1, -2], [0, 0]]


def test_housekeeping_is_no_output():
    with graph_mode() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        hidden = x @ v1.Variable(W)
        tf.nn.relu(hidden, "y")
        loss = tf.reduce_sum(hidden)
        v1.summary.scalar("loss", loss)
        v1.train.AdamOptimizer().minimize(loss)
        v1.assert_positive(x)
        v1.global_variables_initializer()
        v1.train.Saver()
    model = converter.load(graph.as_graph_def(), inputs=[hidden.name])
    assert list(model.outputs) == ["y"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda g: node(g, "y").input.append("^ghost"), "'y'.* reads 'ghost'"),
        (lambda g: node(g, "product").input.append("^y"), "cycle"),
        (lambda g: g.node.append(node(g, "w")), "'w' is given to more than one"),
        (lambda g: node(g, "y").input.append("x"), "'y'.* 2 inputs"),
        (lambda g: node(g, "product").input.pop(), "'product'.* 1 inputs"),
        (lambda g: node(g, "y").input.__setitem__(0, "product:3"), "'product:3'"),
        (lambda g: node(g, "w").attr.pop("value"), "'w'.* 'value'"),
        (
            lambda g: node(g, "w").attr["value"].tensor.tensor_shape.dim.add(size=2),
            "'w'.* takes 48 bytes",
        ),
    ],
)
def test_faults_name_their_node(graph, damage, cause):
    damage(graph)
    with pytest.raises(ConverterError, match=cause):
        converter.load(graph)


def test_unsupported_ops_are_listed_together(graph):
    graph.node.add(name="a", op="Warp", input=["y"])
    graph.node.add(name="b", op="Warp", input=["a"])
    graph.node.add(name="c", op="Blend", input=["b"])
    with pytest.raises(ConverterError, match=r"(?s)Warp.*2.*'a'.*Blend.*'c'"):
        converter.load(graph)


def test_a_dataset_is_refused_with_the_place_to_cut():
    with graph_mode() as graph:
        batches = v1.data.Dataset.from_tensor_slices(X).batch(1)
        tf.negative(v1.data.make_one_shot_iterator(batches).get_next(), "y")
    with pytest.raises(ConverterError, match="--inputs IteratorGetNext"):
        converter.load(graph.as_graph_def(), outputs=["y"])
    model = converter.load(graph.as_graph_def(), inputs=["IteratorGetNext"])
    assert model.inputs["IteratorGetNext"].shape[1:] == (3,)


def test_stablehlo_is_refused(graph):
    types = dict.fromkeys(["Tin", "Tout"], v1.AttrValue(list={"type": [1]}))
    graph.node.add(name="jax", op="XlaCallModule", input=["y"], attr=types)
    with pytest.raises(ConverterError, match="StableHLO"):
        converter.load(graph)


def test_python_is_refused():
    with graph_mode() as graph:
        v1.py_func(abs, [v1.placeholder(tf.float32)], tf.float32)
    with pytest.raises(ConverterError, match="Python function"):
        converter.load(graph.as_graph_def())


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_unfrozen_graph_says_so(use_resource):
    with graph_mode() as graph:
        tf.negative(v1.Variable(W, name="w", use_resource=use_resource), "y")
    with pytest.raises(ConverterError, match=r"'w'.*not frozen"):
        converter.load(graph.as_graph_def())


def test_a_long_chain_needs_no_recursion(graph):
    for step in range(3000):
        last = graph.node[-1].name
        graph.node.add(name=f"y{step}", op="Neg", input=[last], attr={"T": {"type": 1}})
    np.testing.assert_array_equal(converter.load(graph)(x=X)["y2999"], Y)
