"""The command's arguments and its help."""

from __future__ import annotations

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torchsar.distributed import WAYS
from torchsar.imaging import ALGORITHMS
from torchsar.imaging.grids import PLANES
from torchsar.io.cphd.vectors import TROPOSPHERES

_EXAMPLES = """examples:
  torchsar form scene.cphd -o scene.nitf
  torchsar form scene.cphd -o look.png --quick-look
  torchsar form scene.cphd -o harbour.tif --center -14.276 -170.564 --extent 800
  torchsar form gotcha_folder/ -o lot.png
  torchsar batch *.cphd --into images/ --suffix .tif
  torchrun --nproc-per-node 2 -m torchsar form scene.cphd -o scene.nitf

exit codes: 0 on success, 1 on an error, 2 on bad usage, 130 on Ctrl-C"""


def parser() -> argparse.ArgumentParser:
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

    def command(name: str, meaning: str, **extra: Any) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=meaning, description=meaning, **extra)

    show_off = command("demo", "simulate a scene and form it; needs no data")
    _add_forming(show_off, Path("demo.png"), "a .png picture, or a complex64 .npy array")

    info = command("info", "describe a file, without reading its samples")
    info.add_argument("input", nargs="+", type=Path, help="CPHD, SICD or GOTCHA files")
    info.add_argument("--channel", help="an identifier or a polarization, such as HV")

    form = command("form", "form an image from a CPHD file or GOTCHA files", **layout)
    form.add_argument(
        "input", nargs="+", type=Path, help="a CPHD file; or GOTCHA .mat files, or their folder"
    )
    _add_forming(form, None, ".nitf (SICD), .tif (GeoTIFF), .png, or a complex64 .npy array")
    form.add_argument(
        "--share",
        choices=WAYS,
        default="tiles",
        help="how torchrun's ranks split the image (default: tiles)",
    )

    batch = command("batch", "form many files, skipping those that are done", **layout)
    batch.add_argument("input", nargs="+", type=Path, help="CPHD files, or folders of GOTCHA files")
    batch.add_argument("--into", type=Path, required=True, metavar="FOLDER", help="for the images")
    batch.add_argument("--suffix", default=".nitf", help="picks their format (default: .nitf)")
    _add_former(batch)
    for each in (form, batch):
        each.add_argument("--complex", action="store_true", help="keep the phase in a GeoTIFF")
        each.add_argument(
            "--autofocus",
            action="store_true",
            help="CPHD: phase gradient autofocus. GOTCHA: apply the corrections in the files",
        )
        _add_shaping(each.add_argument_group("the pixels"))
        _add_reading(each.add_argument_group("reading CPHD"))
    return parser


def _add_forming(command: argparse.ArgumentParser, output: Path | None, kinds: str) -> None:
    command.add_argument(
        "-o", "--output", type=Path, default=output, required=output is None, help=kinds
    )
    _add_former(command)


def _add_former(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--algorithm", choices=ALGORITHMS, default="factorized", help="default: factorized")
    windows = ["taylor", "hamming", "kaiser", "none"]
    add("--window", choices=windows, default="taylor", help="default: taylor")
    add("--tolerance", type=float, help="relative error (default: 3e-4, or the algorithm's own)")
    add("--backend", default="auto", help="auto, cpp, cuda, triton, torch or matmul")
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
