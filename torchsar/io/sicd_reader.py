"""Reads Sensor Independent Complex Data, NGA.STND.0024: the format of vendors' complex images."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchsar import memory
from torchsar.grid import Grid
from torchsar.io import files
from torchsar.io.files import Element, Source
from torchsar.io.frame import Frame
from torchsar.io.image import Image
from torchsar.scene import EVERY, Array

_FILE_LENGTH = slice(342, 354)  # the field FL of a NITF header


@dataclass(frozen=True, eq=False, repr=False)
class SicdImage(Image):
    """A vendor's image. Its grid is its image plane, and it locates pixels by the standard's rules.

    Those allow for how it was formed: polar format, for one, displaces points from that plane.
    """

    xml: Element = None  # the root of the SICD header

    def _radar(self) -> Array:
        return self._frame().to_local(files.vector(self.xml, "SCPCOA/ARPPos")[None]).numpy()

    def _drop(self, indices: Array, z: Array) -> Array:
        from sarkit import sicd

        frame, tree = self._frame(), self.xml.getroottree()
        places = sicd.rowcol_to_xrowycol(tree, indices + _first_pixel(self.xml))
        up = frame.axes[2]
        points = sicd.image_to_ground_plane(tree, places, frame.origin + z[:, None] * up, up)[0]
        return frame.to_local(points).numpy()

    def _find(self, points: Array) -> Array:
        from sarkit import sicd

        tree = self.xml.getroottree()
        places = sicd.scene_to_image(tree, self._frame().to_ecef(points).numpy())[0]
        return sicd.xrowycol_to_rowcol(tree, places) - _first_pixel(self.xml)

    def _ground(self, indices: Array) -> Array:
        return np.zeros(len(indices))


def read_sicd(path: Source, *, rows: slice = EVERY, columns: slice = EVERY) -> SicdImage:
    """Read a SICD file, or a rectangle of it, with its pixels as they are stored.

    Its frame is about its scene centre point. `form_image(..., like=)` forms on the same pixels.
    """
    with _opened(source := files.existing(path)) as reader:
        grid = _grid(reader.metadata.xmltree.getroot())[0]
        (top, bottom, down), (left, right, across) = (
            part.indices(size) for part, size in zip((rows, columns), grid.shape, strict=True)
        )
        if down != 1 or across != 1 or top >= bottom or left >= right:
            raise ValueError(f"rows and columns must select a rectangle of its {grid.shape} pixels")
        memory.require(
            8 * (bottom - top) * (right - left), torch.device("cpu"), f"reading {source}"
        )
        stored, tree = reader.read_sub_image(top, left, bottom, right)
        xml = tree.getroot()
        pixels = torch.from_numpy(_complex(stored, xml))
        return SicdImage(pixels, *_grid(xml), _title(xml), (source.resolve(),), xml=xml)


def read_sicd_grid(path: Source) -> tuple[Grid, Frame, str]:
    """A SICD file's grid, frame and title, without reading its pixels."""
    with _opened(files.existing(path)) as reader:
        xml = reader.metadata.xmltree.getroot()
        return (*_grid(xml), _title(xml))


def is_nitf(path: Path) -> bool:
    return path.is_file() and files.first_bytes(path).startswith((b"NITF", b"NSIF"))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """sarkit's reader, once the file's sizes and XML have been checked."""
    import jbpy
    from sarkit import sicd

    with files.naming(path), path.open("rb") as stream:
        if not is_nitf(path):
            raise ValueError("it is not a SICD file: it does not start with 'NITF'")
        declared, length = (
            files.first_bytes(path, _FILE_LENGTH.stop)[_FILE_LENGTH],
            path.stat().st_size,
        )
        if not declared.isdigit() or int(declared) > length:
            raise ValueError(
                f"it is truncated or corrupt: {length:,} bytes are fewer than declared"
            )
        try:
            container = jbpy.Jbp().load(stream)  # type: ignore[arg-type]
            parts = [segment["DESDATA"] for segment in container["DataExtensionSegments"]]
            stored = sum(segment["Data"].size for segment in container["ImageSegments"])
        except Exception as error:  # jbpy raises whatever the first bad field causes
            raise ValueError("its NITF headers are corrupt") from error
        if not parts:
            raise ValueError("it is NITF, but has no SICD header")
        stream.seek(parts[0].get_offset())
        xml = files.parse_xml(stream.read(min(parts[0].size, length)))
        if xml.getroottree().docinfo.doctype:
            raise ValueError("its XML declares a document type, whose entities are not resolved")
        if xml.tag not in (f"{{{namespace}}}SICD" for namespace in sicd.VERSION_INFO):
            raise ValueError(f"its header is {xml.tag}, not one of {', '.join(sicd.VERSION_INFO)}")
        kind, shape = files.text(xml, "ImageData/PixelType"), _grid(xml)[0].shape
        if shape[0] * shape[1] * sicd.PIXEL_TYPES.get(kind, {"bytes": 0})["bytes"] != stored:
            raise ValueError(f"its {stored:,} bytes of image are not {shape} plain {kind} pixels")
        try:
            stream.seek(0)
            yield sicd.NitfReader(stream)
        except (RuntimeError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it cannot be read as SICD: {error}") from error


def _grid(xml: Element) -> tuple[Grid, Frame]:
    frame = Frame.about(files.vector(xml, "GeoData/SCP/ECF"))
    shape = [files.number(xml, f"ImageData/Num{name}s", int) for name in ("Row", "Col")]
    axes = np.stack([files.vector(xml, f"Grid/{name}/UVectECF") for name in ("Row", "Col")])
    axes, spacing = axes @ frame.axes.T, files.vector(xml, "Grid", ("Row/SS", "Col/SS"))
    scene_center = files.vector(xml, "ImageData/SCPPixel", ("Row", "Col"))
    middle = _first_pixel(xml) + np.array(shape) // 2 - scene_center
    return Grid(shape, spacing, center=middle * spacing @ axes, axes=axes), frame


def _first_pixel(xml: Element) -> Array:
    return files.vector(xml, "ImageData", ("FirstRow", "FirstCol"))


def _title(xml: Element) -> str:
    return files.text(xml, "CollectionInfo/CoreName", "")


def _complex(stored: Array, xml: Element) -> Array:
    if stored.dtype.names is None:
        return stored.byteswap(inplace=True).view(np.complex64)
    if "real" in stored.dtype.names:
        return stored.view(">i2").astype(np.float32).view(np.complex64)
    amplitudes = np.arange(256, dtype=np.float32)
    for entry in files.find_all(xml, "ImageData/AmpTable/Amplitude"):
        amplitudes[int(entry.get("index"))] = float(entry.text)
    phasors = np.exp(2j * np.pi / 256 * np.arange(256)).astype(np.complex64)
    return amplitudes[stored["amp"]] * phasors[stored["phase"]]
