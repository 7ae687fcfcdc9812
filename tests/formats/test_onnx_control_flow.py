"""If, Loop, Scan and SequenceMap, against ONNX Runtime or the specification."""

import numpy as np
import pytest

from converter import ConverterError
from tests.formats.onnx_text import assert_matches_runtime, assert_same, load, parse

X = np.float32([1, -2, 3])
TRUE, FALSE = np.array(True), np.array(False)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("opset", [9, 11, 13, 16, 21, 25])
def test_nested_ifs_read_outer_values(opset):
    text = """g (bool a, bool[1] b, float[N] x) => (float[?] y) <float[1] w = {2}> {
        y = If(a) <
            then_branch = t () => (float[?] r) {
                r = If(b) <
                    then_branch = tt () => (float[?] p) { p = Mul(late, w) },
                    else_branch = te () => (float[?] q) { q = Concat<axis=0>(x, w) }>
            },
            else_branch = e () => (float[?] s) <float[1] v = {5}> { s = Add(x, v) }>
        late = Neg(x)
    }"""
    feeds = [
        {"a": a, "b": b[None], "x": X} for a in (TRUE, FALSE) for b in (TRUE, FALSE)
    ]
    assert_matches_runtime(parse(text, opset), *feeds)


def test_only_the_taken_branch_runs():
    model = load("""g (bool c, float[N] x) => (float[?, ?] y) {
        y = If(c) <
            then_branch = t () => (r) <int64[2] s = {2, 2}> { r = Reshape(x, s) },
            else_branch = e () => (r) { r = Identity(x) }>
    }""")
    assert_same(model(c=False, x=X)["y"], X)


def test_a_branch_that_the_shapes_rule_out_is_not_held_against_the_model():
    text = """g (bool c, float[3] x) => (y) {
        y = If(c) <
            then_branch = t () => (r) <int64[1] a = {0}> { r = Squeeze(x, a) },
            else_branch = e () => (r) { r = Identity(x) }>
    }"""
    assert_same(load(text, constants={"c": False})(x=X)["y"], X)
    assert_same(load(text)(c=False, x=X)["y"], X)
    with pytest.raises(ConverterError, match="Squeeze"):
        load(text)(c=True, x=X)


def test_any_other_fault_in_a_branch_is_refused_on_import_however_deep():
    text = "r0 = Neg<fast = 1>(x)"
    for i in range(1, 26):
        text = f"""r{i} = If(c) <then_branch = t () => (r{i - 1}) {{ {text} }},
            else_branch = e () => (q{i}) {{ q{i} = Neg(x) }}>"""
    with pytest.raises(ConverterError, match="fast"):
        load(f"g (bool c, float[3] x) => (r25) {{ {text} }}")


LOOP = """g (int64 m, bool c, float[3] x) => (float[3] last, float[?, 3] all) {
    last, all = Loop(%s, x) <body = b (int64 i, bool go, float[3] v) =>
            (bool more, float[3] next, float[3] each) <int64 two = {2}> {
        more = Less(i, two)
        next = Add(v, x)
        each = Neg(next)
    }>
}"""


@pytest.mark.parametrize("opset", [9, 11, 13, 16, 25])
@pytest.mark.parametrize("controls", ["m, c", '"", c'])
def test_loop(opset, controls):
    cases = [(5, TRUE), (2, TRUE), (0, TRUE), (-1, TRUE), (5, FALSE)]
    feeds = [{"m": np.array(m), "c": c, "x": X} for m, c in cases]
    assert_matches_runtime(parse(LOOP % controls, opset), *feeds)


def test_a_loop_with_no_condition_input_ignores_that_of_its_body():
    assert_same(load(LOOP % 'm, ""')(m=5, c=True, x=X)["last"], 6 * X)


def test_a_loop_that_cannot_end_is_refused():
    with pytest.raises(ConverterError, match="never end"):
        load(LOOP % '"", ""')


def nested_loops(depth):
    text = "y0 = Neg(x)"
    for i in range(1, depth + 1):
        text = f"""y{i} = Loop(m, "") <body = b (int64 i{i}, bool go{i}) =>
            (bool k{i}, y{i - 1}) {{ k{i} = Identity(go{i}) {text} }}>"""
    return f"g (int64 m, float[3] x) => (y{depth}) {{ {text} }}"


def test_loops_that_collect_results_nest_only_so_deep():
    found = load(nested_loops(6))(m=2, x=X)["y6"]
    assert_same(found, np.broadcast_to(-X, [2] * 6 + [3]))
    with pytest.raises(ConverterError, match="6 deep"):
        load(nested_loops(20))


def test_a_carried_value_may_grow():
    text = """g (int64 m, float[3] x) => (float[?] y) <bool c = {1}> {
        y = Loop(m, c, x) <body = b (int64 i, bool go, float[?] v) =>
                (bool k, float[?] w) {
            k = Identity(go)
            w = Concat<axis=0>(v, v)
        }>
    }"""
    assert_matches_runtime(parse(text), {"m": np.array(3), "x": X})
    assert not isinstance(load(text).outputs["y"].shape[0], int)


@pytest.mark.parametrize("opset", [9, 11, 16, 25])
@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_axes = [0, 0]",
        "scan_input_directions = [1, 0], scan_output_directions = [1]",
        "scan_input_axes = [1, 1], scan_output_axes = [1]",
        "scan_input_axes = [-1, 1], scan_output_axes = [-1],"
        " scan_output_directions = [1]",
    ],
)
def test_scan(opset, attributes):
    text = f"""g (float[1] s, float[A, B] x, float[A, B] z) => (last, all) {{
        last, all = Scan(s, x, z) <num_scan_inputs = 2, {attributes},
            body = b (float[1] v, float[?] p, float[?] q) => (float[1] w, float[?] r) {{
                w = Add(v, s)
                t = Mul(p, w)
                r = Sub(t, q)
        }}>
    }}"""
    feeds = {"s": np.float32([2]), "x": counting(2, 3), "z": counting(2, 3) ** 2}
    assert_matches_runtime(parse(text, max(opset, 11 * ("-" in attributes))), feeds)


def test_scan_inputs_must_have_one_length():
    model = load("""g (float[A] x, float[B] z) => (all) {
        all = Scan(x, z) <num_scan_inputs = 2, body = b (p, q) => (r) { r = Add(p, q) }>
    }""")
    with pytest.raises(ConverterError, match="length"):
        model(x=X[:2], z=X)


@pytest.mark.parametrize("lengths", ["n", '""'])
@pytest.mark.parametrize("direction", [0, 1])
def test_batched_scan_of_opset_8(lengths, direction):
    text = f"""g (int64[2] n, float[2, 4] s, float[2, 3, 4] x) => (last, all) {{
        last, all = Scan({lengths}, s, x) <num_scan_inputs = 1,
            directions = [{direction}],
            body = b (float[4] v, float[4] p) => (float[4] w, float[4] r) {{
                w = Add(v, p)
                r = Neg(w)
        }}>
    }}"""
    feeds = {"n": np.int64([3, 2]), "s": counting(2, 4), "x": counting(2, 3, 4)}
    assert_matches_runtime(parse(text, 8), feeds)


def test_sequence_map():
    text = """g (seq(float[?]) xs, float[1] k) => (seq(float[?]) ys) {
        ys = SequenceMap(xs, k) <body = b (float[?] p, float[1] q) => (float[?] r) {
            t = Mul(p, q)
            r = Add(t, k)
        }>
    }"""
    assert_matches_runtime(parse(text), {"xs": [X, X[:1]], "k": np.float32([3])})


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (
            "y = If(c) <then_branch = t () => (p, q) { p = Neg(x) q = Neg(x) },"
            " else_branch = e () => (r) { r = Neg(x) }>",
            "numbers of results",
        ),
        ("y = If(c) <then_branch = t () => (p) { p = Neg(x) }>", "else_branch"),
        ('y = Loop("", c, x) <body = b (i) => (r) { r = Neg(x) }>', "inputs"),
        ("y = Scan(x) <num_scan_inputs = 2, body = b (p) => (r) { r = Neg(p) }>", "2"),
    ],
)
def test_malformed_control_flow(node, words):
    with pytest.raises(ConverterError, match=words):
        load(f"g (bool c, float[3] x) => (y) {{ {node} }}")
