"""Forms a history that lives on the host on a GPU, which need not be able to hold it.

The sum is linear in the pulses, so runs of them are formed apart and their images added. Data moves
through two pinned buffers on a stream of its own: one fills while the other is on the bus, and the
next run arrives while this one is being formed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from torchsar import memory

_STAGE_BYTES = 1 << 25

# Takes `[layers, items, ...]` on the device and a run of pulses, and returns the result there.
Form = Callable[[Tensor, slice], Tensor]


def runs(
    samples: tuple[int, ...], image_bytes: int, itemsize: int, device: torch.device
) -> list[slice]:
    """The fewest equal runs of pulses that leave room for two runs, two images, and the work."""
    pulses, budget = samples[2], memory.device_budget(device)
    room = max((0.6 * budget - 2 * image_bytes) / 3, budget / 100)
    return memory.slices(0, pulses, max(int(pulses * room / (math.prod(samples) * itemsize)), 1))


def form(samples: Tensor, parts: list[slice], device: torch.device, run: Form) -> Tensor:
    link, image = _Link(device, samples), None
    finished: list[Any] = []
    for part in parts:
        if len(finished) >= 2:
            finished[-2].synchronize()  # or uploads would pile up ahead of slow kernels
        formed = run(link.upload(samples[:, :, part]), part)
        image = formed if image is None else image.add_(formed)
        finished.append(link.mark())
        del formed
    assert image is not None
    return link.download(image, finished[-1], samples.new_empty(image.shape))


def project(
    image: Tensor, shape: tuple[int, ...], parts: list[slice], device: torch.device, run: Form
) -> Tensor:
    memory.require(math.prod(shape) * image.itemsize, image.device, "the projected history")
    link, samples = _Link(device, image), image.new_empty(shape)
    resident = link.upload(image)
    pending: list[tuple[Tensor, Any, Tensor]] = []
    for part in parts:
        pending.append((run(resident, part), link.mark(), samples[:, :, part]))
        if len(pending) == 2:
            link.download(*pending.pop(0))
    link.download(*pending.pop())
    return samples


class _Link:
    """Copies between pageable host memory and a device. On a CPU, its streams are stand-ins."""

    def __init__(self, device: torch.device, like: Tensor) -> None:
        self.device, self.api = device, torch.get_device_module(device)
        on_gpu = device.type == "cuda"
        self.main = self.api.current_stream(device)
        self.side = self.api.Stream(device) if on_gpu else self.api.Stream()
        self.size = max(1, _STAGE_BYTES // like.itemsize)
        self.stages = [
            torch.empty(self.size, dtype=like.dtype, device="cpu", pin_memory=on_gpu)
            for _ in range(2)
        ]
        self.copied = [self.api.Event() for _ in range(2)]

    def mark(self) -> Any:
        """An event for the kernels that have been queued so far."""
        event = self.api.Event()
        event.record(self.main)
        return event

    def upload(self, source: Tensor) -> Tensor:
        with self.api.stream(self.side):
            target = torch.empty(source.shape, dtype=source.dtype, device=self.device)
            for slot, host, stage, there in self._pieces(source, target):
                self.copied[slot].synchronize()
                there.copy_(stage.copy_(host), non_blocking=True)
                self.copied[slot].record(self.side)
        self.main.wait_stream(self.side)
        if target.is_cuda:
            target.record_stream(self.main)  # its memory must outlast the kernels that read it
        return target

    def download(self, source: Tensor, ready: Any, target: Tensor) -> Tensor:
        ready.wait(self.side)
        arriving: list[tuple[int, Tensor, Tensor]] = []
        with self.api.stream(self.side):
            for slot, host, stage, there in self._pieces(target, source):
                stage.copy_(there, non_blocking=True)
                self.copied[slot].record(self.side)
                self._receive(arriving)
                arriving = [(slot, host, stage)]
        self._receive(arriving)
        return target

    def _receive(self, arriving: list[tuple[int, Tensor, Tensor]]) -> None:
        for slot, host, stage in arriving:
            self.copied[slot].synchronize()
            host.copy_(stage)

    def _pieces(self, host: Tensor, there: Tensor) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
        for index, (near, far) in enumerate(_split(host, there, self.size)):
            yield index % 2, near, self.stages[index % 2][: near.numel()].view(near.shape), far


def _split(host: Tensor, there: Tensor, most: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Matching pieces of at most `most` elements, cut along the leading dimensions."""
    each = host[0].numel()
    if each <= most:
        yield from zip(host.split(most // each), there.split(most // each), strict=True)
    else:
        for pair in zip(host, there, strict=True):
            yield from _split(*pair, most)
