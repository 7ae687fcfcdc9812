"""What is declared without TensorFlow, against TensorFlow's own declarations."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow.core.framework import tensor_pb2, types_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2  # noqa: F401
from tensorflow.core.util import saved_tensor_slice_pb2  # noqa: F401

from converter.errors import ConverterError
from converter.formats.tensorflow import protos
from converter.formats.tensorflow.op_table import op_defs
from converter.formats.tensorflow.tensors import decode_tensor, encode_tensor
from converter.formats.tensorflow.wire import unsnappy
from scripts.make_op_table import registered_ops


def test_messages_match_tensorflows():
    pool = descriptor_pool.Default()
    roots = (
        "SavedModel BundleEntryProto BundleHeaderProto SavedTensorSlices VariableDef"
    )
    pending = [
        (protos.POOL.FindMessageTypeByName(name), pool.FindMessageTypeByName(name))
        for name in (f"tensorflow.{root}" for root in roots.split())
    ]
    seen = set()
    while pending:
        ours, theirs = pending.pop()
        seen.add(ours.name)
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert (field.number, field.type) == (twin.number, twin.type), field.name
            assert field.is_repeated == twin.is_repeated, field.name
            assert field.has_presence == twin.has_presence, field.name
            if field.message_type and field.message_type.name not in seen:
                pending.append((field.message_type, twin.message_type))
    assert seen >= set(protos._MESSAGES)


def test_dtypes_match_tensorflows():
    assert dict(types_pb2.DataType.items()) == protos.DATA_TYPES


def test_op_table_has_not_drifted():
    registered = {op.name: op for op in registered_ops().op}
    assert [name for name, op in op_defs().items() if registered.get(name) != op] == []
    assert {name for name in dir(tf.raw_ops) if name[0].isupper()} <= set(op_defs())


def as_tensorflow_reads(proto):
    data = proto.SerializeToString()
    return tf.io.parse_tensor(data, tf.as_dtype(proto.dtype)).numpy()


def assert_same(got, want):
    want = np.asarray(want, got.dtype if isinstance(want, bytes) else None)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tolist() == want.tolist()


DTYPES = [
    *["float16", "float32", "float64", "complex64", "complex128", "bool"],
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    ml_dtypes.bfloat16,
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("values", [[], [-3], [-3, 0], [1, 2, 3, 4, 5, -6]], ids=str)
def test_value_lists_are_filled_as_tensorflow_fills_them(dtype, values):
    proto = tensor_pb2.TensorProto(dtype=tf.as_dtype(dtype).as_datatype_enum)
    for value in np.array(values).astype(dtype):
        proto.MergeFrom(tf.make_tensor_proto(value))
    proto.tensor_shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
    assert_same(decode_tensor(proto), as_tensorflow_reads(proto))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
def test_tensors_round_trip_through_tensorflow(dtype, shape):
    array = np.asarray(np.random.default_rng(0).integers(-9, 9, shape)).astype(dtype)
    assert_same(as_tensorflow_reads(encode_tensor(array)), array)
    stored = tf.io.serialize_tensor(array).numpy()
    assert_same(decode_tensor(protos.TensorProto.FromString(stored)), array)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.binary(max_size=200), min_size=1, max_size=4))
def test_strings_keep_every_byte(items):
    array = np.array([*items, b"ends in NUL\0"], object)
    stored = tf.io.serialize_tensor(array).numpy()
    assert_same(decode_tensor(protos.TensorProto.FromString(stored)), array)
    assert_same(as_tensorflow_reads(encode_tensor(array)), array)


@pytest.mark.parametrize(
    ("shape", "fields", "cause"),
    [
        ([3], {"tensor_content": bytes(8)}, "takes 12 bytes, but 8"),
        ([-1], {}, "impossible shape"),
        ([10**6, 10**6], {"float_val": [1]}, "--max-tensor-bytes"),
    ],
)
def test_bad_tensors_are_refused(shape, fields, cause):
    dims = {"dim": [{"size": size} for size in shape]}
    with pytest.raises(ConverterError, match=cause):
        decode_tensor(protos.TensorProto(dtype=1, tensor_shape=dims, **fields))


def test_snappy_copies_may_overlap_their_result():
    # The length, a literal of two bytes, and a copy of seven from two bytes back.
    assert unsnappy(bytes([9, 1 << 2, *b"ab", 3 << 2 | 1, 2])) == b"ababababa"
    with pytest.raises(ConverterError, match="does not unpack"):
        unsnappy(bytes([9, 1 << 2, *b"ab", 3 << 2 | 1, 3]))
