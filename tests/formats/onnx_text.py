"""Small ONNX models, written in ONNX's own text syntax."""

import numpy as np
import onnx.parser

import converter


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def load(text, opset=18, **options):
    return converter.load(parse(text, opset), **options)


def assert_same(found, expected):
    if isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif expected is None:
        assert found is None
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def assert_matches_runtime(proto, *all_feeds):
    """Compare with ONNX Runtime, also after a trip through a .gport file."""
    import pickle

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    model = converter.load(proto)
    for each in (model, pickle.loads(pickle.dumps(model))):
        for feeds in all_feeds:
            assert_same(list(each.run(feeds).values()), session.run(None, feeds))
