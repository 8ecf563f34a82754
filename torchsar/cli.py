"""The `torchsar` command: argument parsing, progress and exit codes."""

from __future__ import annotations

import argparse
import logging
import sys
import time
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torchsar import demo, io
from torchsar.imaging import ALGORITHMS, form_image
from torchsar.imaging.grids import PLANES
from torchsar.imaging.source import is_gotcha
from torchsar.io import files, sicd_reader
from torchsar.io.cphd.vectors import TROPOSPHERES
from torchsar.io.image import format_of

_EXAMPLES = """examples:
  torchsar form scene.cphd -o scene.nitf
  torchsar form scene.cphd -o look.png --quick-look
  torchsar form scene.cphd -o harbour.tif --center -14.276 -170.564 --extent 800
  torchsar form gotcha_folder/ -o lot.png

exit codes: 0 on success, 1 on an error, 2 on bad usage, 130 on Ctrl-C"""
_READING = ("channel", "pulses", "band", "sign", "troposphere")
_SHAPING = ("center", "plane", "dem", "geoid", "like", "size")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    logging.getLogger("jbpy").setLevel(logging.CRITICAL)  # it logs each bad field of a broken file
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            options.run(options)
    except KeyboardInterrupt:
        print("torchsar: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError) as error:
        _say("error", error)
        return 1
    return 0


def _say(kind: str, message: object) -> None:
    print(f"torchsar: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    layout: dict[str, Any] = {
        "epilog": _EXAMPLES,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }
    parser = argparse.ArgumentParser(
        prog="torchsar", description="Form SAR images from phase history.", **layout
    )
    parser.add_argument(
        "--version", action="version", version=f"torchsar {version('torchsar-imaging')}"
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Any, meaning: str, **extra: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=meaning, description=meaning, **extra)
        added.set_defaults(run=run)
        return added

    show_off = command("demo", _demo, "simulate a scene and form it; needs no data")
    _add_forming(show_off, Path("demo.png"), "a .png picture, or a complex64 .npy array")

    info = command("info", _info, "describe a file, without reading its samples")
    info.add_argument("input", nargs="+", type=Path, help="CPHD, SICD or GOTCHA files")
    info.add_argument("--channel", help="an identifier or a polarization, such as HV")

    form = command("form", _form, "form an image from a CPHD file or GOTCHA files", **layout)
    form.add_argument(
        "input", nargs="+", type=Path, help="a CPHD file; or GOTCHA .mat files, or their folder"
    )
    _add_forming(form, None, ".nitf (SICD), .tif (GeoTIFF), .png, or a complex64 .npy array")
    form.add_argument("--complex", action="store_true", help="keep the phase in a GeoTIFF")
    form.add_argument(
        "--autofocus",
        action="store_true",
        help="CPHD: phase gradient autofocus. GOTCHA: apply the corrections in the files",
    )
    _add_shaping(form.add_argument_group("the pixels"))
    _add_reading(form.add_argument_group("reading CPHD"))
    return parser


def _add_forming(command: argparse.ArgumentParser, output: Path | None, kinds: str) -> None:
    add = command.add_argument
    add("-o", "--output", type=Path, default=output, required=output is None, help=kinds)
    add("--algorithm", choices=ALGORITHMS, default="factorized", help="default: factorized")
    windows = ["taylor", "hamming", "kaiser", "none"]
    add("--window", choices=windows, default="taylor", help="default: taylor")
    add("--tolerance", type=float, help="relative error (default: 3e-4, or the algorithm's own)")
    add("--backend", default="auto", help="auto, cpp, cuda, triton or torch")
    add("--device", help="such as cpu or cuda:1 (default: the GPU if there is one)")


def _add_shaping(group: argparse._ArgumentGroup) -> None:
    add, lengths = group.add_argument, {"nargs": "+", "metavar": "M"}
    pair: dict[str, Any] = {"nargs": 2, "type": float, "metavar": ("LAT", "LON")}
    add("--center", **pair, help="in degrees; for GOTCHA, x and y in metres")
    add("--height", type=float, metavar="M", help="of --center, above the ellipsoid")
    for name, meaning in (
        ("--extent", "metres along both axes, or each (default: the whole scene)"),
        ("--spacing", "metres per pixel, likewise (default: the resolution over 1.25)"),
    ):
        add(name, type=float, help=meaning, **lengths)  # type: ignore[arg-type]
    add("--plane", choices=PLANES, default="ground", help="default: ground")
    add("--north-up", action="store_true", help="axes east and north, as a .tif has by default")
    add("--dem", type=Path, metavar="TIF", help="put the pixels on this terrain")
    add("--geoid", type=float, metavar="M", help="height of the DEM's zero above the ellipsoid")
    add("--like", type=Path, metavar="SICD", help="use the pixels of this image")
    add(
        "--quick-look", dest="size", nargs="?", type=int, const=1024, metavar="PIXELS",
        help="read only what a picture of this size needs (default: 1024)",
    )  # fmt: skip


def _add_reading(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--channel", help="an identifier or a polarization, such as HV (default: the reference)")
    add("--pulses", nargs=2, type=int, metavar=("START", "STOP"), help="counting from 0")
    add("--band", nargs=2, type=float, metavar=("LOW", "HIGH"), help="in Hz, such as 9.5e9 9.7e9")
    add("--sign", type=int, choices=(-1, 1), help="the phase sign, in place of the file's")
    add(
        "--troposphere", choices=TROPOSPHERES,
        help="vendor matches the collector's own images (default: standard)",
    )  # fmt: skip


def _demo(options: argparse.Namespace) -> None:
    _check_output(options.output, [], located=False)
    collection, grid = demo.collect()
    _finish(options, collection, grid=grid)


def _info(options: argparse.Namespace) -> None:
    if is_gotcha(options.input):
        return print(io.read_gotcha(options.input))
    for path in options.input:
        if sicd_reader.is_nitf(path):
            grid, frame, title = sicd_reader.read_sicd_grid(path)
            print(f"{path}: SICD {title}\n  {grid}\n  {frame}")
        else:
            with warnings.catch_warnings(action="ignore", category=io.FileWarning):
                print(io.open_cphd(path, channel=options.channel))  # its notes repeat the warnings


def _form(options: argparse.Namespace) -> None:
    inputs = [*options.input, *filter(None, (options.dem, options.like))]
    files.check_output(options.output, inputs)
    gotcha = is_gotcha(options.input)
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
        progress=True,
        **settings,
    )
    seconds = time.perf_counter() - start
    image.save(options.output, complex=getattr(options, "complex", False))
    assert image.formation is not None
    geometry, acquisition = image.formation.geometry, image.formation.acquisition
    lines = [geometry, *(acquisition.describe(geometry) if acquisition else ()), image.grid]
    print(*lines, f"Formed in {seconds:.2f} s. Wrote {options.output}", sep="\n")
