"""ONNX Runtime takes and gives no complex tensors, so rows pass their two parts."""

import numpy as np

from tests.families.cases import TensorFlowCase


def _is_complex(item):
    return isinstance(item, np.ndarray) and item.dtype.kind == "c"


def with_real_ends(case):
    """The case with each complex input and result as a real and an imaginary one."""
    if not isinstance(case, TensorFlowCase):
        return case

    def build(*tensors):
        import tensorflow as tf

        pairs = zip(case.inputs, tensors, strict=True)
        joined = [tf.complex(*x) if _is_complex(item) else x for item, x in pairs]
        return [
            [tf.math.real(y), tf.math.imag(y)] if y.dtype.is_complex else y
            for y in tf.nest.flatten(case.build(*joined))
        ]

    split = [[x.real, x.imag] if _is_complex(x) else x for x in case.inputs]
    return case.but(inputs=split, build=build)
