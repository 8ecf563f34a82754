"""One scene's linear map on plain tensors: it plans, lays batches out and runs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchsar import backends, checks, execute, memory, plan, sampling, streaming
from torchsar.backends import Backend
from torchsar.products.records import ProductPlan
from torchsar.scene import Pixels, Pulses, Scene
from torchsar.stages import Algorithm, Schedule
from torchsar.windows import Window


@dataclass(eq=False)
class Settings:
    """What a former's constructor fixes, apart from the scene."""

    algorithm: Algorithm
    tolerance: float
    window: Window
    backend: str
    home: torch.device = field(default=torch.device("cpu"), init=False)  # where it was moved to
    warned: bool = field(default=False, init=False)


class Operator:
    """The sum for one scene, with the plans made for it so far.

    Args:
        scene: plain tensors, which must not change while the operator is in use.
        count: frequencies per pulse.
        shape: the image's.
        kept: whether it will serve many calls.
    """

    def __init__(
        self, settings: Settings, scene: Scene, count: int, shape: tuple[int, int], *, kept: bool
    ) -> None:
        self.settings, self.scene, self.kept = settings, scene, kept
        self.batch = scene.batch_shape
        self.pulses = Pulses.of(scene.antennas, scene.band, scene.reference, count, self.batch)
        self.pixels = Pixels.of(scene, shape)
        self._schedules: dict[tuple[object, ...], Schedule | ProductPlan] = {}
        if not settings.warned and (message := sampling.alias_warning(self.pulses, self.pixels)):
            settings.warned = True
            checks.warn(message)

    def place(self, source: torch.device) -> tuple[torch.device, Backend]:
        """Where and with which kernels an input on `source` is formed."""
        device = backends.workplace(self.settings.backend, source, self.settings.home)
        return device, backends.choose(self.settings.backend, device)

    def schedule(
        self,
        device: torch.device,
        backend: Backend,
        dtype: torch.dtype,
        *,
        algorithm: Algorithm | None = None,
        run: slice | None = None,
    ) -> Schedule | ProductPlan:
        algorithm, run = algorithm or self.settings.algorithm, run or slice(0, len(self.pulses))
        key = device, backend.name, dtype, algorithm, run.start, run.stop
        if key not in self._schedules:
            (rows, columns), count = self.pixels.shape, self.pulses.count
            size = math.prod(self.batch) * rows * columns * dtype.itemsize
            memory.require(size, device, f"a grid of {rows:,} x {columns:,} pixels")
            memory.require(100 * count, device, f"a pulse of {count:,} frequencies")
            window, tolerance = self.settings.window.weights(self.pulses), self.settings.tolerance
            request = plan.Request(
                self.pulses, self.pixels, window, tolerance, dtype, device, backend
            )
            if run.stop - run.start < len(self.pulses):
                request = request.select(run)
            self._schedules[key] = plan.schedule(request, algorithm, self.kept)
        return self._schedules[key]

    def run(self, signal: Tensor, adjoint: bool) -> Tensor:
        device, backend = self.place(signal.device)
        layout = _Layout(signal.shape[:-2], self.batch)

        def form(flat: Tensor, run: slice | None = None) -> Tensor:
            return execute.run(
                self.schedule(device, backend, flat.dtype, run=run), backend, flat, adjoint
            )

        flat = layout.flatten(signal)
        if device == signal.device:
            return layout.restore(form(flat))
        shape = (*flat.shape[:2], len(self.pulses), self.pulses.count)
        image_bytes = math.prod((*flat.shape[:2], *self.pixels.shape)) * flat.itemsize
        runs = streaming.runs(shape, image_bytes, flat.itemsize, device)
        if adjoint:
            return layout.restore(streaming.project(flat, shape, runs, device, form))
        return layout.restore(streaming.form(flat, runs, device, form))

    def gradient(self, samples: Tensor, image: Tensor, for_grid: bool) -> Scene:
        """The derivatives of `Re <image, run(samples)>` by the scene, whose band gets none."""
        device, backend = self.place(samples.device)
        if backend.products:  # which have no kernel for this
            device = backends.precise(device)
            backend = backends.choose("auto", device)
        layout = _Layout(
            checks.broadcast(samples=samples.shape[:-2], image=image.shape[:-2]), self.batch
        )
        chosen = self.schedule(device, backend, samples.dtype, algorithm="exact")
        assert isinstance(chosen, Schedule)
        samples, image = (layout.flatten(signal.to(device)) for signal in (samples, image))
        antennas, reference, points = execute.gradient(
            chosen, backend, samples, image, for_grid, self.pulses.antennas.shape[1]
        )
        frame, field = (None, None) if points is None else self._grid_gradient(points)

        def fitted(gradient: Tensor | None, like: Tensor) -> Tensor:
            if gradient is None:
                return torch.zeros_like(like)
            whole = gradient.reshape(*self.batch, *gradient.shape[1:])
            return whole.sum_to_size(like.shape).to(like.device).contiguous()

        parts = zip((antennas, None, reference, frame, field), self.scene, strict=True)
        return Scene._make(None if like is None else fitted(part, like) for part, like in parts)

    def _grid_gradient(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        """From the derivatives by the pixels' positions, those by the frame and the field."""
        if self.pixels.free:
            return points.new_zeros(len(points), 4, 3), points
        i, j = (torch.arange(size).to(points) for size in self.pixels.shape)
        rows, columns = points.sum(2), points.sum(1)
        frame = torch.stack([rows.sum(1), i @ rows, j @ columns, torch.zeros_like(rows[:, 0])], 1)
        return frame, None if self.pixels.field is None else points[..., 2:]


class _Layout:
    """Sorts a broadcast batch into `[layers, items]`: the scene varies over the items alone."""

    def __init__(self, signal: tuple[int, ...], scene: tuple[int, ...]) -> None:
        self.batch = checks.broadcast(input=signal, scene=scene) if scene else tuple(signal)
        sizes = (1,) * (len(self.batch) - len(scene)) + scene
        self.axes = sorted(range(len(sizes)), key=lambda axis: sizes[axis] > 1)
        self.in_order = self.axes == sorted(self.axes)
        self.items = math.prod(scene)

    def flatten(self, signal: Tensor) -> Tensor:
        core = signal.shape[-2:]
        if signal.shape[:-2] != self.batch:
            signal = signal.expand(*self.batch, *core)
        if not self.in_order:
            signal = signal.permute(*self.axes, -2, -1)
        signal = signal.reshape(-1, self.items, *core).resolve_conj().resolve_neg()
        return signal if signal.stride(-1) == 1 else signal.contiguous()

    def restore(self, result: Tensor) -> Tensor:
        result = result.view(*(self.batch[axis] for axis in self.axes), *result.shape[-2:])
        if not self.in_order:
            result = result.movedim(list(range(len(self.axes))), self.axes).contiguous()
        return result.detach()  # a tensor of its own, which autograd lets users change in place
