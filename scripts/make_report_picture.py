"""Draw docs/report.png: the report on a test network with a fault planted in it.

Usage: python -m scripts.make_report_picture    (needs chromium on PATH)
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import converter
from converter import ops
from converter.parity.page import html_page
from tests.parity.models import onnx_network, plant

PICTURE = Path(__file__).parent.parent / "docs" / "report.png"
_OFFLINE = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --hide-scrollbars
"""


def chromium(page: Path, *flags: str) -> str:
    """Open a page in a headless browser, and return what that prints."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            "chromium",
            *_OFFLINE.split(),
            *as_root,
            f"--user-data-dir={profile}",
        ]
        done = subprocess.run(
            [*command, *flags, page.as_uri()],
            capture_output=True,
            check=True,
            timeout=300,
        )
    return done.stdout.decode()


def main() -> None:
    model = onnx_network(blocks=9)
    nodes = {node.name: node for node in model.graph.node}
    odd, after = nodes["block5/LeakyRelu"], nodes["block5/MaxPool"]
    odd.op_type, odd.name = "Elu", "block5/Elu"
    odd.output[0] = after.input[0] = "block5/Elu:0"
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        plant(patch, "onnx", "Elu", lambda _, x: ops.maximum(x, 0.2 * x))
        report = replace(converter.check(model), name="network.onnx")
        page = Path(folder, "report.html")
        page.write_text(html_page([report]), "utf-8")
        chromium(page, f"--screenshot={PICTURE}", "--window-size=1060,756")


if __name__ == "__main__":
    main()
