"""The library's examples run, and the docs' links lead somewhere."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/library.md", "docs/gradients.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text("utf-8")
    )
    assert examples
    exec("\n".join(examples), {})
    for made in tmp_path.glob("*.png"):
        shown, new = (
            np.array(Image.open(x), int) for x in (ROOT / "docs" / made.name, made)
        )
        np.testing.assert_allclose(new, shown, atol=2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings
            ]
