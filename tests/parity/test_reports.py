"""Reports as text, JSON, JUnit and HTML, in which a model's names stay text."""

import json
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import converter
from converter.parity.junit import junit_xml
from converter.parity.page import html_page
from converter.parity.report import Report
from scripts.make_report_picture import chromium
from tests.parity import models
from tests.parity.models import HOSTILE


@pytest.fixture(scope="module")
def report():
    model = models.onnx_network()
    graph = model.graph
    next(node for node in graph.node if node.op_type == "Add").name = HOSTILE
    with pytest.MonkeyPatch.context() as patch:
        models.plant(patch, "onnx", "Add", lambda result, *_: result / 0.0)
        graph.output[0].name = graph.node[-1].output[0] = f"{HOSTILE}\n"
        return converter.check(model)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        assert not {"src", "href"} & dict(attributes).keys()
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def assert_whole_and_harmless(text, report):
    page = Page(text)
    assert not {"b", "script"} & set(page.tags)
    assert "</script><b>\\x1b[31m" in page.text and report.verdict in page.text
    assert page.tags.count("circle") > len(report.diagnosis.nodes) >= 50


def test_text_has_no_escape_codes(report):
    assert "\x1b" not in str(report) and "</script><b>\\x1b[31m" in str(report)


def test_json_is_strict_and_keeps_names_as_they_are(report):
    document = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert (document["ok"], document["status"]) == (False, "mismatch")
    assert document["diagnosis"]["fault"]["name"] == HOSTILE
    assert document["outputs"][0]["absolute"]["error"] == "inf"


def test_junit_tells_failures_from_errors(report):
    reports = [report, Report(HOSTILE, error=f"no\0{HOSTILE}"), Report("fine")]
    (suite,) = ElementTree.fromstring(junit_xml(reports))
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == [
        "3",
        "1",
        "1",
    ]
    assert [case[0].tag for case in suite] == ["failure", "error", "system-out"]
    assert "</script><b>" in suite[0][0].text


def test_the_page_is_self_contained(report):
    assert_whole_and_harmless(html_page([report, Report("b", error=HOSTILE)]), report)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(report, tmp_path):
    page, picture = tmp_path / "report.html", tmp_path / "report.png"
    page.write_text(html_page([report]), "utf-8")
    document = chromium(page, "--dump-dom", f"--screenshot={picture}")
    assert_whole_and_harmless(document, report)
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    assert (pixels == (0xC2, 0x2A, 0x2A)).all(-1).sum() > 1000  # The verdict's red.
