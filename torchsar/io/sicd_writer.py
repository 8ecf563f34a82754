"""Writes an image as SICD: turned so that its shadows point down, and brought to baseband."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from torchsar import backends
from torchsar.grid import Grid
from torchsar.io import files, looks
from torchsar.io.files import FileWarning, Source
from torchsar.io.sicd_header import Header, Plane

if TYPE_CHECKING:
    from torchsar.io.image import Image

_BLOCK_BYTES = 1 << 22
_MARKINGS = {"TOP SECRET": "T", "SECRET": "S", "CONFIDENTIAL": "C", "RESTRICTED": "R"}


@dataclass(frozen=True)
class _Turn:
    """The quarter turn, or mirror image, from a grid's axes to SICD's rows and columns."""

    swap: bool
    flips: tuple[bool, bool]  # of SICD's axes

    @classmethod
    def of(cls, grid: Grid, away: np.ndarray) -> tuple[_Turn, Plane]:
        """Rows run away from the radar, and rows crossed with columns point up."""
        steps = grid._frame().numpy(force=True)[1:3]
        swap = bool(np.abs(looks.unit(steps) @ away).argmax())
        steps, shape = (steps[::-1], grid.shape[::-1]) if swap else (steps, grid.shape)
        down = np.copysign(1, steps[0] @ away)
        signs = np.array([down, down * np.copysign(1, np.cross(*steps)[2])])
        sizes = np.array(shape)
        plane = Plane(
            shape,
            grid.center.numpy(force=True),
            np.where(signs > 0, sizes // 2, sizes - 1 - sizes // 2),
            looks.unit(steps) * signs[:, None],
            np.linalg.norm(steps, axis=1),
        )
        return cls(swap, (signs[0] < 0, signs[1] < 0)), plane

    def rows(self, pixels: Tensor, start: int, stop: int) -> Tensor:
        source = pixels.T if self.swap else pixels
        if self.flips[0]:
            start, stop = len(source) - stop, len(source) - start
        block = source[start:stop].to("cpu", torch.complex64).resolve_conj()
        axes = [axis for axis in (0, 1) if self.flips[axis]]
        return block.contiguous().flip(axes) if axes else block.contiguous()


def _check_grid(grid: Grid) -> None:
    if grid.heights is not None or grid.free_points is not None:
        raise ValueError("SICD holds only flat grids: write an image on terrain as GeoTIFF")
    if min(grid.shape) < 2:
        raise ValueError(f"SICD needs two rows and columns or more, not {grid.shape}")


def write_sicd(path: Source, image: Image) -> None:
    """Write an image from `form_image` as SICD, in a NITF file.

    The standard wants rows along range and no carrier, so the stored pixels are the image's, turned
    by quarter turns and multiplied by `exp(-j 2 pi KCtr . x)`.
    """
    from sarkit import sicd

    if image.formation is None or image.formation.acquisition is None:
        raise ValueError(
            f"{path}: SICD needs an image that form_image made from a CPHD file, or from a "
            "collection that is located on the Earth"
        )
    with files.naming(target := files.check_output(path, image.sources)):
        image._require_single()
        _check_grid(image.grid)
        pulses, center = looks.pulses_of(image.formation.geometry), image.grid.center
        away = looks.directions(pulses, center.numpy(force=True))[len(pulses) // 2]
        turn, plane = _Turn.of(image.grid, away)
        header = Header(plane, image.formation, image.formation.acquisition)
    for slip in header.slips():
        warnings.warn(f"{target}: {slip}", FileWarning, stacklevel=2)

    labels = image.formation.acquisition.labels
    found = re.search(rf"\b({'|'.join(_MARKINGS)})\b", labels.classification.upper())
    marked: dict[str, Any] = {"security": {"clas": _MARKINGS[found[1]] if found else "U"}}
    metadata = sicd.NitfMetadata(
        xmltree=header.tree(),
        file_header_part=sicd.NitfFileHeaderPart(
            ostaid="torchsar", ftitle=_ascii(f"SICD: {labels.name}", 80), **marked
        ),
        im_subheader_part=sicd.NitfImSubheaderPart(isorce=_ascii(labels.collector, 42), **marked),
        de_subheader_part=sicd.NitfDeSubheaderPart(**marked),
    )
    container = sicd.jbp_from_nitf_metadata(metadata)
    with files.replacing(target, image.sources) as temporary, temporary.open("wb") as stream:
        sicd.NitfWriter(stream, metadata, container)
        # sarkit would want the turned image whole, and copy it once more.
        first = 0
        for segment in container["ImageSegments"]:
            stream.seek(segment["Data"].get_offset())
            rows = range(first, first + segment["subheader"]["NROWS"].value)
            _write_rows(stream, image.pixels.detach(), rows, turn, header)
            first = rows.stop


def _write_rows(stream: BinaryIO, pixels: Tensor, rows: range, turn: _Turn, header: Header) -> None:
    plane, backend = header.plane, backends.choose("auto", torch.device("cpu"))
    columns, rates = plane.shape[1], -header.carrier * plane.spacing  # turns per pixel
    run = max(_BLOCK_BYTES // (8 * columns), 16)
    turned, stored = np.empty((run, columns), np.complex64), np.empty((run, 2 * columns), ">f4")
    for start in rows[::run]:
        count = min(run, rows.stop - start)
        phase = (np.arange(start, start + count) - plane.center_pixel[0]) * rates[0]
        phase += (columns // 2 - plane.center_pixel[1]) * rates[1]
        ramp = torch.from_numpy(phase), torch.from_numpy(np.full(count, rates[1]))
        block = turn.rows(pixels, start, start + count)
        backend.rotate(block, torch.from_numpy(turned[:count]), *ramp)
        np.copyto(stored[:count], turned[:count].view(np.float32))
        stream.write(stored[:count].data)


def _ascii(text: str, length: int) -> str:
    """What a NITF header's field can hold. The XML keeps the whole text."""
    return re.sub(r"[^ -~]", "?", text)[:length]
