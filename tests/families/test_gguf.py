"""ONNX Runtime lacks DequantizePacked, so ONNX's reference is the source."""

import math
import re

import numpy as np
import pytest
from onnx import TensorProto, defs
from onnx.reference import ReferenceEvaluator

from tests.families.cases import ints, onnx_op
from tests.families.routes import load, table

_ROWS = re.findall(
    r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|",
    defs.get_schema("DequantizePacked").doc,
)
FORMATS = {name: (int(elements), int(size)) for name, elements, size in _ROWS}


def packed(name, rows, **attributes):
    elements, size = FORMATS[name]
    x = ints(math.prod(rows) * size, low=0, high=256, dtype="uint8")
    shape = [*rows[:-1], rows[-1] * elements]
    case = onnx_op(
        "DequantizePacked", x, opset=29, format=name, shape=shape, **attributes
    )
    with np.errstate(all="ignore"):
        return case.but(
            expect=ReferenceEvaluator(case.source()[0]).run(None, case.feeds)
        )


CASES = [
    packed("gguf:q4_0", (2, 2), output_dtype=TensorProto.DOUBLE),
    packed("gguf:q4_k", (2,)),
    packed("gguf:iq2_xxs", (2,)),
    packed("gguf:q6_k", (0, 1)),
    packed("gguf:q8_0", (2,)).but(inputs=(np.zeros(67, "uint8"),), fails=True),
]
test_case = table(CASES)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_decodes_random_bytes_exactly(name):
    case = packed(name, (8, 3))
    np.testing.assert_array_equal(load(case).run(case.feeds)["y0"], case.expected[0])
