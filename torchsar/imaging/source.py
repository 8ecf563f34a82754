"""What `form_image` takes as its phase history."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from torchsar.geometry import Geometry
from torchsar.io import Collection, CphdFile, files, open_cphd, read_gotcha
from torchsar.io.files import Source
from torchsar.io.gotcha import gotcha_files

History = Collection | CphdFile


def open_history(
    source: Source | Iterable[Source] | History, reading: dict[str, Any]
) -> tuple[History, list[Path]]:
    """The phase history, and the files that it came from."""
    if isinstance(source, History):
        if reading:
            raise TypeError(f"form_image takes no option {next(iter(reading))!r} with a collection")
        path = source.acquisition and source.acquisition.path
        return source, [path] if path else []
    if isinstance(source, Tensor | np.ndarray):
        raise TypeError("source must be a path or a collection: give Collection(samples, geometry)")
    entries = [source] if isinstance(source, str | os.PathLike) else source
    paths = [files.expanded(entry) for entry in entries]
    gotcha = is_gotcha(paths)
    known = inspect.signature(read_gotcha if gotcha else open_cphd).parameters
    if unknown := reading.keys() - known:
        raise TypeError(f"form_image takes no option {unknown.pop()!r} with this kind of file")
    if gotcha:
        return read_gotcha(paths, **reading), gotcha_files(paths)
    if len(paths) > 1:
        raise ValueError(f"{paths[1]}: give one CPHD file at a time")
    return open_cphd(paths[0], **reading), paths


def is_gotcha(paths: list[Path]) -> bool:
    """Whether inputs are folders and MATLAB files, by their names or their first bytes."""
    return all(
        files.expanded(path).is_dir()
        or path.suffix.lower() == ".mat"
        or files.first_bytes(files.existing(path)).startswith(b"MATLAB")
        for path in paths
    )


def collected(history: History) -> Geometry:
    """The geometry before any gate, which tells the true band."""
    return (isinstance(history, Collection) and history.ungated) or history.geometry
