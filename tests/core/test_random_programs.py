"""Random programs must agree with plain NumPy by every route."""

import itertools
from functools import cache, partial

import numpy as np
import pytest

import converter
from converter.ir import TensorType
from converter.ir.sizes import Symbol, evaluate, symbols_of
from tests.core.building import build
from tests.core.random_programs import (
    INPUTS,
    RandomProgram,
    numpy_library,
    primitive_library,
)
from tests.families.cases import run_onnx_runtime, run_tensorflow

pytestmark = [
    pytest.mark.parametrize("seed", range(16)),
    pytest.mark.filterwarnings("ignore::converter.ConverterWarning"),
]

drawn = cache(RandomProgram)


def model_of(program, dtype):
    weights = {name: w.astype(dtype) for name, w in program.weights.items()}
    types = {name: TensorType(dtype, shape) for name, shape in INPUTS.items()}
    return build(partial(program, primitive_library(weights)), **types)


def assert_agrees(program, run, count=None):
    for sample in program.samples[:count]:
        results = run({name: x.astype(np.float32) for name, x in sample.items()})
        expected = program(program.numpy, *sample.values())
        for got, want in zip(results, expected, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, 1e-3, 1e-3)


def assert_types_hold(model, feeds, results):
    sizes = {
        Symbol(name): size
        for key, x in feeds.items()
        for name, size in zip(INPUTS[key], x.shape, strict=True)
    }
    for name, result in results.items():
        for declared, size in zip(model.outputs[name].shape, result.shape, strict=True):
            if all(symbol.name for symbol in symbols_of(declared)):
                assert evaluate(declared, sizes) == size


def checked_run(model, feeds):
    results = model.run(feeds)
    assert_types_hold(model, feeds, results)
    arrays = [*results.values(), *feeds.values(), *model.parameters.values()]
    assert not any(
        np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)
    )
    return results.values()


def test_run(seed, tmp_path):
    program = drawn(seed)
    model = model_of(program, np.float32)
    model.save(tmp_path / "model.gport")
    updated = model.with_parameters(model.parameters)
    for variant in model, updated, converter.load(tmp_path / "model.gport"):
        assert_agrees(program, partial(checked_run, variant))


def test_onnx(seed, tmp_path):
    program, path = drawn(seed), tmp_path / "model.onnx"
    model = model_of(program, np.float32)
    model.save(path)
    assert_agrees(program, partial(run_onnx_runtime, str(path), list(model.outputs)))


def test_tensorflow(seed, tmp_path):
    program, path = drawn(seed), tmp_path / "model.pb"
    model = model_of(program, np.float32)
    model.save(path)
    run = partial(run_tensorflow, path.read_bytes(), list(model.outputs))
    # With oneDNN, TensorFlow's convolution of an empty batch has the wrong shape.
    assert_agrees(program, run, count=2)


def test_gradient(seed, tmp_path, step=1e-6):
    program = drawn(seed)
    model = model_of(program, np.float64)

    def outputs(values):
        results = program(numpy_library(values), *(values[name] for name in INPUTS))
        return dict(zip(model.outputs, results, strict=True))

    for sample in program.samples:
        values = sample | program.weights
        seeds = {name: program.normal(y.shape) for name, y in outputs(values).items()}
        found = model.vjp(sample, seeds, [*sample, *model.parameters])
        for name, gradient in found.items():
            assert gradient.shape == values[name].shape
        directions = {name: program.normal(x.shape) for name, x in found.items()}
        losses = []
        for shift in -step, step:
            moved = {name: values[name] + shift * d for name, d in directions.items()}
            results = outputs(values | moved)
            losses.append(sum(np.vdot(seeds[name], results[name]) for name in seeds))
        slope = sum(np.vdot(found[name], directions[name]) for name in found)
        assert slope == pytest.approx((losses[1] - losses[0]) / (2 * step), 1e-4, 1e-4)
