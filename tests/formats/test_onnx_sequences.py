"""Sequences, optionals and maps, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import converter
from converter import ConverterError
from tests.formats.onnx_text import assert_matches_runtime, assert_same, load, parse

X = np.arange(10, dtype=np.float32).reshape(2, 5)
ROWS = [X, X[:1] - 3, X[::-1] * 2]

# A sequence that is fed is handled at run time, and one that is built on import.
SEQUENCES = {
    "fed": ("seq(float[?, 5]) s", "", {"s": ROWS}),
    "built": (
        "float[2, 5] a, float[1, 5] b, float[2, 5] c",
        "s = SequenceConstruct(a, b, c)",
        dict(zip("abc", ROWS, strict=True)),
    ),
}


@pytest.mark.parametrize(
    ("inputs", "start", "feeds"), SEQUENCES.values(), ids=SEQUENCES
)
@pytest.mark.parametrize("position", ["p", "k"])
@pytest.mark.parametrize("at", [-3, -1, 0, 2])
def test_positions(inputs, start, feeds, position, at):
    text = f"""g ({inputs}, float[2, 5] x, int32 p) =>
            (item, more, fewer, longer, shorter, n) <int64 k = {{{at}}}> {{
        {start}
        item = SequenceAt(s, {position})
        more = SequenceInsert(s, x, {position})
        fewer = SequenceErase(s, {position})
        longer = SequenceInsert(s, x)
        shorter = SequenceErase(s)
        n = SequenceLength(more)
    }}"""
    assert_matches_runtime(parse(text), {**feeds, "x": -X, "p": np.array(at, np.int32)})


@pytest.mark.parametrize(
    ("node", "at"),
    [("At(s, p)", 3), ("At(s, p)", -4), ("Erase(s, p)", 3), ("Insert(s, x, p)", 4)],
)
def test_a_position_out_of_range_is_an_error(node, at):
    inputs = "seq(float[?, 5]) s, float[2, 5] x, int64 p"
    with pytest.raises(ConverterError, match="outside a sequence"):
        load(f"g ({inputs}) => (y) {{ y = Sequence{node} }}")(s=ROWS, x=X, p=at)


@pytest.mark.parametrize("shape", ["[2, 5]", "[A, B]", "[]"])
@pytest.mark.parametrize(
    ("call", "split"),
    [
        ("<axis = -1>(x)", 0),
        ("<axis = 1, keepdims = 0>(x)", 0),
        ("<axis = 1>(x, s)", 2),
        ("<axis = 1>(x, s)", 7),
        ("<axis = -1>(x, s)", [3, 0, 2]),
    ],
)
def test_split_to_sequence(shape, call, split):
    kind = "int64[?]" if isinstance(split, list) else "int64"
    text = f"g (float{shape} x, {kind} s) => (y) {{ y = SplitToSequence{call} }}"
    assert_matches_runtime(parse(text), {"x": X, "s": np.array(split)})
    fixed = load(text, constants={"s": split})
    assert_same(fixed(x=X)["y"], load(text)(x=X, s=split)["y"])


@pytest.mark.parametrize("split", [0, [2, 2], [6, -1]])
def test_a_split_must_fit(split):
    kind = "int64[2]" if isinstance(split, list) else "int64"
    model = load(f"g (float[5] x, {kind} s) => (y) {{ y = SplitToSequence(x, s) }}")
    with pytest.raises(ConverterError, match="length"):
        model(x=X[0], s=split)


@pytest.mark.parametrize("start", ["s = Identity(fed)", "s = SequenceConstruct(x, x)"])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("new_axis", [0, 1])
def test_concat_from_sequence(start, axis, new_axis):
    text = f"""g (seq(float[2, 5]) fed, float[2, 5] x) => (y) {{
        {start}
        y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(s)
    }}"""
    assert_matches_runtime(parse(text), {"fed": [X, -X, X * 2], "x": X})


def test_a_sequence_may_be_empty_or_hold_strings():
    text = """g (string[2] x) => (empty, full) {
        empty = SequenceEmpty<dtype = 8>()
        full = SequenceInsert(empty, x)
    }"""
    assert_matches_runtime(parse(text), {"x": np.array(["é", ""], object)})


OPTIONALS = """g (bool c, float[2, 5] x) => (maybe, has, y) {
    maybe = If(c) <
        then_branch = t () => (r) { r = Optional(x) },
        else_branch = e () => (r) { r = Optional<type = float[2, 5]>() }>
    has = OptionalHasElement(maybe)
    y = If(has) <
        then_branch = t () => (r) { r = OptionalGetElement(maybe) },
        else_branch = e () => (r) { r = Neg(x) }>
}"""


def test_optionals():
    feeds = [{"c": np.array(c), "x": X} for c in (True, False)]
    assert_matches_runtime(parse(OPTIONALS), *feeds)


def test_optionals_are_exported(tmp_path):
    load(OPTIONALS).save(tmp_path / "m.onnx")
    exported = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(exported, full_check=True)
    for c, expected in (
        (True, [X, np.array(True), X]),
        (False, [None, np.array(False), -X]),
    ):
        feeds = {"c": np.array(c), "x": X}
        assert_matches_runtime(exported, feeds)
        assert_same(list(converter.load(exported).run(feeds).values()), expected)


def test_an_empty_optional_cannot_be_read():
    model = load("g (optional(float[2, 5]) x) => (y) { y = OptionalGetElement(x) }")
    assert_same(model(x=X)["y"], X)
    with pytest.raises(ConverterError, match="empty"):
        model(x=None)


def test_a_map_is_a_dict():
    model = load("g (map(string, float) x) => (x) { }")
    assert model(x={"é": 1.5}) == {"x": {"é": 1.5}}
