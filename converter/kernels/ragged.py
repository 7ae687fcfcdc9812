"""Ragged tensors as single strings, which stand in for TensorFlow's variants."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence

import numpy as np

from converter.ir.dtypes import STRING, Array, DType

Ragged = Sequence[Array]
"""The row splits of each ragged axis, and last the values."""


def encode(ragged: Ragged) -> bytes:
    *nested, values = ragged
    pieces = list(values.flat) if values.dtype == STRING else [values.tobytes()]
    header = [[splits.tolist() for splits in nested], values.dtype.name, values.shape]
    text = json.dumps([*header, list(map(len, pieces))])
    return b"".join([text.encode(), b"\n", *pieces])


def decode(encoded: bytes, dtype: DType, depth: int) -> Ragged:
    header, _, body = encoded.partition(b"\n")
    nested, name, shape, lengths = json.loads(header or b"[[], null, [], []]")
    if (name, len(nested)) != (dtype.name, depth):
        raise ValueError(f"it is not given {dtype} values with {depth} ragged axes")
    if dtype == STRING:
        edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        values = np.array([body[start:stop] for start, stop in edges], STRING)
    else:
        values = np.frombuffer(body, dtype)
    return [*(np.array(splits, np.int64) for splits in nested), values.reshape(shape)]


def unstack(ragged: Ragged) -> list[Ragged]:
    """The rows along the first axis."""
    if len(ragged) == 1:
        return [[ragged[0][i, ...]] for i in range(len(ragged[0]))]
    outer, *nested, values = ragged
    rows: list[Ragged] = []
    for start, stop in itertools.pairwise(outer):
        row = []
        for splits in nested:
            row.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        rows.append([*row, values[start:stop]])
    return rows


def stack(rows: Sequence[Ragged], dtype: DType, depth: int) -> Ragged:
    """One more ragged axis, in front of the `depth` that each row has."""
    counts = np.array([len(row[0]) - (depth > 0) for row in rows], np.int64)
    lengths = [[np.diff(row[level]) for row in rows] for level in range(depth)]
    nested = [
        np.cumsum(np.concatenate([[0], *parts])) for parts in [[counts], *lengths]
    ]
    filled = [row[-1] for row in rows if len(row[-1])] or [row[-1] for row in rows[:1]]
    return [*nested, np.concatenate(filled) if filled else np.zeros(0, dtype)]
