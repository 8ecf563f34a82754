"""The Python examples of each page run, in order, and their own assertions hold."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import torchsar

ROOT = Path(__file__).parent.parent
PAGES = (
    "conventions",
    "formers",
    "training",
    "files",
    "stripmap",
    "analysis",
    "troubleshooting",
    "tpu",
)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_run(page):
    examples, names = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    for example in examples:
        exec(example, names)
    pyplot.close("all")
    assert names["image"].isfinite().all()


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    modules = [getattr(torchsar, name) for name in torchsar.__all__]
    names = {name for module in (torchsar, *modules) for name in getattr(module, "__all__", ())}
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
                ]
