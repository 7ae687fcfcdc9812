import numpy as np

from tests.families.cases import fixed, normal, onnx_op, tf_op, uniform
from tests.families.routes import table

TONE = np.sin(np.arange(200, dtype="float32") / 3)[:, None]


def mel_matrix(*sizes, low, high, **attributes):
    edges = fixed(low, "float32"), fixed(high, "float32")
    return onnx_op("MelWeightMatrix", *map(np.int64, sizes), *edges, **attributes)


CASES = [
    tf_op("AudioSpectrogram", normal(50, 2), window_size=12, stride=5),
    tf_op("AudioSpectrogram", TONE, window_size=64, stride=70, magnitude_squared=True),
    tf_op("AudioSpectrogram", normal(5, 1), window_size=6, stride=2),
    tf_op("Mfcc", uniform(2, 3, 129, low=0.1), np.int32(16000)),
    tf_op(
        "Mfcc",
        uniform(1, 2, 17, low=0.1),
        fixed(8000, "int32"),
        lower_frequency_limit=0.0,
        upper_frequency_limit=3100.0,
        filterbank_channel_count=20,
        dct_coefficient_count=20,
    ),
    tf_op("Mfcc", uniform(1, 2, 17), np.int32(0)).but(fails=True),
    onnx_op("STFT", normal(2, 30, 1), fixed(4), normal(8)),
    onnx_op("STFT", normal(1, 30, 1), np.int32(7), None, np.int32(9), onesided=0),
    onnx_op(
        "STFT", normal(1, 20, 2), fixed(3), fixed(uniform(6)), fixed(6), onesided=0
    ),
    onnx_op("STFT", normal(1, 16, 1, dtype="float64"), fixed(8), None, fixed(8)),
    onnx_op("STFT", normal(1, 6, 1), fixed(2), None, np.int64(8)).but(fails=True),
    onnx_op("HannWindow", np.int32(7)),
    onnx_op("HammingWindow", np.int64(6), periodic=0),
    onnx_op("BlackmanWindow", np.int32(9), periodic=0, output_datatype=11).but(
        atol=1e-6
    ),
    mel_matrix(8, 16, 8192, low=0, high=4096),
    mel_matrix(20, 255, 16000, low=80, high=7600, output_datatype=11),
    mel_matrix(4, 16, 8000, low=0, high=9000).but(fails=True),
]

test_case = table(CASES)
