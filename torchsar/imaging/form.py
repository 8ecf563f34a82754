"""`form_image`: choose a grid, read what it needs, and form it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchsar import checks, memory, sampling
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.imaging import coarse, grids, terrain
from torchsar.imaging.job import ALGORITHMS, Job, choose_device, default_tolerance
from torchsar.imaging.source import History, collected, open_history
from torchsar.io import Collection, CphdFile, Image, files, looks
from torchsar.io.files import Source
from torchsar.io.image import Formation
from torchsar.io.sicd_reader import read_sicd_grid
from torchsar.windows import WindowSpec


def form_image(
    source: Source | Iterable[Source] | History,
    *,
    center: Values | None = None,
    extent: Values | None = None,
    spacing: Values | None = None,
    plane: str = "ground",
    north_up: bool = False,
    dem: Source | None = None,
    geoid: float | None = None,
    like: Source | Image | None = None,
    grid: Grid | None = None,
    size: int | None = None,
    algorithm: str = "factorized",
    window: WindowSpec = "taylor",
    tolerance: float | None = None,
    autofocus: bool = False,
    device: torch.device | str | None = None,
    backend: str = "auto",
    progress: bool = False,
    share: str | None = None,
    **reading: Any,
) -> Image | None:
    """Form the image of a CPHD file, of GOTCHA files, or of a collection.

    By default it covers the scene that the file declares, on level ground, with cross-range along
    axis 0 and range along axis 1. A strip runs along axis 0. A collection with no place on the
    Earth keeps its x and y.

    Args:
        center: latitude and longitude in degrees, and perhaps a height above the ellipsoid. For a
            collection with no place, x and y.
        extent, spacing: metres along each axis, or one number for both.
        plane: "ground" or "slant".
        north_up: put east along axis 0 and north along axis 1.
        dem: a GeoTIFF of the terrain's heights, on which the pixels then lie.
        geoid: the metres by which the zero of `dem` lies above the ellipsoid.
        like: a SICD file or an `Image`, whose pixels to use.
        grid: the pixels themselves, in the collection's frame.
        size: make a quick look with at most this many pixels on a side. See `quick_look`.
        algorithm: a key of `ALGORITHMS`.
        window, tolerance, backend: as for the former.
        autofocus: find each pulse's phase error by phase gradient autofocus, and remove it.
        device: by default, the GPU if there is one.
        progress: show bars while reading and forming.
        share: "tiles" or "pulses", to form one image on all the ranks of `torchsar.distributed`.
            Rank 0 gets the image, and the others get None.
        reading: options for a file's reader, such as `open_cphd`'s channel and troposphere.
    """
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    tolerance = default_tolerance(algorithm) if tolerance is None else tolerance
    job = Job(
        algorithm, window, tolerance, autofocus, choose_device(device, backend), backend, progress
    )
    if share is not None and autofocus:
        raise ValueError("autofocus needs the whole image in one process, so it cannot be shared")
    geoid = None if geoid is None else checks.real(geoid, "geoid").item()
    wishes = grids.Wishes(center, extent, spacing, plane, north_up)
    _refuse_conflicts(wishes, like=like, grid=grid, size=size, dem=dem, geoid=geoid)
    history, inputs = open_history(source, reading)
    if history.frame is None and (north_up or dem is not None):
        raise ValueError("north_up and dem need a place on the Earth: see Collection.located")

    served = history.served if isinstance(history, Collection) else None
    if served is not None and grid is None and like is None and not wishes.given():
        grid = served
    if like is not None:
        grid, sources = _grid_of(like, history)
        inputs += sources
    with files.naming(inputs[0]) if isinstance(history, CphdFile) else nullcontext():
        _refuse_moving(history, algorithm, autofocus)
        if grid is None:
            choice = grids.choose(
                collected(history), history.acquisition, wishes, draped=dem is not None
            )
        else:
            choice = grids.adopt(collected(history), history.acquisition, grid)
    grid = choice.grid if size is None else coarse.coarsened(choice.grid, size)
    memory.require(
        8 * math.prod(grid.shape), torch.device("cpu"), f"an image of {grid.shape} pixels"
    )
    if dem is not None and history.frame is not None:
        inputs.append(files.existing(dem))
        grid = terrain.drape(grid, history.frame, inputs[-1], geoid)
    if served is not None:
        _require_served(history, served, grid)
    history = _needed(history if size is None else coarse.reduced(history, grid), grid)
    shown = looks.pixels_of(history.geometry, grid if choice.kept is None else choice.kept.grid())
    if message := sampling.alias_warning(looks.pulses_of(history.geometry), shown):
        checks.warn(message)

    pixels, error = (
        job.run(history, grid) if share is None else (job.run_shared(history, grid, share), None)
    )
    if pixels is None:
        return None
    replace(choice, grid=grid).clear_outside(pixels)
    acquisition = history.acquisition
    return Image(
        pixels,
        grid,
        history.frame,
        acquisition.labels.name if acquisition else "",
        tuple(path.resolve() for path in inputs),
        Formation(collected(history), acquisition, algorithm, window, error),
    )


def quick_look(source: Source | History, size: int = 1024, **options: Any) -> Image | None:
    """The scene in at most `size` pixels a side, from only the pulses and band that those resolve.

    It takes the options of `form_image`.
    """
    return form_image(source, size=size, **options)


def _refuse_conflicts(wishes: grids.Wishes, **others: Any) -> None:
    given = [name for name, value in others.items() if value is not None] + wishes.given()
    if len(given) > 1 and given[0] in ("like", "grid"):
        raise ValueError(f"{given[0]} sets every pixel, so {given[1]} cannot be given with it")
    if "dem" in given and "plane" in given:
        raise ValueError("dem puts the pixels on the ground: they cannot be in the slant plane")
    if "geoid" in given and "dem" not in given:
        raise ValueError("geoid corrects the heights of a dem: give both, or neither")


def _refuse_moving(history: History, algorithm: str, autofocus: bool) -> None:
    if history.geometry.beam_table is None:
        return
    if algorithm == "polar":
        raise ValueError(
            "its beam moves, which polar format cannot follow: use the factorized algorithm"
        )
    if autofocus:
        raise ValueError("its beam moves, and phase gradient autofocus is for spotlight only")


def _require_served(history: History, served: Grid, grid: Grid) -> None:
    gated, wanted = (looks.pixels_of(history.geometry, each) for each in (served, grid))
    points = wanted.points(*wanted.landmarks())[0]
    beyond = np.linalg.norm(points - looks.nearest_in(gated, points), axis=-1).max()
    if beyond > np.linalg.norm(gated.lattice[0, 1:], axis=-1).max():
        raise ValueError(
            f"this collection was gated to {served} when it was read, and these pixels reach "
            f"{beyond:.3g} m beyond that: read it again with their grid, or with none"
        )


def _grid_of(like: Source | Image, history: History) -> tuple[Grid, Iterable[Path]]:
    """Another image's grid in the history's frame, and the files that it came from."""
    if isinstance(like, Image):
        return grids.transplanted(like.grid, like.frame, history.frame), like.sources
    grid, frame, _ = read_sicd_grid(like)
    return grids.transplanted(grid, frame, history.frame), [files.existing(like)]


def _needed(history: History, grid: Grid) -> History:
    """The pulses whose beam falls on the grid."""
    if history.acquisition is None or not history.acquisition.moving:
        return history
    pixels, pulses = looks.pixels_of(history.geometry, grid), looks.pulses_of(history.geometry)
    seen = history.acquisition.seeing(pulses, pixels.points(*pixels.landmarks())[0], fringe=True)
    return history if len(seen) == len(history) else history[seen]
