"""`form_image`: choose a grid, read what it needs, and form it."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, memory, sampling
from torchsar.autofocus import phase_gradient, remove_phase
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.imaging import coarse, grids, terrain
from torchsar.io import Collection, CphdFile, Image, files, looks, open_cphd, read_gotcha
from torchsar.io.files import Source
from torchsar.io.image import Formation
from torchsar.io.sicd_reader import read_sicd_grid
from torchsar.nn import ExactBackprojection, FactorizedBackprojection, Former, PolarFormat
from torchsar.progress import progress_bar
from torchsar.scene import Pixels, Scene
from torchsar.windows import Window, WindowSpec

ALGORITHMS: dict[str, Callable[..., Former]] = {
    "factorized": FactorizedBackprojection,
    "exact": ExactBackprojection,
    "polar": PolarFormat,
}

History = Collection | CphdFile

_LEAST_RUN_BYTES = 1 << 30  # of gated samples held at once, or else a few images' worth
_RUN_IMAGES = 4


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
    **reading: Any,
) -> Image:
    """Form the image of a CPHD file, of GOTCHA files, or of a collection.

    By default it covers the scene that the file declares, on level ground, with cross-range along
    axis 0 and range along axis 1. A collection with no place on the Earth keeps its x and y.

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
        reading: options for a file's reader, such as `open_cphd`'s channel and troposphere.
    """
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    if tolerance is None:
        tolerance = inspect.signature(ALGORITHMS[algorithm]).parameters["tolerance"].default
    shaping = {"center": center, "extent": extent, "spacing": spacing, "size": size, "dem": dem}
    shaping |= {"north_up": north_up or None, "plane": None if plane == "ground" else plane}
    _refuse_conflicts({"like": like, "grid": grid}, shaping)
    if dem is not None and plane != "ground":
        raise ValueError("dem puts the pixels on the ground: they cannot be in the slant plane")
    if dem is None and geoid is not None:
        raise ValueError("geoid corrects the heights of a dem: give both, or neither")
    history, inputs = _open(source, reading)
    acquisition, frame = history.acquisition, history.frame
    if frame is None and (north_up or dem is not None):
        raise ValueError("north_up and dem need a place on the Earth: see Collection.located")

    if isinstance(like, Image):
        inputs += like.sources
        grid = grids.transplanted(like.grid, like.frame, frame)
    elif like is not None:
        inputs.append(files.existing(like))
        grid = grids.transplanted(*read_sicd_grid(like)[:2], frame)
    with files.naming(inputs[0]) if isinstance(history, CphdFile) else nullcontext():
        if grid is None:
            choice = grids.choose(
                _collected(history), acquisition, center=center, extent=extent, spacing=spacing,
                plane=plane, north_up=north_up,
            )  # fmt: skip
        else:
            checks.instance(grid, "grid", Grid)
            choice = grids.Choice(grid)
        if like is not None and acquisition is not None:
            middle = _landmarks(history.geometry, choice.grid)[4]
            grids.require_inside(looks.pulses_of(_collected(history)), acquisition, middle)
    grid = choice.grid if size is None else coarse.coarsened(choice.grid, size)
    memory.require(
        8 * math.prod(grid.shape), torch.device("cpu"), f"an image of {grid.shape} pixels"
    )
    if dem is not None and frame is not None:
        inputs.append(files.existing(dem))
        grid = terrain.drape(grid, frame, inputs[-1], geoid)
    if size is not None:
        history = coarse.reduced(history, looks.pulses_of(_collected(history)), grid)  # type: ignore[type-var]
    if history.acquisition is not None and history.acquisition.moving:
        history = history[history.acquisition.seeing(_landmarks(history.geometry, grid))]
    if choice.outline is None:
        _warn_of_aliases(history, grid)

    def make(part: Collection, weights: WindowSpec) -> Former:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the grid reaches past")  # judged before the gate
            former = ALGORITHMS[algorithm](
                grid, part.geometry, window=weights, tolerance=tolerance, backend=backend
            )
        return former.to(_device(device, backend))

    make(Collection(torch.empty(0), history.geometry), None)  # bad options fail before the reading
    pixels, error = None, None
    for part, weights, name in _parts(history, grid, window, tolerance, autofocus, progress):
        former = make(part, weights)
        if autofocus:
            with _bar(progress, "focusing", calls=4):
                error = phase_gradient(former, part.samples)
        with _bar(progress, f"forming{name}"):
            image = former(part.samples if error is None else remove_phase(part.samples, error))
        pixels = image if pixels is None else pixels.add_(image)
        del part, former, image
    assert pixels is not None
    grids.Choice(grid, choice.outline).clear_outside(pixels)
    formation = Formation(_collected(history), history.acquisition, algorithm, window, error)
    title = acquisition.labels.name if acquisition else ""
    return Image(pixels, grid, frame, title, tuple(path.resolve() for path in inputs), formation)


def quick_look(source: Source | History, size: int = 1024, **options: Any) -> Image:
    """The scene in at most `size` pixels a side, from only the pulses and band that those resolve.

    It takes the options of `form_image`.
    """
    return form_image(source, size=size, **options)


def _refuse_conflicts(whole: dict[str, Any], shaping: dict[str, Any]) -> None:
    given = [name for name, value in (whole | shaping).items() if value is not None]
    if len(given) > 1 and given[0] in whole:
        raise ValueError(f"{given[0]} sets every pixel, so {given[1]} cannot be given with it")


def _open(
    source: Source | Iterable[Source] | History, reading: dict[str, Any]
) -> tuple[History, list[Path]]:
    """The phase history, and the files that it came from."""
    if isinstance(source, History):
        if reading:
            raise TypeError(f"form_image takes no option {next(iter(reading))!r} with a collection")
        path = source.acquisition and source.acquisition.path
        return source, [path] if path else []
    entries = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(entries, Tensor | np.ndarray):
        raise TypeError("source must be a path or a collection: give Collection(samples, geometry)")
    paths = [Path(entry).expanduser() for entry in entries]
    if is_gotcha(paths):
        return read_gotcha(paths, **reading), paths
    if len(paths) > 1:
        raise ValueError(f"{paths[1]}: give one CPHD file at a time")
    return open_cphd(paths[0], **reading), paths


def is_gotcha(paths: list[Path]) -> bool:
    """Whether inputs are folders and MATLAB files, by their names or their first bytes."""
    return all(
        path.is_dir()
        or path.suffix.lower() == ".mat"
        or files.first_bytes(files.existing(path)).startswith(b"MATLAB")
        for path in paths
    )


def _collected(history: History) -> Geometry:
    """The geometry before any gate, which tells the true band."""
    return (isinstance(history, Collection) and history.ungated) or history.geometry


def _pixels(geometry: Geometry, grid: Grid) -> Pixels:
    if grid.batch_shape:
        raise ValueError("form_image makes one image: give a grid with no batch")
    return Pixels.of(Scene.of(geometry, grid), grid.shape)


def _landmarks(geometry: Geometry, grid: Grid) -> np.ndarray:
    pixels = _pixels(geometry, grid)
    return pixels.points(*pixels.landmarks())[0]


def _warn_of_aliases(history: History, grid: Grid) -> None:
    geometry = history.geometry
    if message := sampling.alias_warning(looks.pulses_of(geometry), _pixels(geometry, grid)):
        checks.warn(message)


def _device(device: torch.device | str | None, backend: str) -> torch.device:
    if device is None:
        return torch.device("cuda" if backend != "cpp" and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {str(device)!r} is not available: {error}") from error


def _bar(shown: bool, name: str, calls: int = 1) -> AbstractContextManager[None]:
    return progress_bar(name, calls=calls) if shown else nullcontext()


def _parts(
    history: History, grid: Grid, window: WindowSpec, tolerance: float, whole: bool, shown: bool
) -> Iterator[tuple[Collection, WindowSpec, str]]:
    """Runs of pulses whose images add up, each with its share of the window and its name.

    A file is cut so that the samples in memory follow the size of the image.
    """
    if isinstance(history, Collection):
        yield history, history.window(window), ""
        return
    shape, geometry = Window.parse(window), history.geometry
    shape.check(len(history), geometry.num_frequencies)
    gate = history.gate(grid, tolerance)[1]
    total = 8 * len(history) * (geometry if gate is None else gate.geometry).num_frequencies
    most = max(_LEAST_RUN_BYTES, _RUN_IMAGES * 8 * math.prod(grid.shape))
    count = 1 if whole else min(-(-total // most), len(history))
    weights = shape.weights(looks.pulses_of(geometry))
    for index, run in enumerate(np.array_split(np.arange(len(history)), count), 1):
        name = f" {index}/{count}" if count > 1 else ""
        if count > 1 and weights.pulses is not None:
            window = weights.pulses[0, run], weights.frequencies
        with _bar(shown, f"reading{name}"):
            part = (history[run] if count > 1 else history).read(grid, tolerance=tolerance)
        yield part, part.window(window), name
        del part
