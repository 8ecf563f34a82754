"""What each command does."""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from torch import distributed as dist

from torchsar import io
from torchsar.demo import collect
from torchsar.imaging import form_image
from torchsar.imaging.source import is_gotcha
from torchsar.io import files, sicd_reader
from torchsar.io.gotcha import gotcha_files
from torchsar.io.image import format_of

_READING = ("channel", "pulses", "band", "sign", "troposphere")
_SHAPING = ("center", "plane", "dem", "geoid", "like", "size")


def say(kind: str, message: object) -> None:
    sys.stderr.write(f"torchsar: {kind}: {' '.join(str(message).splitlines())}\n")  # in one piece


def demo(options: argparse.Namespace) -> None:
    _check_output(options.output, [], located=False)
    collection, grid = collect()
    _finish(options, collection, grid=grid)


def info(options: argparse.Namespace) -> None:
    if is_gotcha(options.input):
        return print(io.read_gotcha(options.input))
    for path in options.input:
        if is_gotcha([path]):
            print(f"{path}: {io.read_gotcha(path)}")
        elif sicd_reader.is_nitf(path):
            grid, frame, title = sicd_reader.read_sicd_grid(path)
            print(f"{path}: SICD {title}\n  {grid}\n  {frame}")
        else:
            with warnings.catch_warnings(action="ignore", category=io.FileWarning):
                print(io.open_cphd(path, channel=options.channel))  # its notes repeat the warnings


def form(options: argparse.Namespace) -> None:
    gotcha = is_gotcha(options.input)
    inputs = gotcha_files(options.input) if gotcha else options.input
    inputs = [*inputs, *filter(None, (options.dem, options.like))]
    kind = _check_output(options.output, inputs, located=not gotcha)
    given = {name: value for name, value in vars(options).items() if value is not None}
    settings = {name: given[name] for name in (*_READING, *_SHAPING) if name in given}
    for name in ("extent", "spacing"):
        if name in given:
            settings[name] = given[name][0] if len(given[name]) == 1 else given[name]
    if "pulses" in given:
        settings["pulses"] = slice(*options.pulses)
    if "height" in given:
        if "center" not in given:
            raise ValueError("--height is that of --center: give both")
        settings["center"] = (*options.center, options.height)

    on_the_map = kind == "geotiff" and options.plane == "ground" and options.like is None
    settings["share"] = options.share if dist.is_initialized() else None
    settings["north_up"] = options.north_up or on_the_map
    if options.complex and not on_the_map:
        raise ValueError("--complex is for a .tif output, with neither --plane slant nor --like")
    if kind == "sicd" and options.dem is not None:
        raise ValueError(f"{options.output}: SICD holds only flat grids: write --dem to a .tif")
    if not gotcha:
        return _finish(options, options.input, autofocus=options.autofocus, **settings)
    if misplaced := [name for name in _READING if name in given]:
        raise ValueError(f"--{misplaced[0]} is for CPHD files, not GOTCHA's")
    _finish(options, io.read_gotcha(options.input, autofocus=options.autofocus), **settings)


def batch(options: argparse.Namespace) -> None:
    """Each rank takes every n-th file. An output appears only when it is whole, so it marks a file
    as done."""
    jobs: dict[Path, Path] = {}
    suffix = options.suffix if "." in options.suffix else f".{options.suffix}"
    for path in options.input:
        output = options.into / f"{Path(os.path.abspath(path)).stem}{suffix}"
        if os.path.realpath(other := jobs.setdefault(output, path)) != os.path.realpath(path):
            raise ValueError(f"{other} and {path} would both be written to {output}")
        format_of(output)
    options.into.mkdir(parents=True, exist_ok=True)
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    failed = 0
    for output, path in list(jobs.items())[rank::ranks]:
        if output.is_file():
            print(f"{output} is done")
            continue
        one = {"input": [path], "output": output, "share": None}
        try:
            form(argparse.Namespace(**vars(options) | one))
        except Exception as error:  # whatever one file does, the rest go on
            failed += 1
            say("error", error if path.name in str(error) else f"{path}: {error}")
    if ranks > 1:  # torchrun would stop the others as soon as this rank ended with an error
        counts = [0] * ranks
        dist.all_gather_object(counts, failed)
        failed = sum(counts) * (rank == 0)
    if failed:
        raise ValueError(f"{failed} of {len(jobs)} files could not be formed")


def _check_output(output: Path, inputs: list[Path], located: bool) -> str:
    kind = format_of(output)
    files.check_output(output, inputs)
    if kind in ("sicd", "geotiff") and not located:
        raise ValueError(f"{output}: this scene has no place on the Earth, so write .png or .npy")
    return kind


def _finish(options: argparse.Namespace, source: Any, **settings: Any) -> None:
    start = time.perf_counter()
    image = form_image(
        source,
        algorithm=options.algorithm,
        window=None if options.window == "none" else options.window,
        tolerance=options.tolerance,
        backend=options.backend,
        device=options.device,
        progress=not dist.is_initialized() or dist.get_rank() == 0,
        **settings,
    )
    if image is None:
        return
    seconds = time.perf_counter() - start
    image.save(options.output, complex=getattr(options, "complex", False))
    assert image.formation is not None
    geometry, acquisition = image.formation.geometry, image.formation.acquisition
    lines = [geometry, *(acquisition.describe(geometry) if acquisition else ()), image.grid]
    print(*lines, f"Formed in {seconds:.2f} s. Wrote {options.output}", sep="\n")
