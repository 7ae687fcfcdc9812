"""Checks against a recording, which need no framework."""

import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import converter
from converter.parity.compare import EXACT, compare
from converter.parity.recording import read_recording, write_recording
from converter.testing import assert_parity
from tests.parity import models

FILES = Path(__file__).parents[2] / "fixtures" / "files"
MODEL, VERSION_1 = FILES / "structure.pb", FILES / "recording.zip"
WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None
from converter.cli.main import main
main()
"""


def test_a_recording_of_version_1_still_opens_and_passes():
    assert json.loads(zipfile.ZipFile(VERSION_1).read("recording.json"))["version"] == 1
    report = assert_parity(MODEL, against=VERSION_1)
    assert report.reference.startswith("TensorFlow") and not report.warnings


def test_tensorflow_is_needed_only_to_record():
    def graphport(*arguments):
        command = [sys.executable, "-c", WITHOUT_TENSORFLOW, "check", MODEL, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert graphport("--against", VERSION_1).returncode == 0
    refused = graphport()
    assert refused.returncode == 2 and "pip install tensorflow" in refused.stderr


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    network = models.graph_def(
        lambda x, k: models.tensorflow_blocks(x, 1) * k, x=[None, 8, 8, 4], k=[]
    )
    model = models.saved(network, folder / "model.pb")
    assert_parity(model, constants={"k": 2}, record=folder / "model.rec")
    return model, folder / "model.rec"


def test_a_recording_keeps_the_selection_and_finds_a_fault(recorded, monkeypatch):
    model, recording = recorded
    assert_parity(model, against=recording)
    models.plant(monkeypatch, "tensorflow", "AddV2")
    assert converter.check(model, against=recording).status == "mismatch"


@pytest.mark.parametrize("name", ["model.onnx", "model.gport"])
def test_a_conversion_is_checked_against_its_sources_recording(
    recorded, tmp_path, name
):
    model, recording = recorded
    converter.load(model, constants={"k": 2}).save(tmp_path / name)
    assert_parity(tmp_path / name, against=recording)
    assert not assert_parity(model, tmp_path / name, against=recording).warnings


def test_a_changed_model_is_noticed_by_its_hash(recorded, tmp_path):
    model, recording = recorded
    (tmp_path / "new.pb").write_bytes(model.read_bytes().replace(b"block0", b"block9"))
    report = converter.check(tmp_path / "new.pb", against=recording)
    assert "hashes differ" in report.warnings[0]


def test_outputs_can_be_chosen_from_a_recording(tmp_path):
    text = "g (float[2] x) => (float[2] a, float[2] b) {{ a = Sin(x) b = {}(x) }}"
    model, other = (models.onnx_model(text.format(op)) for op in ("Cos", "Neg"))
    assert_parity(model, record=tmp_path / "both.rec")
    assert not converter.check(other, against=tmp_path / "both.rec")
    report = assert_parity(other, against=tmp_path / "both.rec", outputs=["a"])
    assert "hashes differ" in report.warnings[0]


def test_every_kind_of_value_is_kept(tmp_path):
    values = {
        "strings": np.array([[b"a\0", b""], [b"\xff", b"b"]], object),
        "narrow": np.array([1.5, np.nan], ml_dtypes.bfloat16),
        "empty": np.zeros((0, 3), np.int8),
        "scalar": np.array(2j),
        "sequence": [np.arange(3), np.arange(2)],
        "maps": [{1: 0.5}, {"a": 2.0}],
        "absent": None,
    }
    recording = replace(read_recording(VERSION_1), feeds=[{}], results=[values])
    write_recording(recording, tmp_path / "all.rec")
    (read,) = read_recording(tmp_path / "all.rec").results
    assert all(compare(n, [values[n]], [read[n]], EXACT).ok for n in values)


def test_damage_is_refused(tmp_path):
    data = VERSION_1.read_bytes()
    start = data.index(b"tensors.bin") + 20
    flipped = data[:start] + bytes([data[start] ^ 1]) + data[start + 1 :]
    for damaged in (b"", data[:-30], flipped, MODEL.read_bytes()):
        (tmp_path / "bad.rec").write_bytes(damaged)
        with pytest.raises(converter.ConverterError, match="damaged"):
            converter.check(MODEL, against=tmp_path / "bad.rec")


def test_a_newer_version_is_refused_by_number(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.rec", "w") as archive:
        archive.writestr("recording.json", '{"version": 7}')
    with pytest.raises(converter.ConverterError, match="version 7"):
        read_recording(tmp_path / "new.rec")
