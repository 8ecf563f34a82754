"""The package's layers are those that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_modules_import_only_from_lower_layers():
    rows = re.findall(
        r"^\| (\d+) \| (.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    layer = {name: int(number) for number, names in rows for name in re.findall(r"`(\w+)`", names)}
    for path in (ROOT / "torchsar").rglob("*.py"):
        own = path.relative_to(ROOT / "torchsar").parts[0].removesuffix(".py")
        if own.startswith("__"):
            continue
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("torchsar"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert name == own or layer[name] < layer[own], f"{path.name} imports {name}"
