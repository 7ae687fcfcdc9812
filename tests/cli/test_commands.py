"""The commands: their results, files, messages and exit statuses."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from tests.parity import models
from tests.parity.models import HOSTILE, onnx_model, saved

EXPECTED = -np.sin([[1, 2]])


@pytest.mark.parametrize("feed", ["x=x.npy", "x:0=[[1,2]]", "a=b.npz"])
def test_run_takes_each_kind_of_feed(graphport, feed):
    np.savez("a=b.npz", x=np.load("x.npy"))
    graphport(f"run model.onnx --feed {feed} -o results.npz")
    np.testing.assert_allclose(np.load("results.npz")["y"], EXPECTED, 1e-6)


def test_run_prints_values_and_a_profile(graphport):
    assert (
        "y: float32[1,2]\n[[-0.84" in graphport("run model.onnx --feed x=x.npy").stdout
    )
    document = json.loads(
        graphport("run model.onnx --feed x=x.npy --profile --json").stdout
    )
    np.testing.assert_allclose(document["outputs"]["y"]["value"], EXPECTED, 1e-6)
    assert {entry["op"] for entry in document["profile"]} == {"Sin", "Neg"}
    assert "in all" in graphport("run model.onnx --feed x=x.npy --profile").stdout


def test_run_cuts_and_fixes(graphport):
    graphport("run model.onnx --outputs h --constant x=[[0,0]] -o h.npy")
    assert np.load("h.npy").tolist() == [[0, 0]]


def test_results_of_every_kind_load_without_pickle(graphport):
    text = """g (string s, float[2] x)
        => (string file, seq(float) parts, bfloat16[2] b) {
        file = Identity(s) parts = SplitToSequence(x) b = Cast<to = 16>(x) }"""
    saved(onnx_model(text), Path("kinds.onnx"))
    Path("text").write_text("héllo", "utf-8")
    graphport("run kinds.onnx --feed s=@text --feed x=[1,2] -o all.npz")
    results = {name: array.tolist() for name, array in np.load("all.npz").items()}
    assert results == {"file": "héllo", "parts/0": [1], "parts/1": [2], "b": [1, 2]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run model.onnx -o out", "no value is fed"),
        ("run model.onnx --feed x=[1] -o out", "input 'x' must be"),
        ("run model.onnx --feed xx=x.npy -o out", "Did you mean 'x'"),
        ("run model.onnx --feed x=absent.npy", "cannot read 'absent.npy'"),
        ("run model.onnx --feed x=model.onnx", "NAME=@FILE"),
        ("run model.onnx --feed x.npy", "--feed NAME=x.npy"),
        ("run model.onnx --feed x=x.npy --feed x=1", "twice"),
        ("run model.onnx --feed x=x.npy -o model.onnx", "overwrite"),
        ("run x.npy", "not a model"),
        ("convert model.onnx -o out --to gport --outputs hh", "Did you mean 'h'"),
        ("convert model.onnx -o out --to gport --shape x", "NAME=SIZES"),
        ("convert model.onnx -o out --to gport --max-nodes 1", "--max-nodes"),
        ("convert model.onnx -o out --to gport --atol 1", "need --check"),
        ("convert model.onnx -o out --plugin absent.py", "failed to load"),
        ("convert model.onnx -o model.onnx --check", "model.onnx"),
        ("check", "MODEL or --suite"),
        ("check model.onnx --html model.onnx", "overwrite"),
        ("check model.onnx --against x.npy", "damaged"),
        ("ops Conv2d", "Did you mean 'Conv2D'"),
    ],
)
def test_bad_input_gives_a_message_and_no_file(graphport, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = graphport(line, status=2)
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not result.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_debug_shows_the_traceback(graphport):
    assert "Traceback" in graphport("run absent --debug", status=2).stderr
    assert "Traceback" in graphport("--debug run absent", status=2).stderr


def test_convert_says_which_opset_it_chose(graphport):
    assert "opset 18" in graphport("convert model.onnx -o a.onnx").stdout.lower()
    document = json.loads(
        graphport("convert model.onnx -o b.onnx --opset 21 --check --json").stdout
    )
    assert document["output"] == "b.onnx" and document["check"]["ok"]
    assert document["check"]["candidate"].startswith("b.onnx in ONNX Runtime")
    assert onnx.load("b.onnx").opset_import[0].version == 21


def test_convert_prints_warnings(graphport):
    saved(models.graph_def(lambda x: -x, x=None), Path("unranked.pb"))
    result = graphport("convert unranked.pb -o out.onnx")
    assert result.stderr.startswith("warning: ") and "--shape" in result.stderr


def test_a_failed_check_leaves_the_earlier_file(graphport, faulty_plugin):
    Path("out.onnx").write_text("earlier")
    result = graphport(
        f"convert model.onnx -o out.onnx --check {faulty_plugin}", status=1
    )
    assert "Nothing was written" in result.stdout
    assert Path("out.onnx").read_text() == "earlier"


def test_check_writes_every_report_of_a_mismatch(graphport, faulty_plugin):
    reports = "--html a.html --junit a.xml --repro bug --json"
    line = f"check model.onnx {faulty_plugin} {reports}"
    document = json.loads(graphport(line, status=1).stdout)
    assert document["diagnosis"]["fault"]["op"] == "Sin"
    assert "(Sin)" in Path("a.html").read_text("utf-8")
    assert ElementTree.parse("a.xml").find(".//failure") is not None
    graphport("check bug/model.onnx --feed bug/inputs.npz --atol h=2")


def test_check_reports_an_error_to_ci_too(graphport):
    result = graphport("check absent.onnx --junit a.xml --json", status=2)
    assert json.loads(result.stdout)["status"] == "error"
    assert "absent.onnx" in ElementTree.parse("a.xml").find(".//error").text


def test_inspect_describes_a_model_that_cannot_be_imported(graphport):
    text = """g (float[n] x) => (float[n] y) <float[3] w = {1, 2, 3}> {
        a = local.Odd(x, w) b = local.Odd(a) y = Neg(b) }"""
    saved(onnx_model(text), Path("odd.onnx"))
    found = json.loads(graphport("inspect odd.onnx --json").stdout)
    assert (found["inputs"], found["parameters"]) == ({"x": "float32[n]"}, 3)
    assert found["ops"] == {"local.Odd": 2, "Neg": 1}
    assert found["unsupported"] == {"local.Odd": "a"}
    assert "'local.Odd': 2" in graphport("inspect odd.onnx").stdout
    graphport("inspect odd.onnx --ir", status=2)
    assert "sin(%0)" in graphport("inspect model.onnx --ir").stdout


def test_inspect_finds_the_predictions_of_a_training_graph(graphport):
    import tensorflow as tf

    def train(x, labels, keep_prob):
        weights = tf.Variable(models.weights(3, 2))
        logits = tf.matmul(x * keep_prob, weights, name="logits")
        loss = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
        tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(loss)
        return loss

    graph = models.graph_def(train, x=[None, 3], labels=[None, 2], keep_prob=[])
    saved(graph, Path("train.pb"))
    found = json.loads(graphport("inspect train.pb --json").stdout)
    assert found["likely_outputs"] == ["logits"] and found["error"]


def test_inspect_lists_signatures(graphport):
    models.saved_model("saved", lambda x: -x, x=[2])
    found = json.loads(graphport("inspect saved --signature absent --json").stdout)
    (signature,) = found["signatures"]
    assert (signature["name"], signature["inputs"]) == (
        "serving_default",
        {"x": "float32[2]"},
    )


@pytest.mark.parametrize(
    "line", ["inspect", "inspect --ir", "run --profile --feed x=x.npy", "check"]
)
def test_names_reach_the_terminal_as_text(graphport, line):
    model = onnx.load("model.onnx")
    model.graph.output[0].name = model.graph.node[1].output[0] = HOSTILE
    model.producer_name = HOSTILE
    saved(model, Path("hostile.onnx"))
    assert "</script><b>\\x1b[31m" in graphport(f"{line} hostile.onnx").stdout


def test_ops_lists_both_formats_and_gives_limits(graphport):
    listed = json.loads(graphport("ops --json").stdout)
    assert "BiasAdd" in listed["tensorflow"] and "Loop" in listed["onnx"]
    assert "Nothing is printed" in graphport("ops Print").stdout
