"""Each core primitive keeps its result in each target, for every dtype.

The family tables tie the primitives to the frameworks. This ties the rules to them.
"""

import numpy as np
import pytest

from converter import ops
from tests.core.building import build_for
from tests.families.cases import run_onnx_runtime, run_tensorflow
from tests.families.routes import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::converter.ConverterWarning")

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS = FLOATS + INTEGERS
ANY = [*NUMBERS, "bool", "object"]


def edge_values(dtype):
    """Ten values that targets get wrong, if they get any wrong."""
    if dtype in FLOATS:
        return np.array(
            [2.5, -0.0, 0, np.nan, -3.5, np.inf, 1, -np.inf, 0.3, -7], dtype
        )
    if dtype in INTEGERS:
        top = np.iinfo(dtype).max
        signed = [-7, -top, -2] if dtype.startswith("int") else [7, top // 2 + 2, 2]
        return np.array([3, top - 1, 1, top, 5, top // 3, 4, *signed], dtype)
    return np.array([b"a", b"", b"bc", b"", b"d"] * 2, object).astype(dtype)


def pairs(function):
    return lambda x: function(x[:, None], x)


def rows(reduce, axis=1):
    return lambda x: reduce(ops.reshape(x, (5, 2)), axis)


def of_nothing(reduce):
    return lambda x: reduce(ops.reshape(x, (5, 2))[:0], 0)


def scatter(reduction):
    return lambda x: ops.scatter_nd(x, [[1], [-1], [3], [1]], x[4:8], reduction)


FORMULAS = {
    **{
        f.name: (pairs(f), NUMBERS)
        for f in (
            *(
                ops.add,
                ops.subtract,
                ops.multiply,
                ops.divide,
                ops.floor_divide,
                ops.fmod,
            ),
            *(ops.floor_mod, ops.maximum, ops.minimum, ops.less, ops.less_equal),
        )
    },
    **{
        f.name: (f, NUMBERS)
        for f in (ops.negative, ops.absolute, ops.sign, ops.relu, ops.relu6)
    },
    **{
        f.name: (f, FLOATS)
        for f in (
            *(
                ops.floor,
                ops.ceil,
                ops.rint,
                ops.sqrt,
                ops.exp,
                ops.log,
                ops.sin,
                ops.cos,
            ),
            *(ops.tanh, ops.sigmoid, ops.is_nan, ops.is_inf),
        )
    },
    **{
        f.name: (rows(f), NUMBERS)
        for f in (
            ops.reduce_sum,
            ops.reduce_prod,
            ops.reduce_max,
            ops.reduce_min,
            ops.cumsum,
        )
    },
    **{
        f"{f.name} of nothing": (of_nothing(f), NUMBERS)
        for f in (ops.reduce_sum, ops.reduce_prod, ops.reduce_max, ops.reduce_min)
    },
    **{f"scatter {how}": (scatter(how), NUMBERS) for how in ("add", "mul")},
    "product of all": (lambda x: ops.reduce_prod(x[None], keepdims=True), INTEGERS),
    "argmax": (lambda x: ops.argmax(x[4:], 0), NUMBERS),
    "mean": (rows(ops.reduce_mean), FLOATS),
    "mean of nothing": (of_nothing(ops.reduce_mean), FLOATS),
    "atan2": (pairs(ops.atan2), FLOATS),
    "power": (pairs(ops.power), FLOATS),
    "cube": (lambda x: x**3, ["int32", "int64"]),
    "clip": (lambda x: ops.clip(x, 1, 4), NUMBERS),
    "matmul": (lambda x: x[:, None] @ x[None], [*FLOATS, "int32", "int64"]),
    "matmul of nothing": (lambda x: x[:, None][:, :0] @ x[None][:0], FLOATS),
    "equal": (pairs(ops.equal), ANY),
    "where": (lambda x: ops.where(np.arange(10) % 3 == 0, x, x[::-1]), ANY),
    "pad": (lambda x: ops.pad(x, [(2, 1)], x[0]), ANY),
    "tile": (lambda x: ops.tile(x[None], [2, 2]), ANY),
    "broadcast": (lambda x: ops.broadcast_to(x[:, None], [2, 10, 3]), ANY),
    "broadcast to nothing": (lambda x: ops.broadcast_to(x[:1], [0]), ["float32"]),
    "backward slices": (
        lambda x: [x[-20::-1], x[8:20:-1], x[7:1:-2], x[: ops.END : -1]],
        ANY,
    ),
    "gather": (
        lambda x: [ops.gather(x, [[1, -1]]), ops.gather_nd(x, [[-2], [0]])],
        ANY,
    ),
    "scatter": (scatter("replace"), ANY),
    "nonzero": (lambda x: [ops.nonzero(x), ops.nonzero(x[0])], ["bool"]),
    "any": (lambda x: [rows(f)(x) for f in (ops.reduce_any, ops.reduce_all)], ["bool"]),
    "list": (lambda x: ops.list_stack(ops.list_resize(ops.list_unstack(x), 12)), ANY),
}


@pytest.mark.parametrize("suffix", ["onnx", "pb"])
@pytest.mark.parametrize("name", FORMULAS)
def test_export_keeps_the_result(name, suffix, tmp_path):
    formula, dtypes = FORMULAS[name]
    run = run_onnx_runtime if suffix == "onnx" else run_tensorflow
    path = tmp_path / f"model.{suffix}"
    for dtype in dtypes:
        feeds = {"x": edge_values(dtype)}
        model = build_for(formula, feeds)
        model.save(path)
        results = run(path.read_bytes(), list(model.outputs), feeds)
        for got, want in zip(results, model.run(feeds).values(), strict=True):
            assert_close(got, want, precision=4)
