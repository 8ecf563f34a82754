"""The Python examples of each page run, in order, and their own assertions hold."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = ("formers", "training", "files", "analysis")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_run(page):
    examples, names = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    for example in examples:
        exec(example, names)
    pyplot.close("all")
    assert names["image"].isfinite().all()
