import numpy as np
import pytest

import converter
from converter import ConverterError, ops
from converter.ir import Origin, TensorType, parameter, using_origin
from tests.core.building import build
from tests.families.cases import normal, run_onnx_runtime, run_tensorflow, tf_graph
from tests.families.routes import table

VECTOR = TensorType("float64", ["n"])


def test_every_primitive_has_a_gradient_or_says_that_it_has_none():
    by_driver = {ops.if_, ops.while_}
    lacking = [
        name
        for name, primitive in ops.all_primitives().items()
        if primitive.is_differentiable
        and not (
            primitive.defines("vjp")
            or primitive.defines("decompose")
            or primitive in by_driver
        )
    ]
    assert not lacking


def test_what_an_output_does_not_depend_on_gets_zeros():
    model = build(lambda a, b: [a * a, ops.stop_gradient(b) * a], a=VECTOR, b=VECTOR)
    found = model.vjp({"a": [3], "b": [5]}, {"y1": [2]})
    assert {name: x.tolist() for name, x in found.items()} == {"a": [10], "b": [0]}


def test_bad_requests_are_refused():
    def formula(x, count):
        with using_origin(Origin("wall", "PreventGradient")):
            return [ops.prevent_gradient(x), x * x]

    model = build(formula, x=VECTOR, count=TensorType("int32", ()))
    feeds = {"x": [1, 2], "count": 1}
    with pytest.raises(ConverterError, match="cannot differentiate node 'wall'"):
        model.vjp(feeds, {"y0": [1, 1]})
    with pytest.raises(ConverterError, match="'count' is int32"):
        model.vjp(feeds, {"y1": [1, 1]}, wrt="count")
    with pytest.raises(ConverterError, match=r"'y1'.* shape \[1\], not \[2\]"):
        model.vjp(feeds, {"y1": [1]})


@pytest.mark.parametrize(
    ("formula", "second_derivative"),
    [
        (ops.sin, lambda x: -np.sin(x)),
        (lambda x: ops.for_loop(3, lambda _, y: [y * x], [x]), lambda x: 12 * x**2),
        (lambda x: ops.cond(x[0] < 1, lambda: [x**3], lambda: [x]), lambda x: 6 * x),
        (ops.reduce_prod, lambda x: np.array([x[1] + x[2], x[0] + x[2], x[0] + x[1]])),
    ],
)
@pytest.mark.filterwarnings("ignore::converter.ConverterWarning")
def test_a_gradient_is_a_model_that_can_be_differentiated_and_saved(
    formula, second_derivative, tmp_path
):
    x = np.array([0.0, 2.0, -3.0])
    twice = build(formula, x=VECTOR).gradient().gradient()
    for name in "m.gport", "m.onnx", "m.pb":
        twice.save(tmp_path / name)
    results = [
        twice(x=x)["x"],
        converter.load(tmp_path / "m.gport")(x=x)["x"],
        *run_onnx_runtime(str(tmp_path / "m.onnx"), None, {"x": x}),
        *run_tensorflow((tmp_path / "m.pb").read_bytes(), ["x_1"], {"x": x}),
    ]
    np.testing.assert_allclose(results, [second_derivative(x)] * 4, atol=1e-6)


def test_parameters_in_a_loop_have_gradients_that_follow_updates():
    weights = parameter("w", np.array([2.0]))
    model = build(lambda x: ops.for_loop(3, lambda _, y: [y * weights], [x]), x=VECTOR)
    for version, slope in (model, 12), (model.with_parameters({"w": [3]}), 27):
        assert version.vjp({"x": [1]}, {"y0": [1]}, wrt="w")["w"] == [slope]
        assert version.gradient(wrt="w")(x=[1])["w"] == [slope]


def recurrence(x):
    """Each item is read back from the list that the loop is writing."""
    import tensorflow as tf

    items = tf.TensorArray(x.dtype, 5, clear_after_read=False, element_shape=[3])
    items = items.write(0, x).write(1, tf.sin(x))

    def step(i, items):
        return i + 1, items.write(i, items.read(i - 1) * items.read(i - 2) + x)

    return tf.while_loop(lambda i, _: i < 5, step, [2, items])[1].stack()


def nested(x, weights):
    import tensorflow as tf

    def outer(total, row):
        def inner(j, y):
            return j + 1, tf.cond(j < 1, lambda: tf.tanh(y * weights), lambda: y + row)

        return tf.while_loop(lambda j, _: j < 3, inner, [0, total])[1]

    return tf.scan(outer, x, weights)


def in_tensorflow_1(function):
    def build(*tensors):
        import tensorflow as tf

        tf.compat.v1.disable_control_flow_v2()
        try:
            return function(*tensors)
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return build


CASES = [
    tf_graph(label, wrap(function), *inputs)
    for label, function, inputs in [
        ("recurrence", recurrence, [normal(3)]),
        ("nested", nested, [normal(4, 3), normal(3)]),
    ]
    for wrap in (lambda f: f, in_tensorflow_1)
]

test_loops = table(CASES)


def test_the_gradient_through_a_tensorflow_1_loop_is_tensorflows():
    import tensorflow as tf

    def with_gradients(x, weights):
        y = nested(x, weights)
        return [y, *tf.gradients(y, [x, weights])]

    case = tf_graph("nested", in_tensorflow_1(with_gradients), normal(4, 3), normal(3))
    y, *expected = case.expected
    model = converter.load(case.source()[0], inputs=list(case.feeds), outputs=["y0"])
    for got, want in zip(
        model.vjp(case.feeds, {"y0": np.ones_like(y)}).values(), expected, strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("region", ["cond", "while_loop"])
def test_a_gradient_uses_the_draws_of_its_own_forward_pass(region):
    import tensorflow as tf

    def dropped(x):
        if region == "cond":
            y = tf.cond(x[0] > 0, lambda: tf.nn.dropout(x, 0.5), lambda: x)
        else:
            (y,) = tf.while_loop(
                lambda _: True,
                lambda y: [tf.nn.dropout(y, 0.3)],
                [x],
                maximum_iterations=2,
            )
        return y * y / 2

    case = tf_graph(region, dropped, np.ones(2000, "float32"))
    model = converter.load(case.source()[0], outputs=["y0"])
    found = model.vjp(case.feeds, {"y0": np.ones(2000, "float32")})["x0"]
    # A second set of draws would keep only half as many.
    assert 850 < np.count_nonzero(found) < 1150
    np.testing.assert_allclose(
        found[found > 0], 4 if region == "cond" else 0.7**-4, 1e-5
    )
