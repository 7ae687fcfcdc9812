"""Ops that turn numbers into strings, or strings into numbers."""

from __future__ import annotations

from functools import reduce

import numpy as np

from converter import ops
from converter.ir import DType, Value, constant, require
from converter.ir.dtypes import FLOAT64, INT64, is_float, is_integer
from converter.mapper import Mapper, TensorFlowNode, formula
from converter.ops import strings

formula(strings.decode_base64, tensorflow="DecodeBase64")


def as_text(x: Value) -> Value:
    """As ONNX Runtime's Cast writes numbers."""
    layout = {"flag": "", "width": -1, "style": "g"}
    if not is_float(x.dtype):
        wide = x if x.dtype == np.uint64 else ops.cast(x, INT64)
        return strings.format_number(wide, precision=-1, **layout)
    x = ops.cast(x, FLOAT64)
    text = strings.format_number(x, precision=8, **layout)
    infinite = ops.where(x > 0, constant(b"INF"), b"-INF")
    return ops.where(ops.is_nan(x), b"NaN", ops.where(ops.is_inf(x), infinite, text))


def as_number(x: Value, dtype: DType) -> Value:
    """As ONNX's Cast reads numbers, in a dtype that holds any of `dtype`."""
    if not is_integer(dtype):
        return strings.parse_number(x, dtype=FLOAT64)
    whole = strings.regex_replace(x, rb"\.\d*\s*$", b"", everywhere=False)
    return strings.parse_number(whole, dtype=dtype if dtype == np.uint64 else INT64)


class AsString(Mapper):
    tensorflow_names = ("AsString",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        style = (
            "g" if node.bool("shortest") else "e" if node.bool("scientific") else "f"
        )
        self.layout = {
            "flag": node.choice("fill", {flag: flag for flag in ("", *" +-0#")}),
            "width": node.int("width"),
            "precision": node.int("precision"),
            "style": style,
        }

    def build(self, x: Value) -> Value:
        return strings.format_number(x, **self.layout)


class StringToNumber(Mapper):
    tensorflow_names = ("StringToNumber",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.dtype = node.dtype("out_type")

    def build(self, x: Value) -> Value:
        return strings.parse_number(x, dtype=self.dtype)


class DecodeRaw(Mapper):
    tensorflow_names = ("DecodeRaw",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.dtype, self.little_endian = (
            node.dtype("out_type"),
            node.bool("little_endian"),
        )

    def build(self, x: Value) -> Value:
        return strings.decode_raw(x, dtype=self.dtype, little_endian=self.little_endian)


class StringFormat(Mapper):
    tensorflow_names = ("StringFormat",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.pieces = node.bytes("template").split(node.bytes("placeholder"))
        self.edge = node.int("summarize")

    def build(self, *tensors: Value) -> Value:
        require(
            len(tensors) == len(self.pieces) - 1,
            "it needs a tensor for each placeholder",
        )
        filled = (
            strings.summarize(x, edge=self.edge) + piece
            for x, piece in zip(tensors, self.pieces[1:], strict=True)
        )
        return reduce(ops.add, filled, constant(self.pieces[0]))
