import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import converter
from converter import ConverterError, Model, ops
from converter.ir import Builder, Program, TensorType, parameter
from tests.core.building import build
from tests.export.test_files import counter

FIXTURES = Path(__file__).parents[2] / "fixtures"


def echo(dtype, shape=None):
    return build(lambda x: x, x=TensorType(dtype, shape))


@pytest.mark.parametrize(
    ("dtype", "feed", "expected"),
    [
        ("float32", [1, 2.5], np.array([1, 2.5], "float32")),
        ("float32", np.inf, np.array(np.inf, "float32")),
        ("uint8", [0, 255], np.array([0, 255], "uint8")),
        ("int32", [], np.array([], "int32")),
        (object, ["é", b"\0"], np.array(["é".encode(), b"\0"], object)),
    ],
)
def test_feeds_are_converted(dtype, feed, expected):
    np.testing.assert_array_equal(
        echo(dtype).run({"x:0": feed})["y0"], expected, strict=True
    )


@pytest.mark.parametrize(
    ("dtype", "feed", "cause"),
    [
        ("int32", [1.0], "is float64"),
        ("uint8", [-1], "holds -1"),
        ("bool", [2], "holds 2"),
        ("float32", [1e300], r"holds 1e\+300"),
        ("float32", ["1"], "is text"),
        ("float32", [[1]], r"has shape \[1, 1\]"),
        (object, [1], "holds a int"),
    ],
)
def test_a_feed_that_would_change_its_meaning_is_refused(dtype, feed, cause):
    with pytest.raises(ConverterError, match=f"input 'x' must be .*{cause}"):
        echo(dtype, [1])(x=feed)


def test_wrong_names_and_clashing_sizes_are_refused():
    vector = TensorType("float32", ["n"])
    model = build(ops.add, left=vector, right=vector)
    with pytest.raises(ConverterError, match="Did you mean 'right'"):
        model(left=[1], rigth=[1])
    with pytest.raises(ConverterError, match="no value is fed for the input 'right'"):
        model(left=[1])
    with pytest.raises(ConverterError, match="'n' is 1 elsewhere"):
        model(left=[1], right=[1, 2])


def test_results_share_memory_with_nothing():
    weights = parameter("w", np.ones(3, "float32"))
    model = build(
        lambda x: [x, x[::-1], weights, ops.relu(-x) + x], x=TensorType("float32", [3])
    )
    x = np.array([-1, 0, 1], "float32")
    for result in model(x=x).values():
        result[...] = 7
    assert x.tolist() == [-1, 0, 1]
    assert [y.tolist() for y in model(x=x).values()] == [
        [-1, 0, 1],
        [1, 0, -1],
        [1, 1, 1],
        [0, 0, 1],
    ]


def test_results_and_gradients_share_no_memory_with_each_other():
    def formula(a, b):
        y = (a + b) * 2
        return [y, y, ops.reshape(y, [1, 1])]

    model = build(formula, a=TensorType("float32", [1]), b=TensorType("float32", [1]))
    feeds = {"a": [1], "b": [0]}
    for results in model.run(feeds), model.vjp(feeds, {"y0": [1]}):
        for result in results.values():
            result += 1
        assert {result.item() for result in results.values()} == {3}


def test_a_value_is_not_overwritten_while_a_view_of_it_lives():
    def formula(x):
        fresh = x + x
        return [fresh[::-1], ops.exp(fresh)]

    assert build(formula, x=TensorType("float32", [2]))(x=[0, 1])["y0"].tolist() == [
        2,
        0,
    ]


def test_state_lasts_until_reset_and_is_pickled():
    model = counter()
    assert [model(x=1)["y"], model(x=1)["y"]] == [11, 12]
    copy = pickle.loads(pickle.dumps(model))
    model.reset()
    assert [model(x=1)["y"], copy(x=1)["y"]] == [11, 13]


def test_gradients_see_the_current_state():
    with Builder() as builder:
        x, factor = (builder.input(TensorType("float32", [])) for _ in range(2))
        graph = builder.finish([x * factor, factor + 1])
    model = Model(Program(graph, ["x"], ["y"], state={"factor": np.ones((), "f")}))
    model(x=0)
    assert model.vjp({"x": 0}, {"y": 1})["x"] == model.gradient()(x=0)["x"] == 2


def test_new_parameters_leave_the_first_model_alone(tmp_path):
    model = build(
        lambda x: x * parameter("w", np.ones(2, "float32")),
        x=TensorType("float32", [2]),
    )
    changed = model.with_parameters({"w": [2, 3]})
    changed.save(tmp_path / "m.gport")
    results = [
        m(x=[1, 1])["y0"].tolist()
        for m in (model, changed, converter.load(tmp_path / "m.gport"))
    ]
    assert results == [[1, 1], [2, 3], [2, 3]]
    with pytest.raises(ConverterError, match="parameter 'w' must be float32"):
        model.with_parameters({"w": [1]})


@pytest.mark.parametrize("name", ["classifier.pb", "classifier.onnx"])
def test_eight_threads_get_their_own_results(name):
    model = converter.load(FIXTURES / name)
    shape = [3, *model.inputs["image"].shape[1:]]
    images = np.random.default_rng(0).random((200, *shape), "float32")
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda image: model(image=image)["logits"], images))
    np.testing.assert_array_equal(together, [model(image=x)["logits"] for x in images])


def test_memory_stays_flat_over_a_thousand_runs():
    model, image = (
        converter.load(FIXTURES / "classifier.pb"),
        np.load(FIXTURES / "images.npy"),
    )
    held = []
    tracemalloc.start()
    for runs in 20, 1000:
        for _ in range(runs):
            model(image=image)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 20_000
