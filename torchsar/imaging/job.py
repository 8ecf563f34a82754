"""Forms a phase history on a grid. A file goes through in runs of pulses, whose images add up."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchsar.autofocus import phase_gradient, remove_phase
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.imaging.source import History
from torchsar.io import Collection, CphdFile, looks
from torchsar.nn import ExactBackprojection, FactorizedBackprojection, Former, PolarFormat
from torchsar.progress import progress_bar
from torchsar.windows import Window, WindowSpec

ALGORITHMS: dict[str, Callable[..., Former]] = {
    "factorized": FactorizedBackprojection,
    "exact": ExactBackprojection,
    "polar": PolarFormat,
}

# The gated samples held at once fill this much, or as much as this many images.
_RUN_BYTES, _RUN_IMAGES = 1 << 30, 2


def default_tolerance(algorithm: str) -> float:
    return inspect.signature(ALGORITHMS[algorithm]).parameters["tolerance"].default


def choose_device(device: torch.device | str | None, backend: str) -> torch.device:
    if device is None:
        return torch.device("cuda" if backend != "cpp" and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {str(device)!r} is not available: {error}") from error


@dataclass(frozen=True)
class Job:
    """The options of `form_image` that concern the former, checked before anything is read."""

    algorithm: str
    window: WindowSpec
    tolerance: float
    autofocus: bool
    device: torch.device
    backend: str
    progress: bool

    def __post_init__(self) -> None:
        self._former(Grid((1, 1), 1.0), None, self.window)

    def run(self, history: History, grid: Grid) -> tuple[Tensor, Tensor | None]:
        """The image, and the phase error that autofocus took out of its pulses."""
        pixels, error = None, None
        for part, window, name in self._runs(history, grid):
            samples, window = part.windowed(window)
            former = self._former(grid, part.geometry, window)
            if self.autofocus:
                with self._bar("focusing", calls=4):
                    error = phase_gradient(former, samples)
                samples = remove_phase(samples, error)
            with self._bar(f"forming{name}"):
                pixels = former(samples) if pixels is None else pixels.add_(former(samples))
            del part, samples, former  # before the next run is read
        assert pixels is not None
        return pixels, error

    def _runs(self, history: History, grid: Grid) -> Iterator[tuple[Collection, WindowSpec, str]]:
        """Each run of pulses, with its share of the window and its name."""
        if isinstance(history, Collection):
            yield history.steadied(grid, self.tolerance), self.window, ""
            return
        count = 1 if self.autofocus else self._count(history, grid)
        shape, window = Window.parse(self.window), self.window
        shape.check(len(history), history.geometry.num_frequencies)
        weights = shape.weights(looks.pulses_of(history.geometry))
        for index, run in enumerate(np.array_split(np.arange(len(history)), count), 1):
            name = f" {index}/{count}" if count > 1 else ""
            if count > 1 and weights.pulses is not None:
                window = weights.pulses[0, run], weights.frequencies
            yield self._read(history[run] if count > 1 else history, grid, name), window, name

    def _count(self, file: CphdFile, grid: Grid) -> int:
        gate = file.gate(grid, self.tolerance)[1]
        total = 8 * len(file) * (file if gate is None else gate).geometry.num_frequencies
        most = max(_RUN_BYTES, _RUN_IMAGES * 8 * math.prod(grid.shape))
        return min(-(-total // most), len(file))

    def _read(self, file: CphdFile, grid: Grid, name: str) -> Collection:
        with self._bar(f"reading{name}"):
            return file.read(grid, tolerance=self.tolerance)

    def _former(self, grid: Grid, geometry: Geometry | None, window: WindowSpec) -> Former:
        with warnings.catch_warnings():
            # form_image has judged the aliases, for all the runs and before any gate.
            warnings.filterwarnings("ignore", "the grid reaches past|the pulse rate is")
            former = ALGORITHMS[self.algorithm](
                grid, geometry, window=window, tolerance=self.tolerance, backend=self.backend
            )
        return former.to(self.device)

    def _bar(self, name: str, calls: int = 1) -> AbstractContextManager[None]:
        return progress_bar(name, calls=calls) if self.progress else nullcontext()
