import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converter import ConverterError
from converter.ir.sizes import (
    Symbol,
    evaluate,
    fresh,
    is_nonnegative,
    named,
    symbols_of,
)
from converter.ir.types import broadcast_shapes

n, m = named("n"), named("m")

leaves = st.sampled_from(["n", "m"]) | st.integers(-5, 5)
expressions = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(
            st.sampled_from([operator.add, operator.sub, operator.mul]), inner, inner
        )
        | st.tuples(
            st.sampled_from([operator.floordiv, operator.mod]),
            inner,
            st.just("m") | st.integers(1, 5),
        )
    ),
    max_leaves=8,
)


def work_out(expression, values):
    if isinstance(expression, tuple):
        function, *operands = expression
        return function(*(work_out(operand, values) for operand in operands))
    return values.get(expression, expression)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(expressions, st.integers(0, 40), st.integers(1, 9))
def test_symbolic_arithmetic_agrees_with_integers(expression, a, b):
    size, number = (
        work_out(expression, {"n": n, "m": m}),
        work_out(expression, {"n": a, "m": b}),
    )
    assert number >= 0 or not is_nonnegative(size)
    if all(symbol.name for symbol in symbols_of(size)):
        assert evaluate(size, {Symbol("n"): a, Symbol("m"): b}) == number


def test_equal_sizes_compare_equal():
    assert (n + 1) * (n - 1) == n * n - 1
    assert 6 * n * m // (3 * m) == 2 * n
    assert ((n + 1) // 2 + 1) // 2 == (n + 3) // 4
    assert n - n == 0
    assert fresh() != fresh()


def test_sizes_print_as_formulas():
    assert [str(s) for s in (2 * n - 1, (n + 1) // 2, n + fresh())] == [
        "2*n - 1",
        "(n + 1)//2",
        "?",
    ]


def test_a_size_that_keeps_growing_becomes_unknown():
    size = n + m
    for _ in range(100):
        size = size * size + 1
    assert str(size) == "?"


def test_broadcasting_claims_no_more_than_it_knows():
    assert broadcast_shapes((n, 1, n), (4, m, 1)) == (4, m, n)
    assert broadcast_shapes((n,), (m,))[0] not in (n, m)
    with pytest.raises(ConverterError, match=r"\[2\] and \[3\] do not broadcast"):
        broadcast_shapes((2,), (3,))
