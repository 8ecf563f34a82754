"""The MATLAB files of AFRL's Gotcha Volumetric SAR Data Set: one per degree of azimuth."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from torchsar.geometry import Geometry
from torchsar.io.collection import Collection
from torchsar.io.files import Source, expanded
from torchsar.scene import Array

_LABELS = {
    "polarizations": re.compile(r"_([HV]{2})(?![a-z])", re.IGNORECASE),
    "passes": re.compile(r"(pass\d+)", re.IGNORECASE),
}


@dataclass(frozen=True)
class _File:
    path: Path
    samples: Array
    frequencies: Array
    positions: Array
    reference: Array


def read_gotcha(source: Source | Iterable[Source], *, autofocus: bool = False) -> Collection:
    """Read a file, several files, or the `.mat` files of a folder, in the order of their names.

    Args:
        source: a folder must hold one pass and one polarization.
        autofocus: apply the range and phase corrections that the files carry.
    """
    files = [_read(path, autofocus) for path in gotcha_files(source)]
    if not files:
        raise ValueError("source is empty: give a GOTCHA .mat file or a folder of them")

    # The frequencies are stored in float32, so they stray from their line.
    first, count = files[0], len(files[0].frequencies)
    step, start = np.polyfit(np.arange(count), first.frequencies, 1)
    seen: dict[bytes, Path] = {}
    for file in files:
        if len(file.frequencies) != count or not np.allclose(
            file.frequencies, start + step * np.arange(count), rtol=0, atol=0.02 * abs(step)
        ):
            problem = (
                "are not evenly spaced"
                if file is first
                else f"differ from those of {first.path.name}"
            )
            raise ValueError(f"{file.path}: its frequencies {problem}")
        if (twin := seen.setdefault(file.positions.tobytes(), file.path)) is not file.path:
            raise ValueError(
                f"{file.path} holds the same pulses as {twin.name}: give only one of them"
            )

    positions = np.concatenate([file.positions for file in files])
    reference = np.concatenate([file.reference for file in files])
    samples = torch.from_numpy(np.concatenate([file.samples for file in files]))
    return Collection(
        samples.contiguous(), Geometry(positions, start, step, count, reference_range=reference)
    )


def gotcha_files(source: Source | Iterable[Source]) -> list[Path]:
    """The files that `read_gotcha` reads."""
    entries = [source] if isinstance(source, str | PathLike) else source
    return [path for entry in entries for path in _find(expanded(entry))]


def _find(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    paths = sorted(
        p for p in path.iterdir() if p.suffix.lower() == ".mat" and not p.name.startswith(".")
    )
    if not paths:
        raise ValueError(f"{path} has no .mat files: give the folder of one pass and polarization")
    for kind, pattern in _LABELS.items():
        labels = sorted({match[1].upper() for p in paths if (match := pattern.search(p.stem))})
        if len(labels) > 1:
            raise ValueError(f"{path} mixes {kind} ({', '.join(labels)}): list the files of one")
    return paths


def _read(path: Path, autofocus: bool) -> _File:
    from scipy.io import loadmat

    with path.open("rb") as stream:
        try:
            contents = loadmat(stream, simplify_cells=True, variable_names=["data"])
        except Exception as error:  # scipy raises a dozen kinds, depending on where a file breaks
            raise ValueError(
                f"{path} is not a whole MATLAB file of version 7 or older: {error}"
            ) from error
    try:
        if not isinstance(data := contents["data"], dict):
            raise ValueError("its data is not a structure")
        frequencies = np.ravel(data["freq"]).astype(float)
        positions = np.stack([np.ravel(data[axis]) for axis in "xyz"], -1).astype(float)
        samples, shape = np.asarray(data["fp"], np.complex64), (len(frequencies), len(positions))
        if samples.shape != tuple(size for size in shape if size != 1) or len(frequencies) < 2:
            raise ValueError(
                f"fp is {list(samples.shape)}, not frequencies by pulses, {list(shape)}"
            )
        samples = samples.reshape(shape).T
        # The stored r0 is off by up to 0.74 mm, so it serves only with its corrections.
        reference = np.linalg.norm(positions, axis=-1)
        if autofocus:
            reference = np.ravel(data["r0"]).astype(float) + np.ravel(data["af"]["r_correct"])
            samples = (
                samples
                * np.exp(1j * np.ravel(data["af"]["ph_correct"])).astype(np.complex64)[:, None]
            )
    except KeyError as error:
        raise ValueError(f"{path} is not a GOTCHA file: it has no field {error}") from error
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} is not a GOTCHA file: {error}") from error
    if not (np.isfinite(frequencies).all() and np.isfinite(reference).all()):
        raise ValueError(f"{path} has positions or frequencies that are NaN or infinite")
    return _File(path, samples, frequencies, positions, reference)
