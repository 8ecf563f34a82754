"""The `torchsar` command: argument parsing, progress, and writing the result."""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import numpy as np
from torch import Tensor

from torchsar import demo, io
from torchsar.display import show
from torchsar.grid import Grid
from torchsar.nn import ExactBackprojection, FactorizedBackprojection
from torchsar.progress import progress_bar

_FORMERS = {"factorized": FactorizedBackprojection, "exact": ExactBackprojection}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(
                f"torchsar: warning: {message}", file=sys.stderr
            )
            _run(options)
    except KeyboardInterrupt:
        print("torchsar: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError) as error:
        print(f"torchsar: error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsar", description="Form SAR images from phase history."
    )
    parser.add_argument(
        "--version", action="version", version=f"torchsar {version('torchsar-imaging')}"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    show_off = commands.add_parser("demo", help="simulate a scene and form it; needs no data")
    form = commands.add_parser("form", help="form an image from GOTCHA files")
    form.add_argument("input", nargs="+", type=Path, help="GOTCHA .mat files, or a folder of them")
    for name, meaning in (
        ("--extent", "metres in x and y (default: all that is unaliased)"),
        ("--spacing", "metres per pixel in x and y (default: the resolution over 1.25)"),
    ):
        form.add_argument(name, nargs="+", type=float, metavar="M", help=meaning)
    form.add_argument(
        "--center", nargs=2, type=float, default=(0, 0), metavar=("X", "Y"), help="in metres"
    )
    form.add_argument("--autofocus", action="store_true", help="apply the corrections in the files")
    for command, default in ((show_off, Path("demo.png")), (form, None)):
        command.add_argument(
            "-o", "--output", type=Path, default=default, required=default is None,
            help="a .png picture, or a complex64 .npy array",
        )  # fmt: skip
        command.add_argument("--algorithm", choices=_FORMERS, default="factorized")
        command.add_argument(
            "--window", choices=["taylor", "hamming", "kaiser", "none"], default="taylor"
        )
        command.add_argument(
            "--tolerance", type=float, help="relative error (default: 3e-4, or 1e-4 if exact)"
        )
        command.add_argument("--backend", default="auto", help="auto, cpp or torch")
    return parser


def _run(options: argparse.Namespace) -> None:
    output: Path = options.output
    if output.suffix.lower() not in (".png", ".npy"):
        raise ValueError(f"{output}: the output must end in .png or .npy")
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"{output}: the output must be a file in a folder that exists")
    if options.command == "demo":
        collection, grid = demo.collect()
    else:
        if output.exists() and any(
            path.exists() and path.samefile(output) for path in options.input
        ):
            raise ValueError(f"{output} is an input: choose another output")
        collection = io.read_gotcha(options.input, autofocus=options.autofocus)
        extent, spacing = (
            v and (v[0] if len(v) == 1 else v) for v in (options.extent, options.spacing)
        )
        grid = Grid.fit(
            collection.geometry, center=(*options.center, 0), extent=extent, spacing=spacing
        )

    settings = {} if options.tolerance is None else {"tolerance": options.tolerance}
    window = None if options.window == "none" else options.window
    start = time.perf_counter()
    former = _FORMERS[options.algorithm](
        grid, collection.geometry, window=window, backend=options.backend, **settings
    )
    with progress_bar():
        image = former(collection.samples)
    seconds = time.perf_counter() - start
    _write(output, image, grid)
    print(f"{collection.geometry}\n{grid}\nPlanned and formed in {seconds:.2f} s. Wrote {output}")


def _write(path: Path, image: Tensor, grid: Grid) -> None:
    """Write beside the target and rename, so that a failure leaves an existing file whole."""
    target = path.resolve()
    temporary = target.with_name(f".torchsar-{os.getpid()}.part")
    try:
        with temporary.open("wb") as stream:
            if path.suffix.lower() == ".npy":
                np.save(stream, image.numpy())
            else:
                _draw(stream, image, grid)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _draw(stream: BinaryIO, image: Tensor, grid: Grid) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7.5), layout="constrained")
    show(image, grid, ax=figure.subplots())
    figure.savefig(stream, format="png", dpi=min(max(max(grid.shape) / 6.8, 110), 300))
