"""Models as their users get them from Hugging Face, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import converter

pytestmark = pytest.mark.slow

MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENS = np.array([[101, 7592, 1010, 2088, 999, 102], [101, 2748, 102, 0, 0, 0]])
SENTENCES = {
    "input_ids": TOKENS,
    "attention_mask": (TOKENS > 0).astype(np.int64),
    "token_type_ids": np.zeros_like(TOKENS),
}


def download(repository, file):
    try:
        return hf_hub_download(repository, file)
    except OSError as error:
        pytest.skip(f"{repository} is out of reach: {error}")


def session(path, optimized_path=None):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    if optimized_path:
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimized_path)
    return onnxruntime.InferenceSession(path, options)


def ours_and_theirs(path, feeds):
    (ours,) = converter.load(path).run(feeds).values()
    (theirs,) = session(path).run(None, feeds)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return ours, theirs


def least_cosine(a, b):
    lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return ((a * b).sum(-1) / lengths).min()


def test_minilm():
    ours, theirs = ours_and_theirs(download(MINILM, "onnx/model.onnx"), SENTENCES)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_minilm_as_onnx_runtime_optimises_it(tmp_path):
    session(download(MINILM, "onnx/model.onnx"), path := tmp_path / "optimized.onnx")
    assert b"com.microsoft" in path.read_bytes()
    np.testing.assert_allclose(*ours_and_theirs(path, SENTENCES), atol=1e-4)


@pytest.mark.parametrize("is_optimized", [False, True])
def test_minilm_in_int8(tmp_path, is_optimized):
    path = download(MINILM, "onnx/model_quantized.onnx")
    if is_optimized:
        session(path, path := tmp_path / "optimized.onnx")
    # One step of rounding grows through the layers, so only directions agree.
    assert least_cosine(*ours_and_theirs(path, SENTENCES)) >= 0.99


def test_minilm_in_int8_stays_small_in_onnx(tmp_path):
    source = download(MINILM, "onnx/model_quantized.onnx")
    converter.load(source).save(path := tmp_path / "written.onnx")
    assert path.stat().st_size < 25e6
    (found,), (expected,) = (session(p).run(None, SENTENCES) for p in (path, source))
    assert least_cosine(found, expected) >= 0.99


def test_piper_without_noise():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 100, 0, 2]])
    feeds = {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.float32([0, 1, 0]),  # Noise, length, and noise of the durations.
    }
    ours, theirs = ours_and_theirs(download("rhasspy/piper-voices", voice), feeds)
    assert abs(theirs).max() > 0.05
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_kokoro_runs():
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    feeds = {"input_ids": np.array([[0, 50, 83, 0]]), "style": style}
    ours, _ = ours_and_theirs(path, feeds | {"speed": np.float32([2])})
    # It takes the phase of rounding noise, so no two runtimes give the same samples.
    assert np.isfinite(ours).all()
    assert ours.any()
