"""The docs' examples run, and the generated page is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from converter.cli.main import graphport as commands
from scripts.make_ops_page import PAGE, ops_page
from tests.parity import models

DOCS = PAGE.parent


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"))


def write_examples():
    def network(x):
        return models.tensorflow_blocks(x, 1)

    models.saved(models.graph_def(network, x=[None, 8, 8, 4]), Path("model.pb"))
    models.saved_model("saved_model", network, x=[None, 8, 8, 4])
    np.save("x.npy", models.weights(2, 8, 8, 4))
    text = "g (float[2] x) => (float[2] y) { y = com.example.SoftClip<limit = 6.0>(x) }"
    custom = models.onnx_model(text)
    custom.opset_import.append(helper.make_opsetid("com.example", 1))
    models.saved(custom, Path("custom.onnx"))


@pytest.mark.parametrize(
    "page", ["commands.md", "parity.md", "from-tf2onnx.md", "adding-an-op.md"]
)
def test_the_examples_run(graphport, monkeypatch, page):
    write_examples()
    monkeypatch.syspath_prepend(Path.cwd())
    namespace = {}
    for language, text in blocks(page):
        if name := re.match(r"# (\S+\.\w+)\n", text):
            Path(Path(name[1]).name).write_text(text)
        elif language == "python":
            exec(text, namespace)
        else:
            for line in text.replace("\\\n", "").splitlines():
                graphport(line.removeprefix("graphport "))


def test_the_plugin_is_short_and_loads_by_its_entry_point(graphport):
    write_examples()
    plugin = blocks("adding-an-op.md")[0][1]
    assert len(plugin.splitlines()) < 20
    Path("my_ops.py").write_text(plugin)
    Path("my_ops-1.dist-info").mkdir()
    Path("my_ops-1.dist-info/METADATA").write_text("Name: my_ops\nVersion: 1\n")
    Path("my_ops-1.dist-info/entry_points.txt").write_text(
        "[graphport.mappers]\nmy_ops = my_ops\n"
    )
    command = [sys.executable, "-m", "converter", "ops", "SoftClip"]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": "."}, check=True)


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_every_option_is_documented(name):
    text = "".join((DOCS / p).read_text("utf-8") for p in ("commands.md", "parity.md"))
    for option in commands.get_command(None, name).params:
        assert option.opts[0] in text or not option.opts[0].startswith("-")


def test_the_ops_page_is_current():
    assert PAGE.read_text("utf-8") == ops_page(), "run scripts/make_ops_page.py"
