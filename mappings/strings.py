"""Ops that measure, change, match, split and join strings."""

from __future__ import annotations

import codecs
from functools import reduce
from typing import Any

from converter import ops
from converter.ir import Value, constant, known_ints, require
from converter.ir.dtypes import INT32, INT64, STRING
from converter.mapper import Mapper, OnnxNode, TensorFlowNode, formula
from converter.ops import strings
from converter.ops.lookup import lookup
from converter.ops.segments import segment_sizes, sizes_between
from converter.ops.sorting import argsort

from .rows import as_padded, as_sparse, longest, row_splits

_UNITS = {"BYTE": False, "UTF8_CHAR": True}

formula(strings.strip, tensorflow="StringStrip")
formula(ops.add, onnx="StringConcat")


class StringLength(Mapper):
    tensorflow_names = ("StringLength",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.in_characters = node.choice("unit", _UNITS)

    def build(self, x: Value) -> Value:
        return strings.string_length(x, in_characters=self.in_characters)


class Substr(Mapper):
    tensorflow_names = ("Substr",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.in_characters = node.choice("unit", _UNITS)

    def build(self, x: Value, start: Value, count: Value) -> Value:
        return strings.substring(x, start, count, in_characters=self.in_characters)


class ChangeCase(Mapper):
    tensorflow_names = ("StringLower", "StringUpper")

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.upper = node.op == "StringUpper"
        self.unicode = node.choice("encoding", {"": False, "utf-8": True})

    def build(self, x: Value) -> Value:
        return strings.change_case(x, upper=self.upper, unicode=self.unicode)


class StringNormalizer(Mapper):
    onnx_names = ("StringNormalizer",)
    limits = "Turkish, Azerbaijani and Lithuanian rules of case are not supported."

    def init_from_onnx(self, node: OnnxNode) -> None:
        require(
            not node.string("locale", "").startswith(("tr", "az", "lt")), self.limits
        )
        self.stop_words = constant(node.get("stopwords", ()), STRING)
        self.minds_case = node.bool("is_case_sensitive")
        self.upper = node.choice(
            "case_change_action", {"LOWER": False, "UPPER": True, "NONE": None}
        )

    def build(self, x: Value) -> Value:
        def folded(words: Value) -> Value:
            return (
                words
                if self.minds_case
                else strings.change_case(words, upper=False, unicode=True)
            )

        if self.stop_words.size:
            is_kept = lookup(folded(ops.reshape(x, [-1])), folded(self.stop_words)) < 0
            x = ops.gather(x, ops.nonzero(is_kept)[:, 0], -1)
            # One empty string stands for no words.
            x = ops.concat([x, ops.zeros([ops.shape(x)[:-1], 1], STRING)], -1)[
                ..., : ops.maximum(ops.dim(x, -1), 1)
            ]
        return (
            x
            if self.upper is None
            else strings.change_case(x, upper=self.upper, unicode=True)
        )


class HashBucket(Mapper):
    tensorflow_names = ("StringToHashBucketFast",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.buckets = node.int("num_buckets")

    def build(self, x: Value) -> Value:
        return strings.hash_bucket(x, buckets=self.buckets)


class RegexFullMatch(Mapper):
    tensorflow_names = ("RegexFullMatch", "StaticRegexFullMatch")
    onnx_names = ("RegexFullMatch",)

    def init_from_tensorflow(self, node: TensorFlowNode | OnnxNode) -> None:
        node.attribute_as_input("pattern", 1, STRING)

    init_from_onnx = init_from_tensorflow

    def build(self, x: Value, pattern: Value) -> Value:
        return strings.regex_match(x, ops.scalar(pattern))


class RegexReplace(Mapper):
    tensorflow_names = ("RegexReplace", "StaticRegexReplace")

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        node.attribute_as_input("pattern", 1, STRING)
        node.attribute_as_input("rewrite", 2, STRING)
        self.everywhere = node.bool("replace_global")

    def build(self, x: Value, *texts: Value) -> Value:
        return strings.regex_replace(
            x, *map(ops.scalar, texts), everywhere=self.everywhere
        )


class StringJoin(Mapper):
    tensorflow_names = ("StringJoin",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.separator = node.bytes("separator")

    def build(self, *parts: Value) -> Value:
        return reduce(
            lambda a, b: a + self.separator + b if self.separator else a + b, parts
        )


class ReduceJoin(Mapper):
    tensorflow_names = ("ReduceJoin",)
    limits = "The axes must be constant."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.separator, self.keepdims = node.bytes("separator"), node.bool("keep_dims")

    def build(self, x: Value, axes: Value) -> Value:
        listed = ops.normal_axes(known_ints(axes, "the list of axes"), x.ndim)
        for axis in listed:
            joined = strings.join_strings(
                ops.move_axis(x, axis, -1), separator=self.separator
            )
            x = ops.expand_dims(joined, axis)
        return x if self.keepdims else ops.squeeze(x, listed)


class SplitOnAny(Mapper):
    tensorflow_names = ("StringSplit",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.skip_empty = node.bool("skip_empty")

    def build(self, x: Value, separators: Value) -> list[Value]:
        return as_sparse(
            *strings.split_on_any.bind(x, separators, skip_empty=self.skip_empty)
        )


class SparseSplit(Mapper):
    tensorflow_names = ("StringSplitV2",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.limit = node.int("maxsplit")

    def build(self, x: Value, separator: Value) -> list[Value]:
        return as_sparse(*strings.split_string.bind(x, separator, limit=self.limit))


class PaddedSplit(Mapper):
    onnx_names = ("StringSplit",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.separator, self.limit = (
            node.bytes("delimiter", b""),
            node.int("maxsplit", -1),
        )

    def build(self, x: Value) -> list[Value]:
        flat = ops.reshape(x if self.separator else strings.strip(x), [-1])
        pieces, counts = strings.split_string.bind(
            flat, self.separator, limit=self.limit
        )
        kept = ops.where(
            ops.equal(flat, b""), 0, counts
        )  # An empty string has no pieces.
        if not self.separator:
            is_word = ops.not_equal(
                as_padded(pieces, counts, longest(counts), b""), b""
            )
            kept = ops.reduce_sum(ops.cast(is_word, counts.dtype), 1)
        width = longest(kept)
        padded = ops.reshape(
            as_padded(pieces, counts, width, b""), [ops.shape(x), width]
        )
        return [padded, ops.reshape(kept, ops.shape(x))]


class StringNGrams(Mapper):
    tensorflow_names = ("StringNGrams",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.options: dict[str, Any] = {
            "widths": node.ints("ngram_widths"),
            "separator": node.bytes("separator"),
            "pads": (node.bytes("left_pad"), node.bytes("right_pad")),
            "pad_width": node.int("pad_width"),
            "keeps_short": node.bool("preserve_short_sequences"),
        }

    def build(self, words: Value, splits: Value) -> list[Value]:
        runs, counts = strings.ngrams.bind(words, splits, **self.options)
        return [runs, ops.cast(row_splits(counts), splits.dtype)]


class UnicodeDecode(Mapper):
    tensorflow_names = ("UnicodeDecode", "UnicodeDecodeWithOffsets")
    limits = "It takes UTF-8, ASCII, Latin-1, and UTF-16 or UTF-32 with a byte order."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        encoding = node.string("input_encoding")
        supported = ("utf-8", "ascii", "iso8859-1", "utf-16-", "utf-32-")
        name = codecs.lookup(encoding).name
        require(name in supported or name[:-2] in supported, self.limits)
        self.dtype, self.count = node.dtype("Tsplits"), node.output_count
        self.options: dict[str, Any] = {
            "encoding": encoding,
            "errors": node.choice(
                "errors", {x: x for x in ("strict", "replace", "ignore")}
            ),
            "replacement": node.int("replacement_char"),
            "replaces_controls": node.bool("replace_control_characters"),
        }

    def build(self, x: Value) -> list[Value]:
        points, counts, offsets = strings.code_points.bind(
            ops.reshape(x, [-1]), **self.options
        )
        return [ops.cast(row_splits(counts), self.dtype), points, offsets][: self.count]


def _join_rows(items: Value, counts: Value) -> Value:
    padded = as_padded(items, counts, longest(counts), b"")
    return strings.join_strings(padded, separator=b"")


class UnicodeEncode(Mapper):
    tensorflow_names = ("UnicodeEncode",)
    limits = "It writes UTF-8."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        require(node.string("output_encoding") == "UTF-8", self.limits)
        self.errors = node.string("errors")
        self.replacement = node.int("replacement_char")

    def build(self, points: Value, splits: Value) -> Value:
        is_surrogate = (points >= 0xD800) & (points < 0xE000)
        is_valid = (points >= 0) & (points <= 0x10FFFF) & ~is_surrogate
        if self.errors == "strict":
            ops.check(is_valid, "a code point is not valid", points)
        points = ops.where(is_valid, points, self.replacement)[:, None]
        extra = ops.reduce_sum(
            ops.cast(points >= [0x80, 0x800, 0x10000], INT32), 1, True
        )
        # Four columns of six bits each. A character's first byte tells its length.
        column = constant([3, 2, 1, 0], INT32)
        bits = points // constant([1 << 18, 1 << 12, 1 << 6, 1], INT32)
        lead = ops.gather(constant([0, 0xC0, 0xE0, 0xF0], INT32), extra) + bits
        codes = ops.where(column < extra, 0x80 + bits % 64, lead)
        table = constant([*(bytes([code]) for code in range(256)), b""], STRING)
        parts = ops.gather(table, ops.where(column > extra, 256, codes))
        characters = strings.join_strings(parts, separator=b"")
        return _join_rows(characters, sizes_between(ops.as_sizes(splits)))


class UnsortedSegmentJoin(Mapper):
    tensorflow_names = ("UnsortedSegmentJoin",)
    limits = "It takes a vector of strings."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.separator = node.bytes("separator")

    def build(self, x: Value, ids: Value, count: Value) -> Value:
        x, ids = ops.ensure_shape(x, [-1]), ops.as_sizes(ids)
        order = argsort(ids)
        x, ids = ops.gather(x, order), ops.gather(ids, order)
        # No separator is put until a segment has some text.
        counts, is_text = segment_sizes(ids, count), ops.not_equal(x, b"")
        texts = row_splits(ops.cast(is_text, INT64))
        follows = texts[:-1] > ops.gather(texts, ops.gather(row_splits(counts), ids))
        return _join_rows(ops.where(follows, self.separator + x, x), counts)
