import numpy as np
import tensorflow as tf

from tests.families.cases import fixed, normal, onnx_op, tf_graph, tf_op
from tests.families.complex_ends import with_real_ends
from tests.families.routes import table


def waves(*shape, dtype="complex64"):
    return normal(*shape, dtype=dtype)


def lengths(*sizes):
    return fixed(sizes, "int32")


def spectrum(*shape):
    """Of a real signal: TensorFlow's gradient assumes one."""
    return np.fft.rfftn(normal(*shape)).astype("complex64")


BINS = np.fft.rfft(normal(2, 6))


def filtered_repeatedly(x):
    def step(z):
        return tf.cond(x[0, 0] > 0, lambda: z * z, lambda: z + 1j)

    spectra = tf.map_fn(tf.signal.rfft, x, fn_output_signature=tf.complex64)
    (z,) = tf.while_loop(lambda _: True, step, [spectra], maximum_iterations=2)
    return tf.signal.irfft(z)


CASES = [
    tf_graph("RFFT", filtered_repeatedly, np.float32([[0.1, 0.3, -0.2, 0.4]] * 2)),
    *(
        tf_op(stem + rank, waves(2, 3, 4))
        for stem in ("FFT", "IFFT")
        for rank in ("", "2D", "3D")
    ),
    tf_op("FFT", waves(2, 7, dtype="complex128")),
    tf_op("RFFT", normal(2, 8), lengths(8)),
    tf_op("RFFT", normal(2, 9, dtype="float64"), np.int32([7]), Tcomplex="complex128"),
    tf_op("RFFT", normal(2, 4), np.int32([8])).but(fails=True),
    tf_op("RFFT2D", normal(2, 4, 5), lengths(3, 5)),
    tf_op("RFFT3D", normal(2, 3, 4), lengths(2, 3, 4)),
    tf_op("IRFFT", waves(2, 5), lengths(8)),
    tf_op("IRFFT", waves(2, 4), np.int32([7])),
    tf_op("IRFFT2D", spectrum(3, 6), lengths(3, 6)),
    tf_op("IRFFT3D", spectrum(2, 3, 5), lengths(2, 3, 5)),
    onnx_op("DFT", normal(2, 4, 3, 1), opset=17),
    onnx_op("DFT", normal(2, 3, 4, 2), fixed(8), opset=17, axis=2, inverse=1),
    onnx_op("DFT", normal(2, 9, 1), np.int64(8), onesided=1),
    onnx_op("DFT", normal(2, 4, 3, 2), None, np.int64(-3)),
    onnx_op("DFT", np.stack([BINS.real, BINS.imag], -1), onesided=1, inverse=1).but(
        expect=[np.fft.irfft(BINS)[..., None]]
    ),
]

test_case = table(map(with_real_ends, CASES))
