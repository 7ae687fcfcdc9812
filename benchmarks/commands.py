"""Whole commands against their peers', and against themselves on less work."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import converter
from benchmarks import models, networks
from benchmarks.measure import Row, command_rows, milliseconds, run_command

GRAPHPORT = Path(sys.executable).with_name("graphport")
FIXTURES = Path(__file__).parents[1] / "fixtures"

_RUN_IN_TENSORFLOW = """
import sys, numpy as np, tensorflow.compat.v1 as tf
model, feed, output = sys.argv[1:]
with tf.Graph().as_default(), tf.Session() as session:
    tf.import_graph_def(tf.GraphDef.FromString(open(model, "rb").read()), name="")
    np.savez(output, logits=session.run("logits:0", {"image:0": np.load(feed)}))
"""


def converting(folder: Path) -> Iterator[Row]:
    saved, feeds = networks.saved_model(folder, "ResNet50"), {"image": models.images(1)}
    ours, theirs = folder / "ResNet50.onnx", networks.by_tf2onnx(folder, "ResNet50")
    commands = (
        [GRAPHPORT, "convert", saved, "-o", ours],
        models.tf2onnx_command(saved, theirs),
    )
    run_command(commands[0])
    networks.require_agreement(
        *(networks.in_onnx_runtime(x, feeds)() for x in (ours, theirs))
    )
    yield from command_rows(
        "ResNet50 SavedModel to ONNX", "tf2onnx", commands, (0.1, 0.1)
    )


def starting(folder: Path) -> Iterator[Row]:
    model, feed = FIXTURES / "classifier.pb", FIXTURES / "images.npy"
    ours, theirs = folder / "ours.npz", folder / "theirs.npz"
    commands = (
        [GRAPHPORT, "run", model, "--feed", f"image={feed}", "-o", ours],
        [sys.executable, "-c", _RUN_IN_TENSORFLOW, model, feed, theirs],
    )
    for command in commands:
        run_command(command)
    networks.require_agreement(np.load(ours).values(), np.load(theirs).values())
    yield from command_rows(
        "`run` on a tiny graph", "TensorFlow", commands, (0.12, 0.15), 7
    )


def scaling(folder: Path) -> Iterator[Row]:
    chains = [
        models.made(folder / f"chain{n}.pb", models.chain, n) for n in (50_000, 5_000)
    ]
    commands = [[GRAPHPORT, "convert", x, "-o", x.with_suffix(".onnx")] for x in chains]
    run_command(commands[1])
    feeds = {"n0": np.array([0.1, 0.2, 0.3, 0.4], "float32")}
    exported = networks.in_onnx_runtime(chains[1].with_suffix(".onnx"), feeds)()
    networks.require_agreement(converter.load(chains[1]).run(feeds).values(), exported)
    yield from command_rows(
        "Converting 50,000 nodes", "5,000 nodes", commands, (12, 10)
    )

    path = models.made(folder / "loop.pb", models.tensor_array_loop)
    loop = converter.load(path, outputs="rows")
    np.testing.assert_array_equal(loop(steps=20_000)["rows"][:, 0], np.arange(20_000))
    times = milliseconds(partial(loop, steps=20_000), partial(loop, steps=2_000))
    yield Row("A TensorArray loop of 20,000 steps", "2,000 steps", *times, "ms", 12)

    files = [
        models.made(folder / f"{n}.gport", models.dense_stack, n) for n in (1024, 10)
    ]
    script = "import sys, converter; assert converter.load(sys.argv[1]).outputs"
    commands = [[sys.executable, "-c", script, file] for file in files]
    yield from command_rows(
        "Loading a 1 GB `.gport` file", "10 MB", commands, (2, 2), 7
    )
