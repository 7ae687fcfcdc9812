"""Recurrent layers. They stay whole until they run, so that an export can keep them.

Operands are laid out as ONNX has them. With D directions, G gates and H units:

    x         [time, batch, features]
    w, r      [D, G * H, features] and [D, G * H, H]
    bias      [D, 2 * G * H], that of w and then that of r
    states    [D, batch, H] each
    lengths   [batch], optional and last

The results are every hidden state, as `[time, D, batch, H]`, and the last states.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from converter import ops
from converter.ir import Primitive, TensorType, Value, require
from converter.ir.dtypes import INT64
from converter.ir.types import same_shape
from converter.ops import activations as units
from converter.ops.activations import widened

Activation: TypeAlias = tuple[str, *tuple[float, ...]]
"""A key of `ACTIVATIONS`, and that function's coefficients."""

Function: TypeAlias = Callable[[Value], Value]
Step: TypeAlias = Callable[..., Sequence[Value]]

ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "Relu": ops.relu,
    "Tanh": ops.tanh,
    "Sigmoid": ops.sigmoid,
    "Softsign": units.softsign,
    "Softplus": units.softplus,
    "Affine": lambda x, alpha, beta: x * alpha + beta,
    "ScaledTanh": lambda x, alpha, beta: ops.tanh(x * beta) * alpha,
    "HardSigmoid": units.hard_sigmoid,
    "LeakyRelu": lambda x, alpha: units.leaky_relu(x, slope=alpha),
    "ThresholdedRelu": units.thresholded_relu,
    "Elu": lambda x, alpha: units.elu(x, alpha=alpha),
}

DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
"""Whether each direction of a layer runs backwards."""


def scan(
    step: Step, xs: Value, initial: Sequence[Value], kept: int, backwards: bool = False
) -> tuple[list[Value], list[Value]]:
    """Run `step` on a time, the slice of `xs` at it, and the states.

    It gives `kept` items to stack, each of the first state's type, and the new states.
    """
    count, slices = ops.dim(xs, 0), ops.list_unstack(xs)

    def body(i: Value, *carried: Value) -> list[Value]:
        time = count - 1 - i if backwards else i
        results = step(time, ops.list_get(slices, time), *carried[kept:])
        pairs = zip(carried[:kept], results, strict=False)
        return [*(ops.list_set(items, time, y) for items, y in pairs), *results[kept:]]

    blank, sizes = ops.list_new(count, initial[0].dtype), ops.shape(initial[0])
    results = ops.for_loop(count, body, [*[blank] * kept, *initial])
    stacks = [ops.list_stack(items, sizes) for items in results[:kept]]
    return [ops.ensure_shape(y, [count, sizes]) for y in stacks], results[kept:]


def gates(x: Value, count: int, axis: int = -1) -> list[Value]:
    """Equal parts of an axis."""
    return ops.split(x, [ops.dim(x, axis) // count] * count, axis)


def _function(activation: Activation, clip: float | None = None) -> Function:
    name, *coefficients = activation
    return lambda x: ACTIVATIONS[name](
        x if clip is None else ops.clip(x, -clip, clip), *coefficients
    )


class Recurrent(Primitive):
    """A plain recurrent layer, and the base of the gated ones.

    `activations` has a tuple for each direction. `clip` bounds what a gate's is given.
    """

    multiple_results = True
    gate_count = state_count = 1
    own_weights = 0
    """How many further weights come between the states and the lengths."""

    def infer(
        self, x: Value, w: Value, r: Value, bias: Value, *rest: Value, **options: Any
    ) -> list[TensorType]:
        states = rest[: self.state_count]
        dtype = ops.common_dtype(x, w, r, bias, *states)
        require(x.ndim == r.ndim == 3, f"{x.type} and {r.type} must have rank 3")
        (time, batch, features), hidden = x.dims, r.dims[2]
        count, rows = len(DIRECTIONS[options["direction"]]), self.gate_count * hidden
        same_shape(w.shape, (count, rows, features))
        same_shape(r.shape, (count, rows, hidden))
        same_shape(bias.shape, (count, 2 * rows))
        for state in states:
            same_shape(state.shape, (count, batch, hidden))
        last = TensorType(dtype, [count, batch, hidden])
        return [TensorType(dtype, [time, count, batch, hidden]), *[last] * len(states)]

    def decompose(
        self,
        x: Value,
        *operands: Value,
        direction: str,
        activations: Sequence[Sequence[Activation]],
        **options: Any,
    ) -> list[Value]:
        count = 3 + self.state_count + self.own_weights
        lengths = ops.cast(operands[count], INT64) if operands[count:] else None
        if lengths is not None:
            lengths = ops.ensure_shape(lengths, [ops.dim(x, 1)])[:, None]
            fits = (lengths >= 0) & (lengths <= ops.dim(x, 0))
            ops.check(fits, "a sequence's length is out of range", lengths)
        runs = []
        for i, backwards in enumerate(DIRECTIONS[direction]):
            w, r, bias, *rest = (widened(value)[i] for value in operands[:count])
            initial, own = rest[: self.state_count], rest[self.state_count :]
            offset, cell = self.cell(r, bias, *own, names=activations[i], **options)
            # One product serves all times, and leaves the loop only that with r.
            inputs = ops.matmul(widened(x), w, transpose_b=True) + offset
            step = partial(_masked_step, cell, lengths)
            (hidden,), last = scan(step, inputs, initial, 1, backwards)
            if lengths is not None:  # ONNX Runtime's answer where ONNX gives none.
                last = [ops.where(lengths > 0, state, 0) for state in last]
            runs.append([hidden, *last])
        return [
            ops.cast(ops.stack(parts, 0 if i else 1), x.dtype)
            for i, parts in enumerate(zip(*runs, strict=True))
        ]

    def cell(self, *args: Any, **kwargs: Any) -> tuple[Value, Step]:
        """From one direction's weights: what to add to `x @ w.T`, and the step.

        The step takes a row of that sum and the states, and gives the next states.
        """
        raise NotImplementedError


def _masked_step(
    cell: Step, lengths: Value | None, time: Value, x: Value, *states: Value
) -> list[Value]:
    new = cell(x, *states)
    if lengths is None:
        return [new[0], *new]
    is_running = time < lengths
    kept = (ops.where(is_running, a, b) for a, b in zip(new, states, strict=True))
    return [ops.where(is_running, new[0], 0), *kept]


class Rnn(Recurrent):
    def cell(
        self, r: Value, bias: Value, *, names: Sequence[Activation], clip: float | None
    ) -> tuple[Value, Step]:
        f, weights = _function(names[0], clip), ops.matrix_transpose(r)
        return ops.add(*gates(bias, 2)), lambda x, h: [f(x + h @ weights)]


class Gru(Recurrent):
    """The gates are update, reset and candidate."""

    gate_count = 3

    def cell(
        self,
        r: Value,
        bias: Value,
        *,
        names: Sequence[Activation],
        clip: float | None,
        resets_after: bool,
    ) -> tuple[Value, Step]:
        f, g = (_function(name, clip) for name in names)
        edge, weights = 2 * ops.dim(r, 1), ops.matrix_transpose(r)
        to_gates, to_candidate = weights[:, :edge], weights[:, edge:]
        input_bias, state_bias = gates(bias, 2)

        def step(x: Value, h: Value) -> list[Value]:
            update, reset = gates(f(x[:, :edge] + h @ to_gates + state_bias[:edge]), 2)
            if resets_after:
                memory = reset * (h @ to_candidate + state_bias[edge:])
            else:
                memory = (reset * h) @ to_candidate + state_bias[edge:]
            return [(1 - update) * g(x[:, edge:] + memory) + update * h]

        return input_bias, step


class Lstm(Recurrent):
    """The gates are input, output, forget and candidate.

    The hidden and cell states are followed by peepholes, `[D, 3 * H]`.
    """

    gate_count, state_count, own_weights = 4, 2, 1

    def cell(
        self,
        r: Value,
        bias: Value,
        peepholes: Value,
        *,
        names: Sequence[Activation],
        clip: float | None,
        couples_gates: bool,
    ) -> tuple[Value, Step]:
        f, g = (_function(name, clip) for name in names[:2])
        weights, squash = ops.matrix_transpose(r), _function(names[2])
        peeps = not is_all_zero(peepholes)
        peep_in, peep_out, peep_forget = gates(peepholes, 3)

        def gate(x: Value, peephole: Value, c: Value) -> Value:
            return f(x + peephole * c if peeps else x)

        def step(x: Value, h: Value, c: Value) -> list[Value]:
            to_in, to_out, to_forget, candidate = gates(x + h @ weights, 4)
            admit = gate(to_in, peep_in, c)
            keep = 1 - admit if couples_gates else gate(to_forget, peep_forget, c)
            c = keep * c + admit * g(candidate)
            return [gate(to_out, peep_out, c) * squash(c), c]

        return ops.add(*gates(bias, 2)), step


def is_all_zero(x: Value) -> bool:
    return x.constant is not None and not x.constant.any()


rnn: Rnn = Rnn("rnn")
gru: Gru = Gru("gru")
lstm: Lstm = Lstm("lstm")
