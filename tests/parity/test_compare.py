"""The verdict on one output."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from converter import ConverterError
from converter.parity.compare import EXACT, Tolerance, compare, excess_over_rounding
from converter.parity.options import Options

USUAL = Tolerance(1e-3, 1e-4)
NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


def verdict(expected, actual, tolerance=USUAL):
    return compare("y", [expected], [actual], tolerance)


def test_the_largest_errors_are_found_with_their_places():
    expected = [np.ones((2, 2)), np.array([[100, 0.01], [5, 0]])]
    actual = [np.ones((2, 2)), np.array([[101, 0.02], [5, 0]])]
    result = compare("y", expected, actual, USUAL)
    assert (result.differing, result.elements, result.sample) == (2, 8, 1)
    assert (result.absolute.error, result.absolute.index) == (1, (0, 0))
    assert (result.relative.error, result.relative.index) == (1, (0, 1))
    assert "101.0 where 100.0 is expected, at [0, 0] of sample 1" in result.problem


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[arrays(np.float32, 4, elements=st.floats(width=32))] * 2)
def test_the_count_is_that_of_isclose(expected, actual):
    close = np.isclose(actual.astype(float), expected.astype(float), *USUAL, True)
    assert verdict(expected, actual).differing == np.count_nonzero(~close)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (f32(NAN), f32(0)),
        (f32(0), f32(NAN)),
        (f32(INF), f32(-INF)),
        (f32(INF), f32(3e38)),
        (f32(1), np.ones(1)),
        (f32(1), f32(1)[None]),
        (np.array([2**62]), np.array([2**62 + 1])),
        (np.array([-(2**63)]), np.array([2**63 - 1])),
        (np.array(True), np.array(False)),
        (np.array([b"a\0"], object), np.array([b"a"], object)),
        ([f32(1)], [f32(1), f32(1)]),
        ([f32(1)], f32(1)),
        (None, f32(1)),
        ({"a": 0.5}, {"b": 0.5}),
        ([{1: 0.5}], [{1: 0.6}]),
    ],
)
def test_differences(expected, actual):
    tolerance = Options().tolerances({"y": expected})["y"]
    assert not verdict(expected, actual, tolerance).ok


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (f32(NAN, INF, -INF, 1), f32(NAN, INF, -INF, 1.0005)),
        (np.array(["é"], object), np.array(["é".encode()], object)),
        (np.array(1j, np.complex64), np.array(1.0001j, np.complex64)),
        (f32(1).astype(ml_dtypes.bfloat16), f32(1.01).astype(ml_dtypes.bfloat16)),
        ([{1: 0.5}], [{1: 0.50001}]),
    ],
)
def test_agreements(expected, actual):
    result = verdict(expected, actual, Options().tolerances({"y": expected})["y"])
    assert result.ok and not result.vacuous


@pytest.mark.parametrize(
    ("value", "reason"),
    [(f32(), "no elements"), (f32(NAN, NAN), "all NaN"), (f32(1e-5, 0), "within")],
)
def test_an_empty_pass_says_so(value, reason):
    result = verdict(value, value)
    assert result.ok and reason in result.vacuous


def test_tolerances_go_by_dtype_and_by_name():
    results = {"a": f32(1), "b:0": f32(1), "c": np.ones(1), "i": np.array([1])}
    results["j"] = results["i"]
    chosen = Options(atol={"*": 0.5, "b": 0.25, "j": 1}).tolerances(results)
    assert list(chosen.values()) == [
        (1e-3, 0.5),
        (1e-3, 0.25),
        (1e-6, 0.5),
        EXACT,
        (0, 1),
    ]
    with pytest.raises(ConverterError, match="no output 'z'"):
        Options(rtol={"z": 1}).tolerances(results)


@pytest.mark.parametrize(
    "options",
    [
        {"atol": -1},
        {"rtol": NAN},
        {"samples": 0},
        {"timeout": 0},
        {"ranges": {"x": (2, 1)}},
    ],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(ConverterError):
        Options(**options)


def test_a_node_is_not_blamed_for_cancellation_nor_excused_by_a_mask():
    assert excess_over_rounding(f32(5, 1e-9, -4), f32(5, 1e-6, -4)) < 1
    assert excess_over_rounding(f32(-3e38, 1, 2), f32(-3e38, 1.01, 2)) > 1
    assert excess_over_rounding(f32(1e-9), f32(2e-9), [f32(1e-9)]) > 1
