"""Forms a phase history on a grid. A file goes through in runs of pulses, whose images add up."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchsar import memory
from torchsar.autofocus import phase_gradient, remove_phase
from torchsar.distributed import Share
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.imaging.source import History, collected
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

    def run_shared(self, history: History, grid: Grid, by: str) -> Tensor | None:
        """The image on rank 0, from every rank's share of the work."""
        share, pixels = Share.of(history.geometry, grid, by), None
        if isinstance(history, CphdFile):
            history = replace(history, whole=grid)
        if not share.idle:
            part, window = self._select(history, share.pulses)
            pixels = replace(self, window=window).run(part, share.grid)[0]
        like = (
            history.samples
            if isinstance(history, Collection)
            else torch.empty(0, 0, dtype=torch.complex64)
        )
        return share.collect(pixels, like)

    def _runs(self, history: History, grid: Grid) -> Iterator[tuple[Collection, WindowSpec, str]]:
        """Each run of pulses, with its share of the window and its name."""
        if isinstance(history, Collection):
            yield history.steadied(grid, self.tolerance), self.window, ""
            return
        most = len(history) if self.autofocus else self._most_pulses(history, grid)
        runs = memory.slices(0, len(history), most)
        for index, run in enumerate(runs, 1):
            name = f" {index}/{len(runs)}" if len(runs) > 1 else ""
            part, window = self._select(history, run)
            assert isinstance(part, CphdFile)
            yield self._read(part, grid, name), window, name

    def _select(self, history: History, run: slice) -> tuple[History, WindowSpec]:
        if run.stop - run.start == len(history):
            return history, self.window
        pulses = looks.pulses_of(collected(history))
        return history[run], Window.parse(self.window).select(pulses, run)

    def _most_pulses(self, file: CphdFile, grid: Grid) -> int:
        gate = file.gate(grid, self.tolerance)[1]
        each = 8 * (file if gate is None else gate).geometry.num_frequencies
        return max(max(_RUN_BYTES, _RUN_IMAGES * 8 * math.prod(grid.shape)) // each, 1)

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
